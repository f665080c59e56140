"""Makes and verifies detached OpenPGP signatures, both our own and those of upstream.

`Keyring` accepts only what the gpg of systemd-sysupdate would accept on a node. No node sees upstream's keys
or signatures, so `PinnedKeys` also takes version 6 keys and files with several signatures.
"""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import pysequoia

from sysextctl.base import limits
from sysextctl.base.errors import InputError, VerificationError
from sysextctl.base.files import read_bytes

DISTRUST_REMEDY = "do not use the file until you know why; if upstream has a new signer, correct the recipe"

_ARMOURED_BLOCK = re.compile(rb"-----BEGIN PGP .*?(?:-----END PGP [A-Z ]+-----|\Z)", re.DOTALL)
_MOST_SIGNATURES = 16  # each one costs a pass over the signed file


class Keyring:
    """Holds public keys that nodes can use. `bytes(keyring)` is the binary form that a node needs."""

    def __init__(self, data: bytes, place: object) -> None:
        """Read armoured or binary keys. Raises InputError for no key, a secret key or a version 6 key."""
        remedy = "name the openpgp.gpg that `sysextctl keygen` wrote, or the output of `gpg --export`"
        self._certificates = read_keys(data)
        if not self._certificates:
            raise InputError("holds no OpenPGP public key", place=place, remedy=remedy)
        if _has_secret_key(data):
            raise InputError("holds a secret key, where a public keyring belongs", place=place, remedy=remedy)
        if any(len(fingerprint) != 40 for fingerprint in self.fingerprints):
            raise InputError("holds a version 6 key, which nodes cannot use", place=place, remedy=remedy)

    @classmethod
    def load(cls, path: Path) -> "Keyring":
        """Read a keyring file. Raises InputError."""
        return cls(read_bytes(path, limits.METADATA_BYTES), path)

    @property
    def fingerprints(self) -> list[str]:
        return [certificate.fingerprint.upper() for certificate in self._certificates]

    def __bytes__(self) -> bytes:
        return b"".join(bytes(certificate) for certificate in self._certificates)

    def with_keys_of(self, other: "Keyring") -> "Keyring":
        """Return a keyring of these keys, followed by those that only `other` has."""
        added = (key for key in other._certificates if key.fingerprint.upper() not in self.fingerprints)
        return Keyring(bytes(self) + b"".join(map(bytes, added)), None)

    def is_foreign(self, signature: bytes) -> bool:
        """Return whether this is one well-formed signature that names a key or subkey which is not here."""
        signatures = _read_signatures(signature)
        if len(signatures) != 1:
            return False
        key_id = _claimed_signers(signatures)[-16:]
        packets = pysequoia.packet.PacketPile.from_bytes(bytes(self))
        return not any((packet.fingerprint or "").upper().endswith(key_id) for packet in packets)

    def verify(self, data: bytes | Path, signature: bytes, place: object) -> str:
        """Return the fingerprint of the key that signed `data`, which may be the path of a large file.

        Raises VerificationError, also for several signatures: a node fails if it cannot verify any one.
        """
        signatures = _read_signatures(signature)
        if len(signatures) != 1:
            cause = "its signature file is damaged, or holds more than one signature"
            raise VerificationError(cause, place=place, remedy="sign it again")
        if fingerprint := _find_signer(self._certificates, data, signatures):
            return fingerprint
        if not self.is_foreign(signature):
            raise VerificationError(
                "bad signature: it was changed after signing, or the key that signed it is no longer valid",
                place=place,
                remedy="find out who changed it, or whether the key has expired or been revoked",
            )
        raise VerificationError(
            f"bad signature: its signer, the key or subkey {_claimed_signers(signatures)}, "
            "is not in the keyring",
            place=place,
            remedy=f"check that the keyring is the right one; it holds {', '.join(self.fingerprints)}. "
            "If you retired or replaced that key, name the former keyring",
        )


class PinnedKeys:
    """Holds those keys of upstream's keyring whose fingerprints a recipe lists."""

    def __init__(self, keyring: bytes, fingerprints: Collection[str], place: object) -> None:
        """Select the keys. Raises VerificationError if the keyring has none of them."""
        self._certificates = [key for key in read_keys(keyring) if key.fingerprint.upper() in fingerprints]
        if not self._certificates:
            cause = "the keyring holds none of the keys that the recipe pins"
            raise VerificationError(cause, place=place, remedy=DISTRUST_REMEDY)

    def verify(self, data: bytes | Path, signature: bytes, place: object) -> str:
        """Return the fingerprint of a pinned key that signed `data`. Others may have signed it too.

        Raises VerificationError.
        """
        signatures = _read_signatures(signature)
        if fingerprint := _find_signer(self._certificates, data, signatures):
            return fingerprint
        claim = (
            f"names the key {_claimed_signers(signatures)}" if signatures else "holds no OpenPGP signature"
        )
        cause = f"bad signature: no valid key that the recipe pins has signed the download; this file {claim}"
        raise VerificationError(cause, place=place, remedy=DISTRUST_REMEDY)


