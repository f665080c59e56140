"""Progress bars, as worker threads draw them on a terminal."""

import os
import pty
import subprocess
import sys

from scripts.packages import ROOT

PROGRAM = """
import sys, time
import click
from sysextctl.base.tasks import parallel
from sysextctl.cli.output import stderr_progress
from tests.support.watch_imports import watch

def work(number):
    with progress.task(f"task {number} \\N{SNOWMAN}") as advance:
        time.sleep(0.15)
        advance(1, 2)
        progress.warn("[red]kept[/red] :smile: \\u65e5\\u672c")
        time.sleep(0.15)

with click.Context(click.Command("any")):
    progress = stderr_progress()
    assert "rich" not in sys.modules
    watch()
    parallel(work, range(2))
"""


def test_workers_draw_bars_without_importing_anything():
    terminal, stderr = pty.openpty()
    environment = {**os.environ, "CI": "", "TERM": "xterm", "PYTHONUTF8": "1"}
    with open(terminal, "rb", buffering=0) as screen:
        with open(stderr, "wb") as file:
            imported = subprocess.check_output(
                [sys.executable, "-c", PROGRAM], stderr=file, env=environment, cwd=ROOT, text=True, timeout=60
            )
        drawn = screen.read(1 << 16).decode(errors="replace")
    assert imported == ""
    assert "\N{BOX DRAWINGS HEAVY HORIZONTAL}" in drawn
    assert "[red]kept[/red] :smile:" in drawn
