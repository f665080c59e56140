"""Writes a node as a Gardener OperatingSystemConfig: inline files, units, and containerd's typed settings."""

import base64
import gzip
import io
import re
from collections.abc import Iterator
from typing import Any

from sysextctl.base import yaml_writer
from sysextctl.base.errors import InputError, Place
from sysextctl.base.progress import Progress
from sysextctl.cluster import sizes
from sysextctl.cluster.gardener_plugins import plugin_entries, warn_of_newer_host
from sysextctl.node.assemble import assemble
from sysextctl.node.model import UNIT_FOLDER, File, NodeConfig, Resource, Unit
from sysextctl.node.parts.containerd import containerd_config, containerd_settings
from sysextctl.node.plan import Choice, NodePlan
from sysextctl.project.node_containerd import Containerd, Registry

Json = dict[str, Any]

_PAUSE_IMAGE = "registry.k8s.io/pause:3.10"
_RESTARTED_FOR_DROPINS = ("containerd.service",)
# The units that Gardener itself lists in a shoot's config.
_GARDENERS_UNITS = re.compile(
    r"(kubelet|containerd|systemd-sysctl|updatecacerts|sshd-ensurer|valitail|var-lib-kubelet"
    r"|gardener-[a-z-]+|containerd-logrotate|opentelemetry-collector[a-z-]*)\.(service|timer|path|mount)"
)


def operating_system_config(plan: NodePlan, name: str, os_type: str, progress: Progress) -> str:
    """Return a node as the YAML of an OperatingSystemConfig.

    Raises InputError for a wrong name or type, for what the format cannot express, and if it is too large.
    """
    for option, value in (("name", name), ("type", os_type)):
        if not re.fullmatch("[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", value):
            raise InputError(f"the {option} cannot be '{value}'", remedy="use a-z, 0-9 and -")
    if kubernetes := plan.choice("kubernetes"):
        progress.warn(
            f"{kubernetes.place}: Gardener installs a kubelet of its own, whose command line this "
            "extension's kubeadm drop-in would replace; name the other extensions to leave it out"
        )
    warn_of_newer_host(plan.choice("containerd"), progress)
    settings = containerd_settings(plan.project)
    extra = []
    if settings:
        # Gardener's agent edits config.toml, which Flatcar's containerd reads only with our drop-in.
        extra.append(NodeConfig(systemd=containerd_config(Containerd(place=settings.place), None).systemd))
    config = assemble(plan, extra=extra, units_only=True, with_containerd=False, progress=progress)
    _check_expressible(config)

    files = list(config.storage.files)
    units = []
    for unit in config.systemd.units:
        if unit.contents or unit.enabled is not None or unit.name in _RESTARTED_FOR_DROPINS:
            units.append(unit)
        else:  # the agent would enable and restart a listed unit, which nobody asked for
            folder = f"{UNIT_FOLDER}/{unit.name}.d"
            files += [File.of(f"{folder}/{d.name}", d.contents or "", d.place) for d in unit.dropins]
    spec: Json = {"type": os_type, "purpose": "reconcile"}  # `provision` may not configure containerd
    if settings:
        spec["criConfig"] = _cri_config(settings, plan.choice("containerd"), progress)
    entries = _with_dropin_files([_unit(unit, files) for unit in units], files)
    spec |= _filled(units=entries, files=[_file(file) for file in files])
    header = {"apiVersion": "extensions.gardener.cloud/v1alpha1", "kind": "OperatingSystemConfig"}
    text = yaml_writer.dump(header | {"metadata": {"name": name}, "spec": spec})
    if (size := len(text.encode())) > sizes.OBJECT_BYTES:
        cause = f"the config would have {size:,} bytes; Gardener's Secret holds {sizes.OBJECT_BYTES:,}"
        raise InputError(
            cause, place=plan.project.place.at("node"), remedy="ship large files in an extension"
        )
    return text


def _check_expressible(config: NodeConfig) -> None:
    for what, place in _beyond_files_and_units(config):
        raise _inexpressible(what, place)


