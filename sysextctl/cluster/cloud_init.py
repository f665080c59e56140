"""Finds what a KubeadmConfigSpec may say with cloud-init, but not with Ignition.

Cluster API's webhook refuses some of it. The rest goes into a config of Cluster API's own, which it
transpiles strictly whatever `strict` says: after one warning there, the machine gets no bootstrap data.
"""

import re
from collections.abc import Iterator

from sysextctl.base.yamlfile import Node
from sysextctl.cluster.findings import Finding
from sysextctl.cluster.splice import child, is_open, items_at, scalars, text_at
from sysextctl.cluster.transpiler import NO_DATA, check_mode, check_pasted

_FORMATS = ("ext4", "btrfs", "xfs", "vfat", "swap")
_KUBEADM_KEYS = ("clusterConfiguration", "initConfiguration", "joinConfiguration")
_COMMAND_KEYS = ("preKubeadmCommands", "postKubeadmCommands")

# Files and commands may hold other programs' templates, so there only cloud-init's own names count.
_ANY_JINJA = re.compile(r"\{\{[^{}]*\}\}")
_JINJA = re.compile(
    r"\{\{-? *(ds|v1|local_hostname|instance_id|availability_zone|region|cloud_name)\b[^{}]*\}\}"
)
_NOT_ON_FLATCAR = re.compile(
    r"(?m)(?:^|[;&|(]|\bsudo) *(apt-get|apt|yum|t?dnf|zypper|cloud-init) |(/run/kubeadm/[\w.-]+)"
)
# What coreos-metadata.service calls a machine's name and its ID.
_METADATA = {
    "AWS": ("COREOS_EC2_HOSTNAME", "COREOS_EC2_INSTANCE_ID"),
    "OpenStack": ("COREOS_OPENSTACK_HOSTNAME", "COREOS_OPENSTACK_INSTANCE_UUID"),
}


def check_spec(spec: Node | None, provider: str) -> Iterator[Finding]:
    """Yield all that works only with cloud-init. Raises InputError for a list that is none."""
    yield from _forbidden(spec)
    yield from _files(spec)
    yield from check_pasted(spec)
    yield from _disks(spec)
    yield from _mounts(spec)
    yield from _jinja(spec, provider)
    for key in _COMMAND_KEYS:
        for command in items_at(spec, key):
            if found := _NOT_ON_FLATCAR.search(text_at(command)):
                remedy = "ship programs in an extension; kubeadm's config is /etc/kubeadm.yml"
                cause = f"Flatcar has no {found[1] or found[2]}"
                yield Finding(command.place, cause, remedy, is_certain=False)


def _forbidden(spec: Node | None) -> Iterator[Finding]:
    """Yield what the webhook refuses beside `format: ignition`."""
    remove = "remove it"
    entries = [
        (spec, "bootCommands", None, "move them into preKubeadmCommands, or a unit"),
        (spec, "useExperimentalRetryJoin", "true", remove),
    ]
    entries += [(user, "inactive", "true", remove) for user in items_at(spec, "users")]
    entries += [(file, "encoding", "gzip.*", "use base64, or none") for file in items_at(spec, "files")]
    for disk in items_at(spec, "diskSetup", "partitions"):
        entries.append((disk, "tableType", "mbr", "use gpt"))
    for filesystem in items_at(spec, "diskSetup", "filesystems"):
        entries += [(filesystem, key, ".+", remove) for key in ("replaceFS", "partition")]
    for parent, key, pattern, remedy in entries:
        node = child(parent, key)
        if node and (pattern is None or re.fullmatch(pattern, text_at(node))):
            written = f"{key}: {text_at(node)}" if pattern else key
            yield Finding(node.place, f"with Ignition, Cluster API refuses `{written}`", remedy)


def _files(spec: Node | None) -> Iterator[Finding]:
    for file in items_at(spec, "files"):
        path, mode = text_at(file, "path"), text_at(file, "permissions")
        if not mode and not is_open(text_at(file)):
            yield Finding(file.place, f"{path} has no permissions, {NO_DATA}", 'add `permissions: "0644"`')
        elif re.fullmatch("[1-7][0-7]{2,3}", mode):
            cause = f"with Ignition, the permissions {mode} are read as a decimal number"
            yield Finding(file.place.at("permissions"), cause, f'write "0{mode}"', is_certain=False)
        elif mode and (permissions := child(file, "permissions")):
            yield from check_mode(permissions)
        if text_at(file, "append") == "true":
            yield Finding(
                file.place.at("append"),
                f"with Ignition, Cluster API ignores `append` and replaces {path}",
                "move the file into additionalConfig, where `append: true` works",
            )


