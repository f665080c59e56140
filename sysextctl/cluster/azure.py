"""Builds the objects of a cluster on Azure's Flatcar marketplace images, before any extension is added.

Variables have the names and defaults that users of the Azure provider's own flavors already set.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sysextctl.base import yaml_writer
from sysextctl.base.arch import Arch
from sysextctl.base.yaml_writer import Code

Json = dict[str, Any]

INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io/v1beta1"  # the provider has no v1beta2
CONTROL_PLANE_SIZE = Code("${AZURE_CONTROL_PLANE_MACHINE_TYPE}")
NODE_SIZE = Code("${AZURE_NODE_MACHINE_TYPE}")
OFFERS = {
    Arch.X86_64: {"offer": "flatcar-container-linux-corevm-amd64", "sku": "stable-gen2"},
    Arch.ARM64: {"offer": "flatcar-container-linux-corevm", "sku": "stable"},
}

_CLUSTER = Code("${CLUSTER_NAME}")
# A machine template is immutable, so another image or size needs another name.
_MACHINES = "${MACHINE_TEMPLATE_PREFIX:=${CLUSTER_NAME}}"
_ETCD_DEVICE, _ETCD_LABEL, _ETCD_FOLDER = "/dev/disk/azure/scsi1/lun0", "etcd_disk", "/var/lib/etcddisk"
_NODE_NAME = "__NODE_NAME__"

# Ignition has no templating. In a scale set `compute/name` holds an underscore, which no node name may.
_NAME_THE_NODE = [
    "node_name=$(curl --fail --silent --show-error --retry 10 --retry-all-errors --max-time 10 --noproxy '*' "
    "--header Metadata:true 'http://169.254.169.254/metadata/instance/compute/osProfile/computerName"
    "?api-version=2021-02-01&format=text')",
    f'sed -i "s/{_NODE_NAME}/$(echo "$node_name" | tr A-Z a-z)/" /etc/kubeadm.yml',
]


@dataclass(frozen=True)
class Workers:
    """Describes a machine deployment or a machine pool."""

    name: str
    arch: Arch
    is_pool: bool
    version: str  # of Kubernetes, or a variable


@dataclass(frozen=True)
class Api:
    """Builds what differs between Cluster API's versions."""

    version: str

    @property
    def is_old(self) -> bool:
        return self.version == "v1beta1"

    def object(self, kind: str, name: str, spec: Json) -> Json:
        """Return a Kubernetes object, with the API version that its kind has."""
        if kind.startswith("Azure"):
            api_version = INFRASTRUCTURE
        elif kind.startswith("Kubeadm"):
            group = "controlplane" if kind.startswith("KubeadmControlPlane") else "bootstrap"
            api_version = f"{group}.cluster.x-k8s.io/{self.version}"
        else:
            api_version = f"cluster.x-k8s.io/{self.version}"
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": Code(name)}, "spec": spec}

    def template(self, kind: str, name: str, spec: Json) -> Json:
        """Return an object of a template kind, which holds `spec` under spec.template."""
        return self.object(kind, name, {"template": {"spec": spec}})

    def reference(self, target: Json) -> Json:
        """Return a reference to an object: by API version in v1beta1, and by API group after it."""
        found = versioned_reference(target)
        return found if self.is_old else {"apiGroup": found.pop("apiVersion").partition("/")[0], **found}

    def arguments(self, values: Mapping[str, str]) -> Any:
        """Return kubeadm's extra arguments: a mapping in v1beta1, and a list after it."""
        return dict(values) if self.is_old else [{"name": key, "value": text} for key, text in values.items()]