def _beyond_files_and_units(config: NodeConfig) -> Iterator[tuple[str, Place]]:
    for key, section in config.said().items():
        for name, value in section.said().items():
            if (key, name) not in (("storage", "files"), ("systemd", "units")):
                first = value[0] if isinstance(value, tuple) else value
                yield f"{key}.{name}", getattr(first, "place", section.place)
    for unit in config.systemd.units:
        if unit.mask:
            yield "a masked unit", unit.place.at("mask")
        yield from (("an empty drop-in", dropin.place) for dropin in unit.dropins if not dropin.contents)


def _file(file: File) -> Json:
    if file.append:
        raise _inexpressible("appended contents", file.place)
    if any(owner.id or owner.name not in (None, "root") for owner in (file.user, file.group)):
        raise _inexpressible("a file's owner", file.place)
    if not (data := _data(file)):
        raise _inexpressible(
            "a download" if data is None and file.contents.source else "an empty file", file.place
        )
    # What was compressed stays hidden from template engines.
    text = None if file.contents.compression else Resource.of(data).inline
    inline = (
        {"encoding": "", "data": text}
        if text
        else {"encoding": "b64", "data": base64.b64encode(data).decode()}
    )
    mode = 0o644 if file.mode is None else file.mode
    return {"path": file.path, "permissions": int(mode), "content": {"inline": inline}}


def _data(file: File) -> bytes | None:
    """Return a file's bytes as the node has them, since the agent unpacks nothing."""
    data = file.contents.data
    if data and file.contents.compression:  # a file that is cut off here makes the config too large
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(sizes.OBJECT_BYTES + 1)
    return data


def _unit(unit: Unit, files: list[File]) -> Json:
    """Return a unit's entry.

    The agent restarts it when one of its filePaths changes, or stops it if disabled.
    """
    enable = bool(unit.enabled) or (unit.enabled is None and not unit.contents)
    texts = [unit.contents or "", *(dropin.contents or "" for dropin in unit.dropins)]
    words = set(re.findall(r"/[^\s\"':;]+", "\n".join(texts)))
    return {"name": unit.name, "enable": enable, "command": "restart" if enable else "stop"} | _filled(
        content=unit.contents,
        dropIns=[{"name": dropin.name, "content": dropin.contents} for dropin in unit.dropins],
        filePaths=[file.path for file in files if file.path in words],
    )


def _with_dropin_files(units: list[Json], files: list[File]) -> list[Json]:
    """Return the units, with each file in the folder of one of them, or of one of Gardener's, as a drop-in.

    The agent deletes the folder of a unit that has no `dropIns`. The file stays among `files` too, since the
    agent's last step is to delete each file that an earlier config had and this one lacks.
    """
    by_name = {unit["name"]: unit for unit in units}
    for file in files:
        found = re.fullmatch(rf"{UNIT_FOLDER}/([^/]+)\.d/([^/]+\.conf)", file.path)
        text = Resource.of(_data(file) or b"").inline
        if found and text and (found[1] in by_name or _GARDENERS_UNITS.fullmatch(found[1])):
            unit = by_name.setdefault(found[1], {"name": found[1]})  # Gardener's `enable` and `command` hold
            unit.setdefault("dropIns", []).append({"name": found[2], "content": text})
    return list(by_name.values())


def _cri_config(settings: Containerd, ours: Choice | None, progress: Progress) -> Json:
    if not settings.sandbox_image:
        progress.warn(f"{settings.place}: Gardener requires a sandboxImage; using {_PAUSE_IMAGE}")
    containerd = _filled(
        sandboxImage=settings.sandbox_image or _PAUSE_IMAGE,
        registries=[_registry(registry) for registry in settings.registries],
        plugins=plugin_entries(settings, ours, progress),
    )
    return {"name": "containerd", "cgroupDriver": settings.cgroup_driver, "containerd": containerd}


def _registry(registry: Registry) -> Json:
    for host in registry.hosts:
        host.require_gardener_fields()
    hosts = [
        _filled(url=h.url, capabilities=h.capabilities, caCerts=h.ca_certs, overridePath=h.override_path)
        for h in registry.hosts
    ]
    return _filled(
        upstream=registry.upstream,
        server=registry.server,
        hosts=hosts,
        readinessProbe=registry.readiness_probe,
    )


def _filled(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def _inexpressible(what: str, place: Place) -> InputError:
    remedy = "Gardener takes only inline files and units: do this in a unit, or ship it in an extension"
    return InputError(f"an OperatingSystemConfig cannot express {what}", place=place, remedy=remedy)
