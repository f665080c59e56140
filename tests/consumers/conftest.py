"""Tests with the real programs that read our output. Only `make cluster-test` collects them."""

import os

import pytest

from scripts import go_tools
from tests.conftest import missing
from tests.consumers.clusterctl import Clusterctl
from tests.consumers.management import management_cluster
from tests.consumers.provider import provided
from tests.support.node_fixtures import rig, signer  # noqa: F401

PROGRAMS = go_tools.folder()  # now, before a test moves the cache
collect_ignore_glob = [] if os.environ.get("SYSEXTCTL_CONSUMERS") else ["test_*.py"]


@pytest.fixture(scope="session")
def programs():
    """The folder that scripts/go_tools.py fills."""
    return PROGRAMS if (PROGRAMS / "config").is_dir() else missing("no Go programs: run `make go-tools`")


@pytest.fixture
def clusterctl(programs, tmp_path):
    return Clusterctl(programs / "bin/clusterctl", tmp_path)


@pytest.fixture(scope="session")
def management(programs, tool, tmp_path_factory):
    with management_cluster(programs, tool, tmp_path_factory.mktemp("management")) as running:
        yield running


@pytest.fixture
def cloud(management):
    """A namespace for one cluster named demo, in which the test is the infrastructure provider."""
    with provided(management) as provider:
        yield provider
