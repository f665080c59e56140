"""Defines what a recipe.yaml may say. docs/reference/recipes.md is the reference."""

from typing import Annotated, Literal

from msgspec import field

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.base.fields import (
    LOCAL_PATH,
    Digest,
    Mode,
    Name,
    Revision,
    Unit,
    Version,
    VersionRange,
    split_requirement,
)
from sysextctl.base.models import Model, Parse, doc
from sysextctl.base.versions import Hyphens
from sysextctl.builder.recipe.apt import Apt
from sysextctl.builder.recipe.capabilities import parse_capabilities
from sysextctl.builder.recipe.conditions import Conditional, ConditionalProbe
from sysextctl.builder.recipe.discovery import Discovery as Discovery
from sysextctl.builder.recipe.machine import Default, Folder, User, Variable
from sysextctl.builder.recipe.options import Condition, Option, OptionName, Value
from sysextctl.builder.recipe.upstream_signer import UpstreamSigner


def parse_requirement(text: str) -> str:
    """Return an item of `requires` in its one spelling, once it has no placeholders. Raises InputError."""
    return text if "${{" in text else " ".join(filter(None, split_requirement(text)))


Requirement = Annotated[str, Parse(parse_requirement), doc("An extension, then optionally its versions.")]
ImagePath = Annotated[str, doc("An absolute path in the image.")]
Capabilities = Annotated[str, Parse(parse_capabilities), doc("As for setcap, like cap_net_raw=ep; or none.")]


class Install(Conditional, frozen=True, kw_only=True):
    """Says which files of a source go where."""

    from_: Annotated[str, doc("A glob over the archive's members. A bare file has none.")] | None = field(
        default=None, name="from"
    )
    to: Annotated[str, doc("A path in the image. If it ends in /, a folder that takes every match.")]
    mode: Mode | None = None
    exclude: Annotated[tuple[str, ...], doc("Globs of members to leave out.")] = ()


class KindKeys(Model, frozen=True, kw_only=True):
    """Holds one key for each kind of source."""

    url: Annotated[str, doc("Where to download the file.")] | None = None
    path: Annotated[str, LOCAL_PATH, doc("A local file or folder, relative to the recipe.")] | None = None
    image: Annotated[str, doc("A container image: REGISTRY/REPOSITORY:TAG.")] | None = None
    apt: Apt | None = None

    @property
    def kind(self) -> str | None:
        """The key that is set, which selects the kind of source."""
        return next((key for key in KIND_KEYS if getattr(self, key)), None)


KIND_KEYS = tuple(key for key in KindKeys.__struct_fields__ if key != "place")
# Of each group a source has one key at most, and an override of one displaces the others.
EXCLUSIVE_KEYS = (KIND_KEYS, ("version", "follow"))


class SourceKeys(KindKeys, frozen=True, kw_only=True):
    """Holds the keys of a source that one architecture, or a range of versions, may replace."""

    checksums: Annotated[str, doc("The URL of upstream's checksum file.")] | None = None
    sha256: Digest | None = None
    signature: UpstreamSigner | None = None
    version: Version | None = None
    follow: Annotated[str, doc("A URL that answers with this source's version.")] | None = None
    unpack: Annotated[bool, doc("False installs an archive or a compressed file as it is.")] | None = None
    nested: Annotated[tuple[str, ...], doc("Globs of archives in it, to install from.")] | None = None
    install: tuple[Install, ...] | None = None
    bundle: Annotated[bool, doc("Take from here the libraries that programs need and hosts lack.")] | None = (
        None
    )

    def __post_init__(self) -> None:
        if self.signature and self.kind and not self.url:
            cause = "only a download from a `url` can have its signature checked"
            raise InputError(cause, place=self.place.at("signature"), remedy="pin it with `sha256:`")
        for key in ("checksums", "version", "follow", "unpack", "nested") if self.apt else ():
            if getattr(self, key) is not None:
                cause = f"'{key}' does not go with `apt`, whose archive and lock settle that"
                raise InputError(cause, place=self.place.at(key), remedy="remove it")
        for group in EXCLUSIVE_KEYS:
            given = [key for key in group if getattr(self, key) is not None]
            if len(given) > 1:
                cause = f"'{given[0]}' and '{given[1]}' exclude each other"
                raise InputError(cause, place=self.place.at(given[1]), remedy="keep one of them")


