"""Defines `sysextctl check`."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

import sysextctl
from sysextctl.cli.options import CHECKS, WORKSPACE, json_option, out_option, pool_option, with_settings
from sysextctl.cli.output import examples, print_json

if TYPE_CHECKING:
    from sysextctl.builder.checks.findings import ImageReport

_COLOURS = {"error": "red", "warning": "yellow"}
_MOST_OF_A_RULE = 20


def _parse_waivers(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    pairs = (value.partition("=") for value in values)
    return {rule: reason or "waived on the command line" for rule, _, reason in pairs}


@click.command(
    "check",
    epilog=examples(
        "sysextctl check agent-1.2.0-x86-64.raw",
        "sysextctl check dist --host flatcar-lts",
        "sysextctl check --host flatcar-4593.2.5",
        "sysextctl check --pool gpu --strict",
        "sysextctl check /etc/extensions --host /mnt/root --json",
    ),
)
@click.argument("images", nargs=-1, metavar="[IMAGE]...", type=click.Path())
@pool_option
@click.option(
    "--waive",
    multiple=True,
    metavar="RULE[=REASON]",
    callback=_parse_waivers,
    help="Let this rule pass; repeatable.",
)
@out_option
@with_settings(*WORKSPACE, *CHECKS)
@json_option
def check_command(as_json: bool, **arguments: Any) -> None:
    """Find the faults of images without booting them.

    Works on anyone's squashfs images, without root. An IMAGE may be a folder of them; with none, the project
    file's images and node configs are checked. Images given together are judged as one node's set. --arch
    names the nodes' architecture where the image does not. Exits with 1 if there is an error or, under
    --strict, a doubt.
    """
    report = sysextctl.check(**arguments)
    if as_json:
        print_json(report)
    else:
        for each in (*report.images, *report.configs):
            _print_report(each, strict=report.strict)
    if not report.ok:
        raise click.exceptions.Exit(1)


def _print_report(image: "ImageReport", *, strict: bool) -> None:
    counts = Counter(finding.severity for finding in image.findings)
    failed = any(finding.fails(strict=strict) for finding in image.findings)
    verdict = click.style("FAILED", fg="red", bold=True) if failed else click.style("ok", fg="green")
    tally = ", ".join(
        f"{count} {severity.replace('-', ' ')}{'s' if count > 1 and severity in _COLOURS else ''}"
        for severity, count in counts.items()
    )
    title = image.file if image.name else f"{image.file} ({image.architecture})"
    click.echo(f"{title}: {verdict} on {image.host}" + (f" ({tally})" if tally else ""))
    groups: dict[tuple[str, str], list[sysextctl.Finding]] = {}
    for finding in image.findings:
        groups.setdefault((finding.severity, finding.rule), []).append(finding)
    for (severity, _), findings in groups.items():
        label = click.style(
            f"{severity.replace('-', ' ')}:", fg=_COLOURS.get(severity), bold=severity in _COLOURS
        )
        for finding in findings[:_MOST_OF_A_RULE]:
            click.echo(f"  {label} {finding}")
        if len(findings) > _MOST_OF_A_RULE:
            click.echo(f"    and {len(findings) - _MOST_OF_A_RULE} more; --json lists all")
        if severity in _COLOURS:
            click.echo(f"    why: {findings[0].reason}\n    fix: {findings[0].remedy}")
        elif severity == "waived":
            click.echo(f"    because: {findings[0].waiver}")
