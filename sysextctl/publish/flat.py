"""Serves the bakery's flat URLs: each image and NAME.conf again at the top, with one SHA256SUMS for all.

All of it follows from the extensions' signed indexes, so nothing here is trusted and any run can finish it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from sysextctl.base import urls
from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import VerificationError, abridged
from sysextctl.base.fields import NAME_PATTERN
from sysextctl.base.progress import Progress
from sysextctl.publish import journal
from sysextctl.publish.gather import Built
from sysextctl.publish.stores.github import FLAT_TAG
from sysextctl.publish.stores.target import StoreFolder, Target, Upload
from sysextctl.release.gate import PublishError, taken
from sysextctl.release.index import Image, Index
from sysextctl.release.manifest import (
    MANIFEST_FILE,
    SIGNATURE_FILE,
    decode_manifest,
    encode_manifest,
    with_signature,
)
from sysextctl.release.sign import sign_manifest
from sysextctl.release.store import Folder, verify_files, verify_signature_copy
from sysextctl.release.transfers import transfer_files, transfer_name
from sysextctl.release.verify import Listing
from sysextctl.signing.handover import follow, merged
from sysextctl.signing.openpgp import Keyring, Signer

_ROUNDS = 20
_NOOP_FILE = "noop.conf"  # also the mark of a flat store
_NOOP = b"""\
# Matches nothing. systemd-sysupdate.service fails unless its default component has a transfer.
[Source]
Type=regular-file
Path=/
MatchPattern=sysextctl-nothing-@v

[Target]
Type=regular-file
Path=/
MatchPattern=sysextctl-nothing-@v
"""


def extensions_in(target: Target) -> list[str] | None:
    """Return the extensions that a store holds, or None if it cannot list them."""
    folders = target.folder_names()
    if folders is None:
        return None
    named = (name for name in folders if re.fullmatch(NAME_PATTERN, name))  # not lost+found or .git
    return sorted(name for name in named if journal.has_index(target.folder(name).names()))


def is_flat(target: Target) -> bool:
    """Return whether a store already has flat URLs."""
    return target.can_list and _NOOP_FILE in target.flat_folder().names()


def flatten(
    target: Target,
    built: Sequence[Built],
    signer: Signer,
    keyring: Keyring,
    progress: Progress,
    *,
    lenient: bool,
) -> None:
    """Bring the top of a store up to date with the indexes of its extensions.

    Raises PublishError if a name is taken by other bytes, and VerificationError for an untrusted index. With
    `lenient`, which a withdrawal needs, such damage is a warning.
    """
    flat = target.flat_folder()
    at_hand = {b.image.sha256: path for b in built if (path := b.folder / b.image.file).exists()}
    damage = _Damage(progress, lenient)
    given = {item.image.file for item in built}
    copied: set[str] = set()
    for _ in range(_ROUNDS):
        indexes, unreadable = _indexes(target, keyring, damage)
        names = flat.names()
        listed = _listed(flat, unreadable, damage)
        images = [image for index in indexes for image in index.images]
        for image in images:
            if image.file in copied:
                continue
            present = image.file in names
            if not (present and listed.get(image.file) == image.sha256):
                with damage.met():
                    _copy(
                        image, target.folder(image.name), flat, at_hand.get(image.sha256), present, progress
                    )
            elif image.file in given and flat.sha256(image.file) != image.sha256:
                progress.warn(
                    f"{flat.place_of(image.file)} has other bytes than its signed index says, so nodes "
                    "refuse it; delete it, and publish again"
                )
            copied.add(image.file)

        files, pruned = _files(indexes), _pruned(indexes)
        if foreign := listed.keys() - {image.file for image in images} - pruned - files.keys():
            if _indexes(target, keyring, damage)[0] != indexes:
                continue
            progress.warn(
                f"{flat.place_of(MANIFEST_FILE)} is left alone, since it lists files that sysextctl did not "
                f"publish: {abridged(sorted(foreign), 3)}"
            )
            del files[MANIFEST_FILE]
        else:
            signature = sign_manifest(files[MANIFEST_FILE], signer, flat.read(SIGNATURE_FILE))
            files = with_signature(files, signature)
        stale = [
            Upload.of(name, data) for name, data in files.items() if flat.sha256(name) != hash_bytes(data)
        ]
        if not stale:
            for file in sorted(pruned & names):
                flat.delete(file)
            flat.tidy()
            return
        flat.replace(stale)
    raise journal.busy(flat)


def verify_flat(root: Folder, indexes: Sequence[Index], keyring: Keyring, progress: Progress) -> None:
    """Check the flat copies of these verified extensions, if the store has any.

    It warns if the top lags behind them. Raises VerificationError for a bad signature or file, and
    DownloadError for a URL that cannot be read.
    """
    places = [root, root / FLAT_TAG] if urls.is_url(root.location) else [root]
    flat = next((place for place in places if place.read_if_public(_NOOP_FILE) == _NOOP), None)
    if flat is None:
        return
    manifest, place = flat.read_if_public(MANIFEST_FILE) or b"", flat.shown(MANIFEST_FILE)
    listed = decode_manifest(manifest, place)
    if listed.get(_NOOP_FILE) == hash_bytes(_NOOP):
        handovers = merged(*(index.handovers for index in indexes))
        keyring = follow(keyring, handovers, place)
        keyring.verify(manifest, flat.read_if_public(SIGNATURE_FILE) or b"", place)
        verify_signature_copy(flat, manifest, keyring, progress)
    else:
        progress.warn(f"{place} is missing or another program's, so only the flat copies are checked")
        listed = decode_manifest(_files(indexes)[MANIFEST_FILE], place)
    for index in indexes:
        wanted = decode_manifest(_files([index])[MANIFEST_FILE], place)
        files = index.taken_names() | wanted.keys()
        if behind := sorted(file for file in files if listed.get(file) != wanted.get(file)):
            progress.warn(
                f"{place} disagrees with the index on {abridged(behind)}; run `sysextctl republish`"
            )
        digests = wanted | {image.file: image.sha256 for image in index.images}
        digests = {file: sha256 for file, sha256 in digests.items() if file not in behind}
        verify_files(flat, Listing(index, manifest, digests, None))


@dataclass
class _Damage:
    """Raises what is wrong with a store or, if it is lenient, warns of it once."""

    progress: Progress
    lenient: bool
    reported: set[str] = field(default_factory=set)

    @contextmanager
    def met(self) -> Iterator[None]:
        try:
            yield
        except (VerificationError, PublishError) as error:
            if not self.lenient:
                raise
            if error.place not in self.reported:
                self.reported.add(error.place)
                self.progress.warn(f"{error.place}: {error.cause}; the flat URLs may fail for it")


def _indexes(target: Target, keyring: Keyring, damage: _Damage) -> tuple[list[Index], list[str]]:
    """Return the indexes of a store's extensions, and the names of those that cannot be verified."""
    names, states = extensions_in(target) or [], {}
    for name in names:
        with damage.met():
            states[name] = journal.read_state(target.folder(name), name, keyring)
    return [state.index for state in states.values() if state.index], sorted(set(names) - states.keys())


