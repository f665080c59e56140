"""Makes and verifies detached PKCS#7 signatures, as systemd and the kernel check them on a root hash."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

# cryptography imports its backend at first use, which may be in a worker thread.
import cryptography.hazmat.backends.openssl.backend  # noqa: F401
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.serialization import pkcs7

from sysextctl.base.errors import InputError, VerificationError
from sysextctl.base.tasks import outside_workers
from sysextctl.signing.command import SignCommand
from sysextctl.signing.command_key import CommandKey, require_rsa

if TYPE_CHECKING:
    from sysextctl.signing.signed_data import SignerInfo

_HASH_BY_OID: dict[str, type[hashes.SHA256 | hashes.SHA384 | hashes.SHA512]] = {
    "2.16.840.1.101.3.4.2.1": hashes.SHA256,
    "2.16.840.1.101.3.4.2.2": hashes.SHA384,
    "2.16.840.1.101.3.4.2.3": hashes.SHA512,
}
_MALFORMED = (ValueError, LookupError, UnsupportedAlgorithm, x509.InvalidVersion)


@dataclass(frozen=True)
class Certificate:
    """Holds the X.509 certificate of a verity key."""

    _parsed: x509.Certificate

    @classmethod
    def load(cls, data: bytes, place: object) -> "Certificate":
        """Read a certificate in PEM or DER. Raises InputError."""
        load = x509.load_pem_x509_certificate if b"-----BEGIN" in data else x509.load_der_x509_certificate
        try:
            return cls(load(data))
        except _MALFORMED:
            remedy = "use the verity.crt that `sysextctl keygen` wrote"
            raise InputError("is not an X.509 certificate", place=place, remedy=remedy) from None

    @property
    def pem(self) -> str:
        return self._parsed.public_bytes(serialization.Encoding.PEM).decode()

    @property
    def fingerprint(self) -> str:
        return self._parsed.fingerprint(hashes.SHA256()).hex()

    @property
    def subject(self) -> str:
        return self._parsed.subject.rfc4514_string()


class Pkcs7Signer:
    """Signs root hashes. With an RSA key, the same message always gives the same signature."""

    def __init__(
        self, key: bytes | SignCommand, certificate: Certificate, passphrase: str | None, place: object
    ) -> None:
        """Take a PEM key, or a command that signs with the certificate's key.

        Raises InputError if a key is unusable or is not the certificate's, and ToolError if a command is.
        """
        loaded: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
        if isinstance(key, SignCommand):
            loaded = CommandKey(key, [require_rsa(certificate._parsed.public_key(), place)], place)
        else:
            loaded = _load_key(key, passphrase, place)
        if loaded.public_key() != certificate._parsed.public_key():
            cause = f"the key does not belong to the certificate {certificate.subject}"
            raise InputError(
                cause, place=place, remedy="use the verity.key and the verity.crt that were made together"
            )
        self._key = loaded
        self.certificate = certificate

    def sign(self, message: bytes) -> bytes:
        """Return a detached signature of `message`, in DER. Raises ToolError if a sign command fails."""
        # Without attributes there is no signing time, and the kernel wants none.
        options = pkcs7.PKCS7Options
        builder = pkcs7.PKCS7SignatureBuilder().set_data(message)
        return builder.add_signer(self.certificate._parsed, self._key, hashes.SHA256()).sign(
            serialization.Encoding.DER, [options.DetachedSignature, options.Binary, options.NoAttributes]
        )


def _load_key(
    key: bytes, passphrase: str | None, place: object
) -> rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey:
    encrypted = b"ENCRYPTED" in key
    try:
        password = passphrase.encode() if passphrase and encrypted else None
        loaded = serialization.load_pem_private_key(key, password)
    except (TypeError, *_MALFORMED):
        if encrypted:
            cause, remedy = "the passphrase is missing or wrong", "set SYSEXTCTL_PASSPHRASE"
        else:
            cause, remedy = "is not a private key in PEM form", "use the verity.key that keygen wrote"
        raise InputError(cause, place=place, remedy=remedy) from None
    if not isinstance(loaded, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise InputError("PKCS#7 cannot sign with this kind of key", place=place, remedy="use an RSA key")
    return loaded


def embedded_certificates(signature: bytes) -> list[Certificate]:
    """Return the certificates that a signature carries. Anyone can put one there, so they prove nothing."""
    try:
        return [Certificate(found) for found in pkcs7.load_der_pkcs7_certificates(signature)]
    except _MALFORMED:
        return []


def verify(message: bytes, signature: bytes, certificate: Certificate, place: object) -> None:
    """Raise VerificationError unless the certificate's key signed `message`.

    As in systemd, neither the certificate's chain nor its dates count.
    """
    try:
        _verify(message, _signer_info(signature), certificate._parsed)
    except (InvalidSignature, *_MALFORMED):
        raise VerificationError(
            f"the root hash has no good signature by {certificate.subject}",
            place=place,
            remedy="a node would refuse it, and merge nothing; fetch or build the image again",
        ) from None


@outside_workers
def _signer_info(signature: bytes) -> "SignerInfo":
    from sysextctl.signing.signed_data import decode_signer_info

    return decode_signer_info(signature)


def _verify(message: bytes, signer: "SignerInfo", certificate: x509.Certificate) -> None:
    if (signer.issuer, signer.serial_number) != (
        certificate.issuer.public_bytes(),
        certificate.serial_number,
    ):
        raise InvalidSignature
    algorithm = _HASH_BY_OID[signer.digest_algorithm]()
    if signer.signed_attributes is not None:
        digest = hashes.Hash(algorithm)
        digest.update(message)
        if signer.message_digest != digest.finalize():
            raise InvalidSignature
        message = signer.signed_attributes
    key = certificate.public_key()
    if isinstance(key, rsa.RSAPublicKey):
        key.verify(signer.signature, message, padding.PKCS1v15(), algorithm)
    elif isinstance(key, ec.EllipticCurvePublicKey):
        key.verify(signer.signature, message, ec.ECDSA(algorithm))
    else:
        raise InvalidSignature
