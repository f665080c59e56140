"""`new` installs each member of a download where it works, or says that it has not."""

import json
from pathlib import Path

import pytest

from tests.support.apt_archive import package
from tests.support.recipes import SCRIPT, image_files, sha256, static_elf, symlink, tar_bytes

RECIPE = Path("recipes/agent/recipe.yaml")
ELF = static_elf("x86-64")
UNIT = b"[Service]\nExecStart=/usr/local/bin/agent server\n"


@pytest.fixture
def drafted(run, server):
    """Drafts from a download and builds. Gives the warnings, and the image's files but for generated ones."""

    def draft(content, name="agent.tgz"):
        data = tar_bytes(content) if isinstance(content, dict) else content
        server.add(f"/v1.2.3/{name}.sha256", sha256(data))
        said = run("new", "agent", "--url", server.add(f"/v1.2.3/{name}", data)).stderr
        run("build", "agent", "--arch=x86-64")
        files = image_files(next(Path("dist/agent").glob("*.raw")))
        return said, {path: file for path, file in files.items() if "/tmpfiles.d/" not in path}

    return draft


def test_a_tree_keeps_its_shape_and_all_else_is_counted(drafted):
    members = dict.fromkeys(["bin/agent", "bin/qemu-system-x86_64", "libexec/helper", "cni/bridge"], ELF)
    members |= dict.fromkeys(
        ["lib/agent/table", "share/agent/a", "etc/agent/rules", "contrib/a.socket"], b"x"
    )
    members |= {"rootless.sh": SCRIPT, "bin/agentctl": symlink("agent"), "LICENSE": b"", "share/man/a.1": b""}
    said, files = drafted({f"agent-1.2.3/{path}": data for path, data in members.items()})
    assert sorted(path.removeprefix("/usr/") for path in files) == [
        *("bin/agent", "bin/agentctl", "bin/qemu-system-x86_64", "lib/agent/table", "libexec/helper"),
        *("share/agent/a", "share/sysext-defaults/agent/agent/rules"),
    ]
    assert "left out 3 of the files" in said
    for line in (
        '{from: "*/cni/bridge", to: /usr/libexec/agent/}',
        '{from: "*/contrib/a.socket", to: /usr/lib/systemd/system/}',
        '{from: "*/rootless.sh", to: /usr/bin/}',
    ):
        assert f"      # - {line}\n" in RECIPE.read_text()


@pytest.mark.parametrize(
    ("members", "paths", "warning"),
    [
        (
            {"bin/agent": ELF, "lib/systemd/system/agent.service": UNIT},
            "/usr/local/bin/agent /usr/local/lib/systemd/system/agent.service",
            "",
        ),
        ({"bin/jq": ELF, "lib/jq/a": b""}, "/usr/local/bin/jq /usr/local/lib/jq/a", "Flatcar has jq too"),
        (
            {"opt/kata/bin/kata": ELF, "opt/kata/share/a": b""},
            "/usr/bin/kata /usr/lib/agent/bin/kata /usr/lib/agent/share/a",
            "expects to lie in /opt/kata",
        ),
        ({"bin/a": ELF, "sbin/a": SCRIPT}, "/usr/bin/a", "sbin/a is left out"),
        ({"bin/a": ELF, **{f"data/{n}/f": b"" for n in range(99)}}, "/usr/bin/a", "left out 99 of the files"),
        (
            {"buildx-v1.2.3.linux-amd64": ELF + b"docker-cli-plugin-metadata"},
            "/usr/local/lib/docker/cli-plugins/docker-buildx",
            "",
        ),
    ],
    ids=["unit", "host's", "opt", "twice", "many", "plugin"],
)
def test_programs_go_where_they_are_looked_for(drafted, members, paths, warning):
    said, files = drafted(members)
    assert sorted(files) == paths.split() and warning in said
    assert len(RECIPE.read_text().splitlines()) < 30


def test_a_package_keeps_its_paths_and_points_at_apt(drafted):
    members = {"usr/sbin/agentd": ELF, "usr/lib/x86_64-linux-gnu/agent/a": b"", "etc/init.d/agent": SCRIPT}
    said, files = drafted(package("agentd", files=members).data, "agentd.deb")
    assert sorted(files) == ["/usr/bin/agentd", "/usr/lib/x86_64-linux-gnu/agent/a"]
    assert "`sysextctl new agent --apt agentd`" in said and "etc/init.d/agent" in said


@pytest.mark.parametrize(("given", "other"), [("a", "a-arm64"), ("a", "a-aarch64"), ("a-arm64", "a")])
def test_only_the_download_for_arm64_may_name_its_architecture(run, server, given, other):
    for name in (given, other):
        arch, word = ("x86-64", "amd64") if name == "a" else ("arm64", "arm64")
        server.add(f"/v1.2.3/{name}", static_elf(arch))
        server.add(f"/v1.2.3/sha256sum-{word}.txt", f"{sha256(static_elf(arch))}  {name}\n")
    run("new", "agent", "--url", f"{server.url}/v1.2.3/{given}")
    run("build", "agent")
    for arch in ("x86-64", "arm64"):
        assert image_files(Path(f"dist/agent/agent-v1.2.3-{arch}.raw"))["/usr/bin/agent"][1] == static_elf(
            arch
        )


def test_a_githubs_release_tells_the_name_of_its_checksums(run, server, monkeypatch):
    monkeypatch.setenv("GITHUB_SERVER_URL", server.url)
    monkeypatch.setenv("GITHUB_API_URL", f"{server.url}/api/v3")
    names = ["agent", "Agent_CHECKSUMS.txt.sig", "Agent_CHECKSUMS.txt"]
    server.add("/api/v3/repos/a/b/releases/tags/v1.2.3", json.dumps({"assets": [{"name": n} for n in names]}))
    folder = "/a/b/releases/download/v1.2.3"
    server.add(f"{folder}/{names[2]}", f"{sha256(ELF)}  agent\n")
    run("new", "agent", "--url", server.add(f"{folder}/agent", ELF))
    assert "/v${{version}}/Agent_CHECKSUMS.txt" in RECIPE.read_text()
