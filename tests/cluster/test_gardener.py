"""vm-tests/test_gardener.py runs the units."""

import base64
import gzip
import hashlib
import re
from pathlib import Path

import pytest

from tests.cluster.reading import HOSTILE, load, snippet_with

CONTAINERD = {
    "sandboxImage": "registry.example.org/pause:3.10",
    "registries": [
        {
            "upstream": "docker.io",
            "server": "https://registry.example.org",
            "hosts": [
                {
                    "url": "https://mirror.example.org/v2/hub",
                    "capabilities": ["pull"],
                    "caCerts": ["ca.pem"],
                    "overridePath": True,
                }
            ],
            "readinessProbe": True,
        }
    ],
    "plugins": [
        {"op": "add", "path": ["io.containerd.gc.v1.scheduler"], "values": {"a": [0.5, "1.30", False, {}]}},
        {"op": "remove", "path": ["io.containerd.gc.v1.scheduler", "b"]},
    ],
}
BUTANE = "variant: flatcar\nversion: 1.0.0\n"


def rendered(rig, *options):
    spec = load(rig.run("render", "gardener", *options).stdout)["spec"]
    files = {}
    for file in spec["files"]:
        inline = file["content"]["inline"]
        files[file["path"]] = {"": str.encode, "b64": base64.b64decode}[inline["encoding"]](inline["data"])
    units = {unit["name"]: unit for unit in spec["units"]}
    # Gardener's own validation asks for these, beyond its CRD.
    assert len(files) == len(spec["files"]) and all(files.values())
    assert {path for unit in units.values() for path in unit.get("filePaths", ())} <= files.keys()
    return spec, files, units


def test_containerd_is_typed_and_left_to_the_agent(rig):
    rig.project({"containerd": CONTAINERD | {"cgroupDriver": "cgroupfs"}})
    spec, files, units = rendered(rig, "containerd")
    assert spec["purpose"] == "reconcile"
    assert spec["criConfig"] == {"name": "containerd", "cgroupDriver": "cgroupfs", "containerd": CONTAINERD}
    assert not [path for path in files if path.startswith("/etc/containerd")]
    assert (
        "CONTAINERD_CONFIG=/etc/containerd/config.toml"
        in units["containerd.service"]["dropIns"][0]["content"]
    )

    Path("osc.yaml").write_text(rig.run("render", "gardener").stdout)
    rig.project({"containerd": "osc.yaml"})
    assert rendered(rig)[0]["criConfig"] == spec["criConfig"]


def test_one_config_has_the_hashes_of_both_architectures(rig):
    _, files, units = rendered(rig)
    (script,) = units["sysextctl-fetch.service"]["filePaths"]
    for arch in ("x86-64", "arm64"):
        image = Path(f"dist/kubernetes/kubernetes-v1.36.4-r10-{arch}.raw")
        assert hashlib.sha256(image.read_bytes()).hexdigest().encode() in files[script]


def test_a_running_node_takes_a_new_revision_and_restarts_its_units(rig, machine, server):
    server.folder = Path("dist").resolve()
    rig.project(url=server.url)
    for releases, label in ((["2.3.4"], "2.3.4"), (["2.3.4", "2.3.4 1"], "2.3.4-r1")):
        rig.release("containerd", releases)
        _, files, units = rendered(rig, "containerd")
        for path, data in files.items():
            machine.write(path, machine.rooted(data.decode()).encode())
        machine.units = {name: {"contents": unit["content"]} for name, unit in units.items()}
        machine.finish(machine.start_unit("sysextctl-fetch.service", machine="aarch64"))
        assert machine.active("containerd") == f"containerd-{label}-arm64.raw"
    assert machine.calls().count("restart --no-block containerd.service") == 2
    assert (machine / "/etc/extensions/containerd-flatcar.raw").readlink() == Path("/dev/null")


