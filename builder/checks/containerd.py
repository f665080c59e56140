"""Checks the files that the node's containerd reads, and finds those that it never will."""

import fnmatch
import posixpath
import re
import tomllib
from collections.abc import Iterator

from sysextctl.builder.checks import rules
from sysextctl.builder.checks.containerd_keys import NEWEST, OLDEST
from sysextctl.builder.checks.containerd_settings import Fault, Settings, Table
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import Node, file_of
from sysextctl.hosts.host import Numbers
from sysextctl.hosts.known_settings import with_known_settings
from sysextctl.image.paths import is_below
from sysextctl.image.systemd.lines import BOM, is_readable, text_of
from sysextctl.image.tree import Entry
from sysextctl.image.unit_files import Setting, words

CONTAINERD_CONFIG = rules.declare(
    "containerd-config",
    "error",
    "containerd does not start, or starts without CRI, so no pod runs",
    "correct the setting; `containerd config default` shows the keys of each version",
)
CONTAINERD_IGNORED = rules.declare(
    "containerd-ignored",
    "warning",
    "containerd starts as if it had not been written",
    "use `node.containerd`, or the file and the key that the node's containerd reads",
)

_UNIT = "containerd.service"
_VARIABLE = "CONTAINERD_CONFIG"
_DEFAULT_PATH = "/etc/containerd/config.toml"
_HOSTS_FILE = re.compile(r"(/etc/.+/certs\.d)/[^/]+/hosts\.toml")


def check_containerd(node: Node) -> Iterator[Finding]:
    """Yield a finding for each of the subject's settings that stops containerd or CRI, or is never read."""
    if _UNIT in node.units or any(entry.path.endswith(".toml") for entry in node.entries):
        main = _main_file(node)
        findings = _judge(node, main) if main else ()
        yield from (finding for finding in findings if file_of(finding.path) in node.subject.tree)


def check_hosts_files(node: Node) -> Iterator[Finding]:
    """Yield a finding for each hosts.toml that containerd skips, since it is not TOML."""
    for entry in node.files:
        if _HOSTS_FILE.fullmatch(entry.path):
            try:
                tomllib.loads(text_of(entry).removeprefix(BOM))
            except (RecursionError, ValueError) as error:
                yield CONTAINERD_IGNORED.broken(entry.path, f"may be skipped, since it is not TOML: {error}")


def _main_file(node: Node) -> Setting | None:
    """Return the file that containerd is started with and the line that says so, or None if unknown."""
    unit = node.unit(_UNIT)
    variables = {
        name: Setting(value, place)
        for line, place in unit.all("Service", "Environment")
        for name, _, value in (word.partition("=") for word in words(line))
    }
    starts = unit.all("Service", "ExecStart")
    if unit.masked or not starts:
        return None if unit.masked else variables.get(_VARIABLE)
    line, place = starts[-1]
    if "$" in line and unit.all("Service", "EnvironmentFile"):
        return None
    for name in re.findall(r"\$\{?(\w+)", line):
        value, place = variables.get(name, Setting("", place))
        line = re.sub(rf"\$(\{{{name}\}}|{name}\b)", value.replace("\\", ""), line)
    command = " ".join(words(line))
    if not re.match(r"\S*\bcontainerd( |$)", command):
        return None
    option = re.search(r" --?c(?:onfig)?[ =](\S+)", command)
    return Setting(option[1], place) if option else Setting(_DEFAULT_PATH, "")


def _judge(node: Node, main: Setting) -> Iterator[Finding]:
    files: dict[str, Table] = {}
    pending, whole = {main.value: main.place}, True
    tried = set[str]()
    while untried := [path for path in pending if path not in tried]:
        tried.add(path := untried[0])
        entry = with_known_settings(node.resolve(path).entry)
        if not isinstance(entry, Entry) or not is_readable(entry):
            whole = False
            if entry is None and pending[path]:
                yield from _missing(node, path, pending[path])
            continue
        text = text_of(entry)
        try:
            files[entry.path] = tomllib.loads(text.removeprefix(BOM))
        except (RecursionError, ValueError) as error:
            yield _not_toml(entry.path, text, error, _releases(node, files)[0])
            return
        if text.startswith(BOM) and (releases := _releases(node, files))[-1] >= (2,):
            report = CONTAINERD_CONFIG.broken if releases[0] >= (2,) else CONTAINERD_CONFIG.warning
            yield report(entry.path, "starts with a byte order mark, which stops containerd 2")
        pending |= dict.fromkeys(_imports(node, path, files[entry.path]), entry.path)
    if not files:
        return
    readings = [Settings(files, release) for release in _releases(node, files)]
    yield from _faults(node, readings, whole=whole)
    if whole and node.config and not node.config.partial:
        yield from _unread_files(node, main.value, files, readings)


