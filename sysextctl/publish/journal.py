"""Decides each release in one write, and brings the files that nodes read up to date with it.

Nodes read index.json, SHA256SUMS and SHA256SUMS.gpg, which no store replaces in one step. So a publisher
first stores all of them, signed, as one file: the next journal entry. That write fails if a rival took the
number, and the loser merges again. Anyone may then copy the newest entry into place, any number of times. So
nothing is ever locked, and a run that finishes another's work trusts only what was signed.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from sysextctl.base import limits
from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import InputError, VerificationError
from sysextctl.base.files import human_size
from sysextctl.base.stored import encode_stored
from sysextctl.publish.merge import united, with_bytes_of
from sysextctl.publish.stores.target import StoreFolder, Upload
from sysextctl.release.gate import PublishError
from sysextctl.release.index import INDEX_FILE, Index
from sysextctl.release.journal_entry import Entry, decode_entry, entry_name, entry_numbers
from sysextctl.release.manifest import (
    MANIFEST_FILE,
    SIGNATURE_COPY,
    SIGNATURE_FILE,
    metadata_files,
    with_signature,
)
from sysextctl.release.sign import sign_manifest
from sysextctl.release.verify import verify_manifest
from sysextctl.signing.handover import HANDOVERS_FILE, decode_handovers, follow, merged
from sysextctl.signing.openpgp import Keyring, Signer

ENTRIES_KEPT = 3

_SIGNED_FILES = (INDEX_FILE, MANIFEST_FILE, SIGNATURE_FILE)
_DIGESTS_KEPT = 60
_READ_ATTEMPTS = 20
_SHARE_FOR_IMAGES = 0.95  # of the largest entry; the rest is left for withdrawals and new keys


@dataclass(frozen=True)
class Release:
    """Holds an index and the files that show it to nodes, all covered by a trusted signature."""

    index: Index
    files: Mapping[str, bytes]
    signer: str  # the key's fingerprint

    def is_by(self, signer: Signer) -> bool:
        """Return whether this signer signed the release."""
        return signer.has_signed(self.files[MANIFEST_FILE], self.files[SIGNATURE_FILE])


@dataclass(frozen=True)
class State:
    """Describes an extension's folder as it was read at one time."""

    names: set[str]
    number: int = 0
    index: Index | None = None
    """All that is published, or decided and on its way."""
    release: Release | None = None
    """The signed form of `index`, if it has one."""
    shown: Index | None = None
    """What nodes see, if they can verify it."""
    stale: tuple[str, ...] = ()
    """The files of `release` that nodes do not see yet."""
    digests: tuple[str, ...] = ()
    signer: str = ""
    """The fingerprint of the key that signed `release`, or else the newest entry."""
    gone_back: bool = False
    """Whether nodes see an older release than an interrupted run would have left."""

    @property
    def unfinished(self) -> bool:
        """Whether a run was cut short. Earlier releases finished without the signature's copy."""
        return bool(set(self.stale) - {SIGNATURE_COPY}) or (self.index is not None and self.release is None)


def read_state(folder: StoreFolder, extension: str, keyring: Keyring) -> State:
    """Read and verify what an extension's folder and its journal hold.

    Raises VerificationError if that cannot be trusted, and PublishError if it keeps changing.
    """
    names = folder.names()
    for _ in range(_READ_ATTEMPTS):
        try:
            return _read_state(folder, names, extension, keyring)
        except VerificationError:
            earlier, names = names, folder.names()
            if entry_numbers(earlier)[-1:] == entry_numbers(names)[-1:]:  # else a rival wrote while we read
                raise
    raise busy(folder)


def shown_release(folder: StoreFolder, extension: str, keyring: Keyring) -> Release | None:
    """Return the release that nodes see, or None if a VerificationError would make them refuse it."""
    try:
        return _verified(_live_files(folder), extension, keyring, folder.place)
    except VerificationError:
        return None


