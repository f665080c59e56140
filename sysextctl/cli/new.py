"""Defines `sysextctl new`."""

from typing import Any

import click

import sysextctl
from sysextctl.base.arch import Arch
from sysextctl.base.process import pasteable
from sysextctl.cli.options import json_option, with_settings
from sysextctl.cli.output import examples, print_json


@click.command(
    "new",
    epilog=examples(
        "sysextctl new agent",
        "sysextctl new agent --url https://example.org/v1.2.3/agent-linux-amd64.tar.gz",
        "sysextctl new redis --apt redis-server",
    ),
)
@click.argument("name")
@click.option("--url", metavar="URL", help="One release's download, for either architecture.")
@click.option("--version", metavar="VERSION", help="That release's version.  [default: found in the URL]")
@click.option("--checksums", metavar="URL", help="Its checksum file.  [default: looked for beside it]")
@click.option("--apt", metavar="PACKAGE", multiple=True, help="A package of Debian's; repeatable.")
@click.option("--suite", metavar="CODENAME", help="The release of Debian to take it from.  [default: trixie]")
@with_settings("file", "recipes", "cache", "mirrors", "ca_file")
@json_option
def new_command(name: str, settings: "sysextctl.Settings", as_json: bool, **arguments: Any) -> None:
    """Write a first recipe, in recipes/NAME/.

    With --url it looks into the download, finds its programs, its checksum file and the other
    architecture's download, and turns the version and the architecture into placeholders. With --apt it
    reads the package, and finds its users, its links and the units to start.
    """
    recipe = sysextctl.new_recipe(name, settings, **arguments)
    if not recipe.vouched:
        settings.progress.warn("upstream gives no checksum that could be found; name one with --checksums")
    for note in recipe.notes:
        settings.progress.warn(note)
    if as_json:
        return print_json(recipe)
    target = [recipe.name, *(f"--recipes={folder}" for folder in settings.recipes[:1])]
    target += [f"--file={settings.file}"] if settings.file else []
    target += [f"--arch={recipe.architectures[0]}"] if len(recipe.architectures) < len(Arch) else []
    steps = [] if recipe.vouched else [["lock", *target, "--trust-on-first-use"]]
    commands = "".join(f"\n  sysextctl {pasteable(step)}" for step in [*steps, ["build", *target]])
    return click.echo(f"Wrote {recipe.path}. Read it, then:{commands}")
