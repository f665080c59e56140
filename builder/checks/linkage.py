"""Checks whether the image's programs and scripts would start: machine, loader, libraries, interpreter."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sysextctl.base.errors import abridged
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Finding, Rule
from sysextctl.builder.checks.subject import Node
from sysextctl.hosts.host import Numbers
from sysextctl.image.elf import Elf, ElfError, glibc_release
from sysextctl.image.paths import Resolved, is_below, search
from sysextctl.image.tree import Entry

_NOT_FOR_THE_CPU = ("/usr/lib/debug", "/usr/lib/firmware")
_PORTABLE_MACHINES = ("bpf", "none")
_ENV_OPTIONS_WITH_VALUE = ("-u", "--unset", "-C", "--chdir", "-a", "--argv0")
_NAMED_FOR_RELEASES = {
    "systemd": r"(?:LIBSYSTEMD|LIBUDEV)_([0-9]{3})",
    "util-linux": r"(?:MOUNT|BLKID|UUID)_([0-9])[._]([0-9]{1,3})",
    "GCC": r"GCC_([0-9]{1,2})\.[0-9.]+",
}
# For each series of libstdc++'s symbol versions, the last that a major release of GCC has.
_LIBSTDCXX = {
    "GLIBCXX_3.4": {12: 30, 13: 32, 14: 33, 15: 34},
    "CXXABI_1.3": {12: 13, 13: 14, 14: 15},
}
_SHEBANG_BYTES = 256  # all that Linux reads


def check_programs(node: Node) -> Iterator[Finding]:
    """Yield a finding for each ELF file that is damaged, is for another machine, or would not load."""
    wanted: str | None = node.subject.architecture or node.host.architecture
    native = []
    for entry in node.files:
        elf = None if any(is_below(entry.path, folder) for folder in _NOT_FOR_THE_CPU) else node.elf(entry)
        if isinstance(elf, ElfError):
            yield rules.ELF_DAMAGED.broken(entry.path, f"starts like an ELF file, but {elf}")
        elif elf and elf.machine not in _PORTABLE_MACHINES:
            if elf.machine != wanted:
                message = f"is built for {elf.machine}, not {wanted or 'x86-64 or arm64'}"
                yield rules.ELF_MACHINE.broken(entry.path, message)
            elif node.host.architecture not in (None, wanted):
                yield rules.ELF_MACHINE.broken(
                    entry.path, f"is built for {wanted}, but the host is {node.host.architecture}"
                )
            else:
                native.append((entry, elf))
    loaded: set[str] = set()
    # Programs first: a library that one of them loads is judged with that program's search path.
    for entry, elf in sorted(native, key=lambda pair: not pair[1].interpreter):
        if entry.path not in loaded:
            yield from _Load(node, entry, elf, loaded).findings()


class _Load:
    """Simulates one start of a program, or one dlopen of a library that no program in the image needs."""

    def __init__(self, node: Node, entry: Entry, elf: Elf, loaded: set[str]) -> None:
        self._node, self._entry, self._elf, self._loaded = node, entry, elf, loaded
        self._libraries: dict[str, Entry | None] = {}
        # We cannot know the search path of a plugin's program, nor that of a loader from the image.
        self._any_folder = not elf.interpreter

    def findings(self) -> Iterator[Finding]:
        if interpreter := self._elf.interpreter:
            loader = self._node.resolve(interpreter)
            if not loader.runnable:
                yield _unrunnable(self._node, rules.ELF_INTERPRETER, self._entry.path, interpreter, loader)
                if loader.certain:
                    return
            self._libraries[posixpath.basename(interpreter)] = loader.entry
            self._any_folder = loader.entry is not None and self._node.ships(loader.entry)
        queue = deque([(self._entry, self._elf, list[str]())])
        seen = {self._entry.path}
        while queue:
            entry, elf, inherited = queue.popleft()
            rpath = inherited if elf.runpath else [*_expanded(elf.rpath, entry), *inherited]
            folders = _expanded(elf.runpath, entry) if elf.runpath else rpath
            for name in elf.needed:
                if name in self._libraries:
                    continue
                found = self._find(name, folders, entry)
                library = self._libraries[name] = found.entry
                if not library:
                    yield self._not_found(entry, name, found)
                elif library.path not in seen and isinstance(inner := self._node.elf(library), Elf):
                    seen.add(library.path)
                    self._loaded.add(library.path)
                    queue.append((library, inner, rpath))
            yield from self._symbol_versions(entry, elf)

    def _find(self, name: str, folders: Sequence[str], user: Entry) -> Resolved:
        node = self._node
        if "/" in name:
            return node.resolve(_expanded([name], user)[0])
        certain = True
        for folder in (*folders, *node.host.library_folders()):
            found = search(node.lookup, [folder], name)
            elf = node.elf(found.entry) if found.entry else None
            if found.entry and not (isinstance(elf, Elf) and elf.machine != self._elf.machine):
                return found
            certain &= found.certain
        cached = search(node.host.lookup, node.host.cached_library_folders, name)
        if cached.entry:
            return cached
        if self._any_folder and node.namesake(name):
            return node.resolve(node.namesake(name))
        return Resolved(name, None, certain and cached.certain)

    def _not_found(self, user: Entry, name: str, found: Resolved) -> Finding:
        rule, place = rules.ELF_LIBRARY, self._entry.path
        what = f"needs {name}" if user is self._entry else f"needs {name} (through {user.path})"
        if elsewhere := self._node.namesake(name):
            message = f"{what}, which the image has at {elsewhere}, where the loader does not look"
            after_ldconfig = posixpath.dirname(elsewhere) in self._node.host.cached_library_folders
            if after_ldconfig:
                return rule.warning(place, f"{message} until ldconfig has run")
            return rule.broken(place, message) if found.certain else rule.warning(place, message)
        return self._node.missing(rule, place, what, found)

    def _symbol_versions(self, user: Entry, elf: Elf) -> Iterator[Finding]:
        rule, host = rules.ELF_SYMBOL_VERSION, self._node.host
        needed, unknown = defaultdict[str, list[tuple[Numbers, str]]](list), list[str]()
        has = {"glibc": host.glibc, "systemd": host.systemd, "util-linux": host.util_linux, "GCC": host.gcc}
        for name, versions in elf.version_needs.items():
            if not (library := self._libraries.get(name)):
                continue
            provider = self._node.elf(library)
            if not isinstance(provider, Elf):
                for version in versions:
                    project, release = _origin(version)
                    if project:
                        needed[project].append((release, version))
                    else:
                        unknown.append(version)
                continue
            lacking = sorted(set(versions) - provider.version_definitions)
            if lacking and provider.version_definitions:  # the loader lets a library without versions pass
                yield rule.broken(user.path, f"needs {abridged(lacking, 3)}, which {library.path} lacks")
        for project, releases in needed.items():
            release, newest = max(releases)
            if not has[project]:
                unknown.append(newest)
            elif release > has[project]:
                present = ".".join(map(str, has[project]))
                yield rule.broken(user.path, f"needs {newest}, but the host has {project} {present}")
        if unknown:
            yield rule.unchecked(
                user.path, f"needs {abridged(unknown, 3)}; {host.name} does not say what the host has"
            )


def _origin(version: str) -> tuple[str, Numbers]:
    """Return the project and the release that brought a symbol version, if its name tells."""
    if release := glibc_release(version):
        return "glibc", release
    for project, pattern in _NAMED_FOR_RELEASES.items():
        if found := re.fullmatch(pattern, version):
            return project, tuple(map(int, found.groups()))
    if found := re.fullmatch(r"(GLIBCXX_3\.4|CXXABI_1\.3)(?:\.([0-9]{1,3}))?", version):
        for major, last in _LIBSTDCXX[found[1]].items():
            if int(found[2] or 0) <= last:
                return "GCC", (major,)
    return "", ()


def _expanded(folders: Sequence[str], user: Entry) -> list[str]:
    """Expand $ORIGIN and $LIB. A relative folder starts at the root, a service's working directory."""
    origin = posixpath.dirname(user.path)
    values = {"ORIGIN": origin, "LIB": "lib64"}
    token = re.compile(r"\$(?:(ORIGIN|LIB)\b|\{(ORIGIN|LIB)\})")
    return [posixpath.join("/", token.sub(lambda m: values[m[1] or m[2]], folder)) for folder in folders]