def _disks(spec: Node | None) -> Iterator[Finding]:
    remedy = "remove this entry, and declare it in additionalConfig, under storage.disks, with `number: 1`"
    for disk in items_at(spec, "diskSetup", "partitions"):
        if child(disk, "layout"):  # `false` too: Cluster API asks only whether it is set
            cause = "Cluster API gives this partition no number, and Flatcar then does not boot"
            yield Finding(disk.place, cause, remedy)
        elif child(disk, "diskLayout"):
            yield Finding(disk.place, "with Ignition, Cluster API ignores `diskLayout`", remedy)
        else:
            yield from _device(disk)
    for filesystem in items_at(spec, "diskSetup", "filesystems"):
        kind = text_at(filesystem, "filesystem")
        if is_open(text_at(filesystem)):
            continue
        yield from _device(filesystem)
        if not child(filesystem, "overwrite"):
            cause = f"this filesystem has no `overwrite`, {NO_DATA}"
            yield Finding(filesystem.place, cause, "add `overwrite: false`")
        if kind and kind not in _FORMATS and not is_open(kind):
            cause = f"Ignition cannot make {kind}, {NO_DATA}"
            yield Finding(filesystem.place.at("filesystem"), cause, f"use one of {', '.join(_FORMATS)}")


def _device(entry: Node) -> Iterator[Finding]:
    device = text_at(entry, "device")
    if not device.startswith("/") and not is_open(device + text_at(entry)):
        cause = f"the device '{device}' is not a path, {NO_DATA}"
        yield Finding(entry.place.at("device"), cause, "give its path in /dev, or remove this entry")


def _mounts(spec: Node | None) -> Iterator[Finding]:
    labels = [text_at(filesystem, "label") for filesystem in items_at(spec, "diskSetup", "filesystems")]
    form = "write [LABEL, FOLDER], and then only mount options"
    for mount in items_at(spec, "mounts"):
        label, folder, third = (text_at(mount, number) for number in range(3))
        if is_open(text_at(mount)):
            continue
        if not folder:
            yield Finding(mount.place, f"this mount has no folder, {NO_DATA}", form)
        elif not re.fullmatch(r"(/[\w:.]+)+", folder, re.ASCII) and not is_open(folder):
            cause = f"Cluster API does not escape {folder} in its mount unit's name, so systemd refuses it"
            remedy = "use only letters, digits and _ in the folder, or write the unit in additionalConfig"
            yield Finding(mount.place.at(1), cause, remedy)
        if label not in labels and not is_open("".join([label, *labels])):
            cause = f"this mount will fail: '{label}' is not a label in diskSetup.filesystems"
            yield Finding(mount.place, cause, "give the label alone, without LABEL=", is_certain=False)
        if third in (*_FORMATS, "auto"):
            cause = f"with Ignition, '{third}' and all after it are taken for mount options"
            yield Finding(mount.place.at(2), cause, form, is_certain=third != "auto")


def _jinja(spec: Node | None, provider: str) -> Iterator[Finding]:
    commands = [text_at(command) for command in items_at(spec, "preKubeadmCommands")]
    is_replaced = any("/etc/kubeadm.yml" in command and "{{" in command for command in commands)
    for keys, node in scalars(spec):
        in_kubeadm = bool(keys) and keys[0] in _KUBEADM_KEYS
        if keys[:1] != ("ignition",) and (
            found := (_ANY_JINJA if in_kubeadm else _JINJA).search(text_at(node))
        ):
            cause = f"Ignition does not fill in cloud-init's {found[0]}"
            value = _value_for(found[0], provider)
            remedy = f"use {value}"
            if keys[0] not in _COMMAND_KEYS:
                file = "/etc/kubeadm.yml" if in_kubeadm else "the file"
                remedy = (
                    f"write a placeholder, and have a preKubeadmCommand replace it in {file} with {value}"
                )
            yield Finding(node.place, cause, remedy, is_certain=in_kubeadm and not is_replaced)


def _value_for(expression: str, provider: str) -> str:
    """Return where a Flatcar machine finds what cloud-init's expression stands for."""
    is_name = "hostname" in expression
    if provider in _METADATA and (is_name or re.search("instance.id|uuid", expression)):
        return f"${_METADATA[provider][not is_name]} from /run/metadata/flatcar (see docs/guides/clusters.md)"
    if provider == "Azure" and is_name:
        return "the computer name from Azure's metadata, as `render capi --provider azure` does"
    wanted = "host name" if is_name else "value"
    return f"the {wanted} from the provider's metadata (see docs/guides/clusters.md)"
