"""`python -m scripts.go_tools` builds the programs that tests/consumers/go.mod pins, into the tools cache.

The go command finds its module proxy in its own settings, and verifies each module against go.sum.
"""

import hashlib
import re
import shutil
import sys
from pathlib import Path

from scripts.packages import ROOT, SetupError, cache_dir, cached, conda_package, run, say

MODULE = ROOT / "tests/consumers"
CLUSTER_API = "sigs.k8s.io/cluster-api"
AZURE = f"{CLUSTER_API}-provider-azure"
MANAGERS = {
    "core-manager": "core",
    "bootstrap-manager": "bootstrap/kubeadm",
    "control-plane-manager": "controlplane/kubeadm",
}
PROGRAMS = {
    **{name: f"{CLUSTER_API}/{folder}" for name, folder in MANAGERS.items()},
    "azure-webhooks": "./azure-webhooks",
    "clusterctl": f"{CLUSTER_API}/cmd/clusterctl",
    "butane": "github.com/coreos/butane/internal",
    "ignition-validate": "github.com/coreos/ignition/v2/validate",
    "ct": "github.com/flatcar/container-linux-config-transpiler/internal",
}
# The programs run for seconds and compile for minutes, so nothing is optimised or kept for a debugger.
FLAGS = ("-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w")
SETTINGS = {"CGO_ENABLED": "0", "GOGC": "400", "GOWORK": "off"}


def folder() -> Path:
    """Return where the programs are, whether or not they are built yet.

    It has `bin/NAME` for each program, and `config/NAME` with the CRDs and webhooks of each server.
    """
    pins = [(MODULE / name).read_text() for name in ("go.mod", "go.sum", "azure-webhooks/main.go")]
    return cache_dir() / "go" / hashlib.sha256(repr([pins, PROGRAMS, FLAGS]).encode()).hexdigest()[:16]


def provide() -> Path:
    """Return the folder of programs, after building them if need be. Raises SetupError."""
    return cached(str(folder().relative_to(cache_dir())), _build)


def go_command(module: Path = MODULE) -> str | Path:
    """Return the machine's go command if it is new enough for a module, or else conda-forge's."""
    (minor,) = re.findall(r"^go 1\.(\d+)", (module / "go.mod").read_text(), re.MULTILINE)
    if installed := shutil.which("go"):
        found = re.search(r"go1\.(\d+)", run(installed, "version", cwd=ROOT))
        if found and int(found[1]) >= int(minor):
            return installed
    return conda_package(f"go-nocgo=1.{minor}") / "bin/go"


def _build(target: Path) -> None:
    go = go_command()
    for name, package in PROGRAMS.items():
        say(f"Building {name} with Go")
        run(go, "build", *FLAGS, "-o", target / "bin" / name, package, cwd=MODULE, env=SETTINGS)
    servers = {name: (CLUSTER_API, part) for name, part in MANAGERS.items()} | {"azure-webhooks": (AZURE, "")}
    for name, (module, part) in servers.items():
        source = Path(run(go, "list", "-m", "-f", "{{.Dir}}", module, cwd=MODULE, env=SETTINGS).strip())
        config, copy = source / part / "config", target / "config" / name
        (copy / "crds").mkdir(parents=True)
        # File by file, as Go's folders are read-only and their copies could not be removed.
        for crd in (config / "crd/bases").iterdir():
            shutil.copyfile(crd, copy / "crds" / crd.name)
        shutil.copyfile(config / "webhook/manifests.yaml", copy / "webhooks.yaml")


if __name__ == "__main__":
    try:
        provide()
    except SetupError as error:
        sys.exit(f"error: {error}")
