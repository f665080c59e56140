"""Reads an output folder or a published store, and verifies it as a node would."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from sysextctl.base import limits, urls
from sysextctl.base.digest import hash_file
from sysextctl.base.errors import DownloadError, InputError, VerificationError
from sysextctl.base.fields import NAME_PATTERN
from sysextctl.base.files import human_size
from sysextctl.base.progress import SILENT, Progress
from sysextctl.base.spec import parse_extension_name
from sysextctl.base.tasks import checkpoint, parallel
from sysextctl.net.web import Client
from sysextctl.release.index import INDEX_FILE, Image, Index
from sysextctl.release.manifest import MANIFEST_FILE, SIGNATURE_COPY, SIGNATURE_FILE
from sysextctl.release.verify import Listing, digest_mismatch, verify_manifest
from sysextctl.release.verity_signing import check_image
from sysextctl.signing.handover import HANDOVERS_FILE, decode_handovers, follow
from sysextctl.signing.openpgp import Keyring

PAGE_FILE = "index.html"

_FOLDER_LINK = re.compile(rf'href="(?:\./)?({NAME_PATTERN})/(?:{re.escape(PAGE_FILE)})?"')


@dataclass(frozen=True)
class Folder:
    """Reads a folder on disk, or at a URL."""

    location: str
    client: Client

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.address(name), self.client)

    def address(self, name: str) -> str:
        """Return the path or URL of a file in this folder."""
        if urls.is_url(self.location):
            return f"{self.location.rstrip('/')}/{quote(name, safe='+')}"
        return str(Path(self.location, name))

    def shown(self, name: str) -> str:
        """Return a file's address without credentials, for use in a message."""
        return urls.redact(self.address(name))

    def chunks(self, name: str) -> Iterator[bytes]:
        """Yield a file's bytes. Raises FileNotFoundError, for a URL too, and DownloadError."""
        if not urls.is_url(self.location):
            with open(self.address(name), "rb", buffering=0) as file:
                yield from iter(lambda: file.read(limits.MIB // 4), b"")
            return
        try:
            yield from self.client.stream(self.address(name))
        except DownloadError as error:
            raise FileNotFoundError(self.shown(name)) if error.status == 404 else error from None

    def read(self, name: str) -> bytes | None:
        """Return a small file, or None if it is absent.

        Raises VerificationError if it is too large, and DownloadError.
        """
        data = bytearray()
        try:
            for chunk in self.chunks(name):
                data += chunk
                if len(data) > limits.METADATA_BYTES:
                    cause = f"is larger than the limit of {human_size(limits.METADATA_BYTES)}"
                    raise VerificationError(cause, place=self.shown(name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return bytes(data)

    def read_if_public(self, name: str) -> bytes | None:
        """Do as `read`, but take a refusal for absence, since that is how S3 answers for an absent file."""
        try:
            return self.read(name)
        except DownloadError as error:
            if error.status != 403:
                raise
            return None

    def extension_names(self) -> list[str]:
        """Return the extensions in this folder.

        For a URL, it takes the store's page or the server's listing, if there is one. Raises DownloadError if
        the server does not answer.
        """
        if not urls.is_url(self.location):
            marks = (MANIFEST_FILE, INDEX_FILE, "*.raw")
            found = {path.parent.name for mark in marks for path in Path(self.location).glob(f"*/{mark}")}
            return sorted(name for name in found if not name.startswith("."))
        for page in ("", PAGE_FILE):  # S3 serves a page by its own name only
            try:
                listing = self.client.get(self.address(page)).body.decode(errors="replace")
            except DownloadError as error:
                if error.status is None:
                    raise
                continue
            if links := _FOLDER_LINK.findall(listing):
                return sorted({link[0] for link in links})
        return []


def load_index(location: str | Path, name: str, client: Client, keyring: Keyring | None) -> Index:
    """Return an extension's verified index, from an output folder or a store's URL.

    Raises InputError for a URL without a keyring, and whatever `read_listing` raises.
    """
    if keyring is None and urls.is_url(str(location)):
        cause = "a published index can be trusted only through its signature"
        raise InputError(cause, remedy="set `keyring:` in the project file, or pass --keyring")
    return read_listing(Folder(str(location), client) / name, name, keyring).index


def read_listing(folder: Folder, name: str | None, keyring: Keyring | None) -> Listing:
    """Read an extension's manifest and index, and verify them. A keyring follows handovers, as on a node.

    Raises VerificationError, or DownloadError for a URL that cannot be read.
    """
    files = {MANIFEST_FILE: _required(folder, MANIFEST_FILE, "build or publish the extension first")}
    if keyring is not None:
        files[SIGNATURE_FILE] = _required(
            folder, SIGNATURE_FILE, "the images are not signed; run `sysextctl sign`"
        )
        keyring = _after_handovers(folder, files[MANIFEST_FILE], keyring)
    files[INDEX_FILE] = _required(folder, INDEX_FILE, "build or publish again")
    return verify_manifest(files, folder.shown, name, keyring)


def find_extensions(
    root: Folder, names: Sequence[str], expected: Callable[[], Iterable[str]] = tuple
) -> list[tuple[str | None, Folder]]:
    """Return each extension's name and folder; or `root` with no name, if it is itself an extension's folder.

    Without `names`, a URL is taken to hold the `expected` extensions, since few servers list folders.
    Raises InputError for a missing folder, and VerificationError if it holds no extension.
    """
    remote = urls.is_url(root.location)
    if not remote and not Path(root.location).is_dir():
        remedy = "name an output folder, or a store's URL"
        raise InputError("no such folder", place=root.location, remedy=remedy)
    if not names and root.read_if_public(INDEX_FILE) is not None:
        return [(None, root)]
    if not names and remote:
        names = list(expected())
    found = [parse_extension_name(name) for name in names] or root.extension_names()
    if not found:
        remedy = "name the extensions after the URL" if remote else "run `sysextctl build` first"
        raise VerificationError(
            "no extension was found there", place=urls.redact(root.location), remedy=remedy
        )
    return [(name, root / name) for name in found]


def verify_files(folder: Folder, listing: Listing, progress: Progress = SILENT) -> None:
    """Check the digest of every listed file. Raises VerificationError for a missing or changed one.

    Node configs pin images by SHA-512, so that is checked too.
    """
    sha512s = {image.file: image.sha512 for image in listing.index.images}

    def verify(file: str) -> None:
        expected = {"sha256": listing.digests[file]} | ({"sha512": sha512s[file]} if file in sha512s else {})
        hashes = [hashlib.new(algorithm) for algorithm in expected]
        try:
            for chunk in folder.chunks(file):
                checkpoint()
                for running in hashes:
                    running.update(chunk)
        except FileNotFoundError:
            cause = "is listed but missing"
            raise VerificationError(
                cause, place=folder.shown(file), remedy="build or publish again"
            ) from None
        if [running.hexdigest() for running in hashes] != list(expected.values()):
            raise digest_mismatch(folder.shown(file))

    with progress.task(f"verifying {listing.index.name}"):
        parallel(verify, listing.digests, workers=4)


def verify_extension(folder: Folder, name: str | None, keyring: Keyring, progress: Progress) -> Listing:
    """Check all that a node would: the signature, every file, and each verity image's own signature.

    It warns of unsigned images. Raises VerificationError, or DownloadError for a URL that cannot be read.
    """
    listing = read_listing(folder, name, keyring)
    verify_signature_copy(
        folder, listing.manifest, _after_handovers(folder, listing.manifest, keyring), progress
    )
    verify_files(folder, listing, progress)
    for image in listing.index.images:
        if image.awaits_signature:
            progress.warn(f"{folder.shown(image.file)} has no signature partition")
        if image.verity:
            with local_image(folder, image) as path:
                check_image(image, path, folder.shown(image.file))
    for path in [] if urls.is_url(folder.location) else Path(folder.location).glob("*.raw"):
        if path.name not in listing.digests:
            progress.warn(f"{path} is not listed, so no signature covers it")
    return listing


def verify_signature_copy(folder: Folder, manifest: bytes, keyring: Keyring, progress: Progress) -> None:
    """Check the signature under the name that systemd 258 and later ask for first. It may be absent.

    It warns if such a node could not tell that it is absent. Raises VerificationError and DownloadError.
    """
    place = folder.shown(SIGNATURE_COPY)
    remedy = "run `sysextctl republish` on a store, or `sign` on a folder"
    try:
        copy = folder.read(SIGNATURE_COPY)
    except DownloadError as error:
        if error.status != 403:
            raise
        progress.warn(f"{place} answers 403, so nodes with systemd 258 or later cannot update; {remedy}")
        return
    if copy is None:
        return
    try:
        keyring.verify(manifest, copy, place)
    except VerificationError:
        cause = f"differs from {SIGNATURE_FILE} and is bad, so nodes with systemd 258 or later cannot update"
        raise VerificationError(cause, place=place, remedy=remedy) from None


@contextmanager
def local_image(folder: Folder, image: Image) -> Iterator[Path]:
    """Yield the path of a listed image, which is downloaded for the while if it is at a URL.

    Raises VerificationError if it does not have its digest.
    """
    with TemporaryDirectory() as spare:
        path = Path(folder.address(image.file))
        if urls.is_url(folder.location):
            path = Path(spare, image.file)
            with path.open("wb") as file:
                file.writelines(folder.client.stream(folder.address(image.file), limit=image.size))
        if hash_file(path) != image.sha256:
            raise digest_mismatch(folder.shown(image.file))
        yield path


def _after_handovers(folder: Folder, manifest: bytes, keyring: Keyring) -> Keyring:
    """Return the keyring that the folder's handovers lead to. Each carries its own signature."""
    if f"  {HANDOVERS_FILE}\n".encode() not in manifest:
        return keyring
    place = folder.shown(HANDOVERS_FILE)
    lines = _required(folder, HANDOVERS_FILE, "sign or publish again")
    return follow(keyring, decode_handovers(lines, place, VerificationError), place)


def _required(folder: Folder, file: str, remedy: str) -> bytes:
    data = folder.read(file)
    if data is None:
        raise VerificationError("is missing", place=folder.shown(file), remedy=remedy)
    return data
