"""Lays the files of Debian's packages out for Flatcar. It writes nothing."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sysextctl.base.errors import InputError
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.globs import matched_part
from sysextctl.builder.recipe.model import Install
from sysextctl.builder.sources.apt.control import Stanza
from sysextctl.builder.sources.apt.package import Package, joined
from sysextctl.builder.sources.layers import followed
from sysextctl.builder.sources.libraries import bundled_folder
from sysextctl.image.tree import Entry

# Manuals, and what only programs read that Flatcar lacks.
_UNUSED = re.compile(
    r"""(?x)(
      /usr/share/(man|info|doc|doc-base|locale|lintian|bug|apport|menu|applications|icons|pixmaps|metainfo|gdb
                  |initramfs-tools|runit|binfmts|python3/runtime\.d)
    | /usr/lib/(NetworkManager|networkd-dispatcher|pm-utils|mime|debug|\.build-id)
    | /etc/(init|init\.d|rc.\.d|insserv\.conf\.d|sv|runit|cron\.\w+|apparmor|apparmor\.d|network|ppp
            |resolvconf|NetworkManager|dhcp/dhclient-[\w-]+\.d|logcheck|ufw|apt|ld\.so\.conf\.d|alternatives)
    | /var/log/runit
    )(/|$)"""
)
# The libraries of these sources work without their plugins and data, and so many programs use them that any
# two images would have those paths in common.
_ONLY_LIBRARIES = re.compile(
    r"openssl|krb5|cyrus-sasl2|p11-kit|gcc-[0-9]+|glib2\.0|perl|python3[.0-9]*|systemd|pam|audit|attr|libnl3"
    r"|libselinux|readline"
)
_LOADERS_LIBRARY = re.compile(r"/usr/lib(64|/\w+-linux-gnu)?/[^/]+\.so(\.[0-9][^/]*)?")


@dataclass(frozen=True)
class Layout:
    """Holds what some packages put on a node, by the paths there."""

    files: list[Entry]  # with those of /etc, and the empty folders of /usr
    folders: dict[str, int]  # the mode of each folder outside /usr
    empty_folders: set[str]  # among those


def node_path(path: str) -> str:
    """Return where a package's path lies on a node.

    /usr/sbin is a link on some releases and a folder on others, so only /usr/bin serves on all.
    """
    merged = re.sub(r"^/(?=(s?bin|lib|lib64)(/|$))", "/usr/", path)
    return re.sub(r"^/var/run(?=/|$)", "/run", re.sub(r"^/usr/sbin(?=/|$)", "/usr/bin", merged))


def is_unused(path: str) -> bool:
    """Return whether a package's path is of no use on a node."""
    return _UNUSED.match(node_path(path)) is not None


def is_left_out(path: str, apt: Apt) -> bool:
    """Return whether a path is of no use on a node, or `exclude` matches it as written or as it is there."""
    everything = Install(from_="*", to="/", exclude=apt.exclude)
    spellings = {path, node_path(path)} if apt.exclude else ()
    return is_unused(path) or not all(matched_part(p, everything) for p in spellings)


def gives_files(stanza: Stanza, listed: Sequence[Stanza]) -> bool:
    """Return whether a package that is used gives the image more than its libraries and its copyright."""
    if not _ONLY_LIBRARIES.fullmatch(stanza.source):
        return True
    return any(
        stanza.name == each.name
        or (stanza.source == each.source and not (stanza.is_library or each.is_library))
        for each in listed
    )


def giving_files(packages: Sequence[Package], apt: Apt) -> list[Package]:
    """Return the packages that are laid out."""
    listed = [package.stanza for package in packages if package.name in apt.packages]
    return [package for package in packages if gives_files(package.stanza, listed)]


def with_scripts(packages: Sequence[Package], apt: Apt) -> list[Package]:
    """Return the packages whose scripts matter. A library's only sets up what the node's copy uses too."""
    giving = giving_files(packages, apt)
    return [each for each in giving if each.name in apt.packages or not each.stanza.is_library]


def lay_out(packages: Sequence[Package], apt: Apt, extension: str) -> Layout:
    """Return the packages' files at their places on a node, without the libraries of dependencies.

    Raises InputError if two different files of the listed packages have one place.
    """
    alternatives = {path for package in packages for path in _linked_libraries(package)}

    def place(path: str) -> str:
        path = node_path(path)
        # Flatcar's loader does not search Debian's folders.
        is_library = path in alternatives or _LOADERS_LIBRARY.fullmatch(path)
        return f"{bundled_folder(extension)}/{posixpath.basename(path)}" if is_library else path

    files: dict[str, Entry] = {}
    folders, empty = {}, set()
    for package in giving_files(packages, apt):
        parents = {posixpath.dirname(path) for path in package.members}
        for member in package.members.values():
            path = place(member.path)
            is_bundled_on_demand = package.name not in apt.packages and path != node_path(member.path)
            if is_bundled_on_demand or is_left_out(member.path, apt):
                continue
            if member.kind == "directory" and not path.startswith("/usr/"):
                folders[path] = member.mode
                empty |= {path} if member.path not in parents else set()
            elif member.kind == "link":
                target = posixpath.normpath(posixpath.join(posixpath.dirname(member.path), member.target))
                if place(target) != path and not is_left_out(target, apt):
                    files.setdefault(path, _link(member, path, place(target)))
            elif member.kind != "directory" or (member.path not in parents and path.count("/") > 2):
                first = files.setdefault(path, replace(member, path=path))
                if package.name in apt.packages:
                    _require_same(first, member, apt)
    return Layout(list(files.values()), folders, empty)


def _linked_libraries(package: Package) -> Iterator[str]:
    """Yield the libraries that Debian's loader finds only by a link that a script makes, as with BLAS."""
    for link, target in package.effects.links.items():
        if _LOADERS_LIBRARY.fullmatch(node_path(link)) and target in package.members:
            yield from map(node_path, (target, followed(package.members, target)))


def _require_same(first: Entry, other: Entry, apt: Apt) -> None:
    if first.kind == other.kind == "file" and first.sha256 != other.sha256:
        raise InputError(
            f"two different files would be {first.path}: {first.origin}, and {other.origin}",
            place=apt.place.at("packages"),
            remedy="list only one of two packages that conflict, or leave one file out with `exclude`",
        )


def copyright_files(packages: Sequence[Package], apt: Apt, extension: str) -> Iterator[Entry]:
    """Yield each package's copyright file. A dependency's lies apart, as other images may have it too."""
    members = joined(packages)
    for name in (package.name for package in packages):
        found = members.get(followed(members, f"/usr/share/doc/{name}/copyright"))
        if found and found.kind == "file":
            folder = name if name in apt.packages else f"{extension}/bundled/{name}"
            yield replace(found, path=f"/usr/share/doc/{folder}/copyright")


def _link(member: Entry, path: str, target: str) -> Entry:
    """Return a link at `path`, which is relative if it was and both its ends lie in /usr."""
    if not member.target.startswith("/") and path.startswith("/usr/") and target.startswith("/usr/"):
        target = posixpath.relpath(target, posixpath.dirname(path))
    return replace(member, path=path, target=target)
