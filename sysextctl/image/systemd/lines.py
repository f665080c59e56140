"""Splits systemd's line-based files into lines and words, and knows the kinds of value that they share."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from sysextctl.base import limits
from sysextctl.image.tree import Entry

T = TypeVar("T")

BLANKS = " \t\r\n"
BOM = "\ufeff"
SYSTEM_SPECIFIERS = "aAbBHlmMoqTvVwW"  # every kind of file knows these

_WORD = re.compile(r"""((?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|\\.|[^ \t"'\\])++)(?:[ \t]++|\Z)""")
_QUOTES = re.compile(r""""((?:\\.|[^"\\])*+)"|'((?:\\.|[^'\\])*+)'|(\\.)""")
_C_ESCAPE = re.compile(
    r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|[0-3][0-7]{2}|.)"
)
_CHARACTERS = dict(zip("abfnrtvs\\\"'", "\a\b\f\n\r\t\v \\\"'", strict=True))
_TIME_UNIT = (
    r"seconds?|sec|s|minutes?|min|months?|M|msec|ms|m|hours?|hr|h|days?|d|weeks?|w|years?|y"
    r"|usec|[u\u03bc\u00b5]s"
)
_TIME_SPAN = rf"infinity|(?:\s*+(?:\+?[0-9]++(?:\.[0-9]++)?+|\.[0-9]++)(?:\s*+(?>{_TIME_UNIT})|\s++|\Z))++"


class LineError(ValueError):
    """A line is one that systemd rejects. The text completes a sentence about that line."""


class Rejected(NamedTuple):
    """Holds a line that systemd skips."""

    number: int
    cause: str


def is_readable(entry: Entry | None) -> bool:
    """Return whether a file's bytes are at hand. A host's file or a download is known by name only."""
    return entry is not None and entry.kind == "file" and bool(entry.content or entry.opener)


def text_of(entry: Entry) -> str:
    """Return a file's text, or none if it is not readable.

    A byte order mark stays, since most of systemd's readers stumble over it.
    """
    return entry.read(limits.MIB).decode(errors="replace") if is_readable(entry) else ""


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, counted from 1."""
    return enumerate(re.split(r"\r\n|\r|\n", text), start=1)


def content_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is neither blank nor a comment, with its number."""
    for number, raw in numbered_lines(text):
        line = raw.strip(BLANKS)
        if line and not line.startswith("#"):
            yield number, line


def parse_lines(
    lines: Iterable[tuple[int, str]], parse: Callable[[int, str], T]
) -> tuple[list[T], list[Rejected]]:
    """Return what `parse` makes of each line, and the lines for which it raises LineError."""
    accepted, rejected = [], []
    for number, line in lines:
        if line.startswith(BOM):
            rejected.append(Rejected(number, "starts with a byte order mark"))
            continue
        try:
            accepted.append(parse(number, line))
        except LineError as error:
            rejected.append(Rejected(number, str(error)))
    return accepted, rejected


def columns(line: str, count: int, *, c_escapes: bool = False) -> tuple[list[str], str]:
    """Return up to `count` words without their quotes and escapes, and the rest of the line.

    Raises LineError for a quote that is never closed, or an unknown escape.
    """
    words: list[str] = []
    position = 0
    while position < len(line) and len(words) < count:
        word = _WORD.match(line, position)
        if word is None:
            raise LineError("has a quote that is never closed, or ends in a backslash")
        bare = _QUOTES.sub(lambda part: part[1] or part[2] or part[3] or "", word[1])
        words.append(_C_ESCAPE.sub(_unescaped, bare) if c_escapes else re.sub(r"\\(.)", r"\1", bare))
        position = word.end()
    return words, line[position:]


def padded(words: list[str], count: int) -> list[str]:
    """Return `count` columns, in which a missing one and a `-` are both empty."""
    return ["" if word == "-" else word for word in words] + [""] * (count - len(words))


def unknown_specifier(text: str, known: str) -> str:
    """Return the first specifier, such as `%z`, whose letter is not in `known`, or an empty string."""
    letters = re.findall(r"%([A-Za-z0-9%])", text)
    return next((f"%{letter}" for letter in letters if letter != "%" and letter not in known), "")


def is_time_span(text: str) -> bool:
    """Return whether systemd reads the text as a length of time, such as `1min 30s`."""
    return re.fullmatch(_TIME_SPAN, text) is not None


def is_file_mode(text: str) -> bool:
    """Return whether the text is an octal file mode."""
    return re.fullmatch(r"0*[0-7]{1,4}", text) is not None


def is_account_id(text: str) -> bool:
    """Return whether the text is the number of a user or a group."""
    return re.fullmatch(r"0|[1-9][0-9]{0,9}", text) is not None and 65535 != int(text) < 2**32 - 1


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if code in _CHARACTERS:
        return _CHARACTERS[code]
    if len(code) == 1:
        raise LineError(f"has the unknown escape \\{code}")
    return chr(int(code, 8) if code[0].isdigit() else int(code[1:], 16))
