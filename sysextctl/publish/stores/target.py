"""Says what a release store must be able to do. Each kind of store is one file beside this one."""

import hashlib
import io
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sysextctl.base import limits
from sysextctl.base.digest import hash_bytes, hash_file
from sysextctl.base.errors import VerificationError
from sysextctl.base.files import human_size
from sysextctl.base.progress import Advance
from sysextctl.base.tasks import checkpoint
from sysextctl.release.index import Attachment, Image, Index

ABANDONED_SECONDS = 24 * 3600
"""A half-finished upload of this age belongs to no living publisher."""

_MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".json": "application/json",
    ".conf": "text/plain",
    ".gpg": "application/pgp-signature",
}


@dataclass(frozen=True)
class Upload:
    """Describes a file to store. A name that starts with a dot is the publisher's own: no node fetches it."""

    name: str
    size: int
    sha256: str
    source: Path | bytes

    @classmethod
    def of(cls, name: str, data: bytes) -> "Upload":
        """Return the upload of these bytes."""
        return cls(name, len(data), hash_bytes(data), data)

    @property
    def media_type(self) -> str:
        return _MEDIA_TYPES.get(Path(self.name).suffix, "application/octet-stream")

    def open(self, advance: Advance | None = None) -> BinaryIO:
        """Open the contents for reading. Reading a file reports to `advance`."""
        if isinstance(self.source, bytes):
            return io.BytesIO(self.source)
        return _Reporting(self.source, self.size, advance)


class _Reporting(io.BufferedReader):
    def __init__(self, path: Path, total: int, advance: Advance | None) -> None:
        super().__init__(io.FileIO(path))
        self._total = total
        self._advance = advance

    def read(self, size: int | None = -1, /) -> bytes:
        checkpoint()
        data = super().read(size)
        if self._advance:
            self._advance(self.tell(), self._total)
        return data


class ReadableFolder(ABC):
    """Reads one flat folder of a store. Any method raises DownloadError if a server fails."""

    place: str
    """How messages name it."""
    transfers_at_once = 4

    @abstractmethod
    def stream(self, name: str) -> Iterator[bytes] | None:
        """Return a file's bytes in chunks, or None if there is no such file."""

    def read(self, name: str) -> bytes | None:
        """Return a small file, or None if it is absent. Raises VerificationError if it is too large."""
        if (chunks := self.stream(name)) is None:
            return None
        data = bytearray()
        for chunk in chunks:
            data += chunk
            if len(data) > limits.METADATA_BYTES:
                cause = f"is larger than the limit of {human_size(limits.METADATA_BYTES)}"
                raise VerificationError(cause, place=self.place_of(name))
        return bytes(data)

    def sha256(self, name: str) -> str | None:
        """Return a file's SHA-256, or None if it is absent."""
        if (chunks := self.stream(name)) is None:
            return None
        digest = hashlib.sha256()
        for chunk in chunks:
            digest.update(chunk)
        return digest.hexdigest()

    def download(self, part: Image | Attachment, folder: Path) -> Path:
        """Copy a published file into `folder`. Raises VerificationError if it is missing or changed."""
        path = folder / part.file
        with path.open("wb") as file:
            for chunk in self.stream(part.file) or ():
                checkpoint()
                file.write(chunk)
                if file.tell() > part.size:
                    break
        if hash_file(path) != part.sha256:
            raise VerificationError(
                "is missing, or does not have its signed SHA-256",
                place=self.place_of(part.file),
                remedy="find out who changed it, and restore it from a good copy",
            )
        return path

    def place_of(self, name: str) -> str:
        """Return how messages name a file of this folder."""
        return f"{self.place}/{name}"


class StoreFolder(ReadableFolder):
    """Reads and writes one flat folder of a store.

    Nothing is made until the first write, and no file is seen half written. Any method raises DownloadError
    if a server fails.
    """

    largest_file: int | None = None
    names_at_upload = True
    """False if an upload takes its name only once an index lists it, so that it is never in the way."""

    @abstractmethod
    def names(self) -> set[str]:
        """Return the names of the files that are there now. Later reads are at least as fresh."""

    @abstractmethod
    def create(self, upload: Upload, advance: Advance | None = None) -> bool:
        """Store a file unless its name is taken, and return whether it was stored.

        Of all who try at once, at most one gets True. Only a registry cannot promise that.
        """

    @abstractmethod
    def replace(self, uploads: Sequence[Upload], index: Index | None = None) -> None:
        """Overwrite small files, in this order, so that they show `index`.

        A write that collides with another publisher's may be dropped: the caller looks again.
        """

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove a pruned file or one of the publisher's own, if it is there and the store allows it."""

    def require_room(self, names: Collection[str], *, withdrawal: bool) -> None:
        """Check, as of the last call of `names()`, that a change fits. Warn once if the folder is filling up.

        `names` are the images and attachments that the change adds; those already there do not count. Only
        a `withdrawal`, which includes signing again, may use the reserve. This writes nothing, and raises
        PublishError if there is no room, or if the folder is known to take no writes.
        """

    def tidy(self) -> None:
        """Clear up after killed publishers and earlier releases, once a change is complete."""


class Target(ABC):
    """Gives access to a release store, which has a folder for each extension."""

    address: str
    """Its destination, in one spelling for all that name this store."""
    url: str | None = None
    """Where nodes fetch it, if the kind of store settles that."""
    can_list = True
    """Whether it can list its extensions."""
    can_delete = True
    has_pages = False
    """Whether a browser can show a page that lies in it."""

    @abstractmethod
    def folder(self, extension: str) -> StoreFolder:
        """Return an extension's folder, which need not exist yet."""

    @abstractmethod
    def flat_folder(self) -> StoreFolder:
        """Return the folder in which the files of all extensions lie side by side."""

    @abstractmethod
    def folder_names(self) -> list[str] | None:
        """Return the names that may be extensions, or None if the store cannot list them."""
