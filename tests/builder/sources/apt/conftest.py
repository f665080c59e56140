import json
from pathlib import Path

import pytest

from tests.support.apt_archive import KEYRING, publish
from tests.support.recipes import image_files, write_recipe

PURL = "pkg:deb/debian/agent?distro=debian-13"


class AptProject:
    """A project of the one recipe `agent`, whose packages lie in an archive on loopback."""

    def __init__(self, server, run):
        self.server, self.run = server, run
        Path("sysext.yaml").write_text("architectures: [x86-64]\nextensions: {agent: }\n")
        self.recipe()

    def recipe(self, apt=None, **keys):
        """A key of `apt` that is None is left out."""
        usual = {"archive": f"{self.server.url}/apt", "keyring": "archive.asc", "suite": "stable"}
        apt = {key: value for key, value in (usual | {"packages": ["agent"]} | (apt or {})).items() if value}
        keys["sources"] = {"agent": {"apt": apt, "purl": PURL, **keys.pop("source", {})}}
        body = "".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items())
        write_recipe(body, files={"archive.asc": KEYRING})

    def publish(self, *packages, **options):
        return publish(self.server, packages, **options)

    def refusal(self, *arguments, status=1):
        """What a command says that must fail, and must leave the lock as it was."""
        lock = Path("sysext.lock")
        before = lock.exists() and lock.read_bytes()
        said = self.run(*arguments or ["lock"], status=status).stderr
        assert (lock.exists() and lock.read_bytes()) == before
        return said

    def locked(self, arch="x86-64"):
        (sources,) = json.loads(Path("sysext.lock").read_text())["extensions"]["agent"]["versions"].values()
        return {each["package"]: each["version"] for each in sources["agent"]["packages"][arch]}

    def files(self):
        (image,) = Path("dist/agent").glob("*.raw")
        return image_files(image)


@pytest.fixture
def agent(server, run, monkeypatch):
    monkeypatch.setenv("https_proxy", server.url)  # a request for any other host ends here, and fails
    return AptProject(server, run)
