"""A store and a node that runs the real sysextctl-node against it, with a folder for its root."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import msgspec
import pytest

from sysextctl.base.arch import Arch
from sysextctl.node.parts.updates import METRICS_FOLDER, PROGRAM, SETTINGS_PATH
from sysextctl.release.index import Image, Index, image_file_name
from sysextctl.release.manifest import metadata_files
from tests.node.rig import files

FLAG = "/run/reboot-required"
# A unit's properties are files in /units/UNIT. Without one, the unit has been active since the boot.
SYSTEMCTL = """
case $1 in
  show) cat "$ROOT/units/$4/$3" 2>/dev/null || case $3 in ActiveState) echo active ;; *) echo 0 ;; esac ;;
  is-active) [ ! -e "$ROOT/units/$2/ActiveState" ] ;;
  *) echo "$*" >>"$ROOT/calls" ;;
esac"""
# bash reads this first. It kills the whole program just before the KILL_AT'th command that changes something.
KILLER = """
step() { echo "$*" >>"$ROOT/steps"; mapfile steps <"$ROOT/steps"; ((${#steps[@]} != KILL_AT)) || kill -9 0; }
for verb in ln mv cp rm touch sync curl; do
  eval "$verb() { step $verb \\"\\$@\\"; command $verb \\"\\$@\\"; }"
done
"""


class Store:
    """Writes what a publisher does. An image holds its own version."""

    def __init__(self, rig):
        self.sign, self.indexes = rig.sign, {}

    def add(self, *labels, name="agent", **traits):
        index, images = self.indexes.get(name, Index(name=name)), []
        for label in labels:
            version, revision = label.rsplit("-r", 1) if label[-3:-1] == "-r" else (label, 0)
            for arch in Arch:
                file = image_file_name(name, traits.get("version_prefix", "") + label, arch)
                self.write(name, file, label.encode())
                hashes = {
                    kind: hashlib.new(kind, label.encode()).hexdigest() for kind in ("sha256", "sha512")
                }
                facts = {"version": version, "revision": int(revision), "size": len(label), "tree_digest": ""}
                images.append(Image(file=file, name=name, architecture=arch, **facts, **hashes, **traits))
        self.publish(index.with_images(images))

    def withdraw(self, label, recall=False, name="agent"):
        index = self.indexes[name]
        found = [image for image in index.images if image.label.removeprefix("v") == label]
        self.publish(
            index.with_images(msgspec.structs.replace(i, withdrawn=True, recalled=recall) for i in found)
        )

    def publish(self, index):
        self.indexes[index.name] = index.with_next_serial()
        self.serve(self.indexes[index.name])

    def serve(self, index, folder=None):
        written = metadata_files(index)
        for file, data in (written | {"SHA256SUMS.gpg": self.sign(written["SHA256SUMS"])}).items():
            self.write(folder or index.name, file, data)

    def write(self, name, file, data):
        Path("dist", name).mkdir(exist_ok=True)
        Path("dist", name, file).write_bytes(data)


class Node:
    """Is provisioned as Ignition would, from the rendered config. Only systemd is replaced."""

    def __init__(self, rig, machine, server, extensions, **settings):
        self.machine = machine
        server.folder = Path("dist").resolve()
        rig.project({"updates": "patch", **settings}, extensions=extensions, url=server.url)
        self.provision(json.loads(rig.render("ignition").stdout), server)
        machine.program("bin/systemctl", SYSTEMCTL)
        machine.write("/killer", KILLER.encode())
        self.power_on()

    def provision(self, config, server):
        """Write the config's files. Its downloads come from the server's folder."""
        machine = self.machine
        machine.provision(config)
        for path, data in files(config).items():
            if isinstance(data, str):
                machine.write(path, (server.folder / data.removeprefix(f"{server.url}/")).read_bytes())
            elif path in (PROGRAM, SETTINGS_PATH):
                machine.write(path, machine.rooted(data.decode()).encode())
        (machine / PROGRAM).chmod(0o755)

    def __truediv__(self, path):
        return self.machine / path

    def start(self, *arguments, before=""):
        limits = "START_SECONDS=0 STEADY_SECONDS=5"
        return self.machine.start(f'{before} {limits} exec {PROGRAM} "$@"', *arguments)

    def run(self, *arguments, status=0):
        return self.machine.finish(self.start(*arguments), status)

    def killed_at(self, step, *arguments):
        """Whether the program was still running when it came to this step."""
        self.machine.write("/steps", b"")
        process = self.start(*arguments, before=f'BASH_ENV="$ROOT/killer" KILL_AT={step}')
        process.communicate(timeout=30)
        return process.returncode == -9

    def power_on(self, merges=True):
        """Lose /run, and merge whatever is linked. Each link must lead to a whole image."""
        for folder in ("/run", "/usr/lib/extension-release.d"):
            shutil.rmtree(self / folder, ignore_errors=True)
            (self / folder).mkdir(parents=True)
        for link in (self / "/etc/extensions").iterdir() if merges else ():
            assert f"{link.read_text()}-x86-64.raw" in os.readlink(link)
            release = f"SYSEXT_VERSION_ID=other\nSYSEXT_VERSION={link.read_text()}\n"
            self.machine.write(
                f"/usr/lib/extension-release.d/extension-release.{link.stem}", release.encode()
            )

    def reboot(self, status=0, **options):
        self.power_on(**options)
        return self.run("boot", status=status)

    def unit(self, name, **properties):
        shutil.rmtree(self / f"/units/{name}", ignore_errors=True)
        for key, value in properties.items():
            self.machine.write(f"/units/{name}/{key}", f"{value}\n".encode())

    def linked(self, name="agent"):
        return self.machine.active(name)

    def on_disk(self, name="agent"):
        return sorted(path.read_text() for path in (self / f"/opt/extensions/{name}").glob("*.raw"))

    def asks_for_reboot(self):
        return (self / FLAG).exists()

    def reboots(self):
        return self.machine.calls().count("reboot")

    def status(self, name="agent"):
        listed = json.loads(self.run("status", "--json"))["extensions"]
        return next(each for each in listed if each["name"] == name)

    def metrics(self):
        text = (self / METRICS_FOLDER / "sysextctl.prom").read_text()
        return {key: int(value) for key, value in map(str.split, text.splitlines())}

    def metric(self, key, name="agent"):
        return self.metrics()[f'sysextctl_{key}{{extension="{name}"}}']


@pytest.fixture
def store(rig):
    """It holds agent 1.0.0."""
    made = Store(rig)
    made.add("1.0.0")
    return made


@pytest.fixture
def provision(rig, store, machine, server, tool):
    tool("jq"), tool("flock")
    return lambda extensions="{agent: 1.0.0}", **settings: Node(rig, machine, server, extensions, **settings)
