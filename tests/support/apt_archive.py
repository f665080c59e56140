"""A small signed Debian archive on loopback. A test in test_trust.py shows that the real apt takes it."""

import lzma
import tarfile
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import PurePosixPath

import pysequoia

from tests.support.recipes import sha256, tar_bytes

KEY = pysequoia.Tsk.generate("archive")
KEYRING = str(KEY.extract_certificate())
ARCHITECTURES = ("amd64", "arm64")
FOLDER = {"type": tarfile.DIRTYPE, "mode": 0o755}


@dataclass(frozen=True)
class Deb:
    fields: dict
    data: bytes

    @property
    def filename(self):
        name, version, architecture = (self.fields[key] for key in ("Package", "Version", "Architecture"))
        return f"pool/{name}_{version.rpartition(':')[2]}_{architecture}.deb"

    @property
    def stanza(self):
        listed = {"Filename": self.filename, "Size": len(self.data), "SHA256": sha256(self.data)}
        return _stanza(self.fields | listed)


def package(name, version="1.0.0-1", files=None, *, postinst=None, **fields):
    """`files` are as for `tar_bytes`. `fields` go into the control file, with `-` for `_`."""
    fields = {"Package": name, "Version": version, "Architecture": "all", "Maintainer": "tests"} | {
        key.replace("_", "-"): value for key, value in fields.items()
    }
    fields["Description"] = "A test\n Package: this is only prose."
    control = {"./control": _stanza(fields).encode()}
    if postinst:
        control["./postinst"] = f"#!/bin/sh\nset -e\n{postinst}\n".encode()
    files = {f"usr/share/doc/{name}/copyright": f"Of {name}\n".encode()} | (files or {})
    folders = {str(parent): FOLDER for path in files for parent in PurePosixPath(path).parents[-2::-1]}
    parts = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tar_bytes(control),
        "data.tar": tar_bytes({f"./{path}": member for path, member in (folders | files).items()}, "tar"),
    }
    members = (
        f"{part:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
        for part, data in parts.items()
    )
    return Deb(fields, b"!<arch>\n" + b"".join(members))


def publish(server, packages, *, root="/apt", suite="stable", key=KEY, **fields):
    """Serve a suite with the component main, or a flat one if it ends in a slash. Return the URL."""
    indexes = defaultdict(str)
    for each in packages:
        server.add(f"{root}/{each.filename}", each.data)
    for architecture in ARCHITECTURES:
        stanzas = (each.stanza for each in packages if each.fields["Architecture"] in (architecture, "all"))
        part = "" if suite.endswith("/") else f"main/binary-{architecture}/"
        indexes[part] += "".join(f"{stanza}\n" for stanza in stanzas)
    folder = f"{root}/{suite.removeprefix('./')}" if suite.endswith("/") else f"{root}/dists/{suite}/"
    listed = ""
    for part, text in indexes.items():
        packed = lzma.compress(text.encode(), preset=0)
        server.add(f"{folder}{part}Packages.xz", packed)
        server.add(f"{folder}{part}by-hash/SHA256/{sha256(packed)}", packed)
        for name, data in (("Packages", text.encode()), ("Packages.xz", packed)):
            listed += f"\n {sha256(data)} {len(data)} {part}{name}"
    release = {
        "Codename": suite,
        "Date": format_datetime(datetime.now(UTC), usegmt=True),
        "Architectures": " ".join(ARCHITECTURES),
        "Components": "main",
        "Acquire-By-Hash": "yes",
        **{name.replace("_", "-"): value for name, value in fields.items()},
        "SHA256": listed,
    }
    signed = pysequoia.sign(key.signer(), _stanza(release).encode(), mode=pysequoia.SignatureMode.CLEAR)
    server.add(f"{folder}InRelease", signed)
    return server.url + root


def _stanza(fields):
    return "".join(f"{name}: {value}\n".replace(": \n", ":\n") for name, value in fields.items())
