"""The table of keys and the tests of values agree with real builds of systemd."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripts.unit_keys import parse_dump, table
from sysextctl.image.systemd.unit_keys import Key, find_key, keys_in
from sysextctl.image.systemd.unit_values import value_fault
from sysextctl.image.unit_files import UnitLine, unit_lines, unit_name_for_path
from tests.support.real_systemd import BUILDS, Systemd, places

WORDS = """
    yes No on 1 0 2 -1 -21 7 8 +5 010 0x10 0755 0o644 999 1001 10001 65535 99999999999 1.5 .5 1. 5s 5S 5x
    1h30min 5secs infinity unlimited max 512M 512m 512MB 1Gi 1.5G 50% 50.5% 200% 1:2 1024:infinity 1M:2M
    1:2:3 / /a -/a +/a /a/../b /a:/b ~ -~ a a/b a.service a@b.service a@.service a.servise a.slice %i %t/a
    /a/%z /%% A=1 A=%2F 1A=1 A= "yes" "/a" SIGTERM TERM sigterm RTMIN+1 CAP_CHOWN ~cap_chown CHOWN simple
    exec oneshot one-shot notify-reload idle always Always on-failure on-fail direct debug cgroup abort kill
    all mixed closed strict full read-only tmpfs private connected disconnected self identity managed
    restart reboot-force soft-reboot kexec halt none replace lenient isolate inactive-or-failed continue
    shared invisible pid null tty-force journal journal+console syslog console file:/a file:a append:/a fd:a
    data inherit
