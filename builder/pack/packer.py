"""Finds mksquashfs, and checks the compression that it is to use."""

import re
from dataclasses import dataclass

from sysextctl.base import process
from sysextctl.base.compression import DEFAULT_COMPRESSION, parse_compression
from sysextctl.base.errors import ToolError

_OLDEST = (4, 5)  # the first to read tar


@dataclass(frozen=True)
class Packer:
    """Names the mksquashfs and the compression that a build uses."""

    program: str
    version: str  # images are reproducible for one version of mksquashfs
    compression: str

    @classmethod
    def find(cls, compression: str = DEFAULT_COMPRESSION) -> "Packer":
        """Find mksquashfs.

        Raises ToolError if it is missing or too old, and InputError for the compression.
        """
        compression = parse_compression(compression)
        program = process.require("mksquashfs", "squashfs-tools")
        banner = process.run([program, "-version"], timeout=30).stdout.decode(errors="replace")
        found = re.search(r"version ((\d+)\.(\d+)\S*)", banner)
        if not found or (int(found[2]), int(found[3])) < _OLDEST:
            cause = f"{program} is version {found[1] if found else 'unknown'}, and 4.5 or later is needed"
            raise ToolError(cause, remedy="install a newer squashfs-tools")
        return cls(program, f"mksquashfs {found[1]}", compression)
