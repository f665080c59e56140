"""Holds the rules by which an index grows: a name keeps its bytes, and only pruning takes an image out."""

from msgspec.structs import replace

from sysextctl.base.errors import VerificationError
from sysextctl.release.index import Index


def united(older: Index, newer: Index, place: str) -> Index:
    """Return an index with all that either signed index says. What one withdrew or pruned stays so.

    Raises VerificationError if they give one file different bytes.
    """
    if older is newer:
        return newer
    if older.serial > newer.serial > 0:
        older, newer = newer, older
    images = {image.file: image for image in newer.images}
    for image in older.images:
        other = images.setdefault(image.file, image)
        if other.sha256 != image.sha256:
            raise VerificationError(
                f"the index and the journal give {image.file} different bytes, so it was replaced in place",
                place=place,
                remedy="restore the published image; or delete the .journal files, to accept the change",
            )
        later_keys = other.later_keys or image.later_keys
        images[image.file] = replace(other.with_withdrawal_of(image), later_keys=later_keys)
    newer = replace(
        newer, serial=max(older.serial, newer.serial), later_keys=newer.later_keys or older.later_keys
    )
    return newer.with_images(images.values()).with_pruned(older.pruned).with_handovers(older.handovers)


def with_bytes_of(shown: Index, decided: Index) -> Index:
    """Return `decided` with the record from `shown` of each image that was replaced in place."""
    earlier = {image.file: image for image in decided.images}
    return decided.with_images(
        image.with_withdrawal_of(earlier[image.file])
        for image in shown.images
        if image.file in earlier and earlier[image.file].sha256 != image.sha256
    )
