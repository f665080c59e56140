"""Keeps a store's promises when `build` or `sign` changes its folder directly, without the journal."""

from collections.abc import Collection
from pathlib import Path

from sysextctl.base import limits
from sysextctl.base.digest import hash_file
from sysextctl.base.errors import VerificationError, abridged
from sysextctl.base.files import read_bytes
from sysextctl.base.progress import Progress
from sysextctl.release.gate import PublishError, require_unpruned, taken
from sysextctl.release.index import INDEX_FILE, Image, Index, decode_index
from sysextctl.release.journal_entry import decode_entry, entry_name, entry_numbers
from sysextctl.release.manifest import MANIFEST_FILE, SIGNATURE_FILE
from sysextctl.release.verify import verify_manifest
from sysextctl.signing.openpgp import Keyring


def is_store(folder: Path, index: Index) -> bool:
    """Return whether `publish` has written to an extension's folder, whose files nodes may then pin."""
    return bool(index.serial or _newest_entry(folder))


def in_place(before: Index, after: Index, folder: Path) -> Index:
    """Return the index to write into a folder. Only a store's has a serial, so builds stay reproducible."""
    return after.with_next_serial() if after != before and is_store(folder, before) else after


def check_store(folder: Path, index: Index, adding: Collection[Image], progress: Progress) -> None:
    """Raise PublishError if a store's index is behind its journal, or an added image's name is taken.

    It warns of other images that the index does not list. A folder that is no store passes.
    """
    if not is_store(folder, index):
        return
    listed = {image.file: image for image in index.images}
    decided = _decided(folder, progress) or index
    behind = [image.file for image in decided.images if not _keeps(listed.get(image.file), image)]
    behind += sorted({record.file for record in decided.pruned} - {record.file for record in index.pruned})
    if behind:
        raise PublishError(
            f"disagrees with its journal on {abridged(behind)}: it has gone back, was changed in place, "
            "or a publish did not finish",
            place=folder / INDEX_FILE,
            remedy="first run `sysextctl republish` on this store",
        )
    require_unpruned(index, adding, folder.joinpath)
    unlisted = {path.name for path in folder.glob("*.raw")} - listed.keys() - index.pruned_files()
    for image in adding:
        if image.file in unlisted and hash_file(folder / image.file) != image.sha256:
            raise unlisted_file(image, folder / image.file)
    if others := unlisted - {image.file for image in adding}:
        progress.warn(unlisted_warning(folder, others))


def unlisted_file(image: Image, place: object) -> PublishError:
    """Return the error for an image whose name is taken by a file that no index lists."""
    otherwise = "; or delete that file, if you know that no node uses it"
    return taken(image, "is already in the store with other contents, though in no index", place, otherwise)


def unlisted_warning(place: object, files: Collection[str]) -> str:
    """Return the warning for images that a store holds and does not list."""
    return (
        f"{place} holds {abridged(sorted(files))}, which its index does not list. If the store has gone back "
        "to an old copy, publish those images and withdraw what was withdrawn since; otherwise delete them"
    )


def signed_in_journal(folder: Path, keyring: Keyring) -> Index | None:
    """Return the index of a folder's newest journal entry, if there is one that a trusted key signed."""
    try:
        files = _entry_files(folder)
        if not files.keys() >= {INDEX_FILE, MANIFEST_FILE, SIGNATURE_FILE}:
            return None
        return verify_manifest(files, str, None, keyring).index
    except VerificationError:
        return None


def _keeps(listed: Image | None, decided: Image) -> bool:
    if listed is None:
        return False
    return listed.sha256 == decided.sha256 and listed.with_withdrawal_of(decided) == listed


def _decided(folder: Path, progress: Progress) -> Index | None:
    """Return the index of the newest journal entry. It only leads to refusals, so needs no signature."""
    try:
        files = _entry_files(folder)
        return decode_index(files.get(INDEX_FILE, b""), _newest_entry(folder)) if files else None
    except VerificationError as error:
        progress.warn(f"{error.place}: {error.cause}; so it is not known whether the store has gone back")
        return None


def _entry_files(folder: Path) -> dict[str, bytes]:
    path = _newest_entry(folder)
    return decode_entry(read_bytes(path, limits.METADATA_BYTES), path).files if path else {}


def _newest_entry(folder: Path) -> Path | None:
    numbers = entry_numbers(path.name for path in folder.glob(".*"))
    return folder / entry_name(numbers[-1]) if numbers else None
