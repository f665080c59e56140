"""Drafts a recipe for Debian packages: their users, their links, and the units that Debian would start."""

import glob
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sysextctl.base.arch import Arch
from sysextctl.base.tasks import parallel
from sysextctl.builder.assemble.omissions import (
    base_users,
    groups_of,
    is_missing_link,
    paths_in_configs,
    privileges_of,
    unmet_dependencies,
)
from sysextctl.builder.assemble.packages import shipped_accounts
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.machine import is_account_name
from sysextctl.builder.recipe.model import SourceKeys
from sysextctl.builder.recipe.placeholders import placeholder_values
from sysextctl.builder.scaffold.text import Draft, architectures_lines, comment, listed, literal, scalar
from sysextctl.builder.sources.apt.control import names_library
from sysextctl.builder.sources.apt.index import first_meeting
from sysextctl.builder.sources.apt.layout import giving_files, is_left_out, lay_out, node_path, with_scripts
from sysextctl.builder.sources.apt.package import Package
from sysextctl.builder.sources.apt.pinning import used_packages
from sysextctl.builder.sources.apt.repository import load_index
from sysextctl.builder.sources.apt.scripts import Account
from sysextctl.builder.sources.apt.shell import is_literal
from sysextctl.builder.sources.apt.versions import extension_version
from sysextctl.builder.sources.interface import Location
from sysextctl.builder.sources.upstream import Upstream
from sysextctl.hosts.host import Host
from sysextctl.hosts.profile import DEFAULT_HOST, load_profile
from sysextctl.image.paths import resolve
from sysextctl.image.tree import Entry, Tree
from sysextctl.image.unit_files import TRUE, Unit, read_units, template_of, words

_FOREIGN_INTERPRETER = re.compile(rb"#![^\n]*?\b(perl|python[0-9.]*|ruby)\b")
# Their libraries are the node's own.
_HOSTS_PACKAGES = re.compile(r"lib(c|blkid|mount|seccomp|systemd|udev|uuid|gcc-s)[0-9]")
_MACHINE_CONDITIONS = ("ConditionVirtualization", "ConditionFirmware", "ConditionKernelCommandLine")


def draft_packages(name: str, apt: Apt, upstream: Upstream, scratch: Path) -> Draft:
    """Read the packages of one architecture, and return a recipe for those that the archive has them for.

    Raises InputError if the archive lacks a package, BuildError for a damaged one, and DownloadError or
    VerificationError.
    """
    indexes = zip(Arch, parallel(lambda arch: load_index(apt, arch, upstream), list(Arch)), strict=True)
    architectures = tuple(arch for arch, index in indexes if all(map(index.versions, apt.packages)))
    arch = (architectures or tuple(Arch))[0]  # with none, the next step says which package is missing
    values = placeholder_values("0", "0", arch)
    keys = SourceKeys(apt=apt)
    location = Location(kind="apt", architecture=arch, address="", digest=None, keys=keys, values=values)
    packages = list(used_packages(location, upstream, scratch).values())

    first, scripted = packages[0].stanza, with_scripts(packages, apt)
    tree, host = Tree(lay_out(packages, apt, name).files), load_profile(DEFAULT_HOST, None)
    units = {unit.name: unit for unit in read_units(tree).values() if unit.path}
    started = [unit for unit in _enabled(scripted, units) if _stays_active(unit)]
    idle = _idle(units, started)
    running = [unit for unit in units.values() if unit.name not in idle]
    links = _links(scripted, tree, apt)
    covering = [path for path in links if resolve(host.lookup, path).entry]
    useless, vital = _judged_scripts(tree, running)
    excluded = dict.fromkeys(idle, "nothing would start it")
    excluded |= dict.fromkeys(covering, "a link that would cover the node's own file") | useless
    open_points = [*vital, *_conditional(started), *_open_points(packages, apt, tree)]
    lines = [
        f"name: {scalar(name)}",
        f"description: {scalar(first.summary or f'What {name} does')}",
        comment(f"license: see /usr/share/doc/{first.name}/copyright in the image"),
        *([f"homepage: {scalar(first.homepage)}"] if first.homepage else []),
        *architectures_lines(architectures),
        "sources:",
        f"  {scalar(name)}:",
        "    apt:",
        f"      suite: {scalar(apt.suite)}",
        f"      packages: {listed(apt.packages)}",
        *_exclusions(excluded),
        f"    purl: {scalar(f'pkg:deb/debian/{first.name}'.replace('+', '%2B'))}",
        *_block("users", _users(scripted, running, tree, host)),
        *_block("files", _seeds(name, scripted, tree)),
        *_block("links", (f"{literal(p)}: {literal(to)}" for p, to in links.items() if p not in covering)),
        *([f"start: {listed(unit.name for unit in started)}"] if started else []),
        *_block("waitsFor", _awaited_files(started, scripted, tree)),
        *map(comment, open_points),
        *_probes(started, first.name, tree),
    ]
    notes = [f"left out {len(excluded)} of the files, for reasons that `exclude` gives"] if excluded else []
    text = "".join(f"{line}\n" for line in lines)
    return Draft(text, extension_version(first.version), architectures, notes=(*notes, *open_points))


