"""Asks the node model for the config of each role, architecture and Kubernetes version in a cluster."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sysextctl.base import versions
from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place, abridged
from sysextctl.base.progress import Progress
from sysextctl.cluster import machines, pitfalls, sizes
from sysextctl.cluster.findings import Finding, Findings
from sysextctl.cluster.merge import merge_config
from sysextctl.cluster.splice import has_variable
from sysextctl.cluster.template import Bootstrap
from sysextctl.node.assemble import assemble
from sysextctl.node.model import Dropin, NodeConfig, Unit
from sysextctl.node.plan import NodeOptions, NodePlan, Role
from sysextctl.node.writers.clc import clc_document
from sysextctl.project.model import Project
from sysextctl.project.pools import Pool

KUBERNETES = "kubernetes"
VERSION_VARIABLE = "${KUBERNETES_VERSION}"

Planner = Callable[[NodeOptions, Sequence[Arch]], NodePlan]


class Once(Progress):
    """Passes each message on only once, since the many configs of one project would each repeat it."""

    def __init__(self, listener: Progress) -> None:
        self._listener = listener
        self._said: set[str] = set()

    def note(self, message: str) -> None:
        """Pass on a note, unless it was given before."""
        self._say(self._listener.note, message)

    def warn(self, message: str) -> None:
        """Pass on a warning, unless it was given before."""
        self._say(self._listener.warn, message)

    def _say(self, say: Callable[[str], None], message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)


@dataclass(frozen=True)
class Wanted:
    """Says which images the nodes of one bootstrap object need."""

    architectures: tuple[Arch, ...]
    version: str | None = None
    """Of Kubernetes: a version, a clusterctl variable, or None for the project's."""
    must_equal: str | None = None
    """A variable that gives the machines their version, while hashes fix that of the images."""


