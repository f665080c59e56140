"""Describes what differs between two locks, in the terms of a reviewer. It does no I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sysextctl.base.versions import minor_of, sort_key
from sysextctl.builder.lock import Lock, LockedExtension, LockedSource, component_name, source_of
from sysextctl.builder.plan.model import Plan


@dataclass(frozen=True)
class ComponentChange:
    """Says how one source changed. None stands for an absent source, and equal versions mean other bytes."""

    source: str
    """Its name, or `SOURCE/PACKAGE` for a package of an `apt` source."""
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            return f"{self.source} {self.after} added" if self.after else f"{self.source} removed"
        if self.before == self.after:
            return f"{self.source} {self.after} has other bytes"
        return f"{self.source} {self.before} -> {self.after}"


@dataclass(frozen=True)
class Change:
    """Says that a version of an extension came (no `before`), went (no `after`), moved or changed within."""

    extension: str
    before: str | None
    after: str | None
    components: tuple[ComponentChange, ...] = ()
    next_revision: int | None = None
    """What `revision` must rise to, if the content changes under one version and it has not risen yet."""


def compare(old: Lock, new: Lock, plans: Sequence[Plan], *, whole: bool) -> list[Change]:
    """Return the changes from `old` to `new`, which is the lock that `plans` use.

    Unless `new` is for the `whole` project, what it lacks does not count as removed.
    """
    revisions = {(plan.name, plan.version): plan.revision for plan in plans}
    changes = []
    for name in sorted(new.extensions.keys() | (old.extensions.keys() if whole else set())):
        was, now = (lock.extensions.get(name, LockedExtension()) for lock in (old, new))
        earlier = set(_versions(was))
        gone = earlier - set(_versions(now))
        for version in _versions(now):
            origins = _moved_from(version, was, now)
            if version in earlier:
                origins.append(version)
            origins = origins or _given_up_for(version, gone)
            gone -= set(origins)
            if not origins:
                changes.append(Change(name, None, version))
            for before in origins:
                sources = was.versions.get(before, {}), now.versions.get(version, {})
                components = tuple(_components(*sources, before, version, whole))
                if before != version:
                    changes.append(Change(name, before, version, components))
                elif components:
                    revision = next_revision(components, sources[0], revisions[name, version])
                    changes.append(Change(name, before, version, components, revision))
        changes += [Change(name, version, None) for version in sorted(gone, key=sort_key) if whole]
    return changes


def next_revision(
    components: Sequence[ComponentChange], locked: Mapping[str, LockedSource], revision: int
) -> int | None:
    """Return what `revision` must rise to for these changes to the locked sources, or None if it need not."""
    for change in components:
        source = source_of(change.source)
        if source not in locked or locked[source].next_revision(revision):
            return revision + 1
    return None


def package_changes(source: str, old: LockedSource, new: LockedSource) -> list[ComponentChange]:
    """Return how a source's packages differ, on the architectures that both entries have."""
    changes = []
    for arch in new.by_architecture():
        was, now = ({each.package: each for each in entry.downloads_for(arch)} for entry in (old, new))
        for package in {**now, **was} if was else ():
            before, after = was.get(package), now.get(package)
            if not before or not after or before.digest != after.digest:
                versions = (each.version or old.version if each else None for each in (before, after))
                changes.append(ComponentChange(component_name(source, package), *versions))
    return list(dict.fromkeys(changes))


def _versions(extension: LockedExtension) -> list[str]:
    return sorted({*extension.versions, *extension.requests.values()}, key=sort_key)


def _moved_from(version: str, was: LockedExtension, now: LockedExtension) -> list[str]:
    """Return the other versions that the requests for this one stood for."""
    asked = {was.requests.get(request, version) for request, to in now.requests.items() if to == version}
    return sorted(asked - {version}, key=sort_key)


def _given_up_for(version: str, gone: set[str]) -> list[str]:
    """Return the newest version of this minor that is no longer wanted, if there is one."""
    return sorted((other for other in gone if minor_of(other) == minor_of(version)), key=sort_key)[-1:]


def _components(
    was: Mapping[str, LockedSource], now: Mapping[str, LockedSource], before: str, after: str, whole: bool
) -> Iterator[ComponentChange]:
    for name in sorted(now.keys() | (was.keys() if whole else set())):
        old, new = was.get(name), now.get(name)
        if not old or not new:
            yield ComponentChange(name, old.version if old else None, new.version if new else None)
        elif old.version != new.version:
            if (old.version, new.version) != (before, after):  # else it just moves with the extension
                yield ComponentChange(name, old.version, new.version)
        elif old.packages or new.packages:
            yield from package_changes(name, old, new)
        elif any(d.digest != old.downloads.get(arch, d).digest for arch, d in new.downloads.items()):
            yield ComponentChange(name, old.version, new.version)
