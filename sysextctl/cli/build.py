"""Defines `sysextctl build` and `lock`."""

from collections.abc import Sequence
from typing import Any

import click

import sysextctl
from sysextctl.base.files import human_size
from sysextctl.cli.options import (
    CHECKS,
    WORKSPACE,
    extensions_argument,
    json_option,
    keys_option,
    locked_option,
    out_option,
    with_settings,
)
from sysextctl.cli.output import comma_separated, examples, print_json, print_table


@click.command(
    "build",
    epilog=examples(
        "sysextctl build --keys keys",
        "sysextctl build kubernetes@1.36.4 --arch arm64",
        "sysextctl build --locked --mirror https://dl.k8s.io=https://mirror.example.org/k8s",
    ),
)
@extensions_argument
@out_option
@keys_option
@click.option(
    "--compression",
    metavar="NAME[:LEVEL]",
    help="zstd:1 to zstd:22, gzip or xz. zstd:19 gives smaller images, far more slowly.  "
    "[default: the project file's, else zstd:3]",
)
@click.option(
    "--format",
    type=click.Choice(["squashfs", "verity"], case_sensitive=False),
    help="verity: a disk image with a signed hash tree.  [default: the project file's, else squashfs]",
)
@locked_option
@with_settings(*WORKSPACE, *CHECKS)
@json_option
def build_command(as_json: bool, **arguments: Any) -> None:
    """Build images, and sign them if there are keys.

    Builds the named extensions, or all of the project file, and locks what is not locked yet. An image
    whose inputs have not changed is left as it is, but is judged again.
    """
    built = sysextctl.build(**arguments)
    if as_json:
        return print_json({"images": built})
    rows = []
    for item in built:
        status = "built" if item.rebuilt else "up to date"
        status += "; not signed yet" if item.image.awaits_signature else ""
        if not item.image.offered:
            reason = "withdrawn" if item.image.withdrawn else "a pre-release"
            status += f"; {reason}, so not offered as an update"
        rows.append((item.path, human_size(item.image.size), item.image.sha256[:12], status))
    return print_table(("image", "size", "sha256", "status"), rows)


@click.command(
    "lock",
    epilog=examples("sysextctl lock", "sysextctl lock --update", "sysextctl lock agent --trust-on-first-use"),
)
@extensions_argument
@click.option("--update", is_flag=True, help="Move each wanted minor to its newest patch; prints a summary.")
@click.option(
    "--trust-on-first-use", is_flag=True, help="Pin today's bytes where upstream publishes no checksum."
)
@locked_option
@with_settings()
@json_option
def lock_command(as_json: bool, **arguments: Any) -> None:
    """Resolve versions and pin digests in sysext.lock.

    Commit the lock: with it, every build uses the same bytes.
    """
    result = sysextctl.lock(**arguments)
    if as_json:
        return print_json(result)
    if arguments["update"]:
        return click.echo(_summary(result.changes))
    return print_table(
        ("extension", "version", "source", "arch", "digest", "trust", "status"),
        (
            (
                d.extension,
                d.version,
                d.source,
                d.architecture,
                d.digest[:19],
                d.trust,
                "new" if d.new else "kept",
            )
            for d in result.downloads
        ),
    )


def _summary(changes: Sequence["sysextctl.Change"]) -> str:
    """Return the lock's changes as Markdown, for the body of a pull request."""
    if not changes:
        return "The lock is up to date."
    rows = [("Extension", "From", "To", "Components"), ("---",) * 4]
    rows += [
        (c.extension, c.before or "(new)", c.after or "(dropped)", comma_separated(c.components))
        for c in changes
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    warnings = [
        f"**The revision of {c.extension} {c.after} must rise.** Its content changes under the same version "
        f"({comma_separated(c.components)}), and published bytes never change. Unless it is unpublished, or "
        f"already raised for this, set `revision: {c.next_revision}` on its entry in the project file."
        for c in changes
        if c.next_revision
    ]
    return "\n\n".join([table, *warnings])
