"""Writes and follows handovers, in which a key signs the keyring that succeeds it (docs/guides/signing.md).

Signing a manifest with both the old and the new key cannot serve instead: gpg, and so systemd-sysupdate,
fails if any one signature is by a key that it lacks.

A handover is one line, `SERIAL KEYRING SIGNATURE`, with the last two in base64.
"""

import re
import time
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress

from sysextctl.base.errors import InputError, Place, VerificationError
from sysextctl.base.files import decode_text
from sysextctl.signing.openpgp import Keyring, Signer

HANDOVERS_FILE = "key-handovers"
# It starts the signed text, so that nothing else that a key has signed can pass for a handover.
SIGNED_PREFIX = "sysextctl handover"
_BASE64 = "(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/][A-Za-z0-9+/=]|==)"
LINE_PATTERN = f"[1-9][0-9]{{0,17}} {_BASE64} {_BASE64}"


def hand_over(signer: Signer, keyring: Keyring) -> tuple[str, ...]:
    """Return the signer's handovers, followed by a new one to `keyring`."""
    # The time, so that the serials of a wholly new line of keys exceed those that a node has seen.
    serial = max([int(time.time()), *(_serial(line) + 1 for line in signer.handovers)])
    statement = f"{serial} {b64encode(bytes(keyring)).decode()}"
    return *signer.handovers, f"{statement} {b64encode(signer.sign(_signed_text(statement))).decode()}"


def follow(keyring: Keyring, handovers: Iterable[str], place: object) -> Keyring:
    """Return the keyring that a node ends up with, if it starts from this one.

    Like a node, this skips a handover that it cannot verify. Raises InputError for an unusable keyring.
    """
    seen = 0
    for line in handovers:
        statement, _, signature = line.rpartition(" ")
        with suppress(VerificationError):
            if _serial(line) > seen and keyring.verify(_signed_text(statement), b64decode(signature), place):
                keyring, seen = Keyring(b64decode(statement.split()[1]), place), _serial(line)
    return keyring


def keys_named(handovers: Iterable[str]) -> set[str]:
    """Return the fingerprints of all keys in the handovers, without checking any signature."""
    return {fingerprint for line in handovers for fingerprint in keyring_in(line).fingerprints}


def keyring_in(handover: str) -> Keyring:
    """Return the keyring that a handover leads to, without checking its signature."""
    return Keyring(b64decode(handover.split()[1]), HANDOVERS_FILE)


def merged(*lists: Iterable[str]) -> tuple[str, ...]:
    """Return all the handovers in order. None is dropped, as a node may start from any earlier keyring."""
    return tuple(sorted({line for lines in lists for line in lines}, key=lambda line: (_serial(line), line)))


def encode_handovers(handovers: Sequence[str]) -> bytes:
    """Return the content of a handovers file."""
    return "".join(f"{line}\n" for line in handovers).encode()


def decode_handovers(
    data: bytes, place: object, failure: type[InputError | VerificationError]
) -> tuple[str, ...]:
    """Return the lines of a handovers file. Raises `failure` for a malformed one."""
    lines = [line.strip() for line in decode_text(data, str(place)).splitlines()]
    for number, line in enumerate(lines, start=1):
        if line and not re.fullmatch(LINE_PATTERN, line):
            remedy = "restore the file that `sysextctl keygen` wrote"
            raise failure("is not a key handover", place=Place(str(place), number), remedy=remedy)
    return tuple(filter(None, lines))


def _serial(line: str) -> int:
    return int(line.partition(" ")[0])


def _signed_text(statement: str) -> bytes:
    return f"{SIGNED_PREFIX} {statement}\n".encode()
