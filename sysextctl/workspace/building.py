"""Sets up a project's build, and keeps its lock in step with what is built."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, did_you_mean
from sysextctl.builder.lock import Lock, change_lock, component_name
from sysextctl.builder.pack.packer import Packer
from sysextctl.builder.pipeline import BuiltImage, Pipeline
from sysextctl.builder.recipe.catalog import RECIPE_FILE, folder_of
from sysextctl.builder.recipe.request import Request
from sysextctl.builder.resolve.changes import Change, compare
from sysextctl.project.model import Format
from sysextctl.workspace.hosts import find_standard
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.meetings import meetings
from sysextctl.workspace.workspace import Workspace


@dataclass(frozen=True)
class LockedDownload:
    """Describes one download that the lock pins, and whether this run added it."""

    extension: str
    version: str
    source: str
    """Its name, or `SOURCE/PACKAGE` for a package of an `apt` source."""
    architecture: Arch
    url: str
    digest: str
    trust: str
    new: bool


@dataclass(frozen=True)
class LockResult:
    """Says what the lock pins after `lock`, and what has changed."""

    path: Path
    downloads: list[LockedDownload]
    changes: list[Change]


def make_pipeline(
    workspace: Workspace,
    keys: Keys,
    *,
    out: Path,
    compression: str | None,
    format: Format | None,
) -> Pipeline:
    """Return the pipeline that packs and signs the project's images.

    Raises InputError for an unknown format or compression or an unusable key, and ToolError if mksquashfs is
    missing.
    """
    format = format or workspace.project.format
    if format not in get_args(Format):
        raise InputError(f"unknown format '{format}'", remedy=did_you_mean(format, get_args(Format)))
    if workspace.project.node.signed_only and format != "verity":
        workspace.settings.progress.warn(
            "a node with `signedOnly` merges nothing once it has a squashfs image; set `format: verity`"
        )
    signer = keys.find_signer()
    verity_key = keys.verity_key() if signer and format == "verity" else None
    if verity_key:  # so that a missing key shows now, not after a long build
        workspace.settings.progress.note(f"signing images as {verity_key.signer.certificate.subject}")
    return Pipeline(
        out=out,
        cache=workspace.cache,
        packer=Packer.find(workspace.project.compression if compression is None else compression),
        url=workspace.project.url,
        format=format,
        signer=signer,
        verity_key=verity_key,
        progress=workspace.settings.progress,
        standard=find_standard(workspace.settings, workspace.project),
    )


def build_and_lock(
    workspace: Workspace, requests: Sequence[Request], pipeline: Pipeline, *, locked: bool, whole: bool
) -> list[BuiltImage]:
    """Build the requests and then, unless `locked`, add what they pinned to the lock.

    They are `whole` if they are all of the project.
    Raises InputError, DownloadError, VerificationError, BuildError or ToolError.
    """
    warn = workspace.settings.progress.warn
    for recipe in {request.recipe.name: request.recipe for request in requests}.values():
        for folder in workspace.catalog.passed_over(recipe):
            warn(
                f"{folder} has no {RECIPE_FILE}, so nothing in it is used: {recipe.name} is built from "
                f"{folder_of(recipe)}\n  hint: copy that recipe into it, or remove it"
            )
    resolution = workspace.resolver(locked=locked).resolve(requests)
    nodes = meetings(workspace, resolution, pipeline.out, whole=whole)
    if locked:
        return pipeline.build(resolution.plans, nodes=nodes)

    def add_to_lock() -> None:
        entries = resolution.entries
        now = change_lock(workspace.lock_path, workspace.lock, workspace.lock.merged(entries))
        if not now.holds(entries):
            warn(f"{workspace.lock_path} changed during the build; build again to get what it now pins")

    # Locking last keeps a mistyped digest from sticking.
    return pipeline.build(resolution.plans, add_to_lock, nodes)


def lock_extensions(
    workspace: Workspace, extensions: Sequence[str], *, update: bool, trust_on_first_use: bool, locked: bool
) -> LockResult:
    """Pin the named extensions, or the whole project, and write the lock unless `locked`.

    Raises InputError, DownloadError, VerificationError or ToolError.
    """
    resolver = workspace.resolver(locked=locked, update=update, trust_on_first_use=trust_on_first_use)
    resolution = resolver.resolve(workspace.requests(extensions))
    entries, whole = resolution.entries, not (extensions or workspace.settings.architectures)
    if not locked:
        ours = entries if whole else resolver.lock.merged(entries)
        written = change_lock(workspace.lock_path, resolver.lock, ours, create=whole)
        if not written.holds(entries):
            workspace.settings.progress.warn(
                f"another process changed {workspace.lock_path} meanwhile, and its changes were kept; "
                "run `sysextctl lock` again"
            )
        for name, version in sorted(_versions(resolver.lock) - _versions(written)):
            workspace.settings.progress.note(f"dropped {name} {version} from the lock")
    changes = compare(resolver.lock, entries, resolution.plans, whole=whole and not locked)
    return LockResult(workspace.lock_path, _downloads(entries, resolver.lock), changes)


def _downloads(entries: Lock, earlier: Lock) -> list[LockedDownload]:
    known = set(earlier.downloads())
    downloads = []
    for entry in entries.downloads():
        name, version, source, architecture, pinned = entry
        downloads.append(
            LockedDownload(
                name,
                version,
                component_name(source, pinned.package),
                architecture,
                pinned.url,
                pinned.digest,
                pinned.trust,
                entry not in known,
            )
        )
    return downloads


def _versions(entries: Lock) -> set[tuple[str, str]]:
    return {
        (name, version) for name, extension in entries.extensions.items() for version in extension.versions
    }
