import gzip
import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysextctl.base.arch import Arch
from sysextctl.base.errors import NOWHERE
from sysextctl.builder.recipe.placeholders import fill_url, placeholder_values
from sysextctl.builder.scaffold.generalise import Naming, version_in
from tests.support.recipes import SCRIPT, image_files, sha256, static_elf, tar_bytes, zip_bytes
from tests.support.upstreams import VERSIONS, serve_upstreams

RECIPE = Path("recipes/agent/recipe.yaml")


def follow_advice(run, result, *options):
    for line in result.stdout.splitlines()[1:]:
        run(*shlex.split(line)[1:], *options)


def programs(arch):
    (image,) = Path("dist/agent").glob(f"*-{arch}.raw")
    return {path.removeprefix("/usr/bin/"): content[1] for path, content in image_files(image).items()}


def test_a_starter_builds_and_is_never_overwritten(run):
    follow_advice(run, run("new", "agent"))
    assert programs("arm64") == {"/usr/share/agent/version": b"0.1.0\n"}
    RECIPE.write_text("mine")
    assert "already exists" in run("new", "agent", status=2).stderr
    assert RECIPE.read_text() == "mine"
    assert "not a valid name" in run("new", "../agent", status=2).stderr


@pytest.mark.parametrize(
    ("words", "template"),
    [
        (("amd64", "arm64"), "${{goarch}}"),
        (("x86_64", "aarch64"), "${{uname}}"),
        (("x86_64", "arm64"), "x86_64"),
    ],
)
@pytest.mark.parametrize("pack", [tar_bytes, zip_bytes])
def test_the_recipe_builds_another_version_for_both_architectures(run, server, words, template, pack):
    for version in ("1.2.3", "1.3.0"):
        sums = ""
        for arch, word in zip(Arch, words, strict=True):
            top = f"tool-{version}-linux-{word}"
            members = {f"{top}/tool": static_elf(arch), f"{top}/install.sh": SCRIPT, f"{top}/a.service": b""}
            data = pack(members | {f"{top}/test/bin/check": static_elf(arch)})
            url = server.add(f"/v{version}/{top}.pkg", data)
            sums += f"{sha256(data)}  {top}.pkg\n"
        server.add(f"/v{version}/checksums.txt", sums)
    run("new", "agent", "--url", url)
    assert f"{server.url}/v${{{{version}}}}/tool-${{{{version}}}}-linux-{template}.pkg" in RECIPE.read_text()
    run("build", "agent@1.2.3")
    for arch in Arch:
        assert programs(arch) == {"tool": static_elf(arch)}


@pytest.mark.parametrize(
    ("name", "url", "expected"),
    [
        (
            "crictl",
            "github.com/kubernetes-sigs/cri-tools/releases/download/vV/crictl-vV-linux-arm64.tar.gz",
            "/usr/local/bin/crictl",
        ),
        ("tailscale", "pkgs.tailscale.com/stable/tailscale_V_amd64.tgz", "tailscale tailscaled"),
        ("kubernetes", "dl.k8s.io/release/vV/bin/linux/amd64/kubelet", "agent"),
    ],
)
def test_real_layouts(run, server, name, url, expected):
    mirrors = serve_upstreams(server)
    result = run("new", "agent", "--url", "https://" + url.replace("V", VERSIONS[name]), *mirrors)
    follow_advice(run, result, *mirrors)
    assert sorted(programs("arm64")) == sorted(programs("x86-64")) == expected.split()
    assert ("versions: {github: kubernetes-sigs/cri-tools}" in RECIPE.read_text()) == (name == "crictl")


def test_without_a_checksum_trust_stays_an_explicit_step(run, server):
    result = run("new", "agent", "--url", server.add("/agent.gz", gzip.compress(static_elf("arm64"))))
    assert "no checksum" in result.stderr
    assert "no checksum or signature is known" in run("build", "agent", "--arch=arm64", status=1).stderr
    follow_advice(run, result)
    assert programs("arm64") == {"agent": static_elf("arm64")}


def test_odd_names_stay_text(run, server):
    data = tar_bytes({"bin/a: [b] #${{c}}": SCRIPT})
    url, sums = server.add("/7/x.tgz", data), server.add("/elsewhere", sha256(data))
    result = run("new", "agent", "--url", url, "--checksums", sums, "--version", "v7", "--json")
    assert json.loads(result.stdout)["vouched"] and "/${{version}}/x.tgz" in RECIPE.read_text()
    run("build", "agent", "--arch=arm64")
    assert programs("arm64") == {"a: [b] #${{c}}": SCRIPT}


@pytest.mark.parametrize(
    ("content", "checksum", "message"),
    [
        (SCRIPT, sha256(b"other"), "digest mismatch"),
        (b"<html>Log in</html>", None, "HTML page"),
        (tar_bytes({"main.go": b"package main"}), None, "no Linux program; its members: main.go"),
        (None, None, "404"),
    ],
)
def test_a_bad_download_writes_no_recipe(run, server, content, checksum, message):
    server.add("/a-1.0.0.sha256", checksum)
    assert message in run("new", "agent", "--url", server.add("/a-1.0.0", content), status=1).stderr
    assert not Path("recipes").exists()


@pytest.mark.parametrize(
    ("path", "version"),
    [
        ("v1.35.1%2Bk3s1/k3s-arm64", "1.35.1+k3s1"),
        ("v2.0.0-rc.1/a-2.0.0-rc.1-linux-amd64.tar.gz", "2.0.0-rc.1"),
        ("1.10/node_exporter-1.10.2.linux-amd64.tar.gz", "1.10.2"),
        ("a_1.2.3_x86_64.tar.bz2", "1.2.3"),
        ("latest/a-x86_64", None),
        ("0.9.1/A-0.9.1-ubuntu20.04_x86_64.tar.gz", "0.9.1"),
        ("releases/download/v1.2/a-kernel-6.12.30.tar.gz", "1.2"),
    ],
)
def test_the_version_in_a_url(path, version):
    assert version_in(f"http://127.0.0.1:8080/{path}") == version


@given(st.lists(st.sampled_from(["1.2.3", "11.2.3", "1.2", "v", "/", "-", ".", "_", "amd64", "x86_64", "a"])))
def test_a_template_gives_back_its_url(parts):
    url = "https://1.2.3.4/" + "".join(parts)
    template = Naming("1.2.3", {Arch.X86_64: "amd64", Arch.ARM64: "arm64"}).url(url)
    assert fill_url(template, placeholder_values("1.2.3", "1.2.3", Arch.X86_64), NOWHERE) == url
