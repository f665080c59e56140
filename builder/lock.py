"""Reads and writes sysext.lock: the version that each request stands for, and each download's digest."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec.structs import replace

from sysextctl.base import limits
from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, SysextError, VerificationError
from sysextctl.base.files import locked, read_bytes, write_atomic
from sysextctl.base.stored import Record, decode_stored, encode_stored
from sysextctl.base.versions import in_range, is_partial, is_version, sort_key

LOCK_FILE = "sysext.lock"
FORMAT_VERSION = 2  # only a lock that has packages needs it; any other stays readable for earlier releases

K = TypeVar("K")
V = TypeVar("V")

_Digest = Annotated[str, msgspec.Meta(pattern=r"^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})\Z")]


class Download(Record, frozen=True, kw_only=True, omit_defaults=True):
    url: str  # upstream's, never a mirror's
    digest: _Digest
    # What vouched for the digest: `recipe`, `checksums`, `github`, `registry` or `first-use`; or upstream's
    # signature, `openpgp` or `cosign`; or `apt`, for an archive's signed index.
    trust: str
    signer: str | None = None  # that signature's fingerprint or identity
    issuer: str | None = None  # who vouched for that identity; older releases did not record it
    unchecked: str | None = None  # why a signature that the recipe names was not checked
    package: str | None = None  # its name in a Debian archive
    version: str | None = None  # that package's version
    selection: str | None = None  # on a source's first package, a digest of the keys that chose them all


class LockedSource(Record, frozen=True, kw_only=True, omit_defaults=True):
    version: str
    follows: str | None = None  # the URL that named the version
    revision: int | None = None  # the extension's highest revision that may have been built with this version
    first_locked_as: str | None = None  # another version, for which the same fixed address was locked
    downloads: dict[Arch, Download] = {}
    packages: dict[Arch, tuple[Download, ...]] = {}

    def __post_init__(self) -> None:
        if not all(each.package and each.version for listed in self.packages.values() for each in listed):
            raise ValueError("a package has no name or no version")

    @classmethod
    def of(
        cls, version: str, follows: str | None, downloads: Mapping[Arch, tuple[Download, ...]]
    ) -> "LockedSource":
        """Return the entry for these downloads. It raises as `holding` does."""
        return cls(version=version, follows=follows).holding(downloads)

    def holding(self, downloads: Mapping[Arch, tuple[Download, ...]]) -> "LockedSource":
        """Return this entry with other downloads. Raises ValueError for several that are not packages."""
        files, packages = {}, {}
        for arch, listed in downloads.items():
            if listed and listed[0].package:
                packages[arch] = listed
            elif len(listed) == 1:
                files[arch] = listed[0]
            else:
                raise ValueError("apart from packages, a lock holds one download for each architecture")
        return replace(self, downloads=files, packages=packages)

    def by_architecture(self) -> dict[Arch, tuple[Download, ...]]:
        """Return the downloads of each architecture that is locked."""
        return {arch: (download,) for arch, download in self.downloads.items()} | self.packages

    def downloads_for(self, arch: Arch) -> tuple[Download, ...]:
        """Return the downloads that are locked for an architecture."""
        return self.by_architecture().get(arch, ())

    def next_revision(self, revision: int) -> int | None:
        """Return what `revision` must rise to if this source changes, or None if it has risen already."""
        return None if self.revision is not None and revision > self.revision else revision + 1


class LockedExtension(Record, frozen=True, kw_only=True, omit_defaults=True):
    requests: dict[str, str] = {}  # such as "1.36": "1.36.4"
    versions: dict[str, dict[str, LockedSource]] = {}  # the sources of each version, by name

    def __post_init__(self) -> None:
        of_sources = (source.version for sources in self.versions.values() for source in sources.values())
        for version in (*self.requests.values(), *self.versions, *of_sources):
            if not is_version(version):
                raise ValueError(f"'{version}' is not a version")
        for request, version in self.requests.items():
            if is_partial(request) and not in_range(version, request):
                raise ValueError(f"{version} is not a release of {request}")


class Lock(Record, frozen=True, kw_only=True):
    format_version: int = 1
    extensions: dict[str, LockedExtension] = {}

    def resolved(self, name: str, request: str) -> str | None:
        """Return the version that a request such as `1.36` is locked to."""
        return self.extensions.get(name, LockedExtension()).requests.get(request)

    def source(self, name: str, version: str, source: str) -> LockedSource | None:
        """Return the entry for one source of one version of an extension, if there is one."""
        return self.extensions.get(name, LockedExtension()).versions.get(version, {}).get(source)

    def downloads(self) -> Iterator[tuple[str, str, str, Arch, Download]]:
        """Yield each download, after its extension, version, source and architecture."""
        for name, extension in self.extensions.items():
            for version, sources in extension.versions.items():
                for source_name, source in sources.items():
                    for arch, downloads in source.by_architecture().items():
                        yield from ((name, version, source_name, arch, each) for each in downloads)

    def merged(self, *newer: "Lock") -> "Lock":
        """Return all these locks' entries. Raises VerificationError if they give a download other bytes."""
        requests, sources = _requests(self), _sources(self)
        for lock in newer:
            requests |= _requests(lock)
            for key, source in _sources(lock).items():
                sources[key] = _merged_source(sources.get(key), source)
        return _assembled(requests, sources)

    def with_sources(self, sources: Mapping[tuple[str, str, str], LockedSource]) -> "Lock":
        """Return this lock with these entries in place of its own, by extension, version and source."""
        return _assembled(_requests(self), {**_sources(self), **sources})

    def holds(self, entries: "Lock") -> bool:
        """Return whether this lock has all the versions and digests of `entries`."""
        return _requests(entries).items() <= _requests(self).items() and _digests(entries) <= _digests(self)


