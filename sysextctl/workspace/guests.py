"""Decides which guests `test` and `boot` start, and what each of them is given."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.base.urls import is_url
from sysextctl.node.plan import NodeOptions, NodePlan
from sysextctl.release.index import INDEX_FILE
from sysextctl.release.manifest import SIGNATURE_FILE
from sysextctl.release.store import load_index
from sysextctl.vm.deployment import Deployment, deployment_of
from sysextctl.vm.options import GuestOptions, prepare_machine
from sysextctl.vm.server import GUEST_URL
from sysextctl.vm.testbed import Testbed
from sysextctl.vm.trial import check_settings
from sysextctl.vm.upgrade import upgrade_path
from sysextctl.workspace.judging import judged_plan
from sysextctl.workspace.nodes import every_node, node_architectures
from sysextctl.workspace.settings import StrPath
from sysextctl.workspace.workspace import Workspace


def nodes_to_test(
    workspace: Workspace, node: NodeOptions, guest: GuestOptions
) -> list[tuple[Workspace, NodeOptions]]:
    """Return a node for each pool and architecture. Raises InputError if one disk must serve two."""
    nodes = [
        (view.narrowed([architecture]), options)
        for view, options in every_node(workspace, node)
        for architecture in _architectures(view, options)
    ]
    if guest.image and len({view.architectures for view, _ in nodes}) > 1:
        cause = "the disk given with --image has one architecture, but two are to be tested"
        raise InputError(cause, remedy="name its own with --arch")
    return nodes


def architecture_to_boot(workspace: Workspace, node: NodeOptions) -> Arch:
    """Return a single guest's architecture, by preference this machine's. Raises InputError for two."""
    architectures = _architectures(workspace, node)
    if workspace.settings.architectures and len(architectures) > 1:
        raise InputError("`boot` starts one guest, which has one architecture", remedy="give --arch once")
    return next((arch for arch in architectures if arch.uname == platform.machine()), architectures[0])


def deployments(workspace: Workspace, node: NodeOptions, upgrade_from: StrPath | None) -> list[Deployment]:
    """Return what a guest boots and then, with `upgrade_from`, what it updates to.

    The workspace must have one architecture. Raises InputError for a node that a guest cannot run, and
    VerificationError for a damaged index.
    """
    if node.store is not None:
        raise InputError("a guest boots from an output folder, not from a store", remedy="leave out `store`")
    for folder in (node.source, upgrade_from):
        if folder and (is_url(str(folder)) or not Path(folder).is_dir()):
            raise InputError("no such output folder", place=folder, remedy="`sysextctl build` writes one")
    out, progress = Path(node.source), workspace.settings.progress
    if not upgrade_from:
        return [deployment_of(_plan(workspace, node), [out], progress)]
    updating = msgspec.structs.replace(workspace.project.node, updates="patch")
    project = msgspec.structs.replace(workspace.project, node=updating)
    plan, old = _plan(replace(workspace, project=project), node), Path(upgrade_from)
    paths = []
    for choice in plan.choices:
        has_index = (old / choice.name / INDEX_FILE).exists()
        index = load_index(old, choice.name, workspace.cache.client, None) if has_index else None
        paths.append(upgrade_path(choice, index))
    if all(start.image == end.image for start, end in paths):
        raise InputError(
            f"this folder has no {workspace.architectures[0]} image that a node would update from",
            place=old,
            remedy=f"nodes stay within a minor, so it needs an earlier patch or revision of what {out} has",
        )
    starts, ends = zip(*paths, strict=True)
    return [
        # The node is judged once, with the images that it updates to.
        deployment_of(
            replace(plan, choices=starts, review=lambda plan, assembly: None), [old, out], progress
        ),
        deployment_of(replace(plan, choices=ends), [out], progress),
    ]


def prepare_testbed(workspace: Workspace, guest: GuestOptions, architecture: Arch, logs: StrPath) -> Testbed:
    """Get a guest's disk and return the testbed that boots it. Raises what `prepare_machine` raises."""
    cache, progress = workspace.settings.cache_folder(), workspace.settings.progress
    prepare = partial(prepare_machine, guest, architecture, workspace.cache.client, cache, progress)
    return Testbed(
        machine=workspace.load_once((guest, architecture), prepare),
        pool=workspace.pool,
        probes=workspace.project.test,
        timeout=guest.timeout,
        cache=cache,
        logs=Path(logs, workspace.pool or "", architecture),
        progress=progress,
    )


def _architectures(workspace: Workspace, node: NodeOptions) -> Sequence[Arch]:
    """Return those that were asked for, else those of the project on which the node has an extension."""
    if workspace.settings.architectures:
        return workspace.architectures
    return node_architectures(workspace, node) or workspace.architectures


def _plan(workspace: Workspace, node: NodeOptions) -> NodePlan:
    out, project = Path(node.source), workspace.project
    plan = judged_plan(workspace, replace(node, source=out, url=GUEST_URL), only_warn=True)
    # The guest downloads from us, over plain HTTP, so the real server's CA has no part to play.
    plan = replace(plan, ca=None)
    for choice in plan.choices:
        if choice.is_variable:
            raise InputError(f"nothing fills in {choice.version} for a guest", remedy="give a version")
        if node.pin == "signature" and not (out / choice.name / SIGNATURE_FILE).exists():
            cause = "this extension is not signed, so the guest would refuse it"
            raise InputError(cause, place=out / choice.name, remedy=f"run `sysextctl sign {out} --keys DIR`")
    check_settings(project.test, workspace.written.extensions, [choice.image for choice in plan.choices])
    return plan
