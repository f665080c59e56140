"""Turns a node's config into the layer that the rules judge beside the host and the images."""

import functools
import io
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from sysextctl.base.arch import Arch
from sysextctl.base.text import printable
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.config import (
    ENABLED_SYSEXT,
    EXTENSION_FOLDERS,
    AccountKind,
    Config,
    Named,
    Written,
    listed_extensions,
)
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import Subject
from sysextctl.hosts.host import Host
from sysextctl.image.paths import resolve
from sysextctl.image.systemd.lines import text_of
from sysextctl.image.tree import Entry, Tree
from sysextctl.node import model
from sysextctl.node.merged_configs import Flattened, contents_of, flatten
from sysextctl.node.model import UNIT_FOLDER, Directory, File, Link, NodeConfig, Resource
from sysextctl.node.parts.images import FETCH_UNIT
from sysextctl.node.plan import Assembly, NodePlan
from sysextctl.node.rules import is_unverified


def config_subject(
    plan: NodePlan, assembly: Assembly, host: Host, architecture: Arch, unread: Sequence[str]
) -> Subject:
    """Return a config as a node of this host will have it. `unread` names its images that are not at hand."""
    whole = flatten(assembly.config)
    config, chosen = whole.config, [choice.name for choice in plan.choices]
    asked = {_real_path(entry.path, host): entry for entry in config.storage.entries if entry.path != "/"}
    everything = {entry.path: entry for entry in _unit_files(config)} | asked
    tree = _tree(everything)
    users = [user for user in config.passwd.users if user.should_exist is not False]
    is_fetched = any(unit.name == FETCH_UNIT for unit in config.systemd.units)
    facts = Config(
        places=_places(config, everything),
        written=[_written(path, entry) for path, entry in asked.items()],
        enabled=[unit.name for unit in config.systemd.units if unit.enabled],
        users=frozenset(user.name for user in users),
        groups=frozenset(_groups(config, users)),
        removed=frozenset(_removed(config)),
        named=list(_named(asked, users)),
        shells=_shells(users),
        filesystems=[filesystem.path for filesystem in config.storage.filesystems if filesystem.path],
        kernel_arguments=config.kernel_arguments.should_exist,
        fetch_unit=FETCH_UNIT if is_fetched else "",
        unseen=[*unread, *(name for name in _installed(tree) if name not in chosen)],
        partial=whole.partial or assembly.partial,
    )
    return Subject(
        name="",
        tree=tree,
        architecture=architecture,
        waive=plan.project.node.waive,
        config=facts,
        found=list(_found(whole, assembly.doubts)),
    )


def _real_path(path: str, host: Host) -> str:
    """Return where Ignition writes: it follows the links among a path's folders, but not the last name."""
    folder, name = posixpath.split(path)
    return posixpath.join(resolve(host.fresh, folder).path, name)


def _unit_files(config: NodeConfig) -> Iterator[model.Entry]:
    for unit in config.systemd.units:
        path = f"{UNIT_FOLDER}/{unit.name}"
        if unit.mask:
            yield Link(path=path, target="/dev/null", place=unit.place)
        elif unit.contents:
            yield File.of(path, unit.contents, unit.place)
        yield from (File.of(f"{path}.d/{d.name}", d.contents or "", d.place) for d in unit.dropins)


def _tree(entries: Mapping[str, model.Entry]) -> Tree:
    """Return the entries as files. Only a merged config can put one below a link, and it is left out."""
    ends = {path for path, entry in entries.items() if not isinstance(entry, Directory)}
    return Tree(
        _entry(path, entry)
        for path, entry in entries.items()
        if ends.isdisjoint(map(str, PurePosixPath(path).parents))
    )


