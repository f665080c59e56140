"""Defines `sysextctl test`."""

from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

import click

import sysextctl
from sysextctl.cli.options import FILE, FOLDER, json_option, with_guest
from sysextctl.cli.output import examples, print_json

if TYPE_CHECKING:
    from sysextctl import BootReport, GuestOptions, NodeOptions, Settings


@click.command(
    "test",
    epilog=examples(
        "sysextctl test --arch x86-64",
        "sysextctl test --pool gpu",
        "sysextctl test --flatcar lts --pin signature --junit report.xml",
        "sysextctl test --upgrade-from last-release/",
    ),
)
@with_guest
@click.option(
    "--upgrade-from",
    type=FOLDER,
    metavar="OLD",
    help="An earlier output folder: boot its images, update to --out's, reboot, and test again.",
)
@click.option("--no-reboot", is_flag=True, help="Check only the first boot.")
@click.option("--junit", type=FILE, help="Write the results here as JUnit XML.")
@json_option
def test_command(
    node: "NodeOptions",
    guest: "GuestOptions",
    upgrade_from: Path | None,
    no_reboot: bool,
    junit: Path | None,
    logs: Path,
    as_json: bool,
    settings: "Settings",
) -> None:
    """Boot the project's node config in QEMU and run the probes.

    One guest boots for each pool and architecture. Every extension must be merged, its files must read back,
    its units must be active, and no unit may have failed. The guest is then rebooted, and all of that must
    hold again.
    """
    reports = sysextctl.boot_test(
        node,
        guest,
        upgrade_from=upgrade_from,
        reboot=not no_reboot,
        junit=junit,
        logs=logs,
        settings=settings,
    )
    if as_json:
        print_json({"passed": all(report.passed for report in reports), "guests": reports})
    else:
        for report in reports:
            _print_report(report)
    if not all(report.passed for report in reports):
        click.get_current_context().exit(1)


def _print_report(report: "BootReport") -> None:
    for outcome in report.outcomes:
        if outcome.status != "passed":
            verdict = click.style(
                outcome.status.upper(), fg="red" if outcome.status == "failed" else "yellow"
            )
            click.echo(f"{verdict} {outcome.stage}: {outcome.name}\n{indent(outcome.detail, '    ')}")
    statuses = [outcome.status for outcome in report.outcomes]
    counts = ", ".join(f"{statuses.count(s)} {s}" for s in ("failed", "passed", "skipped") if s in statuses)
    pool = report.pool and f"pool {report.pool}"
    facts = ", ".join(filter(None, (pool, report.origin, report.architecture, report.accelerator)))
    click.secho(f"{counts} on {report.guest} [{facts}]", bold=True)
    if report.logs:
        click.echo(f"logs: {report.logs}")
