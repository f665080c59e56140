"""Writes Cluster API templates: a flavor for Azure, or a team's own template with the extensions added."""

import re
from collections.abc import Callable, Sequence
from itertools import compress

from sysextctl.base import versions, yaml_writer
from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place, did_you_mean
from sysextctl.base.yamlfile import Node
from sysextctl.cluster import azure
from sysextctl.cluster.groups import Group, is_named, pool_of_config, pool_of_group
from sysextctl.cluster.nodes import KUBERNETES, VERSION_VARIABLE, Fleet, Nodes, Wanted
from sysextctl.cluster.splice import has_variable, text_at
from sysextctl.cluster.template import ADDITIONAL_CONFIG, SPEC_OF, Bootstrap, Template, TemplateEditor

_HEADING = """\
A cluster on Azure's vanilla Flatcar images, with Kubernetes as a verified system extension.
Written by `sysextctl render capi`, for `clusterctl generate cluster NAME --from THIS-FILE`.
"""
_PINNED = "Kubernetes is fixed at {}, with its hashes: --kubernetes-version has no effect.\n"


def azure_flavor(fleet: Fleet, api: azure.Api, first: Arch, groups: Sequence[Group]) -> str:
    """Return a cluster template for Azure. The control plane runs on `first`, unless its pool says otherwise.

    Raises InputError for a wrong name or pool of workers, or if the nodes' config cannot be made.
    """
    control = fleet.nodes_for("the control plane", "controller", fleet.default_pool("controller"))
    control.require_kubernetes()
    _check_names([group.name for group in groups])
    arch = control.architecture or first
    version = _flavor_version(control, arch)
    workers = []
    by_name = {"${CLUSTER_NAME}-control-plane": (control, _flavor_images(control, arch, version))}
    for group in groups:
        nodes = fleet.nodes_for(group.name, "worker", pool_of_group(fleet, "worker", group.name, group))
        nodes.require_kubernetes()
        own_arch = nodes.architecture or group.architecture or arch
        own_version = _flavor_version(nodes, own_arch) if nodes.pool_version else version
        _require_no_newer(nodes, own_version, version)
        workers.append(azure.Workers(group.name, own_arch, group.is_machine_pool, own_version))
        by_name[f"${{CLUSTER_NAME}}-{group.name}"] = nodes, _flavor_images(nodes, own_arch, own_version)
    heading = _HEADING
    if control.options.pin == "hash":
        heading += _PINNED.format(" and ".join(dict.fromkeys([version, *(w.version for w in workers)])))
    template = Template(
        yaml_writer.dump_all(azure.flavor(api, version, arch, workers), heading), "the Azure flavor"
    )
    return _fill(template, fleet, lambda bootstrap: by_name[template.users_of(bootstrap.object)[0][0].name])


def _flavor_version(nodes: Nodes, arch: Arch) -> str:
    """Return the Kubernetes version, or the variable, that a flavor gives the machines of these nodes."""
    asked = nodes.asked_version
    if nodes.options.pin == "signature" and (not asked or has_variable(asked)):
        return asked or VERSION_VARIABLE
    return nodes.resolve([arch], asked)


def _flavor_images(nodes: Nodes, arch: Arch, version: str) -> Wanted:
    """Return the images of a flavor's machines that have this Kubernetes version."""
    is_undecided = not nodes.asked_version and len(nodes.project.wanted(KUBERNETES)) > 1
    if (
        nodes.options.pin == "hash"
        and not is_undecided
        and nodes.resolve([arch], nodes.asked_version) == version
    ):
        return Wanted((arch,), nodes.asked_version)  # as it was written, since it may imply a revision
    return Wanted((arch,), version)


def _require_no_newer(workers: Nodes, version: str, control_plane: str) -> None:
    """Raise InputError if workers are of a later minor than their control plane, which Kubernetes forbids."""
    if has_variable(version) or has_variable(control_plane):
        return
    if versions.in_range(version.removeprefix("v"), f">{versions.minor_of(control_plane.removeprefix('v'))}"):
        pool = workers.options.pool or ""
        raise InputError(
            f"the pool {pool} has Kubernetes {version}, newer than the control plane's {control_plane}",
            place=workers.project.place.at("pools", pool, "versions", KUBERNETES),
            remedy="upgrade the control plane first",
        )


def add_to_template(
    template: Template, fleet: Fleet, architectures: Sequence[Arch], groups: Sequence[Group]
) -> str:
    """Return the template's text with the extensions added to each bootstrap config.

    `architectures` are those that the user named, if any; `groups` have their own, or a pool. Raises
    InputError if a group's architecture or version is unclear, or its config cannot take the additions.
    """
    for cluster_class in template.of_kind("ClusterClass"):
        fleet.progress.warn(
            f"{cluster_class.node.place}: every cluster of this class gets the same version; "
            "`render clusterclass --into` follows each cluster's own"
        )
    names = [each.name for each in template.of_kind(*SPEC_OF, "MachineDeployment", "MachinePool")]
    for group in groups:
        if not (group.architecture or group.pool):
            raise InputError(
                f"--into adds no workers, so naming '{group.name}' alone does nothing",
                remedy=f"to set their architecture, write {group.name}=arm64",
            )
        if not any(is_named(full, group.name) for full in names):
            cause = f"the template has no workers named '{group.name}'"
            raise InputError(cause, place=template.name, remedy=did_you_mean(group.name, names))
    is_free = fleet.outside.options.pin == "signature" and VERSION_VARIABLE in template.text

    def wanted(bootstrap: Bootstrap) -> tuple[Nodes, Wanted]:
        users, label = template.users_of(bootstrap.object), bootstrap.object.label
        own_names = [bootstrap.object.name, *(user.name for user, _ in users)]
        given = [group for group in groups if any(is_named(full, group.name) for full in own_names)]
        pool = pool_of_config(fleet, bootstrap, own_names[1:], groups)
        nodes = fleet.nodes_for(label, bootstrap.role, pool)
        chosen = _architectures(bootstrap, nodes, given, architectures)
        written = [version for _, version in users if version]
        if written and nodes.has_kubernetes:
            result = _following(nodes, bootstrap, chosen, written)
        else:  # a plain manifest gets no variable, since nothing would fill it in
            result = Wanted(chosen, nodes.asked_version or (VERSION_VARIABLE if is_free else None))
        whose = f" of the pool {pool}" if pool else ""
        fleet.progress.note(f"{label}: images{whose} for {' and '.join(chosen)}")
        return nodes, result

    return _fill(template, fleet, wanted)


