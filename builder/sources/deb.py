"""Reads a Debian package, an ar archive whose data.tar holds the files. Its scripts are never run."""

import io
import re
import tarfile
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from sysextctl.base import limits
from sysextctl.base.errors import BuildError
from sysextctl.builder.sources.compression import compression_of, decompressing

MAGIC = b"!<arch>\ndebian-binary"

_HEADER = re.compile(rb"(?P<name>.{16}).{32}(?P<size>[0-9][0-9 ]{9})`\n", re.DOTALL)
_HEADER_BYTES = 60


def extract_data(package: Path, destination: Path, label: str) -> Path:
    """Copy the package's data.tar, still compressed, to `destination`. Raises BuildError if it has none."""
    with package.open("rb") as file:
        if (left := _seek_member(file, b"data.tar")) is not None:
            with destination.open("wb") as data:
                while chunk := file.read(min(left, limits.MIB)):
                    left -= data.write(chunk)
            if not left:
                return destination
    raise BuildError("is truncated or damaged: the Debian package has no whole data.tar", place=label)


def read_control(path: Path) -> str | None:
    """Return the text of a package's control file, or None if the file is no Debian package.

    The text is empty if the control file cannot be read, as the package's files are of use without it.
    """
    files = read_control_files(path, ("control",))
    return None if files is None else files.get("control", "")


def read_control_files(path: Path, names: Collection[str]) -> dict[str, str] | None:
    """Return the texts of those of these files that a package's control.tar has, or None for no package."""
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            return None
        packed = file.read(min(_seek_member(file, b"control.tar") or 0, limits.METADATA_BYTES))
    texts = {}
    try:
        stream, _ = decompressing(io.BytesIO(packed), compression_of(packed))
        with stream, tarfile.TarFile(fileobj=io.BytesIO(stream.read(limits.METADATA_BYTES))) as archive:
            for member in archive:
                name = member.name.removeprefix("./")
                if name in names and member.isreg() and (content := archive.extractfile(member)):
                    texts[name] = content.read(limits.MIB).decode(errors="replace")
                if len(texts) == len(names):
                    break
    except Exception:  # tarfile and each decompressor have errors of their own for damage
        return {}
    return texts


def _seek_member(file: BinaryIO, prefix: bytes) -> int | None:
    """Move to the start of the first member whose name has this prefix, and return its size."""
    file.seek(len(b"!<arch>\n"))
    while header := _HEADER.fullmatch(file.read(_HEADER_BYTES)):
        size = int(header["size"].split()[0])
        if header["name"].startswith(prefix):
            return size
        file.seek(size + size % 2, io.SEEK_CUR)
    return None
