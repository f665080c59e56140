"""Asks upstream which versions exist."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sysextctl.base import versions
from sysextctl.base.errors import DownloadError
from sysextctl.base.tasks import outside_workers
from sysextctl.builder.recipe.model import Discovery, Recipe, Source, Variant
from sysextctl.builder.recipe.placeholders import fill_image, fill_url
from sysextctl.net import github
from sysextctl.net.oci.reference import Reference
from sysextctl.net.web import Client

if TYPE_CHECKING:
    from sysextctl.net.oci.registry import Repository

_MOST_PAGES = 200


def offered(recipe: Recipe, client: Client, series: str = "") -> dict[str, bool]:
    """Return every version, oldest first, and whether it is a pre-release. Raises DownloadError.

    `series` lets it ask for one minor, where upstream lists its versions that way.
    """
    where = recipe.versions
    assert where is not None
    flagged: list[str] = []
    if where.github:
        releases = github.releases(where.github, client, _github_server(where, recipe))
        found = _versions_in((release.tag_name for release in releases), where)
        flagged = _versions_in((r.tag_name for r in releases if r.prerelease), where)
    elif where.oci:
        tags = _repository(client, fill_image(where.oci, {}, where.place.at("oci"))).tags()
        found = _without_moving_tags(_versions_in(tags, where), where.hyphens)
    elif where.page:
        found = _versions_on_pages(where, client)
    else:
        by_minor = where.minor_text if "." in series else None
        url = fill_url(by_minor or where.text or "", {"minor": series}, where.place)
        found = versions_at(url, client, where)
    found.sort(key=lambda version: versions.sort_key(version, where.hyphens))
    return {
        version: version in flagged or versions.is_prerelease(version, where.hyphens) for version in found
    }


def hyphens_remedy(recipe: Recipe, found: Iterable[str], series: str | None) -> str | None:
    """Return the advice to set `hyphens`, if a series has only pre-releases and that would change it."""
    within = [version for version in found if versions.in_range(version, series or None)]
    if not versions.newest(within, "", recipe.hyphens) and (newest := versions.newest(within, "", "release")):
        return f"if {newest} is a release, add `hyphens: release` under `versions:` in the recipe"
    return None


def versions_at(url: str, client: Client, where: Discovery | None = None) -> list[str]:
    """Return the versions in a text file, oldest first. Raises DownloadError if it names none."""
    found = _versions_in(_text_at(url, client).splitlines(), where)
    if not found:
        remedy = "is a proxy or a login page in the way?"
        raise DownloadError("the server's answer names no version", place=client.shown(url), remedy=remedy)
    return found


def _versions_on_pages(where: Discovery, client: Client) -> list[str]:
    """Return what the pattern finds on all pages. Raises DownloadError for none, or if they never end."""
    url = first = fill_url(where.page or "", {}, where.place.at("page"))
    pages, found = where.next_page, []
    read: set[str] = set()
    while url not in read:
        if len(read) == _MOST_PAGES:
            cause = f"the list of versions has more pages than the limit of {_MOST_PAGES}"
            raise DownloadError(cause, place=client.shown(first), remedy="ask for larger pages")
        read.add(url)
        text = _text_at(url, client)
        found += re.findall(where.pattern or "", text)
        if pages and (cursors := re.findall(pages.cursor, text)):
            url = fill_url(pages.url, {"cursor": cursors[-1]}, pages.place.at("url"))
    if listed := _versions_in(found, None):
        return listed
    remedy = f"check the `pattern` at {where.place.at('pattern')}; or is a login page in the way?"
    raise DownloadError("the pattern finds no version here", place=client.shown(first), remedy=remedy)


def _text_at(url: str, client: Client) -> str:
    return client.get(url).body.decode("utf-8-sig", errors="replace")


def _github_server(where: Discovery, recipe: Recipe) -> str:
    """Return the `host`, else the user's own server if the recipe downloads from there, else github.com."""
    if host := (where.host or "").lower().rstrip("/"):
        return host if "://" in host else f"https://{host}"
    at_home = f"{github.server_url()}/{where.github}/".lower()
    for source in recipe.sources.values():
        layers: list[Source | Variant] = [source, *source.variants]
        for layer in layers:
            if any((keys.url or "").lower().startswith(at_home) for keys in (layer, *layer.arch.values())):
                return github.server_url()
    return github.PUBLIC_SERVER


@outside_workers
def _repository(client: Client, reference: Reference) -> "Repository":
    """Load the registry client, which every command would otherwise wait for."""
    from sysextctl.net.oci.registry import Repository

    return Repository(client, reference)


def _versions_in(tags: Iterable[str], where: Discovery | None) -> list[str]:
    """Return the versions that tags or lines stand for, as the recipe's pattern or prefix reads them."""
    pattern = (where and where.pattern) or re.escape(where.tag_prefix if where else "") + "(.*)"
    ours = (found[1] or "" for tag in tags if (found := re.fullmatch(pattern, tag.strip())))
    bare = (re.sub("^[vV]", "", tag) for tag in ours)
    return sorted(set(filter(versions.is_version, bare)), key=versions.sort_key)


def _without_moving_tags(found: list[str], hyphens: versions.Hyphens) -> list[str]:
    """Drop the tags that are no releases: beside 1.2.3, 1 and 1.2 move, and 20260801 is a date."""
    exact = [version for version in found if not versions.is_prerelease(version, hyphens)]
    depth = min(3, max((len(versions.release_numbers(version)) for version in exact), default=1))
    return [version for version in found if len(versions.release_numbers(version)) >= depth]
