"""Unpacks the archives that lie inside a source, such as Debian packages in a tar."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

from sysextctl.base import limits
from sysextctl.base.errors import BuildError, InputError, abridged
from sysextctl.builder.plan.model import SourcePlan
from sysextctl.builder.recipe.globs import matched_part
from sysextctl.builder.recipe.model import Install
from sysextctl.builder.sources.archives import Unpacker, Wanted
from sysextctl.image.tree import Entry


def is_nested(path: str, globs: Sequence[str]) -> bool:
    """Return whether one of a source's `nested` globs matches a member."""
    return any(matched_part(path, Install(from_=glob, to="/")) for glob in globs)


def nested_members(
    outer: Sequence[Entry], source: SourcePlan, label: str, wanted: Wanted, scratch: Path
) -> list[Entry]:
    """Return the members of all the archives that `nested` names, as if they were unpacked in one folder.

    Raises InputError if a glob matches no archive or two archives differ in a wanted file, and BuildError if
    one is damaged or all together pass a limit.
    """
    place, files = source.place.at("nested"), [entry for entry in outer if entry.kind == "file"]
    for glob in source.nested:
        if not any(is_nested(file.path, [glob]) for file in files):
            names = abridged((file.path[1:] for file in files), 50)
            cause = f"'{glob}' matches nothing in {label}; its members: {names}"
            raise InputError(cause, place=place, remedy="correct `nested`")
    found: dict[str, tuple[Entry, str]] = {}
    count = size = 0
    for file in (file for file in files if is_nested(file.path, source.nested)):
        name = file.path[1:]
        unpacker = Unpacker(_on_disk(file, scratch), scratch, f"{name} in {label}")
        if not unpacker.is_archive():
            raise InputError(f"{name} in {label} is no archive", place=place, remedy="narrow `nested`")
        for member in unpacker.members(wanted):
            first, holder = found.setdefault(member.path, (member, name))
            if wanted(member.path) and _content(first) != _content(member):
                cause = f"{holder} and {name} each have their own {member.path[1:]}"
                raise InputError(cause, place=place, remedy="narrow `nested`, or `exclude` that file")
            count, size = count + 1, size + member.size
        if count > limits.ARCHIVE_MEMBERS or size > limits.UNPACKED_BYTES:
            cause = "its nested archives together pass the limit on the members or size of one archive"
            raise BuildError(cause, place=label, remedy="narrow `nested`")
    return [member for member, _ in found.values()]


def _content(member: Entry) -> tuple[str, str, str]:
    return member.kind, member.sha256, member.target


def _on_disk(file: Entry, scratch: Path) -> Path:
    """Return a member as a file of its own, which a small one is not."""
    if file.content:
        return file.content
    with file.open() as original, NamedTemporaryFile(dir=scratch, prefix="nested-", delete=False) as copy:
        shutil.copyfileobj(original, copy)
    return Path(copy.name)
