"""Decides which images of one store go into another, and whether nodes could use them there."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from sysextctl.base.errors import InputError, VerificationError, abridged
from sysextctl.base.fields import split_requirement
from sysextctl.base.files import scratch_folder
from sysextctl.base.spec import Spec, parse_specs
from sysextctl.hosts import requirements
from sysextctl.hosts.host import BuiltIn
from sysextctl.publish.operations import Publication
from sysextctl.publish.promotion import promote
from sysextctl.publish.publisher import Publisher
from sysextctl.publish.reading import Published, Reader
from sysextctl.publish.store import Store
from sysextctl.release.gate import PublishError
from sysextctl.release.index import Image, Index, image_order
from sysextctl.workspace.hosts import find_standard
from sysextctl.workspace.origin import StoreLocation
from sysextctl.workspace.selection import Wanted, published_image
from sysextctl.workspace.staleness import Verdict, judge_wanted
from sysextctl.workspace.workspace import Workspace

_VERSIONS_SHOWN = 8


def promote_between(
    workspace: Workspace, source: Reader, store: Store, location: StoreLocation, images: Sequence[str]
) -> Publication:
    """Promote each `NAME[@VERSION]`, or the project's images, from `source` into the store at `location`.

    Raises InputError if both are one store, or the source lacks an image; PublishError for a withdrawn image,
    an unmet requirement or a taken name; and VerificationError if either store cannot be trusted.
    """
    if source.address in (store.target.address, store.target.url, location.own_url):
        raise _same_store(source)
    specs = defaultdict(list)
    for spec in parse_specs(images) or [Spec(wanted.name) for wanted in _of_the_project(workspace)]:
        specs[spec.name].append(spec)
    publisher = cache(store.publisher)
    chosen: dict[Publisher, tuple[Published, Sequence[Image]]] = {}
    for name in specs:
        try:
            published = source.read(name)
        except VerificationError as error:
            error.remedy += "; if the source has a key of its own, name its keyring with --from-keyring"
            raise
        if published is None:
            remedy = "check the name and the store, or publish it there first"
            raise InputError(f"{name} is not published", place=source.place, remedy=remedy)
        if published.index.url == source.address and published.index == publisher(name).index:
            raise _same_store(source)  # the URL at which the destination is served
        found = {i.file: i for spec in dict.fromkeys(specs[name]) for i in _meant(workspace, published, spec)}
        chosen[publisher(name)] = published, sorted(found.values(), key=image_order)
    promoted = [image for _, each in chosen.values() for image in each]
    _check_requirements(workspace, promoted, lambda name: publisher(name).index, location)
    with scratch_folder(workspace.settings.cache_folder()) as scratch:
        return promote(
            store,
            chosen,
            scratch,
            url=location.own_url,
            default_url=location.url if location.url != source.address else None,
            signed_only=workspace.project.node.signed_only,
        )


def _same_store(source: Reader) -> InputError:
    cause = "is both the source and the destination"
    return InputError(cause, place=source.place, remedy="name two stores, like: promote staging production")


def _of_the_project(workspace: Workspace) -> list[Wanted]:
    if not workspace.project.extensions:
        remedy = "name them after the stores, like NAME@VERSION, or run it beside sysext.yaml"
        raise InputError("no project file says which images to promote", remedy=remedy)
    return workspace.require_wanted()


def _meant(workspace: Workspace, source: Published, spec: Spec) -> Iterator[Image]:
    """Yield the images that a spec means: all that the project asks for, or else those that are there."""
    index = source.index
    if spec.name in workspace.written.extensions:
        wanted = [_within_pools(workspace, each) for each in workspace.wanted([spec])]
    else:
        wanted = [published_image(spec, index, workspace.architectures)]
    verdicts = judge_wanted(workspace, index, wanted)
    if not verdicts:
        cause = f"the project file limits {spec} to other architectures"
        raise InputError(cause, place=workspace.project.place.at("extensions"), remedy="check --arch")
    any_found = any(verdict.image for verdict in verdicts)
    for verdict in verdicts:
        if verdict.image is None:
            if not any_found or (verdict.wanted and verdict.wanted.listed):
                raise _absent(verdict, source)
        elif verdict.state == "withdrawn":
            raise PublishError(
                f"was {verdict.image.status}, so it is not promoted",
                place=source.folder.place_of(verdict.image.file),
                remedy="promote another version or revision, or leave out its architecture with --arch",
            )
        else:
            if verdict.state == "stale":
                workspace.settings.progress.warn(f"{verdict}; it is promoted as it was published")
            yield verdict.image


def _within_pools(workspace: Workspace, wanted: Wanted) -> Wanted:
    """Limit a series that stands for a listed release to the architectures on which that is wanted."""
    if not wanted.stands_for:
        return wanted
    entries = workspace.wanted([Spec(wanted.name, wanted.stands_for.release)])
    in_use = {architecture for entry in entries for architecture in entry.architectures}
    return replace(wanted, architectures=tuple(a for a in wanted.architectures if a in in_use))


def _absent(verdict: Verdict, source: Published) -> InputError:
    labels = [image.label for image in reversed(source.index.usable(verdict.architecture))]
    return InputError(
        f"has no {verdict.subject} (there are: {abridged(labels, _VERSIONS_SHOWN) or 'none'})",
        place=source.folder.place,
        remedy="publish it there first, or name the images to promote, or their architecture with --arch",
    )


def _check_requirements(
    workspace: Workspace, promoted: Sequence[Image], index_of: Callable[[str], Index], location: StoreLocation
) -> None:
    """Raise PublishError for a requirement that the store, with the promoted images, and a host lack."""
    standard = find_standard(workspace.settings, workspace.project)
    for image in promoted:
        if not image.requires or requirements.RULE in image.waive:
            continue
        names = {split_requirement(requirement)[0] for requirement in image.requires}
        peers = [
            peer
            for name in sorted(names)
            for peer in index_of(name).usable(image.architecture) + [i for i in promoted if i.name == name]
            if peer.architecture == image.architecture
        ]
        if not (by_store := _unmet(image, peers, ())):
            continue
        # A node need not take what the store has, so the host's own extension may serve instead.
        hosts = [host_for(image.architecture) for host_for in standard.hosts()]
        by_host = {name for host in hosts for name in _unmet(image, (), host.builtins)}
        for requirement in image.requires:
            if (name := split_requirement(requirement)[0]) in by_store & by_host:
                has = abridged(dict.fromkeys(i.version for i in peers if i.name == name), _VERSIONS_SHOWN)
                raise PublishError(
                    f"{image.file} requires {requirement}, but this store has {has or 'none'} for "
                    f"{image.architecture}, and the host has none that fits",
                    place=location,
                    remedy=f"promote a version of {name} that fits, first or in the same command",
                )


def _unmet(image: Image, peers: Sequence[Image], builtins: Sequence[BuiltIn]) -> set[str]:
    found = requirements.unmet_requirements(image, peers, builtins, whole=True)
    return {unmet.name for unmet in found if unmet.certain}
