"""Cluster API's own controllers and webhooks turn our templates into each machine's bootstrap Secret."""

import base64
import bisect
import hashlib
import json
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from sysextctl.cli.main import cli
from tests.cluster.clusterctl import VARIABLES
from tests.cluster.reading import EXAMPLES, HOSTILE, snippet_with
from tests.consumers.ignition import effects
from tests.consumers.management import RefusedError
from tests.consumers.provider import CONTROL_PLANE, machine_spec
from tests.node.rig import URL

OLD, NEW = "v1.35.8", "v1.36.4"
OFFERED = (OLD, "v1.36.3", NEW)
KUBEADM = {"/etc/kubeadm.sh", "/etc/kubeadm.yml", "kubeadm.service"}
PKI = {
    *(
        f"/etc/kubernetes/pki/{ca}.{part}"
        for ca in ("ca", "etcd/ca", "front-proxy-ca")
        for part in ("crt", "key")
    ),
    *("/etc/kubernetes/pki/sa.key", "/etc/kubernetes/pki/sa.pub"),
}
ORDER = "kubeadm.service/50-sysextctl-containerd.conf"
AZURE = {
    "/etc/kubernetes/azure.json",
    "kubeadm.service/10-azure.conf",
    "locksmithd.service",
    "update-engine.service",
}
VARIANTS = [("v1beta2", "hash"), ("v1beta1", "signature")]


@pytest.fixture(autouse=True)
def project(rig):
    Path("a.yaml").write_text(snippet_with(HOSTILE))
    rig.project({"snippets": {"all": ["a.yaml"]}}, '{kubernetes: ["1.35", "1.36"], containerd: 2.3.4}')


def node_of(rig, cloud, machine, version, arch, pin):
    """Asserts that a machine's Secret has all that `render ignition` gives such a node. Returns the rest."""
    assert machine_spec(machine)["version"] == version
    role = "controller" if CONTROL_PLANE in machine["metadata"]["labels"] else "worker"
    options = ("--version", f"kubernetes={version}", "--arch", arch, "--role", role, "--pin", pin)
    wanted = effects(json.loads(rig.render("ignition", *options).stdout))
    # clusterctl's variable has a `v`, which the node's script does without.
    config = json.dumps(cloud.ignition(machine)).replace("fetch.sh kubernetes=v", "fetch.sh kubernetes=")
    actual = effects(json.loads(config))
    assert {name: actual.get(name) for name in wanted} == wanted

    assert actual["/etc/text"] == (HOSTILE, 0o644)
    downloads = {each[0]: each[1] for each in actual.values() if isinstance(each, tuple) and len(each) == 3}
    if pin == "hash":
        label = {OLD: OLD, NEW: f"{NEW}-r10"}[version]
        images = {
            "kubernetes": f"kubernetes-{label}-{arch}.raw",
            "containerd": f"containerd-2.3.4-{arch}.raw",
        }
        assert downloads == {f"{URL}/{name}/{file}": sha512(name, file) for name, file in images.items()}
    else:
        fetch = actual["sysextctl-fetch.service"]["contents"]
        assert (downloads, re.findall(r" kubernetes=(\S+)", fetch)) == ({}, [version.removeprefix("v")])
    return {name: value for name, value in actual.items() if name not in wanted}


def sha512(name, file):
    return "sha512-" + hashlib.sha512(Path("dist", name, file).read_bytes()).hexdigest()


def assert_applies_again(cloud, *texts):
    """The same files apply a second time, and give no machine a reason to be replaced."""

    def specs():
        kinds = (
            "ClusterClass",
            "KubeadmControlPlane",
            "MachineDeployment",
            "MachinePool",
            "KubeadmConfigTemplate",
        )
        return {(kind, each["metadata"]["name"]): each["spec"] for kind in kinds for each in cloud.all(kind)}

    before = specs()
    for text in texts:
        outcomes = [line.split()[1] for line in cloud.apply(text)]
        assert len(outcomes) == len(list(yaml.safe_load_all(text)))
        assert set(outcomes) <= {"unchanged", "configured"}
    assert specs() == before


def assert_on_azure(rig, cloud, version, pin, workers):
    rest = node_of(rig, cloud, cloud.machine(CONTROL_PLANE), version, "x86-64", pin)
    assert rest.keys() == KUBEADM | PKI | AZURE | {"var-lib-etcddisk.mount"}
    assert rest["/etc/kubernetes/azure.json"] == ('{"for": "controllers"}\n', 0o644)
    assert "kubeadm init" in rest["/etc/kubeadm.sh"][0]
    assert "- name: cluster-name\n    value: demo\n" in rest["/etc/kubeadm.yml"][0]
    cloud.finish_kubeadm_init()
    for group, arch in workers.items():
        rest = node_of(rig, cloud, cloud.machine(group), version, arch, pin)
        assert rest.keys() == KUBEADM | AZURE
        assert rest["/etc/kubernetes/azure.json"] == ('{"for": "workers"}\n', 0o644)
        assert "kubeadm join" in rest["/etc/kubeadm.sh"][0]