def component_name(source: str, package: str | None) -> str:
    """Return the name under which an index lists a source, or one of its packages."""
    return f"{source}/{package}" if package else source


def source_of(component: str) -> str:
    """Return the source to which a component belongs."""
    return component.partition("/")[0]


def _requests(lock: Lock) -> dict[tuple[str, str], str]:
    """Return the locked versions, by extension and request."""
    return {
        (name, request): version
        for name, extension in lock.extensions.items()
        for request, version in extension.requests.items()
    }


def _sources(lock: Lock) -> dict[tuple[str, str, str], LockedSource]:
    """Return the locked sources, by extension, version and name."""
    found = {}
    for name, extension in lock.extensions.items():
        for version, sources in extension.versions.items():
            for source_name, source in sources.items():
                found[name, version, source_name] = source
    return found


def _digests(lock: Lock) -> set[tuple[str, ...]]:
    return {(*entry[:4], entry[4].digest) for entry in lock.downloads()}


def _assembled(
    requests: Mapping[tuple[str, str], str], sources: Mapping[tuple[str, str, str], LockedSource]
) -> Lock:
    asked: dict[str, dict[str, str]] = defaultdict(dict)
    versions: dict[str, dict[str, dict[str, LockedSource]]] = defaultdict(dict)
    for (name, request), version in requests.items():
        asked[name][request] = version
    for (name, version, source_name), source in sources.items():
        versions[name].setdefault(version, {})[source_name] = source
    names = dict.fromkeys([*versions, *asked])
    return Lock(
        format_version=2 if any(source.packages for source in sources.values()) else 1,
        extensions={n: LockedExtension(requests=asked[n], versions=versions[n]) for n in names},
    )


def _merged_source(old: LockedSource | None, new: LockedSource) -> LockedSource:
    if old is None or old.version != new.version:
        return new
    for arch, download in new.downloads.items():
        if (before := old.downloads.get(arch)) and before.url == download.url:
            require_unchanged(before, download.digest)
    revision = max((each.revision for each in (old, new) if each.revision is not None), default=None)
    return replace(new, revision=revision).holding(old.by_architecture() | new.by_architecture())


