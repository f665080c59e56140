"""Defines a rule, and what checks report."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from sysextctl.base.arch import Arch
from sysextctl.base.progress import Advance, Progress
from sysextctl.base.stored import Record
from sysextctl.base.text import printable

Severity = Literal["error", "warning", "not-checked", "waived"]


class Finding(Record, frozen=True, kw_only=True):
    """Reports one place where an image or a config breaks a rule, or could not be checked against it."""

    rule: str
    severity: Severity
    path: str  # on the node; empty if the finding is about an image as a whole
    message: str
    reason: str  # why the rule exists
    remedy: str
    waiver: str = ""  # why it was waived
    place: str = ""  # the snippet or the setting that a finding in a node's config comes from

    @property
    def is_of_making(self) -> bool:
        """Whether only the making of an image shows it. Its message then names the image or the recipe."""
        return self.rule in ("empty-image", "stray-file", "assembly", "sbom-gap")

    def fails(self, *, strict: bool) -> bool:
        """Return whether it is an error or, under `strict`, a warning or a path that was not checked."""
        doubtful = self.severity == "warning" or (self.severity == "not-checked" and bool(self.path))
        return self.severity == "error" or (strict and doubtful)

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.place, self.path, f"{self.message} [{self.rule}]")))


class ImageReport(Record, frozen=True, kw_only=True):
    """Holds the findings for one image, or for one node's config, on one host."""

    file: str  # for a config, which node it is for
    name: str  # as it is installed; empty for a config
    architecture: Arch | None
    host: str
    findings: tuple[Finding, ...]


class CheckReport(Record, frozen=True, kw_only=True):
    """Holds the findings for all images and configs that were checked."""

    ok: bool  # no finding fails
    images: tuple[ImageReport, ...]
    configs: tuple[ImageReport, ...] = ()
    strict: bool = False


@dataclass(frozen=True)
class Rule:
    """Names one kind of fault, and makes the findings for it."""

    id: str
    severity: Severity
    reason: str
    remedy: str

    def broken(self, path: str, message: str) -> Finding:
        """Return a finding with the rule's own severity."""
        return self._finding(self.severity, path, message, self.remedy)

    def warning(self, path: str, message: str) -> Finding:
        """Return a warning, for a mild case of a rule that is otherwise an error."""
        return self._finding("warning", path, message, self.remedy)

    def error(self, path: str, message: str) -> Finding:
        """Return an error, for a certain case of a rule that is otherwise a warning."""
        return self._finding("error", path, message, self.remedy)

    def unchecked(self, path: str, message: str) -> Finding:
        """Return a finding that says why the rule could not be checked."""
        return self._finding("not-checked", path, message, "")

    def of_warning(self, text: str) -> Finding:
        """Return a finding for a text that was meant for `Progress.warn`, with the hint that it ends in."""
        message, _, hint = text.partition("\n  hint: ")
        return self._finding(self.severity, "", message, printable(hint) or self.remedy)

    def _finding(self, severity: Severity, path: str, message: str, remedy: str) -> Finding:
        return Finding(
            rule=self.id,
            severity=severity,
            path=printable(path),
            message=printable(message),
            reason=self.reason,
            remedy=remedy,
        )


class Collector(Progress):
    """Keeps the warnings that it receives, so that they can count as findings, and passes notes on."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.warnings: list[str] = []

    def note(self, message: str) -> None:
        """Pass the note on."""
        self._progress.note(message)

    def warn(self, message: str) -> None:
        """Keep the warning."""
        self.warnings.append(message)

    def task(self, label: str) -> AbstractContextManager[Advance]:  # type: ignore[override]
        """Pass the task on."""
        return self._progress.task(label)
