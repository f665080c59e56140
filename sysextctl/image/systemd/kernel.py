"""Finds the lines in modules-load.d, modprobe.d and sysctl.d files that have no effect."""

import re
from collections.abc import Callable

from sysextctl.image.systemd.lines import LineError, Rejected, content_lines, parse_lines

MODULE_FILE = r"\.ko(\.(gz|xz|zst))?"

_MODPROBE_COMMANDS = ("alias", "blacklist", "install", "options", "remove", "softdep", "weakdep")


def rejected_module_names(text: str) -> list[Rejected]:
    """Return the lines of a modules-load.d file that name no module."""
    return _rejected(text, _check_module_name)


def rejected_modprobe_lines(text: str) -> list[Rejected]:
    """Return the lines of a modprobe.d file that modprobe ignores."""
    return _rejected(joined_lines(text), _check_modprobe_line, comments=())


def joined_lines(text: str) -> str:
    """Return a modprobe.d file with each continued line moved up to its first, so that the numbers stay."""
    return re.sub(r"(?m)^(?:.*\\\n)+.*", lambda m: m[0].replace("\\\n", "") + "\n" * m[0].count("\n"), text)


def rejected_sysctl_lines(text: str) -> list[Rejected]:
    """Return the lines of a sysctl.d file that set nothing."""
    return _rejected(text, _check_sysctl_line)


def _rejected(text: str, check: Callable[[str], None], comments: tuple[str, ...] = (";",)) -> list[Rejected]:
    lines = ((number, line) for number, line in content_lines(text) if not line.startswith(comments))
    return parse_lines(lines, lambda _, line: check(line))[1]


def _check_module_name(line: str) -> None:
    if len(line.split()) > 1:
        raise LineError("has more than a module's name; options belong in modprobe.d, and comments above it")
    if line.startswith("/") or re.search(rf"{MODULE_FILE}\Z", line):
        raise LineError("names a file, but only a module's name is looked up")


def _check_modprobe_line(line: str) -> None:
    command, *arguments = line.split() or [line]
    if command not in _MODPROBE_COMMANDS:
        raise LineError(f"starts with '{command}', which is none of {', '.join(_MODPROBE_COMMANDS)}")
    if len(arguments) < (1 if command == "blacklist" else 2):
        raise LineError(f"has too few words for '{command}'")


def _check_sysctl_line(line: str) -> None:
    if "=" not in line and not line.startswith("-"):  # -KEY keeps a key out of a pattern
        raise LineError("is not of the form KEY = VALUE")
