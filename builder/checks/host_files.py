"""Checks the other files that the host reads: sysusers, tmpfiles, udev, sysctls and kernel modules."""

import posixpath
import re
from collections.abc import Callable, Iterator

from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import Node
from sysextctl.image.paths import is_below
from sysextctl.image.release_file import release_fields
from sysextctl.image.systemd import kernel
from sysextctl.image.systemd.lines import Rejected, text_of
from sysextctl.image.systemd.sysusers import SysusersLine, read_sysusers
from sysextctl.image.systemd.tmpfiles import TmpfilesLine, read_tmpfiles
from sysextctl.image.systemd.udev import read_udev_rules

REJECTED_LINE = rules.declare(
    "rejected-line",
    "warning",
    "the program that reads the file skips the line, and says so only in the node's journal",
    "correct the line; the manual page that is named after its folder gives the form",
)
TMPFILES_PATH = rules.declare(
    "tmpfiles-path",
    "warning",
    "systemd-tmpfiles makes nothing, or a link that leads nowhere, and the boot goes on",
    "copy or link from the path that the file is installed at, to a path outside /usr",
)
UDEV_COMMAND = rules.declare(
    "udev-command",
    "warning",
    "udev cannot run the program, and the device is set up without it",
    "give the absolute path that the program is installed at; udev does not search PATH",
)
KERNEL_MODULE = rules.declare(
    "kernel-module",
    "warning",
    "a module fits one kernel, and modprobe finds only the modules in that kernel's one index",
    "tie the image to one release with ID=flatcar and VERSION_ID, and index the host's modules too",
)

_KERNEL_SETTINGS: dict[str, Callable[[str], list[Rejected]]] = {
    "modules-load.d": kernel.rejected_module_names,
    "modprobe.d": kernel.rejected_modprobe_lines,
    "sysctl.d": kernel.rejected_sysctl_lines,
}
_MODULES = "/usr/lib/modules"


def check_host_files(node: Node) -> Iterator[Finding]:
    """Yield a finding for each line that its reader skips, or that names a file which the node lacks."""
    for path, text in node.own_settings("sysusers.d"):
        users, rejected = read_sysusers(text)
        yield from _rejected(path, rejected + _too_new(node, users))
    for path, text in node.own_settings("tmpfiles.d"):
        lines, rejected = read_tmpfiles(text)
        yield from _rejected(path, rejected + _too_new(node, lines))
        for line in lines:
            yield from _tmpfiles_paths(node, f"{path}:{line.number}", line)
    for path, text in node.own_settings("udev/rules.d", ".rules"):
        udev_rules, rejected = read_udev_rules(text)
        yield from _rejected(path, rejected)
        guarded = {tested for rule in udev_rules for tested in rule.values("TEST")}
        first_uses = {program: rule.number for rule in reversed(udev_rules) for program in rule.programs()}
        for program in sorted(first_uses.keys() - guarded, key=lambda name: (first_uses[name], name)):
            yield from _udev_program(node, f"{path}:{first_uses[program]}", program)
    for folder, rejected_in in _KERNEL_SETTINGS.items():
        for path, text in node.own_settings(folder):
            yield from _rejected(path, rejected_in(text))


def check_kernel_modules(node: Node) -> Iterator[Finding]:
    """Yield a finding for modules that outlive their kernel, and for an index that hides the host's."""
    files = [entry for entry in node.files if is_below(entry.path, _MODULES)]
    if not files:
        return
    release = release_fields(node.subject.tree, node.subject.name)
    is_tied = release.get("ID") != "_any" and release.get("VERSION_ID") and not release.get("SYSEXT_LEVEL")
    modules = [entry.path for entry in files if re.search(rf"{kernel.MODULE_FILE}\Z", entry.path)]
    if modules and not is_tied:
        message = "is for one kernel, but the image still merges after an OS update has brought another"
        yield KERNEL_MODULE.broken(modules[0], message)
    for entry in files:
        index = re.fullmatch(rf"({_MODULES}/[^/]+)/modules\.dep(\.bin)?", entry.path)
        if not index or (index[2] and f"{index[1]}/modules.dep" in node.subject.tree):
            continue
        if not is_tied or "kernel/" not in text_of(entry):
            yield KERNEL_MODULE.broken(entry.path, "hides the host's index of its own modules")


def _rejected(path: str, lines: list[Rejected]) -> Iterator[Finding]:
    return (REJECTED_LINE.broken(f"{path}:{number}", cause) for number, cause in sorted(lines))


def _too_new(node: Node, lines: list[SysusersLine] | list[TmpfilesLine]) -> list[Rejected]:
    return [
        Rejected(line.number, f"has a type that needs systemd {line.since}, and the host has {release}")
        for release in node.host.systemd[:1]
        for line in lines
        if line.since > release
    ]


def _tmpfiles_paths(node: Node, place: str, line: TmpfilesLine) -> Iterator[Finding]:
    if line.creates and _is_plain(line.path):
        made = node.resolve(line.path)
        if is_below(made.path, "/usr") and not made.entry:
            yield TMPFILES_PATH.broken(place, f"makes {line.path}, which is on the read-only /usr")
    source = posixpath.join(posixpath.dirname(line.path), line.source)
    if line.source and "?" not in line.modifiers and _is_plain(source):
        found = node.resolve(source)
        if not found.entry and is_below(found.path, "/usr"):
            what = f"{'copies' if line.type == 'C' else 'links to'} {line.source}"
            yield node.missing(TMPFILES_PATH, place, what, found)


def _is_plain(path: str) -> bool:
    return not set(path) & set("%*?[\\")


def _udev_program(node: Node, place: str, program: str) -> Iterator[Finding]:
    found = node.resolve(program)
    if not found.entry:
        yield node.missing(UDEV_COMMAND, place, f"runs {program}", found)
    elif not found.runnable:
        message = f"runs {program}, which is not an executable file (mode {found.entry.mode:04o})"
        yield UDEV_COMMAND.broken(place, message)
