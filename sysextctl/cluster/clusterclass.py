"""Writes ClusterClass patches that give each group of machines the images of its version and CPU."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from sysextctl.base import yaml_writer
from sysextctl.base.errors import InputError
from sysextctl.base.yaml_writer import Code
from sysextctl.cluster import actions, azure, azure_class, gotemplate, script_variable, sizes
from sysextctl.cluster.azure import Json
from sysextctl.cluster.findings import Finding
from sysextctl.cluster.gotemplate import Case, Inputs
from sysextctl.cluster.nodes import Fleet, Wanted
from sysextctl.cluster.offers import ANY_VERSION, Offer, PoolOffer
from sysextctl.cluster.slots import Slot, slots_of, usual_slots
from sysextctl.cluster.splice import COMPUTED, child, has_variable, items_at, text_at, without_ours
from sysextctl.cluster.template import ADDITIONAL_CONFIG, Object, Template, TemplateEditor
from sysextctl.node.plan import Role

VARIABLE = "architecture"
POOL_VARIABLES: dict[Role, str] = {"controller": "controlPlanePool", "worker": "nodePool"}

_OUR_ARCH = f".{VARIABLE}"
_THEIR_ARCH = (
    f'.{VARIABLE} | toString | replace "amd64" "x86-64" | replace "x86_64" "x86-64" '
    '| replace "aarch64" "arm64"'
)
# In an earlier render's guard: its list, and the pool that its failure names two lines on.
_KNOWN_CASES = re.compile(r"\$known := list (.*)(?:\n.*\n.*; the pool (\S+) has )?")
_DELETE = "delete it if an earlier render wrote it"
_AZURE_HEADING = """\
A ClusterClass for Azure's vanilla Flatcar images, with Kubernetes as a verified system extension.
Written by `sysextctl render clusterclass`, for `clusterctl generate yaml --from THIS-FILE`.
"""
_FRAGMENT_HEADING = """\
Variables and patches for a ClusterClass whose bootstrap templates have `format: ignition`.
They replace the templates' own `ignition`. Drop a patch if the class has no machines of its kind.
`sysextctl render clusterclass --into FILE` does both for you, and keeps what the templates have.
"""


def fragment(offer: Offer, api: azure.Api) -> str:
    """Return the variables and patches to paste into a class. Raises InputError for a wrong project."""
    patches = [patch for slot in usual_slots(api) for patch in _patches(offer, slot, _OUR_ARCH, "")]
    offer.fleet.findings.report("the patches")
    variables = [_variable(offer), *_pool_variables(offer), *script_variable.declarations(patches)]
    spec = {"variables": variables, "patches": patches}
    return yaml_writer.dump_all([{"spec": spec}], _FRAGMENT_HEADING)


def for_azure(offer: Offer, api: azure.Api) -> str:
    """Return a whole ClusterClass for Azure. Raises InputError if the nodes' config cannot be made."""
    for pool in offer.pools:
        pool.nodes.require_kubernetes()
    text = yaml_writer.dump_all(azure_class.cluster_class(api, offer.architectures[0]), _AZURE_HEADING)
    return add_to_class(Template(text, "the Azure class"), offer)


def add_to_class(template: Template, offer: Offer) -> str:
    """Return the template's text with our variable and patches added to each ClusterClass.

    The templates and the class's own patches stay as they are: the config that they give is copied into our
    patches, which replace it. Raises InputError if there is no class, or with all that a class must change.
    """
    if not template.of_kind("ClusterClass"):
        remedy = "for a template without a class, use `render capi --into`"
        raise InputError("the file has no ClusterClass", place=template.name, remedy=remedy)
    _warn_of_dropped(template, offer)
    findings = offer.fleet.findings
    theirs = Template(without_ours(template.text, template.name, keep_lines=True), template.name)
    stripped = without_ours(template.text, template.name)
    target = theirs if stripped == theirs.text else Template(stripped, template.name)
    editors = TemplateEditor(target)
    for cluster_class, edited in zip(
        *(each.of_kind("ClusterClass") for each in (theirs, target)), strict=True
    ):
        with findings.collecting():
            additions = _additions(cluster_class, theirs, offer, template.text)
            editor, steps = editors.open(edited, cluster_class.node.place.at("spec"))
            for key, entries in additions.items():
                editor.add((*steps, "spec", key), entries)
    findings.report(template.name)
    return editors.text


