"""Gives an image the files of an `apt` source, and as much of an installation as data can express.

That is: defaults in /etc, folders, their owners, the aliases of units, and the node's CA certificates.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sysextctl.base import limits
from sysextctl.builder.assemble.texts import GENERATED, text_entry
from sysextctl.builder.plan.model import Plan, SourcePlan
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.machine import Default, Folder
from sysextctl.builder.sources.apt.layout import (
    Layout,
    copyright_files,
    giving_files,
    is_left_out,
    lay_out,
    node_path,
    with_scripts,
)
from sysextctl.builder.sources.apt.package import Package, joined
from sysextctl.builder.sources.apt.scripts import Attributes, Effects
from sysextctl.builder.sources.apt.shell import is_literal
from sysextctl.builder.sources.layers import followed
from sysextctl.image.paths import is_below
from sysextctl.image.systemd.lines import text_of
from sysextctl.image.systemd.sysusers import read_sysusers
from sysextctl.image.tree import Entry, Tree
from sysextctl.image.unit_files import read_units

_SBIN_PROGRAM = re.compile(r"(?<![\w./])(?:/usr)?/sbin/([\w.+-]*\w)")
# Other folders are the node's own, and a package's mode or owner on them could break it.
_OWN_FOLDER = re.compile(
    r"/(var/(lib|log|cache|spool|backups)|run|srv|etc)/[^\0-\x1f]+|/var/www(/[^\0-\x1f]+)?"
)
# Debian's OpenSSL looks in /usr/lib/ssl, which only its package `openssl` fills.
_CERTIFICATES = {
    "/usr/lib/ssl/certs": "/etc/ssl/certs",
    "/usr/lib/ssl/cert.pem": "/etc/ssl/certs/ca-certificates.crt",
}


@dataclass(frozen=True)
class Installation:
    """Holds one `apt` source's packages, and their layout unless the recipe has `install`."""

    source: SourcePlan
    apt: Apt
    packages: Sequence[Package]
    layout: Layout | None

    @classmethod
    def of(cls, source: SourcePlan, packages: Sequence[Package], extension: str) -> "Installation":
        """Lay a source's packages out."""
        apt = source.pinned.apt
        assert apt is not None
        return cls(source, apt, packages, None if source.install else lay_out(packages, apt, extension))

    @property
    def members(self) -> list[Entry]:
        """The files of all packages, from which libraries are bundled."""
        return list(joined(self.packages).values())

    @property
    def laid_out(self) -> list[Package]:
        """The packages that give the image more than libraries."""
        if self.layout:
            return giving_files(self.packages, self.apt)
        return [package for package in self.packages if package.name in self.apt.packages]

    @property
    def scripted(self) -> list[Package]:
        """The packages whose scripts matter."""
        return with_scripts(self.laid_out, self.apt)

    def files(self, plan: Plan, taken: Collection[str], scratch: Path) -> list[Entry]:
        """Return the files for the image, but none at a path that the recipe has `taken` itself."""
        files = {each.path: each for each in copyright_files(self.packages, self.apt, plan.name)}
        if self.layout:
            files |= {each.path: each for each in (*self._copied_configs(), *self.layout.files)}
            files = {
                each.path: each for each in (*self._aliases(files), *self._linked_configs(files))
            } | files
        copied = {default.path for default in plan.defaults if default.from_}
        kept = (each for path, each in files.items() if path not in taken and path not in copied)
        return [_naming_bin(entry, files, scratch) for entry in kept]

    def _copied_configs(self) -> Iterator[Entry]:
        members = joined(self.packages)
        for package in self.scripted:
            for target, source in package.effects.copies.items():
                original = members.get(followed(members, source)) if source.startswith("/") else None
                is_wanted = is_literal(target) and target.startswith("/etc/") and ".." not in target
                if is_wanted and original and original.sha256 and not is_left_out(target, self.apt):
                    yield replace(original, path=posixpath.normpath(target))

    def _linked_configs(self, files: Collection[str]) -> Iterator[Entry]:
        """Yield the links in /etc by which a script switches one of the packages' files on."""
        for link, target in (pair for package in self.scripted for pair in package.effects.links.items()):
            is_config = is_literal(link) and link.startswith("/etc/") and not link.startswith("/etc/systemd/")
            is_free = not any(is_below(path, link) for path in files) and not is_left_out(link, self.apt)
            if is_config and is_free and node_path(target) in files:
                yield Entry(path=link, kind="link", mode=0o777, target=node_path(target), origin=GENERATED)

    def _aliases(self, files: Mapping[str, Entry]) -> Iterator[Entry]:
        """Yield the links that `systemctl enable` would make, and by which other units may name a unit."""
        for unit in read_units(Tree(files.values())).values():
            for alias in unit.names("Install", "Alias") if unit.path else ():
                path = f"{posixpath.dirname(unit.path)}/{alias.value}"
                if re.fullmatch(r"[\w.:@-]+\.[a-z]+", alias.value) and not is_left_out(path, self.apt):
                    yield Entry(path=path, kind="link", mode=0o777, target=unit.name, origin=alias.place)


@dataclass
class Implied:
    """Holds the defaults and folders that packages imply. The recipe's own come after them, and win."""

    defaults: list[Default] = field(default_factory=list)
    folders: list[Folder] = field(default_factory=list)

    def grant(self, wish: Attributes | None, configs: Collection[str], folders: Collection[str]) -> None:
        """Take over a script's mode and owner, if they are for one of these configs or folders."""
        if wish and wish.path in configs:
            self.defaults.append(Default(path=wish.path, mode=wish.mode, user=wish.user, group=wish.group))
        elif wish and wish.path in folders:
            self.folders.append(Folder(path=wish.path, mode=wish.mode, user=wish.user, group=wish.group))


