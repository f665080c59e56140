"""Finds the keys to sign with: in a keys folder, in the environment, through gpg or a sign command."""

import binascii
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sysextctl.base import limits
from sysextctl.base.errors import InputError
from sysextctl.base.files import read_bytes, read_text
from sysextctl.base.tasks import outside_workers
from sysextctl.signing.command import SIGN_COMMAND_VARIABLE, SignCommand
from sysextctl.signing.gpg import GpgSigner
from sysextctl.signing.handover import HANDOVERS_FILE, decode_handovers
from sysextctl.signing.openpgp import Keyring, KeySigner, Signer

if TYPE_CHECKING:
    from sysextctl.signing.pkcs7 import Pkcs7Signer

OPENPGP_KEY, OPENPGP_KEYRING = "openpgp.key", "openpgp.gpg"
VERITY_KEY, VERITY_CERTIFICATE = "verity.key", "verity.crt"
FORMER_CERTIFICATES = "verity-former.crt"  # of the keys that rotations replaced
GPG_KEY = "gpg-key-id"  # in place of OPENPGP_KEY: which of gpg's keys signs
SIGN_COMMAND = "sign-command"  # in place of both secret keys: a command that signs in a KMS or HSM
KEY_VARIABLE = "SYSEXTCTL_OPENPGP_KEY"
GPG_KEY_VARIABLE = "SYSEXTCTL_GPG_KEY"
VERITY_KEY_VARIABLE = "SYSEXTCTL_VERITY_KEY"
PASSPHRASE_VARIABLE = "SYSEXTCTL_PASSPHRASE"

_PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]*)-----END CERTIFICATE-----")


def find_signer(
    folder: Path | None,
    passphrase: str | None = None,
    *,
    gpg_key: str | None = None,
    keyring: Path | None = None,
) -> Signer | None:
    """Return a signer for `gpg_key`, else for the folder's key, else for the environment's, else None.

    Without a folder, the handovers are looked for beside `keyring`, which is the project's. Raises InputError
    if the key is unusable, or is not in the folder's keyring, and ToolError if a sign command fails.
    """
    keyring = folder / OPENPGP_KEYRING if folder else keyring
    signer = GpgSigner(gpg_key) if gpg_key else _stored_signer(folder, passphrase, keyring)
    if signer is None or keyring is None or not keyring.exists():
        return signer
    if signer.fingerprint in (deployed := Keyring.load(keyring)).fingerprints:
        signer.deployed = deployed
        if (path := keyring.with_name(HANDOVERS_FILE)).exists():
            signer.handovers = decode_handovers(read_bytes(path, limits.METADATA_BYTES), path, InputError)
    elif folder:
        raise InputError(
            f"lacks the signing key {signer.fingerprint}, so nodes would refuse what it signs",
            place=keyring,
            remedy="use the secret key that belongs to this folder",
        )
    return signer


def load_signer(
    folder: Path | None,
    passphrase: str | None = None,
    *,
    gpg_key: str | None = None,
    keyring: Path | None = None,
) -> Signer:
    """Return the signer that `find_signer` finds. Raises InputError if there is none."""
    signer = find_signer(folder, passphrase, gpg_key=gpg_key, keyring=keyring)
    if signer is None:
        raise InputError(
            "no key to sign with",
            remedy=f"pass --keys DIR, or put the secret key in {KEY_VARIABLE}, "
            f"or a command in {SIGN_COMMAND_VARIABLE}",
        )
    return signer


def chosen_passphrase(given: str | None) -> str | None:
    """Return the given passphrase, or else the one in the environment."""
    return given or os.environ.get(PASSPHRASE_VARIABLE)


def own_certificates(folder: Path | None, keyring: Path | None) -> frozenset[bytes]:
    """Return as DER the verity certificates of a keys folder, those beside a keyring, and the key's own.

    Raises InputError if a file cannot be read.
    """
    found = set()
    for public in filter(None, (folder, keyring and keyring.parent)):
        found.update(certificates_in(public))
    with suppress(InputError):  # only a run that signs verity images has to read this key
        key, _ = _secret(folder, VERITY_KEY, VERITY_KEY_VARIABLE) or (b"", None)
        if _PEM_CERTIFICATE.search(key):
            found.update(split_certificates(key))
    return frozenset(found)


def certificates_in(folder: Path) -> list[bytes]:
    """Return as DER the present and the former verity certificates of a folder. Raises InputError."""
    paths = [folder / name for name in (VERITY_CERTIFICATE, FORMER_CERTIFICATES) if (folder / name).exists()]
    return [found for path in paths for found in split_certificates(read_bytes(path, limits.MIB))]


def split_certificates(data: bytes) -> list[bytes]:
    """Return each certificate of PEM text as DER, or else the data as the one certificate."""
    try:
        return [binascii.a2b_base64(body) for body in _PEM_CERTIFICATE.findall(data)] or [data]
    except binascii.Error:
        return [data]