"""
VALUES = [
    *WORDS.split(),
    "",
    "5 s",
    "1 2",
    "1G 5M",
    "yes # why",
    "a.service b.target",
    "a.service, b.service",
    "/a /b",
]
VALUES += ["A=1 B=2", '"A=1 2"', 'A="1 2"', "A=-x -y", 'A="1', "A=\\q", "CAP_CHOWN, CAP_KILL", "~ CAP_KILL"]
# A bad value for one of these ends the reading of the file.
FATAL = ("User", "Group", "SocketUser", "SocketGroup", "WorkingDirectory", "Root", "Exec", "Dynamic")
SILENT = "BOUNDINGSET"  # an unknown capability is dropped without a word


def has(key, release):
    return key.since <= release and not 0 < key.gone <= release


def test_the_table_has_the_keys_of_this_machines_systemd(tool):
    release = Systemd("local", tool).release
    dump = subprocess.check_output(["/lib/systemd/systemd", "--dump-configuration-items"], text=True)
    assert [pair for pair in parse_dump(dump) if not has(find_key(pair[0])[pair[1]], release)] == []


def test_a_key_is_dated_by_the_manual_only_within_what_the_dumps_allow():
    old, new = {("Old", "Unit"): "A", ("Kept", "Unit"): "A"}, {("Kept", "Unit"): "B", ("Kept", "Swap"): "B"}
    new |= {("ConditionX", "Unit"): "C", ("AssertX", "Unit"): "C"}
    assert table({252: old, 257: new}, {"ConditionX": 255, "Kept": 209}) == {
        "AssertX": [["Unit", "C", 255, 0]],
        "ConditionX": [["Unit", "C", 255, 0]],
        "Kept": [["Swap", "B", 253, 0], ["Unit", "B", 0, 0]],
        "Old": [["Unit", "A", 0, 257]],
    }
    assert find_key("WantsMountsFor") == {"Unit": Key("PATH [...]", 256, 0)}


@pytest.mark.parametrize("build", BUILDS)
def test_systemd_rejects_every_value_that_is_called_bad(build, tool, tmp_path):
    systemd, files, ours, seen = Systemd(build, tool), {}, {}, set()
    for section in ("Unit", "Service", "Socket", "Timer", "Path", "Mount", "Automount"):
        suffix = section.lower().replace("unit", "service")
        for name in keys_in(section):
            key = find_key(name)[section]
            faults = {value: value_fault(name, key.kind, value, systemd.release) for value in VALUES}
            bad = [value for value, fault in faults.items() if fault]
            alike = (tuple(faults.values()), name.startswith(FATAL)) if build == "local" else (name, key.kind)
            if alike in seen or not has(key, systemd.release) or key.kind == SILENT:
                continue
            seen.add(alike)
            for batch in [[value] for value in bad[::4]] if name.startswith(FATAL) else [bad]:
                file = f"u{len(files)}.{suffix}"
                files[file] = f"[{section}]\n" + "".join(f"{name}={value}\n" for value in batch)
                ours |= {(file, number): f"{name}={value}" for number, value in enumerate(batch, start=2)}
    theirs = places(systemd.verify(tmp_path, files))
    assert len(ours) > 3000
    assert [line for place, line in ours.items() if place not in theirs] == []


def test_calendar_events_get_systemds_verdict(tool):
    sound = [
        "Daily",
        "semi-annually",
        "Mon..Fri 4:00",
        "sat,Sunday",
        "Wed, 17:48",
        "*:0/5",
        "Mon *-*-1 4:00 UTC",
    ]
    bad = ["every day", "dayly", "Tues 4:00", "0 4 * * *"]
    analyze = [tool("systemd-analyze"), "calendar"]

    assert [each for each in sound + bad if value_fault("OnCalendar", "TIMER", each, 257)] == bad
    assert [e for e in sound + bad if subprocess.run([*analyze, e], capture_output=True).returncode] == bad


@pytest.mark.parametrize(
    ("line", "release", "fault"),
    [
        ("Type=one-shot", 252, "'one-shot' is not simple, exec, forking, oneshot, dbus, notify or idle"),
        ("PrivateTmp=disconnected", 255, "'disconnected' needs systemd 257, and the host has 255"),
        ("PrivateTmp=disconnected", 257, ""),
        ("RemainAfterExit=yes # why", 257, "'yes # why' is not yes or no"),
        ("RestartSec=5secs", 257, "'5secs' is not a time, such as 30s or 5min"),
        ("MemoryMax=1Gi", 257, "'1Gi' is not a size such as 512M, a percentage or infinity"),
        ("Nice=20", 257, "'20' is not a number from -20 to 19"),
        ("ExecStart=/bin/date +%F", 257, "%F is no specifier; write %% for a percent sign"),
        ("Environment=A=-x -y", 257, "'-y' is not an assignment; quote one with spaces as \"NAME=a b\""),
    ],
)
def test_a_fault_says_what_would_do(line, release, fault):
    name, _, value = line.partition("=")
    assert value_fault(name, find_key(name)["Service"].kind, value, release) == fault


@given(
    st.sampled_from(keys_in("Service")), st.lists(st.sampled_from([*VALUES, "9" * 5000, "\0"]), max_size=4)
)
def test_any_value_gets_a_verdict(name, pieces):
    assert isinstance(value_fault(name, find_key(name)["Service"].kind, "".join(pieces), 257), str)


def test_lines_keep_their_numbers():
    text = "\ufeffA=1\r\n[Unit]\r\n; note\r\nB = 2 \\\r\n# note\r\n 3\r\nstray\r\n[Open\r\n"
    assert list(unit_lines(text)) == [
        UnitLine(1, "assignment", "", "A", "1"),
        UnitLine(2, "header", "Unit", "", "[Unit]"),
        UnitLine(4, "assignment", "Unit", "B", "2   3"),
        UnitLine(7, "stray", "Unit", "", "stray"),
        UnitLine(8, "open header", "Unit", "", "[Open"),
    ]


def test_paths_are_escaped_as_by_systemd(tool):
    paths = ["/", "/var/lib/etcd/", "//a-b/./c d", "/.a/.b", "/\u00e9:_\\@"]
    escaped = subprocess.check_output([tool("systemd-escape"), "--path", *paths], text=True)
    assert [unit_name_for_path(path) for path in paths] == escaped.split()
