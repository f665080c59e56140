"""For each rule, an image that breaks it and a near miss that passes."""

import re
import tarfile

import pytest

from sysextctl.builder.checks.run import RULES
from tests.conftest import ROOT
from tests.support.images import ARM64, BPF, RELEASE, UNITS, Member, elf, folder, library, link, pack, program

OWN_RELEASE = RELEASE + "demo"
SERVICE = UNITS + "a.service"
UPHOLD = {UNITS + "multi-user.target.d/a.conf": "[Unit]\nUpholds=a.service\n"}
WANT = {UNITS + "multi-user.target.wants/a.service": link("../a.service")}
INSTALL = "[Install]\nWantedBy=multi-user.target"
AGENT = {"usr/bin/agent": program()}
OWN_LIBRARY = {"usr/lib/demo/liba.so.1": library()}


def release(*lines):
    return {OWN_RELEASE: "\n".join(lines)}


def service(*lines):
    return {SERVICE: "\n".join(["[Service]", *lines]) + "\n"}


def runs(*lines):
    return service("ExecStart=/bin/sh", *lines)


def binary(*needed, **options):
    return {"usr/bin/a": elf(*needed, **options)}


def script(text):
    return {"usr/bin/a": program(text)}


def omitted(kind):
    return {"usr/share/sysext-omissions/demo": f'{{"package": "a", "kind": "{kind}", "subject": "b"}}\n'}


def device(kind):
    return {"usr/share/a": Member(kind=kind)}


