"""Builds published images again."""

from collections.abc import Sequence

from sysextctl.base.spec import Spec, parse_specs
from sysextctl.release.store import Folder, find_extensions, read_listing
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.origin import find_store
from sysextctl.workspace.rebuilding import Rebuilt as Rebuilt
from sysextctl.workspace.rebuilding import images_to_rebuild, rebuild_image
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.workspace import Workspace


def rebuild(
    location: StrPath,
    settings: Settings | None = None,
    *,
    keyring: StrPath | None = None,
    extensions: Sequence[str] = (),
) -> list[Rebuilt]:
    """Rebuild each `NAME@VERSION`, or the newest release of each `NAME`, or of every extension.

    The recipe is the one at hand; the sources and the settings are those that the signed index records. It
    needs no secret key, and changes neither the lock nor the store.

    Raises VerificationError if the index cannot be trusted, InputError if it lacks the release or the recipe
    does not fit it, and whatever `build` raises.
    """
    workspace = Workspace.open(settings, project_required=False)
    trusted = Keys(project=workspace.project, keyring=keyring).trusted()
    specs = parse_specs(extensions)
    names = list(dict.fromkeys(spec.name for spec in specs))
    results = []
    root = Folder(find_store(workspace.project, location).as_served(), workspace.cache.client)
    for name, folder in find_extensions(root, names, lambda: workspace.project.extensions):
        index = read_listing(folder, name, trusted).index
        for spec in [spec for spec in specs if spec.name == name] or [Spec(index.name)]:
            for image in images_to_rebuild(workspace, index, spec):
                results.append(rebuild_image(workspace, folder, image))
    return results
