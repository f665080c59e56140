"""Decides where a node's indexes are read, and where the node downloads from."""

from dataclasses import dataclass
from pathlib import Path

from sysextctl.base.errors import InputError, did_you_mean
from sysextctl.base.urls import is_url
from sysextctl.node.plan import NodeOptions
from sysextctl.project.model import Project
from sysextctl.project.stores import NamedStore


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Says what `--out`, `--from`, `--url` and `--store` come to."""

    location: str
    """The folder or URL that holds the indexes."""
    published: bool
    """Whether that is a store, whose indexes count only if they are signed."""
    url: str | None
    """Where nodes download from, if the options say."""


def find_origin(project: Project, options: NodeOptions) -> Origin:
    """Return where the images come from. A store's name stands wherever a URL may.

    Raises InputError for an empty or unknown name, options that clash, and a store that has no URL.
    """
    # `--from "$STORE"` with the variable unset must not mean the default.
    for option, given in (("--from", options.source), ("--url", options.url), ("--store", options.store)):
        if given is not None and not str(given).strip():
            wanted = "a store's name" if option == "--store" else "a URL"
            raise InputError(f"{option} is empty", remedy=f"give {wanted}, or leave the option out")
    url, name = options.url, options.store
    if url and project.stores and "://" not in url:
        url = _url_of(project, url)
    if name is None and _names_a_store(project, options.source):
        name = str(options.source)
    elif name is not None and str(options.source) != NodeOptions.source:
        raise InputError("--store excludes --from and --out", remedy="leave out one of them")
    if name is None:
        return Origin(location=str(options.source), published=is_url(str(options.source)), url=url)
    url = url or _url_of(project, name)
    # A store that lies on this machine needs no server to be read.
    folder = project.folder / _store(project, name).to
    return Origin(
        location=str(folder) if folder.is_dir() else _url_of(project, name), published=True, url=url
    )


def _names_a_store(project: Project, source: str | Path) -> bool:
    """Return whether `source` is a store's name, or can be nothing else. A Path is always a folder."""
    if not project.stores or isinstance(source, Path) or source == NodeOptions.source:
        return False
    return source in project.stores or not ("/" in source or Path(source).is_dir())


def _store(project: Project, name: str) -> NamedStore:
    if name not in project.stores:
        remedy = did_you_mean(name, project.stores) or "describe it under `stores:`"
        raise InputError(f"there is no store '{name}'", place=project.place.at("stores"), remedy=remedy)
    return project.stores[name]


def _url_of(project: Project, name: str) -> str:
    store = _store(project, name)
    if store.url is None:
        remedy = "give it `url:`, the address from which nodes download"
        raise InputError(f"the store {name} has no URL", place=store.place, remedy=remedy)
    return store.url
