"""Print the measures as a Markdown table. A missed target is reported, and is not a failure."""

import argparse
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from benchmarks.rig import Rig, empty
from benchmarks.rows import ROWS
from examples.demo import mirror
from examples.demo.server import serve
from scripts.packages import ROOT, SetupError, run

VERDICTS = {True: "yes", False: "NO", None: ""}


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    packer = " ".join(run("mksquashfs", "-version").split()[:3])
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Python {platform.python_version()}, {packer}, load {os.getloadavg()[0]:.1f} at the start"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all)")
    parser.add_argument("--runs", type=int, default=5, help="take the median of this many runs (default: 5)")
    parser.add_argument(
        "--cores", type=int, default=2, help="keep both sides to this many cores (default: 2)"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}; choose from {', '.join(ROWS)}")
    if min(options.runs, options.cores) < 1:
        parser.error("--runs and --cores must be at least 1")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    os.environ["PYTHONPATH"] = str(ROOT)
    print(f"{describe_machine()}. Medians of {options.runs} runs, with the range.\n")

    prepared = mirror.prepare([mirror.kubernetes])
    if prepared.missing:
        raise SetupError(prepared.missing[0])
    work = empty(ROOT / "build/bench")
    print("| Measure | Target | Found | Met |\n|---|---|---|---|")
    with serve(prepared.root) as server:
        rig = Rig(work, prepared.root, server, options.runs)
        for name in options.rows or ROWS:
            for result in ROWS[name](rig):
                print(
                    f"| {result.measure} | {result.target} | {result.found} | {VERDICTS[result.met]} |",
                    flush=True,
                )
    shutil.rmtree(work)  # Several gigabytes. After a failure it stays, to be looked at.


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        sys.exit(f"error: {error}")
