"""A project with an output folder of tiny images, and ways to look at what is rendered from it."""

import gzip
import hashlib
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from textwrap import dedent
from urllib.request import urlopen

from sysextctl.base.arch import Arch
from sysextctl.release.index import Image, Index, image_file_name, version_label
from sysextctl.release.manifest import metadata_files

URL = "https://sysext.example.org/extensions"
RELEASES = {
    "kubernetes": ["1.35.8", "1.36.3", "1.36.4", "1.36.4 2", "1.36.4 10", "1.36.40-rc.1", "1.37.0"],
    "containerd": ["1.7.24", "2.3.4"],
}
TRAITS = {
    "kubernetes": {"version_prefix": "v", "start": ("kubelet.service",), "requires": ("containerd >=1.7",)},
    "containerd": {"start": ("containerd.service",), "replaces": ("containerd-flatcar", "docker-flatcar")},
}


class Rig:
    def __init__(self, run, keyring, sign, validator):
        self.run, self.keyring, self.sign, self.validator = run, keyring, sign, validator
        Path("keyring.gpg").write_bytes(keyring)
        for name, releases in RELEASES.items():
            self.release(name, releases)
        self.project()

    def release(self, name, releases, **traits):
        """Each is a version, then perhaps a revision. An image holds its own file name."""
        traits = TRAITS.get(name, {}) | traits
        folder = Path("dist", name)
        folder.mkdir(parents=True, exist_ok=True)
        images = []
        for version, revision in ([*release.split(), 0][:2] for release in releases):
            for arch in Arch:
                label = version_label(traits.get("version_prefix", ""), version, int(revision))
                file = image_file_name(name, label, arch)
                (folder / file).write_text(file)
                hashes = {kind: hashlib.new(kind, file.encode()).hexdigest() for kind in ("sha256", "sha512")}
                facts = {"version": version, "revision": int(revision), "size": len(file), "tree_digest": ""}
                images.append(Image(file=file, name=name, architecture=arch, **facts, **hashes, **traits))
        for file, data in metadata_files(Index(name=name).with_images(images)).items():
            (folder / file).write_bytes(data)
        (folder / "SHA256SUMS.gpg").write_bytes(self.sign((folder / "SHA256SUMS").read_bytes()))

    def project(self, node="{}", extensions='{kubernetes: "1.36", containerd: 2.3.4}', url=URL):
        """`node` is YAML or a dictionary. Its text starts on line 5."""
        text = dedent(node).strip("\n") if isinstance(node, str) else json.dumps(node, ensure_ascii=False)
        indented = "".join(f"  {line}\n" for line in text.split("\n"))
        head = f"url: {json.dumps(url)}\nkeyring: keyring.gpg\nextensions: {extensions}\nnode:\n"
        Path("sysext.yaml").write_text(head + indented)

    def snippets(self, *texts, node=None):
        names = [f"{letter}.yaml" for letter, _ in zip("abc", texts, strict=False)]
        for name, text in zip(names, texts, strict=True):
            Path(name).write_text(dedent(text).lstrip("\n"))
        self.project({"snippets": {"all": names}} | (node or {}))

    def render(self, format, *arguments, status=0):
        chosen = () if {"--arch", "signature"} & set(arguments) else ("--arch", "x86-64")
        return self.run("render", format, *chosen, *arguments, status=status)

    def refusal(self, *arguments, format="ignition"):
        result = self.render(format, *arguments, status=2)
        assert result.stdout == ""
        return result.stderr[result.stderr.index("error: ") :]

    def ignition(self, *arguments):
        """The config, once the real validator has accepted it without a warning."""
        text = self.render("ignition", *arguments).stdout
        done = subprocess.run([self.validator, "-"], input=text, capture_output=True, text=True, timeout=30)
        assert (done.returncode, done.stdout + done.stderr) == (0, "")
        return json.loads(text)


def files(config):
    """The bytes of each file that is given inline, and the URL of each other."""
    return {f["path"]: _contents(**f["contents"]) for f in config["storage"]["files"] if "contents" in f}


def _contents(source, compression=None, **_):
    if not source.startswith("data:"):
        return source
    return (gzip.decompress if compression else bytes)(urlopen(source).read())


def links(config):
    return {link["path"]: link["target"] for link in config["storage"].get("links", [])}


def units(config):
    return {unit["name"]: unit for unit in config.get("systemd", {}).get("units", [])}


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Machine:
    """Runs a node's scripts with the real bash, curl and gpg, on a folder that stands for its root.

    systemd is replaced by programs that log their calls; vm-tests/ has the real one.
    """

    def __init__(self, root):
        self.root, self.processes = root, []
        self.program("bin/sleep", 'echo sleep >>"$ROOT/calls"; exec /bin/sleep 0.05')
        self.program("bin/systemd-tmpfiles", "")
        self.program("bin/uname", 'echo "$MACHINE"')
        self.program(
            "bin/systemctl",
            """echo "$*" >>"$ROOT/calls"
            [ "$*" = "reload-or-restart systemd-sysext" ] && [ ! -e "$ROOT/incompatible" ] || exit 0
            mkdir -p "$ROOT/usr/lib/extension-release.d"
            for link in "$ROOT"/etc/extensions/*.raw; do
              touch "$ROOT/usr/lib/extension-release.d/extension-release.$(basename "$link" .raw)"
            done""",
        )
        self.write("/calls", b"")

    def __truediv__(self, path):
        return self.root / path.lstrip("/")

    def write(self, path, data):
        (self / path).parent.mkdir(parents=True, exist_ok=True)
        (self / path).write_bytes(data)

    def program(self, path, text):
        self.write(path, f"#!/bin/sh\n{text}\n".encode())
        (self / path).chmod(0o755)

    def rooted(self, text):
        return re.sub(r"(?<![\w/])/(?=(etc|opt|run|usr|var)/)", f"{self.root}/", text)

    def provision(self, config):
        for path, data in files(config).items():
            if path.endswith(".sh"):
                data = self.rooted(data.decode())  # scripts call each other
            self.write(path, data if isinstance(data, bytes) else data.encode())
        for path, target in links(config).items():
            (self / path).parent.mkdir(parents=True, exist_ok=True)
            (self / path).symlink_to(self.rooted(target))
        self.units = units(config)

    def start(self, script, *arguments, machine="x86_64"):
        path = f"{self / 'bin'}:{os.environ['PATH']}"
        process = subprocess.Popen(
            ["bash", "-c", self.rooted(script), "script", *arguments],
            env={"PATH": path, "ROOT": str(self.root), "MACHINE": machine},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def start_unit(self, name, variable="", **options):
        command = re.search("ExecStart=/bin/bash (.*)", self.units[name]["contents"])[1]
        script, *arguments = command.replace("${V}", variable).split()
        return self.start(f'exec bash {script} "$@"', *arguments, **options)

    def finish(self, process, status=0):
        output = process.communicate(timeout=30)[0]
        assert process.returncode == status, output
        return output

    def calls(self):
        return (self / "calls").read_text().splitlines()

    def active(self, name):
        link = self / f"/etc/extensions/{name}.raw"
        return link.read_text() if link.exists() else None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()
