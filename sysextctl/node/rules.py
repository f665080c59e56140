"""Finds what Ignition would refuse or ignore at boot, while the snippet's line is still known."""

import gzip
import hashlib
import io
import json
import posixpath
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from sysextctl.base import limits
from sysextctl.base.errors import InputError, Place
from sysextctl.base.urls import redact
from sysextctl.node.model import (
    Directory,
    Dropin,
    Entry,
    File,
    Filesystem,
    Group,
    Header,
    Link,
    Luks,
    NodeConfig,
    OtherConfigs,
    Owner,
    Part,
    Partition,
    Proxy,
    Raid,
    Resource,
    Tls,
    Unit,
    User,
)

# Each rule yields the key at fault and the cause, which says what would be right.
Faults = Iterator[tuple[str, str]]

_SCHEMES = ("http", "https", "tftp", "s3", "gs", "data")
_UNIT_TYPES = "service|socket|device|mount|automount|swap|target|path|timer|slice|scope"
_LABEL_BYTES = {"ext4": 16, "btrfs": 256, "xfs": 12, "vfat": 11, "swap": 15, "none": 0}
_RAID_LEVELS = "linear raid0 0 stripe raid1 1 mirror raid4 4 raid5 5 raid6 6 raid10 10"
_LONGEST_UNIT_LINE = 2047
_KEYS_THAT_MAY_PASS = ("mode", "enabled", "contents", "hard")  # Ignition boots on with some faults in these


class Fault(NamedTuple):
    """Describes a value that Ignition would refuse, which is fatal to the boot, or would ignore."""

    place: Place | str
    cause: str
    is_fatal: bool


def faults(config: NodeConfig, *, takes_arn: bool = False) -> Iterator[Fault]:
    """Yield each value that Ignition would refuse or ignore. From version 3.4 a config takes arn: sources."""
    for part in config.walk():
        for kinds, rule in _RULES if takes_arn else ((Resource, _arn), *_RULES):
            for key, cause in rule(part) if isinstance(part, kinds) else ():
                yield Fault(part.place.at(key), cause, key not in _KEYS_THAT_MAY_PASS)


def check_config(config: NodeConfig) -> None:
    """Raise InputError for the first value that Ignition would refuse or ignore."""
    for fault in faults(config):
        raise InputError(fault.cause, place=fault.place)


def _any(part: Part) -> Faults:
    for key, value in part.said().items():
        if key in ("path", "device") and not _is_clean(value):
            yield key, f"the {key} {value!r} must be absolute, with no '.', '..', '//' or final '/'"
        if isinstance(value, int) and not 0 <= value < 2**63:
            yield key, f"'{key}' cannot be {value}"
        if value == "" and key in ("name", "target"):
            yield key, f"the {key} is empty"


def _is_clean(path: str) -> bool:
    return re.fullmatch(r"/(?!/)[^\0]*", path) is not None and posixpath.normpath(path) == path


def is_read_only(path: str) -> bool:
    """Return whether a path is on Flatcar's /usr, where /bin, /sbin and /lib lead too.

    The OEM partition below it is writable.
    """
    return re.match(r"/(usr/(?!share/oem(/|$))|s?bin/|lib(64)?/)", path) is not None


def _entry(entry: Entry) -> Faults:
    if is_read_only(entry.path):
        yield "path", f"{entry.path} is on Flatcar's read-only /usr: use /opt or /etc, or an extension"
    if entry.path == "/" and not isinstance(entry, Directory):
        yield "path", "the path lacks a file name"
    if isinstance(entry, File | Directory) and (entry.mode or 0) > 0o777:
        yield "mode", "Ignition 3.3 drops setuid, setgid and sticky bits: set them from a unit or tmpfiles.d"
    if isinstance(entry, Link) and entry.hard and (entry.user.said() or entry.group.said()):
        yield "hard", "a hard link cannot have an owner of its own"
    if isinstance(entry, File):
        if entry.overwrite and not entry.contents.said():
            yield "overwrite", "`overwrite: true` needs contents"
        is_image = re.match(r"/(etc|opt|run|var/lib)/extensions/", entry.path)
        if is_image and any(map(is_unverified, (entry.contents, *entry.append))):
            yield (
                "contents",
                f"the extension {entry.path} is downloaded without a hash: add verification.hash",
            )


def is_unverified(resource: Resource) -> bool:
    """Return whether a resource is downloaded without a hash."""
    return not (resource.source or "data:").startswith("data:") and not resource.verification.hash


def _owner(owner: Owner) -> Faults:
    if owner.id is not None and owner.name:
        yield "name", "give an owner's id or its name, not both"


