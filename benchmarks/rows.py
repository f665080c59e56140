"""The measures and their targets. Each function is a row that can be run alone."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks import debian, payloads, pools, stores
from benchmarks.floor import unavoidable_work
from benchmarks.measure import Series, Timing, in_turns, opens_any, peak_memory
from benchmarks.rig import Rig, empty, images
from examples.demo import mirror
from scripts.packages import SetupError, run

MB = 10**6
SECOND_KUBERNETES = "1.34.3"
FILES = 5_000
VERSIONS = 50
MANY_IMAGES = 2_000
OPEN_FILES = 1_024
COMPRESSIONS = ("zstd:3", "zstd:9", "zstd:15", "zstd:19", "gzip", "xz")
NEEDS_ROOT = "not measured: mounting needs root"
SHORT_RUNS = 3  # What takes a fraction of a second is noisy and cheap: it runs this many times as often.

FIRST_START = """
mount -t squashfs -o loop,ro "$1" "$2"
start=$EPOCHREALTIME
"$2/usr/bin/kubelet" --version >&2
echo "$start $EPOCHREALTIME"
"""


@dataclass(frozen=True)
class Result:
    measure: str
    target: str
    found: str
    met: bool | None
    """None where there is no target, or this machine cannot measure it."""


def plain(rig: Rig) -> Iterator[Result]:
    ours, theirs = rig.against_plain
    ratio = theirs.seconds / ours.seconds
    found = f"{ratio:.1f} times: {ours} against {theirs}"
    yield Result("Cold build against plain", "at least 12 times faster", found, ratio >= 12)
    our_size, their_size = rig.image.stat().st_size, rig.baseline_image("plain").stat().st_size
    found = f"{our_size / MB:.1f} MB against {their_size / MB:.1f} MB"
    yield Result("Image against plain's", "no larger", found, our_size <= their_size)


def floor(rig: Rig) -> Iterator[Result]:
    ours, theirs = rig.against_plain
    work, count = unavoidable_work(rig), len(os.sched_getaffinity(0))
    seconds = sum(work.values()) / count
    parts = ", ".join(f"{name} {cpu:.2f}" for name, cpu in work.items())
    yield Result(f"The floor on {count} cores", "", f"{seconds:.2f} s, from CPU seconds of {parts}", None)
    found = f"{ours.seconds / seconds:.1f} and {theirs.seconds / seconds:.1f} times"
    yield Result("Cold build and plain against the floor", "", found, None)


def steps(rig: Rig) -> Iterator[Result]:
    names = (
        "starting and locking",
        "downloading, verifying, unpacking",
        "mksquashfs",
        "hashes, checks, SBOM, signing",
    )
    runs = [[b - a for a, b in pairwise(rig.milestones())] for _ in range(rig.runs * SHORT_RUNS)]
    for name, seconds in zip(names, zip(*runs, strict=True), strict=True):
        yield Result(f"Cold build: {name}", "", f"{median(seconds):.2f} s", None)


def tuned(rig: Rig) -> Iterator[Result]:
    options = rig.compressor_options()
    ours, theirs = rig.against("tuned", *options)
    found = f"{theirs.seconds / ours.seconds:.2f} times as fast: {ours} against {theirs}"
    yield Result(
        f"Cold build against tuned ({' '.join(options)})", "no slower", found, ours.seconds <= theirs.seconds
    )


def unchanged(rig: Rig) -> Iterator[Result]:
    _, theirs = rig.against_plain
    rebuild = partial(rig.build, rig.kubernetes)
    rig.server.requests.clear()
    (ours,) = in_turns(rig.runs * SHORT_RUNS, rebuild)
    ratio = theirs.seconds / ours.seconds
    yield Result("Build with nothing changed", "at most 1/80 of plain", f"1/{ratio:.0f}: {ours}", ratio >= 80)
    opened, requests = opens_any([rig.image], rebuild), len(rig.server.requests)
    found = f"{requests} requests, image {'opened' if opened else 'not opened'}"
    yield Result("Build with nothing changed", "no network, no image read", found, not (opened or requests))


def cores(rig: Rig) -> Iterator[Result]:
    second = partial(mirror.kubernetes, SECOND_KUBERNETES)
    wanted = (mirror.kubernetes, second, mirror.containerd, mirror.node_exporter)
    project = rig.project("six", *mirror.prepare(wanted).extensions)
    rig.build(project)
    (series,) = in_turns(rig.runs, partial(rig.cold_build, project))
    count = len(os.sched_getaffinity(0))
    busy = median(timing.cpu_seconds / timing.seconds / count for timing in series.timings)
    measure = f"{len(images(project.parent))} images in one command"
    yield Result(measure, f"at least 85% of {count} cores busy", f"{busy:.0%}: {series}", busy >= 0.85)


def _byte_projects(rig: Rig) -> list[Path]:
    return [payloads.many_bytes(rig.work / f"bytes-{copies}", rig.root, copies) for copies in (1, 10)]


def _payload_size(project: Path) -> int:
    listing = run("unsquashfs", "-lls", *images(project.parent))
    return sum(int(line.split()[2]) for line in listing.splitlines() if line.startswith("-"))


def memory(rig: Rig) -> Iterator[Result]:
    for project in _byte_projects(rig):
        samples = []
        for _ in range(rig.runs):
            with peak_memory() as peaks:
                rig.cold_build(project)
            samples.append(peaks)
        payload = f"{_payload_size(project) / MB:.0f} MB of payload"
        for program, limit in (("python", 120), ("mksquashfs", 512)):
            sizes = [peaks[program] / MB for peaks in samples]
            found = f"{median(sizes):.0f} MB (at most {max(sizes):.0f})"
            yield Result(
                f"Peak memory of {program}, {payload}", f"under {limit} MB", found, max(sizes) < limit
            )


def _tenfold(measure: str, small: Series, large: Series) -> Result:
    ratio = large.seconds / small.seconds
    return Result(
        measure, "at most 12 times the time", f"{ratio:.1f} times: {large} against {small}", ratio <= 12
    )


def _cold_builds(rig: Rig, projects: list[Path]) -> list[Series]:
    rig.build(projects[0])
    return in_turns(rig.runs, *(partial(rig.cold_build, project) for project in projects))


def payload_bytes(rig: Rig) -> Iterator[Result]:
    projects = _byte_projects(rig)
    series = _cold_builds(rig, projects)
    small, large = (images(project.parent)[0].stat().st_size for project in projects)
    if large < 9.9 * small:
        raise SetupError(
            "mksquashfs shared data between the copies, so they do not measure ten times the bytes"
        )
    yield _tenfold("Ten times the bytes", *series)


def files(rig: Rig) -> Iterator[Result]:
    for layout, per_folder in (("100 a folder", 100), ("all in one folder", FILES * 10)):
        counts = (FILES, FILES * 10)
        projects = [payloads.many_files(rig.work / f"files-{n}", n, per_folder) for n in counts]
        yield _tenfold(f"Ten times {FILES} files, {layout}", *_cold_builds(rig, projects))


def versions(rig: Rig) -> Iterator[Result]:
    def release(count: int, numbers: range) -> Timing:
        folder, store = rig.work / f"versions-{count}", rig.work / f"store-{count}"
        if numbers.start == 0:
            empty(store)
        steps = (
            rig.cold_build(payloads.many_versions(folder, numbers)),
            rig.sysextctl("publish", "dist", store, "--keys", rig.keys, cwd=folder),
            rig.sysextctl("verify", store, "--keyring", rig.keys / "openpgp.gpg", cwd=folder),
        )
        return Timing(sum(step.seconds for step in steps), sum(step.cpu_seconds for step in steps))

    release(1, range(1))
    counts = (VERSIONS, VERSIONS * 10)
    all_at_once = (partial(release, count, range(count)) for count in counts)
    one_more = (partial(release, count, range(count, count + 1)) for count in counts)
    series = in_turns(rig.runs, *all_at_once, *one_more)
    yield _tenfold(f"Ten times {VERSIONS} versions: build, publish and verify all", *series[:2])
    yield _tenfold(f"Ten times {VERSIONS} versions: add one to the store", *series[2:])


def many_images(rig: Rig) -> Iterator[Result]:
    """Run once, as it asks only whether the commands succeed."""
    folder = payloads.many_versions(rig.work / "many-images", range(MANY_IMAGES)).parent
    target = f"succeeds with {OPEN_FILES:,} open files"
    steps = {
        "build": ("build", "--cache", "cache", *rig.server.mirror_options),
        "build again with an empty cache": ("build", "--cache", "empty", *rig.server.mirror_options),
        "check": ("check",),
    }
    for name, arguments in steps.items():
        try:
            found = f"{rig.with_few_files(OPEN_FILES, *arguments, cwd=folder).seconds:.1f} s"
            met = len(images(folder)) == MANY_IMAGES
        except SetupError:
            found, met = "failed", False
        yield Result(f"{MANY_IMAGES:,} images: {name}", target, found, met)


def matrix(rig: Rig) -> Iterator[Result]:
    counts = (MANY_IMAGES // 10, MANY_IMAGES)
    folders = [payloads.many_versions(rig.work / f"matrix-{count}", range(count)).parent for count in counts]
    for folder in folders:
        rig.build(folder / "sysext.yaml")
    arguments = ("matrix", "store", "--locked", "--keyring", rig.keys / "openpgp.gpg")
    jobs = [partial(rig.sysextctl, *arguments, cwd=folder) for folder in folders]
    yield _tenfold(f"Ten times {counts[0]} images: matrix, none published", *in_turns(rig.runs, *jobs))
    for folder in folders:
        rig.sysextctl("publish", "dist", "store", "--keys", rig.keys, cwd=folder)
    yield _tenfold(f"Ten times {counts[0]} images: matrix, all published", *in_turns(rig.runs, *jobs))


def _within_two_seconds(measure: str, series: Series) -> Result:
    return Result(measure, "under 2 s", f"{series}; {series.cpu_seconds:.2f} s of CPU", series.seconds < 2)


def many_pools(rig: Rig) -> Iterator[Result]:
    for kind, series in pools.renderings(rig).items():
        yield _within_two_seconds(f"{pools.POOLS} pools into {kind}", series)


def large_stores(rig: Rig) -> Iterator[Result]:
    for measure, series in stores.large_stores(rig):
        yield _within_two_seconds(measure, series)


def debian_packages(rig: Rig) -> Iterator[Result]:
    found = debian.chrony(rig)
    measure, size = "Locking chrony for both architectures", found.peak_bytes / MB
    cpu = f"{found.locking.cpu_seconds:.2f} s of CPU"
    met = found.locking.seconds < 10 and size < 300
    yield Result(measure, "under 10 s and 300 MB", f"{found.locking}; {cpu}; at most {size:.0f} MB", met)
    yield _within_two_seconds("Building both from the lock and a warm cache", found.building)


def _first_starts(rig: Rig, *files: Path) -> list[Series]:
    def first_start(image: Path) -> Timing:
        os.sync()
        with image.open("rb") as file:  # As after a boot, none of it is in memory.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        script = ("bash", "-ec", FIRST_START, "bash", image, empty(rig.work / "mounted"))
        before, after = run("unshare", "--mount", *script, env={"LC_ALL": "C"}).split()
        return Timing(float(after) - float(before), cpu_seconds=0)

    return in_turns(rig.runs * SHORT_RUNS, *(partial(first_start, image) for image in files))


def start(rig: Rig) -> Iterator[Result]:
    measure, target = "First `kubelet --version` from the mounted image", "faster than from plain's"
    if os.geteuid():
        yield Result(measure, target, NEEDS_ROOT, None)
        return
    if not rig.baseline_image("plain").exists():
        rig.baseline("plain")
    ours, theirs = _first_starts(rig, rig.image, rig.baseline_image("plain"))
    yield Result(measure, target, f"{ours} against {theirs}", ours.seconds < theirs.seconds)


def compressions(rig: Rig) -> Iterator[Result]:
    """Build once with each setting, as the strong ones take minutes."""
    for setting in COMPRESSIONS:
        project = rig.project("compression", mirror.kubernetes())
        project.write_text(f"compression: '{setting}'\n{project.read_text()}")
        build = rig.cold_build(project)
        (image,) = images(project.parent)
        first_start = NEEDS_ROOT if os.geteuid() else _first_starts(rig, image)[0]
        found = f"{image.stat().st_size / MB:.1f} MB; build {build.seconds:.1f} s; first start {first_start}"
        yield Result(f"Kubernetes with `compression: {setting}`", "", found, None)


ROWS: dict[str, Callable[[Rig], Iterator[Result]]] = {
    "plain": plain,
    "floor": floor,
    "steps": steps,
    "tuned": tuned,
    "unchanged": unchanged,
    "cores": cores,
    "memory": memory,
    "bytes": payload_bytes,
    "files": files,
    "versions": versions,
    "images": many_images,
    "matrix": matrix,
    "pools": many_pools,
    "stores": large_stores,
    "debian": debian_packages,
    "start": start,
    "compression": compressions,
}
