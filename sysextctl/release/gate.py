"""Holds the checks that come before any signature, whichever command makes it (docs/guides/signing.md).

The key is one that nodes trust, the files match the index, each verity certificate is ours, and no published
bytes change.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sysextctl.base import limits
from sysextctl.base.digest import hash_file
from sysextctl.base.errors import SysextError, VerificationError
from sysextctl.base.files import read_bytes
from sysextctl.base.progress import Progress
from sysextctl.base.tasks import outside_workers, parallel
from sysextctl.release.index import INDEX_FILE, Attachment, Image, Index
from sysextctl.release.manifest import MANIFEST_FILE, SIGNATURE_FILE
from sysextctl.release.verify import verify_manifest
from sysextctl.signing.handover import follow
from sysextctl.signing.keys import FORMER_CERTIFICATES, VERITY_CERTIFICATE, split_certificates
from sysextctl.signing.openpgp import Keyring, Signer

UNTRUSTED_KEY = "lacks the signing key, so nodes that have it would refuse the release"


class PublishError(SysextError):
    """The store cannot take this release as it is."""


class NameTakenError(PublishError):
    """An image's name is published with other files in it."""

    def __init__(self, published: Image, built: Image, place: object) -> None:
        error = taken(built, "is already published with other files in it", place)
        super().__init__(error.cause, place=place, remedy=error.remedy)
        self.published = published
        self.built = built


@dataclass(frozen=True)
class Gate:
    """Holds what one run trusts, and checks what it is about to sign against that."""

    keyring: Keyring
    certificates: Collection[bytes]  # of our verity keys, as DER
    progress: Progress

    @classmethod
    def for_output(cls, signer: Signer, progress: Progress) -> "Gate":
        """Return the gate of `build` and `sign`.

        A key that nodes lack is only a warning there, since workflows build with throwaway keys.
        """
        keyring = signer.deployed or signer.keyring
        if signer.project_keyring:
            if trust(signer.project_keyring, signer) is None:
                progress.warn(f"the project's keyring {UNTRUSTED_KEY}")
            keyring = keyring.with_keys_of(signer.project_keyring)
        return cls(keyring, signer.certificates, progress)

    def with_certificates_of(self, signed: Iterable[Index | None]) -> "Gate":
        """Return a gate that also takes the certificates of indexes that a trusted key has signed."""
        ours = set(self.certificates)
        for image in (image for index in signed if index for image in index.images):
            ours.update(_certificates_of(image))
        return replace(self, certificates=ours)

    def knows_certificate(self, image: Image) -> bool:
        """Return whether the image has no verity certificate, or one of ours."""
        return all(certificate in self.certificates for certificate in _certificates_of(image))

    def check_folder(self, folder: Path) -> Index | None:
        """Return the index that a trusted key has signed in an extension's folder, if there is one.

        A folder may be unsigned, or signed by a stranger's key. Raises VerificationError if it has changed
        since a trusted key signed it, or its signature is damaged.
        """
        names = (INDEX_FILE, MANIFEST_FILE, SIGNATURE_FILE)
        if not all((folder / name).is_file() for name in names):
            return None
        files = {name: read_bytes(folder / name, limits.METADATA_BYTES) for name in names}
        if self.keyring.is_foreign(files[SIGNATURE_FILE]):
            self.progress.note(f"{folder} is signed by a key outside the keyring, so it counts as unsigned")
            return None
        try:
            return verify_manifest(files, lambda name: str(folder / name), None, self.keyring).index
        except VerificationError as error:
            remedy = f"find out who changed the folder; if it is sound, delete {SIGNATURE_FILE}"
            raise VerificationError(error.cause, place=error.place, remedy=remedy) from None

    def check_before_replacing_signature(self, folder: Path) -> Index | None:
        """Do as `check_folder`, but only warn, since signing again is what finishes a killed build."""
        try:
            return self.check_folder(folder)
        except VerificationError as error:
            self.progress.warn(f"{error.place}: {error.cause}; the folder is signed as it is now")
            return None

    def check_files(self, images: Sequence[tuple[Image, Path]]) -> None:
        """Raise VerificationError unless each image in its folder is all that its record says."""
        checks = [(part, folder, "sha256") for image, folder in images for part in image.parts]
        checks += [(image, folder, "sha512") for image, folder in images]  # which node configs pin
        parallel(lambda check: _check_digest(*check), checks, workers=4)
        for image, folder in images:
            if image.verity and image.verity.certificate:
                _check_verity(image, folder / image.file)

    def check_certificates(
        self, images: Iterable[tuple[Image, Path]], signed: Iterable[Index | None]
    ) -> None:
        """Raise VerificationError for a verity certificate that is not ours. Nodes never drop one.

        Those of the indexes that a trusted key has `signed` are ours too.
        """
        gate = self.with_certificates_of(signed)
        for image, folder in images:
            if gate.knows_certificate(image):
                continue
            if not gate.certificates:
                self.progress.warn(
                    f"cannot tell whether the verity certificate of {image.file} is yours; "
                    f"keep {VERITY_CERTIFICATE} beside the keyring"
                )
                continue
            raise VerificationError(
                "is signed with a verity certificate that is not yours, and nodes would trust that for good",
                place=folder / image.file,
                remedy="delete the image, and build it again with your keys or with none; if the "
                f"certificate is an earlier one of yours, add it to {FORMER_CERTIFICATES} beside the keyring",
            )


