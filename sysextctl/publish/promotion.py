"""Copies published images, byte for byte, from one store into another."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sysextctl.base.files import human_size
from sysextctl.base.tasks import parallel
from sysextctl.publish.gather import Built
from sysextctl.publish.operations import Publication, reported, transfer_url
from sysextctl.publish.publisher import Change, Publisher
from sysextctl.publish.reading import Published
from sysextctl.publish.store import Store
from sysextctl.release.gate import PublishError
from sysextctl.release.index import Image


def promote(
    store: Store,
    chosen: Mapping[Publisher, tuple[Published, Sequence[Image]]],
    scratch: Path,
    *,
    url: str | None,
    default_url: str | None,
    signed_only: bool,
) -> Publication:
    """Add the chosen images of a source to each publisher's extension, once all of them are verified.

    The transfers name `url`, else the store's own, else `default_url`; never the source's. Raises
    PublishError for a refusal, and VerificationError for a file that is not what its signed index says.
    """
    changes = {}
    for publisher, (_, images) in chosen.items():
        built = [Built(image, scratch / publisher.name, None) for image in images]
        own_url = transfer_url(store, publisher.index, url) or default_url
        changes[publisher] = Change(add=built, url=own_url, signed_only=signed_only, same_bytes=True)
        _require_promotable(publisher, images)
        publisher.plan(changes[publisher])  # to refuse before a long download
    served: set[str] = set()
    for publisher, (source, images) in chosen.items():
        _fetch(store, publisher, source, images, scratch / publisher.name)
        served |= publisher.served(changes[publisher].add)
    results = []
    for publisher, index in store.change(changes).items():
        source, images = chosen[publisher]
        _warn_of_url(store, index.name, index.url, source.index.url)
        files = {image.file for image in images}
        results += [
            reported(index, image, "skipped" if image.file in served else "promoted")
            for image in index.images
            if image.file in files
        ]
    return Publication(results, [publisher.name for publisher in chosen], store.dry_run)


def _require_promotable(publisher: Publisher, images: Sequence[Image]) -> None:
    published = publisher.published
    for image in images:
        if image.file in published and published[image.file].withdrawn:
            raise PublishError(
                "was withdrawn from this store, and a withdrawal cannot be undone",
                place=publisher.folder.place_of(image.file),
                remedy="promote another version or revision, or name the images to promote",
            )
        if image.awaits_signature:
            raise PublishError(
                f"{image.file} is a verity image without its signature, and promoted bytes never change",
                remedy="use `sysextctl publish`, which signs it",
            )


def _fetch(
    store: Store, publisher: Publisher, source: Published, images: Sequence[Image], folder: Path
) -> None:
    """Download the images that the target lacks, or has lost a file of, and take them through the gate."""
    published, names = publisher.published, publisher.state.names
    needed = [i for i in images if i.file not in published or published[i.file].digests().keys() - names]

    def download(image: Image) -> None:
        with store.progress.task(f"reading {image.file} ({human_size(image.size)})"):
            for part in image.parts:
                source.folder.download(part, folder)

    folder.mkdir()
    parallel(download, needed, source.folder.transfers_at_once)
    store.gate.check_files([(image, folder) for image in needed])
    gate = store.gate.with_certificates_of([publisher.index])
    if foreign := [image for image in needed if not gate.knows_certificate(image)]:
        store.progress.warn(
            f"{foreign[0].file} keeps its verity signature, whose certificate is new to "
            f"{publisher.folder.place} and is not among this key's; nodes that take it trust that for good"
        )


def _warn_of_url(store: Store, name: str, url: str | None, of_source: str | None) -> None:
    remedy = "give the store its own `url` under `stores:`, or pass --url"
    if url is None:
        store.progress.warn(f"{name} gets no transfer files, since the store's URL is not known; {remedy}")
    elif url == of_source:
        store.progress.warn(f"{name}: the transfers of both stores name {url}; {remedy}")
