"""Reads the systemd units of an image or a node, each with its drop-ins applied."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sysextctl.image.paths import Lookup, Resolved, resolve
from sysextctl.image.systemd.lines import BLANKS, BOM, is_readable, numbered_lines, text_of
from sysextctl.image.tree import Entry, Tree

UNIT_FOLDERS = ("/usr/local/lib/systemd/system", "/usr/lib/systemd/system")
ETC_UNITS = "/etc/systemd/system"
NODE_UNIT_FOLDERS = (ETC_UNITS, *UNIT_FOLDERS)  # the first that has a name wins
LINK_SETTINGS = {"wants": "Wants", "requires": "Requires", "upholds": "Upholds"}
TRUE = ("1", "yes", "y", "true", "t", "on")
FALSE = ("0", "no", "n", "false", "f", "off")

_TYPES = "service|socket|timer|path|target|mount|automount|slice|swap"
_UNIT_PATH = re.compile(
    rf"(?:{'|'.join(NODE_UNIT_FOLDERS)})/(?P<unit>[^/]+\.(?:{_TYPES})|(?:{_TYPES})(?=\.d/))"
    r"(?:\.d/(?P<drop_in>[^/.][^/]*\.conf)|\.(?P<relation>wants|requires|upholds)/(?P<other>[^/]+))?"
)
_EXEC_KEYS = [
    f"Exec{step}"
    for step in ("Condition", "StartPre", "Start", "StartPost", "Reload", "StopPre", "Stop", "StopPost")
]
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|\\.|\S)++""")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
# An empty assignment clears other lists, but not these.
NEVER_RESET = (
    *("Wants", "Requires", "Requisite", "BindsTo", "Upholds", "OnFailure", "OnSuccess"),
    *("After", "Before", "Conflicts", "PartOf"),
)

Children = Callable[[str], Iterable[str]]
"""The names in a folder."""


class Setting(NamedTuple):
    value: str
    place: str  # path:line


class UnitLine(NamedTuple):
    """Holds one line of a unit file. For a line that is no assignment, `value` is its whole text."""

    number: int  # where it starts
    kind: Literal["assignment", "header", "open header", "stray"]
    section: str
    key: str
    value: str


class NamedAccount(NamedTuple):
    """Holds a user or a group that must exist when a unit starts."""

    kind: Literal["user", "group"]
    name: str
    key: str
    place: str