def test_compressed_contents_are_unpacked_for_the_agent(rig):
    def with_file(data):
        source = f"data:;base64,{base64.b64encode(gzip.compress(data)).decode()}"
        contents = f"{{compression: gzip, source: '{source}'}}"
        rig.snippets(BUTANE + f"storage: {{files: [{{path: /etc/text, contents: {contents}}}]}}")

    with_file(HOSTILE.encode())
    assert rendered(rig)[1]["/etc/text"] == HOSTILE.encode()
    with_file(bytes(2 << 20))
    assert "Gardener's Secret holds" in rig.run("render", "gardener", status=2).stderr


def test_signatures_updates_and_snippets(rig):
    dropin = (
        BUTANE + "systemd: {units: [{name: other.service, dropins: [{name: a.conf, contents: '[Unit]'}]}]}"
    )
    rig.snippets(snippet_with(HOSTILE), dropin, node={"updates": "patch"})
    _, files, units = rendered(rig, "--pin", "signature")
    assert files["/etc/systemd/import-pubring.gpg"] == rig.keyring
    assert files["/etc/text"] == HOSTILE.encode()
    assert files["/etc/systemd/system/other.service.d/a.conf"] == b"[Unit]"
    started = {name for name, unit in units.items() if unit["enable"]}
    assert started == {"sysextctl-fetch.service", "sysextctl-update.timer", "sysextctl-boot.service"}
    assert files["/opt/bin/sysextctl-node"].startswith(b"#!/bin/bash\n")


@pytest.mark.parametrize(
    ("name", "traits", "waits"),
    [
        ("exporter", {"start": ("exporter.service",)}, False),
        ("containerd", {}, True),
        ("runtime", {"replaces": ("containerd-flatcar",)}, True),
        ("own-kubelet", {"start": ("kubelet.service",)}, True),
    ],
)
def test_the_kubelet_waits_only_for_images_that_it_runs_on(rig, name, traits, waits):
    rig.release(name, ["2.3.4"], **traits)
    rig.project(extensions=f"{{{name}: 2.3.4}}")
    _, _, units = rendered(rig)
    assert (
        f"\nBefore=kubeadm.service{' kubelet.service' * waits}\n"
        in units["sysextctl-fetch.service"]["content"]
    )


CRI, IMAGES, RUNTIME = (
    "io.containerd.grpc.v1.cri",
    "io.containerd.cri.v1.images",
    "io.containerd.cri.v1.runtime",
)


def with_plugins(rig, *plugins):
    rig.project({"containerd": {"sandboxImage": "a.example/pause", "plugins": list(plugins)}})


def plugins_of(rig):
    entries = rendered(rig, "containerd")[0]["criConfig"]["containerd"]["plugins"]
    return [(entry["op"], *entry["path"], entry.get("values")) for entry in entries]


@pytest.mark.parametrize("values", [{"a": 6}, {"a": {"b": [{"c": 6}]}}])
def test_a_whole_number_is_refused(rig, values):
    with_plugins(rig, {"path": [IMAGES], "values": values})
    message = rig.run("render", "gardener", status=2).stderr
    assert "sysext.yaml:5: Gardener's node agent would write 6 as 6.0" in message


def test_no_entry_holds_a_table_which_would_replace_the_nodes(rig):
    runtimes = {"kata": {"runtime_type": "kata", "options": {}}}
    with_plugins(rig, {"path": [RUNTIME], "values": {"a": True, "containerd": {"runtimes": runtimes}}})
    assert plugins_of(rig) == [
        ("add", RUNTIME, {"a": True}),
        ("add", RUNTIME, "containerd", "runtimes", "kata", {"runtime_type": "kata"}),
        ("add", RUNTIME, "containerd", "runtimes", "kata", "options", None),
    ]


