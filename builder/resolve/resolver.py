"""Turns requests into plans, by choosing each version and having each source pinned."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import msgspec

from sysextctl.base import versions
from sysextctl.base.arch import Arch
from sysextctl.base.errors import DownloadError, InputError, abridged
from sysextctl.base.tasks import parallel
from sysextctl.builder.lock import Lock, LockedExtension, LockedSource, component_name
from sysextctl.builder.plan.model import Plan, make_plan
from sysextctl.builder.recipe.model import Recipe, SourceKeys
from sysextctl.builder.recipe.placeholders import fill_url, placeholder_values
from sysextctl.builder.recipe.request import LATEST, Request, keys_for, require_served, sources_for
from sysextctl.builder.resolve import discovery, fixed_downloads
from sysextctl.builder.resolve.changes import ComponentChange, package_changes
from sysextctl.builder.sources.apt.kind import pinning
from sysextctl.builder.sources.interface import Downloads, Location
from sysextctl.builder.sources.kinds import KINDS, locate
from sysextctl.builder.sources.upstream import Upstream

_MOST_PASSED_OVER = 5  # releases in a row; more suggest a wrong URL


@dataclass(frozen=True)
class Resolution:
    """Holds the plans for some requests, and just the lock entries that those plans use."""

    plans: list[Plan]
    entries: Lock


@dataclass(frozen=True, kw_only=True)
class Resolver(Upstream):
    """Takes what it can from `lock`, and asks upstream for the rest. It writes no lock itself."""

    def resolve(self, requests: Sequence[Request]) -> Resolution:
        """Return a plan for each request and architecture.

        Raises InputError for a request that cannot be served, and DownloadError or VerificationError for a
        source that cannot be pinned.
        """
        for request in requests:
            require_served(request, None if is_series(request) else request.version)
        chosen = list(zip(requests, parallel(self.version, requests), strict=True))
        for request, version in chosen:
            require_served(request, version)
        entries = parallel(lambda pair: self._lock_extension(*pair), chosen)
        merged = Lock().merged(*entries)
        plans: dict[str, Plan] = {}
        for (request, version), lock in zip(chosen, entries, strict=True):
            _require_one_choice(request, version, lock, merged)
            for arch in request.architectures:
                plan = make_plan(request, version, arch, lock)
                first = plans.setdefault(plan.file, plan)
                if (first.sources, first.values) != (plan.sources, plan.values):
                    cause = f"{plan.file} is wanted twice, with different sources or options"
                    raise InputError(cause, place=request.place, remedy="keep one entry for each version")
        for kind in KINDS.values():
            kind.audit(merged, self)
        planned = list(plans.values())
        merged = fixed_downloads.with_first_versions(merged, self.lock, planned)
        for warning in fixed_downloads.warnings(merged, self.lock, planned):
            self.warn_once(warning)
        return Resolution(planned, merged)

    def version(self, request: Request) -> str:
        """Return the release that a request stands for. Raises InputError for none, or DownloadError."""
        recipe = request.recipe
        if not is_series(request):
            return request.version
        known = self.lock.resolved(recipe.name, request.version)
        if known and not self.update:
            return known
        self.require_unlocked(f"{recipe.name} {request.version}", request.place)
        if recipe.versioned_by:
            return self._package_version(request, known)
        series = request.version
        if series == LATEST:  # once locked, it keeps to its minor like any other
            series = versions.minor_of(known) if known else ""
        found = discovery.offered(recipe, self.client, series)
        releases = [version for version, early in found.items() if not early]
        if newest := self.newest_served(request, releases, series, at_least=known):
            return newest
        cause = f"upstream has no release of {recipe.name} {series}".rstrip()
        remedy = discovery.hyphens_remedy(recipe, found, series) or f"see `sysextctl versions {recipe.name}`"
        raise InputError(cause, place=request.place, remedy=remedy)

    def package_versions(self, recipe: Recipe, architectures: Sequence[Arch]) -> list[str]:
        """Return the versions of the package that gives a recipe its own, the archive's choice first.

        Raises InputError if there is none, and DownloadError or VerificationError.
        """
        apt = recipe.sources[recipe.versioned_by or ""].apt
        return list(pinning().offered_versions(apt, architectures, self))

    def _package_version(self, request: Request, known: str | None) -> str:
        """Return the archive's version. Unlike others it leaves its minor, as the old one gets no fixes."""
        recipe, name = request.recipe, request.recipe.versioned_by or ""
        offered = self.package_versions(recipe, request.architectures)
        series = None if request.version == LATEST else request.version
        fitting = [
            v for v in offered if versions.in_range(v, series) and versions.in_range(v, recipe.supports)
        ]
        # An archive that has gone back is more likely a stale mirror, so the lock stays, with a warning.
        is_ahead = known and (not fitting or versions.sort_key(known) > versions.sort_key(fitting[0]))
        if known and is_ahead and (locked := self.lock.source(recipe.name, known, name)):
            locations = _locations(request, known, name, known)
            if any(KINDS[at.kind].matches(at, locked.downloads_for(at.architecture)) for at in locations):
                return known
        if not fitting:
            cause = (
                f"the archive has no {recipe.name} {series or recipe.supports}; it has {abridged(offered)}"
            )
            raise InputError(cause, place=request.place, remedy="ask for that version, or for none")
        return fitting[0]

    def newer_packages(self, request: Request, version: str, name: str) -> list[ComponentChange]:
        """Return how an update would change a locked source's packages, without downloading any.

        Raises InputError, DownloadError or VerificationError.
        """
        known, changes = self.lock.source(request.recipe.name, version, name), []
        upstream = replace(self, extension=request.recipe.name, wanted_at=request.place)
        for location in _locations(request, version, name, version) if known and known.packages else ():
            kind, locked = KINDS[location.kind], known.downloads_for(location.architecture) if known else ()
            newer = kind.newer(location, locked, upstream) if kind.matches(location, locked) else {}
            changes += [
                ComponentChange(component_name(name, each.package), each.version, newer[each.package])
                for each in locked
                if each.package in newer
            ]
        return list(dict.fromkeys(changes))

    def newest_served(
        self, request: Request, found: Iterable[str], series: str, *, at_least: str | None
    ) -> str | None:
        """Return the newest supported release of a series, and pass over those whose downloads are missing.

        A release is passed over only for an older one that has its downloads, and with a warning.
        """
        releases = []
        supports, hyphens = request.recipe.supports, request.recipe.hyphens
        candidates = {*found, *filter(None, [at_least])}
        for version in sorted(candidates, key=lambda each: versions.sort_key(each, hyphens), reverse=True):
            if versions.in_range(version, supports) and versions.newest([version], series, hyphens):
                releases.append(version)
            if version == at_least:
                break
        lacking: dict[str, str] = {}
        for version in releases[: _MOST_PASSED_OVER + 1] if len(releases) > 1 else ():
            if missing := self._missing_download(request, version):
                lacking[version] = missing
                continue
            for newer, url in lacking.items():
                self.warn_once(f"passing over {request.recipe.name} {newer}, since there is no {url}")
            return version
        return next(iter(releases), None)

    def source_version(self, request: Request, version: str, name: str) -> tuple[str, str | None]:
        """Return a source's own version, and the URL that names it if it follows one.

        Raises InputError if --locked forbids asking that URL, or DownloadError.
        """
        keys = keys_for(request.recipe.sources[name], version, None)
        if not keys.follow or name in request.source_versions:
            return request.source_versions.get(name) or keys.version or version, None
        url = followed_url(keys, version)
        known = self.lock.source(request.recipe.name, version, name)
        if known and known.follows == url and not self.update:
            return known.version, url
        self.require_unlocked(_label(request, version, name), request.place)
        return discovery.versions_at(url, self.client)[-1], url

    def warn_of_overrides(self, request: Request, version: str) -> None:
        """Warn of each source that the project file holds below the version that the recipe would take."""
        for name in request.source_versions.keys() & sources_for(request.recipe, version).keys():
            keys, held = keys_for(request.recipe.sources[name], version, None), request.source_versions[name]
            start = f"{request.place.at('sources', name)}: {_label(request, version, name)} is held at {held}"
            usual = keys.version
            try:
                if keys.follow:
                    usual = discovery.versions_at(followed_url(keys, version), self.client)[-1]
            except DownloadError as error:
                self.progress.note(f"not checked: {start}, which may be behind: {error.cause}")
            if usual and versions.sort_key(usual) > versions.sort_key(held):
                self.warn_once(
                    f"{start}, but would be {usual}\n  hint: unless that is meant, remove it from `sources`"
                )

    def _missing_download(self, request: Request, version: str) -> str | None:
        """Return a download that upstream lacks, among those that come with this version of the extension."""
        for name, source in sources_for(request.recipe, version).items():
            for arch in request.architectures:
                keys = keys_for(source, version, arch)
                if not keys.kind or keys.version or keys.follow or name in request.source_versions:
                    continue
                location = locate(source, version, version, arch)
                if KINDS[location.kind].is_missing(location, self):
                    return self.client.shown(location.address)
        return None

    def _lock_extension(self, request: Request, version: str) -> Lock:
        """Return the lock entries of one request."""
        names = list(sources_for(request.recipe, version))
        results = parallel(lambda name: self._lock_source(request, version, name), names)
        if self.update:
            self.warn_of_overrides(request, version)
        locked = {name: result for name, result in zip(names, results, strict=True) if result}
        requests = {request.version: version} if is_series(request) else {}
        extension = LockedExtension(requests=requests, versions={version: locked} if locked else {})
        return Lock(extensions={request.recipe.name: extension} if locked or requests else {})

    def _lock_source(self, request: Request, version: str, name: str) -> LockedSource | None:
        """Return a source's lock entry, or None if there is nothing to record on any architecture."""
        label = _label(request, version, name)
        known = self.lock.source(request.recipe.name, version, name)
        own_version, follows = self.source_version(request, version, name)
        # Only a source with a version of its own can move under the extension's.
        revision = None
        if follows or own_version != version:
            has_moved = known is not None and known.version != own_version
            revision = _revision_to_record(known, request, has_moved=has_moved)
        if known and known.version != own_version:
            self.require_unlocked(f"{label} at {own_version}", request.place)
            self._warn_of_revision(f"{label} moves from {known.version} to {own_version}", known, request)
            known = None
        locations = _locations(request, version, name, own_version)
        if not locations and not follows:
            return None
        pins = parallel(lambda location: self._pin(location, known, request, label), locations)
        downloads = {location.architecture: pin for location, pin in zip(locations, pins, strict=True)}
        entry = LockedSource.of(own_version, follows, downloads)
        if entry.packages:  # which move under the extension's version too
            moves = package_changes(name, known, entry) if known else []
            if known and moves:
                self._warn_of_revision(f"{label} changes: {abridged(map(str, moves), 5)}", known, request)
            revision = _revision_to_record(known, request, has_moved=bool(moves))
        return msgspec.structs.replace(entry, revision=revision)

    def _pin(self, location: Location, known: LockedSource | None, request: Request, label: str) -> Downloads:
        """Return a source's downloads for one architecture: the locked ones if they match, else new ones."""
        kind, arch = KINDS[location.kind], location.architecture
        subject = f"{label} for {arch}"
        upstream = replace(self, extension=request.recipe.name, subject=subject, wanted_at=request.place)
        before = known.downloads_for(arch) if known else ()
        if kind.matches(location, before):
            return kind.confirm(location, before, upstream)
        self.require_unlocked(subject, request.place)
        found = kind.pin(location, upstream)
        if known and before and not found[0].package and before[0].digest != found[0].digest:
            self._warn_of_revision(f"{label} has a new URL and other bytes for {arch}", known, request)
        return found

    def _warn_of_revision(self, change: str, known: LockedSource, request: Request) -> None:
        if known.next_revision(request.revision):
            self.progress.warn(f"{change}; if this version is published, raise `revision`")
        else:
            self.progress.note(f"{change}; revision {request.revision} covers that, unless it is published")