def implied_by(installations: Sequence[Installation], entries: Sequence[Entry], plan: Plan) -> Implied:
    """Return the packages' defaults and folders, with the modes and owners that their scripts give them."""
    implied = Implied()
    if not installations:
        return implied
    configs = {each.path for each in entries if each.path.startswith("/etc/") and each.kind == "file"}
    accounts = declared_accounts(entries, plan)
    for installation in installations:
        if not (layout := installation.layout):
            continue
        if any(entry.path.startswith("/etc/") for entry in entries):
            implied.defaults.append(Default(path="/etc"))
        implied.defaults += (
            Default(path=each.path, mode=each.mode & 0o777)
            for each in layout.files
            if each.path in configs and not each.mode & 0o004
        )
        effects = [package.effects for package in installation.scripted]
        made = {normal_path(path) for each in effects for path in each.folders if is_literal(path)}
        own = _own_folders({*layout.folders, *made} - configs, installation.apt)
        implied.folders += _folders_to_make(own, made, layout)
        for wish in _for_each_path(effects, _first_modes(layout, own, configs)):
            implied.grant(_possible(wish, accounts), configs, own)
    return implied


def _first_modes(layout: Layout, folders: Collection[str], configs: Collection[str]) -> dict[str, int]:
    """Return the mode of each of these paths before any script has run."""
    packed = layout.folders | {each.path: each.mode for each in layout.files}
    return {
        path: packed.get(path, 0o644 if path in configs else 0o755) for path in sorted({*folders, *configs})
    }


def _for_each_path(effects: Iterable[Effects], modes: dict[str, int]) -> Iterator[Attributes]:
    """Yield the scripts' wishes one path at a time, with plain modes, which it keeps in `modes`."""
    for wish in (wish for each in effects for wish in each.attributes):
        top = normal_path(wish.path)
        for path in [each for each in modes if (is_below(each, top) if wish.is_recursive else each == top)]:
            mode = wish.mode_after(modes[path])
            modes[path] = modes[path] if mode is None else mode
            yield Attributes(path, wish.user, wish.group, mode)


def _own_folders(paths: Collection[str], apt: Apt) -> set[str]:
    return {path for path in paths if _OWN_FOLDER.fullmatch(path) and not is_left_out(path, apt)}


def _folders_to_make(own: Collection[str], made: Collection[str], layout: Layout) -> Iterator[Folder]:
    """Yield the folders that would not come about anyway, as the parents of something else."""
    for path in sorted(own):
        mode = layout.folders.get(path, 0o755)
        if path in layout.empty_folders or path in made or mode != 0o755:
            yield Folder(path=path, mode=None if mode == 0o755 else mode)


def declared_accounts(entries: Sequence[Entry], plan: Plan) -> tuple[set[str], set[str]]:
    """Return the users and the groups that are sure to exist on a node with this image."""
    users, groups = shipped_accounts(entries)
    users |= {user.name for user in plan.users}
    groups |= {name for user in plan.users for name in (user.group or user.name, *user.groups)}
    return users, groups


def shipped_accounts(entries: Iterable[Entry]) -> tuple[set[str], set[str]]:
    """Return root, and the users and the groups that these files create by themselves."""
    users, groups = {"root"}, {"root"}
    for entry in entries:
        if entry.kind == "file" and posixpath.dirname(entry.path) == "/usr/lib/sysusers.d":
            lines, _ = read_sysusers(text_of(entry))
            users |= {line.user for line in lines}
            groups |= {line.group for line in lines}
    return users, groups


def certificate_links(entries: Sequence[Entry], installations: Sequence[Installation]) -> list[Entry]:
    """Return the links by which Debian's OpenSSL, if it is bundled, finds the node's CA certificates."""
    sources = {each.source.name: each.apt for each in installations}
    paths = {entry.path for entry in entries}
    for entry in entries:
        if entry.source in sources and posixpath.basename(entry.path).startswith("libcrypto.so."):
            return [
                Entry(path=path, kind="link", mode=0o777, target=target, origin=GENERATED)
                for path, target in _CERTIFICATES.items()
                if path not in paths and not is_left_out(path, sources[entry.source])
            ]
    return []


def normal_path(path: str) -> str:
    """Return where a path lies on a node, however a script spells it."""
    return node_path(posixpath.normpath(path))


def _possible(wish: Attributes, accounts: tuple[set[str], set[str]]) -> Attributes | None:
    """Return as much of a script's wish as systemd-tmpfiles could grant, which fails on an unknown name."""
    users, groups = accounts
    group = wish.group if wish.group in groups else None
    if (wish.user and wish.user not in users) or not (wish.user or group or wish.mode is not None):
        return None
    return Attributes(wish.path, wish.user, group, wish.mode)


def _naming_bin(entry: Entry, files: Collection[str], scratch: Path) -> Entry:
    """Return a unit, script or config with /usr/bin in place of /usr/sbin for the packages' own programs."""
    if entry.kind != "file" or entry.size > limits.MIB or entry.path.startswith("/usr/share/doc/"):
        return entry
    data = entry.read(entry.size)
    if b"/sbin/" not in data or b"\0" in data:
        return entry
    text = data.decode(errors="surrogateescape")
    changed = _SBIN_PROGRAM.sub(lambda m: new if (new := f"/usr/bin/{m[1]}") in files else m[0], text)
    if changed == text:
        return entry
    return replace(text_entry(entry.path, changed, entry.origin, scratch), mode=entry.mode)
