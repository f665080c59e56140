"""The libraries behind the formats import nothing at their first use, which may be in a worker thread."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import sysextctl
from sysextctl.signing.folder import generate_keys

PROGRAM = """
import sys
from pathlib import Path
from sysextctl.base.files import decode_text
from sysextctl.base.tasks import parallel
from sysextctl.contents import inventory, sbom
from sysextctl.image import elf, tree, unpack
from sysextctl.signing import folder, keys
assert not {"cryptography", "elftools", "pyasn1", "license_expression"} & set(sys.modules)

def keygen():
    folder.generate_keys(Path("new"), "name")

def openpgp():
    signer = keys.load_signer(Path("."))
    assert signer.has_signed(b"data", signer.sign(b"data"))

def verity():
    signer = keys.VerityKey(Path(".")).signer
    pkcs7, signature = sys.modules["sysextctl.signing.pkcs7"], signer.sign(b"hash")
    pkcs7.verify(b"hash", signature, signer.certificate, "")
    (carried,) = pkcs7.embedded_certificates(signature)
    assert carried.pem and carried.subject and carried.fingerprint

def certificate():
    data = Path("ec.crt").read_bytes()
    loaded = pkcs7.Certificate.load(data, "")
    pkcs7.verify(b"hash", Path("signature").read_bytes(), loaded, "")
    assert loaded.pem and loaded.subject and loaded.fingerprint

def others():
    for marked in (b"\\xef\\xbb\\xbfa", b"\\xff\\xfea\\0", b"\\xff\\xfe\\0\\0a\\0\\0\\0"):
        assert decode_text(marked, "") == "a"
    assert sbom.spdx_expression("MIT OR ISC") and not sbom.spdx_expression("((MIT")
    program = Path(sys.executable)
    elf.read_elf(tree.Entry(path="/a", content=program, size=program.stat().st_size))

if sys.argv[1] == "certificate":
    from sysextctl.signing import pkcs7

from tests.support.watch_imports import watch
watch()
parallel(lambda name: globals()[name](), sys.argv[1:])
"""


@pytest.fixture(scope="module")
def keys(tool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    generate_keys(folder, "name")
    # Unlike RSA, an elliptic curve makes cryptography import its backend.
    for arguments in (
        "req -x509 -subj /CN=ec -keyout ec.key -out ec.crt -nodes -newkey ec -pkeyopt group:P-256",
        "smime -sign -binary -outform DER -inkey ec.key -signer ec.crt -out signature",
    ):
        subprocess.run([tool("openssl"), *arguments.split()], cwd=folder, input=b"hash", check=True)
    return folder


@pytest.mark.parametrize("job", ["keygen", "openpgp", "verity", "certificate", "others"])
def test_a_worker_imports_nothing(keys, job):
    environment = os.environ | {"PYTHONPATH": str(Path(sysextctl.__file__).parents[1])}
    command = [sys.executable, "-c", PROGRAM, job]
    assert subprocess.check_output(command, cwd=keys, env=environment, text=True, timeout=60).split() == []
