"""Defines `sysextctl render capi`, `clusterclass`, `gardener` and `values`."""

import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import sysextctl
from sysextctl.base.errors import InputError
from sysextctl.base.files import write_atomic
from sysextctl.cli.options import (
    CHECKS,
    FILE,
    NETWORK,
    Command,
    json_option,
    with_node_options,
    with_settings,
)
from sysextctl.cli.output import examples, print_json
from sysextctl.cli.render import render_command

_TEMPLATE_OPTIONS = (
    click.option(
        "--provider",
        type=click.Choice(["azure"], case_sensitive=False),
        help="Write a whole template for it.",
    ),
    click.option(
        "--api-version",
        type=click.Choice(["v1beta2", "v1beta1"], case_sensitive=False),
        help="Of Cluster API's kinds.  [default: v1beta2]",
    ),
    click.option("--into", type=FILE, help="Add to this file's objects, and print the result."),
    click.option("--in-place", is_flag=True, help="Write the result back to the file of --into."),
    with_node_options,
    with_settings("file", "architectures", "recipes", "cache", *NETWORK, *CHECKS),
    json_option,
)


def _with_template_options(command: Command) -> Command:
    for option in reversed(_TEMPLATE_OPTIONS):
        command = option(command)
    return command


def _parse_workers(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    workers = {name: arch for name, _, arch in (value.partition("=") for value in values)}
    if len(workers) < len(values):
        raise InputError(f"{option.opts[0]} is given one name twice", remedy="give each group its own name")
    return workers


def _workers_option(kind: str) -> Callable[[Command], Command]:
    return click.option(
        f"--machine-{kind}",
        f"machine_{kind}s",
        multiple=True,
        metavar="NAME[=ARCH|POOL]",
        callback=_parse_workers,
        help=f"Workers as a Machine{kind.title()}; repeatable. With --into, what one of its groups is.",
    )


def _target(in_place: bool, into: Path | None) -> Path | None:
    if in_place and into is None:
        raise InputError("--in-place needs a file", remedy="name it with --into")
    return into if in_place else None


def _deliver(format: str, text: str, as_json: bool, target: Path | None = None) -> None:
    data = text.encode()
    if target and target.read_bytes() != data:
        write_atomic(target.resolve(), data, mode=stat.S_IMODE(target.stat().st_mode))
    if as_json:
        print_json({"format": format, "size": len(data), "config": text})
    elif not target:
        click.echo(data, nl=False)


@render_command.command(
    epilog=examples(
        "sysextctl render capi --provider azure > cluster-template-flatcar-sysext.yaml",
        "sysextctl render capi --provider azure --machine-deployment md-0 --machine-pool mp-0=arm64",
        "sysextctl render capi --provider azure --machine-deployment md-0=gpu --store production",
        "sysextctl render capi --into cluster-template.yaml --pin signature --in-place",
    )
)
@_workers_option("deployment")
@_workers_option("pool")
@_with_template_options
def capi(in_place: bool, as_json: bool, **options: Any) -> None:
    """A Cluster API template for clusterctl.

    With --provider, a whole flavor: the control plane has the first architecture, and there is one
    MachineDeployment, or one for each pool, unless you name workers. With --into, your own template with the
    extensions added, and the bakery's unverified entries for them replaced.
    """
    target = _target(in_place, options["into"])
    _deliver("capi", sysextctl.render_capi(**options), as_json, target)


@render_command.command(
    epilog=examples(
        "sysextctl render clusterclass --provider azure > clusterclass-flatcar-sysext.yaml",
        "sysextctl render clusterclass --into clusterclass.yaml --kubernetes 1.35 --kubernetes 1.36",
    )
)
@click.option(
    "--kubernetes",
    multiple=True,
    metavar="VERSION",
    help="A version or minor to offer; repeatable.  [default: every release of the project's minors]",
)
@_with_template_options
def clusterclass(in_place: bool, as_json: bool, **options: Any) -> None:
    """Variables and patches for a ClusterClass.

    The control plane, each deployment and each pool get the images of their own Kubernetes version and of
    the variable `architecture`. With pools, the variables `controlPlanePool` and `nodePool` choose them too.
    With --provider, a whole class; with --into, added to your own.
    """
    target = _target(in_place, options["into"])
    _deliver("clusterclass", sysextctl.render_clusterclass(**options), as_json, target)


@render_command.command(
    epilog=examples(
        "sysextctl render gardener containerd node-exporter", "sysextctl render gardener --pin signature"
    )
)
@click.option("--name", default="sysextctl", show_default=True, help="The object's name.")
@click.option("--type", "os_type", default="flatcar", show_default=True, help="Its spec.type.")
@with_node_options
@with_settings("file", "architectures", "recipes", "cache", *NETWORK, *CHECKS)
@json_option
def gardener(as_json: bool, **options: Any) -> None:
    """A Gardener OperatingSystemConfig.

    Its units download, verify and merge the extensions on either architecture, and it has the project's
    containerd settings as criConfig.
    """
    _deliver("gardener", sysextctl.render_gardener(**options), as_json)


@render_command.command(
    epilog=examples(
        "sysextctl render values --store production > values.json",
        "sysextctl render values --pool gpu --store production --flat",
    )
)
@click.option("--flat", is_flag=True, help="One object of strings, for Terraform's `external` data source.")
@partial(with_node_options, pin=False)
@with_settings("file", "architectures", "recipes", *NETWORK)
@json_option
def values(as_json: bool, **options: Any) -> None:
    """Images' URLs and hashes, for Helm or Terraform.

    They are JSON, by extension and architecture. A project with pools gives those of each pool, unless you
    name a pool or extensions.
    """
    print_json(sysextctl.render_values(**options))
