"""Gathers what a node's config is made from: the project, the lock, the indexes, the keyring and the CA."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from sysextctl.base import limits, versions
from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, VerificationError, abridged, did_you_mean
from sysextctl.base.fields import split_requirement
from sysextctl.base.files import read_text
from sysextctl.base.spec import Spec, is_variable
from sysextctl.base.tasks import outside_workers
from sysextctl.base.urls import is_url, parse_base_url
from sysextctl.builder.checks.verdict import Standard
from sysextctl.hosts import requirements
from sysextctl.node.model import NodeConfig
from sysextctl.node.plan import Choice, NodeOptions, NodePlan, Pin, Role
from sysextctl.project.model import Project
from sysextctl.release.index import Index
from sysextctl.release.manifest import SIGNATURE_FILE
from sysextctl.release.store import Folder, load_index
from sysextctl.signing.openpgp import Keyring
from sysextctl.workspace.hosts import find_standard
from sysextctl.workspace.keys import Keys
from sysextctl.workspace.origin import Origin, find_origin
from sysextctl.workspace.selection import Wanted
from sysextctl.workspace.settings import Settings
from sysextctl.workspace.usable import require_usable
from sysextctl.workspace.workspace import Workspace


def open_for_nodes(settings: Settings, pool: str | None = None) -> Workspace:
    """Open the project, and trust its download server's CA as its nodes, or a pool's, do.

    Raises InputError.
    """
    project = settings.load_project()
    node = project.node if pool is None else project.for_pool(project.pool(pool)).node
    if node.ca_file and not settings.ca_file:
        settings = replace(settings, ca_file=project.folder / node.ca_file)
    return Workspace.of(settings, project)


def load_plan(options: NodeOptions, settings: Settings) -> NodePlan:
    """Open the project and plan one node of it. Raises what `plan_node` raises."""
    return plan_node(*one_node(open_for_nodes(settings, options.pool), options))


def one_node(workspace: Workspace, options: NodeOptions) -> tuple[Workspace, NodeOptions]:
    """Return the workspace and the options of the node that `options` mean, as `plan_node` takes them.

    Raises InputError for an unknown pool, or one that the role or the architecture contradicts.
    """
    project = workspace.written
    if options.pool is not None:
        role = project.pool(options.pool).role
        if options.role not in (role, NodeOptions.role):
            cause = f"the pool {options.pool} has the role {role}, not {options.role}"
            raise InputError(cause, place=project.pool(options.pool).place, remedy="leave out --role")
        return workspace.for_pool(options.pool), replace(options, role=role)
    if not project.pools:
        return workspace, options
    if not options.extensions:
        _warn_of_no_pool(project, workspace.settings)
    return workspace.outside_pools(list(options.specs())), options


def node_project(settings: Settings, pool: str | None) -> Project:
    """Return the project with a pool's node settings, for a job that needs no image. Raises InputError."""
    project = settings.load_project()
    if pool is not None:
        return project.for_pool(project.pool(pool))
    if project.pools:
        _warn_of_no_pool(project, settings)
    return project


def _warn_of_no_pool(project: Project, settings: Settings) -> None:
    settings.progress.warn(
        "this node is in no pool, so it gets no pool's extensions, versions or settings\n"
        f"  hint: choose one with --pool: {abridged(project.pools)}"
    )


def every_node(workspace: Workspace, options: NodeOptions) -> list[tuple[Workspace, NodeOptions]]:
    """Return what `one_node` returns for each pool, or for one node if a pool or extensions are named.

    Raises what `one_node` raises, and InputError if no pool has the architecture that was asked for.
    """
    if options.pool is not None or options.extensions or not workspace.written.pools:
        return [one_node(workspace, options)]
    return [one_node(view, shared_options(view, options)) for view in workspace.pools()]


def shared_options(workspace: Workspace, options: NodeOptions) -> NodeOptions:
    """Return one pool's share of options that were given for all, without other pools' versions."""
    others = workspace.written.extensions.keys() - workspace.project.extensions.keys()
    own = {name: version for name, version in options.versions.items() if name.lower() not in others}
    return replace(options, pool=workspace.pool, versions=own)


def node_architectures(workspace: Workspace, options: NodeOptions) -> list[Arch]:
    """Return the workspace's architectures on which the node has an extension. Raises InputError."""
    entries = [entry for spec in _specs(workspace.project, options) for entry in _entries(workspace, spec)]
    return [arch for arch in workspace.architectures if any(arch in entry.architectures for entry in entries)]