def test_settings_of_the_old_plugin_are_given_under_their_new_names_too(rig):
    containerd = {"snapshotter": "native", "runtimes": {"kata": {"runtime_type": "kata"}}}
    values = {"enable_cdi": True, "stream_idle_timeout": "1h", "containerd": containerd}
    with_plugins(
        rig, {"path": [CRI], "values": values}, {"op": "remove", "path": [CRI, "registry", "headers"]}
    )
    expected = [
        ("add", CRI, {"enable_cdi": True, "stream_idle_timeout": "1h"}),
        ("add", CRI, "containerd", {"snapshotter": "native"}),
        ("add", CRI, "containerd", "runtimes", "kata", {"runtime_type": "kata"}),  # the agent renames it
        ("add", RUNTIME, {"enable_cdi": True}),
        ("add", IMAGES, {"snapshotter": "native"}),
        ("remove", CRI, "registry", "headers", None),
        ("remove", IMAGES, "registry", "headers", None),
    ]
    assert plugins_of(rig) == expected
    Path("osc.yaml").write_text(rig.run("render", "gardener").stdout)
    rig.project({"containerd": "osc.yaml"})
    assert plugins_of(rig) == expected
    with_plugins(rig, {"path": [CRI, "cni"], "values": {"bin_dir": "/opt/cni"}})
    assert "cni.bin_dir has no effect on a host with containerd 2" in rig.run("render", "gardener").stderr


@pytest.mark.parametrize(("version", "hosts"), [("1.7.24", ["2.0"]), ("2.1.9", ["2.3"]), ("2.3.4", [])])
def test_a_containerd_that_may_be_older_than_the_hosts_is_warned_of(rig, version, hosts):
    rig.release("containerd", [version])
    rig.project(extensions=f"{{containerd: {version}}}")
    assert re.findall(r"if that is (\S+) or later", rig.run("render", "gardener").stderr) == hosts


def test_dropins_of_gardeners_units_are_listed_so_that_the_agent_keeps_their_folder(rig):
    rig.snippets(
        BUTANE + "systemd: {units: [{name: kubelet.service, dropins: [{name: a.conf, contents: '#a'}]}]}",
        snippet_with("#b", "/etc/systemd/system/sysextctl-fetch.service.d/b.conf"),
    )
    _, files, units = rendered(rig, "containerd")
    assert units["kubelet.service"].keys() == {"name", "dropIns"}
    assert {"name": "a.conf", "content": "#a"} in units["kubelet.service"]["dropIns"]
    assert units["sysextctl-fetch.service"]["dropIns"] == [{"name": "b.conf", "content": "#b"}]
    assert files["/etc/systemd/system/kubelet.service.d/a.conf"] == b"#a"


def test_warnings(rig):
    rig.project({"containerd": {"registries": CONTAINERD["registries"]}})
    result = rig.run("render", "gardener")
    assert "Gardener installs a kubelet of its own" in result.stderr
    assert f"using {load(result.stdout)['spec']['criConfig']['containerd']['sandboxImage']}" in result.stderr


@pytest.mark.parametrize(
    ("snippet", "what"),
    [
        ("passwd: {users: [{name: a}]}", "passwd.users"),
        ("storage: {links: [{path: /a, target: /b}]}", "storage.links"),
        ("storage: {files: [{path: /a}]}", "an empty file"),
        ("storage: {files: [{path: /a, user: {name: core}, contents: {inline: a}}]}", "a file's owner"),
        ("systemd: {units: [{name: a.service, mask: true}]}", "a masked unit"),
        ("kernel_arguments: {should_exist: [quiet]}", "kernel_arguments.should_exist"),
    ],
)
def test_nothing_is_dropped(rig, snippet, what):
    rig.snippets(BUTANE + snippet)
    message = rig.run("render", "gardener", status=2).stderr
    assert "a.yaml:3" in message
    assert f"cannot express {what}" in message


@pytest.mark.parametrize(
    "keys", [{"header": {"a": "b"}}, {"client": ["a.pem"]}, {"skipVerify": True}, {"dialTimeout": "2s"}]
)
def test_a_host_setting_that_gardener_lacks_is_refused(rig, keys):
    hosts = [{"url": "https://mirror.example.org"} | keys]
    rig.project({"containerd": {"registries": [{"upstream": "docker.io", "hosts": hosts}]}})
    assert f"a registry host's `{next(iter(keys))}`" in rig.run("render", "gardener", status=2).stderr
