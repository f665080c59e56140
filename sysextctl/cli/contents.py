"""Defines `sysextctl inspect`, `diff` and `find`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

import sysextctl
from sysextctl.base.errors import abridged
from sysextctl.base.files import human_size
from sysextctl.base.urls import redact
from sysextctl.cli.options import FILE, json_option, keyring_option, out_option, with_settings
from sysextctl.cli.output import examples, print_json, print_table

if TYPE_CHECKING:
    from sysextctl import Settings
    from sysextctl.contents.comparison import FileChange, ValueChange
    from sysextctl.contents.inventory import ImageFile

_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_COLOURS = {"+": "green", "-": "red", "~": "yellow", "@": "cyan"}


@click.command("inspect", epilog=examples("sysextctl inspect dist/containerd/containerd-2.3.4-r1-x86-64.raw"))
@click.argument("image", type=FILE)
@json_option
def inspect_command(image: Path, as_json: bool) -> None:
    """Show what is in an image.

    Lists its metadata, components, files, units and linkage. --json adds digests and Go modules.
    """
    found = sysextctl.inspect(image)
    if as_json:
        return print_json(found)
    title = " ".join(
        filter(None, (found.name, found.version, f"for {found.architecture or 'any architecture'}"))
    )
    unpacked = human_size(sum(file.size for file in found.files))
    click.secho(f"{title}: {human_size(found.size)}, {unpacked} unpacked", bold=True)
    if verity := found.verity:
        signer = f"{verity.signer} {verity.certificate_fingerprint}".strip() or "an unnamed key"
        rows = [("root hash", verity.root_hash), ("signed by", signer if verity.signed else "nobody yet")]
        _section(("verity", "value"), rows)
    _section(("extension-release", "value"), list(found.release.items()))
    _section(
        ("component", "version", "licence", "from"),
        [(c.name, c.version, c.license or "-", c.url or "a local path") for c in found.components],
    )
    _section(
        ("mode", "size", "file"),
        [
            (f.mode, _size(f), f.path + (f" -> {f.target}" if f.target else ""))
            for f in found.files
            if f.kind != "directory"
        ],
    )
    _section(
        ("program", "machine", "go", "glibc", "needs"),
        [
            (
                e.path,
                e.machine,
                e.go or "-",
                e.glibc or "-",
                " ".join(filter(None, (*e.libraries, e.interpreter))) or "nothing (static)",
            )
            for e in found.linkage
        ],
    )
    for path, text in found.units.items():
        click.secho(f"\n# {path}", bold=True)
        click.echo(text.rstrip("\n"))
    return None


def _section(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        click.echo()
        print_table(headings, rows)


def _size(file: "ImageFile") -> str:
    return human_size(file.size) if file.kind == "file" else file.kind


@click.command(
    "diff", epilog=examples("sysextctl diff kubernetes-v1.36.3-x86-64.raw kubernetes-v1.36.4-x86-64.raw")
)
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.option("--modules", is_flag=True, help="List each changed Go module, not only their number.")
@json_option
def diff_command(old: Path, new: Path, modules: bool, as_json: bool) -> None:
    """Show what changed between two images.

    Compares components, files, modes, sizes, linkage, and the text of units and other small files. Exits
    with 0 whether or not they differ.
    """
    found = sysextctl.diff(old, new)
    if as_json:
        return print_json(found)
    click.secho(
        f"{found.old} ({human_size(found.old_size)}) -> {found.new} ({human_size(found.new_size)})", bold=True
    )
    for line in _values(found.components):
        click.echo(f"component {line}")
    if found.identical:
        click.echo("no differences in their files")
    return print_changes(found.files, modules=modules)


def print_changes(files: Iterable["FileChange"], *, modules: bool = False) -> None:
    """Print how each file changed. With `modules`, list its changed Go modules too."""
    for file in files:
        sign = _SIGNS[file.change]
        click.echo(f"{click.style(f'{sign} {file.path}', fg=_COLOURS[sign])}: {', '.join(_summary(file))}")
        for line in _values(file.linkage + (file.modules if modules else ())):
            click.echo(f"    {line}")
        if file.modules and not modules:
            click.echo(f"    Go modules: {len(file.modules)} differ; --modules lists them")
        for line in file.patch.splitlines()[2:]:
            click.secho(f"    {line}", fg=_COLOURS.get(line[0]))


def _values(changes: Iterable["ValueChange"]) -> list[str]:
    return [f"{change.name}: {change.old or 'none'} -> {change.new or 'none'}" for change in changes]


def _summary(change: "FileChange") -> Iterator[str]:
    old, new = change.old, change.new
    if old and new:
        for name in ("kind", "mode", "owner", "target", "xattrs"):
            if getattr(old, name) != getattr(new, name):
                yield f"{name} {getattr(old, name) or 'none'} -> {getattr(new, name) or 'none'}"
        if old.size != new.size:
            yield f"size {human_size(old.size)} -> {human_size(new.size)} ({new.size - old.size:+} bytes)"
        elif old.sha256 != new.sha256:
            yield "other content of the same size"
    elif file := old or new:
        yield from (
            change.change,
            f"link to {file.target}" if file.target else _size(file),
            f"mode {file.mode}",
        )


@click.command(
    "find",
    epilog=examples(
        "sysextctl find runc",
        "sysextctl find 'runc <1.2.8' --from production",
        "sysextctl find golang.org/x/net@0.38.0 --json",
    ),
)
@click.argument("package")
@out_option
@click.option("--from", "store", metavar="STORE", help="Search a store's name, destination or URL instead.")
@keyring_option
@with_settings("file", "mirrors", "ca_file")
@json_option
def find_command(
    package: str, out: Path, store: str | None, keyring: Path | None, settings: "Settings", as_json: bool
) -> None:
    """List the built or published images that hold a package.

    Searches their SBOMs for a component, a Go module or a Debian package. PACKAGE is a name, a module's path
    or a purl, with @VERSION or a range if you like; or the SHA-256 of a download or of a Go binary.
    """
    if store is None:
        if keyring:
            raise click.UsageError("--keyring needs --from, since an output folder need not be signed")
        matches = sysextctl.find(package, out)
    elif click.get_current_context().get_parameter_source("out") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--from excludes --out")
    else:
        matches = sysextctl.find_published(package, store, settings, keyring=keyring)
    if as_json:
        return print_json({"matches": matches})
    if not matches:
        return click.echo(f"no image in {redact(store) if store else out} holds {package}", err=True)
    rows = (
        (m.image + " (withdrawn)" * m.withdrawn, m.kind, m.name, m.version or "unknown", abridged(m.paths, 3))
        for m in matches
    )
    return print_table(("image", "kind", "name", "version", "in"), rows)
