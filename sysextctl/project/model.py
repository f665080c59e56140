"""Defines what a sysext.yaml may say. docs/reference/project.md is the reference."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import field
from msgspec.structs import replace

from sysextctl.base import versions
from sysextctl.base.arch import Arch
from sysextctl.base.compression import DEFAULT_COMPRESSION, parse_compression
from sysextctl.base.errors import InputError, did_you_mean
from sysextctl.base.fields import LOCAL_PATH, Name, Revision, Version
from sysextctl.base.models import Model, Parse, decode, doc
from sysextctl.base.spec import split_revision
from sysextctl.base.urls import parse_base_url
from sysextctl.base.yamlfile import read_yaml
from sysextctl.project.node import NodeSettings
from sysextctl.project.pools import Pool
from sysextctl.project.probing import ProbeSettings
from sysextctl.project.stores import NamedStore

PROJECT_FILE = "sysext.yaml"

Format = Literal["squashfs", "verity"]
OptionValue = Annotated[str, doc("Its value.", type=["string", "number", "boolean"])]


class Extension(Model, frozen=True, kw_only=True):
    """Asks for one version of an extension."""

    version: Version | None = None
    revision: Revision | None = None
    architectures: Annotated[tuple[Arch, ...], doc("Only these, of the project's architectures.")] = ()
    sources: Annotated[dict[Name, Version], doc("Versions of sources, in place of the recipe's.")] = {}
    options: Annotated[dict[str, OptionValue], doc("Values of the options that the recipe declares.")] = {}


Entries = Version | Extension | tuple[Version | Extension, ...] | None


class Project(Model, frozen=True, kw_only=True):
    """Says which extensions a team builds, where it serves them, and how its nodes use them."""

    url: Annotated[str, Parse(parse_base_url), doc("Where the output folder is served.")] | None = None
    keyring: (
        Annotated[str, LOCAL_PATH, doc("The public keyring that nodes trust, relative to this file.")] | None
    ) = None
    architectures: tuple[Arch, ...] = tuple(Arch)
    format: Annotated[Format, doc("verity images carry a signature that nodes check at each boot.")] = (
        "squashfs"
    )
    compression: Annotated[str, Parse(parse_compression), doc("zstd:1 to zstd:22, gzip[:LEVEL] or xz.")] = (
        DEFAULT_COMPRESSION
    )
    upstream_signatures: Annotated[
        Literal["available", "required"], doc("Whether locking may go on if a mirror or cosign is lacking.")
    ] = "available"
    debian_mirror: (
        Annotated[str, Parse(parse_base_url), doc("Where debian/ and debian-security/ lie, to try first.")]
        | None
    ) = None
    host: Annotated[str | tuple[str, ...], doc("What nodes run, as `check --host` takes it, or a list.")] = ()
    strict: Annotated[bool, doc("Fail on a warning, and on what could not be checked.")] = False
    extensions: dict[Name, Entries] = {}
    stores: dict[Name, NamedStore] = {}
    pools: dict[Name, Pool | None] = {}
    node: NodeSettings = field(default_factory=NodeSettings)
    test: ProbeSettings = field(default_factory=ProbeSettings)

    def __post_init__(self) -> None:
        if not self.architectures:
            remedy = "list x86-64, arm64 or both"
            raise InputError("no architecture is listed", place=self.place.at("architectures"), remedy=remedy)
        for name, wanted in self.extensions.items():
            if wanted == ():
                place = self.place.at("extensions", name)
                raise InputError(
                    f"no version of {name} is listed", place=place, remedy="list one, or remove it"
                )
        for name in self.pools:
            self._check_pool(self.pool(name))

    @property
    def folder(self) -> Path:
        """What the file's relative paths start from."""
        return Path(self.place.file).parent

    @property
    def keyring_path(self) -> Path | None:
        return self.folder / self.keyring if self.keyring else None

    def wanted(self, name: str) -> tuple[Extension, ...]:
        """Return an extension's entries in their long form, however they were written."""
        written = self.extensions[name]
        entries = []
        for position, short in enumerate(written if isinstance(written, tuple) else (written,)):
            entry = short if isinstance(short, Extension) else Extension(version=short)
            entries.append(replace(entry, place=entry.place or self.place.at("extensions", name, position)))
        return tuple(entries)

    def pool(self, name: str) -> Pool:
        """Return the pool of that name. Raises InputError if there is none."""
        if name not in self.pools:
            remedy = did_you_mean(name, self.pools) or "describe it under `pools:`"
            raise InputError(f"there is no pool '{name}'", place=self.place.at("pools"), remedy=remedy)
        return self.pools[name] or Pool(place=self.place.at("pools", name))

    def for_pool(self, pool: Pool) -> "Project":
        """Return the project as one pool sees it, without pools. Raises InputError if it does not fit."""
        return replace(
            self,
            architectures=(pool.architecture,) if pool.architecture else self.architectures,
            extensions={name: self._entries_for(pool, name) for name in self._extensions_of(pool)},
            node=pool.node_over(self.node),
            pools={},
        )

    def needed(self) -> "Project":
        """Return a project without pools that lists just what these pools have, on their architectures."""
        if not self.pools:
            return self
        pools = [self.pool(name) for name in self.pools]
        views = [(pool, self.for_pool(pool)) for pool in pools]
        extensions: dict[str, Entries] = {}
        for name in self.extensions:
            uses = [(e, pool) for pool, view in views if name in view.extensions for e in view.wanted(name)]
            if entries := _on_architectures_in_use(uses):
                extensions[name] = entries
        # Images must suit the strictest pool.
        node = replace(self.node, signed_only=any(view.node.signed_only for _, view in views))
        return replace(self, extensions=extensions, node=node, pools={})

    def _extensions_of(self, pool: Pool) -> list[str]:
        reserved = {name for other in self.pools.values() if other for name in other.extensions}
        left_out = reserved.difference(pool.extensions).union(pool.without)
        return [name for name in self.extensions if name not in left_out]

    def _entries_for(self, pool: Pool, name: str) -> tuple[Extension, ...]:
        """Return those of an extension's entries that a pool may run. Raises InputError if none fits."""
        entries = self.wanted(name)
        if name not in pool.versions:
            return entries
        version, fitting = pool.versions[name], [entry for entry in entries if _serves(entry, pool)]
        if chosen := _entries_meant(version, fitting):
            return chosen
        listed = ", ".join(dict.fromkeys(entry.version for entry in fitting if entry.version))
        where = f" for {pool.architecture}" if len(fitting) < len(entries) else ""
        raise InputError(
            f"the project lists no {name} {version}{where} (it has: {listed or 'no version'})",
            place=pool.place.at("versions", name),
            remedy=f"choose a listed version, or add this one under `extensions: {name}:`",
        )

    def _check_pool(self, pool: Pool) -> None:
        """Raise InputError if a pool names what the project lacks, or what the pool cannot get."""
        if pool.architecture and pool.architecture not in self.architectures:
            cause = f"{pool.architecture} is not among the project's architectures"
            raise InputError(cause, place=pool.place.at("architecture"), remedy="add it to `architectures`")
        named = [(name, pool.place.at("extensions", n)) for n, name in enumerate(pool.extensions)]
        named += [(name, pool.place.at("without", n)) for n, name in enumerate(pool.without)]
        named += [(name, pool.place.at("versions", name)) for name in pool.versions]
        for name, place in named:
            if name not in self.extensions:
                remedy = did_you_mean(name, self.extensions) or "list it under the project's `extensions`"
                raise InputError(f"the project has no extension '{name}'", place=place, remedy=remedy)
            if name in pool.extensions and not any(_serves(entry, pool) for entry in self.wanted(name)):
                cause = f"the project limits {name} to another architecture than {pool.architecture}"
                raise InputError(cause, place=place, remedy="change its `architectures`, or the pool's")
        for name in pool.versions:
            if name not in self._extensions_of(pool):
                raise InputError(
                    f"this pool does not get {name}, so its version has no effect",
                    place=pool.place.at("versions", name),
                    remedy="remove the version, or give the pool the extension",
                )
        self.for_pool(pool)