def _entry(path: str, entry: model.Entry) -> Entry:
    if isinstance(entry, Link):
        return Entry(path=path, kind="link", target=entry.target)
    if not isinstance(entry, File):
        return Entry(path=path, kind="directory", mode=0o755)
    file = Entry(path=path, mode=0o644 if entry.mode is None else entry.mode)
    parts = [contents_of(part) for part in (entry.contents, *entry.append) if part.said()]
    if None in parts:
        return file  # a download is known by name only
    data = b"".join(filter(None, parts))
    return replace(file, size=len(data), opener=functools.partial(io.BytesIO, data))


def _written(path: str, entry: model.Entry) -> Written:
    overwrite = bool(entry.overwrite)
    if isinstance(entry, Link):
        return Written(path, "hard link" if entry.hard else "link", overwrite, target=entry.target)
    if isinstance(entry, File):
        return Written(path, "file", overwrite, has_contents=bool(entry.contents.said()))
    return Written(path, "directory", overwrite)


def _places(config: NodeConfig, entries: Mapping[str, model.Entry]) -> dict[str, str]:
    places = {f"{UNIT_FOLDER}/{unit.name}": unit.place for unit in config.systemd.units}
    places |= {
        filesystem.path: filesystem.place for filesystem in config.storage.filesystems if filesystem.path
    }
    places |= {f"the user {user.name}": user.place for user in config.passwd.users}
    places |= dict.fromkeys(config.kernel_arguments.should_exist, config.kernel_arguments.place)
    places |= {path: entry.place for path, entry in entries.items()}
    return {printable(path): printable(str(place)) for path, place in places.items()}


def _groups(config: NodeConfig, users: Sequence[model.User]) -> Iterator[str]:
    yield from (group.name for group in config.passwd.groups if group.should_exist is not False)
    yield from (user.name for user in users if not (user.no_user_group or user.primary_group))


def _shells(users: Sequence[model.User]) -> dict[str, str]:
    """Return the shell of each user who is meant to log in."""
    shells = {f"the user {user.name}": user.shell for user in users if user.shell}
    return {user: shell for user, shell in shells.items() if not shell.endswith("/nologin")}


def _removed(config: NodeConfig) -> Iterator[tuple[AccountKind, str]]:
    yield from (("user", user.name) for user in config.passwd.users if user.should_exist is False)
    yield from (("group", group.name) for group in config.passwd.groups if group.should_exist is False)


def _named(entries: Mapping[str, model.Entry], users: Sequence[model.User]) -> Iterator[Named]:
    for path, entry in entries.items():
        if entry.user.name:
            yield Named("user", entry.user.name, path, "belongs to")
        if entry.group.name:
            yield Named("group", entry.group.name, path, "belongs to")
    for user in users:
        for group in filter(None, (user.primary_group, *user.groups)):
            yield Named("group", group, f"the user {user.name}", "is in")


def _installed(tree: Tree) -> Iterator[str]:
    """Yield the extensions that the config installs, or has Flatcar download."""
    for path, entry in tree.items():
        folder, name = posixpath.split(path)
        if folder in EXTENSION_FOLDERS and entry.target != "/dev/null":
            yield name.removesuffix(".raw")
    if ENABLED_SYSEXT in tree:
        listed = listed_extensions(text_of(tree[ENABLED_SYSEXT]))
        yield from (name for _, name in listed if not name.startswith("-"))


def _found(whole: Flattened, doubts: Sequence[str]) -> Iterator[Finding]:
    """Yield what only the config's own form shows, and not its files."""
    yield from map(rules.NODE_SETTINGS.of_warning, doubts)
    for place, cause, is_fatal in whole.faults:
        report = rules.MERGED_CONFIG.broken if is_fatal else rules.MERGED_CONFIG.warning
        yield replace(report("", cause), place=printable(str(place)))
    for part in whole.config.walk():
        if isinstance(part, Resource) and is_unverified(part):
            what = "this download has no hash, so it cannot be verified"
            yield replace(rules.UNVERIFIED_DOWNLOAD.broken("", what), place=printable(str(part.place)))
