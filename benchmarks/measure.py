"""Watch a command from outside: its time, CPU, memory, and the files that it opens."""

import ctypes
import os
import resource
import select
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from scripts.packages import DEADLINE_SECONDS, SetupError, run

IN_OPEN = 0x20


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    """Of the command and all its children; the mirror's share is not in it."""


@dataclass(frozen=True)
class Series:
    timings: tuple[Timing, ...]

    @property
    def seconds(self) -> float:
        return median(timing.seconds for timing in self.timings)

    @property
    def cpu_seconds(self) -> float:
        return median(timing.cpu_seconds for timing in self.timings)

    def __str__(self) -> str:
        seconds = [timing.seconds for timing in self.timings]
        return f"{self.seconds:.3f} s ({min(seconds):.3f} to {max(seconds):.3f})"


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(*command: str | Path, cwd: Path, env: Mapping[str, str]) -> Timing:
    cpu, start = _children_cpu(), time.perf_counter()
    run(*command, cwd=cwd, env=env)
    return Timing(time.perf_counter() - start, _children_cpu() - cpu)


def first_words(*command: str | Path, cwd: Path, env: Mapping[str, str]) -> dict[str, float]:
    """When a command first began a line of its output with each word, by the wall clock."""
    times: dict[str, float] = {}
    with subprocess.Popen(
        ("timeout", str(DEADLINE_SECONDS), *command),
        cwd=cwd,
        env={**os.environ, **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            times.setdefault(line.partition(" ")[0], time.time())
    if process.returncode:
        raise SetupError(f"{command[0]} exited with status {process.returncode}")
    return times


def in_turns(runs: int, *jobs: Callable[[], Timing]) -> list[Series]:
    """Run the jobs by turns, so that a change in the machine's load falls on all alike."""
    rounds = [[job() for job in jobs] for _ in range(runs)]
    return [Series(timings) for timings in zip(*rounds, strict=True)]


def _descendants() -> Iterator[dict[str, str]]:
    """The fields of /proc/PID/status for each process below this one."""
    processes = []
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            lines = (line.partition(":") for line in path.read_text().splitlines())
            processes.append({key: value.strip() for key, _, value in lines})
    parents = {str(os.getpid())}
    while children := [status for status in processes if status.get("PPid") in parents]:
        yield from children
        parents = {status["Pid"] for status in children}


@contextmanager
def peak_memory() -> Iterator[dict[str, int]]:
    """Collect, by program, the highest resident size in bytes of any process that is started inside.

    getrusage would not do: it gives one figure for a process and its children together.
    """
    peaks: dict[str, int] = {}
    finished = threading.Event()

    def sample() -> None:
        while not finished.wait(0.01):
            for status in _descendants():
                # The kernel's own high-water mark, so a peak between two samples counts.
                if "VmHWM" in status:
                    name = "python" if status["Name"].startswith("python") else status["Name"]
                    peaks[name] = max(peaks.get(name, 0), int(status["VmHWM"].split()[0]) * 1024)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peaks
    finally:
        finished.set()
        sampler.join()


def opens_any(files: Iterable[Path], job: Callable[[], object]) -> bool:
    """Whether any process opens one of the files while `job` runs."""
    libc = ctypes.CDLL(None, use_errno=True)
    watcher = libc.inotify_init1(os.O_CLOEXEC)
    for path in files:
        if libc.inotify_add_watch(watcher, bytes(path), IN_OPEN) < 0:
            raise SetupError(f"cannot watch {path}: {os.strerror(ctypes.get_errno())}")
    try:
        job()
        return bool(select.select([watcher], [], [], 0)[0])
    finally:
        os.close(watcher)