def _resource(resource: Resource) -> Faults:
    source, digest = resource.source, resource.verification.hash
    if source is not None and resource.inline is not None:
        yield "source", "both 'inline' and 'source' are given: keep one"
    if source is None and resource.inline is None and resource.said():
        yield "source", "the contents lack a source"
    if resource.compression not in (None, "gzip"):
        yield "compression", "the only compression is gzip"
    if digest is not None and not re.fullmatch("sha512-[0-9a-fA-F]{128}|sha256-[0-9a-fA-F]{64}", digest):
        yield "verification", "a hash is sha512 with 128 hex digits, or sha256 with 64, like sha512-HEX"
    if resource.http_headers and not (source or "").startswith(("http:", "https:")):
        yield "http_headers", "headers need an http or https source"
    if len({header.name for header in resource.http_headers}) < len(resource.http_headers):
        yield "http_headers", "a header is given twice: join its values with a comma"
    if source is not None and not source.startswith(("data:", "arn:")):
        yield from _url("source", source, _SCHEMES)
    yield from _embedded_data(resource)


def _arn(resource: Resource) -> Faults:
    if (resource.source or "").startswith("arn:"):
        yield "source", "an arn: source needs Ignition 3.4, and sysextctl writes 3.3: write s3://BUCKET/KEY"


def _embedded_data(resource: Resource) -> Faults:
    """Yield the faults of bytes that the config itself holds: their encoding, compression and hash."""
    digest = resource.verification.hash
    try:
        data = resource.data
    except ValueError as error:
        yield "source", f"the data: URL is malformed: {error}"
        return
    if data is not None and resource.compression:
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.METADATA_BYTES)
        except (OSError, EOFError, zlib.error):
            yield "compression", "the contents are not gzip data: `compression` says what they already are"
            return
        if len(data) == limits.METADATA_BYTES:
            return  # too large to look at
    if data is not None and digest:
        function, _, expected = digest.partition("-")
        if hashlib.new(function, data).hexdigest() != expected.lower():
            hint = ", which must be that of the decompressed bytes" if resource.compression else ""
            yield "verification", f"the contents do not have this hash{hint}"


def _embedded(resources: tuple[Resource, ...]) -> Iterator[bytes]:
    for resource in resources:
        if not resource.compression and not any(_resource(resource)) and resource.data is not None:
            yield resource.data


def _authorities(tls: Tls) -> Faults:
    if any(b"-----BEGIN CERTIFICATE-----" not in data for data in _embedded(tls.certificate_authorities)):
        yield "certificate_authorities", "a certificate authority must be a PEM certificate"


def _other_configs(configs: OtherConfigs) -> Faults:
    for data in _embedded(configs.merge):
        try:
            json.loads(data)["ignition"]["version"]
        except (ValueError, LookupError, TypeError, RecursionError):
            yield "merge", "a config to merge must be Ignition JSON: list any other under node.snippets"


def _url(key: str, url: str, schemes: tuple[str, ...]) -> Faults:
    try:
        parts = urlsplit(url)
        sound = (
            parts.scheme in schemes and parts.scheme != "data" and bool(parts.hostname) and parts.port != 0
        )
    except ValueError:
        sound = False
    if not sound:
        yield key, f"{redact(url)!r} is not a URL that starts with one of {', '.join(schemes)}"
    elif re.search(r"[\x00-\x20\x7f]|%(?![0-9A-Fa-f]{2})", url) or re.search(r'["<>\\^`{|}]', parts.netloc):
        yield key, f"the URL {redact(url)!r} has a character that must be percent-encoded, like %20 or %25"


def _sourced(part: File | Tls | OtherConfigs) -> Faults:
    for key, items in part.said().items():
        if isinstance(items, tuple) and not all(item.said() for item in items):
            yield key, f"an item of '{key}' is empty"


def _header(header: Header) -> Faults:
    if not re.fullmatch(r"[!#-'*+.0-9A-Z^-z|~-]+", header.name):
        yield "name", f"{header.name!r} is not a header's name"
    if header.value is not None and not (header.value and header.value.isprintable()):
        yield "value", "a header's value must be one line, and not empty"


def _proxy(proxy: Proxy) -> Faults:
    for key in ("http_proxy", "https_proxy"):
        if (url := getattr(proxy, key)) is not None:
            yield from _url(key, url, ("http", "https"))


