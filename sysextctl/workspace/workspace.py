"""Opens a project with its recipes, lock and cache, and says what is wanted of it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.base.spec import Spec, parse_specs
from sysextctl.builder.lock import LOCK_FILE, Lock, load_lock
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.recipe.catalog import Catalog
from sysextctl.builder.recipe.request import Request
from sysextctl.builder.resolve.resolver import Resolution, Resolver
from sysextctl.builder.sources.cache import Cache
from sysextctl.project.model import Project
from sysextctl.project.pools import Pool
from sysextctl.workspace.selection import Wanted, wanted_images
from sysextctl.workspace.settings import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Workspace:
    """Holds what one command works on. The project file is read once, when it is opened."""

    settings: Settings
    project: Project
    """What the command means: all that the pools need, or what one pool has. It lists no pools itself."""
    catalog: Catalog
    cache: Cache
    written: Project
    """The project as its file says it, with its pools."""
    pool: str | None = None
    """The pool that `project` stands for, if it stands for one."""
    _loaded: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, settings: Settings | None, *, project_required: bool) -> "Workspace":
        """Read the project file and open its workspace. Raises InputError if it or `--recipes` is wrong."""
        settings = settings or Settings()
        return cls.of(settings, settings.load_project(required=project_required))

    @classmethod
    def of(cls, settings: Settings, project: Project) -> "Workspace":
        """Open the workspace of a loaded project. Raises InputError if a folder of recipes is missing."""
        folders = [Path(folder) for folder in settings.recipes]
        for folder in folders:
            if not folder.is_dir():
                raise InputError("no such folder of recipes", place=folder, remedy="check --recipes")
        _warn_of_unbuildable(project, settings)
        cache = settings.open_cache(project)
        needed = project.needed()
        _warn_of_unneeded(project, needed, settings)
        return cls(settings, needed, Catalog(folders or [project.folder / "recipes"]), cache, project)

    def for_pool(self, name: str) -> "Workspace":
        """Return the workspace as one pool sees it.

        Raises InputError for an unknown pool, or one of another architecture than was asked for.
        """
        if name == self.pool:
            return self
        pool = self.written.pool(name)
        if not self._admits(pool):
            cause = f"the pool {name} is for {pool.architecture}, not for {self.architectures[0]}"
            raise InputError(cause, place=pool.place.at("architecture"), remedy="leave out --arch")
        view = replace(self, project=self.written.for_pool(pool), pool=name)
        return view.narrowed(()) if pool.architecture else view

    def outside_pools(self, extensions: Sequence[str] = ()) -> "Workspace":
        """Return the workspace of a node in no pool: it has what no pool lists, and these extensions."""
        return replace(self, project=self.written.for_pool(Pool(extensions=tuple(extensions))))

    def pools(self) -> list["Workspace"]:
        """Return the workspace of each pool that `--arch` admits, or just this one if there are no pools.

        Raises InputError if it admits none.
        """
        if self.pool or not self.written.pools:
            return [self]
        if names := [name for name in self.written.pools if self._admits(self.written.pool(name))]:
            return [self.for_pool(name) for name in names]
        cause = f"no pool is for {self.architectures[0]}"
        raise InputError(cause, place=self.written.place.at("pools"), remedy="check --arch")

    def _admits(self, pool: Pool) -> bool:
        return not self.settings.architectures or pool.architecture in (None, *self.architectures)

    def load_once(self, key: Hashable, load: Callable[[], T]) -> T:
        """Return what `load` first gave for this key, so that all pools of one command see the same."""
        if key not in self._loaded:
            self._loaded[key] = load()
        return cast(T, self._loaded[key])

    def narrowed(self, architectures: Sequence[Arch]) -> "Workspace":
        """Return this workspace as if only these architectures had been asked for."""
        return replace(self, settings=replace(self.settings, architectures=architectures))

    @property
    def lock_path(self) -> Path:
        return self.project.folder / LOCK_FILE

    @property
    def lock(self) -> Lock:
        """The lock as it was when it was first asked for."""
        return self.load_once(LOCK_FILE, lambda: load_lock(self.lock_path))

    def resolver(
        self, *, locked: bool = False, update: bool = False, trust_on_first_use: bool = False
    ) -> Resolver:
        """Return a resolver that starts from the lock. Raises InputError if the lock cannot be read."""
        return Resolver(
            lock=self.lock,
            client=self.cache.client,
            cache=self.cache,
            locked=locked,
            update=update,
            trust_on_first_use=trust_on_first_use,
            require_signatures=self.project.upstream_signatures == "required",
            progress=self.settings.progress,
        )

    @property
    def architectures(self) -> tuple[Arch, ...]:
        """The architectures that were asked for, else the project's."""
        return self.settings.chosen_architectures(self.project)

    @property
    def _names_architectures(self) -> bool:
        """Whether anyone asked for the architectures, so that a recipe that lacks one is an error."""
        return bool(self.settings.architectures) or "architectures" in self.project.place.children

    def wanted(self, specs: Sequence[Spec] = ()) -> list[Wanted]:
        """Return the images that the specs mean, or all that the project means. Raises InputError."""
        found = []
        for spec in specs or map(Spec, self.project.extensions):
            # A version that is named keeps its revision and sources, even if the pools leave it out.
            for project in (self.project, self.written) if self.written.pools else (self.project,):
                entries = wanted_images(project, self.lock, self.catalog, [spec], self.architectures)
                if any(entry.listed or entry.stands_for for entry in entries):
                    break
            found += entries
        return found if self._names_architectures else [each.within_recipe() for each in found]

    def plans_among(self, resolution: Resolution) -> list[tuple[Wanted, Plan]]:
        """Return those of a resolution's plans that this workspace means, each with the entry that does."""
        meant: dict[object, Wanted] = {}
        for one in self.wanted():
            version = resolution.entries.resolved(one.name, one.asked or "") or one.asked
            meant |= {(one.name, version, one.revision, arch): one for arch in one.architectures}
        return [
            (meant[key], plan)
            for plan in resolution.plans
            if (key := (plan.name, plan.version, plan.revision, plan.architecture)) in meant
        ]

    def require_wanted(self, extensions: Sequence[str] = ()) -> list[Wanted]:
        """Return the images that each `NAME[@VERSION]` means, or the project. Raises InputError for none."""
        if not extensions and not self.project.extensions:
            remedy = "list some under `extensions:`, or name one like NAME@VERSION"
            raise InputError("no extension is wanted", place=self.project.place, remedy=remedy)
        if found := [wanted for wanted in self.wanted(parse_specs(extensions)) if wanted.architectures]:
            return found
        cause = "the project file limits these extensions to other architectures"
        raise InputError(cause, place=self.project.place.at("extensions"), remedy="check --arch")

    def requests(self, extensions: Sequence[str] = ()) -> list[Request]:
        """Return what to lock and build for each `NAME[@VERSION]`, or for the project. Raises InputError."""
        return [wanted.request(self.catalog) for wanted in self.require_wanted(extensions)]


def _warn_of_unneeded(project: Project, needed: Project, settings: Settings) -> None:
    """Warn of each entry that no pool has."""
    for name in project.extensions if project.pools else ():
        kept = needed.wanted(name) if name in needed.extensions else ()
        for entry in project.wanted(name):
            # A pool that is held at one patch uses the entry of its minor.
            if not any(each.place is entry.place for each in kept):
                settings.progress.warn(
                    f"{entry.place}: {Spec(name, entry.version)} is left out, as no pool has it\n"
                    "  hint: give it to a pool, or remove it"
                )


def _warn_of_unbuildable(project: Project, settings: Settings) -> None:
    """Warn of each entry that is limited to architectures that neither the project nor `--arch` names."""
    served = {*project.architectures, *settings.chosen_architectures(project)}
    for name in project.extensions:
        for entry in project.wanted(name):
            if entry.architectures and served.isdisjoint(entry.architectures):
                settings.progress.warn(
                    f"{entry.place}: {name} is left out, as it is for none of the project's architectures\n"
                    f"  hint: add {entry.architectures[0]} to `architectures`, or remove the entry"
                )
