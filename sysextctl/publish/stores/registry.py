"""Keeps a store in an OCI registry: one repository for each extension.

The tag `latest` is the extension's whole folder, so it changes in one step; `VERSION-ARCH` is one image and
its attachments. Each file is a layer with a title, which is what `oras pull` writes to disk.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from sysextctl.base.errors import DownloadError, InputError
from sysextctl.base.progress import Advance, Progress
from sysextctl.net import retry
from sysextctl.net.oci.manifests import OCI_MANIFEST, Descriptor, parse_manifest
from sysextctl.net.oci.reference import SCHEME, Reference
from sysextctl.net.oci.registry import Repository
from sysextctl.net.web import Client
from sysextctl.publish.stores.target import (
    StoreFolder,
    Target,
    Upload,
)
from sysextctl.release.gate import PublishError
from sysextctl.release.index import Image, Index
from sysextctl.release.journal_entry import ENTRY_NAME, entry_name

if TYPE_CHECKING:
    import requests

FOLDER_TAG = "latest"
ARTIFACT_TYPE = "application/vnd.sysextctl.release.v1"

_TITLE = "org.opencontainers.image.title"
_REFUSED = (401, 403)
_NOTHING = Upload.of("", b"{}")
_EMPTY = Descriptor(f"sha256:{_NOTHING.sha256}", _NOTHING.size, "application/vnd.oci.empty.v1+json")


class RegistryTarget(Target):
    can_list = False
    can_delete = False

    def __init__(self, location: str, client: Client, progress: Progress, *, writing: bool) -> None:
        self._prefix = location[len(SCHEME) :].rstrip("/")
        if re.search("/.*[:@]", self._prefix):
            cause = "the destination must not have a tag or a digest, since each image gets its own tag"
            raise InputError(cause, remedy="write oci://REGISTRY/PREFIX")
        if not re.match(r"[^/]*[.:]|localhost(/|$)", self._prefix):
            raise InputError(f"'{location}' names no registry", remedy="write oci://REGISTRY/PREFIX")
        self.address = SCHEME + self._prefix
        self._client = client
        self._progress = progress
        self._writing = writing

    def folder(self, extension: str) -> StoreFolder:
        """Return the extension's repository. Raises InputError if it can have no valid name."""
        reference = Reference.parse(f"{self._prefix}/{extension}")
        repository = Repository(self._client, reference, push=self._writing)
        return _RepositoryFolder(repository, self._progress, writing=self._writing)

    def flat_folder(self) -> StoreFolder:
        """Raise InputError, since nodes cannot fetch from a registry."""
        raise InputError(
            "--flat cannot be used with a registry, which has no URLs that nodes fetch",
            remedy="leave out --flat",
        )

    def folder_names(self) -> None:
        """Return None, since most registries turn their catalogue off."""


