"""Reads a unit as the node's systemd will: from the topmost layer, with the drop-ins of every layer."""

import posixpath
import re
from collections.abc import Callable, Iterable

from sysextctl.image.paths import Lookup, Resolved, resolve
from sysextctl.image.tree import Entry
from sysextctl.image.unit_files import LINK_SETTINGS, UNIT_FOLDERS, Setting, Unit, template_of

ETC_UNITS = "/etc/systemd/system"
SEARCHED = (ETC_UNITS, *UNIT_FOLDERS)  # the first wins

Children = Callable[[str], Iterable[str]]
"""The names in a folder."""

_OF_A_UNIT = re.compile(
    rf"(?:{'|'.join(SEARCHED)})/([^/]+\.(?:service|socket|timer|path|target|mount|automount|slice|swap))"
    r"(?:\.d/[^/.][^/]*\.conf|\.(?:wants|requires|upholds)/[^/]+)?"
)


def is_readable(entry: Entry | None) -> bool:
    """Return whether an entry is a file whose bytes are at hand, and not one that is known by name only."""
    return entry is not None and entry.kind == "file" and bool(entry.content or entry.opener)


def units_touched(paths: Iterable[str]) -> list[str]:
    """Return the names of the units that these paths define, mask or add to."""
    return list(dict.fromkeys(parts[1] for path in paths if (parts := _OF_A_UNIT.fullmatch(path))))


def unit_file(lookup: Lookup, name: str) -> Resolved:
    """Find the file of a unit, or else of its template. The path of a masked unit is /dev/null."""
    for each in dict.fromkeys((name, template_of(name))):
        for folder in SEARCHED:
            found = resolve(lookup, f"{folder}/{each}")
            if found.entry or found.path == "/dev/null":
                return found
    return Resolved(name, None, found.certain)


def merged_unit(lookup: Lookup, children: Children, name: str) -> Unit:
    """Return a unit with its drop-ins and links applied.

    It has no `path` if it is missing, masked, an alias, or known by name only.
    """
    unit, names = Unit(name), dict.fromkeys((name, template_of(name)))
    main = unit_file(lookup, name).entry
    if main and is_readable(main) and main.size and posixpath.basename(main.path) in names:
        unit.path = main.path
        unit.read(main)

    def within(ending: str) -> list[str]:
        folders = [f"{folder}/{each}.{ending}" for folder in SEARCHED for each in names]
        paths = {child: f"{folder}/{child}" for folder in reversed(folders) for child in children(folder)}
        return [paths[child] for child in sorted(paths) if not child.startswith(".")]

    for path in within("d"):
        if path.endswith(".conf") and (entry := resolve(lookup, path).entry) and is_readable(entry):
            unit.read(entry)
    for relation, key in LINK_SETTINGS.items():
        for path in within(relation):
            if isinstance(link := lookup(path), Entry) and link.kind == "link" and link.target != "/dev/null":
                unit.settings.setdefault(("Unit", key), []).append(Setting(posixpath.basename(path), path))
    return unit
