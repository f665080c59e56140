import re
import subprocess
from pathlib import Path
from textwrap import dedent, indent

import pytest
import yaml

from sysextctl.cluster.splice import BEGIN, END
from tests.cluster.clusterctl import generate
from tests.cluster.reading import (
    HOSTILE,
    ORDERING,
    TEAM_TEMPLATE,
    beyond,
    config_of,
    entries,
    load,
    meant,
    one,
    snippet_with,
)

TEAM = TEAM_TEMPLATE.read_text()
HEAD = "apiVersion: bootstrap.cluster.x-k8s.io/v1beta2\nkind: KubeadmConfig\nmetadata: {name: a}\nspec:\n"
IGNITION = HEAD + "  format: ignition\n"


def with_config(config, spec=""):
    """The config starts on line 9."""
    key = "  ignition:\n    containerLinuxConfig:\n      additionalConfig: |\n"
    return IGNITION + key + indent(dedent(config).strip("\n"), " " * 8) + "\n" + spec


def into(rig, text, *options, status=0):
    Path("t.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return rig.run("render", "capi", "--into", "t.yaml", *(options or ["--arch=arm64"]), status=status)


def test_every_kind_gets_the_images_of_its_machines(rig):
    rig.snippets(snippet_with("for controllers"), node={"snippets": {"controller": ["a.yaml"]}})
    result = into(rig, TEAM, "--arch=arm64", "--machine-deployment", "md-0=amd64")
    objects = generate(result.stdout, KUBERNETES_VERSION="v1.36.4")
    controller = meant(rig, "1.36.4", "arm64", "controller")
    assert beyond(one(objects, "KubeadmControlPlaneTemplate"), controller) == ORDERING
    assert beyond(one(objects, "KubeadmConfigTemplate"), meant(rig, "1.35.8")) == ORDERING
    assert beyond(one(objects, "KubeadmConfig"), meant(rig, "1.36.4", "arm64")) == ORDERING
    assert beyond(one(objects, "KubeadmControlPlane"), controller) == {
        "/etc/team.conf",
        "update-engine.service",
        *ORDERING,
        "kubeadm.service/10-team.conf",
        "kubeadm.service/50-sysextctl-version.conf",
    }


def test_only_the_bakerys_entries_go_and_each_is_reported(rig):
    result = into(rig, TEAM)
    assert "bakery.example.org" not in result.stdout
    reported = re.findall(r"t\.yaml:(\d+): replaced", result.stderr)
    assert list(map(int, reported)) == [29, 33, 35, 43, 45, 49, 52]
    gone = {*range(29, 37), *range(43, 46), *range(48, 56)}
    unfolded = {99, 110}  # written in brackets
    remaining = iter(result.stdout.splitlines())
    for number, line in enumerate(TEAM.splitlines(), 1):
        assert number in gone | unfolded or line in remaining, number


@pytest.mark.parametrize("pin", ["hash", "signature"])
def test_a_second_run_changes_nothing_and_a_changed_project_leaves_nothing_behind(rig, pin):
    plain = into(rig, TEAM, "--arch=arm64").stdout
    mirror = {"registries": [{"upstream": "docker.io", "hosts": [{"url": "https://mirror.example.org"}]}]}
    rig.snippets(snippet_with(HOSTILE), node={"updates": "patch", "containerd": mirror})
    first = into(rig, TEAM, "--arch=arm64", "--pin", pin).stdout
    second = into(rig, first, "--arch=arm64", "--pin", pin)
    assert second.stdout == first
    assert "replaced" not in second.stderr
    rig.project()
    again, fresh = (generate(text, KUBERNETES_VERSION="v1") for text in (into(rig, first).stdout, plain))
    for kind in ("KubeadmControlPlane", "KubeadmConfig", "KubeadmConfigTemplate"):
        assert config_of(one(again, kind)) == config_of(one(fresh, kind))


def test_a_node_refuses_a_variable_that_disagrees_with_the_hashes(rig):
    result = into(rig, TEAM)
    assert "unless ${KUBERNETES_VERSION} is v1.36.4" in result.stderr
    for version, status in (("v1.36.4", 0), ("v1.36.5", 1)):
        holder = one(generate(result.stdout, KUBERNETES_VERSION=version), "KubeadmControlPlane")
        dropin = entries(config_of(holder))["kubeadm.service/50-sysextctl-version.conf"]["contents"]
        command = dropin.partition("ExecStartPre=")[2]
        assert subprocess.run(command, shell=True, capture_output=True, timeout=30).returncode == status


def test_signatures_follow_each_machines_version(rig):
    objects = generate(into(rig, TEAM, "--pin=signature").stdout, KUBERNETES_VERSION="v1.37.0")
    for kind, version in (("KubeadmControlPlane", "v1.37.0"), ("KubeadmConfigTemplate", "1.35.8")):
        unit = entries(config_of(one(objects, kind)))["sysextctl-fetch.service"]
        assert f" kubernetes={version} " in unit["contents"]


@pytest.mark.parametrize("pin", ["hash", "signature"])
def test_a_plain_manifest_needs_no_clusterctl(rig, pin):
    rig.snippets(snippet_with(HOSTILE))
    text = into(rig, IGNITION, "--arch=arm64", "--pin", pin).stdout
    assert [load(text)] == generate(text)
    assert entries(config_of(load(text)))["/etc/text"]["contents"]["inline"] == HOSTILE


def test_the_architecture_is_kept_and_never_guessed(rig):
    assert "t.yaml:1: a hash fits one architecture" in into(rig, IGNITION, "--pin=hash", status=2).stderr
    first = into(rig, IGNITION).stdout
    assert into(rig, first, "--pin=hash").stdout == first


def test_other_extensions_stay_with_a_warning(rig):
    config = """
        storage:
          files:
          - path: /opt/extensions/kubernetes-tools/kubernetes-tools-1.0-arm64.raw
            contents: {remote: {url: "https://bakery.example.org/tools.raw"}}
        """
    result = into(rig, with_config(config))
    assert "bakery.example.org/tools.raw" in result.stdout
    assert "t.yaml:11: /opt/extensions/kubernetes-tools/" in result.stderr


def test_files_as_editors_save_them_and_in_place(rig):
    clean = into(rig, TEAM).stdout
    assert into(rig, TEAM.replace("\n", "\r\n").encode("utf-8-sig")).stdout == clean
    assert into(rig, TEAM.rstrip().encode("utf-16")).stdout == clean
    Path("t.yaml").chmod(0o600)
    assert into(rig, TEAM, "--arch=arm64", "--in-place").stdout == ""
    assert (Path("t.yaml").read_text(), Path("t.yaml").stat().st_mode & 0o777) == (clean, 0o600)


PINNED = """
    storage:
      files:
      - path: /opt/mine.raw
        contents: {remote: {url: "https://a.example/b", verification: {hash: {function: sha512, sum: ab}}}}
      links:
      - {path: /etc/extensions/kubernetes.raw, target: /opt/mine.raw}
    """
STRICT = "      strict: true\n"
REFUSALS = [
    (HEAD + "  verbosity: 1\n", "t.yaml:4: KubeadmConfig a is not for Ignition"),
    (HEAD + "  format: cloud-config\n", "t.yaml:5: KubeadmConfig a is not for Ignition"),
    (IGNITION.replace("v1beta2", "v1alpha4"), "t.yaml:1: KubeadmConfig a has the API version 'v1alpha4'"),
    (
        IGNITION + "  files:\n  - path: /etc//extensions/kubernetes.raw\n",
        "t.yaml:7: /etc/extensions/kubernetes.raw is also written by sysextctl",
    ),
    (
        IGNITION + "  files:\n  - path: /etc/kubeadm.yml\n",
        "t.yaml:7: /etc/kubeadm.yml is also written by Cluster API",
    ),
    (IGNITION + "  files:\n  - path: /usr/bin/tool\n", "t.yaml:7: /usr/bin/tool is on Flatcar's read-only"),
    (
        with_config("storage: {files: [{path: /a}]}", "  files: [{path: /a}]\n"),
        "t.yaml:9: /a is also written at t.yaml:10",
    ),
    (
        with_config("storage:\n  links:\n  - {path: /opt/extensions, target: /var/x}"),
        "t.yaml:11: /opt/extensions/kubernetes/",
    ),
    (
        with_config("systemd:\n  units:\n  - name: a.service\n    dropins: [{name: a.conf}, {name: a.conf}]"),
        "t.yaml:12: /etc/systemd/system/a.service.d/a.conf is also",
    ),
    (with_config(PINNED), "t.yaml:14: /etc/extensions/kubernetes.raw is also written by sysextctl"),
    (
        with_config("storage:\n  files:\n  - {path: /a, contents: {source: 'data:,a'}}"),
        "t.yaml:11: this is Butane",
    ),
    (IGNITION + "  files:\n  - path: /lib/a\n", "t.yaml:7: /lib/a is on Flatcar's read-only"),
    (IGNITION + "  files:\n  - path: /etc/hosts\n    append: true\n", "t.yaml:8: with Ignition"),
    (
        IGNITION + "  diskSetup:\n    partitions: [{device: /dev/a, layout: true}]\n",
        "t.yaml:7: Cluster API gives",
    ),
    (
        with_config(
            "storage: {filesystems: [{mount: {device: /dev/a}}]}",
            "  diskSetup: {filesystems: [{device: /dev/a}]}\n",
        ),
        "t.yaml:9: /dev/a is also listed among the filesystems at t.yaml:10",
    ),
    (
        with_config(PINNED.replace("sha512", "sha256").replace("kubernetes.raw", "mine.raw")),
        "t.yaml:12: Cluster API cannot read this hash",
    ),
    (with_config("storage: {files: [{path: /a}]}", STRICT), "t.yaml:9: `strict: true` needs a mode"),
    (with_config("kernel_arguments: {}", STRICT), "t.yaml:9: additionalConfig has the unknown key"),
    (with_config("storage:\n  files: 3"), "t.yaml:10: 'files' must be a list"),
    (with_config("storage: text"), "t.yaml:9: 'storage' must be a mapping"),
    (with_config("a: 1\n b: ["), "t.yaml:10: invalid YAML"),
    (with_config("storage:\n  # sysextctl: end"), "t.yaml:10: this `# sysextctl:` marker has no matching"),
    (with_config("x: &x []\nstorage:\n  files: *x"), "'files' comes from a YAML alias"),
    (TEAM.replace("v1.35.8", "v1.35.1"), "t.yaml:85 asks for Kubernetes v1.35.1"),
    ("kind: Secret\n", "t.yaml: the file has no kubeadm bootstrap config"),
]


@pytest.mark.parametrize(("text", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals_name_the_line_and_lose_nothing(rig, text, message):
    assert message in into(rig, text, "--arch=arm64", "--in-place", status=2).stderr
    assert Path("t.yaml").read_text() == text


def test_what_probably_fails_on_the_node_is_warned_of(rig):
    spec = """\
  diskSetup: {filesystems: [{device: /dev/a, label: data, overwrite: false}]}
  mounts:
  - [data, /srv]
  - [LABEL=data, /var/data]
  preKubeadmCommands: ['echo {{ ds.meta_data["local_hostname"] }}', 'ctr inspect -f {{.Name}}']
"""
    config = "{locksmith: {group: a}, storage: {files: [{path: /a, content: b}]}}"
    warnings = re.findall(r"warning: t.yaml:(\d+): (.*)", into(rig, with_config(config, spec)).stderr)
    assert [line for line, _ in warnings] == ["9", "13", "14"]
    assert "did you mean 'contents'" in warnings[0][1]


@pytest.mark.parametrize(
    ("dropin", "is_added"),
    [
        ("[Unit]\\nRequires=a.service containerd.service\\nAfter=containerd.service b.service", False),
        ("[Unit]\\nAfter=containerd.service", True),
        ("[Unit]\\nWants=containerd.service\\n#After=containerd.service", True),
        ("[Unit]\\nWants=containerd.service\\nAfter=my-containerd.service", True),
        ("[Service]\\nWants=containerd.service\\nAfter=containerd.service", True),
    ],
)
def test_kubeadm_waits_for_containerd_by_our_dropin_unless_it_does_already(rig, dropin, is_added):
    config = (
        f'systemd: {{units: [{{name: kubeadm.service, dropins: [{{name: a.conf, contents: "{dropin}"}}]}}]}}'
    )
    found = entries(config_of(load(into(rig, with_config(config)).stdout)))
    added = [entry["contents"] for name, entry in found.items() if name.startswith("kubeadm.service/50-")]
    assert added == ["[Unit]\nWants=containerd.service\nAfter=containerd.service\n"] * is_added


@pytest.mark.parametrize("header", ["|", "|+", "|-", ">"])
def test_a_last_inline_file_gains_no_newline(rig, header):
    config = f"storage:\n  files:\n  - path: /a\n    contents:\n      inline: {header}\n        secret"
    first = into(rig, with_config(config).replace("Config: |", "Config: |-")).stdout
    assert entries(config_of(load(first)))["/a"]["contents"]["inline"] == "secret"
    assert into(rig, first).stdout == first


@pytest.mark.parametrize("text", [f"{BEGIN}\nkept\n{END}\n", f"a\n{END}\n"])
def test_our_markers_in_a_users_file_are_its_text(rig, text):
    config = "storage:\n  files:\n  - path: /a\n    contents:\n      inline: |\n" + indent(text, " " * 8)
    first = into(rig, with_config(config)).stdout
    assert entries(config_of(load(first)))["/a"]["contents"]["inline"] == text
    assert into(rig, first).stdout == first


@pytest.mark.parametrize("layout", ["documents", "list"])
def test_the_text_that_is_parsed_grows_in_step_with_the_file(rig, monkeypatch, layout):
    parsed = []
    for name in ("parse", "scan", "compose_all"):
        real = getattr(yaml, name)
        monkeypatch.setattr(
            yaml, name, lambda text, f=real, **more: parsed.append(len(text)) or f(text, **more)
        )

    def work(count):
        documents = [with_config("storage: {}").replace("name: a", f"name: a{n:02}") for n in range(count)]
        items = "".join("- " + indent(document, "  ")[2:] for document in documents)
        parsed.clear()
        first = into(
            rig, f"items:\n{items}kind: List\n" if layout == "list" else "---\n".join(documents)
        ).stdout
        assert first.count("/etc/extensions/kubernetes.raw") == count
        assert into(rig, first).stdout == first
        return sum(parsed)

    ten, twenty, thirty = map(work, (10, 20, 30))
    assert thirty - twenty == twenty - ten > 0


def test_a_snippet_cannot_take_a_disk_that_the_template_has(rig):
    rig.snippets("storage: {disks: [{device: /dev/a, partitions: [{number: 2}]}]}")
    error = into(rig, with_config("storage: {disks: [{device: /dev/a}]}"), status=2).stderr
    assert "t.yaml:9: /dev/a is also listed among the disks by a snippet" in error


def test_a_snippet_cannot_replace_cluster_apis_unit(rig):
    rig.snippets('systemd: {units: [{name: kubeadm.service, contents: "[Service]\\nExecStart=true"}]}')
    assert "replaces kubeadm.service" in into(rig, IGNITION, status=2).stderr
