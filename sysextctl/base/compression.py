"""Names the compressions that an image may be packed with."""

from sysextctl.base.errors import InputError

DEFAULT_COMPRESSION = "zstd:3"

_LEVELS = {"zstd": range(1, 23), "gzip": range(1, 10), "xz": range(0)}


def parse_compression(text: str) -> str:
    """Return `zstd:LEVEL`, `gzip:LEVEL` or `xz`, with the default level filled in. Raises InputError."""
    name, _, level = text.lower().partition(":")
    level = level or {"zstd": "3", "gzip": "9"}.get(name, "")
    if name not in _LEVELS or (level and level not in map(str, _LEVELS[name])):
        raise InputError(
            f"unknown compression '{text}'", remedy="use zstd:1 to zstd:22, gzip:1 to gzip:9, or xz"
        )
    return f"{name}:{level}" if level else name
