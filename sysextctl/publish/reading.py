"""Reads the signed indexes of a store that is not to be changed, at a destination or at a URL."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from sysextctl.base import urls
from sysextctl.base.progress import Progress
from sysextctl.publish import journal
from sysextctl.publish.flat import extensions_in
from sysextctl.publish.stores.target import ReadableFolder, Target
from sysextctl.release.index import INDEX_FILE, Index
from sysextctl.release.manifest import MANIFEST_FILE
from sysextctl.release.store import Folder, read_listing
from sysextctl.signing.openpgp import Keyring


@dataclass(frozen=True)
class Published:
    """Holds an extension's verified index, and the folder that has its files."""

    index: Index
    signer: str  # the fingerprint of the key that signed it
    folder: ReadableFolder


class Reader(ABC):
    """Reads a store. Its methods raise DownloadError if a server fails."""

    place: str
    """How messages name the store."""
    address: str
    """The same for all spellings of one destination, or of one URL."""
    can_list = False
    """Whether `names` is sure to return all its extensions."""

    @abstractmethod
    def names(self, expected: Sequence[str]) -> list[str]:
        """Return the store's extensions. Where it cannot list them for certain, the `expected` ones count."""

    @abstractmethod
    def read(self, name: str) -> Published | None:
        """Return an extension, or None if it is absent. Raises VerificationError if it cannot be trusted."""


class DestinationReader(Reader):
    """Reads as a publisher does, so a withdrawal counts as soon as it is in the journal."""

    def __init__(self, target: Target, place: str, keyring: Keyring, progress: Progress) -> None:
        self.place, self.address = place, target.address
        self.can_list = target.can_list
        self._target, self._keyring, self._progress = target, keyring, progress

    def names(self, expected: Sequence[str]) -> list[str]:
        """Return the extensions that the store lists, or for a registry the expected ones."""
        found = extensions_in(self._target)
        return sorted(expected) if found is None else found

    def read(self, name: str) -> Published | None:
        """Return an extension, or None if it is absent. Raises VerificationError and PublishError."""
        folder = self._target.folder(name)
        state = journal.read_state(folder, name, journal.with_successors(self._keyring, folder))
        if state.index is None:
            return None
        if state.unfinished:
            self._progress.warn(
                f"{folder.place}: nodes do not see its last change yet; unless a publisher is at work, "
                "run `sysextctl republish`"
            )
        return Published(state.index, state.signer, folder)


class UrlReader(Reader):
    """Reads as a node does, over HTTP."""

    def __init__(self, root: Folder, keyring: Keyring) -> None:
        self.place, self.address = urls.redact(root.location), root.location.rstrip("/")
        self._root, self._keyring = root, keyring

    def names(self, expected: Sequence[str]) -> list[str]:
        """Return the expected extensions, and those that the store's page or the server lists."""
        return sorted({*expected, *self._root.extension_names()})

    def read(self, name: str) -> Published | None:
        """Return an extension, or None if it is absent. Raises VerificationError."""
        folder = self._root / name
        if folder.read_if_public(MANIFEST_FILE) is None and folder.read_if_public(INDEX_FILE) is None:
            return None
        listing = read_listing(folder, name, self._keyring)
        return Published(listing.index, listing.signer or "", _UrlFolder(folder))


class _UrlFolder(ReadableFolder):
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.place = urls.redact(folder.location)

    def stream(self, name: str) -> Iterator[bytes] | None:
        chunks = self._folder.chunks(name)
        try:
            return chain([next(chunks, b"")], chunks)
        except FileNotFoundError:
            return None
