"""Installs sysextctl outside the checkout, from a wheel or a git URL, without a registry."""

import os
import shutil
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from scripts.packages import ROOT, run

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir")
OFFLINE = ("--no-index", "--no-build-isolation")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if name and os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "--all"], ["commit", "--message", "Snapshot"]):
        run("git", *identity, *command, cwd=folder, env={"GIT_CONFIG_GLOBAL": os.devnull})
    return folder


def lend(requirements, site_packages, extras=()):
    """Link packages of this environment, and what they require, into another; so pip needs no registry."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not any(
            requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)
        ):
            continue
        package = distribution(requirement.name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site_packages / top).exists():
                (site_packages / top).symlink_to(package.locate_file(top))
        lend(package.requires or (), site_packages, requirement.extras)


def wheel(repository):
    run(*PIP, "wheel", *OFFLINE, "--no-deps", "--wheel-dir", repository / "dist", repository)
    (built,) = repository.glob("dist/*.whl")
    return built


def git_url(repository):
    return f"git+{repository.as_uri()}"


def install(source, environment):
    """Install into a new virtualenv, with the declared dependencies alone; return its folder of programs."""
    venv.create(environment, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())
    lend(declared["project"]["dependencies"] + declared["build-system"]["requires"], site_packages)
    before = set(site_packages.iterdir())

    run(*PIP, "--python", environment / "bin/python", "install", *OFFLINE, "--no-compile", source)

    added = {path.name for path in set(site_packages.iterdir()) - before if path.suffix != ".dist-info"}
    assert added == {"sysextctl"}
    return environment / "bin"
