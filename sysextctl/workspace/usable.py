"""Refuses to let `render`, `test`, `boot` or `check` use an image that is missing or stale."""

from collections.abc import Sequence
from pathlib import Path

from sysextctl.base.errors import InputError, VerificationError
from sysextctl.base.progress import Progress
from sysextctl.base.urls import is_url
from sysextctl.release.index import Image, Index
from sysextctl.release.store import Folder
from sysextctl.workspace.selection import Wanted
from sysextctl.workspace.staleness import Verdict, judge_wanted
from sysextctl.workspace.workspace import Workspace


def require_usable(
    workspace: Workspace, index: Index, wanted: Sequence[Wanted], folder: Folder, *, published: bool = False
) -> list[Image]:
    """Return the images that `wanted` means, from an extension's folder and its index.

    `published` says that a folder on disk is a store's, as one at a URL always is.

    Raises InputError for one that is not built, is withdrawn or is stale; VerificationError if its file has
    gone; and DownloadError if a store's URL does not answer.
    """
    images, published = [], published or is_url(folder.location)
    for verdict in judge_wanted(workspace, index, wanted):
        assert verdict.wanted is not None
        if verdict.image is None or verdict.state == "withdrawn":
            raise verdict.wanted.not_built(index, verdict.architecture, published=published)
        _require_fresh(verdict, published, workspace.settings.progress)
        if not holds(folder, verdict.image):
            raise VerificationError(
                "is listed in the index, but is missing or cut short",
                place=folder.shown(verdict.image.file),
                remedy="publish it again" if published else "run `sysextctl build`",
            )
        images.append(verdict.image)
    return images


def holds(folder: Folder, image: Image) -> bool:
    """Return whether the image's file is there, without reading it all. Raises DownloadError."""
    if not is_url(folder.location):
        path = Path(folder.address(image.file))
        return path.is_file() and path.stat().st_size >= image.size
    try:
        return bool(next(folder.chunks(image.file), b""))
    except FileNotFoundError:
        return False


def _require_fresh(verdict: Verdict, published: bool, progress: Progress) -> None:
    """Raise InputError for a stale image of the project, and warn of any lesser difference."""
    wanted, image = verdict.wanted, verdict.image
    assert wanted is not None and image is not None
    if verdict.state == "superseded" and wanted.listed and image.revision != wanted.revision:
        progress.warn(
            f"using {image.file}, although the bundled recipe is at revision {wanted.revision}; run "
            f"`sysextctl build`, or set `revision: {image.revision}` in the project file"
        )
    elif verdict.state in ("stale", "superseded"):
        if published:
            remedy = (
                "published bytes never change: raise `revision`, build and publish, or undo the change. "
                "If the image's files stay the same, building and publishing once is enough"
            )
        else:
            remedy = f"run `sysextctl build{'' if wanted.listed else f' {image.name}@{image.version}'}`"
        # A new probe is no reason to give every node a new revision.
        if verdict.state == "stale" and wanted.listed and (verdict.affects_nodes or not published):
            raise InputError(str(verdict), place=wanted.place, remedy=remedy)
        progress.warn(f"{verdict}\n  hint: {remedy}")
