"""Defines what a sysext.yaml may say. docs/project.md is the reference."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import field
from msgspec.structs import replace

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.base.fields import LOCAL_PATH, Name, Revision, Version
from sysextctl.base.models import Model, Parse, decode, doc
from sysextctl.base.urls import parse_base_url
from sysextctl.base.yamlfile import read_yaml
from sysextctl.project.node import NodeSettings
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
    upstream_signatures: Annotated[
        Literal["available", "required"], doc("Whether locking may go on if a mirror or cosign is lacking.")
    ] = "available"
    debian_mirror: (
        Annotated[str, Parse(parse_base_url), doc("Where debian/ and debian-security/ lie, to try first.")]
        | None
    ) = None
    host: Annotated[str | tuple[str, ...], doc("What nodes run, as `check --host` takes it, or a list.")] = ()
    strict: Annotated[bool, doc("Fail on a warning, and on what could not be checked.")] = False
    extensions: dict[Name, Version | Extension | tuple[Version | Extension, ...] | None] = {}
    stores: dict[Name, NamedStore] = {}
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
        return tuple(
            replace(
                entry if isinstance(entry, Extension) else Extension(version=entry),
                place=self.place.at("extensions", name, position),
            )
            for position, entry in enumerate(written if isinstance(written, tuple) else (written,))
        )


def load_project(path: Path) -> Project:
    """Read a project file. Raises InputError if it is missing or wrong."""
    if not path.exists():
        raise InputError("no such project file", place=path, remedy="write one with `sysextctl init`")
    return decode(read_yaml(path), Project)
