"""Wraps a sign command's RSA signatures in OpenPGP packets (RFC 4880), as pysequoia has no outside signer."""

import hashlib
import time
from pathlib import Path

import pysequoia
from cryptography.hazmat.primitives.asymmetric import rsa

from sysextctl.base.errors import InputError, VerificationError
from sysextctl.signing.command import SignCommand
from sysextctl.signing.command_key import CommandKey
from sysextctl.signing.openpgp import Keyring, Signer

_VERSION, _RSA, _SHA256 = 4, 1, 8
_SIGNATURE_TAG, _KEY_TAG, _USER_ID_TAG = 2, 6, 13
_OF_DOCUMENT, _OF_USER_ID = 0x00, 0x13
_CREATED, _ISSUER, _KEY_FLAGS, _ISSUER_FINGERPRINT = 2, 16, 27, 33
_CERTIFIES_AND_SIGNS = b"\x03"
_BACKDATED_SECONDS = 86_400  # or a machine whose clock is behind could not use a new key


class CommandSigner(Signer):
    """Signs manifests through a sign command."""

    def __init__(self, command: SignCommand, keyring: Path) -> None:
        """Find the command's key in the keyring, which alone knows the creation time in its fingerprint.

        Raises InputError if the keyring is unusable or has no RSA key, and ToolError if the command fails.
        """
        candidates = rsa_keys(Keyring.load(keyring))
        if not candidates:
            remedy = "make the public files with `sysextctl keygen DIR --sign-command ... --public-key FILE`"
            raise InputError("holds no RSA key, which a sign command needs", place=keyring, remedy=remedy)
        self._key = CommandKey(command, [key for key, _ in candidates], keyring)
        self.keyring = next(own for key, own in candidates if key == self._key.public_key())
        self._place = keyring

    def sign(self, data: bytes) -> bytes:
        """Return a detached, binary signature.

        Raises ToolError if the command fails, and InputError if nodes could not verify the signature.
        """
        fingerprint = bytes.fromhex(self.fingerprint)
        signature = _signature(self._key, fingerprint, _OF_DOCUMENT, data, int(time.time()))
        try:
            self.keyring.verify(data, signature, self._place)
        except VerificationError:
            cause = f"the key {self.fingerprint} is expired, revoked, not for signing or not valid yet"
            remedy = "check this machine's clock, and use the openpgp.gpg that `sysextctl keygen` wrote"
            raise InputError(cause, place=self._place, remedy=remedy) from None
        return signature


def certify(key: CommandKey, name: str) -> bytes:
    """Return a new, self-signed OpenPGP public key that never expires. Raises ToolError."""
    created, numbers = int(time.time()) - _BACKDATED_SECONDS, key.public_key().public_numbers()
    body = bytes([_VERSION]) + created.to_bytes(4) + bytes([_RSA]) + _mpi(numbers.n) + _mpi(numbers.e)
    user_id = name.encode()
    hashed_key = b"\x99" + len(body).to_bytes(2) + body
    hashed_user_id = b"\xb4" + len(user_id).to_bytes(4) + user_id
    fingerprint, flags = hashlib.sha1(hashed_key).digest(), _subpacket(_KEY_FLAGS, _CERTIFIES_AND_SIGNS)
    binding = _signature(key, fingerprint, _OF_USER_ID, hashed_key + hashed_user_id, created, flags)
    return packet(_KEY_TAG, body) + packet(_USER_ID_TAG, user_id) + binding


def rsa_keys(keyring: Keyring) -> list[tuple[rsa.RSAPublicKey, Keyring]]:
    """Return each primary RSA key of a keyring, with a keyring of that key alone."""
    found = []
    for certificate in map(bytes, pysequoia.Cert.split_bytes(bytes(keyring))):
        body = next(iter(pysequoia.packet.PacketPile.from_bytes(certificate))).body
        if body[5] == _RSA:  # after the version and the creation time
            modulus, rest = _read_mpi(body[6:])
            key = rsa.RSAPublicNumbers(_read_mpi(rest)[0], modulus).public_key()
            found.append((key, Keyring(certificate, None)))
    return found


def packet(tag: int, body: bytes) -> bytes:
    """Return an OpenPGP packet. Its length always has the five-byte form, which fits any body."""
    return bytes([0xC0 | tag, 255]) + len(body).to_bytes(4) + body


def _signature(
    key: CommandKey, fingerprint: bytes, kind: int, data: bytes, created: int, subpackets: bytes = b""
) -> bytes:
    """Return a version 4 signature packet (5.2.3), whose hash covers what 5.2.4 says."""
    subpackets += _subpacket(_CREATED, created.to_bytes(4))
    subpackets += _subpacket(_ISSUER_FINGERPRINT, bytes([_VERSION]) + fingerprint)
    subpackets += _subpacket(_ISSUER, fingerprint[-8:])
    head = bytes([_VERSION, kind, _RSA, _SHA256]) + len(subpackets).to_bytes(2) + subpackets
    signed = data + head + bytes([_VERSION, 0xFF]) + len(head).to_bytes(4)
    no_unhashed_subpackets, digest_prefix = bytes(2), hashlib.sha256(signed).digest()[:2]
    value = _mpi(int.from_bytes(key.sign(signed)))
    return packet(_SIGNATURE_TAG, head + no_unhashed_subpackets + digest_prefix + value)


def _subpacket(kind: int, body: bytes) -> bytes:
    return bytes([len(body) + 1, kind]) + body


def _mpi(number: int) -> bytes:
    return number.bit_length().to_bytes(2) + number.to_bytes((number.bit_length() + 7) // 8)


def _read_mpi(data: bytes) -> tuple[int, bytes]:
    end = 2 + (int.from_bytes(data[:2]) + 7) // 8
    return int.from_bytes(data[2:end]), data[end:]
