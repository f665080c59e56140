"""Checks whether the node has the programs, units and files that its units need."""

import posixpath
from collections.abc import Iterator
from difflib import get_close_matches

from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import COMMAND_FOLDERS, Node, file_of
from sysextctl.image.elf import MAGIC
from sysextctl.image.paths import Resolved, is_below
from sysextctl.image.systemd.lines import is_readable
from sysextctl.image.unit_files import (
    ETC_UNITS,
    UNIT_FOLDERS,
    Setting,
    Unit,
    has_open_quote,
    programs,
    words,
)

BUILTIN_OFF = rules.declare(
    "builtin-off",
    "warning",
    "a unit fails without the programs and units of a built-in extension that the node has switched off",
    "keep the built-in extension, add one that has what is needed, or do without the unit",
)

_OTHER_ROOT_KEYS = ("RootDirectory", "RootImage", "ExtensionImages", "ExtensionDirectories")
_GUARD_KEYS = ("ConditionPathExists", "ConditionFileIsExecutable", "ConditionFileNotEmpty")
_NEED_KEYS = ("Requires", "Requisite", "BindsTo")
_SHIPPED_TYPES = (".service", ".socket", ".timer", ".path", ".target")  # generators make the others


def check_needs(node: Node) -> Iterator[Finding]:
    """Yield a finding for each command, unit or file that one of the subject's units needs in vain."""
    for unit in node.units.values():
        if not unit.masked:
            yield from _commands(node, unit)
            yield from _dependencies(node, unit)
    for name in node.subject.config.enabled if node.subject.config else ():
        yield from _needed(node, Setting(name, f"{ETC_UNITS}/{name}"), "enables", must=False)


def unit_owner(node: Node, name: str) -> str:
    """Return the switched-off built-in extension that a missing unit would come from, or nothing."""
    return _owner(node, f"{UNIT_FOLDERS[-1]}/{name}")


def _owner(node: Node, *paths: str) -> str:
    """Return the switched-off built-in extension that has one of these paths, if nothing stands in for it."""
    for builtin in node.switched_off:
        stood_in_for = builtin.name.removesuffix("-flatcar") in node.unseen
        if not stood_in_for and any(path in builtin.tree for path in paths):
            return builtin.name
    return ""


def _own(node: Node, settings: list[Setting]) -> list[Setting]:
    return [setting for setting in settings if file_of(setting.place) in node.subject.tree]


def _commands(node: Node, unit: Unit) -> Iterator[Finding]:
    for line, place in _own(node, unit.command_lines()):
        if has_open_quote(line):
            yield rules.UNIT_INVALID.broken(place, "has a quote that is never closed")
        for prefixes, program in programs(line):
            if "%" in program or "|" in prefixes or unit.all(unit.section, *_OTHER_ROOT_KEYS):
                message = f"runs {program}, which only the running system can resolve"
                yield rules.UNIT_COMMAND.unchecked(place, message)
            elif not program or program.startswith("$") or ("/" in program and not program.startswith("/")):
                message = f"runs '{program}', which is neither an absolute path nor a plain name"
                yield rules.UNIT_COMMAND.broken(place, message)
            else:
                yield from _program(node, unit, Setting(program, place), may_fail="-" in prefixes)


def _program(node: Node, unit: Unit, command: Setting, *, may_fail: bool) -> Iterator[Finding]:
    """Yield a finding unless the node has the program of one command, and can run it."""
    rule, (program, place) = rules.UNIT_COMMAND, command
    what = f"runs {program}"
    folders = [f for setting in unit.all(unit.section, "ExecSearchPath") for f in setting.value.split(":")]
    outside = _behind_mounts(unit, program)
    found = node.command(outside or program, folders or COMMAND_FOLDERS)
    if _is_prepared(unit, found.path):
        return
    if found.entry:
        if not found.runnable:
            # Another unit may change the mode of a config's file.
            report = rule.warning if found.path in node.written else rule.broken
            yield report(place, f"{what}, which is not an executable file (mode {found.entry.mode:04o})")
        elif (
            node.ships(found.entry)
            and is_readable(found.entry)
            and not found.entry.read(len(MAGIC)).startswith((MAGIC, b"#!"))
        ):
            yield rule.warning(place, f"{what}, which is neither an ELF program nor a script with #!")
    elif outside != program:
        yield rule.unchecked(place, f"{what}, which the unit's own mounts may provide")
    elif program not in {setting.value for setting in unit.all("Unit", *_GUARD_KEYS)}:
        finding = node.missing(rule, place, what, found)
        if finding.severity != "error" and (owner := _program_owner(node, program)):
            finding = _switched_off(place, what, owner)
        yield rule.warning(place, finding.message) if may_fail and finding.severity == "error" else finding