def check_scripts(node: Node) -> Iterator[Finding]:
    """Yield a finding for each executable script whose #! line would not work on the node."""
    rule = rules.SCRIPT_INTERPRETER
    for entry in node.files:
        start = node.start(entry)[:_SHEBANG_BYTES] if entry.mode & 0o111 else b""
        if start.startswith(b"\xef\xbb\xbf#!"):
            yield rule.broken(entry.path, "has a byte order mark before its #!")
        if not start.startswith(b"#!"):
            continue
        words = re.findall(r"[^ \t]+", start[2:].partition(b"\n")[0].decode(errors="surrogateescape"))
        if words and words[-1].endswith("\r"):
            yield rule.broken(entry.path, "has CRLF line endings, so its #! line ends in a carriage return")
        elif not words or not words[0].startswith("/"):
            yield rule.broken(entry.path, "has no absolute path on its #! line")
        else:
            arguments = words[1:] if posixpath.basename(words[0]) == "env" else []
            if len(arguments) > 1 and not re.match("-[iv]*S|--split-string", arguments[0]):
                yield rule.broken(entry.path, "gives env several words, which it takes as one without -S")
                continue
            named = [
                word
                for before, word in pairwise(["", *arguments])
                if word[0] != "-" and "=" not in word and before not in _ENV_OPTIONS_WITH_VALUE
            ]
            for command in (words[0], *named[:1]):
                found = node.command(command)
                if not found.runnable:
                    yield _unrunnable(node, rule, entry.path, command, found)


def _unrunnable(node: Node, rule: Rule, place: str, interpreter: str, found: Resolved) -> Finding:
    what = f"needs the interpreter {interpreter}"
    if found.entry:
        return rule.broken(place, f"{what}, which is not an executable file")
    if found.certain and not node.namesake(found.path):  # even outside /usr: nothing provisions a loader
        return rule.broken(place, f"{what}, which is neither in the image nor on the host")
    return node.missing(rule, place, what, found)