# The verdict, the image that earns it, and the near miss.
ON_THE_PROFILE = [
    *(
        ("warning boot-settings", {path: text}, {path: text} | runs(f"ExecStartPre={command}"))
        for path, text, command in [
            ("usr/lib/sysusers.d/a.conf", "u a -", "systemd-sysusers a.conf"),
            ("usr/lib/sysctl.d/a.conf", "vm.swappiness=1", "sysctl --system"),
            ("usr/lib/modules-load.d/a.conf", "nbd", "modprobe nbd"),
            ("usr/lib/udev/rules.d/a.rules", 'MODE="0600"', "udevadm trigger"),
            ("usr/lib/systemd/network/a.network", "[Match]", "systemctl reload systemd-networkd"),
        ]
    ),
    ("warning package-script", omitted("user"), omitted("a later release's kind")),
    ("warning package-dependency", omitted("dependency"), omitted("")),
    (
        "error release-file",
        {OWN_RELEASE: link("gone")},
        {OWN_RELEASE: link("real"), "usr/lib/extension-release.d/real": "ID=_any"},
    ),
    ("error release-file", {OWN_RELEASE: b"ID=_any\nA=caf\xe9"}, release("ID=_any", "A=café")),
    ("error release-id", release("ID=fedora", "SYSEXT_LEVEL=1.0"), release("ID=flatcar", "SYSEXT_LEVEL=1.0")),
    ("error release-id", release("\ufeffID=_any"), release("ID=_any\r", "")),
    ("error release-level", release("ID=flatcar", "SYSEXT_LEVEL=1"), release("ID=_any", "SYSEXT_LEVEL=1")),
    (
        "warning release-level",
        release("ID=flatcar", "VERSION_ID=4593.2.5"),
        release("ID=flatcar", "VERSION_ID=1", "SYSEXT_LEVEL=1.0"),
    ),
    (
        "error release-architecture",
        release("ID=_any", "ARCHITECTURE=aarch64"),
        release("ID=_any", "ARCHITECTURE=arm64"),
    ),
    (
        "error release-scope",
        release("ID=_any", "SYSEXT_SCOPE=initrd"),
        release("ID=_any", "SYSEXT_SCOPE='initrd system'"),
    ),
    ("error os-release", {"usr/lib/os-release": "ID=x"}, {"usr/share/demo/os-release": "ID=x"}),
    ("error outside-usr", {"etc/a.conf": "x"}, {"usr/etc/a.conf": "x", "etc": folder()}),
    ("error outside-usr", {"usrlocal/a": "x"}, {"usr/local/a": "x"}),
    ("error opt", {"opt/cni": folder()}, {"opt": folder()}),
    ("error hides-host-path", {"usr/sbin/a": program()}, {"usr/sbin": link("bin")}),
    ("error hides-host-path", {"usr/lib64/systemd/a": "x"}, {"usr/lib64/demo/a": "x"}),
    ("error hides-host-path", {"usr/lib/udev": link("/etc/udev")}, {"usr/lib/udev": folder()}),
    ("error host-file", {"usr/bin/curl": program()}, {"usr/local/bin/curl": program()}),
    (
        "error overlay-marker",
        {"usr/lib": folder(**{"trusted.overlay.opaque": "y"})},
        {"usr/lib": folder(**{"trusted.note": "y"})},
    ),
    ("error overlay-marker", device(tarfile.CHRTYPE), device(tarfile.REGTYPE)),
    ("warning special-file", device(tarfile.FIFOTYPE), device(tarfile.REGTYPE)),
    ("error setuid", {"usr/bin/a": program(mode=0o4755)}, {"usr/share/a": folder(0o2755)}),
    ("error world-writable", {"usr/share/a": Member(mode=0o666)}, {"usr/share/a": Member(mode=0o664)}),
    ("error folder-mode", {"usr": folder(0o700)}, {"usr/share/demo": folder(0o700)}),
    ("warning owner", {"usr/share/a": Member(uid=1000)}, {"usr/share/a": Member()}),
    (
        "error dangling-link",
        {"usr/bin/a": link("b"), "usr/bin/b": link("a")},
        {"usr/bin/a": link("/var/lib/a")},
    ),
    ("warning dangling-link", {"usr/bin/a": link("b")}, {"usr/bin/a": link("../../bin/sh")}),
    ("error elf-damaged", script(elf().data[:-1]), script(elf().data)),
    (
        "error elf-machine",
        release("ID=_any", "ARCHITECTURE=x86-64") | binary(machine=ARM64),
        release("ID=_any", "ARCHITECTURE=x86-64") | binary(machine=BPF),
    ),
    (
        "error elf-interpreter",
        binary(interpreter="/lib/ld-musl-x86_64.so.1"),
        binary(machine=ARM64, interpreter="/lib/ld-linux-aarch64.so.1"),
    ),
    ("warning elf-library", binary("libodd.so.1"), binary("libseccomp.so.2")),
    (
        "warning elf-library",
        binary("liba.so.1") | OWN_LIBRARY,
        binary("liba.so.1", rpath="/usr/lib/demo") | OWN_LIBRARY,
    ),
    (
        "error elf-symbol-version",
        binary("libc.so.6", versions=["GLIBC_2.4", "GLIBC_2.42"]),
        binary("libc.so.6", versions=["GLIBC_2.9", "GLIBC_2.41"]),
    ),
    *(
        ("error elf-symbol-version", binary(name, versions=[newer]), binary(name, versions=known))
        for name, newer, known in [
            ("libsystemd.so.0", "LIBSYSTEMD_258", ["LIBSYSTEMD_209", "LIBSYSTEMD_257"]),
            ("libmount.so.1", "MOUNT_2_42", ["MOUNT_2.19", "MOUNT_2_41"]),
            ("libgcc_s.so.1", "GCC_15.0.0", ["GCC_3.0", "GCC_14.0.0"]),
            ("libstdc++.so.6", "GLIBCXX_3.4.34", ["GLIBCXX_3.4", "GLIBCXX_3.4.33", "CXXABI_1.3.15"]),
        ]
    ),
    ("error script-interpreter", script("#!/usr/bin/python3\n"), {"usr/share/a.py": "#!/usr/bin/python3\n"}),
    ("error script-interpreter", script("#!/bin/sh\r\n"), script("#! /bin/sh -e\n")),
    ("error script-interpreter", script("\ufeff#!/bin/sh\n"), script("#!/bin/sh\n")),
    (
        "error unit-command",
        service("ExecStart=/usr/libexec/agent") | AGENT,
        service("ExecStart=/usr/sbin/agent") | AGENT,
    ),
    (
        "error unit-command",
        service("ExecStart=agent") | {"usr/bin/agent": "#!/bin/sh"},
        service("ExecStart=agent") | AGENT,
    ),
    (
        "error unit-command",
        service("ExecStart=bin/agent") | AGENT,
        service('ExecStart=+"/bin/agent" \\', "# why", " -v") | AGENT,
    ),
    ("warning unit-command", service("ExecStart=a") | script("echo"), service("ExecStart=a") | binary()),
    ("warning unit-command", service("ExecStart=/usr/bin/odd"), service("ExecStart=/usr/bin/containerd")),
    (
        "error script-interpreter",
        script("#!/usr/bin/env bash -e\n"),
        script("#!/usr/bin/env -S -u A bash -e\n"),
    ),
    ("error unit-invalid", runs("[Install] # at boot"), runs("[Install] ")),
    (
        "error unit-invalid",
        service("ExecStart=/bin/sh -c 'echo it's'"),
        service(r"""ExecStart=/bin/sh -c "echo it's" 'a \' b' \""""),
    ),
    ("error unit-invalid", runs("Type=dbus"), runs("Type=dbus", "BusName=org.example.A")),
    *(
        (
            "error unit-invalid",
            runs() | {f"{UNITS}a.{kind}": f"[{kind.title()}]\n#{line}\n"},
            runs() | {f"{UNITS}a.{kind}": f"[{kind.title()}]\n{line}\n"},
        )
        for kind, line in (("timer", "OnBootSec=1"), ("socket", "ListenStream=1"), ("path", "PathExists=/a"))
    ),
    ("error unit-invalid", service("Nice=5"), service("RemainAfterExit=yes", "ExecStop=/bin/sh")),
    (
        "error unit-invalid",
        runs() | {SERVICE + ".d/b.conf": "[Service]\nExecStart=/bin/true"},
        runs() | {SERVICE + ".d/b.conf": "[Service]\nExecStart=\nExecStart=/bin/true"},
    ),
    ("warning unit-not-started", runs(INSTALL), runs(INSTALL) | UPHOLD),
    (
        "warning unit-not-started",
        runs() | WANT,
        runs() | {UNITS + "multi-user.target.upholds/a.service": link("../a.service")},
    ),
    ("warning unit-not-started", runs() | UPHOLD | release("ID=_any"), runs() | release("ID=_any")),
    (
        "warning unit-restart-loop",
        runs("Type=oneshot") | UPHOLD,
        runs("Type=oneshot", "RemainAfterExit=on") | UPHOLD,
    ),
    ("warning builtin-conflict", {"usr/bin/runc": program()}, {"usr/bin/crun": program()}),
]
ON_THE_LISTING = [
    ("error host-file", {"usr/share/with space": "x"}, {"usr/share/with": "x"}),
    ("error hides-host-path", {"usr/sbin/a": program()}, {"usr/bin/a": program()}),
    ("error dangling-link", {"usr/bin/a": link("b")}, {"usr/bin/a": link("sudo")}),
    ("error dangling-link", {"usr/bin/a": link("/lib/b")}, {"usr/bin/a": link("/etc/b")}),
    ("error elf-interpreter", binary(interpreter="/nix/store/x/ld.so"), binary()),
    ("error elf-library", binary("libodd.so.1"), binary("libz.so.1")),
    (
        "error elf-library",
        binary("liba.so.1", runpath="$ORIGIN/demo") | OWN_LIBRARY,
        binary("liba.so.1", runpath="${ORIGIN}/../lib/demo") | OWN_LIBRARY,
    ),
    (
        "error elf-library",
        binary("liba.so.1") | {"usr/lib64/liba.so.1": library("libb.so")},
        binary("liba.so.1") | {"usr/lib64/liba.so.1": library("libz.so.1")},
    ),
    (
        "error elf-library",
        {"usr/lib/demo/plugin.so": library("libb.so")} | OWN_LIBRARY,
        {"usr/lib/demo/plugin.so": library("liba.so.1")} | OWN_LIBRARY,
    ),
    ("not-checked elf-symbol-version", binary("libc.so.6", versions=["GLIBC_2.34"]), binary("libc.so.6")),
    (
        "error script-interpreter",
        script("#!/usr/bin/env -S ruby -w\n"),
        script("#!/usr/bin/env -S A=b bash -e\n"),
    ),
    (
        "error unit-command",
        runs("ExecStopPost=/bin/sh ; /usr/bin/odd"),
        runs(r"ExecStopPost=/bin/sh \; /usr/bin/odd"),
    ),
    ("warning unit-command", runs("ExecStartPre=-/usr/bin/odd"), runs("ExecStartPre=odd", "ExecStartPre=")),
    (
        "not-checked unit-command",
        service("ExecStart=/opt/bin/a"),
        service("ExecStart=/opt/bin/a", "[Unit]", "ConditionPathExists=/opt/bin/a"),
    ),
    (
        "error unit-dependency",
        UPHOLD,
        UPHOLD | runs("[Unit]", "Requires=dbus.service var.mount", "Wants=odd.service"),
    ),
    (
        "error unit-dependency",
        {UNITS + "b.timer": "[Timer]\nOnBootSec=1"} | runs(),
        {UNITS + "b.timer": "[Timer]\nOnBootSec=1\nUnit=a.service"} | runs(),
    ),
    ("error unit-dependency", runs("EnvironmentFile=/usr/share/a"), runs("EnvironmentFile=-/usr/share/a")),
    (
        "not-checked release-level",
        release("ID=flatcar", "VERSION_ID=1"),
        release("ID=flatcar", "SYSEXT_LEVEL=1.0"),
    ),
]
CASES = [("flatcar-stable", *case) for case in ON_THE_PROFILE] + [
    ("contents.txt", *c) for c in ON_THE_LISTING
]


