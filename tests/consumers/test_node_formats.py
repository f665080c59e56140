"""Butane, the CLC transpiler and Ignition's validator read our three formats, and all mean the same node."""

import json
import subprocess

import pytest

from tests.cluster.reading import HOSTILE, snippet_with
from tests.cluster.transpiled import ACCEPTED, REFUSED
from tests.consumers.ignition import as_spec_3, effects

MIRROR = {"upstream": "docker.io", "hosts": [{"url": "https://mirror.example.org"}], "readinessProbe": True}
NODES = {"plain": {}, "full": {"updates": "patch", "containerd": {"registries": [MIRROR]}}}
COMMANDS = {
    "butane": ("butane", "--strict"),
    "clc": ("ct", "--strict"),
    "ignition": ("ignition-validate", "-"),
}


@pytest.fixture
def read(programs):
    def run(format, text, strict=True):
        name, *options = COMMANDS[format]
        command = [programs / "bin" / name, *(options if strict else ())]
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)

    return run


def accepted(done):
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("node", NODES)
@pytest.mark.parametrize("pin", ["hash", "signature"])
@pytest.mark.parametrize(("arch", "role"), [("x86-64", "controller"), ("arm64", "worker")])
def test_each_format_is_read_strictly_and_gives_the_same_node(rig, read, node, pin, arch, role):
    rig.snippets(snippet_with(HOSTILE), node=NODES[node])
    texts = {f: rig.render(f, "--pin", pin, "--arch", arch, "--role", role).stdout for f in COMMANDS}
    from_butane = accepted(read("butane", texts["butane"]))
    from_clc = json.loads(accepted(read("clc", texts["clc"])))
    for config in (texts["ignition"], from_butane, json.dumps(as_spec_3(from_clc))):
        assert accepted(read("ignition", config)) == ""

    ours = effects(json.loads(texts["ignition"]))
    assert ours["/etc/text"] == (HOSTILE, 0o644)
    assert effects(from_clc) == ours
    assert effects(json.loads(from_butane)) == ours


@pytest.mark.parametrize("format", COMMANDS)
def test_each_reader_objects_to_an_unknown_key(rig, read, format):
    done = read(format, rig.render(format).stdout.replace("overwrite", "overwrote", 1))
    assert "overwrote" in done.stdout + done.stderr
    assert bool(done.returncode) == (format != "ignition")  # the validator has no strict mode, and only warns


@pytest.mark.parametrize("config", REFUSED + ACCEPTED)
def test_the_transpiler_refuses_what_into_says_that_it_does(read, config):
    assert bool(read("clc", f"{config}\n", strict=False).returncode) == (config in REFUSED)