def versioned_reference(target: Json) -> Json:
    """Return a reference to an object by its API version, kind and name."""
    return {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": target["metadata"]["name"]}


def flavor(api: Api, version: str, arch: Arch, workers: Sequence[Workers]) -> list[Json]:
    """Return all the objects of a cluster.

    `version`, a Kubernetes version or a variable, and `arch` are the control plane's.
    """
    name, identity = f"{_CLUSTER}-control-plane", cluster_identity(api)
    place = location(identity)
    place["resourceGroup"] = Code("${AZURE_RESOURCE_GROUP:=${CLUSTER_NAME}}")
    place["networkSpec"]["vnet"] = {"name": Code("${AZURE_VNET_NAME:=${CLUSTER_NAME}-vnet}")}
    infrastructure = api.object("AzureCluster", _CLUSTER, place)
    machines = api.template("AzureMachineTemplate", f"{_MACHINES}-control-plane", controller_machine(arch))
    reference = {"infrastructureRef": api.reference(machines)}
    control_plane = api.object(
        "KubeadmControlPlane",
        name,
        {
            "version": Code(version),
            "replicas": Code("${CONTROL_PLANE_MACHINE_COUNT:=1}"),
            "machineTemplate": reference if api.is_old else {"spec": reference},
            "kubeadmConfigSpec": controller_bootstrap(api, machines["metadata"]["name"], _CLUSTER),
        },
    )
    cluster = {
        "clusterNetwork": {"pods": {"cidrBlocks": ["192.168.0.0/16"]}},
        "controlPlaneRef": api.reference(control_plane),
        "infrastructureRef": api.reference(infrastructure),
    }
    objects = [api.object("Cluster", _CLUSTER, cluster), identity, infrastructure, machines, control_plane]
    return objects + [each for group in workers for each in _workers(api, group, arch)]


def _workers(api: Api, group: Workers, usual_arch: Arch) -> list[Json]:
    name, version = f"{_CLUSTER}-{group.name}", group.version
    suffix = "" if group.arch is usual_arch else "_" + group.arch.name  # a VM size has one architecture
    hardware = machine(group.arch, Code(f"${{AZURE_NODE_MACHINE_TYPE{suffix}}}"))
    if group.is_pool:
        bootstrap = api.object("KubeadmConfig", name, worker_bootstrap(api, name))
        rollout = {"maxSurge": 1, "maxUnavailable": 0, "deletePolicy": "Oldest"}
        scale_set = {
            "location": Code("${AZURE_LOCATION}"),
            "strategy": {"type": "RollingUpdate", "rollingUpdate": rollout},
            "template": hardware,
        }
        infrastructure = api.object("AzureMachinePool", name, scale_set)
    else:
        # Named for its version, so that an old MachineSet keeps its own images while the new one rolls out.
        versioned = f"{name}-{version.replace('+', '-').lower() if version.startswith('v') else version}"
        machines = f"{_MACHINES}-{group.name}"
        bootstrap = api.template("KubeadmConfigTemplate", versioned, worker_bootstrap(api, machines))
        infrastructure = api.template("AzureMachineTemplate", machines, hardware)
    each = {
        "clusterName": _CLUSTER,
        "version": Code(version),
        "bootstrap": {"configRef": api.reference(bootstrap)},
        "infrastructureRef": api.reference(infrastructure),
    }
    spec: Json = {"clusterName": _CLUSTER, "replicas": Code("${WORKER_MACHINE_COUNT}")}
    if group.is_pool:
        return [
            infrastructure,
            bootstrap,
            api.object("MachinePool", name, spec | {"template": {"spec": each}}),
        ]
    labels = {"cluster.x-k8s.io/cluster-name": _CLUSTER, "cluster.x-k8s.io/deployment-name": Code(name)}
    spec |= {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": each}}
    return [infrastructure, bootstrap, api.object("MachineDeployment", name, spec)]


def cluster_identity(api: Api) -> Json:
    """Return the AzureClusterIdentity with which the provider signs in."""
    spec = {
        "type": Code("${CLUSTER_IDENTITY_TYPE:=WorkloadIdentity}"),
        "tenantID": Code("${AZURE_TENANT_ID}"),
        "clientID": Code("${AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY}"),
        "allowedNamespaces": {},
    }
    identity = api.object("AzureClusterIdentity", "${CLUSTER_IDENTITY_NAME}", spec)
    identity["metadata"]["labels"] = {"clusterctl.cluster.x-k8s.io/move-hierarchy": "true"}
    return identity


def location(identity: Json) -> Json:
    """Return the part of an AzureCluster's spec that gives its subscription, region and subnets."""
    return {
        "subscriptionID": Code("${AZURE_SUBSCRIPTION_ID}"),
        "location": Code("${AZURE_LOCATION}"),
        "identityRef": versioned_reference(identity),
        "networkSpec": {"subnets": [{"name": f"{r}-subnet", "role": r} for r in ("control-plane", "node")]},
    }


def machine(arch: Arch, size: str) -> Json:
    """Return the spec of a VM that boots Flatcar's marketplace image."""
    image = {"publisher": "kinvolk", **OFFERS[arch], "version": Code("${FLATCAR_VERSION}")}
    return {
        "vmSize": size,
        "image": {"marketplace": image},
        "osDisk": {"osType": "Linux", "diskSizeGB": 128},
        # No default: the webhook makes an empty key a new random one at each apply, then refuses the change.
        "sshPublicKey": Code("${AZURE_SSH_PUBLIC_KEY_B64}"),
    }


def controller_machine(arch: Arch) -> Json:
    """Return the spec of a control-plane VM, which also has an etcd disk and an identity."""
    identity = (
        "azure:///subscriptions/${AZURE_SUBSCRIPTION_ID}/resourceGroups/${CI_RG:=capz-ci}/providers/"
        "Microsoft.ManagedIdentity/userAssignedIdentities/${USER_IDENTITY:=cloud-provider-user-identity}"
    )
    return machine(arch, CONTROL_PLANE_SIZE) | {
        "dataDisks": [{"nameSuffix": "etcddisk", "lun": 0, "diskSizeGB": 256}],
        "identity": "UserAssigned",
        "userAssignedIdentities": [{"providerID": Code(identity)}],
    }


def credentials_file(machines: str, *, controller: bool) -> Json:
    """Return the entry for azure.json, from the Secret that the provider makes for `machines`."""
    key = "control-plane-azure.json" if controller else "worker-node-azure.json"
    return {
        "path": "/etc/kubernetes/azure.json",
        "owner": "root:root",
        "permissions": "0644",
        "contentFrom": {"secret": {"name": Code(f"{machines}-azure-json"), "key": key}},
    }


def worker_bootstrap(api: Api, machines: str) -> Json:
    """Return the KubeadmConfigSpec of the workers whose machine template or pool is `machines`."""
    return _bootstrap(api, credentials_file(machines, controller=False), "", {})


def controller_bootstrap(api: Api, machines: str, cluster: str) -> Json:
    """Return the KubeadmConfigSpec of the control plane, with etcd on its own disk."""
    # The partition is numbered here because one from diskSetup has no number, and Flatcar then fails to boot.
    disks = {"storage": {"disks": [{"device": _ETCD_DEVICE, "partitions": [{"number": 1}]}]}}
    needs_disk = f"RequiresMountsFor={_ETCD_FOLDER}\n"
    spec = _bootstrap(api, credentials_file(machines, controller=True), needs_disk, disks)
    issuer = Code("${SERVICE_ACCOUNT_ISSUER:-https://kubernetes.default.svc.cluster.local}")
    server: Json = {"extraArgs": api.arguments({"service-account-issuer": issuer})}
    manager = {"cluster-name": cluster, "cloud-provider": "external", "allocate-node-cidrs": "false"}
    quota = api.arguments({"quota-backend-bytes": str(8 * 2**30)})
    if api.is_old:
        server["timeoutForControlPlane"] = "20m"
    else:
        spec["joinConfiguration"]["timeouts"] = {"controlPlaneComponentHealthCheckSeconds": 20 * 60}
    filesystem = {
        "device": _ETCD_DEVICE,
        "label": _ETCD_LABEL,
        "filesystem": "ext4",
        "overwrite": False,
        "extraOpts": ["-E", "lazy_itable_init=1,lazy_journal_init=1"],
    }
    return {
        "clusterConfiguration": {
            "apiServer": server,
            "controllerManager": {"extraArgs": api.arguments(manager)},
            "etcd": {"local": {"dataDir": f"{_ETCD_FOLDER}/etcd", "extraArgs": quota}},
        },
        "diskSetup": {"filesystems": [filesystem]},
        "mounts": [[_ETCD_LABEL, _ETCD_FOLDER]],
        "initConfiguration": spec["joinConfiguration"],
        **spec,
    }


def _bootstrap(api: Api, credentials: Json, needs: str, config: Json) -> Json:
    ordering = f"[Unit]\nWants=containerd.service\nAfter=containerd.service oem-cloudinit.service\n{needs}"
    units = [
        {"name": "update-engine.service", "mask": Code("${FLATCAR_DISABLE_AUTO_UPDATE:=true}")},
        {"name": "locksmithd.service", "mask": True},  # it would reboot a node without draining it
        {"name": "kubeadm.service", "dropins": [{"name": "10-azure.conf", "contents": ordering}]},
    ]
    text = Code(yaml_writer.dump(config | {"systemd": {"units": units}}))
    registration = {"name": _NODE_NAME, "kubeletExtraArgs": api.arguments({"cloud-provider": "external"})}
    return {
        "joinConfiguration": {"nodeRegistration": registration},
        "files": [credentials],
        "preKubeadmCommands": _NAME_THE_NODE,
        "format": "ignition",
        "ignition": {"containerLinuxConfig": {"strict": True, "additionalConfig": text}},
    }
