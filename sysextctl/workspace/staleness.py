"""Holds the images of an index, a folder's or a store's, against those that the project means.

It uses no network, reads no image, and takes time in proportion to the number of images. Each command decides
what a verdict costs. An upgrade of sysextctl alone never makes an image stale.
"""

import dataclasses
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from sysextctl.base.arch import Arch
from sysextctl.base.errors import SysextError
from sysextctl.base.spec import Spec
from sysextctl.base.urls import file_name
from sysextctl.builder.lock import Lock
from sysextctl.builder.plan.inputs import Inputs, gather
from sysextctl.builder.plan.model import Plan, make_plan
from sysextctl.builder.recipe.catalog import folder_of, is_bundled
from sysextctl.builder.recipe.model import Recipe
from sysextctl.builder.recipe.options import option_values
from sysextctl.builder.recipe.request import keys_for, require_served, sources_for
from sysextctl.builder.resolve.built import built_sources
from sysextctl.builder.resolve.resolver import followed_url
from sysextctl.builder.sources.interface import local_digest
from sysextctl.release.build_key import content_digest_in
from sysextctl.release.index import Image, Index, version_label
from sysextctl.workspace.selection import Wanted, images_by_version
from sysextctl.workspace.workspace import Workspace

State = Literal["current", "stale", "superseded", "unknown", "extra", "missing", "withdrawn"]