@pytest.mark.parametrize(("host", "verdict", "broken", "near_miss"), CASES, ids=[case[1] for case in CASES])
def test_rule(judge, listing, host, verdict, broken, near_miss):
    dangling = {"warning dangling-link"} if verdict == "error release-file" else set()
    # A unit's program that cannot run is no command either.
    also = {"warning not-a-program"} if verdict.endswith("unit-command") else dangling
    assert judge(pack("demo.raw", broken), host=host) - also == {verdict}
    assert judge(pack("demo.raw", near_miss), host=host) == set()


def test_every_rule_is_tried_and_documented():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert [name for name in RULES if not re.search(rf"[\"' \[]{name}[\"'\]]", tests)] == []
    rows = re.findall(
        r"^\| `([a-z-]+)` \| (error|warning) \|", (ROOT / "docs/reference/checks.md").read_text(), re.M
    )
    assert dict(rows) == {rule.id: rule.severity for rule in RULES.values()}


@pytest.mark.parametrize(
    ("file", "name", "verdicts"),
    [
        ("demo-1.2.3-x86-64.raw", "demo", set()),
        ("k3s-v1.32.2+k3s1-r2-x86-64.raw", "k3s", set()),
        ("demo-2fa-1.0-rc.1-x86-64.raw", "demo-2fa", set()),
        ("demo-latest-x86-64.raw", "demo", set()),
        ("demo_1.2.raw", "demo", set()),
        ("demo.sysext.raw", "demo", set()),
        ("demo-1.2.raw", "demo", {"error release-file"}),
        ("docker-compose-2.1-x86-64.raw", "docker", {"error release-file"}),
        ("demo-1.2-x86-64.raw", "demo-1.2-x86-64", {"error release-file"}),
        ("demo-1.2-arm64.raw", "demo", {"error release-architecture"}),
    ],
)
def test_a_file_is_judged_as_it_is_installed(judge, file, name, verdicts):
    assert judge(pack(file, {}, "ID=_any\nARCHITECTURE=x86-64\n", name)) == verdicts


def test_a_link_is_judged_by_its_own_name(judge, tmp_path):
    (tmp_path / "k3s-v1.32.raw").symlink_to(pack("k3s-v1.32.2-x86-64.raw", {}, name="k3s"))
    assert judge("k3s-v1.32.raw") == {"error release-file"}


@pytest.mark.parametrize("character", ["\ufffe", "\ufdd0", "\U0001ffff"], ids=ascii)
def test_a_noncharacter_makes_the_release_file_unreadable(judge, character):
    assert judge(pack("demo.raw", {}, f"ID=_any\nA={character}\n")) == {"error release-file"}
    assert judge(pack("demo.raw", {}, "ID=_any\nA=\ufffd\n")) == set()
