"""Models what a node's config does besides writing files. Its files are a tree, like an image's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

AccountKind = Literal["user", "group"]

EXTENSION_FOLDERS = ("/etc/extensions", "/var/lib/extensions")
ENABLED_SYSEXT = "/etc/flatcar/enabled-sysext.conf"


class Written(NamedTuple):
    """Describes a file, folder or link that the config asks Ignition for."""

    path: str  # behind the host's links
    kind: Literal["file", "directory", "link", "hard link"]
    overwrite: bool
    has_contents: bool = False  # of a file; without any, Ignition keeps one that is there
    target: str = ""  # of a link


class Named(NamedTuple):
    """Holds a user or a group that Ignition looks up."""

    kind: AccountKind
    name: str
    path: str  # a key of `Config.places`
    role: str  # completes "PATH ... the user NAME", like "belongs to"


@dataclass(frozen=True, kw_only=True)
class Config:
    """Holds the accounts, mounts and switches of a node's config, inline merged configs included."""

    places: Mapping[str, str] = field(default_factory=dict)
    """Where the project asks for each path, and for anything else that a finding can name."""
    written: Sequence[Written] = ()
    enabled: Sequence[str] = ()  # units; each has a place under its path in /etc/systemd/system
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    removed: frozenset[tuple[AccountKind, str]] = frozenset()
    named: Sequence[Named] = ()
    shells: Mapping[str, str] = field(default_factory=dict)  # by the user's key in `places`
    filesystems: Sequence[str] = ()  # the folders that Ignition mounts while it writes
    kernel_arguments: Sequence[str] = ()
    fetch_unit: str = ""  # the unit that downloads the extensions after the boot, if one does
    unseen: Sequence[str] = ()  # extensions whose files are not at hand
    partial: bool = False  # whether the node gets more config than this, from a URL or a cluster


def listed_extensions(text: str) -> list[tuple[int, str]]:
    """Return each name in an enabled-sysext.conf, with its line. One that starts with `-` is taken back."""
    lines = enumerate(text.split("\n"), start=1)
    return [(number, name) for number, line in lines for name in line.partition("#")[0].split()]
