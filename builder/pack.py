"""Packing a tree with mksquashfs, which reads it as a tar stream: no copy of the tree, and no root."""

import fcntl
import os
import re
import select
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sysextctl import limits, process
from sysextctl.builder.tree import Entry, Tree
from sysextctl.errors import BuildError, InputError, ToolError
from sysextctl.progress import Advance
from sysextctl.tasks import checkpoint

DEFAULT_COMPRESSION = "zstd:3"

_LEVELS = {"zstd": range(1, 23), "gzip": range(1, 10), "xz": range(0)}
_OLDEST = (4, 5)  # the first to read tar
_DEADLINE_SECONDS = 3 * 3600
_TICK_SECONDS = 0.05


def parse_compression(text: str) -> str:
    """`zstd:LEVEL`, `gzip:LEVEL` or `xz`, with the default level filled in."""
    name, _, level = text.lower().partition(":")
    level = level or {"zstd": "3", "gzip": "9"}.get(name, "")
    if name not in _LEVELS or (level and level not in map(str, _LEVELS[name])):
        raise InputError(
            f"unknown compression '{text}'", remedy="use zstd:1 to zstd:22, gzip:1 to gzip:9, or xz"
        )
    return f"{name}:{level}" if level else name


@dataclass(frozen=True)
class Packer:
    program: str
    version: str  # images are reproducible for one version of mksquashfs
    compression: str

    @classmethod
    def find(cls, compression: str = DEFAULT_COMPRESSION) -> "Packer":
        compression = parse_compression(compression)
        program = process.require("mksquashfs", "squashfs-tools")
        banner = process.run([program, "-version"], timeout=30).stdout.decode(errors="replace")
        found = re.search(r"version ((\d+)\.(\d+)\S*)", banner)
        if not found or (int(found[2]), int(found[3])) < _OLDEST:
            cause = f"{program} is version {found[1] if found else 'unknown'}, and 4.5 or later is needed"
            raise ToolError(cause, remedy="install a newer squashfs-tools")
        return cls(program, f"mksquashfs {found[1]}", compression)

    def pack(self, tree: Tree, image: Path, advance: Advance | None = None) -> None:
        command = [self.program, "-", str(image.absolute()), *self._options(tree)]
        log = image.with_name(f"{image.name}.log")
        deadline = time.monotonic() + _DEADLINE_SECONDS

        def keep_waiting() -> None:
            checkpoint()
            if time.monotonic() > deadline:
                raise ToolError(f"no end after {_DEADLINE_SECONDS} s: {process.pasteable(command)}")

        # SOURCE_DATE_EPOCH would clash with the fixed times. Its own session keeps Ctrl-C for us to handle.
        environment = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        with (
            log.open("wb") as output,
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            ) as packer,
        ):
            assert packer.stdin is not None
            try:
                with suppress(BrokenPipeError), packer.stdin:  # its exit status tells why it stopped reading
                    _feed(tree, packer.stdin.fileno(), keep_waiting, advance)
                while packer.poll() is None:
                    keep_waiting()
                    time.sleep(0.002)
            finally:
                packer.kill()
        if packer.returncode:
            raise process.failure(command, packer.returncode, log.read_bytes() or _room_left(image))
        log.unlink()
        image.chmod(0o644)

    def _options(self, tree: Tree) -> list[str]:
        name, _, level = self.compression.partition(":")
        contents = [entry.sha256 for entry in tree.files()]
        return [
            *("-tar", "-noappend", "-exit-on-error", "-quiet", "-no-progress", "-no-xattrs", "-all-root"),
            *("-mkfs-time", "0", "-all-time", "0", "-root-time", "0", "-root-mode", "0755"),
            *("-mem", f"{max(64, 16 * (os.cpu_count() or 1))}M", "-b", "1M", "-comp", name),
            *(("-Xcompression-level", level) if level else ()),
            # The tree knows whether any two files are the same, which spares mksquashfs the search.
            *(("-no-duplicates",) if len(set(contents)) == len(contents) else ()),
        ]


def _room_left(image: Path) -> bytes:
    """On a full disk, mksquashfs cannot even write its message."""
    status = os.statvfs(image.parent)
    return b"No space left on device" if status.f_bavail * status.f_frsize < limits.MIB else b""


def _feed(tree: Tree, pipe: int, keep_waiting: Callable[[], None], advance: Advance | None) -> None:
    os.set_blocking(pipe, False)
    with suppress(OSError, AttributeError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, limits.MIB)
    poller = select.poll()
    poller.register(pipe, select.POLLOUT)

    def when_writable(write: Callable[[], int]) -> int:
        while True:
            keep_waiting()
            if poller.poll(_TICK_SECONDS * 1000):
                with suppress(BlockingIOError):
                    return write()

    def send_bytes(data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[when_writable(lambda: os.write(pipe, rest)) :]  # noqa: B023 (called at once)

    def send_file(entry: Entry) -> Iterator[int]:
        assert entry.content is not None
        with entry.content.open("rb") as file:
            sent = 0
            while count := when_writable(lambda: _copy(file.fileno(), sent, entry.size - sent, pipe)):  # noqa: B023
                sent += count
                yield count
            if not sent == entry.size == os.fstat(file.fileno()).st_size:
                raise BuildError("changed during the build", place=entry.content, remedy="build again")

    done, total = 0, sum(entry.size for entry in tree.files())
    for entry in tree.values():
        send_bytes(_tar_header(entry))
        if entry.kind == "file":
            for count in send_file(entry):
                done += count
                if advance:
                    advance(done, total)
            send_bytes(bytes(-entry.size % 512))
    send_bytes(bytes(1024))


def _copy(file: int, offset: int, count: int, pipe: int) -> int:
    if not count:
        return 0
    if hasattr(os, "splice"):
        try:
            return os.splice(file, pipe, min(count, limits.MIB), offset_src=offset)
        except (BlockingIOError, BrokenPipeError):
            raise
        except OSError:
            pass  # some file systems cannot splice
    return os.write(pipe, os.pread(file, min(count, 64 * limits.KIB), offset))


def _tar_header(entry: Entry) -> bytes:
    import tarfile

    info = tarfile.TarInfo(entry.path[1:])
    info.type = {"file": tarfile.REGTYPE, "directory": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}[entry.kind]
    info.mode, info.size, info.linkname = entry.mode, entry.size, entry.target
    return info.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")
