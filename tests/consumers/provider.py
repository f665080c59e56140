"""Plays the infrastructure provider, and what kubeadm and the kubelet would report. No machine exists.

The management cluster's API server is the workload cluster's too, so the managers dial nothing else.
"""

import base64
import json
import secrets
import time
from contextlib import contextmanager

import yaml

CLUSTER = "demo"
LABEL = "cluster.x-k8s.io/cluster-name"
CONTROL_PLANE = "cluster.x-k8s.io/control-plane"
STATIC_PODS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
AZURE_JSON = {
    "control-plane-azure.json": b'{"for": "controllers"}',
    "worker-node-azure.json": b'{"for": "workers"}',
}
PROVISIONED = {"AzureCluster": {"ready": True}, "DockerCluster": {"initialization": {"provisioned": True}}}
DEADLINE_SECONDS = 150


class Provider:
    def __init__(self, management, namespace):
        self.management, self.namespace = management, namespace
        self.served = set()

    def apply(self, text, *options):
        return self.management.apply(self.namespace, text, *options)

    def apply_class(self, text, name, *options):
        self.apply(text, *options)
        self.condition("VariablesReady", "True", "ClusterClass", name)

    def all(self, kind):
        return self.management.call("GET", kind, self.namespace)["items"]

    def get(self, kind, name=CLUSTER):
        return self.management.call("GET", kind, self.namespace, name)

    def patch(self, kind, name, changes):
        return self.management.call("PATCH", kind, self.namespace, name, changes)

    def delete(self, kind, name):
        self.management.call("DELETE", kind, self.namespace, name)

    def add_secret(self, name, data):
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        secret = {"metadata": {"name": name, "labels": {LABEL: CLUSTER}}, "data": encoded}
        self.management.call("POST", "Secret", self.namespace, body=secret)

    def until(self, find, what):
        """What `find` returns once that is true. Meanwhile, infrastructure is provided."""
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not (found := find()):
            assert time.monotonic() < deadline, f"no {what}:\n{self.management.errors(self.namespace)}"
            self._provide()
            time.sleep(0.3)
        return found

    def condition(self, name, status, kind="Cluster", of=CLUSTER):
        """The condition of an object's present generation, once it has that status."""

        def find():
            found = self.get(kind, of)
            wanted = (name, status, found["metadata"]["generation"])
            for each in found.get("status", {}).get("conditions", ()):
                if (each["type"], each["status"], each.get("observedGeneration")) == wanted:
                    return each
            return None

        return self.until(find, f"{name}={status} on {kind} {of}")

    def machine(self, group, but=()):
        """A Machine or MachinePool that has its bootstrap data.

        `group` is CONTROL_PLANE or the end of a deployment's or pool's name. `but` are machines to pass over.
        """
        seen = {each["metadata"]["name"] for each in but}

        def find():
            for each in self.all("Machine") + self.all("MachinePool"):
                is_new = each["metadata"]["name"] not in seen
                if is_new and _is_of(each, group) and "dataSecretName" in machine_spec(each)["bootstrap"]:
                    return each
            return None

        return self.until(find, f"bootstrap data for {group}")

    def ignition(self, machine):
        """The Ignition config in a machine's bootstrap Secret."""
        data = self.get("Secret", machine_spec(machine)["bootstrap"]["dataSecretName"])["data"]
        assert base64.b64decode(data["format"]) == b"ignition"
        return json.loads(base64.b64decode(data["value"]))

    def finish_kubeadm_init(self):
        """Leave the ConfigMap by which Cluster API knows that other machines can join."""
        settings = yaml.safe_dump({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration"})
        config = {"metadata": {"name": "kubeadm-config"}, "data": {"ClusterConfiguration": settings}}
        self.management.call("POST", "ConfigMap", "kube-system", body=config)
        (control_plane,) = self.all("KubeadmControlPlane")
        touched = {
            "metadata": {"annotations": {"example.org/look-again": "now"}}
        }  # or it waits for its timer
        self.patch("KubeadmControlPlane", control_plane["metadata"]["name"], touched)

    def run_controller(self, machine):
        """Report a control plane's Docker machine as a Ready node with healthy static pods."""
        call, name = self.management.call, machine["metadata"]["name"]
        ready, identity = [{"type": "Ready", "status": "True"}], {"providerID": f"test://{name}"}
        node = {
            "metadata": {"name": name, "labels": {"node-role.kubernetes.io/control-plane": ""}},
            "spec": identity,
            "status": {"conditions": ready, "nodeInfo": {"kubeletVersion": machine["spec"]["version"]}},
        }
        call("POST", "Node", body=node)
        for component in STATIC_PODS:
            metadata = {
                "name": f"{component}-{name}",
                "labels": {"tier": "control-plane", "component": component},
                "annotations": {"kubernetes.io/config.mirror": "static"},
            }
            spec = {"nodeName": name, "containers": [{"name": component, "image": "none"}]}
            spec["terminationGracePeriodSeconds"] = 0
            call("POST", "Pod", "kube-system", body={"metadata": metadata, "spec": spec})
            running = {"status": {"phase": "Running", "conditions": ready}}
            call("PATCH", "Pod", "kube-system", f"{metadata['name']}/status", running)
        infrastructure = machine["spec"]["infrastructureRef"]["name"]
        self.patch("DockerMachine", infrastructure, {"spec": identity})
        self.patch("DockerMachine", f"{infrastructure}/status", {"status": PROVISIONED["DockerCluster"]})

    def _provide(self):
        for kind, status in PROVISIONED.items():
            for name in self._new(kind):
                self.patch(
                    kind, name, {"spec": {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443}}}
                )
                self.patch(kind, f"{name}/status", {"status": status})
        for kind in ("AzureMachineTemplate", "AzureMachinePool"):
            for name in self._new(kind):
                self.add_secret(f"{name}-azure-json", AZURE_JSON)

    def _new(self, kind):
        names = {(kind, each["metadata"]["name"]) for each in self.all(kind)} - self.served
        self.served |= names
        return [name for _, name in names]


def machine_spec(machine):
    """The spec of a Machine, or of a MachinePool's machines."""
    return machine["spec"].get("template", machine)["spec"]


def _is_of(machine, group):
    labels = machine["metadata"].get("labels", {})
    if group == CONTROL_PLANE:
        return CONTROL_PLANE in labels
    topology = "topology.cluster.x-k8s.io"
    names = [labels.get(f"{topology}/{kind}-name") for kind in ("deployment", "pool")]
    own = labels.get("cluster.x-k8s.io/deployment-name", machine["metadata"]["name"])
    return group in names or own == f"{CLUSTER}-{group}"


@contextmanager
def provided(management):
    provider = Provider(management, f"test-{secrets.token_hex(4)}")
    call = management.call
    call("POST", "Namespace", body={"metadata": {"name": provider.namespace}})
    # Cluster API keeps a kubeconfig that it finds, and so never dials the cluster's endpoint.
    provider.add_secret(f"{CLUSTER}-kubeconfig", {"value": management.kubeconfig})
    try:
        yield provider
    finally:
        for cluster in provider.all("Cluster"):
            provider.patch("Cluster", cluster["metadata"]["name"], {"spec": {"paused": True}})
        for kind, namespace in (("ConfigMap", "kube-system"), ("Pod", "kube-system"), ("Node", None)):
            call("DELETE", kind, namespace)