# The index repeats these keys of a recipe, so they can be compared whichever release built the image.
_KEYS_FOR_NODES = {
    "version_prefix": "versionPrefix",
    "requires": "requires",
    "replaces": "replaces",
    "start": "start",
    "waits_for": "waitsFor",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Verdict:
    """Says how one image, built or only wanted, stands to the project.

    - `current`: the project means it, and a build would make the same.
    - `stale`: the project means this version and revision, but with another format, recipe, option or source.
    - `superseded`: its bundled recipe has changed or has a higher revision, or its recipe can no longer be
      built. An upgrade can cause each of these, so that is a warning at most.
    - `unknown`: the project means it and no difference shows, but not everything could be compared.
    - `extra`: the project does not mean this extension, version, revision or architecture.
    - `missing`: the project means an image that the index lacks.
    - `withdrawn`: the project means it, but it was withdrawn.
    """

    state: State
    name: str
    architecture: Arch
    image: Image | None = None
    """None only if it is missing."""
    wanted: Wanted | None = None
    """None if it is extra, or the project file lists no extensions."""
    reason: str = ""
    """Why it is stale, superseded or unknown: a clause such as "its recipe has changed"."""
    affects_nodes: bool = True
    """False if it is stale only in what checks and boot tests read."""

    @property
    def subject(self) -> str:
        """The image's file name, or for a missing one its name, version and architecture."""
        if self.image or not self.wanted:
            return self.image.file if self.image else self.name
        version = self.wanted.release or self.wanted.asked
        label = f" {version_label('', version, self.wanted.revision)}" if version else ""
        return f"{self.name}{label} for {self.architecture}"

    def __str__(self) -> str:
        """Return a sentence for a warning or an error, without a remedy."""
        said = "not among the project's images" if self.state == "extra" else self.state
        return f"{self.subject} is {said}" + (f": {self.reason}" if self.reason else "")


def compare(workspace: Workspace, index: Index) -> list[Verdict]:
    """Return a verdict on each image of an index, and on each wanted image of that extension that it lacks.

    For an extension that has no index, pass `Index(name=NAME)`. If the project file lists no extensions, or
    there is none, every image is `unknown`. Raises InputError if the recipe or the lock cannot be read.
    """
    if not workspace.project.extensions:
        return [_verdict("unknown", None, image, "no project file lists it") for image in index.images]
    listed = index.name in workspace.project.extensions
    verdicts = judge_wanted(workspace, index, workspace.wanted([Spec(index.name)]) if listed else [])
    meant = {verdict.image.file for verdict in verdicts if verdict.image}
    return verdicts + [_verdict("extra", None, image) for image in index.images if image.file not in meant]


def judge_wanted(workspace: Workspace, index: Index, wanted: Sequence[Wanted]) -> list[Verdict]:
    """Return one verdict for each image that `wanted` means. Raises InputError if the lock cannot be read."""
    by_version = images_by_version(index)
    verdicts: dict[str, Verdict] = {}  # a series and a version may mean one image
    for one in (each.as_built(by_version) for each in wanted):
        candidates = replace(index, images=tuple(by_version[one.release])) if one.release else index
        for architecture in one.architectures:
            verdict = _find_and_judge(workspace, one, candidates, architecture)
            verdicts.setdefault(verdict.subject, verdict)
    return list(verdicts.values())


def judge(workspace: Workspace, wanted: Wanted, image: Image, lock: Lock | None = None) -> Verdict:
    """Return whether the image that `wanted` found is current, stale, superseded or unknown.

    `lock` stands in for the project's. Raises InputError if that cannot be read.
    """
    recipe, project, lock = wanted.recipe, workspace.project, lock or workspace.lock
    # Where the project file names no format, `build --format` may choose one.
    if "format" in project.place.children and image.format != project.format:
        return _verdict(
            "stale", wanted, image, f"it is {image.format}, and the project's format is {project.format}"
        )
    if recipe is None:
        return _verdict("unknown", wanted, image, "its recipe is not at hand")
    if image.revision != wanted.revision:
        state: State = "superseded" if wanted.listed else "unknown"
        return _verdict(state, wanted, image, f"the recipe is at revision {wanted.revision}")
    if reason := _other_option(recipe, wanted, image) or _moved_source(lock, wanted, image):
        return _verdict("stale", wanted, image, reason)
    if wanted.asked is None and not wanted.listed:
        return _verdict("unknown", wanted, image, "nothing names its version")
    try:
        plan = _at_former_addresses(_plan(workspace, wanted, image), lock, image)
        other_version = _other_source_version(plan, lock, wanted, image)
    except SysextError as error:
        return _verdict("superseded", wanted, image, f"its recipe cannot be built: {error.cause}")
    if other_version:
        return _verdict("superseded" if is_bundled(recipe) else "stale", wanted, image, other_version)
    if is_bundled(recipe) and content_digest_in(image.build_key) is None:
        return _verdict("unknown", wanted, image, "an older release built it, from its own recipe")
    return _judge_by_plan(plan, lock, wanted, image)


def _judge_by_plan(plan: Plan, lock: Lock, wanted: Wanted, image: Image) -> Verdict:
    recipe = plan.recipe
    changed: State = "superseded" if is_bundled(recipe) else "stale"
    whose = "the bundled recipe" if is_bundled(recipe) else "its recipe"
    if key := _changed_key(plan, image):
        return _verdict(changed, wanted, image, f"`{key}` has changed in {whose}")
    if name := _repinned_source(plan, image):
        return _verdict(
            changed, wanted, image, f"{whose} gives the source '{name}' another address or digest"
        )
    same_content, local_sources = _same_content(plan, image), _same_local_sources(plan, image)
    if same_content is False:
        return _verdict(changed, wanted, image, f"{whose} has changed")
    if False in local_sources:
        return _verdict(changed, wanted, image, "a local source has changed")
    if (plan.probes, recipe.overrides, recipe.waive) != (image.probes, image.overrides, image.waive):
        reason = f"`probes`, `overrides` or `waive` has changed in {whose}"
        return _verdict(changed, wanted, image, reason, affects_nodes=False)
    if same_content is None or None in local_sources:
        return _verdict("unknown", wanted, image, "an older release built it, or a local file is not at hand")
    downloaded = (source.name for source in plan.sources if source.kind.needs_lock)
    if not all(lock.source(image.name, image.version, name) for name in downloaded):
        return _verdict("unknown", wanted, image, "its sources are not locked")
    return _verdict("current", wanted, image)


def _verdict(
    state: State, wanted: Wanted | None, image: Image, reason: str = "", *, affects_nodes: bool = True
) -> Verdict:
    return Verdict(
        state=state,
        name=image.name,
        architecture=image.architecture,
        image=image,
        wanted=wanted,
        reason=reason,
        affects_nodes=affects_nodes,
    )


def _find_and_judge(workspace: Workspace, wanted: Wanted, index: Index, architecture: Arch) -> Verdict:
    if image := wanted.find(index, architecture):
        return judge(workspace, wanted, image)
    restored = tuple(replace(image, withdrawn=False) for image in index.images if image.withdrawn)
    if image := wanted.find(replace(index, images=restored), architecture):
        return _verdict("withdrawn", wanted, replace(image, withdrawn=True))
    return Verdict(state="missing", name=index.name, architecture=architecture, wanted=wanted)


def _other_option(recipe: Recipe, wanted: Wanted, image: Image) -> str | None:
    """Return how the project file now sets an option otherwise. A new default is the recipe's change.

    Raises InputError if it sets one that the recipe cannot take.
    """
    built = image.options or {}
    if not built and not wanted.options:
        return None
    usual = option_values(recipe.options, {}, recipe.place)
    for name, value in option_values(recipe.options, wanted.options, wanted.place.at("options")).items():
        if (had := built.get(name, usual[name])) != value:
            return f"its option '{name}' is '{had}', and the project means '{value}'"
    return None


def _moved_source(lock: Lock, wanted: Wanted, image: Image) -> str | None:
    """Return how the project file or the lock now gives a source another version or other bytes."""
    for name, built in built_sources(image).items():
        locked = lock.source(image.name, image.version, name) if built.first.trust != "local" else None
        version = wanted.source_versions.get(name) or (locked and locked.version)
        if version and version != built.version:
            return f"it has {name} {built.version}, and the project means {version}"
        digests = [download.digest for download in locked.downloads_for(image.architecture)] if locked else []
        if digests and digests != [download.digest for download in built.downloads]:
            return f"the lock has other bytes for its source '{name}'"
    return None


def _plan(workspace: Workspace, wanted: Wanted, image: Image) -> Plan:
    """Return today's plan for the image, without downloads. A source that follows a URL keeps its version."""
    request = dataclasses.replace(wanted, asked=image.version).request(workspace.catalog)
    request = replace(request, architectures=(image.architecture,))
    require_served(request, image.version)
    built = {name: source.version for name, source in built_sources(image).items()}
    followed = {
        name: built[name]
        for name, source in sources_for(request.recipe, image.version).items()
        if name in built and keys_for(source, image.version, None).follow
    }
    request = replace(request, source_versions=followed | request.source_versions)
    return make_plan(request, image.version, image.architecture, Lock())


def _at_former_addresses(plan: Plan, lock: Lock, image: Image) -> Plan:
    """Return the plan with the image's address for each file that has only moved, as to another host.

    `_moved_source` has made sure that the lock has the image's bytes. A file's name can go into the image.
    """
    built = {name: source.address for name, source in built_sources(image).items()}
    sources = []
    for source in plan.sources:
        now, before = source.pinned.address, built.get(source.name)
        locked = lock.source(image.name, image.version, source.name)
        pinned = [download.url for download in locked.downloads_for(image.architecture)] if locked else []
        if before and before != now and pinned == [now] and file_name(before) == file_name(now):
            sources.append(replace(source, pinned=replace(source.pinned, address=before)))
        else:
            sources.append(source)
    return replace(plan, sources=tuple(sources))


def _other_source_version(plan: Plan, lock: Lock, wanted: Wanted, image: Image) -> str | None:
    """Return how the recipe now chooses a source's version otherwise, as when the project lets go of it."""
    built = {name: source.version for name, source in built_sources(image).items()}
    for source in plan.sources:
        if source.name not in built or source.name in wanted.source_versions:
            continue
        has = f"it has {source.name} {built[source.name]}"
        if source.version != built[source.name]:
            return f"{has}, and the recipe means {source.version}"
        keys = keys_for(plan.recipe.sources[source.name], image.version, None)
        locked = lock.source(image.name, image.version, source.name)
        if keys.follow and locked and locked.follows != followed_url(keys, image.version):
            return f"{has}, which was not locked from the URL that the recipe follows"
    return None


def _repinned_source(plan: Plan, image: Image) -> str | None:
    """Return a source for which the recipe states another address or digest than the image has."""
    built = built_sources(image)
    for source in plan.sources:
        address, digest = built[source.name].address, built[source.name].first.digest
        if address and address != source.pinned.address:
            return source.name
        stated = source.pinned.digest
        if stated and len(stated) == len(digest) and stated != digest:  # one algorithm
            return source.name
    return None


def _changed_key(plan: Plan, image: Image) -> str | None:
    """Return a key of the recipe in which it differs from what the index says of the image."""
    for field, key in _KEYS_FOR_NODES.items():
        planned = getattr(plan if hasattr(plan, field) else plan.recipe, field)
        if planned != getattr(image, field):
            return key
    sources = {(source.name, source.version) for source in plan.sources}
    built = {(name, source.version) for name, source in built_sources(image).items()}
    return "sources" if sources != built else None


def _same_content(plan: Plan, image: Image) -> bool | None:
    """Return whether the recipe makes the image's files as it did, or None if that cannot be told."""
    recorded = content_digest_in(image.build_key)
    if recorded is None:
        return None
    try:
        own = gather(replace(plan, sources=()))
    except SysextError:
        return None  # a file that only the building job has
    return Inputs(plan, own.copied, own.named, {}).content_digest() == recorded


def _same_local_sources(plan: Plan, image: Image) -> list[bool | None]:
    """Return for each local source whether the image has its bytes, or None if it is not at hand."""
    built = {component.name: component.digest for component in image.components}
    answers: list[bool | None] = []
    for source in plan.sources:
        try:
            found = source.kind.read_local(source.pinned, folder_of(plan.recipe))
        except SysextError:
            answers.append(None)  # only the building job has it
        else:
            if found is not None:
                answers.append(local_digest(found) == built[source.name])
    return answers
