"""Decides which kind of store a destination names."""

import re
from pathlib import Path
from urllib.parse import unquote

from sysextctl.base import urls
from sysextctl.base.errors import InputError, ToolError
from sysextctl.base.progress import Progress
from sysextctl.base.tasks import outside_workers
from sysextctl.net.web import Client
from sysextctl.publish.stores.folder import FolderTarget
from sysextctl.publish.stores.github import GitHubTarget
from sysextctl.publish.stores.registry import RegistryTarget
from sysextctl.publish.stores.target import Target

_FORMS = "write a folder, s3://BUCKET/PREFIX, github://OWNER/REPOSITORY or oci://REGISTRY/PREFIX"


def open_target(
    destination: str, client: Client, progress: Progress, *, writing: bool, ca_file: Path | None = None
) -> Target:
    """Open the store at a destination.

    Raises InputError if it names no known kind, and ToolError if that kind's library is missing.
    """
    if not destination.strip():
        raise InputError("the destination is empty", remedy=_FORMS)
    if folder := folder_in(destination):
        return FolderTarget(folder)
    match _scheme(destination):
        case "s3://":
            return _open_s3(destination, ca_file, progress)
        case "github://":
            return GitHubTarget(destination, client, progress)
        case "oci://":
            return RegistryTarget(destination, client, progress, writing=writing)
    raise InputError(f"cannot publish to '{urls.redact(destination)}'", remedy=_FORMS)


def folder_in(destination: str) -> Path | None:
    """Return the folder that a destination names, or None if it names something else."""
    if _scheme(destination) == "file://" and destination[7:8] == "/":
        return Path(unquote(destination[7:]))
    return None if _scheme(destination) else Path(destination)


def _scheme(destination: str) -> str:
    # Also catches a colon with too few slashes, and rsync's HOST:PATH, which would make a local folder.
    found = re.match(r"[^/]+?:(//)?", destination)
    return found[0].lower() if found else ""


@outside_workers
def _open_s3(destination: str, ca_file: Path | None, progress: Progress) -> Target:
    """Load boto3, which is slow and optional, and make its client, which loads more."""
    try:
        from sysextctl.publish.stores.s3 import S3Target
    except ImportError:
        raise ToolError("s3:// needs boto3", remedy="pip install boto3, or sysextctl's `s3` extra") from None
    return S3Target(destination, ca_file, progress)
