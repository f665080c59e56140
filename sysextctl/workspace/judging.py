"""Holds the node that `render` describes to the rules: its host, its images and its config together."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, VerificationError
from sysextctl.base.fields import split_requirement
from sysextctl.base.urls import is_url
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Finding, ImageReport
from sysextctl.builder.checks.judged import Member, Together
from sysextctl.builder.checks.membership import check_members
from sysextctl.builder.checks.run import by_severity, check_image, require_known_rules, waived
from sysextctl.builder.checks.subject import ImageSet, Subject
from sysextctl.builder.checks.verdict import Standard, enforce, tell
from sysextctl.builder.lock import Download
from sysextctl.builder.review import judge_images, subject_of
from sysextctl.hosts.host import HostFor
from sysextctl.image.tree import Tree
from sysextctl.image.unpack import open_image
from sysextctl.node.plan import Assembly, Choice, NodeOptions, NodePlan, Role
from sysextctl.publish.gather import Built
from sysextctl.release.index import Image
from sysextctl.release.store import Folder
from sysextctl.release.transfers import active_link
from sysextctl.workspace.config_subject import config_subject
from sysextctl.workspace.hosts import find_standard
from sysextctl.workspace.nodes import one_node, open_for_nodes, plan_node
from sysextctl.workspace.origin import find_origin
from sysextctl.workspace.settings import Settings
from sysextctl.workspace.workspace import Workspace


def load_judged_plan(options: NodeOptions, settings: Settings) -> NodePlan:
    """Open the project and plan one node of it. Raises what `judged_plan` raises."""
    return judged_plan(*one_node(open_for_nodes(settings, options.pool), options))


def judged_plan(workspace: Workspace, options: NodeOptions, *, only_warn: bool = False) -> NodePlan:
    """Return the plan of a node whose assembly raises BuildError if a finding fails.

    `only_warn` is for a guest, which is booted to see what really happens: its findings are all warnings.

    Raises what `plan_node` raises, and InputError for a wrong waiver.
    """
    project = workspace.project
    require_known_rules(project.node.waive, project.node.place.at("waive"))
    standard = workspace.load_once("standard", lambda: find_standard(workspace.settings, project))
    location = find_origin(project, options).location

    def review(plan: NodePlan, assembly: Assembly) -> None:
        reports = _judge(workspace, location, standard, plan, assembly)
        if only_warn:
            tell(reports, workspace.settings.progress)
        else:
            enforce(reports, workspace.settings.progress, strict=standard.strict)

    return dataclasses.replace(plan_node(workspace, options), review=review)


def judge_if_strict(workspace: Workspace, built: Sequence[Built]) -> None:
    """Under `strict`, raise BuildError if a finding in these images fails. Those of one pool meet.

    Raises VerificationError for an image that cannot be read.
    """
    standard = find_standard(workspace.settings, workspace.project)
    if not standard.strict:
        return
    members = [Member(item.image, item.folder / item.image.file) for item in built]
    pools = [view.project.extensions.keys() for view in workspace.pools()]
    groups = [tuple(item.image.file for item in built if item.image.name in names) for names in pools]
    placed = {file for files in groups for file in files}
    groups.append(tuple(item.image.file for item in built if item.image.file not in placed))
    reports = judge_images(members, [Together(files=files) for files in groups], standard.hosts())
    enforce(reports, workspace.settings.progress, strict=True)


def config_report(
    role: Role, pool: str | None, host: str, architecture: Arch, found: Iterable[Finding]
) -> ImageReport:
    """Return the report on a node's config."""
    file = f"the config of the pool {pool}" if pool else f"the config of a {role}"
    findings = tuple(by_severity(found))
    return ImageReport(file=file, name="", architecture=architecture, host=host, findings=findings)


def _judge(
    workspace: Workspace, location: str, standard: Standard, plan: NodePlan, assembly: Assembly
) -> list[ImageReport]:
    reports: list[ImageReport] = []
    for architecture in plan.architectures:
        images = {}
        for choice in plan.choices:
            image = choice.images[architecture]
            read = functools.partial(_read, workspace, location, image, download=standard.strict)
            images[image.file] = _as_chosen(workspace.load_once((location, image.file), read), choice)
        for host_for in standard.hosts():
            reports += _reports(plan, assembly, images, host_for, architecture, workspace.pool)
    return reports


def _at_hand(workspace: Workspace, location: str, image: Image, *, download: bool) -> Path | None:
    """Return an image's file. One in a store at a URL is at hand only if it may be downloaded."""
    address = (Folder(location, workspace.cache.client) / image.name).address(image.file)
    if not is_url(location):
        return Path(address)
    pinned = Download(url=address, digest=f"sha256:{image.sha256}", trust="checksums")
    return workspace.cache.fetch(pinned).path if download else None


def _read(workspace: Workspace, location: str, image: Image, *, download: bool) -> Subject:
    """Return an image as the rules see it. One that cannot be read has no files."""
    path = _at_hand(workspace, location, image, download=download)
    # All pools of a command share the open images, which hold no file descriptor.
    stack: ExitStack[bool | None] = workspace.load_once("open images", ExitStack)
    tree, found = Tree(()), []
    try:
        tree = stack.enter_context(open_image(path, digests=False)) if path else tree
    except (InputError, VerificationError) as error:
        found = [rules.RELEASE_FILE.unchecked(active_link(image.name), f"the image {error.cause}")]
    # The build has said what only the making shows.
    return dataclasses.replace(subject_of(image, tree), found=found)


def _as_chosen(subject: Subject, choice: Choice) -> Subject:
    if not choice.is_variable:
        return subject
    # The newest image stands in for one of any version, so only the names of what it requires are certain.
    return dataclasses.replace(
        subject, version="", requires=[split_requirement(r)[0] for r in subject.requires]
    )


def _reports(
    plan: NodePlan,
    assembly: Assembly,
    images: Mapping[str, Subject],
    host_for: HostFor,
    architecture: Arch,
    pool: str | None,
) -> Iterator[ImageReport]:
    host, subjects = host_for(architecture), list(images.values())
    unread = [subject.name for subject in subjects if not subject.tree]
    config = config_subject(plan, assembly, host, architecture, unread)
    together = ImageSet([*subjects, config])
    yield config_report(plan.role, pool, host.name, architecture, check_image(config, host, together))
    as_members = check_members(subjects, host_for, whole=True)
    for (file, subject), as_member in zip(images.items(), as_members, strict=True):
        found = [*as_member, *(check_image(subject, host, together) if subject.tree else subject.found)]
        yield ImageReport(
            file=file,
            name=subject.name,
            architecture=architecture,
            host=host.name,
            findings=tuple(waived(found, config.waive)),
        )
