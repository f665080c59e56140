"""Verifies clearsigned OpenPGP texts, such as the `InRelease` file of a Debian archive."""

import pysequoia

from sysextctl.base.errors import InputError, VerificationError
from sysextctl.signing.openpgp import read_keys

_HEADER = b"-----BEGIN PGP SIGNED MESSAGE-----"


class ArchiveKeys:
    """Holds the keys of which any one may sign an archive."""

    def __init__(self, keyring: bytes, place: object) -> None:
        """Read armoured or binary keys. Raises InputError if there is none."""
        self._certificates = read_keys(keyring)
        if not self._certificates:
            remedy = "name the archive's public key, as `gpg --export` writes it"
            raise InputError("holds no OpenPGP public key", place=place, remedy=remedy)

    def verify(self, message: bytes, place: object) -> tuple[bytes, str]:
        """Return the signed text and its signer's fingerprint. Others may have signed it too.

        Raises VerificationError.
        """
        # Any other kind of message may be compressed, and would be unpacked without a bound.
        if not message.startswith(_HEADER):
            remedy = "is a proxy or a login page in the way?"
            raise VerificationError("this is not a clearsigned text", place=place, remedy=remedy)
        try:
            checked = pysequoia.verify(message, lambda _: self._certificates)
            return checked.bytes or b"", min(str(each.certificate).upper() for each in checked.valid_sigs)
        except (RuntimeError, ValueError):
            trusted = ", ".join(key.fingerprint.upper() for key in self._certificates)
            raise VerificationError(
                f"bad signature: it was changed after signing, or none of these keys signed it: {trusted}",
                place=place,
                remedy="do not use it until you know why; if the archive has a new key, name it as `keyring`",
            ) from None
