"""The recipes that take over from the sysext bakery's, built from a mirror in their upstreams' layouts."""

import json
import re
from pathlib import Path

import pytest

from scripts.upstream_matrix import jobs
from sysextctl.base.arch import Arch
from sysextctl.builder.recipe.catalog import Catalog
from tests.support.bakery_upstreams import NEWEST, PARTS, serve_releases, trust_the_mirrors_key
from tests.support.recipes import ROOT, image_files, write_recipe
from tests.support.upstreams import VERSIONS

HOSTS = ["flatcar-stable", "flatcar-lts", "flatcar-beta", "flatcar-alpha"]
PLUGINS = "/usr/local/lib/docker/cli-plugins"
# For each recipe, what vouches for its first source on the mirror, and the commands that it installs.
EXPECTED = {
    "cilium": ("checksums", "/usr/local/bin/cilium"),
    "cloud-hypervisor": ("github", "cloud-hypervisor ch-remote"),
    "coder": ("checksums", "coder"),
    "consul": ("openpgp", "consul"),
    "crio": ("cosign", "crio pinns"),
    "dataplaneapi": ("checksums", "dataplaneapi"),
    "docker": (
        "first-use",
        "docker dockerd docker-init docker-proxy containerd containerd-shim-runc-v2 ctr runc",
    ),
    "docker-buildx": ("cosign", f"{PLUGINS}/docker-buildx"),
    "docker-compose": ("cosign", f"{PLUGINS}/docker-compose"),
    "falco": ("openpgp", "falco falcoctl"),
    "ig": ("cosign", "ig gadgetctl"),
    "kata-containers": ("github", "kata-runtime containerd-shim-kata-v2 kata-collect-data.sh"),
    "llamaedge": ("github", ""),
    "nebula": ("checksums", "nebula nebula-cert"),
    "nerdctl": ("openpgp", "nerdctl containerd-rootless.sh"),
    "nomad": ("openpgp", "nomad"),
    "nvidia-runtime": (
        "checksums",
        "nvidia-ctk nvidia-container-cli nvidia-container-runtime nvidia-container-runtime-hook",
    ),
    "ollama": ("checksums", "/usr/local/bin/ollama"),
    "opkssh": ("checksums", "/usr/local/bin/opkssh"),
    "rke2": ("checksums", "/usr/local/bin/rke2 /usr/local/bin/rke2-killall.sh"),
    "vault": ("openpgp", "vault"),
    "wasmcloud": ("github", "wash nats-server"),
    "wasmedge": ("github", "wasmedge"),
    "wasmtime": ("github", "wasmtime"),
}


@pytest.fixture
def write_project(run, server, monkeypatch):
    """Gives a function that serves versions, lists them in a strict project, and returns the mirrors."""
    monkeypatch.setenv("https_proxy", server.url)  # a download that no mirror covers ends here, and fails
    trust_the_mirrors_key(Path.cwd())

    def write(versions, parts=PARTS, options=None, **keys):
        wanted = {}
        for name, version in versions.items():
            sources = {key: parts[key] for key in Catalog([]).load(name).sources if key in parts}
            wanted[name] = {"version": version, "sources": sources, "options": (options or {}).get(name, {})}
        if "dataplaneapi" in wanted:
            write_recipe("files: [{to: /usr/share/haproxy/note, text: stand-in}]", "haproxy")
            wanted["haproxy"] = "3.0.0"
        project = {"host": HOSTS[:2], "strict": True, "extensions": wanted} | keys
        Path("sysext.yaml").write_text(json.dumps(project))
        return serve_releases(server, versions, parts)

    return write


def files_of(name, arch=Arch.X86_64):
    (image,) = Path("dist", name).glob(f"*-{arch}.raw")
    return image_files(image)


def commands(files):
    folders = ("/usr/bin/", "/usr/local/bin/", f"{PLUGINS}/")
    return {path.removeprefix("/usr/bin/") for path in files if path.startswith(folders)}


@pytest.mark.slow
def test_all_pass_strict_together_with_the_trust_that_upstream_offers(write_project, run):
    mirrors = write_project(NEWEST, host=HOSTS)
    run("lock", "--trust-on-first-use", *mirrors)
    run("build", "--locked", *mirrors)
    run("check")
    lock = json.loads(Path("sysext.lock").read_text())["extensions"]
    for name, version in NEWEST.items():
        trust, programs = EXPECTED[name]
        first = lock[name]["versions"][version][next(iter(Catalog([]).load(name).sources))]
        for arch in Arch:
            download = first["downloads"][arch]
            assert ("cosign" if download.get("unchecked") else download["trust"]) == trust, name
            assert commands(files_of(name, arch)) == set(programs.split()), name


