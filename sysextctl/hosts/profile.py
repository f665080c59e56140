"""Loads the built-in hosts: the part of each Flatcar channel that the files in profiles/ record."""

import functools
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from sysextctl.base.arch import Arch
from sysextctl.base.models import Model, decode
from sysextctl.base.yamlfile import read_yaml
from sysextctl.hosts.host import LOADERS, Accounts, BuiltIn, Host, numbers
from sysextctl.image.paths import UNKNOWN, Answer, is_below
from sysextctl.image.tree import Entry, Tree

PROFILES = ("flatcar-stable", "flatcar-lts", "flatcar-beta", "flatcar-alpha")
DEFAULT_HOST = PROFILES[0]

Files = dict[str, str]
"""For each folder, the names in it, with spaces between them."""

_DATA_ENDINGS = (".service", ".socket", ".target", ".toml", ".rules", "-release")


class Claim(NamedTuple):
    """Holds one thing that a profile says of a freshly booted node, and where that comes from.

    | kind | name | value |
    |---|---|---|
    | release | A key of os-release | Its value |
    | version | systemd, glibc, or a built-in extension | The version, or its first numbers |
    | link | A path | Its target |
    | folder, file | A path, which may be a link to one | For a built-in extension's file, that extension |
    | absent | A path, or FOLDER/* for a folder with nothing in it | |
    | user, group | A name that `getent` finds | |
    """

    kind: Literal["release", "version", "link", "folder", "file", "absent", "user", "group"]
    name: str
    value: str
    source: str


class _Facts(Model, frozen=True, kw_only=True):
    source: str
    links: dict[str, str] = {}
    folders: tuple[str, ...] = ()
    files: Files = {}
    packages: dict[str, dict[str, str]] = {}  # for each folder, the names that each package puts there
    users: str = ""
    groups: str = ""


class _Profile(_Facts, frozen=True, kw_only=True):
    release: dict[str, str] = {}
    systemd: str = ""
    glibc: str = ""
    util_linux: str = ""
    gcc: str = ""
    absent: tuple[str, ...] = ()
    builtins: dict[str, Files] = {}
    builtin_versions: dict[str, str] = {}
    implied: tuple[_Facts, ...] = ()


@functools.cache
def _read(name: str) -> _Profile:
    return decode(read_yaml(Path(__file__).parent / "profiles" / f"{name}.yaml"), _Profile)


@functools.cache
def load_profile(name: str, architecture: Arch | None) -> Host:
    """Return one of PROFILES as a host. Without an architecture, it has the loaders of both."""
    common, own = _read("flatcar"), _read(name)
    stated, implied = _layers(name)
    known = implied | stated | _with_folders(_loaders(architecture))
    links, absent = common.links | own.links, set(_absent(architecture))

    def lookup(path: str) -> Answer:
        if is_below(
            path, "/etc"
        ):  # a node's config may change it, so rules about images must not count on it
            return UNKNOWN
        if path in known:
            return known[path]
        hidden = any(is_below(path, link) for link in links)
        return None if hidden or path in absent or f"{posixpath.dirname(path)}/*" in absent else UNKNOWN

    return Host(
        name=name,
        lookup=lookup,
        complete=False,
        architecture=architecture,
        release=common.release | own.release,
        systemd=numbers(own.systemd),
        glibc=numbers(own.glibc),
        util_linux=numbers(own.util_linux),
        gcc=numbers(own.gcc),
        builtins=flatcar_builtins(own.builtin_versions),
        implied=frozenset(implied.keys() - stated.keys()),
        accounts=_accounts(*common.implied, *own.implied),
        etc=lambda path: known.get(path, UNKNOWN) if is_below(path, "/etc") else UNKNOWN,
    )


