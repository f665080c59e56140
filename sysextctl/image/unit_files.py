"""Reads the systemd units of an image or a node, each with its drop-ins applied."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sysextctl.image.paths import resolve
from sysextctl.image.systemd.lines import BLANKS, BOM, is_readable, numbered_lines, text_of
from sysextctl.image.tree import Entry

UNIT_FOLDERS = ("/usr/local/lib/systemd/system", "/usr/lib/systemd/system")
NODE_UNIT_FOLDERS = ("/etc/systemd/system", *UNIT_FOLDERS)  # the first that has a name wins
LINK_SETTINGS = {"wants": "Wants", "requires": "Requires", "upholds": "Upholds"}
TRUE = ("1", "yes", "y", "true", "t", "on")
FALSE = ("0", "no", "n", "false", "f", "off")

_TYPES = "service|socket|timer|path|target|mount|automount|slice|swap"
_UNIT_PATH = re.compile(
    rf"(?P<folder>{'|'.join(NODE_UNIT_FOLDERS)})/(?P<unit>[^/]+\.(?:{_TYPES})|(?:{_TYPES})(?=\.d/))"
    r"(?:\.d/(?P<drop_in>[^/.][^/]*\.conf)|\.(?P<relation>wants|requires|upholds)/(?P<other>[^/]+))?"
)
_EXEC_KEYS = [
    f"Exec{step}"
    for step in ("Condition", "StartPre", "Start", "StartPost", "Reload", "StopPre", "Stop", "StopPost")
]
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|\\.|\S)++""")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
# An empty assignment clears other lists, but not these.
_NEVER_RESET = ("Wants", "Requires", "Requisite", "BindsTo", "Upholds", "OnFailure", "OnSuccess")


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
    path: str = ""  # of its own file; empty for an instance, an alias, and a unit from elsewhere
    masked: bool = False
    files: list[Entry] = field(default_factory=list)  # its own or its template's file, then the drop-ins
    settings: dict[tuple[str, str], list[Setting]] = field(default_factory=dict)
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
            values = self.settings.setdefault((section, key), [])
            if value:
                values.append(Setting(value, f"{entry.path}:{number}"))
            elif key not in _NEVER_RESET:
                values.clear()


def is_unit_file(path: str) -> bool:
    """Return whether the path is that of a unit or a drop-in."""
    parts = _UNIT_PATH.fullmatch(path)
    return parts is not None and not parts["relation"]


def read_units(files: Mapping[str, Entry], folders: Sequence[str] = UNIT_FOLDERS) -> dict[str, Unit]:
    """Return, by name, the units that these files define or add to.

    A unit file or a drop-in hides one of the same name in a later folder.
    """
    found = [parts for path in files if (parts := _UNIT_PATH.fullmatch(path)) and parts["folder"] in folders]
    units = {parts["unit"]: Unit(parts["unit"]) for parts in found if "." in parts["unit"]}
    drop_ins: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for parts in found:
        if parts["drop_in"]:
            drop_ins[parts["folder"], parts["unit"]][parts["drop_in"]] = parts[0]
        elif parts["relation"] and files[parts[0]].kind == "link" and files[parts[0]].target != "/dev/null":
            key = ("Unit", LINK_SETTINGS[parts["relation"]])
            units[parts["unit"]].settings.setdefault(key, []).append(Setting(parts["other"], parts[0]))
    for unit in units.values():
        _read_unit_file(unit, files, folders)
        sources = [(folder, name) for folder in folders for name in _drop_in_names(unit.name)]
        sources += ((folder, unit.type) for folder in folders)
        paths = {name: path for source in reversed(sources) for name, path in drop_ins[source].items()}
        for _, path in sorted(paths.items()):
            if (entry := _followed(files, path)) and entry.kind == "file":
                unit.read(entry)
    return units


def _read_unit_file(unit: Unit, files: Mapping[str, Entry], folders: Sequence[str]) -> None:
    candidates = (f"{folder}/{name}" for name in (unit.name, template_of(unit.name)) for folder in folders)
    path = next((path for path in candidates if path in files), "")
    entry = _followed(files, path) if path else None
    if entry is None or entry.kind != "file":
        unit.masked = bool(path) and files[path].target == "/dev/null"
    elif is_readable(entry) and not entry.size:
        unit.masked = True
    elif posixpath.basename(entry.path) == posixpath.basename(path):  # else an alias
        unit.path = path if posixpath.basename(path) == unit.name else ""
        unit.read(entry)


def _followed(files: Mapping[str, Entry], path: str) -> Entry | None:
    return resolve(files.get, path).entry if files[path].kind == "link" else files[path]


def _drop_in_names(name: str) -> list[str]:
    """Return the names whose drop-ins a unit gets: its own, its template's, and prefixes like `a-.mount`."""
    stem, _, ending = name.rpartition(".")
    stem = stem.partition("@")[0]
    prefixes = [f"{stem[: dash.end()]}.{ending}" for dash in re.finditer("(?<=.)-", stem)]
    return [name, template_of(name), *reversed(prefixes)]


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
