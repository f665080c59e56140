"""Locks a project's downloads and builds its images."""

from collections.abc import Sequence
from pathlib import Path

from sysextctl.builder.pipeline import BuiltImage
from sysextctl.project.model import Format
from sysextctl.workspace.building import LockResult, build_and_lock, lock_extensions, make_pipeline
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.workspace import Workspace


def build(
    extensions: Sequence[str] = (),
    settings: Settings | None = None,
    *,
    out: StrPath = "dist",
    keys: StrPath | None = None,
    passphrase: str | None = None,
    locked: bool = False,
    compression: str | None = None,
    format: Format | None = None,
) -> list[BuiltImage]:
    """Build each `NAME` or `NAME@VERSION`, or all of the project file, and lock what is not locked yet.

    `compression` and `format` are the project file's unless they are given.
    Raises InputError for a wrong argument, recipe, project file, lock or key; DownloadError if a source
    cannot be fetched; VerificationError if one cannot be trusted; BuildError if the inputs do not make a
    sound image, or under `strict` a doubtful one; ToolError if a program such as mksquashfs is missing or
    fails; and OSError if a file cannot be written. After any failure, `out` and the lock are as they were.
    """
    workspace = Workspace.open(settings, project_required=not extensions)
    requests = workspace.requests(extensions)
    signing = Keys(project=workspace.project, folder=keys, passphrase=passphrase)
    pipeline = make_pipeline(workspace, signing, out=Path(out), compression=compression, format=format)
    return build_and_lock(workspace, requests, pipeline, locked=locked, whole=not extensions)


def lock(
    extensions: Sequence[str] = (),
    settings: Settings | None = None,
    *,
    update: bool = False,
    trust_on_first_use: bool = False,
    locked: bool = False,
) -> LockResult:
    """Resolve versions and pin digests. Locking the whole project also drops what it no longer wants.

    Raises InputError for a wrong argument, recipe, project file or lock, or if `locked` forbids a needed
    change; DownloadError if upstream cannot be asked; VerificationError if a download has no checksum or a
    bad signature; and ToolError if a program that checks signatures is missing or fails.
    """
    workspace = Workspace.open(settings, project_required=not extensions)
    return lock_extensions(
        workspace, extensions, update=update, trust_on_first_use=trust_on_first_use, locked=locked
    )
