"""Finds what installing an image's packages on Debian would have done, and its recipe does not.

The image holds the list, so that every later check of it reports the same, and waivers apply.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import msgspec

from sysextctl.base.stored import Record
from sysextctl.builder.assemble.packages import Installation, declared_accounts
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.sources.apt.control import names_library
from sysextctl.builder.sources.apt.index import first_meeting
from sysextctl.builder.sources.apt.layout import is_left_out, node_path
from sysextctl.builder.sources.apt.package import Package
from sysextctl.builder.sources.apt.shell import is_literal
from sysextctl.builder.sources.apt.usage import NOT_NEEDED
from sysextctl.image.tree import Entry

OMISSIONS_FOLDER = "/usr/share/sysext-omissions"


class Omission(Record, frozen=True, kw_only=True, omit_defaults=True):
    """States one fact. It holds no wording, since a better one would change images."""

    package: str
    kind: Literal["user", "group", "alternative", "capability", "setuid", "config", "dependency"]
    subject: str  # a name or a path
    detail: str = ""  # a link's target, capabilities, or a mode


def omission_list(
    installations: Sequence[Installation], entries: Sequence[Entry], plan: Plan
) -> dict[str, str]:
    """Return the text of the file that lists the omissions, by its path, if there are any."""
    found: list[Omission] = []
    for installation in installations:
        for package in installation.scripted:
            found += _accounts(package, entries, plan)
            found += (
                each
                for each in _paths(package, {entry.path for entry in entries}, plan)
                if not is_left_out(each.subject, installation.apt)
            )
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


def _paths(package: Package, paths: set[str], plan: Plan) -> Iterator[Omission]:
    effects, name = package.effects, package.name
    for link, target in effects.alternatives.items():
        if node_path(link) not in paths and node_path(target) in paths:
            yield Omission(
                package=name, kind="alternative", subject=node_path(link), detail=node_path(target)
            )
    yield from (each for each in privileges_of(package, paths) if not _is_settled(each, plan))
    present = paths | {default.path for default in plan.defaults}
    for target in effects.copies:
        if target.startswith("/etc/") and target not in present and is_literal(target):
            yield Omission(package=name, kind="config", subject=target)


def _is_settled(privilege: Omission, plan: Plan) -> bool:
    path = privilege.subject
    if not is_literal(path):
        return bool(plan.capabilities)
    return path in plan.capabilities or (privilege.kind == "setuid" and path in plan.modes)


def privileges_of(package: Package, paths: Collection[str]) -> Iterator[Omission]:
    """Yield the capabilities, and else the setuid and setgid modes, that Debian gives any of these paths."""
    effects, name = package.effects, package.name
    for written, text in effects.capabilities.items():
        if (path := node_path(written)) in paths or not is_literal(path):
            yield Omission(package=name, kind="capability", subject=path, detail=text)
    modes = {member.path: member.mode for member in package.members.values() if member.kind == "file"}
    modes |= {each.path: each.mode for each in effects.attributes if each.mode and each.path in modes}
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
