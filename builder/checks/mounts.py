"""Lists what a booted node mounts, by units and by /etc/fstab."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from sysextctl.builder.checks.subject import Node
from sysextctl.builder.checks.units import is_started
from sysextctl.image.systemd.lines import content_lines, text_of

_FSTAB = "/etc/fstab"


class Mount(NamedTuple):
    """Describes one mount that an image or a config asks for."""

    where: str
    place: str
    hides: bool  # what lies below it
    at_boot: bool
    after_merge: bool = False


def mounts_of(node: Node) -> list[Mount]:
    """Return the subject's mounts."""
    return [*_of_units(node), *_of_fstab(node)]


def _of_units(node: Node) -> Iterator[Mount]:
    for name, unit in node.units.items():
        for where, place in unit.all("Mount", "Where")[-1:]:
            if name.endswith(".mount") and where.startswith("/") and "%" not in where:
                automount = node.unit(f"{name.removesuffix('.mount')}.automount")
                yield Mount(
                    posixpath.normpath(where),
                    place,
                    hides=_hides(unit.last("Mount", "What"), where, unit.last("Mount", "Type")),
                    at_boot=is_started(node, unit) or is_started(node, automount),
                    after_merge="systemd-sysext.service" in dict(unit.names("Unit", "After")),
                )


def _of_fstab(node: Node) -> Iterator[Mount]:
    fstab = node.subject.tree.get(_FSTAB) if node.subject.config else None
    for number, line in content_lines(text_of(fstab)) if fstab else ():
        what, where, kind, options, *_ = *line.split(), "", "", ""
        # The root is mounted already, and the generator resolves the links in a mount point.
        if where.startswith("/") and where != "/" and "noauto" not in options.split(","):
            real, place = node.resolve(where).path, f"{_FSTAB}:{number}"
            yield Mount(real, place, hides=_hides(what, where, kind), at_boot=True)


def _hides(what: str, where: str, kind: str) -> bool:
    """Return False for an overlay, and for a folder that is bound onto itself."""
    return kind != "overlay" and posixpath.normpath(what) != posixpath.normpath(where)
