"""Defines `sysextctl ls` and `prune`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import sysextctl
from sysextctl.base.files import human_size
from sysextctl.cli.options import FILE, json_option, keyring_option, keys_option, with_settings
from sysextctl.cli.output import examples, print_json, print_table

if TYPE_CHECKING:
    from sysextctl import Settings

_extensions_argument = click.argument("extensions", nargs=-1, metavar="[NAME]...")


@click.command(
    "ls",
    epilog=examples(
        "sysextctl ls production",
        "sysextctl ls s3://bucket/extensions kubernetes --arch arm64",
        "sysextctl ls https://sysext.example.org/extensions --keyring keys/openpgp.gpg --json",
    ),
)
@click.argument("store")
@_extensions_argument
@click.option(
    "--arch", "architectures", multiple=True, metavar="ARCH", help="Only this one.  [default: both]"
)
@keyring_option
@with_settings("file", "mirrors", "ca_file")
@json_option
def ls_command(as_json: bool, architectures: tuple[str, ...], settings: "Settings", **arguments: Any) -> None:
    """List the images that a store holds.

    STORE is a store's name, a destination or a URL. It reads only the signed indexes; `verify` reads the
    images too.
    """
    found = sysextctl.list_store(settings=replace(settings, architectures=architectures), **arguments)
    if as_json:
        return print_json({"extensions": found})
    rows = (
        (i.name, i.label, i.architecture, i.format, human_size(i.size), i.sha256[:12], i.status)
        for extension in found
        for i in extension.images
    )
    print_table(("extension", "version", "arch", "format", "size", "sha256", "status"), rows)
    if pruned := sum(len(extension.pruned) for extension in found):
        settings.progress.note(f"and {pruned} pruned, which --json lists")
    return None


@click.command(
    "prune",
    epilog=examples(
        "sysextctl prune production --keep 3",
        "sysextctl prune production --keep 3 --keep-used-by cluster.yaml --keys keys --yes",
    ),
)
@click.argument("store")
@_extensions_argument
@click.option(
    "--keep", type=int, required=True, metavar="N", help="Keep the newest N of each minor and architecture."
)
@click.option(
    "--keep-used-by",
    multiple=True,
    type=FILE,
    help="Keep the images that this file mentions, such as a node config or a cluster template; repeatable.",
)
@click.option("--yes", is_flag=True, help="Delete them. Without it, they are only listed.")
@keys_option
@keyring_option
@with_settings("file", "recipes", "ca_file")
@json_option
def prune_command(as_json: bool, settings: "Settings", **arguments: Any) -> None:
    """Delete old images from a store.

    It keeps what the project file or the lock names. A config that pins a pruned image no longer boots, and
    a pruned name can never be used again.
    """
    done = sysextctl.prune_store(settings=settings, **arguments)
    status = "would be pruned" if done.dry_run else "pruned"
    images = [item.image for item in done.images]
    if as_json:
        print_json(done)
    elif images:
        rows = ((f"{image.name}/{image.file}", human_size(image.size), status) for image in images)
        print_table(("image", "size", "status"), rows)
    if not images:
        return settings.progress.note("there is nothing to prune")
    parts = [part for image in images for part in image.parts]
    freed = f"{len(parts)} files and {human_size(sum(part.size for part in parts))}"
    settings.progress.note(
        f"nothing was deleted; --yes frees {freed}" if done.dry_run else f"this freed {freed}"
    )
    return settings.progress.warn("a config that pins a pruned image no longer boots")
