"""Changes an output folder. All is prepared aside first, so a failure leaves the earlier output whole."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from sysextctl.base import limits
from sysextctl.base.errors import BuildError
from sysextctl.base.files import locked, read_bytes, write_atomic
from sysextctl.base.progress import Progress
from sysextctl.base.tasks import uninterrupted
from sysextctl.release.effects import missed_by_nodes, vouched_for
from sysextctl.release.gate import Gate, require_same, taken
from sysextctl.release.in_place import check_store, in_place, is_store, signed_in_journal
from sysextctl.release.index import INDEX_FILE, Image, Index, decode_index
from sysextctl.release.manifest import (
    MANIFEST_FILE,
    SIGNATURE_COPY,
    SIGNATURE_FILE,
    metadata_files,
    with_signature,
)
from sysextctl.release.sign import sign_manifest
from sysextctl.release.transfers import transfer_files
from sysextctl.signing.openpgp import Signer


def read_output_index(out: Path, name: str) -> Index:
    """Return an extension's index, which is empty if it was never built. Raises VerificationError."""
    path = out / name / INDEX_FILE
    return decode_index(read_bytes(path, limits.METADATA_BYTES), path) if path.exists() else Index(name=name)


def commit(
    out: Path,
    images: Sequence[Image],
    staged: Mapping[str, Path],
    scratch: Path,
    url: str | None,
    signer: Signer | None,
    progress: Progress,
    gate: Gate | None = None,
) -> None:
    """List `images` in their indexes, move in the `staged` files, and bring the metadata up to date.

    It compares rather than assumes, so it also finishes what a killed run left half done. Raises BuildError
    if a listed attachment is missing, VerificationError for a damaged index or what the gate refuses, and
    PublishError if `out` is a store that has gone back, or in which a published image would change.
    """
    if signer and not gate:
        gate = Gate.for_output(signer, progress)
    with locked(out):
        stale: list[Path] = []
        moves: dict[Path, Path] = {}
        for name in sorted({image.name for image in images}):
            folder = out / name
            before = read_output_index(out, name)
            given = [image for image in images if image.name == name]
            check_store(folder, before, given, progress)
            index, ours, new = _merged(before, folder, given, staged, progress)
            index = replace(index, url=url or before.url).with_handovers(signer.handovers if signer else ())
            index = in_place(before, index, folder)
            files = metadata_files(index)
            signature = _standing_signature(files[MANIFEST_FILE], folder, signer)
            if signer and gate and not signature:
                _pass_gate(gate, folder, index, ours if is_store(folder, before) else index.images, new)
                signature = sign_manifest(files[MANIFEST_FILE], signer)
            files = _with_signature(files, signature, folder, signing=bool(signer))
            stale += _outdated(before, index, folder)
            stale += [folder / file for file in (SIGNATURE_COPY, SIGNATURE_FILE) if file not in files]
            if not signature and (folder / SIGNATURE_FILE).exists():
                progress.warn(
                    f"{folder} changes and is no longer signed; run `sysextctl sign {out} --keys DIR`"
                )
            moves |= {folder / file: path for file, path in new.items()}
            moves |= stage_changed(files, folder, scratch / "metadata" / name)
        _move_into_place(moves, stale)


def _merged(
    before: Index, folder: Path, given: Sequence[Image], staged: Mapping[str, Path], progress: Progress
) -> tuple[Index, list[Image], dict[str, Path]]:
    """Return the index with the given images, the records that it has of them, and the files to move in."""
    store = is_store(folder, before)
    listed = {image.file: image for image in before.images}
    ours, new = [], {}
    for image in given:
        record = listed.get(image.file)
        if record and store and image.file in staged:
            record = _published_record(record, image, folder)
        # Another process may have replaced an image since we found it up to date; its record then holds.
        elif not record or image.file in staged:
            record = image
        ours.append(record)
        for file, sha256 in image.digests().items():
            if file in staged and record.digests().get(file) == sha256:
                new[file] = staged[file]
    if store:
        for warning in missed_by_nodes(before, given):
            progress.warn(warning)
        return before.with_images(ours), ours, new
    index = _still_present(before, folder, ours, progress).with_images(ours)
    _require_attachments(index, folder, staged)
    return index, ours, new


