"""The release files of each bundled recipe's upstream: names, archive layout and form of checksum.

These follow the upstreams' release scripts, not our recipes. The programs in them are stand-ins.
"""

import json
import re

from sysextctl.base.arch import Arch
from tests.support.containers import OciImage
from tests.support.recipes import sha256, static_elf, tar_bytes

VERSIONS = {
    "containerd": "2.2.1",
    "crictl": "1.35.0",
    "gardener-node-agent": "1.149.3",
    "k3s": "1.35.1+k3s1",
    "kubernetes": "1.35.1",
    "node-exporter": "1.10.2",
    "node-problem-detector": "1.35.3",
    "tailscale": "1.94.2",
}
HOSTS = (
    *("api.github.com", "github.com", "raw.githubusercontent.com"),
    *("dl.k8s.io", "europe-docker.pkg.dev", "pkgs.tailscale.com"),
)
CNI = "9.9.9"  # the recipe pins the true bytes of its own version
_ASSET = re.compile(r"github\.com/(?P<repository>.+)/releases/download/(?P<tag>.+)/(?P<name>.+)")


def marked_elf(name, arch):
    return static_elf(arch) + name.encode()


def serve_upstreams(server, program=marked_elf, versions=VERSIONS, compression="gz"):
    """Returns the options that lead there. `program(name, arch)` gives each program's bytes."""
    for arch in Arch:
        files = _files(arch.goarch, versions, lambda name, arch=arch: program(name, arch), compression)
        for location, content in files:
            if location.endswith(("sha256sums.txt", "runc.sha256sum")):  # one file for all architectures
                content = server.files.get(f"/{location}", b"") + content.encode()
            server.add(f"/{location}", content)
    serve_github_digests(server)
    agent = "gardener-node-agent"
    image = OciImage({a.goarch: [{"etc/passwd": b"root"}, {agent: program(agent, a)}] for a in Arch})
    for path, _, data in image.paths(f"v{versions[agent]}"):
        server.add(f"/europe-docker.pkg.dev/v2/gardener-project/releases/gardener/node-agent/{path}", data)
    return [f"--mirror=https://{host}={server.url}/{host}" for host in HOSTS]


def serve_github_digests(server):
    """Describe each release asset on the server, as GitHub's API does."""
    releases = {}
    for path, content in server.files.items():
        if asset := _ASSET.fullmatch(path[1:]):
            described = {"name": asset["name"], "digest": f"sha256:{sha256(content)}"}
            releases.setdefault((asset["repository"], asset["tag"]), []).append(described)
    for (repository, tag), assets in releases.items():
        release = json.dumps({"tag_name": tag, "assets": assets})
        server.add(f"/api.github.com/repos/{repository}/releases/tags/{tag}", release)


def _files(goarch, versions, program, compression):
    def archive(programs, others=()):
        members = {path: {"data": program(path.rpartition("/")[2]), "mode": 0o755} for path in programs}
        return tar_bytes(members | dict.fromkeys(others, b"{}\n"), compression)

    def release(repository, version):
        return f"github.com/{repository}/releases/download/v{version}"

    def named(folder, name, data, listing):
        yield f"{folder}/{name}", data
        yield f"{folder}/{listing}", f"{sha256(data)}  {name}\n"

    def bare(location, data, ending=""):
        yield location, data
        yield f"{location}.sha256", sha256(data) + ending

    for name in ("kubelet", "kubeadm", "kubectl"):
        yield from bare(
            f"dl.k8s.io/release/v{versions['kubernetes']}/bin/linux/{goarch}/{name}", program(name)
        )
    name, data = f"cni-plugins-linux-{goarch}-v{CNI}.tgz", archive(["./bridge", "./loopback"], ["./LICENSE"])
    yield from named(release("containernetworking/plugins", CNI), name, data, f"{name}.sha256")

    version = versions["containerd"]
    name = f"containerd-{version}-linux-{goarch}.tar.gz"
    data = archive(["bin/containerd", "bin/containerd-shim-runc-v2", "bin/containerd-stress", "bin/ctr"])
    yield from named(release("containerd/containerd", version), name, data, f"{name}.sha256sum")
    yield f"raw.githubusercontent.com/containerd/containerd/v{version}/script/setup/runc-version", "v1.3.4\n"
    yield from named(
        release("opencontainers/runc", "1.3.4"), f"runc.{goarch}", program("runc"), "runc.sha256sum"
    )

    version = versions["node-exporter"]
    top = f"node_exporter-{version}.linux-{goarch}"
    data = archive([f"{top}/node_exporter"], [f"{top}/LICENSE"])
    yield from named(release("prometheus/node_exporter", version), f"{top}.tar.gz", data, "sha256sums.txt")

    version = versions["crictl"]
    location = f"{release('kubernetes-sigs/cri-tools', version)}/crictl-v{version}-linux-{goarch}.tar.gz"
    yield from bare(location, archive(["crictl"]), "\n")

    version = versions["node-problem-detector"]
    name = f"node-problem-detector-v{version}-linux_{goarch}.tar.gz"
    monitors = ("kernel-monitor", "readonly-monitor", "systemd-monitor", "windows-defender-monitor")
    data = archive(
        ["bin/node-problem-detector", "bin/health-checker", "bin/log-counter", "test/bin/problem-maker"],
        [*(f"config/{monitor}.json" for monitor in monitors), "config/plugin/check_ntp.sh"],
    )
    yield f"{release('kubernetes/node-problem-detector', version)}/{name}", data  # with no checksum file

    folder, name = release("k3s-io/k3s", versions["k3s"]), "k3s" if goarch == "amd64" else "k3s-arm64"
    yield f"{folder}/{name}", program("k3s")
    images = f"{sha256(b'images')}  k3s-airgap-images-{goarch}.tar\n"
    yield f"{folder}/sha256sum-{goarch}.txt", f"{images}{sha256(program('k3s'))}  {name}\n"

    top = f"tailscale_{versions['tailscale']}_{goarch}"
    data = archive([f"{top}/tailscaled", f"{top}/tailscale"], [f"{top}/systemd/tailscaled.service"])
    yield from bare(f"pkgs.tailscale.com/stable/{top}.tgz", data)
