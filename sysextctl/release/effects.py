"""Says what a store takes of the images that it is given, and what nodes would miss. It does no I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from sysextctl.release.build_key import content_digest_in
from sysextctl.release.index import Image, Index

# Node configs that are rendered from a store read these from its index.
_READ_BY_CONFIGS = {"start": "start", "waits_for": "waitsFor", "requires": "requires", "replaces": "replaces"}


def missed_by_nodes(published: Index, given: Iterable[Image]) -> Iterator[str]:
    """Yield a warning for each way in which the given images would not reach nodes as they are meant to."""
    by_file = {image.file: image for image in published.images}
    # The index is sorted, so the last of each kind stays.
    newest = {image.architecture: image for image in published.images}
    revisions = defaultdict(list)
    for image in published.images:
        revisions[image.version, image.architecture].append(image)
    for image in given:
        if image.file in by_file:
            yield from _lost_metadata(by_file[image.file], image)
            continue
        if higher := [i for i in revisions[image.version, image.architecture] if i.revision > image.revision]:
            yield (
                f"{image.file} has a lower revision than the published {higher[-1].file}, so no node that "
                f"has that one takes it; raise `revision` above {higher[-1].revision}"
            )
        if last := newest.get(image.architecture):
            yield from _changed_kind(last, image)
            if (last.options or {}) != (image.options or {}):
                yield (
                    f"{image.file} has other `options` than the published {last.file}, and nodes update "
                    "whatever the options are; if both kinds are in use, give each a store of its own"
                )


def vouched_for(published: Image, built: Image) -> Image:
    """Return the record of a published image, once a build has made the same files again.

    It takes what no node reads: the recipe's checks, and the build key if the recipe was rewritten. With the
    old key the image would count as stale for good.
    """
    if any(_lost_metadata(published, built)):
        return published
    old, new = content_digest_in(published.build_key), content_digest_in(built.build_key)
    rewritten = old and new and old != new
    key = built.build_key if rewritten else published.build_key
    return replace(
        published, build_key=key, probes=built.probes, overrides=built.overrides, waive=built.waive
    )


def _lost_metadata(published: Image, built: Image) -> Iterator[str]:
    changed = [
        key for name, key in _READ_BY_CONFIGS.items() if getattr(published, name) != getattr(built, name)
    ]
    if changed:
        yield (
            f"{built.file} is already published with another `{'`, `'.join(changed)}`, which configs "
            f"rendered from the store keep; raise `revision` above {built.revision} to publish the change"
        )
    if published.hyphens != built.hyphens:
        yield (
            f"{built.file} is already published with another `hyphens`, which decides whether nodes update "
            f"to it; raise `revision` above {built.revision} to publish the change"
        )
    if _sources(published) != _sources(built):
        yield (
            f"{built.file} is already published with the same files, but from other sources, which its SBOM "
            f"and provenance keep; raise `revision` above {built.revision} to publish the change"
        )


def _sources(image: Image) -> set[tuple[str, str, str]]:
    return {(source.name, source.version, source.digest) for source in image.components}


def _changed_kind(last: Image, image: Image) -> Iterator[str]:
    if last.version_prefix != image.version_prefix:
        yield (
            f"{image.file} has another `versionPrefix` than the published {last.file}, so running nodes "
            "never see it as an update; restore the prefix, or provision the nodes again"
        )
    if last.verity and not image.verity:
        yield (
            f"{image.file} is {image.format}, but the published {last.file} is verity; a node with "
            "`signedOnly` that takes it merges no extension at all"
        )
