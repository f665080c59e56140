"""Defines a rule, and what checks report."""

from dataclasses import dataclass
from typing import Literal

from sysextctl.base.arch import Arch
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

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.place, self.path, f"{self.message} [{self.rule}]")))


class ImageReport(Record, frozen=True, kw_only=True):
    """Holds the findings for one image on one host."""

    file: str
    name: str  # as it is installed
    architecture: Arch | None
    host: str
    findings: tuple[Finding, ...]


class CheckReport(Record, frozen=True, kw_only=True):
    """Holds the findings for all images that were checked."""

    ok: bool  # no finding is an error
    images: tuple[ImageReport, ...]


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

    def _finding(self, severity: Severity, path: str, message: str, remedy: str) -> Finding:
        return Finding(
            rule=self.id,
            severity=severity,
            path=printable(path),
            message=printable(message),
            reason=self.reason,
            remedy=remedy,
        )
