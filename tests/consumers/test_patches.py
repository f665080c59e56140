"""What the topology controller makes of our patches, in classes of each shape."""

import itertools
import re
from pathlib import Path

import pytest
import yaml

from sysextctl.node.parts.updates import PROGRAM, program_url
from tests.cluster.pools import of_pool, with_pools
from tests.cluster.reading import (
    EXAMPLES,
    HOSTILE,
    ORDERING,
    beyond,
    bootstrap_spec,
    config_of,
    entries,
    meant,
    one,
    snippet_with,
)
from tests.cluster.shapes import (
    FLATCAR,
    IGNITION,
    UBUNTU,
    cluster_class,
    into,
    made,
    masking,
    named_lines,
    patch,
)
from tests.consumers.management import RefusedError
from tests.consumers.provider import CLUSTER
from tests.consumers.topology import Topology

POOLS = (EXAMPLES / "pool-class.yaml").read_text()


@pytest.fixture
def topology(management, clusterctl):
    return Topology(management, clusterctl)


def into_pools(rig, *options, text=POOLS):
    Path("class.yaml").write_text(text)
    return rig.run("render", "clusterclass", "--into", "class.yaml", *options).stdout


@pytest.mark.parametrize(
    ("pin", "padding", "updates"),
    [("hash", 0, "off"), ("signature", 0, "off"), ("hash", 0, "patch"), ("hash", 11_000, "off")],
)
def test_every_kind_of_machine_gets_its_own_version_and_architecture(rig, topology, pin, padding, updates):
    Path("a.yaml").write_text(snippet_with(HOSTILE + "v1.36.4 on arm64" + "x" * padding))
    Path("b.yaml").write_text(snippet_with("for controllers", "/etc/controller"))
    node = {"updates": updates, "snippets": {"all": ["a.yaml"], "controller": ["b.yaml"]}}
    rig.project(node, '{kubernetes: ["1.35", "1.36"], containerd: 2.3.4}')
    text = into_pools(rig, "--pin", pin)
    assert into_pools(rig, "--pin", pin, text=text) == text
    assert ("enabledIf" in text) == bool(padding)
    objects = topology.generate(text)
    for version, arch in itertools.product(("v1.35.8", "v1.36.4"), ("x86-64", "arm64")):
        cluster = topology.patch(objects, version, architecture=arch)
        assert beyond(cluster.control_plane, meant(rig, version, arch, "controller", pin)) == ORDERING
        wanted = meant(rig, version, arch, "worker", pin)
        for holder in (cluster.deployments["worker"], cluster.pools["worker"]):
            assert beyond(holder, wanted) == {"locksmithd.service", *ORDERING}
            assert bootstrap_spec(holder)["format"] == "ignition"


def test_signatures_with_updates(rig, topology):
    rig.project({"updates": "patch"})
    pool = topology.patch(topology.generate(into_pools(rig, "--pin=signature"))).pools["worker"]
    assert beyond(pool, meant(rig, "1.36.4", pin="signature")) == {"locksmithd.service", *ORDERING}


def test_a_cluster_follows_its_class_to_another_program_and_cannot_choose_one(rig, topology, cloud):
    rig.project({"updates": "patch"})
    text = into_pools(rig)
    key = re.search(r'url: "{{ .sysextctlScripts.(\w+) }}', text)[1]
    later = text.replace(key, "hlater").replace(program_url(), "data:,later")
    rig.project()

    def has_program(url):
        listed = cloud.all("KubeadmControlPlane")
        return listed and entries(config_of(listed[0])).get(PROGRAM, {}).get("contents") == (
            url and {"remote": {"url": url, "compression": "gzip"}}
        )

    cloud.apply_class(topology.clusterctl.yaml(text), "pools")
    shape = {"classRef": {"name": "pools"}, "version": "v1.36.4"}
    own = {"variables": [{"name": "sysextctlScripts", "value": {key: "data:,own"}}]}
    with pytest.raises(RefusedError, match="Unsupported value"):
        cloud.apply(yaml.safe_dump(made("Cluster", {"topology": shape | own}, CLUSTER)))
    cloud.apply(yaml.safe_dump(made("Cluster", {"topology": shape}, CLUSTER)))
    cloud.until(lambda: has_program(program_url()), "program")
    for release, url in ((later, "data:,later"), (text, program_url()), (into_pools(rig, text=text), None)):
        cloud.apply_class(topology.clusterctl.yaml(release), "pools")
        cloud.until(lambda url=url: has_program(url), "change of the program")


def test_the_patches_alone_fit_any_class(rig, topology):
    rig.project({"updates": "patch"})
    (fragment,) = topology.generate(rig.run("render", "clusterclass", "--kubernetes", "1.37.0").stdout)
    objects = topology.generate(POOLS)
    one(objects, "ClusterClass")["spec"] |= fragment["spec"]
    cluster = topology.patch(objects, "v1.37.0")
    for holder in (cluster.control_plane, cluster.deployments["worker"], cluster.pools["worker"]):
        assert beyond(holder, meant(rig, "1.37.0")) == ORDERING


