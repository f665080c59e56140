"""Adds images to a store, withdraws or prunes them, or signs the store again, and reports what was done."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, abridged, did_you_mean
from sysextctl.base.spec import Spec
from sysextctl.publish.align import align
from sysextctl.publish.gather import Built
from sysextctl.publish.publisher import Change, Publisher
from sysextctl.publish.retention import Retention
from sysextctl.publish.store import Store
from sysextctl.release.gate import PublishError
from sysextctl.release.index import Image, Index, Pruned, version_label

Status = Literal["published", "promoted", "skipped", "withdrawn", "recalled", "pruned"]


@dataclass(frozen=True)
class PublishedImage:
    """Reports what a run did with one image."""

    image: Image
    """As the store's index has it."""
    status: Status
    """What this run did, or would do. `skipped` means that the store was so already."""
    url: str | None
    """Where nodes fetch it, if that is known."""


@dataclass(frozen=True)
class Publication:
    """Reports what a run did to a store, or would do."""

    images: list[PublishedImage]
    extensions: list[str]
    dry_run: bool
    pruned: list[Pruned] = field(default_factory=list)
    """The images that it withdrew or recalled, but that the store had pruned already."""


def add_images(
    store: Store,
    publishers: Mapping[str, Publisher],
    extensions: Mapping[str, Sequence[Built]],
    url: str | None,
    *,
    flat: bool,
    signed_only: bool,
) -> Publication:
    """Publish the images that `Store.admit` returned these publishers for. `url` is the store's.

    Raises PublishError if a name is taken by other files, and VerificationError for an untrusted store.
    Raises InputError if only the images name a URL, and they disagree.
    """
    changes = {}
    served: set[str] = set()
    for name, built in extensions.items():
        publisher = publishers[name]
        changes[publisher] = Change(
            add=built, url=transfer_url(store, publisher.index, url, built), signed_only=signed_only
        )
        served |= publisher.served(built)
    results = []
    for publisher, index in store.change(changes, flat=flat).items():
        by_file = {image.file: image for image in index.images}
        for item in extensions[index.name]:
            image = by_file[item.image.file]
            if image.withdrawn:
                store.progress.warn(f"{image.file} stays withdrawn; raise `revision` to replace it")
            if image.sha256 != item.image.sha256 and store.signer and not store.dry_run:
                align(item, image, publisher.folder, store.signer, store.gate.with_certificates_of([index]))
            results.append(reported(index, image, "skipped" if image.file in served else "published"))
    return Publication(results, list(extensions), store.dry_run)


def withdraw(
    store: Store, specs: Sequence[Spec], architectures: Sequence[Arch], *, recall: bool = False
) -> Publication:
    """Withdraw or recall the images that the specs name. Raises InputError if one is not published."""
    publishers: dict[str, Publisher] = {}
    named: dict[str, list[Image | Pruned]] = defaultdict(list)
    for spec in specs:
        if not spec.version:
            raise InputError(f"'{spec}' names no version", remedy="write NAME@VERSION, or NAME@VERSION-rN")
        if spec.name not in publishers:
            publishers[spec.name] = store.publisher(spec.name, existing=True, salvage=True)
        named[spec.name] += _named(publishers[spec.name], spec, architectures)
    chosen = {image.file: image for images in named.values() for image in images}
    indexes = store.change(dict.fromkeys(publishers.values(), Change(withdraw=chosen, recall=recall)))
    done: Status = "recalled" if recall else "withdrawn"
    results = []
    for index in indexes.values():
        for image in index.images:
            if image.file in chosen:
                before = chosen[image.file]
                already = before.recalled if recall else before.withdrawn
                results.append(reported(index, image, "skipped" if already else done))
            elif image.offered and any(_revises(image, earlier) for earlier in named[index.name]):
                store.progress.warn(
                    f"{image.file} is still offered; if it is bad too, withdraw {image.name}@{image.label}"
                )
    pruned = [record for index in indexes.values() for record in index.pruned if record.file in chosen]
    return Publication(results, list(publishers), store.dry_run, pruned)


def prune(store: Store, retentions: Mapping[Publisher, Retention]) -> Publication:
    """Delete the images that need not stay, and finish what an earlier run left.

    Raises PublishError if the store does not let a file be deleted.
    """
    listed = {publisher: retention.surplus(publisher.index) for publisher, retention in retentions.items()}
    changes = {}
    for publisher, retention in retentions.items():
        if listed[publisher] or publisher.index.pruned:
            changes[publisher] = Change(prune=partial(retention.still_surplus, listed[publisher]))
    results = []
    for publisher, index in store.change(changes).items() if changes else ():
        gone = index.pruned_files()
        results += [reported(index, image, "pruned") for image in listed[publisher] if image.file in gone]
        if not store.dry_run and (left := gone & publisher.folder.names()):
            raise PublishError(
                f"still holds {abridged(sorted(left), 3)}, which its index has pruned",
                place=publisher.folder.place,
                remedy="allow deleting (s3:DeleteObject), and run the command again",
            )
    return Publication(results, [publisher.name for publisher in retentions], store.dry_run)


def sign_again(store: Store, names: Sequence[str], url: str | None, place: object) -> Publication:
    """Finish and sign the named extensions, or all, with transfers for the store's `url`.

    Raises InputError if there are none, or one is absent.
    """
    publishers = store.existing(names, place)
    store.change(
        {publisher: Change(url=transfer_url(store, publisher.index, url)) for publisher in publishers}
    )
    return Publication([], [publisher.name for publisher in publishers], store.dry_run)


def transfer_url(store: Store, index: Index, named: str | None, built: Sequence[Built] = ()) -> str | None:
    """Return the destination's URL, and warn if it changes.

    That is the `named` one, else the store's own. Only a new store takes the one that the images were built
    for. Raises InputError if they then disagree.
    """
    url = named or index.url or store.target.url
    built_for = sorted({item.url for item in built if item.url})
    if url is None and len(built_for) > 1:
        cause = f"the images of {index.name} were built for {' and '.join(built_for)}"
        raise InputError(cause, remedy="set the store's `url` in the project file")
    url = url or next(iter(built_for), None)
    if others := [other for other in built_for if other != url]:
        store.progress.note(f"{index.name} was built for {others[0]}; the store's transfers name {url}")
    if index.url not in (None, url):
        store.progress.warn(
            f"{index.name}: the update URL in its transfer files changes from {index.url} to {url}"
        )
    return url


def _named(publisher: Publisher, spec: Spec, architectures: Sequence[Arch]) -> list[Image | Pruned]:
    """Return the images of exactly this version and revision. Nodes may still run a pruned one."""
    label = version_label("", spec.version or "", spec.revision or 0)
    known: list[Image | Pruned] = [*publisher.index.images, *publisher.index.pruned]
    found = [image for image in known if image.architecture in architectures]
    if named := [image for image in found if image.label.removeprefix("v") == label]:
        return named
    remedy = did_you_mean(label, [image.label for image in found])
    raise InputError(f"{spec} is not published", place=publisher.folder.place, remedy=remedy)


def _revises(later: Image, image: Image | Pruned) -> bool:
    same = (later.version, later.architecture) == (image.version, image.architecture)
    return same and later.revision > image.revision


def reported(index: Index, image: Image, status: Status) -> PublishedImage:
    """Return the report of what a run did with an image of this index."""
    return PublishedImage(image, status, index.url and image.url_in(index.url))
