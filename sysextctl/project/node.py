"""Defines the `node:` section of the project file. docs/guides/nodes.md is the reference."""

import re
from typing import Annotated, Any, Literal

from msgspec import field

from sysextctl.base.errors import InputError
from sysextctl.base.models import Model, Parse, doc
from sysextctl.project.node_containerd import Containerd


def _parse_flag_name(text: str) -> str:
    name = text.removeprefix("--")
    if not re.fullmatch("[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise InputError(f"{text!r} is not a flag's name", remedy="write `max-pods: 200`")
    if name in ("config", "kubeconfig", "bootstrap-kubeconfig"):
        raise InputError(f"--{name} would replace kubeadm's own", remedy="put settings under `config:`")
    return name


def _parse_flag_value(text: str) -> str:
    if odd := next((character for character in text if not character.isprintable()), None):
        cause = f"a flag's value cannot hold the unprintable character {odd!r}"
        raise InputError(cause, remedy="write it on one line, or use `config:`")
    return text


FlagName = Annotated[str, Parse(_parse_flag_name)]
FlagValue = Annotated[str, Parse(_parse_flag_value), doc("Its value.", type=["string", "number", "boolean"])]
Files = Annotated[
    tuple[str, ...], doc("Butane, Container Linux Config or Ignition files, relative to this one.")
]


class Kubelet(Model, frozen=True, kw_only=True):
    """Says what the kubelet gets besides kubeadm's flags and config."""

    flags: dict[FlagName, FlagValue] = {}
    config: Annotated[dict[str, Any] | str | None, doc("KubeletConfiguration fields, or a file of them.")] = (
        None
    )


class Snippets(Model, frozen=True, kw_only=True):
    """Lists further config, for every node or for one role."""

    all: Files = ()
    controller: Files = ()
    worker: Files = ()


class NodeSettings(Model, frozen=True, kw_only=True):
    """Says how nodes are configured."""

    updates: Annotated[Literal["off", "patch"], doc("Whether nodes update within their minor.")] = "off"
    auto_rollback: Annotated[bool, doc("Go back by itself from an update that fails its first boot.")] = False
    signed_only: Annotated[bool, doc("Merge only signed verity images, and so none of Flatcar's own.")] = (
        False
    )
    ca_file: Annotated[str, doc("The download server's CA, as a PEM file relative to this one.")] | None = (
        None
    )
    containerd: Annotated[Containerd | str | None, doc("Settings, or an OperatingSystemConfig file.")] = None
    kubelet: Kubelet = field(default_factory=Kubelet)
    snippets: Snippets = field(default_factory=Snippets)
    waive: Annotated[dict[str, str], doc("Rules to waive in the config, by id, each with the reason.")] = {}
