"""Keeps a store in an S3 bucket. It relies on conditional writes (If-None-Match), and checks for them.

Amazon reads a bare `+` in a URL as a space, and systemd-sysupdate sends it bare. So each object with a `+` in
its name has an alias: a copy with a space in that place, which only this module sees.

boto3 is slow to load and optional, so only `destinations` imports this module, when it is needed.
"""

# An upload, in a worker thread, would otherwise be the first to load this.
import _strptime  # type: ignore[import-not-found]  # noqa: F401
import base64
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from sysextctl.base import limits, urls
from sysextctl.base.errors import DownloadError, InputError
from sysextctl.base.progress import Advance, Progress
from sysextctl.base.tasks import pause
from sysextctl.publish.stores.target import StoreFolder, Target, Upload
from sysextctl.release.gate import PublishError
from sysextctl.release.index import Index

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

SCHEME = "s3://"
SOLE_PUBLISHER_VARIABLE = "SYSEXTCTL_SOLE_PUBLISHER"

_ATTEMPTS = 4
# It stays in the bucket: were it deleted, a rival's second write of it could succeed on a sound server.
_PROBE = Upload.of(".write-probe", b"sysextctl tests conditional writes on this object.\n")
_FOR_EVER = "public, max-age=31536000, immutable"
_CREDENTIALS = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_REMEDIES = {
    "NoSuchBucket": "create the bucket, or check its name and AWS_ENDPOINT_URL",
    "AccessDenied": "allow s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject",
    "InvalidAccessKeyId": _CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
    "NotImplemented": "use another server, or publish to a folder and copy that",
    "NoCredentialsError": _CREDENTIALS,
    "EndpointConnectionError": "check the network, and AWS_ENDPOINT_URL",
}


class S3Target(Target):
    has_pages = True

    def __init__(self, location: str, ca_file: Path | None, progress: Progress) -> None:
        self.bucket, _, prefix = location[len(SCHEME) :].partition("/")
        if not re.fullmatch(r"[\w.-]+", self.bucket):
            cause = f"'{urls.redact(location)}' names no bucket"
            raise InputError(cause, remedy="write s3://BUCKET or s3://BUCKET/PREFIX")
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self.address = f"{SCHEME}{self.bucket}/{self._prefix}"
        self.progress = progress
        self.has_conditions: bool | None = None  # unknown until the first write
        self.probing = threading.Lock()
        with _explained(location):
            self.client = _connect(ca_file)

    def folder(self, extension: str) -> StoreFolder:
        """Return the objects under the extension's prefix."""
        return _Prefix(self, f"{self._prefix}{extension}/")

    def flat_folder(self) -> StoreFolder:
        """Return the objects directly under the store's prefix."""
        return _Prefix(self, self._prefix)

    def folder_names(self) -> list[str]:
        """Return the prefixes directly under the store's. Raises DownloadError."""
        return [name.rstrip("/") for name in self.listing(self._prefix, "CommonPrefixes", "Prefix")]

    def listing(self, prefix: str, section: str, field: str) -> dict[str, Any]:
        """Return the items in a section of a listing, each under one of its fields without the prefix.

        Raises DownloadError.
        """
        with _explained(f"{SCHEME}{self.bucket}/{prefix}"):
            pages: Any = self.client.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket, Prefix=prefix, Delimiter="/"
            )
            return {
                item[field].removeprefix(prefix): item for page in pages for item in page.get(section, ())
            }


