"""Updates through sysextctl-node, of an extension of a few bytes and of node-exporter."""

import re
import shutil
import time

import pytest
from rig import outcomes

from examples.demo import mirror
from sysextctl.node.parts.updates import PROGRAM, UPDATE_UNIT
from sysextctl.vm.server import GUEST_URL

STORE = "/opt/extensions/hello"
VENDOR_KEYRING = "/usr/lib/systemd/import-pubring.pgp"


def release(workshop, version, revision=0, **keys):
    """Add a release of `hello`, a program that prints which it is, to the output."""
    files = {"/usr/bin/hello": f"#!/bin/sh\necho ${{{{version}}}} r{revision}\n"}
    probes = [{"exec": ["hello"], "expect": f"{version} r{revision}", "timeout": 10}]
    idle = ["containerd-flatcar", "docker-flatcar"]  # each boot is seconds shorter without them
    workshop.recipe("hello", files, revision=revision, versionPrefix="v", probes=probes, replaces=idle)
    workshop.project({"hello": version}, **keys)
    workshop.build()


def update(node):
    """The exit status of the node's update service, and what it logged."""
    since = node.sh("journalctl -q -n 0 --show-cursor").removeprefix("-- cursor: ")
    status = node.run(["systemctl", "start", UPDATE_UNIT]).status
    return status, node.sh(f"journalctl --sync; journalctl -o cat --after-cursor '{since}'")


def state(node):
    """The linked image, the stored ones, and whether a reboot is asked for."""
    link, stored, reboot = node.sh(
        f"basename $(readlink -f /etc/extensions/hello.raw); echo $(LC_ALL=C ls {STORE});"
        "test -e /run/reboot-required && echo yes || echo no"
    ).splitlines()
    return link, stored.split(), reboot == "yes"


def run_stock_services(node):
    """Do what systemd's own two timers do. The second service fails on every node, and must not count."""
    if node.sh(". /etc/os-release; echo $VERSION_ID").split(".")[1] != "3":  # LTS has no such timers
        timers = "systemctl is-active systemd-sysupdate.timer systemd-sysupdate-reboot.timer"
        assert node.sh(timers).split() == ["active", "active"]
        unit = node.sh("systemctl show -P Id systemd-sysupdate.service")  # --wait hangs on an alias
        node.sh(f"systemctl start --wait {unit} || {{ journalctl -n 20; false; }}")
        node.run("systemctl start systemd-sysupdate-reboot")
        node.assert_no_unit_failed()


def image(label):
    return f"hello-v{label}-x86-64.raw"


def tampered_copies(workshop):
    """The output with each fault in turn, and the words in which the node refuses it."""

    def copy(name):
        return shutil.copytree(workshop.out, workshop.folder / name)

    changed_image = copy("changed-image")
    with (changed_image / "hello" / image("1.0.1")).open("r+b") as file:
        file.seek(-1, 2)  # in the padding, so only the hash can tell
        file.write(b"!")
    yield changed_image, "raw has the wrong hash"

    changed_manifest = copy("changed-manifest")
    with (changed_manifest / "hello/SHA256SUMS").open("a") as file:
        file.write(f"{'0' * 64}  extra\n")
    yield changed_manifest, "BAD signature"

    wrong_key = copy("wrong-key")
    workshop.cli("keygen", "other-keys")
    for signature in wrong_key.glob("hello/SHA256SUMS.*"):
        signature.unlink()
    workshop.cli("sign", wrong_key, "--keys", "other-keys")
    yield wrong_key, "No public key"


