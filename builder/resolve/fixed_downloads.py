"""Notices one download that is given out as two versions of a source, as when its address is fixed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace

from sysextctl.base import versions
from sysextctl.base.errors import abridged
from sysextctl.builder.lock import Download, Lock, LockedSource
from sysextctl.builder.plan.model import Plan, SourcePlan
from sysextctl.builder.recipe.request import keys_for
from sysextctl.builder.sources.kinds import pinned_origin

_Origin = tuple[str, str, str]  # the extension, the source, and what decides the download's bytes


def with_first_versions(entries: Lock, earlier: Lock, plans: Sequence[Plan]) -> Lock:
    """Return the entries, each with the other version for which its download was first locked, if any.

    So the lock still knows it after that version has been dropped.
    """
    first = {origin: source.first_locked_as or source.version for origin, source in _origins(earlier)}
    marked: dict[tuple[str, str, str], str] = {}
    for plan, source, download in _unversioned(plans):
        origin, key = (
            (plan.name, source.name, pinned_origin(download)),
            (plan.name, plan.version, source.name),
        )
        known = earlier.source(*key)
        if known and origin[2] in map(pinned_origin, known.downloads.values()):
            version = known.first_locked_as
        else:
            version = first.get(origin)
        if version and version != source.version:
            marked[key] = version
    if not marked:
        return entries
    return entries.with_sources(
        {
            key: replace(entry, first_locked_as=version)
            for key, version in marked.items()
            if (entry := entries.source(*key))
        }
    )


def warnings(entries: Lock, earlier: Lock, plans: Sequence[Plan]) -> Iterator[str]:
    """Yield a warning for each of the plans' downloads that also stands for another version."""
    called: dict[_Origin, set[str]] = defaultdict(set)
    for origin, locked in _origins(earlier):
        called[origin].add(locked.version)
    for origin, locked in _origins(entries):
        called[origin] |= {locked.version, locked.first_locked_as or locked.version}
    for plan, source, download in _unversioned(plans):
        if (default := plan.recipe.version) and _names(download, default):
            called[plan.name, source.name, pinned_origin(download)].add(default)
    for plan in plans:
        for source in plan.sources:
            for download in _files(source):
                names = called.pop((plan.name, source.name, pinned_origin(download)), ())
                if len(names) > 1:
                    listed = abridged(sorted(names, key=versions.sort_key), 5)
                    yield (
                        f"{source.place}: versions {listed} of the source '{source.name}' are one and "
                        f"the same download, {download.url}\n"
                        "  hint: put ${{version}} in its address and pin each version apart, or give "
                        "the source a `version` of its own"
                    )


def _files(source: SourcePlan) -> list[Download]:
    """Return a source's downloads, but no packages: one library serves many versions of a program."""
    return [download for download in source.pinned.downloads if not download.package]


def _origins(lock: Lock) -> Iterator[tuple[_Origin, LockedSource]]:
    for name, version, source, _, download in lock.downloads():
        yield (name, source, pinned_origin(download)), lock.extensions[name].versions[version][source]


def _unversioned(plans: Sequence[Plan]) -> Iterator[tuple[Plan, SourcePlan, Download]]:
    """Yield each download that takes its version from the extension, although its address lacks that."""
    for plan in plans:
        for source in plan.sources:
            for download in _files(source):
                if source.version != plan.version or _names(download, source.version):
                    continue
                keys = keys_for(plan.recipe.sources[source.name], plan.version, None)
                if not keys.version and not keys.follow:
                    yield plan, source, download


def _names(download: Download, version: str) -> bool:
    """Return whether a version is part of the address. The host is left out, as it may be numbers too."""
    address = urlsplit(download.url)
    return version in address.path or version in address.query
