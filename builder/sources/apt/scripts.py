"""Reads what a package's maintainer scripts would do on a node. They are never run. It does no I/O."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from sysextctl.builder.sources.apt.shell import commands_of

# The options that take the next word as their value.
_ADDUSER = "--home --shell --gecos --comment -c --ingroup --uid --gid --firstuid --lastuid --conf"
_VALUED_OPTIONS = {
    "adduser": _ADDUSER,
    "addgroup": _ADDUSER,
    "useradd": "-d --home-dir --home -s --shell -c --comment -g --gid -G --groups -u --uid -K -k -b -p",
    "groupadd": "-g --gid -K --root",
    "install": "-m --mode -o --owner -g --group",
    "mkdir": "-m --mode",
    "usermod": "-d --home -s --shell -c --comment -g --gid -G -aG --groups -u --uid -l",
    "ucf": "-s --src-dir --sum-file --state-dir",
}
_CLASSES = {"u": 0o4700, "g": 0o2070, "o": 0o007}
_RIGHTS = {"r": 0o444, "w": 0o222, "x": 0o111, "s": 0o6000}


@dataclass(frozen=True)
class Account:
    """Describes a user or group that a script creates. Its name may hold a variable that was not resolved."""

    name: str
    is_group: bool = False
    home: str | None = None
    group: str | None = None  # a user's first group, if it is not named like the user


@dataclass(frozen=True)
class Attributes:
    """Says whom a script gives a path to, and with which mode. None leaves it as it is."""

    path: str
    user: str | None = None
    group: str | None = None
    mode: int | None = None
    change: str = ""  # a symbolic mode, like o-rwx
    is_recursive: bool = False

    def mode_after(self, before: int) -> int | None:
        """Return the mode that a path gets which had this one, or None if it keeps it."""
        if not self.change:
            return self.mode
        for who, sign, rights in re.findall("([ugoa]*)([-+=])([rwxXs]*)", self.change):
            mask = sum(_CLASSES[each] for each in set("ugo" if "a" in who or not who else who))
            letters = set(rights.replace("X", "x" if before & 0o111 else ""))
            bits = mask & sum(_RIGHTS[each] for each in letters)
            before = {"+": before | bits, "-": before & ~bits, "=": before & ~mask | bits}[sign]
        return before


@dataclass
class Effects:
    """Holds what the scripts of one package would do."""

    accounts: list[Account] = field(default_factory=list)
    memberships: list[tuple[str, str]] = field(default_factory=list)  # each a user and a further group
    links: dict[str, str] = field(default_factory=dict)  # the target of each alternative and other link
    capabilities: dict[str, str] = field(default_factory=dict)  # as for setcap, by path
    copies: dict[str, str] = field(default_factory=dict)  # where each config comes from; empty if written
    seeds: dict[str, str] = field(default_factory=dict)  # the same for files that are copied to /var or /srv
    folders: list[str] = field(default_factory=list)
    attributes: list[Attributes] = field(default_factory=list)
    enabled: list[str] = field(default_factory=list)  # the units that a first installation enables
    upgrading: set[str] = field(default_factory=set)  # those whose next `enable` is only for an upgrade


def read_scripts(scripts: Iterable[str]) -> Effects:
    """Return what these shell scripts would do, as far as their text shows."""
    effects = Effects()
    for script in scripts:
        for program, *words in commands_of(script):
            _apply(effects, posixpath.basename(program), words)
    effects.accounts = list(dict.fromkeys(effects.accounts))
    return effects


def _split(program: str, words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Return a command's options with their values, and its other arguments."""
    valued = _VALUED_OPTIONS.get(program, "").split()
    options, arguments = {}, []
    rest = iter(words)
    for word in rest:
        if word[:2] in valued and word not in valued and not word.startswith("--"):  # like -m0750
            options[word[:2]] = word[2:]
        elif word.startswith("-"):
            name, _, value = word.partition("=")
            options[name] = next(rest, "") if word in valued else value
        else:
            arguments.append(word)
    return options, arguments


def _apply(effects: Effects, program: str, words: Sequence[str]) -> None:
    options, arguments = _split(program, words)
    if not arguments:
        return
    if program in ("adduser", "useradd", "addgroup", "groupadd"):
        _add_account(effects, program, options, arguments)
    elif program == "usermod":
        effects.memberships += _memberships(arguments[-1], options)
    elif program == "update-alternatives":
        for position, word in enumerate(words[:-3]):
            if word in ("--install", "--slave"):
                effects.links.setdefault(words[position + 1], words[position + 3])
    elif program == "ln":
        _add_link(effects, options, arguments)
    elif program in ("deb-systemd-helper", "systemctl"):
        _add_units(effects, options, arguments)
    elif program == "setcap" and "-r" not in options:
        effects.capabilities.update(zip(arguments[1::2], arguments[::2], strict=False))
    elif program == "mkdir" or (program == "install" and "-d" in options):
        effects.folders += arguments
        effects.attributes += (_from_options(path, options) for path in arguments)
    elif program in ("ucf", "cp", "install", ">"):
        _add_copy(effects, program, options, arguments)
    else:
        effects.attributes += _changed_attributes(program, options, arguments)


