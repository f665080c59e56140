"""What each pool of a project has, and what the commands make of that."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import sysextctl
from sysextctl.base.arch import Arch
from sysextctl.project.model import load_project
from sysextctl.vm import qemu, testbed
from sysextctl.vm.trial import Trial
from sysextctl.workspace import guests
from sysextctl.workspace.workspace import Workspace
from tests.node.rig import files
from tests.support.recipes import ROOT

EXTENSIONS = (
    'extensions: {a: ["1.9", 1.30.1, 1.30.10], b: 2.0.0, c: {version: 3.0.0, architectures: [arm64]}}\n'
)


def project(text):
    Path("sysext.yaml").write_text(text)
    return load_project(Path("sysext.yaml"))


def view(text, pool="p"):
    whole = project(text)
    return whole.for_pool(whole.pool(pool))


def images(of):
    return {
        (name, entry.version, arch)
        for name in of.extensions
        for entry in of.wanted(name)
        for arch in of.architectures
        if arch in (entry.architectures or Arch)
    }


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("1.9", "1.9"),
        ("1.30", "1.30.10"),
        ("v1.30.1", "1.30.1"),
        ("1.9.7", "1.9.7"),
        ("1.9.7-r2", "1.9.7-r2"),
    ],
)
def test_a_pool_chooses_among_the_projects_versions(written, meant):
    (entry,) = view(f"{EXTENSIONS}pools: {{p: {{versions: {{a: {written}}}}}}}").wanted("a")
    assert entry.version == meant


def test_a_pools_settings_lie_over_the_projects():
    node = view("""
node:
  updates: patch
  kubelet: {flags: {v: 2, max-pods: 50}, config: {evictionHard: {a: 1, b: 2}, clusterDNS: [x]}}
  containerd: {sandboxImage: pause}
  snippets: {all: [all.yaml]}
pools:
  p:
    node:
      kubelet: {flags: {--max-pods: 200}, config: {evictionHard: {b: 3}, clusterDNS: [z]}}
      containerd: {cgroupDriver: cgroupfs}
      snippets: {all: [own.yaml]}
