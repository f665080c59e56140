"""Merges node configs. Nothing overrides anything: where two disagree, the error names both places."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, TypeVar

from msgspec.structs import replace

from sysextctl.base.errors import InputError, Place
from sysextctl.node.model import (
    UNIT_FOLDER,
    Directory,
    Entry,
    File,
    Filesystem,
    Luks,
    NodeConfig,
    Part,
    Partition,
    Raid,
    Resource,
    plain,
)

P = TypeVar("P", bound=Part)

# Mixing the fields of two of these would give something that neither author meant.
_INDIVISIBLE = (Entry, Filesystem, Luks, Partition, Raid, Resource)


def merge(configs: Iterable[NodeConfig], reserved: Mapping[str, Place] | None = None) -> NodeConfig:
    """Return the sum of the configs. `reserved` has the paths that units will write later.

    Raises InputError where two disagree. Saying the same thing twice is no clash.
    """
    listed = [NodeConfig(), *configs]
    _check_kernel_arguments(listed)
    _check_masks(listed)
    merged = _combine(listed, "Ignition")
    _check_paths(merged, reserved or {})
    return merged


def clash(cause: str, place: Place, other: Place) -> InputError:
    """Return the error for two entries that disagree, naming the places of both."""
    remedy = "keep one of the two: snippets and settings cannot override each other"
    return InputError(f"{cause} at {other or 'another place'}", place=place, remedy=remedy)


def _combine(parts: Sequence[P], title: str) -> P:
    first = parts[0]
    if isinstance(first, _INDIVISIBLE):
        return _the_same(parts, title)
    fields: dict[str, Any] = {}
    for name in dict.fromkeys(name for part in parts for name in part.said()):
        sayers = [part for part in parts if name in part.said()]
        values = [getattr(part, name) for part in sayers]
        if isinstance(values[0], Part):
            fields[name] = _combine(values, title)
        elif isinstance(values[0], tuple):
            fields[name] = _union([item for value in values for item in value])
        else:
            fields[name] = values[0]
            for part, value in zip(sayers, values, strict=True):
                if value != values[0]:
                    cause = f"'{name}' of {title} is also set, differently,"
                    raise clash(cause, part.place.at(name), sayers[0].place.at(name))
    return replace(first, **fields)


def _the_same(parts: Sequence[P], title: str) -> P:
    first = parts[0]
    for part in parts[1:]:
        if _only_appends(first) and _only_appends(part):
            assert isinstance(first, File) and isinstance(part, File)
            if plain(replace(first, append=())) == plain(replace(part, append=())):
                first = replace(first, append=first.append + part.append)
                continue
        if plain(part) != plain(first):
            raise clash(f"{title} is also defined, differently,", part.place, first.place)
    return first


def _only_appends(part: Part) -> bool:
    return isinstance(part, File) and not part.contents.said()


def _union(items: list[Any]) -> tuple[Any, ...]:
    if not isinstance(items[0], Part):
        return tuple(dict.fromkeys(items))
    groups: dict[str, list[Part]] = {}
    for item in items:
        groups.setdefault(title_of(item), []).append(item)
    return tuple(_combine(group, title) for title, group in groups.items())


def title_of(part: Part) -> str:
    """Return what tells an item from the others in its list, worded for a message."""
    fields = part.said()
    if isinstance(part, Resource):
        return part.source or json.dumps(part.inline)
    key = next(fields[name] for name in ("name", "device", "path", "number", "label") if fields.get(name))
    return f"the {type(part).__name__.lower().replace('dropin', 'drop-in')} {key}"


def _check_kernel_arguments(configs: Sequence[NodeConfig]) -> None:
    sections = [config.kernel_arguments for config in configs]
    wanted = {a: s.place.at("should_exist", n) for s in sections for n, a in enumerate(s.should_exist)}
    for section in sections:
        for number, argument in enumerate(section.should_not_exist):
            if argument in wanted:
                cause = f"the kernel argument {argument} is removed here, but added"
                raise clash(cause, section.place.at("should_not_exist", number), wanted[argument])


def _check_masks(configs: Sequence[NodeConfig]) -> None:
    units = [unit for config in configs for unit in config.systemd.units]
    masks = {unit.name: unit for unit in units if unit.mask}
    for unit in units:
        if unit.name in masks and not unit.mask and (unit.enabled or unit.contents):
            cause = f"{unit.name} is masked here, but enabled or defined"
            raise clash(cause, masks[unit.name].place.at("mask"), unit.place)


def _check_paths(config: NodeConfig, reserved: Mapping[str, Place]) -> None:
    """Raise InputError if files, directories, links, units or drop-ins compete for a path."""
    claims = [(path, "file", place) for path, place in reserved.items()]
    for unit in config.systemd.units:
        if unit.contents or unit.mask:
            claims.append((f"{UNIT_FOLDER}/{unit.name}", "unit", unit.place))
        claims += [(f"{UNIT_FOLDER}/{unit.name}.d/{d.name}", "drop-in", d.place) for d in unit.dropins]
    claims += [(entry.path, type(entry).__name__.lower(), entry.place) for entry in config.storage.entries]
    taken: dict[str, tuple[str, Place]] = {}
    for path, kind, place in claims:
        if path in taken:
            raise clash(f"{path} is a {kind} here, but also a {taken[path][0]}", place, taken[path][1])
        taken[path] = kind, place
    folders = {entry.path for entry in config.storage.entries if isinstance(entry, Directory)}
    for path, _, place in claims:
        for parent in map(str, PurePosixPath(path).parents):
            if parent in taken and parent not in folders:
                raise clash(
                    f"{path} lies below {parent}, which is a {taken[parent][0]}", place, taken[parent][1]
                )
