"""Parses sysusers.d files."""

import re
from typing import NamedTuple

from sysextctl.image.systemd.lines import (
    SYSTEM_SPECIFIERS,
    LineError,
    Rejected,
    columns,
    content_lines,
    is_account_id,
    padded,
    parse_lines,
    unknown_specifier,
)

_NAME_RULE = "a name has at most 31 letters, digits, _ and -, and starts with a letter or _"


class SysusersLine(NamedTuple):
    """Holds a line that systemd-sysusers accepts."""

    number: int
    user: str = ""  # the user that it creates
    group: str = ""  # the group that it creates
    needs_group: str = ""  # a primary group, by name or number, that must come from elsewhere
    since: int = 0  # the first systemd that accepts it, if that is later than 252


def read_sysusers(text: str) -> tuple[list[SysusersLine], list[Rejected]]:
    """Return the lines that systemd-sysusers accepts, and those that it rejects."""
    return parse_lines(content_lines(text), _parse)


def _parse(number: int, line: str) -> SysusersLine:
    words, rest = columns(line, 6)
    kind, (name, identity, *details) = words[0], padded(words[1:], 5)
    if kind not in ("u", "u!", "g", "m", "r"):
        raise LineError(f"has the type '{kind}', which is none of u, g, m and r")
    if rest:
        raise LineError("has more than six columns; a description with spaces needs quotes")
    if specifier := unknown_specifier(" ".join(words), SYSTEM_SPECIFIERS):
        raise LineError(f"has the unknown specifier {specifier}; write %% for a percent sign")
    if any(details) and not kind.startswith("u"):
        raise LineError(f"has a description, home or shell, which the type {kind} does not take")
    if kind == "r":
        _check_range(name, identity)
        return SysusersLine(number)
    _check_name(name, "group" if kind == "g" else "user")
    if kind == "m":  # creates whichever of the two is missing
        _check_name(identity, "group")
        return SysusersLine(number, user=name, group=identity)
    if kind == "g":
        _check_id(identity)
        return SysusersLine(number, group=name)
    primary = _primary_group(identity)
    _check_details(*details)
    return SysusersLine(number, name, "" if primary else name, primary, 257 if kind == "u!" else 0)


def _check_name(name: str, what: str) -> None:
    if not name:
        raise LineError(f"names no {what}")
    if "%" not in name and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,30}", name):
        raise LineError(f"names the {what} '{name}', but {_NAME_RULE}")


def _check_id(text: str) -> None:
    if text and not (is_account_id(text) or text.startswith("/") or "%" in text):
        raise LineError(f"has '{text}' as its id, which must be a number, a path or -")


def _check_range(name: str, span: str) -> None:
    first, dash, last = span.partition("-")
    last = last if dash else first
    if name or not (is_account_id(first) and is_account_id(last) and int(first) <= int(last)):
        raise LineError("is not a range of the form 'r - 500-900'")


def _primary_group(identity: str) -> str:
    """Return the group in `UID:GROUP`, or an empty string if the user gets a group of its own name."""
    if identity.startswith("/") or ":" not in identity:
        _check_id(identity)
        return ""
    user, _, group = identity.partition(":")
    if user != "-" and not is_account_id(user) and "%" not in user:
        raise LineError(f"has '{user}' as its user id, which must be a number or -")
    if not is_account_id(group):
        _check_name(group, "group")
    return group


def _check_details(description: str, home: str, shell: str) -> None:
    if re.search(r"[:\x00-\x1f\x7f]", description):
        raise LineError("has a colon or a control character in its description")
    for what, path in (("home", home), ("shell", shell)):
        if path and (not path.startswith(("/", "%")) or ":" in path or ".." in path.split("/")):
            raise LineError(f"has '{path}' as its {what}, which is not a plain absolute path")
