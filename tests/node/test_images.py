import hashlib
import json
import re
from pathlib import Path

import pytest
import yaml

import sysextctl
from tests.node.rig import URL, files, links, units


def test_hash_pin_uses_the_bakerys_paths_and_the_newest_revision(rig):
    config = rig.ignition("--arch", "aarch64")
    name = "kubernetes-v1.36.4-r10-arm64.raw"
    assert files(config)[f"/opt/extensions/kubernetes/{name}"] == f"{URL}/kubernetes/{name}"
    digest = hashlib.sha512(name.encode()).hexdigest()
    assert config["storage"]["files"][0]["contents"]["verification"] == {"hash": f"sha512-{digest}"}
    assert links(config) == {
        "/etc/extensions/kubernetes.raw": f"/opt/extensions/kubernetes/{name}",
        "/etc/extensions/containerd.raw": "/opt/extensions/containerd/containerd-2.3.4-arm64.raw",
        "/etc/extensions/containerd-flatcar.raw": "/dev/null",
        "/etc/extensions/docker-flatcar.raw": "/dev/null",
    }


def image_of(config, name="kubernetes"):
    return Path(links(config)[f"/etc/extensions/{name}.raw"]).name


def test_the_lock_outranks_the_newest_in_the_index(rig):
    lock = {"formatVersion": 1, "extensions": {"kubernetes": {"requests": {"1.36": "1.36.3"}}}}
    Path("sysext.lock").write_text(json.dumps(lock))
    assert image_of(rig.ignition()) == "kubernetes-v1.36.3-x86-64.raw"


def test_choosing_versions_and_extensions(rig):
    rig.project(extensions='{kubernetes: ["1.36", "1.35"], containerd: }')
    assert "--version kubernetes=1.36" in rig.refusal()
    config = rig.ignition("--version", "kubernetes=v1.35")
    assert image_of(config) == "kubernetes-v1.35.8-x86-64.raw"
    assert image_of(config, "containerd") == "containerd-2.3.4-x86-64.raw"
    only = rig.ignition("kubernetes@1.36.40-rc.1")
    assert list(links(only)) == ["/etc/extensions/kubernetes.raw"]
    assert image_of(only) == "kubernetes-v1.36.40-rc.1-x86-64.raw"


def test_an_extension_for_one_architecture_is_left_off_the_other(rig):
    rig.project(extensions="{kubernetes: 1.37.0, containerd: {version: 2.3.4, architectures: [arm64]}}")
    assert list(links(rig.ignition())) == ["/etc/extensions/kubernetes.raw"]
    assert "only for arm64" in rig.refusal("--pin", "signature")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--arch arm64 --arch x86-64", "a hash fits one architecture"),
        ("--version kubernetes=${V}", "no fixed hash can follow"),
        ("--version kubernetes=1.20", "no kubernetes 1.20 is built for x86-64 (there are: 1.35.8,"),
        ("--version kubernets=1.36", "did you mean 'kubernetes'"),
        ("--version 1.36", "needs NAME=VERSION"),
        ("kubernetes@1.35 kubernetes@1.36", "named twice"),
        ("--pin signature kubernetes@1.36.40-rc.1", "is a pre-release"),
        ("--max-size 100", "over the budget of 100"),
        ("--max-size lots", "write it like 16384"),
        ("--url https://user:secret@example.org", "holds credentials"),
        ("--pin signature --keyring sysext.yaml", "holds no OpenPGP public key"),
    ],
)
def test_refusals(rig, arguments, words):
    assert words in rig.refusal(*arguments.split())


def test_requirements_are_checked(rig):
    rig.release("agent", ["1.0.0"], requires=("kubernetes >=1.37",))
    rig.project(extensions='{agent: , kubernetes: "1.36"}')
    assert "requires kubernetes >=1.37, but the set has 1.36.4" in rig.refusal()
    assert "neither the set nor the host has it" in rig.refusal("agent")


def test_the_size_is_reported_and_the_budget_is_exact(rig):
    result = rig.render("clc")
    size = len(result.stdout_bytes)
    assert f"{size:,} bytes" in result.stderr
    assert json.loads(rig.render("clc", "--json", "--max-size", size).stdout) == {
        "format": "clc",
        "size": size,
        "config": sysextctl.render_node("clc", settings=sysextctl.Settings(architectures=["amd64"])),
    }
    assert "1 over the budget" in rig.refusal("--max-size", size - 1, format="clc")


def test_a_published_index_is_read_only_with_its_signature(rig, server):
    server.folder = Path("dist").resolve()
    assert rig.ignition("--from", server.url) == rig.ignition()
    Path("dist/containerd/SHA256SUMS.gpg").write_bytes(rig.sign(b"something else"))
    assert "SHA256SUMS" in rig.render("ignition", "--from", server.url, status=1).stderr


def test_updates_are_signed_and_stay_within_the_minor(rig):
    assert not units(rig.ignition())
    rig.release("agent", ["1.4"])
    rig.project({"updates": "patch"}, extensions='{kubernetes: "1.36", agent: }')
    config = rig.ignition()
    written = files(config)
    assert written["/etc/systemd/import-pubring.gpg"] == rig.keyring
    transfer = written["/etc/sysupdate.kubernetes.d/kubernetes-v1.36.conf"].decode()
    assert "Verify=true" in transfer and "MatchPattern=kubernetes-v1.36.@v-%a.raw" in transfer
    assert b"MatchPattern=agent-1.4-r@v-%a.raw" in written["/etc/sysupdate.agent.d/agent.conf"]
    assert units(config)["sysextctl-update.timer"]["enabled"]


def test_a_variable_is_all_that_a_template_engine_sees(rig):
    registry = {"upstream": "_default", "readinessProbe": True, "hosts": [{"url": "http://127.0.0.1:1"}]}
    rig.project({"updates": "patch", "containerd": {"registries": [registry]}})
    for format in ("ignition", "butane", "clc"):
        text = rig.render(format, "--pin", "signature", "--version", "kubernetes=${V}").stdout
        assert re.findall(r"\$\{.?.?|\$\$|\{\{|%\{", text) == ["${V}"]
    assert "kubernetes=${V}" in yaml.safe_load(text)["systemd"]["units"][0]["contents"]
