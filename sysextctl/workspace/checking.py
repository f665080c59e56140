"""Finds the images that `check` means, and judges them as one node's set, with the project's configs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.base.text import printable
from sysextctl.builder.checks.findings import CheckReport, Finding, ImageReport
from sysextctl.builder.checks.membership import check_members
from sysextctl.builder.checks.run import by_severity, check_image, require_known_rules, waived
from sysextctl.builder.checks.subject import ImageSet, Subject
from sysextctl.builder.checks.verdict import Standard, passes
from sysextctl.builder.review import subject_of
from sysextctl.contents.identity import Indexes, identify
from sysextctl.hosts.host import HostFor
from sysextctl.image.tree import Tree
from sysextctl.image.unpack import open_image, read_through
from sysextctl.image.verity import read_verity
from sysextctl.release.index import Image
from sysextctl.release.output import read_output_index
from sysextctl.release.store import Folder
from sysextctl.release.verity_signing import check_foreign
from sysextctl.workspace.config_subject import config_subject
from sysextctl.workspace.hosts import find_standard
from sysextctl.workspace.judging import config_report
from sysextctl.workspace.project_configs import NodeKind, node_kinds
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.usable import require_usable
from sysextctl.workspace.workspace import Workspace

_Found = dict[tuple[Path, HostFor], list[Finding]]


def check_files(named: Sequence[StrPath], settings: Settings, waive: Mapping[str, str]) -> CheckReport:
    """Judge these files and folders as one node's images.

    Raises InputError for an image that is missing or unreadable, and VerificationError for one that cannot be
    trusted.
    """
    standard = find_standard(settings, settings.load_project(required=False))
    hosts = standard.hosts()
    paths = dict.fromkeys(path for name in named for path in _image_files(Path(name)))
    wanted = {Arch.parse(name) for name in settings.architectures}
    if len(wanted) > 1:
        raise InputError(
            "the images are judged as one node's, and a node has one architecture",
            remedy="give --arch once, or leave it out",
        )
    with ExitStack() as stack:
        subjects = _opened(paths, stack, min(wanted, default=None), waive)
        whole = len({subject.name for subject in subjects.values()}) > 1
        found: _Found = defaultdict(list)
        for host_for in hosts:
            _judge(subjects, host_for, [], found, whole=whole)
    return _check_report(subjects, found, [], standard)


def check_project(settings: Settings, waive: Mapping[str, str], out: Path, pool: str | None) -> CheckReport:
    """Judge the images in `out` and the configs of each pool, or of one, or of a project without pools.

    Raises InputError for a wrong project file or an image that is missing, stale or unreadable, and
    VerificationError for one that cannot be trusted.
    """
    workspace = Workspace.open(settings, project_required=True)
    standard = find_standard(settings, workspace.project)
    hosts = standard.hosts()
    if pool is None:
        workspace.require_wanted()
    views = workspace.pools() if pool is None else [workspace.for_pool(pool)]
    pools = [(view, dict(_project_images(view, out))) for view in views]
    found: _Found = defaultdict(list)
    configs: list[ImageReport] = []
    with ExitStack() as stack:
        paths = dict.fromkeys(path for _, images in pools for path in images)
        subjects = _opened(paths, stack, None, waive)
        for view, images in pools:
            require_known_rules(view.project.node.waive, view.project.node.place.at("waive"))
            own = {path: subjects[path] for path in images}
            kinds = list(node_kinds(view, list(images.values()), out))
            for host_for in hosts:
                judged = [_judge_configs(view, kind, own, host_for, waive) for kind in kinds]
                configs += (report for report, _ in judged)
                _judge(own, host_for, [each for _, made in judged for each in made], found, whole=True)
    return _check_report(subjects, found, configs, standard)


def _judge_configs(
    view: Workspace,
    kind: NodeKind,
    images: Mapping[Path, Subject],
    host_for: HostFor,
    waive: Mapping[str, str],
) -> tuple[ImageReport, list[Subject]]:
    """Return the report on one kind of node's configs, and those configs."""
    host, found, configs = host_for(kind.architecture), list(kind.failures), []
    by_file = {path.name: subject for path, subject in images.items()}
    for plan, assembly in kind.configs:
        config = config_subject(plan, assembly, host, kind.architecture, ())
        chosen = [by_file[choice.image.file] for choice in plan.choices]
        found += check_image(config, host, ImageSet([*chosen, config]))
        configs.append(config)
    found = waived(found, {**view.project.node.waive, **waive})
    return config_report(kind.role, view.pool, host.name, kind.architecture, found), configs


