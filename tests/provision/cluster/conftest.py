import pytest

from tests.provision.cluster.topology import Helm


@pytest.fixture(scope="session")
def helm(tool, tmp_path_factory):
    return Helm(tool("helm"), tmp_path_factory.mktemp("helm"))
