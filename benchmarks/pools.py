"""Times the rendering of many pools into one cluster template."""

from functools import partial
from pathlib import Path

import yaml

from benchmarks.measure import Series, in_turns
from benchmarks.rig import Rig, empty
from scripts.packages import ROOT

POOLS = 50
MINORS = ("1.35", "1.36")
TOOLS = [f"tool-{number}" for number in range(5)]
COMMANDS = {
    "a flavor": ("capi", "--provider", "azure"),
    "a team's template": ("capi", "--into", "template.yaml"),
    "a class": ("clusterclass", "--into", str(ROOT / "examples/clusters/pool-class.yaml")),
}


def _write(path: Path, *documents: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump_all(documents))


def _group(name: str, version: str) -> list[object]:
    """A MachineDeployment and its bootstrap template."""
    config = {"kind": "KubeadmConfigTemplate", "name": name}
    specs: dict[tuple[str, str], object] = {
        ("bootstrap.cluster", "KubeadmConfigTemplate"): {"format": "ignition"},
        ("cluster", "MachineDeployment"): {"version": version, "bootstrap": {"configRef": config}},
    }
    return [
        {
            "apiVersion": f"{group}.x-k8s.io/v1beta2",
            "kind": kind,
            "metadata": {"name": name},
            "spec": {"template": {"spec": spec}},
        }
        for (group, kind), spec in specs.items()
    ]


def many_pools(folder: Path) -> Path:
    """A project of tiny images in which no two pools have the same config, and a template for it."""
    for name in ("kubernetes", "containerd", *TOOLS):
        files = [{"to": f"/usr/share/{name}/version", "text": "${{version}}"}]
        _write(folder / f"recipes/{name}/recipe.yaml", {"name": name, "description": name, "files": files})
    pools: dict[str, object] = {}
    groups = []
    for number in range(POOLS):
        name, minor = f"pool-{number}", MINORS[number // 2 % 2]
        storage = {"files": [{"path": "/etc/pool", "contents": {"inline": name}}]}
        _write(folder / f"{name}.yaml", {"variant": "flatcar", "version": "1.0.0", "storage": storage})
        pools[name] = {
            "architecture": ("x86-64", "arm64")[number % 2],
            "extensions": [TOOLS[number % len(TOOLS)]],
            "versions": {"kubernetes": minor},
            "node": {"snippets": {"all": [f"{name}.yaml"]}},
        }
        groups += _group(name, f"v{minor}.0")
    pools["control"] = {
        "role": "controller",
        "architecture": "x86-64",
        "versions": {"kubernetes": MINORS[-1]},
    }
    extensions = {"kubernetes": [f"{minor}.0" for minor in MINORS], "containerd": "2.3.4"}
    project = {
        "url": "https://sysext.example.org",
        "extensions": extensions | dict.fromkeys(TOOLS, "1.0.0"),
        "pools": pools,
    }
    _write(folder / "template.yaml", *groups)
    _write(folder / "sysext.yaml", project)
    return folder / "sysext.yaml"


def renderings(rig: Rig) -> dict[str, Series]:
    """The times of each kind of template."""
    project = many_pools(empty(rig.work / "pools"))
    rig.build(project)
    jobs = [partial(rig.sysextctl, "render", *command, cwd=project.parent) for command in COMMANDS.values()]
    return dict(zip(COMMANDS, in_turns(rig.runs, *jobs), strict=True))
