"""Finds the mistakes in a team's bootstrap config, most of which admission lets through.

The webhook never transpiles, and without `strict` the controller discards the transpiler's warnings.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, get_args

from sysextctl.base.errors import Place, did_you_mean
from sysextctl.base.yamlfile import Node
from sysextctl.cluster import clashes, cloud_init, machines, transpiler
from sysextctl.cluster.findings import Finding, with_certainty
from sysextctl.cluster.splice import child, is_open, items_at, text_at
from sysextctl.cluster.template import Bootstrap
from sysextctl.node.model import Part, field_types
from sysextctl.node.readers.clc import SHORTHANDS, Document

_TRANSPILER_ONLY = (*SHORTHANDS, "create", "replace", "path")  # it knows them; snippets may not have them


def check_bootstrap(bootstrap: Bootstrap, *, has_kubernetes: bool) -> Iterator[Finding]:
    """Yield what keeps a config's machines from running Flatcar, whatever we add.

    For a cloud-init config, all of it is part of the move to Ignition, and so certain.
    """
    provider = bootstrap.hardware[0].provider if bootstrap.hardware else ""

    def check(spec: Node | None) -> Iterator[Finding]:
        yield from cloud_init.check_spec(spec, provider)
        yield from clashes.check_claims(clashes.claims_of_spec(spec), bootstrap.place())

    yield from machines.check_reapplying(bootstrap)
    images = machines.check_images(bootstrap, has_kubernetes=has_kubernetes)
    if not bootstrap.is_ignition:
        yield _wrong_format(bootstrap)
    for found in (images, _in_each_variant(bootstrap, check)):
        yield from found if bootstrap.is_ignition else with_certainty(found, True)


def check_config(bootstrap: Bootstrap, config: Node | None, ours: Mapping[str, Any]) -> Iterator[Finding]:
    """Yield the faults of a team's additionalConfig, alone and together with its spec and our entries."""
    claims = (*clashes.claims_of_ours(ours), *clashes.claims_of_config(config))

    def check(spec: Node | None) -> Iterator[Finding]:
        yield from clashes.check_claims((*clashes.claims_of_spec(spec), *claims), bootstrap.place())
        yield from _check_devices(spec, config, ours)

    yield from _in_each_variant(bootstrap, check)
    yield from transpiler.check_additional_config(config)
    yield from _check_overrides(config)
    yield from _check_hashes(config)
    yield from _check_strictness(bootstrap.spec, config)
    for unit in ours.get("systemd", {}).get("units", ()):
        if unit["name"] == "kubeadm.service" and ("contents" in unit or unit.get("mask")):
            cause = "a snippet of the project file replaces kubeadm.service, which Cluster API writes"
            yield Finding(bootstrap.place(), cause, "add a drop-in instead")


def _in_each_variant(
    bootstrap: Bootstrap, check: Callable[[Node | None], Iterable[Finding]]
) -> Iterator[Finding]:
    yield from check(bootstrap.spec)
    for spec in bootstrap.variants:
        yield from with_certainty(check(spec), False) if bootstrap.is_optional else check(spec)


def _wrong_format(bootstrap: Bootstrap) -> Finding:
    written = text_at(bootstrap.spec, "format") or "cloud-config, the default"
    remedy = "Flatcar needs `format: ignition` here"
    if bootstrap.object.kind == "KubeadmControlPlaneTemplate":
        remedy += "; this kind is immutable, so in a class that is in use, rename it or set that by a patch"
    cause = f"{bootstrap.object.label} is not for Ignition: its format is {written}"
    return Finding(bootstrap.place("format"), cause, remedy)


def _check_strictness(spec: Node | None, config: Node | None) -> Iterator[Finding]:
    """Yield what `strict: true` refuses. Without it, yield a warning for each unknown key."""
    is_strict = text_at(spec, "ignition", "containerLinuxConfig", "strict") == "true"
    effect = "`strict: true` makes fatal" if is_strict else "Cluster API silently ignores"
    for place, cause, remedy in _unknown_keys(config, Document):
        yield Finding(place, f"{cause}, which {effect}", remedy, is_certain=is_strict)
    for key in ("files", "directories") if is_strict else ():
        for entry in items_at(config, "storage", key):
            if not child(entry, "mode"):
                remedy = f"add `mode: {'0644' if key == 'files' else '0755'}`"
                yield Finding(entry.place, "`strict: true` needs a mode here", remedy)


def _check_devices(spec: Node | None, config: Node | None, ours: Mapping[str, Any]) -> Iterator[Finding]:
    """Yield each device that is listed twice: the configs are appended, and Ignition refuses that."""
    for key, spec_key, steps in (("disks", "partitions", ()), ("filesystems", "filesystems", ("mount",))):
        taken = {
            entry.get("mount", entry)["device"]: "by a snippet of the project file"
            for entry in ours.get("storage", {}).get(key, ())
        }
        entries = [*items_at(spec, "diskSetup", spec_key)]
        entries += filter(None, (child(entry, *steps) for entry in items_at(config, "storage", key)))
        for entry in entries:
            if (device := text_at(entry, "device")) in taken:
                cause = f"{device} is also listed among the {key} {taken[device]}, and that aborts the boot"
                yield Finding(entry.place, cause, "keep one of the two")
            elif device:
                taken[device] = f"at {entry.place}"


def _check_overrides(config: Node | None) -> Iterator[Finding]:
    """Yield what in a team's additionalConfig would leave our entries without effect."""
    if other := child(config, "ignition", "config", "replace"):
        cause = "`replace` makes Ignition drop this whole config, with the extensions and kubeadm"
        yield Finding(other.place, cause, "list the other config under `append`")
    for unit in items_at(config, "systemd", "units"):
        if text_at(unit, "name") == "systemd-sysext.service" and text_at(unit, "mask") == "true":
            cause = "with systemd-sysext.service masked, the extensions are not merged"
            yield Finding(unit.place.at("mask"), cause, "remove this entry")


def _check_hashes(config: Node | None) -> Iterator[Finding]:
    for file in items_at(config, "storage", "files"):
        digest = child(file, "contents", "remote", "verification", "hash")
        function = text_at(digest) or text_at(digest, "function")
        if digest and function not in ("", "sha512") and not is_open(function):
            remedy = "write `hash: {function: sha512, sum: HEX}`"
            yield Finding(digest.place, "Cluster API cannot read this hash", remedy)


def _unknown_keys(node: Node | None, kind: Any) -> Iterator[tuple[Place, str, str]]:
    kind = next(iter(get_args(kind)), kind)  # of a list's items, or of an optional value
    if node is None or not (isinstance(kind, type) and issubclass(kind, Part)):
        return
    types = field_types(kind)
    for item in node.value if isinstance(node.value, list) else [node]:
        for key, value in item.value.items() if isinstance(item.value, dict) else ():
            if key in types:
                yield from _unknown_keys(value, types[key])
            elif key not in _TRANSPILER_ONLY:
                yield value.place, f"additionalConfig has the unknown key {key!r}", did_you_mean(key, types)
