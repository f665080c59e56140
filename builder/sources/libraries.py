"""Decides which shared libraries are left to the host, and finds the others among a source's members."""

import functools
import posixpath
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from sysextctl.base.arch import Arch
from sysextctl.builder.sources.layers import followed
from sysextctl.image.elf import Elf, ElfError, read_elf
from sysextctl.image.tree import Entry

# These work only with the loader that they were built with, so they are always the host's.
_GLIBC = re.compile(r"(ld-linux[\w-]*|lib(c|m|mvec|dl|pthread|resolv|rt|util|anl|BrokenLocale))\.so\.\d")
# Every Flatcar release has these. The profiles know more, but one more name here would change images.
HOST_LIBRARIES = (
    "libblkid.so.1",
    "libmount.so.1",
    "libseccomp.so.2",
    "libsystemd.so.0",
    "libudev.so.1",
    "libuuid.so.1",
)


def bundled_folder(extension: str) -> str:
    """Return the folder that holds an extension's own libraries."""
    return f"/usr/lib/bundled/{extension}"


def is_the_hosts(name: str, declared: Collection[str]) -> bool:
    """Return whether a library is left to the host. No profile is asked, so none can change an image."""
    return name in HOST_LIBRARIES or name in declared or bool(_GLIBC.fullmatch(name))


def find_library(name: str, members: Mapping[str, Entry], arch: Arch) -> Entry | None:
    """Return the file that a library's name leads to.

    Deeper folders hold builds for special CPUs, so they come last.
    """
    named = (path for path in members if posixpath.basename(path) == name)
    for path in sorted(named, key=lambda path: (path.count("/"), path)):
        real = members.get(followed(members, path))
        if real and native_elf(real, arch):
            return real
    return None


def native_elf(entry: Entry, arch: Arch) -> Elf | None:
    """Describe a file if it is a program or library for this architecture."""
    elf = _elf(entry) if entry.kind == "file" and entry.size else None
    return elf if elf and elf.machine == arch else None


@functools.lru_cache(maxsize=512)  # each library is asked for when it is found, and again when it is followed
def _elf(entry: Entry) -> Elf | None:
    with suppress(ElfError):  # the checks report a damaged file
        return read_elf(entry)
    return None
