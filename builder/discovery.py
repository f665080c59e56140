"""Asking upstream which versions exist."""

import os
import re

import msgspec

from sysextctl import versions
from sysextctl.builder.placeholders import fill_url
from sysextctl.builder.recipe import Discovery
from sysextctl.errors import DownloadError
from sysextctl.urls import mirrored, redact
from sysextctl.web import Client

_MOST_PAGES = 50


class _Release(msgspec.Struct, frozen=True):
    tag_name: str
    draft: bool = False
    prerelease: bool = False


def discover(where: Discovery, client: Client, series: str = "") -> list[str]:
    """Upstream's releases, oldest first. `series` lets it ask for one minor, where upstream works so."""
    if where.github:
        return _versions_in(_github_tags(where.github, client), where.tag_prefix)
    by_minor = where.minor_text if "." in series else None
    url = fill_url(by_minor or where.text or "", {"minor": series}, where.place)
    return versions_at(url, client, where.tag_prefix)


def versions_at(url: str, client: Client, tag_prefix: str = "") -> list[str]:
    """The versions in a text file, oldest first."""
    found = _versions_in(client.get(url).body.decode("utf-8-sig", errors="replace").splitlines(), tag_prefix)
    if not found:
        raise DownloadError(
            "names no version", place=redact(url), remedy="is a proxy or a login page in the way?"
        )
    return found


def _versions_in(tags: list[str], prefix: str) -> list[str]:
    ours = (re.sub("^v", "", tag.strip().removeprefix(prefix)) for tag in tags if tag.startswith(prefix))
    return sorted(set(filter(versions.is_version, ours)), key=versions.sort_key)


def _github_tags(repository: str, client: Client) -> list[str]:
    api = os.environ.get("GITHUB_API_URL", "https://api.github.com").rstrip("/")
    token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
    url: str | None = f"{api}/repos/{repository}/releases?per_page=100"
    tags: list[str] = []
    for _ in range(_MOST_PAGES):
        if url is None:
            break
        headers = {"Accept": "application/vnd.github+json"}
        if token and mirrored(url, client.mirrors).startswith(f"{api}/"):
            headers["Authorization"] = f"Bearer {token.strip()}"
        page = client.get(url, headers=headers)
        try:
            releases = msgspec.json.decode(page.body, type=list[_Release])
        except msgspec.MsgspecError as error:
            raise DownloadError(f"is not a list of releases: {error}", place=redact(url)) from None
        tags += [release.tag_name for release in releases if not release.draft and not release.prerelease]
        url = page.next_page
    return tags
