"""Adds a node's Container Linux Config to the additionalConfig that a bootstrap object already has."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sysextctl.base.errors import InputError, Place
from sysextctl.base.yamlfile import Node
from sysextctl.cluster import bakery, pitfalls
from sysextctl.cluster.actions import restored
from sysextctl.cluster.findings import Finding, Findings
from sysextctl.cluster.splice import Editor, Steps, child, items_at, read_documents, text_at, without_ours
from sysextctl.cluster.template import Bootstrap

_KUBEADM = "kubeadm.service"
_AFTER_CONTAINERD = {
    "name": "50-sysextctl-containerd.conf",
    "contents": "[Unit]\nWants=containerd.service\nAfter=containerd.service\n",
}
_NAMED_LISTS = ("units", "users", "groups")  # an entry of the same name is joined, not repeated
_OUR_LISTS: tuple[Steps, ...] = (
    ("ignition", "config", "append"),
    ("ignition", "security", "tls", "certificate_authorities"),
    *(("passwd", key) for key in ("users", "groups")),
    *(("storage", key) for key in ("disks", "raid", "filesystems", "directories", "files", "links")),
    ("systemd", "units"),
)


@dataclass(frozen=True)
class Merged:
    """Holds a new additionalConfig, and what to tell the user about it."""

    text: str
    notes: tuple[str, ...]


def merge_config(
    bootstrap: Bootstrap,
    ours: Mapping[str, Any],
    extensions: Collection[str],
    findings: Findings,
    edited: dict[str, str],
) -> Merged:
    """Return the new additionalConfig, in which ours replaces an earlier render's and the bakery's.

    What would not boot is added to `findings`. `edited` remembers what `ours` made of each config, since many
    groups have the same. Raises InputError if the present config cannot be edited.
    """
    start = bootstrap.config_start
    numbered = without_ours(bootstrap.config, start.file, first_line=start.line, keep_lines=True)
    theirs = _read(numbered, start.file, start.line)
    editor = Editor(without_ours(bootstrap.config, start.file), Place(start.file, start.line))

    replaced = bakery.superseded(theirs, extensions, ours)
    for entry in sorted(replaced, key=lambda entry: entry.steps, reverse=True):
        _remove(editor, theirs, entry.steps)
    _refuse_other_formats(theirs)
    ours = _ordered_after_containerd(ours, theirs)
    findings.add(pitfalls.check_config(bootstrap, theirs, ours))
    for file in filter(bakery.is_unverified, items_at(theirs, "storage", "files")):
        cause = f"{bakery.path_of(file)} is downloaded without a hash"
        remedy = "list its extension in the project file, or give it a sha512"
        findings.add([Finding(file.place, cause, remedy, is_certain=False)])

    if bootstrap.config not in edited:
        _add(editor, (0,), theirs, ours)
        if replaced or _leaves_empty(theirs, ours):
            _prune(editor)
        edited[bootstrap.config] = editor.text
    replaced.sort(key=lambda entry: entry.place.line)
    return Merged(
        edited[bootstrap.config], tuple(f"{e.place}: replaced {restored(e.what)}" for e in replaced)
    )


def _ordered_after_containerd(ours: Mapping[str, Any], theirs: Node | None) -> Mapping[str, Any]:
    """Return our config with a drop-in that makes kubeadm wait for containerd, unless one does already.

    Cluster API's unit runs once and waits only for the network, so a node that loses the race never joins.
    """
    units = list(ours.get("systemd", {}).get("units", ()))
    position = next((n for n, unit in enumerate(units) if unit["name"] == _KUBEADM), len(units))
    own: dict[str, Any] = units[position] if position < len(units) else {"name": _KUBEADM}
    texts = [dropin.get("contents", "") for dropin in own.get("dropins", ())]
    for unit in items_at(theirs, "systemd", "units"):
        if text_at(unit, "name") == _KUBEADM:
            texts += [text_at(dropin, "contents") for dropin in items_at(unit, "dropins")]
    sections = re.findall(r"(?ms)^\[Unit\]$(.*?)(?=^\[|\Z)", "\n[]\n".join(texts))
    keys = re.findall(r"(?m)^ *(\w+) *=(?:.* )?containerd\.service(?: |$)", "\n".join(sections))
    if "After" in keys and {"Wants", "Requires", "BindsTo"} & set(keys):
        return ours
    units[position : position + 1] = [own | {"dropins": [*own.get("dropins", ()), _AFTER_CONTAINERD]}]
    return {**ours, "systemd": {"units": units}}


def _read(text: str, name: str, first_line: int = 1) -> Node | None:
    documents = read_documents(text, name, first_line)
    if documents and (len(documents) > 1 or not isinstance(documents[0].value, dict)):
        remedy = "write a Container Linux Config there, with keys such as `storage:` and `systemd:`"
        raise InputError("additionalConfig is not one YAML mapping", place=documents[-1].place, remedy=remedy)
    return documents[0] if documents else None


def _refuse_other_formats(config: Node | None) -> None:
    if version := child(config, "ignition", "version"):
        raise InputError(
            "this is an Ignition config, and Cluster API reads additionalConfig as a Container Linux Config",
            place=version.place,
            remedy="write it as one, without `version`, or list it under node.snippets",
        )
    sources = (child(file, "contents", "source") for file in items_at(config, "storage", "files"))
    for key in (child(config, "variant"), *sources):
        if key:
            raise InputError(
                "this is Butane, which Cluster API does not read: the node would get empty files",
                place=key.place,
                remedy="write `contents.remote.url` and no `variant`, or list it under node.snippets",
            )


def _remove(editor: Editor, config: Node | None, steps: Steps) -> None:
    """Remove an entry from the text and from the tree, whose places stay those of the user's file."""
    parent: Any = child(config, *steps[:-1])
    editor.remove((0, *steps))
    del parent.value[steps[-1]]
    if steps[:2] == ("systemd", "units") and len(steps) > 3:
        unit: Any = child(config, *steps[:3])
        if not any(value.value for key, value in unit.value.items() if key != "name"):
            _remove(editor, config, steps[:3])


