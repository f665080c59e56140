"""Makes keys: OpenPGP for manifests, and RSA with a certificate for verity images."""

import datetime
import hashlib
import os
from pathlib import Path

import pysequoia
from cryptography import x509
from cryptography.hazmat.decrepit.ciphers.modes import CFB
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from sysextctl.base import limits
from sysextctl.base.errors import InputError
from sysextctl.base.files import read_bytes
from sysextctl.signing.command import SignCommand
from sysextctl.signing.command_key import CommandKey, load_public_key
from sysextctl.signing.command_openpgp import certify, packet, rsa_keys
from sysextctl.signing.openpgp import Keyring

_SECRET_TAG_OF = {6: 5, 14: 7}  # by the tag of the public key or subkey packet
_S2K_BYTES = 65_011_712  # the most hashing that OpenPGP can ask for, written as 255


def openpgp_pair(name: str, passphrase: str | None) -> tuple[bytes, bytes]:
    """Return a new armoured secret key and its binary public key.

    It never expires: that would strand nodes.
    """
    key = pysequoia.Tsk.generate(name, profile=pysequoia.Profile.RFC4880, validity_seconds=None)
    public = bytes(key.extract_certificate())
    secret = _protected(bytes(key), public, passphrase) if passphrase else bytes(key)
    return pysequoia.armor(secret, pysequoia.ArmorKind.SecretKey).encode(), public


def verity_pair(name: str, passphrase: str | None) -> tuple[bytes, bytes]:
    """Return a new PEM key and its self-signed certificate. It is RSA, whose signatures are reproducible."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=3072)
    encryption = (
        serialization.BestAvailableEncryption(passphrase.encode())
        if passphrase
        else serialization.NoEncryption()
    )
    secret = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    return secret, _self_signed(key, name)


def public_files(
    name: str, command: SignCommand, public_key: Path, former: Keyring | None
) -> tuple[bytes, bytes]:
    """Return a new OpenPGP public key and a verity certificate, both for the key of a sign command.

    Raises InputError if the public key is unusable or among the `former` ones, and ToolError if the command
    fails or signs with another key.
    """
    public = load_public_key(read_bytes(public_key, limits.MIB), public_key)
    if former and any(public == key for key, _ in rsa_keys(former)):
        cause = "is a key that the old keyring already holds, so this would be no rotation"
        raise InputError(cause, place=public_key, remedy="make a new key in the KMS or HSM")
    key = CommandKey(command, [public], public_key)
    return certify(key, name), _self_signed(key, name)


def _self_signed(key: rsa.RSAPrivateKey, name: str) -> bytes:
    common_name = name.encode()[:64].decode(errors="ignore")
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    certificate = x509.CertificateBuilder(
        issuer_name=subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1),
        not_valid_after=datetime.datetime(9999, 12, 31, 23, 59, 59, tzinfo=datetime.UTC),
    ).sign(key, hashes.SHA256())
    return certificate.public_bytes(serialization.Encoding.PEM)


def _protected(secret: bytes, public: bytes, passphrase: str) -> bytes:
    """Encrypt each secret packet as RFC 4880, 5.5.3, says. pysequoia can only read such keys."""
    read = pysequoia.packet.PacketPile.from_bytes
    packets = []
    for secret_packet, public_packet in zip(read(secret), read(public), strict=True):
        tag = _SECRET_TAG_OF.get(bytes(public_packet)[0] & 0x3F)
        if tag is None:
            packets.append(bytes(secret_packet))
            continue
        # They lie between the usage byte and the checksum.
        numbers = secret_packet.body[len(public_packet.body) + 1 : -2]
        salt, iv = os.urandom(8), os.urandom(16)
        unit = salt + passphrase.encode()
        key = hashlib.sha256(memoryview(unit * (_S2K_BYTES // len(unit) + 1))[:_S2K_BYTES]).digest()
        encryptor = Cipher(algorithms.AES256(key), CFB(iv)).encryptor()
        encrypted = encryptor.update(numbers + hashlib.sha1(numbers).digest()) + encryptor.finalize()
        # 254: with a SHA-1 check; 9: AES-256; 3: iterated and salted; 8: SHA-256.
        body = public_packet.body + bytes([254, 9, 3, 8]) + salt + b"\xff" + iv + encrypted
        packets.append(packet(tag, body))
    return b"".join(packets)
