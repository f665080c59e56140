"""From a template to a Ready node, by the Ignition config that Cluster API's own controllers write."""

import json
import subprocess
import sys

import yaml
from containers import PAUSE_IMAGE, import_command, write_busybox_image
from full.test_kubeadm import ALONE, BRIDGE, KUBECTL, write_control_plane_image
from rig import ROOT

from examples.demo.mirror import KUBERNETES_VERSION
from scripts import go_tools
from scripts.packages import conda_package
from sysextctl.vm.server import GUEST_URL
from tests.consumers.ignition import as_spec_3
from tests.consumers.management import INFRASTRUCTURE

VERSION = f"v{KUBERNETES_VERSION}"
PACKAGES = {
    "etcd": "etcd",
    "kube-apiserver": f"kubernetes-server={KUBERNETES_VERSION}",
    "kubectl": f"kubernetes-client={KUBERNETES_VERSION}",
}
TIMEOUTS = {"controlPlaneComponentHealthCheckSeconds": 600, "kubernetesAPICallSeconds": 300}
# Nothing here orders kubeadm after the images or containerd: that is for `render capi` to add.
BOOTSTRAP = {
    "format": "ignition",
    "ignition": {"containerLinuxConfig": {"strict": True}},
    "files": [
        {"path": "/etc/cni/net.d/10-pods.conflist", "permissions": "0644", "content": json.dumps(BRIDGE)}
    ],
    "preKubeadmCommands": [
        *(import_command(f"{GUEST_URL}/{archive}") for archive in ("busybox.tar", "control-plane.tar")),
        "ip route replace default via 10.0.2.2",  # the guest is offered none, and the API server looks
    ],
    "initConfiguration": {
        "localAPIEndpoint": {"advertiseAddress": "10.0.2.15"},
        "nodeRegistration": {
            "name": "node",
            "imagePullPolicy": "Never",
            "kubeletExtraArgs": [{"name": "node-ip", "value": "10.0.2.15"}],
        },
        "skipPhases": ["addon/coredns", "addon/kube-proxy"],  # no package has their images
        "timeouts": TIMEOUTS,
    },
    "joinConfiguration": {"timeouts": TIMEOUTS},
    "clusterConfiguration": {
        "imageRepository": "localhost",
        "etcd": {"local": {"imageTag": VERSION}},
        "controllerManager": ALONE,
        "scheduler": ALONE,
    },
}


def template():
    """A team's own template. The Azure flavor would ask a cloud's metadata service for the node's name."""

    def resource(group, kind, spec):
        metadata = {"name": "${CLUSTER_NAME}"}
        return {"apiVersion": f"{group}/v1beta2", "kind": kind, "metadata": metadata, "spec": spec}

    def reference(group, kind):
        return {"apiGroup": group, "kind": kind, "name": "${CLUSTER_NAME}"}

    control_plane = ("controlplane.cluster.x-k8s.io", "KubeadmControlPlane")
    place, machines = (INFRASTRUCTURE, "DockerCluster"), (INFRASTRUCTURE, "DockerMachineTemplate")
    cluster = {"controlPlaneRef": reference(*control_plane), "infrastructureRef": reference(*place)}
    controllers = {
        "version": "${KUBERNETES_VERSION}",
        "machineTemplate": {"spec": {"infrastructureRef": reference(*machines)}},
        "kubeadmConfigSpec": BOOTSTRAP,
    }
    resources = [
        resource("cluster.x-k8s.io", "Cluster", cluster),
        resource(*place, {}),
        resource(*machines, {"template": {"spec": {}}}),
        resource(*control_plane, controllers),
    ]
    return yaml.safe_dump_all(json.loads(json.dumps(resources)))  # by way of JSON, to have no anchors


def bootstrap_data(workshop):
    """The first machine's Ignition config, and the certificate authority that Cluster API made for it."""
    workshop.write("template.yaml", template())
    workshop.write(
        "flavor.yaml", workshop.cli("render", "capi", "--into=template.yaml", "--pin=signature").stdout
    )
    go_tools.provide()
    tools = [f"{name}={conda_package(package)}/bin/{name}" for name, package in PACKAGES.items()]
    program = [
        sys.executable,
        "-m",
        "tests.consumers.first_machine",
        workshop.folder / "flavor.yaml",
        VERSION,
    ]
    return json.loads(
        subprocess.check_output(["scripts/loopback-only", *program, *tools], cwd=ROOT, timeout=600)
    )


def test_cluster_apis_bootstrap_data_gives_a_ready_node(boot, flatcar, workshop):
    workshop.build_demo(node={"containerd": {"sandboxImage": PAUSE_IMAGE}})
    write_busybox_image(workshop.out / "busybox.tar")
    write_control_plane_image(workshop.out / "control-plane.tar")
    config, authority = bootstrap_data(workshop)

    # Flatcar's Ignition converts spec 2 by itself. The stand-in has Debian's, which does not.
    with boot(config if flatcar.real else as_spec_3(config), workshop.out, memory=4096, settle=False) as node:
        ended = "systemctl is-failed kubeadm || test -e /run/cluster-api/bootstrap-success.complete"
        node.wait_for(ended, timeout=1200)
        node.settle()
        result = node.sh("systemctl show kubeadm --property=Result --value")
        assert result == "success", node.sh("journalctl --unit=kubeadm --lines=40")

        node.wait_for(f"{KUBECTL} wait --for=condition=Ready node/node --timeout=60s", timeout=300)
        facts = json.loads(node.sh(f"{KUBECTL} get node node -o json"))["status"]["nodeInfo"]
        assert facts["kubeletVersion"].startswith(VERSION)
        assert node.sh("base64 --wrap=0 /etc/kubernetes/pki/ca.crt") == authority
        merged = node.merged()
        assert {"kubernetes", "containerd"} <= merged
        assert "containerd-flatcar" not in merged
        node.assert_no_unit_failed()
