"""Finds the values that the transpiler, which Cluster API runs for each machine, refuses or misreads.

It reads two texts: a team's additionalConfig, and a config into which Cluster API pastes the spec's values
without quotes. Admission looks at neither.
"""

import re
from collections.abc import Iterator
from typing import Annotated, Any, get_args, get_origin

from sysextctl.base.errors import InputError
from sysextctl.base.yamlfile import Node, parse_yaml
from sysextctl.cluster.findings import Finding
from sysextctl.cluster.splice import child, is_open, items_at, text_at
from sysextctl.node import rules
from sysextctl.node.encoding import parse_mode
from sysextctl.node.model import Dropin, File, NodeConfig, Part, Resource, Unit, field_types
from sysextctl.node.readers.clc import Document

NO_DATA = "so the machine gets no bootstrap data"

_BOOLEAN = re.compile("y|yes|true|on|n|no|false|off", re.IGNORECASE)  # as in YAML 1.1
_NUMBER = re.compile(r"[-+]?(0o?[0-7_]+|0x[0-9a-fA-F_]+|0b[01_]+|[0-9][0-9_]*)")
_USER_KEYS = ("name", "gecos", "homeDir", "shell", "passwd", "primaryGroup")


def check_additional_config(config: Node | None) -> Iterator[Finding]:
    """Yield each value of a wrong type, and each name, URL or mode that does not do what it says."""
    yield from _check_types(config, Document, "additionalConfig")
    for key in ("files", "directories"):
        for entry in items_at(config, "storage", key):
            if (mode := child(entry, "mode")) and _NUMBER.fullmatch(text_at(mode)):
                yield from check_mode(mode)
    for file in items_at(config, "storage", "files"):
        if local := child(file, "contents", "local"):
            cause = f"Cluster API has no folder to read a `local` file from, {NO_DATA}"
            yield Finding(local.place, cause, "write it `inline`, or list this under node.snippets")
        url = child(file, "contents", "remote", "url")
        if text_at(url) and not text_at(url).startswith(("oem:", "data:")):
            yield from _check_part(url, File(path="/a", contents=Resource(source=text_at(url))))
    for unit in items_at(config, "systemd", "units"):
        yield from _check_part(child(unit, "name"), Unit(name=text_at(unit, "name")))
        for dropin in items_at(unit, "dropins"):
            holder = Unit(name="a.service", dropins=(Dropin(name=text_at(dropin, "name")),))
            yield from _check_part(child(dropin, "name"), holder)


def check_mode(mode: Node) -> Iterator[Finding]:
    """Yield a fault for a mode that is none, and a warning for one that is read as another."""
    text = text_at(mode)
    if is_open(text):
        return
    try:
        parse_mode(text)
    except InputError as error:
        yield Finding(mode.place, error.cause, error.remedy, is_certain=not re.fullmatch("[0-9]{1,4}", text))
    else:
        if text[0] != "0" and int(text) > 0o7777:
            yield Finding(mode.place, f"{text} is too large for a mode, {NO_DATA}", "write it like 0644")


def check_pasted(spec: Node | None) -> Iterator[Finding]:
    """Yield each value of a KubeadmConfigSpec that does not survive being pasted into YAML."""
    values = [child(file, "path") for file in items_at(spec, "files")]
    for user in items_at(spec, "users"):
        values += [*(child(user, key) for key in _USER_KEYS), *items_at(user, "sshAuthorizedKeys")]
    for value in filter(None, values):
        text = text_at(value).strip()
        if text and not is_open(text) and (read := _read_back(text)) != text:
            effect = f"cannot read it, {NO_DATA}" if read is None else "reads only a part of it"
            cause = f"Cluster API pastes this into YAML without quotes, and then {effect}"
            remedy = "move the entry into additionalConfig, or write it on one line without YAML's signs"
            yield Finding(value.place, cause, remedy, is_certain=read is None)
    for file in items_at(spec, "files"):
        yield from _check_indentation(child(file, "content"))


def _read_back(text: str) -> str | None:
    """Return what YAML makes of a text without quotes, or None if that is no text."""
    if "\n" in text:
        return None
    try:
        value = child(parse_yaml(f"- {text}\n", ""), 0)
    except InputError:
        return None
    return text_at(value) if value is None or isinstance(value.value, str) else None


def _check_indentation(content: Node | None) -> Iterator[Finding]:
    """Yield a finding if a file begins indented: the block that it is pasted into takes that for its own."""
    text = text_at(content)
    start = re.match(r"\n*([ \t]+)", text)
    if content and start and text.strip():
        lines = [line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")]
        margin = " " * (len(start[1]) - len(start[1].lstrip(" ")))
        is_fatal = not margin or not all(line.startswith(margin) for line in lines)
        effect = f"cannot read it, {NO_DATA}" if is_fatal else "drops that indentation from every line"
        cause = f"this file begins with an indented line, and with Ignition, Cluster API {effect}"
        yield Finding(content.place, cause, "give it in base64, with `encoding: base64`", is_fatal)


def _check_part(value: Node | None, part: File | Unit) -> Iterator[Finding]:
    """Yield what Ignition's rules say of a value, which `part` holds."""
    if value and not is_open(text_at(value)):
        for fault in rules.faults(NodeConfig.of([part])):
            yield Finding(value.place, fault.cause, "")


def _check_types(node: Node | None, kind: Any, key: str) -> Iterator[Finding]:
    if node is None or node.is_null:
        return
    while get_args(kind) and get_origin(kind) is not tuple:  # an optional value, or one with a parser
        is_text = get_origin(kind) is Annotated and key != "mode"  # such as a size, with its unit
        kind = str if is_text else get_args(kind)[0]
    if isinstance(node.value, list) and get_origin(kind) is tuple:
        for item in node.value:
            yield from _check_types(item, get_args(kind)[0], key)
    elif isinstance(node.value, dict) and isinstance(kind, type) and issubclass(kind, Part):
        types = field_types(kind)
        for name, value in node.value.items():
            if name in types and name != "hash":  # pitfalls.py has a better message for that
                yield from _check_types(value, types[name], name)
    elif wanted := _lacking(node, kind):
        cause = f"the transpiler needs {wanted} for '{key}', {NO_DATA}"
        is_quoted = kind in (bool, int) and isinstance(node.value, str) and not node.plain
        yield Finding(node.place, cause, "remove the quotes" if is_quoted else "")


def _lacking(node: Node, kind: Any) -> str:
    """Return what a value should be, or "" if it is or may become that. It is not a sound list or mapping."""
    text = text_at(node)
    if node.plain and is_open(text):
        return ""
    if kind is str:
        return "" if isinstance(node.value, str) else "text"
    if kind is bool:
        return "" if node.plain and _BOOLEAN.fullmatch(text) else "true or false"
    if kind is int:
        return "" if node.plain and _NUMBER.fullmatch(text) else "a number"
    return "a list" if get_origin(kind) is tuple else "a mapping"
