"""Models index.json, which describes every image of one extension (see docs/reference/formats.md)."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec

from sysextctl.base import versions
from sysextctl.base.arch import Arch
from sysextctl.base.errors import VerificationError
from sysextctl.base.fields import NAME_PATTERN
from sysextctl.base.stored import Record, decode_stored
from sysextctl.release.later_keys import LATER_KEYS, put_back, set_aside
from sysextctl.release.probes import Probe
from sysextctl.signing import handover

INDEX_FILE = "index.json"
FORMAT_VERSION = 1

# Names from an index become paths, so none may leave its folder.
FileName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+-]*\Z")]
ExtensionName = Annotated[str, msgspec.Meta(pattern=rf"^{NAME_PATTERN}\Z")]
Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
Sha512 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{128}\Z")]
Handover = Annotated[str, msgspec.Meta(pattern=rf"^{handover.LINE_PATTERN}\Z")]


class _Known(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Refuses a later release's key, so that `decode_index` learns at no cost whether there is one."""


class Component(_Known, frozen=True, kw_only=True):
    """Describes one source of an image."""

    name: str
    version: str
    digest: str  # of the download or local file: `sha256:HEX` or `sha512:HEX`
    trust: str  # how the digest came to be trusted: as in the lock, or `local`
    signer: str | None = None  # whose signature of it was checked
    url: str | None = None  # upstream's, never a mirror's
    license: str | None = None
    purl: str | None = None


class Attachment(_Known, frozen=True, kw_only=True):
    """Describes a document about an image, which is stored beside it."""

    kind: str
    file: FileName
    size: int
    sha256: Sha256


class Verity(_Known, frozen=True, kw_only=True):
    root_hash: Sha256
    certificate: str | None = None  # the signer's, as PEM; none until the image is signed