class ArchKeys(SourceKeys, frozen=True, kw_only=True):
    """Replaces a source's keys for one architecture."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.version or self.follow:
            cause = "a source has one version for all architectures"
            raise InputError(cause, remedy="move the key out of `arch:`")


class Variant(SourceKeys, frozen=True, kw_only=True):
    """Replaces a source's keys for a range of the extension's versions, or for some options."""

    when: VersionRange | None = None
    if_: Condition = field(default={}, name="if")
    arch: dict[Arch, ArchKeys] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.when and not self.if_:
            raise InputError("a variant lacks the key 'when'", remedy="add `when:`, or `if:`")


class Source(SourceKeys, frozen=True, kw_only=True):
    """Names a download, a local file or a container image, and what to take from it."""

    when: VersionRange | None = None
    if_: Condition = field(default={}, name="if")
    arch: dict[Arch, ArchKeys] = {}
    variants: tuple[Variant, ...] = ()
    pins: Annotated[dict[Version, dict[Arch, Digest]], doc("Digests by version and architecture.")] = {}
    license: Annotated[str, doc("An SPDX expression, if not the recipe's.")] | None = None
    purl: Annotated[str, doc("The package URL, without a version.")] | None = None


class StaticFile(Conditional, frozen=True, kw_only=True):
    """Adds a file from the recipe's folder, or one that is written out in the recipe."""

    from_: Annotated[str, LOCAL_PATH, doc("A file, relative to the recipe.")] | None = field(
        default=None, name="from"
    )
    text: Annotated[str, doc("The content itself. Placeholders in it are filled in.")] | None = None
    to: ImagePath
    mode: Mode | None = None
    template: Annotated[bool, doc("Fill in the placeholders in the `from` file.")] = False

    def __post_init__(self) -> None:
        if (self.from_ is None) == (self.text is None):
            raise InputError("a file needs exactly one of 'from' and 'text'")


class Edit(Conditional, frozen=True, kw_only=True):
    """Replaces a text in installed files. It is an error if none of them holds it."""

    in_: Annotated[str, doc("A path in the image, or a glob.")] = field(name="in")
    replace: Annotated[str, doc("The exact text to replace, wherever it occurs.")]
    with_: Annotated[str, doc("What takes its place.")] = field(name="with")

    def __post_init__(self) -> None:
        if not self.replace:
            raise InputError("the text to replace is empty", place=self.place.at("replace"))


class Link(Conditional, frozen=True, kw_only=True):
    """Adds a symbolic link for some versions or options."""

    target: str


class Started(Conditional, frozen=True, kw_only=True):
    """Starts a unit for some versions or options."""

    unit: Unit


class Required(Conditional, frozen=True, kw_only=True):
    """Requires an extension for some versions or options."""

    extension: Requirement


class Replaced(Conditional, frozen=True, kw_only=True):
    """Displaces an extension for some versions or options."""

    extension: Name


class Recipe(Model, frozen=True, kw_only=True):
    """Says how to build one system extension."""

    name: Name
    description: str
    license: Annotated[str, doc("An SPDX licence expression.")] | None = None
    homepage: str | None = None
    version: Version | None = None
    revision: Revision = 0
    version_prefix: Annotated[Literal["", "v"], doc("Precedes the version in file names.")] = ""
    supports: VersionRange | None = None
    architectures: tuple[Arch, ...] = tuple(Arch)
    versions: Discovery | None = None
    options: Annotated[dict[OptionName, Option], doc("What a project file can choose.")] = {}
    sources: dict[Name, Source] = {}
    files: tuple[StaticFile, ...] = ()
    edits: tuple[Edit, ...] = ()
    links: Annotated[dict[str, str | Link], doc("Symbolic links: a path in the image, and its target.")] = {}
    modes: Annotated[dict[str, Mode], doc("Modes of paths in the image.")] = {}
    capabilities: Annotated[dict[str, Capabilities], doc("File capabilities, by path in the image.")] = {}
    users: tuple[User, ...] = ()
    defaults: Annotated[tuple[str | Default, ...], doc("Files for /etc, where a node lacks them.")] = ()
    folders: Annotated[tuple[str | Folder, ...], doc("Folders outside /usr, which are made at boot.")] = ()
    environment: Annotated[dict[Variable, Value], doc("Variables for each service in the image.")] = {}
    start: Annotated[tuple[Unit | Started, ...], doc("Units that start when the image is merged.")] = ()
    waits_for: Annotated[dict[Unit, str], doc("Started units that cannot run until a file exists.")] = {}
    host_libraries: Annotated[tuple[str, ...], doc("Libraries that your nodes have: never bundled.")] = ()
    requires: tuple[Requirement | Required, ...] = ()
    replaces: Annotated[tuple[Name | Replaced, ...], doc("Extensions that this displaces.")] = ()
    overrides: Annotated[tuple[str, ...], doc("Globs of host files that the image covers on purpose.")] = ()
    waive: Annotated[dict[str, str], doc("Check rules to waive, by id, each with the reason.")] = {}
    probes: tuple[ConditionalProbe, ...] = ()

    @property
    def versioned_by(self) -> str | None:
        """The source whose first package gives the version: a leading `apt` one, unless the recipe says."""
        first = next(iter(self.sources), None)
        return first if first and self.sources[first].apt and not (self.versions or self.version) else None

    @property
    def finds_versions(self) -> bool:
        """Whether upstream can be asked which versions exist."""
        return bool(self.versions or self.versioned_by)

    @property
    def hyphens(self) -> Hyphens:
        return "prerelease" if self.versions is None else self.versions.hyphens
