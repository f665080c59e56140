"""Asks a real systemd what it thinks of unit files."""

import os
import re
import subprocess
from unittest import mock

import pytest

from scripts.packages import cache_dir
from scripts.unit_keys import systemd_command

CACHE = str(cache_dir().parent)  # each test has an empty one, and would download the packages again
# The machine's own in every run, and Debian's newer ones in the slow run.
BUILDS = ["local", *(pytest.param(suite, marks=pytest.mark.slow) for suite in ("trixie", "forky"))]


class Systemd:
    def __init__(self, build, tool):
        self.build, self.tool = build, tool
        self.release = int(self.run("systemd-analyze", "--version").split()[1])

    def command(self, program, package="systemd"):
        if self.build == "local":
            return [self.tool(program)]
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=CACHE):
            return systemd_command(self.build, f"bin/{program}", package)

    def run(self, program, *arguments, package="systemd", **options):
        command = [*self.command(program, package), *arguments]
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False, **options
        ).stdout.decode(errors="replace")

    def verify(self, folder, files):
        """Write units and drop-ins, and return what `systemd-analyze verify` says of them."""
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        units = [name for name in files if "/" not in name]
        options = ("--man=no", "--generators=no")
        return self.run(
            "systemd-analyze", "verify", *options, *units, cwd=folder, env={"SYSTEMD_UNIT_PATH": str(folder)}
        )


def places(said):
    """Return the file and the line of each complaint."""
    return {(name, int(line)) for name, line in re.findall(r"([^/\s]+):(\d+): ", said)}
