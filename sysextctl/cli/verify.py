"""Defines `sysextctl verify`."""

from typing import Any

import click

import sysextctl
from sysextctl.cli.options import json_option, keyring_option, with_settings
from sysextctl.cli.output import examples, print_json, print_table


@click.command(
    "verify",
    epilog=examples(
        "sysextctl verify dist --keyring keys/openpgp.gpg",
        "sysextctl verify https://sysext.example.org/extensions kubernetes containerd",
    ),
)
@click.argument("location", metavar="OUT_OR_STORE")
@click.argument("extensions", nargs=-1, metavar="[NAME]...")
@keyring_option
@with_settings("file", "recipes", "mirrors", "ca_file")
@json_option
def verify_command(as_json: bool, **arguments: Any) -> None:
    """Check signatures and files, as a node would.

    The place is a folder, a URL or a store's name. Without names it checks every extension in a folder,
    and at a URL those of the project file.
    """
    verified = sysextctl.verify(**arguments)
    if as_json:
        return print_json({"extensions": verified})
    return print_table(
        ("extension", "images", "files", "signed by", "status"),
        ((v.name, len(v.images), len(v.files), v.signer, "verified") for v in verified),
    )
