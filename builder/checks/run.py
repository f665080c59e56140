"""Applies the rules, and then the waivers."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from sysextctl.base.errors import NOWHERE, InputError, Place, did_you_mean
from sysextctl.base.text import printable
from sysextctl.builder.checks import (
    accounts,
    boot_settings,
    commands,
    first_boot,
    layout,
    linkage,
    merging,
    metadata,
    packages,
    sets,
    systemd_checks,
)
from sysextctl.builder.checks.certainty import weighed
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.rules import RULES
from sysextctl.builder.checks.subject import Check, ImageSet, Node, Subject, file_of
from sysextctl.hosts.host import Host

_OF_IMAGES: tuple[Check, ...] = (
    metadata.check_metadata,
    layout.check_placement,
    layout.check_host_paths,
    layout.check_attributes,
    layout.check_links,
    boot_settings.check_boot_settings,
    packages.check_packages,
    sets.check_builtins,
)
_OF_BOTH: tuple[Check, ...] = (
    accounts.check_accounts,
    commands.check_commands,
    linkage.check_programs,
    linkage.check_scripts,
    first_boot.check_mounts,
    merging.check_blocked_modules,
    *systemd_checks.CHECKS,
)
_OF_CONFIGS: tuple[Check, ...] = (
    accounts.check_ignition_accounts,
    commands.check_named_commands,
    first_boot.check_existing_paths,
    first_boot.check_hidden_paths,
    merging.check_extensions,
)
_ORDER = ("error", "warning", "waived", "not-checked")
_ALONE = ImageSet()


def check_image(subject: Subject, host: Host, images: ImageSet = _ALONE) -> list[Finding]:
    """Return the faults of one image, or of the config. The rest of the node supplies what it may use."""
    node = Node(subject, host, images.related(subject), images)
    checks = (*(_OF_CONFIGS if subject.config else _OF_IMAGES), *_OF_BOTH)
    every = (found for check in checks for found in check(node))
    findings = [weighed(node, found) for found in every if not node.is_anothers(found.path)]
    findings += subject.found
    if subject.config:
        places = subject.config.places
        findings = [
            replace(found, place=found.place or places.get(file_of(found.path), "")) for found in findings
        ]
    return waived(findings, subject.waive)


def check_membership(
    subject: Subject, host: Host, others: Sequence[Subject], *, whole: bool
) -> list[Finding]:
    """Return the image's faults as one of a set. Only paths are read, never a file's content."""
    return waived(sets.check_set(Node(subject, host, others, _ALONE), whole), subject.waive)


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings without duplicates, the most severe first."""
    return sorted(dict.fromkeys(findings), key=lambda finding: _ORDER.index(finding.severity))


def require_known_rules(waive: Mapping[str, str], place: Place = NOWHERE) -> None:
    """Raise InputError if a waiver names no rule, or gives no reason."""
    for name, reason in waive.items():
        if name not in RULES:
            raise InputError(
                f"there is no rule '{name}' to waive", place=place.at(name), remedy=did_you_mean(name, RULES)
            )
        if not reason.strip():
            raise InputError(
                f"the waiver of '{name}' has no reason",
                place=place.at(name),
                remedy="say why it is safe to ignore the rule here",
            )


def waived(findings: Iterable[Finding], waive: Mapping[str, str]) -> list[Finding]:
    """Return the findings by severity, with those that could fail marked if their rule is waived."""
    return by_severity(
        replace(finding, severity="waived", waiver=printable(waive[finding.rule]))
        if finding.rule in waive and finding.fails(strict=True)
        else finding
        for finding in findings
    )
