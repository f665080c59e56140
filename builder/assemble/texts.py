"""Makes texts into files of an image, and applies a recipe's `edits` to those that it installs."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from sysextctl.base import limits
from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import InputError, abridged, did_you_mean
from sysextctl.base.files import human_size
from sysextctl.builder.recipe.globs import matched_part
from sysextctl.builder.recipe.model import Edit, Install
from sysextctl.image.tree import Entry

GENERATED = "sysextctl itself"
"""The origin of a file that no recipe or source has."""


def text_entry(path: str, text: str, origin: object, scratch: Path) -> Entry:
    """Store a text in `scratch`, and return it as a file at `path` in the image."""
    return _holding(Entry(path=path, origin=str(origin)), text.encode(errors="surrogateescape"), scratch)


def quoted(text: str) -> str:
    """Return one line of text as a word in which systemd finds no separator, quote or specifier."""
    if re.fullmatch(r"[\w/.=+@:,-]+", text):
        return text
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("%", "%%") + '"'


def edited(entries: Sequence[Entry], edit: Edit, scratch: Path) -> list[Entry]:
    """Return the entries with an edit made in each file that it names.

    Raises InputError if none of them holds the text, or if it would change a file that is no text.
    """
    glob = Install(from_=edit.in_, to="/")
    named = [entry for entry in entries if entry.kind == "file" and matched_part(entry.path, glob)]
    if not named:
        remedy = did_you_mean(edit.in_, [entry.path for entry in entries if entry.kind == "file"])
        cause = f"'{edit.in_}' matches no regular file of the image"
        raise InputError(cause, place=edit.place.at("in"), remedy=remedy)
    changed = {id(entry): new for entry in named if (new := _with_edit(entry, edit, scratch))}
    if not changed:
        raise InputError(
            f"{edit.replace!r} is not in {abridged(entry.path for entry in named)}",
            place=edit.place.at("replace"),
            remedy="if upstream has changed the file, correct the edit, or limit it with `when`",
        )
    return [changed.get(id(entry), entry) for entry in entries]


def _with_edit(entry: Entry, edit: Edit, scratch: Path) -> Entry | None:
    """Return the file as edited, or None if it lacks the text."""
    place, remedy = edit.place.at("in"), "narrow `in` to text files"
    if entry.size > limits.METADATA_BYTES:
        cause = f"{entry.path} is too large to edit: the limit is {human_size(limits.METADATA_BYTES)}"
        raise InputError(cause, place=place, remedy=remedy)
    data, old, new = entry.read(entry.size), edit.replace.encode(), edit.with_.encode()
    if old not in data and b"\r\n" in data:
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    if old not in data:
        return None
    if b"\0" in data:
        raise InputError(f"{entry.path} is no text, so an edit would damage it", place=place, remedy=remedy)
    return _holding(entry, data.replace(old, new), scratch)


def _holding(entry: Entry, data: bytes, scratch: Path) -> Entry:
    content = scratch / f"text-{hash_bytes(data)}"
    content.write_bytes(data)
    return replace(entry, size=len(data), sha256=hash_bytes(data), content=content, opener=None)
