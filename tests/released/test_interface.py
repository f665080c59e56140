"""A program that was written against an earlier release keeps working. record.py says how to add a record."""

import copy
import json
from pathlib import Path

import click
import pytest

import sysextctl
from sysextctl.cli.main import cli
from tests.released.compare import breaks
from tests.released.record import describe, describe_api, describe_commands

RECORDS = {path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("*.json")}
FIRST = RECORDS["2a6effe"]
# Left out, this is the project file's, whose default is the released one: see test_compression.py.
FIRST["exports"]["build"]["parameters"]["compression"]["default"] = "null"
FIRST["commands"]["sysextctl build"]["parameters"]["--compression"]["default"] = "null"


def test_all_that_was_released_remains():
    present = describe()
    assert [f"{name}: {line}" for name, record in RECORDS.items() for line in breaks(record, present)] == []


@pytest.mark.parametrize("name", sorted(RECORDS))
def test_a_record_has_the_keys_of_every_command_with_json(name):
    commands, keys = RECORDS[name]["commands"], RECORDS[name]["json"]
    with_json = {command for command, facts in commands.items() if "--json" in facts["parameters"]}
    assert with_json | {"any failure"} == {command for command in keys if keys[command]}


def api_breaks():
    return list(breaks(FIRST["exports"], describe_api()["exports"]))


def test_a_removed_name_is_a_break(monkeypatch):
    monkeypatch.setattr(sysextctl, "__all__", [name for name in sysextctl.__all__ if name != "sign"])
    assert api_breaks() == ["sign: is gone"]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda folder, *, more=1: None, []),
        (lambda folder="keys", more=1: None, []),
        (lambda place: None, ["folder: is gone", "place: is now required"]),
        (lambda folder, *, more: None, ["more: is now required"]),
        (lambda *, folder: None, ["folder > position: is gone"]),
        (lambda folder, /: None, ["folder > keyword: is gone"]),
        (lambda more=1, folder="keys": None, ["folder > position: was 0, and is 1"]),
    ],
)
def test_a_signature_may_only_grow(function, expected):
    old = FIRST["exports"]["retire_keys"]
    old = {"parameters": {"folder": old["parameters"]["folder"]}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(sysextctl), "retire_keys", function)
        new = describe_api()["exports"]["retire_keys"]
    assert list(breaks(old, new)) == [f"parameters > {line}" for line in expected]


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (click.Option(["-f", "--file", "--project"], default="sysext.yaml"), []),
        (click.Option(["--file"], default="sysext.yaml"), ["-f: is gone"]),
        (
            click.Option(["-f", "--file"], default="a"),
            [f'{flag} > default: was "sysext.yaml", and is "a"' for flag in ("-f", "--file")],
        ),
    ],
)
def test_flags_may_only_be_added(monkeypatch, option, expected):
    init = cli.get_command(click.Context(cli), "init")
    monkeypatch.setattr(init, "params", [option if "-f" in p.opts else p for p in init.params])
    found = breaks(FIRST["commands"], describe_commands())
    assert list(found) == [f"sysextctl init > parameters > {line}" for line in expected]


def test_keys_choices_and_fields_may_only_be_added():
    later = copy.deepcopy(FIRST)
    keys, order = later["json"]["sysextctl build"], later["results"]["Outcome"]["order"]
    choices = later["commands"]["sysextctl schema"]["parameters"]["argument 1"]["choices"]
    keys[".images[].more"] = ["str"]
    choices.append("more")
    order.append("more")
    assert list(breaks(FIRST, later)) == []
    del keys[".images[].image.sha512"]
    choices.remove("recipe")
    order.reverse()
    assert list(breaks(FIRST, later)) == [
        "results > Outcome > order: has changed",
        "commands > sysextctl schema > parameters > argument 1 > choices: has lost recipe",
        "json > sysextctl build > .images[].image.sha512: is gone",
    ]
