"""The runbooks' own commands, run in order, do what the page says.

The project builds the bundled containerd recipe from a loopback mirror, and publishes to a folder. A node
runs the real sysextctl-node against that folder, with only systemd replaced.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
import yaml

from tests.node.rig import Machine
from tests.node.updating import Node
from tests.support.manual import CODE_BLOCK
from tests.support.recipes import ROOT, image_files, sha256, static_elf, tar_bytes

RUNBOOKS = (ROOT / "docs/guides/runbooks.md").read_text()
OLD, NEW, FIXED = (f"containerd-{label}-x86-64.raw" for label in ("2.2.0-r1", "2.2.1-r1", "2.2.1-r2"))
STORE = Path("store/containerd")


class RunningNode(Node):
    """Boots from a config that was rendered from the store."""

    def __init__(self, machine, config, server):
        self.machine = machine
        self.provision(config, server)
        self.reboot()

    def linked(self):
        return Path(os.readlink(self / "/etc/extensions/containerd.raw")).name

    def power_on(self):
        label = self.linked().removeprefix("containerd-").removesuffix("-x86-64.raw")
        release = "/usr/lib/extension-release.d/extension-release.containerd"
        self.machine.write(release, f"SYSEXT_VERSION={label}\n".encode())


class Operator:
    """Has published containerd 2.2.0, which the node runs."""

    def __init__(self, run, server, machine):
        self.run, self.server, self.tags = run, server, []
        server.folder = Path.cwd()
        self.project = {
            "keyring": "keys/openpgp.gpg",
            "architectures": ["x86-64"],
            "stores": {"production": {"to": "store", "url": f"{server.url}/store"}},
            "node": {"updates": "patch"},
        }
        self.edit('extensions: {containerd: "2.2"}')
        run("keygen", "keys")
        self.build("2.2.0")
        self.publish()
        config = json.loads(run("render", "ignition", "--store=production").stdout)
        self.node = RunningNode(machine, config, server)

    def edit(self, text):
        self.project |= yaml.safe_load(text)
        Path("sysext.yaml").write_text(json.dumps(self.project))

    def release_upstream(self, version, runc="1.3.4"):
        archive = f"containerd-{version}-linux-amd64.tar.gz"
        program = {"data": static_elf() + version.encode(), "mode": 0o755}
        data = tar_bytes({"bin/containerd": program, "bin/ctr": program})
        self.serve(
            f"containerd/containerd/releases/download/v{version}", archive, data, f"{archive}.sha256sum"
        )
        self.server.add(f"/raw/containerd/containerd/v{version}/script/setup/runc-version", f"v{runc}\n")
        self.release_runc(runc)
        self.tags.insert(0, {"tag_name": f"v{version}", "draft": False, "prerelease": False})
        self.server.add("/api/repos/containerd/containerd/releases", json.dumps(self.tags))

    def release_runc(self, version):
        folder = f"opencontainers/runc/releases/download/v{version}"
        self.serve(folder, "runc.amd64", static_elf() + version.encode(), "runc.sha256sum")

    def serve(self, folder, name, data, listing):
        self.server.add(f"/github/{folder}/{name}", data)
        self.server.add(f"/github/{folder}/{listing}", f"{sha256(data)}  {name}\n")

    def build(self, version):
        self.release_upstream(version)
        self.run("lock", "--update")
        self.run("build")

    def publish(self):
        self.run("publish", "dist", "production", "--keys", "keys")

    def follow(self, runbook, step, block=None):
        """Do what a step's blocks say, or one of them. Return what each command wrote to stdout."""
        section = RUNBOOKS.split(f"\n## {runbook}\n")[1].split("\n## ")[0]
        text = re.search(rf"(?ms)^{step}\. .*?(?=^\S|\Z)", section)[0]
        blocks, outputs = CODE_BLOCK.findall(text), []
        assert blocks
        for language, body in blocks if block is None else [blocks[block]]:
            if language == "yaml":
                self.edit(textwrap.dedent(body))
            else:
                outputs += [self.type(line.strip()) for line in body.splitlines()]
        return outputs

    def type(self, line):
        if line == "sysextctl test":
            return None  # it needs a VM, which tests/vm has
        if line.startswith("sudo "):
            return self.node.machine.finish(self.node.machine.start(line.removeprefix("sudo ")))
        if not line.startswith("sysextctl "):
            return subprocess.check_output(["bash", "-c", line], text=True, timeout=30)
        command, _, file = line.partition(" > ")
        output = self.run(*shlex.split(command)[1:]).stdout
        if file:
            Path(file).write_text(output)
        return output


@pytest.fixture
def operator(run, server, tool, tmp_path, monkeypatch):
    for name in ("mksquashfs", "unsquashfs", "curl", "gpg", "jq", "flock"):
        tool(name)
    hosts = {"github.com": "github", "api.github.com": "api", "raw.githubusercontent.com": "raw"}
    mirrors = (f"https://{host}={server.url}/{folder}" for host, folder in hosts.items())
    monkeypatch.setenv("SYSEXTCTL_MIRROR", " ".join(mirrors))
    with Machine(tmp_path / "root") as machine:
        yield Operator(run, server, machine)


def offered():
    return set(re.findall(r"\S+\.raw", (STORE / "SHA256SUMS").read_text()))


