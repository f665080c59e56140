"""The parsers of sysusers.d, tmpfiles.d and udev rules agree with the programs that read those files."""

import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysextctl.image.systemd.lines import Rejected
from sysextctl.image.systemd.sysusers import read_sysusers
from sysextctl.image.systemd.tmpfiles import read_tmpfiles
from sysextctl.image.systemd.udev import read_udev_rules
from tests.support.real_systemd import BUILDS, Systemd, places
from tests.support.systemd_lines import SYSUSERS, TMPFILES, UDEV

FORMATS = [(read_sysusers, SYSUSERS), (read_tmpfiles, TMPFILES), (read_udev_rules, UDEV)]


@pytest.mark.parametrize(("read", "lines"), FORMATS)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_each_rejected_line_has_its_number_and_its_cause(read, lines, ending):
    causes = dict(read(ending.join(lines) + ending)[1])
    for number, (line, cause) in enumerate(lines.items(), start=1):
        assert cause in causes.get(number, "") and bool(cause) == (number in causes), line


@pytest.mark.parametrize(
    ("read", "lines", "program", "options"),
    [
        (read_sysusers, SYSUSERS, "systemd-sysusers", ["--dry-run"]),
        (read_tmpfiles, TMPFILES, "systemd-tmpfiles", ["--clean", "--boot"]),
    ],
)
@pytest.mark.parametrize("build", BUILDS)
def test_systemd_rejects_the_same_lines(read, lines, program, options, build, tool, tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "a.conf").write_text(text := "\n".join(lines))
    said = Systemd(build, tool).run(program, f"--root={tmp_path}", *options, tmp_path / "a.conf")
    theirs = {number for _, number in places(said)}
    assert {line.number for line in read(text)[1]} == theirs


def test_sysusers_creates_the_accounts_that_the_lines_are_said_to(tool, tmp_path):
    text = "u plain -\ng team -\nu member -:team\nm joiner club\nu numbered 401:400\ng fixed 400\nr - 1-999\n"
    (tmp_path / "etc").mkdir()
    (tmp_path / "a.conf").write_text(text)
    subprocess.run([tool("systemd-sysusers"), f"--root={tmp_path}", tmp_path / "a.conf"], check=True)
    users, groups = (
        set(re.findall(r"(?m)^[^:]+", (tmp_path / "etc" / name).read_text())) for name in ("passwd", "group")
    )
    lines, _ = read_sysusers(text)
    assert {line.user for line in lines} - {""} == users
    assert {line.group for line in lines} - {""} == groups - {"joiner"}  # only if nothing else makes joiner
    assert [line.needs_group for line in lines if line.needs_group] == ["team", "400"]


def test_a_tmpfiles_line_keeps_its_owners_and_its_source():
    text = 'd "/run/a b" 0750 :me us\nC /etc/a\nL+ /b - - - - ../c d\nz /c\\x2dd\nL? /e - - - - /f\n'
    folder, copy, link, adjusted, optional = read_tmpfiles(text)[0]
    assert (folder.path, folder.user, folder.group, folder.source) == ("/run/a b", "me", "us", "")
    assert (copy.source, link.source, link.modifiers) == ("/usr/share/factory/etc/a", "../c d", "+")
    assert (adjusted.path, adjusted.creates, link.creates) == ("/c-d", False, True)
    assert (link.since, optional.since) == (0, 257)
    assert read_tmpfiles("d /a\\q")[1] == [Rejected(1, "has the unknown escape \\q")]


def test_a_udev_rule_names_its_programs():
    text = (
        'RUN+="/usr/bin/a -x", PROGRAM=="b %k", \\\n# between\n IMPORT{program}="\'/c d\' e", '
        'RUN+="$env{X}", RUN{builtin}+="kmod load a", IMPORT{program}="usb_id", '
        'IMPORT{file}="/f", GROUP="disk"\n'
    )
    (rule,), rejected = read_udev_rules(text)
    assert list(rule.programs()) == ["/usr/bin/a", "/usr/lib/udev/b", "/c d"]
    assert (rule.number, rule.values("GROUP"), rejected) == (3, ["disk"], [])


@pytest.mark.parametrize("read", [read for read, _ in FORMATS])
def test_a_byte_order_mark_is_named(read):
    assert read("\ufeff# comment\n")[1] == [Rejected(1, "starts with a byte order mark")]


@pytest.mark.parametrize(("read", "lines"), FORMATS)
@given(data=st.data())
def test_any_text_is_accepted_or_rejected(read, lines, data):
    pieces = st.sampled_from(sorted({*" ".join(lines).split(), *"\"'\\%{}\n\0", '""', "\\U00110000"}))
    text = " ".join(data.draw(st.lists(pieces, max_size=9)))
    accepted, rejected = read(text)
    assert all(0 < line.number <= text.count("\n") + 1 for line in [*accepted, *rejected])


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["trixie", "forky"])  # Debian 12 has no `udevadm verify`
def test_udev_rejects_the_same_lines(suite, tool, tmp_path):
    (tmp_path / "a.rules").write_text(text := "\n".join(UDEV))
    said = Systemd(suite, tool).run("udevadm", "verify", "--no-style", tmp_path / "a.rules", package="udev")
    theirs = {int(number) for number in re.findall(r"a\.rules:(\d+) (?!style:)", said)}
    assert {line.number for line in read_udev_rules(text)[1]} == theirs