class Nodes:
    """Plans and writes the configs of one pool's nodes, or of those in no pool. Each plan is made once."""

    def __init__(
        self,
        project: Project,
        options: NodeOptions,
        planner: Planner,
        findings: Findings,
        progress: Progress,
        pool: Pool | None = None,
    ) -> None:
        self.project, self.options, self.findings, self.progress = project, options, findings, progress
        self._planner = planner
        self._plans: dict[tuple[object, ...], NodePlan] = {}
        self._documents: dict[tuple[Role, Wanted], dict[str, Any]] = {}
        self._edited: dict[tuple[bool, Wanted], dict[str, str]] = {}
        self._tokens: dict[str, str] = {}
        named = options.specs()
        self._names = tuple(named)
        self._asked = {name: spec.label or "" for name, spec in options.versioned().items()}
        self.has_kubernetes = KUBERNETES in (named or project.extensions)
        self.architecture = pool.architecture if pool else None
        self.pool_version = pool.versions.get(KUBERNETES) if pool and KUBERNETES not in self._asked else None
        self.asked_version = self._asked.get(KUBERNETES) or self.pool_version

    def require_kubernetes(self) -> None:
        """Raise InputError unless the nodes get the kubernetes extension."""
        if not self.has_kubernetes:
            whom = f"the pool {self.options.pool}" if self.options.pool else "the nodes"
            raise InputError(
                f"vanilla Flatcar has no kubeadm, and {whom} would get no kubernetes extension",
                place=self.project.place.at("extensions"),
                remedy='add `kubernetes: "1.36"` to the extensions, and build it',
            )

    def plan(self, architectures: Sequence[Arch], version: str | None) -> NodePlan:
        """Return the plan for nodes with this Kubernetes version, or with the project's for None.

        Raises InputError if the version is malformed or its images are not built.
        """
        key = (*architectures, version)
        if key not in self._plans:
            asked = self._asked | ({KUBERNETES: version} if version and self.has_kubernetes else {})
            hidden = {name: self._token(text) for name, text in asked.items()}
            options = replace(self.options, extensions=self._names, versions=hidden)
            self._plans[key] = self._planner(options, architectures)
        return self._plans[key]

    def resolve(self, architectures: Sequence[Arch], version: str | None) -> str:
        """Return the exact Kubernetes version that such nodes get, with its v.

        Raises InputError if they get none.
        """
        choice = self.plan(architectures, version).choice(KUBERNETES)
        if choice is None:
            raise InputError(
                f"{KUBERNETES} is not for {architectures[0]}",
                place=self.project.place.at("extensions", KUBERNETES),
                remedy="choose another architecture with --arch",
            )
        return f"v{choice.version}"

    def additional_config(self, bootstrap: Bootstrap, wanted: Wanted, provider: str = "") -> str:
        """Return the bootstrap object's own additionalConfig, with the node's config added.

        `provider` is the cloud to assume if its machines are unknown. What would not boot is added to
        `findings`. Raises InputError if no config can be made.
        """
        names = [choice.name for choice in self.plan(wanted.architectures, wanted.version).choices]
        edited = self._edited.setdefault((bootstrap.is_controller, wanted), {})
        merged = merge_config(bootstrap, self._document(bootstrap, wanted), names, self.findings, edited)
        for note in merged.notes:
            self.progress.note(note)
        text = merged.text
        for variable, token in self._tokens.items():
            text = text.replace(token, variable)
        self.findings.add(sizes.check_config_size(text, bootstrap, provider))
        return text

    def _document(self, bootstrap: Bootstrap, wanted: Wanted) -> dict[str, Any]:
        """Return the Container Linux Config of such nodes, which is assembled only once."""
        role = bootstrap.role
        if (role, wanted) not in self._documents:
            plan = replace(self.plan(wanted.architectures, wanted.version), role=role)
            extra = []
            if wanted.must_equal:
                pinned = self.resolve(wanted.architectures, wanted.version)
                extra.append(_version_check(self._token(wanted.must_equal), pinned, bootstrap.place()))
            config = assemble(plan, extra=extra, partial=True, progress=self.progress)
            self._documents[role, wanted] = clc_document(config)
        return self._documents[role, wanted]

    def _token(self, version: str) -> str:
        """Return a version as it is, or a random token for a variable, which would otherwise be escaped."""
        if not has_variable(version):
            versions.parse_version(version)
            return version
        return self._tokens.setdefault(version, f"@@{os.urandom(12).hex()}@@")


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """Holds the nodes of each pool, from which a template's groups of machines are given theirs."""

    pools: Mapping[str, Nodes]
    outside: Nodes
    """The nodes that are in no pool, which in a project without pools are all."""
    default: str | None
    """The pool that the user named for groups of its role that have no other."""
    findings: Findings
    progress: Progress

    @property
    def has_kubernetes(self) -> bool:
        return any(nodes.has_kubernetes for nodes in (self.outside, *self.pools.values()))

    def of_role(self, role: Role, architectures: Sequence[Arch] = tuple(Arch)) -> list[str]:
        """Return the pools of a role that run on any of the architectures, with the default first."""
        names = [
            name
            for name, nodes in self.pools.items()
            if nodes.options.role == role and nodes.architecture in (None, *architectures)
        ]
        return sorted(names, key=lambda name: name != self.default)

    def default_pool(self, role: Role) -> str | None:
        """Return the pool of a group that names none: the default, or the only one for control planes.

        Raises InputError if a control plane could have several.
        """
        names = self.of_role(role)
        if self.default in names:
            return self.default
        if role == "controller" and len(names) > 1:
            cause = f"the control plane could have any of the pools {abridged(names)}"
            raise InputError(cause, place=self.outside.project.place.at("pools"), remedy="choose with --pool")
        return names[0] if role == "controller" and names else None

    def nodes_for(self, group: str, role: Role, pool: str | None) -> Nodes:
        """Return the nodes of a group of machines. Raises InputError if its pool has the other role."""
        if pool is None:
            if self.of_role(role):
                self.progress.warn(
                    f"{group} is in no pool, so it gets no pool's extensions, versions or settings\n"
                    f"  hint: give it one with NAME=POOL or --pool: {abridged(self.of_role(role))}"
                )
            return self.outside
        nodes = self.pools[pool]
        if nodes.options.role != role:
            raise InputError(
                f"{group} has the role {role}, and the pool {pool} has the role {nodes.options.role}",
                place=nodes.project.place.at("pools", pool),
                remedy=f"give it a pool with `role: {role}`",
            )
        return nodes

    def select(self, bootstraps: Sequence[Bootstrap]) -> list[bool]:
        """Return whether each config is to get the extensions, and record the faults of those that are.

        A cloud-init config beside Ignition ones is for another system, and is left alone. If all are
        cloud-init's, the file is yet to be converted.
        """
        is_mixed = any(bootstrap.is_ignition for bootstrap in bootstraps)
        is_left = [_is_for_another_system(bootstrap, is_mixed) for bootstrap in bootstraps]
        if all(is_left):
            is_left = [False] * len(bootstraps)
        for bootstrap, left in zip(bootstraps, is_left, strict=True):
            if left:
                cause = f"{bootstrap.object.label} is not for Ignition, so its machines get no extensions"
                self.findings.add([Finding(bootstrap.place("format"), cause, "", is_certain=False)])
            else:
                self.findings.add(pitfalls.check_bootstrap(bootstrap, has_kubernetes=self.has_kubernetes))
        return [not left for left in is_left]


def _is_for_another_system(bootstrap: Bootstrap, is_mixed: bool) -> bool:
    if bootstrap.is_ignition:
        return False
    return machines.is_windows(bootstrap) or (is_mixed and not machines.is_meant_for_flatcar(bootstrap))


def _version_check(variable: str, pinned: str, place: Place) -> NodeConfig:
    """Return a drop-in that keeps a node with the wrong images from joining. clusterctl cannot compare."""
    complaint = f"echo this template has the images of Kubernetes {pinned}, not {variable}; exit 1"
    contents = f"[Service]\nExecStartPre=/bin/sh -c '[ \"{variable}\" = {pinned} ] || {{ {complaint}; }}'\n"
    dropin = Dropin(name="50-sysextctl-version.conf", contents=contents, place=place)
    return NodeConfig.of([Unit(name="kubeadm.service", dropins=(dropin,), place=place)])
