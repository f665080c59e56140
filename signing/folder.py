"""Writes a keys folder: makes new keys, rotates to them, and retires the former ones."""

import os
from dataclasses import dataclass
from pathlib import Path

from sysextctl.base import limits
from sysextctl.base.errors import InputError
from sysextctl.base.files import read_bytes, write_atomic
from sysextctl.base.tasks import outside_workers, uninterrupted
from sysextctl.signing import keys
from sysextctl.signing.command import SignCommand
from sysextctl.signing.gpg import GpgSigner
from sysextctl.signing.handover import HANDOVERS_FILE, encode_handovers, hand_over
from sysextctl.signing.keys import GPG_KEY, OPENPGP_KEY, OPENPGP_KEYRING, VERITY_CERTIFICATE, VERITY_KEY
from sysextctl.signing.openpgp import Keyring

_SECRETS = (OPENPGP_KEY, VERITY_KEY, keys.SIGN_COMMAND)  # a command may hold a PIN
_FILES = (
    keys.SIGN_COMMAND,
    OPENPGP_KEY,
    GPG_KEY,
    OPENPGP_KEYRING,
    VERITY_KEY,
    VERITY_CERTIFICATE,
    HANDOVERS_FILE,
    keys.FORMER_CERTIFICATES,
)


@dataclass(frozen=True)
class GeneratedKeys:
    """Describes the keys folder that `keygen` wrote."""

    folder: Path
    keyring: Path
    fingerprint: str
    protected: bool
    former: tuple[str, ...] = ()
    """The fingerprints of the earlier keys, which the keyring holds too."""


@outside_workers
def generate_keys(
    folder: Path,
    name: str,
    passphrase: str | None = None,
    *,
    gpg_key: str | None = None,
    rotate_from: Path | None = None,
    sign_command: str | None = None,
    public_key: Path | None = None,
) -> GeneratedKeys:
    """Write new keys into `folder`. With `rotate_from`, the key of that folder signs a handover to them.

    With `sign_command`, whose key is `public_key`, no secret key is made. Raises InputError if a key file
    exists or a given key is unusable, and ToolError if gpg or the command fails.
    """
    from sysextctl.signing.keygen import openpgp_pair, public_files, verity_pair

    _check_unused(folder)
    if not name.strip():
        raise InputError("the keys' name is empty", remedy="give a name that says whose keys they are")
    _check_command_options(sign_command, public_key, passphrase)
    passphrase = None if sign_command else keys.chosen_passphrase(passphrase)
    predecessor = keys.load_signer(rotate_from) if rotate_from else None
    old = Keyring.load(rotate_from / OPENPGP_KEYRING) if rotate_from else None
    contents = {}
    if sign_command is not None and public_key:
        command = SignCommand(sign_command, "--sign-command")
        contents[keys.SIGN_COMMAND] = os.fsencode(f"{sign_command}\n")
        public, contents[VERITY_CERTIFICATE] = public_files(name, command, public_key, old)
    else:
        contents[VERITY_KEY], contents[VERITY_CERTIFICATE] = verity_pair(name, passphrase)
    if gpg_key:
        signer = GpgSigner(gpg_key)
        contents[GPG_KEY], public = f"{signer.selector}\n".encode(), bytes(signer.keyring)
    elif not sign_command:
        contents[OPENPGP_KEY], public = openpgp_pair(name, passphrase)
    keyring = Keyring(public, folder)
    fingerprint = keyring.fingerprints[0]
    if rotate_from and predecessor and old:
        keyring = keyring.with_keys_of(old)
        contents[HANDOVERS_FILE] = encode_handovers(hand_over(predecessor, keyring))
        if earlier := keys.certificates_in(rotate_from):
            contents[keys.FORMER_CERTIFICATES] = keys.encode_certificates(earlier)
    contents[OPENPGP_KEYRING] = bytes(keyring)
    with uninterrupted():
        _ignore_secrets(folder, [keys.SIGN_COMMAND] if sign_command else [])
        for file, data in contents.items():
            write_atomic(folder / file, data, mode=0o600 if file in _SECRETS else 0o644, overwrite=False)
    former = tuple(keyring.fingerprints[1:])
    return GeneratedKeys(folder, folder / OPENPGP_KEYRING, fingerprint, bool(passphrase), former)


def retire_former_keys(folder: Path, passphrase: str | None = None) -> list[str]:
    """Remove all keys but the newest from the keyring, and return their fingerprints.

    Raises InputError unless the folder's signing key is the newest.
    """
    signer = keys.load_signer(folder, passphrase)
    newest, *former = Keyring.load(folder / OPENPGP_KEYRING).fingerprints
    if signer.fingerprint != newest:
        cause = f"only the newest key, {newest}, can retire the others, and this is {signer.fingerprint}"
        raise InputError(cause, place=folder, remedy=f"use the {OPENPGP_KEY} that was made in this folder")
    if former:
        handovers = encode_handovers(hand_over(signer, signer.keyring))
        with uninterrupted():
            write_atomic(folder / HANDOVERS_FILE, handovers)
            write_atomic(folder / OPENPGP_KEYRING, bytes(signer.keyring))
    return former


def _check_unused(folder: Path) -> None:
    for path in (folder / file for file in _FILES):
        if os.path.lexists(path):
            cause = "already exists, and keys are never overwritten"
            raise InputError(cause, place=path, remedy="name a new folder")


def _check_command_options(sign_command: str | None, public_key: Path | None, passphrase: str | None) -> None:
    if (sign_command is None) != (public_key is None):
        remedy = "give the command that signs, and the public half of its key"
        raise InputError("--sign-command and --public-key need each other", remedy=remedy)
    if sign_command and passphrase:
        cause = "with --sign-command there is no secret key for a passphrase to protect"
        raise InputError(cause, remedy="leave out --ask-passphrase")


def _ignore_secrets(folder: Path, others: list[str]) -> None:
    """Add the secret keys and `others` to the folder's .gitignore, since the rest is to be committed."""
    path = folder / ".gitignore"
    rules = read_bytes(path, limits.MIB) if path.exists() else b""
    missing = [
        rule for rule in map(str.encode, (OPENPGP_KEY, VERITY_KEY, *others)) if rule not in rules.splitlines()
    ]
    if missing:
        separator = b"\n" if rules and not rules.endswith(b"\n") else b""
        write_atomic(path, rules + separator + b"\n".join(missing) + b"\n", mode=0o644)
