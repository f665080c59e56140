"""Installed outside the checkout, with its declared dependencies alone, sysextctl builds and renders."""

import json
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from examples.demo.layout import NODE_EXPORTER
from examples.demo.server import serve
from scripts.packages import run
from tests.support import installing
from tests.support.installing import git_url, install, wheel

repository = installing.repository


@pytest.mark.parametrize("origin", [wheel, git_url])
def test_installed_package_builds_a_bundled_recipe_and_renders(origin, repository, tmp_path, tool):
    unsquashfs = tool("unsquashfs")
    sysextctl = install(origin(repository), tmp_path / "venv") / "sysextctl"

    # Any small program of this machine will do as the release's binary.
    program, arch = Path(shutil.which("true")), {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    release = tmp_path / "mirror" / NODE_EXPORTER.folder("1.9.0")
    release.mkdir(parents=True)
    NODE_EXPORTER.write(release, "1.9.0", {arch: {"node_exporter": program}})
    with serve(tmp_path / "mirror") as server:
        build = ("build", "node-exporter@1.9.0", "--arch", arch, "--cache", "cache", *server.mirror_options)
        run(sysextctl, *build, cwd=tmp_path, env={"PYTHONPATH": "", **server.environment})

    (image,) = tmp_path.glob("dist/node-exporter/*.raw")
    assert (
        subprocess.check_output([unsquashfs, "-cat", image, "usr/bin/node_exporter"]) == program.read_bytes()
    )
    assert "ExecStart=" in run(unsquashfs, "-cat", image, "usr/lib/systemd/system/node-exporter.service")

    # Updates and a registry bring in the scripts that the package carries as data.
    run(sysextctl, "keygen", "keys", cwd=tmp_path, env={"PYTHONPATH": ""})
    (tmp_path / "sysext.yaml").write_text(
        "url: https://sysext.example.org\nkeyring: keys/openpgp.gpg\nextensions: {node-exporter: 1.9.0}\n"
        "node: {updates: patch, containerd: {registries: [{upstream: registry.example.org}]}}\n"
    )
    render = (sysextctl, "render")
    config = json.loads(run(*render, "ignition", "--arch", arch, cwd=tmp_path, env={"PYTHONPATH": ""}))
    sources = [file.get("contents", {}).get("source") for file in config["storage"]["files"]]
    assert f"https://sysext.example.org/node-exporter/{image.name}" in sources
    assert "registry.example.org" in run(*render, "registries", cwd=tmp_path, env={"PYTHONPATH": ""})
