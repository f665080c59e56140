"""Decides what findings come to: a failure, warnings or notes. A build with nothing to do loads no more."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from sysextctl.base.errors import BuildError
from sysextctl.base.progress import Progress
from sysextctl.builder.checks.findings import Finding, ImageReport
from sysextctl.hosts.host import HostFor
from sysextctl.hosts.profile import DEFAULT_HOST, load_profile

_MOST_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class Standard:
    """Says which hosts a node is judged against, and whether a doubt fails it."""

    hosts: Callable[[], Sequence[HostFor]] = lambda: [lambda arch: load_profile(DEFAULT_HOST, arch)]
    strict: bool = False
    fingerprint: str | None = DEFAULT_HOST
    """Changes when the hosts do. None if that cannot be told, as of a folder."""


def passes(reports: Iterable[ImageReport], *, strict: bool) -> bool:
    """Return whether no finding of these reports fails."""
    return not any(finding.fails(strict=strict) for report in reports for finding in report.findings)


def enforce(
    reports: Sequence[ImageReport],
    progress: Progress,
    *,
    strict: bool,
    blame: Callable[[ImageReport, Finding], object] = lambda report, finding: None,
) -> None:
    """Raise BuildError if a finding fails, at the place that `blame` gives; else report the lesser ones."""
    failed = [report for report in reports if not passes([report], strict=strict)]
    if failed:
        findings = [finding for report in failed for finding in report.findings]
        homes = sorted({"the recipe" if report.name else "`node:` in the project file" for report in failed})
        remedy = f"if it is sound all the same, add `waive: {{RULE: the reason}}` to {' or '.join(homes)}"
        if not any(finding.fails(strict=False) for finding in findings):
            remedy += "; without `strict`, none of this would fail"
        raise BuildError(
            "\n".join(_failures(failed, strict=strict)),
            place=blame(failed[0], failed[0].findings[0]),
            remedy=remedy,
        )
    tell(reports, progress)


def tell(reports: Sequence[ImageReport], progress: Progress) -> None:
    """Report each error and warning as a warning, and each path that was not checked as a note."""
    lines = {_line(report, finding): finding for report in reports for finding in report.findings}
    for line, finding in lines.items():
        if finding.severity in ("error", "warning"):
            progress.warn(f"{line}\n  hint: {finding.remedy}")
        elif finding.severity == "not-checked" and finding.path:  # the others would recur in every build
            progress.note(f"not checked: {line}")


def _line(report: ImageReport, finding: Finding) -> str:
    """Return a finding with its image's name, unless it says by itself what it is about."""
    return str(finding) if not report.name or finding.is_of_making else f"{report.file}: {finding}"


def _failures(failed: Sequence[ImageReport], *, strict: bool) -> Iterator[str]:
    shown, explained = set[Finding](), set[str]()
    for report in failed:
        new = [
            finding for finding in report.findings if finding.fails(strict=strict) and finding not in shown
        ]
        room = _MOST_SHOWN - len(shown)
        shown.update(new)
        if new and room > 0:
            yield f"{report.file} fails its checks" + (
                f" on {report.host}" if report.host != DEFAULT_HOST else ""
            )
        for finding in new[: max(room, 0)]:
            label = "" if finding.severity == "error" else f"{finding.severity.replace('-', ' ')}: "
            yield f"  {label}{finding}"
            if finding.remedy and finding.remedy not in explained:
                explained.add(finding.remedy)
                yield f"    why: {finding.reason}\n    fix: {finding.remedy}"
    if len(shown) > _MOST_SHOWN:
        yield f"  and {len(shown) - _MOST_SHOWN} more"
