"""Gathers the values of one node, or of each pool, for Helm and Terraform."""

from dataclasses import replace

from sysextctl.node.plan import NodeOptions
from sysextctl.node.values import Values, extension_values
from sysextctl.workspace.nodes import every_node, node_architectures, plan_node
from sysextctl.workspace.workspace import Workspace


def project_values(workspace: Workspace, options: NodeOptions) -> Values:
    """Return the values of the node that the options mean, or under `pools` those of every pool.

    Raises what `every_node` and `plan_node` raise.
    """
    nodes = every_node(workspace, replace(options, pin="hash"))  # the values hold hashes
    if pools := {own.pool: (view, own) for view, own in nodes if own.pool != options.pool}:
        return {"pools": {name: {"role": own.role} | _of(view, own) for name, (view, own) in pools.items()}}
    return _of(*nodes[0])


def _of(workspace: Workspace, options: NodeOptions) -> Values:
    architectures = node_architectures(workspace, options)
    plans = (plan_node(workspace.narrowed([architecture]), options) for architecture in architectures)
    return {"extensions": extension_values(plans)}
