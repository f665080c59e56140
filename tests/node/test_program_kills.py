"""sysextctl-node is killed before each command that changes something, and the node must recover."""

import itertools
import shutil

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def after_each_kill(node, *command):
    """Yield once for each step of the command, with the node as a kill at that step leaves it."""
    root, saved = node.machine.root, node.machine.root.with_name("saved")
    shutil.copytree(root, saved, symlinks=True)
    for step in itertools.count(1):
        if not node.killed_at(step, *command):
            break
        yield
        shutil.rmtree(root)
        shutil.copytree(saved, root, symlinks=True)
    assert step > 8


def assert_each_rename_is_synced(node):
    """A kill keeps the page cache, and a power cut does not. So look at the order of the last whole run."""
    steps = [line.split() for line in (node / "/steps").read_text().splitlines()]
    lasting = [step for step in steps if step[0] in ("mv", "ln", "sync") and "/run/" not in step[-1]]
    unsynced = set()
    for before, (verb, *words) in itertools.pairwise([[], *lasting]):
        if verb == "sync":
            unsynced -= set(words)
            continue
        assert before == ["sync", words[0]] if verb == "mv" else not unsynced, (verb, words)
        unsynced.add(words[-1].rpartition("/")[0])
    assert lasting and not unsynced


def test_an_update(store, provision):
    node = provision(autoRollback=True)
    for label in ("1.0.1", "1.0.2"):
        store.add(label)
        node.run("update")
        node.reboot()
    store.add("1.0.3")
    for _ in after_each_kill(node, "update"):
        assert node.linked() in ("1.0.2", "1.0.3") and {"1.0.1", "1.0.2"} <= set(node.on_disk())
        assert node.linked() == "1.0.2" or (node / "/opt/extensions/agent/.trial-1.0.3").exists()
        node.run("update")
        assert (node.linked(), node.asks_for_reboot()) == ("1.0.3", True)
        assert not (node / "/opt/extensions/agent/.part").exists()
    assert_each_rename_is_synced(node)
    assert node.on_disk() == ["1.0.1", "1.0.2", "1.0.3"]


def test_a_recall_before_the_reboot(store, provision):
    node = provision()
    store.add("1.0.1")
    node.run("update")
    store.withdraw("1.0.1", recall=True)
    for _ in after_each_kill(node, "update"):
        assert node.linked() in ("1.0.0", "1.0.1")
        node.run("update")
        assert (node.linked(), node.asks_for_reboot()) == ("1.0.0", False)
    assert_each_rename_is_synced(node)


def test_a_rollback(store, provision):
    node = provision()
    store.add("1.0.1")
    node.run("update")
    node.reboot()
    for _ in after_each_kill(node, "rollback", "agent"):
        assert node.linked() in ("1.0.0", "1.0.1")
        node.run("update")
        status = node.status()
        outcome = (status["next"], status["rejected"], status["rolledBackFrom"], node.asks_for_reboot())
        assert outcome in [("1.0.0", ["1.0.1"], "1.0.1", True), ("1.0.1", [], None, False)]
    assert_each_rename_is_synced(node)


def test_a_failed_trial(store, provision):
    node = provision(autoRollback=True)
    store.add("1.0.1", start=("agent.service",))
    node.run("update")
    node.unit("agent.service", ActiveState="failed")
    node.power_on()
    for _ in after_each_kill(node, "boot"):
        node.reboot()
        assert (node.linked(), node.status()["rejected"]) == ("1.0.0", ["1.0.1"]) and node.reboots() <= 1
    assert_each_rename_is_synced(node)
