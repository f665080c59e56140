"""What an image installs as a command, and the accounts that its files name."""

import gzip
import lzma

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sysextctl.builder.checks.accounts import check_accounts
from sysextctl.builder.checks.commands import check_commands
from sysextctl.builder.checks.subject import Subject
from sysextctl.image.tree import Tree
from tests.builder.checks.nodes import image, node, tree
from tests.support.recipes import tar_bytes


def commands(files, mode=0o755):
    entries = Tree(replace(entry, mode=mode) for entry in tree(files).values())
    return [(f.severity, f.path, f.message) for f in check_commands(node(Subject(name="a", tree=entries)))]


@pytest.mark.parametrize(
    ("content", "severity", "what"),
    [
        (b"\xef\xbb\xbf\r\n<!DOCTYPE HTML>", "error", "a web page or a server's error"),
        (b'{"message": "Not Found"}', "error", "JSON, perhaps a server's error"),
        (gzip.compress(b"a"), "error", "still compressed"),
        (lzma.compress(b"a"), "error", "still compressed"),
        (gzip.decompress(tar_bytes({"a": b"b"})), "error", "an archive"),
        (b"\xcf\xfa\xed\xfe\x07", "error", "a program for macOS"),
        (b"\x7fELF\x02\x01\x01\x09", "error", "a program for BSD"),
        (b"", "warning", "empty"),
        (b"echo hello\n", "warning", "neither an ELF program nor a script with #!"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_command_that_is_no_program_is_named_for_what_it_is(content, severity, what):
    assert commands({"/usr/bin/a": content}) == [(severity, "/usr/bin/a", f"is {what}")]
    assert commands({"/usr/bin/a": "-> ../lib/a", "/usr/lib/a": content}) == [
        (severity, "/usr/bin/a", f"leads to /usr/lib/a, which is {what}")
    ]
    assert commands({"/usr/share/a": content}) == []


def test_a_command_must_be_executable():
    assert commands({"/usr/bin/a": "#!/bin/sh"}, 0o644) == [
        ("warning", "/usr/bin/a", "is not executable (mode 0644)")
    ]


@seed(1)
@settings(max_examples=50, deadline=None, database=None)
@given(st.binary(max_size=400))
def test_any_script_passes(body):
    assert commands({"/usr/bin/a": b"#!/bin/sh\n" + body}) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("systemd/system/a.socket", "[Socket]\nSocketGroup=consul\n"),
        ("systemd/system/sshd.service.d/a.conf", "[Service]\nUser=consul\n"),
        ("tmpfiles.d/a.conf", "\nd /var/a - root :consul\n"),
        ("sysusers.d/a.conf", "\nu a -:consul\n"),
        ("udev/rules.d/a.rules", '\nKERNEL=="a", GROUP="consul"\n'),
    ],
)
def test_an_account_is_missed_wherever_an_image_names_it(path, text):
    files = {f"/usr/lib/{path}": text}

    assert [each.path for each in check_accounts(node(image(files)))] == [f"/usr/lib/{path}:2"]
    assert not list(check_accounts(node(image(files | {"/usr/lib/sysusers.d/b.conf": "u consul -\n"}))))
