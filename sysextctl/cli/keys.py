"""Defines `sysextctl keygen`, `retire-keys` and `sign`."""

from pathlib import Path
from typing import Any

import click

import sysextctl
from sysextctl.cli.options import FILE, FOLDER, json_option, keys_option, with_settings
from sysextctl.cli.output import examples, print_json, print_table


@click.command(
    "keygen",
    epilog=examples(
        "sysextctl keygen keys",
        'sysextctl keygen keys --name "Platform team" --ask-passphrase',
        "sysextctl keygen keys --gpg-key release@example.org",
        "sysextctl keygen keys --sign-command ./kms-sign --public-key public.pem",
        "mv keys old-keys && sysextctl keygen keys --rotate-from old-keys",
    ),
)
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--name", default="sysextctl", show_default=True, help="The owner's name, written in the keys.")
@click.option(
    "--ask-passphrase", is_flag=True, help="Protect the secret keys.  [default: $SYSEXTCTL_PASSPHRASE]"
)
@click.option("--gpg-key", metavar="KEY", help="Sign manifests through gpg with this key, not a new one.")
@click.option(
    "--sign-command",
    metavar="COMMAND",
    help="Sign in a KMS or HSM, with a shell command: a SHA-256 digest in, a raw RSA signature out.",
)
@click.option("--public-key", type=FILE, help="The public half of that command's key, in PEM or DER.")
@click.option("--rotate-from", type=FOLDER, help="The present keys, which sign a handover that nodes follow.")
@json_option
def keygen_command(folder: Path, ask_passphrase: bool, as_json: bool, **arguments: Any) -> None:
    """Make signing keys.

    Writes openpgp.key and verity.key, which are secret, and openpgp.gpg and verity.crt, which nodes get.
    """
    passphrase = None
    if ask_passphrase:
        passphrase = click.prompt("Passphrase", hide_input=True, confirmation_prompt=True, err=True)
    keys = sysextctl.keygen(folder, passphrase=passphrase, **arguments)
    if as_json:
        return print_json(keys)
    click.echo(f"Wrote key {keys.fingerprint} to {folder}.")
    if arguments["rotate_from"]:
        click.echo("Nodes follow the handover to it once you sign or publish with this folder.")
    if arguments["sign_command"]:
        return click.echo(
            f"Commit {folder}; its .gitignore keeps sign-command, which may hold a PIN, out of git."
        )
    return click.echo(f"Keep {folder}/*.key secret; {folder}/.gitignore keeps them out of git.")


@click.command(
    "retire-keys", epilog=examples("sysextctl retire-keys keys && sysextctl sign dist --keys keys")
)
@click.argument("folder", metavar="DIR", type=FOLDER)
@json_option
def retire_keys_command(folder: Path, as_json: bool) -> None:
    """End the trust in keys that were rotated out.

    Leaves only the newest key in the keyring, and signs a handover that makes nodes do the same. First
    sign or publish every extension with the newest key.
    """
    retired = sysextctl.retire_keys(folder)
    if as_json:
        return print_json({"retired": retired})
    if not retired:
        return click.echo(f"{folder} holds no former key.")
    return click.echo(f"Retired {', '.join(retired)}.\nSign or publish again, so that nodes learn of it.")


@click.command(
    "sign",
    epilog=examples(
        "sysextctl sign dist --keys keys",
        'SYSEXTCTL_OPENPGP_KEY="$SECRET" sysextctl sign dist',
        "sysextctl sign dist --gpg-key release@example.org",
    ),
)
@click.argument("out", type=FOLDER)
@keys_option
@click.option("--gpg-key", metavar="KEY", help="Sign through gpg with this key: an agent's or a card's.")
@with_settings("file")
@json_option
def sign_command(as_json: bool, **arguments: Any) -> None:
    """Sign each index in an output folder.

    Verity images that were built without keys get their signature too, which changes their digests. It
    needs no recipe, cache or network. A protected key takes its passphrase from SYSEXTCTL_PASSPHRASE.
    """
    signed = sysextctl.sign(**arguments)
    if as_json:
        return print_json({"extensions": signed})
    return print_table(
        ("extension", "signature", "key"), ((s.name, s.signature, s.fingerprint) for s in signed)
    )
