"""Decides which hosts `--host` or the project file means, and whether the checks are strict."""

import functools
import re
from pathlib import Path

from sysextctl.base.arch import Arch
from sysextctl.base.errors import NOWHERE, InputError, Place, did_you_mean
from sysextctl.base.file_state import FileState
from sysextctl.builder.checks.verdict import Standard
from sysextctl.hosts.host import HostFor
from sysextctl.hosts.listing import PACKAGES_FILE, fetch_listing, load_listing
from sysextctl.hosts.profile import DEFAULT_HOST, PROFILES, load_profile
from sysextctl.hosts.root_folder import load_root_folder
from sysextctl.project.model import Project
from sysextctl.workspace.settings import Settings, StrPath

_FLATCAR_VERSION = re.compile(r"(?:flatcar(?:-(?:stable|lts|beta|alpha))?[-@:])?(\d{3,6}\.[0-3]\.\d{1,4})")


def find_standard(settings: Settings, project: Project) -> Standard:
    """Return the hosts and the strictness that the options give, or else the project file.

    The hosts are read when they are first asked for, which raises what `find_host` raises.
    """
    hosts, place = list(settings.hosts), NOWHERE
    if not hosts:
        written = [project.host] if isinstance(project.host, str) else project.host
        hosts = [_beside(project.folder, name) for name in written] or [DEFAULT_HOST]
        place = project.place.at("host")
    states = [_state(host) for host in hosts]
    return Standard(
        hosts=functools.cache(lambda: [find_host(host, settings, place) for host in dict.fromkeys(hosts)]),
        strict=project.strict if settings.strict is None else settings.strict,
        fingerprint=None if None in states else str(states),
    )


def _beside(folder: Path, name: str) -> StrPath:
    """Return a host of the project file, in which a path starts from that file's folder."""
    return (
        name
        if not name or name.lower() in PROFILES or _FLATCAR_VERSION.fullmatch(name.lower())
        else folder / name
    )


def _state(host: StrPath) -> str | None:
    """Return a text that changes when the host does, or None for a folder."""
    path = Path(host)
    if path.is_dir():
        return None
    files = [path, path.with_name(PACKAGES_FILE)] if path.exists() else []
    return f"{host} {[FileState.of(file.stat()) for file in files if file.exists()]}"


def find_host(given: StrPath, settings: Settings, place: Place = NOWHERE) -> HostFor:
    """Return a function that gives the named host for an architecture.

    Raises InputError for an unknown or unreadable host. A Flatcar release's listing is fetched at the
    function's first call, which may raise DownloadError or VerificationError.
    """
    name, path = given.lower() if isinstance(given, str) else "", Path(given)
    if name in PROFILES:
        return functools.partial(load_profile, name)
    if given and path.is_dir():
        root = load_root_folder(path)
        return lambda architecture: root
    if given and path.exists():
        listing = load_listing(path)
        return lambda architecture: listing
    if release := _FLATCAR_VERSION.fullmatch(name):
        cache, client, progress = settings.cache_folder(), settings.client(), settings.progress
        return functools.cache(
            lambda arch: fetch_listing(release[1], arch or Arch.X86_64, cache, client, progress)
        )
    raise InputError(
        f"the host '{given}' is no profile, Flatcar version (like flatcar-4593.2.5), listing or folder",
        place=place,
        remedy=did_you_mean(str(given), PROFILES),
    )
