"""Decides which images a project means, from the project file, the lock and the recipes, with no network."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sysextctl.base import versions
from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place
from sysextctl.base.spec import Spec, split_revision
from sysextctl.builder.lock import Lock, LockedExtension
from sysextctl.builder.recipe.catalog import Catalog, is_bundled
from sysextctl.builder.recipe.model import Recipe
from sysextctl.builder.recipe.request import LATEST, Request
from sysextctl.project.model import Extension, Project
from sysextctl.release.index import Image, Index, version_label

_ALTERNATIVES_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """Describes one version of an extension, which stands for one image on each of its architectures."""

    name: str
    recipe: Recipe | None  # reading built images needs none
    asked: str | None  # a version, a series or LATEST; None if nothing names one
    release: str | None  # the exact version, if it is known without asking upstream
    revision: int  # the one to build
    any_revision: bool  # whether the newest built revision serves in its place
    listed: bool  # whether the project file means this version
    architectures: tuple[Arch, ...]
    source_versions: Mapping[str, str]
    place: Place
    options: Mapping[str, str] = dataclasses.field(default_factory=dict)
    stands_for: "Wanted | None" = None  # the project's own entry, if a series means its release

    def request(self, catalog: Catalog) -> Request:
        """Return what to lock and build. Raises InputError if the recipe or the version is lacking."""
        recipe = self.recipe or catalog.load(self.name, self.place)
        if self.asked is None:
            remedy = (
                f"write {self.name}@VERSION, or give one in the project file or as `version:` in the recipe"
            )
            raise InputError(f"no version of {self.name} is given", place=self.place, remedy=remedy)
        return Request(
            recipe=recipe,
            version=self.asked,
            architectures=self.architectures,
            revision=self.revision,
            source_versions=dict(self.source_versions),
            options=dict(self.options),
            place=self.place,
        )

    def within_recipe(self) -> "Wanted":
        """Return this without the architectures that its recipe cannot build, unless none would be left."""
        served = tuple(a for a in self.architectures if not self.recipe or a in self.recipe.architectures)
        return dataclasses.replace(self, architectures=served or self.architectures)

    def as_built(self, by_version: Mapping[str, Sequence[Image]]) -> "Wanted":
        """Return what this means among built images, which settle what a name alone leaves open."""
        asked = self.asked or ""
        # An older release took -rN for part of the version. A store keeps such an entry for good.
        label = version_label("", asked, self.revision)
        if self.revision and any(image.revision == 0 for image in by_version.get(label, ())):
            return dataclasses.replace(self, asked=label, release=label, revision=0)
        # A recipe that discovers no versions builds 1.30 as it is written, not as a series.
        if self.recipe and not self.recipe.finds_versions and by_version.get(asked):
            return dataclasses.replace(self, release=asked, stands_for=None)
        if self.stands_for:
            return dataclasses.replace(self.stands_for, architectures=self.architectures)
        return self

    def find(self, index: Index, architecture: Arch) -> Image | None:
        """Return the image that this means among those that are built and not withdrawn, if it is there."""
        return self.as_built(images_by_version(index))._find(index, architecture)

    def _find(self, index: Index, architecture: Arch) -> Image | None:
        version = self._version_in(index, architecture)
        fitting = (
            image
            for image in index.usable(architecture)
            if image.version == version and (self.any_revision or image.revision == self.revision)
        )
        # After a change of `versionPrefix`, an output folder has one version under two names.
        prefix = self.recipe and self.recipe.version_prefix
        return max(fitting, key=lambda i: (i.revision, i.version_prefix == prefix), default=None)

    def not_built(self, index: Index, architecture: Arch, *, published: bool = False) -> InputError:
        """Return the error for an index in which `find` finds nothing. A `published` index is a store's."""
        built = index.usable(architecture)
        labels = [version_label("", i.version, i.revision) for i in built][-_ALTERNATIVES_SHOWN:]
        version = self._version_in(index, architecture)
        label = version and version_label("", version, 0 if self.any_revision else self.revision)
        withdrawn = [
            i.file
            for i in index.images
            if i.withdrawn and (i.version, i.architecture) == (version, architecture)
        ]
        elsewhere = built and self.recipe and is_bundled(self.recipe)  # the user's own may have built these
        state = "published" if published else "built"
        remedy = "build and publish it" if published else "run `sysextctl build`"
        if withdrawn:
            remedy = f"raise `revision`, then {remedy}"
        return InputError(
            f"no {self.name} {label or 'release'} is {state} for {architecture} "
            f"(there are: {', '.join(labels) or 'none'})"
            + (f"; {', '.join(withdrawn)} was withdrawn" if withdrawn else ""),
            place=self.place,
            remedy=f"{remedy}, or choose another version, revision or architecture"
            + ("; if it was built with --recipes, give that here too" if elsewhere else ""),
        )

    def _version_in(self, index: Index, architecture: Arch) -> str | None:
        """Return the exact version. Where only upstream could settle it, the newest built one stands in."""
        if self.release:
            return self.release
        usable = index.usable(architecture)
        series = None if self.asked == LATEST else self.asked
        if any(image.version == series for image in usable):
            return series
        releases = [image.version for image in usable if not image.is_prerelease]
        return versions.newest(releases, series or "", "release") or series


def images_by_version(index: Index) -> dict[str, list[Image]]:
    """Return an index's images by version, with none for a version that it lacks."""
    by_version = defaultdict(list)
    for image in index.images:
        by_version[image.version].append(image)
    return by_version


