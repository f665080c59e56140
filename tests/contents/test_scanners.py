"""What the real trivy, grype and osv-scanner find in the SBOMs of bundled recipes and Debian packages."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from sysextctl.builder.recipe.catalog import Catalog
from sysextctl.cli.main import cli
from tests.contents.debs import deb
from tests.contents.scanners import SCANNERS, Advisory, go_advisories, scan
from tests.support.bakery_upstreams import NEWEST, serve_releases, trust_the_mirrors_key
from tests.support.images import go_program
from tests.support.recipes import write_recipe
from tests.support.server import Server
from tests.support.upstreams import CNI, VERSIONS, serve_upstreams

# The paths are those of Go's vulnerability database, or else of each project's go.mod.
MODULES = {
    "containerd": {
        "github.com/containerd/containerd/v2": VERSIONS["containerd"],
        "github.com/opencontainers/runc": "1.3.4",
    },
    "crictl": {"sigs.k8s.io/cri-tools": VERSIONS["crictl"]},
    "gardener-node-agent": {"github.com/gardener/gardener": VERSIONS["gardener-node-agent"]},
    "k3s": {"github.com/k3s-io/k3s": VERSIONS["k3s"]},
    "kubernetes": {
        "k8s.io/kubernetes": VERSIONS["kubernetes"],
        "github.com/containernetworking/plugins": CNI,
    },
    "node-exporter": {"github.com/prometheus/node_exporter": VERSIONS["node-exporter"]},
    "node-problem-detector": {"k8s.io/node-problem-detector": VERSIONS["node-problem-detector"]},
    "tailscale": {"tailscale.com": VERSIONS["tailscale"]},
}
BAKERY_MODULES = {
    "cilium": "cilium/cilium-cli",
    "coder": "coder/coder/v2",
    "consul": "hashicorp/consul",
    "crio": "cri-o/cri-o",
    "dataplaneapi": "haproxytech/dataplaneapi",
    "docker": "docker/docker",
    "docker-buildx": "docker/buildx",
    "docker-compose": "docker/compose/v5",
    "ig": "inspektor-gadget/inspektor-gadget",
    "nebula": "slackhq/nebula",
    "nerdctl": "containerd/nerdctl/v2",
    "nomad": "hashicorp/nomad",
    "nvidia-runtime": "NVIDIA/nvidia-container-toolkit",
    "ollama": "ollama/ollama",
    "opkssh": "openpubkey/opkssh",
    "rke2": "rancher/rke2",
    "vault": "hashicorp/vault",
}
EVERYWHERE = {"stdlib": "1.24.4", "golang.org/x/net": "0.38.0"}
# Each way in which a build can leave out its own version. The other programs record no module of their own.
STAMPS = {
    "containerd": "mod github.com/containerd/containerd/v2 (devel)",
    "runc": "mod github.com/opencontainers/runc (devel)",
    "kubelet": "mod k8s.io/kubernetes v0.0.0-20250814054738-aff517cb15d0+dirty",
    "kubectl": "mod k8s.io/kubernetes v0.0.0-20250814054738-aff517cb15d0+dirty",
    "k3s": "dep github.com/k3s-io/k3s (devel)",
    "tailscaled": "mod tailscale.com (devel)",
}
DEBIAN = [
    Advisory("OPEN-rebuilt", "demo-src", fixed="1:2.5.0-3+b1", debian="13"),  # the source's version counts
    Advisory("FIXED-rebuilt", "demo-src", fixed="1:2.5.0-3", debian="13"),
    Advisory("FIXED-epoch", "demo-src", fixed="9.0-1", debian="13"),
    Advisory("OPEN-update", "tool", fixed="10.46-1~deb13u4", debian="13"),
    Advisory("FIXED-update", "tool", fixed="10.46-1~deb13u3", debian="13"),
    Advisory("OTHER-RELEASE", "tool", fixed="99", debian="12"),
    Advisory("UNRELATED", "library", fixed="99", debian="13"),  # only the recipe calls it that
]
RECIPE = """
sources:
  library: {path: a.deb, install: [{from: usr/bin/*, to: /usr/bin/}]}
  tool: {path: b.deb, install: [{from: usr/bin/*, to: /usr/bin/}]}
  odd: {path: odd, purl: "pkg:golang/example.org/100%", install: [{to: /usr/bin/odd}]}
"""


def program(name, arch):
    return go_program("dep golang.org/x/net v0.38.0", *filter(None, [STAMPS.get(name)])).data


@pytest.fixture(scope="module")
def sboms(tool, tmp_path_factory):
    tool("dpkg-deb")
    tool("mksquashfs")
    root = tmp_path_factory.mktemp("scanned")
    with pytest.MonkeyPatch.context() as patch, Server() as server:
        patch.chdir(root)
        patch.setenv("XDG_CACHE_HOME", str(root / "cache"))
        patch.setenv("https_proxy", server.url)  # a download that no mirror covers ends here, and fails
        for name in ("GITHUB_TOKEN", "GH_TOKEN", "http_proxy", "HTTP_PROXY"):
            patch.delenv(name, raising=False)
        files = {
            "a.deb": deb("libdemo1", "1:2.5.0-3+b1", "demo-src (1:2.5.0-3)"),
            "b.deb": deb("tool", "10.46-1~deb13u3"),
            "odd": "#!/bin/sh\n",
        }
        write_recipe(RECIPE, "debs", files)
        wanted = {name: {"version": VERSIONS[name]} for name in MODULES} | {"debs": "1.0.0"}
        wanted["kubernetes"]["sources"] = {"cni": CNI}
        mirrors = serve_upstreams(server, program)
        for name in wanted:  # one at a time, as not all of them fit on one node
            Path("sysext.yaml").write_text(
                json.dumps({"architectures": ["x86-64"], "extensions": {name: wanted[name]}})
            )
            result = CliRunner().invoke(cli, ["build", *mirrors], catch_exceptions=False)
            assert result.exit_code == 0, result.output
    return {path.parent.name: path for path in root.glob("dist/*/*.spdx.json")}


def test_every_bundled_recipe_of_a_go_program_is_scanned():
    recipes = map(Catalog([]).load, Catalog([]).names())
    of_go = [r.name for r in recipes if next(iter(r.sources.values())).purl.startswith("pkg:golang/")]
    assert sorted([*MODULES, *BAKERY_MODULES]) == of_go


@pytest.mark.slow
def test_scanners_find_the_go_programs_that_the_bakery_has_too(run, server, monkeypatch, tool, tmp_path):
    monkeypatch.setenv("https_proxy", server.url)
    versions = {name: NEWEST[name] for name in BAKERY_MODULES}
    trust_the_mirrors_key(Path.cwd())
    write_recipe("files: [{to: /usr/share/haproxy/note, text: stand-in}]", "haproxy")
    project = {"architectures": ["x86-64"], "extensions": versions | {"haproxy": "3.0.0"}}
    Path("sysext.yaml").write_text(json.dumps(project))
    mirrors = serve_releases(server, versions, program=lambda name, arch: go_program().data)
    run("lock", "--trust-on-first-use", *mirrors)
    run("build", *mirrors)
    sboms = {name: next(Path("dist", name).absolute().glob("*.spdx.json")) for name in versions}
    written = {n: go_advisories(f"github.com/{module}", NEWEST[n]) for n, module in BAKERY_MODULES.items()}
    advisories = {advisory for each in written.values() for advisory in each}
    wrong = {}
    for scanner in SCANNERS:
        found = scan(tool(scanner), advisories, list(sboms.values()), tmp_path / f"scanner-{scanner}")
        wrong |= {
            (scanner, name): found[sboms[name]]
            for name, (matching, *_) in written.items()
            if set(found[sboms[name]]) != {matching.id}
        }
    assert wrong == {("osv-scanner", "nvidia-runtime"): []}  # whose module has capitals in its path


@pytest.mark.parametrize("scanner", SCANNERS)
def test_a_scanner_reports_each_open_advisory_once_and_no_other(scanner, sboms, tool, tmp_path):
    advisories = {*DEBIAN, Advisory("OTHER-MAJOR", "github.com/containerd/containerd", fixed="999.0.0")}
    expected = {"debs": ["OPEN-rebuilt", "OPEN-update"]}
    if scanner == "osv-scanner":  # it does not read a purl's `distro`
        expected["debs"].append("OTHER-RELEASE")
    for name, modules in MODULES.items():
        written = [go_advisories(module, version) for module, version in (modules | EVERYWHERE).items()]
        advisories.update(*written)
        expected[name] = sorted(matching.id for matching, *_ in written)
    found = scan(tool(scanner), advisories, list(sboms.values()), tmp_path / "scanner")
    assert {name: found[sboms[name]] for name in expected} == expected
