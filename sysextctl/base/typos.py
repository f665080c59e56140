"""Tells a mistyped name from a different one."""

from collections.abc import Iterable


def mistyped(name: str, known: Iterable[str]) -> str:
    """Return the known name that differs from `name` by letter case and at most one slip, or nothing.

    A slip is one character added, dropped or changed, or two that are swapped.
    """
    return next((other for other in known if other != name and _is_slip(name.lower(), other.lower())), "")


def _is_slip(one: str, other: str) -> bool:
    if abs(len(one) - len(other)) > 1:
        return False
    while one and one[0] == other[:1]:
        one, other = one[1:], other[1:]
    return other in (one[1:], one[1::-1] + one[2:]) or other[1:] in (one, one[1:])
