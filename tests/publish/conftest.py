import itertools
import os

import pytest

import sysextctl
from tests.publish.github_simulator import TOKEN, GitHub
from tests.publish.stores import Outputs, Store
from tests.support.daemons import S3_KEY, S3_SECRET, oci_registry, s3_server
from tests.support.server import Server

KINDS = ("folder", "s3", "github", "oci")

_numbers = itertools.count()


@pytest.fixture(autouse=True)
def loopback_only(isolated, monkeypatch, tmp_path):
    """No default endpoint is left, and boto3 looks for credentials nowhere but in the environment."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GITHUB_"))]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "DOCKER_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    for name in ("AWS_ENDPOINT_URL", "GITHUB_API_URL", "GITHUB_SERVER_URL"):
        monkeypatch.setenv(name, "http://127.0.0.1:0")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", S3_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", S3_SECRET)


@pytest.fixture(scope="session")
def keys(tmp_path_factory, tool):
    tool("gpgv")
    return sysextctl.keygen(tmp_path_factory.mktemp("keys")).folder


@pytest.fixture(scope="session")
def other_keys(tmp_path_factory):
    return sysextctl.keygen(tmp_path_factory.mktemp("other-keys")).folder


@pytest.fixture(scope="session")
def built(tmp_path_factory, tool):
    tool("mksquashfs")
    return Outputs(tmp_path_factory.mktemp("outputs"))


@pytest.fixture(scope="session")
def s3_address(tmp_path_factory, tool):
    with s3_server(tool("weed"), tmp_path_factory.mktemp("s3")) as address:
        yield address


@pytest.fixture(scope="session")
def registry_address(tmp_path_factory, tool):
    with oci_registry(tool("docker-registry"), tmp_path_factory.mktemp("registry")) as address:
        yield address


@pytest.fixture(scope="session")
def boto_clients():
    """Making a client costs more than most tests."""
    return {}


@pytest.fixture
def s3(s3_address, boto_clients, monkeypatch):
    """A client of the real server, which has the bucket `store`."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{s3_address}")
    if not boto_clients:
        boto_clients["s3"] = boto3.Session().client("s3")
        boto_clients["s3"].create_bucket(Bucket="store")
    return boto_clients["s3"]


@pytest.fixture
def github(monkeypatch):
    with GitHub() as simulator:
        monkeypatch.setenv("GITHUB_API_URL", simulator.api)
        monkeypatch.setenv("GITHUB_SERVER_URL", simulator.site)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield simulator


@pytest.fixture
def new_store(request, keys, tmp_path):
    """new_store("s3") is an empty store of that kind."""

    def new(kind):
        name, url = f"store{next(_numbers)}", None
        if kind == "folder":
            destination, url = str(tmp_path / name), f"{site.url}/{name}"
        elif kind == "s3":
            endpoint = request.getfixturevalue("s3").meta.endpoint_url
            destination, url = f"s3://store/{name}", f"{endpoint}/store/{name}"
        elif kind == "github":
            github = request.getfixturevalue("github")
            github.repositories[f"team/{name}"] = []
            destination, url = f"github://team/{name}", f"{github.site}/team/{name}/releases/download"
        else:
            destination = f"oci://{request.getfixturevalue('registry_address')}/{name}"
        return Store(kind, destination, url, keys / "openpgp.gpg")

    with Server(folder=tmp_path) as site:
        yield new


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def store(new_store, kind):
    return new_store(kind)


@pytest.fixture
def publish(run, keys):
    """publish(store, OUT, OPTION..., status=1) runs the command."""

    def invoke(store, out, *options, status=0, keys=keys):
        return run("publish", out, store.destination, "--keys", keys, *options, status=status)

    return invoke