def _not_toml(path: str, text: str, error: Exception, release: Numbers) -> Finding:
    """Return an error, or a warning where some builds of containerd forgive what TOML 1.0 forbids."""
    reopens_a_table = release < (2,) and "twice" in str(error)
    loose_inline_table = re.search(r"(?m)=[ \t]*\{[^{}\n]*$|,[ \t]*\}", text)
    if reopens_a_table or loose_inline_table:
        return CONTAINERD_CONFIG.warning(path, f"may stop containerd, since it is not TOML 1.0: {error}")
    return CONTAINERD_CONFIG.broken(path, f"stops containerd, since it is not TOML: {error}")


def _missing(node: Node, path: str, place: str) -> Iterator[Finding]:
    what, found = f"makes containerd read {path}", node.resolve(path)
    if is_below(found.path, "/usr") and not node.unseen:
        yield CONTAINERD_CONFIG.warning(place, node.missing(CONTAINERD_CONFIG, place, what, found).message)
    elif is_below(found.path, "/etc") and node.config and not node.config.partial:
        yield CONTAINERD_CONFIG.warning(place, f"{what}, which the config does not write")


def _imports(node: Node, parent: str, table: Table) -> Iterator[str]:
    imports = table.get("imports")
    for written in map(str, imports if isinstance(imports, list) else ()):
        folder, name = posixpath.split(posixpath.normpath(posixpath.join(posixpath.dirname(parent), written)))
        if "*" not in folder:
            names = fnmatch.filter(node.names_in(folder), name) if "*" in name else [name]
            yield from (f"{folder}/{each}" for each in names)


def _releases(node: Node, files: dict[str, Table]) -> list[Numbers]:
    """Return the release of the node's containerd, or if that is unknown the oldest and newest that fit."""
    versions = [layer.version for layer in (node.subject, *node.peers) if layer.name == "containerd"]
    versions += (builtin.version for builtin in node.builtins if builtin.name == "containerd-flatcar")
    known = re.match(r"([0-9])\.([0-9]{1,3})\b", versions[0]) if versions else None
    if known:
        return [(int(known[1]), int(known[2]))]
    return [OLDEST, NEWEST] if next(iter(files.values()), {}).get("version", 1) in (1, 2) else [NEWEST]


def _faults(node: Node, readings: list[Settings], *, whole: bool) -> Iterator[Finding]:
    """Yield the faults that every possible release has. A file that was not read might mend a CRI setting."""
    has_kubelet = node.command("kubelet").entry is not None
    for fault in readings[0].faults:
        alike = [_same_place(fault, reading.faults) for reading in readings]
        if not all(alike):
            continue
        message = f"on containerd {'.'.join(map(str, readings[0].release))}, {fault}"
        fatal = {"stops containerd", *(["stops CRI"] if has_kubelet and whole else [])}
        if fault.effect == "is not read":
            if readings[0].release <= NEWEST:  # a later one may have keys that are not known here
                yield CONTAINERD_IGNORED.broken(fault.file, message)
        elif readings[0].release <= NEWEST and all(other and other.effect in fatal for other in alike):
            yield CONTAINERD_CONFIG.broken(fault.file, message)
        else:
            yield CONTAINERD_CONFIG.warning(fault.file, message)
    if has_kubelet and (file := readings[0].disabled_in):
        yield CONTAINERD_CONFIG.warning(file, "lists CRI under disabled_plugins, but the node has a kubelet")


def _same_place(fault: Fault, faults: list[Fault]) -> Fault | None:
    return next((other for other in faults if (other.file, other.key) == (fault.file, fault.key)), None)


def _unread_files(
    node: Node, main: str, read: dict[str, Table], readings: list[Settings]
) -> Iterator[Finding]:
    folders = {folder for reading in readings for folder in reading.hosts_folders()}
    for path in (entry.path for entry in node.entries if node.resolve(entry.path).path not in read):
        if path == _DEFAULT_PATH:
            message = f"is not read: containerd reads {main} until a drop-in sets {_VARIABLE}"
            yield CONTAINERD_IGNORED.broken(path, message)
        elif re.fullmatch(r"/etc/containerd/conf(ig)?\.d/[^/]+\.toml", path):
            yield CONTAINERD_IGNORED.broken(path, f"is not read: `imports` in {main} does not list it")
        elif (hosts := _HOSTS_FILE.fullmatch(path)) and hosts[1] not in folders:
            yield CONTAINERD_IGNORED.broken(
                path, f"is not read: registry.config_path in {main} lacks its folder"
            )
