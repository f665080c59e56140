"""Makes an RSA key of a sign command, and verifies all that the command returns.

OpenPGP signatures, PKCS#7 signatures and certificates are all built on this key.
"""

import hashlib
from collections.abc import Sequence
from typing import NoReturn, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from sysextctl.base.errors import InputError, ToolError
from sysextctl.signing.command import SignCommand

_KEY_SIZES = (2048, 3072, 4096)  # OpenPGP programs refuse less, and the kernel takes no other
_CONTRACT = (
    "check which key it names; it must read a SHA-256 digest, and write the raw RSA PKCS#1 v1.5 signature: "
    "not in base64, not with PSS, and without hashing the digest again"
)
# No manifest, handover or root hash has this form, so its signature is of no use to anyone.
_PROBE = b"sysextctl asks which key signs\n"


class CommandKey(rsa.RSAPrivateKey):
    """Stands for the secret key wherever cryptography wants one. It can only sign."""

    def __init__(self, command: SignCommand, candidates: Sequence[rsa.RSAPublicKey], source: object) -> None:
        """Learn which of the public keys in `source` is the command's, by running it once.

        So a wrong command shows before any work is done. Raises ToolError if it fails, or signs with none.
        """
        self._command, self._source = command, source
        _, self._public = _sign(command, _PROBE, candidates, source)

    def sign(self, data: bytes, padding: object = None, algorithm: object = None) -> bytes:
        """Return the verified signature of `data`, always by PKCS#1 v1.5 and SHA-256. Raises ToolError."""
        return _sign(self._command, data, [self._public], self._source)[0]

    def public_key(self) -> rsa.RSAPublicKey:
        """Return the key that each signature is verified with."""
        return self._public

    @property
    def key_size(self) -> int:
        return self._public.key_size

    def _unavailable(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("a sign command's key can only sign")

    decrypt = private_numbers = private_bytes = _unavailable

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


def load_public_key(data: bytes, place: object) -> rsa.RSAPublicKey:
    """Read the public half of a sign command's key, in PEM or DER. Raises InputError if it is unusable."""
    load = serialization.load_pem_public_key if b"-----BEGIN" in data else serialization.load_der_public_key
    try:
        key = load(data)
    except (ValueError, UnsupportedAlgorithm):
        remedy = "export the public key from the KMS or HSM; if it comes as bare base64, decode it"
        raise InputError("is not a public key in PEM or DER form", place=place, remedy=remedy) from None
    return require_rsa(key, place)


def require_rsa(key: object, place: object) -> rsa.RSAPublicKey:
    """Return the key if a sign command can have it. Raises InputError for another kind or size."""
    if isinstance(key, rsa.RSAPublicKey) and key.key_size in _KEY_SIZES:
        return key
    cause = "is not for an RSA key of 2048, 3072 or 4096 bits, which a sign command needs"
    raise InputError(cause, place=place, remedy="make an RSA key of 3072 bits, for PKCS#1 v1.5 with SHA-256")


def _sign(
    command: SignCommand, data: bytes, keys: Sequence[rsa.RSAPublicKey], source: object
) -> tuple[bytes, rsa.RSAPublicKey]:
    """Return the verified signature of `data`, and which of the keys made it."""
    signature, said = command.run(hashlib.sha256(data).digest())
    for key in keys:
        if _verifies(key, signature, data):
            return signature, key
    sizes = sorted({key.key_size // 8 for key in keys})
    if len(signature) in sizes:
        cause = f"the sign command's result is not a signature by a key in {source}"
    else:
        expected = " or ".join(map(str, sizes))
        cause = f"the sign command wrote {len(signature)} bytes, and a signature for {source} has {expected}"
    # A pipeline has the status of its last part, so an earlier part's complaint may be the only clue.
    raise ToolError("\n  ".join([cause, *said]), place=command.place, remedy=_CONTRACT)


def _verifies(key: rsa.RSAPublicKey, signature: bytes, data: bytes) -> bool:
    try:
        key.verify(signature, data, padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature:
        return False
    return True
