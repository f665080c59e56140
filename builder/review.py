"""Judges the images of a build, and writes the documents about each."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from sysextctl.base.progress import SILENT, Progress
from sysextctl.base.text import printable
from sysextctl.builder.assemble.generated import generated_files
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Collector, Finding, ImageReport
from sysextctl.builder.checks.judged import RECIPE_FOLDER, Member, Together
from sysextctl.builder.checks.membership import check_members
from sysextctl.builder.checks.run import by_severity, check_image
from sysextctl.builder.checks.subject import ImageSet, Subject
from sysextctl.builder.lock import component_name
from sysextctl.builder.plan.inputs import Inputs
from sysextctl.builder.plan.local_files import warn_of_mistakes
from sysextctl.builder.recipe.catalog import folder_of
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.deb import read_control
from sysextctl.contents import sbom
from sysextctl.contents.sbom_gaps import find_gaps
from sysextctl.hosts.host import HostFor
from sysextctl.image.tree import Entry, Tree
from sysextctl.image.unpack import open_image
from sysextctl.release.index import Image


def judge_images(
    members: Sequence[Member], nodes: Iterable[Together], hosts: Sequence[HostFor]
) -> list[ImageReport]:
    """Return a report for each image on each host, with what is found on every node that has the image.

    Raises InputError or VerificationError for an image that cannot be read, and what a host raises.
    """
    found: dict[tuple[str, HostFor], list[Finding]] = {}
    with ExitStack() as stack:
        subjects: dict[str, Subject] = {}

        def opened(member: Member) -> Subject:
            if member.image.file not in subjects:
                tree = member.tree or stack.enter_context(open_image(member.path, digests=False))
                subjects[member.image.file] = subject_of(member.image, tree)
            return subjects[member.image.file]

        by_file = {member.image.file: member for member in members}
        for node in nodes:
            present = [opened(member) for member in (*(by_file[file] for file in node.files), *node.others())]
            images = ImageSet(present)
            for host_for in hosts:
                as_members = check_members(present, host_for, whole=node.whole)
                for file, subject, as_member in zip(node.files, present, as_members, strict=False):
                    own = check_image(subject, host_for(subject.architecture), images)
                    found.setdefault((file, host_for), []).extend([*own, *as_member])
    return [
        ImageReport(
            file=file,
            name=subjects[file].name,
            architecture=subjects[file].architecture,
            host=host_for(subjects[file].architecture).name,
            findings=tuple(by_severity(findings)),
        )
        for (file, host_for), findings in found.items()
    ]


def subject_of(image: Image, tree: Tree) -> Subject:
    """Return an image of an index as the rules see it, with the warnings of its making."""
    kept = (image.warnings or {}).items()
    return Subject(
        name=image.name,
        tree=tree,
        version=image.version,
        architecture=image.architecture,
        requires=image.requires,
        replaces=image.replaces,
        overrides=image.overrides,
        waive=image.waive,
        found=[
            rules.RULES.get(rule, rules.ASSEMBLY).of_warning(text) for rule, texts in kept for text in texts
        ],
    )


def warnings_of_making(
    inputs: Inputs, tree: Tree, *, assembly: Sequence[str], sbom_gaps: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """Return, by rule, the warnings that an index keeps of an image. They name no folder of this machine."""
    plan, strays = inputs.plan, Collector(SILENT)
    warn_of_mistakes([inputs], strays)
    generated = generated_files(plan)
    is_empty = all(entry.kind == "directory" or entry.path in generated for entry in tree.values())
    by_rule = {
        rules.EMPTY_IMAGE: [f"{plan.recipe.place}: {plan.file} installs nothing"] if is_empty else [],
        rules.STRAY_FILE: strays.warnings,
        rules.ASSEMBLY: assembly,
        rules.SBOM_GAP: sbom_gaps,
    }
    folder = f"{folder_of(plan.recipe)}/"
    return {
        rule.id: tuple(_storable(text.replace(folder, RECIPE_FOLDER)) for text in texts)
        for rule, texts in by_rule.items()
        if texts
    }


def contents_of(inputs: Inputs, tree: Tree, caches: Sequence[Cache], progress: Progress) -> sbom.Contents:
    """Return what an image's SBOM lists, and warn of what it has to leave out.

    Each of the image's downloads is read from the first of `caches` that has it.
    """
    recipe, components, controls = inputs.plan.recipe, inputs.components(), _control_files(inputs, caches)
    for gap in find_gaps(components, recipe.license, controls):
        progress.warn(f"{recipe.place.at(*gap.keys)}: {inputs.plan.file}: {gap.cause}\n  hint: {gap.remedy}")
    return sbom.list_contents(tree, components, controls)


def documents(inputs: Inputs, image: Image, contents: sbom.Contents) -> dict[tuple[str, str], bytes]:
    """Return an image's attachments, by kind and file name."""
    recipe = inputs.plan.recipe
    document = sbom.encode_sbom(
        image, contents, summary=recipe.description, license=recipe.license, homepage=recipe.homepage
    )
    return {(sbom.KIND, sbom.file_name(image)): document}


def _control_files(inputs: Inputs, caches: Sequence[Cache]) -> dict[str, str]:
    """Return the control file of each component that is a Debian package, by its name."""
    controls = {}
    for source in inputs.plan.sources:
        places = {
            component_name(source.name, each.package): [cache.path_of(each.digest) for cache in caches]
            for each in source.pinned.downloads
        }
        if isinstance(local := inputs.local.get(source.name), Entry) and local.content:
            places[source.name] = [local.content]
        for name, files in places.items():
            file = next(filter(os.path.exists, files), None)
            if file and (control := read_control(file)) is not None:
                controls[name] = control
    return controls


def _storable(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
