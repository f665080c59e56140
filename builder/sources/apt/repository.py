"""Reads an archive: its signed releases, its indexes and its packages, through a mirror if there is one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from sysextctl.base import limits
from sysextctl.base.arch import Arch
from sysextctl.base.errors import DownloadError, InputError, VerificationError, abridged
from sysextctl.base.files import human_size, read_bytes
from sysextctl.base.tasks import checkpoint
from sysextctl.builder.lock import Download
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.placeholders import fill_url
from sysextctl.builder.sources.apt.control import Stanza
from sysextctl.builder.sources.apt.index import Index, PackageList
from sysextctl.builder.sources.apt.release import Release, verify_release
from sysextctl.builder.sources.apt.snapshot import fetch_listed, snapshot_url
from sysextctl.builder.sources.compression import compression_of, decompressing
from sysextctl.builder.sources.upstream import Upstream
from sysextctl.signing.clearsigned import ArchiveKeys

_KEYS = Path(__file__).parent / "keys"
# The service takes its snapshots some hours apart, so the one at a release's own date does not have it yet.
_SNAPSHOT_DELAY = timedelta(days=1)


@dataclass(frozen=True)
class Suite:
    """Names one `InRelease` file, and the keys that may sign it."""

    archive: str  # a URL that ends in a slash; or `debian` or `debian-security`
    name: str
    keyring: Path

    @property
    def is_debians(self) -> bool:
        return "/" not in self.archive

    @property
    def is_flat(self) -> bool:
        return self.name.endswith("/")

    @property
    def folder(self) -> str:
        """Where its `InRelease` lies in the archive."""
        return re.sub(r"^\.?/", "", self.name) if self.is_flat else f"dists/{self.name}/"


@dataclass(frozen=True)
class _Signed:
    release: Release
    read_from: str  # the URL of the archive that served it
    locked_at: str  # the URL of the archive that the lock names


def now() -> datetime:
    """Return the time against which a release's expiry is held."""
    return datetime.now(UTC)


def suites_of(apt: Apt) -> list[Suite]:
    """Return the suites that a source reads: Debian's with their updates and security fixes, or one other."""
    own = Path(apt.place.file).parent / apt.keyring if apt.keyring else None
    if apt.archive and own:
        return [Suite(fill_url(apt.archive, {}, apt.place.at("archive")).rstrip("/") + "/", apt.suite, own)]
    parts = (("debian", ""), ("debian", "-updates"), ("debian-security", "-security"))
    return [Suite(archive, apt.suite + ending, own or _KEYS / f"{archive}.asc") for archive, ending in parts]


def load_index(apt: Apt, arch: Arch, upstream: Upstream) -> Index:
    """Return what the archive offers today. One run reads each file once.

    Raises DownloadError; VerificationError for a bad signature, an expired release or a wrong digest; and
    InputError for a keyring, suite, component or architecture that is not there.
    """
    lists = []
    for suite in suites_of(apt):
        signed = upstream.cache.once(suite, _signed_release, suite, apt, upstream)
        parts = [""] if suite.is_flat else [f"{each}/binary-{arch.goarch}/" for each in apt.components]
        for part in parts:
            path = _listed_index(signed.release, suite, part, apt)
            lists.append(
                upstream.cache.once((suite, path, arch), _package_list, signed, suite, path, arch, upstream)
            )
    return Index(lists)


def locked_download(stanza: Stanza) -> Download:
    """Return a package's entry in the lock. Raises VerificationError if the index gives no sound one."""
    path = stanza.filename.removeprefix("./")
    if not re.fullmatch(r"[0-9a-f]{64}", stanza.sha256) or not path or ".." in path.split("/"):
        cause = f"the index gives {stanza.name} {stanza.version} no SHA-256, or no file within the archive"
        raise VerificationError(cause, place=stanza.base_url, remedy="tell the archive's maintainers")
    return Download(
        url=stanza.base_url + quote(path, safe="/+~"),
        digest=f"sha256:{stanza.sha256}",
        trust="apt",
        signer=stanza.signer,
        package=stanza.name,
        version=stanza.version,
    )


