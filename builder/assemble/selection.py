"""Decides which members of a source go where in the image. It does no I/O."""

import posixpath
import re
from collections.abc import Sequence

from msgspec.structs import replace

from sysextctl.base.errors import BuildError, InputError, abridged
from sysextctl.builder.recipe.globs import matched_part as matched_part
from sysextctl.builder.recipe.model import Install
from sysextctl.image.tree import Entry


def is_library(path: str) -> bool:
    """Return whether a path is named like a shared library."""
    return re.search(r"\.so(\.[0-9][^/]*)?$", path) is not None


def select(members: Sequence[Entry], install: Install, label: str) -> list[Entry]:
    """Return the entries for one `install` item. A matched folder brings all that is in it.

    Raises InputError if nothing matches or several matches share one path, and BuildError for a device or a
    pipe.
    """
    matches = [(member, part) for member in members if (part := matched_part(member.path, install))]
    if not matches:
        names = abridged((member.path[1:] for member in members if member.kind != "directory"), 50)
        problem = (
            f"'{install.from_}' matches nothing in {label}" if install.from_ else f"{label} is an archive"
        )
        remedy = "correct `from`" if install.from_ else "add `from`, or `unpack: false` to install it whole"
        raise InputError(f"{problem}; its members: {names}", place=install.place, remedy=remedy)
    parts = sorted({part for _, part in matches})
    if len(parts) > 1 and not install.to.endswith("/"):
        raise InputError(
            f"two entries for {install.to}: '{install.from_}' matches {abridged(part[1:] for part in parts)}",
            place=install.place,
            remedy="narrow `from`, or end `to` with / to make it a folder",
        )
    entries = []
    for member, part in matches:
        path = destination(install, posixpath.basename(part)) + member.path[len(part) :]
        if member.kind == "special":
            cause = f"{member.path[1:]} in {label} is a device or a pipe"
            raise BuildError(cause, place=install.place, remedy="leave it out with `exclude`")
        entries.append(replace(member, path=path, origin=f"{member.path[1:]} at {install.place}"))
    return entries


def destination(install: Install, name: str) -> str:
    """Return the path in the image of a file with this name."""
    return install.to + name if install.to.endswith("/") else install.to


def require_sound(entry: Entry) -> None:
    """Raise BuildError for a name that no file system should hold, or a link that leaves the image."""
    if re.search(r"[\x00-\x1f\x7f]|[^/]{256}|/$", entry.path) or re.search(r"[\x00-\x1f]", entry.target):
        cause = (
            f"{entry.path!r} cannot be a file of an image: its name or link target holds a control "
            "character, or its name is too long or ends in a slash"
        )
        raise BuildError(cause, place=entry.origin, remedy="rename it, or leave it out with `exclude`")
    if entry.kind == "link":
        start = "" if entry.target.startswith("/") else posixpath.dirname(entry.path)
        resolved = posixpath.normpath(f"./{start}/{entry.target}")
        if not entry.target or resolved.split("/")[0] == "..":
            cause = f"the link {entry.path} -> '{entry.target}' leads outside the image"
            raise BuildError(cause, place=entry.origin, remedy="correct it, or leave it out with `exclude`")
