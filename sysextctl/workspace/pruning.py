"""Decides what a store must keep for the project and its nodes, and prunes the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sysextctl.base import limits
from sysextctl.base.errors import InputError
from sysextctl.base.files import decode_text, read_bytes
from sysextctl.base.progress import Progress
from sysextctl.base.spec import Spec
from sysextctl.builder.lock import LockedExtension
from sysextctl.publish import operations
from sysextctl.publish.operations import Publication
from sysextctl.publish.retention import Mentions, Retention, unpacked
from sysextctl.publish.store import Store
from sysextctl.release.index import Index
from sysextctl.workspace.origin import StoreLocation
from sysextctl.workspace.staleness import judge_wanted
from sysextctl.workspace.workspace import Workspace


def prune_for_project(
    workspace: Workspace,
    store: Store,
    location: StoreLocation,
    names: Sequence[str],
    *,
    keep: int,
    used_by: Sequence[Path],
) -> Publication:
    """Prune the named extensions, or all, but for the newest and what the project or a file uses.

    Raises InputError for a wrong number, file, store or extension; VerificationError if the store cannot be
    trusted; and PublishError if it refuses.
    """
    if keep < 1:
        remedy = "keep at least 1, so that the nodes of each minor have an image to update to"
        raise InputError(f"--keep cannot be {keep}", remedy=remedy)
    if not store.target.can_delete:
        remedy = "promote the images that you still need to another prefix, and delete the old repositories"
        raise InputError("a registry cannot be pruned", place=location, remedy=remedy)
    users = {path: _mentions_in(path) for path in used_by}
    publishers = store.existing(names, location)
    if not workspace.project.extensions and not workspace.lock.extensions:
        store.progress.warn("no project file or lock is at hand, so nothing is kept for them; see --file")
    used = _used(users, [publisher.index for publisher in publishers], store.progress)
    retentions = {each: Retention(keep, used | _of_the_project(workspace, each.index)) for each in publishers}
    return operations.prune(store, retentions)


def _mentions_in(path: Path) -> Mentions:
    text = decode_text(unpacked(read_bytes(path, limits.METADATA_BYTES), path), str(path))
    if not text.strip():
        remedy = "if the command that wrote it failed, write it again; else leave it out"
        raise InputError("is empty, so it would keep no image", place=path, remedy=remedy)
    return Mentions(text, path)


def _used(users: Mapping[Path, Mentions], indexes: Sequence[Index], progress: Progress) -> set[str]:
    """Return the images that the files mention, and warn of a file that may use more than it shows."""
    used: set[str] = set()
    for path, mentions in users.items():
        mentioned = {file for index in indexes for file in mentions.among(index)}
        if variable := [index.name for index in indexes if mentions.has_variable_for(index.name)]:
            progress.warn(
                f"{path} has a variable for the version of {', '.join(variable)}, which keeps nothing; "
                "also give the file with the variable filled in"
            )
        elif not mentioned:
            progress.warn(f"{path} mentions none of these images, so it keeps nothing")
        used |= mentioned
    return used


def _of_the_project(workspace: Workspace, index: Index) -> set[str]:
    """Return the images that the lock names, in any revision, and those that the project file means."""
    locked = workspace.lock.extensions.get(index.name, LockedExtension())
    versions = {*locked.versions, *locked.requests.values()}
    files = {image.file for image in index.images if image.version in versions}
    if index.name not in workspace.written.extensions:
        return files
    # A pool may be held at a patch that is not listed, and a listed version may be in no pool.
    views = (workspace, replace(workspace, project=workspace.written))
    everything = [wanted for view in views for wanted in view.wanted([Spec(index.name)])]
    # The lock is silent on a recipe without downloads, and the store may not have the newest revision yet.
    versions = {wanted.release or wanted.asked or "" for wanted in everything}
    files |= {image.file for image in index.images if image.version in versions}
    return files | {v.image.file for v in judge_wanted(workspace, index, everything) if v.image}
