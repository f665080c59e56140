"""Writes cluster templates for Cluster API and Gardener."""

from collections.abc import Sequence
from typing import Literal

from sysextctl.base.errors import InputError
from sysextctl.cluster import capi, clusterclass
from sysextctl.cluster.gardener import operating_system_config
from sysextctl.cluster.offers import find_offer
from sysextctl.node.plan import NodeOptions
from sysextctl.workspace.clusters import (
    WorkerGroups,
    choose_api,
    cluster_fleet,
    read_template,
    usual_groups,
    worker_groups,
)
from sysextctl.workspace.judging import load_judged_plan
from sysextctl.workspace.nodes import open_for_nodes
from sysextctl.workspace.settings import Settings, StrPath

ApiVersion = Literal["v1beta2", "v1beta1"]


def render_capi(
    node: NodeOptions | None = None,
    *,
    provider: Literal["azure"] | None = None,
    into: StrPath | None = None,
    api_version: ApiVersion | None = None,
    machine_deployments: WorkerGroups | None = None,
    machine_pools: WorkerGroups | None = None,
    settings: Settings | None = None,
) -> str:
    """Return a clusterctl flavor for `provider`, or the text of the file `into` with the extensions added.

    The groups of workers map a name to a pool of the project, to an architecture, or to None for the control
    plane's. `node.pool` is the pool of each group of its role that has no other. What was replaced is
    reported to `settings.progress`.

    Raises InputError for wrong options, a wrong project file, a missing or stale image or a template that
    would not boot. If `node.source` is a URL, it also raises DownloadError when the indexes cannot be
    fetched. An index that cannot be trusted raises VerificationError.
    """
    api = choose_api(provider, into, api_version)
    if provider is None and into is None:
        remedy = "give --provider azure for a new flavor, or --into FILE for a template of your own"
        raise InputError("there is no template to start from", remedy=remedy)
    node = node or NodeOptions()
    workspace = open_for_nodes(settings or Settings(), node.pool)
    fleet = cluster_fleet(workspace, node)
    groups = worker_groups(workspace.written, machine_deployments or {}, machine_pools or {})
    if into is None:
        workers = groups or usual_groups(workspace, fleet)
        return capi.azure_flavor(fleet, api, workspace.architectures[0], workers)
    given = workspace.architectures if workspace.settings.architectures else ()
    return capi.add_to_template(read_template(into), fleet, given, groups)


def render_clusterclass(
    node: NodeOptions | None = None,
    *,
    provider: Literal["azure"] | None = None,
    into: StrPath | None = None,
    api_version: ApiVersion | None = None,
    kubernetes: Sequence[str] = (),
    settings: Settings | None = None,
) -> str:
    """Return a ClusterClass's variables and patches: alone, in a whole class, or added to a file.

    `provider` asks for the whole class, and `into` names the file. `kubernetes` lists the versions or minors
    to offer; by default, every release of the project's minors. With pools, a cluster chooses each group's by
    a variable, of which `node.pool` is the default.

    Raises InputError for wrong options, a wrong project file or class, or a missing or stale image. If
    `node.source` is a URL, it also raises DownloadError when the indexes cannot be fetched. An index that
    cannot be trusted raises VerificationError.
    """
    api = choose_api(provider, into, api_version)
    node = node or NodeOptions()
    workspace = open_for_nodes(settings or Settings(), node.pool)
    fleet = cluster_fleet(workspace, node)
    template = None if into is None else read_template(into)
    offer = find_offer(fleet, workspace.architectures, kubernetes)
    if template:
        return clusterclass.add_to_class(template, offer)
    return clusterclass.for_azure(offer, api) if provider else clusterclass.fragment(offer, api)


def render_gardener(
    node: NodeOptions | None = None,
    *,
    name: str = "sysextctl",
    os_type: str = "flatcar",
    settings: Settings | None = None,
) -> str:
    """Return an OperatingSystemConfig whose units download, verify and merge the extensions.

    Raises InputError for wrong options, a wrong project file or a missing or stale image. If `node.source`
    is a URL, it also raises DownloadError when the indexes cannot be fetched. An index that cannot be trusted
    raises VerificationError.
    """
    settings = settings or Settings()
    return operating_system_config(
        load_judged_plan(node or NodeOptions(), settings), name, os_type, settings.progress
    )