@dataclass
class Unit:
    """Holds the settings that a unit has after its drop-ins."""

    name: str
    path: str = ""  # of its own file; empty for an instance, an alias, and a file that cannot be read
    masked: bool = False
    files: list[Entry] = field(default_factory=list)  # its own or its template's file, then the drop-ins
    settings: dict[tuple[str, str], list[Setting]] = field(default_factory=dict)
    assigned: list[tuple[str, str]] = field(default_factory=list)  # each key and its place, in order
    bad_header: str = ""  # the place of a section header without its ], which ends the reading of a file

    @property
    def type(self) -> str:
        """The ending of its name, such as `service`."""
        return self.name.rpartition(".")[2]

    @property
    def section(self) -> str:
        """The section that belongs to its type, such as `Service`."""
        return self.type.title()

    @property
    def is_whole(self) -> bool:
        """Whether its file and all its drop-ins were read, so that a setting which is not seen is unset."""
        has_file = bool(self.files) and not self.files[0].path.endswith(".conf")
        return has_file and all(map(is_readable, self.files))

    def all(self, section: str, *keys: str) -> list[Setting]:
        """Return every setting of these keys in a section."""
        return [setting for key in keys for setting in self.settings.get((section, key), ())]

    def last(self, section: str, key: str) -> str:
        """Return the value that counts for a key, or an empty string if it is not set."""
        return next((setting.value for setting in reversed(self.all(section, key))), "")

    def last_place(self, *keys: str) -> str:
        """Return the last line that sets or clears one of these keys, or else the unit's first file."""
        return next((place for key, place in reversed(self.assigned) if key in keys), self.files[0].path)

    def names(self, section: str, *keys: str) -> list[Setting]:
        """Return each word of the settings that list units."""
        return [
            Setting(word, setting.place)
            for setting in self.all(section, *keys)
            for word in setting.value.split()
        ]

    def command_lines(self) -> list[Setting]:
        """Return every Exec setting that runs a command. `programs` splits one."""
        return self.all(self.section, *_EXEC_KEYS)

    def accounts(self) -> list[NamedAccount]:
        """Return the accounts that systemd looks up by name, and does not make by itself."""

        def last(key: str) -> list[Setting]:
            return self.all(self.section, key)[-1:]

        dynamic = self.last(self.section, "DynamicUser").lower() in TRUE
        made = {setting.value for setting in last("User") + last("Group")} if dynamic else set()
        named = {key: last(key) for key in ("User", "Group", "SocketUser", "SocketGroup")}
        named["SupplementaryGroups"] = self.names(self.section, "SupplementaryGroups")
        return [
            NamedAccount("user" if key.endswith("User") else "group", name, key, place)
            for key, settings in named.items()
            for name, place in settings
            if name not in made and not name.isdigit() and "%" not in name
        ]

    def triggered(self) -> list[Setting]:
        """Return the unit that a socket, timer or path starts."""
        stem, _, kind = self.name.rpartition(".")
        if not self.path or kind not in ("socket", "timer", "path"):
            return []
        per_connection = "@" if self.last("Socket", "Accept").lower() in TRUE else ""
        named = self.last(kind.title(), "Service" if kind == "socket" else "Unit")
        return [Setting(named or f"{stem}{per_connection}.service", self.path)]

    def read(self, entry: Entry) -> None:
        """Apply a unit file or a drop-in to the settings so far."""
        self.files.append(entry)
        for number, kind, section, key, value in unit_lines(text_of(entry)):
            if kind == "open header":
                self.bad_header = self.bad_header or f"{entry.path}:{number}"
                break
            if kind != "assignment":
                continue
            self.assigned.append((key, f"{entry.path}:{number}"))
            values = self.settings.setdefault((section, key), [])
            if value:
                values.append(Setting(value, f"{entry.path}:{number}"))
            elif key not in NEVER_RESET:
                values.clear()


def unit_of(path: str) -> str:
    """Return the name of the unit whose file or drop-in this is, or `service` for `service.d`, or nothing."""
    parts = _UNIT_PATH.fullmatch(path)
    return parts["unit"] if parts and not parts["relation"] else ""


def is_unit_file(path: str) -> bool:
    """Return whether the path is that of a unit or a drop-in."""
    return bool(unit_of(path))


def units_touched(paths: Iterable[str]) -> list[str]:
    """Return the names of the units that these paths define, mask or add to."""
    names = (parts["unit"] for path in paths if (parts := _UNIT_PATH.fullmatch(path)))
    return list(dict.fromkeys(name for name in names if "." in name))


def read_units(tree: Tree) -> dict[str, Unit]:
    """Return, by name, the units that an image ships or adds to, as if there were no other files."""
    children = defaultdict(list)
    paths = [path for path in tree if path.startswith(UNIT_FOLDERS)]
    for path in paths:
        children[posixpath.dirname(path)].append(posixpath.basename(path))

    def lookup(path: str) -> Entry | None:
        return None if path == ETC_UNITS else tree.get(path)

    return {name: merged_unit(lookup, children.__getitem__, name) for name in units_touched(paths)}


def unit_file(lookup: Lookup, name: str) -> Resolved:
    """Find the file of a unit, or else of its template. The path of a unit that links there is /dev/null."""
    return _find(lookup, name)[1]


