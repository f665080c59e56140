"""Matches a source's members against the globs of an `install` item."""

from fnmatch import fnmatchcase

from sysextctl.builder.recipe.model import Install


def matched_part(path: str, install: Install) -> str | None:
    """Return the member, or its outermost folder, that `from` matches, unless `exclude` matches too."""
    parts = path[1:].split("/")
    for glob in install.exclude:
        # Like .gitignore: without a slash, a name at any depth.
        if _match_length(_glob_parts(glob if "/" in glob.rstrip("/") else f"**/{glob}"), parts):
            return None
    length = _match_length(_glob_parts(install.from_ or ""), parts)
    return "/" + "/".join(parts[:length]) if length else None


def _glob_parts(glob: str) -> list[str]:
    return [part for part in glob.split("/") if part not in ("", ".")]


def _match_length(glob: list[str], parts: list[str]) -> int:
    """Return how few leading parts the glob can match, or 0. `**` stands for any folders, or none."""
    if glob[-1:] == ["**"]:
        glob = [*glob[:-1], "*"]
    ends = {0}
    for pattern in glob:
        if pattern == "**":
            ends = set(range(min(ends), len(parts)))
        else:
            ends = {end + 1 for end in ends if end < len(parts) and fnmatchcase(parts[end], pattern)}
        if not ends:
            return 0
    return min(ends)