def _additions(
    cluster_class: Object, template: Template, offer: Offer, earlier: str
) -> dict[str, list[Json]]:
    """Return the variables and the patches to add to one class. `earlier` has our last additions too."""
    fleet = offer.fleet
    slots = slots_of(cluster_class, template, fleet.findings)
    fleet.findings.add(_doubts(cluster_class, offer))
    theirs = {text_at(each, "name"): each for each in items_at(cluster_class.node, "spec", "variables")}
    has_own = VARIABLE in theirs
    variables = ([] if has_own else [_variable(offer)]) + _pool_variables(offer)
    for name in (variable["name"] for variable in variables if variable["name"] in theirs):
        cause = f"the class has its own variable {name}, and ours of that name chooses the pool"
        raise InputError(cause, place=theirs[name].place, remedy="rename it")
    if script_variable.NAME in theirs:
        cause, remedy = f"a variable is already named {script_variable.NAME}", _DELETE
        raise InputError(cause, place=theirs[script_variable.NAME].place, remedy=remedy)
    patches: list[Json] = []
    for slot in compress(slots, fleet.select([slot.bootstrap for slot in slots])):
        with fleet.findings.collecting():
            patches += _patches(offer, slot, _THEIR_ARCH if has_own else _OUR_ARCH, template.provider)
    variables += script_variable.declarations(patches, earlier)
    _check_class(cluster_class, variables, patches, fleet)
    return ({"variables": variables} if variables else {}) | {"patches": patches}


def _doubts(cluster_class: Object, offer: Offer) -> Iterator[Finding]:
    """Yield a warning for each external patch, and each listed version that has no images."""
    for patch in items_at(cluster_class.node, "spec", "patches"):
        if any(child(patch, "external", key) for key in ("generatePatchesExtension", "generateExtension")):
            cause = (
                f"what the external patch {text_at(patch, 'name')} does cannot be checked, and ours come "
                "last and replace any additionalConfig that it writes"
            )
            yield Finding(patch.place, cause, "move such entries into node.snippets", is_certain=False)
    for listed in items_at(cluster_class.node, "spec", "kubernetesVersions"):
        version = text_at(listed)
        missing = {
            case.arch: None
            for pool in offer.pools
            for case in pool.cases
            if pool.nodes.has_kubernetes and Case(version, case.arch) not in pool.cases
        }
        if missing and not has_variable(version):
            cause = (
                f"no images of {version} for {' or '.join(missing)} are offered, so an upgrade stops there"
            )
            remedy = "add it to the project file and build it, or remove it here"
            yield Finding(listed.place, cause, remedy, is_certain=False)


def _variable(offer: Offer) -> Json:
    names = [arch.value for arch in offer.architectures]
    description = "The machines' CPU. The control plane, a deployment or a pool can override it."
    schema = {"type": "string", "description": description, "enum": names, "default": names[0]}
    return {"name": VARIABLE, "required": True, "schema": {"openAPIV3Schema": schema}}


def _pool_variables(offer: Offer) -> list[Json]:
    """Return a variable for each role that has pools."""
    variables = []
    for role, name in POOL_VARIABLES.items():
        if pools := [each.pool for each in offer.by_role[role] if each.pool]:
            description = f"The sysextctl pool of the {role}s. Set `{VARIABLE}` to agree with it."
            schema = {"type": "string", "description": description, "enum": pools, "default": pools[0]}
            variables.append({"name": name, "required": True, "schema": {"openAPIV3Schema": schema}})
    return variables


def _patches(offer: Offer, slot: Slot, arch: str, provider: str) -> Iterator[Json]:
    """Yield a slot's patches for each pool of its role. They hold only where the variable names it."""
    role = slot.bootstrap.role
    for each in offer.by_role[role]:
        own = slot
        if each.pool:
            test = f'eq .{POOL_VARIABLES[role]} "{each.pool}"'
            condition = f"{{{{ if {test} }}}}{slot.condition.strip() or 'true'}{{{{ end }}}}"
            _check_condition(condition, slot)
            own = replace(slot, name=f"{slot.name}-pool-{each.pool}", condition=condition)
        yield from _pool_patches(each, own, arch, provider)


