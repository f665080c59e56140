"""Decides which images of a build meet on a node: those of one pool, with its images from earlier builds."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sysextctl.base.errors import InputError, SysextError
from sysextctl.base.file_state import FileState
from sysextctl.base.progress import SILENT
from sysextctl.base.spec import Spec
from sysextctl.base.tasks import outside_workers
from sysextctl.builder.checks.judged import Member, Together
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.resolve.resolver import Resolution
from sysextctl.release.index import INDEX_FILE
from sysextctl.release.output import read_output_index
from sysextctl.workspace.workspace import Workspace


def meetings(workspace: Workspace, resolution: Resolution, out: Path, *, whole: bool) -> list[Together]:
    """Return a set for each pool that has any of the planned images, and one of the images that none has.

    `whole` says that the plans are all of the project.
    """
    everything, has_pools = _files(resolution.plans), bool(workspace.written.pools)
    if whole and not has_pools:
        return [Together(files=everything, whole=True)]
    found: list[Together] = []
    with suppress(InputError):  # an image can be built by name for an architecture that no pool has
        found += _in_pools(workspace, resolution, out, whole=whole)
    placed = {file for each in found for file in each.files}
    if rest := tuple(file for file in everything if file not in placed):
        return [*found, Together(files=rest)] if has_pools else [Together(files=everything)]
    return found


def _files(plans: Iterable[Plan]) -> tuple[str, ...]:
    return tuple(plan.file for plan in plans)


def _in_pools(workspace: Workspace, resolution: Resolution, out: Path, *, whole: bool) -> Iterator[Together]:
    planned = {plan.name for plan in resolution.plans}
    for view in workspace.pools():
        listed = view.project.extensions
        shared = replace(view.project, extensions={name: listed[name] for name in listed if name in planned})
        if plans := [plan for _, plan in dataclasses.replace(view, project=shared).plans_among(resolution)]:
            absent = [] if whole else sorted(listed.keys() - {plan.name for plan in plans})
            indexes = [path for name in absent if (path := out / name / INDEX_FILE).exists()]
            yield Together(
                files=_files(plans),
                whole=whole,
                others=functools.partial(_built_earlier, view, [path.parent for path in indexes]),
                others_state=str([FileState.of(path.stat()) for path in indexes]),
            )


@outside_workers
def _built_earlier(workspace: Workspace, folders: Sequence[Path]) -> list[Member]:
    """Return the project's images in these folders, of each extension that is built whole and up to date."""
    from sysextctl.release.store import Folder
    from sysextctl.workspace.usable import require_usable

    quiet = dataclasses.replace(workspace, settings=dataclasses.replace(workspace.settings, progress=SILENT))
    members: list[Member] = []
    for folder in folders:
        with suppress(SysextError):  # its own build will meet the images that are made now
            index = read_output_index(folder.parent, folder.name)
            wanted = [each for each in quiet.wanted([Spec(folder.name)]) if each.architectures]
            images = require_usable(quiet, index, wanted, Folder(str(folder), quiet.cache.client))
            if all(quiet.cache.is_intact(folder / image.file, image.sha256) for image in images):
                members += (Member(image, folder / image.file) for image in images)
    return members
