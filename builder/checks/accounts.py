"""Checks whether each user and group that is named exists by the time that it is looked up."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from sysextctl.base.errors import did_you_mean
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.config import AccountKind, Config
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import Node, merges
from sysextctl.image.systemd.lines import text_of
from sysextctl.image.systemd.sysusers import read_sysusers
from sysextctl.image.systemd.tmpfiles import read_tmpfiles
from sysextctl.image.systemd.udev import read_udev_rules
from sysextctl.image.unit_files import Unit

ACCOUNT = rules.declare(
    "account",
    "warning",
    "without the account a unit fails with status 217/USER or 216/GROUP, and a line that names it is skipped",
    "create it with `users` in the recipe or `passwd` in a snippet, or give the unit DynamicUser=yes",
)
IGNITION_ACCOUNT = rules.declare(
    "ignition-account",
    "warning",
    "Ignition stops the boot at a name that it cannot look up, and it runs before any image is merged",
    "add the account under `passwd` in a snippet, or give its number",
)

_DATABASES: dict[AccountKind, str] = {"user": "/etc/passwd", "group": "/etc/group"}
_ADDS_AN_ACCOUNT = re.compile(r"\b(useradd|groupadd|adduser|addgroup|systemd-sysusers)\b")


class _Account(NamedTuple):
    kind: AccountKind
    name: str


class _Use(NamedTuple):
    account: _Account
    place: str
    role: str  # completes "PLACE ... the user NAME"
    unit: Unit | None = None


class _Accounts:
    """Knows a node's accounts by when they come: before Ignition's files, at boot, or with an image."""

    def __init__(self, node: Node) -> None:
        self._node = node

    @functools.cached_property
    def for_ignition(self) -> set[_Account]:
        host, config = self._node.host.accounts, self._node.config or Config()
        found = {_Account("user", name) for name in host.users | config.users}
        found |= {_Account("group", name) for name in host.groups | config.groups}
        return found - config.removed

    @functools.cached_property
    def later(self) -> dict[_Account, str]:
        """The accounts that come after Ignition's own, each with the file that makes it."""
        node, found = self._node, {}
        # The node's own files go last and win, since they are read before any image's.
        for file in sorted(node.settings_files("sysusers.d"), key=lambda file: not merges(file.path)):
            for line in read_sysusers(text_of(file))[0]:
                found[_Account("user", line.user)] = found[_Account("group", line.group)] = file.path
        for kind, path in _DATABASES.items():
            lines = text_of(node.written[path]).splitlines() if path in node.written else []
            found |= {_Account(kind, line.partition(":")[0]): path for line in lines}
        return found

    def missing(self, account: _Account) -> str:
        """Return the words that say that nothing creates an account."""
        names = [each.name for each in (*self.for_ignition, *self.later) if each.kind == account.kind]
        like = did_you_mean(account.name, sorted(filter(None, names)))
        hint = f" ({like})" if like.startswith("did you mean") else ""
        return f"the {account.kind} {account.name}, which nothing creates{hint}"


def check_accounts(node: Node) -> Iterator[Finding]:
    """Yield a finding for each account of a unit or a settings file that is missing, or comes too late."""
    accounts = _Accounts(node)
    for use in _uses(node):
        if use.account in accounts.for_ignition or _makes_it(use):
            continue
        if maker := accounts.later.get(use.account):
            if _comes_too_late(node, use, maker):
                late = f"which {maker} creates only after its image is merged"
                wait = "; order the unit after one of that image's" if use.unit else ""
                yield ACCOUNT.broken(use.place, f"{use.role} the {' '.join(use.account)}, {late}{wait}")
        elif node.unseen:
            yield ACCOUNT.unchecked(use.place, f"{use.role} the {' '.join(use.account)}; {node.doubt()}")
        else:
            yield ACCOUNT.broken(use.place, f"{use.role} {accounts.missing(use.account)}")


def check_ignition_accounts(node: Node) -> Iterator[Finding]:
    """Yield a finding for each owner of a file, and each group of a user, that Ignition would not find."""
    assert node.config is not None
    rule, accounts = IGNITION_ACCOUNT, _Accounts(node)
    report = rule.error if node.host.accounts.complete and not node.config.partial else rule.broken
    for kind, name, path, role in node.config.named:
        account = _Account(kind, name)
        if account in accounts.for_ignition or name.isdigit():
            continue
        if maker := accounts.later.get(account):
            yield report(path, f"{role} the {kind} {name}, which {maker} creates too late for Ignition")
        else:
            yield report(path, f"{role} {accounts.missing(account)}")


def _uses(node: Node) -> Iterator[_Use]:
    """Yield each account that the subject's units and settings files name."""
    for unit in node.units.values():
        for kind, name, key, place in unit.accounts():
            yield _Use(_Account(kind, name), place, f"sets {key}= to", unit)
    named: list[tuple[AccountKind, str, str]] = []
    for path, text in node.own_settings("tmpfiles.d"):
        for line in read_tmpfiles(text)[0]:
            place = f"{path}:{line.number}"
            named += [("user", line.user, place), ("group", line.group, place)]
            named += [(kind, name, place) for kind in _DATABASES for name in line.acl_names(kind)]
    for path, text in node.own_settings("sysusers.d"):
        named += [("group", user.needs_group, f"{path}:{user.number}") for user in read_sysusers(text)[0]]
    for path, text in node.own_settings("udev/rules.d", ".rules"):
        for rule in read_udev_rules(text)[0]:
            named += [("user", name, f"{path}:{rule.number}") for name in rule.values("OWNER")]
            named += [("group", name, f"{path}:{rule.number}") for name in rule.values("GROUP")]
    for kind, name, place in named:
        if name and not name.isdigit() and not set(name) & set("%$"):
            yield _Use(_Account(kind, name), place, "names")


def _makes_it(use: _Use) -> bool:
    """Return whether the unit adds the account by itself, in a command that runs as root."""
    first = use.unit.all(use.unit.section, "ExecStartPre") if use.unit else []
    return any(
        re.match(r"[-@:]*[+!]", command) and _ADDS_AN_ACCOUNT.search(command) and use.account.name in command
        for command, _ in first
    )


def _comes_too_late(node: Node, use: _Use, maker: str) -> bool:
    """Return whether another layer's image makes the account, and nothing has its user wait for that."""
    if not merges(maker) or maker in node.subject.tree:
        return False
    if use.unit is None:
        return True
    earlier = [use.unit.name, *(setting.value for setting in use.unit.names("Unit", "After"))]
    return not any(
        node.is_anothers(node.unit_file(name).path) or (node.config and name == node.config.fetch_unit)
        for name in earlier
    )
