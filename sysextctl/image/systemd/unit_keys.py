"""Knows which keys systemd reads in each section of a unit. scripts/unit_keys.py writes the table."""

import functools
from pathlib import Path
from typing import NamedTuple

import msgspec

UNIT_TYPES = (
    "service",
    "socket",
    "timer",
    "path",
    "target",
    "mount",
    "automount",
    "slice",
    "swap",
    "scope",
    "device",
)


class Key(NamedTuple):
    """Describes a key in one section."""

    kind: str  # systemd's own name for the kind of value, such as BOOLEAN
    since: int  # the release that added it; 0 if every release in the table has it
    gone: int  # a release that no longer has it; 0 if the newest does


class _Table(msgspec.Struct):
    releases: list[int]
    keys: dict[str, list[tuple[str, str, int, int]]]


@functools.cache
def _table() -> _Table:
    return msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=_Table)


def newest_release() -> int:
    """Return the newest systemd whose keys the table has."""
    return max(_table().releases)


def sections_of(unit_type: str) -> tuple[str, ...]:
    """Return the sections that a unit of this type, such as `service`, may have."""
    return "Unit", unit_type.title(), "Install"


def find_key(name: str) -> dict[str, Key]:
    """Return a key's description for each section that has it."""
    rows = _table().keys.get(name, ())
    return {section: Key(*row[1:]) for row in rows for section in row[0].split()}


def keys_in(section: str) -> list[str]:
    """Return the names of all keys that some release reads in a section."""
    return [name for name in _table().keys if section in find_key(name)]
