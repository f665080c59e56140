"""Keeps a store in GitHub Releases: one release for each extension, tagged with its name.

GitHub then serves .../releases/download/NAME/FILE, which is the layout that nodes expect. An asset cannot be
overwritten, and a broken upload holds on to its name. So each is uploaded under a name of its own and then
renamed, which fails if the name is taken.
"""

import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec

from sysextctl.base import limits, urls
from sysextctl.base.digest import split_digest
from sysextctl.base.errors import DownloadError, InputError
from sysextctl.base.progress import Advance, Progress
from sysextctl.net import retry
from sysextctl.net.github import RepositoryClient, server_url
from sysextctl.net.web import Client
from sysextctl.publish.stores.github_releases import Releases
from sysextctl.publish.stores.target import (
    ABANDONED_SECONDS,
    StoreFolder,
    Target,
    Upload,
)
from sysextctl.release.gate import PublishError
from sysextctl.release.index import Index
from sysextctl.release.journal_entry import ENTRY_NAME
from sysextctl.release.manifest import SIGNATURE_COPY

if TYPE_CHECKING:
    import requests


SCHEME = "github://"
FLAT_TAG = "latest"  # where the bakery's oldest URLs point

MOST_ASSETS = 1000  # GitHub's limit for one release
RESERVE = 50  # for the journal, drafts, the signed files and their next versions; no image may use it
WARNING_LEVEL = 800

_STAGED = "_part-"


class _Asset(msgspec.Struct, frozen=True):
    id: int
    name: str
    state: str
    size: int
    created_at: datetime
    digest: str | None = None


class GitHubTarget(Target):
    def __init__(self, location: str, client: Client, progress: Progress) -> None:
        repository = location[len(SCHEME) :].rstrip("/").removesuffix(".git")
        if not re.fullmatch(r"[A-Za-z0-9_-]+/[A-Za-z0-9._-]*[A-Za-z0-9_-]", repository):
            cause = f"'{urls.redact(location)}' names no repository"
            raise InputError(cause, remedy="write github://OWNER/REPOSITORY")
        self.address = SCHEME + repository.lower()
        self.url = f"{server_url()}/{repository}/releases/download"
        self._github = RepositoryClient(repository, SCHEME + repository, client, progress)
        self._releases = Releases(self._github, progress)
        self._progress = progress

    def folder(self, extension: str) -> StoreFolder:
        """Return the release that is tagged with the extension's name."""
        return _ReleaseFolder(self._github, self._releases, extension, self._progress)

    def flat_folder(self) -> StoreFolder:
        """Return the release that is tagged `latest`."""
        return _ReleaseFolder(self._github, self._releases, FLAT_TAG, self._progress)

    def folder_names(self) -> list[str]:
        """Return the tags of all other releases than `latest`. Raises DownloadError."""
        return [tag for tag in self._releases.tags() if tag != FLAT_TAG]


