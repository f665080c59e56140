"""Describes what is wanted of a recipe, and finds which of a source's keys hold for it. It does no I/O."""

import msgspec
from msgspec.structs import force_setattr, replace

from sysextctl.base.arch import Arch
from sysextctl.base.errors import NOWHERE, InputError, Place, did_you_mean
from sysextctl.base.versions import in_range
from sysextctl.builder.recipe.conditions import with_options
from sysextctl.builder.recipe.model import EXCLUSIVE_KEYS, KIND_KEYS, Recipe, Source, SourceKeys, Variant
from sysextctl.builder.recipe.options import option_values

LATEST = "latest"

_KEYS = [key for key in SourceKeys.__struct_fields__ if key != "place"]
_RIVALS = {key: group for group in (*EXCLUSIVE_KEYS, ("sha256", "checksums")) for key in group}


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """Names one extension as a project or a command line asks for it."""

    recipe: Recipe  # with the options applied, so that no later step needs to know them
    version: str  # a version, a series such as 1.36, or LATEST
    architectures: tuple[Arch, ...]
    revision: int = 0
    source_versions: dict[str, str] = {}
    options: dict[str, str] = {}  # as the project file sets them
    place: Place = NOWHERE

    def __post_init__(self) -> None:
        declared, sources = self.recipe.options, self.recipe.sources
        values = option_values(declared, self.options, self.place.at("options"))
        # Applying them twice changes nothing, so a copy of a request is the same request.
        force_setattr(self, "recipe", with_options(self.recipe, declared, values, self.recipe.place))
        for name in self.source_versions.keys() - self.recipe.sources.keys():
            cause, place = f"{self.recipe.name} has no source '{name}'", self.place.at("sources", name)
            if name in sources:
                raise InputError(f"{cause} with these options", place=place, remedy="remove this line")
            raise InputError(cause, place=place, remedy=did_you_mean(name, self.recipe.sources))


def sources_for(recipe: Recipe, version: str) -> dict[str, Source]:
    """Return the sources that this version of the extension uses."""
    return {name: source for name, source in recipe.sources.items() if in_range(version, source.when)}


def keys_for(source: Source, version: str, arch: Arch | None) -> SourceKeys:
    """Return the keys of a source that hold for a version and an architecture.

    The source's own come first, then its `arch` entry, then each matching variant and its `arch` entry. Later
    ones win.
    """
    merged = SourceKeys(place=source.place)
    layers: list[Source | Variant] = [source, *(v for v in source.variants if in_range(version, v.when))]
    for layer in layers:
        merged = _overlaid(merged, layer)
        if arch in layer.arch:
            merged = _overlaid(merged, layer.arch[arch])
    return merged


def _overlaid(lower: SourceKeys, upper: SourceKeys) -> SourceKeys:
    given = {key: value for key in _KEYS if (value := getattr(upper, key)) is not None}
    displaced = {rival: None for key in given for rival in _RIVALS.get(key, ())}
    places = {**lower.place.children, **upper.place.children}
    return replace(lower, **(displaced | given), place=Place(lower.place.file, lower.place.line, 0, places))


def require_served(request: Request, version: str | None) -> None:
    """Raise InputError if the recipe cannot build what is requested.

    Without a version, it refuses only what no version could build.
    """
    recipe = request.recipe
    if version and not in_range(version, recipe.supports):
        cause = f"the recipe for {recipe.name} supports versions {recipe.supports}, not {version}"
        raise InputError(cause, place=request.place or recipe.place.at("supports"))
    for arch in request.architectures:
        remedy = "leave it out with --arch, or with `architectures:` in the project file"
        if arch not in recipe.architectures:
            cause = f"{recipe.name} cannot be built for {arch}"
            raise InputError(cause, place=recipe.place.at("architectures"), remedy=remedy)
        unconditional = {n: s for n, s in recipe.sources.items() if not s.when and not s.variants}
        for name, source in (sources_for(recipe, version) if version else unconditional).items():
            keys = keys_for(source, version or "0", arch)
            if not keys.kind:
                cause = (
                    f"{recipe.name} cannot be built for {arch}: the source '{name}' has no "
                    f"{' or '.join(KIND_KEYS)} for it"
                )
                raise InputError(cause, place=source.place, remedy=f"add one, or {remedy}")
            if not keys.install and not keys.bundle and not keys.apt:
                cause = f"the source '{name}' installs nothing for {arch}"
                raise InputError(cause, place=source.place, remedy="add `install: [{to: /usr/bin/NAME}]`")
