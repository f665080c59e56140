"""Each group of a template or class gets the node of its pool."""

from pathlib import Path

import pytest
import yaml

from tests.cluster.clusterctl import generate
from tests.cluster.pools import of_pool, with_pools
from tests.cluster.reading import EXAMPLES, ORDERING, beyond, config_of, entries, load, one, snippet_with
from tests.cluster.shapes import IGNITION, deployment, made
from tests.cluster.test_azure import AZURE_ENTRIES, flavor

CLASS = (EXAMPLES / "pool-class.yaml").read_text()
MINORS = ("1.35", "1.36")
OLD, NEW = ({"versions": {"kubernetes": minor}} for minor in MINORS)


def version_of(group):
    return group["spec"]["template"]["spec"]["version"]


def groups(*names):
    return [each for name in names for each in deployment(IGNITION, name=name)]


def into(rig, objects, *options, status=0):
    Path("t.yaml").write_text(objects if isinstance(objects, str) else yaml.safe_dump_all(objects))
    return rig.run("render", "capi", "--into", "t.yaml", *options, status=status)


def images(holder):
    return sorted(
        Path(path).name for path in entries(config_of(holder)) if path.startswith("/opt/extensions/")
    )


def test_a_flavor_has_a_deployment_for_each_pool(rig):
    with_pools(rig, MINORS, control=NEW, gpu=OLD)
    result = flavor(rig)
    assert "no pool" not in result.stderr
    objects = generate(result.stdout, AZURE_NODE_MACHINE_TYPE_ARM64="Standard_D2ps_v5")
    assert beyond(one(objects, "KubeadmControlPlane"), of_pool(rig, "control")) == AZURE_ENTRIES
    for pool, version in (("general", "v1.36.4"), ("gpu", "v1.35.8"), ("arm", "v1.36.4")):
        assert version_of(one(objects, "MachineDeployment", pool)) == version
        wanted = of_pool(rig, pool, f"--version=kubernetes={version}")
        assert beyond(one(objects, "KubeadmConfigTemplate", pool), wanted) == AZURE_ENTRIES
    gpu = ["kubernetes-v1.35.8-x86-64.raw", "nvidia-1.18.0-x86-64.raw"]
    assert images(one(objects, "KubeadmConfigTemplate", "gpu")) == gpu
    assert one(objects, "AzureMachineTemplate", "arm")["spec"]["template"]["spec"]["vmSize"].endswith("ps_v5")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ((), ["general", "gpu", "arm", "big-disk"]),
        (("--pool=gpu",), ["gpu"]),
        (("--pool=control", "--arch=x86-64"), ["general", "gpu", "big-disk"]),
        (("--machine-deployment=md-0=gpu",), ["md-0"]),
    ],
)
def test_which_deployments_a_flavor_has(rig, options, names):
    with_pools(rig, big_disk={})
    objects = yaml.load_all(flavor(rig, *options).stdout, yaml.CSafeLoader)
    found = [each["metadata"]["name"] for each in objects if each["kind"] == "MachineDeployment"]
    assert found == [f"${{CLUSTER_NAME}}-{name}" for name in names]


