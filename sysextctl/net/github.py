"""Speaks GitHub's API: it lists releases and their assets' digests, and sends a store's requests."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, unquote, urlsplit
from weakref import WeakKeyDictionary

import msgspec

from sysextctl.base.digest import parse_digest
from sysextctl.base.errors import DownloadError, InputError
from sysextctl.base.progress import Progress
from sysextctl.base.tasks import holding
from sysextctl.base.urls import is_loopback, mirrored, redact
from sysextctl.net.retry import STORE_POLICY, send_with_retries
from sysextctl.net.web import Client, Document

if TYPE_CHECKING:
    import requests

T = TypeVar("T")

PUBLIC_SERVER = "https://github.com"

_PUBLIC_API = "https://api.github.com"
_ENTERPRISE_API = "/api/v3"
_MOST_PAGES = 100
_WRITE_REMEDY = "set GITHUB_TOKEN to a token with `contents: write` on this repository"
_NO_MORE_PAGES = 422  # GitHub lists only the newest 1,000 releases


class Release(msgspec.Struct, frozen=True):
    tag_name: str
    draft: bool = False
    prerelease: bool = False


class ReleaseAsset(msgspec.Struct, frozen=True):
    """Holds what the URL of a release's download says."""

    server: str
    repository: str
    tag: str
    name: str


class _Asset(msgspec.Struct, frozen=True):
    name: str
    digest: str | None = None


class _Assets(msgspec.Struct, frozen=True):
    assets: tuple[_Asset, ...] = ()


# An hour allows 60 requests without a token, so no command asks twice; and GitHub wants them one at a time.
_answers: WeakKeyDictionary[Client, dict[tuple[str, bool], Document]] = WeakKeyDictionary()
_turn = threading.Semaphore()


class RepositoryClient:
    """Calls the API of one repository for a store. It may write, so it keeps no answers."""

    def __init__(self, repository: str, place: str, client: Client, progress: Progress) -> None:
        self.api = f"{api_url()}/repos/{repository}"
        self.place = place
        self._client = client
        self._progress = progress

    def call(
        self, method: str, url: str, *, allow: Sequence[int] = (), **options: Any
    ) -> "requests.Response":
        """Send a request, with retries, and return the answer.

        Raises DownloadError unless it succeeds or its status is allowed, and InputError if the token is
        malformed or would travel over plain http.
        """
        headers = _headers(url, self._client, upload="data" in options) | options.pop("headers", {})

        def send() -> "requests.Response":
            if "data" in options:
                options["data"].seek(0)
            return self._client.send(
                method, url, headers=headers, timeout=STORE_POLICY.read_timeout, **options
            )

        response = send_with_retries(send, self.place, self._progress)
        if response.ok or response.status_code in allow:
            return response
        raise self.refusal(response)

    def refusal(self, response: "requests.Response") -> DownloadError:
        """Return the error for a failed request, with the reasons that GitHub gives."""
        reasons = [response.reason]
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            answer = json.loads(response.content)
            reasons = [answer["message"], *(e.get("message") or e["code"] for e in answer.get("errors", ()))]
        remedies = {401: _WRITE_REMEDY, 403: _WRITE_REMEDY, 404: f"check the name, and {_WRITE_REMEDY}"}
        return DownloadError(
            f"GitHub answered {response.status_code}: {'; '.join(map(str, reasons))}",
            place=self.place,
            remedy=remedies.get(response.status_code, ""),
        )

    def decode(self, response: "requests.Response", kind: type[T]) -> T:
        """Return an answer's JSON as this type. Raises DownloadError if it has another shape."""
        return _decoded(response.content, kind, self.place)

    def pages(self, url: str, kind: type[list[T]]) -> Iterator[T]:
        """Yield the items of every page of a list. Raises DownloadError."""

        def fetch(page: str) -> Document:
            response = self.call("GET", page)
            return Document(response.content, response.headers, response.links.get("next", {}).get("url"))

        return _pages(url, kind, fetch, self.place)

    def read_body(self, response: "requests.Response") -> Iterator[bytes]:
        """Yield the body of an answer to `call(..., stream=True)`. Raises DownloadError."""
        return self._client.read_body(response, response.url)


def releases(repository: str, client: Client, server: str = PUBLIC_SERVER) -> list[Release]:
    """Return a repository's releases, without drafts. Raises DownloadError, or InputError for a bad token."""
    url = f"{_api_of(server)}/repos/{repository}/releases"
    found: list[Release] = []
    try:
        for release in _pages(url, list[Release], lambda page: _ask(page, client), client.shown(url)):
            found.append(release)
    except DownloadError as error:
        if not found or error.status != _NO_MORE_PAGES:
            raise
    return [release for release in found if not release.draft]


def parse_asset_url(url: str) -> ReleaseAsset | None:
    """Return the parts of the URL of a release's download on github.com or `server_url`, else None."""
    servers = "|".join(map(re.escape, (PUBLIC_SERVER, server_url())))
    parts = re.fullmatch(rf"({servers})/([\w.-]+/[\w.-]+)/releases/download/([^?#]+)/([^/?#]+)", url)
    return ReleaseAsset(parts[1], parts[2], unquote(parts[3]), unquote(parts[4])) if parts else None


