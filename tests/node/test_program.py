"""sysextctl-node: updates, rollbacks by hand, holds, recalls and replays."""

import fcntl
import os
import re
import time
from pathlib import Path

import msgspec
import pytest

from sysextctl.release.index import Pruned, Verity
from tests.node.updating import FLAG


def take(store, node, *labels):
    """Publish each version, update to it and boot it."""
    for label in labels:
        store.add(label)
        node.run("update")
        node.reboot()
        assert node.linked() == label


def test_a_node_takes_the_newest_release_of_its_minor_and_says_so(store, provision):
    store.add("1.0.0", name="other", version_prefix="v")
    node = provision("{agent: 1.0.0, other: 1.0.0}")
    assert "lastUpdate: -" in node.run("status")
    store.add("1.0.9", "1.0.10", "1.0.10-r2", "1.0.11-rc.1", "1.1.0", "1.00.0")
    store.add("1.0.1+k3s1", name="other", version_prefix="v")
    started = int(time.time())
    node.run("update")
    assert (node.linked(), node.linked("other"), node.asks_for_reboot()) == ("1.0.10-r2", "1.0.1+k3s1", True)
    status = node.status()
    assert started <= status.pop("lastUpdate") <= status.pop("lastSuccess") <= time.time()
    assert status == {
        "name": "agent",
        "running": "1.0.0",
        "next": "1.0.10-r2",
        "onDisk": ["1.0.0", "1.0.10-r2"],
        "held": False,
        "onTrial": False,
        "rejected": [],
        "recalled": [],
        "rolledBackFrom": None,
        "lastResult": "ok",
    }
    text = node.run("status")
    assert "onDisk: 1.0.0 1.0.10-r2\n" in text and re.search(r"lastUpdate: 20..-.*Z\n", text)
    assert (
        node.metrics()['sysextctl_extension_info{extension="other",running="1.0.0",next="1.0.1+k3s1"}'] == 1
    )
    assert (node.metric("extension_pending"), node.metric("update_failed")) == (1, 0)
    node.reboot()
    assert (node.metric("extension_pending"), node.asks_for_reboot()) == (0, False)
    assert node.metric("update_success_timestamp_seconds") >= started


@pytest.mark.slow
def test_a_version_without_patches_takes_revisions_and_can_return_to_the_first(store, provision):
    store.add("1.4")
    node = provision('{agent: "1.4"}')
    store.add("1.4-r1", "1.5")
    node.run("update")
    node.reboot()
    (node / "/opt/extensions/agent/agent-1.4-x86-64.raw").unlink()
    store.withdraw("1.4-r1", recall=True)
    node.run("update")
    assert node.linked() == "1.4"


@pytest.mark.slow
def test_a_pre_release_updates_to_its_release_and_an_unlisted_version_never_goes_down(store, provision):
    store.add("1.0.2-rc.1")
    node = provision("{agent: 1.0.2-rc.1}")
    take(store, node, "1.0.2")
    index = store.indexes["agent"]
    store.publish(msgspec.structs.replace(index, images=index.images[:2]))
    store.add("1.0.1")
    node.run("update")
    assert node.linked() == "1.0.2"
    take(store, node, "1.0.10")


@pytest.mark.slow
@pytest.mark.parametrize("label", ["1.0.2-rc.1", "1.0.2beta1"])
def test_a_pruned_pre_release_still_updates_to_its_release(store, provision, label):
    store.add(label)
    node = provision(f"{{agent: {label}}}")
    index = store.indexes["agent"]
    store.publish(index.with_pruned(map(Pruned.of, index.images)))
    take(store, node, "1.0.2")


@pytest.mark.slow
def test_a_rollback_rejects_the_running_image_as_well_as_a_pending_one(store, provision):
    node = provision()
    take(store, node, "1.0.1")
    store.add("1.0.2")
    node.run("update")
    node.run("rollback", "agent", "", status=1)  # as from a script with an unset variable
    node.run("rollback", "agent", "1.0.0")
    store.add("1.0.3")
    node.run("update")
    store.withdraw("1.0.3")
    node.run("update")
    assert (node.linked(), node.status()["rejected"]) == ("1.0.0", ["1.0.1", "1.0.2"])