def _serves(entry: Extension, pool: Pool) -> bool:
    return not (pool.architecture and entry.architectures) or pool.architecture in entry.architectures


def _on_architectures_in_use(uses: Sequence[tuple[Extension, Pool]]) -> tuple[Extension, ...]:
    """Return each entry that serves a pool once, limited to the architectures of the pools that have it."""
    served = [(entry, pool.architecture) for entry, pool in uses if _serves(entry, pool)]
    entries: list[Extension] = []
    for entry, _ in served:
        if entry not in entries:
            entries.append(entry)
    for position, entry in enumerate(entries):
        in_use = {architecture for other, architecture in served if other == entry}
        if None not in in_use:
            entries[position] = replace(entry, architectures=tuple(arch for arch in Arch if arch in in_use))
    return tuple(entries)


def _entries_meant(version: str, entries: Sequence[Extension]) -> tuple[Extension, ...]:
    """Return the entries that a pool's version means.

    These are the ones that are written alike, else the newest within it, else its own series held at it.
    """
    if alike := tuple(entry for entry in entries if entry.version == version):
        return alike
    listed = [(split_revision(entry.version)[0], entry) for entry in entries if entry.version]
    if within := [each for each, _ in listed if each == version or _is_in_series(each, version)]:
        newest = max(within, key=versions.sort_key)
        return tuple(entry for each, entry in listed if each == newest)
    return tuple(replace(entry, version=version) for each, entry in listed if _is_in_series(version, each))


def _is_in_series(version: str, series: str) -> bool:
    return versions.is_partial(series) and version.startswith(f"{series}.")


def load_project(path: Path) -> Project:
    """Read a project file. Raises InputError if it is missing or wrong."""
    if not path.exists():
        raise InputError("no such project file", place=path, remedy="write one with `sysextctl init`")
    return decode(read_yaml(path), Project)