def _unit(unit: Unit | Dropin) -> Faults:
    ending = "conf" if isinstance(unit, Dropin) else _UNIT_TYPES
    if not re.fullmatch(rf"[A-Za-z0-9:_.@\\+-]+\.({ending})", unit.name):
        yield "name", f"{unit.name!r} must be a plain file name that ends in .{ending.replace('|', ', .')}"
    section, installs = "", False
    for line in (unit.contents or "").split("\n"):
        if len(line.encode()) > _LONGEST_UNIT_LINE:
            yield (
                "contents",
                f"Ignition reads no line of more than {_LONGEST_UNIT_LINE} bytes: break it with \\",
            )
    uncommented = re.sub(r"(?m)^[ \t]*[#;].*\n?", "", unit.contents or "")
    for line in filter(None, map(str.strip, uncommented.replace("\\\n", " ").split("\n"))):
        if re.fullmatch(r"\[[^\]]+\]", line):
            section = line
        elif not section or "=" not in line or line.startswith("["):
            yield "contents", f"the line {line[:60]!r} is neither a [Section] nor a Key=value within one"
        else:
            installs |= section == "[Install]"
    if isinstance(unit, Unit) and unit.enabled and unit.contents and not installs:
        yield "enabled", "enabling does nothing without an [Install] section: add WantedBy=multi-user.target"


def _account(account: User | Group) -> Faults:
    if re.search(r"[\s:/\0]", account.name):
        yield "name", f"{account.name!r} is not a user's or group's name"


def _partition(partition: Partition) -> Faults:
    if not partition.number and not partition.label:
        yield "number", "a partition needs a number or a label"
    if partition.label and (len(partition.label.encode()) > 36 or ":" in partition.label):
        yield "label", "a partition's label has at most 36 bytes, and no colon"
    for key in ("guid", "type_guid"):
        guid = getattr(partition, key)
        if guid and not re.fullmatch("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", guid):
            yield key, f"'{guid}' is not a GUID"
    removal_keys = {"number", "should_exist", "wipe_partition_entry"}
    if partition.should_exist is False and partition.said().keys() - removal_keys:
        yield "should_exist", "a partition to remove is given by its number alone"


def check_disks(config: NodeConfig) -> None:
    """Raise InputError if two partitions conflict, or two filesystems share a mount point.

    Several snippets may add partitions to one disk, so give it the merged config.
    """
    mounted: dict[str, Filesystem] = {}
    for filesystem in config.storage.filesystems:
        if filesystem.path and (other := mounted.setdefault(filesystem.path, filesystem)) is not filesystem:
            clash = f"the filesystem at {other.place} is mounted on {filesystem.path} too"
            raise InputError(clash, place=filesystem.place, remedy="give each its own path")
    for disk in config.storage.disks:
        for number, later in enumerate(disk.partitions):
            for earlier in disk.partitions[:number]:
                if cause := _conflict(earlier, later):
                    raise InputError(f"this partition {cause} the one at {earlier.place}", place=later.place)


def _conflict(one: Partition, other: Partition) -> str | None:
    if one.label and one.label == other.label:
        return "has the same label as"
    if False in (one.should_exist, other.should_exist) and not (one.number and other.number):
        return "and the others need a `number` when one is removed from the disk; see"
    if one.start_mib and other.start_mib:
        first, second = sorted((one, other), key=lambda partition: partition.start_mib or 0)
        if (first.start_mib or 0) + (first.size_mib or 1) > (second.start_mib or 0):
            return "overlaps"
    return None


def _raid(raid: Raid) -> Faults:
    levels = _RAID_LEVELS.split()
    if raid.level not in levels:
        yield "level", f"the RAID level must be one of {', '.join(levels)}"
    if raid.spares and raid.level in levels[:4]:
        yield "spares", f"level {raid.level} cannot have spares"
    if (
        not raid.devices
        or not all(map(_is_clean, raid.devices))
        or len(set(raid.devices)) < len(raid.devices)
    ):
        yield "devices", "list the devices, each once, by their absolute paths"


def _luks(luks: Luks) -> Faults:
    if "/" in luks.name:
        yield "name", "a volume's name cannot hold a slash"
    if len((luks.label or "").encode()) > 47:
        yield "label", "a LUKS label has at most 47 bytes"


def _filesystem(filesystem: Filesystem) -> Faults:
    if filesystem.format is None:
        if filesystem.said().keys() != {"device"}:
            yield "format", "the filesystem lacks a format"
    elif filesystem.format not in _LABEL_BYTES:
        yield "format", f"the format must be one of {', '.join(_LABEL_BYTES)}"
    elif len((filesystem.label or "").encode()) > (most := _LABEL_BYTES[filesystem.format]):
        yield "label", f"a label of {filesystem.format} has at most {most} bytes"


_RULES: tuple[tuple[Any, Callable[[Any], Faults]], ...] = (
    (Part, _any),
    (Entry, _entry),
    (Owner, _owner),
    (Resource, _resource),
    (File | Tls | OtherConfigs, _sourced),
    (Tls, _authorities),
    (OtherConfigs, _other_configs),
    (Header, _header),
    (Proxy, _proxy),
    (Unit | Dropin, _unit),
    (User | Group, _account),
    (Partition, _partition),
    (Raid, _raid),
    (Luks, _luks),
    (Filesystem, _filesystem),
)