def trust(keyring: Keyring, signer: Signer) -> Keyring | None:
    """Return the keyring with the keys that the signer's handovers add, or None if it lacks the signer's."""
    keyring = keyring.with_keys_of(follow(keyring, signer.handovers, None))
    return keyring if signer.fingerprint in keyring.fingerprints else None


def require_same(published: Image, built: Image, place: object) -> None:
    """Check that a node would get the same from both images. Their bytes may differ.

    Raises NameTakenError for other files, and PublishError for another format.
    """
    if published.tree_digest != built.tree_digest:
        raise NameTakenError(published, built, place)
    if published.format != built.format:
        raise taken(built, f"is already published as {published.format}, not as {built.format}", place)


def require_unpruned(index: Index, images: Iterable[Image], place_of: Callable[[str], object]) -> None:
    """Raise PublishError for an image whose name the store has pruned."""
    pruned = {record.file for record in index.pruned}
    for image in images:
        if image.file in pruned:
            raise PublishError(
                "was pruned from this store, and a published name is never used again",
                place=place_of(image.file),
                remedy="leave it out, as `publish --only-project` does; or raise `revision` above "
                f"{image.revision} for {image.name}, and build again",
            )


def taken(built: Image, cause: str, place: object, otherwise: str = "") -> PublishError:
    """Return the error for an image whose name is taken. `otherwise` adds a second remedy."""
    return PublishError(
        f"{cause}, and a published file is never replaced",
        place=place,
        remedy=f"raise `revision` above {built.revision} for {built.name}, in its recipe or in sysext.yaml, "
        f"and build again{otherwise}",
    )


def _certificates_of(image: Image) -> list[bytes]:
    certificate = image.verity and image.verity.certificate
    return split_certificates(certificate.encode()) if certificate else []


def _check_digest(part: Image | Attachment, folder: Path, algorithm: str) -> None:
    path = folder / part.file
    remedy = "build it again, restore it from a good copy, or delete the image and run `sysextctl build`"
    if not path.is_file():
        raise VerificationError(f"is missing, though {INDEX_FILE} lists it", place=path, remedy=remedy)
    if path.stat().st_size != part.size or hash_file(path, algorithm) != getattr(part, algorithm):
        cause = f"does not match its digest in {INDEX_FILE}: it was changed or damaged"
        raise VerificationError(cause, place=path, remedy=remedy)


@outside_workers
def _check_verity(image: Image, path: Path) -> None:
    from sysextctl.release.verity_signing import check_image  # a build with nothing to do needs none of it

    check_image(image, path)
