"""Works out all that goes into one image from a recipe and a lock. It does no I/O."""

import posixpath
from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place
from sysextctl.base.versions import Hyphens, has_numbered_suffix, in_range
from sysextctl.builder.lock import Lock
from sysextctl.builder.plan.machine import (
    planned_defaults,
    planned_environment,
    planned_folders,
    planned_users,
)
from sysextctl.builder.recipe.conditions import is_for
from sysextctl.builder.recipe.machine import Default, Folder, User
from sysextctl.builder.recipe.model import Edit, Install, Recipe, Source, StaticFile, parse_requirement
from sysextctl.builder.recipe.options import option_values
from sysextctl.builder.recipe.placeholders import fill, image_path, placeholder_values
from sysextctl.builder.recipe.request import Request, keys_for, sources_for
from sysextctl.builder.sources.interface import Pinned, SourceKind
from sysextctl.builder.sources.kinds import KINDS, locate, pinned_at
from sysextctl.release.index import image_file_name, version_label
from sysextctl.release.probes import Probe


class SourcePlan(msgspec.Struct, frozen=True, kw_only=True):
    """Says where one source's bytes come from, and which of its files to install."""

    name: str
    version: str
    pinned: Pinned
    unpack: bool = True
    install: tuple[Install, ...]
    bundle: bool = False
    nested: tuple[str, ...] = ()
    license: str | None = None
    purl: str | None = None
    place: Place

    @property
    def kind(self) -> SourceKind:
        return KINDS[self.pinned.kind]


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """Describes one image. Placeholders are filled in, and what is not for this version is left out."""

    recipe: Recipe
    version: str
    revision: int
    architecture: Arch
    sources: tuple[SourcePlan, ...]
    files: tuple[StaticFile, ...]
    links: dict[str, str]
    modes: dict[str, int]
    capabilities: dict[str, str] = {}
    probes: tuple[Probe, ...]
    edits: tuple[Edit, ...] = ()
    users: tuple[User, ...] = ()
    defaults: tuple[Default, ...] = ()
    folders: tuple[Folder, ...] = ()
    environment: dict[str, str] = {}
    values: dict[str, str]  # of the placeholders
    options: dict[str, str] = {}  # those that the project sets

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def start(self) -> tuple[str, ...]:
        items = (item for item in self.recipe.start if is_for(item, self.version))
        return tuple(item if isinstance(item, str) else item.unit for item in items)

    @property
    def requires(self) -> tuple[str, ...]:
        return tuple(_requirements(self.recipe, self.version, self.values))

    @property
    def replaces(self) -> tuple[str, ...]:
        items = (item for item in self.recipe.replaces if is_for(item, self.version))
        return tuple(item if isinstance(item, str) else item.extension for item in items)

    @property
    def changed_options(self) -> dict[str, str]:
        """The options that differ from their defaults."""
        usual = option_values(self.recipe.options, {}, self.recipe.place)
        return {name: value for name, value in self.options.items() if value != usual[name]}

    @property
    def hyphens(self) -> Hyphens | msgspec.UnsetType:
        """What the index says of this version's hyphens: nothing, unless they make it a release."""
        is_affected = self.recipe.hyphens == "release" and has_numbered_suffix(self.version)
        return "release" if is_affected else msgspec.UNSET

    @property
    def label(self) -> str:
        return version_label(self.recipe.version_prefix, self.version, self.revision)

    @property
    def file(self) -> str:
        return image_file_name(self.name, self.label, self.architecture)


def make_plan(request: Request, version: str, arch: Arch, lock: Lock) -> Plan:
    """Return the plan for one image, whose downloads `lock` must hold.

    Raises InputError for a wrong recipe.
    """
    recipe = request.recipe
    sources = tuple(
        _source_plan(request, version, arch, lock, name, source)
        for name, source in sources_for(recipe, version).items()
    )
    values = placeholder_values(version, version, arch) | {f"{s.name}.version": s.version for s in sources}
    options = option_values(recipe.options, request.options, request.place.at("options"))
    values |= {f"options.{name}": value for name, value in options.items()}
    modes = recipe.place.at("modes")
    return Plan(
        recipe=recipe,
        version=version,
        revision=request.revision,
        architecture=arch,
        sources=sources,
        files=tuple(_static_file(file, values) for file in recipe.files if in_range(version, file.when)),
        links=_links(recipe, version, values),
        modes={image_path(p, values, modes.at(p)).rstrip("/"): mode for p, mode in recipe.modes.items()},
        capabilities={
            image_path(path, values, recipe.place.at("capabilities", path)): text
            for path, text in recipe.capabilities.items()
        },
        probes=tuple(
            _probe(probe.plain(), values, recipe.place.at("probes", position))
            for position, probe in enumerate(recipe.probes)
            if is_for(probe, version)
        ),
        edits=tuple(_edit(edit, values) for edit in recipe.edits if is_for(edit, version)),
        users=tuple(planned_users(recipe, version, values)),
        defaults=tuple(planned_defaults(recipe, version, values)),
        folders=tuple(planned_folders(recipe, version, values)),
        environment=planned_environment(recipe, values),
        values=values,
        options={name: options[name] for name in sorted(request.options)},
    )


