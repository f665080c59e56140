"""The keys folder, and keys from the environment."""

import os
from dataclasses import dataclass
from pathlib import Path

from sysextctl import limits
from sysextctl.errors import InputError
from sysextctl.files import read_bytes, write_atomic
from sysextctl.signing.openpgp import Keyring, KeySigner, Signer
from sysextctl.tasks import uninterrupted

OPENPGP_KEY, OPENPGP_KEYRING = "openpgp.key", "openpgp.gpg"
VERITY_KEY, VERITY_CERTIFICATE = "verity.key", "verity.crt"
KEY_VARIABLE = "SYSEXTCTL_OPENPGP_KEY"
PASSPHRASE_VARIABLE = "SYSEXTCTL_PASSPHRASE"


@dataclass(frozen=True)
class GeneratedKeys:
    folder: Path
    keyring: Path
    fingerprint: str
    protected: bool


def generate_keys(folder: Path, name: str, passphrase: str | None = None) -> GeneratedKeys:
    from sysextctl.signing.keygen import openpgp_pair, verity_pair

    names = (OPENPGP_KEY, OPENPGP_KEYRING, VERITY_KEY, VERITY_CERTIFICATE)
    for file in names:
        if os.path.lexists(folder / file):
            raise InputError(
                "exists, and keys are never overwritten", place=folder / file, remedy="name a new folder"
            )
    if not name.strip():
        raise InputError("the keys' name is empty")
    passphrase = passphrase or os.environ.get(PASSPHRASE_VARIABLE)
    contents = dict(
        zip(names, (*openpgp_pair(name, passphrase), *verity_pair(name, passphrase)), strict=True)
    )
    with uninterrupted():
        for file, data in contents.items():
            write_atomic(folder / file, data, mode=0o600 if file.endswith(".key") else 0o644, overwrite=False)
    fingerprint = Keyring(contents[OPENPGP_KEYRING], folder).fingerprints[0]
    return GeneratedKeys(folder, folder / OPENPGP_KEYRING, fingerprint, protected=bool(passphrase))


def find_signer(folder: Path | None, passphrase: str | None = None) -> Signer | None:
    """The folder's secret key, else the environment's; None if neither was given."""
    passphrase = passphrase or os.environ.get(PASSPHRASE_VARIABLE)
    remedy = f"put the passphrase in {PASSPHRASE_VARIABLE}"
    if folder and (folder / OPENPGP_KEY).exists():
        path = folder / OPENPGP_KEY
        return KeySigner(read_bytes(path, limits.METADATA_BYTES), passphrase, path, remedy)
    if key := os.environ.get(KEY_VARIABLE):
        return KeySigner(key.encode(), passphrase, f"${KEY_VARIABLE}", remedy)
    if folder:
        remedy = f"make keys with `sysextctl keygen {folder}`, or put the secret key in {KEY_VARIABLE}"
        raise InputError("no such key", place=folder / OPENPGP_KEY, remedy=remedy)
    return None


def load_signer(folder: Path | None, passphrase: str | None = None) -> Signer:
    signer = find_signer(folder, passphrase)
    if signer is None:
        raise InputError(
            "no key to sign with", remedy=f"pass --keys DIR, or put the secret key in {KEY_VARIABLE}"
        )
    return signer
