"""Decides whether a manifest and its index can be trusted. It does no I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import VerificationError
from sysextctl.release.index import INDEX_FILE, Index, decode_index
from sysextctl.release.manifest import MANIFEST_FILE, SIGNATURE_FILE, decode_manifest
from sysextctl.signing.openpgp import Keyring


@dataclass(frozen=True)
class Listing:
    """Holds an extension's index and the manifest that covers it."""

    index: Index
    manifest: bytes
    digests: dict[str, str]  # of every file that either lists
    signer: str | None  # the key's fingerprint, if a keyring was given


def verify_manifest(
    files: Mapping[str, bytes], place_of: Callable[[str], str], name: str | None, keyring: Keyring | None
) -> Listing:
    """Check the manifest's signature, then the other files against the manifest, and only then the index.

    `files` holds the manifest, the index, any other listed files and, with a keyring, the signature. With a
    `name`, the index must be that extension's. Raises VerificationError.
    """
    manifest = files[MANIFEST_FILE]
    signer = keyring.verify(manifest, files[SIGNATURE_FILE], place_of(MANIFEST_FILE)) if keyring else None
    listed = _File(manifest, place_of(MANIFEST_FILE))
    digests = _digests_in(listed)
    for file in sorted(files.keys() - {MANIFEST_FILE, SIGNATURE_FILE}):
        if digests.get(file) != hash_bytes(files[file]):
            raise digest_mismatch(place_of(file))
    index, digests, disputed = _joined(listed, _File(files[INDEX_FILE], place_of(INDEX_FILE)))
    remedy = "restore the folder from a good copy, or build again"
    if name not in (None, index.name):
        cause = f"is the index of '{index.name}', not '{name}'"
        raise VerificationError(cause, place=place_of(INDEX_FILE), remedy=remedy)
    if disputed:
        cause = "the index and the manifest disagree on this file's SHA-256"
        raise VerificationError(cause, place=place_of(disputed[0]), remedy=remedy)
    return Listing(index, manifest, dict(digests), signer)


def digest_mismatch(place: str) -> VerificationError:
    """Return the error for a file that does not have its listed digest."""
    return VerificationError(
        f"does not match its digest in {MANIFEST_FILE}: it was changed or damaged",
        place=place,
        remedy="do not use it; restore it from a good copy, or build again",
    )


@dataclass(frozen=True)
class _File:
    """Holds bytes to decode. A publisher reads the same ones many times, so the last results are kept."""

    data: bytes
    place: str = field(compare=False)  # only errors name it, and those are not kept


@lru_cache(maxsize=2)
def _digests_in(manifest: _File) -> Mapping[str, str]:
    return decode_manifest(manifest.data, manifest.place)


@lru_cache(maxsize=2)
def _joined(manifest: _File, index_file: _File) -> tuple[Index, Mapping[str, str], Sequence[str]]:
    """Return the index, the digests that either file lists, and the files on which they disagree."""
    index, digests = decode_index(index_file.data, index_file.place), dict(_digests_in(manifest))
    parts = (part for image in index.images for part in image.parts)
    return index, digests, [p.file for p in parts if digests.setdefault(p.file, p.sha256) != p.sha256]
