"""Lays the configs that `ignition.config.merge` holds inline over a node's config, as Ignition does."""

import gzip
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace

from sysextctl.base import limits
from sysextctl.base.errors import InputError
from sysextctl.node.merge import merge, title_of
from sysextctl.node.model import Entry, NodeConfig, Part, Resource, Storage, plain
from sysextctl.node.readers.snippets import read_merged
from sysextctl.node.rules import Fault, faults

P = TypeVar("P", bound=Part)

_DEEPEST = 8


@dataclass
class Flattened:
    """Holds all that a node is told, as far as it can be read here, and the faults of its merged configs."""

    config: NodeConfig
    faults: list[Fault] = field(default_factory=list)
    partial: bool = False  # whether a merged config is downloaded, or cannot be read


def flatten(config: NodeConfig, depth: int = 0) -> Flattened:
    """Return a config with its merged configs applied. A later one wins, and a child over its parent."""
    whole = Flattened(config)
    for resource in config.ignition.config.merge:
        try:
            child, version = _read(resource) if depth < _DEEPEST else (None, "")
        except InputError as error:
            whole.faults.append(Fault(error.place, f"{error.cause}, so this config is not checked", False))
            child, version = None, ""
        if child is None:
            whole.partial = True
            continue
        found = list(faults(child, takes_arn=version >= "3.4"))
        whole.faults += found
        if any(fault.is_fatal for fault in found):
            whole.partial = True
            continue
        try:
            merge([child])
        except InputError as error:  # its own entries clash
            whole.faults.append(Fault(error.place, error.cause, False))
        inner = flatten(child, depth + 1)
        whole.faults += [*inner.faults, *_overrides(whole.config, inner.config)]
        whole.config, whole.partial = _overlay(whole.config, inner.config), whole.partial or inner.partial
    return whole


def contents_of(resource: Resource) -> bytes | None:
    """Return the bytes that a sound resource stands for, or None if the node downloads them."""
    data = resource.data
    if data is None or not resource.compression:
        return data
    return gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.METADATA_BYTES)


def _read(resource: Resource) -> tuple[NodeConfig | None, str]:
    data = contents_of(resource)
    return (None, "") if data is None else read_merged(data.decode(errors="replace"), resource.place)


def _overrides(parent: NodeConfig, child: NodeConfig) -> Iterator[Fault]:
    """Yield a fault for each file, link and unit that the child takes from the parent."""
    entries = {entry.path: entry for entry in parent.storage.entries}
    for entry in child.storage.entries:
        if (old := entries.get(entry.path)) and (type(old) is not type(entry) or _differ(old, entry)):
            yield Fault(entry.place, f"{entry.path} overrides the one at {old.place}", False)
    units = {unit.name: unit for unit in parent.systemd.units}
    for unit in child.systemd.units:
        if (first := units.get(unit.name)) and (_differ(first, unit) or (unit.mask and first.enabled)):
            yield Fault(unit.place, f"{unit.name} overrides the one at {first.place}", False)


def _differ(old: Part, new: Part) -> bool:
    said = old.said()
    return any(
        name in said and not isinstance(value, tuple) and plain(value) != plain(said[name])
        for name, value in new.said().items()
    )


def _overlay(parent: P, child: P) -> P:
    if isinstance(parent, Storage) and isinstance(child, Storage):
        # Files, folders and links share their paths, so one kind takes the place of another.
        kinds: dict[str, type[Entry]] = {entry.path: type(entry) for entry in child.entries}
        kept = {
            name: tuple(each for each in getattr(parent, name) if kinds.get(each.path) in (None, type(each)))
            for name in ("files", "directories", "links")
        }
        parent = replace(parent, **kept)
    fields: dict[str, Any] = {}
    for name, value in child.said().items():
        old = getattr(parent, name)
        if isinstance(value, tuple):
            fields[name] = old + value if name == "append" else _joined(old + value)
        else:
            is_section = isinstance(value, Part) and not isinstance(value, Resource)
            fields[name] = _overlay(old, value) if is_section else value
    return replace(parent, **fields, place=child.place or parent.place)


def _joined(items: tuple[Any, ...]) -> tuple[Any, ...]:
    joined: dict[Any, Any] = {}
    for item in items:
        key = title_of(item) if isinstance(item, Part) else item
        joined[key] = _overlay(joined[key], item) if key in joined and isinstance(item, Part) else item
    return tuple(joined.values())
