"""Finds which of a project's images a store still lacks."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from sysextctl.base import urls, versions
from sysextctl.base.arch import Arch
from sysextctl.base.errors import DownloadError, InputError, VerificationError, abridged
from sysextctl.base.fields import split_requirement
from sysextctl.base.progress import Progress
from sysextctl.base.tasks import parallel
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.resolve.resolver import Resolution
from sysextctl.hosts.requirements import are_compatible
from sysextctl.publish.journal import read_state, with_successors
from sysextctl.release.index import INDEX_FILE, Image
from sysextctl.release.manifest import MANIFEST_FILE
from sysextctl.release.store import Folder, load_index
from sysextctl.signing.openpgp import Keyring
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.publishing import open_store
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.staleness import Verdict, judge
from sysextctl.workspace.usable import holds
from sysextctl.workspace.workspace import Workspace

_BY_DESTINATION = "name the store as `publish` does, not by its URL"


@dataclass(frozen=True)
class MissingImage:
    """Describes one job, in which `sysextctl build NAME@VERSION --arch ARCH` writes `file`."""

    name: str
    version: str
    revision: int
    arch: Arch
    file: str
    node: str
    """A node to test it on: it and a version of each other extension of its pool, as `NAME@VERSION` words."""


@dataclass(frozen=True)
class _Published:
    """Holds what a store's index lists of one extension, by file name."""

    images: Mapping[str, Image]
    is_there: Callable[[Image], bool]


_NOTHING = _Published({}, lambda image: False)


def find_missing(
    workspace: Workspace, store: StrPath | None, *, keyring: StrPath | None, locked: bool, changed: bool
) -> list[MissingImage]:
    """Return the images that the store lacks and, with `changed`, those that are stale.

    Raises InputError, DownloadError, PublishError or VerificationError.
    """
    settings = workspace.settings
    location = workspace.project.url if store is None else str(store)
    if location is None:
        raise InputError(
            "there is no store to compare with", remedy="name one, or set `url:` in the project file"
        )
    resolution = workspace.resolver(locked=locked).resolve(workspace.requests())
    plans = resolution.plans
    trusted = cache(Keys(project=workspace.project, keyring=keyring).trusted)
    open_indexes = _by_url if urls.is_url(location) else _by_destination
    published = cache(open_indexes(location, settings, trusted))
    listed = [image for plan in plans if (image := published(plan.name).images.get(plan.file))]
    there = parallel(lambda image: image.withdrawn or published(image.name).is_there(image), listed)
    if gone := [image.file for image, is_there in zip(listed, there, strict=True) if not is_there]:
        settings.progress.warn(f"the store lists {abridged(gone, 4)}, but has lost the file or an attachment")
    differing = _differing(workspace, resolution, listed)
    done = {image.file for image in listed}.difference(gone)
    if changed:
        done -= {verdict.subject for verdict in differing}
    else:
        _warn_of_stale(differing, settings.progress)
    nodes = _test_nodes(workspace, resolution)
    return [
        MissingImage(
            plan.name, plan.version, plan.revision, plan.architecture, plan.file, nodes[plan.file].of(plan)
        )
        for plan in plans
        if plan.file not in done
    ]


def _differing(workspace: Workspace, resolution: Resolution, images: Sequence[Image]) -> list[Verdict]:
    """Return the verdict on each of the published images that a build would now make differently."""
    wanted = {plan.file: one for one, plan in workspace.plans_among(resolution)}
    verdicts = [
        judge(workspace, wanted[image.file], image, resolution.entries)
        for image in images
        if image.file in wanted
    ]
    return [verdict for verdict in verdicts if verdict.state in ("stale", "superseded")]


def _warn_of_stale(verdicts: Sequence[Verdict], progress: Progress) -> None:
    files = defaultdict(list)
    for verdict in verdicts:
        files[verdict.state, verdict.reason].append(verdict.subject)
    for (state, reason), names in files.items():
        progress.warn(
            f"the published {abridged(sorted(names), 4)} is {state}: {reason}; "
            "a fix reaches nodes only with a higher `revision`"
        )