""").node
    assert node.updates == "patch"
    assert node.kubelet.flags == {"v": "2", "max-pods": "200"}
    assert node.kubelet.config == {"evictionHard": {"a": 1, "b": 3}, "clusterDNS": ["z"]}
    assert (node.containerd.sandbox_image, node.containerd.cgroup_driver) == ("pause", "cgroupfs")
    assert node.snippets.all == ("all.yaml", "own.yaml")
    assert [node.snippets.place.at("all", position).line for position in (0, 1)] == [6, 12]


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ("{extensions: [bb]}", "the project has no extension 'bb'"),
        ("{without: [d]}", "the project has no extension 'd'"),
        ("{versions: {d: 1.0.0}}", "the project has no extension 'd'"),
        ("{versions: {a: 1.31}}", "lists no a 1.31 (it has: 1.9, 1.30.1, 1.30.10)"),
        ("{versions: {a: 1.3}}", "lists no a 1.3 "),
        ("{versions: {a: 1.30.2}}", "lists no a 1.30.2"),
        ("{without: [b], versions: {b: 2.0.0}}", "this pool does not get b"),
        ("{extensions: [b], without: [b]}", "under both"),
        ("{architecture: amd64, extensions: [c]}", "limits c to another architecture"),
        ("{architecture: riscv}", "riscv"),
        ("{role: master}", "master"),
        ("{extension: [b]}", "did you mean 'extensions'"),
        ("{node: {kubelet: {config: {maxPods: 1}}}}", "cannot be laid over the file kubelet.yaml"),
    ],
)
def test_a_wrong_pool_is_refused_with_its_line(run, pool, message):
    Path("sysext.yaml").write_text(
        f"{EXTENSIONS}node: {{kubelet: {{config: kubelet.yaml}}}}\npools:\n  p: {pool}\n"
    )
    error = run("build", "--offline", status=2).stderr
    assert "sysext.yaml:4:" in error
    assert message in error
    assert [path.name for path in Path().iterdir()] == ["sysext.yaml"]


def test_a_pool_needs_one_of_the_projects_architectures():
    with pytest.raises(sysextctl.InputError, match="arm64 is not among the project's architectures"):
        project("architectures: [x86-64]\npools: {p: {architecture: arm64}}")


POOLS = st.fixed_dictionaries(
    {},
    optional={
        "architecture": st.sampled_from(["x86-64", "arm64"]),
        "extensions": st.just(["b"]),
        "without": st.just(["c"]),
        "versions": st.sampled_from(["1.9", "1.9.7", "1.30", "1.30.1"]).map(lambda version: {"a": version}),
    },
)


@given(st.dictionaries(st.sampled_from("pqrs"), POOLS, min_size=1))
def test_a_project_needs_just_what_its_pools_have(pools):
    whole = project(EXTENSIONS + yaml.safe_dump({"pools": pools}))
    views = {name: whole.for_pool(whole.pool(name)) for name in pools}
    assert images(whole.needed()) == set().union(*map(images, views.values()))
    listing = {name for name, pool in pools.items() if "extensions" in pool}
    assert {name for name in pools if "b" in views[name].extensions} == (listing or set(pools))


def test_an_entry_that_no_pool_has_is_warned_of():
    project(EXTENSIONS + "pools: {p: {versions: {a: 1.9.7}, without: [b]}}")
    said = []
    Workspace.open(sysextctl.Settings(progress=SimpleNamespace(warn=said.append)), project_required=True)
    assert [text.split()[1] for text in said] == ["a@1.30.1", "a@1.30.10", "b@2.0.0"]


@pytest.fixture(scope="module")
def built(run, tool, tmp_path_factory):
    tool("mksquashfs")
    folder = tmp_path_factory.mktemp("built") / "fleet"
    shutil.copytree(ROOT / "examples/fleet", folder, ignore=shutil.ignore_patterns("dist", "keys", "stores"))
    run("keygen", folder / "keys")
    places = {"--file": "sysext.yaml", "--out": "dist", "--keys": "keys", "--cache": "cache"}
    run("build", *(f"{option}={folder / name}" for option, name in places.items()))
    return folder


@pytest.fixture
def fleet(built):
    """The example, built, in the current folder."""
    shutil.copytree(built, ".", dirs_exist_ok=True)


def test_build_makes_what_the_pools_need(built):
    assert sorted(path.stem for path in built.glob("dist/*/*.raw")) == [
        "agent-1.4.2-x86-64",
        "agent-1.5.0-arm64",
        "agent-1.5.0-x86-64",
        "debug-tools-1.0.0-arm64",
        "debug-tools-1.0.0-x86-64",
        "gpu-tools-2.1.0-x86-64",
    ]


@pytest.mark.parametrize(
    ("pool", "wanted", "updates"),
    [
        ("gpu", ["agent/agent-1.4.2-x86-64", "gpu-tools/gpu-tools-2.1.0-x86-64"], False),
        ("arm", ["agent/agent-1.5.0-arm64", "debug-tools/debug-tools-1.0.0-arm64"], True),
    ],
)
def test_render_gives_a_pool_its_own_node(run, fleet, pool, wanted, updates):
    result = run("render", "ignition", "--pool", pool, "--url=production")
    found = files(json.loads(result.stdout))
    downloads = [url for url in found.values() if isinstance(url, str)]
    assert downloads == [f"https://images.example.org/{path}.raw" for path in wanted]
    assert "/etc/motd.d/fleet.conf" in found
    assert ("/etc/modprobe.d/no-nouveau.conf" in found) == (pool == "gpu")
    assert any("sysupdate" in path for path in found) == updates
    assert "warning" not in result.stderr


def test_a_node_in_no_pool_has_what_no_pool_lists(run, fleet):
    result = run("render", "clc", "--arch=amd64", "--version=agent=1.5.0", "--url=production")
    assert "this node is in no pool" in result.stderr
    assert ("debug-tools" in result.stdout, "gpu-tools" in result.stdout) == (True, False)


@pytest.mark.parametrize("command", [("render", "ignition"), ("render", "gardener"), ("test",), ("boot",)])
def test_wrong_options_are_refused(run, fleet, command):
    for options, message in [
        (["--pool=gpus"], "did you mean 'gpu'"),
        (["--pool="], "there is no pool ''"),
        (["--pool=gpu", "--arch=arm64"], "the pool gpu is for x86-64, not for arm64"),
        (["--pool=arm", "gpu-tools"], "gpu-tools"),
        *[(["--pool=control", "--role=worker"], "--pool excludes --role")] * ("gardener" not in command),
    ]:
        assert message in run(*command, *options, "--offline", status=2).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--store=prod"], "there is no store 'prod'"),
        (["--from=prod"], "there is no store 'prod'"),
        (["--url=prod"], "there is no store 'prod'"),
        (["--store="], "--store is empty"),
        (["--store=staging", "--from=production"], "--store excludes --from"),
    ],
)
def test_a_wrong_store_is_refused(run, fleet, options, message):
    assert message in run("render", "ignition", "--pool=gpu", *options, "--offline", status=2).stderr


def test_a_store_gives_only_what_it_holds_under_a_valid_signature(run, fleet):
    run("publish", "dist", "staging", "--keys=keys")
    shutil.rmtree("dist")
    render = ("render", "values", "--flat", "--pool=gpu", "--offline")
    url = json.loads(run(*render, "--store=staging").stdout)["extensions/agent/x86-64/url"]
    assert url == "https://staging.example.org/agent/agent-1.4.2-x86-64.raw"
    assert run(*render, "--store=production", status=1).stdout == ""
    Path("stores/staging/agent/SHA256SUMS.gpg").unlink()
    assert run(*render, "--store=staging", status=1).stdout == ""


def test_matrix_tests_each_image_among_those_of_its_pool(fleet):
    nodes = {image.file: image.node for image in sysextctl.missing_images("stores/staging")}
    assert nodes["gpu-tools-2.1.0-x86-64.raw"] == "gpu-tools@2.1.0 agent@1.4.2"
    assert nodes["agent-1.5.0-arm64.raw"] == "agent@1.5.0 debug-tools@1.0.0"


def test_test_covers_every_pool_and_reports_each(run, fleet, monkeypatch):
    workspace = Workspace.open(None, project_required=True)
    nodes = guests.nodes_to_test(workspace, sysextctl.NodeOptions(), sysextctl.GuestOptions())
    assert [(options.pool, options.role, *view.architectures) for view, options in nodes] == [
        ("control", "controller", "x86-64"),
        ("general", "worker", "x86-64"),
        ("gpu", "worker", "x86-64"),
        ("arm", "worker", "arm64"),
    ]
    examined = []

    @contextmanager
    def booted(machine, config, served, *, console_log, **options):
        console_log.write_text("console")
        yield SimpleNamespace(name="a mock", accelerator="tcg")

    def examine(trial, guest, expected):
        examined.append([f"{each.image.name}@{each.image.version}" for each in expected])
        with trial.asserting("it has no GPU"):
            if "gpu-tools@2.1.0" in examined[-1]:
                raise sysextctl.BootError("it has")

    monkeypatch.setattr(qemu, "require_programs", lambda architecture: None)
    monkeypatch.setattr(testbed, "booted", booted)
    monkeypatch.setattr(Trial, "examine", examine)
    Path("disk.img").write_bytes(b"")
    result = run("test", "--image=disk.img", "--arch=amd64", "--no-reboot", "--json", status=1)
    usual = ["agent@1.5.0", "debug-tools@1.0.0"]
    assert examined == [usual, usual, ["agent@1.4.2", "gpu-tools@2.1.0"]]
    verdicts = {report["pool"]: report["passed"] for report in json.loads(result.stdout)["guests"]}
    assert verdicts == {"control": True, "general": True, "gpu": False}
    assert [str(path) for path in Path().glob("test-logs/**/*.log")] == ["test-logs/gpu/x86-64/console.log"]


def test_hints_name_the_stores_and_the_pool_at_fault(run, fleet):
    assert "--store or --url: staging, production" in run("render", "values", status=2).stderr
    with Path("sysext.yaml").open("a") as file:
        file.write("  undecided:\n")
    assert "`versions` of the pool undecided" in run("render", "values", "--url=staging", status=2).stderr


def test_the_registries_script_has_a_pools_own(run):
    def node(upstream):
        return {"containerd": {"registries": [{"upstream": upstream, "server": "https://a.example.org"}]}}

    project(
        yaml.safe_dump({"node": node("all.example.org"), "pools": {"p": {"node": node("p.example.org")}}})
    )
    script = run("render", "registries", "--pool=p").stdout
    assert ("p.example.org" in script, "all.example.org" in script) == (True, False)
    assert "this node is in no pool" in run("render", "registries").stderr
    assert "there is no pool 'q'" in run("render", "registries", "--pool=q", status=2).stderr
