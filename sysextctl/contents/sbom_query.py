"""Finds the packages in an image's SBOM that match a name, a version or a digest."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal
from urllib.parse import unquote

import msgspec
from packageurl import PackageURL

from sysextctl.base import versions
from sysextctl.base.digest import parse_digest, split_digest
from sysextctl.base.errors import InputError, VerificationError
from sysextctl.base.spec import split_revision
from sysextctl.base.stored import Record
from sysextctl.contents import sbom
from sysextctl.contents.debian import upstream_version
from sysextctl.contents.go_modules import is_untagged, without_major
from sysextctl.contents.purls import path_of

PackageKind = Literal["image", "component", "binary", "module", "package"]
_KINDS: dict[str, PackageKind] = {
    sbom.COMPONENT_ID: "component",
    sbom.BINARY_ID: "binary",
    sbom.MODULE_ID: "module",
    sbom.DEBIAN_ID: "package",
}
_ADVISORY_ID = re.compile(
    r"(CVE|GO|RUSTSEC)-[0-9]{4}-[0-9]+|GHSA(-[a-z0-9]{4}){3}|(DSA|DLA|USN)-[0-9-]+", re.IGNORECASE
)
_CLAUSE = re.compile(r"([<>=!]*)\s*[vV]?([^\s,<>=!]+)")


class _Checksum(Record, frozen=True, kw_only=True):
    checksum_value: str


class _Reference(Record, frozen=True, kw_only=True):
    reference_locator: str


class _Package(Record, frozen=True, kw_only=True):
    id: str = msgspec.field(name="SPDXID")
    name: str
    version_info: str = ""
    package_file_name: str = ""
    checksums: tuple[_Checksum, ...] = ()
    external_refs: tuple[_Reference, ...] = ()

    @property
    def kind(self) -> PackageKind:
        return next((kind for prefix, kind in _KINDS.items() if self.id.startswith(prefix)), "image")

    @property
    def purl(self) -> str:
        return self.external_refs[0].reference_locator if self.external_refs else ""

    @property
    def project(self) -> str:
        """The purl without its version, and without Go's mark of a major version."""
        return _project(self.purl)


class _Relationship(Record, frozen=True, kw_only=True):
    spdx_element_id: str
    related_spdx_element: str


class _Document(Record, frozen=True, kw_only=True):
    packages: tuple[_Package, ...]
    relationships: tuple[_Relationship, ...]


class PackageMatch(Record, frozen=True, kw_only=True):
    """Describes a package that `find` found, and the image that holds it."""

    image: str  # the image's file
    kind: PackageKind
    name: str
    version: str  # empty if it was not recorded
    purl: str
    paths: tuple[str, ...]  # the Go binaries that hold it
    withdrawn: bool = False  # whether its store has withdrawn the image


@dataclass(frozen=True)
class Query:
    """Says what to search for: a name with an optional range of versions, or a digest."""

    name: str = ""
    versions: str | None = None
    digest: str = ""

    @classmethod
    def parse(cls, text: str) -> "Query":
        """Read `runc`, `runc@1.1.15`, `runc <1.2.8`, the same with a module's path or a purl, or a digest.

        Raises InputError.
        """
        text = text.strip()
        if re.fullmatch(r"(?i)sha(256|512):.*|[0-9a-f]{64}|[0-9a-f]{128}", text):
            return cls(digest=split_digest(parse_digest(text))[1])
        name, wanted = re.split(r"@|(?=[ <>=!])|$", re.split("[?#]", text)[0], maxsplit=1)
        if not name:
            raise InputError(f"'{text}' names no package", remedy="write runc, runc@1.1.15 or 'runc <1.2.8'")
        if _ADVISORY_ID.fullmatch(name):
            raise InputError(
                f"'{name}' is the id of an advisory, and SBOMs list only packages",
                remedy="search for the package and versions that it names, like 'runc <1.2.8'; "
                "or give the .spdx.json files to trivy, grype or osv-scanner",
            )
        return cls(name.lower(), versions.parse_range(unquote(wanted)) if wanted else None)


def find_in_sbom(data: bytes, query: Query, image: str, place: object) -> Iterator[PackageMatch]:
    """Yield the packages that match. One without a usable version matches every range, as it may be affected.

    Raises VerificationError if `data` is not an SBOM that sysextctl wrote.
    """
    try:
        document = msgspec.json.decode(data, type=_Document)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise VerificationError(f"is not an SBOM from sysextctl: {error}", place=place) from None
    binaries = {p.id: p.package_file_name.removeprefix(".") for p in document.packages if p.kind == "binary"}
    components = [package for package in document.packages if package.kind == "component"]
    for package in _named(document.packages, query):
        if _in_range(package, query) and not any(_stands_for(each, package) for each in components):
            pairs = ((link.spdx_element_id, link.related_spdx_element) for link in document.relationships)
            related = {package.id, *(each for pair in pairs if package.id in pair for each in pair)}
            yield PackageMatch(
                image=image,
                kind=package.kind,
                name=package.name,
                version=package.version_info,
                purl=package.purl,
                paths=tuple(path for identifier, path in binaries.items() if identifier in related),
            )


def _stands_for(component: _Package, module: _Package) -> bool:
    """Return whether a module is only the component again. Earlier releases left it without its version."""
    if module.kind != "module" or module.project != component.project:
        return False
    return is_untagged(module.version_info) or module.version_info == f"v{component.version_info}"


def _named(packages: Sequence[_Package], query: Query) -> list[_Package]:
    """Return the packages that have the query's digest or name, in any version."""
    if query.digest:
        return [p for p in packages if any(each.checksum_value == query.digest for each in p.checksums)]
    ending = f"/{_project(query.name)}"
    named = [p for p in packages if query.name == p.name.lower() or f"/{p.project}".endswith(ending)]
    # Components and modules know a version best, so the image or a binary answers only in their absence.
    return (
        [package for package in named if package.kind not in ("image", "binary")]
        or [package for package in named if package.id == sbom.IMAGE_ID]
        or [package for package in named if package.kind == "binary"]
    )


def _in_range(package: _Package, query: Query) -> bool:
    version = package.version_info.removeprefix("v").removesuffix("+incompatible").removesuffix("+dirty")
    if package.kind == "image":
        version = split_revision(version)[0]
    if package.kind == "package":
        version = upstream_version(version)
    if not query.versions or not versions.is_version(version):
        return True
    clauses = _CLAUSE.findall(query.versions)
    return all(_may_meet(version, sign, bound, package.kind) for sign, bound in clauses)


def _may_meet(version: str, sign: str, bound: str, kind: PackageKind) -> bool:
    """Return whether a version meets one clause of a range, or may be affected as if it did."""
    if versions.in_range(version, sign + bound):
        return True
    numbers = zip_longest(versions.release_numbers(version), versions.release_numbers(bound), fillvalue=0)
    if any(ours != theirs for ours, theirs in numbers):
        return False
    suffixed = not bound.replace(".", "").isdigit()
    if kind == "package" and suffixed:
        return True  # Debian's revisions are not compared
    # A recipe's range takes a pre-release for its release, but it lacks that release's fixes.
    return sign in ("<", "!=") and versions.is_prerelease(version) and not suffixed


def _project(text: str) -> str:
    """Return a purl or a name in lower case, without a version or Go's mark of a major version."""
    try:
        purl = PackageURL.from_string(text)
        project = f"pkg:{purl.type}/{path_of(purl)}"
    except ValueError:  # a plain name, or text that an earlier release wrote into an SBOM as a purl
        project = unquote(text.partition("@")[0])
    return without_major(project.lower())
