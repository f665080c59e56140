"""Decides which store a name means, where a node's indexes are read, and where the node downloads from."""

from dataclasses import dataclass, replace
from pathlib import Path

from sysextctl.base.errors import InputError, Place, did_you_mean
from sysextctl.base.urls import is_url, redact
from sysextctl.node.plan import NodeOptions
from sysextctl.project.model import Project
from sysextctl.publish.stores.destinations import folder_in


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Says what `--out`, `--from`, `--url` and `--store` come to."""

    location: str
    """The folder or URL that holds the indexes."""
    published: bool
    """Whether that is a store, whose indexes count only if they are signed."""
    url: str | None
    """Where nodes download from, if the options say."""


@dataclass(frozen=True, kw_only=True)
class StoreLocation:
    """Says where a store is."""

    address: str
    """A destination or a URL."""
    url: str | None
    """What its transfers are to name: its own URL, or for a store without a name the project's."""
    own_url: str | None = None
    """The URL that was given for this very store."""
    name: str | None = None
    place: Place | None = None
    """Where the project file describes it."""

    def __str__(self) -> str:
        return redact(self.address)

    def as_served(self) -> str:
        """Return the folder or URL that holds the files that nodes get. Raises InputError for neither."""
        # A store that lies on this machine needs no server to be read.
        folder = folder_in(self.address)
        if self.name is None or is_url(self.address) or (folder and folder.is_dir()):
            return self.address
        return self.required_url()

    def required_url(self) -> str:
        """Return the URL of a store that has a name. Raises InputError if it has none."""
        if self.url is None:
            remedy = "give it `url:`, the address from which nodes download"
            raise InputError(f"the store {self.name} has no URL", place=self.place, remedy=remedy)
        return self.url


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
        url = _named(project, url).required_url()
    if name is None and options.source != NodeOptions.source and _names_a_store(project, options.source):
        name = str(options.source)
    elif name is not None and str(options.source) != NodeOptions.source:
        raise InputError("--store excludes --from and --out", remedy="leave out one of them")
    if name is None:
        return Origin(location=str(options.source), published=is_url(str(options.source)), url=url)
    store = _named(project, name)
    url = url or store.required_url()
    return Origin(location=store.as_served(), published=True, url=url)


def find_store(project: Project, given: str | Path) -> StoreLocation:
    """Return the store that a name, a destination or a URL means.

    A store of the project file keeps its own URL, however it is spelled. Raises InputError for an unknown
    name.
    """
    if _names_a_store(project, given):
        return _named(project, str(given))
    address = str(given)
    for store in (_named(project, name) for name in project.stores):
        if _spelling(address) in (_spelling(store.address), store.own_url):
            return replace(store, address=address)
    return StoreLocation(address=address, url=project.url)


def _names_a_store(project: Project, given: str | Path) -> bool:
    """Return whether this is a store's name, or can be nothing else. A Path is always a folder."""
    if not project.stores or isinstance(given, Path):
        return False
    return given in project.stores or not ("/" in given or ":" in given or Path(given).is_dir())


def _named(project: Project, name: str) -> StoreLocation:
    if name not in project.stores:
        remedy = did_you_mean(name, project.stores) or "describe it under `stores:`"
        raise InputError(f"there is no store '{name}'", place=project.place.at("stores"), remedy=remedy)
    store = project.stores[name]
    if not store.to.strip():
        raise InputError("`to` is empty", place=store.place, remedy="give the store's destination")
    if store.to.startswith("~") or "$" in store.to:
        cause = f"`to` is '{redact(store.to)}', but neither ~ nor a variable is expanded there"
        raise InputError(cause, place=store.place, remedy="write the destination in full")
    folder = folder_in(store.to)
    address = str(project.folder / folder) if folder else store.to
    return StoreLocation(address=address, url=store.url, own_url=store.url, name=name, place=store.place)


def _spelling(address: str) -> str:
    folder = folder_in(address)
    return str(folder.resolve()) if folder else address.rstrip("/")