def asset_digest(url: str, client: Client) -> str | None:
    """Return GitHub's digest of the release asset at this URL, or None if there is none.

    GitHub keeps digests of assets uploaded since June 2025. Raises VerificationError if the API is reached
    over plain http. Other failures, an InputError for a bad token or digest too, are raised as DownloadError.
    """
    if not (wanted := parse_asset_url(url)):
        return None
    assets = _assets_beside(wanted, client)
    try:
        return next((parse_digest(a.digest) for a in assets if a.name == wanted.name and a.digest), None)
    except InputError as error:
        raise DownloadError(error.cause, place=client.shown(_release_url(wanted))) from None


def asset_names(url: str, client: Client) -> list[str]:
    """Return the names of all assets of the release that this URL belongs to.

    Raises VerificationError, and DownloadError in place of an InputError too, as `asset_digest` does.
    """
    wanted = parse_asset_url(url)
    return [asset.name for asset in _assets_beside(wanted, client)] if wanted else []


def _release_url(asset: ReleaseAsset) -> str:
    return f"{_api_of(asset.server)}/repos/{asset.repository}/releases/tags/{quote(asset.tag, safe='')}"


def _assets_beside(asset: ReleaseAsset, client: Client) -> tuple[_Asset, ...]:
    release = _release_url(asset)
    try:
        return _decoded(_ask(release, client, vouching=True).body, _Assets, client.shown(release)).assets
    except InputError as error:
        raise DownloadError(error.cause, place=client.shown(release)) from None
    except DownloadError as error:
        if error.status == 404:
            return ()
        raise


def api_url() -> str:
    """Return the root of the API of the user's own GitHub, which holds stores and issued GITHUB_TOKEN."""
    return _api_of(server_url())


def server_url() -> str:
    """Return the root of the user's own GitHub, which GITHUB_SERVER_URL names. By default github.com."""
    api = os.environ.get("GITHUB_API_URL", "").rstrip("/")
    implied = api.removesuffix(_ENTERPRISE_API) if api.endswith(_ENTERPRISE_API) else PUBLIC_SERVER
    return os.environ.get("GITHUB_SERVER_URL", "").rstrip("/") or implied


def _api_of(server: str) -> str:
    """Return the root of a server's API. GITHUB_API_URL speaks for the user's own server alone."""
    if server.lower() == server_url().lower() and (api := os.environ.get("GITHUB_API_URL")):
        return api.rstrip("/")
    if server == PUBLIC_SERVER or server.endswith(".ghe.com"):
        return server.replace("://", "://api.", 1)
    return server + _ENTERPRISE_API


def _token_variables(url: str) -> tuple[str, ...]:
    """Return the variables that may hold a token for the API at this URL."""
    if url.startswith(f"{api_url()}/"):
        return ("GITHUB_TOKEN", "GH_TOKEN")
    return ("GITHUB_COM_TOKEN",) if url.startswith(f"{_PUBLIC_API}/") else ()


def _headers(url: str, client: Client, *, upload: bool = False) -> dict[str, str]:
    """Return a request's headers. A token goes to its own API and host for uploads, never to a mirror."""
    headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
    real = mirrored(url, client.mirrors)
    variables = _token_variables(f"{api_url()}/" if upload and real == url else real)
    token = next(filter(None, map(os.environ.get, variables)), "").strip()
    if not token:
        return headers
    if not re.fullmatch("[!-~]*", token):
        raise InputError(
            f"{variables[0]} holds white space or a character that no token has", remedy="set it again"
        )
    if not real.lower().startswith("https://") and not is_loopback(real):
        remedy = "use an https URL in GITHUB_API_URL"
        raise InputError("GITHUB_TOKEN is not sent over plain http", place=redact(real), remedy=remedy)
    return headers | {"Authorization": f"Bearer {token}"}


def _pages(url: str, kind: type[list[T]], fetch: Callable[[str], Document], place: str) -> Iterator[T]:
    """Yield the items of every page. Only a link's query is followed, so it cannot lead to another host."""
    query = "per_page=100"
    for _ in range(_MOST_PAGES):
        page = fetch(f"{url}?{query}")
        yield from _decoded(page.body, kind, place)
        if page.next_page is None:
            return
        query = urlsplit(page.next_page).query
    raise DownloadError(f"GitHub's list has over {_MOST_PAGES} pages, which is the limit", place=place)


def _ask(url: str, client: Client, *, vouching: bool = False) -> Document:
    """Fetch a URL of the API, at most once for each client."""
    headers = _headers(url, client)
    with holding(_turn):
        answers = _answers.setdefault(client, {})
        if (url, vouching) not in answers:
            try:
                answers[url, vouching] = client.get(url, headers=headers, vouching=vouching)
            except DownloadError as error:
                error.remedy = _remedy(error.status, url, "Authorization" in headers) or error.remedy
                raise
        return answers[url, vouching]


def _remedy(status: int | None, url: str, with_token: bool) -> str:
    variable = next(iter(_token_variables(url)), "GITHUB_TOKEN, with GITHUB_SERVER_URL set to this server")
    if status == 401 and with_token:
        return (
            f"GitHub refused the token: renew {' or '.join(_token_variables(url)) or variable}, or unset it"
        )
    if status in (401, 403, 429) and not with_token:
        return f"set {variable}: without a token, GitHub allows one address 60 requests an hour at most"
    if status == 403:
        return "wait for the rate limit to end, or check what the token may read"
    if status == 404:
        return f"check the repository's name and the `host` in `versions`; a private one needs {variable}"
    return ""


def _decoded(body: bytes, kind: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        cause = f"is not an answer of GitHub's API: {error}"
        remedy = "check GITHUB_API_URL; is a proxy or a login page in the way?"
        raise DownloadError(cause, place=place, remedy=remedy) from None
