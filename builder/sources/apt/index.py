"""Looks packages up in an archive's indexes, and follows their dependencies. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from sysextctl.builder.sources.apt.control import Relation, Stanza, parse_stanza
from sysextctl.builder.sources.apt.versions import sort_key

_USED_FIELDS = re.compile(
    rb"\n(?:Package|Version|Source|Depends|Pre-Depends|Provides|Filename|SHA256):.*(?:\n[ \t].*)*"
)
_NAME = re.compile(rb"\nPackage:[ \t]*(\S+)")
_ARCHITECTURE = re.compile(rb"\nArchitecture:[ \t]*(\S+)")
_PROVIDES = re.compile(rb"\nProvides:(.*(?:\n[ \t].*)*)")
_PROVIDED_NAME = re.compile(rb"(?:^|,)\s*([^\s,(:]+)")


class PackageList:
    """Holds one `Packages` file. Debian's has 68,000 stanzas, so each is parsed only when it is asked for."""

    def __init__(
        self, chunks: Iterable[bytes], architecture: str, *, base_url: str = "", signer: str = ""
    ) -> None:
        self._base_url, self._signer = base_url, signer
        self._named: dict[bytes, list[bytes]] = defaultdict(list)
        self._providing: dict[bytes, list[bytes]] = defaultdict(list)
        suited = (architecture.encode(), b"all")
        for stanza in _stanzas(chunks):
            name, built_for = _NAME.search(stanza), _ARCHITECTURE.search(stanza)
            if not name or not built_for or built_for[1] not in suited:
                continue
            kept = b"".join(_USED_FIELDS.findall(stanza))
            self._named[name[1]].append(kept)
            if provides := _PROVIDES.search(kept):
                for provided in _PROVIDED_NAME.findall(provides[1]):
                    self._providing[provided].append(kept)

    def names(self) -> Iterator[str]:
        """Yield the name of each package."""
        return (name.decode(errors="replace") for name in self._named)

    def named(self, name: str) -> list[Stanza]:
        """Return each version of a package."""
        return self._parsed(self._named.get(name.encode(), ()))

    def providing(self, name: str) -> list[Stanza]:
        """Return the packages that list this name under `Provides`."""
        return self._parsed(self._providing.get(name.encode(), ()))

    def _parsed(self, stanzas: Iterable[bytes]) -> list[Stanza]:
        return [
            parse_stanza(stanza.decode(errors="replace"), base_url=self._base_url, signer=self._signer)
            for stanza in stanzas
        ]


class Index:
    """Joins the lists of several suites and components. The highest version wins, wherever it is listed."""

    def __init__(self, lists: Sequence[PackageList]) -> None:
        self._lists = lists

    def names(self) -> set[str]:
        """Return the names of all packages."""
        return {name for each in self._lists for name in each.names()}

    def versions(self, name: str) -> list[Stanza]:
        """Return each version of a package, the highest first."""
        return _highest_first(stanza for each in self._lists for stanza in each.named(name))

    def providers(self, relation: Relation) -> list[Stanza]:
        """Return the packages whose `Provides` meets a relation, by name and then the highest first."""
        listed = _highest_first(stanza for each in self._lists for stanza in each.providing(relation.name))
        return [
            stanza
            for stanza in sorted(listed, key=lambda stanza: stanza.name)
            if any(p.name == relation.name and relation.admits(p.bound) for p in stanza.provides)
        ]

    def closure(self, roots: Sequence[Stanza], without: Collection[str] = ()) -> list[Stanza]:
        """Return `roots` and all that they depend on, the nearest first.

        It is a pool to take files from, so a dependency that cannot be met is passed over.
        """
        chosen = {stanza.name: stanza for stanza in roots}
        queue = list(roots)
        for stanza in queue:
            for clause in stanza.depends:
                if any(r.name in without for r in clause) or first_meeting(clause, chosen.values()):
                    continue
                for found in self._candidates(clause):
                    if found.name not in chosen and found.name not in without:
                        chosen[found.name] = found
                        queue.append(found)
                        break
        return queue

    def _candidates(self, clause: Sequence[Relation]) -> Iterator[Stanza]:
        for relation in clause:
            yield from (each for each in self.versions(relation.name) if relation.admits(each.version))
            yield from self.providers(relation)


def first_meeting(clause: Sequence[Relation], stanzas: Collection[Stanza]) -> Stanza | None:
    """Return the package that meets the earliest alternative of a dependency, if any does."""
    for relation in clause:
        for stanza in stanzas:
            if stanza.name == relation.name and relation.admits(stanza.version):
                return stanza
            if any(p.name == relation.name and relation.admits(p.bound) for p in stanza.provides):
                return stanza
    return None


def _highest_first(stanzas: Iterable[Stanza]) -> list[Stanza]:
    return sorted(stanzas, key=lambda stanza: sort_key(stanza.version), reverse=True)


def _stanzas(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each stanza with a line break before it, so that every field starts with one."""
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk.replace(b"\r", b"")).split(b"\n\n")
        for stanza in whole:
            yield b"\n" + stanza
    yield b"\n" + rest
