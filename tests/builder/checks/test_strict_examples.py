"""Every bundled recipe and every example passes strict. The upstreams' programs are stand-ins."""

import shutil
from pathlib import Path

import pytest
import yaml

from sysextctl.builder.recipe.catalog import Catalog
from sysextctl.hosts.profile import PROFILES
from tests.support.recipes import ROOT
from tests.support.upstreams import CNI, VERSIONS, serve_upstreams

pytestmark = pytest.mark.slow
EXAMPLES = sorted(path.relative_to(ROOT / "examples") for path in ROOT.glob("examples/**/sysext.yaml"))


def served(name):
    return {"version": VERSIONS[name], "sources": {"cni": CNI} if name == "kubernetes" else {}}


@pytest.fixture
def upstreams(server, monkeypatch):
    monkeypatch.setenv("https_proxy", server.url)  # a download that no mirror covers ends here, and fails
    return serve_upstreams(server)


@pytest.mark.parametrize("name", sorted(VERSIONS.keys() & Catalog([]).names()))
def test_a_bundled_recipe_passes_strict_on_every_channel(run, upstreams, name):
    wanted = {name: served(name)} | ({"containerd": served("containerd")} if name == "kubernetes" else {})
    Path("sysext.yaml").write_text(
        yaml.safe_dump({"extensions": wanted, "host": [*PROFILES], "strict": True})
    )

    run("build", *upstreams)
    run("check")


@pytest.mark.parametrize("example", [*map(str, EXAMPLES), "init"])
def test_an_example_passes_strict(run, upstreams, monkeypatch, example):
    if example == "init":
        run("init")
    else:
        left_out = shutil.ignore_patterns("dist", "keys", "stores", "sysext.lock")
        shutil.copytree(ROOT / "examples", "examples", ignore=left_out)
        monkeypatch.chdir(Path("examples", example).parent)
    project = yaml.safe_load(Path("sysext.yaml").read_text())
    bundled = [name for name in project["extensions"] if not Path("recipes", name).exists()]
    project["extensions"] |= {name: served(name) for name in bundled}
    Path("sysext.yaml").write_text(yaml.safe_dump(project))
    run("keygen", "keys")

    run("build", "--strict", *upstreams)
    run("check", "--strict")
    if "pools" not in project:
        for format in ("butane", "capi --provider=azure") if "kubernetes" in bundled else ("butane",):
            run("render", *format.split(), "--strict", "--arch=x86-64", "--url=https://images.example.org")