def _locations(request: Request, version: str, name: str, own_version: str) -> list[Location]:
    """Return where a source lies for each architecture on which it is locked.

    Raises InputError if the project file gives packages a version.
    """
    recipe, locations = request.recipe, []
    for arch in request.architectures:
        location = locate(recipe.sources[name], own_version, version, arch)
        if location.keys.apt and own_version != version:
            cause = f"the source '{name}' names packages, whose versions only the lock can pin"
            raise InputError(cause, place=request.place.at("sources", name), remedy="remove this version")
        if KINDS[location.kind].needs_lock:
            context = {"host_libraries": recipe.host_libraries, "names_version": name == recipe.versioned_by}
            locations.append(msgspec.structs.replace(location, **context))
    return locations


def _revision_to_record(known: LockedSource | None, request: Request, *, has_moved: bool) -> int | None:
    """Return the highest revision that may be built with this version of a source, if that can be told."""
    if known is None:
        return request.revision
    if has_moved:  # the user is told to raise it, and may do so without locking again
        return known.next_revision(request.revision) or request.revision
    return None if known.revision is None else max(known.revision, request.revision)


def followed_url(keys: SourceKeys, version: str) -> str:
    """Return the URL that names a source's version. Raises InputError if it is not an HTTP URL."""
    return fill_url(keys.follow or "", placeholder_values(version, version, None), keys.place.at("follow"))


def _label(request: Request, version: str, source: str) -> str:
    return f"{request.recipe.name} {version}, source '{source}'"


def _require_one_choice(request: Request, version: str, ours: Lock, merged: Lock) -> None:
    """Raise InputError if one version of an extension is wanted with two versions of a source."""
    for name in request.recipe.sources:
        mine, kept = (lock.source(request.recipe.name, version, name) for lock in (ours, merged))
        if mine and kept and mine.version != kept.version:
            raise InputError(
                f"{request.recipe.name} {version} is wanted twice, with the source '{name}' "
                f"at {mine.version} and at {kept.version}",
                place=request.place,
                remedy="give every entry of one version the same `sources`",
            )


def is_series(request: Request) -> bool:
    """Return whether a request names a series. Without a list of versions, `1.30` can only be a version."""
    return request.recipe.finds_versions and (
        request.version == LATEST or versions.is_partial(request.version)
    )