class _RepositoryFolder(StoreFolder):
    names_at_upload = False

    def __init__(self, repository: Repository, progress: Progress, *, writing: bool) -> None:
        self._writing = writing
        self._repository = repository
        self._progress = progress
        self._tags: set[str] = set()
        self._files: dict[str, Descriptor] = {}
        self.place = f"{SCHEME}{repository.reference}"

    def names(self) -> set[str]:
        # A registry may list a new tag late. So known tags are kept, and what matters is read by name.
        self._tags.update(self._listed_tags())
        self._files = self._layers(FOLDER_TAG)
        entries = filter(None, map(ENTRY_NAME.fullmatch, self._own_names()))
        number = max((int(entry[1]) for entry in entries), default=0)
        while self._layers(tag := _own_tag(entry_name(number + 1))):
            self._tags.add(tag)
            number += 1
        return {*self._files, *self._own_names()}

    def stream(self, name: str) -> Iterator[bytes] | None:
        files = self._layers(_own_tag(name)) if _own_tag(name) in self._tags else self._files
        return self._repository.blob(files[name].digest) if name in files else None

    def sha256(self, name: str) -> str | None:
        if name in self._files:
            return self._files[name].digest.removeprefix("sha256:")
        return super().sha256(name)

    def create(self, upload: Upload, advance: Advance | None = None) -> bool:
        layer = self._push(upload, advance)
        if not upload.name.startswith("."):
            return True
        self._push(_NOTHING, None)
        return self._create_tag(_own_tag(upload.name), layer)

    def replace(self, uploads: Sequence[Upload], index: Index | None = None) -> None:
        files = self._files | {upload.name: self._push(upload, None) for upload in uploads}
        for image in index.images if index else ():
            layers = {part.file: _layer(part.file, part.size, part.sha256) for part in image.parts}
            files |= layers
            # Some registries let no tag but `latest` be written twice.
            if (tag := image_tag(image)) not in self._tags and not self._layers(tag):
                self._put_manifest(tag, layers.values())
            self._tags.add(tag)
        self._put_manifest(FOLDER_TAG, [files[name] for name in sorted(files)])

    def delete(self, name: str) -> None:
        """Do nothing, since most registries forbid deleting."""

    def _own_names(self) -> list[str]:
        return [f".{tag[1:]}" for tag in self._tags if tag.startswith("_")]

    def _create_tag(self, tag: str, ours: Descriptor) -> bool:
        """Write a tag unless it exists, and return whether it then holds our file.

        A registry cannot refuse to overwrite a tag, so two publishers that do this at once may both get True.
        """
        absent = not self._layers(tag)
        if absent:
            self._put_manifest(tag, [ours])
        self._tags.add(tag)
        return absent and ours in self._layers(tag).values()

    def _listed_tags(self) -> list[str]:
        """Return the listed tags. A refusal alone is never taken for an empty repository."""
        try:
            return self._tags_if_any()
        except DownloadError as refusal:
            if refusal.status not in _REFUSED:
                raise
            if not self._writing:
                refusal.remedy += (
                    ". Some registries also answer so until the first push: create the repository, "
                    "or publish to it once"
                )
                raise
        # Some registries refuse to speak of a repository until a push has made it.
        self._push(_NOTHING, None, may_exist=False)
        self._repository.log_out()  # a token from before may lack the right to pull
        try:
            return self._tags_if_any()
        except DownloadError as refusal:
            if refusal.status in _REFUSED:
                refusal.remedy = "create the repository, and check that you may pull from it as well as push"
            raise

    def _tags_if_any(self) -> list[str]:
        try:
            return self._repository.tags()
        except DownloadError as error:
            if error.status != 404:
                raise
            return []

    def _layers(self, tag: str) -> dict[str, Descriptor]:
        """Return the files under a tag by name, or none if the tag does not exist."""
        try:
            manifest = parse_manifest(self._repository.manifest(tag)[1], f"{self.place}:{tag}")
        except DownloadError as error:
            if error.status != 404:
                raise
            return {}
        layers = manifest.layers or ()
        titled = {layer.annotations.get(_TITLE, ""): layer for layer in layers if layer.annotations}
        if manifest.config != _EMPTY or "" in titled or len(titled) != len(layers):
            raise PublishError(
                "holds an image or artifact that sysextctl did not publish",
                place=f"{self.place}:{tag}",
                remedy="publish under another prefix",
            )
        return titled

    def _push(self, upload: Upload, advance: Advance | None, *, may_exist: bool = True) -> Descriptor:
        layer = _layer(upload.name, upload.size, upload.sha256)

        def send() -> "requests.Response":
            if may_exist and (found := self._request("HEAD", f"blobs/{layer.digest}")).ok:
                return found
            if not (begun := self._request("POST", "blobs/uploads/")).ok:
                return begun
            with upload.open(advance) as body:
                return self._request(
                    "PUT",
                    begun.headers.get("Location", ""),
                    params={"digest": layer.digest},
                    headers={"Content-Type": "application/octet-stream"},
                    data=body,
                )

        self._require(retry.send_with_retries(send, self.place, self._progress))
        return layer

    def _put_manifest(self, tag: str, layers: Iterable[Descriptor]) -> None:
        def written(layer: Descriptor) -> dict[str, Any]:
            return {key: value for key, value in msgspec.to_builtins(layer).items() if value is not None}

        manifest = {
            "schemaVersion": 2,
            "mediaType": OCI_MANIFEST,
            "artifactType": ARTIFACT_TYPE,
            "config": written(_EMPTY),
            "layers": [written(layer) for layer in layers],
        }
        options = {"data": json.dumps(manifest).encode(), "headers": {"Content-Type": OCI_MANIFEST}}

        def send() -> "requests.Response":
            return self._request("PUT", f"manifests/{tag}", **options)

        self._require(retry.send_with_retries(send, self.place, self._progress))

    def _request(self, method: str, path: str, **options: Any) -> "requests.Response":
        return self._repository.request(method, path, timeout=retry.STORE_POLICY.read_timeout, **options)

    def _require(self, response: "requests.Response") -> None:
        if response.ok:
            return
        reason = response.reason
        with suppress(ValueError, KeyError, TypeError):
            reason = "; ".join(error["message"] for error in json.loads(response.content)["errors"]) or reason
        raise DownloadError(
            f"the registry answered {response.status_code}: {reason}",
            place=self.place,
            remedy="check that the repository exists, that you may push to it, and that `latest` may move",
        )


def image_tag(image: Image) -> str:
    """Return the tag of one image. A tag cannot hold a `+`, so that becomes `_`."""
    return f"{image.label}-{image.architecture}".replace("+", "_")


def _own_tag(name: str) -> str:
    """Return the tag of one of the publisher's own files, or "" for any other file."""
    return f"_{name[1:]}" if name.startswith(".") else ""


def _layer(name: str, size: int, sha256: str) -> Descriptor:
    return Descriptor(f"sha256:{sha256}", size, "application/octet-stream", annotations={_TITLE: name})
