"""Says what a Debian package is, from its control file: its names, its versions and its distribution."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from packageurl import PackageURL

from sysextctl.contents.purls import parse_purl
from sysextctl.release.index import Component

_NAME = r"[A-Za-z0-9][A-Za-z0-9+._-]*"
_VERSION = r"[0-9][A-Za-z0-9.+~:-]*"
_CODENAMES = {
    "buster": "10",
    "bullseye": "11",
    "bookworm": "12",
    "trixie": "13",
    "forky": "14",
    "duke": "15",
    "focal": "20.04",
    "jammy": "22.04",
    "noble": "24.04",
}


@dataclass(frozen=True, order=True)
class Distribution:
    """Names a release of a distribution, such as debian 13."""

    vendor: str
    release: str  # empty if unknown


@dataclass(frozen=True, kw_only=True)
class DebianPackage:
    """Describes a binary package, and the source package under which its advisories are filed."""

    name: str
    version: str
    source: str
    source_version: str
    distribution: Distribution

    @property
    def source_purl(self) -> str:
        vendor, release = self.distribution.vendor, self.distribution.release
        qualifiers = {"distro": f"{vendor}-{release}"} if release else {}
        return str(PackageURL("deb", vendor, self.source, self.source_version, qualifiers))


def debian_packages(components: Sequence[Component], controls: Mapping[str, str]) -> dict[str, DebianPackage]:
    """Return the packages whose control files are sound. Both they and `controls` go by component name.

    Only updates have their release in their version, so a package takes the one that the others agree on.
    """
    packages = {}
    for component in components:
        if package := _parse(controls.get(component.name, ""), parse_purl(component.purl)):
            packages[component.name] = package
    known = {package.distribution for package in packages.values() if package.distribution.release}
    if len(known) == 1:
        (shared,) = known
        for name, package in packages.items():
            if package.distribution.vendor == shared.vendor:
                packages[name] = replace(package, distribution=shared)
    return packages


def package_purl(
    name: str, version: str, architecture: str, *, codename: str | None, stated: str | None, is_first: bool
) -> str | None:
    """Return the purl of one package of an `apt` source, whose `codename` is known if it is Debian's.

    A `stated` purl of the type deb gives all packages its distribution. Any other is the first package's.
    """
    purl = parse_purl(stated)
    if stated and (not purl or purl.type != "deb"):
        if is_first or not codename:
            return stated if is_first else str(PackageURL("generic", None, name))
        purl = None
    if not purl and not codename:
        return None
    qualifiers = {"distro": f"debian-{_CODENAMES.get(codename, codename)}"} if codename else {}
    qualifiers |= purl.qualifiers if purl and isinstance(purl.qualifiers, dict) else {}
    vendor = purl.namespace if purl else "debian"
    return str(PackageURL("deb", vendor, name, version, qualifiers | {"arch": architecture}))


def upstream_version(version: str) -> str:
    """Return upstream's part of a Debian version: `10.0.2` for `1:10.0.2+ds-1`, and `2-rc1` for `2~rc1-1`."""
    upstream = re.sub(r"^[0-9]+:|-[^-]*$", "", version).rpartition("really")[2]
    return re.sub(r"\+.*|[~.](ds|dfsg|deb|bpo).*", "", upstream).replace("~", "-") or version


def _parse(control: str, purl: PackageURL | None) -> DebianPackage | None:
    def field(key: str, value: str) -> re.Match[str] | None:
        return re.search(rf"^{key}:[ \t]*{value}[ \t\r]*$", control, re.MULTILINE | re.IGNORECASE)

    name, version = field("Package", f"({_NAME})"), field("Version", f"({_VERSION})")
    if not name or not version:
        return None
    source = field("Source", rf"({_NAME})(?: *\(({_VERSION})\))?")
    return DebianPackage(
        name=name[1],
        version=version[1],
        source=source[1] if source else name[1],
        source_version=(source and source[2]) or version[1],
        distribution=_distribution(version[1], purl),
    )


def _distribution(version: str, purl: PackageURL | None) -> Distribution:
    """Return what the recipe's purl states, or else what a version such as `1.2-3+deb13u1` shows."""
    vendor, release = "ubuntu" if "ubuntu" in version else "debian", ""
    if purl and purl.type == "deb":
        vendor = purl.namespace or vendor
        distro = purl.qualifiers.get("distro", "") if isinstance(purl.qualifiers, dict) else ""
        release = distro.lower().removeprefix(f"{vendor}-")
        release = _CODENAMES.get(release, release)
    if re.fullmatch(r"[0-9]+(\.[0-9]+)*", release):
        return Distribution(vendor, release)
    marks = re.findall(r"[+~](?:deb|bpo)([0-9]{1,2})[u+]", version) if vendor == "debian" else []
    return Distribution(vendor, marks[-1] if marks else "")