def _behind_mounts(unit: Unit, program: str) -> str:
    """Return the path outside the unit's own mounts that a program comes from, or nothing if unknown."""
    for key in ("BindPaths", "BindReadOnlyPaths", "MountImages"):
        for mount in (word for setting in unit.all(unit.section, key) for word in words(setting.value)):
            source, destination, *_ = *mount.removeprefix("-").split(":"), ""
            destination = posixpath.normpath(destination or source)
            if not program.startswith("/") or is_below(program, destination):
                is_plain = key != "MountImages" and program.startswith("/")
                return source.rstrip("/") + program.removeprefix(destination) if is_plain else ""
    return program


def _is_prepared(unit: Unit, path: str) -> bool:
    """Return whether a command that runs first names this writable path, as `curl -o` and `chmod` do."""
    first = (word for line in unit.all(unit.section, "ExecStartPre") for word in words(line.value)[1:])
    return path.startswith("/") and not is_below(path, "/usr") and any(path in word for word in first)


def _program_owner(node: Node, program: str) -> str:
    path = node.resolve(program).path
    paths = [path] if program.startswith("/") else [f"{folder}/{program}" for folder in COMMAND_FOLDERS]
    return _owner(node, *paths)


def _switched_off(place: str, what: str, owner: str) -> Finding:
    return BUILTIN_OFF.broken(place, f"{what}, which comes from {owner}, and that is switched off")


def _dependencies(node: Node, unit: Unit) -> Iterator[Finding]:
    for needed in _own(node, unit.names("Unit", "Upholds") + unit.triggered()):
        yield from _needed(node, needed, "needs", must=False)
    for needed in _own(node, unit.names("Unit", *_NEED_KEYS)):
        yield from _needed(node, needed, "needs", must=True)
    for path, place in _own(node, unit.all("Service", "EnvironmentFile")):
        if is_below(path, "/usr") and not set(path) & set("%*?[") and not (file := node.resolve(path)).entry:
            yield node.missing(rules.UNIT_DEPENDENCY, place, f"reads {path}", file)


def _needed(node: Node, needed: Setting, verb: str, *, must: bool) -> Iterator[Finding]:
    """Yield a finding unless a unit can start. If the unit that names it runs without it, a mask is meant."""
    rule, (name, place) = rules.UNIT_DEPENDENCY, needed
    if "%" in name or not name.endswith(_SHIPPED_TYPES):
        return
    found = node.unit_file(name)
    if node.unit(name).masked:
        if must:
            yield rule.warning(place, f"{verb} {name}, which is masked")
    elif found.entry:
        if found.path not in node.subject.tree and not node.is_anothers(found.path):
            yield from _needs_of_the_host(node, node.unit(name), place, verb)
    elif (owner := unit_owner(node, name)) and not (found.certain and verb == "needs"):
        yield _switched_off(place, f"{verb} {name}", owner)
    elif verb == "needs" or found.certain:
        shipped = [unit.name for unit in node.units.values() if unit.path]
        like = get_close_matches(name, shipped, n=1, cutoff=0.85)
        what = f"{verb} {name} (did you mean {like[0]}?)" if like else f"{verb} {name}"
        finding = node.missing(rule, place, what, Resolved(name, None, found.certain))
        yield finding if verb == "needs" else rule.warning(place, finding.message)


def _needs_of_the_host(node: Node, unit: Unit, place: str, verb: str) -> Iterator[Finding]:
    """Yield a finding if one of the host's units needs a built-in extension that is switched off."""
    for name, _ in unit.names("Unit", *_NEED_KEYS):
        if not node.unit_file(name).entry and (owner := unit_owner(node, name)):
            yield _switched_off(place, f"{verb} {unit.name}, and that needs {name}", owner)
    for line, _ in unit.all("Service", "ExecStart"):
        for _, program in programs(line):
            if not node.command(program).entry and (owner := _program_owner(node, program)):
                yield _switched_off(place, f"{verb} {unit.name}, and that runs {program}", owner)
