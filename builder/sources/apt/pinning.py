"""Chooses the packages to lock, and finds those that the archive has replaced since."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, abridged
from sysextctl.base.tasks import parallel
from sysextctl.base.versions import in_range
from sysextctl.builder.lock import Download, require_unchanged
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.globs import matched_part
from sysextctl.builder.recipe.model import Install
from sysextctl.builder.recipe.placeholders import fill
from sysextctl.builder.sources.apt.control import Relation, Stanza
from sysextctl.builder.sources.apt.index import Index
from sysextctl.builder.sources.apt.layout import lay_out
from sysextctl.builder.sources.apt.package import Package, unpack
from sysextctl.builder.sources.apt.repository import load_index, locked_download
from sysextctl.builder.sources.apt.snapshot import fetch_package, is_snapshot
from sysextctl.builder.sources.apt.usage import NOT_NEEDED, Usage
from sysextctl.builder.sources.apt.versions import compare, extension_version
from sysextctl.builder.sources.interface import Downloads, Location
from sysextctl.builder.sources.upstream import Upstream
from sysextctl.image.tree import Entry


def offered_versions(apt: Apt, architectures: Sequence[Arch], upstream: Upstream) -> list[str]:
    """Return the first package's versions that all these architectures have, the archive's choice first.

    Raises InputError if there is none, and DownloadError or VerificationError.
    """

    def of(arch: Arch) -> list[str]:
        found = _versions(load_index(apt, arch, upstream), apt, 0, arch)
        return list(dict.fromkeys(extension_version(each.version) for each in found))

    first, *others = listed = parallel(of, architectures)
    if shared := [version for version in first if all(version in other for other in others)]:
        return shared
    has = " and ".join(f"{each[0]} for {arch}" for arch, each in zip(architectures, listed, strict=True))
    cause = f"the archive has {apt.packages[0]} {has}"
    raise InputError(
        cause, place=apt.place, remedy="list each version with its `architectures` in the project"
    )


def pin_packages(location: Location, upstream: Upstream) -> Downloads:
    """Return the listed packages, and then by name the others that the image takes files from.

    Each is downloaded, as only its files tell which libraries it needs. Raises InputError if the archive
    lacks a listed package, BuildError for a damaged one, and DownloadError or VerificationError.
    """
    # The URL holds the time of locking. A package that has not changed keeps its entry, so diffs stay small.
    earlier = {each.digest: each for *_, each in upstream.lock.downloads() if each.package}

    def entry(stanza: Stanza) -> Download:
        now = locked_download(stanza)
        before = earlier.get(now.digest)
        return replace(now, url=before.url) if before and is_snapshot(before) and is_snapshot(now) else now

    with TemporaryDirectory() as folder:
        return tuple(map(entry, used_packages(location, upstream, Path(folder))))


def used_packages(location: Location, upstream: Upstream, scratch: Path) -> dict[Stanza, Package]:
    """Return what `pin_packages` pins, unpacked in `scratch`, by its stanza in the index.

    Raises InputError, BuildError, DownloadError or VerificationError, as that does.
    """
    pool = _pool(location, upstream)

    def fetch(stanza: Stanza) -> Package:
        file = fetch_package(locked_download(stanza), upstream.cache, scratch).path
        return unpack(file, f"{stanza.name} {stanza.version}", scratch)

    usage = Usage(
        pool=pool,
        fetch=fetch,
        installed=lambda packages: _installed(packages, location, upstream.extension),
        architecture=location.architecture,
        host_libraries=location.host_libraries,
        takes_data=not _install_items(location),
        takes_libraries=location.keys.bundle is not False,
    )
    return usage.packages_for(pool[: len(_apt(location).packages)])


def replaced_packages(location: Location, locked: Downloads, upstream: Upstream) -> dict[str, str | None]:
    """Return the archive's version of each locked package that differs, or None for one no longer needed.

    It reads only the indexes. Raises VerificationError if a locked version now has other bytes, InputError
    if the archive lacks a listed package, and DownloadError.
    """
    apt, wanted = _apt(location), location.values["version"]
    if location.names_version:
        offered = offered_versions(apt, [location.architecture], upstream)
        if wanted not in offered:
            upstream.warn_once(
                f"{upstream.extension} {wanted} gets no more fixes: the archive has {abridged(offered)}\n"
                "  hint: ask for that, or for no version"
            )
            return {}
    pool = {stanza.name: stanza for stanza in _pool(location, upstream)}
    replaced: dict[str, str | None] = {}
    for download in locked:
        assert download.package and download.version
        now = pool.get(download.package)
        order = compare(now.version, download.version) if now else 1
        if now and order < 0:
            upstream.warn_once(
                f"keeping the locked packages of {upstream.extension} {wanted}: the archive offers "
                f"{now.name} {now.version}, which is older than {download.version}\n"
                "  hint: use a mirror that is up to date; to go back, remove the entry from the lock"
            )
            return {}
        if order:
            replaced[download.package] = now.version if now else None
        elif now:
            require_unchanged(download, locked_download(now).digest)
    return replaced


def _apt(location: Location) -> Apt:
    assert location.keys.apt is not None
    return location.keys.apt


def _pool(location: Location, upstream: Upstream) -> list[Stanza]:
    """Return the listed packages, and then all that they depend on."""
    apt, arch = _apt(location), location.architecture
    index = load_index(apt, arch, upstream)
    listed = [_versions(index, apt, position, arch) for position in range(len(apt.packages))]
    roots = [versions[0] for versions in listed]
    wanted = location.values["version"]
    if location.names_version and extension_version(roots[0].version) != wanted:
        # An archive that keeps old versions has one of each package that goes with it.
        fitting = [[s for s in versions if extension_version(s.version) == wanted] for versions in listed]
        if not fitting[0]:
            offered = abridged(dict.fromkeys(extension_version(each.version) for each in listed[0]))
            raise InputError(
                f"the archive has no {apt.packages[0]} {wanted} for {arch}; it has {offered}",
                place=upstream.wanted_at or apt.place,
                remedy="ask for that version or none; if the lock chose it, run `sysextctl lock --update`",
            )
        roots = [(same or every)[0] for same, every in zip(fitting, listed, strict=True)]
    return index.closure(roots, {*apt.without, *NOT_NEEDED})


def _versions(index: Index, apt: Apt, position: int, arch: Arch) -> list[Stanza]:
    name = apt.packages[position]
    if found := index.versions(name):
        return found
    if providers := dict.fromkeys(each.name for each in index.providers(Relation(name))):
        remedy = f"it is a virtual package; name one of {abridged(providers)}"
    else:
        near = get_close_matches(name, sorted(other for other in index.names() if other[0] == name[0]))
        remedy = f"similar names: {abridged(near)}" if near else "check it, and `suite` and `components`"
    cause = f"{apt.suite} has no package {name} for {arch}"
    raise InputError(cause, place=apt.place.at("packages", position), remedy=remedy)


def _install_items(location: Location) -> list[Install]:
    values = location.values
    return [
        Install(
            from_=fill(item.from_ or "", values, item.place),
            to="/",
            exclude=tuple(fill(glob, values, item.place) for glob in item.exclude),
        )
        for item in location.keys.install or ()
        if in_range(values["version"], item.when)
    ]


def _installed(packages: Sequence[Package], location: Location, extension: str) -> list[Entry]:
    """Return the files that the image gets from these packages, apart from bundled libraries."""
    apt, items = _apt(location), _install_items(location)
    if not items:
        return lay_out(packages, apt, extension).files
    members = (member for each in packages if each.name in apt.packages for member in each.members.values())
    return [member for member in members if any(matched_part(member.path, item) for item in items)]
