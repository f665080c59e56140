"""Searches the SBOMs of images, in an output folder or a store."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sysextctl.base import limits
from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import InputError, VerificationError
from sysextctl.base.files import read_bytes
from sysextctl.contents import sbom
from sysextctl.contents.sbom_query import PackageMatch, Query, find_in_sbom
from sysextctl.release.index import INDEX_FILE, Image
from sysextctl.release.output import read_output_index


def search_output(out: Path, query: Query) -> list[PackageMatch]:
    """Return the packages that match, in an output folder or in the folder of one extension.

    Raises InputError if nothing was built there, and VerificationError for an image without an intact SBOM.
    """
    folders = [path.parent for path in sorted([*out.glob(INDEX_FILE), *out.glob(f"[!.]*/{INDEX_FILE}")])]
    if not folders:
        raise InputError(
            "holds no built extension", place=out, remedy="run `sysextctl build`, or check --out"
        )
    return [
        match
        for folder in folders
        for image in read_output_index(folder.parent, folder.name).images
        for match in search_image(image, query, partial(_read, folder), folder.joinpath)
    ]


def search_image(
    image: Image, query: Query, read: Callable[[str], bytes | None], place_of: Callable[[str], object]
) -> list[PackageMatch]:
    """Return the packages that match in an image's SBOM, which `read` gives by its file name.

    Raises VerificationError if the image has no intact SBOM.
    """
    remedy = "build the image again; in a store, delete a damaged file and publish the image again"
    listed = next((item for item in image.attachments if item.kind == sbom.KIND), None)
    if not listed:
        raise VerificationError("has no SBOM", place=place_of(image.file), remedy="build it again")
    data, place = read(listed.file) or b"", place_of(listed.file)
    if hash_bytes(data) != listed.sha256:
        cause = f"is missing, or is not the file that {INDEX_FILE} lists"
        raise VerificationError(cause, place=place, remedy=remedy)
    matches = find_in_sbom(data, query, str(place_of(image.file)), place)
    return [replace(match, withdrawn=image.withdrawn) for match in matches]


def _read(folder: Path, name: str) -> bytes | None:
    return read_bytes(folder / name, limits.METADATA_BYTES) if (folder / name).exists() else None
