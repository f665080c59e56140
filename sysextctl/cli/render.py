"""Defines `sysextctl render`, and its subcommands for one node's config."""

import re
from typing import TYPE_CHECKING, Literal

import click

import sysextctl
from sysextctl.base.errors import InputError
from sysextctl.cli.options import (
    CHECKS,
    NETWORK,
    json_option,
    pool_option,
    role_option,
    with_node_options,
    with_settings,
)
from sysextctl.cli.output import examples, print_json

if TYPE_CHECKING:
    from sysextctl import NodeOptions, Settings

_SIZE_UNITS = {"": 1, "b": 1, "k": 1024, "kib": 1024, "kb": 1000, "m": 1024**2, "mib": 1024**2, "mb": 1000**2}


def _parse_size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    parts = re.fullmatch(r"([0-9]{1,12}) ?([a-z]*)", text.lower())
    if not parts or parts[2] not in _SIZE_UNITS:
        raise InputError(f"--max-size cannot be '{text}'", remedy="write it like 16384 or 16KiB")
    return int(parts[1]) * _SIZE_UNITS[parts[2]]


_max_size_option = click.option(
    "--max-size", metavar="SIZE", callback=_parse_size, help="Refuse larger output, like 16KiB."
)


@click.group(
    "render",
    epilog=examples(
        "sysextctl render ignition --arch x86-64 > worker.ign",
        "sysextctl render butane --pin signature --role controller",
    ),
)
def render_command() -> None:
    """Write a node's config or a cluster template."""


def _add_format(format: Literal["ignition", "butane", "clc"], summary: str) -> click.Command:
    @render_command.command(
        format,
        help=f"{summary}\n\nIt has the images, updates, containerd and kubelet settings and snippets of the "
        "project file. Name extensions to give the node only those.",
        epilog=examples(
            f"sysextctl render {format} --arch arm64 --role controller",
            f"sysextctl render {format} --arch x86-64 --version kubernetes=1.35 --max-size 16KiB",
            f"sysextctl render {format} --pool gpu --store production",
            f"sysextctl render {format} --pin signature --from https://sysext.example.org/extensions",
        ),
    )
    @role_option
    @with_node_options
    @_max_size_option
    @with_settings("file", "architectures", "recipes", "cache", *NETWORK, *CHECKS)
    @json_option
    def command(
        node: "NodeOptions", max_size: int | None, settings: "Settings", as_json: bool, pretty: bool = False
    ) -> None:
        text = sysextctl.render_node(format, node, max_size=max_size, pretty=pretty, settings=settings)
        size = len(text.encode())
        if as_json:
            print_json({"format": format, "size": size, "config": text})
        else:
            click.echo(text, nl=False)
            whom = f"the pool {node.pool}" if node.pool else f"a {node.role}"
            settings.progress.note(f"{format} for {whom}: {size:,} bytes")

    return command


_add_format("ignition", "An Ignition 3.3 config, to boot a node with.").params.append(
    click.Option(["--pretty"], is_flag=True, help="Indent the JSON.")
)
_add_format("butane", "A Butane config (flatcar 1.0.0), or Typhoon snippet.")
_add_format("clc", "A Container Linux Config, as Cluster API takes it.")


@render_command.command(epilog=examples("sysextctl render registries | ssh core@NODE sudo bash"))
@pool_option
@with_settings("file")
def registries(pool: str | None, settings: "Settings") -> None:
    """A script that updates a running node's registries.

    It removes the hosts.toml files that sysextctl wrote earlier and are no longer listed, and leaves all
    others alone.
    """
    click.echo(sysextctl.render_registries(pool=pool, settings=settings), nl=False)
