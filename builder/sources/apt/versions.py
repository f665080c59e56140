"""Orders Debian's versions as dpkg does, which is not as systemd does. It does no I/O."""

import functools
import itertools
import operator
import re

from sysextctl.contents.debian import upstream_version

_RUNS = re.compile(r"([^0-9]*)([0-9]*)")
_SIGNS = {"<<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">>": operator.gt}


def compare(left: str, right: str) -> int:
    """Return a negative number, zero or a positive one, as `left` is older than, equal to or newer."""
    for one, other in zip(_parts(left), _parts(right), strict=True):
        if difference := _compare_part(one, other):
            return difference
    return 0


sort_key = functools.cmp_to_key(compare)


def satisfies(version: str, sign: str, bound: str) -> bool:
    """Return whether a version meets a relation such as `>= 1.2`."""
    return bool(_SIGNS[sign](compare(version, bound), 0))


def extension_version(version: str) -> str:
    """Return upstream's numbers: `2.3.3` for `1:2.3.3-1`, and `3.5` for `3.5a-3`.

    With any letters, nodes would take it for a pre-release.
    """
    numbers = re.match(r"[0-9]+(\.[0-9]+)*", upstream_version(version))
    return numbers[0] if numbers else "0"


def _parts(version: str) -> tuple[str, str, str]:
    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "")
    return epoch, upstream, revision


def _compare_part(left: str, right: str) -> int:
    """Compare runs of other characters and of digits in turn."""
    runs = itertools.zip_longest(_RUNS.findall(left), _RUNS.findall(right), fillvalue=("", ""))
    for (text, digits), (other_text, other_digits) in runs:
        for one, other in itertools.zip_longest(text, other_text, fillvalue=""):
            if one != other:
                return _weight(one) - _weight(other)
        if difference := int(digits or 0) - int(other_digits or 0):
            return difference
    return 0


def _weight(character: str) -> int:
    """Return a character's rank: a tilde, then the end of the text, then letters, then all else."""
    if character in ("~", ""):
        return -len(character)
    return ord(character) if character.isalpha() else ord(character) + 256
