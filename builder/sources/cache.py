"""Stores downloads under their digests. A file is verified before it gets that name, and at each use.

A digest may be wrong for its URL, so the cache also records which URLs have served each file, and hands a
file out for those alone.
"""

import copy
import errno
import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from sysextctl.base import limits, urls
from sysextctl.base.digest import hash_bytes, hash_file, split_digest
from sysextctl.base.errors import DownloadError, VerificationError
from sysextctl.base.file_state import FileState, require_untouched
from sysextctl.base.files import locked, scratch_folder
from sysextctl.base.progress import SILENT, Advance, Progress
from sysextctl.base.tasks import checkpoint, holding
from sysextctl.builder.lock import LOCK_FILE, Download
from sysextctl.builder.sources.checksums import looks_like_html
from sysextctl.net.web import Client

T = TypeVar("T")
Stream = Callable[[int, Advance], Iterator[bytes]]
"""A file's bytes from an offset, where a plain request for its URL would not do."""

_UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)
_LONGEST_DOWNLOAD_SECONDS = 3700


class HtmlPageError(DownloadError):
    """The server answered with a web page in place of the file."""


@dataclass(frozen=True)
class Blob:
    """Names a verified file in the cache."""

    path: Path
    size: int
    sha256: str
    state: FileState  # when it was hashed


