"""Checks for lines and drop-ins that systemd ignores, and for limits that a replaced unit loses."""

from collections.abc import Iterator
from difflib import get_close_matches

from sysextctl.base.typos import mistyped
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import Node, file_of
from sysextctl.builder.checks.unit_needs import unit_owner
from sysextctl.builder.checks.units import INSTALL_KEYS, pulled_in
from sysextctl.hosts.known_settings import with_known_settings
from sysextctl.image.systemd.lines import is_readable, text_of
from sysextctl.image.systemd.unit_keys import find_key, keys_in, newest_release, sections_of
from sysextctl.image.systemd.unit_values import value_fault
from sysextctl.image.tree import Entry
from sysextctl.image.unit_files import (
    ETC_UNITS,
    NEVER_RESET,
    NODE_UNIT_FOLDERS,
    Setting,
    Unit,
    UnitLine,
    unit_lines,
    unit_of,
)

UNIT_SETTING = rules.declare(
    "unit-setting",
    "warning",
    "systemd skips the line or refuses the unit, and says so only in the node's journal",
    "correct the line, or start a key of your own with X-",
)
DROP_IN = rules.declare(
    "drop-in",
    "warning",
    "the drop-in does nothing, and the node gives no sign of that",
    "name its folder after a unit that the node has; to start a unit, let multi-user.target uphold it",
)
UNIT_LIMITS = rules.declare(
    "unit-limits",
    "warning",
    "systemd's defaults are lower, and the unit's processes and containers inherit them",
    "repeat these settings, or change the unit with a drop-in instead of replacing it",
)

_LIMIT_KEYS = ("Limit", "TasksMax", "Delegate", "KillMode")
_TARGETS = [
    f"{name}.target"
    for name in ("multi-user", "default", "network-online", "local-fs", "remote-fs", "sockets", "timers")
]


def check_settings(node: Node) -> Iterator[Finding]:
    """Yield a finding for each line in the subject's units and drop-ins that the host's systemd skips."""
    release = node.host.systemd[0] if node.host.systemd else newest_release()
    for path in (entry.path for entry in node.entries if unit_of(entry.path)):
        entry = node.resolve(path).entry
        if entry and node.ships(entry):
            for number, fault in ignored_lines(text_of(entry), unit_of(path).rpartition(".")[2], release):
                yield UNIT_SETTING.broken(f"{entry.path}:{number}", fault)


def ignored_lines(text: str, unit_type: str, release: int) -> Iterator[tuple[int, str]]:
    """Yield the number of each line that this release of systemd skips, and why."""
    sections = sections_of(unit_type)
    for line in unit_lines(text):
        if line.kind == "open header":
            return
        if line.section and line.section not in sections:
            if line.kind == "header" and not line.section.startswith("X-"):
                known = ", ".join(f"[{section}]" for section in sections)
                yield line.number, f"{line.value} is skipped: the sections of a .{unit_type} are {known}"
        elif line.kind == "stray":
            yield line.number, f"'{line.value[:60]}' is no KEY=VALUE; does the line above lack its final \\?"
        elif line.kind == "assignment" and (fault := _assignment_fault(line, sections, release)):
            yield line.number, fault


def _assignment_fault(line: UnitLine, sections: tuple[str, ...], release: int) -> str:
    _, _, section, name, value = line
    homes = find_key(name)
    if not section:
        return f"{name}= stands before the first section header"
    if name.startswith("X-"):
        return ""
    if section not in homes:
        if home := next((each for each in sections if each in homes), ""):
            return f"{name}= belongs in [{home}], and not in [{section}]"
        known = {key.lower(): key for key in keys_in(section)}
        like = get_close_matches(name.lower(), known, n=1, cutoff=0.8)
        return f"{name}= is no key of [{section}]" + (f"; did you mean {known[like[0]]}=?" if like else "")
    key = homes[section]
    if key.since > release:
        return f"{name}= needs systemd {key.since}, and the host has {release}"
    if 0 < key.gone <= release:
        return f"{name}= is no longer read by systemd {release}"
    if not value and section == "Unit" and name in NEVER_RESET:
        return f"an empty {name}= clears nothing; only a unit that replaces this one can drop a dependency"
    fault = value_fault(name, key.kind, value, release)
    return fault and f"{name}= has a value that systemd rejects: {fault}"


