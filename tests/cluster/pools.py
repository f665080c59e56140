"""A project with pools, and the node that each of them means."""

from pathlib import Path

import yaml

from tests.cluster.reading import entries, load, snippet_with

POOLS = {
    "control": {"role": "controller", "architecture": "x86-64"},
    "general": {"architecture": "x86-64"},
    "gpu": {
        "architecture": "x86-64",
        "extensions": ["nvidia"],
        "without": ["containerd"],
        "node": {"snippets": {"all": ["gpu.yaml"]}},
    },
    "arm": {"architecture": "arm64"},
}


def with_pools(rig, kubernetes=("1.36",), **changes):
    """Write a project with POOLS. Each keyword adds a pool, adds to its keys or, with None, removes it."""
    rig.release("nvidia", ["1.18.0"])
    rig.project(extensions=f"{{kubernetes: {list(kubernetes)}, containerd: 2.3.4, nvidia: 1.18.0}}")
    Path("gpu.yaml").write_text(snippet_with("for GPUs", "/etc/gpu"))
    pools = {name: POOLS.get(name, {}) | keys for name, keys in changes.items() if keys is not None}
    pools = {name: keys for name, keys in (POOLS | pools).items() if changes.get(name, {}) is not None}
    with Path("sysext.yaml").open("a") as project:
        project.write(yaml.safe_dump({"pools": pools}, sort_keys=False))


def of_pool(rig, pool, *options):
    """The entries that `render clc` gives a node of the pool."""
    return entries(load(rig.run("render", "clc", "--pool", pool, *options).stdout))
