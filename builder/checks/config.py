"""Models what a node's config does besides writing files. Its files are a tree, like an image's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

AccountKind = Literal["user", "group"]


class Written(NamedTuple):
    """Describes a file, folder or link that the config asks Ignition for."""

    path: str  # behind the host's links
    kind: Literal["file", "directory", "link", "hard link"]
    insists: bool  # whether Ignition fails if the path is taken: it neither overwrites nor only appends
    target: str = ""  # of a link
    download: str = ""  # the file name in the URL that a file comes from


class Named(NamedTuple):
    """Holds a user or a group that Ignition looks up."""

    kind: AccountKind
    name: str
    path: str  # a key of `Config.places`
    role: str  # completes "PATH ... NAME", like "belongs to the user"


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
    filesystems: Sequence[str] = ()  # the folders that Ignition mounts while it writes
    kernel_arguments: Sequence[str] = ()
    fetched: Sequence[str] = ()  # the extensions that a unit downloads after the boot
    updates: bool = False  # whether the node downloads newer images while it runs
    unseen: Sequence[str] = ()  # extensions whose files are not at hand
    partial: bool = False  # whether it merges a config that only the node downloads
