"""Knows the settings of Flatcar's own files that a drop-in or an import builds on.

A profile and a listing give a file's name only. These facts are alike at the four tags of
github.com/flatcar/scripts that the profiles name: coreos/sysext, etcd-wrapper and flannel-wrapper.
"""

import io

from msgspec.structs import replace

from sysextctl.image.paths import Answer
from sysextctl.image.systemd.lines import is_readable
from sysextctl.image.tree import Entry

_UNITS = "/usr/lib/systemd/system"
_CONTAINERD_CONFIG = "/usr/share/containerd/config.toml"
_FOR_CONTAINERS = {
    "Delegate": "yes",
    "KillMode": "process",
    "LimitCORE": "infinity",
    "LimitNOFILE": "1048576",
    "LimitNPROC": "infinity",
    "TasksMax": "infinity",
}
_CRI = 'plugins."io.containerd.grpc.v1.cri"'

# For each file, its sections and their settings.
_SETTINGS: dict[str, dict[str, dict[str, str]]] = {
    f"{_UNITS}/containerd.service": {
        "Service": {
            "Environment": f"CONTAINERD_CONFIG={_CONTAINERD_CONFIG}",
            "ExecStart": "/usr/bin/containerd --config ${CONTAINERD_CONFIG}",
            **_FOR_CONTAINERS,
        }
    },
    f"{_UNITS}/docker.service": {
        "Unit": {"Requires": "containerd.service docker.socket"},
        "Service": {"ExecStart": "/usr/bin/dockerd", **_FOR_CONTAINERS},
    },
    # Each wrapper is a script around `docker run`.
    f"{_UNITS}/etcd-member.service": {"Service": {"ExecStart": "/usr/bin/docker", "LimitNOFILE": "40000"}},
    f"{_UNITS}/flanneld.service": {
        "Service": {"ExecStart": "/usr/bin/docker", "LimitNOFILE": "40000", "LimitNPROC": "1048576"}
    },
    _CONTAINERD_CONFIG: {
        "": {"version": "2"},
        f"{_CRI}.containerd.runtimes.runc": {"runtime_type": '"io.containerd.runc.v2"'},
    },
}

# The host's services that take any number of ExecStart= lines.
ONESHOTS = frozenset(
    f"{name}.service"
    for name in (
        *("coreos-metadata", "flannel-docker-opts", "systemd-modules-load", "systemd-sysctl"),
        *("systemd-networkd-wait-online", "systemd-sysext", "systemd-sysusers", "systemd-tmpfiles-setup"),
    )
)


def with_known_settings(found: Answer) -> Answer:
    """Give a file that is known by name only its known settings as content. Return all else as it is."""
    if not isinstance(found, Entry) or found.path not in _SETTINGS or is_readable(found):
        return found
    lines = []
    for section, settings in _SETTINGS[found.path].items():
        lines += [f"[{section}]" if section else "", *map("=".join, settings.items())]
    data = "\n".join(lines).encode()
    return replace(found, size=len(data), opener=lambda: io.BytesIO(data))