def _fill(template: Template, fleet: Fleet, wanted: Callable[[Bootstrap], tuple[Nodes, Wanted]]) -> str:
    holders = template.of_kind(*SPEC_OF)
    if not holders:
        remedy = f"give a cluster template with one of: {', '.join(SPEC_OF)}"
        raise InputError("the file has no kubeadm bootstrap config", place=template.name, remedy=remedy)
    bootstraps = []
    for holder in holders:
        with fleet.findings.collecting():
            bootstraps.append(template.bootstrap(holder))
    editors = TemplateEditor(template)
    for bootstrap in compress(bootstraps, fleet.select(bootstraps)):
        with fleet.findings.collecting():
            nodes, images = wanted(bootstrap)
            config = nodes.additional_config(bootstrap, images, template.provider)
            if config != bootstrap.config:
                editor, steps = editors.open(bootstrap.object, bootstrap.place("ignition"))
                editor.set_text((*steps, *SPEC_OF[bootstrap.object.kind], *ADDITIONAL_CONFIG), config)
    fleet.findings.report(template.name)
    return editors.text


def _architectures(
    bootstrap: Bootstrap, nodes: Nodes, given: Sequence[Group], asked: Sequence[Arch]
) -> tuple[Arch, ...]:
    """Return the architectures that a config serves. Raises InputError if hashes would have to serve two."""
    by_hash = nodes.options.pin == "hash"
    named = {nodes.architecture} if nodes.architecture else {group.architecture for group in given}
    present = [arch for arch in Arch if by_hash and re.search(rf"(?m)^[^#]*-{arch}\.raw", bootstrap.config)]
    chosen = sorted(filter(None, named)) or asked or present or nodes.project.architectures
    if by_hash and len(chosen) > 1:
        raise InputError(
            f"a hash fits one architecture, and that of {bootstrap.object.label} is not known",
            place=bootstrap.object.node.place,
            remedy="give one --arch, and --machine-deployment NAME=ARCH for workers that differ; "
            "or --pin signature, which serves both",
        )
    return tuple(chosen)


def _following(nodes: Nodes, bootstrap: Bootstrap, chosen: tuple[Arch, ...], written: list[Node]) -> Wanted:
    """Return the images to use, which follow the version of the machines that boot with them."""
    asked, by_hash = nodes.asked_version, nodes.options.pin == "hash"
    pool = nodes.options.pool if nodes.pool_version else None
    version, place = text_at(written[0]), written[0].place
    for other in written:
        if text_at(other) != version:
            cause = f"this version differs from that at {place}, yet both use {bootstrap.object.label}"
            raise InputError(cause, place=other.place, remedy="give each version a bootstrap template")
    if has_variable(version):
        if not by_hash and asked in (None, version):
            return Wanted(chosen, version)
        if asked and has_variable(asked):
            return Wanted(chosen, asked)
        pinned = nodes.resolve(chosen, asked)
        nodes.progress.warn(
            f"{place.file}: the images are those of Kubernetes {pinned}, so kubeadm refuses to run "
            f"unless {version} is {pinned}; "
            + (f"the pool {pool} fixes it" if pool else "with --pin signature they follow the variable")
        )
        return Wanted(chosen, asked, must_equal=version)
    if not versions.is_version(version.removeprefix("v")):
        raise InputError(f"'{version}' is not a version", place=place, remedy="write one like v1.36.4")
    asked = _agreed(nodes, chosen, version, place)
    try:
        nodes.resolve(chosen, version)
    except InputError as error:
        error.cause += f"; {place} asks for Kubernetes {version}"
        raise
    return Wanted(chosen, asked or version)  # `asked` may name a revision too


def _agreed(nodes: Nodes, chosen: tuple[Arch, ...], version: str, place: Place) -> str | None:
    """Return what was asked for, if it is this very version. Raises InputError if it excludes it."""
    asked, release = nodes.asked_version, version.removeprefix("v")
    if not asked or (not has_variable(asked) and nodes.resolve(chosen, asked) == f"v{release}"):
        return asked
    if not nodes.pool_version:
        cause = f"these machines run Kubernetes {version}, but {KUBERNETES}={asked} was asked for"
    elif versions.is_partial(asked) and versions.in_range(release, asked):
        return None  # a pool's minor admits each of its patches
    else:
        cause = f"these machines run Kubernetes {version}, but their pool {nodes.options.pool} has {asked}"
    raise InputError(cause, place=place, remedy="change the version here: the images follow it")


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if not re.fullmatch("[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?", name) or name == "control-plane":
            remedy = "use up to 30 lower-case letters, digits and dashes, like md-0"
            raise InputError(f"workers cannot be named '{name}'", remedy=remedy)
        if names.count(name) > 1:
            raise InputError(f"two groups of workers are named '{name}'", remedy="give each its own name")