def plan_node(workspace: Workspace, options: NodeOptions) -> NodePlan:
    """Choose a node's images, for each of the workspace's architectures, and gather what it must trust.

    Both arguments come from `one_node` or `every_node`, which apply the pool.

    Raises InputError for wrong options, an image that is not built or is stale, or an unmet requirement, and
    VerificationError for an index that cannot be trusted or an image whose file has gone.
    """
    for name, value, allowed in (("role", options.role, get_args(Role)), ("pin", options.pin, get_args(Pin))):
        if value not in allowed:
            raise InputError(f"the {name} cannot be '{value}'", remedy=did_you_mean(value, allowed))
    project = workspace.project
    origin = find_origin(project, options)
    node_verifies = options.pin == "signature" or project.node.updates == "patch"
    keyring = None
    if origin.published or node_verifies:
        keys = Keys(project=project, keyring=options.keyring)
        keyring = workspace.load_once(("keyring", options.keyring), keys.trusted)
    choices = []
    for spec in _specs(project, options):
        if wanted := _wanted(workspace, spec, options.pin):
            choices.append(_choose(workspace, origin, options.pin, spec, wanted, keyring))
    _check_requirements(choices, find_standard(workspace.settings, project))
    return NodePlan(
        project=project,
        role=options.role,
        pin=options.pin,
        architectures=workspace.architectures,
        choices=tuple(choices),
        url=_url(project, origin, choices),
        keyring=bytes(keyring) if keyring and node_verifies and choices else None,
        ca=_read_ca(project.folder / project.node.ca_file) if project.node.ca_file else None,
    )


def require_within_budget(text: str, config: NodeConfig, max_size: int) -> None:
    """Raise InputError, naming the config's largest files, if its text has more than `max_size` bytes."""
    if (size := len(text.encode())) > max_size:
        sizes = sorted(((len(f.contents.data or b""), f.path) for f in config.storage.files), reverse=True)
        largest = ", ".join(f"{path} ({count:,} bytes)" for count, path in sizes[:3] if count)
        raise InputError(
            f"the config has {size:,} bytes, {size - max_size:,} over the budget of {max_size:,}",
            remedy="serve large files, and name them in a snippet by URL and hash"
            + (f"; the largest are {largest}" if largest else ""),
        )


def _specs(project: Project, options: NodeOptions) -> list[Spec]:
    named, versioned = options.specs(), options.versioned()
    specs = named or {name: Spec(name) for name in project.extensions}
    for name in (*specs, *versioned):
        known = list(project.extensions if name in specs else specs)
        if name not in known:
            cause = f"'{name}' is not among the extensions"
            raise InputError(cause, place=project.place.at("extensions"), remedy=did_you_mean(name, known))
    return list((specs | versioned).values())


def _entries(workspace: Workspace, spec: Spec) -> list[Wanted]:
    """Return what a spec means on the workspace's architectures. A variable may stand for any version."""
    if is_variable(spec.version or ""):
        spec = Spec(spec.name)
    elif spec.version:
        versions.parse_version(spec.version)  # refuses a variable with other text around it
    return [wanted for wanted in workspace.wanted([spec]) if wanted.architectures]


def _wanted(workspace: Workspace, spec: Spec, pin: Pin) -> Wanted | None:
    """Return the one version that the node runs, or None if the extension is for other architectures."""
    variable = is_variable(spec.version or "")
    if variable and pin == "hash":
        cause = f"the version of {spec.name} is a variable, which no fixed hash can follow"
        raise InputError(cause, remedy="use --pin signature, or give a version")
    entries = _entries(workspace, spec)
    if not entries:
        return None
    wanted = entries[0]
    if len(entries) > 1 and not spec.version:
        remedy = f"choose it, like --version {spec.name}={wanted.release or wanted.asked or 'VERSION'}"
        raise InputError(
            f"{spec.name} has several versions, and a node runs one",
            place=workspace.project.place.at("extensions", spec.name),
            remedy=remedy + (f", or in `versions` of the pool {workspace.pool}" if workspace.pool else ""),
        )
    if wanted.architectures != workspace.architectures:
        only = wanted.architectures[0]
        cause = f"{spec.name} is only for {only}, so one config cannot serve both architectures"
        raise InputError(cause, place=wanted.place, remedy="render each by itself, with --arch")
    # The newest images stand for whichever a variable will name.
    return replace(wanted, asked=None, release=None, any_revision=True, listed=False) if variable else wanted


