"""Verifies an output folder or a published store."""

from collections.abc import Sequence
from dataclasses import dataclass

from sysextctl.release.index import Image
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.verifying import verify_location
from sysextctl.workspace.workspace import Workspace


@dataclass(frozen=True)
class Verified:
    """Reports one extension that passed."""

    name: str
    signer: str
    """The fingerprint of the key that signed the manifest."""
    files: list[str]
    images: tuple[Image, ...]


def verify(
    location: StrPath,
    settings: Settings | None = None,
    *,
    keyring: StrPath | None = None,
    extensions: Sequence[str] = (),
) -> list[Verified]:
    """Check each extension's signature and every file that it lists, flat copies included.

    It warns of a wanted image that is missing or withdrawn, and of another URL than the project's. Raises
    VerificationError if a check fails, InputError without a keyring, and DownloadError for a URL that cannot
    be read.
    """
    workspace = Workspace.open(settings, project_required=False)
    trusted = Keys(project=workspace.project, keyring=keyring).trusted()
    return [
        Verified(listing.index.name, listing.signer or "", sorted(listing.digests), listing.index.images)
        for listing in verify_location(workspace, location, extensions, trusted)
    ]
