"""Publishes to a release store, promotes between two, withdraws from one, and signs it again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sysextctl.base.arch import Arch
from sysextctl.base.spec import parse_extension_name, parse_specs
from sysextctl.base.urls import parse_base_url
from sysextctl.publish import operations
from sysextctl.publish.operations import Publication as Publication
from sysextctl.publish.operations import PublishedImage as PublishedImage
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.origin import find_store
from sysextctl.workspace.promoting import promote_between
from sysextctl.workspace.publishing import open_reader, open_with_keys, publish_outputs
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.workspace import Workspace


def publish_images(
    out: StrPath | Sequence[StrPath],
    destination: StrPath,
    settings: Settings | None = None,
    *,
    keys: StrPath | None = None,
    passphrase: str | None = None,
    keyring: StrPath | None = None,
    flat: bool = False,
    only_project: bool = False,
    dry_run: bool = False,
) -> Publication:
    """Add the images of one or more output folders to a store, and sign its merged indexes.

    It warns of each image that the project file does not ask for, or with `only_project` leaves it out.
    Raises PublishError if an image is stale, nodes would reject it, or its name is taken by other files, and
    VerificationError if the store or `out` cannot be trusted. Both are looked for in all extensions before
    any is changed. Raises InputError for a wrong folder, destination or key.
    """
    workspace = Workspace.open(settings, project_required=False)
    signing = Keys(project=workspace.project, keyring=keyring, folder=keys, passphrase=passphrase)
    location = find_store(workspace.project, destination)
    store = open_with_keys(location, workspace.settings, signing, dry_run=dry_run)
    if flat:
        store.target.flat_folder()  # a store that has none refuses before anything is changed
    outs = [Path(out)] if isinstance(out, str | Path) else [Path(folder) for folder in out]
    return publish_outputs(
        workspace, outs, store, signing, url=location.url, flat=flat, only_project=only_project
    )


def promote_images(
    source: StrPath,
    destination: StrPath,
    images: Sequence[str] = (),
    settings: Settings | None = None,
    *,
    keys: StrPath | None = None,
    passphrase: str | None = None,
    keyring: StrPath | None = None,
    from_keyring: StrPath | None = None,
    url: str | None = None,
    dry_run: bool = False,
) -> Publication:
    """Copy each `NAME[@VERSION]`, or the project's images, from a store or URL into another store.

    The source must be signed by `from_keyring`, by default the destination's. All is verified before anything
    is changed. Raises InputError for a wrong store or key, or an image that the source lacks; PublishError
    for a withdrawn image, an unmet requirement or a taken name; VerificationError if either store cannot be
    trusted; and DownloadError.
    """
    workspace = Workspace.open(settings, project_required=False)
    project, settings = workspace.project, workspace.settings
    origin, location = find_store(project, source), find_store(project, destination)
    if url is not None:
        location = replace(location, url=parse_base_url(url), own_url=parse_base_url(url))
    signing = Keys(project=project, keyring=keyring, folder=keys, passphrase=passphrase)
    store = open_with_keys(location, settings, signing, dry_run=dry_run)
    trusted = Keys(project=project, keyring=from_keyring).trusted() if from_keyring else store.gate.keyring
    return promote_between(workspace, open_reader(origin, settings, trusted), store, location, images)


def withdraw_images(
    destination: StrPath,
    images: Sequence[str],
    settings: Settings | None = None,
    *,
    keys: StrPath | None = None,
    passphrase: str | None = None,
    keyring: StrPath | None = None,
    recall: bool = False,
    dry_run: bool = False,
) -> Publication:
    """Stop offering images as updates, for good. Their URLs keep working.

    Each is `NAME@VERSION`, with `-rN` for a revision as in the file's name. With `recall`, nodes that run
    one leave it at their next update. Raises InputError if one is not published, and
    VerificationError if the store cannot be trusted.
    """
    settings = settings or Settings()
    project = settings.load_project(required=False)
    signing = Keys(project=project, keyring=keyring, folder=keys, passphrase=passphrase)
    store = open_with_keys(find_store(project, destination), settings, signing, dry_run=dry_run)
    architectures = [Arch.parse(arch) for arch in settings.architectures] or list(Arch)
    return operations.withdraw(store, parse_specs(images), architectures, recall=recall)


def republish(
    destination: StrPath,
    extensions: Sequence[str] = (),
    settings: Settings | None = None,
    *,
    keys: StrPath | None = None,
    passphrase: str | None = None,
    keyring: StrPath | None = None,
) -> Publication:
    """Finish what interrupted runs decided, and sign each index that these keys have not signed.

    The transfers get the store's `url`, or the project's.
    Raises InputError if an extension is not published, and VerificationError if the store cannot be trusted.
    """
    settings = settings or Settings()
    project = settings.load_project(required=False)
    signing = Keys(project=project, keyring=keyring, folder=keys, passphrase=passphrase)
    location = find_store(project, destination)
    store = open_with_keys(location, settings, signing, dry_run=False)
    named = [extensions] if isinstance(extensions, str) else extensions
    return operations.sign_again(
        store, [parse_extension_name(name) for name in named], location.url, location
    )
