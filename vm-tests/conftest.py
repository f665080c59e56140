"""Fixtures for tests that boot a guest. docs/internals/stand-ins.md tells how to run them.

    def test_something(boot, workshop):
        workshop.recipe("hello", files={"/usr/bin/hello": "#!/bin/sh\\necho hi"})
        workshop.project({"hello": "1.0.0"})
        workshop.build()
        with boot(workshop.render(), workshop.out) as node:
            assert node.sh("hello") == "hi"
            node.reboot()

A test runs on the Stable stand-in, or on each that `@pytest.mark.on("stable", "next")` names.
SYSEXTCTL_VM_FLATCAR chooses one guest for all tests, and skips those that are marked only for the other kind,
unless the mark says `anywhere=True`.

An emulated boot takes half a minute, so assert much in each one. rig.py has the classes behind the fixtures.
"""

import functools
import os
from contextlib import ExitStack

import pytest
from rig import ROOT, Flatcar, Workshop
from standin import NEXT, STABLE, STAND_INS

os.environ["PATH"] = f"{ROOT / 'build/tools/bin'}:{os.environ['PATH']}:/usr/sbin:/sbin"
CHOSEN = os.environ.get("SYSEXTCTL_VM_FLATCAR")
GUESTS = pytest.StashKey[set]()


def pytest_configure(config):
    config.addinivalue_line("markers", "on(*names, anywhere=False): the stand-ins that a boot test runs on")


def pytest_generate_tests(metafunc):
    if (mark := metafunc.definition.get_closest_marker("on")) and not CHOSEN:
        metafunc.parametrize("flatcar", [STAND_INS[name] for name in mark.args], ids=mark.args, indirect=True)


@pytest.fixture(scope="session")
def sources(request, tmp_path_factory):
    """Gives the one `Flatcar` for a stand-in, or for a channel or version."""
    guests, cache = request.config.stash.setdefault(GUESTS, set()), tmp_path_factory.mktemp("cache")
    with ExitStack() as stack:
        yield functools.cache(lambda source: Flatcar(source, cache, stack, guests))


@pytest.fixture
def flatcar(request, sources):
    """Where this test's guests come from: a stand-in's loopback release server, or Flatcar's."""
    if not CHOSEN:
        return sources(getattr(request, "param", STABLE))
    source = sources(NEXT if NEXT.name == CHOSEN else CHOSEN)
    mark = request.node.get_closest_marker("on")
    if mark and not mark.kwargs.get("anywhere") and source.like not in mark.args:
        pytest.skip(f"it needs a guest like the stand-in {mark.args[0]}")
    return source


@pytest.fixture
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
