"""The rules for units find a fault in any layer, and agree with `systemd-analyze verify`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysextctl.builder.checks.unit_settings import ignored_lines
from tests.builder.checks.nodes import config, image
from tests.builder.checks.places import ETC, RUNS, SCRIPT, USR, found, in_a_service, only, told
from tests.support.real_systemd import BUILDS, Systemd, places

SKIPPED = {
    "Restrat=always": "did you mean Restart=?",
    "restart=always": "did you mean Restart=?",
    "StartLimitIntervalSec=0": "belongs in [Unit]",
    "WantedBy=multi-user.target": "belongs in [Install]",
    "OnCalendar=daily": "is no key of [Service]",
    "Restart=on-fail": "'on-fail' is not",
    "RemainAfterExit=yes # why": "is not yes or no",
    "--verbose": "lack its final \\",
    "[service]": "the sections of a .service are",
    "[Timer]": "the sections of a .service are",
}
SOUND = ["StartLimitInterval=0", "X-Team=nodes", "[X-Mine]\nAny=thing", "Nice=\\\n 5", "; note", "Nice=5\r"]
MOUNT = "[Mount]\nWhat=/dev/vdb\nWhere=/var/lib/a-b\n"
# Each unit with its drop-ins, and whether systemd loads it.
LOADS = [
    ({"a.service": RUNS}, True),
    ({"b.service": "[Service]\nExecstart=/bin/sh\n"}, False),
    ({"c.service": RUNS, "c.service.d/a.conf": RUNS}, False),
    ({"d.service": RUNS, "d.service.d/a.conf": "[Service]\nExecStart=\nExecStart=/bin/sh\n"}, True),
    ({"e.service": RUNS, "e.service.d/a.conf": RUNS + "Type=oneshot\n"}, True),
    ({"f.service": RUNS, "f.service.d/a.conf": "[Service]\nExecStart=\n"}, False),
    ({"g.service": RUNS + "Type=oneshot\nRestart=always\n"}, False),
    ({"h.service": RUNS + "Type=dbus\n"}, False),
    ({"i.service": "[Service]\nRemainAfterExit=yes\nExecStop=/bin/sh\n"}, True),
    ({"j-k.service": RUNS, "j-.service.d/a.conf": RUNS}, False),
    ({"a.timer": "[Timer]\nOnCalendar=daily\n"}, True),
    ({"d.timer": "[Timer]\nPersistent=yes\n"}, False),
    ({"a.socket": "[Socket]\nAccept=no\n"}, False),
    ({"var-lib-a\\x2db.mount": MOUNT}, True),
    ({"var-lib-a-b.mount": MOUNT}, False),
    ({"srv.mount": "[Mount]\nWhere=/srv\n"}, False),
    ({"data.automount": "[Automount]\nWhere=/var/data\n"}, False),
    ({"swap.swap": "[Swap]\nWhat=/var/swap\n"}, False),
]
NO_DOCKER = {"/etc/extensions/docker-flatcar.raw": "-> /dev/null"}


@pytest.mark.parametrize(("line", "words"), SKIPPED.items())
def test_a_line_that_systemd_skips_is_found_once_in_any_layer(line, words):
    for file, layers in in_a_service(f"{line}\n"):
        assert told(*layers) == [f"warning unit-setting {file}:3"]
        assert words in only(*layers).message


@pytest.mark.parametrize("line", SOUND)
def test_a_sound_line_passes_in_any_layer(line):
    assert [finding for _, layers in in_a_service(f"{line}\n") for finding in told(*layers)] == []


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("ExecStart=/bin/sh", "error unit-invalid"),
        ("Type=dbus", "error unit-invalid"),
        ("ExecStartPre=bin/a", "error unit-command"),
        ("ExecStartPre=/usr/bin/odd", "warning unit-command"),
        ("ExecStartPre=/usr/bin/python3", "error unit-command"),
    ],
)
def test_a_fault_is_laid_at_the_line_that_causes_it(line, verdict):
    for file, layers in in_a_service(f"{line}\n"):
        assert told(*layers) == [f"{verdict} {file}:3"]


@pytest.mark.parametrize("build", BUILDS)
def test_systemd_skips_the_same_lines(build, tool, tmp_path):
    systemd, lines = (
        Systemd(build, tool),
        [*SKIPPED, *SOUND, "[Unit]\nWantsMountsFor=/a", "MemoryZSwapMax=1M"],
    )
    files = {f"u{number}.service": f"{RUNS}{line}\n" for number, line in enumerate(lines)}
    files["early.service"] = f"Nice=1\n{RUNS}"
    ours = {
        (n, line) for n, text in files.items() for line, _ in ignored_lines(text, "service", systemd.release)
    }
    assert ours == places(systemd.verify(tmp_path, files))


@pytest.mark.parametrize("build", BUILDS)
def test_systemd_refuses_the_same_units(build, tool, tmp_path):
    files = {name: text for each, _ in LOADS for name, text in each.items()}
    refused = {next(iter(each)) for each, loads in LOADS if not loads}
    said = Systemd(build, tool).verify(tmp_path, files)
    assert set(re.findall(r"Unit (\S+) has a bad unit file setting", said)) == refused
    for each, loads in LOADS:
        for layer in (image, USR), (config, ETC):
            written = layer[0]({f"{layer[1]}/{name}": text for name, text in each.items()})
            assert any(line.startswith("error unit-invalid") for line in told(written)) != loads, each


def test_a_key_is_judged_by_the_hosts_own_systemd():
    new = image({f"{USR}/a.service": f"[Unit]\nWantsMountsFor=/a\n{RUNS}"})
    assert told(new) == []
    assert "needs systemd 256" in only(new, host="flatcar-lts").message


def test_a_dependency_cannot_be_cleared():
    cleared = config({f"{ETC}/docker.service.d/a.conf": "[Unit]\nRequires=\n"})
    finding = only(cleared)
    assert finding.rule == "unit-setting" and "clears nothing" in finding.message


@pytest.mark.parametrize(("make", "folder"), [(image, USR), (config, ETC)])
def test_drop_ins_for_the_hosts_units(make, folder):
    def verdicts(unit, text):
        return [line.rsplit(" ", 1)[0] for line in told(make({f"{folder}/{unit}.service.d/a.conf": text}))]

    assert verdicts("docker", "[Service]\nNice=5\n") == []
    assert verdicts("dokcer", "[Service]\nNice=5\n") == ["warning drop-in"]
    assert verdicts("docker", "[Install]\nWantedBy=multi-user.target\n") == ["warning drop-in"]
    assert verdicts("containerd", RUNS) == ["error unit-invalid"]
    assert verdicts("sshd", RUNS) == ["warning unit-invalid"]  # its type is not known
    assert verdicts("sshd", "[Service]\nExecStart=\nExecStart=/bin/sh\n") == []
    assert verdicts("systemd-sysctl", RUNS) == []


def test_an_install_section_counts_where_the_config_enables_the_unit():
    files = {f"{ETC}/docker.service.d/a.conf": "[Install]\nWantedBy=multi-user.target\n"}
    assert told(config(files, enabled=["docker.service"])) == []


@pytest.mark.parametrize(
    ("files", "enabled", "words"),
    [
        ({f"{ETC}/a.service": f"[Unit]\nRequires=docker.service\n{RUNS}"}, [], "needs docker.service"),
        ({f"{ETC}/a.service": "[Service]\nExecStart=docker run a\n"}, [], "runs docker"),
        ({}, ["etcd-member.service"], "and that runs /usr/bin/docker"),
        ({}, ["docker.service"], "enables docker.service"),
    ],
)
def test_a_need_for_a_built_in_that_is_switched_off(files, enabled, words):
    assert told(config(files, enabled=enabled)) == []
    by_image = [config(files, enabled=enabled), image({}, replaces=["docker-flatcar"])]
    for layers in by_image, [config(files | NO_DOCKER, enabled=enabled)]:
        finding = only(*layers)
        assert finding.rule == "builtin-off" and words in finding.message


def test_another_docker_stands_in_for_the_built_in():
    needs = image({f"{USR}/a.service": f"[Unit]\nRequires=docker.service\n{RUNS}"})
    docker = image({f"{USR}/docker.service": RUNS}, name="docker", replaces=["docker-flatcar"])
    assert told(needs, config(NO_DOCKER)) == [f"warning builtin-off {USR}/a.service:2"]
    assert f"warning builtin-off {USR}/a.service:2" not in told(needs, docker)


def test_a_replacement_keeps_the_limits_of_the_hosts_unit_or_an_images():
    limits = "Delegate=yes\nKillMode=process\nLimitCORE=0\nLimitNPROC=9\nTasksMax=9\n"
    for make, folder in (image, USR), (config, ETC):
        assert told(make({f"{folder}/containerd.service": f"{RUNS}{limits}LimitNOFILE=9\n"})) == []
        finding = only(make({f"{folder}/containerd.service": RUNS + limits}))
        assert finding.rule == "unit-limits" and finding.message.endswith("lacks its LimitNOFILE=1048576")
    own = image({f"{USR}/a.service": RUNS + "LimitNOFILE=9\n"})
    assert told(own, config({f"{ETC}/a.service": RUNS})) == [f"warning unit-limits {ETC}/a.service"]


def test_only_a_mount_that_could_hold_a_command_excuses_it():
    def verdicts(mount):
        unit = f"[Service]\nExecStart=/usr/local/bin/a\nBindReadOnlyPaths={mount}\n"
        return told(image({f"{USR}/a.service": unit, "/usr/bin/a": SCRIPT}))

    assert verdicts("/usr/bin/a:/usr/local/bin/a") == verdicts("/usr/bin:/usr/local/bin") == []
    assert verdicts("/etc/ssl") == [f"error unit-command {USR}/a.service:2"]


def test_ignition_cannot_enable_a_unit_that_only_an_image_has():
    files, enabling = {f"{USR}/a.service": RUNS}, config({}, enabled=["a.service"])
    upheld = {f"{USR}/multi-user.target.d/a.conf": "[Unit]\nUpholds=a.service\n"}
    assert told(image(files), enabling) == [f"warning unit-not-started {ETC}/a.service"]
    assert told(image(files | upheld), enabling) == []


PIECES = [*SKIPPED, *SOUND, "[Unit]", "[Mount]", "[", "Where=/", "ExecStart=", "ExecStart='", "ExecStart=-"]
PIECES += ["BindPaths=:", "ExecStart=/bin/sh ;", "Requires=@.service", "Environment=", "\\", "\0", "\ufeff"]


@given(
    st.sampled_from(["a.service", "a@.service", "-.mount", "a.timer", "containerd.service.d/a.conf"]),
    st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=6),
)
def test_any_unit_gets_a_verdict_that_names_its_file(name, lines):
    written = config({f"{ETC}/{name}": "\n".join(["[Service]", *lines])})
    assert all(finding.path.startswith(f"{ETC}/{name}") for finding in found(written))
