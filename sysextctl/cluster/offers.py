"""Decides which pools, Kubernetes versions and architectures a ClusterClass offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sysextctl.base import versions
from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.cluster.gotemplate import Case
from sysextctl.cluster.nodes import KUBERNETES, Fleet, Nodes
from sysextctl.cluster.splice import has_variable
from sysextctl.node.plan import Choice, Role

ANY_VERSION = "any"


@dataclass(frozen=True)
class PoolOffer:
    """Lists the versions and architectures that one pool's machines may run, or those in no pool."""

    nodes: Nodes
    cases: Mapping[Case, str | None]
    """The Kubernetes version to plan each case with, as it was written: it may imply a revision."""

    @property
    def pool(self) -> str | None:
        return self.nodes.options.pool


@dataclass(frozen=True)
class Offer:
    """Lists what a class lets its clusters run. The first pool of each role is the default."""

    fleet: Fleet
    by_role: Mapping[Role, Sequence[PoolOffer]]

    @property
    def pools(self) -> list[PoolOffer]:
        return [pool for pools in self.by_role.values() for pool in pools]

    @property
    def architectures(self) -> list[Arch]:
        return list(dict.fromkeys(case.arch for pool in self.pools for case in pool.cases))


def find_offer(fleet: Fleet, architectures: Sequence[Arch], asked: Sequence[str]) -> Offer:
    """Return what a class is to offer: each pool of these architectures, with the versions in `asked`.

    The default is every built release of a pool's minors, since workers still run the old one during an
    upgrade. Raises InputError for a version that is a variable or is not built.
    """
    by_role: dict[Role, list[PoolOffer]] = {}
    for role in ("controller", "worker"):
        chosen = [fleet.pools[pool] for pool in fleet.of_role(role, architectures)]
        chosen = chosen or [fleet.nodes_for(f"each {role}", role, None)]
        by_role[role] = [_pool_offer(nodes, architectures, asked) for nodes in chosen]
    # All groups of a cluster have its one version, except during an upgrade.
    of_control_planes = {case.version for pool in by_role["controller"] for case in pool.cases}
    for pool in by_role["worker"]:
        own = {case.version for case in pool.cases}
        if pool.pool and ANY_VERSION not in own | of_control_planes and own.isdisjoint(of_control_planes):
            fleet.progress.warn(
                f"no control plane has the version of the pool {pool.pool}, so no new cluster can use it\n"
                f"  hint: leave {KUBERNETES} out of the pools' `versions`; in a class, a cluster chooses it"
            )
    return Offer(fleet, by_role)


def _pool_offer(nodes: Nodes, architectures: Sequence[Arch], asked: Sequence[str]) -> PoolOffer:
    architectures = [nodes.architecture] if nodes.architecture else architectures
    if not nodes.has_kubernetes:
        return PoolOffer(nodes, {Case(ANY_VERSION, arch): None for arch in architectures})
    asked = asked or ([nodes.asked_version] if nodes.asked_version and not nodes.pool_version else [])
    cases: dict[Case, str | None] = {}
    for arch in architectures:
        cases |= _cases_for(nodes, arch, asked)
    if not cases:
        nodes.resolve(architectures, None)  # says why
    to_whom = f" the pool {nodes.options.pool}" if nodes.options.pool else ""
    nodes.progress.note(f"the class offers{to_whom} {', '.join(map(str, cases))}")
    return PoolOffer(nodes, cases)


def _cases_for(nodes: Nodes, arch: Arch, asked: Sequence[str]) -> dict[Case, str | None]:
    """Return the cases of one architecture, each with the version to plan it with."""
    # The project's entries are only passed on. The planner decides which image each means.
    listed = [e.version for e in nodes.project.wanted(KUBERNETES) if arch in (e.architectures or Arch)]
    cases: dict[Case, str | None] = {}
    for version in asked or listed:
        if version and has_variable(version):
            cause = "a class takes the Kubernetes version from each cluster, not from a variable"
            raise InputError(cause, remedy="list versions with --kubernetes, or leave it out")
        choice = nodes.plan([arch], version).choice(KUBERNETES)
        if choice is None:
            continue
        if not asked or versions.is_partial(versions.parse_version(version or "")):
            for release in _releases_of_minor(choice, arch):
                cases.setdefault(Case(f"v{release}", arch), f"v{release}")
        cases[Case(f"v{choice.version}", arch)] = version
    return cases


def _releases_of_minor(choice: Choice, arch: Arch) -> list[str]:
    """Return the chosen version and the other built releases of its minor, oldest first."""
    minor = versions.minor_of(choice.version)
    built = {image.version for image in choice.index.images if image.offered and image.architecture is arch}
    releases = {release for release in built if versions.minor_of(release) == minor}
    return sorted(releases | {choice.version}, key=versions.sort_key)
