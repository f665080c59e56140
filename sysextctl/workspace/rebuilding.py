"""Builds a published image again, to see whether the recipe and the sources account for it."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from sysextctl.base.digest import hash_file
from sysextctl.base.errors import InputError
from sysextctl.base.spec import Spec
from sysextctl.builder.lock import Lock, LockedExtension, LockedSource
from sysextctl.builder.pack.packer import Packer
from sysextctl.builder.pipeline import Pipeline
from sysextctl.builder.plan.model import Plan, make_plan
from sysextctl.builder.recipe.request import Request, require_served
from sysextctl.builder.resolve.built import built_sources
from sysextctl.contents.comparison import FileChange, compare
from sysextctl.contents.inventory import describe
from sysextctl.image.unpack import open_image
from sysextctl.image.verity import add_signature, read_verity
from sysextctl.release.index import Image, Index
from sysextctl.release.store import Folder, local_image
from sysextctl.workspace.selection import published_image
from sysextctl.workspace.workspace import Workspace


@dataclass(frozen=True)
class Rebuilt:
    """Says how a rebuilt image compares with the published one."""

    image: Image
    """As it is published."""
    result: Literal["identical", "same-files", "different"]
    sha256: str
    """Of the image that was built now."""
    packer: str
    files: tuple[FileChange, ...]
    """From the published image to the rebuilt one."""


def images_to_rebuild(workspace: Workspace, index: Index, spec: Spec) -> list[Image]:
    """Return the published images that a spec means, one for each architecture.

    Raises InputError for none.
    """
    architectures = workspace.architectures
    wanted = published_image(spec, index, architectures)
    found = [image for arch in architectures if (image := wanted.find(index, arch))]
    if not found:
        listed = ", ".join(dict.fromkeys(i.version for i in index.images if not i.withdrawn)) or "none"
        cause = f"the index has no {index.name} {spec.label or 'release'} for {' or '.join(architectures)}"
        raise InputError(cause, remedy=f"check --arch, or name one of its versions: {listed}")
    return found


def rebuild_image(workspace: Workspace, folder: Folder, image: Image) -> Rebuilt:
    """Build a published image again in a temporary folder, and compare the two.

    Raises InputError if the recipe has a source that the index lacks, and whatever a build raises.
    """
    packer, plan = Packer.find(image.compression), _plan(workspace, image)
    with TemporaryDirectory() as out, local_image(folder, image) as published:
        pipeline = Pipeline(
            out=Path(out),
            cache=workspace.cache,
            packer=packer,
            format=image.format,
            progress=workspace.settings.progress,
        )
        path = pipeline.build([plan])[0].path
        ours, theirs = read_verity(path), read_verity(published)
        if ours and theirs and theirs.signature:  # only the key's holder could make it again
            path = Path(out, "signed.raw")
            add_signature(ours, theirs.signature, path)
        sha256 = hash_file(path)
        if sha256 == image.sha256:
            return Rebuilt(image, "identical", sha256, packer.version, ())
        files = _changed_files(published, path)
    return Rebuilt(image, "different" if files else "same-files", sha256, packer.version, files)


def _changed_files(old: Path, new: Path) -> tuple[FileChange, ...]:
    with open_image(old) as before, open_image(new) as after:
        return compare(describe(old, before), before, describe(new, after), after).files


def _plan(workspace: Workspace, image: Image) -> Plan:
    """Return the plan of the recipe at hand, with the sources that the index records for the image."""
    recipe, arch = workspace.catalog.load(image.name), image.architecture
    request = Request(
        recipe=recipe,
        version=image.version,
        architectures=(arch,),
        revision=image.revision,
        options=image.options or {},
    )
    require_served(request, image.version)
    sources = {
        name: LockedSource.of(built.version, None, {arch: built.downloads})
        for name, built in built_sources(image).items()
    }
    lock = Lock(extensions={image.name: LockedExtension(versions={image.version: sources})})
    plan = make_plan(request, image.version, arch, lock)
    for source in plan.sources:
        if source.kind.needs_lock and not source.pinned.downloads:
            raise InputError(
                f"{image.file} was not built from a download named '{source.name}'",
                place=source.place,
                remedy="use the recipe as it was when that image was published",
            )
    return plan