def salvage(folder: StoreFolder, extension: str, keyring: Keyring) -> State | None:
    """Return the state that is left of the shown files and the newest entry, to be signed anew.

    Where both are sound but give one image different bytes, what nodes see holds. Return None if neither is
    sound, or if the keyring is behind the store's keys and so cannot tell. A VerificationError from either is
    what marks it as unsound.
    """
    if with_successors(keyring, folder).fingerprints != keyring.fingerprints:
        return None
    names = folder.names()
    number, live, shown, decided = max(entry_numbers(names), default=0), {}, None, None
    with suppress(VerificationError):
        live = _live_files(folder)
        shown = _verified(live, extension, keyring, folder.place).index
    with suppress(VerificationError):
        decided = _verified(_read_entry(folder, number).files, extension, keyring, folder.place).index
    index = shown or decided
    if shown and decided:
        index = united(shown, with_bytes_of(shown, decided), folder.place)
    if index is None:
        return None
    return State(names, number, index=index, digests=tuple(map(hash_bytes, live.values())))


def with_successors(keyring: Keyring, folder: StoreFolder) -> Keyring:
    """Return the keyring with the keys that the folder's handovers lead to, as a node would have it.

    This is for those who only read. A publisher with an earlier key must be refused, not sign over a later.
    The newest journal entry has the handovers too, so a VerificationError or InputError from one copy is
    passed over.
    """
    last = max(entry_numbers(folder.names()), default=0)
    place, lines = folder.place_of(HANDOVERS_FILE), merged()
    with suppress(VerificationError, InputError):
        lines = decode_handovers(folder.read(HANDOVERS_FILE) or b"", place, VerificationError)
    with suppress(VerificationError, InputError):
        files = _read_entry(folder, last).files if last else {}
        lines = merged(lines, decode_handovers(files.get(HANDOVERS_FILE, b""), place, VerificationError))
    return keyring.with_keys_of(follow(keyring, merged(lines), place))


def commit(folder: StoreFolder, state: State, index: Index, signer: Signer) -> bool:
    """Write `index`, with the next serial, as the entry after `state`. Return False if a rival was first.

    Raises PublishError for an entry that would be too large to read again.
    """
    files = metadata_files(index.with_next_serial())
    # Not the signature's copy: earlier releases refuse an entry with a file that they do not know.
    files[SIGNATURE_FILE] = sign_manifest(files[MANIFEST_FILE], signer)
    entry = encode_stored(Entry(files=files, supersedes=state.digests[:_DIGESTS_KEPT]))
    grows = len(index.images) > len(state.index.images if state.index else ())
    if len(entry) > limits.METADATA_BYTES * (_SHARE_FOR_IMAGES if grows else 1):
        raise PublishError(
            f"is full: with {len(index.images):,} images, its journal entry would have "
            f"{human_size(len(entry))}, and no more than {human_size(limits.METADATA_BYTES)} can be read",
            place=folder.place,
            remedy="nodes see no change; free it with `sysextctl prune`, and run the command again",
        )
    return folder.create(Upload.of(entry_name(state.number + 1), entry))


def show(folder: StoreFolder, state: State) -> None:
    """Copy the release into place. A rival's may be newer, so read the state again afterwards."""
    assert state.release is not None
    folder.replace([Upload.of(name, state.release.files[name]) for name in state.stale], state.release.index)


def prune(folder: StoreFolder, state: State) -> None:
    """Delete all but the newest journal entries."""
    for number in entry_numbers(state.names)[:-ENTRIES_KEPT]:
        folder.delete(entry_name(number))


def has_index(names: set[str]) -> bool:
    """Return whether a folder with these files holds a release, even an unfinished one."""
    return INDEX_FILE in names or bool(entry_numbers(names))


def busy(folder: StoreFolder) -> PublishError:
    """Return the error for a folder that never settles."""
    return PublishError(
        "keeps changing during the publish, or does not return the files that were just written to it",
        place=folder.place,
        remedy="nothing is lost: let other publishers finish, and run the command again",
    )


