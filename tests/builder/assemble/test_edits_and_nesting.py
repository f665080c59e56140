"""Replacing text in installed files, and installing from archives that lie inside a source."""

import subprocess
from pathlib import Path

import pytest

from sysextctl.base import limits
from tests.support.recipes import SCRIPT, image_files, tar_bytes, write_recipe, zip_bytes

BUILD = ("build", "agent@1.0.0", "--arch", "x86-64")
IMAGE = "dist/agent/agent-1.0.0-x86-64.raw"
FILES = {
    "files/usr/bin/agent": b"#!/bin/sh\n/usr/local/bin/a /usr/local/bin/b\n",
    "files/usr/share/agent/crlf": b"\xff one\r\ntwo\r\n",
    "files/usr/share/agent/binary": b"\0three",
}


def test_edits_apply_in_order_and_keep_all_else(run):
    body = """
        edits:
          - {in: /usr/**, replace: /usr/local/bin/, with: /usr/bin/}
          - {in: /usr/bin/agent, replace: /usr/bin/b, with: "${{version}}"}
          - {in: /usr/share/agent/crlf, replace: "one\\ntwo", with: "1\\n2"}
          - {in: /usr/bin/agent, replace: absent, with: "", when: "<1"}
          - {in: /etc/agent.conf, replace: old, with: new}
        defaults: [/etc/agent.conf]
        """
    write_recipe(body, files=FILES | {"files/etc/agent.conf": "old"})
    run(*BUILD)
    files = image_files(IMAGE)
    assert files["/usr/bin/agent"] == (0o755, b"#!/bin/sh\n/usr/bin/a 1.0.0\n")
    assert files["/usr/share/agent/crlf"] == (0o644, b"\xff 1\r\n2\r\n")
    assert files["/usr/share/sysext-defaults/agent/agent.conf"][1] == b"new"


@pytest.mark.parametrize(
    "edit, message",
    [
        ("in: /usr/bin/agent, replace: /usr/sbin", "'/usr/sbin' is not in /usr/bin/agent"),
        ("in: /usr/bin/agnet, replace: sh", "did you mean '/usr/bin/agent'"),
        ("in: /usr/share/agent, replace: three", "binary is no text"),
        ("in: /usr/bin/agent, replace: ''", "is empty"),
    ],
)
def test_an_edit_that_cannot_be_made_fails(run, edit, message):
    write_recipe(f"edits: [{{{edit}, with: x}}]", files=FILES)
    said = run(*BUILD, status=2).stderr
    assert message in said and "recipe.yaml:3" in said


def real_package(tool, name, files):
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
    for path, data in {"DEBIAN/control": control.encode(), **files}.items():
        Path(name, path).parent.mkdir(parents=True, exist_ok=True)
        Path(name, path).write_bytes(data)
    subprocess.run([tool("dpkg-deb"), "-Zgzip", "-b", name], check=True, capture_output=True, timeout=60)
    return Path(f"{name}.deb").read_bytes()


def nest(members, nested='["**/*.pkg"]', more=""):
    keys = f"path: outer, nested: {nested}, install: [{{from: usr/bin/*, to: /usr/bin/}}]{more}"
    outer = members if isinstance(members, bytes) else tar_bytes(members)
    write_recipe(f"sources:\n  agent: {{{keys}}}", files={"outer": outer})


def test_packages_inside_an_archive_are_installed_as_one_tree(run, tool):
    """NVIDIA's container toolkit is released this way."""
    members = {
        "release/amd64/a.deb": real_package(tool, "aa", {"usr/bin/a": SCRIPT, "usr/share/doc/x": b"1"}),
        "release/amd64/b.deb": real_package(tool, "bb", {"usr/bin/b": SCRIPT, "usr/share/doc/x": b"2"}),
        "release/arm64/c.deb": b"never opened",
        "more.zip": zip_bytes({"usr/bin/a": SCRIPT, "usr/bin/z": SCRIPT}),
        "usr/bin/outer": SCRIPT,
    }
    nest(members, '["*/${{goarch}}/*.deb", more.zip]')
    run(*BUILD)
    assert image_files(IMAGE) == {f"/usr/bin/{name}": (0o755, SCRIPT) for name in "abz"}


INNER = tar_bytes({"usr/bin/a": SCRIPT})


@pytest.mark.parametrize(
    "members, more, status, message",
    [
        ({"a.tar": INNER}, "", 2, "matches nothing in outer; its members: a.tar"),
        ({"a.pkg": b"text"}, "", 2, "a.pkg in outer is no archive"),
        (SCRIPT, "", 2, "holds no archives"),
        ({"a.pkg": INNER}, ", unpack: false", 2, "has no nested archives"),
        ({"a.pkg": INNER, "b.pkg": tar_bytes({"usr/bin/a": b"x"})}, "", 2, "each have their own usr/bin/a"),
        ({"a.pkg": tar_bytes({"../usr/bin/a": SCRIPT})}, "", 1, "a.pkg in outer"),
    ],
    ids=["absent", "text", "bare", "packed", "rivals", "outside"],
)
def test_a_wrong_nesting_is_named(run, members, more, status, message):
    nest(members, more=more)
    assert message in run(*BUILD, status=status).stderr


def test_nested_archives_share_one_limit(run, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 5)
    nest({f"{n}.pkg": tar_bytes({f"usr/bin/{n}{m}": SCRIPT for m in "ab"}) for n in "abc"})
    assert "together pass the limit" in run(*BUILD, status=1).stderr