def _choose(
    workspace: Workspace, origin: Origin, pin: Pin, spec: Spec, wanted: Wanted, keyring: Keyring | None
) -> Choice:
    folder = Folder(origin.location, workspace.cache.client) / spec.name
    index = workspace.load_once(
        ("index", folder.location, keyring is None), lambda: _index(workspace, origin, spec.name, keyring)
    )
    images = {}
    for architecture in wanted.architectures:
        one = replace(wanted, architectures=(architecture,))
        (images[architecture],) = require_usable(workspace, index, [one], folder, published=origin.published)
        wanted = replace(wanted, release=images[architecture].version)  # one config names one version
    version = images[wanted.architectures[0]].version
    if pin == "signature" and any(image.is_prerelease for image in images.values()):
        cause = f"{index.name} {version} is a pre-release, which the signed SHA256SUMS does not list"
        raise InputError(cause, place=wanted.place, remedy="use --pin hash")
    if spec.version and is_variable(spec.version):
        version = spec.version
    return Choice(name=index.name, version=version, images=images, index=index, place=wanted.place)


def _index(workspace: Workspace, origin: Origin, name: str, keyring: Keyring | None) -> Index:
    """Return an extension's index. An output folder's bad signature only warns, as `publish` signs anew."""
    client, progress = workspace.cache.client, workspace.settings.progress
    if origin.published or keyring is None:
        return load_index(origin.location, name, client, keyring)
    folder = Path(origin.location, name)
    if not (folder / SIGNATURE_FILE).exists():
        index = load_index(origin.location, name, client, None)
        progress.note(f"{folder} is not signed yet; sign or publish it before a node reads it")
        return index
    try:
        return load_index(origin.location, name, client, keyring)
    except VerificationError as error:
        index = load_index(origin.location, name, client, None)
        progress.warn(
            f"nodes with this config would refuse {folder}: {error.cause}\n"
            "  hint: sign or publish it with a key of the config's keyring"
        )
        return index


def _check_requirements(choices: Sequence[Choice], standard: Standard) -> None:
    # Which version a variable stands for is unknown, so of its requirements only the names are certain.
    members = [
        _Member(c.name, "", [split_requirement(r)[0] for r in c.image.requires], c.image.replaces)
        if c.is_variable
        else _Member(c.name, c.version, c.image.requires, c.image.replaces)
        for c in choices
    ]
    for choice, member in zip(choices, members, strict=True):
        if not member.requires or requirements.RULE in choice.image.waive:
            continue
        peers = [other for other in members if other is not member]
        for host_for in standard.hosts():
            builtins = host_for(choice.image.architecture).builtins
            for unmet in requirements.unmet_requirements(member, peers, builtins, whole=True):
                if unmet.certain:
                    remedy = f"give the node a version of {unmet.name} that fits"
                    raise InputError(f"{choice.name} {unmet.message}", place=choice.place, remedy=remedy)


@dataclass(frozen=True)
class _Member:
    name: str
    version: str
    requires: Sequence[str]
    replaces: Sequence[str]


def _url(project: Project, origin: Origin, choices: Sequence[Choice]) -> str:
    source = origin.location if is_url(origin.location) else None
    url = origin.url or project.url or source or next((c.index.url for c in choices if c.index.url), None)
    if not url and choices:
        remedy = "set `url:` to where the output folder is served, or give --url"
        if project.stores:
            remedy = f"choose a store with --store or --url: {abridged(project.stores)}"
        raise InputError("nodes need a URL to download from", place=project.place.file, remedy=remedy)
    if url and not re.fullmatch(
        r"(?:[A-Za-z0-9._~:/@!$&'()*+,;=\[\]-]|%[0-9A-Fa-f]{2})+", parse_base_url(url)
    ):
        raise InputError(
            f"the URL {url!r} holds a character that Ignition, curl and systemd would not read alike",
            place=None if origin.url else project.place.at("url"),
            remedy="percent-encode the path (% itself is %25), and write the host in its xn-- form",
        )
    return parse_base_url(url) if url else ""


@outside_workers
def _read_ca(path: Path) -> str:
    """Return only the file's certificates, so that a key kept in the same file never reaches a node."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        certificates = x509.load_pem_x509_certificates(read_text(path, limits.MIB).encode())
    except ValueError:
        remedy = "give a PEM file, which has a line -----BEGIN CERTIFICATE-----"
        raise InputError("no certificate can be read from this file", place=path, remedy=remedy) from None
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)
