"""Opens a store with the project's keys, and publishes those images that the project and the gate allow."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sysextctl.base import urls
from sysextctl.base.errors import InputError
from sysextctl.builder.assemble.generated import setup_unit_name
from sysextctl.image.unpack import open_image
from sysextctl.publish import operations
from sysextctl.publish.gather import Built, gather
from sysextctl.publish.operations import Publication
from sysextctl.publish.reading import DestinationReader, Reader, UrlReader
from sysextctl.publish.store import Store
from sysextctl.publish.stores.destinations import folder_in, open_target
from sysextctl.publish.stores.target import Target
from sysextctl.release.build_key import content_digest_in
from sysextctl.release.gate import Gate, NameTakenError, PublishError
from sysextctl.release.index import Index
from sysextctl.release.sign_output import sign_output
from sysextctl.release.store import Folder
from sysextctl.signing.openpgp import Keyring
from sysextctl.workspace.judging import judge_if_strict
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.origin import StoreLocation
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.staleness import Verdict, compare
from sysextctl.workspace.workspace import Workspace

Extensions = Mapping[str, Sequence[Built]]


def open_store(destination: StrPath, settings: Settings, *, writing: bool) -> Target:
    """Open the store at a destination, without keys. Raises InputError for a wrong destination."""
    ca_file = Path(settings.ca_file) if settings.ca_file else None
    return open_target(
        str(destination), settings.client(), settings.progress, writing=writing, ca_file=ca_file
    )


def open_reader(location: StoreLocation, settings: Settings, keyring: Keyring) -> Reader:
    """Open a destination or a URL in order to read it. Raises InputError for a wrong one."""
    if urls.is_url(location.address):
        return UrlReader(Folder(location.address, settings.client()), keyring)
    target, folder = open_store(location.address, settings, writing=False), folder_in(location.address)
    if folder and not folder.is_dir():
        elsewhere = f", or name its URL, {location.own_url}" if location.own_url else ""
        remedy = f"check the name, or publish to it first{elsewhere}"
        raise InputError("no such folder", place=folder, remedy=remedy)
    return DestinationReader(target, str(location), keyring, settings.progress)


def open_with_keys(location: StoreLocation, settings: Settings, keys: Keys, *, dry_run: bool) -> Store:
    """Open a store in order to change it. Raises InputError for a wrong destination or unusable keys."""
    target = open_store(location.address, settings, writing=not dry_run)
    signer = keys.find_signer() if dry_run else keys.signer()
    named = keys.project.keyring_path
    if signer and not keys.keyring and named and not named.exists():
        settings.progress.warn(
            f"the project's keyring {named} does not exist, so it is not known whether nodes trust this key"
        )
    return Store(
        target=target,
        signer=signer,
        gate=Gate(keys.on_nodes(signer), keys.certificates(), settings.progress),
        dry_run=dry_run,
        keyring_named=bool(keys.keyring),
        progress=settings.progress,
    )


def publish_outputs(
    workspace: Workspace,
    outs: Sequence[Path],
    store: Store,
    keys: Keys,
    *,
    url: str | None,
    flat: bool,
    only_project: bool,
) -> Publication:
    """Publish the images of these output folders, or with `only_project` those that the project means.

    Raises InputError for a wrong folder, PublishError for a refusal, and VerificationError if a folder or the
    store cannot be trusted.
    """
    extensions = _meant(workspace, gather(outs), only_project=only_project)
    judge_if_strict(workspace, [item for built in extensions.values() for item in built])
    publishers = store.admit(extensions)
    gate = store.gate.with_certificates_of(publisher.index for publisher in publishers.values())
    extensions = _with_verity_signatures(outs, extensions, store, keys, gate)
    signed_only = workspace.project.node.signed_only
    try:
        return operations.add_images(store, publishers, extensions, url, flat=flat, signed_only=signed_only)
    except NameTakenError as error:
        _blame_upgrade(error, extensions)
        raise


def _meant(workspace: Workspace, extensions: Extensions, *, only_project: bool) -> Extensions:
    """Return the images to publish, and warn of doubtful ones. Raises PublishError for a stale one."""
    project, progress = workspace.project, workspace.settings.progress
    if only_project and not project.extensions:
        remedy = "run it beside sysext.yaml, or name that with --file"
        raise InputError("--only-project needs a project file that lists extensions", remedy=remedy)
    chosen, stale = {}, []
    for name, built in extensions.items():
        left_out = set()
        for verdict in _verdicts(workspace, name, built, required=only_project):
            if verdict.state == "stale" and verdict.affects_nodes:
                stale.append(verdict)
            elif verdict.state in ("stale", "superseded"):
                progress.warn(f"{verdict}; run `sysextctl build` before you publish")
            elif verdict.state == "extra" and only_project:
                progress.note(f"{verdict}, so it is left out")
                left_out.add(verdict.subject)
            elif verdict.state == "extra":
                progress.warn(
                    f"{verdict.subject} is not among the images that {project.place.file} asks for; "
                    "--only-project leaves it out"
                )
        if kept := [item for item in built if item.image.file not in left_out]:
            chosen[name] = kept
    if stale:
        raise PublishError(
            "\n".join(map(str, stale)),
            place=project.place.file,
            remedy="run `sysextctl build`; if the name is already published, first raise `revision`",
        )
    if not chosen:
        progress.warn("there is no image to publish")
    return chosen


def _verdicts(workspace: Workspace, name: str, built: Sequence[Built], *, required: bool) -> list[Verdict]:
    try:
        return compare(workspace, Index(name=name).with_images(item.image for item in built))
    except InputError as error:  # publishing itself needs neither recipes nor the lock
        if required:
            raise
        workspace.settings.progress.warn(f"cannot tell which images the project means: {error}")
        return []


def _with_verity_signatures(
    outs: Sequence[Path], extensions: Extensions, store: Store, keys: Keys, gate: Gate
) -> Extensions:
    """Sign the verity images of jobs that had no keys, since published bytes cannot be signed later."""
    given = [item for built in extensions.values() for item in built]
    unsigned = {item.folder for item in given if item.image.awaits_signature}
    if not unsigned or store.dry_run or store.signer is None:
        return extensions
    verity_key = keys.verity_key()
    for folder in sorted(unsigned):
        sign_output(folder, store.signer, verity_key, store.progress, gate)
    files, signed = {item.image.file for item in given}, gather(outs)
    return {name: [item for item in signed[name] if item.image.file in files] for name in extensions}


def _blame_upgrade(error: NameTakenError, extensions: Extensions) -> None:
    """Say so in the error if the image differs by a unit that the release which built it did not generate."""
    if content_digest_in(error.published.build_key):
        return
    built = next(item for item in extensions[error.built.name] if item.image.file == error.built.file)
    unit = setup_unit_name(built.image.name)
    with open_image(built.folder / built.image.file, digests=False) as tree:
        if any(Path(path).name == unit for path in tree):
            error.cause += (
                f". The reason is an upgrade of sysextctl, which now adds {unit} to an image that ships "
                "users, sysctls, modules, udev rules or network files; "
                "an earlier release built the published one"
            )