def _signed_release(suite: Suite, apt: Apt, upstream: Upstream) -> _Signed:
    if not suite.keyring.is_file():
        cause, place = f"there is no file {suite.keyring}", apt.place.at("keyring")
        raise InputError(cause, place=place, remedy="save the archive's public key there")
    keys = ArchiveKeys(read_bytes(suite.keyring, limits.METADATA_BYTES), suite.keyring)
    time, mirror = now(), upstream.cache.debian_mirror

    def read(archive: str) -> Release:
        url = f"{archive}{suite.folder}InRelease"
        place = upstream.client.shown(url)
        release = verify_release(upstream.client.get(url).body, keys, time, place)
        _require_suite(release, suite, place)
        return release

    if suite.is_debians and mirror and not upstream.client.offline:
        nearer = f"{mirror.rstrip('/')}/{suite.archive}/"
        try:
            release = read(nearer)
            return _Signed(release, nearer, snapshot_url(suite.archive, release.date + _SNAPSHOT_DELAY))
        except DownloadError as error:
            upstream.progress.note(f"{error.place}: {error.cause}; asking Debian's snapshot service")
    archive = snapshot_url(suite.archive, time) if suite.is_debians else suite.archive
    try:
        return _Signed(read(archive), archive, archive)
    except DownloadError as error:
        if error.status == 404:
            error.remedy = f"check `suite` at {apt.place.at('suite')}; " + (
                "write a released codename in lower case, like trixie"
                if suite.is_debians
                else "the archive must have an InRelease file"
            )
        raise


def _require_suite(release: Release, suite: Suite, place: str) -> None:
    """Raise VerificationError for another suite's release, which the same key may well have signed."""
    # Debian's `stable` is another system every two years, with a newer glibc.
    names = (release.codename,) if suite.is_debians else (release.codename, release.suite)
    if not suite.is_flat and suite.name not in names:
        raise VerificationError(
            f"this is the release of '{release.codename or release.suite}', not of '{suite.name}'",
            place=place,
            remedy="write the codename as `suite`; if you did, the server has sent another suite's file",
        )


def _listed_index(release: Release, suite: Suite, part: str, apt: Apt) -> str:
    for ending in (".xz", ".gz", ".bz2", ""):
        if (path := f"{part}Packages{ending}") in release.files:
            return path
    present = sorted({path.rpartition("/")[0] for path in release.files if "/Packages" in path})
    raise InputError(
        f"{suite.name} lists no SHA-256 for {part}Packages; it has {abridged(present, 10) or 'no index'}",
        place=apt.place.at("components"),
        remedy="check `components`, or leave the architecture out with `architectures`",
    )


def _package_list(signed: _Signed, suite: Suite, path: str, arch: Arch, upstream: Upstream) -> PackageList:
    sha256 = signed.release.files[path]
    url = f"{signed.read_from}{suite.folder}{path}"

    def fetch(address: str, spare: str) -> Path:
        listed = Download(url=address, digest=f"sha256:{sha256}", trust="apt")
        return fetch_listed(listed, upstream.cache, Path(spare)).path

    with TemporaryDirectory() as spare:
        try:
            # By its hash, the file is still there while a mirror is being updated.
            by_hash = f"{url.rpartition('/')[0]}/by-hash/SHA256/{sha256}"
            file = fetch(by_hash if signed.release.by_hash else url, spare)
        except DownloadError as error:
            if error.status != 404 or not signed.release.by_hash:
                raise
            file = fetch(url, spare)
        chunks = _unpacked(file, upstream.client.shown(url))
        return PackageList(chunks, arch.goarch, base_url=signed.locked_at, signer=signed.release.signer)


def _unpacked(path: Path, place: str) -> Iterator[bytes]:
    with path.open("rb") as file:
        compression = compression_of(file.read(8))
        file.seek(0)
        stream, errors = decompressing(file, compression)
        damage: tuple[type[Exception], ...] = (*errors, EOFError, OSError)
        size = 0
        try:
            while chunk := stream.read(limits.MIB):
                checkpoint()
                if (size := size + len(chunk)) > limits.PACKAGE_INDEX_BYTES:
                    cause = f"unpacks to more than the limit of {human_size(limits.PACKAGE_INDEX_BYTES)}"
                    raise VerificationError(cause, place=place)
                yield chunk
        except damage as error:
            raise VerificationError(f"is truncated or damaged: {error}", place=place) from None
