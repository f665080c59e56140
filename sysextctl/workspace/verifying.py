"""Verifies an output folder or a store, and holds it against what the project means."""

from collections.abc import Sequence
from pathlib import Path

from sysextctl.base import urls
from sysextctl.base.errors import InputError, VerificationError
from sysextctl.base.progress import Progress
from sysextctl.publish.flat import verify_flat
from sysextctl.publish.journal import read_state, with_successors
from sysextctl.publish.stores.folder import FolderTarget
from sysextctl.release.in_place import is_store
from sysextctl.release.index import Index
from sysextctl.release.store import Folder, find_extensions, verify_extension
from sysextctl.release.verify import Listing
from sysextctl.signing.openpgp import Keyring
from sysextctl.workspace.origin import StoreLocation, find_store
from sysextctl.workspace.staleness import compare
from sysextctl.workspace.workspace import Workspace


def verify_location(
    workspace: Workspace, given: str | Path, names: Sequence[str], keyring: Keyring
) -> list[Listing]:
    """Verify the named extensions of a folder, URL or named store, or all of them, and return what they list.

    Raises VerificationError if one fails, InputError for a wrong folder or name, and DownloadError.
    """
    project, progress = workspace.project, workspace.settings.progress
    store = find_store(project, given)
    location = store.as_served()
    root = Folder(location, workspace.settings.client())
    found = find_extensions(root, names, lambda: project.extensions)
    listings = [verify_extension(folder, name, keyring, progress) for name, folder in found]
    indexes = [listing.index for listing in listings]
    if found[0][0] is not None:  # else the location is one extension's own folder
        verify_flat(root, indexes, keyring, progress)
        for index in [] if urls.is_url(location) else indexes:
            _compare_with_journal(Path(location), index, keyring, progress)
        absent = set() if names else project.extensions.keys() - {index.name for index in indexes}
        indexes += [Index(name=name) for name in sorted(absent)]
    for index in indexes:
        _compare_with_project(workspace, index, store)
    return listings


def _compare_with_journal(root: Path, index: Index, keyring: Keyring, progress: Progress) -> None:
    if not is_store(root / index.name, index):
        return
    folder = FolderTarget(root).folder(index.name)
    try:
        decided = read_state(folder, index.name, with_successors(keyring, folder)).index
    except VerificationError as error:
        progress.warn(f"{error.place}: {error.cause}; nodes do not read it, but `publish` does")
        return
    if decided and (decided.images != index.images or decided.serial > index.serial > 0):
        progress.warn(
            f"{folder.place} shows an older index than its journal holds, so it has gone back or a publish "
            "did not finish; run `sysextctl republish`"
        )


def _compare_with_project(workspace: Workspace, index: Index, store: StoreLocation) -> None:
    url, progress = store.url, workspace.settings.progress
    whose = "store's" if store.name else "project's"
    if url and index.images and index.url != url:
        progress.warn(
            f"{index.name}: its transfers name {index.url or 'no URL'}, but the {whose} `url` is {url}; "
            "run `sysextctl republish` on a store, or build a folder again"
        )
    try:
        verdicts = compare(workspace, index)
    except InputError as error:  # verifying itself needs neither recipes nor the lock
        progress.warn(f"cannot tell which images the project means: {error}")
        return
    for verdict in verdicts:
        if verdict.state == "missing":
            progress.warn(f"{verdict}, though the project asks for it; build and publish it")
        elif verdict.state == "withdrawn":
            progress.warn(f"{verdict}, though the project asks for it; choose another version or revision")
