"""Keeps signed notes of what a publisher is about to upload.

A killed run leaves images that no index lists. The next run may have packed the same files into other bytes,
and may not overwrite them, since their publisher may yet be alive. A draft tells it what they hold.
"""

from collections.abc import Iterable, Iterator

from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import VerificationError
from sysextctl.base.stored import Record, decode_stored, encode_stored
from sysextctl.publish.stores.target import StoreFolder, Upload
from sysextctl.release.index import Image, Index, decode_index, encode_index
from sysextctl.signing.openpgp import Keyring, Signer

FORMAT_VERSION = 1

_PREFIX = ".draft-"


class _Draft(Record, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    index: bytes
    signature: bytes  # of the index, not of a manifest, so that it can never be served to a node


def write_draft(folder: StoreFolder, index: Index, signer: Signer) -> None:
    """Store a signed draft that lists the images of this index."""
    data = encode_index(index)
    draft = encode_stored(_Draft(index=data, signature=signer.sign(data)))
    folder.create(Upload.of(_PREFIX + hash_bytes(draft)[:16], draft))


def read_drafts(
    folder: StoreFolder, names: Iterable[str], keyring: Keyring
) -> Iterator[tuple[str, list[Image]]]:
    """Yield the name and the images of each draft that a trusted key signed."""
    for name in sorted(names):
        if name.startswith(_PREFIX):
            try:
                draft = decode_stored(
                    folder.read(name) or b"", _Draft, FORMAT_VERSION, VerificationError, name, ""
                )
                keyring.verify(draft.index, draft.signature, name)
                yield name, list(decode_index(draft.index, name).images)
            except VerificationError:
                continue


def prune_drafts(folder: StoreFolder, names: Iterable[str], index: Index, keyring: Keyring) -> None:
    """Delete each draft whose images the index now lists, or has pruned."""
    listed = index.taken_names()
    for name, images in read_drafts(folder, names, keyring):
        if all(image.file in listed for image in images):
            folder.delete(name)
