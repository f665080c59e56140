"""Writes the sysusers.d and tmpfiles.d files that give a node its users, its defaults in /etc and folders.

An image holds only /usr. So each default is shipped there, in a folder of the extension's own, and
systemd-tmpfiles copies it to /etc unless the node has that file.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from sysextctl.base.errors import InputError, did_you_mean
from sysextctl.builder.assemble.texts import GENERATED, quoted, text_entry
from sysextctl.builder.recipe.machine import Default, Folder, User
from sysextctl.image.paths import is_below
from sysextctl.image.tree import Entry, Tree


def with_machine_files(
    entries: Sequence[Entry],
    extension: str,
    users: Sequence[User],
    defaults: Sequence[Default],
    folders: Sequence[Folder],
    scratch: Path,
) -> list[Entry]:
    """Return the entries with those that `defaults` names moved out of /etc, and the files that apply it all.

    Where several items name one user or path, what a later one states wins. Raises InputError for a default
    that has no file, and for a path that is both a file and a folder.
    """
    shipped = f"/usr/share/sysext-defaults/{extension}"
    kept, files = _taken_from_etc(entries, defaults) if defaults else (list(entries), Tree(()))
    lines = {path: _folder_line(folder) for path, folder in _merged_folders(folders, files).items()}
    for entry in files.values():
        wish = _wish_for(entry.path, defaults)
        if entry.kind == "link":
            lines[entry.path] = _line("L", entry.path, argument=entry.target)
        elif entry.kind == "file":
            copy = shipped + entry.path.removeprefix("/etc")
            # The copy takes this file's mode. A mode in the line would be forced on the node's own file too.
            kept.append(replace(entry, path=copy, mode=entry.mode if wish.mode is None else wish.mode))
            owners = () if wish.link else (wish.user or "-", wish.group or "-")
            lines[entry.path] = _line("L" if wish.link else "C", entry.path, "-", *owners, argument=copy)
    texts = {
        "sysusers.d": "".join(dict.fromkeys(_user_lines(users))),
        "tmpfiles.d": "".join(line for _, line in sorted(lines.items())),
    }
    for kind, text in texts.items():
        if text:
            kept.append(text_entry(f"/usr/lib/{kind}/sysext-{extension}.conf", text, GENERATED, scratch))
    return kept


def _taken_from_etc(entries: Sequence[Entry], defaults: Sequence[Default]) -> tuple[list[Entry], Tree]:
    """Return the entries that stay where they are, and the defaults at their paths in /etc."""
    tree = Tree(entries)
    copied = {default.path: _original(default, tree) for default in defaults if default.from_}
    for default in defaults:
        if default.path not in tree and not any(is_below(path, default.path) for path in copied):
            raise InputError(
                f"the recipe installs nothing at {default.path}",
                place=default.place,
                remedy="install a file there, or name one as `from`; an empty folder goes under `folders`",
            )
    kept, taken = [], list(copied.values())
    for entry in entries:
        if any(is_below(entry.path, default.path) for default in defaults):
            taken.append(entry)
        elif entry.kind != "directory" or not is_below(entry.path, "/etc"):
            kept.append(entry)
    return kept, Tree(taken)


def _original(default: Default, tree: Tree) -> Entry:
    entry = tree.get(default.from_ or "")
    if entry is None or entry.kind != "file":
        remedy = "name a regular file" if entry else did_you_mean(default.from_ or "", tree)
        cause = f"the image has no regular file {default.from_}"
        raise InputError(cause, place=default.place.at("from"), remedy=remedy)
    return replace(entry, path=default.path, origin=str(default.place))


def _wish_for(path: str, defaults: Sequence[Default]) -> Default:
    wish = Default(path=path)
    for default in defaults:
        if is_below(path, default.path):
            wish = Default(
                path=path,
                mode=wish.mode if default.mode is None else default.mode,
                user=None if default.link else default.user or wish.user,
                group=None if default.link else default.group or wish.group,
                link=default.link
                or (default.link is None and wish.link and not (default.user or default.group)),
            )
    return wish


def _merged_folders(folders: Sequence[Folder], defaults: Tree) -> dict[str, Folder]:
    """Return each folder to make, once. systemd-tmpfiles makes those that hold a default by itself."""
    parents = {posixpath.dirname(path) for path in defaults} | {"/etc"}
    merged = {
        path: Folder(path=path)
        for path, entry in defaults.items()
        if entry.kind == "directory" and path not in parents
    }
    for folder in folders:
        if folder.path in defaults and defaults[folder.path].kind != "directory":
            raise InputError(f"{folder.path} is a default, and so cannot be a folder", place=folder.place)
        earlier = merged.get(folder.path, folder)
        merged[folder.path] = replace(
            folder,
            mode=earlier.mode if folder.mode is None else folder.mode,
            user=folder.user or earlier.user,
            group=folder.group or earlier.group,
        )
    return merged


def _folder_line(folder: Folder) -> str:
    mode = "-" if folder.mode is None else f"{folder.mode:04o}"
    return _line("d", folder.path, mode, folder.user or "-", folder.group or "-")


def _line(
    kind: str, path: str, mode: str = "-", user: str = "-", group: str = "-", *, argument: str = ""
) -> str:
    # The argument takes C's escapes and no quotes. Before systemd 253, the path takes only quotes.
    escaped = re.sub(r"""[ "'\\]""", lambda found: f"\\x{ord(found[0]):02x}", argument).replace("%", "%%")
    return f"{kind} {quoted(path)} {mode} {user} {group} - {escaped}".rstrip() + "\n"


def _user_lines(users: Sequence[User]) -> Iterator[str]:
    for user in {user.name: user for user in users}.values():
        has_other_group = user.group not in (None, user.name)
        if has_other_group:
            yield f"g {user.group} -\n"
        numbers = f"-:{user.group}" if has_other_group else "-"
        yield f"u {user.name} {numbers}" + (f" - {quoted(user.home)}\n" if user.home else "\n")
        for group in user.groups:
            yield f"m {user.name} {group}\n"
