"""Folds the configs of several versions and architectures into one Go template, as ClusterClass patches take.

The configs come from the node model, one for each case. What they share is written once. The template
gives back exactly those configs, and knows no others.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_letters, digits

from sysextctl.base.arch import Arch
from sysextctl.base.yaml_writer import indented
from sysextctl.cluster.sizes import PATCH_TEMPLATE
from sysextctl.cluster.splice import COMPUTED

_HOLES = {"\0": "$version", "\1": "$arch"}  # no YAML text has these characters


@dataclass(frozen=True)
class Case:
    """Names one Kubernetes version on one architecture."""

    version: str  # as Cluster API spells it, with its v
    arch: Arch

    def __str__(self) -> str:
        return f"{self.version}/{self.arch}"

    def value_of(self, variable: str) -> str:
        """Return what the template's $version, $arch or $case holds in this case."""
        return {"$version": self.version, "$arch": self.arch.value, "$case": str(self)}[variable]


@dataclass(frozen=True)
class Inputs:
    """Holds the Go expressions that give a machine's version and architecture."""

    version: str
    arch: str
    pool: str | None = None
    """The pool that the template is for, which its failure names."""


def guard(cases: Iterable[Case], inputs: Inputs) -> str:
    """Return template code that sets $version, $arch and $case, and fails the patch for an unknown case."""
    known = " ".join(_string(str(case)) for case in cases)
    advice = "this class knows %s. Build that"
    if inputs.pool:
        advice = f"the pool {inputs.pool} has %s. Set the variables to agree, or give it that"
    return (
        f"{{{{- $version := {inputs.version} | toString }}}}\n"
        f"{{{{- $arch := {inputs.arch} | toString }}}}\n"
        '{{- $case := printf "%s/%s" $version $arch }}\n'
        f"{{{{- $known := list {known} }}}}\n"
        "{{- if not (has $case $known) }}\n"
        f'{{{{- fail (printf "no system extensions for Kubernetes %s on %s; {advice} '
        'version and run sysextctl render clusterclass again" $version $arch (join ", " $known)) }}\n'
        "{{- end }}\n"
    )


def selects(case: Case, inputs: Inputs, condition: str = "") -> str:
    """Return a patch's enabledIf that is true in this case alone, and only where `condition` is."""
    test = f'eq (printf "%v/%v" {inputs.version} ({inputs.arch})) {_string(str(case))}'
    return f"{{{{ if {test} }}}}{condition.strip()}{{{{ end }}}}" if condition else f"{{{{ {test} }}}}"


def fold(configs: Mapping[Case, str], inputs: Inputs) -> str | None:
    """Return a template whose output, read as YAML, is each case's config, or None if their shapes differ."""
    rows = {case: text.removesuffix("\n").split("\n") for case, text in configs.items()}
    if len({len(lines) for lines in rows.values()}) > 1:
        return None
    columns = list(zip(*rows.values(), strict=True))
    if any(len(set(lines)) > 1 and COMPUTED in "".join(lines) for lines in columns):
        return None  # a table's strings cannot hold a class's own actions
    body = [_line(dict(zip(rows, lines, strict=True))) for lines in columns]
    for width in (2, 1):  # the narrower margin saves a character a line, when the limit is near
        block = "".join(f"{line}\n" for line in indented(body, width))
        template = f"{guard(configs, inputs)}|{width}\n{block}"
        if len(template) <= PATCH_TEMPLATE:
            break
    return template


def single(config: str) -> str:
    """Return a template whose output, read as YAML, is this one config."""
    return "|1\n" + "".join(f"{_text(line)}\n" for line in indented(config.removesuffix("\n").split("\n"), 1))


def _line(lines: Mapping[Case, str]) -> str:
    """Return one line of the template: the start and end that all cases share, and a table for the rest."""
    if len(set(lines.values())) == 1:
        return _text(next(iter(lines.values())))
    patterns = {case: _with_holes(line, case) for case, line in lines.items()}
    if len(set(patterns.values())) == 1:
        return _text(next(iter(patterns.values())))
    start = _shared_start(patterns.values()).rstrip(ascii_letters + digits)
    rests = {case: pattern[len(start) :] for case, pattern in patterns.items()}
    end = _shared_start(rest[::-1] for rest in rests.values())[::-1].lstrip(ascii_letters + digits)
    middles = {case: _filled(rest.removesuffix(end), case) for case, rest in rests.items()}
    return _text(start) + _lookup(middles) + _text(end)


def _shared_start(texts: Iterable[str]) -> str:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in columns)


def _with_holes(line: str, case: Case) -> str:
    for hole, variable in _HOLES.items():
        line = line.replace(case.value_of(variable), hole)
    return line


def _filled(pattern: str, case: Case) -> str:
    return pattern.translate({ord(hole): case.value_of(variable) for hole, variable in _HOLES.items()})


def _lookup(texts: Mapping[Case, str]) -> str:
    """Return a lookup in a table with the fewest keys that decide the text. An absent key gives ""."""
    for name in ("$arch", "$version", "$case"):
        table = {case.value_of(name): text for case, text in texts.items()}
        if all(table[case.value_of(name)] == text for case, text in texts.items()):
            break
    entries = [f"{_string(key)} {_string(text)}" for key, text in table.items() if text]
    gap = "\n    " if sum(map(len, entries)) > 60 else " "
    return f"{{{{ get (dict{gap}{gap.join(entries)}) {name} }}}}"


def _text(pattern: str) -> str:
    """Return a pattern as template text.

    A `{` or `$` before an action is escaped, lest it join the braces.
    """
    escaped = re.sub(r"\{\{+|[${]+(?=[\0\1]|\Z)", lambda found: f'{{{{ "{found[0]}" }}}}', pattern)
    return escaped.translate({ord(hole): f"{{{{ {variable} }}}}" for hole, variable in _HOLES.items()})


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
