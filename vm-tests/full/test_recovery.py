"""A node's ways back from a bad release, with the real systemd and real reboots."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from rig import ROOT, butane

from examples.demo import mirror
from sysextctl.node.parts.updates import BOOT_UNIT, PROGRAM, UPDATE_UNIT
from sysextctl.vm.guest import RebootError

IDLE = ["containerd-flatcar", "docker-flatcar"]  # each boot is seconds shorter without them
SERVICE = "[Service]\nExecStart=/bin/sh -c '{}'\nRestart=always\nRestartSec=3\n"
LIMITS = "[Service]\nEnvironment=STEADY_SECONDS=8 START_SECONDS=30\n"
HURRY = {f"/etc/systemd/system/{BOOT_UNIT}.d/hurry.conf": LIMITS}
SETTINGS = {"updates": "patch", "autoRollback": True, "snippets": {"all": ["hurry.yaml"]}}


def recipe(workshop, crashes=False):
    """`hello` prints its version. One of its units waits for a file that never comes, and fails meanwhile."""
    files = {
        "/usr/bin/hello": "#!/bin/sh\necho ${{version}}\n",
        "/usr/lib/systemd/system/hello.service": SERVICE.format("sleep 2; exit 1" if crashes else "sleep 1d"),
        "/usr/lib/systemd/system/waiting.service": SERVICE.format("exit 1").replace("=3", "=1h"),
    }
    keys = {"start": ["waiting.service", "hello.service"], "waitsFor": {"waiting.service": "/etc/never"}}
    probes = [{"exec": ["hello"], "expect": "${{version}}"}, {"tcp": "22", "expect": "SSH"}]
    workshop.recipe("hello", files, versionPrefix="v", replaces=IDLE, probes=probes, **keys)


def publish(workshop, *specs, crashes=False):
    """Publish just these, so that the output folder cannot bring others back."""
    recipe(workshop, crashes)
    shutil.rmtree(workshop.out)
    workshop.build(*specs)
    workshop.cli("publish", workshop.out, "store", "--keys", "keys")


def recall(workshop, version):
    workshop.cli("withdraw", "store", f"hello@{version}", "--recall", "--keys", "keys")


def update(node):
    node.sh(f"systemctl start {UPDATE_UNIT} || {{ journalctl -n 40 -u {UPDATE_UNIT}; false; }}")


def status(node, name="hello"):
    listed = json.loads(node.sh([PROGRAM, "status", "--json"]))["extensions"]
    return next(each for each in listed if each["name"] == name)


def link(node):
    """The version of the next boot, and whether that boot is asked for."""
    return status(node)["next"], node.run("test -e /run/reboot-required").status == 0


def await_verdict(node):
    node.wait_for(f"! systemctl is-active {BOOT_UNIT}")
    assert node.sh(f"systemctl show -P Result {BOOT_UNIT}") == "success"


def reboot_and_return_to(node, version):
    """Reboot into a bad image. The node must reboot once more by itself, into this version."""
    count = "journalctl -q --list-boots | wc -l"
    boots, is_back = int(node.sh(count)), False
    node.guest.reboot()
    with suppress(RebootError):
        is_back = node.run("hello").output.strip() == version
    if not is_back:
        node.guest.await_next_boot()
    node.settle()
    await_verdict(node)
    assert (node.sh("hello"), int(node.sh(count))) == (version, boots + 2)


@pytest.mark.on("stable", anywhere=True)
def test_a_node_survives_a_crash_recalls_a_replay_rollbacks_and_a_full_disk(boot, workshop):
    store = workshop.folder / "store"
    recipe(workshop)
    workshop.recipe("other", {"/usr/share/other": "${{version}}"})
    workshop.write("hurry.yaml", butane(HURRY))
    workshop.build_demo(mirror.node_exporter, also={"hello": "1.0.0", "other": "1.0.0"}, node=SETTINGS)
    workshop.cli("publish", workshop.out, store, "--keys", "keys")
    with boot(workshop.render(), store) as node:
        # A held extension stays while another moves.
        node.sh([PROGRAM, "hold", "other"])
        publish(workshop, "hello@1.0.1", "other@1.0.1")
        update(node)
        assert (link(node), status(node, "other")["next"]) == (("1.0.1", True), "1.0.0")

        # A recall before the reboot, and then a replay of the store as it was.
        earlier = shutil.copytree(store, workshop.folder / "earlier")
        recall(workshop, "1.0.1")
        update(node)
        assert link(node) == ("1.0.0", False)
        node.serve(earlier)
        refused = node.run([PROGRAM, "update"])
        assert (refused.status, "hello: refusing an old index" in refused.output) == (1, True), refused.output
        assert link(node) == ("1.0.0", False)
        node.serve(store)

        # Five updates without a reboot. The last one's service crashes, so the node needs its first image.
        for patch in range(2, 7):
            publish(workshop, f"hello@1.0.{patch}", crashes=patch == 6)
            update(node)
        assert status(node)["onDisk"] == ["1.0.0", "1.0.6"]
        reboot_and_return_to(node, "1.0.0")
        assert "hello.service is not running" in node.sh(f"journalctl -b -1 -u {BOOT_UNIT}")
        assert "rolledBackFrom: 1.0.6" in node.sh(["sudo", "-u", "core", PROGRAM, "status"])
        served = node.wait_for(
            "curl -fsS 127.0.0.1:9100/metrics | grep -e ^sysextctl -e ^node_textfile_scrape"
        )
        assert set(served.splitlines()) >= {
            'sysextctl_extension_info{extension="hello",next="1.0.0",running="1.0.0"} 1',
            'sysextctl_extension_rolled_back{extension="hello"} 1',
            'sysextctl_extension_held{extension="other"} 1',
            "node_textfile_scrape_error 0",
        }

        # The next good patch passes its trial.
        publish(workshop, "hello@1.0.7")
        update(node)
        node.reboot()
        await_verdict(node)
        assert (node.sh("hello"), status(node)["onTrial"], link(node)) == ("1.0.7", False, ("1.0.7", False))

        # A recall after the reboot: the newest sound image is lower, and is no longer on the disk.
        recall(workshop, "1.0.7")
        update(node)
        assert link(node) == ("1.0.5", True)
        node.sh(f"systemctl reload systemd-sysext && {PROGRAM} boot")  # in place of a reboot
        assert (node.sh("hello"), status(node)["onTrial"]) == ("1.0.5", False)

        # Two rollbacks, the second on a full disk, and a failed download.
        publish(workshop, "hello@1.0.8")
        update(node)
        node.sh([PROGRAM, "rollback", "hello"])
        publish(workshop, "hello@1.0.9")
        node.sh(
            "fallocate -l 1T /opt/filler; cat /dev/zero >/opt/filler2; sync; cat /dev/zero >>/opt/filler2;"
            f"{PROGRAM} rollback hello && {PROGRAM} update 2>&1 | grep 'is full' && rm /opt/filler*"
        )
        (store / "hello/hello-v1.0.9-x86-64.raw").unlink()
        assert "cannot download" in node.run([PROGRAM, "update"]).output
        node.reboot()
        assert (node.sh("hello"), node.sh("cat /usr/share/other")) == ("1.0.0", "1.0.0")
        assert status(node)["rejected"] == ["1.0.5", "1.0.6", "1.0.8"]


@pytest.mark.on("next")
def test_a_node_that_merges_early_returns_from_a_crash_and_from_an_image_that_does_not_merge(boot, workshop):
    recipe(workshop)
    workshop.write("hurry.yaml", butane(HURRY))
    workshop.project({"hello": "1.0.0"}, node=SETTINGS)
    workshop.build()
    workshop.cli("publish", workshop.out, "store", "--keys", "keys")
    with boot(workshop.render("--pin", "signature"), workshop.folder / "store") as node:
        publish(workshop, "hello@1.0.1", crashes=True)
        update(node)
        reboot_and_return_to(node, "1.0.0")

        publish(workshop, "hello@1.0.2")
        update(node)
        node.sh("dd if=/dev/zero of=/etc/extensions/hello.raw count=1 conv=notrunc,fsync")
        reboot_and_return_to(node, "1.0.0")
        assert "1.0.2 is not merged" in node.sh(f"journalctl -b -1 -u {BOOT_UNIT}")

        publish(workshop, "hello@1.0.3")
        update(node)
        node.sh(f"systemctl reload systemd-sysext && {PROGRAM} boot")  # in place of a reboot
        now = status(node)
        assert (now["running"], now["onTrial"], now["rejected"]) == ("1.0.3", False, ["1.0.1", "1.0.2"])


@pytest.mark.on("stable", "next")
def test_a_config_of_release_2a6effe_updates_from_a_new_store(boot, workshop):
    """That release rendered it with `--pin signature`, for hello 1.0.0, `updates: patch` and these keys."""
    config = json.loads(Path(__file__).with_name("release-2a6effe.ign").read_text())
    for key in (ROOT / "tests/stored/release-2a6effe/squashfs/keys").iterdir():
        (workshop.keys / key.name).write_bytes(key.read_bytes())
    workshop.project({"hello": "1.0.0"})
    workshop.out.mkdir()
    publish(workshop, "hello@1.0.0")
    with boot(config, workshop.folder / "store") as node:
        assert node.sh("hello") == "1.0.0"
        publish(workshop, "hello@1.0.1", "hello@1.0.2")
        recall(workshop, "1.0.2")
        update(node)
        node.sh("test -e /run/reboot-required && systemctl reload systemd-sysext")
        assert node.sh("hello") == "1.0.1"
