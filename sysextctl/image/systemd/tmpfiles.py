"""Parses tmpfiles.d files."""

import re
from typing import NamedTuple

from sysextctl.image.systemd.lines import (
    SYSTEM_SPECIFIERS,
    LineError,
    Rejected,
    columns,
    content_lines,
    is_file_mode,
    is_time_span,
    padded,
    parse_lines,
    unknown_specifier,
)

_CREATING = "fFdDvqQpLcbC"
_TYPES = _CREATING + "wetTaAhHxXrRzZmkK"
_NEED_AN_ARGUMENT = "wcbtTaAhH"
_MODIFIERS = "!+-=~^$?"
_TAKEN_BY = {"~": "fFwdDvqQpexXrRzZm", "?": "L", "$": _CREATING + "we"}
_SPECIFIERS = SYSTEM_SPECIFIERS + "CDgGhLStuU"
_SINCE = {"$": 256, "?": 257, "k": 261, "K": 261}


class TmpfilesLine(NamedTuple):
    """Holds a line that systemd-tmpfiles accepts, provided that its user and group exist."""

    number: int
    type: str  # one letter
    modifiers: str
    path: str
    user: str  # a name or a number; empty if not given
    group: str
    argument: str

    @property
    def creates(self) -> bool:
        """Whether the line makes its path."""
        return self.type in _CREATING

    @property
    def source(self) -> str:
        """What the line copies or links to; empty for other lines."""
        if self.type not in "CL" or "^" in self.modifiers:
            return ""
        return self.argument or f"/usr/share/factory{self.path}"

    def acl_names(self, kind: str) -> list[str]:
        """Return the users, or the groups, to whom the line's access control list gives rights."""
        entry = rf"(?:^|,)\s*(?:d(?:efault)?:)?(?:{kind}|{kind[0]}):([^:,]+):"
        return re.findall(entry, self.argument) if self.type in "aA" else []

    @property
    def since(self) -> int:
        """The first systemd that accepts the line, if that is later than 252."""
        return max(_SINCE.get(letter, 0) for letter in self.type + self.modifiers)


def read_tmpfiles(text: str) -> tuple[list[TmpfilesLine], list[Rejected]]:
    """Return the lines that systemd-tmpfiles accepts, and those that it rejects."""
    return parse_lines(content_lines(text), _parse)


def _parse(number: int, text: str) -> TmpfilesLine:
    words, argument = columns(text, 6, c_escapes=True)
    kind, modifiers = words[0][:1], words[0][1:]
    path, mode, user, group, age = padded(words[1:], 5)
    if not kind or kind not in _TYPES or any(_MODIFIERS.count(m) != modifiers.count(m) for m in modifiers):
        raise LineError(f"has the unknown type '{words[0]}'")
    if not path.startswith(("/", "%")):
        raise LineError(f"has '{path}' as its path, which is not absolute" if path else "has no path")
    if mode and not is_file_mode(mode.lstrip("~:")):
        raise LineError(f"has '{mode}' as its mode, which must be an octal number or -")
    if age and not is_time_span(re.sub(r"^~?([abcmABCM]+:)?", "", age)):
        raise LineError(f"has '{age}' as its age, which must be a time such as 10d, or -")
    argument = "" if argument == "-" else argument
    line = TmpfilesLine(
        number, kind, modifiers, path, user.removeprefix(":"), group.removeprefix(":"), argument
    )
    _check_modifiers(line)
    _check_argument(line)
    return line


def _check_modifiers(line: TmpfilesLine) -> None:
    for modifier in line.modifiers:
        if line.type not in _TAKEN_BY.get(modifier, _TYPES):
            raise LineError(f"has the modifier {modifier}, which the type {line.type} does not take")


def _check_argument(line: TmpfilesLine) -> None:
    expanded = line.argument if line.type in "fFwLCtT" and "~" not in line.modifiers else ""
    if specifier := unknown_specifier(f"{line.path} {expanded}", _SPECIFIERS):
        raise LineError(f"has the unknown specifier {specifier}; write %% for a percent sign")
    if not line.argument and (line.type in _NEED_AN_ARGUMENT or "^" in line.modifiers):
        raise LineError(f"has no argument in its seventh column, which '{line.type}{line.modifiers}' needs")
    if line.type in "cb" and not re.fullmatch(r"[0-9]+:[0-9]+", line.argument):
        raise LineError(f"has '{line.argument}' as its device, which must be MAJOR:MINOR")
    if line.type == "C" and line.source and not line.source.startswith(("/", "%")):
        raise LineError(f"copies '{line.source}', which is not an absolute path")
