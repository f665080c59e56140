"""Parses udev rules."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sysextctl.image.systemd.lines import (
    BLANKS,
    LineError,
    Rejected,
    is_file_mode,
    numbered_lines,
    parse_lines,
)

PROGRAM_FOLDER = "/usr/lib/udev"  # udev looks for a relative program here, and never searches PATH

_MATCH = ("==", "!=")
_ASSIGN = ("=", "+=", ":=")
_NONE, _ANY = "", r"\{.+\}"
# For each key, its operators and a pattern for what follows it in braces.
_KEYS: dict[str, tuple[tuple[str, ...], str]] = {
    **dict.fromkeys(("ACTION", "DEVPATH", "RESULT", "TAGS", "KERNEL", "KERNELS"), (_MATCH, _NONE)),
    **dict.fromkeys(("SUBSYSTEM", "SUBSYSTEMS", "DRIVER", "DRIVERS"), (_MATCH, _NONE)),
    **dict.fromkeys(("SYMLINK", "TAG"), ((*_MATCH, *_ASSIGN, "-="), _NONE)),
    **dict.fromkeys(("NAME", "PROGRAM"), (_MATCH + _ASSIGN, _NONE)),
    **dict.fromkeys(("ENV", "ATTR", "SYSCTL"), (_MATCH + _ASSIGN, _ANY)),
    **dict.fromkeys(("OPTIONS", "OWNER", "GROUP", "MODE"), (_ASSIGN, _NONE)),
    **dict.fromkeys(("GOTO", "LABEL"), (("=",), _NONE)),
    "ATTRS": (_MATCH, _ANY),
    "CONST": (_MATCH, r"\{(arch|virt|cvm)\}"),
    "TEST": (_MATCH, r"(\{[0-7]*\})?"),
    "IMPORT": (_MATCH + _ASSIGN, r"\{(program|builtin|file|db|cmdline|parent)\}"),
    "RUN": (_ASSIGN, r"(\{(program|builtin)\})?"),
    "SECLABEL": (_ASSIGN, _ANY),
}
_BUILTINS = (
    *("blkid", "btrfs", "dissect_image", "factory_reset", "hwdb", "input_id", "keyboard", "kmod"),
    *("net_driver", "net_id", "net_setup_link", "path_id", "tpm2_id", "uaccess", "usb_id"),
)
_TOKEN = re.compile(
    r"(?P<key>\w++)(?P<braces>\{[^}]*+\}|)\s*+(?P<operator>[=!+:-]?=)\s*+"
    r'(?:(?:ei?|ie)"(?P<escaped>(?:\\.|[^"\\])*+)"|i?"(?P<plain>(?:\\"|[^"])*+)")[\s,]*+'
)


class Token(NamedTuple):
    """Holds one `KEY{attribute}="value"` of a rule."""

    key: str
    attribute: str
    operator: str
    value: str


class UdevRule(NamedTuple):
    """Holds a rule that udev accepts."""

    number: int  # of its last line, as udev counts
    tokens: tuple[Token, ...]

    def values(self, key: str) -> list[str]:
        """Return the values that the rule gives a key, such as GROUP."""
        return [token.value for token in self.tokens if token.key == key]

    def programs(self) -> Iterator[str]:
        """Yield the path of each program that the rule runs, unless an event's values are part of it."""
        for key, attribute, _, value in self.tokens:
            if (key, attribute) in (("RUN", ""), ("RUN", "program"), ("PROGRAM", ""), ("IMPORT", "program")):
                first = re.match(r"""\s*(?:'([^']*)'|"([^"]*)"|(\S+))""", value)
                program = first[first.lastindex or 0] if first else ""
                is_builtin = key == "IMPORT" and program in _BUILTINS
                if program and not is_builtin and not set(program) & set("$%"):
                    yield program if program.startswith("/") else f"{PROGRAM_FOLDER}/{program}"


def read_udev_rules(text: str) -> tuple[list[UdevRule], list[Rejected]]:
    """Return the rules that udev accepts, and the lines that it ignores in whole or in part."""
    rules, rejected = parse_lines(_joined_lines(text), _parse)
    labels = set[str]()
    for rule in reversed(rules):
        for label in rule.values("GOTO"):
            if label not in labels:
                rejected.append(Rejected(rule.number, f'has GOTO="{label}", but no such LABEL follows it'))
        labels.update(rule.values("LABEL"))
    return rules, sorted(rejected)


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    pieces: list[str] = []
    number = 0
    for number, raw in numbered_lines(text.removesuffix("\n").removesuffix("\r")):
        line = raw.lstrip(BLANKS)
        if line.startswith("#"):
            continue
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(pieces).lstrip(BLANKS + ","):
                yield number, whole
            pieces = []
    if pieces:
        yield number, "".join(pieces) + "\\"


def _parse(number: int, line: str) -> UdevRule:
    tokens, position = [], 0
    while position < len(line):
        found = _TOKEN.match(line, position)
        if found is None:
            raise LineError(f"has '{line[position : position + 40]}' where KEY=\"value\" must stand")
        value = found["escaped"] or (found["plain"] or "").replace('\\"', '"')
        token = Token(found["key"], found["braces"][1:-1], found["operator"], value)
        _check(token, found["braces"])
        tokens.append(token)
        position = found.end()
    return UdevRule(number, tuple(tokens))


def _check(token: Token, braces: str) -> None:
    if token.key not in _KEYS:
        raise LineError(f"has the unknown key {token.key}")
    operators, pattern = _KEYS[token.key]
    if not re.fullmatch(pattern, braces):
        fault = f"does not take the attribute {braces}" if braces else "needs an attribute in braces"
        raise LineError(f"has {token.key}, which {fault}")
    if token.operator not in operators:
        raise LineError(
            f"has {token.key}{braces}{token.operator}, but that key takes {' or '.join(operators)}"
        )
    command = token.value.partition(" ")[0]
    # udev takes the start of a built-in command's name for the whole.
    if (
        token.attribute == "builtin"
        and token.key in ("RUN", "IMPORT")
        and not any(name.startswith(command) for name in _BUILTINS)
    ):
        raise LineError(f"runs '{command}', which is not one of udev's built-in commands")
    if token.key == "MODE" and not is_file_mode(token.value) and not set(token.value) & set("$%"):
        raise LineError(f"has '{token.value}' as its mode, which must be an octal number")
