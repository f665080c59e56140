"""Bundles the shared libraries that an image's programs need and the host lacks, in a folder of their own.

No loader searches that folder, so nothing of the host's is covered. Each file that needs a library from it
gets it as its RUNPATH, which, unlike LD_LIBRARY_PATH, does not reach the programs that it starts.
"""

import posixpath
import shutil
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sysextctl.base import process
from sysextctl.base.arch import Arch
from sysextctl.base.digest import hash_file
from sysextctl.base.errors import BuildError, ToolError
from sysextctl.base.tasks import outside_workers
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.sources.libraries import bundled_folder, find_library, is_the_hosts, native_elf
from sysextctl.image.elf import Elf
from sysextctl.image.tree import Entry


def with_libraries(
    entries: Sequence[Entry], offers: Mapping[str, Sequence[Entry]], plan: Plan, scratch: Path
) -> list[Entry]:
    """Return `entries` and the libraries that they need. `offers` has each bundling source's members.

    Raises BuildError if no source has a needed library, and ToolError if patchelf is missing or fails.
    """
    folder = bundled_folder(plan.name)
    sources = {name: {member.path: member for member in members} for name, members in offers.items()}
    private = {posixpath.basename(e.path) for e in entries if posixpath.dirname(e.path) == folder}
    installed = {posixpath.basename(entry.path) for entry in entries}
    result: list[Entry] = []
    lacking: dict[str, str] = {}
    queue = deque(entries)
    while queue:
        entry = queue.popleft()
        elf = native_elf(entry, plan.architecture)
        for name in elf.needed if elf else ():
            if name in private or name in installed or "/" in name:
                continue
            if is_the_hosts(name, plan.recipe.host_libraries):
                continue
            if library := _offered(name, sources, plan.architecture):
                private.add(name)
                queue.append(replace(library, path=f"{folder}/{name}", mode=0o755))
            else:
                lacking.setdefault(name, entry.path)
        if elf and private.intersection(elf.needed):
            entry = _pointed_at(folder, entry, elf, scratch / f"bundled-{len(result)}")
        result.append(entry)
    if lacking and any(source.pinned.apt for source in plan.sources):
        raise BuildError(
            "these libraries are neither left to the host nor in the packages' dependencies:"
            + _listed(lacking),
            place=plan.recipe.place.at("sources"),
            remedy="add the package that has each to `packages`, or leave out what needs it with `exclude`",
        )
    if lacking:
        raise BuildError(
            "these libraries are neither left to the host nor in a source with `bundle: true`:"
            + _listed(lacking),
            place=plan.recipe.place.at("sources"),
            remedy="add a source that has each; or, if your nodes have it, list it under `hostLibraries`",
        )
    return result


def _listed(lacking: Mapping[str, str]) -> str:
    return "".join(f"\n  {name}, which {user} needs" for name, user in lacking.items())


def _offered(name: str, sources: Mapping[str, Mapping[str, Entry]], arch: Arch) -> Entry | None:
    """Return a library from the first source that has it."""
    for source, members in sources.items():
        if real := find_library(name, members, arch):
            return replace(real, source=source, origin=f"{real.path[1:]} of the source '{source}'")
    return None


def _pointed_at(folder: str, entry: Entry, elf: Elf, copy: Path) -> Entry:
    """Return a copy of a program or library that searches `folder` for its libraries."""
    relative = posixpath.relpath(folder, posixpath.dirname(entry.path))
    # The absolute path serves where $ORIGIN does not: a setuid program, or one that is copied out of /usr.
    folders = [f"$ORIGIN/{relative}".removesuffix("/."), folder, *(elf.runpath or elf.rpath)]
    keep_kind = ["--force-rpath"] if elf.rpath and not elf.runpath else []
    with entry.open() as original, copy.open("wb") as file:
        shutil.copyfileobj(original, file)
    search_path = ":".join(dict.fromkeys(filter(None, folders)))
    process.run([_patchelf(), *keep_kind, "--set-rpath", search_path, copy.absolute()], timeout=300)
    return replace(entry, content=copy, opener=None, size=copy.stat().st_size, sha256=hash_file(copy))


@outside_workers
def _patchelf() -> Path:
    """Return the patchelf of our pinned dependency, never the one in PATH.

    Each version writes other bytes, and Debian 12's leaves PT_GNU_PROPERTY pointing at where a note used to
    be, so that arm64 programs do not start.
    """
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("patchelf") or ():
            if file.match("bin/patchelf"):
                return Path(file.locate())
    remedy = "on Linux, install sysextctl again with pip, which brings it"
    raise ToolError("bundling libraries needs the Python package patchelf", remedy=remedy)