def _block(key: str, lines: Iterator[str]) -> list[str]:
    items = [f"  {line}" for line in lines]
    return [f"{key}:", *items] if items else []


def _exclusions(reasons: Mapping[str, str]) -> Iterator[str]:
    if reasons:
        yield "      exclude:"
    yield from (f"        - {scalar(glob.escape(path))}  # {reason}" for path, reason in reasons.items())


def _enabled(packages: Sequence[Package], units: Mapping[str, Unit]) -> list[Unit]:
    names = dict.fromkeys(name for package in packages for name in package.effects.enabled)
    return [units[name] for name in names if name in units and "@." not in name]


def _stays_active(unit: Unit) -> bool:
    """Return whether a unit can be under `start`, where systemd starts it whenever it is inactive."""
    return (
        unit.last("Service", "Type") != "oneshot" or unit.last("Service", "RemainAfterExit").lower() in TRUE
    )


def _idle(units: Mapping[str, Unit], started: Sequence[Unit]) -> list[str]:
    """Return the units that are meant to be enabled, and that neither are started nor follow one that is."""
    if not started:  # the build then warns of each, and the author chooses
        return []
    reached = [*started, *(unit for unit in units.values() if "@." in unit.name)]
    for unit in reached:
        named = unit.names("Unit", "Wants", "Requires", "BindsTo", "Upholds", "OnFailure", "OnSuccess")
        for name, _ in named + unit.triggered() + unit.names("Service", "Sockets"):
            if (other := units.get(name) or units.get(template_of(name))) and other not in reached:
                reached.append(other)
    return [
        unit.name
        for unit in units.values()
        if unit not in reached and unit.all("Install", "WantedBy", "RequiredBy")
    ]


def _links(packages: Sequence[Package], tree: Tree, apt: Apt) -> dict[str, str]:
    """Return the links that the scripts make in /usr. The build makes those in /etc by itself."""
    return {
        node_path(link): node_path(target)
        for package in packages
        for link, target in package.effects.links.items()
        if is_missing_link(link, target, tree) and not link.startswith("/etc/") and not is_left_out(link, apt)
    }


def _judged_scripts(tree: Tree, units: Sequence[Unit]) -> tuple[dict[str, str], list[str]]:
    """Return why each script is left out that no node can run, and a note for each that is in use."""
    scripts = _foreign_scripts(tree)
    callers = {unit.name: _commands(unit) for unit in units} | paths_in_configs(tree.values())
    vital = {path: caller for caller, paths in callers.items() for path in sorted(paths) if path in scripts}
    notes = [
        f"{caller} runs {path}, and nodes have no {scripts[path]}: exclude it, and use `edits` to do without"
        for path, caller in vital.items()
    ]
    return {path: f"nodes have no {needed}" for path, needed in scripts.items() if path not in vital}, notes


def _foreign_scripts(tree: Tree) -> dict[str, str]:
    """Return the interpreter of each script that needs Perl, Python or Ruby, if the packages lack it."""
    files = (each for each in tree.values() if each.kind == "file")
    scripts = (each for each in files if each.mode & 0o111 or each.path.startswith("/usr/bin/"))
    starts = {each.path: _FOREIGN_INTERPRETER.match(each.read(128)) for each in scripts}
    needed = {path: start[1].decode() for path, start in starts.items() if start}
    return {
        path: interpreter for path, interpreter in needed.items() if f"/usr/bin/{interpreter}" not in tree
    }


def _commands(unit: Unit) -> set[str]:
    return {node_path(word.lstrip("@-:+!")) for line in unit.command_lines() for word in words(line.value)}