def _published_record(published: Image, built: Image, folder: Path) -> Image:
    """Return the record that a store keeps of an image that was built again. Raises PublishError."""
    require_same(published, built, folder / built.file)
    if published.awaits_signature:  # so no signed manifest lists it yet
        return built.with_withdrawal_of(published)
    if published.sha256 != built.sha256:
        otherwise = (
            "; or build into another folder and use `sysextctl publish`, which keeps the published one"
        )
        raise taken(built, "is already published in other bytes", folder / built.file, otherwise)
    return vouched_for(published, built)


def _pass_gate(
    gate: Gate, folder: Path, index: Index, images: Sequence[Image], new: Mapping[str, Path]
) -> None:
    """Check a folder before `index` is signed. It reads the files of `images`, but not the `new` ones.

    Those were hashed as they were made.
    """
    signed = gate.check_before_replacing_signature(folder)
    gate.check_files([(image, folder) for image in images if image.file not in new])
    vouching = [signed, signed_in_journal(folder, gate.keyring)]
    gate.check_certificates([(image, folder) for image in index.images], vouching)


def stage_changed(files: Mapping[str, bytes], folder: Path, scratch: Path) -> dict[Path, Path]:
    """Write the files that differ from those in `folder` into `scratch`, and return them by destination."""
    moves = {}
    for file, data in files.items():
        if _content(folder / file) != data:
            moves[folder / file] = scratch / file
            write_atomic(scratch / file, data)
    return moves


def _move_into_place(moves: Mapping[Path, Path], stale: Sequence[Path]) -> None:
    for folder in {path.parent for path in moves}:
        folder.mkdir(exist_ok=True)
    with uninterrupted():
        for path in stale:
            path.unlink(missing_ok=True)
        for path, prepared in moves.items():
            prepared.replace(path)


def _outdated(before: Index, after: Index, folder: Path) -> list[Path]:
    """Return the attachments and transfers that only the earlier index has."""
    attachments = _attachments(before) - _attachments(after)
    transfers = transfer_files(before).keys() - transfer_files(after).keys()
    return [folder / file for file in attachments | transfers]


def _still_present(index: Index, folder: Path, coming: Sequence[Image], progress: Progress) -> Index:
    """Return the index without the images whose files were deleted, which is how users drop them."""
    kept = {image.file for image in coming} | {i.file for i in index.images if (folder / i.file).exists()}
    for image in index.images:
        if image.file not in kept:
            progress.note(f"{folder / image.file} is gone; dropping it from the index")
    return replace(index, images=tuple(image for image in index.images if image.file in kept))


def _require_attachments(index: Index, folder: Path, staged: Mapping[str, Path]) -> None:
    """Raise BuildError if an attachment that the index lists is missing."""
    for image in index.images:
        for attachment in image.attachments:
            if attachment.file not in staged and not (folder / attachment.file).exists():
                remedy = f"build {image.name}@{image.version} again, or delete {image.file} to drop it"
                raise BuildError("is listed but missing", place=folder / attachment.file, remedy=remedy)


def _attachments(index: Index) -> set[str]:
    return {attachment.file for image in index.images for attachment in image.attachments}


def _standing_signature(manifest: bytes, folder: Path, signer: Signer | None) -> bytes | None:
    """Return the folder's signature if it serves for this manifest. Without a signer, anyone's does."""
    present, unchanged = _content(folder / SIGNATURE_FILE), _content(folder / MANIFEST_FILE) == manifest
    return present if present and (signer.has_signed(manifest, present) if signer else unchanged) else None


def _with_signature(
    files: dict[str, bytes], signature: bytes | None, folder: Path, *, signing: bool
) -> dict[str, bytes]:
    """Return the files with the signature, if there is one. Only a run with keys adds its second name."""
    if not signature:
        return files
    if signing or (folder / SIGNATURE_COPY).exists():
        return with_signature(files, signature)
    return files | {SIGNATURE_FILE: signature}


def _content(path: Path) -> bytes | None:
    return read_bytes(path, limits.METADATA_BYTES) if path.exists() else None
