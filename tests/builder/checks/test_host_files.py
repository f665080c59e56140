"""The rules for sysusers, tmpfiles, udev and kernel files, and for files that the host never reads."""

import subprocess

import pytest

from sysextctl.base.typos import mistyped
from sysextctl.image.systemd.kernel import rejected_modprobe_lines
from tests.builder.checks.nodes import config, image
from tests.builder.checks.places import ETC, LAYERS, RUNS, SCRIPT, USR, only, told

TOOL = {"/usr/bin/a": SCRIPT}
MODULES = "/usr/lib/modules/6.12.1-flatcar"
TIED = {"/usr/lib/extension-release.d/extension-release.demo": "ID=flatcar\nVERSION_ID=4593.2.5\n"}


@pytest.mark.parametrize(("root", "make"), LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize(
    ("file", "sound", "broken", "rule"),
    [
        ("sysusers.d/a.conf", 'u a - "An agent"', 'u a "An agent"', "rejected-line"),
        ("tmpfiles.d/a.conf", "d /var/a 0755", "d /var/a rwx", "rejected-line"),
        ("tmpfiles.d/a.conf", "d /var/a", "d /usr/share/a", "tmpfiles-path"),
        ("tmpfiles.d/a.conf", "L /opt/a - - - - /bin/sh", "L /opt/a - - - - /bin/perl", "tmpfiles-path"),
        ("udev/rules.d/a.rules", 'KERNEL=="a", MODE="0600"', 'KERNEL="a", MODE="0600"', "rejected-line"),
        ("udev/rules.d/a.rules", 'RUN+="/usr/bin/mkdir /a"', 'RUN+="mkdir /a"', "udev-command"),
        (
            "udev/rules.d/a.rules",
            'TEST=="/usr/bin/b", RUN+="/usr/bin/b"',
            'RUN+="/usr/bin/b"',
            "udev-command",
        ),
        ("modules-load.d/a.conf", "dummy", "dummy numdummies=2", "rejected-line"),
        ("modules-load.d/a.conf", "; note", "dummy.ko", "rejected-line"),
        ("modprobe.d/a.conf", "options a \\\n b=1", "option a b=1", "rejected-line"),
        ("sysctl.d/a.conf", "-vm.swappiness", "vm.swappiness 1", "rejected-line"),
    ],
)
def test_a_line_without_effect_is_found_in_either_layer(root, make, file, sound, broken, rule):
    assert told(make({f"{root}/{file}": f"# note\n{sound}\n"})) == []
    assert told(make({f"{root}/{file}": f"# note\n{broken}\n"})) == [f"warning {rule} {root}/{file}:2"]


def test_a_wrong_path_is_told_where_the_image_has_the_program():
    copies = {"/usr/lib/tmpfiles.d/a.conf": "C /opt/bin/a - - - - /usr/local/bin/a\n"}
    assert only(image(TOOL | copies)).message.endswith("the image has it at /usr/bin/a")


def test_a_config_may_use_an_images_program_and_hide_an_images_file():
    assert told(image(TOOL), config({"/etc/udev/rules.d/a.rules": 'RUN+="/usr/bin/a"\n'})) == []
    broken = image({"/usr/lib/sysctl.d/a.conf": "a\n"})
    assert told(broken, config({"/etc/sysctl.d/a.conf": "-> /dev/null"})) == []


def test_modprobe_ignores_the_same_lines(tool, tmp_path):
    lines = ["options a b=1", "option a b=1", "options a", "blacklist a", "blacklist", "alias a", "alias a b"]
    lines += ["install a /bin/true", "softdep a pre: b", "# note", "; note", "a"]
    (tmp_path / "a.conf").write_text(text := "\n".join(lines) + "\n")
    command = [tool("modprobe"), "--config", tmp_path, "--dirname", tmp_path, "--showconfig"]
    said = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False).stderr
    theirs = [number for number in range(1, len(lines) + 1) if f"a.conf line {number}:" in said]
    assert [line.number for line in rejected_modprobe_lines(text)] == theirs != []


def test_a_kernel_module_needs_an_image_for_one_release_and_a_whole_index():
    module, index = {f"{MODULES}/updates/a.ko.xz": "x"}, f"{MODULES}/modules.dep"
    assert only(image(module)).rule == "kernel-module"
    assert told(image(module | TIED | {index: "updates/a.ko.xz:\nkernel/b.ko.xz:\n"})) == []
    assert told(image(module | TIED | {index: "updates/a.ko.xz:\n"})) == [f"warning kernel-module {index}"]


@pytest.mark.parametrize(("root", "make"), LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("systemd/sytem/a.service", "/systemd/system"),
        ("systemd/System/a.service", "/systemd/system"),
        ("systemd/a.service", "/systemd/system"),
        ("systemd/system/a.serivce", "end in .service"),
        ("systemd/system/docker.d/a.conf", "NAME.service.d"),
        ("systemd/system/docker.service.d/override", "end in .conf"),
        ("systemd/system/multi-user.target.wants/a.service", "only links count"),
        ("tmpfile.d/a.conf", "/tmpfiles.d"),
        ("sysctl/a.conf", "/sysctl.d"),
        ("sysctl.d/a.cfg", "end in .conf"),
        ("modules-load.d/more/a.conf", "reads no folder"),
        ("udev/rules/a.rules", "/udev/rules.d"),
        ("udev/rules.d/a.rule", "end in .rules"),
    ],
)
def test_a_near_miss(root, make, file, words):
    finding = only(make({f"{root}/{file}": RUNS}))
    assert (finding.rule, finding.path) == ("near-miss", f"{root}/{file}") and words in finding.message


@pytest.mark.parametrize("root", ["/usr/lib64", "/usr/etc", "/usr/share", "/usr/lib/x86_64-linux-gnu"])
def test_the_right_folder_below_a_wrong_root_is_told_once(root):
    files = {f"{root}/systemd/system/{name}.service": RUNS for name in "ab"}
    assert only(image(files)).message.endswith(f"the host reads {USR}")


def test_what_is_set_aside_on_purpose_is_no_near_miss():
    files = {f"{ETC}/a.service.example": RUNS, f"{ETC}/a.sh": SCRIPT, "/etc/sysctl.d/README": "Hello"}
    files |= {"/etc/systemd/system.conf.d/a.conf": "", "/etc/systemd/user/a.service": RUNS}
    linked = {
        "/usr/share/systemd/system/a.service": RUNS,
        f"{USR}/a.service": "-> /usr/share/systemd/system/a.service",
    }
    assert told(config(files)) == told(image(linked)) == []


@pytest.mark.parametrize(("top", "right"), [("usr/bin", "/usr"), ("bni", "/usr/bin"), ("libs", "/usr/lib")])
def test_a_wrong_folder_at_the_top_of_usr_is_told_once(top, right):
    files = {f"/usr/{folder}/{name}": "x" for folder in (top, "lib32", "sbin", "src") for name in "ab"}
    assert only(image(files)).message.endswith(f"the host reads {right}")


def test_a_typo_is_one_slip():
    assert {mistyped(name, ["system"]) for name in ("sytem", "ssytem", "systen", "systemd", "SYSTEM")} == {
        "system"
    }
    assert {mistyped(name, ["system"]) for name in ("system", "stem", "user", "")} == {""}
