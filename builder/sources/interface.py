"""Defines what each kind of source must do. `kinds.py` lists the kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from sysextctl.base.arch import Arch
from sysextctl.base.errors import NOWHERE, Place
from sysextctl.builder.lock import Download, Lock
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.model import SourceKeys
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.upstream import Upstream
from sysextctl.image.tree import Entry, Tree
from sysextctl.release.index import Component

if TYPE_CHECKING:
    from sysextctl.builder.sources.apt.package import Package

Downloads = tuple[Download, ...]
LocalInput = Entry | Tree
NO_MODE = -1  # the mode of a member whose source records none


class Location(msgspec.Struct, frozen=True, kw_only=True):
    """Says where a recipe finds one source, for one version and architecture."""

    kind: str
    architecture: Arch
    address: str  # a URL or a path, with its placeholders filled in
    digest: str | None  # the digest that the recipe states, if it does
    keys: SourceKeys
    values: Mapping[str, str]  # of the placeholders
    host_libraries: tuple[str, ...] = ()  # the recipe's
    names_version: bool = False  # whether the extension's version is that of this source's first package


class Pinned(msgspec.Struct, frozen=True, kw_only=True):
    """Holds all that is needed to get a source's exact bytes. A build key covers every field but `place`."""

    kind: str
    architecture: Arch
    address: str
    digest: str | None = None  # the digest that the recipe states, if it does
    downloads: Downloads = ()
    apt: Apt | None = None
    place: Place = NOWHERE


@dataclass(frozen=True)
class Opened:
    """Holds a source's content: one file, which may be an archive, or the members of a file system."""

    name: str
    content: Entry | list[Entry]
    packages: "tuple[Package, ...]" = ()  # of an `apt` source, with the dependencies


class SourceKind(ABC):
    """Locates, pins, fetches and opens one kind of source.

    The defaults suit a kind whose downloads are plain files, of which the first lies at the source's address.
    """

    key: str
    """The recipe key that selects this kind."""
    needs_lock = True
    """False if the source is an input like the recipe itself. It is then never pinned."""

    @abstractmethod
    def locate(self, keys: SourceKeys, values: Mapping[str, str]) -> tuple[str, str | None]:
        """Return the source's address, and the digest if that states one. It does no I/O.

        Raises InputError if the recipe's text is not such an address.
        """

    @abstractmethod
    def owns(self, download: Download) -> bool:
        """Return whether a download in a lock or an index is of this kind."""

    @abstractmethod
    def pin(self, location: Location, upstream: Upstream) -> Downloads:
        """Return the downloads to lock. No other step may choose bytes.

        Raises DownloadError or VerificationError.
        """

    def is_missing(self, location: Location, upstream: Upstream) -> bool:
        """Return whether upstream says that it has no such source. It downloads none."""
        return False

    def origin(self, download: Download) -> str:
        """Return what decides which bytes a download brings."""
        return f"{download.url} {download.digest}"

    def matches(self, location: Location, locked: Downloads) -> bool:
        """Return whether the locked downloads are those that the recipe now asks for."""
        return bool(locked) and locked[0].url == location.address

    def newer(self, location: Location, locked: Downloads, upstream: Upstream) -> dict[str, str | None]:
        """Return upstream's version of each locked package that an update would replace; None if it would go.

        It downloads none. Raises DownloadError or VerificationError.
        """
        return {}

    @abstractmethod
    def confirm(self, location: Location, locked: Downloads, upstream: Upstream) -> Downloads:
        """Return matching downloads as they are to stay in the lock.

        Raises VerificationError if the recipe, or upstream during an update, now gives other bytes.
        """

    def audit(self, entries: Lock, upstream: Upstream) -> None:
        """Check all that one run has pinned, taken together. Raises VerificationError."""
        return

    def read_local(self, pinned: Pinned, recipe_folder: Path) -> LocalInput | None:
        """Find and hash what the source takes from this machine. Raises InputError or VerificationError."""
        return None

    def fetch(self, pinned: Pinned, cache: Cache, spare: Path) -> list[Path]:
        """Download all that an offline build needs, and return the files.

        They go to `spare` if the cache is read-only. Raises DownloadError or VerificationError.
        """
        return [cache.fetch(download, spare=spare).path for download in pinned.downloads]

    def digests(self, pinned: Pinned, cache: Cache) -> set[str]:
        """Return the digests of the files that `fetch` brings, as far as an offline cache can tell."""
        return {download.digest for download in pinned.downloads}

    @abstractmethod
    def open(
        self,
        pinned: Pinned,
        local: LocalInput | None,
        wanted: Callable[[str], bool],
        cache: Cache,
        scratch: Path,
    ) -> Opened:
        """Fetch the source and return its content, of which only the wanted members need be readable.

        `local` is what `read_local` returned. Raises DownloadError, VerificationError or BuildError.
        """

    def components(self, pinned: Pinned, local: LocalInput | None, declared: Component) -> list[Component]:
        """Return what the index, the SBOM and the provenance say of the source.

        `declared` has the name, version, licence and purl from the recipe.
        """
        return [
            replace(declared, digest=each.digest, trust=each.trust, signer=each.signer, url=each.url)
            for each in pinned.downloads
        ]


def local_digest(found: LocalInput) -> str:
    """Return the digest of a local file or folder."""
    return found.digest() if isinstance(found, Tree) else f"sha256:{found.sha256}"
