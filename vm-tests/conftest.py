"""Fixtures for tests that boot a guest. docs/testing.md tells how to run them.

    def test_something(boot, workshop):
        workshop.recipe("hello", files={"/usr/bin/hello": "#!/bin/sh\\necho hi"})
        workshop.project({"hello": "1.0.0"})
        workshop.build()
        with boot(workshop.render(), workshop.out) as node:
            assert node.sh("hello") == "hi"
            node.reboot()

An emulated boot takes half a minute, so assert much in each one. rig.py has the classes behind the fixtures.
"""

import os
from contextlib import ExitStack

import pytest
from rig import ROOT, Flatcar, Workshop

os.environ["PATH"] = f"{ROOT / 'build/tools/bin'}:{os.environ['PATH']}:/usr/sbin:/sbin"
REAL_FLATCAR = os.environ.get("SYSEXTCTL_VM_FLATCAR")
GUESTS = pytest.StashKey[set]()


@pytest.fixture(scope="session")
def flatcar(request, tmp_path_factory):
    """Where guests come from: the stand-in's loopback release server, or Flatcar's."""
    with ExitStack() as stack:
        guests = request.config.stash.setdefault(GUESTS, set())
        yield Flatcar(REAL_FLATCAR, tmp_path_factory.mktemp("cache"), stack, guests)


@pytest.fixture(scope="session")
def boot(flatcar):
    """`with boot(ignition_config, served_folder, arch="x86-64") as node`. It is served at GUEST_URL."""
    return flatcar.boot


@pytest.fixture
def workshop(tmp_path):
    """An empty project with keys, for small extensions of a test's own."""
    return Workshop(tmp_path)


def pytest_terminal_summary(terminalreporter, config):
    for guest in sorted(config.stash.get(GUESTS, ())):
        terminalreporter.write_line(f"guest: {guest}")
