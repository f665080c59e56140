"""Defines `sysextctl publish`, `promote`, `withdraw`, `republish` and `matrix`."""

import json
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import click

import sysextctl
from sysextctl.cli.options import FILE, json_option, keyring_option, keys_option, locked_option, with_settings
from sysextctl.cli.output import examples, print_json, print_table

if TYPE_CHECKING:
    from sysextctl import Publication, Settings

_MOST_JOBS = 256  # of one matrix in GitHub Actions

_destination_argument = click.argument("destination", metavar="DEST")
_dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Check all and say what would happen. It needs no secret key."
)


@click.command(
    "publish",
    epilog=examples(
        "sysextctl publish dist /srv/www/extensions --keys keys",
        "sysextctl publish dist s3://bucket/extensions --keys keys --dry-run",
        "sysextctl publish artifacts github://example/sysexts --keys keys",
        "sysextctl publish dist oci://registry.example.org/sysexts --keys keys",
    ),
)
@click.argument("places", nargs=-1, metavar="OUT... DEST")
@keys_option
@keyring_option
@click.option(
    "--flat",
    is_flag=True,
    help="From now on, also serve each image and NAME.conf at the top, as the bakery does.",
)
@click.option("--only-project", is_flag=True, help="Leave out images that the project file does not ask for.")
@_dry_run_option
@with_settings("file", "recipes", "ca_file", "strict")
@json_option
def publish_command(places: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Add images to a release store, and sign its merged index.

    OUT is an output folder, or a folder of them. DEST is a store's name, a folder,
    s3://BUCKET/PREFIX, github://OWNER/REPOSITORY or oci://REGISTRY/PREFIX.

    It never drops or changes a published image. After an interruption, run it again.
    """
    if len(places) < 2:
        raise click.UsageError("name the output folder and then the store, like: publish dist s3://bucket")
    _report(sysextctl.publish_images(places[:-1], places[-1], **arguments), as_json, "already published")


@click.command(
    "promote",
    epilog=examples(
        "sysextctl promote staging production --keys keys",
        "sysextctl promote staging production kubernetes@1.36.4 --dry-run",
        "sysextctl promote https://staging.example.org s3://bucket/production containerd \\",
        "    --from-keyring staging.gpg --keys keys --url https://images.example.org",
    ),
)
@click.argument("source", metavar="FROM")
@click.argument("destination", metavar="TO")
@click.argument("images", nargs=-1, metavar="[NAME[@VERSION]]...")
@keys_option
@keyring_option
@click.option(
    "--from-keyring", type=FILE, help="The public keyring that FROM is signed with.  [default: that of TO]"
)
@click.option("--url", metavar="URL", help="Where nodes download TO from.  [default: the store's own]")
@_dry_run_option
@with_settings("file", "architectures", "recipes", "cache", "mirrors", "ca_file")
@json_option
def promote_command(as_json: bool, **arguments: Any) -> None:
    """Copy images from one store to another, byte for byte.

    FROM and TO are stores' names or destinations; FROM may be a URL. Without names it takes the project's
    images. It verifies each with its SBOM and provenance, signs with the key of TO, and never builds.
    After an interruption, run it again.
    """
    _report(sysextctl.promote_images(**arguments), as_json, "already there")


@click.command(
    "withdraw",
    epilog=examples(
        "sysextctl withdraw s3://bucket/extensions kubernetes@1.36.4 --keys keys",
        "sysextctl withdraw s3://bucket/extensions kubernetes@1.36.4 --recall --keys keys",
        "sysextctl withdraw site containerd@2.3.4-r1 --arch arm64 --keys keys",
    ),
)
@_destination_argument
@click.argument("images", nargs=-1, required=True, metavar="NAME@VERSION[-rN]...")
@click.option(
    "--arch", "architectures", multiple=True, metavar="ARCH", help="Only this one.  [default: both]"
)
@click.option("--recall", is_flag=True, help="Also make nodes that run it leave it at their next update.")
@keys_option
@keyring_option
@_dry_run_option
@with_settings("file", "ca_file")
@json_option
def withdraw_command(
    as_json: bool, architectures: tuple[str, ...], settings: "Settings", **arguments: Any
) -> None:
    """Stop offering a published image as an update.

    Its URL keeps working, for nodes that pin its hash. Nodes that run it keep it until a higher version or
    revision is published, unless it is recalled. Neither a withdrawal nor a recall can be undone.
    """
    settings = replace(settings, architectures=architectures)
    unchanged = "already recalled" if arguments["recall"] else "already withdrawn"
    _report(sysextctl.withdraw_images(settings=settings, **arguments), as_json, unchanged)


@click.command(
    "republish",
    epilog=examples(
        "sysextctl republish s3://bucket/extensions --keys keys",
        "sysextctl republish oci://registry.example.org/sysexts kubernetes containerd --keys keys",
    ),
)
@_destination_argument
@click.argument("extensions", nargs=-1, metavar="[NAME]...")
@keys_option
@keyring_option
@with_settings("file", "ca_file")
@json_option
def republish_command(as_json: bool, **arguments: Any) -> None:
    """Renew a store's keys or URL, or finish a stopped publish.

    It needs no images. Without names it takes every extension of the store.
    """
    publication = sysextctl.republish(**arguments)
    if as_json:
        return print_json(publication)
    return print_table(("extension", "status"), ((name, "signed") for name in publication.extensions))


@click.command(
    "matrix",
    epilog=examples(
        "sysextctl matrix", 'echo "matrix=$(sysextctl matrix s3://bucket/extensions)" >> "$GITHUB_OUTPUT"'
    ),
)
@click.argument("store", required=False, metavar="[DEST_OR_URL]")
@click.option("--changed", is_flag=True, help="Also list published images whose recipe or lock has changed.")
@keyring_option
@locked_option
@with_settings()
@json_option
def matrix_command(as_json: bool, settings: "Settings", **arguments: Any) -> None:
    """List what a store lacks, as a GitHub Actions matrix.

    Each entry has name, version, revision, arch, file and node. The store is the project file's `url` unless
    one is named. It is one line of JSON, which --json indents.
    """
    jobs = [asdict(image) for image in sysextctl.missing_images(settings=settings, **arguments)]
    if len(jobs) > _MOST_JOBS:
        settings.progress.warn(
            f"a matrix holds {_MOST_JOBS} of these {len(jobs)} images; run again for the rest"
        )
    matrix = {"include": jobs[:_MOST_JOBS]}
    return print_json(matrix) if as_json else click.echo(json.dumps(matrix, separators=(",", ":")))


def _report(publication: "Publication", as_json: bool, unchanged: str) -> None:
    if as_json:
        return print_json(publication)
    rows = []
    for item in publication.images:
        status = f"would be {item.status}" if publication.dry_run else item.status
        status = f"skipped: {unchanged}" if item.status == "skipped" else status
        rows.append((item.url or f"{item.image.name}/{item.image.file}", item.image.sha256[:12], status))
    for record in publication.pruned:
        mark = "recalled" if record.recalled else "withdrawn"
        rows.append((record.file, record.sha256[:12], f"pruned, {'would be ' * publication.dry_run}{mark}"))
    return print_table(("image", "sha256", "status"), rows)