class Image(_Known, frozen=True, kw_only=True):
    file: FileName
    name: ExtensionName
    version: str  # without a v
    version_prefix: str = ""
    revision: int
    architecture: Arch
    format: str = "squashfs"
    verity: Verity | None = None
    size: int
    sha256: Sha256
    sha512: Sha512
    tree_digest: str
    components: tuple[Component, ...] = ()
    start: tuple[str, ...] = ()
    waits_for: dict[str, str] = {}  # for a started unit, a file without which it cannot run
    requires: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    waive: dict[str, str] = {}
    probes: tuple[Probe, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    packer: str = ""  # the program and its version
    compression: str = ""
    build_key: str = ""  # a digest of all that went into the image
    withdrawn: bool = False
    recalled: bool = False  # whether nodes that run it must leave it; stored only if true
    hyphens: versions.Hyphens | msgspec.UnsetType = msgspec.UNSET  # "release" if it is one despite its suffix
    options: dict[str, str] | msgspec.UnsetType = msgspec.UNSET  # those that its project set
    warnings: dict[str, tuple[str, ...]] | msgspec.UnsetType = msgspec.UNSET  # of its making, by rule
    later_keys: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET  # which a later release wrote

    def __post_init__(self) -> None:
        if not versions.is_version(self.version) or self.version_prefix not in ("", "v"):
            raise ValueError(f"'{self.version_prefix}{self.version}' is not a version")

    @property
    def label(self) -> str:
        """The version as file names and systemd-sysupdate spell it."""
        return version_label(self.version_prefix, self.version, self.revision)

    @property
    def is_prerelease(self) -> bool:
        return versions.is_prerelease(self.version, self.hyphens or "prerelease")

    @property
    def offered(self) -> bool:
        """Whether nodes that follow releases may update to it."""
        return not self.withdrawn and not self.is_prerelease

    @property
    def status(self) -> Literal["offered", "pre-release", "withdrawn", "recalled"]:
        """How it stands to nodes that follow releases."""
        if self.withdrawn:
            return "recalled" if self.recalled else "withdrawn"
        return "pre-release" if self.is_prerelease else "offered"

    @property
    def parts(self) -> "tuple[Image | Attachment, ...]":
        """Its files: each has `file`, `size` and `sha256`."""
        return self, *self.attachments

    @property
    def awaits_signature(self) -> bool:
        """Whether `sign` has yet to complete it, which changes its digests."""
        return self.verity is not None and self.verity.certificate is None

    def with_withdrawal_of(self, other: "Image") -> "Image":
        """Return this record, withdrawn and recalled if either record is. Neither is ever undone."""
        return msgspec.structs.replace(
            self, withdrawn=self.withdrawn or other.withdrawn, recalled=self.recalled or other.recalled
        )

    def url_in(self, store_url: str) -> str:
        """Return where a store serves the image. S3 would read a bare `+` as a space."""
        return f"{store_url}/{self.name}/{self.file.replace('+', '%2B')}"

    def digests(self) -> dict[str, str]:
        """Return the SHA-256 of the image and of each attachment, by file name."""
        return {self.file: self.sha256} | {item.file: item.sha256 for item in self.attachments}


class Pruned(_Known, frozen=True, kw_only=True):
    """Remembers an image that was deleted from a store. Nodes may still run it, so it can be recalled."""

    file: FileName
    version: str
    version_prefix: str = ""
    revision: int
    architecture: Arch
    sha256: Sha256
    attachments: tuple[FileName, ...] = ()  # so that any run can finish deleting them
    withdrawn: bool = False
    recalled: bool = False  # stored only if true
    later_keys: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET  # which a later release wrote

    @classmethod
    def of(cls, image: Image) -> "Pruned":
        """Return what an index keeps of this image."""
        return cls(
            file=image.file,
            version=image.version,
            version_prefix=image.version_prefix,
            revision=image.revision,
            architecture=image.architecture,
            sha256=image.sha256,
            attachments=tuple(attachment.file for attachment in image.attachments),
            withdrawn=image.withdrawn,
            recalled=image.recalled,
        )

    @property
    def label(self) -> str:
        """The version as file names and systemd-sysupdate spell it."""
        return version_label(self.version_prefix, self.version, self.revision)


class Index(_Known, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: ExtensionName
    serial: Annotated[int, msgspec.Meta(ge=0)] = 0  # only a store's index has one
    url: str | None = None  # where the folder that holds NAME/ is served
    images: tuple[Image, ...] = ()
    pruned: tuple[Pruned, ...] = ()  # stored only if there are any
    handovers: tuple[Handover, ...] = ()
    later_keys: dict[str, Any] = {}  # which a later release wrote

    def with_next_serial(self) -> "Index":
        """Return this index with a serial above all that its store has had.

        It is at least the time, so it still rises after a restored backup, or a release that drops the key.
        """
        return msgspec.structs.replace(self, serial=max(self.serial + 1, int(time.time())))

    def with_handovers(self, handovers: Iterable[str]) -> "Index":
        """Return this index with these handovers added."""
        return msgspec.structs.replace(self, handovers=handover.merged(self.handovers, handovers))

    def with_images(self, images: Iterable[Image]) -> "Index":
        """Return this index with these images added, oldest first. Each replaces any of its file name."""
        by_file = {image.file: image for image in (*self.images, *images)}
        return msgspec.structs.replace(self, images=tuple(sorted(by_file.values(), key=image_order)))

    def with_pruned(self, records: Iterable[Pruned]) -> "Index":
        """Return this index with these images pruned. No pruning, withdrawal or recall is ever undone."""
        pruned = {record.file: record for record in self.pruned}
        marked: list[Image | Pruned] = [*self.images]
        for record in records:
            pruned.setdefault(record.file, record)
            marked.append(record)
        for other in marked:
            if other.withdrawn and (known := pruned.get(other.file)):
                recalled = known.recalled or other.recalled
                pruned[other.file] = msgspec.structs.replace(known, withdrawn=True, recalled=recalled)
        images = tuple(image for image in self.images if image.file not in pruned)
        return msgspec.structs.replace(self, images=images, pruned=tuple(pruned[f] for f in sorted(pruned)))

    def taken_names(self) -> set[str]:
        """Return the file name of every image that it lists, or has pruned."""
        return {image.file for image in self.images} | {record.file for record in self.pruned}

    def pruned_files(self) -> set[str]:
        """Return the names of the pruned images and of their attachments, unless an image still has one."""
        files = {file for record in self.pruned for file in (record.file, *record.attachments)}
        return files and files - {part.file for image in self.images for part in image.parts}

    def usable(self, architecture: Arch) -> list[Image]:
        """Return this architecture's images that are not withdrawn."""
        return [image for image in self.images if image.architecture == architecture and not image.withdrawn]


def image_order(image: Image) -> tuple[object, ...]:
    """Return the key that sorts images from the oldest to the newest."""
    version = versions.sort_key(image.version, image.hyphens or "prerelease")
    return version, image.revision, image.architecture, image.file


def version_label(prefix: str, version: str, revision: int) -> str:
    """Return a version as file names spell it, like `v1.2.3-r1`."""
    return f"{prefix}{version}-r{revision}" if revision else f"{prefix}{version}"


def image_file_name(name: str, label: str, architecture: Arch) -> str:
    """Return the name of an image's file."""
    return f"{name}-{label}-{architecture}.raw"


def encode_index(index: Index) -> bytes:
    """Return the bytes of index.json."""
    plain = msgspec.to_builtins(index, order="deterministic")
    records = [*plain["images"], *plain["pruned"]]
    for record in (plain, *records):
        put_back(record, record.pop(LATER_KEYS, {}))
    for record in records:
        if not record["recalled"]:
            del record["recalled"]
    for key in ("serial", "pruned"):
        if not plain[key]:
            del plain[key]
    return msgspec.json.format(msgspec.json.encode(plain), indent=2) + b"\n"


def decode_index(data: bytes, place: object) -> Index:
    """Read the bytes of index.json. Raises VerificationError if they are damaged or too new."""
    remedy = "restore it from a good copy, or remove the extension's folder and build again"
    if LATER_KEYS.encode() not in data:
        with suppress(VerificationError):  # which recurs below, unless a later release's key was its cause
            return decode_stored(data, Index, FORMAT_VERSION, VerificationError, place, remedy)
    plain = decode_stored(data, dict[str, Any], FORMAT_VERSION, VerificationError, place, remedy)
    if later := set_aside(plain, Index):
        own = {"own": later["own"]} if later["own"] else {}  # each image keeps those within it
        data = msgspec.json.encode(plain | {LATER_KEYS: own})
    return decode_stored(data, Index, FORMAT_VERSION, VerificationError, place, remedy)
