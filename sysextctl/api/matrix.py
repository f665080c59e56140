"""Lists the images that a release still has to build."""

from sysextctl.workspace.matrix import MissingImage, find_missing
from sysextctl.workspace.origin import find_store
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.workspace import Workspace


def missing_images(
    store: StrPath | None = None,
    settings: Settings | None = None,
    *,
    keyring: StrPath | None = None,
    locked: bool = False,
    changed: bool = False,
) -> list[MissingImage]:
    """Return the project's images that the store does not list, or has lost. It writes nothing.

    `store` is a store's name, a destination or a URL; by default the project's `url`. With `changed`, images
    whose format, recipe or sources differ from those of the published one count too.

    Raises InputError for a wrong store, recipe, project file or lock, or a missing keyring; DownloadError if
    the store or upstream cannot be reached; PublishError if the store refuses access; and VerificationError
    if its indexes, or a download that is not locked yet, cannot be trusted.
    """
    workspace = Workspace.open(settings, project_required=True)
    address = None if store is None else find_store(workspace.project, store).address
    return find_missing(workspace, address, keyring=keyring, locked=locked, changed=changed)
