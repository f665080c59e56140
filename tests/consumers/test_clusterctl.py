"""The real clusterctl fills in our variables, and leaves all other text as it is."""

from pathlib import Path

import pytest
import yaml

from tests.cluster.clusterctl import VARIABLES, generate
from tests.cluster.reading import EXAMPLES, HOSTILE, TEAM_TEMPLATE, config_of, entries, one, snippet_with
from tests.consumers.clusterctl import ClusterctlError

TEMPLATES = {
    "flavor": ("capi", "--provider=azure", "--machine-deployment=md-0", "--machine-pool=mp-0"),
    "class": ("clusterclass", "--provider=azure"),
    "own template": ("capi", "--into", TEAM_TEMPLATE, "--arch=arm64"),
    "own class": ("clusterclass", "--into", EXAMPLES / "pool-class.yaml"),
}


@pytest.mark.parametrize("pin", ["hash", "signature"])
@pytest.mark.parametrize("template", TEMPLATES)
def test_the_quick_tests_substitute_as_clusterctl_does(rig, clusterctl, template, pin):
    rig.snippets(snippet_with(HOSTILE), node={"updates": "patch"})
    text = rig.run("render", *TEMPLATES[template], "--pin", pin).stdout
    real = clusterctl.yaml(text, **VARIABLES, KUBERNETES_VERSION="v1.36.4")
    assert list(yaml.safe_load_all(real)) == generate(text, KUBERNETES_VERSION="v1.36.4")


def test_users_text_stays_text_even_if_it_names_our_variable(rig, clusterctl):
    text = HOSTILE + "${KUBERNETES_VERSION}"
    rig.snippets(snippet_with(text))
    flavor = rig.run("render", *TEMPLATES["flavor"], "--pin=signature").stdout
    generated = clusterctl.cluster(flavor, "default", "--kubernetes-version=v1.36.4", **VARIABLES)
    control_plane = one(yaml.safe_load_all(generated), "KubeadmControlPlane")
    assert entries(config_of(control_plane))["/etc/text"]["contents"]["inline"] == text


def test_the_flavor_requires_just_the_variables_that_the_manual_sets(rig, clusterctl):
    flavor = rig.run("render", *TEMPLATES["flavor"], "--pin=signature").stdout
    with pytest.raises(ClusterctlError) as refusal:
        clusterctl.cluster(flavor, "default")
    required = str(refusal.value).partition("[")[2].partition("]")[0].split(", ")
    given_by_flags = {"CLUSTER_NAME", "WORKER_MACHINE_COUNT"}
    assert set(required) == VARIABLES.keys() - given_by_flags | {"KUBERNETES_VERSION"}
    manual = (Path(__file__).parents[2] / "docs/guides/clusters.md").read_text()
    assert [name for name in required if f" {name}=" not in manual] == ["KUBERNETES_VERSION"]
