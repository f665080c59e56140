"""Asks Cluster API's topology controller what a class's patches make of its templates."""

import copy
from dataclasses import dataclass, field

import yaml

from tests.cluster.reading import one
from tests.cluster.shapes import IGNITION, made, reference
from tests.consumers.provider import CLUSTER, machine_spec, provided

TYPES = {bool: "boolean", str: "string"}


@dataclass(frozen=True)
class Patched:
    """The objects that hold a cluster's bootstrap configs. Workers are listed by their class."""

    control_plane: dict
    deployments: dict = field(default_factory=dict)
    pools: dict = field(default_factory=dict)


class Topology:
    def __init__(self, management, clusterctl):
        self.management, self.clusterctl = management, clusterctl

    def generate(self, text, **variables):
        return list(yaml.safe_load_all(self.clusterctl.yaml(text, **variables)))

    def patch(self, objects, version="v1.36.4", overrides=None, **variables):
        """Make a cluster that has a group of each of the class's kinds of worker.

        `overrides` has the variables of all machineDeployments or machinePools.
        """
        objects = _completed(copy.deepcopy(objects), variables)
        cluster_class = one(objects, "ClusterClass")
        name, classes = cluster_class["metadata"]["name"], cluster_class["spec"]["workers"]
        topology = {
            "classRef": {"name": name},
            "version": version,
            "workers": {
                kind: [{"name": each["class"], "class": each["class"], "replicas": 0} for each in listed]
                for kind, listed in classes.items()
            },
        }
        if variables:
            topology["variables"] = _listed(variables)
        for kind, own in (overrides or {}).items():
            for group in topology["workers"][kind]:
                group["variables"] = {"overrides": _listed(own)}
        with provided(self.management) as cloud:
            cloud.apply_class(yaml.safe_dump_all(objects), name, "--server-side")  # some are over 256 KiB
            cloud.apply(yaml.safe_dump(made("Cluster", {"topology": topology}, CLUSTER)))
            workers = [
                _configs(cloud, kind, len(classes.get(f"machine{kind}s", ())))
                for kind in ("Deployment", "Pool")
            ]
            return Patched(*cloud.all("KubeadmControlPlane"), *workers)


def _listed(variables):
    return [{"name": key, "value": value} for key, value in variables.items()]


def _configs(cloud, kind, count):
    cloud.until(lambda: len(cloud.all(f"Machine{kind}")) == count, f"Machine{kind}s")
    configs = {}
    for group in cloud.all(f"Machine{kind}"):
        config = machine_spec(group)["bootstrap"]["configRef"]
        name = group["metadata"]["labels"][f"topology.cluster.x-k8s.io/{kind.lower()}-name"]
        configs[name] = cloud.get(config["kind"], config["name"])
    return configs


def _completed(objects, variables):
    """Give a class of shapes.py what its webhook demands: infrastructure, a control plane and variables."""
    spec = one(objects, "ClusterClass")["spec"]
    if "controlPlane" in spec:
        return objects
    place, machines = made("DockerClusterTemplate", {}), made("DockerMachineTemplate", {})
    control_plane = made("KubeadmControlPlaneTemplate", {"kubeadmConfigSpec": IGNITION})
    spec["infrastructure"] = {"templateRef": reference(place)}
    spec["controlPlane"] = {
        "templateRef": reference(control_plane),
        "machineInfrastructure": {"templateRef": reference(machines)},
    }
    for workers in spec["workers"]["machineDeployments"]:
        workers["infrastructure"] = {"templateRef": reference(machines)}
    for name, value in variables.items():
        schema = {"openAPIV3Schema": {"type": TYPES[type(value)]}}
        spec["variables"].append({"name": name, "required": False, "schema": schema})
    return [*objects, place, machines, control_plane]