@pytest.mark.slow
def test_a_rejected_image_that_is_withdrawn_no_longer_holds_back_a_lower_fix(store, provision):
    node = provision()
    take(store, node, "1.0.1")
    node.run("rollback", "agent")
    node.reboot()
    store.add("1.0.0-r1")
    node.run("update")
    assert node.linked() == "1.0.0"
    store.withdraw("1.0.1")
    node.run("update")
    assert node.linked() == "1.0.0-r1"


@pytest.mark.slow
def test_five_updates_without_a_reboot_keep_the_running_image(store, provision):
    node = provision()
    for patch in range(1, 6):
        store.add(f"1.0.{patch}")
        node.run("update")
        assert node.on_disk() == ["1.0.0", f"1.0.{patch}"]
    node.run("rollback", "agent")
    assert (node.linked(), node.asks_for_reboot()) == ("1.0.0", False)


@pytest.mark.slow
def test_two_rollbacks_and_a_failed_download_leave_the_extension(store, provision):
    node = provision()
    take(store, node, "1.0.1", "1.0.2")
    for expected in ("1.0.1", "1.0.0"):
        node.run("rollback", "agent")
        assert (node.linked(), node.asks_for_reboot()) == (expected, True)
        node.reboot()
    assert "has no good image" in node.run("rollback", "agent", status=1)
    node.run("update")
    assert (node.linked(), node.metric("extension_rolled_back")) == ("1.0.0", 1)
    store.add("1.0.3")
    Path("dist/agent/agent-1.0.3-x86-64.raw").unlink()
    assert "cannot download" in node.run("update", status=1)
    assert (node.linked(), node.asks_for_reboot(), node.metric("update_failed")) == ("1.0.0", False, 1)
    take(store, node, "1.0.3")
    assert (node.status()["rejected"], node.metric("extension_rolled_back")) == (["1.0.1", "1.0.2"], 0)


@pytest.mark.slow
def test_a_node_stays_where_a_person_put_it(store, provision):
    node = provision()
    take(store, node, "1.0.1", "1.0.2")
    link = node / "/etc/extensions/agent.raw"
    newest = os.readlink(link)
    link.unlink()
    link.symlink_to("../../opt/extensions/agent/agent-1.0.1-x86-64.raw")
    node.run("update")
    assert (node.linked(), node.asks_for_reboot()) == ("1.0.1", False)
    link.unlink()
    link.symlink_to(newest)

    node.run("rollback", "agent", "v1.0.0")
    node.run("update")
    assert node.linked() == "1.0.0"
    node.run("rollback", "agent", "1.0.2")  # naming it undoes its rejection
    assert (node.linked(), node.status()["rejected"]) == ("1.0.2", ["1.0.0"])

    link.unlink()
    link.symlink_to("/dev/null")
    assert "is not installed" in node.run("update", status=1)
    assert os.readlink(link) == "/dev/null"


@pytest.mark.slow
def test_a_node_that_was_moved_to_a_lower_minor_follows_that(store, provision):
    store.add("1.1.0")
    node = provision()
    link = node / "/etc/extensions/agent.raw"
    node.machine.write("/opt/extensions/agent/agent-1.1.0-x86-64.raw", b"1.1.0")
    for label in ("1.1.0", "1.0.0"):
        link.unlink()
        link.symlink_to(node / f"/opt/extensions/agent/agent-{label}-x86-64.raw")
        node.reboot()
    take(store, node, "1.0.1")


def test_a_dangling_link_is_mended(store, provision):
    node = provision()
    (node / "/opt/extensions/agent/agent-1.0.0-x86-64.raw").unlink()
    node.reboot(merges=False)
    assert (node.status()["running"], node.status()["next"]) == (None, None)
    node.run("update")
    assert (node.linked(), node.asks_for_reboot()) == ("1.0.0", True)


