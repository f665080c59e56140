"""Lists, searches and prunes a store."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sysextctl.base.arch import Arch
from sysextctl.base.spec import parse_extension_name
from sysextctl.contents.sbom_query import PackageMatch, Query
from sysextctl.publish.operations import Publication
from sysextctl.release.index import Image, Pruned
from sysextctl.workspace.browsing import read_store, search_store
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.origin import find_store
from sysextctl.workspace.pruning import prune_for_project
from sysextctl.workspace.publishing import open_with_keys
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.workspace import Workspace


@dataclass(frozen=True)
class StoredExtension:
    """Reports what a store's signed index says of one extension."""

    name: str
    url: str | None
    """Where its transfers say that the store is served."""
    signer: str
    """The fingerprint of the key that signed the index."""
    serial: int
    images: list[Image]
    """Oldest first."""
    pruned: list[Pruned]


def list_store(
    store: StrPath,
    extensions: Sequence[str] = (),
    settings: Settings | None = None,
    *,
    keyring: StrPath | None = None,
) -> list[StoredExtension]:
    """Return what a store holds of these extensions, or of all. `store` is a name, a destination or a URL.

    It reads only signed indexes. Raises InputError for a wrong store, a missing keyring or an absent
    extension; VerificationError for an index that cannot be trusted; and DownloadError.
    """
    settings = settings or Settings()
    wanted = [Arch.parse(arch) for arch in settings.architectures] or list(Arch)
    return [
        StoredExtension(
            name=each.index.name,
            url=each.index.url,
            signer=each.signer,
            serial=each.index.serial,
            images=[image for image in each.index.images if image.architecture in wanted],
            pruned=[record for record in each.index.pruned if record.architecture in wanted],
        )
        for each in read_store(store, extensions, settings, keyring)
    ]


def find_published(
    package: str, store: StrPath, settings: Settings | None = None, *, keyring: StrPath | None = None
) -> list[PackageMatch]:
    """Do as `find`, in the signed SBOMs of a store, withdrawn images included. It downloads no image.

    Raises InputError for a malformed query, a wrong store or a missing keyring; VerificationError for an
    index or SBOM that cannot be trusted; and DownloadError.
    """
    query, settings = Query.parse(package), settings or Settings()
    return search_store(read_store(store, (), settings, keyring), query, settings)


def prune_store(
    store: StrPath,
    extensions: Sequence[str] = (),
    settings: Settings | None = None,
    *,
    keep: int,
    keep_used_by: StrPath | Sequence[StrPath] = (),
    yes: bool = False,
    keys: StrPath | None = None,
    passphrase: str | None = None,
    keyring: StrPath | None = None,
) -> Publication:
    """Return the images that a store can do without and, with `yes`, delete them for good.

    It keeps the newest `keep` of each minor and architecture, what the project file or the lock names, and
    what a file of `keep_used_by` mentions. A config that pins a pruned image no longer boots. Raises
    InputError for a wrong store, number, file or key; VerificationError if the store cannot be trusted; and
    PublishError if it does not let a file be deleted.
    """
    workspace = Workspace.open(settings, project_required=False)
    location = find_store(workspace.project, store)
    signing = Keys(project=workspace.project, keyring=keyring, folder=keys, passphrase=passphrase)
    opened = open_with_keys(location, workspace.settings, signing, dry_run=not yes)
    names = [parse_extension_name(n) for n in ([extensions] if isinstance(extensions, str) else extensions)]
    files = [keep_used_by] if isinstance(keep_used_by, str | Path) else keep_used_by
    return prune_for_project(workspace, opened, location, names, keep=keep, used_by=list(map(Path, files)))
