"""The release files of the upstreams that the sysext bakery packs too: names, members and checksum files.

They follow the upstreams' release scripts, and the installers that read those releases.
"""

import io
import json
import re
import shutil
import zipfile
from pathlib import PurePosixPath

import pysequoia

from sysextctl.base.arch import Arch
from sysextctl.builder.recipe.catalog import BUNDLED
from tests.support import images
from tests.support.apt_archive import KEY, KEYRING, package
from tests.support.recipes import sha256, symlink, tar_bytes
from tests.support.upstreams import marked_elf, serve_github_digests

NEWEST = {
    "cilium": "0.18.2",
    "cloud-hypervisor": "50.0",
    "coder": "2.33.0",
    "consul": "1.21.4",
    "crio": "1.35.1",
    "dataplaneapi": "3.2.1",
    "docker": "29.1.0",
    "docker-buildx": "0.31.0",
    "docker-compose": "5.1.0",
    "falco": "0.43.0",
    "ig": "0.48.0",
    "kata-containers": "4.1.0",
    "llamaedge": "0.14.16",
    "nebula": "1.9.5",
    "nerdctl": "2.4.2",
    "nomad": "1.11.3",
    "nvidia-runtime": "1.20.2",
    "ollama": "0.24.0",
    "opkssh": "0.10.0",
    "rke2": "1.32.2+rke2r1",
    "vault": "2.0.1",
    "wasmcloud": "2.0.5",
    "wasmedge": "0.15.0",
    "wasmtime": "40.0.0",
}
CNI = "1.9.1"
# The sources whose own versions a project sets.
PARTS = {"nats": "2.15.3", "plugin": "0.15.0"}
HOSTS = (
    *("api.github.com", "github.com", "download.docker.com", "storage.googleapis.com"),
    *("download.falco.org", "falco.org"),
    *("api.releases.hashicorp.com", "releases.hashicorp.com", "www.hashicorp.com"),
)
_KEYRINGS = (
    "www.hashicorp.com/.well-known/pgp-key.txt",
    "falco.org/repo/falcosecurity-packages.asc",
    "github.com/AkihiroSuda.gpg",
)
_RKE2_UNIT = "[Service]\nExecStart=/usr/local/bin/rke2 {}\n[Install]\nWantedBy=multi-user.target\n"


def trust_the_mirrors_key(project):
    """Copy the recipes that name an OpenPGP key into a project, with the key that signs the mirror."""
    fingerprint = KEY.extract_certificate().fingerprint.upper()
    for name in NEWEST:
        text, count = re.subn(r"\b[0-9A-F]{40}\b", fingerprint, (BUNDLED / name / "recipe.yaml").read_text())
        if count:
            shutil.copytree(BUNDLED / name, project / "recipes" / name)
            (project / "recipes" / name / "recipe.yaml").write_text(text)


def serve_releases(server, versions, parts=PARTS, *, real=None, program=marked_elf):
    """Serve these versions, and return the options that lead there. No cosign signature is served.

    `real` maps the name of a program, or of a folder of libraries, to its path. Then only x86-64 is served.
    `program(name, arch)` gives the bytes of any other program.
    """
    for arch in [Arch.X86_64] if real else Arch:
        releases = _Releases(server, arch, parts, real or {}, program)
        for name, version in versions.items():
            getattr(releases, name.replace("-", "_"))(version)
    for location in _KEYRINGS:
        server.add(f"/{location}", KEYRING)
    serve_github_digests(server)
    return [f"--mirror=https://{host}={server.url}/{host}" for host in HOSTS]


def _github(repository, tag):
    return f"github.com/{repository}/releases/download/{tag}"


def _before(version, *numbers):
    return tuple(map(int, version.split("."))) < numbers


