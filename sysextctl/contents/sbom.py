"""Writes an image's bill of materials, as SPDX 2.3 JSON.

The image CONTAINS its components, each component its Go binaries, and each binary has a STATIC_LINK to its
modules. Binaries are packages and not files, because SPDX demands a SHA-1 of every file.

A component has the name that its recipe gives it. trivy and grype look packages up by name, so a component
also holds a package with the name that advisories use: its Go module, or its Debian source package.
"""

import functools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace
from packageurl import PackageURL

from sysextctl.base.about import VERSION
from sysextctl.base.digest import hash_bytes, split_digest
from sysextctl.base.text import printable
from sysextctl.contents.debian import DebianPackage, Distribution, debian_packages, upstream_version
from sysextctl.contents.go_modules import is_untagged, own_modules
from sysextctl.contents.licences import CUSTOM_ID, spdx_expression
from sysextctl.contents.purls import parse_purl, path_of, with_version
from sysextctl.image.gobuild import GoBuild, Module, read_go_build
from sysextctl.image.tree import Entry, Tree
from sysextctl.release.index import Component, Image

KIND = "sbom"
IMAGE_ID = "SPDXRef-Image"
COMPONENT_ID, BINARY_ID, MODULE_ID = "SPDXRef-Component-", "SPDXRef-Binary-", "SPDXRef-Module-"
DEBIAN_ID = "SPDXRef-Debian-"
_SYSTEM_ID = "SPDXRef-OperatingSystem-"  # trivy knows the distribution by this prefix

_NO_ASSERTION = "NOASSERTION"
_CREATED = "1970-01-01T00:00:00Z"  # the time of every file in the image, and the same on every build

_Json = dict[str, Any]
_Related = tuple[str, str, _Json]  # the id of a package, a relationship, and the package that it leads to
Contents = tuple[_Related, ...]


def file_name(image: Image) -> str:
    """Return the name of the SBOM that lies beside an image."""
    return f"{image.file.removesuffix('.raw')}.spdx.json"


def list_contents(tree: Tree, components: Sequence[Component], controls: Mapping[str, str]) -> Contents:
    """Return all the packages of an SBOM but the image's own, which needs the image's digest.

    `controls` has the control file of each component that is a Debian package, by the component's name.
    """
    return tuple(_contents(tree, components, debian_packages(components, controls)))


def encode_sbom(
    image: Image, contents: Contents, *, summary: str, license: str | None, homepage: str | None
) -> bytes:
    """Return the SBOM of an image. The same image always gets the same bytes."""
    top = _package(IMAGE_ID, image.name, image.label, "ARCHIVE", f"sha256:{image.sha256}")
    top |= {"packageFileName": image.file, "summary": summary, **_licence(license)}
    top |= {"homepage": homepage} if homepage else {}
    top |= _purl(str(PackageURL("generic", None, image.name, image.label, {"arch": image.architecture})))
    packages = {IMAGE_ID: top}
    links = [("SPDXRef-DOCUMENT", "DESCRIBES", IMAGE_ID)]
    for parent, relation, package in contents:
        packages[package["SPDXID"]] = package
        links.append((parent, relation, package["SPDXID"]))
    document: _Json = {
        "spdxVersion": "SPDX-2.3",
        "dataLicense": "CC0-1.0",
        "SPDXID": "SPDXRef-DOCUMENT",
        "name": image.file,
        "creationInfo": {"created": _CREATED, "creators": [f"Tool: sysextctl-{VERSION}"]},
        "packages": list(packages.values()),
        "relationships": [
            {"spdxElementId": parent, "relationshipType": relation, "relatedSpdxElement": child}
            for parent, relation, child in dict.fromkeys(links)
        ],
    }
    declared = " ".join(package.get("licenseDeclared", "") for package in packages.values())
    if custom := sorted(set(CUSTOM_ID.findall(declared))):
        text = "The recipe names this licence and does not give its text."
        document["hasExtractedLicensingInfos"] = [
            {"licenseId": name, "extractedText": text} for name in custom
        ]
    # A namespace must be unique to the document, and need not resolve.
    unique = hash_bytes(msgspec.json.encode(document))
    document["documentNamespace"] = f"https://spdx.org/spdxdocs/{quote(image.file)}-{unique}"
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def _contents(
    tree: Tree, components: Sequence[Component], debs: Mapping[str, DebianPackage]
) -> Iterator[_Related]:
    binaries: dict[str, list[tuple[Entry, GoBuild]]] = {}
    for entry in tree.files():
        if build := read_go_build(entry):
            binaries.setdefault(entry.source, []).append((entry, build))
    held: list[_Related] = []
    for component in components:
        holder = _id(COMPONENT_ID, component.name)
        if deb := debs.get(component.name):
            component = _as_upstream(component, deb)
            held += _debian(holder, deb)
        programs = binaries.pop(component.name, [])
        own = own_modules(component, [build for _, build in programs])
        yield IMAGE_ID, "CONTAINS", _component(component, own)
        held += ((holder, "CONTAINS", _module(module)) for module in own)
        held += _binaries(holder, programs, own)
    yield from held
    for programs in binaries.values():  # from the recipe's own files
        yield from _binaries(IMAGE_ID, programs, ())
    # trivy takes one distribution for the whole document, and any of them if there are several.
    if known := [deb.distribution for deb in debs.values() if deb.distribution.release]:
        yield IMAGE_ID, "OTHER", _system(known[0])


