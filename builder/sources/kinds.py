"""Lists the kinds of source, and finds the kind of a recipe's source or of a locked download."""

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.base.urls import redact
from sysextctl.builder.lock import LOCK_FILE, Download
from sysextctl.builder.recipe.model import Source
from sysextctl.builder.recipe.placeholders import placeholder_values
from sysextctl.builder.recipe.request import keys_for
from sysextctl.builder.sources.apt.kind import AptKind
from sysextctl.builder.sources.interface import Downloads, Location, Pinned, SourceKind
from sysextctl.builder.sources.oci import OciKind
from sysextctl.builder.sources.path import PathKind
from sysextctl.builder.sources.url import UrlKind

KINDS: dict[str, SourceKind] = {kind.key: kind for kind in (UrlKind(), PathKind(), OciKind(), AptKind())}


def locate(source: Source, own_version: str, extension_version: str, arch: Arch) -> Location:
    """Return where a source lies, once `require_served` has passed. Raises InputError for a bad address."""
    keys = keys_for(source, extension_version, arch)
    assert keys.kind is not None
    values = placeholder_values(own_version, extension_version, arch)
    address, digest_in_address = KINDS[keys.kind].locate(keys, values)
    digest = keys.sha256 or source.pins.get(own_version, {}).get(arch) or digest_in_address
    return Location(
        kind=keys.kind, architecture=arch, address=address, digest=digest, keys=keys, values=values
    )


def pinned_at(location: Location, locked: Downloads) -> Pinned:
    """Return a recipe's source with those of the locked downloads that are of its kind."""
    return Pinned(
        kind=location.kind,
        architecture=location.architecture,
        address=location.address,
        digest=location.digest,
        downloads=tuple(filter(KINDS[location.kind].owns, locked)),
        apt=location.keys.apt,
        place=location.keys.place,
    )


def pinned_in_lock(download: Download, arch: Arch) -> Pinned:
    """Return a download of the lock as a source, with no recipe. Raises InputError if no kind owns it."""
    for kind in KINDS.values():
        if kind.owns(download):
            return Pinned(kind=kind.key, architecture=arch, address=download.url, downloads=(download,))
    cause = f"'{redact(download.url)}' is not a URL that sysextctl can download"
    raise InputError(cause, place=LOCK_FILE, remedy="remove that entry, and run `sysextctl lock`")


def pinned_origin(download: Download) -> str:
    """Return what two downloads have in common if they are one file, fetched from one place."""
    return next((kind.origin(download) for kind in KINDS.values() if kind.owns(download)), download.url)