def cluster_of(clusterctl, cloud, example, version):
    options = (f"--kubernetes-version={version}", "--worker-machine-count=1")
    return clusterctl.cluster((EXAMPLES / example).read_text(), cloud.namespace, *options)


@pytest.mark.parametrize(("api", "pin"), VARIANTS)
def test_the_flavor_gives_each_kind_of_machine_its_images(rig, clusterctl, cloud, api, pin):
    options = ["--provider=azure", f"--api-version={api}", f"--pin={pin}"]
    options += ["--machine-deployment=md-0", "--machine-deployment=md-1=arm64", "--machine-pool=mp-0=arm64"]
    options += [f"--version=kubernetes={NEW}"] if pin == "hash" else []
    text = clusterctl.cluster(
        rig.run("render", "capi", *options).stdout,
        cloud.namespace,
        *(f"--kubernetes-version={OLD}", "--worker-machine-count=1"),
        **VARIABLES,
        AZURE_NODE_MACHINE_TYPE_ARM64="Standard_D4ps_v5",
    )
    cloud.apply(text)
    version = NEW if pin == "hash" else OLD  # hashes fix the version, whatever clusterctl is told
    assert_on_azure(rig, cloud, version, pin, {"md-0": "x86-64", "md-1": "arm64", "mp-0": "arm64"})
    assert_applies_again(cloud, text)


@pytest.mark.parametrize(("api", "pin"), VARIANTS)
def test_the_azure_class_gives_each_group_its_images_and_hardware(rig, clusterctl, cloud, api, pin):
    options = ("--provider=azure", f"--api-version={api}", f"--pin={pin}")
    cluster_class = clusterctl.yaml(rig.run("render", "clusterclass", *options).stdout, **VARIABLES)
    cluster = cluster_of(clusterctl, cloud, "azure-cluster.yaml", NEW)
    cloud.apply_class(cluster_class, "flatcar-sysext")
    cloud.apply(cluster)
    assert_on_azure(rig, cloud, NEW, pin, {"md-0": "x86-64", "md-arm": "arm64"})

    def hardware(group):
        spec = cloud.get("AzureMachine", cloud.machine(group)["spec"]["infrastructureRef"]["name"])["spec"]
        return spec["vmSize"], spec["image"]["marketplace"]["offer"], spec["image"]["marketplace"]["sku"]

    assert [hardware(group) for group in (CONTROL_PLANE, "md-0", "md-arm")] == [
        ("Standard_D2s_v5", "flatcar-container-linux-corevm-amd64", "stable-gen2"),
        ("Standard_D4s_v5", "flatcar-container-linux-corevm-amd64", "stable-gen2"),
        ("Standard_D4ps_v5", "flatcar-container-linux-corevm", "stable"),
    ]
    assert_applies_again(cloud, cluster_class, cluster)


def pool_class(rig, clusterctl, cloud, pin):
    """The example, with an etcd that is not Cluster API's to check before it adds a machine."""
    files = {
        "caFile": "/etc/etcd/ca.crt",
        "certFile": "/etc/etcd/client.crt",
        "keyFile": "/etc/etcd/client.key",
    }
    etcd = json.dumps({"etcd": {"external": {"endpoints": ["https://127.0.0.1:2379"], **files}}})
    spec = "      kubeadmConfigSpec:\n"
    example = (EXAMPLES / "pool-class.yaml").read_text()
    Path("class.yaml").write_text(example.replace(spec, f"{spec}        clusterConfiguration: {etcd}\n"))
    authority = {"tls.crt": cloud.management.certificate}
    cloud.add_secret("demo-etcd", authority)
    cloud.add_secret("demo-apiserver-etcd-client", authority | {"tls.key": cloud.management.key})
    return clusterctl.yaml(rig.run("render", "clusterclass", "--into=class.yaml", f"--pin={pin}").stdout)


def pool_cluster(clusterctl, cloud, version):
    """The example, with a deployment whose machines may be replaced while the control plane upgrades."""
    cluster = yaml.safe_load(cluster_of(clusterctl, cloud, "pool-cluster.yaml", version))
    metadata = {"annotations": {"machineset.cluster.x-k8s.io/skip-preflight-checks": "All"}}
    deployment = {"name": "md-0", "class": "worker", "replicas": 1, "metadata": metadata}
    cluster["spec"]["topology"]["workers"]["machineDeployments"] = [deployment]
    return yaml.safe_dump(cluster)


