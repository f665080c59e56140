"""What `make demo` left in dist/, tried with the programs that a node uses. Run by `make demo-test`."""

import platform
import shutil
from pathlib import Path

import pytest
import yaml

from scripts.packages import ROOT, SetupError, run
from tests.conftest import missing

OUT = ROOT / "dist"
WORK = ROOT / "build/demo"
KEYRING = WORK / "keys/openpgp.gpg"
NAMES = ("kubernetes", "containerd", "node-exporter")
HOST = {"x86_64": "x86-64", "aarch64": "arm64"}[platform.machine()]


@pytest.fixture(scope="module")
def project():
    if not (WORK / "sysext.yaml").exists():
        missing("there is no demo output: run make demo")
    return yaml.safe_load((WORK / "sysext.yaml").read_text())["extensions"]


def version(project, name):
    return project[name]["version"] if name in project else missing(f"make demo could not build {name}")


def image(project, name, architecture=HOST):
    (path,) = (OUT / name).glob(f"{name}-*{version(project, name)}*-{architecture}.raw")
    return path


@pytest.fixture
def merged(project, tool, namespace, tmp_path):
    """merged(COMMAND) is the output of that command, run at the top of a tree with every image merged."""
    tool("systemd-sysext")

    def inside(command):
        images = [image(project, name) for name in project]
        return run(*namespace, Path(__file__).with_name("merge.sh"), tmp_path, command, *images)

    return inside


@pytest.mark.parametrize(
    ("name", "command", "expected"),
    [
        ("kubernetes", "kubelet --version", "Kubernetes v{}"),
        ("kubernetes", "kubeadm version --output short", "v{}"),
        ("kubernetes", "kubectl version --client", "Client Version: v{}"),
        ("containerd", "containerd --version", "github.com/containerd/containerd {}"),
        ("node-exporter", "node_exporter --version", "version {}"),
    ],
)
def test_programs_run_from_the_merged_tree(project, merged, name, command, expected):
    text = expected.format(version(project, name))
    assert text in merged(f"usr/bin/{command} 2>&1")


def test_systemd_merges_all_three_and_their_units_are_upheld(project, merged):
    for name in NAMES:
        version(project, name)
    assert sorted(merged("cat usr/.systemd-sysext/extensions").split()) == sorted(NAMES)
    drop_ins = merged("cat usr/lib/systemd/system/multi-user.target.d/*.conf").splitlines()
    upheld = {unit for line in drop_ins if line.startswith("Upholds=") for unit in line[8:].split()}
    assert upheld >= {"kubelet.service", "containerd.service", "node-exporter.service"}
    assert upheld <= set(merged("ls usr/lib/systemd/system").split())


@pytest.mark.parametrize("name", NAMES)
def test_sha256sum_accepts_a_manifest_of_every_image(project, name):
    version(project, name)
    accepted = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=OUT / name, env={"LC_ALL": "C"})
    images = [image(project, name, architecture).name for architecture in project[name]["architectures"]]
    assert {f"{file}: OK" for file in (*images, "index.json")} <= set(accepted.splitlines())


@pytest.mark.parametrize("name", NAMES)
def test_gpgv_accepts_the_manifest_until_it_changes(project, name, tool, tmp_path):
    version(project, name)
    manifest = Path(shutil.copy(OUT / name / "SHA256SUMS", tmp_path))
    gpgv = (
        tool("gpgv"),
        "--homedir",
        tmp_path,
        "--keyring",
        KEYRING,
        OUT / name / "SHA256SUMS.gpg",
        manifest,
    )
    run(*gpgv)
    manifest.write_text(manifest.read_text() + f"{'0' * 64}  extra.raw\n")
    with pytest.raises(SetupError, match="BAD signature"):
        run(*gpgv, env={"LC_ALL": "C"})
