"""Finds what installing an image's packages on Debian would have done, and its recipe does not.

The image holds the list, so that every later check of it reports the same, and waivers apply.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from sysextctl.base.stored import Record
from sysextctl.builder.assemble.packages import Installation, declared_accounts, normal_path
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.machine import is_account_name
from sysextctl.builder.sources.apt.control import names_library
from sysextctl.builder.sources.apt.index import first_meeting
from sysextctl.builder.sources.apt.layout import is_left_out, is_unused, node_path
from sysextctl.builder.sources.apt.package import Package
from sysextctl.builder.sources.apt.shell import is_literal
from sysextctl.builder.sources.apt.usage import NOT_NEEDED
from sysextctl.image.paths import is_below
from sysextctl.image.systemd.lines import text_of
from sysextctl.image.systemd.tmpfiles import read_tmpfiles
from sysextctl.image.tree import Entry

OMISSIONS_FOLDER = "/usr/share/sysext-omissions"

# Every Debian system has these accounts, so no script creates them. Flatcar has none of them.
_BASE_USER = "www-data|proxy|backup|list|irc|mail|games"
_NAMES_BASE_USER = re.compile(
    rf"""(?mx) ^[^\#;\n]*? (?:
        (?i:user|group|owner|uid|gid)\w* [ \t=:"']+ ({_BASE_USER}) ["';]* [ \t]* $
      | \b(www-data)\b  # the others are common words
    )"""
)


class Omission(Record, frozen=True, kw_only=True, omit_defaults=True):
    """States one fact. It holds no wording, since a better one would change images."""

    package: str
    kind: Literal[
        "user",
        "group",
        "member",
        "base-user",
        "alternative",
        "capability",
        "setuid",
        "config",
        "seed",
        "owner",
        "excluded",
        "dependency",
    ]
    subject: str  # a name or a path
    detail: str = ""  # a group, another path, capabilities, or a mode


def omission_list(
    installations: Sequence[Installation], entries: Sequence[Entry], plan: Plan
) -> dict[str, str]:
    """Return the text of the file that lists the omissions, by its path, if there are any."""
    if not installations:
        return {}
    found: list[Omission] = []
    users, made_at_boot = declared_accounts(entries, plan)[0], _made_at_boot(entries)
    for installation in installations:
        for package in installation.scripted:
            found += _accounts(package, entries, plan)
            found += (
                each
                for each in _paths(package, {entry.path for entry in entries}, plan)
                if not is_left_out(each.subject, installation.apt) and each.subject not in made_at_boot
            )
        found += _excluded_programs(installation, entries)
        relied_on = reversed(list(base_users(installation.scripted, entries)))
        found += {each.subject: each for each in relied_on if each.subject not in users}.values()
        present = [package for each in installations for package in each.packages]
        found += unmet_dependencies(installation.laid_out, installation.apt, present)
    lines = "".join(f"{msgspec.json.encode(each).decode()}\n" for each in dict.fromkeys(found))
    return {f"{OMISSIONS_FOLDER}/{plan.name}": lines} if lines else {}


def _accounts(package: Package, entries: Sequence[Entry], plan: Plan) -> Iterator[Omission]:
    users, groups = declared_accounts(entries, plan)
    for account in package.effects.accounts:
        # A name that only running the script would tell is taken to be one that the recipe has.
        is_declared = account.name in (groups if account.is_group else users)
        if not is_declared and (is_literal(account.name) or not plan.users):
            yield Omission(
                package=package.name, kind="group" if account.is_group else "user", subject=account.name
            )
    for user in plan.users:
        for group in groups_of(user.name, [package]):
            if group not in (user.group or user.name, *user.groups):
                yield Omission(package=package.name, kind="member", subject=user.name, detail=group)


def groups_of(user: str, packages: Sequence[Package]) -> list[str]:
    """Return the further groups that these packages' scripts put a user in."""
    pairs = (pair for package in packages for pair in package.effects.memberships)
    return list(dict.fromkeys(group for name, group in pairs if name == user and is_account_name(group)))


def base_users(packages: Sequence[Package], entries: Iterable[Entry]) -> Iterator[Omission]:
    """Yield each account of Debian's base system that owns a path, or that a config in `entries` names."""
    present = {entry.path for entry in entries}
    for package in packages:
        copied = {source: path for path, source in package.effects.copies.items()}
        for member in package.members.values():
            path = copied.get(member.path, member.path)
            is_read = (
                path.startswith("/etc/") and not path.startswith("/etc/logrotate.d/") and path in present
            )
            for name in _NAMES_BASE_USER.findall(text_of(member)) if is_read and member.sha256 else ():
                yield Omission(package=package.name, kind="base-user", subject="".join(name), detail=path)
        for wish in package.effects.attributes:
            if wish.user and re.fullmatch(_BASE_USER, wish.user):
                yield Omission(package=package.name, kind="base-user", subject=wish.user, detail=wish.path)


def paths_in_configs(entries: Iterable[Entry]) -> dict[str, set[str]]:
    """Return the paths in /usr that each file in /etc names outside its comments."""
    files = (each for each in entries if each.kind == "file" and each.path.startswith("/etc/"))
    texts = {each.path: re.sub("#.*", "", text_of(each)) for each in files if "/README" not in each.path}
    return {path: set(map(node_path, re.findall(r"/usr/[\w./+-]+", text))) for path, text in texts.items()}


def _excluded_programs(installation: Installation, entries: Sequence[Entry]) -> Iterator[Omission]:
    """Yield each program that `exclude` leaves out although a config still names it."""
    if not installation.apt.exclude:
        return
    present = {entry.path for entry in entries}
    lacking = {
        node_path(member.path): package.name
        for package in installation.laid_out
        for member in package.members.values()
        if member.kind == "file" and member.mode & 0o111 and node_path(member.path) not in present
        if is_left_out(member.path, installation.apt) and not is_unused(member.path)
    }
    for config, paths in paths_in_configs(entries).items():
        for path in sorted(lacking.keys() & paths):
            yield Omission(package=lacking[path], kind="excluded", subject=path, detail=config)


def _made_at_boot(entries: Sequence[Entry]) -> set[str]:
    settings = (
        each for each in entries if each.kind == "file" and each.path.startswith("/usr/lib/tmpfiles.d/")
    )
    return {line.path for each in settings for line in read_tmpfiles(text_of(each))[0] if line.creates}


def _paths(package: Package, paths: set[str], plan: Plan) -> Iterator[Omission]:
    effects, name = package.effects, package.name
    for link, target in effects.links.items():
        if is_missing_link(link, target, paths):
            yield Omission(
                package=name, kind="alternative", subject=node_path(link), detail=node_path(target)
            )
    yield from (each for each in privileges_of(package, paths) if not _is_settled(each, plan))
    present = paths | {default.path for default in plan.defaults}
    for target in effects.copies:
        if target.startswith("/etc/") and target not in present and is_literal(target):
            yield Omission(package=name, kind="config", subject=target)
    for target, source in effects.seeds.items():
        if is_literal(target) and source in paths:
            yield Omission(package=name, kind="seed", subject=target, detail=source)
    for path in sorted(_folders_of_unknown_owners(package) - {folder.path for folder in plan.folders}):
        yield Omission(package=name, kind="owner", subject=path)


def _folders_of_unknown_owners(package: Package) -> set[str]:
    """Return the folders that a script gives to a user whose name only running it would tell."""
    wishes = [each for each in package.effects.attributes if each.user and is_literal(each.path)]
    unknown = {normal_path(each.path) for each in wishes if not is_literal(each.user or "")}
    known = {normal_path(each.path) for each in wishes if is_literal(each.user or "")}
    packed = (member.path for member in package.members.values() if member.kind == "directory")
    folders = set(map(normal_path, (*packed, *package.effects.folders)))
    return {path for path in (unknown - known) & folders if not path.startswith("/usr/")}


def is_missing_link(link: str, target: str, paths: Collection[str]) -> bool:
    """Return whether a script's link leads to one of these paths, and nothing lies in its place."""
    link = node_path(link)
    is_due = is_literal(link) and link.startswith(("/usr/", "/etc/")) and not link.startswith("/etc/systemd/")
    return is_due and node_path(target) in paths and not any(is_below(path, link) for path in paths)


def _is_settled(privilege: Omission, plan: Plan) -> bool:
    path = privilege.subject
    if privilege.kind == "capability" and not is_literal(path):
        return bool(plan.capabilities)
    return path in plan.capabilities or (privilege.kind == "setuid" and path in plan.modes)


def privileges_of(package: Package, paths: Collection[str]) -> Iterator[Omission]:
    """Yield the capabilities, and else the setuid and setgid modes, that Debian gives any of these paths."""
    effects, name = package.effects, package.name
    for written, text in effects.capabilities.items():
        if (path := node_path(written)) in paths or not is_literal(path):
            yield Omission(package=name, kind="capability", subject=path, detail=text)
    modes = {member.path: member.mode for member in package.members.values() if member.kind == "file"}
    for wish in (each for each in effects.attributes if each.path in modes):
        modes[wish.path] = wish.mode_after(modes[wish.path]) or modes[wish.path]
    for written, mode in modes.items():
        if mode & 0o6000 and node_path(written) in paths and written not in effects.capabilities:
            yield Omission(package=name, kind="setuid", subject=node_path(written), detail=f"{mode:04o}")


def unmet_dependencies(
    needing: Sequence[Package], apt: Apt, present: Sequence[Package]
) -> Iterator[Omission]:
    """Yield each unmet dependency that is no library. Those are judged by their sonames."""
    stanzas, done_without = [each.stanza for each in present], {*apt.without, *NOT_NEEDED}
    for package in needing:
        for clause in package.stanza.depends:
            is_settled = any(each.name in done_without or names_library(each.name) for each in clause)
            if not is_settled and not first_meeting(clause, stanzas):
                yield Omission(package=package.name, kind="dependency", subject=clause[0].name)
