"""Describes the project's images as values for Helm and Terraform."""

from typing import Any

from sysextctl.node.plan import NodeOptions
from sysextctl.node.values import flattened
from sysextctl.workspace.nodes import open_for_nodes
from sysextctl.workspace.settings import Settings
from sysextctl.workspace.values import project_values


def render_values(
    node: NodeOptions | None = None, *, flat: bool = False, settings: Settings | None = None
) -> dict[str, Any]:
    """Return each image's version, URL and hashes, by extension and architecture. Nothing is written.

    A project with pools gives those of each pool, unless `node` names a pool or extensions. `flat` gives one
    mapping of strings.

    Raises InputError for wrong options, a wrong project file or a missing or stale image. If `node.source`
    is a URL, it also raises DownloadError when the indexes cannot be fetched. An index that cannot be trusted
    raises VerificationError.
    """
    node = node or NodeOptions()
    values = project_values(open_for_nodes(settings or Settings(), node.pool), node)
    return flattened(values) if flat else values