def _seeds(name: str, packages: Sequence[Package], tree: Tree) -> Iterator[str]:
    """Yield an item of `files` that has the node copy what the scripts would copy to /var."""
    pairs = [pair for package in packages for pair in package.effects.seeds.items() if pair[1] in tree]
    plain = [(to, source) for to, source in pairs if re.fullmatch(r"[\w./+-]+", to + source, re.ASCII)]
    if plain:
        yield f"- to: /usr/lib/tmpfiles.d/{name}-first-files.conf"
        yield "  text: |"
    yield from (f"    C {to} - - - - {source}" for to, source in plain)


def _users(packages: Sequence[Package], units: Sequence[Unit], tree: Tree, host: Host) -> Iterator[str]:
    """Yield an item for each account that a script creates or a unit names, unless the image has it."""
    users, groups = shipped_accounts(tree.values())
    for account in sorted(_accounts(packages, units, tree, host), key=lambda account: account.is_group):
        if not is_account_name(account.name) or account.name in (groups if account.is_group else users):
            continue
        home = account.home if account.home != "/nonexistent" and is_literal(account.home or "") else None
        group = account.group if is_account_name(account.group or "") else None
        further = groups_of(account.name, packages)
        users.add(account.name)
        groups.update([group or account.name, *further])
        keys = {"name": account.name, "home": home, "group": group}
        item = ", ".join(f"{key}: {scalar(value)}" for key, value in keys.items() if value)
        item += f", groups: {listed(further)}" if further else ""
        yield f"- {{{item}}}" + ("  # for its group" if account.is_group else "")


def _accounts(
    packages: Sequence[Package], units: Sequence[Unit], tree: Tree, host: Host
) -> Iterator[Account]:
    yield from (account for package in packages for account in package.effects.accounts)
    configs = [*tree.values(), *(Entry(path=path) for each in packages for path in each.effects.copies)]
    yield from (Account(each.subject) for each in base_users(packages, configs))
    for kind, name, *_ in (account for unit in units for account in unit.accounts()):
        if name not in (host.accounts.users if kind == "user" else host.accounts.groups):
            yield Account(name, is_group=kind == "group")


def _awaited_files(started: Sequence[Unit], packages: Sequence[Package], tree: Tree) -> Iterator[str]:
    copied = {path for package in packages for path in package.effects.copies}
    for unit in started:
        for path, _ in unit.all("Unit", "ConditionPathExists", "ConditionFileNotEmpty"):
            if path.startswith("/etc/") and path not in tree and path not in copied:
                yield f"{scalar(unit.name)}: {scalar(path)}"
                break


def _conditional(started: Sequence[Unit]) -> Iterator[str]:
    """Yield a note for each unit that some kinds of machine skip, where `start` would retry it forever."""
    for unit in started:
        for key in _MACHINE_CONDITIONS:
            for value, _ in unit.all("Unit", key):
                if not value.lstrip("|").startswith("!"):  # which nearly every node meets
                    yield f"{unit.name} runs only where {key}={value}; on other nodes, do not `start` it"


def _open_points(packages: Sequence[Package], apt: Apt, tree: Tree) -> Iterator[str]:
    """Yield what a draft must not decide: which rights to grant, and which dependencies matter."""
    if lacking := dict.fromkeys(
        each.subject for each in unmet_dependencies(giving_files(packages, apt), apt, packages)
    ):
        yield f"list each of these dependencies under `packages` or `without`: {', '.join(lacking)}"
    stanzas = [each.stanza for each in packages]
    for first, *others in (
        clause for each in stanzas if each.name in apt.packages for clause in each.depends
    ):
        is_library = names_library(first.name) and not _HOSTS_PACKAGES.fullmatch(first.name)
        if is_library and not first_meeting([first, *others], stanzas):
            yield f"no file links to the dependency {first.name}; if one loads it later, add it to `packages`"
    for package in with_scripts(packages, apt):
        for each in privileges_of(package, tree):
            key = "capabilities" if each.kind == "capability" else "modes"
            grant = f'{key}: {{{each.subject}: "{each.detail}"}}'
            yield f"to give {each.subject} the rights that it has on Debian, add `{grant}`"


def _probes(started: Sequence[Unit], package: str, tree: Collection[str]) -> Iterator[str]:
    yield from _block("probes", (f"- unit: {scalar(unit.name)}" for unit in started))
    programs = [posixpath.basename(path) for path in tree if posixpath.dirname(path) == "/usr/bin"]
    with suppress(ValueError):
        program = min(programs, key=lambda name: (name != package, not name.startswith(package), len(name)))
        yield from () if started else ["# probes:"]
        yield comment(f"- exec: [{scalar(program)}, --version]", 2)
