"""Writes the config of one node."""

from typing import Literal

from sysextctl.base.errors import InputError, did_you_mean
from sysextctl.node.assemble import assemble
from sysextctl.node.parts.containerd import containerd_settings
from sysextctl.node.parts.registries import apply_script
from sysextctl.node.plan import NodeOptions
from sysextctl.node.writers.clc import write_clc
from sysextctl.node.writers.ignition import write_butane, write_ignition
from sysextctl.workspace.judging import load_judged_plan
from sysextctl.workspace.nodes import node_project, require_within_budget
from sysextctl.workspace.settings import Settings


def render_node(
    format: Literal["ignition", "butane", "clc"] = "ignition",
    node: NodeOptions | None = None,
    *,
    max_size: int | None = None,
    pretty: bool = False,
    settings: Settings | None = None,
) -> str:
    """Return a config with all that a vanilla Flatcar node needs.

    `max_size` is a budget in bytes, and `pretty` indents Ignition's JSON.

    Raises InputError for a wrong project file or snippet, a missing or stale image, entries that clash, or
    output over the budget. If `node.source` is a URL, it also raises DownloadError when the indexes cannot be
    fetched. An index that cannot be trusted raises VerificationError. A node that fails its checks raises
    BuildError.
    """
    settings = settings or Settings()
    writers = {
        "ignition": lambda c: write_ignition(c, pretty=pretty),
        "butane": write_butane,
        "clc": write_clc,
    }
    if format not in writers:
        raise InputError(f"unknown format '{format}'", remedy=did_you_mean(format, writers))
    config = assemble(load_judged_plan(node or NodeOptions(), settings), progress=settings.progress)
    text: str = writers[format](config)
    if max_size is not None:
        require_within_budget(text, config, max_size)
    return text


def render_registries(*, pool: str | None = None, settings: Settings | None = None) -> str:
    """Return a bash script that gives a running node the project's registries, or a pool's.

    The script removes the registries that sysextctl wrote earlier and that are no longer listed. Raises
    InputError for a wrong project file or an unknown pool.
    """
    containerd = containerd_settings(node_project(settings or Settings(), pool))
    return apply_script(containerd.registries if containerd else ())
