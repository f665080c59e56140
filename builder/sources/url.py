"""Implements the `url` kind of source: one file that is downloaded over HTTP."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sysextctl.base import urls
from sysextctl.base.errors import DownloadError, InputError, VerificationError
from sysextctl.base.tasks import outside_workers, parallel
from sysextctl.builder.lock import Download, Lock
from sysextctl.builder.recipe.model import SourceKeys
from sysextctl.builder.recipe.placeholders import fill_url
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.checksums import Listing, digest_for
from sysextctl.builder.sources.interface import Downloads, LocalInput, Location, Opened, Pinned, SourceKind
from sysextctl.builder.sources.upstream import Upstream
from sysextctl.image.tree import Entry
from sysextctl.net import github

if TYPE_CHECKING:
    from sysextctl.builder.sources.upstream_signatures import SignatureChecker


class UrlKind(SourceKind):
    """Pins a file by the recipe's digest, a checksum file, a signature, GitHub's digest or first use."""

    key = "url"

    def locate(self, keys: SourceKeys, values: Mapping[str, str]) -> tuple[str, None]:
        """Return the URL. Raises InputError if it is not an HTTP URL, or a signed list is not named."""
        if keys.signature and keys.signature.over == "checksums" and not keys.checksums:
            cause = "the signature is over `checksums`, which this source lacks"
            remedy = "add it; to pin a version as well, use `pins`, since a variant's `sha256` displaces it"
            raise InputError(cause, place=keys.signature.place.at("over"), remedy=remedy)
        return fill_url(keys.url or "", values, keys.place.at("url")), None

    def owns(self, download: Download) -> bool:
        """Return whether the download has an HTTP URL, and is no package of an archive."""
        return not download.package and download.url.lower().startswith(("http://", "https://"))

    def pin(self, location: Location, upstream: Upstream) -> Downloads:
        """Return the file's digest and why it is trusted. Raises DownloadError or VerificationError."""
        return (_with_signature(_find_digest(location, upstream), location, upstream),)

    def is_missing(self, location: Location, upstream: Upstream) -> bool:
        """Return whether nothing gives a digest for the file, and its URL answers 404."""
        with suppress(DownloadError, VerificationError):
            if _published_digest(location, upstream):
                return False
        try:
            with upstream.client.send("GET", location.address, stream=True) as response:
                return response.status_code == 404
        except DownloadError:
            return False

    def confirm(self, location: Location, locked: Downloads, upstream: Upstream) -> Downloads:
        """Return the locked file, and check its signature if that is due under today's recipe.

        Raises VerificationError if the recipe, or upstream during an update, now gives another digest, or the
        signature is bad. Raises InputError if --locked forbids a check that cannot wait.
        """
        (kept,) = locked
        keys = location.keys
        if location.digest or (upstream.update and (keys.checksums or kept.trust == "github")):
            kept = upstream.reconcile(kept, _find_digest(location, upstream))
        if kept.signer and not _names_signer(location, kept):
            return (_without_former_signer(kept, location, upstream),)
        if kept.signer or not _wants_signature(kept, location, upstream):
            return (kept,)
        if upstream.require_signatures:
            upstream.require_unlocked(f"a checked signature of {upstream.subject}", upstream.wanted_at)
        elif kept.unchecked and not upstream.update:
            return (kept,)
        elif upstream.locked or upstream.client.offline:
            upstream.warn_once(
                f"{upstream.subject}: the recipe names a signature that was not checked when the file was "
                "locked\n  hint: run `sysextctl lock`"
            )
            return (kept,)
        return (_with_signature(kept, location, upstream),)

    def audit(self, entries: Lock, upstream: Upstream) -> None:
        """Fetch each new download whose digest another URL has too, so that a wrong one is never locked.

        Raises DownloadError or VerificationError.
        """
        before = {(download.url, download.digest) for *_, download in upstream.lock.downloads()}
        ours = {(download.url, download.digest): download for *_, download in entries.downloads()}
        uses = Counter(digest for _, digest in before | ours.keys())
        shared = [d for key, d in ours.items() if key not in before and uses[d.digest] > 1 and self.owns(d)]
        parallel(upstream.cache.require_served, shared)

    def open(
        self,
        pinned: Pinned,
        local: LocalInput | None,
        wanted: Callable[[str], bool],
        cache: Cache,
        scratch: Path,
    ) -> Opened:
        """Return the downloaded file. Raises DownloadError or VerificationError."""
        (download,) = pinned.downloads
        blob = cache.fetch(download, spare=scratch)
        file = Entry(path="/", size=blob.size, sha256=blob.sha256, content=blob.path)
        return Opened(urls.file_name(download.url), file)