def _by_destination(
    location: str, settings: Settings, keyring: Callable[[], Keyring]
) -> Callable[[str], _Published]:
    """Return a function that reads an extension's index as `publish` does, through the journal."""
    target = open_store(location, settings, writing=False)

    def index_of(name: str) -> _Published:
        folder = target.folder(name)
        if not folder.names():
            return _NOTHING
        state = read_state(folder, name, with_successors(keyring(), folder))
        if state.unfinished:
            # An empty matrix would skip the job that finishes it.
            settings.progress.note(f"{name}: the last publish did not finish, so all its images are listed")
            return _NOTHING
        images = {image.file: image for image in state.index.images} if state.index else {}
        return _Published(images, lambda image: all(part.file in state.names for part in image.parts))

    return index_of


def _by_url(location: str, settings: Settings, keyring: Callable[[], Keyring]) -> Callable[[str], _Published]:
    """Return a function that reads an extension's index as a node does, over HTTP."""
    client = settings.client()

    def index_of(name: str) -> _Published:
        folder = Folder(location, client) / name
        try:
            if folder.read(MANIFEST_FILE) is None and folder.read(INDEX_FILE) is None:
                return _NOTHING
            index = load_index(location, name, client, keyring())
            return _Published({image.file: image for image in index.images}, partial(holds, folder))
        except VerificationError as error:
            error.remedy = f"if a publish was interrupted, {_BY_DESTINATION}"
            raise
        except DownloadError as error:
            if error.status == 403:
                error.remedy = f"S3 answers so for a file that is not there: {_BY_DESTINATION}"
            raise

    return index_of


def _test_nodes(workspace: Workspace, resolution: Resolution) -> dict[str, "_TestNodes"]:
    """Return, by file, the nodes of the first pool that has each image. Other pools' images may conflict."""
    nodes = dict.fromkeys((plan.file for plan in resolution.plans), _TestNodes(resolution.plans))
    for pool in reversed(workspace.pools()) if workspace.written.pools else ():
        plans = [plan for _, plan in pool.plans_among(resolution)]
        nodes |= dict.fromkeys((plan.file for plan in plans), _TestNodes(plans))
    return nodes


class _TestNodes:
    """Gives each image a node to be tested on, with the newest compatible version of each other extension."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._newest_first: dict[Arch, dict[str, list[Plan]]] = defaultdict(lambda: defaultdict(list))
        for plan in sorted(plans, key=lambda plan: versions.sort_key(plan.version), reverse=True):
            self._newest_first[plan.architecture][plan.name].append(plan)
        self._required: dict[str, list[str]] = defaultdict(list)  # the ranges that others ask of each name
        for name, wanted in map(split_requirement, {each for plan in plans for each in plan.requires}):
            if wanted:
                self._required[name].append(wanted)
        self._known: dict[object, list[str]] = {}

    def of(self, plan: Plan) -> str:
        """Return the node as `NAME@VERSION` words."""
        # Versions that meet the same requirements get the same companions, so those are sought only once.
        met = [versions.in_range(plan.version, wanted) for wanted in self._required[plan.name]]
        key = (plan.name, plan.architecture, *met)
        if key not in self._known:
            self._known[key] = [f"{other.name}@{other.version}" for other in self._companions(plan)]
        return " ".join([f"{plan.name}@{plan.version}", *self._known[key]])

    def _companions(self, plan: Plan) -> list[Plan]:
        chosen, demanding = [plan], [plan]
        for name, candidates in self._newest_first[plan.architecture].items():
            for other in candidates if name != plan.name else ():
                if all(are_compatible(one, other) for one in (chosen if other.requires else demanding)):
                    chosen.append(other)
                    demanding += [other] if other.requires else []
                    break
        return chosen[1:]
