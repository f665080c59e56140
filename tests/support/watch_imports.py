"""Runs the command line, and lists in `worker-imports` the modules that its threads imported first."""

import atexit
import sys
import threading
from pathlib import Path


class Watcher:
    def __init__(self, report):
        self.report = report

    def find_spec(self, name, path=None, target=None):
        if threading.current_thread() is not threading.main_thread():
            self.report(name)


def watch(report=print):
    """Report each module that a thread other than the main one looks for from now on."""
    sys.meta_path.insert(0, Watcher(report))


if __name__ == "__main__":
    sought = []
    watch(sought.append)

    @atexit.register
    def write():
        # A library may look for an optional module at every call. That is no import.
        Path("worker-imports").write_text(" ".join(name for name in sought if name in sys.modules))

    from sysextctl.cli.main import main

    main()
