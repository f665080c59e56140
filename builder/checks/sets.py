"""Checks whether an image can share a node with the others."""

from collections.abc import Iterator

from sysextctl.base import versions
from sysextctl.base.errors import abridged
from sysextctl.base.fields import split_requirement
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import Node, Subject
from sysextctl.hosts.requirements import unmet_requirements, versions_of
from sysextctl.image.tree import Entry, Tree

# For each Kubernetes minor, the first recommended release of each containerd minor; the first entry also
# stands for all later minors. From RELEASES.md in github.com/containerd/containerd, August 2026.
RECOMMENDED_CONTAINERD = {
    "1.30": ("2.1.0", "2.0.0", "1.7.13", "1.6.28"),
    "1.31": ("2.1.0", "2.0.0", "1.7.20", "1.6.34"),
    "1.32": ("2.1.0", "2.0.1", "1.7.24", "1.6.36"),
    "1.33": ("2.1.0", "2.0.4", "1.7.24", "1.6.36"),
    "1.34": ("2.1.3", "2.0.6", "1.7.28", "1.6.39"),
    "1.35": ("2.2.0", "2.1.5", "1.7.28"),
    "1.36": ("2.3.0", "2.2.0"),
}


def check_set(node: Node, whole: bool) -> Iterator[Finding]:
    """Yield a finding for each conflict with a peer, and for each requirement that is not met.

    `whole` says that the node gets no extensions but these and the host's own.
    """
    for peer in node.peers:
        if peer.name in node.subject.replaces:
            yield rules.REPLACES.broken("", f"replaces {peer.name}, which is in the same set")
        # The other side reports it if it replaces this one, and its waiver settles a conflict for both.
        elif node.subject.name not in peer.replaces and (
            rules.PATH_CONFLICT.id not in peer.waive or rules.PATH_CONFLICT.id in node.subject.waive
        ):
            for path in _shared_paths(node, peer.tree):
                yield rules.PATH_CONFLICT.broken(path, f"is in {peer.name} too")
    yield from _requirements(node, whole)
    if node.subject.name == "kubernetes":
        yield from _containerd_support(node, whole)


def names_of_concern(subject: Subject) -> set[str]:
    """Return the extensions whose mere presence or version matters to `check_set`."""
    names = {*subject.replaces, *(split_requirement(requirement)[0] for requirement in subject.requires)}
    return names | {"containerd"} if subject.name == "kubernetes" else names


def check_builtins(node: Node) -> Iterator[Finding]:
    """Yield a finding for each of the host's own extensions that has paths of the image too."""
    for builtin in node.builtins:
        if builtin.name != node.subject.name and (paths := _shared_paths(node, builtin.tree)):
            yield rules.BUILTIN_CONFLICT.broken(
                "", f"the host's {builtin.name} also has {abridged(paths, 3)}"
            )


def _shared_paths(node: Node, other: Tree) -> list[str]:
    shared = (entry for entry in node.entries if entry.path in other)
    return [entry.path for entry in shared if not _agree(entry, other[entry.path])]


def _agree(one: Entry, other: Entry) -> bool:
    """Return whether it makes no difference which of two entries wins."""
    return one.kind == other.kind and one.kind in ("directory", "link") and one.target == other.target


def _requirements(node: Node, whole: bool) -> Iterator[Finding]:
    for unmet in unmet_requirements(node.subject, node.peers, node.builtins, whole=whole):
        yield (rules.REQUIRES.broken if unmet.certain else rules.REQUIRES.unchecked)("", unmet.message)


def _containerd_support(node: Node, whole: bool) -> Iterator[Finding]:
    rule, version = rules.CONTAINERD_SUPPORT, node.subject.version
    found, builtin = versions_of("containerd", node.peers, node.builtins)
    if not found:
        return
    minor = versions.minor_of(version) if version else "of an unknown version"
    if minor not in RECOMMENDED_CONTAINERD or not all(found):
        yield rule.unchecked("", f"no support table covers Kubernetes {minor} with this containerd")
        return
    firsts = RECOMMENDED_CONTAINERD[minor]
    ranges = [f">={firsts[0]}", *(f">={first}, {versions.minor_of(first)}" for first in firsts[1:])]
    if not any(versions.in_range(each, fitting) for each in found for fitting in ranges):
        pair = f"Kubernetes {minor} with {'the built-in ' if builtin else ''}containerd {abridged(found)}"
        advice = f"is outside upstream's table, which has {'+, '.join(firsts)}+"
        if builtin and not whole:
            yield rule.unchecked("", f"no containerd image was given; {pair} {advice}")
        else:
            yield rule.broken("", f"{pair} {advice}")
