"""Models what a node will have: its host, its images and its config. One of these is under check."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sysextctl.base.arch import Arch
from sysextctl.base.fields import split_requirement
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.config import Config
from sysextctl.builder.checks.findings import Finding, Rule
from sysextctl.builder.checks.merged_units import is_readable, merged_unit, unit_file, units_touched
from sysextctl.hosts.host import Host
from sysextctl.hosts.requirements import remaining_builtins
from sysextctl.image.elf import Elf, ElfError, read_elf
from sysextctl.image.paths import UNKNOWN, Answer, Resolved, is_below, resolve, search
from sysextctl.image.systemd.lines import text_of
from sysextctl.image.tree import Entry, Tree
from sysextctl.image.unit_files import Unit
from sysextctl.release.transfers import active_link

# What systemd searches for a bare command, and the PATH that it gives to services.
COMMAND_FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin")
# Where systemd's programs look for a folder such as tmpfiles.d. Of two files of one name, the first counts.
SETTINGS_ROOTS = ("/etc", "/usr/local/lib", "/usr/lib")
_START_BYTES = 512


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Holds the files of an image or of a node's config, and what is said about extensions and rules."""

    name: str  # as it is installed: NAME.raw; empty for a config
    tree: Tree
    version: str = ""  # empty if unknown
    architecture: Arch | None = None  # of the nodes that it is meant for
    requires: Sequence[str] = ()
    replaces: Sequence[str] = ()
    overrides: Sequence[str] = ()
    waive: Mapping[str, str] = field(default_factory=dict)
    config: Config | None = None  # None for an image
    found: Sequence[Finding] = ()  # while it was made or read, in what its files no longer show
    # What has been read of files, so that judging it for a further node or host unpacks nothing again.
    starts: dict[Entry, bytes] = field(default_factory=dict, compare=False, repr=False)
    elves: dict[Entry, Elf | ElfError | None] = field(default_factory=dict, compare=False, repr=False)

    def shares_a_node_with(self, other: "Subject") -> bool:
        """Return whether one node could get both. It gets one version of each, and one architecture."""
        return self.name != other.name and len({self.architecture, other.architecture} - {None}) < 2


def file_of(place: str) -> str:
    """Return the path in a finding's `path:line`."""
    return re.sub(r":[0-9]+\Z", "", place)


def merges(path: str) -> bool:
    """Return whether systemd-sysext merges this path into the node."""
    return is_below(path, "/usr") or is_below(path, "/opt")


class ImageSet:
    """Indexes a node's images and its config, so that checking one of them never reads all the others.

    Where several versions of an extension would give the same answer, only the first is kept.
    """

    def __init__(self, subjects: Iterable[Subject] = ()) -> None:
        self._by_path: dict[str, dict[Hashable, Subject]] = defaultdict(dict)
        self._by_name: dict[str, dict[Hashable, Subject]] = defaultdict(dict)
        self._by_folder: dict[str, dict[str, None]] = defaultdict(dict)
        self._replacing: dict[Hashable, Subject] = {}
        self.configured: Subject | None = None
        for subject in subjects:
            key = subject.name, subject.architecture
            for path in subject.tree:
                folder, _, name = path.rpartition("/")
                self._by_folder[folder][name] = None
            if subject.config:
                self.configured = subject
                continue
            for path in subject.tree:
                self._by_path[path].setdefault(key, subject)
            self._by_name[subject.name].setdefault(key, subject)
            if subject.replaces:
                self._replacing.setdefault((key, *subject.replaces), subject)

    def supplied(self, subject: Subject, path: str) -> Entry | None:
        """Return what the first image that can share a node with `subject` has at a path."""
        for other in self._by_path.get(path, {}).values():
            if subject.shares_a_node_with(other):
                return other.tree[path]
        return None

    def names_in(self, folder: str) -> Iterable[str]:
        """Return the names that any image, or the config, has in a folder."""
        return self._by_folder.get(folder, ())

    def related(self, subject: Subject) -> list[Subject]:
        """Return the images that `subject` requires or that replace an extension; for a config, all."""
        if subject.config:
            return [other for versions in self._by_name.values() for other in versions.values()]
        others = list(self._replacing.values())
        for requirement in subject.requires:
            others += self._by_name.get(split_requirement(requirement)[0], {}).values()
        return others


