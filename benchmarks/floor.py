"""The work that no Kubernetes build can avoid, done alone and counted in CPU seconds."""

import hashlib
import time
from collections.abc import Callable
from statistics import median

from zlib_ng import zlib_ng

from benchmarks.measure import timed
from benchmarks.payloads import CNI_ARCHIVE, PROGRAMS
from benchmarks.rig import Rig


def _cpu_seconds(job: Callable[[], object]) -> float:
    start = time.thread_time()  # so that the mirror's threads do not count
    job()
    return time.thread_time() - start


def unavoidable_work(rig: Rig) -> dict[str, float]:
    """Return the median CPU seconds of each part. Nothing is fetched, and all but packing is in memory."""
    # As in a build, the caches are small: filling the default ones costs page faults.
    options = ("-mem", "64M", "-noappend", "-no-duplicates", "-no-progress", *rig.compressor_options())
    rig.baseline("floor", *options)  # for the files that it leaves
    folder = rig.work / "floor"
    archive, image = (folder / CNI_ARCHIVE).read_bytes(), rig.image.read_bytes()
    downloads = [archive, *((folder / "tree/usr/bin" / name).read_bytes() for name in PROGRAMS)]
    pack = ("mksquashfs", "tree", "floor.raw", *options)
    parts: dict[str, Callable[[], float]] = {
        "verifying": lambda: _cpu_seconds(lambda: [hashlib.sha256(each) for each in downloads]),
        "inflating": lambda: _cpu_seconds(lambda: zlib_ng.decompress(archive, wbits=31)),  # 31 means gzip
        "packing": lambda: timed(*pack, cwd=folder, env={}).cpu_seconds,
        "hashing the image": lambda: _cpu_seconds(lambda: (hashlib.sha256(image), hashlib.sha512(image))),
    }
    return {name: median(part() for _ in range(rig.runs)) for name, part in parts.items()}
