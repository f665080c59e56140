"""Times the locking and building of chrony, from Debian's real indexes and packages on loopback."""

import shutil
import sys
from dataclasses import dataclass

from benchmarks.measure import Series, Timing, peak_memory, timed
from benchmarks.rig import Rig, empty
from examples.demo.server import serve
from scripts.packages import ROOT, cache_dir, run


@dataclass(frozen=True)
class Figures:
    locking: Series
    peak_bytes: int
    """Of any of the runs that lock."""
    building: Series


def chrony(rig: Rig) -> Figures:
    """Each lock starts with an empty cache, and each build with an empty output folder."""
    folder = empty(rig.work / "debian")
    (folder / "sysext.yaml").write_text("extensions: {chrony: }\n")
    command = (sys.executable, "-m", "sysextctl")
    # An untimed run has apt fetch the files, which a plain server then serves.
    filling = (sys.executable, "-m", "tests.support.debian_mirror", *command, "lock", "--cache=cache")
    run(*filling, cwd=folder, env={"PYTHONPATH": str(ROOT)})
    with serve(cache_dir() / "debian-mirror/www") as server:
        environment = server.environment | {"SYSEXTCTL_DEBIAN_MIRROR": server.url}

        def lock() -> Timing:
            (folder / "sysext.lock").unlink()
            shutil.rmtree(folder / "cache")
            return timed(*command, "lock", "--cache=cache", cwd=folder, env=environment)

        def build() -> Timing:
            shutil.rmtree(folder / "dist", ignore_errors=True)
            return timed(*command, "build", "--locked", "--cache=cache", cwd=folder, env=environment)

        with peak_memory() as peaks:
            locking = Series(tuple(lock() for _ in range(rig.runs)))
        return Figures(locking, peaks["python"], Series(tuple(build() for _ in range(rig.runs))))
