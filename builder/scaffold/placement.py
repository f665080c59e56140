"""Guesses where each member of a download belongs on a node. Only licences and manuals go unaccounted for."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sysextctl.base import limits
from sysextctl.base.arch import Arch
from sysextctl.builder.assemble.selection import is_library
from sysextctl.builder.scaffold.generalise import Naming
from sysextctl.builder.sources.apt.layout import is_unused
from sysextctl.builder.sources.libraries import is_the_hosts, native_elf
from sysextctl.hosts.profile import DEFAULT_HOST, load_profile
from sysextctl.image.elf import Elf
from sysextctl.image.paths import is_below, resolve
from sysextctl.image.systemd.lines import text_of
from sysextctl.image.tree import Entry

_MANUAL = re.compile(
    r"(?i).*/((docs?|man|licen[cs]es|share/info)/.*"
    r"|(licen[cs]e|copying|copyright|notice|readme|changelog|authors)([-_.][^/]*)?|[^/]*\.md)"
)
_NOT_FOR_NODES = {"test", "tests", "examples", "doc", "docs", "lib", "libexec", "share"}
_STANDARD_FOLDER = re.compile(r"/(usr|opt|s?bin|lib|lib64|libexec|share|etc)(/.*)?$")
_PREFIX = r"(?P<prefix>/usr(?:/local)?)?"
_COMMAND = re.compile(rf"{_PREFIX}/s?bin/[^/]+")
_TRIPLET = r"(?:x86_64|aarch64)-linux-gnu"
_LOADERS_LIBRARY = re.compile(rf"({_PREFIX}/lib(64|/{_TRIPLET})?)?/[^/]+")
_COMPANION = re.compile(rf"{_PREFIX}(?P<folder>/(?:lib/{_TRIPLET}|lib|lib64|libexec|share)/)[^/]+")
_UNIT = re.compile(r".*\.(service|socket|timer|path|target|mount|slice)")
_PLUGIN_COMMAND = b"docker-cli-plugin-metadata"  # with which Docker asks a plugin what it is


@dataclass(frozen=True)
class Item:
    """Says where a member or a folder of members goes. A `to` that ends in a slash keeps its name."""

    member: str
    to: str


@dataclass
class Placement:
    """Holds what a draft installs, and what it leaves to its author."""

    items: dict[Item, None] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)  # the names of those in PATH
    links: dict[str, str] = field(default_factory=dict)
    defaults: list[str] = field(default_factory=list)
    bundles: bool = False
    left_out: list[Item] = field(default_factory=list)  # each file, and where it might go
    notes: list[str] = field(default_factory=list)


def elf_of(entry: Entry) -> Elf | None:
    """Describe a file if it is a program or a library for either architecture."""
    return next(filter(None, (native_elf(entry, arch) for arch in Arch)), None)


def programs_in(members: Sequence[Entry]) -> list[Entry]:
    """Return the programs that belong in PATH: those in a bin folder, and the compiled ones at the top.

    Failing those, it returns the programs in the outermost folder that has any, or else its scripts.
    """
    files = [each for each in members if each.kind == "file" and not is_library(each.path)]
    runnable = [file for file in files if file.read(4).startswith((b"\x7fELF", b"#!"))]
    compiled = {file.path for file in runnable if file.read(2) != b"#!"}
    root = _root(members)
    if chosen := [
        file
        for file in runnable
        if _COMMAND.fullmatch(file.path.removeprefix(root))
        or (file.path in compiled and posixpath.dirname(file.path) == (root or "/"))
    ]:
        return chosen

    def rank(file: Entry) -> tuple[bool, bool, bool, int]:
        folders = file.path.split("/")[:-1]
        is_command = folders[-1] in ("bin", "sbin")
        is_script = file.path not in compiled and not is_command
        return not _NOT_FOR_NODES.isdisjoint(folders), is_script, not is_command, len(folders)

    best = min(map(rank, runnable), default=None)
    return [file for file in runnable if rank(file) == best]


def place(name: str, members: Sequence[Entry], file_name: str, naming: Naming) -> Placement:
    """Return where the members of the download `file_name` go. It must hold a program."""
    programs, found = programs_in(members), Placement()
    files = [each for each in members if each.kind != "directory"]
    rest = [each for each in files if each not in programs and not _MANUAL.fullmatch(each.path)]
    root = _root(members)
    if not any(_COMMAND.fullmatch(each.path.removeprefix(root)) for each in programs):
        root = re.sub(r"(/usr(/local)?)?(/s?bin)?/[^/]*$", "", programs[0].path)
    if re.search(r"/opt/[^/]+$", root):
        _place_tree(found, name, root, programs)
        rest = [each for each in rest if not is_below(each.path, root)]
    else:
        rest = _without_bundled(found, files, rest, root)
        companions = [each for each in rest if _COMPANION.match(each.path.removeprefix(root))]
        names = _names(name, programs, naming)
        prefix = _prefix(list(names.values()), files, has_tree=bool(companions))
        if not _place_plugin(found, programs, naming.program(programs[0].path.strip("/") or file_name)):
            _place_commands(found, names, prefix)
        rest = [each for each in rest if not _place_companion(found, each, root, prefix or "/usr")]
    found.left_out = [Item(each.path, _likely_folder(each, name, root)) for each in rest]
    if lacking := sorted(_lacking_libraries(files, found)):
        found.notes.append(f"add a source with `bundle: true` for each of these: {', '.join(lacking)}")
    return found


def _root(members: Sequence[Entry]) -> str:
    """Return the folder in which an archive wraps all that it has, or nothing."""
    paths = [each.path for each in members if each.kind != "directory" and not _MANUAL.fullmatch(each.path)]
    common = posixpath.commonpath([posixpath.dirname(path) for path in paths] or ["/"])
    return _STANDARD_FOLDER.sub("", common).rstrip("/")


def _place_tree(found: Placement, name: str, root: str, programs: Sequence[Entry]) -> None:
    """Keep a tree for /opt whole, but in /usr, as an image with /opt makes all of that read-only."""
    home, expected = f"/usr/lib/{name}", root[root.rindex("/opt/") :]
    found.items[Item(root, home)] = None
    for program in programs:
        command = posixpath.basename(program.path)
        found.commands.append(command)
        found.links[_bin_folder(command) + command] = home + program.path.removeprefix(root)
    found.notes.append(
        f"the download expects to lie in {expected}, and goes to {home}; use `edits` on files that name it"
    )


def _without_bundled(
    found: Placement, files: Sequence[Entry], rest: Sequence[Entry], root: str
) -> list[Entry]:
    """Return the files but for the libraries that bundling takes, under any of their names."""
    stems = {name.partition(".so")[0] for elf in map(elf_of, files) if elf for name in elf.needed}

    def is_bundled(path: str) -> bool:
        is_needed = is_library(path) and posixpath.basename(path).partition(".so")[0] in stems
        relative = path.removeprefix(root)
        return is_needed and bool(_LOADERS_LIBRARY.fullmatch(relative) or not _COMPANION.match(relative))

    kept = [each for each in rest if not is_bundled(each.path)]
    found.bundles = len(kept) < len(rest)
    return kept


def _names(name: str, programs: Sequence[Entry], naming: Naming) -> dict[str, str]:
    """Return each program's name on the node. Among several, one may call another by the name it has."""
    if len(programs) > 1:
        return {each.path: posixpath.basename(each.path) for each in programs}
    path = programs[0].path
    return {path: name if path == "/" else naming.program(path)}


