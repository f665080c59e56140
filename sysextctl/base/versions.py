"""Parses and orders upstream versions and their ranges. A version is held without its `v`."""

import operator
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from sysextctl.base.errors import InputError

# Only characters that systemd-sysupdate accepts in a version: it ignores other files in silence.
_VERSION = re.compile(
    r"(?P<release>[0-9]{1,20}(?:\.[0-9]{1,20})*)"
    r"(?P<pre>[-._]?[A-Za-z][A-Za-z0-9._-]*|-[0-9][A-Za-z0-9._-]*)?"
    r"(?:\+(?P<build>[A-Za-z0-9._-]+))?"
)
_NUMBERED = re.compile(r"-[0-9]+([-.][0-9]+)*")
_LONGEST = 100
_REMEMBERED = 16_384  # each change to a store sorts all its versions several times
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
    "": operator.eq,
}
_CLAUSE = re.compile(r"\s*(>=|<=|==|!=|>|<|=|)\s*[vV]?([0-9][^\s,<>=!]*)\s*,?")

Hyphens = Literal["prerelease", "release"]
"""What a version is whose hyphens lead only to numbers, such as `2024-10-28` or `7.1.2-18`."""

_Runs = tuple[tuple[int, int | str], ...]


def parse_version(text: str) -> str:
    """Return a version without its `v`. Raises InputError if the text is not one."""
    version = re.sub("^[vV]", "", text.strip())
    if not is_version(version):
        raise InputError(
            f"'{text}' is not a version",
            remedy="write one like 1.2.3, 1.2.3-rc.1 or 1.2.3+build1; systemd-sysupdate allows no ~ or ^",
        )
    return version


def is_version(text: str) -> bool:
    """Return whether the text is a version without a `v`."""
    return len(text) <= _LONGEST and _VERSION.fullmatch(text) is not None


def is_prerelease(version: str, hyphens: Hyphens = "prerelease") -> bool:
    """Return whether a version has a suffix such as `-rc.1`."""
    return _parts(version)["pre"] is not None and not (hyphens == "release" and has_numbered_suffix(version))


def has_numbered_suffix(version: str) -> bool:
    """Return whether it depends on `hyphens` if a version is a release."""
    return _NUMBERED.fullmatch(_parts(version)["pre"] or "") is not None


def release_numbers(version: str) -> tuple[int, ...]:
    """Return the numbers of a version: `(1, 36, 4)` for `1.36.4-rc.1`."""
    return tuple(int(number) for number in _parts(version)["release"].split("."))


def minor_of(version: str) -> str:
    """Return a version's minor series: `1.36` for `1.36.4`."""
    return ".".join(_parts(version)["release"].split(".")[:2])


def is_partial(version: str) -> bool:
    """Return whether this may name a series, such as `1.36`, rather than one release."""
    return re.fullmatch(r"[0-9]+(\.[0-9]+)?", version) is not None


@lru_cache(maxsize=_REMEMBERED)
def sort_key(version: str, hyphens: Hyphens = "prerelease") -> tuple[tuple[int, ...], bool, _Runs, _Runs]:
    """Return a key for semantic order, except that builds are ordered too: `+k3s2` follows `+k3s1`."""
    parts = _parts(version)
    if hyphens == "release" and has_numbered_suffix(version):
        # As for systemd, it follows the version without the suffix, and a dot sorts above a hyphen.
        suffix = tuple(
            (int(mark == "."), int(run)) for mark, run in re.findall("([-.])([0-9]+)", parts["pre"])
        )
        return release_numbers(version), True, suffix, _runs(parts["build"])
    return release_numbers(version), not parts["pre"], _runs(parts["pre"]), _runs(parts["build"])


def newest(versions: Iterable[str], series: str = "", hyphens: Hyphens = "prerelease") -> str | None:
    """Return the newest release, never a pre-release, within a series such as `1.36` if one is given."""
    releases = (v for v in versions if not is_prerelease(v, hyphens) and (not series or in_range(v, series)))
    return max(releases, key=lambda version: sort_key(version, hyphens), default=None)


def parse_range(text: str) -> str:
    """Return a range such as `>=1.7, <2`. Raises InputError if the text is not one."""
    _clauses(text)
    return text.strip()


def in_range(version: str, version_range: str | None) -> bool:
    """Return whether a version meets every clause of a range, if there is one. Raises InputError.

    A bound is compared only as far as it is written: `<=1.7` admits 1.7.30, and `>=2` admits 2.0.0-rc.1.
    """
    if version_range is None:
        return True
    return all(_holds(version, sign, bound) for sign, bound in _clauses(version_range))


def _holds(version: str, sign: str, bound: str) -> bool:
    compare = _COMPARISONS[sign]
    if _parts(bound)["release"] != bound:
        return bool(compare(sort_key(version), sort_key(bound)))
    wanted = release_numbers(bound)
    return bool(compare((release_numbers(version) + (0,) * len(wanted))[: len(wanted)], wanted))


def _clauses(text: str) -> list[tuple[str, str]]:
    clauses = _CLAUSE.findall(text)
    if not clauses or _CLAUSE.sub("", text).strip() or not all(is_version(bound) for _, bound in clauses):
        raise InputError(f"'{text}' is not a version range", remedy='write one like ">=1.7, <2" or "1.6"')
    return clauses


@lru_cache(maxsize=_REMEMBERED)
def _parts(version: str) -> re.Match[str]:
    parts = _VERSION.fullmatch(parse_version(version))
    assert parts is not None
    return parts


def _runs(text: str | None) -> _Runs:
    runs = re.findall("[0-9]+|[A-Za-z]+", text or "")
    return tuple((0, int(run)) if run.isdigit() else (1, run) for run in runs)