def _add_units(effects: Effects, options: dict[str, str], arguments: list[str]) -> None:
    verb, *units = arguments
    if verb == "enable" and "--user" not in options:
        effects.enabled += (unit for unit in units if unit not in effects.upgrading)
        effects.upgrading.difference_update(units)
    elif verb == "debian-installed":
        effects.upgrading.update(units)


def _add_link(effects: Effects, options: dict[str, str], arguments: list[str]) -> None:
    if len(arguments) == 2 and any(re.fullmatch("-[a-zA-Z]*s[a-zA-Z]*|--symbolic", each) for each in options):
        target, link = arguments
        link += posixpath.basename(target) if link.endswith("/") else ""
        if link.startswith("/"):  # or it depends on a `cd`
            whole = posixpath.join(posixpath.dirname(link), target)
            effects.links.setdefault(posixpath.normpath(link), posixpath.normpath(whole))


def _memberships(user: str, options: dict[str, str]) -> list[tuple[str, str]]:
    return [(user, group) for group in (_option(options, "-G", "-aG", "--groups") or "").split(",") if group]


def _add_account(effects: Effects, program: str, options: dict[str, str], arguments: list[str]) -> None:
    if program == "adduser" and len(arguments) == 2:  # this puts a user into a group
        effects.memberships.append((arguments[0], arguments[1]))
        return
    name = arguments[-1]
    effects.memberships += _memberships(name, options)
    if "group" in program or ("--group" in options and "--system" not in options):
        effects.accounts.append(Account(name, is_group=True))
        return
    home = _option(options, "--home", "--home-dir", "-d")
    group = _option(options, "--ingroup", "-g")
    effects.accounts.append(Account(name, home=home, group=None if group == name else group))
    creates_home = "--no-create-home" not in options if program == "adduser" else "-m" in options
    if home and creates_home:
        effects.folders.append(home)
        effects.attributes.append(Attributes(home, name))


def _add_copy(effects: Effects, program: str, options: dict[str, str], arguments: list[str]) -> None:
    *sources, target = arguments
    if "--purge" in options or (program != ">" and not sources):
        return
    if target.endswith("/") and sources:
        target += posixpath.basename(sources[0])
    source = sources[0] if sources else ""
    is_backup = source.startswith("/etc/") or re.search(r"\.(dpkg-\w+|tmp|new|old|bak)$", target)
    if (program == "ucf" or target.startswith("/etc/")) and not is_backup and source != "/dev/null":
        effects.copies[target] = effects.copies.get(target) or source
        if program == "install":
            effects.attributes.append(_from_options(target, options))
    elif target.startswith(("/var/", "/srv/")) and source.startswith("/usr/"):
        effects.seeds[target] = source


def _changed_attributes(program: str, options: dict[str, str], arguments: list[str]) -> list[Attributes]:
    first, *paths = arguments
    if program == "dpkg-statoverride" and "--add" in options and len(arguments) == 4:
        return [Attributes(arguments[3], first, arguments[1], _mode(arguments[2]))]
    if program == "chown":
        user, colon, group = first.partition(":" if ":" in first else ".")
        wish = Attributes("", user or None, group or (user if colon else None))
    elif program == "chgrp":
        wish = Attributes("", group=first)
    elif program == "chmod":
        is_symbolic = re.fullmatch("([ugoa]*[-+=][rwxXs]*,)+", f"{first},")
        wish = Attributes("", mode=_mode(first), change=first if is_symbolic else "")
    else:
        return []
    is_recursive = any(re.fullmatch("-[a-z]*R[a-z]*|--recursive", each) for each in options)
    return [replace(wish, path=path, is_recursive=is_recursive) for path in paths]


def _from_options(path: str, options: dict[str, str]) -> Attributes:
    user, group = _option(options, "-o", "--owner"), _option(options, "-g", "--group")
    return Attributes(path, user, group, _mode(_option(options, "-m", "--mode") or ""))


def _option(options: dict[str, str], *names: str) -> str | None:
    return next((options[name] for name in names if options.get(name)), None)


def _mode(text: str) -> int | None:
    return int(text, 8) if re.fullmatch("0?[0-7]{3,4}", text) else None