class _Releases:
    """Has a method for each upstream, which serves one release for one architecture."""

    def __init__(self, server, arch, parts, real, stand_in):
        self.stand_in = stand_in
        self.server, self.arch, self.parts, self.real = server, arch, parts, real
        self.goarch, self.uname = arch.goarch, {"amd64": "x86_64", "arm64": "aarch64"}[arch.goarch]
        self.machine = images.X86_64 if arch == Arch.X86_64 else images.ARM64

    def program(self, name):
        return self.real[name].read_bytes() if name in self.real else self.stand_in(name, self.arch)

    def programs(self, *paths):
        return {path: {"data": self.program(PurePosixPath(path).name), "mode": 0o755} for path in paths}

    def library(self, *needed):
        return images.library(*needed, machine=self.machine).data

    def libraries(self, name, folder, otherwise):
        found = self.real.get(name)
        members = {path.name: path.read_bytes() for path in found} if found else otherwise
        return {f"{folder}/{file}": member for file, member in members.items()}

    def tar(self, members, compression="gz"):
        return tar_bytes(members, "tar" if self.real else compression)  # real programs would take minutes

    def add(self, folder, name, data, listing=None, prefix=""):
        """Serve a file, and append it to the checksum file `listing`."""
        self.server.add(f"/{folder}/{name}", data)
        if listing:
            before = self.server.files.get(f"/{folder}/{listing}", b"").decode()
            self.server.add(f"/{folder}/{listing}", f"{before}{sha256(data)}  {prefix}{name}\n")

    def sign(self, folder, name, ending):
        data = self.server.files[f"/{folder}/{name}"]
        signature = pysequoia.sign(KEY.signer(), data, mode=pysequoia.SignatureMode.DETACHED)
        self.server.add(f"/{folder}/{name}{ending}", signature)

    def cilium(self, version):
        name, folder = f"cilium-linux-{self.goarch}.tar.gz", _github("cilium/cilium-cli", f"v{version}")
        self.add(folder, name, self.tar(self.programs("cilium")), f"{name}.sha256sum")

    def cloud_hypervisor(self, version):
        folder = _github("cloud-hypervisor/cloud-hypervisor", f"v{version}")
        ending = "-aarch64" if self.arch == Arch.ARM64 else ""
        for name in ("cloud-hypervisor", "ch-remote"):
            self.add(folder, f"{name}-static{ending}", self.program(name))
        # A version of two numbers is first looked up as a minor.
        releases = json.dumps([{"tag_name": f"v{version}", "draft": False, "prerelease": False}])
        self.add("api.github.com/repos/cloud-hypervisor/cloud-hypervisor", "releases", releases)

    def coder(self, version):
        data = self.tar(self.programs("./coder") | {"./LICENSE": b"text"})
        name, listing = f"coder_{version}_linux_{self.goarch}.tar.gz", f"coder_{version}_checksums.txt"
        self.add(_github("coder/coder", f"v{version}"), name, data, listing)

    def consul(self, version, product="consul"):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("LICENSE.txt", "text")
            archive.writestr(product, self.program(product))
        folder, stem = f"releases.hashicorp.com/{product}/{version}", f"{product}_{version}"
        self.add(folder, f"{stem}_linux_{self.goarch}.zip", buffer.getvalue(), f"{stem}_SHA256SUMS")
        self.sign(folder, f"{stem}_SHA256SUMS", ".sig")

        def releases(handler):
            listed = [] if "after=" in handler.path else [f"{version}+ent", version]
            page = [{"timestamp_created": "2026-05-20T10:00:00.000Z", "version": each} for each in listed]
            handler.reply(200, json.dumps(page, separators=(",", ":")).encode())

        self.server.add(f"/api.releases.hashicorp.com/v1/releases/{product}", releases)

    def nomad(self, version):
        self.consul(version, "nomad")

    def vault(self, version):
        self.consul(version, "vault")

    def crio(self, version):
        programs = ("crio", "pinns", "crictl", "conmon", "conmonrs", "crun", "runc")
        members = self.programs(*(f"cri-o/bin/{name}" for name in programs), "cri-o/cni-plugins/bridge")
        others = "install etc/10-crio.conf etc/crictl.yaml contrib/policy.json contrib/registries.conf"
        members |= {f"cri-o/{name}": b"\n" for name in others.split()}
        name = f"cri-o.{self.goarch}.v{version}.tar.gz"
        self.add("storage.googleapis.com/cri-o/artifacts", name, self.tar(members), f"{name}.sha256sum")

    def dataplaneapi(self, version):
        name = f"dataplaneapi_{version}_linux_{self.goarch.replace('amd64', 'x86_64')}.tar.gz"
        folder = _github("haproxytech/dataplaneapi", f"v{version}")
        self.add(folder, name, self.tar(self.programs("dataplaneapi")), "checksums.txt")

    def docker(self, version):
        names = "docker dockerd docker-init docker-proxy containerd containerd-shim-runc-v2 ctr runc"
        folder, name = f"download.docker.com/linux/static/stable/{self.uname}", f"docker-{version}.tgz"
        self.add(folder, name, self.tar(self.programs(*(f"docker/{each}" for each in names.split()))))
        listed = ("docker-18.06.3-ce.tgz", name, "docker-rootless-extras-99.0.0.tgz")
        self.add(folder, "", "".join(f'<a href="{each}">{each}</a>\n' for each in listed))

    def docker_buildx(self, version):
        folder, name = _github("docker/buildx", f"v{version}"), f"buildx-v{version}.linux-{self.goarch}"
        self.add(folder, name, self.program("docker-buildx"), "checksums.txt", "*")

    def docker_compose(self, version):
        folder, name = _github("docker/compose", f"v{version}"), f"docker-compose-linux-{self.uname}"
        self.add(folder, name, self.program("docker-compose"), f"{name}.sha256", "*")

    def falco(self, version):
        folder, top = f"download.falco.org/packages/bin/{self.uname}", f"falco-{version}-{self.uname}"
        others = [f"etc/falco/{name}.yaml" for name in ("falco", "falco_rules", "falco_rules.local")]
        others += ["etc/falcoctl/falcoctl.yaml", "usr/src/falco-9.0.0+driver/Makefile"]
        members = self.programs("usr/bin/falco", "usr/bin/falcoctl") | dict.fromkeys(others, b"\n")
        if not _before(version, 0, 41):
            members["usr/share/falco/plugins/libcontainer.so"] = self.library("libc.so.6")
        self.add(folder, f"{top}.tar.gz", self.tar({f"{top}/{path}": data for path, data in members.items()}))
        self.sign(folder, f"{top}.tar.gz", ".asc")

    def ig(self, version):
        folder = _github("inspektor-gadget/inspektor-gadget", f"v{version}")
        for name in ("ig", "gadgetctl"):
            data = self.tar(self.programs(name) | {"LICENSE": b"text"})
            self.add(folder, f"{name}-linux-{self.goarch}-v{version}.tar.gz", data, "SHA256SUMS")

    def kata_containers(self, version):
        defaults = "./opt/kata/share/defaults/kata-containers"
        programs = ("kata-runtime", "containerd-shim-kata-v2", f"qemu-system-{self.uname}")
        members = self.programs(*(f"./opt/kata/bin/{name}" for name in programs)) | {
            "./opt/kata/bin/kata-collect-data.sh": {"data": b"#!/usr/bin/env bash\n", "mode": 0o755},
            f"{defaults}/configuration-qemu.toml": b"\n",
            f"{defaults}/configuration.toml": symlink("configuration-qemu.toml"),
        }
        stem = "kata-static" if _before(version, 4, 0, 1) else "kata-go-static"
        ending, compression = ("xz", "xz") if _before(version, 3, 21) else ("zst", "zstd")
        name = f"{stem}-{version}-{self.goarch}.tar.{ending}"
        self.add(_github("kata-containers/kata-containers", version), name, self.tar(members, compression))

    def llamaedge(self, version):
        self.add(_github("LlamaEdge/LlamaEdge", version), "llama-api-server.wasm", b"\0asm\1\0\0\0")
        runtime = self.parts["plugin"]
        name = f"WasmEdge-plugin-wasi_nn-ggml-{runtime}-ubuntu20.04_{self.uname}.tar.gz"
        plugin = self.library("libwasmedge.so.0", "libstdc++.so.6")
        self.add(
            _github("WasmEdge/WasmEdge", runtime), name, self.tar({"libwasmedgePluginWasiNN.so": plugin})
        )

    def nebula(self, version):
        folder, name = _github("slackhq/nebula", f"v{version}"), f"nebula-linux-{self.goarch}.tar.gz"
        self.add(folder, name, self.tar(self.programs("nebula", "nebula-cert")), "SHASUM256.txt")
        self.server.files[f"/{folder}/SHASUM256.txt"] += f"{sha256(b'member')}  {name}/nebula\n".encode()

    def nerdctl(self, version):
        folder = _github("containerd/nerdctl", f"v{version}")
        script = {"containerd-rootless.sh": {"data": b"#!/bin/sh\n", "mode": 0o755}}
        data = self.tar(self.programs("nerdctl") | script)
        self.add(folder, f"nerdctl-{version}-linux-{self.goarch}.tar.gz", data, "SHA256SUMS")
        self.sign(folder, "SHA256SUMS", ".asc")
        tag = f"v{CNI}"
        name = f"cni-plugins-linux-{self.goarch}-{tag}.tgz"
        data = self.tar(self.programs("./bridge", "./loopback") | {"./LICENSE": b"text"})
        self.add(_github("containernetworking/plugins", tag), name, data, f"{name}.sha256")

    def nvidia_runtime(self, version):
        library = f"usr/lib/{self.uname}-linux-gnu/libnvidia-container"
        base = self.programs("usr/bin/nvidia-ctk", "usr/bin/nvidia-container-runtime")
        contents = {
            "nvidia-container-toolkit": self.programs("usr/bin/nvidia-container-runtime-hook"),
            "nvidia-container-toolkit-base": base | {"lib/systemd/system/nvidia-cdi-refresh.path": b"\n"},
            "nvidia-container-toolkit-operator-extensions": self.programs("usr/bin/nvidia-operator"),
            "libnvidia-container-tools": self.programs("usr/bin/nvidia-container-cli"),
            "libnvidia-container-dev": {f"{library}.a": b"!<arch>\n"},
            "libnvidia-container1": {
                f"{library}.so.{version}": self.library("libcap.so.2", "libseccomp.so.2"),
                f"{library}.so.1": symlink(f"libnvidia-container.so.{version}"),
            },
        }
        top, stem = f"release-v{version}-stable/", f"nvidia-container-toolkit_{version}"
        inside = f"{top}packages/ubuntu18.04/{self.goarch}"
        debs = {
            f"{inside}/{name}_{version}-1_{self.goarch}.deb": package(name, files=files).data
            for name, files in contents.items()
        }
        folder = _github("NVIDIA/nvidia-container-toolkit", f"v{version}")
        self.add(folder, f"{stem}_deb_{self.goarch}.tar.gz", self.tar(debs), f"{stem}_checksums.txt", top)

    def ollama(self, version):
        backends = {"cuda_v12/libggml-cuda.so": self.library("libcuda.so.1")}
        members = self.programs("bin/ollama") | self.libraries("lib/ollama", "lib/ollama", backends)
        ending, compression = ("tgz", "gz") if _before(version, 0, 14) else ("tar.zst", "zstd")
        name, data = f"ollama-linux-{self.goarch}.{ending}", self.tar(members, compression)
        self.add(_github("ollama/ollama", f"v{version}"), name, data, "sha256sum.txt", "./")

    def opkssh(self, version):
        folder = _github("openpubkey/opkssh", f"v{version}")
        self.add(folder, f"opkssh-linux-{self.goarch}", self.program("opkssh"), "checksums.txt")

    def rke2(self, version):
        members = self.programs("bin/rke2") | {"share/rke2/rke2-cis-sysctl.conf": b"\n"}
        for script in ("killall", "uninstall"):
            members[f"bin/rke2-{script}.sh"] = {"data": b"#!/bin/sh\n", "mode": 0o755}
        for role in ("server", "agent"):
            members[f"lib/systemd/system/rke2-{role}.service"] = _RKE2_UNIT.format(role).encode()
            members[f"lib/systemd/system/rke2-{role}.env"] = b"\n"
        folder, name = _github("rancher/rke2", f"v{version}"), f"rke2.linux-{self.goarch}.tar.gz"
        self.add(folder, name, self.tar(members), f"sha256sum-{self.goarch}.txt")

    def wasmcloud(self, version):
        name = "wasmcloud" if _before(version, 2) else "wash"
        folder = _github("wasmCloud/wasmCloud", f"v{version}")
        self.add(folder, f"{name}-{self.uname}-unknown-linux-musl", self.program(name))
        tag = f"v{self.parts['nats']}"
        top = f"nats-server-{tag}-linux-{self.goarch}"
        data = self.tar(self.programs(f"{top}/nats-server"))
        self.add(_github("nats-io/nats-server", tag), f"{top}.tar.gz", data, "SHA256SUMS")

    def wasmedge(self, version):
        top = f"WasmEdge-{version}-Linux/" if _before(version, 0, 15) else ""
        libraries = {
            "libwasmedge.so.0.1.0": self.library("libstdc++.so.6", "libtinfo.so.6", "libz.so.1"),
            "libwasmedge.so.0": symlink("libwasmedge.so.0.1.0"),
        }
        program = self.program("wasmedge") if self.real else self.library("libwasmedge.so.0")
        members = {f"{top}bin/wasmedge": program} | self.libraries("lib/wasmedge", f"{top}lib", libraries)
        name = f"WasmEdge-{version}-ubuntu20.04_{self.uname}.tar.gz"
        self.add(_github("WasmEdge/WasmEdge", version), name, self.tar(members))

    def wasmtime(self, version):
        top = f"wasmtime-v{version}-{self.uname}-linux"
        data = self.tar(self.programs(f"{top}/wasmtime", f"{top}/wasmtime-min"), "xz")
        self.add(_github("bytecodealliance/wasmtime", f"v{version}"), f"{top}.tar.xz", data)
