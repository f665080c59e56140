"""Chooses where an upgrade test starts and ends, and runs the update between them."""

from dataclasses import replace

from sysextctl.base import versions
from sysextctl.node.parts.updates import UPDATE_UNIT
from sysextctl.node.plan import Choice
from sysextctl.release.index import Image, Index, image_order
from sysextctl.vm.guest import Guest
from sysextctl.vm.health import journal
from sysextctl.vm.probes import CheckError, with_last_lines


def upgrade_path(choice: Choice, old: Index | None) -> tuple[Choice, Choice]:
    """Return where a node starts, and where an update takes it: the same, if `old` has nothing earlier."""
    offered = [image for image in choice.index.images if image.offered and _same_stream(image, choice.image)]
    target = max(offered, key=image_order, default=choice.image)
    earlier = [
        image
        for image in (old.images if old else ())
        if _same_stream(image, target) and not image.is_prerelease
        if image_order(image) < image_order(target)
    ]
    return _with_image(choice, max(earlier, key=image_order, default=target)), _with_image(choice, target)


def run_update(guest: Guest, timeout: float) -> None:
    """Start the update service, as the node's timer does. Raises CheckError if it fails."""
    if guest.run(["systemctl", "start", UPDATE_UNIT], timeout=timeout).status:
        raise CheckError(with_last_lines(f"{UPDATE_UNIT} failed", journal(guest, UPDATE_UNIT)))


def _same_stream(one: Image, other: Image) -> bool:
    return one.architecture == other.architecture and _stream(one.version) == _stream(other.version)


def _stream(version: str) -> str:
    """Return what a version shares with its updates. One such as 1.4 has no patches, only revisions."""
    return versions.minor_of(version) if len(versions.release_numbers(version)) > 2 else f"={version}"


def _with_image(choice: Choice, image: Image) -> Choice:
    return replace(choice, version=image.version, images={image.architecture: image})