class _Prefix(StoreFolder):
    largest_file = 5 * limits.GIB  # of one request, which unlike an upload in parts leaves nothing if killed

    def __init__(self, target: S3Target, prefix: str) -> None:
        self._target = target
        self._prefix = prefix
        self._without_alias: set[str] = set()
        self.place = f"{SCHEME}{target.bucket}/{prefix}".rstrip("/")

    def names(self) -> set[str]:
        objects = self._objects()
        names = {name for name in objects if " " not in name and name != _PROBE.name}
        self._without_alias = {
            name for name in names if not _is_copy(objects.get(_alias(name)), objects[name])
        }
        return names

    def stream(self, name: str) -> Iterator[bytes] | None:
        client = self._target.client
        with _explained(self.place_of(name)):
            try:
                body = client.get_object(**self._key(name))["Body"]
            except client.exceptions.NoSuchKey:
                return None

        def chunks() -> Iterator[bytes]:
            with _explained(self.place_of(name)):
                yield from body.iter_chunks(limits.MIB)

        return chunks()

    def create(self, upload: Upload, advance: Advance | None = None) -> bool:
        if self._has_conditions():
            created = self._put_if_absent(upload, advance)
        elif created := upload.name not in self._objects():
            self._put(upload, advance, CacheControl=_caching(upload))
        if created:
            self._write_alias(upload.name)
        return created

    def replace(self, uploads: Sequence[Upload], index: Index | None = None) -> None:
        self._add_missing_aliases()  # before a manifest offers an image that a killed run uploaded
        for upload in uploads:
            # A cache that kept a manifest longer than its signature would stop all updates meanwhile.
            self._put(upload, None, CacheControl="no-cache")
            self._write_alias(upload.name)

    def delete(self, name: str) -> None:
        try:
            with _explained(self.place_of(name)):
                for key in dict.fromkeys([_alias(name), name]):
                    self._target.client.delete_object(**self._key(key))
        except DownloadError as error:
            if error.status != 403:
                raise
        self._without_alias.discard(name)

    def tidy(self) -> None:
        self._add_missing_aliases()

    def _objects(self) -> dict[str, Any]:
        return self._target.listing(self._prefix, "Contents", "Key")

    def _write_alias(self, name: str) -> None:
        self._without_alias.discard(name)
        if _alias(name) != name:
            source: Any = self._key(name)
            with _explained(self.place_of(_alias(name))):
                self._target.client.copy_object(**self._key(_alias(name)), CopySource=source)

    def _add_missing_aliases(self) -> None:
        for name in sorted(self._without_alias):
            try:
                self._write_alias(name)
            except DownloadError as error:  # an old image may be archived, which must not stop a withdrawal
                self._target.progress.warn(
                    f"{self.place_of(name)} could not be copied to '{_alias(name)}', where nodes that update "
                    f"from Amazon S3 look for it: {error.cause}"
                )

    def _has_conditions(self) -> bool:
        """Return whether the server has conditional writes. Raises PublishError if it must, and has none."""
        with self._target.probing:
            if self._target.has_conditions is None:
                fault = self._probe()
                if fault and os.environ.get(SOLE_PUBLISHER_VARIABLE) != "1":
                    raise PublishError(
                        f"this server {fault} If-None-Match, so two publishers could overwrite each other's "
                        "images; nothing was published",
                        place=self.place,
                        remedy="use a server that has conditional writes; or make sure that only one "
                        f"publisher runs at a time, and set {SOLE_PUBLISHER_VARIABLE}=1",
                    )
                if fault:
                    warning = f"this server {fault} If-None-Match, so never run two publishers at once"
                    self._target.progress.warn(f"{self.place}: {warning}")
                self._target.has_conditions = not fault
            return self._target.has_conditions

    def _probe(self) -> str | None:
        """Return what the server does wrong with a conditional write: it `ignores` or `refuses` it."""
        try:
            overwritten = self._put_if_absent(_PROBE, None) and self._put_if_absent(_PROBE, None)
        except DownloadError as error:
            if error.status not in (400, 501):
                raise
            self._put(_PROBE, None)  # fails too, unless the condition was the cause
            return "refuses"
        return "ignores" if overwritten else None

    def _put_if_absent(self, upload: Upload, advance: Advance | None) -> bool:
        conflicts = 0
        while True:
            try:
                self._put(upload, advance, CacheControl=_caching(upload), IfNoneMatch="*")
            except DownloadError as error:
                if error.status == 412:
                    return False
                conflicts += 1
                if error.status != 409 or conflicts == _ATTEMPTS:
                    raise
                pause(0.2 * conflicts)  # another write of this name is under way
            else:
                return True

    def _put(self, upload: Upload, advance: Advance | None, **options: Any) -> None:
        with _explained(self.place_of(upload.name)), upload.open(advance) as body:
            self._target.client.put_object(
                **self._key(upload.name),
                Body=body,
                ContentLength=upload.size,
                ContentType=upload.media_type,
                ChecksumSHA256=base64.b64encode(bytes.fromhex(upload.sha256)).decode(),
                **options,
            )

    def _key(self, name: str) -> dict[str, Any]:
        return {"Bucket": self._target.bucket, "Key": self._prefix + name}


def _caching(upload: Upload) -> str:
    return "no-cache" if upload.name.startswith(".") else _FOR_EVER


def _alias(name: str) -> str:
    """Return the key that Amazon looks for when a node asks for this name. Without a `+` it is the same."""
    return name.replace("+", " ")


def _is_copy(alias: Any, original: Any) -> bool:
    """Return whether a listing shows an alias to be up to date. Encryption may give a copy another ETag."""
    if alias is None or alias["Size"] != original["Size"]:
        return False
    return bool(alias["ETag"] == original["ETag"] or alias["LastModified"] >= original["LastModified"])


def _connect(ca_file: Path | None) -> "S3Client":
    config = Config(
        connect_timeout=30, read_timeout=120, retries={"mode": "standard", "total_max_attempts": _ATTEMPTS}
    )
    try:
        return boto3.Session().client("s3", config=config, verify=str(ca_file) if ca_file else None)
    except ValueError as error:
        raise InputError(urls.redact(str(error)), remedy="check AWS_ENDPOINT_URL") from None


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        details = error.response.get("Error", {})
        code = details.get("Code", "")
        cause = f"the server answered {code}: {details.get('Message', '')}"
        failure = DownloadError(cause, place=place, remedy=_REMEDIES.get(code, ""))
        failure.status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        raise failure from None
    except BotoCoreError as error:
        remedy = _REMEDIES.get(type(error).__name__, "")
        raise DownloadError(urls.redact(str(error)), place=place, remedy=remedy) from None