def _links(recipe: Recipe, version: str, values: Mapping[str, str]) -> dict[str, str]:
    links, planned = recipe.place.at("links"), {}
    for written, link in recipe.links.items():
        if is_for(link, version):
            path = image_path(written, values, links.at(written))
            if path in planned:
                cause = "two entries name the same path in different spellings"
                raise InputError(cause, place=links, remedy="keep one of them")
            planned[path] = fill(link if isinstance(link, str) else link.target, values, links.at(written))
    return planned


def _requirements(recipe: Recipe, version: str, values: Mapping[str, str]) -> Iterator[str]:
    for position, item in enumerate(recipe.requires):
        if is_for(item, version):
            place = recipe.place.at("requires", position)
            text = fill(item if isinstance(item, str) else item.extension, values, place)
            try:
                yield parse_requirement(text)
            except InputError as error:
                raise InputError(error.cause, place=place, remedy=error.remedy) from None


def _edit(edit: Edit, values: Mapping[str, str]) -> Edit:
    return replace(
        edit,
        in_=image_path(edit.in_, values, edit.place.at("in")),
        replace=fill(edit.replace, values, edit.place.at("replace")),
        with_=fill(edit.with_, values, edit.place.at("with")),
    )


def _source_plan(
    request: Request, version: str, arch: Arch, lock: Lock, name: str, source: Source
) -> SourcePlan:
    keys = keys_for(source, version, arch)
    locked = lock.source(request.recipe.name, version, name)
    own_version = locked.version if locked else request.source_versions.get(name) or keys.version or version
    location = locate(source, own_version, version, arch)
    values = location.values
    if keys.nested and keys.unpack is False:
        cause = "a source that is not unpacked has no nested archives"
        raise InputError(cause, place=keys.place.at("nested"), remedy="remove `nested` or `unpack`")
    return SourcePlan(
        name=name,
        version=own_version,
        pinned=pinned_at(location, locked.downloads_for(arch) if locked else ()),
        unpack=keys.unpack is not False,
        install=tuple(_install(item, values) for item in keys.install or () if in_range(version, item.when)),
        bundle=bool(keys.apt if keys.bundle is None else keys.bundle),
        nested=tuple(fill(glob, values, keys.place.at("nested")) for glob in keys.nested or ()),
        license=source.license or request.recipe.license,
        purl=source.purl,
        place=keys.place,
    )


def _install(item: Install, values: Mapping[str, str]) -> Install:
    return replace(
        item,
        from_=item.from_ and fill(item.from_, values, item.place.at("from")),
        to=image_path(item.to, values, item.place.at("to")),
        exclude=tuple(fill(glob, values, item.place.at("exclude")) for glob in item.exclude),
    )


def _static_file(file: StaticFile, values: Mapping[str, str]) -> StaticFile:
    source = file.from_ and fill(file.from_, values, file.place.at("from"))
    to = image_path(file.to, values, file.place.at("to"))
    if to.endswith("/") and not source:
        raise InputError(f"{to} is a folder", place=file.place.at("to"), remedy="add the file's name")
    return replace(
        file,
        from_=source,
        text=file.text and fill(file.text, values, file.place.at("text")),
        to=to + posixpath.basename(source) if source and to.endswith("/") else to,
    )


def _probe(probe: Probe, values: Mapping[str, str], place: Place) -> Probe:
    return replace(
        probe,
        exec=probe.exec and tuple(fill(word, values, place) for word in probe.exec),
        http=probe.http and fill(probe.http, values, place),
        expect=probe.expect and fill(probe.expect, values, place),
    )