def _listed(flat: StoreFolder, unreadable: Sequence[str], damage: _Damage) -> dict[str, str]:
    """Return what the flat manifest lists, but for the files of extensions that cannot be verified."""
    listed = {}
    with damage.met():
        listed = decode_manifest(flat.read(MANIFEST_FILE) or b"", flat.place_of(MANIFEST_FILE))
    theirs = tuple(f"{name}{mark}" for name in unreadable for mark in "-.")
    return {file: sha256 for file, sha256 in listed.items() if not file.startswith(theirs)}


def _pruned(indexes: Sequence[Index]) -> set[str]:
    return {record.file for index in indexes for record in index.pruned}


def _files(indexes: Sequence[Index]) -> dict[str, bytes]:
    files = {_NOOP_FILE: _NOOP}
    for index in indexes:
        if text := transfer_files(index).get(transfer_name(index.name)):
            files[transfer_name(index.name)] = text.encode()
    digests = {name: hash_bytes(data) for name, data in files.items()}
    digests |= {image.file: image.sha256 for index in indexes for image in index.images if image.offered}
    return files | {MANIFEST_FILE: encode_manifest(digests)}


def _copy(
    image: Image,
    home: StoreFolder,
    flat: StoreFolder,
    at_hand: Path | None,
    present: bool,
    progress: Progress,
) -> None:
    if not present:
        if not at_hand and image.file not in home.names():
            progress.warn(f"{home.place} lacks {image.file}, which its index lists")
            return
        with TemporaryDirectory() as scratch, progress.task(f"copying {image.file} to the top") as advance:
            source = at_hand or home.download(image, Path(scratch))
            if flat.create(Upload(image.file, image.size, image.sha256, source), advance):
                return
    if flat.sha256(image.file) != image.sha256:
        raise taken(image, "is already in the store with other contents", flat.place_of(image.file))