def _add(editor: Editor, steps: Steps, theirs: Node | None, ours: Mapping[str, Any]) -> None:
    """Add our entries between markers. The lists that hold them stay outside, for the user to add to."""
    values = {}
    for key, value in ours.items():
        there = child(theirs, key)
        if isinstance(value, Mapping):
            _add(editor, (*steps, key), there, value)
        elif isinstance(value, list):
            _add_items(editor, (*steps, key), items_at(theirs, key), value)
        elif there is None:
            values[key] = value
        elif text_at(there) != (str(value).lower() if isinstance(value, bool) else str(value)):
            raise InputError(
                f"'{key}' of {text_at(theirs, 'name') or steps[-1]} differs from what the project file needs",
                place=there.place,
                remedy="remove it here, or change the project file to agree",
            )
    if values:
        editor.add(steps, values)


def _add_items(editor: Editor, steps: Steps, theirs: list[Node], ours: list[Any]) -> None:
    names = [text_at(item, "name") for item in theirs] if steps[-1] in _NAMED_LISTS else []
    new = []
    for item in ours:
        if isinstance(item, Mapping) and item.get("name") in names:
            position = names.index(item["name"])
            _add(editor, (*steps, position), theirs[position], item)
        else:
            new.append(item)
    if new:
        editor.add(steps, new)


def _leaves_empty(theirs: Node | None, ours: Any) -> bool:
    """Return whether a key may be without a value, even after ours are added."""
    if theirs and isinstance(theirs.value, dict):
        filled = ours if isinstance(ours, Mapping) else {}
        return any(_leaves_empty(node, filled.get(key)) for key, node in theirs.value.items())
    if theirs and isinstance(theirs.value, list):
        return any(_leaves_empty(node, None) for node in theirs.value)
    return bool(theirs and theirs.is_null and not ours)


def _prune(editor: Editor) -> None:
    """Remove the lists that no entry is left in, and the sections that held nothing else."""
    config = _read(editor.text, editor.place.file)
    units = range(len(items_at(config, "systemd", "units")))
    for steps in (*(("systemd", "units", number, "dropins") for number in units), *_OUR_LISTS):
        for length in range(len(steps), 0, -1):
            parent = child(config, *steps[: length - 1])
            pairs = parent.value if parent and isinstance(parent.value, dict) else {}
            key = str(steps[length - 1])
            if key not in pairs or not (pairs[key].is_null or (length < len(steps) and not pairs[key].value)):
                break
            editor.remove((0, *steps[:length]))
            del pairs[key]