def test_updates_arrive_tampering_is_refused_and_rollback_works(boot, workshop):
    release(workshop, "1.0.0", node={"updates": "patch"})
    with boot(workshop.render(), workshop.out) as node:
        assert node.sh("hello") == "1.0.0 r0"
        assert node.sh("systemctl is-active sysextctl-update.timer") == "active"
        first = (image("1.0.0"), [image("1.0.0")], False)

        # Neither a new minor nor a pre-release arrives.
        release(workshop, "1.1.0")
        release(workshop, "1.0.2-rc.1")
        assert update(node)[0] == 0
        assert state(node) == first

        store = workshop.folder / "store"
        workshop.cli("publish", workshop.out, store, "--keys", "keys")
        earlier_signature = (store / "hello/SHA256SUMS.gpg").read_bytes()

        release(workshop, "1.0.1")
        run_stock_services(node)
        assert state(node) == first
        for folder, refusal in tampered_copies(workshop):
            node.serve(folder)
            status, log = update(node)
            assert status != 0
            assert re.search(refusal, log), log
            assert state(node) == first

        # Between a publisher's writes of the manifest and its signature, the node refuses; then it succeeds.
        workshop.cli("publish", workshop.out, store, "--keys", "keys")
        for signature in store.glob("hello/SHA256SUMS.*"):
            signature.write_bytes(earlier_signature)
        node.serve(store)
        status, log = update(node)
        assert (status != 0, "BAD signature" in log, state(node)) == (True, True, first), log
        workshop.cli("republish", store, "--keys", "keys")
        assert update(node)[0] == 0
        assert state(node) == (image("1.0.1"), [image("1.0.0"), image("1.0.1")], True)
        assert node.sh("hello") == "1.0.0 r0"
        node.reboot()
        assert node.sh("hello") == "1.0.1 r0"

        # After a rollback, updates leave the link be.
        node.sh([PROGRAM, "rollback", "hello"])
        node.reboot()
        assert node.sh("hello") == "1.0.0 r0"
        assert update(node)[0] == 0
        assert state(node) == (image("1.0.0"), [image("1.0.0"), image("1.0.1")], False)

        # The fix for the bad release moves the node on again.
        release(workshop, "1.0.1", revision=1)
        workshop.cli("publish", workshop.out, store, "--keys", "keys")
        assert update(node)[0] == 0
        assert state(node)[::2] == (image("1.0.1-r1"), True)


@pytest.mark.on("next", anywhere=True)
def test_upgrade_from_takes_a_node_to_a_new_patch_and_a_new_revision_through_a_reboot(workshop, flatcar):
    release(workshop, "1.0.0")
    workshop.build_demo(mirror.node_exporter)
    shutil.copytree(workshop.out, workshop.folder / "old")
    release(workshop, "1.0.1")
    exporter = mirror.node_exporter().version
    workshop.project({"hello": "1.0.1", "node-exporter": {"version": exporter, "revision": 2}})
    workshop.build("--offline")  # from the lock and the cache

    done = workshop.cli("test", *flatcar.options(), "--upgrade-from", "old", "--pin", "signature", "--json")

    passed = outcomes(done, "passed")
    for stage, patch, revision in (("first boot", "v1.0.0", "-r1"), ("after update", "v1.0.1", "-r2")):
        assert (stage, f"hello: {patch} is merged") in passed
        assert (stage, "hello: probe exec hello") in passed
        assert (stage, f"node-exporter: {exporter}{revision} is merged") in passed
        assert (stage, "node-exporter: node-exporter.service is active") in passed


@pytest.mark.on("next")
def test_updates_wait_for_our_timer_our_key_and_the_next_boot(boot, workshop):
    release(workshop, "1.0.0", node={"updates": "patch"})
    with boot(workshop.render(), workshop.out) as node:
        missing = f"curl -s -o /dev/null -w %{{http_code}} {GUEST_URL}/hello/SHA256SUMS.sha256.gpg"
        assert node.sh(missing) == "403"
        first = (image("1.0.0"), [image("1.0.0")], False)
        release(workshop, "1.0.1")
        run_stock_services(node)
        assert state(node) == first

        # The keys that the OS vendor ships do not count for our images.
        *_, (wrong_key, refusal) = tampered_copies(workshop)
        node.serve(wrong_key)
        node.write("/root/vendor.pgp", (workshop.folder / "other-keys/openpgp.gpg").read_bytes())
        node.sh(f"mount --bind /root/vendor.pgp {VENDOR_KEYRING}")
        status, log = update(node)
        assert (status != 0, refusal in log, state(node)) == (True, True, first), log
        node.sh(f"umount {VENDOR_KEYRING}")

        node.serve(workshop.out)
        status, log = update(node)
        assert status == 0, log
        updated = (image("1.0.1"), [image("1.0.0"), image("1.0.1")], True)
        run_stock_services(node)
        assert state(node) == updated
        assert node.sh("hello") == "1.0.0 r0"
        node.reboot()
        assert node.sh("hello") == "1.0.1 r0"
        node.assert_no_unit_failed()


def test_a_wrong_hash_fails_the_test_quickly_and_names_the_file(workshop, flatcar):
    release(workshop, "1.0.0")
    with (workshop.out / "hello" / image("1.0.0")).open("ab") as file:
        file.write(b"!")
    flatcar.disk()  # neither the guest's build nor its download counts
    started = time.monotonic()
    done = workshop.cli("test", *flatcar.options(), status=1)
    assert time.monotonic() - started < 120
    assert "Ignition failed, which stops the first boot (it has rebooted once by itself)" in done.stdout
    assert re.search(rf"{STORE}/{image('1.0.0')}.*hash verification failed", done.stdout), done.stdout
