"""Asks upstream which versions exist, and what the lock could move to."""

from dataclasses import dataclass

from sysextctl.base import versions
from sysextctl.base.errors import DownloadError, InputError, abridged
from sysextctl.base.spec import Spec
from sysextctl.builder.lock import LockedExtension
from sysextctl.builder.recipe.model import Recipe
from sysextctl.builder.recipe.request import LATEST, Request, sources_for
from sysextctl.builder.resolve.changes import ComponentChange, next_revision
from sysextctl.builder.resolve.discovery import hyphens_remedy, offered
from sysextctl.builder.resolve.resolver import Resolver, is_series
from sysextctl.net.web import Client
from sysextctl.workspace.workspace import Workspace

_EARLIER_MINORS = 3  # listed where upstream must be asked minor by minor


@dataclass(frozen=True)
class UpstreamVersion:
    """Describes one version that upstream offers."""

    version: str
    prerelease: bool
    supported: bool
    """Whether it is within the recipe's `supports`."""
    locked: bool


@dataclass(frozen=True)
class UpdateStatus:
    """Says how one wanted version stands against upstream."""

    extension: str
    wanted: str
    """As it was asked for: a version, a series such as 1.36, or `latest`."""
    current: str | None
    """None for a series that is not locked yet."""
    update_to: str
    """What `lock --update` would choose."""
    newest_patch: str | None
    """Of that minor. None, as is `newest`, if the recipe does not say where versions are listed."""
    newest: str | None
    components: tuple[ComponentChange, ...]
    """Sources and packages that would move although the version stays."""
    next_revision: int | None
    """What `revision` must rise to for those, unless it has risen since they were locked."""

    @property
    def is_behind(self) -> bool:
        """Whether its minor has something newer. A newer minor does not count."""
        return bool(self.components) or self.current != (self.newest_patch or self.update_to)


Currency = UpdateStatus
"""An older name, which stays exported."""


def upstream_versions(workspace: Workspace, spec: Spec, *, prereleases: bool) -> list[UpstreamVersion]:
    """Return the versions that upstream offers for a spec. Raises InputError or DownloadError."""
    recipe, series = workspace.catalog.load(spec.name), spec.version
    entry = workspace.lock.extensions.get(recipe.name, LockedExtension())
    locked = {*entry.versions, *entry.requests.values()}
    if recipe.versioned_by:
        fitting = _packaged_versions(workspace, recipe, spec)
        return [
            UpstreamVersion(v, False, versions.in_range(v, recipe.supports), v in locked) for v in fitting
        ]
    if not (where := recipe.versions):
        raise InputError(
            f"the recipe for {recipe.name} does not say where its versions are listed",
            place=recipe.place,
            remedy="add `versions:` with one of `github`, `oci` and `text`",
        )
    client = workspace.cache.client
    found = _of_minor(recipe, client, series) if series else offered(recipe, client)
    if where.minor_text and not series and (newest := versions.newest(found, "", where.hyphens)):
        major, minor = (*versions.release_numbers(newest), 0)[:2]
        for earlier in range(max(0, minor - _EARLIER_MINORS), minor):
            found |= _of_minor(recipe, client, f"{major}.{earlier}")
    listed = [
        UpstreamVersion(v, found[v], versions.in_range(v, recipe.supports), v in locked)
        for v in sorted(found, key=lambda version: versions.sort_key(version, where.hyphens), reverse=True)
        if versions.in_range(v, series) and (prereleases or not found[v])
    ]
    if not listed:
        raise DownloadError(
            f"upstream lists no release of {recipe.name} {series or ''}".rstrip(),
            place=where.place,
            remedy=hyphens_remedy(recipe, found, series)
            or "try --prereleases; if tags have more than a v before the version, set `tagPrefix`",
        )
    return listed


def _packaged_versions(workspace: Workspace, recipe: Recipe, spec: Spec) -> list[str]:
    served = [arch for arch in workspace.architectures if arch in recipe.architectures]
    packaged = workspace.resolver().package_versions(recipe, served or recipe.architectures)
    if not (fitting := [version for version in packaged if versions.in_range(version, spec.version)]):
        raise DownloadError(f"the archive has no {spec}; it has {abridged(packaged)}", place=recipe.place)
    return fitting


def update_status(request: Request, resolver: Resolver) -> UpdateStatus:
    """Ask upstream what a request could move to. Raises InputError or DownloadError."""
    recipe = request.recipe
    current = resolver.lock.resolved(recipe.name, request.version) if is_series(request) else request.version
    target = resolver.version(request)
    patch = newest = None
    if recipe.versions:
        minor = versions.minor_of(target)
        found = offered(recipe, resolver.client) | _of_minor(recipe, resolver.client, minor)
        releases = [version for version, early in found.items() if not early]
        patch = resolver.newest_served(request, releases, minor, at_least=target) or target
        newest = resolver.newest_served(request, releases, "", at_least=patch) or patch
    elif recipe.versioned_by:
        packaged = [target, *resolver.package_versions(recipe, request.architectures)]
        patch, newest = versions.newest(packaged, versions.minor_of(target)), versions.newest(packaged)
        if request.version == LATEST:  # an epoch may have put a lower number first
            patch = newest = target
    resolver.warn_of_overrides(request, target)
    locked = resolver.lock.extensions.get(recipe.name, LockedExtension()).versions.get(target, {})
    components = []
    for name in sources_for(recipe, target) if target == current else ():
        if known := locked.get(name):
            now, _ = resolver.source_version(request, target, name)
            if now != known.version:
                components.append(ComponentChange(name, known.version, now))
            components += resolver.newer_packages(request, target, name)
    revision = next_revision(components, locked, request.revision)
    return UpdateStatus(
        recipe.name, request.version, current, target, patch, newest, tuple(components), revision
    )


def _of_minor(recipe: Recipe, client: Client, series: str) -> dict[str, bool]:
    """Return the versions of one minor, each with whether it is a pre-release."""
    try:
        return offered(recipe, client, versions.minor_of(series))
    except DownloadError as error:
        if error.status == 404 and recipe.versions and recipe.versions.minor_text:
            return {}  # a minor gets its marker with its first release
        raise
