"""Works out all that goes into one image from a recipe and a lock. It does no I/O."""

import posixpath
import re
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place
from sysextctl.base.versions import Hyphens, has_numbered_suffix, in_range
from sysextctl.builder.lock import Lock
from sysextctl.builder.recipe.model import Install, Recipe, Source, StaticFile
from sysextctl.builder.recipe.placeholders import fill, placeholder_values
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
    values: dict[str, str]  # of the placeholders
    options: dict[str, str] = {}  # those that the project sets

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def start(self) -> tuple[str, ...]:
        return self.recipe.start

    @property
    def requires(self) -> tuple[str, ...]:
        return self.recipe.requires

    @property
    def replaces(self) -> tuple[str, ...]:
        return self.recipe.replaces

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
    links, modes = recipe.place.at("links"), recipe.place.at("modes")
    planned_links = {
        image_path(path, values, links.at(path)): fill(target, values, links.at(path))
        for path, target in recipe.links.items()
    }
    if len(planned_links) < len(recipe.links):
        raise InputError(
            "two entries name the same path in different spellings", place=links, remedy="keep one of them"
        )
    return Plan(
        recipe=recipe,
        version=version,
        revision=request.revision,
        architecture=arch,
        sources=sources,
        files=tuple(_static_file(file, values) for file in recipe.files if in_range(version, file.when)),
        links=planned_links,
        modes={image_path(p, values, modes.at(p)).rstrip("/"): mode for p, mode in recipe.modes.items()},
        capabilities={
            image_path(path, values, recipe.place.at("capabilities", path)): text
            for path, text in recipe.capabilities.items()
        },
        probes=tuple(_probe(p, values, recipe.place.at("probes", n)) for n, p in enumerate(recipe.probes)),
        values=values,
        options=request.options,
    )


def image_path(text: str, values: Mapping[str, str], place: Place) -> str:
    """Return a normalised path in the image, with any final slash kept.

    Raises InputError if it is relative, or could lead outside the image.
    """
    path = fill(text, values, place)
    if not path.startswith("/"):
        raise InputError(f"'{path}' is not an absolute path", place=place, remedy="start it with /usr/")
    if ".." in path.split("/") or re.search(r"[\x00-\x1f\x7f]", path):
        cause = f"{path!r} holds '..' or a control character, and could lead outside the image"
        raise InputError(cause, place=place, remedy="write the full path, like /usr/bin/NAME")
    normal = posixpath.normpath("/" + path.lstrip("/"))
    return normal.rstrip("/") + "/" if path.endswith("/") or normal == "/" else normal


def _source_plan(
    request: Request, version: str, arch: Arch, lock: Lock, name: str, source: Source
) -> SourcePlan:
    keys = keys_for(source, version, arch)
    locked = lock.source(request.recipe.name, version, name)
    own_version = locked.version if locked else request.source_versions.get(name) or keys.version or version
    location = locate(source, own_version, version, arch)
    values = location.values
    return SourcePlan(
        name=name,
        version=own_version,
        pinned=pinned_at(location, locked.downloads_for(arch) if locked else ()),
        unpack=keys.unpack is not False,
        install=tuple(_install(item, values) for item in keys.install or () if in_range(version, item.when)),
        bundle=bool(keys.bundle),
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