def _prefix(commands: Sequence[str], files: Sequence[Entry], *, has_tree: bool) -> str | None:
    """Return the folder under which all must lie together, if there is one."""
    units = "".join(text_of(each) for each in files if each.kind == "file" and _UNIT.fullmatch(each.path))
    if set(commands) & set(re.findall(r"/usr/local/s?bin/([^\s\"']+)", units)):
        return "/usr/local"
    if not has_tree:
        return None
    return "/usr/local" if any(_bin_folder(each) != "/usr/bin/" for each in commands) else "/usr"


def _bin_folder(command: str) -> str:
    """Return where to install a program. One that Flatcar has too goes before it in PATH, not over it."""
    host, usual = load_profile(DEFAULT_HOST, None), f"/usr/bin/{command}"
    taken = resolve(host.lookup, usual).entry or any(usual in builtin.tree for builtin in host.builtins)
    return "/usr/local/bin/" if taken else "/usr/bin/"


def _place_plugin(found: Placement, programs: Sequence[Entry], name: str) -> bool:
    """Place a lone program if it is a plugin of Docker's, and return whether it is."""
    if len(programs) > 1 or name == "docker" or not _holds(programs[0], _PLUGIN_COMMAND):
        return False
    to = f"/usr/local/lib/docker/cli-plugins/docker-{name.removeprefix('docker-')}"
    found.items[Item(programs[0].path, to)] = None
    return True


