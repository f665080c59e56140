"""Defines what a node's config is made from. `workspace` gathers it, and the config's parts read it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place
from sysextctl.base.spec import Spec, is_variable, parse_specs
from sysextctl.node.model import NodeConfig
from sysextctl.project.model import Project
from sysextctl.project.pools import Role as Role
from sysextctl.release.index import Image, Index

Pin = Literal["hash", "signature"]


@dataclass(frozen=True, kw_only=True)
class NodeOptions:
    """Says which node to configure. Each field is the command-line option of that name."""

    role: Role = "worker"
    pin: Pin = "hash"
    extensions: Sequence[str] = ()
    """Only these, each NAME or NAME@VERSION. By default all of the project's."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """A version by extension. With `pin="signature"` it may be a variable: `${V}`, `{{ .v }}` or `@@V@@`."""
    source: str | Path = "dist"
    """Where the indexes are read: an output folder, or a store's URL or name. A store must be signed."""
    url: str | None = None
    """Where nodes download from, in place of the project's `url`: a URL, or a store's name."""
    keyring: str | Path | None = None
    pool: str | None = None
    """The pool whose role, architecture, extensions, versions and settings the node has."""
    store: str | None = None
    """One of the project's stores, which gives both `source` and `url`."""

    def specs(self) -> dict[str, Spec]:
        """Return `extensions` by name. Raises InputError for a malformed or repeated one."""
        return _by_name(self.extensions)

    def versioned(self) -> dict[str, Spec]:
        """Return each extension that `extensions` or `versions` gives a version. Raises InputError."""
        named = {name: spec for name, spec in self.specs().items() if spec.version}
        chosen = _by_name([f"{name}@{version}" for name, version in self.versions.items()])
        for name, spec in chosen.items():
            if named.setdefault(name, spec) != spec:
                cause = f"{name} is given two versions, {named[name].label} and {spec.label}"
                raise InputError(cause, remedy="write NAME@VERSION or --version, not both")
        return named


def _by_name(texts: Sequence[str]) -> dict[str, Spec]:
    specs: dict[str, Spec] = {}
    for spec in parse_specs(texts, variables=True):
        if spec.name in specs:
            raise InputError(f"{spec.name} is named twice", remedy="a node runs one version of an extension")
        specs[spec.name] = spec
    return specs


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Holds the images that were chosen for one extension of a node."""

    name: str
    version: str  # without a v; or a variable, which is written out as it is, and only once
    images: Mapping[Arch, Image]  # for a variable, the newest ones stand for whichever it will name
    index: Index
    place: Place

    @property
    def is_variable(self) -> bool:
        return is_variable(self.version)

    @property
    def image(self) -> Image:
        """Return any one image, for the facts that do not depend on the architecture."""
        return next(iter(self.images.values()))


@dataclass(frozen=True, kw_only=True)
class Assembly:
    """Holds a node's assembled config, for its review."""

    config: NodeConfig
    doubts: Sequence[str]  # about its settings, each with its place
    partial: bool = False  # whether a cluster's provider adds config of its own


@dataclass(frozen=True, kw_only=True)
class NodePlan:
    """Holds a node's project, its chosen images, and what it needs to download and verify them."""

    project: Project
    role: Role
    pin: Pin
    architectures: tuple[Arch, ...]
    choices: tuple[Choice, ...]
    url: str
    keyring: bytes | None  # only if the node checks signatures
    ca: str | None
    review: "Callable[[NodePlan, Assembly], None] | None" = None
    """Judges the assembled config. Raises a SysextError."""

    def url_of(self, image: Image) -> str:
        """Return the address from which the node downloads an image."""
        return f"{self.url}/{image.name}/{image.file.replace('+', '%2B')}"  # S3 reads + as a space

    def choice(self, name: str) -> Choice | None:
        """Return the extension of that name, or None if the node does not get it."""
        return next((choice for choice in self.choices if choice.name == name), None)
