"""The project file's `compression`, as unsquashfs finds it in the image."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import sysextctl
from tests.support.recipes import write_recipe

IMAGE = "dist/agent/agent-1.0.0-arm64.raw"


@pytest.fixture(autouse=True)
def recipe(tool):
    tool("mksquashfs")
    write_recipe("files: [{to: /usr/share/agent/a, text: a}]")


def write_project(line, versions="1.0.0"):
    Path("sysext.yaml").write_text(f"architectures: [arm64]\nextensions: {{agent: [{versions}]}}\n{line}\n")


def compression(image=IMAGE):
    facts = subprocess.check_output(["unsquashfs", "-s", image], text=True, timeout=60)
    return ":".join(re.findall(r"(?m)^(?:Compression|\s+compression-level) (\w+)$", facts))


@pytest.mark.parametrize(
    ("line", "flags", "expected"),
    [
        ("", [], "zstd:3"),
        ("compression: ZSTD:19", [], "zstd:19"),
        ("compression: xz", [], "xz"),
        ("compression: xz", ["--compression", "zstd:3"], "zstd:3"),
    ],
)
def test_the_flag_wins_over_the_project_file_and_that_over_the_default(run, line, flags, expected):
    write_project(line)
    run("build", *flags)
    assert compression() == expected


def test_a_program_gets_the_same_default():
    write_project("")
    assert [compression(built.path) for built in sysextctl.build()] == ["zstd:3"]


def test_a_change_reaches_new_images_and_leaves_published_ones_rebuildable(run):
    run("keygen", "keys")
    write_project("compression: xz")
    run("build", "--keys", "keys")
    run("publish", "dist", "store", "--keys", "keys")
    write_project("compression: zstd:19", versions="1.0.0, 1.1.0")
    (job,) = json.loads(run("matrix", "store", "--keyring", "keys/openpgp.gpg").stdout)["include"]
    run("build", f"agent@{job['version']}", "--out", "job")
    assert compression(f"job/agent/{job['file']}") == "zstd:19"
    rebuilt = run("rebuild", "store", "agent@1.0.0", "--keyring", "keys/openpgp.gpg")
    assert rebuilt.stdout == "agent-1.0.0-arm64.raw: identical\n"


def test_an_unknown_compression_is_refused_at_its_line(run):
    write_project("compression: lz4")
    assert re.search(r"sysext.yaml:3.*unknown compression 'lz4'", run("build", status=2).stderr)