def test_a_class_keeps_its_config_and_its_own_architecture_variable(rig, topology):
    variable = "{name: architecture, required: true, schema: {openAPIV3Schema: {type: string}}}"
    theirs = POOLS.replace("  workers:\n", f"  variables:\n  - {variable}\n  workers:\n")
    theirs = theirs.replace("mask: true\n", "mask: ${MASK:=true} # {{ not Go }}\n")
    objects = topology.generate(into_pools(rig, text=theirs), MASK="false")
    pool = topology.patch(objects, architecture="amd64").pools["worker"]
    assert beyond(pool, meant(rig, "1.36.4")) == {"locksmithd.service", *ORDERING}
    assert entries(config_of(pool))["locksmithd.service"]["mask"] is False


def test_an_extension_for_one_architecture(rig, topology):
    rig.project(extensions='{kubernetes: "1.37", containerd: {version: 2.3.4, architectures: [arm64]}}')
    objects = topology.generate(into_pools(rig))
    for arch, has_containerd in (("x86-64", False), ("arm64", True)):
        config = config_of(topology.patch(objects, "v1.37.0", architecture=arch).control_plane)
        assert ("/etc/extensions/containerd.raw" in entries(config)) == has_containerd


@pytest.mark.parametrize(
    ("padding", "updates"),
    [(0, "off"), (8_100, "off"), (0, "patch")],
    ids=["one patch", "a patch for each version", "updates"],
)
def test_an_optional_flatcar_patch_keeps_its_content_and_its_condition(rig, topology, padding, updates):
    Path("a.yaml").write_text(snippet_with("x" * padding + "x"))
    rig.project({"updates": updates, "snippets": {"all": ["a.yaml"]}})
    switch = patch("flatcar", "", "{{ $on := .flatcar }}{{ eq $on `${ON:=yes}` }}", template=FLATCAR)
    result = into(rig, cluster_class({"worker": UBUNTU}, switch))
    assert result.stdout.count("- name: sysextctl-machineDeployment") == (3 if padding else 1)
    assert named_lines(result, "warning") == []
    objects = topology.generate(result.stdout)
    assert bootstrap_spec(topology.patch(objects, flatcar="no").deployments["worker"]) == UBUNTU
    on = topology.patch(objects, flatcar="yes", debug=True).deployments["worker"]
    assert beyond(on, meant(rig, "1.36.4")) == {"/etc/team", *ORDERING}
    team = entries(config_of(on))["/etc/team"]["contents"]["inline"]
    assert team == "}}$version 36 ${HOME} {{ a }}\nloud\n"
    assert bootstrap_spec(on)["preKubeadmCommands"] == ["set -x"]


def test_a_patch_may_set_the_format_alone(rig, topology):
    shape = cluster_class({"worker": {"verbosity": 1}}, patch("a", "/format", value="ignition"))
    text = into(rig, shape).stdout
    assert "enabledIf" not in text
    holder = topology.patch(topology.generate(text)).deployments["worker"]
    assert beyond(holder, meant(rig, "1.36.4")) == ORDERING


@pytest.mark.parametrize(("enabled", "last"), [("", None), ("a", "a"), ("b", "b"), ("ab", "b")])
def test_the_last_enabled_patch_still_decides(rig, topology, enabled, last):
    patches = [
        patch(name, "/ignition", f"{{{{ .{name} }}}}", value=masking(f"{name}.service")) for name in "ab"
    ]
    objects = topology.generate(into(rig, cluster_class({"worker": IGNITION}, *patches)).stdout)
    holder = topology.patch(objects, **dict.fromkeys(enabled, True)).deployments["worker"]
    assert beyond(holder, meant(rig, "1.36.4")) == ORDERING | ({f"{last}.service"} if last else set())
    assert bootstrap_spec(holder)["ignition"]["containerLinuxConfig"]["strict"] is (last is None)


def test_only_the_ignition_groups_get_patches_even_if_they_share_a_template(rig, topology):
    groups = {"linux": {"verbosity": 1}, "windows": {"preKubeadmCommands": ["powershell a"]}}
    objects = cluster_class(groups, patch("a", "/format", names=["linux"], value="ignition"))
    classes = objects[0]["spec"]["workers"]["machineDeployments"]
    classes.append(classes[0] | {"class": "lin"})
    result = into(rig, objects)
    holders = topology.patch(topology.generate(result.stdout)).deployments
    assert beyond(holders["linux"], meant(rig, "1.36.4")) == ORDERING
    assert [bootstrap_spec(holders[name]) for name in ("lin", "windows")] == list(groups.values())
    assert "KubeadmConfigTemplate windows is not for Ignition, so its machines get no" in result.stderr


def test_a_class_gives_each_group_its_pool(rig, topology):
    with_pools(rig)
    objects = topology.generate(into_pools(rig))
    overrides = {"machinePools": {"nodePool": "arm", "architecture": "arm64"}}
    for chosen, pool in (({}, "general"), ({"nodePool": "gpu"}, "gpu")):
        cluster = topology.patch(objects, overrides=overrides, **chosen)
        assert beyond(cluster.control_plane, of_pool(rig, "control")) == ORDERING
        assert beyond(cluster.deployments["worker"], of_pool(rig, pool)) == {"locksmithd.service", *ORDERING}
        assert beyond(cluster.pools["worker"], of_pool(rig, "arm")) == {"locksmithd.service", *ORDERING}
