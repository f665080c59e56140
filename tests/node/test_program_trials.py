"""sysextctl-node: the trial of an update's first boot."""

import socket

import pytest

from sysextctl.release.probes import Probe

UNIT = "agent.service"


@pytest.fixture
def node(provision):
    return provision(autoRollback=True)


def boots_into(store, node, label, **traits):
    store.add(label, **traits)
    node.run("update")
    return node.reboot()


def test_a_failed_unit_takes_the_node_back_once_and_the_next_patch_arrives(store, node):
    node.unit(UNIT, ActiveState="failed")
    assert f"{UNIT} is not running" in boots_into(store, node, "1.0.1", start=(UNIT,))
    assert (node.linked(), node.reboots()) == ("1.0.0", 1)
    node.reboot()  # the unit fails with the old image too
    node.run("update")
    assert (node.linked(), node.reboots(), node.metric("extension_rolled_back")) == ("1.0.0", 1, 1)
    assert "rolledBackFrom: 1.0.1" in node.run("status")

    node.unit(UNIT)
    boots_into(store, node, "1.0.2", start=(UNIT,))
    node.unit(UNIT, ActiveState="failed")
    node.reboot()  # only the first boot is a trial
    assert (node.linked(), node.reboots(), node.metric("extension_rolled_back")) == ("1.0.2", 1, 0)


@pytest.mark.slow
def test_an_image_that_does_not_merge_is_left_but_not_before_its_boot(store, node):
    store.add("1.0.1")
    node.run("update")
    node.run("boot")
    assert (node.linked(), node.status()["onTrial"]) == ("1.0.1", True)
    assert "1.0.1 is not merged" in node.reboot(merges=False)
    node.reboot(merges=False)
    assert (node.linked(), node.reboots()) == ("1.0.0", 1)


@pytest.mark.slow
def test_a_refused_reboot_fails_the_service_and_is_left_to_kured(store, node):
    store.add("1.0.1")
    node.run("update")
    node.machine.program("bin/systemctl", "exit 1")
    node.reboot(merges=False, status=1)
    assert (node.linked(), node.asks_for_reboot()) == ("1.0.0", True)


@pytest.mark.slow
def test_without_the_setting_there_is_no_trial(store, provision):
    node = provision()
    node.unit(UNIT, ActiveState="failed")
    boots_into(store, node, "1.0.1", start=(UNIT,))
    assert (node.linked(), node.reboots()) == ("1.0.1", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("properties", "passes"),
    [
        ({"ActiveEnterTimestampMonotonic": 10**15}, False),  # it has only just started, again
        ({"ActiveState": "inactive", "ConditionResult": "no"}, False),  # nothing ever started it
        ({"ActiveState": "inactive", "ConditionResult": "no", "ConditionTimestampMonotonic": 1}, True),
        ({"ActiveState": "inactive", "LoadState": "masked"}, True),
    ],
)
def test_a_unit_must_stay_active_if_it_is_meant_to_run(store, node, properties, passes):
    node.unit(UNIT, **properties)
    boots_into(store, node, "1.0.1", start=(UNIT,))
    assert node.linked() == ("1.0.1" if passes else "1.0.0")


@pytest.mark.slow
def test_a_unit_that_waits_for_its_file_is_no_failure(store, node):
    config = node / "/config with space"
    traits = {"start": (UNIT,), "waits_for": {UNIT: str(config)}, "probes": (Probe(unit=UNIT, timeout=0.1),)}
    node.unit(UNIT, ActiveState="activating")
    boots_into(store, node, "1.0.1", **traits)
    config.touch()
    boots_into(store, node, "1.0.2", **traits)
    assert node.linked() == "1.0.1"


@pytest.mark.slow
def test_each_kind_of_probe_can_hold_and_can_fail(store, node, server):
    odd = "a 'b' \"c\" $(d) *\n\\e"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        holding = [
            Probe(exec=("printf", "%s", f"<{odd}>"), expect=odd, delay=0.01),
            Probe(exec=("sh", "-c", 'mkdir "$ROOT/tried" && exit 1; true'), period=0.1, timeout=5.5),
            Probe(http=server.add("/health", "all well"), expect="well"),
            Probe(tcp=str(server.server_port)),
            Probe(unit=UNIT),
        ]
        boots_into(store, node, "1.0.1", probes=tuple(holding))
        assert (node.linked(), (node / "/tried").exists()) == ("1.0.1", True)
        node.unit(UNIT, ActiveState="failed")
        failing = [
            {"exec": ("echo", "abc"), "expect": "a*c"},
            {"exec": ("tail", "-f", "/dev/null")},
            {"http": f"{server.url}/missing"},
            {"tcp": f"127.0.0.1:{closed.getsockname()[1]}"},
            {"unit": UNIT},
        ]
        for patch, keys in enumerate(failing, start=2):
            probes = (Probe(**keys, timeout=0.1), holding[0])
            assert "the probe" in boots_into(store, node, f"1.0.{patch}", probes=probes)
            assert node.linked() == "1.0.1"
            node.power_on()


@pytest.mark.slow
def test_an_image_that_twice_takes_the_node_down_is_left_without_a_third_try(store, node):
    store.add("1.0.1", probes=(Probe(exec=("sh", "-c", 'kill -9 -"$(cat "$ROOT/group")"')),))
    node.run("update")
    for _ in range(2):
        node.power_on()
        node.machine.finish(node.start("boot", before='echo $$ >"$ROOT/group";'), status=-9)
        assert node.linked() == "1.0.1"
    node.reboot()
    assert (node.linked(), node.reboots()) == ("1.0.0", 1)


@pytest.mark.slow
def test_a_node_does_not_go_back_to_a_recalled_image(store, node):
    store.add("1.0.1", start=(UNIT,))
    store.withdraw("1.0.0", recall=True)
    node.run("update")
    node.unit(UNIT, ActiveState="failed")
    assert "has no good image" in node.reboot(status=1)
    assert (node.linked(), node.reboots()) == ("1.0.1", 0)
