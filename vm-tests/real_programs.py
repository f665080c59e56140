"""The real programs that Debian, conda-forge and Go modules offer for bundled recipes, for x86-64."""

import hashlib
import re
from pathlib import Path

from scripts import go_tools
from scripts.packages import cached, conda_package, debian_package, run

MODULE = Path(__file__).parent / "programs"
CONDA = {"consul": "1.7.3", "nomad": "1.11.3", "vault": "2.0.1", "ollama": "0.24.0"}
# A recipe or source, the package whose version it takes, and the other packages that have its programs.
DEBIAN = {
    "docker": "docker.io docker-cli containerd runc tini",
    "docker-buildx": "docker-buildx",
    "docker-compose": "docker-compose",
    "nats": "nats-server",
    "nebula": "nebula",
    "opkssh": "opkssh",
    "wasmedge": "wasmedge",
}
# A recipe, its module, and the variables in which upstream's releases carry their version.
GO = {
    "crictl": ("sigs.k8s.io/cri-tools", "pkg/version.Version"),
    "nerdctl": ("github.com/containerd/nerdctl/v2", "pkg/version.Version"),
    "nvidia-runtime": ("github.com/NVIDIA/nvidia-container-toolkit", "internal/info.version"),
    "tailscale": ("tailscale.com", "version.longStamp version.shortStamp"),
}


def debian(name):
    return debian_package(name, "trixie", "amd64")


def libraries(*packages):
    """The shared libraries of Debian's packages, each under its shortest name, which programs ask for."""
    found = [path for name in packages for path in debian(name).root.glob("usr/lib/*-gnu/*.so.*")]
    return list({path.resolve(): path for path in sorted(found, reverse=True)}.values())


def gather():
    """Return the version of each recipe or source, and the paths that `serve_releases` takes as `real`."""
    versions, paths = dict(CONDA), {}
    for name, version in CONDA.items():
        prefix = conda_package(f"{name}={version}" + ("=cpu*" if name == "ollama" else ""))
        paths[name] = prefix / "bin" / name
        paths[f"lib/{name}"] = list(prefix.glob(f"lib/{name}/*"))
    for name, packages in DEBIAN.items():
        found = [debian(package) for package in packages.split()]
        versions[name] = re.match(r"[0-9.]+", found[0].version)[0]
        for pattern in ("usr/*bin/*", "usr/libexec/docker/cli-plugins/*"):
            paths |= {path.name: path for package in found for path in package.root.glob(pattern)}
    paths["docker-init"], paths["lib/wasmedge"] = paths["tini-static"], libraries("libwasmedge0")
    pins = (MODULE / "go.mod").read_text()
    versions |= {name: re.search(rf"\t{module} v(\S+)", pins)[1] for name, (module, _) in GO.items()}
    return versions, paths | {path.name: path for path in _built_with_go(pins, versions).iterdir()}


def _built_with_go(pins, versions):
    stamps = " ".join(
        f"-X {module}/{variable}={versions[name]}"
        for name, (module, variables) in GO.items()
        for variable in variables.split()
    )
    flags = [*go_tools.FLAGS, f"-ldflags=-s -w {stamps}"]
    settings = go_tools.SETTINGS | {"CGO_ENABLED": "1"}  # NVIDIA's programs load its driver's library

    def build(folder):
        run(
            "nice",
            "-n19",
            go_tools.go_command(MODULE),
            "build",
            *flags,
            "-o",
            f"{folder}/",
            "tool",
            cwd=MODULE,
            env=settings,
        )

    return cached(f"go/{hashlib.sha256(repr([pins, flags]).encode()).hexdigest()[:16]}", build)
