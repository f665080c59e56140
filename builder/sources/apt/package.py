"""Unpacks a Debian package: what it says of itself, its files, and what its scripts would do."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sysextctl.base.errors import BuildError, VerificationError, abridged
from sysextctl.base.tasks import parallel
from sysextctl.builder.lock import LOCK_FILE, Download
from sysextctl.builder.sources.apt.control import Stanza, parse_stanza
from sysextctl.builder.sources.apt.scripts import Effects, read_scripts
from sysextctl.builder.sources.apt.snapshot import fetch_package
from sysextctl.builder.sources.archives import Unpacker
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.deb import read_control_files
from sysextctl.builder.sources.interface import Opened, Pinned
from sysextctl.image.tree import Entry

# No layout takes these, and no script copies them. An `install` item may still ask for them.
_BULK = re.compile(r"/usr/share/(man|info|locale)/")


@dataclass(frozen=True)
class Package:
    """Holds an unpacked package. Its members' content stays readable while the scratch folder exists."""

    stanza: Stanza
    members: Mapping[str, Entry]  # by their paths in the package
    scripts: tuple[str, ...] = ()  # those that run when it is installed

    @property
    def name(self) -> str:
        return self.stanza.name

    @functools.cached_property
    def effects(self) -> Effects:
        """What its scripts would do."""
        return read_scripts(self.scripts)


def open_packages(pinned: Pinned, wanted: Callable[[str], bool], cache: Cache, scratch: Path) -> Opened:
    """Fetch and unpack a source's packages. Raises DownloadError, VerificationError or BuildError."""
    assert pinned.apt is not None

    def opened(download: Download) -> Package:
        file = fetch_package(download, cache, scratch).path
        package = unpack(file, f"{download.package} {download.version}", scratch, wanted)
        if (package.name, package.stanza.version) != (download.package, download.version):
            cause = f"is {package.name} {package.stanza.version}, not {download.package} {download.version}"
            raise VerificationError(cause, place=download.url, remedy=f"remove its entry from {LOCK_FILE}")
        return package

    packages = parallel(opened, pinned.downloads)
    listed = [package for package in packages if package.name in pinned.apt.packages]
    if lacking := set(pinned.apt.packages) - {package.name for package in listed}:
        cause = f"{abridged(sorted(lacking))} is not among the pinned packages"
        raise BuildError(cause, place=pinned.apt.place.at("packages"), remedy="lock this recipe again")
    return Opened(" and ".join(pinned.apt.packages), list(joined(listed).values()), tuple(packages))


def joined(packages: Sequence[Package]) -> dict[str, Entry]:
    """Return the members of several packages by path. Where two have one path, the earlier one counts."""
    return {path: member for package in reversed(packages) for path, member in package.members.items()}


def unpack(file: Path, label: str, scratch: Path, wanted: Callable[[str], bool] = lambda _: False) -> Package:
    """Return a package, with the content of manuals and translations only where it is `wanted`.

    Raises BuildError if the file is no sound package.
    """
    control = read_control_files(file, ("control", "preinst", "postinst")) or {}
    stanza = parse_stanza(control.pop("control", ""))
    if not stanza.name or not stanza.version:
        raise BuildError("is no Debian package, or its control file is damaged", place=label)
    members = Unpacker(file, scratch, label).members(lambda path: not _BULK.match(path) or wanted(path))
    by_path = {each.path: replace(each, origin=f"{each.path[1:]} of {stanza.name}") for each in members}
    return Package(stanza, by_path, tuple(control[name] for name in sorted(control, reverse=True)))
