"""Checks image files without booting them, whoever built them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sysextctl.base.errors import InputError
from sysextctl.builder.checks.findings import CheckReport
from sysextctl.builder.checks.run import require_known_rules
from sysextctl.hosts.profile import DEFAULT_HOST
from sysextctl.workspace.checking import check_files, check_project
from sysextctl.workspace.settings import Settings, StrPath


class _Fallback(str):
    """Marks a default, so that it can be told from the same text as an argument."""


_NOT_GIVEN = _Fallback(DEFAULT_HOST)


def check(
    images: Sequence[StrPath] = (),
    settings: Settings | None = None,
    *,
    host: StrPath = _NOT_GIVEN,
    waive: Mapping[str, str] | None = None,
    out: StrPath = "dist",
    pool: str | None = None,
) -> CheckReport:
    """Judge images, or folders of them, alone and as one node's set; by default the project's, in `out`.

    The project's node configs are judged with its images, pool by pool, or only those of `pool`.

    `host` is a profile, `flatcar-VERSION`, a contents listing or a root folder, and wins over the settings'
    and the project file's. `waive` maps the ids of rules to the reasons for waiving them. A broken rule is a
    finding in the report, and raises nothing.

    Raises InputError for a wrong argument or project file, or an image that is missing or unreadable;
    DownloadError if a Flatcar release's listing cannot be fetched; and VerificationError if that listing, an
    index or a verity image cannot be trusted.
    """
    settings = settings or Settings()
    require_known_rules(waive or {})
    if host is not _NOT_GIVEN:
        settings = replace(settings, hosts=[host])
    named = [images] if isinstance(images, str | Path) else images
    if not named:
        return check_project(settings, waive or {}, Path(out), pool)
    if pool is not None:
        raise InputError(
            "a pool has the project's images, not these", remedy="leave out the images, or --pool"
        )
    return check_files(named, settings, waive or {})