def _judge(
    subjects: Mapping[Path, Subject],
    host_for: HostFor,
    configs: Sequence[Subject],
    found: _Found,
    *,
    whole: bool,
) -> None:
    """Add what is found in each image of a set: beside each config of its architecture, or else alone."""
    members = list(subjects.values())
    alone, nodes = ImageSet(members), [(config, ImageSet([*members, config])) for config in configs]
    as_members = check_members(members, host_for, whole=whole)
    for (path, subject), as_member in zip(subjects.items(), as_members, strict=True):
        host = host_for(subject.architecture)
        own = [(config.waive, node) for config, node in nodes if config.architecture == subject.architecture]
        for waive, node in own or [({}, alone)]:
            found[path, host_for] += waived([*check_image(subject, host, node), *as_member], waive)


def _check_report(
    subjects: Mapping[Path, Subject], found: _Found, configs: Sequence[ImageReport], standard: Standard
) -> CheckReport:
    images = tuple(
        ImageReport(
            file=printable(str(path)),
            name=printable(subjects[path].name),
            architecture=subjects[path].architecture,
            host=printable(host_for(subjects[path].architecture).name),
            findings=tuple(by_severity(findings)),
        )
        for (path, host_for), findings in found.items()
    )
    ok = passes([*images, *configs], strict=standard.strict)
    return CheckReport(ok=ok, images=images, configs=tuple(configs), strict=standard.strict)


def _opened(
    paths: Iterable[Path], stack: ExitStack, architecture: Arch | None, waive: Mapping[str, str]
) -> dict[Path, Subject]:
    indexes, subjects = Indexes(), {}
    for path in paths:
        tree = stack.enter_context(open_image(path, digests=False, mountable=True))
        subjects[path] = _subject(path, tree, architecture, waive, indexes)
    return subjects


def _subject(
    path: Path,
    tree: Tree,
    architecture: Arch | None,
    waive: Mapping[str, str],
    indexes: Indexes,
) -> Subject:
    if verity := read_verity(path):
        check_foreign(verity)
        architecture = architecture or verity.architecture  # a node ignores another's partitions
    identity = identify(path, tree, indexes, architecture)
    image = identity.indexed
    if not image:  # else its digest has shown that it is whole
        read_through(tree)
    return Subject(
        name=identity.name,
        tree=tree,
        version=identity.version,
        architecture=identity.architecture,
        requires=image.requires if image else (),
        replaces=image.replaces if image else (),
        overrides=image.overrides if image else (),
        waive={**(image.waive if image else {}), **waive},
        found=subject_of(image, tree).found if image else (),
    )


def _image_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    candidates = (*path.glob("*.raw"), *path.glob("[!.]*/*.raw"))
    # A link to /dev/null is how a node turns an extension off.
    if found := sorted(file for file in candidates if not file.is_char_device()):
        return found
    raise InputError(
        "this folder holds no .raw file", place=path, remedy="name an image, or an output folder"
    )


def _project_images(workspace: Workspace, out: Path) -> Iterator[tuple[Path, Image]]:
    by_name = defaultdict(list)
    for wanted in workspace.wanted():
        if wanted.architectures:
            by_name[wanted.name].append(wanted)
    for name, entries in by_name.items():
        folder = Folder(str(out / name), workspace.cache.client)
        for image in require_usable(workspace, read_output_index(out, name), entries, folder):
            yield out / name / image.file, image