class _ReleaseFolder(StoreFolder):
    transfers_at_once = 1  # GitHub asks for one request at a time
    largest_file = 2 * limits.GIB - 1

    def __init__(self, github: RepositoryClient, releases: Releases, tag: str, progress: Progress) -> None:
        self._github = github
        self._releases = releases
        self._tag = tag
        self._progress = progress
        self._warned = False
        self._assets: dict[str, _Asset] = {}
        self._contents: dict[int, bytes] = {}  # an asset never changes, and requests are rationed
        self.place = f"{github.place}/{tag}"

    def names(self) -> set[str]:
        assets: list[_Asset] = []
        if release := self._releases.find(self._tag):
            assets += self._github.pages(f"{self._github.api}/releases/{release.id}/assets", list[_Asset])
        self._assets = {re.sub("^_", ".", asset.name): asset for asset in assets}
        return {name for name, asset in self._assets.items() if asset.state == "uploaded"}

    def stream(self, name: str) -> Iterator[bytes] | None:
        asset = self._assets.get(name)
        if asset is None or asset.state != "uploaded":
            return None
        if asset.id in self._contents:
            return iter([self._contents[asset.id]])
        binary = {"Accept": "application/octet-stream"}
        response = self._github.call("GET", self._url(asset), allow=[404], headers=binary, stream=True)
        if response.ok:
            return self._github.read_body(response)
        self.names()  # it was replaced since the last look
        if self._assets.get(name) == asset:
            raise self._github.refusal(response)
        return self.stream(name)

    def read(self, name: str) -> bytes | None:
        if (data := super().read(name)) is not None:
            self._contents[self._assets[name].id] = data
        return data

    def sha256(self, name: str) -> str | None:
        algorithm, digits = split_digest(self._assets[name].digest or "" if name in self._assets else "")
        return digits if algorithm == "sha256" else super().sha256(name)

    def create(self, upload: Upload, advance: Advance | None = None) -> bool:
        self._make_room(1)
        staged = self._stage(upload, advance)
        if (broken := self._assets.get(upload.name)) and broken.state != "uploaded":
            self._remove(broken)  # another program's: ours never have their final name before they are whole
        if self._rename(staged, upload.name):
            return True
        self.names()
        return False

    def replace(self, uploads: Sequence[Upload], index: Index | None = None) -> None:
        if self._free_places() < len(uploads):
            self._replace_one_by_one(uploads)
            return
        # All are uploaded first, so that each name is missing for one request only.
        for upload, staged in [(upload, self._stage(upload, None)) for upload in uploads]:
            self.delete(upload.name)
            self._rename(staged, upload.name)

    def delete(self, name: str) -> None:
        if asset := self._assets.pop(name, None):
            self._remove(asset)

    def require_room(self, names: Collection[str], *, withdrawal: bool) -> None:
        self._releases.require_mutable(self._tag)
        new = set(names) - self._assets.keys()
        total = len(self._assets) + len(new)
        if withdrawal:
            # It writes a journal entry, and the signature's copy, which stores of earlier releases lack.
            # That can take the place of the entry before.
            has_place = any(name == SIGNATURE_COPY or ENTRY_NAME.fullmatch(name) for name in self._assets)
            self._require_places(len(new) + (1 if has_place else 2))
        elif new and total > MOST_ASSETS - RESERVE:
            raise PublishError(
                f"has {len(self._assets)} assets and no room for {len(new)} more: GitHub allows a release "
                f"{MOST_ASSETS}, and the last {RESERVE} are kept for `withdraw` and `republish`",
                place=self.place,
                remedy="free places with `sysextctl prune`, or move to another repository or kind of store",
            )
        if total >= WARNING_LEVEL and not self._warned:
            self._warned = True
            self._progress.warn(
                f"{self.place} is filling up: it will have {total} assets, and takes no new image beyond "
                f"{MOST_ASSETS - RESERVE}; free places with `sysextctl prune`"
            )

    def tidy(self) -> None:
        for asset in self._assets.values():
            age = time.time() - asset.created_at.timestamp()
            if asset.name.startswith(_STAGED) and age > ABANDONED_SECONDS:
                self._remove(asset)

    def _free_places(self) -> int:
        return MOST_ASSETS - len(self._assets)

    def _expendable(self) -> list[str]:
        """Return what a full release can do without: unfinished uploads, then superseded journal entries."""
        unfinished = [
            name
            for name, asset in self._assets.items()
            if asset.name.startswith(_STAGED) or asset.state != "uploaded"
        ]
        entries = sorted(filter(ENTRY_NAME.fullmatch, self._assets.keys() - unfinished))
        return unfinished + entries[:-1]

    def _require_places(self, count: int) -> None:
        missing = count - self._free_places() - len(self._expendable())
        if missing > 0:
            raise PublishError(
                f"is full: it has {len(self._assets)} of the {MOST_ASSETS} assets that GitHub allows",
                place=self.place,
                remedy=f"delete at least {missing} of its assets: those of versions that index.json does not "
                "list, or else the oldest *.spdx.json files, which no node fetches",
            )

    def _make_room(self, count: int) -> None:
        self._require_places(count)
        for name in self._expendable()[: max(0, count - self._free_places())]:
            self.delete(name)

    def _replace_one_by_one(self, uploads: Sequence[Upload]) -> None:
        """Replace files in a release that has no room to hold all of them twice."""
        for upload in uploads:
            if self._free_places() < 1 and not self._expendable():
                self.delete(upload.name)  # the journal still has the file, should this run end here
            self._make_room(1)
            staged = self._stage(upload, None)
            self.delete(upload.name)
            self._rename(staged, upload.name)

    def _stage(self, upload: Upload, advance: Advance | None) -> _Asset:
        url = self._releases.writable(self._tag).upload_url.partition("{")[0]
        headers = {"Content-Type": upload.media_type}
        for _ in range(retry.STORE_POLICY.attempts):
            name = f"{_STAGED}{os.urandom(8).hex()}"
            with upload.open(advance) as body:
                response = self._github.call(
                    "POST", f"{url}?name={name}", allow=[422], headers=headers, data=body
                )
            if response.ok or not _is_duplicate(response):
                break
            self.names()  # a try that seemed to fail left an asset of this name
            self.delete(f".{name[1:]}")
        if not response.ok:
            raise self._github.refusal(response)
        asset = self._github.decode(response, _Asset)
        if asset.size != upload.size or asset.digest not in (None, f"sha256:{upload.sha256}"):
            self._remove(asset)
            cause = "the upload was damaged on the way: GitHub reports another size or digest"
            raise DownloadError(cause, place=self.place_of(upload.name), remedy="publish again")
        if isinstance(upload.source, bytes):
            self._contents[asset.id] = upload.source
        return asset

    def _rename(self, staged: _Asset, name: str) -> bool:
        wanted = re.sub(r"^\.", "_", name)  # GitHub changes a name that starts with a dot
        response = self._github.call("PATCH", self._url(staged), allow=[422], json={"name": wanted})
        if not response.ok:
            self._remove(staged)
            if _is_duplicate(response):
                return False
            raise self._github.refusal(response)
        asset = self._github.decode(response, _Asset)
        if asset.name != wanted:
            self._remove(asset)
            raise PublishError(
                f"GitHub changes this name to {asset.name}, so nodes would not find the file",
                place=self.place_of(name),
                remedy="use a plainer name or version, or another kind of store",
            )
        self._assets[name] = asset
        return True

    def _remove(self, asset: _Asset) -> None:
        self._github.call("DELETE", self._url(asset), allow=[404])

    def _url(self, asset: _Asset) -> str:
        return f"{self._github.api}/releases/assets/{asset.id}"


def _is_duplicate(response: "requests.Response") -> bool:
    return b"already_exists" in response.content
