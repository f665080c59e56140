"""Measures `ls` and `promote` on large stores."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from benchmarks import payloads
from benchmarks.measure import Series, Timing, in_turns
from benchmarks.rig import Rig, empty
from sysextctl.base.files import write_atomic
from sysextctl.release.index import Image, Index, image_file_name
from sysextctl.release.manifest import metadata_files
from sysextctl.release.output import read_output_index

IMAGES = 5_000


def large_stores(rig: Rig) -> Iterator[tuple[str, Series]]:
    """Yield each measure. Both stores hold all the images, but for the one that a run promotes."""
    for extensions in (50, 1):
        work = empty(rig.work / f"stores-{extensions}")
        name, each = _fill(rig, work, extensions), IMAGES // extensions
        keys = ("--keys", rig.keys)
        rig.sysextctl("publish", "many", "production", *keys, cwd=work)
        shutil.copytree(work / "production", work / "staging")
        rig.sysextctl("publish", "project/dist", "staging", *keys, cwd=work)
        listing = partial(rig.sysextctl, "ls", "production", "--keyring", rig.keys / "openpgp.gpg", cwd=work)
        series = in_turns(rig.runs, listing, partial(_promote, rig, work, name, count()))
        layout = f"{IMAGES:,} images, {each:,} an extension"
        yield from zip((f"`ls` of {layout}", f"Promote one among {layout}"), series, strict=True)


def _promote(rig: Rig, work: Path, name: str, numbers: Iterator[int]) -> Timing:
    arguments = ("staging", "production", f"{name}@1.0.{next(numbers)}", "--keys", rig.keys)
    return rig.sysextctl("promote", *arguments, "--cache", "cache", cwd=work)


def _fill(rig: Rig, work: Path, extensions: int) -> str:
    """Build an image for each run, and write an output folder with copies of one. Return their name."""
    project = payloads.many_versions(work / "project", range(rig.runs))
    rig.build(project)
    (folder,) = project.parent.glob("dist/[!.]*/")
    built = read_output_index(folder.parent, folder.name)
    for name in (built.name, *(f"other-{number}" for number in range(1, extensions))):
        home, versions = empty(work / "many" / name), range(IMAGES // extensions)
        images = [_copy(built.images[0], folder, home, f"0.{n // 20}.{n % 20}") for n in versions]
        for file, data in metadata_files(Index(name=name, url=built.url).with_images(images)).items():
            write_atomic(home / file, data)
    return built.name


def _copy(image: Image, folder: Path, home: Path, version: str) -> Image:
    file = image_file_name(home.name, version, image.architecture)
    attachments = tuple(replace(each, file=f"{file}.{each.kind}.json") for each in image.attachments)
    copy = replace(image, name=home.name, version=version, file=file, attachments=attachments)
    for old, new in zip(image.parts, copy.parts, strict=True):
        (home / new.file).hardlink_to(folder / old.file)
    return copy
