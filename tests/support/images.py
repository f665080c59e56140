"""Images as anyone might pack them, and the smallest ELF files that say what a test needs."""

import io
import struct
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

RELEASE = "usr/lib/extension-release.d/extension-release."
UNITS = "usr/lib/systemd/system/"
LOADER = "/lib64/ld-linux-x86-64.so.2"
X86_64, ARM64, BPF = 62, 183, 247


@dataclass
class Member:
    data: bytes | str = b""
    mode: int = 0o644
    kind: bytes = tarfile.REGTYPE
    target: str = ""
    uid: int = 0
    xattrs: dict = field(default_factory=dict)


def program(data="#!/bin/sh\n", mode=0o755):
    return Member(data, mode)


def link(target):
    return Member(kind=tarfile.SYMTYPE, target=target, mode=0o777)


def folder(mode=0o755, **xattrs):
    return Member(kind=tarfile.DIRTYPE, mode=mode, xattrs=xattrs)


def pack(path, files, release="ID=_any\nEXTENSION_RELOAD_MANAGER=1\n", name=None, compression="zstd"):
    """`files` maps a path to text, bytes or a Member. A tar stream lets any user give devices and xattrs."""
    path = Path(path)
    members = {RELEASE + (name or path.stem): release} if release is not None else {}
    members |= files
    parents = {str(parent): folder() for each in members for parent in Path(each).parents[:-1]}
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for where, given in sorted((parents | members).items()):
            member = given if isinstance(given, Member) else Member(given)
            data = member.data.encode() if isinstance(member.data, str) else member.data
            info = tarfile.TarInfo(where)
            info.type, info.mode, info.uid = member.kind, member.mode, member.uid
            info.size, info.linkname = len(data), member.target
            info.pax_headers = {f"SCHILY.xattr.{key}": value for key, value in member.xattrs.items()}
            archive.addfile(info, io.BytesIO(data))
    options = [
        "-tar",
        "-noappend",
        "-root-mode",
        "0755",
        "-comp",
        compression,
        "-processors",
        "1",
        "-mem",
        "32M",
    ]
    subprocess.run(
        ["mksquashfs", "-", path, *options], input=stream.getvalue(), check=True, capture_output=True
    )
    return path


def elf(*needed, machine=X86_64, interpreter=LOADER, rpath=None, runpath=None, versions=(), go=b""):
    """A Member with one loaded segment. `versions` are needed from the first library; `go` is build info."""
    strings = bytearray(b"\0")

    def string(text):
        strings.extend(text.encode() + b"\0")
        return len(strings) - len(text.encode()) - 1

    tags = [(1, string(name)) for name in needed]
    tags += [(tag, string(text)) for tag, text in ((15, rpath), (29, runpath)) if text]
    needs = b""
    if versions:
        needs = struct.pack("<HHIII", 1, len(versions), tags[0][1], 16, 0)
        for name in versions:
            needs += struct.pack("<IHHII", 0, 0, 2, string(name), 0 if name == versions[-1] else 16)
    loader = string(interpreter or "")
    start = 64 + 3 * 56
    tags += [(5, start + len(needs)), *([(0x6FFFFFFE, start)] if versions else []), (0, 0)]
    dynamic = b"".join(struct.pack("<qQ", *tag) for tag in tags)
    body = needs + strings + dynamic + go
    segments = [
        (1, 0, start + len(body)),
        (2, start + len(needs) + len(strings), len(dynamic)),
        (3 if interpreter else 0, start + len(needs) + loader, len(interpreter or "") + 1),
    ]
    header = (
        b"\x7fELF\2\1\1"
        + bytes(9)
        + struct.pack("<HHIQQQI6H", 3, machine, 1, 0, 64, 0, 0, 64, 56, 3, 64, 0, 0)
    )
    table = b"".join(struct.pack("<II6Q", kind, 6, at, at, at, size, size, 1) for kind, at, size in segments)
    return program(header + table + body)


def library(*needed, **options):
    return elf(*needed, interpreter=None, **options)


def go_program(*lines, toolchain="go1.24.4"):
    """A static Go binary whose module list has these lines, written with spaces for tabs."""
    listing = b"<" * 16 + "".join(line.replace(" ", "\t") + "\n" for line in lines).encode() + b">" * 16
    size = bytes([len(listing) & 0x7F | 0x80, len(listing) >> 7])
    info = b"\xff Go buildinf:\x08\x02" + bytes(16) + bytes([len(toolchain)]) + toolchain.encode()
    return elf(interpreter=None, go=info + size + listing)