def _binaries(
    holder: str, programs: Sequence[tuple[Entry, GoBuild]], own: Sequence[Module]
) -> Iterator[_Related]:
    released = {module.path: module for module in own}

    def true(module: Module) -> Module:
        return released.get(module.path, module) if is_untagged(module.version) else module

    for entry, build in programs:
        path, version = printable(entry.path), true(build.main).version if build.main else ""
        binary = _package(
            _id(BINARY_ID, path), posixpath.basename(path), version, "APPLICATION", f"sha256:{entry.sha256}"
        )
        yield holder, "CONTAINS", binary | {"packageFileName": f".{path}"}
        for module in build.modules():
            yield binary["SPDXID"], "STATIC_LINK", _module(true(module))


def _as_upstream(component: Component, deb: DebianPackage) -> Component:
    """Return a component in the version that a Debian package holds, and leave `pkg:deb` to that package."""
    purl = parse_purl(component.purl)
    kept = None if purl and purl.type == "deb" else component.purl
    return replace(component, version=upstream_version(deb.version), purl=kept)


def _debian(holder: str, deb: DebianPackage) -> Iterator[_Related]:
    """Yield a binary package and its source. Only the source has a purl, so an advisory is reported once."""
    purl = deb.source_purl
    source = _package(_id(DEBIAN_ID, purl), deb.source, deb.source_version, "LIBRARY") | _purl(purl)
    yield holder, "CONTAINS", source
    if (deb.name, deb.version) != (deb.source, deb.source_version):
        binary = _package(_id(DEBIAN_ID, f"{deb.name}_{deb.version}"), deb.name, deb.version, "INSTALL")
        yield holder, "CONTAINS", binary
        # Not the inverse: grype drops a package that another is GENERATED_FROM.
        yield source["SPDXID"], "GENERATES", binary


def _system(distribution: Distribution) -> _Json:
    vendor = distribution.vendor
    system = _package(_id(_SYSTEM_ID, vendor), vendor, distribution.release, "OPERATING_SYSTEM")
    return system | {"comment": "The distribution that the packages come from. The image does not hold it."}


def _component(component: Component, own: Sequence[Module]) -> _Json:
    identifier = _id(COMPONENT_ID, component.name)
    component = replace(component, name=posixpath.basename(component.name))  # a package is SOURCE/PACKAGE
    package = _package(identifier, component.name, component.version, "APPLICATION", component.digest)
    package |= {"downloadLocation": component.url} if component.url else {}
    return package | _licence(component.license) | _component_purl(component, own)


def _component_purl(component: Component, own: Sequence[Module]) -> _Json:
    """Return the recipe's purl with a version. Text that is no purl becomes a comment on a generic one."""
    generic = _purl(str(PackageURL("generic", None, component.name, component.version)))
    if not component.purl:
        return generic
    written, purl = component.purl.strip(), parse_purl(component.purl)
    if not purl:
        return generic | {"comment": f"The recipe's purl is not a package URL: {written}"}
    if purl.type == "golang" and own[0].path != path_of(purl):
        return _purl(_module_purl(own[0]))
    return _purl(with_version(written, component.version))


@functools.cache  # the images of a build share most of their modules
def _module(module: Module) -> _Json:
    identifier = _id(MODULE_ID, f"{module.path}@{module.version}")
    return _package(identifier, module.path, module.version, "LIBRARY") | _purl(_module_purl(module))


def _module_purl(module: Module) -> str:
    namespace, _, name = module.path.rpartition("/")
    try:
        return str(PackageURL("golang", namespace, name, module.version))
    except (ValueError, TypeError):  # the build info is damaged, and names no module
        return ""


def _package(identifier: str, name: str, version: str, purpose: str, digest: str = "") -> _Json:
    package: _Json = {"SPDXID": identifier, "name": name} | ({"versionInfo": version} if version else {})
    package |= {"downloadLocation": _NO_ASSERTION, "filesAnalyzed": False, "primaryPackagePurpose": purpose}
    if digest:
        algorithm, digits = split_digest(digest)
        package["checksums"] = [{"algorithm": algorithm.upper(), "checksumValue": digits}]
    return package


def _purl(purl: str) -> _Json:
    if not purl:
        return {}
    return {
        "externalRefs": [
            {"referenceCategory": "PACKAGE-MANAGER", "referenceType": "purl", "referenceLocator": purl}
        ]
    }


def _licence(text: str | None) -> _Json:
    if text and (expression := spdx_expression(text)):
        return {"licenseDeclared": expression}
    return {"licenseDeclared": _NO_ASSERTION} | ({"licenseComments": text} if text else {})


def _id(prefix: str, name: str) -> str:
    """Return an SPDX id. Ids allow few characters, so a hash keeps apart names that differ in the others."""
    return f"{prefix}{re.sub('[^A-Za-z0-9.]+', '-', name).strip('-')}-{hash_bytes(name.encode())[:8]}"
