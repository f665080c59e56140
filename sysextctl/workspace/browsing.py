"""Answers what a store holds, from its signed indexes and SBOMs. It reads no image."""

from collections.abc import Sequence

from sysextctl.base.errors import InputError, abridged, did_you_mean
from sysextctl.base.spec import parse_extension_name
from sysextctl.base.tasks import parallel
from sysextctl.contents.sbom_query import PackageMatch, Query
from sysextctl.contents.search import search_image
from sysextctl.publish.reading import Published
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.origin import find_store
from sysextctl.workspace.publishing import open_reader
from sysextctl.workspace.settings import Settings, StrPath


def read_store(
    store: StrPath, names: Sequence[str], settings: Settings, keyring: StrPath | None
) -> list[Published]:
    """Return the named extensions of a store, or all that can be found there.

    Raises InputError for a wrong store, a missing keyring, an absent extension, or if none is found;
    VerificationError for an index that cannot be trusted; and DownloadError.
    """
    project = settings.load_project(required=False)
    location = find_store(project, store)
    reader = open_reader(location, settings, Keys(project=project, keyring=keyring).trusted())
    named = list(dict.fromkeys(map(parse_extension_name, [names] if isinstance(names, str) else names)))
    expected = list(project.extensions)
    found = {name: reader.read(name) for name in named or reader.names(expected)}
    there = [published for published in found.values() if published]
    absent = [name for name, published in found.items() if published is None]
    if named and absent:
        remedy = did_you_mean(absent[0], reader.names(expected)) or "check the name and the store"
        raise InputError(f"{absent[0]} is not published", place=reader.place, remedy=remedy)
    if not there:
        remedy = "check the store" + ("" if reader.can_list else ", and name its extensions in sysext.yaml")
        raise InputError("no extension was found there", place=reader.place, remedy=remedy)
    if not named and not reader.can_list:
        settings.progress.note(
            f"{reader.place} has no signed list of its extensions, so this covers only "
            + abridged(published.index.name for published in there)
        )
    if absent:
        settings.progress.warn(f"{reader.place} does not hold {abridged(absent)}, or does not show it")
    return there


def search_store(extensions: Sequence[Published], query: Query, settings: Settings) -> list[PackageMatch]:
    """Return the packages that match. Raises VerificationError for an image without an intact SBOM."""
    if pruned := sum(len(published.index.pruned) for published in extensions):
        settings.progress.note(f"pruned images, which nodes may still run, have no SBOM to search: {pruned}")
    return [match for published in extensions for match in _search(published, query)]


def _search(published: Published, query: Query) -> list[PackageMatch]:
    folder = published.folder
    found = parallel(
        lambda image: search_image(image, query, folder.read, folder.place_of),
        published.index.images,
        folder.transfers_at_once,
    )
    return [match for matches in found for match in matches]