def encode_certificates(certificates: Iterable[bytes]) -> bytes:
    """Return DER certificates as PEM text."""
    lines = []
    for certificate in certificates:
        body = [binascii.b2a_base64(certificate[at : at + 48]) for at in range(0, len(certificate), 48)]
        lines += [b"-----BEGIN CERTIFICATE-----\n", *body, b"-----END CERTIFICATE-----\n"]
    return b"".join(lines)


def _stored_signer(folder: Path | None, passphrase: str | None, keyring: Path | None) -> Signer | None:
    if folder and (path := folder / GPG_KEY).exists() and not (folder / OPENPGP_KEY).exists():
        return GpgSigner(read_text(path, limits.KIB).strip(), path)
    if command := _command(folder, OPENPGP_KEY, KEY_VARIABLE, GPG_KEY_VARIABLE):
        return _command_signer(command, keyring)
    if found := _secret(folder, OPENPGP_KEY, KEY_VARIABLE):
        key, place = found
        remedy = f"put the passphrase in {PASSPHRASE_VARIABLE}"
        return KeySigner(key, chosen_passphrase(passphrase), place, remedy)
    if name := os.environ.get(GPG_KEY_VARIABLE):
        return GpgSigner(name.strip(), f"${GPG_KEY_VARIABLE}")
    if folder:
        remedy = (
            f"make keys with `sysextctl keygen {folder}`, or put the secret key in {KEY_VARIABLE}, "
            f"or a command in {SIGN_COMMAND_VARIABLE}"
        )
        raise InputError("no such key", place=folder / OPENPGP_KEY, remedy=remedy)
    return None


@outside_workers
def _command_signer(command: SignCommand, keyring: Path | None) -> Signer:
    from sysextctl.signing.command_openpgp import CommandSigner  # which loads cryptography

    if keyring is None:
        remedy = "pass --keys DIR, or set `keyring: keys/openpgp.gpg` in the project file"
        cause = "a sign command needs the public files of its key"
        raise InputError(cause, place=command.place, remedy=remedy)
    return CommandSigner(command, keyring)


def _command(folder: Path | None, key_file: str, *key_variables: str) -> SignCommand | None:
    """Return the sign command, unless a key wins over it.

    The folder wins over the environment, and within each a key wins over the command.
    """
    if folder and (folder / key_file).exists():
        return None
    if folder and (path := folder / SIGN_COMMAND).exists():
        return SignCommand(read_text(path, 64 * limits.KIB), path)
    text = os.environ.get(SIGN_COMMAND_VARIABLE)
    if text and not any(map(os.getenv, key_variables)):
        return SignCommand(text, f"${SIGN_COMMAND_VARIABLE}")
    return None


def _secret(folder: Path | None, file: str, variable: str) -> tuple[bytes, object] | None:
    """Return a key from the folder or else the environment, and its place for messages."""
    if folder and (folder / file).exists():
        return read_bytes(folder / file, limits.METADATA_BYTES), folder / file
    if not (value := os.environ.get(variable)):
        return None
    if "-----BEGIN" in value:
        return os.fsencode(value), f"${variable}"
    if os.path.isfile(value):
        return read_bytes(Path(value), limits.METADATA_BYTES), f"{value} (${variable})"
    # The value may be a mangled secret, so the message does not show it.
    remedy = f"set it to the whole of {file}, line breaks included, or to that file's path"
    raise InputError("is neither a key nor the path of a file", place=f"${variable}", remedy=remedy)


@dataclass(frozen=True, repr=False)
class VerityKey:
    """Says where the key for verity images is. The key is read only once an image needs it."""

    folder: Path | None
    passphrase: str | None = None
    keyring: Path | None = None  # without a folder, the certificate is looked for beside it

    @cached_property
    def signer(self) -> "Pkcs7Signer":
        """The signer for this key. Raises InputError for a missing or unusable one, or ToolError."""
        return self._load()

    @outside_workers
    def _load(self) -> "Pkcs7Signer":
        from sysextctl.signing.pkcs7 import Certificate, Pkcs7Signer

        public = self.folder or (self.keyring and self.keyring.parent)
        if public and (command := _command(self.folder, VERITY_KEY, VERITY_KEY_VARIABLE)):
            path = public / VERITY_CERTIFICATE
            certificate = Certificate.load(read_bytes(path, limits.MIB), path)
            return Pkcs7Signer(command, certificate, None, path)
        found = _secret(self.folder, VERITY_KEY, VERITY_KEY_VARIABLE)
        if found is None:
            raise InputError(
                "no key to sign verity images with",
                place=self.folder and self.folder / VERITY_KEY,
                remedy=f"pass --keys DIR, or put the content of {VERITY_KEY} in {VERITY_KEY_VARIABLE}",
            )
        key, place = found
        if b"-----BEGIN CERTIFICATE" in key:
            certificate = Certificate.load(key, place)
        elif public and (path := public / VERITY_CERTIFICATE).exists():
            certificate = Certificate.load(read_bytes(path, limits.MIB), path)
        else:
            remedy = f"keep {VERITY_CERTIFICATE} beside the keyring, or append it to the key"
            raise InputError("the key has no certificate", place=place, remedy=remedy)
        return Pkcs7Signer(key, certificate, chosen_passphrase(self.passphrase), place)