def wanted_images(
    project: Project, lock: Lock, catalog: Catalog, specs: Sequence[Spec], architectures: Sequence[Arch]
) -> list[Wanted]:
    """Return the images that these specs mean, or without specs all that the project means.

    An entry that the project limits to other architectures is returned with none.
    Raises InputError for a recipe that cannot be read, and for a revision that is given twice.
    """
    return [
        wanted
        for spec in specs or map(Spec, project.extensions)
        for wanted in _Extension(spec.name, project, lock, catalog.find(spec.name)).wanted(
            spec, architectures
        )
    ]


def published_image(spec: Spec, index: Index, architectures: Sequence[Arch]) -> Wanted:
    """Return what a spec means in a store, where the project has no say: by default the newest release."""
    known = LockedExtension(versions={image.version: {} for image in index.images})
    lock = Lock(extensions={spec.name: known})
    return next(_Extension(spec.name, Project(), lock, None).wanted(spec, architectures))


@dataclass(frozen=True)
class _Extension:
    """Combines what the project file, the lock and the recipe say of one extension."""

    name: str
    project: Project
    lock: Lock
    recipe: Recipe | None

    def wanted(self, spec: Spec, architectures: Sequence[Arch]) -> Iterator[Wanted]:
        known = self.name in self.project.extensions
        listed = [self._revised(entry) for entry in self.project.wanted(self.name)] if known else []
        named = self._revised(Extension(version=spec.label))
        for entry, is_listed in self._entries(listed, named.version):
            asked = self._asked(entry)
            stated = entry.revision if named.revision is None else named.revision
            # A bundled recipe's revision rises with sysextctl, which must not make built images unusable.
            own_recipe = self.recipe is not None and not is_bundled(self.recipe)
            wanted = Wanted(
                name=self.name,
                recipe=self.recipe,
                asked=asked,
                release=self._release(entry) or self._listed_release(listed, asked),
                revision=(self.recipe.revision if self.recipe else 0) if stated is None else stated,
                any_revision=named.revision is None
                and not (is_listed and (stated is not None or own_recipe)),
                listed=is_listed,
                architectures=tuple(a for a in architectures if a in (entry.architectures or architectures)),
                source_versions=entry.sources,
                options=entry.options,
                place=entry.place,
            )
            yield wanted if named.revision is not None else self._with_listed_entry(wanted)

    def _with_listed_entry(self, wanted: Wanted) -> Wanted:
        """Link a series to the entry that lists its release, so that both mean the same revision."""
        if wanted.listed or wanted.release in (None, wanted.asked):
            return wanted
        for entry in self.wanted(Spec(self.name, wanted.release), wanted.architectures):
            if entry.listed and entry.architectures == wanted.architectures:
                return dataclasses.replace(wanted, stands_for=entry)
        return wanted

    def _entries(self, listed: Sequence[Extension], version: str | None) -> list[tuple[Extension, bool]]:
        """Return the entries that a version means, each with whether the project file lists it.

        A named version keeps the revision, sources and options that the project gives it or its series.
        """
        if version is None:
            return [(entry, True) for entry in listed] or [(Extension(), False)]
        same, near = [], []
        for entry in listed:
            asked, release = self._asked(entry) or LATEST, self._release(entry)
            series = release and versions.minor_of(release) if asked == LATEST else asked
            if version in (asked, release):
                # A release such as 9.1 would be taken for a series of its own, which the lock lacks.
                same.append(
                    (entry if versions.is_partial(version) else replace(entry, version=version), True)
                )
            elif series and versions.is_partial(series) and versions.in_range(version, series):
                near.append((replace(entry, version=version), False))
        place = listed[0].place if listed else Place()
        return same or near[:1] or [(Extension(version=version, place=place), False)]

    def _revised(self, entry: Extension) -> Extension:
        """Read `-rN` as the revision, unless the recipe or the lock has it as part of upstream's version."""
        version, revision = split_revision(entry.version or "")
        upstream = self.lock.extensions.get(self.name, LockedExtension()).versions
        if revision is None or entry.version in (*upstream, self.recipe and self.recipe.version):
            return entry
        if entry.revision not in (None, revision):
            raise InputError(
                f"the version {entry.version} names revision {revision}, but `revision` is {entry.revision}",
                place=entry.place,
                remedy=f"keep one; if -r{revision} is upstream's, write {entry.version}-r{entry.revision}",
            )
        return replace(entry, version=version, revision=revision)

    def _asked(self, entry: Extension) -> str | None:
        if entry.version or not self.recipe:
            return entry.version
        return self.recipe.version or (LATEST if self.recipe.finds_versions else None)

    def _release(self, entry: Extension) -> str | None:
        asked = self._asked(entry) or LATEST
        if asked != LATEST and not versions.is_partial(asked):
            return asked
        return self.lock.resolved(self.name, asked)

    def _listed_release(self, listed: Sequence[Extension], asked: str | None) -> str | None:
        """Return the project's own release of a series that is not locked, if it has one."""
        if asked in (None, LATEST):
            return None
        releases = [self._release(entry) or self._literal(entry) for entry in listed]
        hyphens = self.recipe.hyphens if self.recipe else "prerelease"
        return asked if asked in releases else versions.newest(filter(None, releases), asked or "", hyphens)

    def _literal(self, entry: Extension) -> str | None:
        """Return the entry's version if its recipe discovers none: then 1.30 cannot be a series."""
        return self._asked(entry) if self.recipe and not self.recipe.finds_versions else None
