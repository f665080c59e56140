"""Assembles the configs that `check` judges: one for each role, architecture and end of a pool's versions."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.base.progress import SILENT
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Finding
from sysextctl.node.assemble import assemble_for_review
from sysextctl.node.plan import Assembly, NodeOptions, NodePlan, Role
from sysextctl.release.index import Image
from sysextctl.workspace.nodes import plan_node
from sysextctl.workspace.workspace import Workspace

_ANY_URL = "https://images.invalid"  # no rule depends on where the images are served


class NodeKind(NamedTuple):
    """Holds the configs of one role on one architecture, or the finding that says why there is none."""

    role: Role
    architecture: Arch
    configs: Sequence[tuple[NodePlan, Assembly]]
    failures: Sequence[Finding]


def node_kinds(workspace: Workspace, images: Sequence[Image], out: Path) -> Iterator[NodeKind]:
    """Yield the kinds of node that a pool, or a project without pools, makes of its images."""
    quiet = dataclasses.replace(workspace, settings=dataclasses.replace(workspace.settings, progress=SILENT))
    if any(image.awaits_signature for image in images):  # in CI the check comes before the job with the keys
        node = replace(quiet.project.node, signed_only=False)
        quiet = dataclasses.replace(quiet, project=replace(quiet.project, node=node))
    for architecture in dict.fromkeys(image.architecture for image in images) or workspace.architectures:
        choices = _ends([image for image in images if image.architecture == architecture])
        for role in _roles(workspace):
            options = NodeOptions(role=role, source=out, url=_ANY_URL, pool=workspace.pool)
            yield _kind(quiet.narrowed([architecture]), options, choices)


def _roles(workspace: Workspace) -> list[Role]:
    if workspace.pool:
        return [workspace.written.pool(workspace.pool).role]
    snippets = workspace.project.node.snippets
    return ["controller", "worker"] if snippets.controller or snippets.worker else ["worker"]


def _ends(images: Sequence[Image]) -> list[dict[str, str]]:
    """Return the last and the first listed version of each extension that has several."""
    last = {image.name: image.version for image in images}
    first = {image.name: image.version for image in reversed(images)}
    several = [name for name in last if last[name] != first[name]]
    return [{name: end[name] for name in several} for end in (last, first)] if several else [{}]


def _kind(workspace: Workspace, options: NodeOptions, choices: Sequence[Mapping[str, str]]) -> NodeKind:
    rule, configs, unplanned, refused = rules.NODE_SETTINGS, [], [], []
    for versions in choices:
        try:
            plan = plan_node(workspace, dataclasses.replace(options, versions=versions))
        except InputError as error:  # an option of `render` may mend it, or other versions may
            unplanned.append(_finding(rule.warning("", f"it cannot be rendered: {error.cause}"), error))
            continue
        try:
            configs.append((plan, assemble_for_review(plan)))
        except InputError as error:
            refused.append(_finding(rule.error("", error.cause), error))
    failures = [] if configs else refused or unplanned
    return NodeKind(options.role, workspace.architectures[0], configs, failures)


def _finding(finding: Finding, error: InputError) -> Finding:
    return replace(finding, place=error.place, remedy=error.remedy or finding.remedy)