def take_new_release(operator):
    operator.build("2.2.1")
    operator.publish()
    operator.node.run("update")
    operator.node.reboot()
    assert operator.node.linked() == NEW


def test_a_bad_release_leaves_the_store_the_node_and_new_configs(operator):
    take_new_release(operator)
    assert "2.2.1-r1" in operator.follow("A bad release", 1)[0]
    operator.follow("A bad release", 2)
    assert offered() == {OLD}
    _, status = operator.follow("A bad release", 3, block=0)
    assert "next: 2.2.0-r1" in status and operator.node.asks_for_reboot()
    operator.follow("A bad release", 4)
    assert set(re.findall(r"containerd-[^/]+-x86-64\.raw", Path("worker.ign").read_text())) == {OLD}


def test_a_node_leaves_a_bad_release_without_the_store(operator):
    take_new_release(operator)
    operator.server.folder = None
    operator.follow("A bad release", 3, block=1)
    assert operator.node.linked() == OLD


def test_a_stolen_key_no_longer_signs_for_the_node(operator):
    shutil.copytree("store", "thiefs-store")
    operator.follow("A stolen key", 3)
    (update,) = operator.follow("A stolen key", 5)
    assert update.count("followed key handover") == 2 and "`followed key handover` twice" in RUNBOOKS
    take_new_release(operator)
    shutil.copytree("thiefs-store", "store", dirs_exist_ok=True)
    assert "SHA256SUMS has the wrong signature" in operator.node.run("update", status=1)


def test_after_a_lost_key_the_node_updates_again(operator):
    operator.edit("format: verity")  # so that the store also holds a certificate of the lost key
    take_new_release(operator)
    for secret in Path("keys").glob("*.key"):
        secret.unlink()
    operator.follow("A lost key", 1)
    operator.node.run("update", status=1)
    shutil.copy("keys/openpgp.gpg", ".")
    operator.follow("A lost key", 3)
    operator.build("2.2.2")
    operator.publish()
    operator.node.run("update")
    assert operator.node.linked() == "containerd-2.2.2-r1-x86-64.raw"


@pytest.mark.parametrize("step", [1, 2])
def test_an_interrupted_publish_is_finished_with_or_without_the_images(operator, step):
    """This is the worst moment to stop. tests/publish/test_interruptions.py kills a publisher at each."""
    signature = (STORE / "SHA256SUMS.gpg").read_bytes()
    operator.build("2.2.1")
    operator.publish()
    (STORE / "SHA256SUMS.gpg").write_bytes(signature)
    assert "SHA256SUMS has the wrong signature" in operator.node.run("update", status=1)
    operator.run("verify", "production", status=1)
    if step == 1:
        operator.follow("An interrupted publish", 1)
    else:
        shutil.rmtree("dist")
        assert json.loads(operator.follow("An interrupted publish", 2)[1]) == {"include": []}
    operator.follow("An interrupted publish", 3)
    operator.node.run("update")
    assert operator.node.linked() == NEW


def test_a_changed_file_is_told_from_an_interruption_and_restored(operator):
    (STORE / "SHA256SUMS").write_text("changed\n")
    message = re.search(r"a file `(.*?)`", RUNBOOKS)[1]
    assert message in operator.run("republish", "production", "--keys", "keys", status=1).stderr
    (STORE / "SHA256SUMS").unlink()
    operator.follow("An interrupted publish", 2)
    assert offered() == {OLD}


@pytest.mark.parametrize("upstream_has_the_fix", [True, False])
def test_the_fix_for_a_cve_reaches_the_node(operator, upstream_has_the_fix):
    runbook = "A CVE in a component"
    operator.build("2.2.1")
    operator.publish()
    (found,) = operator.follow(runbook, 1)
    assert OLD in found and NEW in found
    if upstream_has_the_fix:
        fixed = "containerd-2.2.2-r1-x86-64.raw"
        operator.release_upstream("2.2.2", runc="1.3.5")
        outdated, summary = operator.follow(runbook, 2)
        assert "2.2.2" in outdated and "runc 1.3.4 -> 1.3.5" in summary
    else:
        fixed = FIXED
        operator.release_runc("1.3.5")
        operator.follow(runbook, 3)
    found = operator.follow(runbook, 4)[1]
    assert NEW in found and fixed not in found
    operator.follow(runbook, 5)
    assert offered() == {fixed}
    operator.node.run("update")
    assert image_files(operator.node / "/etc/extensions/containerd.raw")["/usr/bin/runc"][1].endswith(
        b"1.3.5"
    )


def test_troubleshooting_quotes_messages_that_a_node_prints():
    page = (ROOT / "docs/guides/troubleshooting.md").read_text()
    tables = re.findall(r"(?s)\| Message \|.*?\n\n", page)
    for table, script in zip(tables, ["fetch.sh", "sysextctl-node.sh"], strict=True):
        source = (ROOT / "sysextctl/node/scripts" / script).read_text().replace("$name", "NAME")
        printed = "\n".join(re.findall(r'(?:echo|say|die) "(.*?)"', source))
        messages = re.findall(r"`(.*?)`", " ".join(re.findall(r"(?m)^ *\| (.*?) \|", table)))
        assert messages and [message for message in messages if message not in printed] == []
