"""Libraries are bundled from the dependencies, and a fix in one is seen. The program is the real gpgv."""

import json
import platform
import re
import subprocess
from pathlib import Path

import pytest

from sysextctl.base.arch import Arch
from tests.support.apt_archive import package
from tests.support.recipes import SCRIPT, symlink

ARCH = Arch.parse(platform.machine())


@pytest.fixture
def gpgv(agent, tool):
    """Gives the program, and its libraries by their paths in a package."""
    program = tool("gpgv")
    loaded = re.findall(r"(\S+) => (/\S+)", subprocess.check_output(["ldd", program], text=True, timeout=60))
    libraries = {f"usr/lib/{ARCH.uname}-linux-gnu/{name}": Path(path).read_bytes() for name, path in loaded}
    Path("sysext.yaml").write_text(f"architectures: [{ARCH}]\nextensions: {{agent: }}\n")
    return Path(program).read_bytes(), libraries


@pytest.fixture
def offer(agent, gpgv):
    """Serves a program, its libraries, and dependencies that it never uses."""
    program, libraries = gpgv

    def serve(version="2.0-1"):
        needs = "libc6, libgone1 | libvirtual1 (>= 2), libunused1, debconf"
        agent.publish(
            package("agent", files={"usr/bin/agent": program}, Depends=needs),
            package("libgcrypt20", version, libraries, Provides="libvirtual1 (= 2)", Source="crypto"),
            *map(package, ("libunused1", "libc6", "debconf")),
        )

    serve()
    return serve


def test_only_what_is_used_is_locked_bundled_and_in_the_sbom(agent, offer):
    agent.run("build")
    assert agent.locked(ARCH) == {"agent": "1.0.0-1", "libgcrypt20": "2.0-1"}
    files = agent.files()
    assert "/usr/lib/bundled/agent/libgcrypt.so.20" in files
    assert not [path for path in files if path.endswith("/libc.so.6") or "-linux-gnu" in path]
    assert files["/usr/share/doc/agent/bundled/libgcrypt20/copyright"][1] == b"Of libgcrypt20\n"
    (sbom,) = Path("dist/agent").glob("*.spdx.json")
    assert {"agent", "libgcrypt20"} <= {each["name"] for each in json.loads(sbom.read_text())["packages"]}
    assert "pkg:deb/debian/crypto@2.0-1?" in sbom.read_text()  # advisories are filed by source package


def test_a_fix_in_a_library_is_shown_with_the_revision_and_then_taken(agent, offer, server):
    agent.run("lock")
    offer("2.0-1+deb13u1")
    agent.run("lock")
    assert agent.locked(ARCH)["libgcrypt20"] == "2.0-1"
    server.requests.clear()
    shown = agent.run("outdated").output
    assert not [path for path, _ in server.requests if path.endswith(".deb")]
    for said in (shown, agent.run("lock", "--update").output):
        assert re.search(r"agent/libgcrypt20 2\.0-1 \S+ 2\.0-1\+deb13u1", said)
        assert "must rise to 1" in said or "set `revision: 1`" in said
    assert agent.locked(ARCH)["libgcrypt20"] == "2.0-1+deb13u1"


def test_an_archive_that_has_gone_back_does_not_move_the_lock(agent, offer):
    agent.run("lock")
    offer("1.9-1")
    assert "older than 2.0-1" in agent.run("lock", "--update").stderr
    assert agent.locked(ARCH)["libgcrypt20"] == "2.0-1"


def test_a_library_that_no_dependency_has_is_named(agent, offer):
    agent.recipe({"without": ["libvirtual1"]})
    said = agent.run("build", status=1).stderr
    assert "libgcrypt.so.20, which /usr/bin/agent needs" in said and "`packages`" in said


@pytest.mark.parametrize("listed", [["agent"], ["agent", "libgcrypt20"]])
def test_a_library_that_debian_reaches_by_an_alternative_is_bundled(agent, gpgv, listed):
    program, libraries = gpgv
    (link,) = (path for path in libraries if path.endswith("/libgcrypt.so.20"))
    target = link.replace("/libgcrypt", "/choice/libgcrypt")
    libraries |= {f"{target}.1": libraries.pop(link), target: symlink("libgcrypt.so.20.1")}
    agent.publish(
        package("agent", files={"usr/bin/agent": program}, Depends="libgcrypt20"),
        package(
            "libgcrypt20", files=libraries, postinst=f"update-alternatives --install /{link} a /{target} 1"
        ),
    )
    agent.recipe({"packages": listed, "exclude": ["libc.so.6"]})
    agent.run("build", "--strict")
    files = agent.files()
    assert "/usr/lib/bundled/agent/libgcrypt.so.20" in files and not any("-gnu" in path for path in files)


def test_an_image_is_stale_once_the_lock_has_a_fix(agent):
    render = ("render", "ignition", "--pin=hash", "--url=https://example.org")
    agent.publish(package("agent", files={"usr/bin/agent": SCRIPT}))
    agent.run("build")
    assert "warning" not in agent.run(*render).stderr
    agent.publish(package("agent", "1.0.0-2", {"usr/bin/agent": SCRIPT}))
    agent.run("lock", "--update")
    assert "the lock has other bytes" in agent.refusal(*render, status=2)


def test_each_architecture_has_its_own_version(agent):
    versions = {"amd64": "1:1.4.8-2", "arm64": "1:1.4.8-2+b1"}
    agent.publish(*(package("agent", version, Architecture=name) for name, version in versions.items()))
    Path("sysext.yaml").write_text("extensions: {agent: }\n")
    agent.run("lock")
    assert [agent.locked(arch)["agent"] for arch in Arch] == list(versions.values())
    assert json.loads(Path("sysext.lock").read_text())["extensions"]["agent"]["requests"] == {
        "latest": "1.4.8"
    }


def test_an_update_follows_the_archive_to_a_new_minor(agent):
    for version in ("1.0.0-1", "1.1.0-1"):
        agent.publish(package("agent", version))
        agent.run("lock", "--update")
    assert agent.locked() == {"agent": "1.1.0-1"}


def test_a_locked_build_refuses_a_recipe_that_names_other_packages(agent):
    agent.publish(package("agent", files={"usr/bin/agent": SCRIPT}), package("extra"))
    agent.run("lock")
    agent.recipe({"packages": ["agent", "extra"]})
    assert "sysext.lock" in agent.refusal("build", "--locked", status=2)
