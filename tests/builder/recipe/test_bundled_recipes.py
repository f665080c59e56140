import json
import re
from pathlib import Path

import pytest

from sysextctl.base.arch import Arch
from sysextctl.builder.recipe.catalog import Catalog
from tests.support.recipes import ROOT, image_files
from tests.support.upstreams import CNI, VERSIONS, marked_elf, serve_upstreams

PROGRAMS = {
    "containerd": "containerd containerd-shim-runc-v2 ctr runc",
    "crictl": "crictl",
    "gardener-node-agent": "gardener-node-agent",
    "k3s": "k3s",
    "kubernetes": "kubeadm kubectl kubelet",
    "node-exporter": "node_exporter",
    "node-problem-detector": "node-problem-detector",
    "tailscale": "tailscale tailscaled",
}


# test_debian_recipes.py and test_bakery_recipes.py build the others.
@pytest.mark.parametrize("name", VERSIONS)
def test_it_builds_from_upstreams_layout_and_passes_the_checks(name, run, server, monkeypatch):
    monkeypatch.setenv("https_proxy", server.url)  # a download that no mirror covers ends here, and fails
    wanted = {"version": VERSIONS[name], "sources": {"cni": CNI} if name == "kubernetes" else {}}
    Path("sysext.yaml").write_text(json.dumps({"extensions": {name: wanted}}))
    built = json.loads(run("build", "--json", *serve_upstreams(server)).stdout)["images"]
    assert [item["image"]["architecture"] for item in built] == list(Arch)
    for item, arch in zip(built, Arch, strict=True):
        files = image_files(item["path"])
        programs = {path: content for path, content in files.items() if path.startswith("/usr/bin/")}
        assert programs == {f"/usr/bin/{p}": (0o755, marked_elf(p, arch)) for p in PROGRAMS[name].split()}
        units = b"".join(content[1] for path, content in files.items() if path.endswith(".service"))
        for config in re.findall(rf"/usr/share/{name}/[\w.-]+", units.decode()):
            assert config in files
        assert item["image"]["probes"]
        for host in ("flatcar-stable", "flatcar-lts", "flatcar-beta", "flatcar-alpha"):
            assert "warning" not in run("check", item["path"], "--host", host).output.replace("0 warning", "")


def test_each_has_a_row_in_the_docs():
    rows = re.findall(r"^\| \[?`([\w-]+)`", (ROOT / "docs/reference/bundled.md").read_text(), re.MULTILINE)
    assert set(Catalog([]).names()) <= set(rows)


def test_no_code_that_builds_names_a_recipe():
    """The checks may, for the Kubernetes version table, and so may `new`, for Docker's plugins."""
    named = re.compile("|".join(f"[\"']{re.escape(name)}[\"']" for name in Catalog([]).names()))
    modules = [
        path
        for path in (ROOT / "builder").rglob("*.py")
        if {"checks", "scaffold"}.isdisjoint(path.relative_to(ROOT).parts)
    ]
    # All else is searched too, so that code stays covered wherever it moves. Node configs may name recipes.
    exempt = {"builder", "node", "cluster"}
    modules += (ROOT / "sysextctl").glob("*.py")
    for part in (ROOT / "sysextctl").iterdir():
        if part.name not in exempt:
            modules += part.rglob("*.py")
    assert len(modules) > 100, "the search has lost the source tree"
    assert [str(path.relative_to(ROOT)) for path in modules if named.search(path.read_text())] == []
