"""Holds what a boot test found, and writes it as JUnit XML."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import msgspec

from sysextctl.base.arch import Arch

Status = Literal["passed", "failed", "skipped"]

_NOT_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """Says how one check of the node ended."""

    stage: str  # `first boot`, `after reboot`, `update` or `after update`
    name: str
    status: Status
    seconds: float
    detail: str = ""  # why it failed or was skipped


class BootReport(msgspec.Struct, frozen=True, kw_only=True):
    """Says how the test of one guest ended."""

    guest: str  # as it names itself
    origin: str  # the channel and version, or the image's path
    architecture: Arch
    accelerator: str | None  # kvm or tcg; None if it did not boot
    passed: bool
    outcomes: tuple[Outcome, ...]
    logs: Path | None = None  # the folder with the console and the journal, which only a failure leaves
    pool: str | None = None


def junit_xml(reports: Sequence[BootReport]) -> bytes:
    """Return the reports as a JUnit XML document, with one suite for each guest."""

    def add(parent: Element, tag: str, **attributes: object) -> Element:
        return SubElement(parent, tag, {key: _legal(str(value)) for key, value in attributes.items()})

    root = Element("testsuites", name="sysextctl test")
    for report in reports:
        statuses = [outcome.status for outcome in report.outcomes]
        node = [report.pool, report.architecture] if report.pool else [report.architecture]
        suite = add(
            root,
            "testsuite",
            name=", ".join([report.guest, *node]),
            tests=len(statuses),
            failures=statuses.count("failed"),
            errors=0,
            skipped=statuses.count("skipped"),
            time=f"{sum(outcome.seconds for outcome in report.outcomes):.3f}",
        )
        properties = add(suite, "properties")
        for name in ("guest", "origin", "architecture", "accelerator"):
            add(properties, "property", name=name, value=getattr(report, name) or "")
        for outcome in report.outcomes:
            group = ".".join([*node, outcome.stage])
            case = add(suite, "testcase", classname=group, name=outcome.name, time=f"{outcome.seconds:.3f}")
            if outcome.status != "passed":
                tag = "failure" if outcome.status == "failed" else "skipped"
                add(case, tag, message=outcome.detail.partition("\n")[0]).text = _legal(outcome.detail)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _legal(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
