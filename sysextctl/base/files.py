"""Reads users' text, writes files atomically, and takes locks between processes."""

import codecs
import encodings.utf_8_sig
import encodings.utf_16
import encodings.utf_32  # noqa: F401 (or first use would import these, perhaps in a worker thread)
import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sysextctl.base.errors import InputError, Place, SysextError

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a whole file that the user named. Raises InputError if it is unreadable or larger than `limit`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", place=path, remedy="check the path") from None
    if len(data) > limit:
        raise InputError(
            f"is larger than the limit of {human_size(limit)}", place=path, remedy="is it the right file?"
        )
    return data


def read_text(path: Path, limit: int) -> str:
    """Read a user's text file, as `decode_text` decodes it. Raises InputError."""
    return decode_text(read_bytes(path, limit), str(path))


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8, or any Unicode with a BOM, and turn every line ending into LF. Raises InputError."""
    encoding = next((e for mark, e in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        place = Place(name, data.count(b"\n", 0, error.start) + 1)
        raise InputError("the text is not UTF-8", place=place, remedy="save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@contextmanager
def atomic_file(path: Path, *, mode: int = 0o644, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` whole when the block ends well, and otherwise not at all.

    Raises FileExistsError if `path` exists and `overwrite` is false.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}.part")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            yield file
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        if overwrite:
            partial.replace(path)
        else:
            os.link(partial, path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_atomic(path: Path, data: bytes, *, mode: int = 0o644, overwrite: bool = True) -> None:
    """Write `data` through `atomic_file`. Raises OSError."""
    with atomic_file(path, mode=mode, overwrite=overwrite) as file:
        file.write(data)


def flush_file(path: Path) -> None:
    """Write a file's content through to disk, so that a rename cannot outlive it in a crash."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def locked(path: Path, *, timeout: float = 600, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Exclude other threads and processes from an existing file or folder. A killed holder lets go.

    Raises SysextError if the lock is not free within `timeout` seconds.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        deadline = time.monotonic() + timeout
        while not try_lock(descriptor):
            if time.monotonic() > deadline:
                raise SysextError(
                    f"another sysextctl has kept this locked for over {timeout:g} s",
                    place=path,
                    remedy="let it finish, or stop it, and try again",
                )
            waiting()
            time.sleep(0.02)
        yield
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    """Take an exclusive lock without waiting, and return whether that succeeded."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a hidden working folder in `parent`, and remove those that killed processes left there."""
    parent.mkdir(parents=True, exist_ok=True)
    with locked(parent):
        for left in parent.glob(".scratch-*"):
            try:
                with locked(left, timeout=0):
                    shutil.rmtree(left)
            except (SysextError, OSError):
                continue  # in use, or another user's
        folder = parent / f".scratch-{os.urandom(6).hex()}"
        folder.mkdir(mode=0o700)
        descriptor = os.open(folder, os.O_RDONLY)
        try_lock(descriptor)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def default_cache() -> Path:
    """Return the user's cache folder for sysextctl, by the XDG rules."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sysextctl"


def human_size(size: float) -> str:
    """Format a number of bytes for a message, like `1.5 MiB`."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024 or unit == "GiB":
            break
        size /= 1024
    return f"{size:.1f}".removesuffix(".0") + f" {unit}"
