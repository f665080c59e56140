"""The bundled recipes of Debian's packages, with Debian's real keys, indexes and packages."""

import json
from pathlib import Path

import pytest

from scripts.packages import SetupError
from sysextctl.builder.recipe.catalog import Catalog
from tests.conftest import missing
from tests.support.debian_mirror import DebianMirror
from tests.support.recipes import image_files

NAMES = [name for name in Catalog([]).names() if Catalog([]).load(name).versioned_by]


@pytest.fixture(scope="module")
def mirror():
    try:
        server = DebianMirror()
    except SetupError as error:
        missing(str(error))
    with server:
        yield server


def images(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*/*.raw")}


@pytest.mark.slow
def test_they_pass_strict_together_and_build_the_same_bytes_twice(mirror, run, monkeypatch):
    for name, value in mirror.environment.items():
        monkeypatch.setenv(name, value)
    hosts = ["flatcar-stable", "flatcar-lts"]
    project = {"host": hosts, "strict": True, "extensions": dict.fromkeys(NAMES)}
    Path("sysext.yaml").write_text(json.dumps(project))
    run("build")
    run("check")
    mirror.requests.clear()
    run("build", "--locked", "--cache=empty", "--out=again")
    assert all(path.endswith(".deb") for path, _ in mirror.requests)
    assert len(images("dist")) == 2 * len(NAMES) and images("again") == images("dist")

    haproxy = image_files(next(Path("dist/haproxy").glob("*-arm64.raw")))
    assert haproxy["/usr/lib/ssl/certs"] == "/etc/ssl/certs"
    tilde = image_files(next(Path("dist/tilde").glob("*-arm64.raw")))
    assert any(path.startswith("/usr/lib/aarch64-linux-gnu/transcript1/") for path in tilde)
