"""Builds plans into an output folder: all of them, or none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sysextctl.base.files import scratch_folder
from sysextctl.base.progress import SILENT, Progress
from sysextctl.base.tasks import outside_workers, parallel
from sysextctl.builder.checks.findings import Finding, ImageReport
from sysextctl.builder.checks.judged import Member, Together, Verdicts, with_recipe_folder
from sysextctl.builder.checks.verdict import Standard, enforce, passes
from sysextctl.builder.pack.packer import Packer
from sysextctl.builder.plan.inputs import Inputs, gather
from sysextctl.builder.plan.local_files import warn_of_mistakes
from sysextctl.builder.plan.model import Plan
from sysextctl.builder.recipe.catalog import folder_of
from sysextctl.builder.sources.cache import Cache
from sysextctl.image.tree import Entry, Tree
from sysextctl.release.index import Image
from sysextctl.release.output import commit, read_output_index
from sysextctl.signing.keys import VerityKey
from sysextctl.signing.openpgp import Signer

if TYPE_CHECKING:
    from sysextctl.builder.maker import Maker

_IMAGES_AT_ONCE = 4


@dataclass(frozen=True)
class BuiltImage:
    """Names an image in the output folder, and says whether this build made it."""

    image: Image
    path: Path
    rebuilt: bool
    """False if the output folder already held it."""


@dataclass(frozen=True)
class _Outcome:
    plan: Plan
    image: Image
    folder: Path  # where the image and its attachments lie now
    tree: Tree | None = None  # only of a new image


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """Holds the output folder and the settings that all images of one build share."""

    out: Path
    cache: Cache
    packer: Packer
    url: str | None = None
    format: str = "squashfs"
    signer: Signer | None = None
    verity_key: VerityKey | None = None
    progress: Progress = SILENT
    standard: Standard = field(default_factory=Standard)

    def build(
        self,
        plans: Sequence[Plan],
        before_commit: Callable[[], None] = lambda: None,
        nodes: Sequence[Together] = (),
    ) -> list[BuiltImage]:
        """Make each image that the output folder lacks, judge them all, and return them.

        `nodes` says which of them meet; by default all do. `before_commit` runs just before the folder
        changes. Raises a SysextError or an OSError, and the folder then stays as it was.
        """
        # Gathering comes first, so that a missing local file is named before any download.
        inputs = parallel(gather, plans, _IMAGES_AT_ONCE)
        warn_of_mistakes(inputs, SILENT)  # for its errors; an image keeps its warnings
        indexes = {name: read_output_index(self.out, name) for name in {plan.name for plan in plans}}
        present = {image.file: image for index in indexes.values() for image in index.images}
        keys = [each.key(self.packer.version, self.packer.compression, self.format) for each in inputs]
        jobs = list(zip(inputs, keys, strict=True))
        kept = parallel(lambda job: self._up_to_date(job[0].plan, job[1], present), jobs, _IMAGES_AT_ONCE)
        # Images that are each up to date may still be meeting for the first time.
        nodes = nodes or [Together(files=tuple(plan.file for plan in plans))]
        verdicts = self._verdicts(keys, nodes)
        with scratch_folder(self.out) as scratch:
            outcomes = [outcome for outcome in kept if outcome and not self._needs_signature(outcome.image)]
            reports = verdicts.recall() if self.standard.fingerprint and len(outcomes) == len(jobs) else None
            if reports is None or not passes(reports, strict=self.standard.strict):
                maker = self._maker(scratch)
                outcomes = self._make(maker, jobs, kept)
                reports = _doubtful(maker, outcomes, nodes)
                verdicts.remember(reports)
            self._enforce(reports, outcomes)
            before_commit()
            self._commit(outcomes, scratch)
        return [BuiltImage(o.image, self._path(o.image), rebuilt=o.tree is not None) for o in outcomes]

    def _verdicts(self, keys: Sequence[str], nodes: Sequence[Together]) -> Verdicts:
        meetings = [(sorted(node.files), node.whole, node.others_state) for node in nodes]
        return Verdicts(self.cache.folder, f"{sorted(keys)} {meetings} {self.standard.fingerprint}")

    def _commit(self, outcomes: Sequence[_Outcome], scratch: Path) -> None:
        changed = [outcome for outcome in outcomes if outcome.folder.is_relative_to(scratch)]
        staged = {file: outcome.folder / file for outcome in changed for file in outcome.image.digests()}
        commit(self.out, [o.image for o in outcomes], staged, scratch, self.url, self.signer, self.progress)
        for outcome in changed:
            self.cache.remember_intact(self._path(outcome.image), outcome.image.sha256)

    def _up_to_date(self, plan: Plan, key: str, present: Mapping[str, Image]) -> _Outcome | None:
        """Return the image that the output folder holds, if it has this build key and is intact."""
        image = present.get(plan.file)
        if image and image.build_key == key and self._is_intact(image):
            return _Outcome(plan, image, self.out / plan.name)
        return None

    def _make(
        self, maker: "Maker", jobs: Sequence[tuple[Inputs, str]], kept: Sequence[_Outcome | None]
    ) -> list[_Outcome]:
        """Make each image that is not kept, and sign each that needs it."""

        def finish(job: tuple[Inputs, str], outcome: _Outcome | None) -> _Outcome:
            inputs, key = job
            outcome = outcome or _Outcome(inputs.plan, *maker.make(inputs, key))
            if not (self.verity_key and self._needs_signature(outcome.image)):
                return outcome
            image, folder = maker.sign(outcome.image, outcome.folder, self.verity_key)
            return _Outcome(outcome.plan, image, folder, outcome.tree)

        return parallel(lambda pair: finish(*pair), zip(jobs, kept, strict=True), _IMAGES_AT_ONCE)

    def _enforce(self, reports: Sequence[ImageReport], outcomes: Sequence[_Outcome]) -> None:
        """Report the findings, or raise BuildError at the line of the recipe that brought the first fault."""
        by_file = {outcome.image.file: outcome for outcome in outcomes}

        def blame(report: ImageReport, finding: Finding) -> object:
            tree: Mapping[str, Entry] = by_file[report.file].tree or {}
            entry = tree.get(finding.path) or tree.get(finding.path.rpartition(":")[0])
            return (entry and entry.origin) or by_file[report.file].plan.recipe.place

        located = [with_recipe_folder(each, folder_of(by_file[each.file].plan.recipe)) for each in reports]
        enforce(located, self.progress, strict=self.standard.strict, blame=blame)

    @outside_workers
    def _maker(self, scratch: Path) -> "Maker":
        """Load all that makes and checks images, which would slow a build that has nothing to do."""
        from sysextctl.builder.maker import Maker

        return Maker(
            scratch=scratch,
            cache=self.cache,
            packer=self.packer,
            format=self.format,
            hosts=self.standard.hosts(),
            progress=self.progress,
        )

    def _needs_signature(self, image: Image) -> bool:
        return self.verity_key is not None and image.awaits_signature

    def _path(self, image: Image) -> Path:
        return self.out / image.name / image.file

    def _is_intact(self, image: Image) -> bool:
        folder = self.out / image.name
        return all(self.cache.is_intact(folder / file, sha256) for file, sha256 in image.digests().items())


def _doubtful(maker: "Maker", outcomes: Sequence[_Outcome], nodes: Sequence[Together]) -> list[ImageReport]:
    """Judge the images, and return the reports that have something to say."""
    members = [Member(each.image, each.folder / each.image.file, each.tree) for each in outcomes]
    return [report for report in maker.judge(members, nodes) if not passes([report], strict=True)]
