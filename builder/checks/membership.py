"""Checks a whole set of images, without holding each against every other."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from sysextctl.base.versions import minor_of
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.run import check_membership
from sysextctl.builder.checks.sets import names_of_concern
from sysextctl.builder.checks.subject import Subject
from sysextctl.hosts.host import HostFor


def check_members(subjects: Sequence[Subject], host_for: HostFor, *, whole: bool) -> Iterator[list[Finding]]:
    """Yield what `check_membership` finds for each subject, in order.

    Images that its rules cannot tell apart are checked once, and only against those that can concern them.
    """
    contested = _contested_paths(subjects)
    stances = [_stance(subject, contested) for subject in subjects]
    by_name: dict[str, list[int]] = defaultdict(list)
    by_path: dict[str, list[int]] = defaultdict(list)
    replacing: list[int] = []  # these decide which of the host's own extensions remain
    seen: set[Hashable] = set()
    for number, (subject, stance) in enumerate(zip(subjects, stances, strict=True)):
        by_name[subject.name].append(number)
        if stance not in seen:
            seen.add(stance)
            for path in contested.intersection(subject.tree):
                by_path[path].append(number)
            if subject.replaces:
                replacing.append(number)

    findings: dict[Hashable, list[Finding]] = {}
    for subject, stance in zip(subjects, stances, strict=True):
        key = stance, tuple(subject.requires), subject.version and minor_of(subject.version)
        if key not in findings:
            numbers = set(replacing)
            numbers.update(*(by_name[name] for name in names_of_concern(subject)))
            numbers.update(*(by_path[path] for path in contested.intersection(subject.tree)))
            peers = [subjects[number] for number in sorted(numbers)]
            findings[key] = check_membership(subject, host_for(subject.architecture), peers, whole=whole)
        yield findings[key]


def _contested_paths(subjects: Sequence[Subject]) -> set[str]:
    """Return the paths that several extensions have, unless all have a folder there."""
    owners: dict[str, set[str]] = defaultdict(set)
    not_folders = set()
    for subject in subjects:
        for entry in subject.tree.values():
            owners[entry.path].add(subject.name)
            if entry.kind != "directory":
                not_folders.add(entry.path)
    return {path for path in not_folders if len(owners[path]) > 1}


def _stance(subject: Subject, contested: set[str]) -> Hashable:
    """Return all of an image, apart from its version, that can matter to another."""
    claims = tuple(
        (entry.path, entry.kind, entry.target) for entry in subject.tree.values() if entry.path in contested
    )
    return subject.name, subject.architecture, tuple(subject.replaces), tuple(subject.waive.items()), claims
