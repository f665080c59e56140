"""From our images and our rendered config to a Ready node that runs a pod."""

import json

import yaml
from containers import PAUSE_IMAGE, import_command, web_pod, write_busybox_image, write_image

from examples.demo.mirror import KUBERNETES_VERSION
from scripts.packages import conda_package, debian_package
from sysextctl.vm.server import GUEST_URL

COMPONENTS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf"
# Emulation is slow enough to lose elections and to miss the usual deadlines.
ALONE = {"extraArgs": [{"name": "leader-elect", "value": "false"}]}
KUBEADM = [
    {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": "10.0.2.15"},
        "nodeRegistration": {
            "name": "node",
            "taints": [],
            "imagePullPolicy": "Never",
            "kubeletExtraArgs": [{"name": "node-ip", "value": "10.0.2.15"}],
        },
        "skipPhases": ["addon/coredns", "addon/kube-proxy"],  # no package has their images
        "timeouts": {"controlPlaneComponentHealthCheck": "10m", "kubernetesAPICall": "5m"},
    },
    {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": f"v{KUBERNETES_VERSION}",
        "imageRepository": "localhost",
        "etcd": {"local": {"imageTag": f"v{KUBERNETES_VERSION}"}},
        "controllerManager": ALONE,
        "scheduler": ALONE,
    },
]
BRIDGE = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {"type": "bridge", "isGateway": True, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}
    ],
}


def write_control_plane_image(archive):
    programs = conda_package(f"kubernetes-server={KUBERNETES_VERSION}") / "bin"
    libc = debian_package("libc6", "trixie", "amd64").root / "usr/lib/x86_64-linux-gnu"
    files = {
        **{f"/bin/{name}": programs / name for name in COMPONENTS},
        "/bin/etcd": debian_package("etcd-server", "trixie", "amd64").root / "usr/bin/etcd",
        "/lib64/ld-linux-x86-64.so.2": libc / "ld-linux-x86-64.so.2",
        **{
            f"/lib/{name}": libc / name
            for name in ("libc.so.6", "libpthread.so.0", "libresolv.so.2", "libdl.so.2")
        },
    }
    write_image(archive, [f"localhost/{name}:v{KUBERNETES_VERSION}" for name in (*COMPONENTS, "etcd")], files)


def test_kubeadm_init_gives_a_ready_node_that_runs_a_pod(boot, workshop):
    workshop.build_demo(node={"containerd": {"sandboxImage": PAUSE_IMAGE}})
    write_busybox_image(workshop.out / "busybox.tar")
    write_control_plane_image(workshop.out / "control-plane.tar")
    with boot(workshop.render("--role", "controller"), workshop.out, memory=4096) as node:
        node.wait_for("systemctl is-active containerd")
        for archive in ("busybox.tar", "control-plane.tar"):
            node.sh(import_command(f"{GUEST_URL}/{archive}"), timeout=600)
        node.write("/etc/cni/net.d/10-pods.conflist", json.dumps(BRIDGE))
        node.write("/root/kubeadm.yaml", yaml.safe_dump_all(KUBEADM))
        # The fenced-in guest is offered no route, and the API server looks for one.
        node.sh("ip route replace default via 10.0.2.2")

        node.sh("kubeadm init --config /root/kubeadm.yaml", timeout=1200)

        node.wait_for(f"{KUBECTL} wait --for=condition=Ready node/node --timeout=60s", timeout=300)
        facts = json.loads(node.sh(f"{KUBECTL} get node node -o json"))["status"]["nodeInfo"]
        assert facts["kubeletVersion"].startswith(f"v{KUBERNETES_VERSION}")
        assert "containerd-flatcar" not in node.merged()

        node.write("/root/pod.json", json.dumps(web_pod("web", 8080)))
        node.wait_for(f"{KUBECTL} create -f /root/pod.json", timeout=300)  # until its service account exists
        node.wait_for(f"{KUBECTL} wait --for=condition=Ready pod/web --timeout=60s", timeout=300)
        address = node.sh(f"{KUBECTL} get pod web -o jsonpath={{.status.podIP}}")
        assert address.startswith("10.244.0.")
        assert node.wait_for(f"curl -fsS http://{address}:8080/v2/") == "hello"
