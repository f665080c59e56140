"""Has the cosign program verify a file, and tells a bad signature from one that it cannot check here."""

import base64
import binascii
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sysextctl.base import process, urls
from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import VerificationError
from sysextctl.base.progress import Progress
from sysextctl.signing.openpgp import DISTRUST_REMEDY

_SECONDS = 240
_PEM = re.compile(rb"-----BEGIN PUBLIC KEY-----([A-Za-z0-9+/=\s]+)-----END PUBLIC KEY-----")
# How Go reports a request that got no answer. Quotes from a certificate are escaped, and so never match.
_NO_ANSWER = re.compile(r'\b(Get|Post) "https?://[^"\s]+": ')
# cosign 3.1 deprecates these flags, but many upstreams publish no bundle to use in their place.
_FLAG_REMOVED = re.compile(r"^[^\"]*unknown flag: --(signature|certificate)$")
_FLAG_TOO_NEW = re.compile(r"^[^\"]*unknown flag: --new-bundle-format$")


class CannotCheckError(Exception):
    """The signature cannot be checked, for a reason that lies in the user's own set-up."""

    def __init__(self, reason: str, remedy: str) -> None:
        self.reason, self.remedy = reason, remedy


def pinned_key(data: bytes, fingerprint: str, place: object) -> bytes:
    """Return as PEM that key of a file which has this fingerprint. Raises VerificationError for none."""
    found = []
    for body in _PEM.findall(data):
        try:
            der = base64.b64decode(body)
        except binascii.Error:
            continue
        found.append(f"sha256:{hash_bytes(der)}")
        if found[-1] == fingerprint:
            return b"-----BEGIN PUBLIC KEY-----\n" + base64.encodebytes(der) + b"-----END PUBLIC KEY-----\n"
    cause = f"this is not the key that the recipe pins; it is {', '.join(found) or 'no public key in PEM'}"
    raise VerificationError(cause, place=place, remedy=DISTRUST_REMEDY)


def verify_blob(
    signed: Path, files: Mapping[str, bytes], flags: list[str], signer: str, url: str, progress: Progress
) -> None:
    """Run `cosign verify-blob` on a file from `url`. `files` has the content for each flag that takes one.

    Raises VerificationError unless it confirms the signature, or CannotCheckError.
    """
    cosign = shutil.which("cosign")
    if not cosign:
        raise CannotCheckError("cosign is not installed", "install cosign")
    if b"application/vnd.dev.sigstore.bundle" in files.get("bundle", b""):
        flags = [*flags, "--new-bundle-format"]  # which cosign 2 does not find out by itself
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        paths = [f"--{name}={folder}/{name}" for name in files]
        command: process.Command = [cosign, "verify-blob", *paths, *flags, signed.absolute()]
        done = process.run(command, timeout=_SECONDS, check=False)
    if not done.returncode:
        return
    said = urls.redact(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    if _NO_ANSWER.search(said):
        progress.note(f"cosign: {said}")
        raise CannotCheckError("cosign cannot reach Sigstore", "give it a way there")
    if _FLAG_REMOVED.search(said):
        raise CannotCheckError("this cosign takes no detached signature", "install cosign 2 or 3")
    if _FLAG_TOO_NEW.search(said):
        raise CannotCheckError("this cosign reads no Sigstore bundle", "install cosign 3")
    keyless = f"cosign 2 or later must be able to reach Sigstore; if it can, {DISTRUST_REMEDY}"
    raise VerificationError(
        f"cosign did not confirm that {signer} signed it\n  {said}",
        place=url,
        remedy=DISTRUST_REMEDY if "key" in files else keyless,
    )
