"""Defines `sysextctl init`, `list` and `schema`."""

from pathlib import Path
from typing import Literal

import click

import sysextctl
from sysextctl.cli.options import FILE, json_option, with_settings
from sysextctl.cli.output import examples, print_json, print_table


@click.command("init", epilog=examples("sysextctl init", "sysextctl init -f staging/sysext.yaml"))
@click.option("-f", "--file", type=FILE, default="sysext.yaml", show_default=True, help="The file to write.")
@json_option
def init_command(file: Path, as_json: bool) -> None:
    """Write a starter project file."""
    path = sysextctl.init(file)
    if as_json:
        return print_json({"path": path})
    return click.echo(f"Wrote {path}. Next:\n  sysextctl keygen keys\n  sysextctl build --keys keys")


@click.command("list", epilog=examples("sysextctl list", "sysextctl list --recipes ../recipes --json"))
@with_settings("file", "recipes")
@json_option
def list_command(settings: "sysextctl.Settings", as_json: bool) -> None:
    """List the recipes: yours and the bundled ones.

    TRIED says how far a bundled one has been tried: "probed" if its real programs have passed its probes in a
    stand-in guest, "layout only" if it has met only a mirror of upstream's layout. None has met real Flatcar.
    """
    recipes = sysextctl.list_recipes(settings)
    if as_json:
        return print_json({"recipes": recipes})
    return print_table(
        ("name", "default", "architectures", "tried", "description"),
        (
            (r.name, r.version or "-", ",".join(r.architectures), r.tried or "-", r.description)
            for r in recipes
        ),
    )


@click.command("schema", epilog=examples("sysextctl schema recipe > recipe.schema.json"))
@click.argument("kind", type=click.Choice(["recipe", "project"]))
def schema_command(kind: Literal["recipe", "project"]) -> None:
    """Print the JSON Schema of a recipe or project file."""
    print_json(sysextctl.schema(kind))
