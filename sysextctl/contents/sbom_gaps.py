"""Finds what an SBOM will have to leave out, so that a build can warn that scans of it are incomplete."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sysextctl.contents.debian import debian_packages
from sysextctl.contents.licences import spdx_expression
from sysextctl.contents.purls import parse_purl
from sysextctl.release.index import Component


@dataclass(frozen=True)
class Gap:
    """Says what an SBOM lacks, and which key of the recipe would supply it."""

    keys: tuple[str, ...]  # the way to it, from the top of the recipe
    cause: str
    remedy: str


def find_gaps(
    components: Sequence[Component], license: str | None, controls: Mapping[str, str]
) -> Iterator[Gap]:
    """Yield the gaps of the SBOM of an image with these components."""
    yield from _licence_gaps(license, ("license",))
    for component in components:
        keys = ("sources", component.name)
        if component.license != license:  # else it is the recipe's
            yield from _licence_gaps(component.license, (*keys, "license"))
        if component.purl and not parse_purl(component.purl):
            yield Gap(
                (*keys, "purl"),
                f"{component.purl!r} is not a package URL, so scanners will not find {component.name} by it",
                "write one like pkg:golang/github.com/OWNER/NAME, with no version or placeholder",
            )
    yield from _debian_gaps(components, controls)


def _licence_gaps(text: str | None, keys: tuple[str, ...]) -> Iterator[Gap]:
    if text and not spdx_expression(text):
        yield Gap(
            keys,
            f"{text!r} is not an SPDX licence expression, so the SBOM declares no licence",
            "write one like Apache-2.0 or 'MIT OR GPL-2.0-only', or LicenseRef-NAME for your own",
        )


def _debian_gaps(components: Sequence[Component], controls: Mapping[str, str]) -> Iterator[Gap]:
    packages = debian_packages(components, controls)
    for component in components:
        package, purl = packages.get(component.name), parse_purl(component.purl)
        if component.name not in controls or (purl and purl.type != "deb"):
            continue  # the recipe says that it is no distribution's package
        if not package:
            yield Gap(
                ("sources", component.name),
                f"the Debian package {component.name} has no control file that gives its name and version, "
                "so scanners will not find it",
                f"use a sound package, or give the source `purl: pkg:generic/{component.name}`",
            )
        elif not package.distribution.release:
            yield Gap(
                ("sources", component.name),
                f"{package.name} {package.version} does not say which distribution it is from, "
                "and scanners need that to find its advisories",
                f"give the source a purl like pkg:deb/debian/{package.name}?distro=debian-13, "
                f"or pkg:generic/{package.name} if it is from none",
            )
    known = sorted({package.distribution for package in packages.values() if package.distribution.release})
    if len(known) > 1:
        names = " and ".join(f"{each.vendor} {each.release}" for each in known)
        yield Gap(
            ("sources",),
            f"the packages are from {names}, and trivy holds them all against the advisories of one",
            "take them from one release",
        )
