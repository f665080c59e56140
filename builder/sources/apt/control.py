"""Reads Debian's control format: the fields of a stanza, and what a package says of itself. No I/O."""

import re
from dataclasses import dataclass

from sysextctl.builder.sources.apt.versions import satisfies

_FIELD = re.compile(r"^([^\s:#][^\s:]*):(.*(?:\n[ \t].*)*)", re.MULTILINE)
_RELATION = re.compile(r"\s*([^\s:(\[]+)(?::[\w-]+)?\s*(?:\(\s*(<<|<=|>=|>>|=)\s*([^\s)]{1,200})\s*\))?")


@dataclass(frozen=True)
class Relation:
    """Names a package, and perhaps a bound on its version."""

    name: str
    sign: str = ""
    bound: str = ""

    def admits(self, version: str) -> bool:
        """Return whether a version will do. An empty one, of a bare `Provides`, meets no bound."""
        return not self.sign or (bool(version) and satisfies(version, self.sign, self.bound))


@dataclass(frozen=True, kw_only=True)
class Stanza:
    """Describes a package, as an index or its own control file does."""

    name: str
    version: str
    source: str
    depends: tuple[tuple[Relation, ...], ...]  # with Pre-Depends; each holds the alternatives
    provides: tuple[Relation, ...]
    summary: str = ""  # only its own control file gives this and the homepage
    homepage: str = ""
    filename: str = ""  # only an index has this and what follows
    sha256: str = ""
    base_url: str = ""  # under which `filename` lies
    signer: str = ""

    @property
    def is_library(self) -> bool:
        """Whether it is named as Debian names the packages of shared libraries: with a soname's number."""
        return names_library(self.name)


def names_library(package: str) -> bool:
    """Return whether a name is like libssl3t64 or zlib1g, and not like libtirpc-common."""
    return re.fullmatch(r"z?lib.*[0-9][a-z]?(-gnutls|-openssl)?", package) is not None


def parse_fields(text: str) -> dict[str, str]:
    """Return the fields of one stanza, by their names in lower case."""
    return {name.lower(): value.strip() for name, value in _FIELD.findall(text)}


def parse_stanza(text: str, *, base_url: str = "", signer: str = "") -> Stanza:
    """Return what a stanza says of its package."""
    fields = parse_fields(text)
    name = fields.get("package", "")
    return Stanza(
        name=name,
        version=fields.get("version", ""),
        source=fields.get("source", name).partition(" ")[0],
        depends=parse_relations(f"{fields.get('pre-depends', '')},{fields.get('depends', '')}"),
        provides=tuple(first for first, *_ in parse_relations(fields.get("provides", ""))),
        summary=fields.get("description", "").partition("\n")[0],
        homepage=fields.get("homepage", ""),
        filename=fields.get("filename", ""),
        sha256=fields.get("sha256", "").lower(),
        base_url=base_url,
        signer=signer,
    )


def parse_relations(text: str) -> tuple[tuple[Relation, ...], ...]:
    """Return the clauses of a field such as `Depends`, each with its alternatives."""
    clauses = []
    for clause in text.split(","):
        matches = filter(None, map(_RELATION.match, clause.split("|")))
        if alternatives := tuple(Relation(*found.groups("")) for found in matches):
            clauses.append(alternatives)
    return tuple(clauses)
