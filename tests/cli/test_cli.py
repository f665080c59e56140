import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest

import sysextctl
from sysextctl.cli.main import cli
from tests.support.recipes import ROOT, serve_agent, spawn


def commands(group=cli, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from commands(command, (*path, name)) if isinstance(command, click.Group) else [(*path, name)]


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_every_command_has_examples(run, path):
    assert f"sysextctl {' '.join(path)}" in run(*path, "--help").stdout.partition("Examples:")[2]


@pytest.mark.parametrize("group", [(), ("render",), ("cache",)])
def test_no_summary_is_cut_short_at_80_columns(run, group):
    summaries = run(*group, "--help", terminal_width=78).stdout.partition("Options:")[2]
    assert summaries
    assert [line for line in summaries.splitlines() if line.endswith("...")] == []


def test_help_lists_each_command_once_under_its_job(run):
    sections = re.findall(r"(?m)^(\w.*):\n((?:  \w.*\n)+)", run("--help").stdout)
    listed = {job: [line.split()[0] for line in lines.splitlines()] for job, lines in sections}
    assert listed["Configure and boot nodes"] == ["render", "test", "boot"]
    assert [name for names in listed.values() for name in names] == cli.list_commands(click.Context(cli))


def test_help_imports_nothing_heavy():
    program = "import sys; from sysextctl.cli.main import cli; "
    program += "cli(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True, timeout=60).split()
    assert {"requests", "rich", "yaml", "elftools", "cryptography", "pysequoia", "boto3"} & set(
        loaded
    ) == set()


def test_every_export_exists_and_is_declared_for_type_checkers():
    source = Path(sysextctl.__file__).read_text()
    for name in sysextctl.__all__:
        assert getattr(sysextctl, name).__name__ == {"Currency": "UpdateStatus"}.get(name, name)
        assert f"{name} as {name}" in source


def test_init_writes_a_project_that_loads_and_never_overwrites_one(run):
    run("init")
    recipes = {recipe["name"] for recipe in json.loads(run("list", "--json").stdout)["recipes"]}
    assert (
        {"kubernetes", "containerd", "node-exporter"}
        == set(sysextctl.Settings().load_project().extensions)
        <= recipes
    )
    Path("sysext.yaml").write_text("# mine")
    assert "already exists" in run("init", status=2).stderr
    assert Path("sysext.yaml").read_text() == "# mine"


def test_json_is_alone_on_standard_output_even_for_a_failure(run, server):
    serve_agent(server)
    assert [
        item["rebuilt"] for item in json.loads(run("build", "agent@1.0.0", "--json").stdout)["images"]
    ] == [True] * 2
    assert "404" in json.loads(run("build", "agent@9.0.0", "--json", status=1).stdout)["error"]["cause"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("biuld", "did you mean 'build'?"),
        ("build", "sysextctl init"),
        ("build kubernetes --arch riscv", "unknown architecture"),
        ("build kubernetes --mirror nowhere", "PREFIX=URL"),
        ("build kubernetes --compression zstd:99", "zstd:1 to zstd:22"),
        ("build kubernetes --keys absent", "sysextctl keygen absent"),
        ("build ../x@1", "not a valid name"),
    ],
)
def test_wrong_usage(run, arguments, message):
    assert message in run(*arguments.split(), "--offline", status=2).stderr


@pytest.mark.parametrize(
    ("typed", "offered"), [("bui", "build"), ("build kuber", "kubernetes"), ("lock --arch a", "arm64")]
)
def test_bash_completes(run, tool, typed, offered):
    Path("sysextctl").write_text(f'#!/bin/sh\ncd "{ROOT}" && exec "{sys.executable}" -m sysextctl\n')
    Path("sysextctl").chmod(0o755)
    ask = (
        f"COMP_WORDS=(sysextctl {typed}); COMP_CWORD={len(typed.split())}; _sysextctl_completion ./sysextctl"
    )
    script = f"{run('completion', 'bash').stdout}\n{ask}; echo ${{COMPREPLY[*]}}"
    assert subprocess.check_output([tool("bash"), "-c", script], text=True, timeout=60).split() == [offered]


def test_bars_on_a_terminal_and_plain_lines_elsewhere(run, server):
    serve_agent(server)
    plain = run("build", "agent@1.0.0").stderr
    assert ("packing agent-1.0.0-arm64.raw\n" in plain, "\x1b" in plain) == (True, False)
    ours, theirs = pty.openpty()
    shown = b""
    with spawn(
        "build", "agent@1.0.0", "--out", "other", stderr=theirs, env={"CI": "", "TERM": "xterm"}
    ) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert (process.returncode, b"packing agent" in shown, "━".encode() in shown) == (0, True, True)
