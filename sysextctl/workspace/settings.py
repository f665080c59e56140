"""Holds the options that most commands share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place
from sysextctl.base.files import default_cache
from sysextctl.base.progress import SILENT, Progress
from sysextctl.base.urls import parse_base_url
from sysextctl.builder.sources.cache import Cache
from sysextctl.net.web import Client
from sysextctl.project.model import PROJECT_FILE, Project, load_project

StrPath = str | Path
DEBIAN_MIRROR_VARIABLE = "SYSEXTCTL_DEBIAN_MIRROR"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Says where things are, and how to reach the network. Each field is the option of that name."""

    file: StrPath | None = None
    """The project file. By default sysext.yaml in the current folder, which some jobs do without."""
    architectures: Sequence[Arch | str] = ()
    recipes: Sequence[StrPath] = ()
    cache: StrPath | None = None
    mirrors: Mapping[str, str] = field(default_factory=dict)
    offline: bool = False
    ca_file: StrPath | None = None
    hosts: Sequence[StrPath] = ()
    """What the nodes run, in place of the project file's `host`."""
    strict: bool | None = None
    """Whether a warning fails. By default the project file says."""
    progress: Progress = SILENT

    def __post_init__(self) -> None:
        for name in ("architectures", "recipes", "hosts"):
            value = getattr(self, name)
            if value and isinstance(value, str | Path):  # or it would be read letter by letter
                object.__setattr__(self, name, (value,))

    def load_project(self, *, required: bool = True) -> Project:
        """Read the project file. Unless it is required or was named, a missing one counts as empty.

        Raises InputError if it is missing, misnamed or wrong.
        """
        path = Path(self.file or PROJECT_FILE)
        # Going on without it would lose its URL, revisions and architectures in silence.
        for near in () if self.file or path.exists() else Path().glob("[Ss][Yy][Ss][Ee][Xx][Tt].[Yy]*[Ll]"):
            remedy = f"name it {PROJECT_FILE}, or pass -f {near}"
            raise InputError("this is not the name of a project file", place=near, remedy=remedy)
        if required or self.file or path.exists():
            return load_project(path)
        return Project(place=Place(str(path)))

    def chosen_architectures(self, project: Project) -> tuple[Arch, ...]:
        """Return the architectures asked for, else the project's. Raises InputError for an unknown one."""
        return tuple(dict.fromkeys(Arch.parse(arch) for arch in self.architectures or project.architectures))

    def cache_folder(self) -> Path:
        """Return the folder where downloads are kept."""
        return Path(self.cache) if self.cache else default_cache()

    def open_cache(self, project: Project) -> Cache:
        """Return the download cache, with the Debian mirror of the environment or else of the project.

        Raises InputError if that is no HTTP URL.
        """
        mirror = project.debian_mirror
        if text := os.environ.get(DEBIAN_MIRROR_VARIABLE):
            try:
                mirror = parse_base_url(text)
            except InputError as error:
                raise InputError(error.cause, place=DEBIAN_MIRROR_VARIABLE, remedy=error.remedy) from None
        return Cache(self.cache_folder(), self.client(), self.progress, debian_mirror=mirror)

    def client(self) -> Client:
        """Return a new HTTP client with these mirrors, this CA and this offline setting."""
        ca_file = Path(self.ca_file) if self.ca_file else None
        return Client(mirrors=self.mirrors, offline=self.offline, ca_file=ca_file, progress=self.progress)
