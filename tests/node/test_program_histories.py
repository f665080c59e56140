"""sysextctl-node keeps its promises through random histories of releases, withdrawals and reboots."""

import random
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
UNIT = "agent.service"
EVENTS = ("good", "crashing", "lost", "withdraw", "recall", "reboot", "reboot", "rollback")


def reboot(node, crashing):
    """Boot until the node stays up, and return the version that it then runs."""
    for _ in range(2):
        running, reboots = node.linked(), node.reboots()
        node.unit(UNIT, ActiveState="failed" if running in crashing else "active")
        node.power_on()
        node.start("boot").communicate(timeout=30)
        if node.reboots() == reboots:
            return running
    pytest.fail("the node rebooted itself twice in a row")


@pytest.mark.parametrize("seed", range(4))
def test_a_node_keeps_what_matters_and_takes_nothing_unsound(store, provision, seed):
    node, dice = provision(autoRollback=True), random.Random(seed)
    labels, running, booted = ["1.0.0"], "1.0.0", {"1.0.0"}
    crashing, withdrawn, recalled = set(), set(), set()
    for event in dice.choices(EVENTS, k=25):
        if event == "reboot":
            booted.add(running := reboot(node, crashing))
        elif event == "rollback":
            node.start("rollback", "agent").communicate(timeout=30)
        elif event in ("withdraw", "recall"):
            withdrawn.add(label := dice.choice(labels[-3:]))
            recalled |= {label} if event == "recall" else set()
            store.withdraw(label, recall=label in recalled)
        else:
            labels.append(label := f"1.0.{len(labels)}")
            store.add(label, start=(UNIT,))
            crashing |= {label} if event == "crashing" else set()
            if event == "lost":
                Path(f"dist/agent/agent-{label}-x86-64.raw").unlink()

        before = node.linked()
        node.start("update").communicate(timeout=30)
        status, linked = node.status(), node.linked()
        assert linked and running in node.on_disk() and len(node.on_disk()) <= 4
        assert node.asks_for_reboot() == (linked != running)
        assert linked not in status["rejected"]
        if linked != before or status["lastResult"] == "ok":
            assert linked not in recalled | (withdrawn - booted)
