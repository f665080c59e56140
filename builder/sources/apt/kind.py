"""Implements the `apt` kind of source. What reads archives and packages is loaded only when it is needed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import VerificationError
from sysextctl.base.tasks import outside_workers, parallel
from sysextctl.builder.lock import Download, component_name
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.model import SourceKeys
from sysextctl.builder.sources.apt.snapshot import fetch_package
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.interface import Downloads, LocalInput, Location, Opened, Pinned, SourceKind
from sysextctl.builder.sources.upstream import Upstream
from sysextctl.release.index import Component


class AptKind(SourceKind):
    """Pins each package that an image uses, by the digest in its archive's signed index."""

    key = "apt"

    def locate(self, keys: SourceKeys, values: Mapping[str, str]) -> tuple[str, None]:
        """Return a line that says what is taken from which archive."""
        assert keys.apt is not None
        return _address(keys.apt), None

    def owns(self, download: Download) -> bool:
        """Return whether the download is a package."""
        return download.package is not None

    def pin(self, location: Location, upstream: Upstream) -> Downloads:
        """Return the listed packages, and those of their dependencies that the image takes files from.

        Raises InputError if the archive lacks a package, and DownloadError or VerificationError.
        """
        first, *others = pinning().pin_packages(location, upstream)
        return _as_stated(location, (replace(first, selection=_selection(location)), *others))

    def matches(self, location: Location, locked: Downloads) -> bool:
        """Return whether the packages were chosen for what the recipe says today."""
        return bool(locked) and locked[0].selection == _selection(location)

    def newer(self, location: Location, locked: Downloads, upstream: Upstream) -> dict[str, str | None]:
        """Return the archive's version of each package that it has replaced. It raises as `pin` does."""
        replaced: dict[str, str | None] = pinning().replaced_packages(location, locked, upstream)
        return replaced

    def confirm(self, location: Location, locked: Downloads, upstream: Upstream) -> Downloads:
        """Return the locked packages, or in an update the archive's newer ones.

        Raises InputError, DownloadError or VerificationError.
        """
        if upstream.update and self.newer(location, locked, upstream):
            upstream.require_unlocked(upstream.subject, upstream.wanted_at)
            return self.pin(location, upstream)
        return _as_stated(location, locked)

    def fetch(self, pinned: Pinned, cache: Cache, spare: Path) -> list[Path]:
        """Return the packages' files. Raises DownloadError or VerificationError."""
        return parallel(lambda download: fetch_package(download, cache, spare).path, pinned.downloads)

    def open(
        self,
        pinned: Pinned,
        local: LocalInput | None,
        wanted: Callable[[str], bool],
        cache: Cache,
        scratch: Path,
    ) -> Opened:
        """Return the files of the listed packages, and all packages.

        Raises DownloadError, VerificationError or BuildError.
        """
        opened: Opened = _packages().open_packages(pinned, wanted, cache, scratch)
        return opened

    def components(self, pinned: Pinned, local: LocalInput | None, declared: Component) -> list[Component]:
        """Return a component for each package. The recipe's licence is taken for the first alone."""
        assert pinned.apt is not None
        debian = _debian()
        return [
            Component(
                name=component_name(declared.name, each.package),
                version=each.version or "",
                digest=each.digest,
                trust=each.trust,
                signer=each.signer,
                url=each.url,
                license=None if position else declared.license,
                purl=debian.package_purl(
                    each.package,
                    each.version,
                    "all" if each.url.endswith("_all.deb") else pinned.architecture.goarch,
                    codename=None if pinned.apt.archive else pinned.apt.suite,
                    stated=declared.purl,
                    is_first=not position,
                ),
            )
            for position, each in enumerate(pinned.downloads)
        ]


def _address(apt: Apt) -> str:
    words = [apt.archive or "debian", apt.suite, *apt.components, ":", *apt.packages]
    words += (f"-{name}" for name in sorted(apt.without))
    words += (f"!{glob}" for glob in sorted(apt.exclude))
    return " ".join(words)


def _selection(location: Location) -> str:
    """Return a digest of all in a recipe that decides which packages are locked."""
    keys = location.keys
    globs = [(item.from_, item.exclude, item.when) for item in keys.install or ()]
    described = [location.address, keys.apt and keys.apt.keyring, globs, keys.bundle is not False]
    return hash_bytes(ascii([*described, sorted(location.host_libraries)]).encode())[:16]


def _as_stated(location: Location, downloads: Downloads) -> Downloads:
    first = downloads[0]
    if location.digest not in (None, first.digest):
        raise VerificationError(
            f"the recipe states {location.digest} for {first.package}, which has {first.digest}",
            place=location.keys.place.at("sha256"),
            remedy="remove it: the archive's signature and the lock already pin each package",
        )
    return downloads


@outside_workers
def pinning() -> Any:
    """Return the module that reads archives, which loads what checks signatures."""
    from sysextctl.builder.sources.apt import pinning

    return pinning


@outside_workers
def _packages() -> Any:
    from sysextctl.builder.sources.apt import package

    return package


@outside_workers
def _debian() -> Any:
    from sysextctl.contents import debian

    return debian
