"""Holds a drafted recipe, and writes upstream's words into it so that they stay text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from sysextctl.base import yaml_writer
from sysextctl.base.arch import Arch
from sysextctl.base.text import printable


@dataclass(frozen=True)
class Draft:
    """Holds a new recipe's text, and what is known about it."""

    text: str
    version: str
    architectures: tuple[Arch, ...] = tuple(Arch)
    vouched: bool = True
    notes: tuple[str, ...] = ()  # what its author must decide


def scalar(text: str) -> str:
    """Return text as a YAML value on one line, which may stand inside `[...]` or `{...}`."""
    # Only a member's name can hold a line break, and in its glob a `?` matches that.
    (written,) = yaml_writer.scalar(text.replace("\n", "?"))
    if written.startswith('"'):
        # The writer hides `${` from clusterctl, but a recipe's placeholders are there to be read.
        return re.sub(r"\\(x24|.)", lambda escape: "$" if escape[1] == "x24" else escape[0], written)
    return f'"{written}"' if "," in written else written


def literal(text: str) -> str:
    """Return text as a YAML value in which no placeholder is filled in."""
    return scalar(text.replace("${{", "$${{"))


def listed(items: Iterable[str]) -> str:
    """Return texts as a YAML list on one line."""
    return f"[{', '.join(map(scalar, items))}]"


def comment(text: str, indent: int = 0) -> str:
    """Return text as one line of comment."""
    return f"{' ' * indent}# {printable(text)}"


def architectures_lines(architectures: tuple[Arch, ...]) -> list[str]:
    """Return the key that keeps a recipe to one architecture, unless it has both."""
    if len(architectures) == len(Arch):
        return []
    return [f"architectures: [{architectures[0]}]  # no download was found for the other"]
