"""Drafts a recipe for Debian packages: their users, their links, and the units that Debian would start."""

import glob
import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sysextctl.base.arch import Arch
from sysextctl.base.errors import abridged
from sysextctl.base.tasks import parallel
from sysextctl.builder.assemble.omissions import privileges_of, unmet_dependencies
from sysextctl.builder.assemble.packages import shipped_accounts
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.machine import is_account_name
from sysextctl.builder.recipe.model import SourceKeys
from sysextctl.builder.recipe.placeholders import placeholder_values
from sysextctl.builder.scaffold.text import Draft, architectures_lines, comment, listed, literal, scalar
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
from sysextctl.image.tree import Tree
from sysextctl.image.unit_files import TRUE, Unit, read_units, template_of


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
    links = _alternatives(scripted, tree, apt)
    covering = [path for path in links if resolve(host.lookup, path).entry]
    open_points = list(_open_points(packages, apt, tree))
    running = [unit for unit in units.values() if unit.name not in idle]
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
        *_exclusions(
            dict.fromkeys(idle, "nothing would start it")
            | dict.fromkeys(covering, "an alternative that would cover the node's own")
        ),
        f"    purl: {scalar(f'pkg:deb/debian/{first.name}'.replace('+', '%2B'))}",
        *_block("users", _users(scripted, running, tree, host)),
        *_block("links", (f"{literal(p)}: {literal(to)}" for p, to in links.items() if p not in covering)),
        *([f"start: {listed(unit.name for unit in started)}"] if started else []),
        *_block("waitsFor", _awaited_files(started, scripted, tree)),
        *map(comment, open_points),
        *_probes(started, first.name, tree),
    ]
    notes = [f"left out {abridged(idle)}, which nothing would start"] if idle else []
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
    reached = list(started)
    for unit in reached:
        named = unit.names("Unit", "Wants", "Requires", "BindsTo", "Upholds", "OnFailure", "OnSuccess")
        for name, _ in named + unit.triggered() + unit.names("Service", "Sockets"):
            if (other := units.get(name) or units.get(template_of(name))) and other not in reached:
                reached.append(other)
    return [
        unit.name
        for unit in units.values()
        if unit not in reached and "@." not in unit.name and unit.all("Install", "WantedBy", "RequiredBy")
    ]


def _alternatives(packages: Sequence[Package], tree: Tree, apt: Apt) -> dict[str, str]:
    pairs = (pair for package in packages for pair in package.effects.alternatives.items())
    return {
        node_path(link): node_path(target)
        for link, target in pairs
        if is_literal(link) and node_path(target) in tree and node_path(link).startswith("/usr/")
        if node_path(link) not in tree and not is_left_out(link, apt)
    }


def _users(packages: Sequence[Package], units: Sequence[Unit], tree: Tree, host: Host) -> Iterator[str]:
    """Yield an item for each account that a script creates or a unit names, unless the image has it."""
    users, groups = shipped_accounts(tree.values())
    accounts = [account for package in packages for account in package.effects.accounts]
    for kind, name, *_ in (account for unit in units for account in unit.accounts()):
        if name not in (host.accounts.users if kind == "user" else host.accounts.groups):
            accounts.append(Account(name, is_group=kind == "group"))
    for account in sorted(accounts, key=lambda account: account.is_group):
        if not is_account_name(account.name) or account.name in (groups if account.is_group else users):
            continue
        keys = {"name": account.name, "home": account.home if is_literal(account.home or "") else None}
        keys["group"] = account.group if is_account_name(account.group or "") else None
        users.add(account.name)
        groups.add(keys["group"] or account.name)
        item = ", ".join(f"{key}: {scalar(value)}" for key, value in keys.items() if value)
        yield f"- {{{item}}}" + ("  # for its group" if account.is_group else "")


def _awaited_files(started: Sequence[Unit], packages: Sequence[Package], tree: Tree) -> Iterator[str]:
    copied = {path for package in packages for path in package.effects.copies}
    for unit in started:
        for path, _ in unit.all("Unit", "ConditionPathExists", "ConditionFileNotEmpty"):
            if path.startswith("/etc/") and path not in tree and path not in copied:
                yield f"{scalar(unit.name)}: {scalar(path)}"
                break


def _open_points(packages: Sequence[Package], apt: Apt, tree: Tree) -> Iterator[str]:
    """Yield what a draft must not decide: which rights to grant, and which dependencies matter."""
    if lacking := dict.fromkeys(
        each.subject for each in unmet_dependencies(giving_files(packages, apt), apt, packages)
    ):
        yield f"list each of these dependencies under `packages` or `without`: {', '.join(lacking)}"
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