def test_with_signatures_only_a_pool_without_a_version_follows_the_variable(rig):
    with_pools(rig, MINORS, gpu=OLD)
    text = flavor(rig, "--pin=signature", "--machine-pool=mp=gpu", "--machine-deployment=general").stdout
    objects = generate(text, KUBERNETES_VERSION="v1.36.3")
    assert version_of(one(objects, "MachinePool")) == "v1.35.8"
    assert beyond(one(objects, "KubeadmConfig"), of_pool(rig, "gpu", "--pin=signature")) >= {
        "kubeadm.service"
    }
    assert version_of(one(objects, "MachineDeployment")) == "v1.36.3"
    unit = entries(config_of(one(objects, "KubeadmConfigTemplate")))["sysextctl-fetch.service"]
    assert " kubernetes=v1.36.3 containerd=2.3.4\n" in unit["contents"]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, ["--machine-deployment=md-0=gpus"], "there is no pool 'gpus'"),
        ({}, ["--pool=gpus"], "there is no pool 'gpus'"),
        ({}, ["--machine-deployment=md-0=control"], "the pool control has the role controller"),
        ({}, ["--machine-deployment=gpu=arm64"], "gpu is to run on arm64, but its pool gpu is for x86-64"),
        ({"other": {"role": "controller"}}, [], "could have any of the pools control, other"),
        ({"arm": {"without": ["kubernetes"]}}, [], "the pool arm would get no kubernetes extension"),
        ({"control": OLD, "gpu": NEW}, [], "gpu has Kubernetes v1.36.4, newer than the control"),
    ],
)
def test_a_flavor_refuses(rig, changes, options, message):
    with_pools(rig, MINORS, **({"control": NEW} | changes))
    result = flavor(rig, *options, status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_a_group_has_the_pool_it_is_given_then_its_namesake_then_the_default(rig):
    with_pools(rig, **{"big-gpu": {"architecture": "arm64", "extensions": ["nvidia"]}, "any": {}})
    control_plane = made("KubeadmControlPlane", {"version": "v1.36.4", "kubeadmConfigSpec": IGNITION})
    expected = {"a-gpu": "gpu", "b-big-gpu": "big-gpu", "c-arm": "gpu", "d-md": "arm", "e-big-md": "gpu"}
    expected |= {"f-other": "general", "g-any": "any"}
    given = (f"--machine-deployment={each}" for each in ("c-arm=gpu", "md=arm", "big-md=gpu", "any=arm64"))
    options = ("--pool=general", *given)
    result = into(rig, [control_plane, *groups(*expected)], *options)
    assert "no pool" not in result.stderr
    objects = generate(result.stdout)
    assert beyond(one(objects, "KubeadmControlPlane"), of_pool(rig, "control")) == ORDERING
    for name, pool in expected.items():
        wanted = of_pool(rig, pool, *["--arch=arm64"] * (pool == "any"))
        assert beyond(one(objects, "KubeadmConfigTemplate", name), wanted) == ORDERING, name
    assert into(rig, result.stdout, *options).stdout == result.stdout


def test_a_group_that_moves_keeps_nothing_of_its_old_pool(rig):
    with_pools(rig)
    before = into(rig, groups("md-0"), "--pool=gpu").stdout
    assert "/etc/gpu" in before
    assert into(rig, before, "--pool=arm").stdout == into(rig, groups("md-0"), "--pool=arm").stdout


def test_a_group_in_no_pool_is_warned_of(rig):
    with_pools(rig)
    result = into(rig, groups("md-0"), "--arch=x86-64")
    assert "KubeadmConfigTemplate md-0 is in no pool" in result.stderr
    assert "nvidia" not in result.stdout


@pytest.mark.parametrize(("other", "pool"), [("arm", "arm"), ("md-0", "no pool")])
def test_groups_of_two_pools_cannot_share_a_bootstrap_template(rig, other, pool):
    with_pools(rig)
    objects = groups("gpu")
    objects.append(one(objects, "MachineDeployment") | {"metadata": {"name": other}})
    assert f"gpu (gpu) and {other} ({pool}) share Kubeadm" in into(rig, objects, status=2).stderr


def test_the_machines_version_must_lie_within_their_pools(rig):
    with_pools(rig, MINORS, gpu=OLD, general=NEW)
    assert "run Kubernetes v1.36.4, but their pool gpu has 1.35" in into(rig, groups("gpu"), status=2).stderr
    earlier = yaml.safe_dump_all(groups("general")).replace("v1.36.4", "v1.36.3")
    holder = one(generate(into(rig, earlier).stdout), "KubeadmConfigTemplate")
    assert "kubernetes-v1.36.3-x86-64.raw" in images(holder)


def into_class(rig, *options, text=CLASS, status=0):
    Path("class.yaml").write_text(text)
    return rig.run("render", "clusterclass", "--into", "class.yaml", *options, status=status)


def patched(helm, spec, kind, **variables):
    """The config that the enabled patches give one kind of machine, by Go's own templates."""
    data = variables | {"builtin": {kind: {"version": "v1.36.4"}}}
    patches = [patch for patch in spec["patches"] if patch["name"].startswith(f"sysextctl-{kind}")]
    enabled = helm.evaluate([(patch["enabledIf"], data) for patch in patches])
    steps = [
        step
        for patch, is_on in zip(patches, enabled, strict=True)
        for step in patch["definitions"][0]["jsonPatches"] * (is_on is True)
    ]
    computed = iter(helm.evaluate([(s["valueFrom"]["template"], data) for s in steps if "valueFrom" in s]))
    values = [(step["path"], next(computed) if "valueFrom" in step else step["value"]) for step in steps]
    (config,) = (value for path, value in values if path.endswith("/additionalConfig"))
    return entries(load(config))


@pytest.mark.parametrize("padding", [0, 11_000], ids=["a patch for each pool", "and for each version"])
def test_a_class_chooses_each_groups_pool_by_a_variable(rig, helm, padding):
    with_pools(rig, MINORS)
    Path("gpu.yaml").write_text(snippet_with("x" * (padding + 1), "/etc/gpu"))
    text = into_class(rig, "--pool=gpu").stdout
    again = into_class(rig, "--pool=gpu", text=text)
    assert (again.stdout, "no longer offers" in again.stderr) == (text, False)
    spec = one(generate(text), "ClusterClass")["spec"]
    schemas = {each["name"]: each["schema"]["openAPIV3Schema"] for each in spec["variables"]}
    assert {name: (schema["default"], schema["enum"]) for name, schema in schemas.items()} == {
        "architecture": ("x86-64", ["x86-64", "arm64"]),
        "controlPlanePool": ("control", ["control"]),
        "nodePool": ("gpu", ["gpu", "general", "arm"]),
    }
    for kind, pool, arch in (
        ("controlPlane", "control", "x86-64"),
        ("machineDeployment", "gpu", "x86-64"),
        ("machinePool", "arm", "arm64"),
    ):
        config = patched(helm, spec, kind, controlPlanePool="control", nodePool=pool, architecture=arch)
        wanted = of_pool(rig, pool, "--version=kubernetes=1.36")
        assert {name: config[name] for name in config.keys() - ORDERING - {"locksmithd.service"}} == wanted
    with pytest.raises(AssertionError, match=r"v1\.36\.4 on arm64; the pool gpu has v1\.35\.8/x86-64"):
        patched(helm, spec, "machinePool", nodePool="gpu", architecture="arm64")


def test_a_class_warns_of_a_pool_that_it_drops_or_that_no_cluster_can_use(rig):
    with_pools(rig, MINORS)
    text = into_class(rig, "--pin=signature").stdout
    with_pools(rig, MINORS, control=NEW, general=None, gpu=OLD)
    warnings = into_class(rig, "--pin=signature", text=text).stderr
    assert "v1.35.8/x86-64 to the pool control, v1.35.8/x86-64 to the pool general, v1.36.3" in warnings
    assert "to the pool arm" not in warnings
    assert "no control plane has the version of the pool gpu" in warnings


def test_a_class_cannot_have_its_own_variable_for_the_pool(rig):
    with_pools(rig)
    theirs = CLASS.replace("  workers:\n", "  variables:\n  - {name: nodePool}\n  workers:\n")
    assert "has its own variable nodePool" in into_class(rig, text=theirs, status=2).stderr
