"""Reads users' snippets, in Butane, Container Linux Config or Ignition JSON, into the node model."""

from pathlib import Path
from typing import Any, get_args

from sysextctl.base import limits
from sysextctl.base.errors import InputError, Place, did_you_mean
from sysextctl.base.files import read_text
from sysextctl.base.models import decode
from sysextctl.base.yamlfile import Node, parse_yaml
from sysextctl.node.encoding import json_as_yaml
from sysextctl.node.model import Luks, NodeConfig, OtherConfigs, Part, Resource, field_types, ignition_key
from sysextctl.node.plan import Role
from sysextctl.node.readers.butane import ButaneExtras
from sysextctl.node.readers.clc import read_clc
from sysextctl.node.readers.local_files import LocalFiles
from sysextctl.node.rules import check_config
from sysextctl.project.model import Project

_BUTANE_VERSIONS = ("1.0.0", "1.1.0")
_IGNITION_VERSIONS = ("3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0")
_NEWER = "it needs Ignition 3.4, and sysextctl writes 3.3"
_REFUSED: dict[tuple[type, str], str] = {
    (OtherConfigs, "replace"): "it would discard the rest of the node's config",
    (Luks, "clevis"): "Butane's flatcar variant does not have it",
    (Luks, "discard"): _NEWER,
    (Luks, "open_options"): _NEWER,
}


def load_snippets(project: Project, role: Role) -> list[NodeConfig]:
    """Return the snippets for all nodes, then those for the role. A file listed twice is read once.

    Raises InputError for a snippet that is missing or invalid.
    """
    snippets = project.node.snippets
    paths: dict[Path, Path] = {}
    for key, names in (("all", snippets.all), (role, getattr(snippets, role))):
        for number, name in enumerate(names):
            path = project.folder / name
            if "\0" in name or not path.is_file():
                place, remedy = snippets.place.at(key, number), "paths start from the project file's folder"
                raise InputError(f"the snippet {name!r} is not a file", place=place, remedy=remedy)
            paths.setdefault(path.resolve(), path)
    return [read_snippet(path, project.folder) for path in paths.values()]


def read_snippet(path: Path, project_folder: Path) -> NodeConfig:
    """Return one snippet, in any of the three formats, as a config. Raises InputError if it is invalid."""
    text = read_text(path, limits.YAML_BYTES)
    root = parse_yaml(json_as_yaml(text) if text.lstrip().startswith("{") else text, str(path), columns=True)
    if not isinstance(root.value, dict):
        remedy = "start it with `variant: flatcar` and `version: 1.0.0`"
        raise InputError("a snippet must be a mapping", place=root.place, remedy=remedy)
    _refuse_binary(root)
    pairs, local = dict(root.value), LocalFiles(path.parent, project_folder)
    ignition = pairs.get("ignition")
    if "variant" in pairs or "version" in pairs:
        _take_one_of(pairs, "variant", ("flatcar",), root)
        extras = ButaneExtras(_take_one_of(pairs, "version", _BUTANE_VERSIONS, root), local)
        config = extras.add_to(decode(_adapt(Node(pairs, root.place), NodeConfig, extras), NodeConfig))
    elif ignition and isinstance(ignition.value, dict) and "version" in ignition.value:
        config, _ = _read_ignition(root)
    else:
        config = read_clc(root, local)
    check_config(config)
    return config


def read_merged(text: str, place: Place) -> tuple[NodeConfig, str]:
    """Return the Ignition JSON that is merged at a place, and its version. Raises InputError for a misfit."""
    return _read_ignition(parse_yaml(json_as_yaml(text), f"{place}, merged config", columns=True))


def _read_ignition(root: Node) -> tuple[NodeConfig, str]:
    pairs = dict(root.value) if isinstance(root.value, dict) else {}
    ignition = pairs.get("ignition", Node({}, root.place))
    section = dict(ignition.value) if isinstance(ignition.value, dict) else {}
    version = _take_one_of(section, "version", _IGNITION_VERSIONS, ignition)
    pairs["ignition"] = Node(section, ignition.place)
    return decode(_adapt(Node(pairs, root.place), NodeConfig, None), NodeConfig), version


def _refuse_binary(node: Node) -> None:
    """Raise InputError for a `!!binary` value, whose base64 text would reach the machine undecoded."""
    if node.tag == "tag:yaml.org,2002:binary":
        remedy = "name the file with `local`, or give a URL that starts with data:;base64,"
        raise InputError("!!binary is not supported", place=node.place, remedy=remedy)
    if not isinstance(node.value, str):
        for item in node.value.values() if isinstance(node.value, dict) else node.value:
            _refuse_binary(item)


def _take_one_of(pairs: dict[str, Node], key: str, choices: tuple[str, ...], parent: Node) -> str:
    node = pairs.pop(key, None)
    if node is None or node.value not in choices:
        cause = f"the {key} cannot be '{node.value}'" if node else f"the key '{key}' is missing"
        raise InputError(cause, place=(node or parent).place, remedy=f"it must be {' or '.join(choices)}")
    return str(node.value)


def _adapt(node: Node, kind: Any, extras: ButaneExtras | None) -> Node:
    """Return the tree with the model's keys. It is Butane if there are `extras`, else Ignition's JSON."""
    if isinstance(node.value, list) and get_args(kind):
        return Node([_adapt(item, get_args(kind)[0], extras) for item in node.value], node.place)
    if not (isinstance(node.value, dict) and isinstance(kind, type) and issubclass(kind, Part)):
        return node  # a scalar, or a wrong shape, which decoding reports
    types = field_types(kind)
    spell = str if extras else ignition_key
    names = {spell(name): name for name in types if extras or (kind, name) != (Resource, "inline")}
    refused = {spell(name): reason for (owner, name), reason in _REFUSED.items() if owner is kind}
    pairs = {}
    for key, value in (extras.expand(kind, node) if extras else node.value).items():
        if key in refused:
            if not _says_nothing(value):
                raise InputError(
                    f"'{key}' cannot be used: {refused[key]}", place=value.place, remedy="remove it"
                )
        elif key not in names:
            known = [*names, *(extras.keys(kind) if extras else ())]
            raise InputError(f"unknown key {key!r}", place=value.place, remedy=did_you_mean(key, known))
        elif (key, value.value) != ("compression", ""):
            pairs[names[key]] = _adapt(value, types[names[key]], extras)
    return Node(pairs, node.place)


def _says_nothing(node: Node) -> bool:
    """Return whether a section is empty, as many are in generated configs."""
    if isinstance(node.value, dict):
        return all(_says_nothing(value) for value in node.value.values())
    return node.is_null or not node.value