def _holds(file: Entry, text: bytes) -> bool:
    with file.open() as stream:
        window = b""
        while chunk := stream.read(limits.MIB):
            if text in (window := window[-len(text) :] + chunk):
                return True
    return False


def _place_commands(found: Placement, names: dict[str, str], prefix: str | None) -> None:
    for path, command in names.items():
        if command in found.commands:
            found.notes.append(f"{path[1:]} is left out, as another program has its name")
            continue
        folder = f"{prefix}/bin/" if prefix else _bin_folder(command)
        found.items[Item(path, folder + command if len(names) == 1 else folder)] = None
        found.commands.append(command)
        if _bin_folder(command) != "/usr/bin/":
            found.notes.append(f"Flatcar has {command} too, and this one comes before it in PATH")


def _place_companion(found: Placement, file: Entry, root: str, prefix: str) -> bool:
    """Place a file that lies in one of the usual folders, with its neighbours, and return whether it does."""
    path = file.path.removeprefix(root)
    if not is_below(file.path, root) or is_unused(path):
        return False
    if companion := _COMPANION.match(path):
        # Under /usr, the programs have that path compiled in.
        item = Item(root + companion[0], (companion["prefix"] or prefix) + companion["folder"])
    elif _COMMAND.fullmatch(path) and file.kind == "link" and "/" not in file.target:
        item = Item(file.path, f"{prefix}/bin/" if prefix != "/usr" else _bin_folder(file.target))
    elif config := re.match(r"/etc/[^/]+(?=/)", path):
        item = Item(root + config[0], "/etc/")
        found.defaults += [config[0]] if item not in found.items else []
    else:
        return False
    found.items[item] = None
    return True


def _likely_folder(file: Entry, name: str, root: str) -> str:
    if _UNIT.fullmatch(file.path):
        return "/usr/lib/systemd/system/"
    if file.kind == "file" and file.read(4).startswith((b"\x7fELF", b"#!")):
        return "/usr/bin/" if posixpath.dirname(file.path) == (root or "/") else f"/usr/libexec/{name}/"
    return f"/usr/share/{name}/"


def _lacking_libraries(files: Sequence[Entry], found: Placement) -> Iterator[str]:
    """Yield the libraries that installed files need, and that neither the download nor Flatcar has."""
    host, own = load_profile(DEFAULT_HOST, None), {posixpath.basename(each.path) for each in files}
    installed = (each for each in files if any(is_below(each.path, item.member) for item in found.items))
    for name in {name for elf in map(elf_of, installed) if elf for name in elf.needed} - own:
        if not is_the_hosts(name, ()) and not resolve(host.lookup, f"/usr/lib64/{name}").entry:
            yield name
