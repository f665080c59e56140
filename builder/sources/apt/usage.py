"""Decides which of a package's dependencies an image uses. The others are never downloaded, if possible."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from sysextctl.base.arch import Arch
from sysextctl.base.tasks import parallel
from sysextctl.builder.sources.apt.control import Stanza
from sysextctl.builder.sources.apt.index import first_meeting
from sysextctl.builder.sources.apt.layout import gives_files
from sysextctl.builder.sources.apt.package import Package, joined
from sysextctl.builder.sources.libraries import find_library, is_the_hosts, native_elf
from sysextctl.image.tree import Entry

_FOR_INSTALLING = """
    adduser passwd debconf debconf-2.0 ucf dpkg init-system-helpers lsb-base sysvinit-utils runit-helper
    libcap2-bin sensible-utils debianutils systemd-sysusers systemd-tmpfiles install-info
"""
_ON_EVERY_NODE = """
    libc6 libc-bin systemd systemd-sysv udev dbus dbus-system-bus kmod iproute2 iptables nftables procps
    util-linux mount coreutils bash sed gawk awk grep findutils tar gzip xz-utils zstd curl wget sudo tzdata
    ca-certificates netbase ncurses-base logrotate hostname openssl
"""
NOT_NEEDED = frozenset((_FOR_INSTALLING + _ON_EVERY_NODE).split())
"""Packages that only maintainer scripts use, or whose programs and data Flatcar has."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Finds the packages that an image takes files from, in a `pool` of all dependencies."""

    pool: Sequence[Stanza]
    fetch: Callable[[Stanza], Package]
    installed: Callable[[Sequence[Package]], list[Entry]]  # the files that some packages give the image
    architecture: Arch
    host_libraries: Collection[str] = ()
    takes_data: bool = True
    takes_libraries: bool = True
    _fetched: dict[str, Package] = field(default_factory=dict)

    def packages_for(self, listed: Sequence[Stanza]) -> dict[Stanza, Package]:
        """Return the listed packages, and then the others by name. It raises as `fetch` does.

        A library that none of them has is left for the build to report, as another source may have it.
        """
        used: list[Stanza] = []
        added = list(listed)
        while added:
            used += added
            packages = parallel(self._package, used)
            wanted = [found for each in packages for found in self._companions(each, listed)]
            wanted += filter(None, parallel(self._provider, self._lacking_libraries(packages)))
            added = [stanza for stanza in dict.fromkeys(wanted) if stanza not in used]
        others = sorted(used[len(listed) :], key=lambda stanza: stanza.name)
        return {stanza: self._package(stanza) for stanza in (*listed, *others)}

    def _package(self, stanza: Stanza) -> Package:
        if stanza.name not in self._fetched:
            self._fetched[stanza.name] = self.fetch(stanza)
        return self._fetched[stanza.name]

    def _companions(self, package: Package, listed: Sequence[Stanza]) -> Iterator[Stanza]:
        """Yield the dependencies from the same source, which hold such things as its data or its program."""
        documents = package.members.get(f"/usr/share/doc/{package.name}")
        holds_copyright = posixpath.basename(documents.target.rstrip("/")) if documents else ""
        for clause in package.stanza.depends:
            found = first_meeting(clause, self.pool)
            if found and found.source == package.stanza.source:
                is_data = self.takes_data and not found.is_library and gives_files(found, listed)
                if is_data or found.name == holds_copyright:
                    yield found

    def _lacking_libraries(self, packages: Sequence[Package]) -> list[str]:
        queue = self.installed(packages) if self.takes_libraries else []
        members, seen, lacking = joined(packages), {posixpath.basename(entry.path) for entry in queue}, []
        for entry in queue:
            elf = native_elf(entry, self.architecture)
            for name in elf.needed if elf else ():
                if name in seen or "/" in name or is_the_hosts(name, self.host_libraries):
                    continue
                seen.add(name)
                if library := find_library(name, members, self.architecture):
                    queue.append(library)
                else:
                    lacking.append(name)
        return lacking

    def _provider(self, soname: str) -> Stanza | None:
        """Return the package that has a library. Those with the most similar names are opened first."""
        letters = _letters(soname.replace(".so", ""))

        def likeness(stanza: Stanza) -> int:
            return len(posixpath.commonprefix([letters, _letters(stanza.name)]))

        for stanza in sorted((each for each in self.pool if "lib" in each.name), key=likeness, reverse=True):
            if find_library(soname, self._package(stanza).members, self.architecture):
                return stanza
        return None


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower()).removeprefix("lib")
