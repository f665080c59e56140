"""Has the cosign program verify a file, and tells a bad signature from one that it cannot check here."""

import base64
import binascii
import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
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
# All that cosign 3 ends with if it could not fetch Sigstore's roots for a bundle.
_NO_ROOT = re.compile("error during command execution: trusted root is required when using new bundle format")
_MEDIA_TYPE = re.compile(r"application/vnd\.dev\.sigstore\.bundle[\w.+;=]*")
_BUNDLE_KEYS = ("mediaType", "verificationMaterial", "messageSignature", "dsseEnvelope")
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


def bundle_inputs(bundle: bytes, url: str, *, keyless: bool) -> dict[str, bytes]:
    """Return what to give `verify_blob` for a bundle in either format. Raises VerificationError for neither.

    cosign takes a bare key in a bundle of its first format for the signer, whatever key or identity it was
    told to expect. So it never sees such a bundle unless it is also given the certificate that must be in it.
    """
    with suppress(ValueError, RecursionError, KeyError, TypeError, AttributeError):
        parts = json.loads(bundle)
        if _MEDIA_TYPE.fullmatch(parts.get("mediaType", "")):
            # cosign falls back to the first format if this one is faulty, so none of that one's keys stay.
            return {"bundle": json.dumps({key: parts[key] for key in _BUNDLE_KEYS if key in parts}).encode()}
        signature = parts["base64Signature"].encode()
        if not keyless:
            return {"signature": signature}
        return {"signature": signature, "certificate": parts["cert"].encode(), "bundle": bundle}
    cause = "this is no cosign bundle" + (" with a certificate" if keyless else "")
    raise VerificationError(cause, place=url, remedy="check `bundle`; or is a login page in the way?")


def find_cosign() -> str:
    """Return the program's path. Raises CannotCheckError if it is not installed."""
    if program := shutil.which("cosign"):
        return program
    raise CannotCheckError("cosign is not installed", "install cosign")


def verify_blob(
    cosign: str,
    signed: Path,
    files: Mapping[str, bytes],
    flags: list[str],
    signer: str,
    url: str,
    progress: Progress,
) -> None:
    """Run `cosign verify-blob` on a file from `url`. `files` has the content for each flag that takes one.

    Raises VerificationError unless it confirms the signature, or CannotCheckError.
    """
    if "signature" not in files:
        flags = [*flags, "--new-bundle-format"]  # which cosign 2 does not find out by itself
    if "key" in files:
        flags = [*flags, "--insecure-ignore-tlog"]  # the pinned key is the trust, as with OpenPGP
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        paths = [f"--{name}={folder}/{name}" for name in files]
        command: process.Command = [cosign, "verify-blob", *paths, *flags, signed.absolute()]
        done = process.run(command, timeout=_SECONDS, check=False)
    if not done.returncode:
        return
    said = urls.redact(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    if _NO_ANSWER.search(said) or _NO_ROOT.fullmatch(said):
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