def require_unchanged(before: Download, digest: str) -> None:
    """Raise VerificationError unless a locked download still has this digest."""
    if digest != before.digest:
        raise VerificationError(
            f"THE BYTES CHANGED under a locked version\n  locked: {before.digest}\n  now:    {digest}",
            place=before.url,
            remedy=f"find out why before you trust them; then remove the entry from {LOCK_FILE} and raise "
            "`revision`",
        )


def load_lock(path: Path) -> Lock:
    """Return the lock, which is empty if the file is absent. Raises InputError if it is damaged."""
    if not path.exists():
        return Lock()
    remedy = "restore it from version control; after a merge conflict, keep one side and run `sysextctl lock`"
    data = read_bytes(path, limits.METADATA_BYTES)
    return decode_stored(data, Lock, FORMAT_VERSION, InputError, path, remedy)


def change_lock(path: Path, base: Lock, ours: Lock, *, create: bool = False) -> Lock:
    """Make in the lock file the changes that lead from `base` to `ours`, and return what it then holds.

    What another process has changed since `base` was read stays as that process left it. The file is written
    only if it changes, or is absent and `create` is set. Raises InputError if it is damaged, and SysextError
    if both have pinned one source in different ways.
    """
    with locked(path.parent):
        theirs = load_lock(path)
        merged = ours if theirs == base else three_way(base, ours, theirs)
        if merged != theirs or (create and not path.exists()):
            write_atomic(path, encode_stored(merged))
    return merged


def three_way(base: Lock, ours: Lock, theirs: Lock) -> Lock:
    """Return `base` with the changes of both sides. Raises SysextError if they contradict each other."""

    def newest(_: str | None, one: str, other: str) -> str:
        return max(one, other, key=sort_key)

    requests = _combined(_requests(base), _requests(ours), _requests(theirs), newest)
    sources = _combined(_sources(base), _sources(ours), _sources(theirs), _combined_source)
    # One side may have dropped a version to which the other has just led a request.
    orphaned = {(name, version) for (name, _), version in requests.items()} - {key[:2] for key in sources}
    for key, source in (_sources(ours) | _sources(theirs)).items():
        if key[:2] in orphaned:
            sources[key] = source
    return _assembled(requests, sources)


def _combined(
    base: Mapping[K, V], ours: Mapping[K, V], theirs: Mapping[K, V], settle: Callable[[V | None, V, V], V]
) -> dict[K, V]:
    """Merge key by key. A change wins over a removal, and `settle` decides between two changes."""
    merged = {}
    for key in {**theirs, **ours}:
        before, mine, other = base.get(key), ours.get(key), theirs.get(key)
        if mine == before:
            value = other
        elif other in (before, mine):
            value = mine
        else:
            value = settle(before, mine, other) if mine and other else mine or other
        if value is not None:
            merged[key] = value
    return merged


def _combined_source(base: LockedSource | None, ours: LockedSource, theirs: LockedSource) -> LockedSource:
    if ours.version != theirs.version:
        if base and base.version in (ours.version, theirs.version):  # only one side has moved it
            return theirs if ours.version == base.version else ours
        raise _contradiction(f"version {theirs.version} of a source", ours.version)
    before = base.by_architecture() if base and base.version == ours.version else {}
    downloads = _combined(before, ours.by_architecture(), theirs.by_architecture(), _combined_downloads)
    return _merged_source(theirs.holding({}), ours).holding(downloads)


def _combined_downloads(
    _: tuple[Download, ...] | None, ours: tuple[Download, ...], theirs: tuple[Download, ...]
) -> tuple[Download, ...]:
    for mine, other in zip_longest(ours, theirs):
        if _identity(mine) != _identity(other):
            raise _contradiction(_identity(other), _identity(mine))
        require_unchanged(other, mine.digest)
    return ours if ours[0].signer else theirs


def _identity(download: Download | None) -> str:
    """Return what a download is. A package's URL does not tell, as it has the time of locking in it."""
    if download is None:
        return "no further package"
    return f"{download.package} {download.version}" if download.package else download.url


def _contradiction(theirs: str, ours: str) -> SysextError:
    cause = f"another process has meanwhile locked {theirs}, where this one chose {ours}"
    return SysextError(cause, place=LOCK_FILE, remedy="run the command again")
