"""Decides what a cluster template is made from: its API version, its nodes and its groups of workers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sysextctl.base import limits
from sysextctl.base.arch import SPELLINGS, Arch
from sysextctl.base.errors import InputError, did_you_mean
from sysextctl.base.files import read_text
from sysextctl.cluster.azure import Api
from sysextctl.cluster.findings import Findings
from sysextctl.cluster.groups import Group
from sysextctl.cluster.nodes import Fleet, Nodes, Once
from sysextctl.cluster.template import API_VERSIONS, Template
from sysextctl.node.plan import NodeOptions, NodePlan
from sysextctl.project.model import Project
from sysextctl.project.pools import Pool
from sysextctl.workspace.judging import judged_plan
from sysextctl.workspace.nodes import shared_options
from sysextctl.workspace.settings import StrPath
from sysextctl.workspace.workspace import Workspace

WorkerGroups = Mapping[str, Arch | str | None]


def choose_api(provider: str | None, into: StrPath | None, api_version: str | None) -> Api:
    """Return the Cluster API version to write. Raises InputError for options that are wrong or clash."""
    if provider not in (None, "azure"):
        raise InputError(
            f"there is no template for '{provider}'", remedy="give the provider's own with --into"
        )
    if api_version not in (None, *API_VERSIONS):
        raise InputError(
            f"unknown API version '{api_version}'", remedy=did_you_mean(api_version or "", API_VERSIONS)
        )
    if into is not None and (provider or api_version):
        remedy = "leave out --provider and --api-version"
        raise InputError("--into keeps the provider and the API version of its file", remedy=remedy)
    return Api(api_version or API_VERSIONS[0])


def cluster_fleet(workspace: Workspace, options: NodeOptions) -> Fleet:
    """Return the nodes of each pool, each of which is planned when a template asks for it.

    Raises InputError for an unknown pool.
    """
    progress, project = Once(workspace.settings.progress), workspace.written
    workspace = replace(workspace, settings=replace(workspace.settings, progress=progress))
    findings = Findings(progress)
    if options.pool is not None:
        workspace.for_pool(options.pool)  # refuses an unknown one

    def nodes_of(view: Workspace, pool: Pool | None) -> Nodes:
        def plan(node: NodeOptions, architectures: Sequence[Arch]) -> NodePlan:
            return judged_plan(view.narrowed(architectures), node)

        own = replace(shared_options(view, options), role=pool.role if pool else options.role)
        return Nodes(view.project, own, plan, findings, progress, pool)

    # A group has the architecture of its pool, whatever `--arch` gives the others.
    views = workspace.narrowed(()).pools() if project.pools else []
    return Fleet(
        pools={view.pool: nodes_of(view, project.pool(view.pool)) for view in views if view.pool},
        outside=nodes_of(workspace.outside_pools(list(options.specs())), None),
        default=options.pool,
        findings=findings,
        progress=progress,
    )


def read_template(path: StrPath) -> Template:
    """Read a user's cluster template. Raises InputError if it is unreadable or malformed."""
    return Template(read_text(Path(path), limits.YAML_BYTES), str(path))


def worker_groups(project: Project, deployments: WorkerGroups, machine_pools: WorkerGroups) -> list[Group]:
    """Return the deployments and then the machine pools.

    Raises InputError if one is given what is neither a pool of the project nor an architecture.
    """
    groups = []
    for is_machine_pool, named in ((False, deployments), (True, machine_pools)):
        for name, given in named.items():
            group = Group(name, is_machine_pool=is_machine_pool)
            if given and (given in project.pools or (project.pools and given.lower() not in SPELLINGS)):
                project.pool(given)  # refuses an unknown one
                group = group._replace(pool=str(given))
            elif given:
                group = group._replace(architecture=Arch.parse(given))
            groups.append(group)
    return groups


def usual_groups(workspace: Workspace, fleet: Fleet) -> list[Group]:
    """Return the workers of a flavor for which none are named.

    There is a deployment for each pool of workers, else for each `--arch`, else one.
    """
    asked = workspace.architectures if workspace.settings.architectures else ()
    default = fleet.default_pool("worker")
    if pools := [default] if default else fleet.of_role("worker", workspace.architectures):
        return [Group(re.sub("[._]", "-", pool), pool=pool) for pool in pools]  # as Kubernetes names go
    return [Group(f"md-{number}", architecture) for number, architecture in enumerate(asked or [None])]
