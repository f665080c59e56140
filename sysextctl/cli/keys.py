"""`sysextctl keygen` and `sign`."""

from pathlib import Path

import click

import sysextctl
from sysextctl.cli.options import FOLDER, json_option, keys_option
from sysextctl.cli.output import examples, print_json, print_table, stderr_progress


@click.command(
    "keygen",
    epilog=examples("sysextctl keygen keys", 'sysextctl keygen keys --name "Platform team" --ask-passphrase'),
)
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--name", default="sysextctl", show_default=True, help="The owner's name, written in the keys.")
@click.option(
    "--ask-passphrase", is_flag=True, help="Protect the secret keys.  [default: $SYSEXTCTL_PASSPHRASE]"
)
@json_option
def keygen_command(folder: Path, name: str, ask_passphrase: bool, as_json: bool) -> None:
    """Make signing keys.

    Writes openpgp.key and verity.key, which are secret, and openpgp.gpg and verity.crt, which nodes get.
    """
    passphrase = None
    if ask_passphrase:
        passphrase = click.prompt("Passphrase", hide_input=True, confirmation_prompt=True, err=True)
    keys = sysextctl.keygen(folder, name=name, passphrase=passphrase)
    if as_json:
        return print_json(keys)
    return click.echo(
        f"Wrote key {keys.fingerprint} to {folder}.\nKeep {folder}/*.key secret and out of version control."
    )


@click.command(
    "sign",
    epilog=examples("sysextctl sign dist --keys keys", 'SYSEXTCTL_OPENPGP_KEY="$SECRET" sysextctl sign dist'),
)
@click.argument("out", type=FOLDER)
@keys_option
@json_option
def sign_command(out: Path, keys: Path | None, as_json: bool) -> None:
    """Sign each index in an output folder.

    A protected key takes its passphrase from SYSEXTCTL_PASSPHRASE.
    """
    signed = sysextctl.sign(out, sysextctl.Settings(progress=stderr_progress()), keys=keys)
    if as_json:
        return print_json({"extensions": signed})
    return print_table(
        ("extension", "signature", "key"), ((s.name, s.signature, s.fingerprint) for s in signed)
    )