def merged_unit(lookup: Lookup, children: Children, name: str) -> Unit:
    """Return a unit with its drop-ins and links applied. A file hides one of its name in a later folder."""
    unit = Unit(name)
    path, (target, main, _) = _find(lookup, name)
    if target == "/dev/null" or (main and is_readable(main) and not main.size):
        unit.masked = True
    elif main and main.kind == "file" and posixpath.basename(target) == posixpath.basename(path):
        unit.path = path if posixpath.basename(path) == name and is_readable(main) else ""
        unit.read(main)

    def within(ending: str) -> list[str]:
        owners = [f"{folder}/{each}" for folder in NODE_UNIT_FOLDERS for each in _drop_in_names(name)]
        owners += (f"{folder}/{unit.type}" for folder in NODE_UNIT_FOLDERS)
        folders = [f"{owner}.{ending}" for owner in reversed(owners)]
        paths = {child: f"{folder}/{child}" for folder in folders for child in children(folder)}
        return [paths[child] for child in sorted(paths) if not child.startswith(".")]

    for path in within("d"):
        if path.endswith(".conf") and (entry := resolve(lookup, path).entry) and entry.kind == "file":
            unit.read(entry)
    for relation, key in LINK_SETTINGS.items():
        for path in within(relation):
            if isinstance(link := lookup(path), Entry) and link.kind == "link" and link.target != "/dev/null":
                unit.settings.setdefault(("Unit", key), []).append(Setting(posixpath.basename(path), path))
    return unit


def _find(lookup: Lookup, name: str) -> tuple[str, Resolved]:
    """Return the first path that has the unit or its template, and where that path leads."""
    for each in dict.fromkeys((name, template_of(name))):
        for folder in NODE_UNIT_FOLDERS:
            found = resolve(lookup, f"{folder}/{each}")
            if found.entry or found.path == "/dev/null":
                return f"{folder}/{each}", found
    return "", Resolved(name, None, found.certain)


def _drop_in_names(name: str) -> list[str]:
    """Return the names whose drop-ins a unit gets: its own, its template's, and prefixes like `a-.mount`."""
    stem, _, ending = name.rpartition(".")
    stem = stem.partition("@")[0]
    prefixes = [f"{stem[: dash.end()]}.{ending}" for dash in re.finditer("(?<=.)-", stem)]
    return list(dict.fromkeys([name, template_of(name), *reversed(prefixes)]))


def template_of(name: str) -> str:
    """Return `getty@.service` for `getty@tty1.service`, and any other name as it is."""
    return re.sub(r"@.*\.", "@.", name)


def programs(command_line: str) -> Iterator[tuple[str, str]]:
    """Yield the prefixes and the program of each command in an Exec setting."""
    first = True
    for word in _WORD.findall(command_line):
        if first and word != ";":
            bare = re.sub(r"""\\x([0-9a-f]{2})|["']""", lambda m: chr(int(m[1], 16)) if m[1] else "", word)
            program = bare.lstrip("@-:+!|")
            yield bare.removesuffix(program), program
        first = word == ";"


def words(text: str) -> list[str]:
    """Return the words of a command line or a list, without their quotes."""
    return [_QUOTED.sub(lambda part: part[0][1:-1], word) for word in _WORD.findall(text)]


def has_open_quote(command_line: str) -> bool:
    """Return whether a command line has a quote that is never closed."""
    unquoted = _QUOTED.sub("", re.sub(r"\\.", "", command_line))
    return "'" in unquoted or '"' in unquoted


def unit_lines(text: str) -> Iterator[UnitLine]:
    """Yield the lines of a unit or a drop-in, without comments, and with continued lines joined."""
    section, pieces, start = "", list[str](), 0
    for number, raw in numbered_lines(text.removeprefix(BOM) + "\n"):
        if raw.lstrip(BLANKS).startswith(("#", ";")):
            continue
        start = start if pieces else number
        if (len(raw) - len(raw.rstrip("\\"))) % 2:
            pieces.append(raw[:-1])
            continue
        line, pieces = " ".join([*pieces, raw]).strip(BLANKS), []
        key, assigns, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
            yield UnitLine(start, "header", section, "", line)
        elif line.startswith("["):
            yield UnitLine(start, "open header", section, "", line)
        elif key and assigns:
            yield UnitLine(start, "assignment", section, key.strip(BLANKS), value.strip(BLANKS))
        elif line:
            yield UnitLine(start, "stray", section, "", line)


def unit_name_for_path(path: str) -> str:
    """Return the stem of the mount or swap unit for a path, as `systemd-escape --path` does."""
    plain = "/".join(part for part in path.split("/") if part not in ("", "."))
    escaped = re.sub(
        rb"^\.|[^A-Za-z0-9:_./]", lambda byte: rb"\x%02x" % byte[0][0], plain.encode(errors="replace")
    )
    return escaped.decode().replace("/", "-") or "-"
