"""Checks whether the node would find the extensions that its config installs, and could mount them."""

import posixpath
import re
from collections.abc import Iterator

from sysextctl.builder.checks import rules
from sysextctl.builder.checks.config import ENABLED_SYSEXT, EXTENSION_FOLDERS, listed_extensions
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import Node
from sysextctl.image.paths import is_below
from sysextctl.image.systemd.kernel import joined_lines
from sysextctl.image.systemd.lines import BOM, content_lines, text_of
from sysextctl.image.tree import Entry
from sysextctl.image.unit_files import ETC_UNITS

EXTENSION_NAME = rules.declare(
    "extension-name",
    "warning",
    "systemd reads only NAME.raw, and merges nothing at all if that image has no release file for NAME",
    "keep the image in /opt/extensions, and link /etc/extensions/NAME.raw to it",
)
EXTENSION_LINK = rules.declare(
    "extension-link",
    "warning",
    "systemd passes over a link that leads nowhere, so the node boots without the extension",
    "give the link the path that the image is written to",
)
BUILTIN_SWITCH = rules.declare(
    "builtin-switch",
    "warning",
    "the built-in extension stays on",
    "link /etc/extensions/NAME-flatcar.raw to /dev/null with `overwrite: true`, or use `replaces`",
)
MERGE_MASKED = rules.declare(
    "merge-masked",
    "warning",
    "this unit merges the extensions at each boot",
    "leave it unmasked; to switch off one extension, link its name in /etc/extensions to /dev/null",
)
BLOCKED_MODULE = rules.declare(
    "blocked-module",
    "warning",
    "a node that cannot load squashfs, loop or overlay merges no extension, not even Flatcar's own",
    "leave this module out of the hardening list",
)

# systemd itself drops `_VERSION` from a name, but not the bakery's `-VERSION-ARCH`.
_VERSIONED = re.compile(r"([^_]+?)(-v?[0-9]+\.[0-9][^_]*|-x86[-_]64|-arm64|-amd64|-aarch64)\.raw")
_BAKED = re.compile(r"(.+?)-v?[0-9]+\.[0-9].*-(x86-64|arm64)\.raw")
_NEEDED_MODULES = ("squashfs", "loop", "overlay")
# An `install` command runs in place of the loading, which it must then do by itself.
_BLOCKS = re.compile(r"blacklist\s+(\S+).*|install\s+(\S+)\s+(?![^#]*(?:modprobe|insmod)).+")
_BLOCKING_ARGUMENT = re.compile(r"""(?:^|[\s"'])(?:module_blacklist|modprobe\.blacklist)=([^\s"']+)""")
_GRUB_FILE = "/oem/grub.cfg"
_MERGING_UNIT = "systemd-sysext.service"


def check_extensions(node: Node) -> Iterator[Finding]:
    """Yield a finding for each name and link in an extensions folder that does not do what it seems to."""
    for entry in node.entries:
        if posixpath.dirname(entry.path) in EXTENSION_FOLDERS and entry.kind != "directory":
            yield from _installed(node, entry)
    if node.unit(_MERGING_UNIT).masked and (node.peers or node.unseen):
        yield MERGE_MASKED.broken(f"{ETC_UNITS}/{_MERGING_UNIT}", "is masked, but the node has extensions")
    switches = node.written.get(ENABLED_SYSEXT)
    for number, name in listed_extensions(text_of(switches).removeprefix(BOM)) if switches else ():
        if name.startswith("-") and (builtin := _remaining(node, name[1:])):
            yield BUILTIN_SWITCH.broken(f"{ENABLED_SYSEXT}:{number}", f"{name} does not switch off {builtin}")


def _installed(node: Node, entry: Entry) -> Iterator[Finding]:
    name, found = posixpath.basename(entry.path), node.resolve(entry.path)
    if found.path == "/dev/null":
        stem = name.removesuffix(".raw")
        if (builtin := _remaining(node, stem)) and stem != builtin:
            yield BUILTIN_SWITCH.broken(entry.path, f"does not switch off {builtin}, whose name it lacks")
    elif not found.entry:
        if found.certain or not any(is_below(found.path, folder) for folder in ("/usr", "/oem")):
            yield EXTENSION_LINK.broken(entry.path, f"leads to {found.path}, which the config does not write")
    elif found.entry.kind == "file" and not name.endswith(".raw") and not name.startswith("."):
        yield EXTENSION_NAME.broken(entry.path, "does not end in .raw, so systemd ignores it")
    elif versioned := _VERSIONED.fullmatch(name):
        yield EXTENSION_NAME.broken(
            entry.path, f"has more than the extension's name; is it {versioned[1]}.raw?"
        )
    elif (baked := _BAKED.fullmatch(posixpath.basename(found.path))) and not name.startswith(
        (f"{baked[1]}.", f"{baked[1]}_")
    ):
        yield EXTENSION_NAME.broken(entry.path, f"leads to an image of {baked[1]}; is it {baked[1]}.raw?")


def _remaining(node: Node, name: str) -> str:
    """Return the built-in extension that a name seems to mean, if it is still on."""
    return next((builtin.name for builtin in node.builtins if builtin.name in (name, f"{name}-flatcar")), "")


def check_blocked_modules(node: Node) -> Iterator[Finding]:
    """Yield a finding for each line and kernel argument that blocks a module which a merge needs."""
    for path, text in node.own_settings("modprobe.d"):
        for number, line in content_lines(joined_lines(text)):
            if (blocks := _BLOCKS.fullmatch(line)) and (module := blocks[1] or blocks[2]) in _NEEDED_MODULES:
                yield BLOCKED_MODULE.broken(f"{path}:{number}", f"blocks the module {module}")
    for place, arguments in _kernel_arguments(node) if node.subject.config else ():
        for modules in _BLOCKING_ARGUMENT.findall(arguments):
            for module in sorted(set(modules.split(",")).intersection(_NEEDED_MODULES)):
                yield BLOCKED_MODULE.broken(place, f"blocks the module {module}")


def _kernel_arguments(node: Node) -> Iterator[tuple[str, str]]:
    """Yield the place and the text of each thing that a config adds to the kernel's command line."""
    assert node.config is not None
    yield from ((argument, argument) for argument in node.config.kernel_arguments)
    if file := node.written.get(_GRUB_FILE):
        yield from ((f"{file.path}:{number}", line) for number, line in content_lines(text_of(file)))
