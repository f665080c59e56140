"""`make docs` refuses a broken link, and carries the links that leave docs/ into the site."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.recipes import ROOT


def build(index):
    """Build a small repository's manual with the settings of ours."""
    settings = yaml.safe_load((ROOT / "mkdocs.yml").read_text()) | {"nav": ["README.md"]}
    files = {
        "mkdocs.yml": yaml.safe_dump(settings),
        "docs/README.md": f"# Manual\n\n{index}\n",
        "NOTES.md": "# Notes\n\n## Set-up\n\n[Back](docs/README.md#manual) and [here](NOTES.md)\n",
        ".github/ci.yml": "on: push\n",
        "examples/one/sysext.yaml": "extensions: {}\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("scripts").mkdir()
    shutil.copy(ROOT / "scripts/site_hooks.py", "scripts")
    command = [sys.executable, "-m", "mkdocs", "build"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def follow(page, label):
    (target,) = re.findall(rf'<a href="([^"#]+)[^"]*">(?:<code>)?{label}<', page.read_text())
    return (page.parent / target).resolve()


def test_links_that_leave_the_manual_lead_to_copies():
    done = build(
        "[notes](../NOTES.md#set-up), [workflow](../.github/ci.yml), [folder](../examples)\n\n"
        "`[code](../NOTES.md)`\n\n| Option |\n|---|\n| `kvm\\|tcg` |"
    )
    assert done.returncode == 0, done.stderr
    index = Path("build/site/index.html").resolve()
    assert follow(follow(index, "notes"), "Back") == index
    assert follow(index, "workflow").read_text() == "on: push\n"
    assert follow(follow(index, "folder"), "one/sysext.yaml").read_text() == "extensions: {}\n"
    assert "<code>[code](../NOTES.md)</code>" in index.read_text()
    assert "<code>kvm|tcg</code>" in index.read_text()


@pytest.mark.parametrize("link", ["absent.md", "#absent", "../absent", "../NOTES.md#absent"])
def test_a_broken_link_fails_the_build(link):
    done = build(f"[link]({link})")
    assert done.returncode == 1
    assert re.search("WARNING.*absent", done.stderr)