class Signer(ABC):
    """Signs with one OpenPGP key, wherever that is kept."""

    keyring: Keyring  # its own key alone
    deployed: Keyring | None = None  # what nodes have, if that is known
    handovers: tuple[str, ...] = ()  # which lead a node from earlier keys to this one
    project_keyring: Keyring | None = None  # what the project says that nodes have
    certificates: frozenset[bytes] = frozenset()  # of its owner's verity keys, as DER

    @property
    def fingerprint(self) -> str:
        return self.keyring.fingerprints[0]

    @abstractmethod
    def sign(self, data: bytes) -> bytes:
        """Return a detached, binary signature of `data`."""

    def has_signed(self, data: bytes, signature: bytes) -> bool:
        """Return whether `signature` is a good signature of `data` by this very key."""
        try:
            self.keyring.verify(data, signature, "")
        except VerificationError:
            return False
        return True


class KeySigner(Signer):
    """Signs with a secret key held in memory. A wrong passphrase shows at once, not after a long build."""

    def __init__(
        self, secret_key: bytes, passphrase: str | None, place: object, passphrase_remedy: str
    ) -> None:
        """Unlock the key. Raises InputError if it cannot sign, or the passphrase is wrong."""
        try:
            key = pysequoia.Tsk.from_bytes(secret_key)
        except RuntimeError:
            remedy = "use the whole openpgp.key that `sysextctl keygen` wrote, line breaks included"
            raise InputError("is not an OpenPGP secret key", place=place, remedy=remedy) from None
        self.keyring = Keyring(bytes(key.extract_certificate()), place)
        for attempt in dict.fromkeys([passphrase, None]):
            try:
                self._signer = key.signer(attempt)
                return
            except RuntimeError:
                continue
        problem = "the passphrase is wrong" if passphrase else "it needs a passphrase"
        cause = f"cannot sign with this key: {problem}, or it has no valid secret signing key"
        raise InputError(cause, place=place, remedy=passphrase_remedy)

    def sign(self, data: bytes) -> bytes:
        """Return a detached, binary signature of `data`."""
        return pysequoia.sign(self._signer, data, mode=pysequoia.SignatureMode.DETACHED, armor=False)


def _blocks(data: bytes) -> list[bytes]:
    """Return each armoured block without the text around it, or else binary data as one block."""
    is_text = data.removeprefix(codecs.BOM_UTF8)[:1].isascii()  # a packet's first byte has its top bit set
    return (_ARMOURED_BLOCK.findall(data) if is_text else []) or [data]


def read_keys(data: bytes) -> list[pysequoia.Cert]:
    """Return the keys of a keyring, or none if it is damaged."""
    try:
        return [key for block in _blocks(data) for key in pysequoia.Cert.split_bytes(block)]
    except RuntimeError:
        return []


def _has_secret_key(keyring: bytes) -> bool:
    keys = (key for block in _blocks(keyring) for key in pysequoia.Tsk.split_bytes(block))
    return any(bytes(key) != bytes(key.extract_certificate()) for key in keys)


def _read_signatures(data: bytes) -> list[pysequoia.Sig]:
    """Return the signatures of a detached signature file, or none if it holds anything else."""
    signatures = []
    try:
        for block in _blocks(data):
            pysequoia.Sig.from_bytes(block)  # refuses a compressed message before it is unpacked
            for packet in pysequoia.packet.PacketPile.from_bytes(block):
                signatures.append(pysequoia.Sig.from_bytes(bytes(packet)))
    except RuntimeError:
        return []
    return signatures


def _find_signer(
    keys: list[pysequoia.Cert], data: bytes | Path, signatures: list[pysequoia.Sig]
) -> str | None:
    """Return the fingerprint of the key behind the first good signature, if there is one."""
    content, file = (None, str(data)) if isinstance(data, Path) else (data, None)
    for signature in signatures[:_MOST_SIGNATURES]:
        with suppress(RuntimeError, IndexError):
            checked = pysequoia.verify(content, lambda _: keys, file, signature)
            return str(checked.valid_sigs[0].certificate).upper()
    return None


def _claimed_signers(signatures: list[pysequoia.Sig]) -> str:
    issuers = (each.issuer_fingerprint or each.issuer_key_id for each in signatures[:_MOST_SIGNATURES])
    return ", ".join(issuer.upper() if issuer else "unknown" for issuer in issuers)
