"""Runs the checks of every build, and writes the documents about each image."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from sysextctl.base.errors import BuildError
from sysextctl.base.progress import Progress
from sysextctl.builder.assemble.generated import generated_files
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.membership import check_members
from sysextctl.builder.checks.run import check_image, require_known_rules
from sysextctl.builder.checks.subject import Subject
from sysextctl.builder.plan.inputs import Inputs
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.deb import read_control
from sysextctl.contents import sbom
from sysextctl.contents.sbom_gaps import find_gaps
from sysextctl.hosts.profile import DEFAULT_HOST, load_profile
from sysextctl.image.tree import Entry, Tree
from sysextctl.image.unpack import open_image
from sysextctl.release.index import Image

_MOST_SHOWN = 20


def check_tree(plan: Plan, tree: Tree, progress: Progress) -> None:
    """Check one image's files against the default host.

    Raises BuildError, or InputError for a wrong `waive`.
    """
    require_known_rules(plan.recipe.waive, plan.recipe.place.at("waive"))
    generated = generated_files(plan)
    if all(entry.kind == "directory" or entry.path in generated for entry in tree.values()):
        remedy = "give the recipe `sources`, or a `files/` folder, and check each `when`"
        progress.warn(f"{plan.recipe.place}: {plan.file} installs nothing\n  hint: {remedy}")
    findings = check_image(_subject(plan, tree), load_profile(DEFAULT_HOST, plan.architecture))
    _report(plan, tree, findings, progress)


def check_set(images: Sequence[tuple[Plan, Path, Tree | None]], progress: Progress, *, whole: bool) -> None:
    """Raise BuildError if the images cannot be merged on one node.

    An up-to-date image comes without its tree. The set is `whole` if it is all of a project file.
    """
    with ExitStack() as stack:

        def listed(path: Path) -> Tree:
            return stack.enter_context(open_image(path, digests=False))

        subjects = [_subject(plan, tree or listed(path)) for plan, path, tree in images]
        findings = check_members(subjects, lambda arch: load_profile(DEFAULT_HOST, arch), whole=whole)
        for (plan, _, _), subject, found in zip(images, subjects, findings, strict=True):
            _report(plan, subject.tree, found, progress)


def documents(
    inputs: Inputs, tree: Tree, image: Image, caches: Sequence[Cache], progress: Progress
) -> dict[tuple[str, str], bytes]:
    """Return an image's attachments, by kind and file name, and warn of what they have to leave out.

    Each of the image's downloads is read from the first of `caches` that has it.
    """
    recipe, controls = inputs.plan.recipe, _control_files(inputs, caches)
    for gap in find_gaps(image.components, recipe.license, controls):
        progress.warn(f"{recipe.place.at(*gap.keys)}: {image.file}: {gap.cause}\n  hint: {gap.remedy}")
    document = sbom.encode_sbom(
        tree,
        image,
        summary=recipe.description,
        license=recipe.license,
        homepage=recipe.homepage,
        controls=controls,
    )
    return {(sbom.KIND, sbom.file_name(image)): document}


def _control_files(inputs: Inputs, caches: Sequence[Cache]) -> dict[str, str]:
    """Return the control file of each source that is a Debian package, by the source's name."""
    controls = {}
    for source in inputs.plan.sources:
        files = [cache.path_of(each.digest) for each in source.pinned.downloads for cache in caches]
        if isinstance(local := inputs.local.get(source.name), Entry) and local.content:
            files.append(local.content)
        file = next(filter(os.path.exists, files), None)
        if file and (control := read_control(file)) is not None:
            controls[source.name] = control
    return controls


def _subject(plan: Plan, tree: Tree) -> Subject:
    return Subject(
        name=plan.name,
        tree=tree,
        version=plan.version,
        architecture=plan.architecture,
        requires=plan.requires,
        replaces=plan.replaces,
        overrides=plan.recipe.overrides,
        waive=plan.recipe.waive,
    )


def _report(plan: Plan, tree: Tree, findings: Sequence[Finding], progress: Progress) -> None:
    if errors := [finding for finding in findings if finding.severity == "error"]:
        entry = tree.get(errors[0].path) or tree.get(errors[0].path.rpartition(":")[0])
        more = f"\n  and {len(errors) - _MOST_SHOWN} more" if len(errors) > _MOST_SHOWN else ""
        raise BuildError(
            f"{plan.file} fails its checks{''.join(_explained(errors[:_MOST_SHOWN]))}{more}",
            place=(entry and entry.origin) or plan.recipe.place,
            remedy="if the image is sound all the same, add `waive: {RULE: the reason}` to the recipe",
        )
    for finding in findings:
        if finding.severity == "warning":
            progress.warn(f"{plan.file}: {finding}\n  hint: {finding.remedy}")
        elif finding.severity == "not-checked" and finding.path:  # the others would recur in every build
            progress.note(f"not checked: {plan.file}: {finding}")


def _explained(errors: Iterable[Finding]) -> Iterable[str]:
    explained = set()
    for finding in errors:
        yield f"\n  {finding}"
        if finding.rule not in explained:
            explained.add(finding.rule)
            yield f"\n    why: {finding.reason}\n    fix: {finding.remedy}"
