"""Build the stand-in once, laid out and signed like a channel of Flatcar's release server."""

import hashlib
import os
import tempfile
from pathlib import Path

import pysequoia

from scripts.packages import cached, run, say

from .disk import write_disk
from .tree import FIRMWARE_PACKAGE, PACKAGES, make_usr, unpack_debian

VERSION = "1.2.0"  # Flatcar numbers its Stable releases N.2.M
PREFIX = "flatcar_production_qemu_uefi"
FIRMWARE = {"amd64": "usr/share/OVMF/OVMF_{}_4M.fd", "arm64": "usr/share/AAVMF/AAVMF_{}.fd"}


def release(debian_arch):
    """A folder with `key.gpg` and `ARCH-usr/{current,VERSION}/`."""
    return cached(f"standin/{debian_arch}-{_inputs_digest()}", lambda folder: _build(debian_arch, folder))


def _inputs_digest():
    here, digest = Path(__file__).parent, hashlib.sha256()
    for path in sorted([*here.glob("*.py"), *here.glob("files/**/*")]):
        if path.is_file():
            digest.update(f"{path.relative_to(here)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def _build(debian_arch, folder):
    say(f"Building the {debian_arch} stand-in guest")
    files = folder / f"{debian_arch}-usr" / VERSION
    files.mkdir(parents=True)
    (files.parent / "current").symlink_to(VERSION)
    umask = os.umask(0o022)
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _write_images(debian_arch, Path(scratch, "root"), files)
    finally:
        os.umask(umask)
    (files / "version.txt").write_text(f"FLATCAR_VERSION={VERSION}\n")
    key = pysequoia.Tsk.generate("Stand-in release key")
    (folder / "key.gpg").write_bytes(bytes(key.extract_certificate()))
    for path in list(files.iterdir()):
        signature = pysequoia.sign(
            key.signer(), path.read_bytes(), mode=pysequoia.SignatureMode.DETACHED, armor=False
        )
        path.with_name(f"{path.name}.sig").write_bytes(signature)


def _write_images(debian_arch, root, files):
    unpack_debian(
        debian_arch, [*PACKAGES, f"linux-image-cloud-{debian_arch}", FIRMWARE_PACKAGE[debian_arch]], root
    )
    for part in ("code", "vars"):
        firmware = root / FIRMWARE[debian_arch].format(part.upper())
        run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", firmware, files / f"{PREFIX}_efi_{part}.qcow2")
    make_usr(root)
    write_disk(root, debian_arch, files / f"{PREFIX}_image.img")
