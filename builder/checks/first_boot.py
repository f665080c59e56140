"""Checks whether Ignition can write a config's files, and whether the booted node still sees them."""

from collections.abc import Iterator

from msgspec.structs import replace

from sysextctl.builder.checks import rules
from sysextctl.builder.checks.config import Config, Written
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.mounts import Mount, mounts_of
from sysextctl.builder.checks.subject import Node
from sysextctl.image.paths import is_below, resolve
from sysextctl.image.tree import Entry

EXISTING_PATH = rules.declare(
    "existing-path",
    "error",
    "Ignition stops the boot at a path that is taken, unless it may overwrite it",
    "add `overwrite: true` and the whole contents, or write a drop-in beside the file",
)
HIDDEN_PATH = rules.declare(
    "hidden-path",
    "warning",
    "Ignition writes before the node mounts anything of its own, and a mount hides what lies below it",
    "write it below /etc, /opt or /var; list a disk under `filesystems` with `path` and `with_mount_unit`",
)
NESTED_MOUNT = rules.declare(
    "nested-mount",
    "warning",
    "systemd 257 cannot carry nested mounts in /opt through a merge, and then merges no extension",
    "mount the two side by side, or below /var",
)
MOUNT_ON_LINK = rules.declare(
    "mount-on-link",
    "error",
    "neither systemd nor Ignition mounts on a path that has a link in it",
    "mount on the path that the link leads to",
)

_MOUNTED_AT_BOOT = ("/run", "/var/run", "/var/lock", "/tmp", "/dev", "/proc", "/sys")
_IMAGE_FOLDERS = ("/etc/extensions", "/opt/extensions", "/var/lib/extensions")


def check_existing_paths(node: Node) -> Iterator[Finding]:
    """Yield a finding for each entry that Ignition cannot make, as the host has something at its path."""
    assert node.config is not None
    for ours in node.config.written:
        theirs = node.host.fresh(ours.path)
        if isinstance(theirs, Entry) and not ours.overwrite and not _fits(ours, theirs):
            what = f"link to {theirs.target}" if theirs.kind == "link" else theirs.kind
            report = EXISTING_PATH.warning if ours.path in node.host.implied else EXISTING_PATH.broken
            yield report(ours.path, f"is a {what} on {node.host.name}, and lacks `overwrite: true`")


def _fits(ours: Written, theirs: Entry) -> bool:
    """Return whether Ignition takes what is there for what it was asked to make."""
    return ours.kind == theirs.kind and not ours.has_contents and ours.target == theirs.target


def check_hidden_paths(node: Node) -> Iterator[Finding]:
    """Yield a finding for what a mount hides after the boot, and for images on a disk that is not mounted."""
    assert node.config is not None
    rule, config, mounts = HIDDEN_PATH, node.config, mounts_of(node)
    for entry in config.written:
        if top := next((top for top in _MOUNTED_AT_BOOT if entry.path.startswith(f"{top}/")), None):
            yield rule.broken(entry.path, f"lies in {top}, which the booted node mounts anew")
    for mount in mounts:
        yield from _covered(config, mount)
    images = _images([entry.path for entry in config.written])
    for disk in sorted({*config.filesystems} - {"/", *(mount.where for mount in mounts if mount.at_boot)}):
        if any(is_below(path, disk) for path in images):
            finding = rule.broken("", f"images are written to {disk}, but no unit mounts it at boot")
            yield replace(finding, place=config.places.get(disk, ""))


def _covered(config: Config, mount: Mount) -> Iterator[Finding]:
    # What Ignition writes to this very disk, or to one below it, stays in sight.
    disks = [disk for disk in config.filesystems if is_below(disk, mount.where)]
    paths = [entry.path for entry in config.written if entry.kind != "directory"]
    below = [path for path in paths if path.startswith(f"{mount.where}/")]
    hidden = [path for path in below if not any(is_below(path, disk) for disk in disks)]
    if hidden and mount.hides:
        images = _images(hidden)
        is_certain = images and not mount.after_merge and not config.partial
        report = HIDDEN_PATH.error if is_certain else HIDDEN_PATH.broken
        yield report(mount.place, f"mounts on {mount.where}, which hides {(images or hidden)[0]}")


def check_mounts(node: Node) -> Iterator[Finding]:
    """Yield a finding for each mount on one of the host's links, and for nested ones in /opt."""
    mounts = mounts_of(node)
    for mount in mounts:
        if (real := node.resolve(mount.where).path) != mount.where:
            yield MOUNT_ON_LINK.broken(mount.place, f"mounts on {mount.where}, which leads to {real}")
        outer = [m.where for m in mounts if m.where.startswith("/opt/") and m.where != mount.where]
        if nest := next((where for where in outer if is_below(mount.where, where)), None):
            yield NESTED_MOUNT.broken(mount.place, f"mounts on {mount.where}, within the mount on {nest}")
    for disk in node.subject.config.filesystems if node.subject.config else ():
        if (real := resolve(node.host.fresh, disk).path) != disk:
            yield MOUNT_ON_LINK.warning(disk, f"is a filesystem's path, but leads to {real}")


def _images(paths: list[str]) -> list[str]:
    return [path for path in paths if any(is_below(path, folder) for folder in _IMAGE_FOLDERS)]