def check_drop_ins(node: Node) -> Iterator[Finding]:
    """Yield a finding for each drop-in whose unit is missing, or whose [Install] section nothing acts on."""
    enabled = node.config.enabled if node.subject.config and node.config else ()
    for unit in node.units.values():
        own = [entry.path for entry in unit.files if node.ships(entry) and unit_of(entry.path) == unit.name]
        own = [path for path in own if path.endswith(".conf")]
        if not own or unit.masked:
            continue
        if absence := _absence(node, unit):
            yield DROP_IN.broken(own[0], f"is for {unit.name}, {absence}")
        installs = [place for _, place in unit.all("Install", *INSTALL_KEYS) if file_of(place) in own]
        # For an image's own unit, unit-not-started says the same.
        judged = not node.subject.config and unit.path in node.subject.tree
        if installs and not judged and unit.name not in {*enabled, *pulled_in(node)}:
            yield DROP_IN.broken(installs[0], f"is in an [Install] section, but nothing enables {unit.name}")


def _absence(node: Node, unit: Unit) -> str:
    """Return why the node lacks the unit of a drop-in, or nothing if it may have it."""
    found = node.unit_file(unit.name)
    # Generators make units of the other types, and `a-.service.d` is for many units.
    if found.entry or unit.type not in ("service", "socket", "timer", "path") or "-." in unit.name:
        return ""
    if like := _meant_unit(node, unit.name):
        return f"but the node's unit is named {like}"
    # An image may bring drop-ins for units that only some of its nodes have.
    if not node.subject.config:
        return ""
    if owner := unit_owner(node, unit.name):
        return f"which comes from {owner}, and that is switched off"
    return "which the node does not have" if found.certain else ""


def check_unit_names(node: Node) -> Iterator[Finding]:
    """Yield a finding for each unit that is enabled, wanted or named under [Install] by a mistyped name."""
    enabled = node.subject.config.enabled if node.subject.config else ()
    named = [Setting(name, f"{ETC_UNITS}/{name}") for name in enabled]
    for unit in node.units.values():
        named += unit.names("Unit", "Wants") + unit.names("Install", *INSTALL_KEYS)
    for name, place in named:
        if not node.unit_file(name).entry and (like := _meant_unit(node, name)):
            yield rules.UNIT_DEPENDENCY.warning(place, f"names {name}, but the node's unit is named {like}")


def _meant_unit(node: Node, name: str) -> str:
    """Return the unit of the node whose name is one slip from that of a missing unit, or nothing."""
    known = {each for folder in NODE_UNIT_FOLDERS for each in node.names_in(folder)} | set(_TARGETS)
    known.update(unit_of(path) for builtin in node.builtins for path in builtin.tree)
    # Names like etcd and etcd2 are both in use.
    alike = sorted(each for each in known if _digits(each) == _digits(name))
    return "" if name in known else mistyped(name, alike)


def _digits(name: str) -> list[str]:
    return [character for character in name if character.isdigit() or character == "@"]


def check_limits(node: Node) -> Iterator[Finding]:
    """Yield a finding for each unit that replaces another, and leaves one of its limits unset."""
    for unit in node.units.values():
        if unit.is_whole and unit.path in node.subject.tree and (covered := _covered(node, unit)):
            earlier = Unit(unit.name)
            earlier.read(covered)
            lost = [
                f"{key}={earlier.last(section, key)}"
                for section, key in earlier.settings
                if key.startswith(_LIMIT_KEYS) and earlier.last(section, key) and not unit.last(section, key)
            ]
            if lost:
                message = f"replaces the node's {unit.name}, but lacks its {', '.join(lost)}"
                yield UNIT_LIMITS.broken(unit.path, message)


def _covered(node: Node, unit: Unit) -> Entry | None:
    """Return the readable file that the node would have for a unit without the subject."""
    for path in (f"{folder}/{unit.name}" for folder in NODE_UNIT_FOLDERS):
        layers = [*(builtin.tree.get for builtin in node.host.builtins), node.host.lookup]
        for lookup in layers if path == unit.path else [node.lookup]:
            if isinstance(entry := with_known_settings(lookup(path)), Entry) and is_readable(entry):
                return entry
    return None
