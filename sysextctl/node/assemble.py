"""Assembles a node's whole config from its plan."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sysextctl.base.errors import InputError, Place
from sysextctl.base.progress import SILENT, Progress
from sysextctl.node.merge import merge
from sysextctl.node.model import NodeConfig
from sysextctl.node.parts.containerd import config_version, containerd_config, containerd_settings
from sysextctl.node.parts.images import image_config
from sysextctl.node.parts.kubelet import cgroup_driver, kubelet_config, read_kubelet_fields
from sysextctl.node.parts.registries import gated_paths, registry_config
from sysextctl.node.parts.trust import trust_config
from sysextctl.node.parts.updates import update_config
from sysextctl.node.plan import Assembly, NodePlan
from sysextctl.node.readers.snippets import load_snippets
from sysextctl.node.rules import check_disks
from sysextctl.project.node_containerd import Containerd
from sysextctl.release.transfers import active_link, store_folder


def assemble(
    plan: NodePlan,
    *,
    extra: Iterable[NodeConfig] = (),
    units_only: bool = False,
    with_containerd: bool = True,
    partial: bool = False,
    progress: Progress = SILENT,
) -> NodeConfig:
    """Return the generated parts, the project's snippets and `extra`, merged into one config.

    `units_only` and `with_containerd` are for a consumer such as Gardener, which has only files and units,
    and configures containerd by itself. `units_only` governs our own entries, not the snippets'. `partial`
    says that a cluster's provider adds config of its own.

    Raises InputError for a wrong setting or snippet, and where two parts disagree; and what the plan's review
    raises.
    """
    assembly = assemble_for_review(
        plan, extra=extra, units_only=units_only, with_containerd=with_containerd, progress=progress
    )
    if plan.review:
        plan.review(plan, replace(assembly, partial=partial or units_only))
    else:
        for doubt in assembly.doubts:
            progress.warn(doubt)
    return assembly.config


def assemble_for_review(
    plan: NodePlan,
    *,
    extra: Iterable[NodeConfig] = (),
    units_only: bool = False,
    with_containerd: bool = True,
    progress: Progress = SILENT,
) -> Assembly:
    """Return what `assemble` would have judged. Raises InputError, as that does."""
    project = plan.project
    _require_room_for_updates(plan)
    parts = [image_config(plan, units_only=units_only), update_config(plan), trust_config(plan, progress)]
    reserved, doubts = {}, []
    if units_only or plan.pin == "signature":
        reserved = {active_link(choice.name): choice.place for choice in plan.choices}
    settings = containerd_settings(project) if with_containerd else None
    if settings:
        ours = plan.choice("containerd")
        parts += [containerd_config(settings, ours), registry_config(settings.registries)]
        reserved |= gated_paths(settings.registries)
        if ours is None and config_version(settings, ours) == 3:
            doubts.append(
                f"{settings.place.at('plugins')}: these paths need containerd 2, which Flatcar LTS lacks"
            )
    kubelet_fields = read_kubelet_fields(project)
    kubelet = kubelet_config(project, kubelet_fields, plan.choice("kubernetes"))
    if kubelet.said() and not plan.choice("kubernetes"):
        doubts.append(
            f"{project.node.kubelet.place}: this node has no kubernetes extension to read `kubelet:`"
        )
    if with_containerd and plan.choice("kubernetes"):
        doubts += _compare_cgroup_drivers(settings, cgroup_driver(project, kubelet_fields))
    config = merge([*parts, kubelet, *load_snippets(project, plan.role), *extra], reserved)
    check_disks(config)
    return Assembly(config=config, doubts=doubts)


def _require_room_for_updates(plan: NodePlan) -> None:
    """Raise InputError if updates are on and an image has files in /opt, which its merge makes read-only."""
    for choice in plan.choices if plan.project.node.updates != "off" else ():
        if any("opt" in image.waive for image in choice.images.values()):
            raise InputError(
                f"{choice.name} waives the rule `opt`; once it is merged, {store_folder(choice.name)} and "
                "all else in /opt is read-only, so no extension of this node could be updated",
                place=plan.project.place.at("node", "updates"),
                remedy="install it below /usr, with a tmpfiles.d line that links to it from /opt, and remove "
                "the waiver; or set `updates: off`",
            )


def _compare_cgroup_drivers(
    containerd: Containerd | None, kubelet: tuple[str, Place] | None
) -> Iterator[str]:
    """Raise InputError if the two stated drivers differ, since no pod would start.

    If only one is stated, just yield a doubt: a snippet may set the other.
    """
    if containerd and kubelet and kubelet[0] != containerd.cgroup_driver:
        raise InputError(
            f"the kubelet's cgroup driver is {kubelet[0]}, but containerd's is {containerd.cgroup_driver} "
            f"({containerd.place.at('cgroupDriver')})",
            place=kubelet[1],
            remedy="give both the same; pods do not start otherwise",
        )
    if containerd and not kubelet and containerd.cgroup_driver != "systemd":
        yield (
            f"{containerd.place.at('cgroupDriver')}: kubeadm gives the kubelet the systemd driver; "
            f"set `cgroupDriver: {containerd.cgroup_driver}` in `kubelet.config` too"
        )
    if kubelet and not containerd and kubelet[0] != "systemd":
        yield (
            f"{kubelet[1]}: containerd uses the systemd driver; "
            f"set `cgroupDriver: {kubelet[0]}` under `containerd:` too"
        )