def test_a_held_extension_stays_while_another_moves(store, provision):
    store.add("1.0.0", name="other")
    node = provision("{agent: 1.0.0, other: 1.0.0}")
    node.run("hold", "agent")
    node.power_on()
    for name in ("agent", "other"):
        store.add("1.0.1", name=name)
    node.run("update")
    assert (node.linked(), node.linked("other")) == ("1.0.0", "1.0.1")
    assert (node.metric("extension_held"), node.metric("extension_held", "other")) == (1, 0)

    store.withdraw("1.0.0", recall=True)
    store.add("1.0.2", name="other")
    assert "must leave 1.0.0, but is held" in node.run("update", status=1)
    assert (node.linked(), node.linked("other"), node.metric("extension_recalled")) == ("1.0.0", "1.0.2", 1)
    node.run("unhold", "agent")
    node.run("update")
    assert node.linked() == "1.0.1"


@pytest.mark.parametrize("recall", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_withdrawal_before_the_reboot_takes_back_the_link_and_the_request(store, provision, recall):
    node = provision()
    store.add("1.0.1")
    node.run("update")
    store.withdraw("1.0.1", recall=recall)
    store.withdraw("1.0.0")
    node.run("update")
    assert (node.linked(), node.asks_for_reboot()) == ("1.0.0", False)


@pytest.mark.slow
@pytest.mark.parametrize("asks_first", [True, False])
def test_the_reboot_that_another_program_asked_for_stays(store, provision, asks_first):
    node = provision()
    store.add("1.0.1")
    if asks_first:
        (node / FLAG).touch()
    node.run("update")
    if not asks_first:
        (node / FLAG).touch()
    store.withdraw("1.0.1")
    node.run("update")
    assert (node.linked(), node.asks_for_reboot()) == ("1.0.0", True)


def test_only_a_recall_moves_a_node_that_runs_the_image(store, provision):
    node = provision()
    store.add("1.0.1", "1.1.0")
    take(store, node, "1.0.2")
    store.withdraw("1.0.2")
    node.run("update")
    assert (node.linked(), node.on_disk()) == ("1.0.2", ["1.0.0", "1.0.2"])
    store.withdraw("1.0.2", recall=True)
    node.run("update")
    assert (node.linked(), node.asks_for_reboot()) == ("1.0.1", True)
    node.run("rollback", "agent", "1.0.2", status=1)


@pytest.mark.slow
def test_a_recall_falls_back_on_the_disk_and_fails_if_nothing_is_left(store, provision):
    node = provision()
    store.add("1.0.1")
    take(store, node, "1.0.2")
    Path("dist/agent/agent-1.0.1-x86-64.raw").unlink()
    store.withdraw("1.0.2", recall=True)
    node.run("update", status=1)
    assert (node.linked(), node.asks_for_reboot()) == ("1.0.0", True)
    for label in ("1.0.0", "1.0.1"):
        store.withdraw(label, recall=True)
    assert "must leave 1.0.0, but has no good image" in node.run("update", status=1)
    assert node.linked() == "1.0.0"


@pytest.mark.slow
def test_the_marks_of_pruned_images_count_too(store, provision):
    def prune(label, **marks):
        index = store.indexes["agent"]
        found = [Pruned.of(image) for image in index.images if image.label == label]
        store.publish(index.with_pruned(msgspec.structs.replace(each, **marks) for each in found))

    node = provision()
    store.add("1.0.1")
    take(store, node, "1.0.2")
    store.add("1.0.3")
    node.run("update")
    prune("1.0.3", withdrawn=True)
    node.run("update")
    assert (node.linked(), node.asks_for_reboot()) == ("1.0.2", False)
    prune("1.0.2", withdrawn=True, recalled=True)
    node.run("update")
    assert (node.linked(), node.status()["recalled"]) == ("1.0.1", ["1.0.2"])
    node.reboot()
    prune("1.0.1")
    node.run("update")
    assert node.linked() == "1.0.1"  # pruning alone moves no node
    take(store, node, "1.0.4")


def test_a_replayed_index_is_refused(store, provision):
    node = provision()
    store.add("1.0.1")
    old = store.indexes["agent"]
    store.withdraw("1.0.1")
    node.run("update")
    node.power_on()
    for index in (old, msgspec.structs.replace(old, serial=0)):
        store.serve(index)
        assert "refusing an old index" in node.run("update", status=1)
    assert node.on_disk() == ["1.0.0"]


@pytest.mark.slow
def test_each_store_has_its_own_serial(store, provision, server):
    node = provision()
    node.run("update")
    store.add("1.0.1")
    store.serve(msgspec.structs.replace(store.indexes["agent"], serial=0))
    settings = node / "/etc/sysextctl/node.conf"
    settings.write_text(settings.read_text().replace(server.url, f"{server.url}/."))
    node.run("update")
    assert node.linked() == "1.0.1"


@pytest.mark.slow
def test_what_the_signed_index_does_not_vouch_for_changes_nothing(store, provision, server):
    node = provision()
    store.add("1.0.1")
    before = {path: path.read_bytes() for path in Path("dist/agent").iterdir()}

    def refused(words):
        assert words in node.run("update", status=1)
        assert sorted(os.listdir(node / "/opt/extensions/agent")) == ["agent-1.0.0-x86-64.raw"]
        assert (node.linked(), node.asks_for_reboot()) == ("1.0.0", False)
        for path, data in before.items():
            path.write_bytes(data)

    for file, data, words in [
        ("agent-1.0.1-x86-64.raw", b"1.0.2", "raw has the wrong hash"),
        ("agent-1.0.1-x86-64.raw", b"1.0.1 and more", "cannot download"),
        ("index.json", before[Path("dist/agent/index.json")] + b" ", "index.json has the wrong hash"),
        ("SHA256SUMS.gpg", store.sign(b"other"), "wrong signature"),
    ]:
        store.write("agent", file, data)
        refused(words)
    for change in ({"name": "other", "serial": 1 << 40}, {"format_version": 2}):
        store.serve(msgspec.structs.replace(store.indexes["agent"], **change), "agent")
        refused("wrong name or format")
    node.machine.program("bin/stat", "echo '1*4'")
    refused("is full")
    (node / "bin/stat").unlink()
    node.run("update")
    assert node.linked() == "1.0.1"


@pytest.mark.slow
def test_the_link_waits_for_the_certificate_of_a_release_that_came_out_meanwhile(store, provision, server):
    node = provision()
    earlier = Path("dist/agent/SHA256SUMS").read_bytes()
    store.add("1.0.1", verity=Verity(root_hash="0" * 64, certificate="new"))
    server.faults["/agent/SHA256SUMS"] = [lambda handler: handler.reply(200, earlier)]
    assert ".crt is not installed" in node.run("update", status=1)
    assert node.linked() == "1.0.0"
    node.run("update")
    assert node.linked() == "1.0.1"


def test_the_manual_has_every_metric_and_alerts_on_no_other(provision):
    node = provision()
    node.run("boot")
    written = {re.match(r"sysextctl_(\w+)", key)[1] for key in node.metrics()}
    manual = (Path(__file__).parents[2] / "docs/guides/recovery.md").read_text()
    assert set(re.findall(r"`((?:extension|update)_\w+)`", manual)) == written
    assert set() < set(re.findall(r"expr: .*sysextctl_(\w+)", manual)) <= written


def test_commands_take_turns_but_status_does_not_wait(provision):
    node = provision()
    node.run("boot")
    with (node / "/run/sysextctl/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiting = node.start("hold", "agent")
        assert "waiting" in waiting.stdout.readline()
        assert not node.status()["held"]
    node.machine.finish(waiting)
    assert node.status()["held"]


def test_a_wrong_command_changes_nothing(provision):
    node = provision()
    for words in ([], ["hold"], ["status", "agent"], ["update", "agent"], ["prune"], ["hold agent", "agent"]):
        assert "usage:" in node.run(*words, status=2)
    assert "usage:" in node.run("--help")
    for name in ("other", "", "*", "../agent"):
        assert "is not one of: agent" in node.run("hold", name, status=1)
    for version in ("2.0.0", "1.0.0", "*", "../x", "v"):
        node.run("rollback", "agent", version, status=1)
    assert (node.linked(), node.status()["rejected"], node.status()["held"]) == ("1.0.0", [], False)