def _pool_patches(offer: PoolOffer, slot: Slot, arch: str, provider: str) -> Iterator[Json]:
    configs = {}
    for case, version in offer.cases.items():
        configs[case] = offer.nodes.additional_config(slot.bootstrap, Wanted((case.arch,), version), provider)
    own_version = f".builtin.{slot.builtin}.version"
    inputs = Inputs(own_version if offer.nodes.has_kubernetes else f'"{ANY_VERSION}"', arch, offer.pool)
    path, place = "/".join([slot.spec_path, *ADDITIONAL_CONFIG]), slot.bootstrap.place()
    steps = []
    parent = child(slot.bootstrap.spec, *ADDITIONAL_CONFIG[:2])
    if not parent or slot.overrides:  # a JSON patch makes no parents
        strict = not parent or text_at(parent, "strict") == "true"
        steps.append(_add(f"{slot.spec_path}/ignition", value={"containerLinuxConfig": {"strict": strict}}))

    short = {case: script_variable.shortened(config) for case, config in configs.items()}
    template = actions.carried(gotemplate.fold(short, inputs) or "", slot.declarations)
    if template and len(template) <= sizes.PATCH_TEMPLATE:
        yield _patch(slot, "", slot.condition, [*steps, _add(path, valueFrom={"template": Code(template)})])
        return
    # A plain value has no limit of its own, so each case gets a patch, after one that refuses all others.
    check = Code(gotemplate.guard(configs, inputs) + "ignition\n")
    remedy = "offer fewer versions, with --kubernetes"
    sizes.check_limit("the list of versions", len(check), sizes.PATCH_TEMPLATE, place, remedy)
    steps.append(_add(f"{slot.spec_path}/format", valueFrom={"template": check}))
    yield _patch(slot, "", slot.condition, steps)
    for case, config in configs.items():
        step = _add(path, value=Code(config))
        if COMPUTED in short[case]:
            template = actions.carried(gotemplate.single(short[case]), slot.declarations)
            if COMPUTED in config:  # only a template can run the class's own actions
                sizes.check_limit("the template of our patch", len(template), sizes.PATCH_TEMPLATE, place)
            if len(template) <= sizes.PATCH_TEMPLATE:
                step = _add(path, valueFrom={"template": Code(template)})
        condition = gotemplate.selects(case, inputs, slot.condition)
        _check_condition(condition, slot)
        yield _patch(slot, f"-{case.version}-{case.arch}", condition, [step])


def _check_condition(condition: str, slot: Slot) -> None:
    place, remedy = slot.bootstrap.place(), "shorten the enabledIf of the patch that turns Ignition on"
    sizes.check_limit("the enabledIf of our patch", len(condition), sizes.CONDITION, place, remedy)


def _add(path: str, **source: Any) -> Json:
    return {"op": "add", "path": path, **source}


def _patch(slot: Slot, suffix: str, condition: str, steps: list[Json]) -> Json:
    patch: Json = {"name": f"sysextctl-{slot.name}{suffix}"}
    if "$" in condition:  # clusterctl must read it as it reads the class's own
        patch["enabledIf"] = Code(condition.rstrip("\n") + "\n")
    elif condition:
        patch["enabledIf"] = condition
    return patch | {"definitions": [{"selector": slot.selector, "jsonPatches": steps}]}


def _check_class(
    cluster_class: Object, variables: Sequence[Json], patches: Sequence[Json], fleet: Fleet
) -> None:
    place, theirs = cluster_class.node.place, items_at(cluster_class.node, "spec", "patches")
    ours = {patch["name"] for patch in patches}
    for patch in theirs:
        if text_at(patch, "name") in ours:
            cause = f"a patch is already named {text_at(patch, 'name')}"
            raise InputError(cause, place=patch.place, remedy=_DELETE)
    size = len(json.dumps([variables, patches, cluster_class.node.to_python()]))
    if size > sizes.OBJECT_BYTES or len(patches) + len(theirs) > sizes.PATCHES:
        cause = f"{cluster_class.label} would have {size:,} bytes, more than can be stored"
        raise InputError(cause, place=place, remedy="offer fewer versions, with --kubernetes")
    if size > sizes.APPLY_BYTES:
        fleet.progress.warn(f"{cluster_class.label} has {size:,} bytes: use `kubectl apply --server-side`")


def _warn_of_dropped(template: Template, offer: Offer) -> None:
    now = {(pool, str(case)) for each in offer.pools for case in each.cases for pool in ("", each.pool)}
    before = set()
    for known, pool in re.findall(_KNOWN_CASES, template.text):
        before |= {(pool, case) for case in re.findall(r'"(v[^"/]+/[^"]+)"', known)}
    if dropped := sorted(f"{case} to the pool {pool}" if pool else case for pool, case in before - now):
        offer.fleet.progress.warn(
            f"{template.name}: the class no longer offers {', '.join(dropped)}; a cluster that still runs "
            "one of them stops being reconciled"
        )
