import hashlib

from tests.provision.rig import URL, files, links


def test_hash_pin_uses_the_bakerys_paths_and_the_newest_revision(rig):
    config = rig.ignition("--arch", "aarch64")
    name = "kubernetes-v1.36.4-r10-arm64.raw"
    assert files(config)[f"/opt/extensions/kubernetes/{name}"] == f"{URL}/kubernetes/{name}"
    digest = hashlib.sha512(name.encode()).hexdigest()
    assert config["storage"]["files"][0]["contents"]["verification"] == {"hash": f"sha512-{digest}"}
    assert links(config) == {
        "/etc/extensions/kubernetes.raw": f"/opt/extensions/kubernetes/{name}",
        "/etc/extensions/containerd.raw": "/opt/extensions/containerd/containerd-2.3.4-arm64.raw",
        "/etc/extensions/containerd-flatcar.raw": "/dev/null",
        "/etc/extensions/docker-flatcar.raw": "/dev/null",
    }
