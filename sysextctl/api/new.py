"""Writes a first recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place
from sysextctl.base.files import scratch_folder, write_atomic
from sysextctl.base.spec import parse_extension_name
from sysextctl.base.urls import parse_http_url
from sysextctl.base.versions import parse_version
from sysextctl.builder.lock import Lock
from sysextctl.builder.recipe.apt import Apt, parse_folder, parse_package
from sysextctl.builder.recipe.catalog import RECIPE_FILE
from sysextctl.builder.scaffold.draft import draft, starter
from sysextctl.builder.scaffold.generalise import version_in
from sysextctl.builder.scaffold.packages import draft_packages
from sysextctl.builder.scaffold.text import Draft
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.upstream import Upstream
from sysextctl.workspace.settings import Settings

_SUITE = "trixie"


@dataclass(frozen=True)
class NewRecipe:
    """Describes the recipe that was written."""

    name: str
    path: Path
    version: str
    architectures: tuple[Arch, ...]
    vouched: bool
    """False if upstream gave no checksum: the recipe then builds only after a lock on first use."""
    notes: tuple[str, ...] = ()
    """What was left out, and what the recipe's author must decide."""


def new_recipe(
    name: str,
    settings: Settings | None = None,
    *,
    url: str | None = None,
    version: str | None = None,
    checksums: str | None = None,
    apt: Sequence[str] = (),
    suite: str | None = None,
) -> NewRecipe:
    """Write `NAME/recipe.yaml` in the first folder of recipes, for a download or for Debian's packages.

    `version` and `checksums` replace what would be guessed from `url`. `suite` is the release of Debian that
    has the packages in `apt`. Raises InputError if the recipe exists or the arguments do not go together, and
    DownloadError, VerificationError or BuildError if the download cannot be used.
    """
    settings = settings or Settings()
    name, version = parse_extension_name(name), version and parse_version(version)
    folder = (
        Path(settings.recipes[0])
        if settings.recipes
        else settings.load_project(required=False).folder / "recipes"
    )
    path = folder / name / RECIPE_FILE
    taken = InputError("this recipe already exists", place=path, remedy="edit it, or choose another name")
    if path.exists():
        raise taken
    if apt and (url is not None or version or checksums):
        cause = "--apt does not go with --url, --version or --checksums, as the archive settles those"
        raise InputError(cause, remedy="leave them out")
    if suite and not apt:
        raise InputError("--suite needs a package to look for", remedy="give --apt too")
    if apt:
        written = _from_packages(name, [apt] if isinstance(apt, str) else apt, suite or _SUITE, settings)
    elif url is not None:
        url, checksums = parse_http_url(url.strip()), checksums and parse_http_url(checksums.strip())
        cache = Cache(settings.cache_folder(), settings.client(), settings.progress)
        with scratch_folder(cache.folder / "partial") as scratch:
            written = draft(name, url, version or version_in(url), checksums, cache, scratch)
    elif checksums:
        raise InputError("--checksums needs a download to check", remedy="give --url too")
    else:
        written = starter(name, version)
    try:
        write_atomic(path, written.text.encode(), overwrite=False)
    except FileExistsError:
        raise taken from None
    return NewRecipe(name, path, written.version, written.architectures, written.vouched, written.notes)


def _from_packages(name: str, packages: Sequence[str], suite: str, settings: Settings) -> Draft:
    names = tuple(dict.fromkeys(parse_package(each) for text in packages for each in text.split(",")))
    apt = Apt(suite=parse_folder(suite.strip().lower()), packages=names, place=Place("--apt"))
    cache = settings.open_cache(settings.load_project(required=False))
    upstream = Upstream(
        lock=Lock(), client=cache.client, cache=cache, progress=settings.progress, extension=name
    )
    with scratch_folder(cache.folder / "partial") as scratch:
        return draft_packages(name, apt, upstream, scratch)
