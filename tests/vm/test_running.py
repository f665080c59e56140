"""What `Guest.run` takes for a command's output, with this machine's shell in place of the guest's."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from sysextctl.vm.guest import Completed, Guest


@pytest.fixture
def guest_with_sudo(tmp_path):
    def make(script):
        (tmp_path / "sudo").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "sudo").chmod(0o755)
        env = {"PATH": f"{tmp_path}:{os.defpath}"}

        def ssh(command, *, timeout, stdin):
            shell = ["sh", "-c", command]
            return subprocess.run(
                shell, input=stdin, env=env, capture_output=True, timeout=timeout, check=False
            )

        return Guest(None, None, SimpleNamespace(run=ssh), None, timeout=5)

    return make


def test_a_warning_of_sudos_is_no_part_of_the_output(guest_with_sudo):
    guest = guest_with_sudo("echo 'sudo: unable to resolve host node' >&2; exec \"$@\"")
    assert guest.run("cat; echo err >&2; exit 3", stdin=b"out\n") == Completed(3, "out\nerr\n")
    assert guest.run(["echo", "$HOME 'a'"]) == Completed(0, "$HOME 'a'\n")
    assert guest.run(["true"]) == Completed(0, "")


def test_a_refusal_of_sudos_is_the_output(guest_with_sudo):
    guest = guest_with_sudo("echo 'sudo: a password is required' >&2; exit 1")
    assert guest.run(["true"]) == Completed(1, "sudo: a password is required\n")