def profile_claims(name: str, architecture: Arch) -> list[Claim]:
    """Return all that one of PROFILES says of a node, so that it can be compared with a booted one."""
    common, own = _read("flatcar"), _read(name)
    versions = {"systemd": own.systemd, "glibc": own.glibc} | own.builtin_versions
    claims = [Claim("version", what, version, own.source) for what, version in versions.items()]
    claims += (Claim("absent", path, "", common.source) for path in _absent(architecture))
    claims += (Claim("file", entry.path, "", common.source) for entry in _loaders(architecture))
    for builtin in flatcar_builtins({}):
        claims += (Claim("file", entry.path, builtin.name, common.source) for entry in builtin.tree.files())
    for profile in (common, own):
        claims += (Claim("release", key, value, profile.source) for key, value in profile.release.items())
    for facts in (common, own, *common.implied, *own.implied):
        claims += (Claim("user", user, "", facts.source) for user in facts.users.split())
        claims += (Claim("group", group, "", facts.source) for group in facts.groups.split())
        claims += map(_path_claim, _entries(facts, common.links | own.links))
    return claims


def flatcar_release() -> dict[str, str]:
    """Return the fields of os-release that all releases share."""
    return _read("flatcar").release


def flatcar_accounts() -> Accounts:
    """Return the users and groups that all channels have."""
    return _accounts(*_read("flatcar").implied)


def flatcar_builtins(versions: dict[str, str]) -> tuple[BuiltIn, ...]:
    """Return the extensions that Flatcar enables by default, with those of their versions that are given."""
    return tuple(
        BuiltIn(name, versions.get(name, ""), Tree(_entries(_Facts(source="", files=files), {})))
        for name, files in _read("flatcar").builtins.items()
    )


@functools.cache
def _layers(name: str) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """Return, by path, what a profile states and what it implies. Neither depends on the architecture."""
    common, own = _read("flatcar"), _read(name)
    links = common.links | own.links
    stated = [entry for facts in (common, own) for entry in _entries(facts, links)]
    implied = [entry for facts in (*common.implied, *own.implied) for entry in _entries(facts, links)]
    return _with_folders(stated), _with_folders(implied)


def _entries(facts: _Facts, links: dict[str, str]) -> Iterator[Entry]:
    """Yield the paths that the facts name, each with its source as its origin."""
    for path, target in facts.links.items():
        yield Entry(path=path, kind="link", target=target, origin=facts.source)
    for path in facts.folders:
        yield Entry(path=path, kind="directory", mode=0o755, origin=facts.source)
    lists = [(folder, names, facts.source) for folder, names in facts.files.items()]
    for folder, packages in facts.packages.items():
        lists += ((folder, names, f"{package}. {facts.source}") for package, names in packages.items())
    for folder, names, source in lists:
        real = posixpath.join(posixpath.dirname(folder), links[folder]) if folder in links else folder
        for name in names.split():
            is_data = name.endswith(_DATA_ENDINGS) or is_below(folder, "/etc")
            yield Entry(path=f"{real}/{name}", mode=0o644 if is_data else 0o755, origin=source)


def _with_folders(entries: list[Entry]) -> dict[str, Entry]:
    """Return the entries and their parents by path. A Tree would also sort them, in every build."""
    by_path = {entry.path: entry for entry in entries}
    for folder in {path.rpartition("/")[0] for path in by_path}:
        while folder and folder not in by_path:
            by_path[folder] = Entry(path=folder, kind="directory", mode=0o755)
            folder = folder.rpartition("/")[0]
    return by_path


def _loaders(architecture: Arch | None) -> list[Entry]:
    return [Entry(path=f"/usr{LOADERS[arch]}", mode=0o755) for arch in Arch if architecture in (arch, None)]


def _absent(architecture: Arch | None) -> list[str]:
    foreign = (f"/usr{LOADERS[arch]}" for arch in Arch if architecture not in (arch, None))
    return [*_read("flatcar").absent, *foreign]


def _accounts(*sections: _Facts) -> Accounts:
    return Accounts(
        users=frozenset(user for facts in sections for user in facts.users.split()),
        groups=frozenset(group for facts in sections for group in facts.groups.split()),
    )


def _path_claim(entry: Entry) -> Claim:
    if entry.kind == "link":
        return Claim("link", entry.path, entry.target, entry.origin)
    return Claim("folder" if entry.kind == "directory" else "file", entry.path, "", entry.origin)
