"""Checks upstream's own signature of a download, or of its checksum file, as the download is locked."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urldefrag

from msgspec.structs import replace

from sysextctl.base import limits, urls
from sysextctl.base.errors import DownloadError, Place, VerificationError
from sysextctl.base.files import read_bytes
from sysextctl.base.progress import SILENT, Progress
from sysextctl.builder.lock import Download
from sysextctl.builder.recipe.placeholders import fill, fill_url
from sysextctl.builder.recipe.upstream_signer import CosignSigner, OpenPgpSigner, UpstreamSigner
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.checksums import Listing, digest_for
from sysextctl.builder.sources.cosign import (
    CannotCheckError,
    bundle_inputs,
    find_cosign,
    pinned_key,
    verify_blob,
)
from sysextctl.signing.openpgp import DISTRUST_REMEDY, PinnedKeys

_ABSENT = (403, 404)  # S3 answers 403 for a file that it lacks


@dataclass(frozen=True)
class SignatureChecker:
    """Fetches upstream's signatures, and verifies them with OpenPGP or cosign."""

    cache: Cache
    progress: Progress = SILENT
    # The download that was warned of, so that each extension and reason gets one warning.
    warned: dict[tuple[str, str], Download] = field(default_factory=dict)

    def check(
        self,
        download: Download,
        signer: UpstreamSigner,
        values: Mapping[str, str],
        *,
        extension: str,
        required: bool,
        listing: Listing | None = None,
    ) -> Download:
        """Return the download with its signer, or with the reason why its signature went unchecked.

        With a `listing`, that is what is signed, and it must give the download's digest.
        Raises VerificationError if the signature is bad, if upstream itself does not serve it, or if it is
        `required` and cannot be checked. Raises DownloadError if a transfer fails.
        """
        if listing:
            self._require_listed(download, listing)
        signed = listing or download
        try:
            if signer.openpgp:
                trust, name = "openpgp", self._openpgp(signed, signer.openpgp, values)
            else:
                assert signer.cosign is not None
                trust, name = "cosign", self._cosign(signed, signer.cosign, values)
        except CannotCheckError as why:
            return self._unchecked(download, why, extension, required=required)
        issuer = signer.cosign.issuer if signer.cosign else None
        return replace(download, trust=trust, signer=name, issuer=issuer, unchecked=None)

    def _unchecked(
        self, download: Download, why: CannotCheckError, extension: str, *, required: bool
    ) -> Download:
        """Record and warn that the signature went unchecked. Raises VerificationError if it is required."""
        if required:
            cause = f"upstream's signature is required, but {why.reason}"
            raise VerificationError(cause, place=download.url, remedy=why.remedy) from None
        if self.warned.setdefault((extension, why.reason), download) is download:
            self.progress.warn(
                f"{extension}: upstream's signature was not checked, because {why.reason}; the lock "
                f"records that. To check it, {why.remedy} and run `sysextctl lock --update`"
            )
        return replace(download, unchecked=why.reason)

    def _require_listed(self, download: Download, listing: Listing) -> None:
        listed = digest_for(download.url, listing.content, listing.url)
        if len(listed) != len(download.digest):  # another algorithm
            self.cache.fetch_agreeing(download, listed)
        elif listed != download.digest:
            cause = f"gives {listed} for {urls.file_name(download.url)}, which is pinned as {download.digest}"
            raise VerificationError(cause, place=self.cache.client.shown(listing.url), remedy=DISTRUST_REMEDY)

    def _openpgp(self, signed: Download | Listing, signer: OpenPgpSigner, values: Mapping[str, str]) -> str:
        url = _url(signer.url, signer, values) or _beside(signed, ".asc")
        signature, place = self._fetch(url), signer.place.at("keyring")
        keys = PinnedKeys(self._public_keys(signer.keyring, values, place), signer.fingerprints, place)
        with self._on_disk(signed) as file:
            return keys.verify(file, signature, self.cache.client.shown(url))

    def _cosign(self, signed: Download | Listing, signer: CosignSigner, values: Mapping[str, str]) -> str:
        if bundle := _url(signer.bundle, signer, values):
            files = bundle_inputs(
                self._fetch(bundle), self.cache.client.shown(bundle), keyless=not signer.key
            )
        else:
            files = {"signature": self._fetch(_url(signer.url, signer, values) or _beside(signed, ".sig"))}
            if not signer.key:
                certificate = _url(signer.certificate, signer, values) or _beside(signed, ".cert")
                files["certificate"] = self._fetch(certificate)
        flags = []
        if signer.key:
            place = signer.place.at("key")
            files["key"] = pinned_key(
                self._public_keys(signer.key, values, place), signer.fingerprint or "", place
            )
        else:
            kind = "identity-regexp" if signer.identity_pattern else "identity"
            flags = [
                f"--certificate-{kind}={signer.identity_for(values)}",
                f"--certificate-oidc-issuer={signer.issuer}",
            ]
            if signer.repository:
                flags.append(f"--certificate-github-workflow-repository={signer.repository}")
        name = signer.signer_for(values)
        program = find_cosign()  # before the download, which would be of no use without it
        with self._on_disk(signed) as file:
            verify_blob(program, file, files, flags, name, signed.url, self.progress)
        return name

    def _public_keys(self, written: str, values: Mapping[str, str], place: Place) -> bytes:
        if urls.is_url(written):
            return self.cache.client.get(fill_url(written, values, place)).body
        return read_bytes(Path(place.file).parent / fill(written, values, place), limits.METADATA_BYTES)

    @contextmanager
    def _on_disk(self, signed: Download | Listing) -> Iterator[Path]:
        if isinstance(signed, Download):
            yield self.cache.fetch(signed).path
            return
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "checksums").write_bytes(signed.content)
            yield Path(folder, "checksums")

    def _fetch(self, url: str) -> bytes:
        client = self.cache.client
        try:
            return client.get(url).body
        except DownloadError as error:
            if error.status not in _ABSENT:
                raise
            if urls.mirrored(url, client.mirrors) != url:
                remedy = f"add files like {urls.file_name(url)} to the mirror"
                raise CannotCheckError("the mirror lacks it", remedy) from None
            raise VerificationError(
                f"the recipe says that upstream signs this download, but {error.cause}",
                place=client.shown(url),
                remedy="if this version was never signed, move `signature` into a variant for those that are",
            ) from None


def _url(written: str | None, signer: OpenPgpSigner | CosignSigner, values: Mapping[str, str]) -> str | None:
    return written and fill_url(written, values, signer.place)


def _beside(signed: Download | Listing, ending: str) -> str:
    return urldefrag(signed.url).url + ending
