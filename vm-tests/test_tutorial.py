"""The tutorial and the README's example print what they show, with sysextctl installed outside the checkout.

The commands are read from the pages, and run in the surroundings that `make tutorial` makes.
"""

import os
import re
import shlex
import subprocess
from typing import NamedTuple

import pytest
from rig import ROOT
from tutorial_shell import surroundings

from tests.support import installing
from tests.support.installing import git_url, install, wheel
from tests.support.manual import CODE_BLOCK

repository = installing.repository

SHOWN_VERSION = "1.9.0"
END = "--- end of step ---\n"
# What differs between runs or machines, and what it is compared as.
VARYING = {
    r"\b[0-9A-F]{40}\b": "<key>",
    r"\b[0-9a-f]{12}\b": "<digest>",
    r"127\.0\.0\.1:\d+": "<loopback>",
    r"\b[\d.,]+ (s|MiB|bytes)\b": r"<number> \1",
    r"\b(kvm|tcg)\]": "<accelerator>]",
    r" +": " ",
}


class Step(NamedTuple):
    script: str
    shown: str


def steps(page, start, end):
    """Return what a reader does between two headings. A YAML block is saved under its first comment."""
    text = (ROOT / page).read_text()
    found = []
    for language, block in CODE_BLOCK.findall(text[text.index(start) : text.index(end)]):
        if language == "console":
            found += [Step(*step.split("\n", 1)) for step in re.split(r"(?m)^\$ ", block)[1:]]
        elif language == "yaml":
            path = block.split()[1]
            found.append(Step(f"printf %s {shlex.quote(block)} | install -D -m 644 /dev/stdin {path}", ""))
        else:
            found.append(Step(block, ""))
    return found


def masked(text):
    for pattern, replacement in VARYING.items():
        text = re.sub(pattern, replacement, text)
    return text


def fits(shown, printed):
    """Return whether the output is the one shown, where a line of `...` stands for any lines."""
    parts = map(re.escape, re.split(r"(?m)^\.\.\.\n", masked(shown)))
    return re.fullmatch(r"(?:.*\n)*".join(parts), masked(printed)) is not None


def follow(wanted, programs, folder):
    """Run the steps in one shell, assert on each one's output, and return all of it."""
    with surroundings(f"{programs}:{os.defpath}") as (environment, version):
        wanted = [Step(*(part.replace(SHOWN_VERSION, version) for part in step)) for step in wanted]
        done = subprocess.run(
            ["bash", "-e", "-c", "".join(f"{step.script}\nprintf %s '{END}'\n" for step in wanted)],
            cwd=folder,
            env=environment | {"TMPDIR": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=800,
        )
    print(done.stdout)  # `pytest -rP` shows it, to copy into the page.
    assert done.returncode == 0
    for step, printed in zip(wanted, done.stdout.split(END)[:-1], strict=True):
        assert fits(step.shown, printed), f"$ {step.script}\n{printed}\nThe page shows:\n{step.shown}"
    return done.stdout


TUTORIAL = steps("docs/tutorial.md", "## 2.", "## On real Flatcar")


@pytest.mark.skipif(bool(os.environ.get("SYSEXTCTL_VM_FLATCAR")), reason="it boots the stand-in stable")
def test_the_tutorial_works_from_a_wheel(repository, tmp_path):
    programs = install(wheel(repository), tmp_path / "venv")
    assert "probe load" in follow(TUTORIAL, programs, tmp_path)


def test_the_readmes_example_and_the_tutorial_without_its_boot_work_from_a_git_url(repository, tmp_path):
    programs = install(git_url(repository), tmp_path / "venv")
    example = steps("README.md", "# sysextctl", "On Debian or Ubuntu")
    assert "built" in follow(example, programs, tmp_path)
    without_boot = [step for step in TUTORIAL if not step.script.startswith("sysextctl test")]
    assert "published" in follow(without_boot, programs, tmp_path)


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("start\nmore\npassed  boot (3.1 s)\n", True),
        ("start\nFAILED  boot (3.1 s)\n", False),
        ("warning\nstart\npassed  boot (3.1 s)\n", False),
        ("start\npassed  boot (3.1 s)\nwarning\n", False),
    ],
)
def test_only_what_varies_or_is_left_out_may_differ_from_the_page(printed, expected):
    assert fits("start\n...\npassed  boot (62.0 s)\n", printed) == expected
