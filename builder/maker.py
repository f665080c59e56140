"""Makes, signs and checks images. A build with nothing to do never imports this module."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from sysextctl.base.digest import hash_bytes, hash_file
from sysextctl.base.files import flush_file, write_atomic
from sysextctl.base.progress import Progress
from sysextctl.base.tasks import holding, outside_workers, parallel
from sysextctl.builder.assemble.assembler import assemble
from sysextctl.builder.checks.findings import Collector, ImageReport
from sysextctl.builder.checks.judged import Member, Together
from sysextctl.builder.checks.run import require_known_rules
from sysextctl.builder.pack.mksquashfs import pack_tree
from sysextctl.builder.pack.packer import Packer
from sysextctl.builder.pack.provenance import PROVENANCE, provenance, provenance_file
from sysextctl.builder.plan.inputs import Inputs
from sysextctl.builder.plan.local_files import require_as_hashed
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.review import contents_of, documents, judge_images, warnings_of_making
from sysextctl.builder.sources.cache import Cache
from sysextctl.contents.sbom import Contents
from sysextctl.hosts.host import HostFor
from sysextctl.image.tree import Tree
from sysextctl.image.verity import wrap
from sysextctl.release.index import Attachment, Image, Verity
from sysextctl.signing.keys import VerityKey

# One mksquashfs fills every core, but not while it starts, ends or waits for input.
_PACKERS_AT_ONCE = 2


@dataclass(frozen=True, kw_only=True)
class Maker:
    """Makes images in the folder `scratch`. Several threads may use it at once."""

    scratch: Path
    cache: Cache
    packer: Packer
    format: str
    hosts: Sequence[HostFor]
    progress: Progress
    _packers: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(_PACKERS_AT_ONCE))

    def make(self, inputs: Inputs, key: str) -> tuple[Image, Path, Tree]:
        """Return a new image, the folder that holds it and its attachments, and its tree.

        Raises a SysextError if a source cannot be had, a file changes after it was hashed, a waiver names
        no rule or mksquashfs fails.
        """
        with self.cache.watched() as cache:
            made = self._make(inputs, key, cache)
        require_as_hashed(inputs)
        return made

    def _make(self, inputs: Inputs, key: str, cache: Cache) -> tuple[Image, Path, Tree]:
        plan = inputs.plan
        folder = self.scratch / plan.file
        path = folder / plan.file
        folder.mkdir()
        require_known_rules(plan.recipe.waive, plan.recipe.place.at("waive"))
        assembly, sbom_gaps = Collector(self.progress), Collector(self.progress)
        tree = assemble(inputs, cache, folder, assembly)

        with holding(self._packers), self.progress.task(f"packing {plan.file}") as advance:
            pack_tree(self.packer, tree, path, advance)

        def describe() -> Image:
            verity = _wrap_in_verity(path, plan, tree) if self.format == "verity" else None
            return replace(self._described(inputs, tree, path, key), format=self.format, verity=verity)

        def examine() -> Contents:
            for host_for in self.hosts:
                host_for(plan.architecture)
            # The image's own folder has the downloads that a read-only cache lacks.
            caches = (Cache(folder, self.cache.client), self.cache)
            return contents_of(inputs, tree, caches, sbom_gaps)

        # Packing fills every core. Hashing leaves one free, to load the hosts and list the contents.
        steps: list[Callable[[], Any]] = [describe, examine]
        image, contents = parallel(lambda step: step(), steps)
        written = documents(inputs, image, contents)
        warnings = warnings_of_making(inputs, tree, assembly=assembly.warnings, sbom_gaps=sbom_gaps.warnings)
        attachments = _attach(inputs, written, image, folder)
        return replace(image, attachments=attachments, warnings=warnings or UNSET), folder, tree

    def sign(self, image: Image, folder: Path, key: VerityKey) -> tuple[Image, Path]:
        """Return a verity image with its signature, and its new folder. `sign` gives the same bytes."""
        signed = self.scratch / f"{image.file}.signed"
        return _verity_signing().sign_image(image, folder, signed, key.signer), signed

    def judge(self, members: Sequence[Member], nodes: Sequence[Together]) -> list[ImageReport]:
        """Return what the rules find in the images. Raises a SysextError if one, or a host, is unreadable."""
        return judge_images(members, nodes, self.hosts)

    def _described(self, inputs: Inputs, tree: Tree, path: Path, key: str) -> Image:
        plan = inputs.plan
        steps: list[Callable[[], object]] = [
            lambda: hash_file(path, "sha512"),
            lambda: hash_file(path),
            lambda: flush_file(path),
        ]
        sha512, sha256, _ = map(str, parallel(lambda step: step(), steps))
        return Image(
            file=plan.file,
            name=plan.name,
            version=plan.version,
            version_prefix=plan.recipe.version_prefix,
            hyphens=plan.hyphens,
            revision=plan.revision,
            architecture=plan.architecture,
            size=path.stat().st_size,
            sha256=sha256,
            sha512=sha512,
            tree_digest=tree.digest(),
            components=inputs.components(),
            start=plan.start,
            waits_for=plan.recipe.waits_for,
            requires=plan.requires,
            replaces=plan.replaces,
            overrides=plan.recipe.overrides,
            waive=plan.recipe.waive,
            probes=plan.probes,
            options=plan.options or UNSET,
            packer=self.packer.version,
            compression=self.packer.compression,
            build_key=key,
        )


def _wrap_in_verity(path: Path, plan: Plan, tree: Tree) -> Verity:
    squashfs = path.rename(path.with_name(f"{path.name}.squashfs"))
    root_hash = wrap(squashfs, path, plan.architecture, tree.digest())
    squashfs.unlink()
    return Verity(root_hash=root_hash)


def _attach(
    inputs: Inputs, written: dict[tuple[str, str], bytes], image: Image, folder: Path
) -> tuple[Attachment, ...]:
    """Write an image's SBOM and provenance into its folder, and return their index entries."""
    attachments = []
    statement = {(PROVENANCE, provenance_file(image)): provenance(image, inputs.recipe_digest())}
    for (kind, file), data in (written | statement).items():
        write_atomic(folder / file, data)
        attachments.append(Attachment(kind=kind, file=file, size=len(data), sha256=hash_bytes(data)))
    return tuple(attachments)


@outside_workers
def _verity_signing() -> Any:
    """Return the module that signs images, which loads the slow `cryptography`."""
    from sysextctl.release import verity_signing

    return verity_signing
