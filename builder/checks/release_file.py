"""os-release and extension-release files, read with systemd's rules and not a shell's."""

import re

RELEASE_FOLDER = "/usr/lib/extension-release.d"
RELEASE_PREFIX = f"{RELEASE_FOLDER}/extension-release."

_QUOTED = re.compile(r"""[ \t]*+(?:'([^']*+)'?|"((?:\\.?|[^"\\])*+)"?)""", re.DOTALL)
_STATEMENT = re.compile(
    rf"""[ \t\r\n]*+(?:[#;][^\r\n]*+|(?P<key>[^\r\n][^=\r\n]*+)
    (?:=(?P<quoted>(?:{_QUOTED.pattern})*+)[ \t]*+(?P<bare>(?:\\.?|[^\\\r\n])*+))?|\Z)""",
    re.DOTALL | re.VERBOSE,
)
_BARE_PIECE = re.compile(r"\\[\r\n]|\\(.?)|([ \t]++)(\Z)?", re.DOTALL)


def parse_release(text: str) -> dict[str, str]:
    """The last value of each key. A `#` after a value is part of it, and a BOM is part of the first key."""
    fields = {}
    for statement in _STATEMENT.finditer(text):
        if statement["bare"] is not None:
            pieces = _QUOTED.findall(statement["quoted"])
            quoted = "".join(
                single + re.sub(r'\\(?:(["\\`$])|\n)', r"\1", double) for single, double in pieces
            )
            fields[statement["key"].rstrip(" \t")] = quoted + _BARE_PIECE.sub(_bare_piece, statement["bare"])
    return fields


def _bare_piece(piece: re.Match[str]) -> str:
    escaped, blanks, at_end = piece.groups()
    return escaped or (blanks if blanks and at_end is None else "")