@pytest.mark.slow
def test_the_layouts_of_earlier_releases_and_the_options(write_project, run):
    earlier = {"kata-containers": "3.20.0", "ollama": "0.13.5", "wasmcloud": "1.9.0", "wasmedge": "0.14.1"}
    earlier |= {"falco": "0.39.1", "llamaedge": "0.14.16", "docker": "28.0.0", "nerdctl": "2.4.2"}
    options = {"docker": {"without": "containerd"}, "nerdctl": {"cni": True}}
    mirrors = write_project(earlier, PARTS | {"plugin": "0.14.1"}, options, architectures=["x86-64"])
    run("lock", "--trust-on-first-use", *mirrors)
    run("build", *mirrors)
    run("check")
    assert commands(files_of("docker")) == {"docker", "dockerd", "docker-init", "docker-proxy"}
    assert commands(files_of("wasmcloud")) == {"wasmcloud", "nats-server"}
    assert "/usr/libexec/cni/bridge" in files_of("nerdctl")


def test_docker_needs_trust_on_first_use_and_can_leave_itself_out(write_project, run):
    options = {"docker": {"without": "docker"}}
    mirrors = write_project({"docker": "29.1.0"}, options=options, architectures=["x86-64"])
    assert "--trust-on-first-use" in run("build", *mirrors, status=1).output
    run("lock", "--trust-on-first-use", *mirrors)
    run("build", *mirrors)
    assert commands(files_of("docker")) == {"containerd", "containerd-shim-runc-v2", "ctr", "runc"}


def test_llamaedge_refuses_a_wasmedge_that_its_plugin_does_not_fit(write_project, run):
    mirrors = write_project({"llamaedge": "0.14.16", "wasmedge": "0.14.1"}, architectures=["x86-64"])
    assert "wasmedge ==0.15.0" in run("build", *mirrors, status=1).output


def test_a_signed_wasmcloud_is_not_taken_without_its_signature(write_project, run):
    mirrors = write_project({"wasmcloud": "2.1.0"})
    assert "wash.sigstore.json" in run("lock", *mirrors, status=1).output


@pytest.mark.parametrize("name", ["consul", "nomad", "vault", "docker"])
def test_versions_are_read_from_upstreams_pages(name, write_project, run):
    mirrors = write_project({name: NEWEST[name]})
    assert run("versions", name, "--prereleases", *mirrors).stdout.split()[2:] == [NEWEST[name]]


def test_every_bundled_recipe_is_built_by_a_test_and_describes_itself():
    recipes = [Catalog([]).load(name) for name in Catalog([]).names()]
    assert {recipe.name for recipe in recipes if not recipe.versioned_by} == {*NEWEST, *VERSIONS}
    for recipe in recipes:
        assert recipe.probes and recipe.license and recipe.finds_versions, recipe.name
        assert all(source.purl for source in recipe.sources.values()), recipe.name


def test_list_and_the_docs_agree_on_how_far_each_has_been_tried(run):
    row = r"(?m)^\| `([\w-]+)` \|.*\| (probed|partly probed|layout only)\b[^|]*\|$"
    documented = dict(re.findall(row, (ROOT / "docs/reference/bundled.md").read_text()))
    listed = json.loads(run("list", "--json").stdout)["recipes"]
    assert {recipe["name"]: recipe["tried"] for recipe in listed} == documented
    assert re.search(r"(?m)^wasmtime .* layout only ", run("list").stdout)
    write_recipe(name="wasmtime")
    assert "layout only" not in re.search(r"(?m)^wasmtime .*", run("list").stdout)[0]


def test_the_scheduled_workflow_has_a_job_for_each_recipe_that_builds(run, server, monkeypatch):
    found = {job["name"]: job for job in jobs()}
    assert {name.partition("@")[0] for name in found} == set(Catalog([]).names())
    assert "kubernetes@1" in found
    wanted = {name: json.loads(job["project"])["extensions"] for name, job in found.items()}
    assert wanted["llamaedge"] == {"llamaedge": None, "wasmedge": "0.14.1"}
    assert wanted["dataplaneapi"] == {"dataplaneapi": None, "haproxy": None}

    monkeypatch.setenv("https_proxy", server.url)
    trust_the_mirrors_key(Path.cwd())
    mirrors = serve_releases(server, {"nomad": NEWEST["nomad"]})
    Path("sysext.yaml").write_text(found["nomad"]["project"])
    run("lock", *mirrors)
    run("build", "--locked", *mirrors)
    run("check")
    assert commands(files_of("nomad")) == {"nomad"}
