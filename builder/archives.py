"""Reading archives, recognised by content. Members are stored under numbers, never under their own names."""

import errno
import hashlib
import itertools
import lzma
import os
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from msgspec.structs import replace

from sysextctl import limits
from sysextctl.builder import deb
from sysextctl.builder.tree import Entry, Kind
from sysextctl.errors import BuildError
from sysextctl.files import human_size
from sysextctl.tasks import checkpoint

Wanted = Callable[[str], bool]
NO_MODE = -1  # of a member whose archive records none

_CHUNK = limits.MIB // 4
_COMPRESSIONS = {b"\x1f\x8b\x08": "gz", b"\xfd7zXZ\x00": "xz", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_LONGEST_PATH = 4096
_spool_numbers = itertools.count()


class Unpacker:
    """Unpacks one file into `scratch`, within the limits. `label` names it in errors.

    A `rooted` archive, such as an image's layer, is a whole file system: its names may start with a slash.
    """

    def __init__(self, path: Path, scratch: Path, label: str, *, rooted: bool = False) -> None:
        self._rooted = rooted
        self._path = path
        self._scratch = scratch
        self._label = label
        self._written = 0
        with path.open("rb") as file:
            self._head = file.read(512)
        self.compression = next(
            (c for magic, c in _COMPRESSIONS.items() if self._head.startswith(magic)), None
        )
        if self._head[1:4] == b"\x2a\x4d\x18":  # a skippable frame, with which pzstd starts
            self.compression = "zstd"
        if _is_tar_header(self._head):  # its first member's name may look like any magic
            self.compression = None

    def is_archive(self) -> bool:
        if self._head.startswith((*_ZIP_MAGICS, deb.MAGIC)):
            return True
        with self._opened() as stream:
            return _is_tar_header(stream.read(512))

    def decompressed(self) -> Entry:
        """The content of a compressed file that is no archive."""
        with self._opened() as stream:
            return self._stored(Entry(path="/", mode=NO_MODE), stream)

    def members(self, wanted: Wanted) -> list[Entry]:
        """Every member, with paths from `/`. Only the wanted files have content."""
        if self._head.startswith(_ZIP_MAGICS):
            return self._counted(self._zip_members(wanted))
        if self._head.startswith(deb.MAGIC):
            data = deb.extract_data(self._path, self._scratch / f"data-{next(_spool_numbers)}", self._label)
            return Unpacker(data, self._scratch, self._label)._tar_listing(wanted)
        return self._tar_listing(wanted)

    def _tar_listing(self, wanted: Wanted) -> list[Entry]:
        hard_links: dict[str, str] = {}
        members = self._counted(self._tar_members(wanted, hard_links))
        needed = {target for path, target in hard_links.items() if wanted(path)}
        stored = {member.path: member for member in members if member.content}
        if missing := needed - stored.keys():
            stored |= {m.path: m for m in self._tar_members(missing.__contains__, {}) if m.content}
        if lost := needed - stored.keys():
            raise self._error(f"a hard link leads to {min(lost)[1:]}, which is no file of the archive")
        return [
            replace(stored[hard_links[m.path]], path=m.path) if m.path in hard_links and wanted(m.path) else m
            for m in members
        ]

    def _counted(self, members: Iterator[Entry]) -> list[Entry]:
        listed = list(itertools.islice(members, limits.ARCHIVE_MEMBERS + 1))
        if len(listed) > limits.ARCHIVE_MEMBERS:
            raise self._error(f"has more members than the limit of {limits.ARCHIVE_MEMBERS:,}")
        return [member for member in listed if member.path != "/"]

    def _tar_members(self, wanted: Wanted, hard_links: dict[str, str]) -> Iterator[Entry]:
        with self._opened() as stream:
            reader = _ForwardReader(stream, self._error)
            archive = tarfile.TarFile(fileobj=cast(Any, reader), encoding="utf-8")
            while info := archive.next():
                cast(Any, archive).members.clear()  # it would keep them all
                self._require_room(info.offset_data + info.size)
                member = Entry(path=self._member_path(info.name), mode=info.mode & 0o7777)
                if info.isdir():
                    yield replace(member, kind="directory")
                elif info.issym():
                    yield replace(member, kind="link", target=self._bounded(info.linkname))
                elif info.islnk():
                    target = self._member_path(info.linkname)
                    hard_links[member.path] = hard_links.get(target, target)
                    yield member
                elif not info.isreg():
                    yield replace(member, kind="special")
                elif wanted(member.path):
                    yield self._stored(member, cast(IO[bytes], archive.extractfile(info)))
                else:
                    yield member
            # tarfile takes a damaged header for the end.
            if not reader.at_end_marker:
                raise self._error("is truncated or damaged: the tar archive has no proper end")
            reader.drain()

    def _zip_members(self, wanted: Wanted) -> Iterator[Entry]:
        import zipfile

        with self._explaining(zipfile.BadZipFile, RuntimeError), zipfile.ZipFile(self._path) as archive:
            self._require_room(sum(info.file_size for info in archive.infolist()))
            for info in archive.infolist():
                unix_mode = info.external_attr >> 16 if info.create_system == 3 else 0
                name = info.filename if unix_mode else info.filename.replace("\\", "/")
                kind: Kind = (
                    "directory" if name.endswith("/") else "link" if stat.S_ISLNK(unix_mode) else "file"
                )
                member = Entry(path=self._member_path(name), kind=kind, mode=unix_mode & 0o7777 or NO_MODE)
                if kind != "directory" and wanted(member.path):
                    with archive.open(info) as stream:
                        if kind == "link":
                            target = stream.read(_LONGEST_PATH + 1).decode(errors="surrogateescape")
                            member = replace(member, target=self._bounded(target))
                        else:
                            member = self._stored(member, stream)
                yield member

    def _member_path(self, name: str) -> str:
        parts = [part for part in self._bounded(name).split("/") if part not in ("", ".")]
        if ".." in parts or (name.startswith("/") and parts and not self._rooted) or "\0" in name:
            raise self._error(f"the member {name!r} leads outside the archive", "do not use this archive")
        return "/" + "/".join(parts)

    def _bounded(self, name: str) -> str:
        if len(name) > _LONGEST_PATH:
            raise self._error(f"a member's name or link is longer than the limit of {_LONGEST_PATH}")
        return name

    def _stored(self, member: Entry, stream: IO[bytes]) -> Entry:
        content = self._scratch / f"member-{next(_spool_numbers)}"
        digest, before = hashlib.sha256(), self._written
        with content.open("xb") as file:
            while chunk := stream.read(_CHUNK):
                checkpoint()
                self._written += len(chunk)
                self._require_room(self._written)
                digest.update(chunk)
                file.write(chunk)
        return replace(member, size=self._written - before, sha256=digest.hexdigest(), content=content)

    def _require_room(self, size: int) -> None:
        if size > limits.UNPACKED_BYTES:
            raise self._error(f"unpacks to more than the limit of {human_size(limits.UNPACKED_BYTES)}")

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with self._path.open("rb") as file, self._explaining():
            stream, errors = _decompressing(file, self.compression)
            with self._explaining(*errors), stream:
                yield stream

    @contextmanager
    def _explaining(self, *errors: type[Exception]) -> Iterator[None]:
        errors += (tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, OSError)
        errors += (ValueError, OverflowError, RecursionError)  # from headers that make no sense
        try:
            yield
        except errors as error:
            if isinstance(error, OSError) and error.errno not in (
                None,
                errno.EINVAL,
            ):  # the disk, not the archive
                error.filename = error.filename or str(self._scratch)
                raise
            raise self._error(f"is truncated or damaged: {error}") from None

    def _error(self, cause: str, remedy: str = "") -> BuildError:
        return BuildError(cause, place=self._label, remedy=remedy)


def _decompressing(file: IO[bytes], compression: str | None) -> tuple[IO[bytes], tuple[type[Exception], ...]]:
    """The plain bytes, and the library's own errors."""
    if compression == "gz":
        from zlib_ng import gzip_ng, zlib_ng

        return cast(Any, gzip_ng).open(file, "rb"), (cast(type[Exception], zlib_ng.error),)
    if compression == "zstd":
        import zstandard

        _require_whole_frames(file)
        decompressor = zstandard.ZstdDecompressor(max_window_size=limits.DECOMPRESSOR_MEMORY)
        return decompressor.stream_reader(file, read_across_frames=True), (zstandard.ZstdError,)
    if compression == "bz2":
        import bz2

        return bz2.open(file), ()
    return lzma.open(file) if compression == "xz" else file, ()


def _require_whole_frames(file: IO[bytes]) -> None:
    """zstandard's reader ends in silence on a truncated frame, so hop through the headers (RFC 8878)."""

    def number(size: int) -> int:
        if len(data := file.read(size)) < size:
            raise EOFError("it ends within a zstd frame")
        return int.from_bytes(data, "little")

    end = file.seek(0, os.SEEK_END)
    file.seek(0)
    while file.tell() < end:
        if number(4) >> 4 == 0x184D2A5:  # a skippable frame
            file.seek(number(4), os.SEEK_CUR)
            continue
        flags = number(1)
        single_segment = flags >> 5 & 1
        number(1 - single_segment + (0, 1, 2, 4)[flags & 3] + (single_segment, 2, 4, 8)[flags >> 6])
        block = 0
        while not block & 1:
            checkpoint()
            block = number(3)
            file.seek(1 if block >> 1 & 3 == 1 else block >> 3, os.SEEK_CUR)
        file.seek(flags & 4, os.SEEK_CUR)  # its checksum
    if file.tell() > end:
        raise EOFError("it ends within a zstd frame")
    file.seek(0)


def _is_tar_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except (tarfile.HeaderError, ValueError):
        return False
    return True


class _ForwardReader:
    """Lets tarfile skip through a stream, and stops it reading a huge header into memory."""

    def __init__(self, stream: IO[bytes], error: Callable[[str], Exception]) -> None:
        self._stream = stream
        self._error = error
        self._position = 0
        self.at_end_marker = False

    def read(self, size: int) -> bytes:
        if not 0 <= size <= limits.ARCHIVE_HEADER_BYTES:
            raise self._error(f"has a header over the limit of {human_size(limits.ARCHIVE_HEADER_BYTES)}")
        data = self._stream.read(size)
        self._position += len(data)
        self.at_end_marker = size == 512 and not data.strip(b"\0")
        return data

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a member has a negative size")
        while self._position < position and self.read(min(_CHUNK, position - self._position)):
            checkpoint()

    def drain(self) -> None:
        """Read the padding, so that the decompressor reaches its checksum."""
        self.seek(self._position + limits.ARCHIVE_HEADER_BYTES)