def _published_digest(location: Location, upstream: Upstream) -> Download | None:
    """Return the file's digest from the best witness that it has, without downloading the file."""
    url, keys = location.address, location.keys
    if location.digest:
        return Download(url=url, digest=location.digest, trust="recipe")
    if keys.checksums:
        listing = _listing(location, upstream)
        return Download(url=url, digest=digest_for(url, listing.content, listing.url), trust="checksums")
    if not keys.signature and (published := github.asset_digest(url, upstream.client)):
        return Download(url=url, digest=published, trust="github")
    return None


def _listing(location: Location, upstream: Upstream) -> Listing:
    keys = location.keys
    url = fill_url(keys.checksums or "", location.values, keys.place.at("checksums"))
    return Listing(url, upstream.listing(url))


def _find_digest(location: Location, upstream: Upstream) -> Download:
    """Return the file's published digest, or else that of today's bytes if they may be trusted."""
    url, keys = location.address, location.keys
    if published := _published_digest(location, upstream):
        return published
    if keys.signature:  # which `_with_signature` then insists on
        return Download(url=url, digest=upstream.cache.fetch_unpinned(url), trust="first-use")
    if not upstream.trust_on_first_use:
        raise VerificationError(
            f"no checksum or signature is known for {url}, so it cannot be verified",
            place=keys.place.at("url"),
            remedy="add `checksums:` or `sha256:` to the source; if upstream publishes neither, "
            "pin today's bytes with `sysextctl lock --trust-on-first-use`",
        )
    digest = upstream.cache.fetch_unpinned(url)
    upstream.progress.warn(f"trusting {url} on first use: {digest}")
    return Download(url=url, digest=digest, trust="first-use")


def _names_signer(location: Location, locked: Download) -> bool:
    """Return whether today's recipe accepts the signer that the lock records."""
    signature = location.keys.signature
    if signature and signature.openpgp:
        return locked.trust == "openpgp" and locked.signer in signature.openpgp.fingerprints
    if signature and (cosign := signature.cosign):
        is_same = (locked.trust, locked.signer) == ("cosign", cosign.signer_for(location.values))
        return is_same and locked.issuer in (None, cosign.issuer)
    return False


def _without_former_signer(locked: Download, location: Location, upstream: Upstream) -> Download:
    """Pin the same bytes anew, since the recipe no longer names the signer that the lock records."""
    cause = (
        f"{upstream.subject} was locked on a signature of {locked.signer}, whom the recipe no longer names"
    )
    if not location.keys.signature and not upstream.update:
        upstream.warn_once(f"{cause}\n  hint: run `sysextctl lock --update`")
        return locked
    if upstream.locked:
        remedy = "run `sysextctl lock`, which checks the signature again, and commit the result"
        raise VerificationError(cause, place=location.keys.place.at("signature"), remedy=remedy)
    now = _find_digest(location, upstream)
    upstream.reconcile(locked, now)
    return _with_signature(
        Download(url=locked.url, digest=locked.digest, trust=now.trust), location, upstream
    )


def _wants_signature(download: Download, location: Location, upstream: Upstream) -> bool:
    """Return whether to check one. A digest from `pins` locks with no network, unless one is required."""
    from_pins = download.trust == "recipe" and not location.keys.sha256
    return location.keys.signature is not None and (upstream.require_signatures or not from_pins)


def _with_signature(download: Download, location: Location, upstream: Upstream) -> Download:
    """Check upstream's signature, if one is wanted."""
    keys = location.keys
    if not keys.signature or not _wants_signature(download, location, upstream):
        return download
    required = upstream.require_signatures or download.trust == "first-use"
    listing = _listing(location, upstream) if keys.signature.over == "checksums" else None
    return _signature_checker(upstream).check(
        download,
        keys.signature,
        location.values,
        extension=upstream.extension,
        required=required,
        listing=listing,
    )


@outside_workers
def _signature_checker(upstream: Upstream) -> "SignatureChecker":
    """Load what checks signatures, which every command would otherwise wait for."""
    from sysextctl.builder.sources.upstream_signatures import SignatureChecker

    return SignatureChecker(upstream.cache, upstream.progress, upstream.warned)
