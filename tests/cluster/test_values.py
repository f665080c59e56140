"""`render values`, and the examples that give its output to the real OpenTofu and Helm."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import sysextctl
from sysextctl.node.values import flattened
from tests.cluster.pools import of_pool, with_pools
from tests.cluster.reading import EXAMPLES, config_of, entries, one
from tests.node.rig import URL

FLEET = EXAMPLES.parent / "fleet"


def values(rig, *options):
    return json.loads(rig.run("render", "values", *options).stdout)


def files_in(values):
    return [image["file"] for images in values["extensions"].values() for image in images.values()]


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def test_each_image_has_its_version_address_and_hashes(rig):
    found = values(rig)
    assert found == sysextctl.render_values() == values(rig, "--json")
    assert {name: list(images) for name, images in found["extensions"].items()} == {
        "kubernetes": ["x86-64", "arm64"],
        "containerd": ["x86-64", "arm64"],
    }
    file = "kubernetes-v1.36.4-r10-arm64.raw"
    content = Path("dist/kubernetes", file).read_bytes()
    assert found["extensions"]["kubernetes"]["arm64"] == {
        "version": "1.36.4",
        "revision": "10",
        "file": file,
        "url": f"{URL}/kubernetes/{file}",
        "sha256": hashlib.sha256(content).hexdigest(),
        "sha512": hashlib.sha512(content).hexdigest(),
        "checksum": f"sha512-{hashlib.sha512(content).hexdigest()}",
        "replaces": [],
    }
    flat = values(rig, "--flat")
    assert len(flat) == 4 * 8
    assert flat["extensions/containerd/arm64/replaces"] == "containerd-flatcar,docker-flatcar"


def test_an_extension_for_one_architecture_with_a_plus_in_its_version(rig):
    rig.release("edge", ["1.35.1+k3s2"])
    rig.project(extensions="{containerd: 2.3.4, edge: {version: 1.35.1+k3s2, architectures: [arm64]}}")
    (image,) = values(rig)["extensions"]["edge"].values()
    assert image["url"] == f"{URL}/edge/edge-1.35.1%2Bk3s2-arm64.raw"
    assert files_in(values(rig, "--arch=amd64")) == ["containerd-2.3.4-x86-64.raw"]


def test_a_project_with_pools_gives_each_unless_one_is_named(rig):
    with_pools(rig)
    pools = values(rig)["pools"]
    assert [pool["role"] for pool in pools.values()] == ["controller", "worker", "worker", "worker"]
    assert files_in(pools["gpu"]) == ["kubernetes-v1.36.4-r10-x86-64.raw", "nvidia-1.18.0-x86-64.raw"]
    assert values(rig, "--pool=gpu") == {"extensions": pools["gpu"]["extensions"]}
    assert values(rig, "--arch=arm64") == {"pools": {"arm": pools["arm"]}}
    assert files_in(values(rig, "nvidia", "--arch=arm64")) == ["nvidia-1.18.0-arm64.raw"]
    assert values(rig, "--flat")["pools/gpu/extensions/nvidia/x86-64/version"] == "1.18.0"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--pool=gpus"], "there is no pool 'gpus'"),
        (["--store=production"], "there is no store 'production'"),
        (["nvida"], "'nvida' is not among the extensions"),
        (["--version=nvida=1.18.0"], "'nvida' is not among the extensions"),
        (["--version=kubernetes=1.30.1"], "1.30.1"),
        (["--version=kubernetes=${V}"], "no fixed hash can follow"),
    ],
)
def test_refusals(rig, options, message):
    with_pools(rig)
    result = rig.run("render", "values", *options, status=2)
    assert (message in result.stderr, result.stdout) == (True, ""), result.stderr


NAMES = st.text("a1._-", min_size=1, max_size=4)


@given(
    st.dictionaries(NAMES, st.dictionaries(NAMES, st.text(max_size=3), min_size=1, max_size=3), max_size=3)
)
def test_the_flat_form_loses_nothing(nested):
    restored = {}
    for key, text in flattened(nested).items():
        outer, inner = key.split("/")
        restored.setdefault(outer, {})[inner] = text
    assert restored == nested


def test_helm_gives_each_pool_the_images_of_render_clc(rig, tool, tmp_path):
    with_pools(rig)
    Path("values.json").write_text(rig.run("render", "values").stdout)
    arguments = ("template", "demo", FLEET / "chart", "--values=values.json")
    done = call(tool("helm"), *arguments, env={"HOME": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    objects = list(yaml.safe_load_all(done.stdout))
    assert len(objects) == 3
    for pool in ("general", "gpu", "arm"):
        wanted = {path: entry for path, entry in of_pool(rig, pool).items() if "/extensions/" in path}
        assert entries(config_of(one(objects, "KubeadmConfigTemplate", f"demo-{pool}-"))) == wanted


def test_opentofu_reads_the_flat_form_and_sees_no_change_later(rig, tool, tmp_path):
    with_pools(rig)
    with Path("sysext.yaml").open("a") as project:
        project.write("stores: {production: {to: dist, url: https://images.example.org}}\n")
    Path("tofu").mkdir()
    shutil.copy(FLEET / "tofu/main.tf", "tofu")
    # With only this way to install a provider, OpenTofu asks no registry.
    provider = Path(tool("terraform-provider-external_v2.4.0")).resolve().parent
    overrides = f'dev_overrides {{ "hashicorp/external" = "{provider}" }}'
    Path("tofu/rc").write_text(f"provider_installation {{\n{overrides}\n}}\n")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(tmp_path), "TF_CLI_CONFIG_FILE": str(tmp_path / "tofu/rc")}

    def tofu(*arguments, status=0):
        done = call(tool("tofu"), *arguments, "-no-color", cwd="tofu", env=environment)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def written():
        return {
            p: p.stat().st_mtime_ns for p in Path().rglob("*") if p.parts[0] not in ("tofu", ".terraform.d")
        }

    before = written()
    tofu("apply", "-auto-approve")
    tofu("plan", "-detailed-exitcode")  # 2 if there is a change
    assert written() == before
    outputs = json.loads(Path("tofu/terraform.tfstate").read_text())["outputs"]
    assert outputs["versions"]["value"] == {"kubernetes": "1.36.4", "containerd": "2.3.4"}
    ignition = outputs["ignition"]["value"]
    assert call(rig.validator, "-", input=ignition).returncode == 0
    ours = rig.ignition("--pool=general", "--store=production")
    wanted = {path: entry for path, entry in entries(ours).items() if "/extensions/" in path}
    assert entries(json.loads(ignition)) == wanted
    assert "there is no pool 'gpus'" in tofu("plan", "-var=pool=gpus", status=1)