@pytest.mark.parametrize("pin", ["hash", "signature"])
def test_an_upgrade_gives_the_control_plane_new_images_and_workers_the_old(rig, clusterctl, cloud, pin):
    cluster_class, cluster = pool_class(rig, clusterctl, cloud, pin), pool_cluster(clusterctl, cloud, OLD)
    cloud.apply_class(cluster_class, "pools")
    cloud.apply(cluster)
    first = cloud.machine(CONTROL_PLANE)
    node_of(rig, cloud, first, OLD, "x86-64", pin)
    cloud.run_controller(first)
    cloud.finish_kubeadm_init()

    def assert_workers_are_old(but=()):
        for group, arch in {"md-0": "x86-64", "mp-0": "x86-64", "mp-arm": "arm64"}.items():
            rest = node_of(rig, cloud, cloud.machine(group, but), OLD, arch, pin)
            assert rest.keys() == KUBEADM | {ORDER, "locksmithd.service"}

    assert_workers_are_old()
    assert_applies_again(cloud, cluster_class, cluster)

    cloud.apply(pool_cluster(clusterctl, cloud, NEW))
    rest = node_of(rig, cloud, cloud.machine(CONTROL_PLANE, but=[first]), NEW, "x86-64", pin)
    assert "kubeadm join" in rest["/etc/kubeadm.sh"][0]
    lost = cloud.machine("md-0")
    cloud.delete("Machine", lost["metadata"]["name"])
    assert_workers_are_old(but=[lost])
    for pool in cloud.all("MachinePool"):  # a pool's Secret is written again from its config, at any time
        config = cloud.get("KubeadmConfig", machine_spec(pool)["bootstrap"]["configRef"]["name"])
        assert set(re.findall(r"1\.3\d\.\d+", json.dumps(config["spec"]["ignition"]))) == {OLD[1:]}


@pytest.mark.parametrize(("pin", "padding"), [("hash", 0), ("signature", 0), ("hash", 11_000)])
def test_a_version_without_images_is_refused_in_the_clusters_condition(rig, clusterctl, cloud, pin, padding):
    if padding:  # too much for one template, so each version and architecture gets a patch
        Path("b.yaml").write_text(snippet_with("x" * padding, "/etc/padding"))
        Path("sysext.yaml").write_text(Path("sysext.yaml").read_text().replace('"a.yaml"', "a.yaml, b.yaml"))
    cluster_class = pool_class(rig, clusterctl, cloud, pin)
    assert ("enabledIf" in cluster_class) == bool(padding)
    cloud.apply_class(cluster_class, "pools", "--server-side")
    cloud.apply(pool_cluster(clusterctl, cloud, "v1.36.5"))
    condition = cloud.condition("TopologyReconciled", "False")
    assert condition["reason"] == "ReconcileFailed"
    known = ", ".join(f"{version}/{arch}" for arch in ("x86-64", "arm64") for version in OFFERED)
    assert condition["message"].endswith(
        f"no system extensions for Kubernetes v1.36.5 on x86-64; this class knows {known}. "
        "Build that version and run sysextctl render clusterclass again"
    )
    assert cloud.all("KubeadmControlPlane") + cloud.all("Machine") + cloud.all("MachinePool") == []


def test_the_webhooks_can_refuse(rig, clusterctl, cloud):
    cluster_class = pool_class(rig, clusterctl, cloud, "hash")
    with pytest.raises(RefusedError, match=r"jsonPatch path must start with"):
        cloud.apply(cluster_class.replace("path: /spec/", "path: /metadata/"))
    with pytest.raises(RefusedError, match=r"spec.template.spec field is immutable"):
        cloud.apply(cluster_class.replace("2379", "2380"))


def test_azure_refuses_a_changed_machine_template_until_it_has_a_new_prefix(rig, clusterctl, cloud):
    flavor = rig.run("render", "capi", "--provider=azure", "--pin=signature").stdout

    def apply(**changes):
        options = (f"--kubernetes-version={NEW}", "--worker-machine-count=1")
        cloud.apply(clusterctl.cluster(flavor, cloud.namespace, *options, **VARIABLES | changes))

    apply()
    with pytest.raises(RefusedError, match=r"AzureMachineTemplate spec.template.spec field is immutable"):
        apply(FLATCAR_VERSION="4593.2.6")
    apply(FLATCAR_VERSION="4593.2.6", MACHINE_TEMPLATE_PREFIX="demo-2")
    (deployment,) = cloud.all("MachineDeployment")
    template = cloud.get("AzureMachineTemplate", machine_spec(deployment)["infrastructureRef"]["name"])
    assert template["spec"]["template"]["spec"]["image"]["marketplace"]["version"] == "4593.2.6"


def test_the_largest_flavor_that_we_accept_fits_azures_custom_data(rig, clusterctl, cloud):
    def render(size):
        Path("a.yaml").write_text(snippet_with("#" * size))  # each takes three bytes in a data URL
        return CliRunner().invoke(cli, ["render", "capi", "--provider=azure", "--pin=signature"])

    size = bisect.bisect(range(25_000), False, key=lambda size: render(size).exit_code != 0) - 1
    assert "Azure takes 65,535" in render(size + 1).stderr
    options = (f"--kubernetes-version={NEW}", "--worker-machine-count=1")
    cloud.apply(clusterctl.cluster(render(size).stdout, cloud.namespace, *options, **VARIABLES))
    secret = cloud.get("Secret", machine_spec(cloud.machine(CONTROL_PLANE))["bootstrap"]["dataSecretName"])
    assert 55_000 < len(base64.b64decode(secret["data"]["value"])) <= 65_535