def _live_files(folder: StoreFolder) -> dict[str, bytes]:
    return {name: data for name in _SIGNED_FILES if (data := folder.read(name)) is not None}


def _read_state(folder: StoreFolder, names: set[str], extension: str, keyring: Keyring) -> State:
    live = _live_files(folder)
    digests = {name: hash_bytes(data) for name, data in live.items()}
    state = State(names, max(entry_numbers(names), default=0), digests=tuple(digests.values()))
    try:
        shown = _verified(live, extension, keyring, folder.place) if live else None
    except VerificationError:
        if not state.number:
            raise
        shown = None
    if not state.number:
        state = replace(state, index=shown.index, release=shown, shown=shown.index) if shown else state
    else:
        state = _with_last_entry(state, folder, digests, shown, extension, keyring)
    if state.release is None:
        return state
    return replace(state, stale=_stale_files(folder, state.release, digests), signer=state.release.signer)


def _with_last_entry(
    state: State,
    folder: StoreFolder,
    digests: Mapping[str, str],
    shown: Release | None,
    extension: str,
    keyring: Keyring,
) -> State:
    """Compare the newest journal entry with what nodes see: `shown`, whose files have these `digests`."""
    entry = _read_entry(folder, state.number)
    known = [*(hash_bytes(entry.files.get(name, b"")) for name in _SIGNED_FILES), *entry.supersedes]
    strange = [name for name, digest in digests.items() if digest not in known]
    state = replace(
        state, shown=shown.index if shown else None, digests=tuple(dict.fromkeys([*state.digests, *known]))
    )
    if shown and strange == [SIGNATURE_FILE] and shown.files[MANIFEST_FILE] == entry.files.get(MANIFEST_FILE):
        return replace(state, index=shown.index, release=shown)  # signed again in place, maybe by a new key

    decided = _verified(entry.files, extension, keyring, folder.place_of(entry_name(state.number)))
    if strange and not shown:
        raise VerificationError(
            "is not what was last published, and has no valid signature by a trusted key",
            place=folder.place_of(strange[0]),
            remedy="find out who changed it; then delete it, and the next publish restores the signed one",
        )
    # Another program may have signed a change in place, and an old entry may have been replayed.
    index = united(shown.index, decided.index, folder.place) if shown else decided.index
    if shown and index != shown.index:
        # The first of `supersedes` are the files that were in place when the entry was written.
        state = replace(
            state, gone_back=digests[INDEX_FILE] not in entry.supersedes[:1] and index == decided.index
        )
    if shown and strange and index == shown.index:
        return replace(state, index=index, release=shown)
    if index != decided.index:
        return replace(state, index=index, signer=decided.signer)
    return replace(state, index=index, release=decided)


def _stale_files(folder: StoreFolder, decided: Release, digests: Mapping[str, str]) -> tuple[str, ...]:
    """Return the files of a release that the folder lacks, or has in another form."""
    stale = []
    for name, data in decided.files.items():
        present = digests.get(name) if name in _SIGNED_FILES else folder.sha256(name)
        if present != hash_bytes(data):
            stale.append(name)
    return tuple(stale)


def _read_entry(folder: StoreFolder, number: int) -> Entry:
    name = entry_name(number)
    return decode_entry(folder.read(name) or b"", folder.place_of(name))


def _verified(files: Mapping[str, bytes], extension: str, keyring: Keyring, place: str) -> Release:
    if missing := [name for name in _SIGNED_FILES if name not in files]:
        raise VerificationError(
            f"has no {missing[0]}, so the release that is there cannot be verified",
            place=place,
            remedy="if you trust it, sign it with `sysextctl sign`; else publish to an empty place",
        )
    listing = verify_manifest(files, lambda name: f"{place}/{name}", extension, keyring)
    others = sorted(set(files) - set(_SIGNED_FILES))
    return Release(
        listing.index,
        with_signature({name: files[name] for name in [*others, *_SIGNED_FILES]}, files[SIGNATURE_FILE]),
        listing.signer or "",
    )