class Node:
    """Holds the files that a node has after the merge: the images' over the config's, over the host's.

    The subject is the layer under check. Of `others`, those that can share a node with it are its peers.
    `config` is None where images are judged without one.
    """

    def __init__(self, subject: Subject, host: Host, others: Sequence[Subject], images: ImageSet) -> None:
        peers = [other for other in others if subject.shares_a_node_with(other)]
        self.subject, self.host, self.peers, self._images = subject, host, peers, images
        configured = subject if subject.config else images.configured
        self.config = configured.config if configured else None
        self.written = configured.tree if configured else Tree(())
        self.entries = [entry for entry in subject.tree.values() if subject.config or merges(entry.path)]
        self.files = [entry for entry in self.entries if is_readable(entry)]
        remaining = remaining_builtins(host.builtins, [subject, *peers])
        self.builtins = [builtin for builtin in remaining if active_link(builtin.name) not in self.written]
        self.switched_off = [builtin for builtin in host.builtins if builtin not in self.builtins]
        self._units: dict[str, Unit] = {}

    @functools.cached_property
    def unseen(self) -> list[str]:
        """The extensions that the node has, or must have, but whose files are not at hand."""
        at_hand = {peer.name for peer in self.peers} | {
            b.name.removesuffix("-flatcar") for b in self.builtins
        }
        required = (split_requirement(requirement)[0] for requirement in self.subject.requires)
        return [name for name in required if name not in at_hand] + [
            *(self.config.unseen if self.config else ())
        ]

    def lookup(self, path: str) -> Answer:
        """Return what the topmost layer has at a path, without following links."""
        if merges(path):
            own = None if self.subject.config else self.subject.tree.get(path)
            if entry := own or self._images.supplied(self.subject, path):
                return entry
            for builtin in self.builtins:
                if path in builtin.tree:
                    return builtin.tree[path]
        if path in self.written:
            return self.written[path]
        found = self.host.fresh(path) if self.config else self.host.lookup(path)
        return found or (UNKNOWN if self.unseen and merges(path) else None)

    def names_in(self, folder: str) -> list[str]:
        """Return what the images and the config have in a folder. The host's own names are not listed."""
        names = {*self._own.names_in(folder), *self._images.names_in(folder)}
        return sorted(name for name in names if isinstance(self.lookup(f"{folder}/{name}"), Entry))

    def settings_files(self, folder: str, ending: str = ".conf") -> list[Entry]:
        """Return the readable files of all layers that count for a folder such as `tmpfiles.d`, in order."""
        folders = [f"{root}/{folder}" for root in reversed(SETTINGS_ROOTS)]
        paths = {name: f"{each}/{name}" for each in folders for name in self.names_in(each)}
        found = (self.resolve(paths[name]).entry for name in sorted(paths) if name.endswith(ending))
        return [entry for entry in found if entry and is_readable(entry)]

    def own_settings(self, folder: str, ending: str = ".conf") -> list[tuple[str, str]]:
        """Return the path and the text of each of those files that is the subject's."""
        if not any(f"{root}/{folder}" in self.subject.tree for root in SETTINGS_ROOTS):
            return []
        return [
            (file.path, text_of(file)) for file in self.settings_files(folder, ending) if self.ships(file)
        ]

    def unit(self, name: str) -> Unit:
        """Return a unit with the drop-ins of all layers. It has no `path` unless its file can be read."""
        if name not in self._units:
            self._units[name] = merged_unit(self.lookup, self.names_in, name)
        return self._units[name]

    def unit_file(self, name: str) -> Resolved:
        """Find the file of a unit, or else of its template. The path of a masked unit is /dev/null."""
        return unit_file(self.lookup, name)

    @functools.cached_property
    def units(self) -> dict[str, Unit]:
        """The units that the subject defines, adds to or enables, each as the node will have it."""
        enabled = self.subject.config.enabled if self.subject.config else ()
        names = [*units_touched(entry.path for entry in self.entries), *enabled]
        return {name: self.unit(name) for name in names}

    def is_anothers(self, place: str) -> bool:
        """Return whether a path, or `path:line`, belongs to a layer that has a check of its own."""
        path = file_of(place)
        elsewhere = path in self.written or self._images.supplied(self.subject, path) is not None
        return elsewhere and path not in self.subject.tree

    @functools.cached_property
    def _own(self) -> ImageSet:
        return ImageSet([self.subject])

    def resolve(self, path: str) -> Resolved:
        """Follow a path and its links through the merged files."""
        return resolve(self.lookup, path)

    def command(self, name: str, folders: Sequence[str] = COMMAND_FOLDERS) -> Resolved:
        """Find a program by its absolute path, or by its name in `folders`."""
        return self.resolve(name) if name.startswith("/") else search(self.lookup, folders, name)

    def ships(self, entry: Entry) -> bool:
        """Return whether the entry comes from the subject."""
        return self.subject.tree.get(entry.path) is entry

    def elf(self, entry: Entry) -> Elf | ElfError | None:
        """Return what an ELF file needs, or its ElfError.

        Return None for another kind of file, and for one that is known by name only.
        """
        elves = self.subject.elves
        if entry not in elves:
            try:
                elves[entry] = read_elf(entry) if is_readable(entry) else None
            except ElfError as error:
                elves[entry] = error
        return elves[entry]

    def start(self, entry: Entry) -> bytes:
        """Return the first bytes of a readable file, which tell what kind it is."""
        if entry not in self.subject.starts:
            self.subject.starts[entry] = entry.read(_START_BYTES)
        return self.subject.starts[entry]

    @functools.cached_property
    def _by_name(self) -> dict[str, str]:
        working = (
            e for e in self.entries if e.kind == "file" or (e.kind == "link" and self.resolve(e.path).entry)
        )
        return {posixpath.basename(entry.path): entry.path for entry in working}

    def namesake(self, path: str) -> str:
        """Return where the image has a file of the same name, or an empty string."""
        return self._by_name.get(posixpath.basename(path), "")

    def doubt(self) -> str:
        """Return, for a message, why it is unknown whether a path exists."""
        if self.unseen:
            return f"it may come from {' or '.join(self.unseen)}, which was not given"
        return f"{self.host.name} does not say whether the host has it"

    def missing(self, rule: Rule, place: str, what: str, found: Resolved) -> Finding:
        """Return the finding for a file that is not known to be there. `what` says who needs which."""
        listed = rule is not rules.UNIT_DEPENDENCY  # profiles list commands and libraries, but few units
        if misplaced := self._misplaced(rule, place, what, found):
            return misplaced
        if _is_outside_usr(found.path):
            return rule.unchecked(place, f"{what}, which lies outside /usr, where a node may get it later")
        config = self.subject.config
        lacking = "in no image" if config else "not in the image"
        if found.certain and config:  # more config may bring an extension that has it
            report = rule.warning if config.partial else rule.broken
            return report(place, f"{what}, which is neither in an image nor on the host")
        if found.certain:
            return rule.broken(place, f"{what}, which is neither in the image nor on the host")
        if self.unseen or self.host.complete or not listed:
            return rule.unchecked(place, f"{what}, which is {lacking}; {self.doubt()}")
        return rule.warning(place, f"{what}, which no image has, and {self.host.name} does not list")

    def _misplaced(self, rule: Rule, place: str, what: str, found: Resolved) -> Finding | None:
        """Return a finding if the subject has the missing file at another path."""
        elsewhere, outside = self.namesake(found.path), _is_outside_usr(found.path)
        if not elsewhere or (self.unseen and not outside):
            return None
        runnable = self.resolve(elsewhere).runnable
        if self.subject.config:  # it may be a wrapper, or be copied at boot
            is_likely = runnable and (outside or not found.certain)
            return (
                rule.warning(place, f"{what}, but the config writes it at {elsewhere}") if is_likely else None
            )
        # A host that has the very program that the image ships, at another path, is too rare to wait for.
        is_certain = (found.certain or runnable) and not outside
        return rule.broken(place, f"{what}, but the image has it at {elsewhere}") if is_certain else None


def _is_outside_usr(path: str) -> bool:
    return path.startswith("/") and not is_below(path, "/usr")


Check = Callable[[Node], Iterable[Finding]]
