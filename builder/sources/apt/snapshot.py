"""Fetches what a signed index lists. Debian's files lie in its snapshot service, where they never vanish."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from sysextctl.base.errors import DownloadError
from sysextctl.base.progress import Advance
from sysextctl.builder.lock import Download
from sysextctl.builder.sources.cache import Blob, Cache

SNAPSHOTS = "https://snapshot.debian.org/archive"

_IN_SNAPSHOT = re.compile(rf"{re.escape(SNAPSHOTS)}/(debian|debian-security)/[0-9]{{8}}T[0-9]{{6}}Z/(.+)")


def snapshot_url(archive: str, time: datetime) -> str:
    """Return the URL of an archive as it was at a time in UTC."""
    return f"{SNAPSHOTS}/{archive}/{time:%Y%m%dT%H%M%SZ}/"


def is_snapshot(download: Download) -> bool:
    """Return whether a package is from Debian's own archive."""
    return _IN_SNAPSHOT.fullmatch(download.url) is not None


def fetch_package(download: Download, cache: Cache, spare: Path) -> Blob:
    """Return a locked package: from the cache, else from the Debian mirror, else from its URL.

    Raises DownloadError, or VerificationError if any of them gives other bytes.
    """
    found = _IN_SNAPSHOT.fullmatch(download.url)
    if not (found and cache.debian_mirror) or cache.client.offline:
        return fetch_listed(download, cache, spare)
    nearer = f"{cache.debian_mirror.rstrip('/')}/{found[1]}/{found[2]}"
    try:
        return fetch_listed(replace(download, url=nearer), cache, spare)
    except DownloadError as first:  # a mirror drops a package once it is superseded
        try:
            return fetch_listed(download, cache, spare)
        except DownloadError as error:
            error.cause += f"\n  the mirror was asked first: {first.place}: {first.cause}"
            raise


def fetch_listed(download: Download, cache: Cache, spare: Path) -> Blob:
    """Return any copy of a file whose digest is signed. Raises DownloadError or VerificationError."""

    def stream(start: int, advance: Advance) -> Iterator[bytes]:
        return cache.client.stream(download.url, start=start, advance=advance)

    return cache.fetch(download, spare=spare, stream=stream)
