"""Hashes a plan's local inputs, and computes the key that tells whether an image is up to date."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec

from sysextctl.base.about import VERSION
from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import Place
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.recipe.catalog import folder_of, local_file, scan
from sysextctl.builder.sources.interface import LocalInput, local_digest
from sysextctl.image.boot_settings import SETUP_FORMAT, may_hold_boot_settings
from sysextctl.image.tree import Entry, Tree
from sysextctl.release.build_key import build_key
from sysextctl.release.index import Component

# These keys of a recipe give an image no file, or do so only through what the plan makes of them.
_NOT_CONTENT = frozenset(
    {"description", "license", "homepage", "version", "revision", "version_prefix", "supports"}
    | {"architectures", "versions", "sources", "files", "links", "modes", "probes"}
    | {"requires", "replaces", "overrides", "waive"}
    | {"options", "edits", "users", "defaults", "folders", "environment", "start"}
)


@dataclass(frozen=True)
class Inputs:
    """Holds a plan, with every local file that it uses found and hashed."""

    plan: Plan
    copied: tuple[Entry, ...]  # the recipe's files/ folder
    named: Mapping[str, Entry]  # the `from` files of `files:`
    local: Mapping[str, LocalInput]  # what sources take from this machine, by their names

    def key(self, *settings: object) -> str:
        """Return the build key, which is a digest of all that goes into the image.

        It is the same in any folder, and after any edit to a recipe that leaves its meaning alone. It starts
        with `content_digest`, which can still be compared after an upgrade of sysextctl or mksquashfs.
        """
        described = {
            "tool": VERSION,
            "plan": _what_is_set(self.plan),
            "copied": Tree(self.copied).digest(),
            "named": {name: entry.sha256 for name, entry in self.named.items()},
            "local": {name: local_digest(found) for name, found in self.local.items()},
            "settings": settings,
        }
        if self.plan.users or any(map(may_hold_boot_settings, self._destinations())):
            described["setup"] = SETUP_FORMAT
        return build_key(self.content_digest(), _digest(described))

    def _destinations(self) -> list[str]:
        """Return where the recipe puts files, as far as that is known before any source is fetched."""
        return [
            *(entry.path for entry in self.copied if entry.kind != "directory"),
            *(file.to for file in self.plan.files),
            *self.plan.links,
            *(item.to for source in self.plan.sources for item in source.install),
            *("/usr/" for source in self.plan.sources if source.pinned.apt),
        ]

    def content_digest(self) -> str:
        """Return a digest of how the recipe makes this image's files, apart from the bytes of its sources.

        What a recipe says of other versions is left out. Stores keep this digest, so a change to how it is
        computed needs a new BUILD_KEY_PREFIX.
        """
        plan = self.plan
        recipe = {key: value for key, value in _what_is_set(plan.recipe).items() if key not in _NOT_CONTENT}
        is_templated = any(file.template for file in plan.files)
        # Each counts only if it is set, so that the digest of a recipe without it stays the same.
        optional = {
            "start": plan.start,
            "options": plan.changed_options,
            "edits": plan.edits,
            "users": plan.users,
            "defaults": plan.defaults,
            "folders": plan.folders,
            "environment": plan.environment,
            "nested": {source.name: source.nested for source in plan.sources if source.nested},
            # A template is hashed before it is filled in, so a new default must show here.
            "templated": {k: v for k, v in plan.values.items() if is_templated and k.startswith("options.")},
        }
        recipe |= {key: _what_is_set(value) for key, value in optional.items() if value}
        sources = [
            (source.name, source.version, source.pinned.address, source.unpack, source.install, source.bundle)
            for source in plan.sources
        ]
        named = {name: entry.sha256 for name, entry in self.named.items()}
        planned = _what_is_set((tuple(sources), plan.files, plan.links, plan.modes))
        return _digest([recipe, planned, Tree(self.copied).digest(), named])

    def recipe_digest(self) -> str:
        """Return a digest of what the recipe says and the files that it copies, but not of its layout."""
        named = {name: entry.sha256 for name, entry in self.named.items()}
        return _digest([_what_is_set(self.plan.recipe), Tree(self.copied).digest(), named])

    def components(self) -> tuple[Component, ...]:
        """Return what the index, the SBOM and the provenance say of the sources."""
        components = []
        for source in self.plan.sources:
            declared = Component(
                name=source.name,
                version=source.version,
                digest="",
                trust="",
                license=source.license,
                purl=source.purl,
            )
            components += source.kind.components(source.pinned, self.local.get(source.name), declared)
        return tuple(components)


def gather(plan: Plan) -> Inputs:
    """Find and hash a plan's local files. Raises InputError, or VerificationError for a wrong digest."""
    folder = folder_of(plan.recipe)
    copied = tuple(scan(folder / "files")) if (folder / "files").exists() else ()
    named = {f.from_: local_file(folder / f.from_, f.to, f.place.at("from")) for f in plan.files if f.from_}
    local = {}
    for source in plan.sources:
        if (found := source.kind.read_local(source.pinned, folder)) is not None:
            local[source.name] = found
    return Inputs(plan, copied, named, local)


def _digest(value: object) -> str:
    return hash_bytes(msgspec.json.encode(value, order="deterministic"))


def _what_is_set(value: Any) -> Any:
    """Return plain data without places and defaults, so that a new key with a default changes no digest."""
    if isinstance(value, msgspec.Struct):
        defaults, fields = _defaults(type(value)), msgspec.structs.asdict(value)
        value = {name: item for name, item in fields.items() if item != defaults[name]}
    if isinstance(value, dict):
        return {str(key): _what_is_set(item) for key, item in value.items() if not isinstance(item, Place)}
    return [_what_is_set(item) for item in value] if isinstance(value, tuple) else value


@cache
def _defaults(model: type[msgspec.Struct]) -> dict[str, Any]:
    """Return each field's default, which is NODEFAULT for a required one."""
    return {
        field.name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(model)
    }
