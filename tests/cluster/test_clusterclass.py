import re
import shutil
from pathlib import Path

import pytest

from sysextctl.node.parts.updates import program_url
from tests.cluster.clusterctl import generate
from tests.cluster.reading import (
    EXAMPLES,
    one,
    snippet_with,
)

POOLS = (EXAMPLES / "pool-class.yaml").read_text()


def into(rig, text, *options, status=0):
    Path("class.yaml").write_text(text)
    return rig.run("render", "clusterclass", "--into", "class.yaml", *options, status=status)


def variables_of(text):
    return {each["name"]: each for each in one(generate(text), "ClusterClass")["spec"]["variables"]}


def test_signatures_and_updates_fit_in_one_patch_for_each_kind_of_machine(rig):
    rig.project({"updates": "patch"}, '{kubernetes: ["1.35", "1.36"], containerd: 2.3.4}')
    text = into(rig, POOLS, "--pin", "signature").stdout
    assert "enabledIf" not in text
    assert text.count(program_url()) == 2  # the variable's default, and its only allowed value

    rig.project()  # its Clusters still hold the variable
    text = into(rig, text).stdout
    assert "sysextctlScripts" in variables_of(text) and program_url() not in text
    assert "sysextctlScripts" not in into(rig, POOLS).stdout


@pytest.mark.slow
@pytest.mark.parametrize(("padding", "copies"), [(3_000, 2), (11_000, 18)])
def test_a_patch_for_each_version_has_the_program_only_if_it_cannot_be_a_template(rig, padding, copies):
    Path("a.yaml").write_text(snippet_with("x" * padding))
    extensions = '{kubernetes: ["1.35", "1.36"], containerd: {version: 2.3.4, architectures: [arm64]}}'
    rig.project({"updates": "patch", "snippets": {"all": ["a.yaml"]}}, extensions)
    text = into(rig, POOLS).stdout
    assert "enabledIf" in text and text.count(program_url()) == copies


def test_a_class_keeps_its_text_and_its_own_architecture_variable(rig):
    variable = (
        "  variables:\n  - {name: architecture, required: true, schema: {openAPIV3Schema: {type: string}}}\n"
    )
    theirs = POOLS.replace("  workers:\n", variable + "  workers:\n")
    theirs = theirs.replace("mask: true\n", "mask: ${MASK:=true} # {{ not Go }}\n")
    text = into(rig, theirs).stdout
    remaining = iter(text.splitlines())
    assert all(line in remaining for line in theirs.splitlines())
    assert len(one(generate(text), "ClusterClass")["spec"]["variables"]) == 1
    assert "no longer offers v1.36.3/arm64, v1.36.3/x86-64;" in into(rig, text, "--kubernetes=1.36.4").stderr


def test_the_azure_example_offers_the_patch_releases_that_workers_may_still_run(rig):
    shutil.copy(EXAMPLES / "sysext.yaml", "sysext.yaml")
    assert "v1.36.3/arm64" in rig.run("render", "clusterclass", "--provider", "azure").stderr


def with_patch(step):
    selector = "{kind: KubeadmConfigTemplate, matchResources: {machinePoolClass: {names: ['w*']}}}"
    definition = f"    - selector: {selector}\n      jsonPatches: [{step}]\n"
    patch = f"  patches:\n  - name: a\n    definitions:\n{definition}"
    return POOLS.replace("  workers:\n", patch + "  workers:\n")


REFUSALS = [
    (
        with_patch("{op: add, path: /spec/template/spec/ignition, valueFrom: {variable: a}}"),
        ":24: the patch a computes `format` or `ignition` here",
    ),
    (
        with_patch(
            "{op: add, path: /spec/template/spec/files/-, value: {path: /etc/extensions/kubernetes.raw}}"
        ),
        ":24: /etc/extensions/kubernetes.raw is also written by sysextctl",
    ),
    (POOLS.split("---")[0], ":14: KubeadmControlPlaneTemplate pools is not in this file"),
    (
        POOLS.replace("spec:\n      format: ignition", "spec:\n      verbosity: 1"),
        ":53: KubeadmConfigTemplate pools is not for",
    ),
    (
        POOLS.replace("  workers:\n", "  variables: [{name: sysextctlScripts}]\n  workers:\n"),
        ":20: a variable is already named sysextctlScripts",
    ),
    ("kind: Cluster\n", ": the file has no ClusterClass"),
]


@pytest.mark.parametrize(("text", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals(rig, text, message):
    assert f"class.yaml{message}" in into(rig, text, status=2).stderr


@pytest.mark.parametrize(
    "command",
    [("clusterclass",), ("capi", "--provider", "azure")],
)
@pytest.mark.parametrize(
    ("entry", "options"),
    [
        ("1.36.4-r2", ()),
        ("{version: 1.36.4, revision: 2}", ()),
        ('{version: "1.36", revision: 2}', ()),
        ('"1.36"', ("--version", "kubernetes=1.36.4-r2")),
    ],
)
def test_a_cluster_gets_the_revision_that_a_single_node_gets(rig, command, entry, options):
    rig.project(extensions=f"{{kubernetes: {entry}, containerd: 2.3.4}}")
    for arguments in (("clc",), command):
        text = rig.render(*arguments, *options).stdout
        assert set(re.findall(r"\br([0-9]+)-", text)) == {"2"}