class _Hashes:
    """Computes the expected digest's algorithm, and SHA-256 too, which a tree needs of every file."""

    def __init__(self, algorithm: str) -> None:
        self._algorithm = algorithm
        self._hashes = {name: hashlib.new(name) for name in {algorithm, "sha256"}}
        self.size = 0

    def update(self, chunk: bytes) -> None:
        self.size += len(chunk)
        for running in self._hashes.values():
            running.update(chunk)

    def read(self, file: BinaryIO) -> "_Hashes":
        while chunk := file.read(limits.MIB // 4):
            checkpoint()
            self.update(chunk)
        return self

    @property
    def digest(self) -> str:
        return f"{self._algorithm}:{self._hashes[self._algorithm].hexdigest()}"

    def blob(self, path: Path, status: os.stat_result) -> Blob:
        return Blob(path, self.size, self._hashes["sha256"].hexdigest(), FileState.of(status))


class Cache:
    """Keeps blobs/ALGORITHM/HEX, origins/, partial/ and stamps/. Many threads and processes may share it."""

    def __init__(
        self, folder: Path, client: Client, progress: Progress = SILENT, *, debian_mirror: str | None = None
    ) -> None:
        self.folder = folder
        self.client = client
        self.debian_mirror = debian_mirror
        self._progress = progress
        # These are by a record's path. They spare a run from asking twice, even if the folder is read-only.
        self._served: set[Path] = set()
        self._assumed: set[Path] = set()
        self._turns: dict[Hashable, threading.Semaphore] = {}
        self._loaded: dict[Hashable, Any] = {}
        self._handed_out: list[Blob] = []

    def path_of(self, digest: str) -> Path:
        """Return where the file with this digest lies, or would lie."""
        return self.folder.joinpath("blobs", *split_digest(digest))

    def fetch(self, download: Download, *, spare: Path | None = None, stream: Stream | None = None) -> Blob:
        """Return the verified file, which is downloaded unless its URL is known to have served it.

        Raises DownloadError or VerificationError. If the cache is read-only, a file that it lacks goes to the
        folder `spare`. A `stream` is asked for the digest itself, so any copy of that file will do.
        """
        blob = self._find_or_download(download, spare, stream)
        if not stream:
            self._settle_origin(download)
        self._handed_out.append(blob)
        return blob

    def once(self, key: Hashable, load: Callable[..., T], *arguments: object) -> T:
        """Return what `load` first gave for this key in this run. Other threads wait for the first."""
        with holding(self._turns.setdefault(key, threading.Semaphore())):
            if key not in self._loaded:
                self._loaded[key] = load(*arguments)
            return cast(T, self._loaded[key])

    def require_served(self, download: Download) -> None:
        """Raise DownloadError or VerificationError unless the URL has served these bytes, or does so now."""
        if not self.path_of(download.digest).exists():
            with suppress(OSError):  # a read-only cache can still check the bytes as they pass
                self._find_or_download(download, None, None)
        if not self.has_served(download):
            self._ask_origin(download)

    def has_served(self, download: Download) -> bool:
        """Return whether it is recorded that this URL, or a mirror of it, has served these bytes."""
        return self._origin(download) in self._served or os.path.exists(self._origin(download))

    def record_served(self, download: Download) -> None:
        """Record that this URL has served these bytes. If that cannot be written, a later run asks again."""
        record = self._origin(download)
        self._served.add(record)
        with suppress(OSError):
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()

    @contextmanager
    def watched(self) -> Iterator["Cache"]:
        """Yield this cache. Raises BuildError at the end if a file that it gave has changed since."""
        view = copy.copy(self)
        view._handed_out = []
        yield view
        for blob in view._handed_out:
            # Another process may have put the same download in its place.
            replaced = blob.path.exists() and blob.path.stat().st_ino != blob.state.inode
            if not replaced or hash_file(blob.path) != blob.sha256:
                require_untouched(blob.path, blob.state)

    def _origin(self, download: Download) -> Path:
        return self.folder / "origins" / download.digest.replace(":", "-") / hash_bytes(download.url.encode())

    def _settle_origin(self, download: Download) -> None:
        """Have the URL serve a cached file once. Only a file with no recorded origin may go without."""
        record = self._origin(download)
        if self.has_served(download):
            return
        with holding(self._turns.setdefault(record, threading.Semaphore())), ExitStack() as stack:
            with suppress(OSError):  # only a cache that can be written makes other processes wait
                stack.enter_context(self._partial(download))
            if record in self._assumed or self.has_served(download):
                return
            try:
                self._ask_origin(download)
            except DownloadError as error:
                if any(record.parent.glob("*")):
                    error.cause += "; the cache has a file with its digest, but from another URL"
                    raise
                self._assumed.add(record)
                self._progress.warn(
                    f"using the cached file for {urls.redact(download.url)}, which cannot be fetched now; an "
                    "older sysextctl stored it, and did not record which URL served it\n"
                    "  hint: to have that checked, run `sysextctl cache fill` or a build with the network"
                )

    def _ask_origin(self, download: Download) -> None:
        hashes, head = _Hashes(split_digest(download.digest)[0]), b""
        with self._progress.task(f"checking {self.client.shown(download.url)}") as advance:
            for chunk in self.client.stream(download.url, advance=advance):
                hashes.update(chunk)
                head = head or chunk[:1024]
        if hashes.digest != download.digest:
            raise _mismatch(download, hashes, head, self.client.shown(download.url), known=True)
        self.record_served(download)

    def _find_or_download(self, download: Download, spare: Path | None, stream: Stream | None) -> Blob:
        if blob := self._cached(download.digest, warn=True):
            return blob
        try:
            with self._partial(download) as partial:
                return self._cached(download.digest) or self._download(download, partial, stream)
        except OSError as error:
            if spare is None or error.errno not in _UNWRITABLE:
                error.filename = error.filename or str(self.folder)
                raise
            self._progress.warn(
                f"the cache {self.folder} is read-only ({error.strerror}); downloading without it"
            )
            blob = Cache(spare, self.client, self._progress).fetch(download, stream=stream)
            self._served.add(self._origin(download))
            return blob

    def fetch_agreeing(self, download: Download, other_digest: str) -> None:
        """Raise VerificationError unless a download also has this digest of another algorithm."""
        algorithm, digits = split_digest(other_digest)
        if hash_file(self.fetch(download).path, algorithm) != digits:
            cause = f"THE BYTES CHANGED under a locked version: {download.digest} is not {other_digest}"
            raise VerificationError(
                cause, place=download.url, remedy=f"find out why; then correct {LOCK_FILE}"
            )

    def fetch_unpinned(self, url: str) -> str:
        """Download a file whose digest is not known, and return its digest.

        Raises HtmlPageError if a web page comes in its place, and DownloadError for other failures.
        """
        hashes = _Hashes("sha256")
        with scratch_folder(self.folder / "partial") as scratch, (scratch / "file").open("w+b") as file:
            self._append(url, file, hashes, None)
            file.seek(0)
            if looks_like_html(file.read(1024)) and not url.endswith((".html", ".htm")):
                cause = "the server sent an HTML page, not the file"
                raise HtmlPageError(
                    cause, place=self.client.shown(url), remedy="is a proxy or a login page in the way?"
                )
            if not hashes.size:
                raise DownloadError("the server sent an empty file", place=self.client.shown(url))
            self._keep(scratch / "file", hashes, url)
        return hashes.digest

    def is_intact(self, path: Path, sha256: str) -> bool:
        """Return whether a file has this digest. It is read only if it was touched since the last check."""
        try:
            fact = _intact(path, sha256)
            if self.recalls(fact):
                return True
            intact = hash_file(path) == sha256
        except FileNotFoundError:
            return False
        if intact:
            self.remember(fact)
        return intact

    def remember_intact(self, path: Path, sha256: str) -> None:
        """Note that a file, as it is now, has this digest."""
        self.remember(_intact(path, sha256))

    def remember(self, fact: str) -> None:
        """Note what took work to find out. A fact that cannot be noted is only found out again."""
        with suppress(OSError):
            self._stamp(fact).parent.mkdir(parents=True, exist_ok=True)
            self._stamp(fact).touch()

    def recalls(self, fact: str) -> bool:
        """Return whether this fact has been noted."""
        return os.path.exists(self._stamp(fact))

    def _stamp(self, fact: str) -> Path:
        return self.folder / "stamps" / hash_bytes(fact.encode())

    def _cached(self, digest: str, warn: bool = False) -> Blob | None:
        path = self.path_of(digest)
        try:
            with path.open("rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                hashes = _Hashes(split_digest(digest)[0]).read(file)
        except (FileNotFoundError, PermissionError):
            return None
        if hashes.digest == digest:
            return hashes.blob(path, status)
        if warn:
            self._progress.warn(f"{path} is corrupted in the cache; it must be downloaded again")
        return None

    @contextmanager
    def _partial(self, download: Download) -> Iterator[Path]:
        """Lock and yield the path of an unfinished download, which outlives a killed process."""
        partial = self.folder / "partial" / download.digest.replace(":", "-")
        partial.parent.mkdir(parents=True, exist_ok=True)
        guard = partial.with_name(f"{partial.name}.lock")
        guard.touch()
        with locked(guard, timeout=_LONGEST_DOWNLOAD_SECONDS, waiting=checkpoint):
            # The guard names the URL that began the file, since no other may finish it.
            if guard.read_bytes() != (began := self._origin(download).name.encode()):
                partial.unlink(missing_ok=True)
                guard.write_bytes(began)
            try:
                yield partial
            finally:
                if not partial.exists():
                    guard.write_bytes(b"")

    def _download(self, download: Download, partial: Path, stream: Stream | None) -> Blob:
        with partial.open("a+b") as file:
            file.seek(0)
            hashes = _Hashes(split_digest(download.digest)[0]).read(file)
            resumed = hashes.size > 0
            if not resumed or hashes.digest != download.digest:
                self._append(download.url, file, hashes, stream)
            file.seek(0)
            head = file.read(1024)
        if hashes.digest == download.digest:
            return self._keep(partial, hashes, download.url)
        partial.unlink()
        if resumed:  # the part from the earlier run may be what is wrong
            return self._download(download, partial, stream)
        known = any(self._origin(download).parent.glob("*")) and not self.has_served(download)
        raise _mismatch(download, hashes, head, self.client.shown(download.url), known=known)

    def _append(self, url: str, file: BinaryIO, hashes: _Hashes, stream: Stream | None) -> None:
        with self._progress.task(f"downloading {self.client.shown(url)}") as advance:
            start = hashes.size
            chunks = (
                stream(start, advance) if stream else self.client.stream(url, start=start, advance=advance)
            )
            for chunk in chunks:
                hashes.update(chunk)
                file.write(chunk)

    def _keep(self, file: Path, hashes: _Hashes, url: str) -> Blob:
        # The record comes first, or a crash could leave a file that passes for an older release's.
        self.record_served(Download(url=url, digest=hashes.digest, trust=""))
        path = self.path_of(hashes.digest)
        path.parent.mkdir(parents=True, exist_ok=True)
        return hashes.blob(file.replace(path), path.stat())


def _intact(path: Path, sha256: str) -> str:
    status = path.stat()
    return f"{sha256} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _mismatch(
    download: Download, hashes: _Hashes, head: bytes, place: str, *, known: bool
) -> VerificationError:
    """Return the error for wrong bytes. A `known` digest is that of a file which came from elsewhere."""
    cause = f"digest mismatch: {urls.file_name(download.url)} is not the file that was pinned"
    remedy = (
        "the file was truncated or changed on the server, or the pin is wrong; do not use it until you know"
    )
    if known:
        cause += ", whose digest is that of another file, or of what this URL served before"
        remedy = "a `sha256:` holds for one version and architecture, and `checksums:` must follow both"
    if looks_like_html(head):
        cause, remedy = (
            "digest mismatch: the server sent an HTML page",
            "is a proxy or a login page in the way?",
        )
    details = f"\n  expected: {download.digest} (trust: {download.trust})\n  received: {hashes.digest}"
    return VerificationError(f"{cause}{details} ({hashes.size} bytes)", place=place, remedy=remedy)
