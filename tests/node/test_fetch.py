"""The first-boot script, against a real server."""

import datetime
import ipaddress
import json
import ssl
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pysequoia import Tsk

from sysextctl import NodeOptions, Settings
from sysextctl.node.assemble import assemble
from sysextctl.node.writers.ignition import write_ignition
from sysextctl.workspace.nodes import load_plan
from tests.node.rig import files, wait_for
from tests.node.updating import Node
from tests.support.server import Server

FETCH = "sysextctl-fetch.service"
IMAGE = "kubernetes-v1.36.4-r10-x86-64.raw"


@pytest.fixture
def served(rig, server, machine):
    server.folder = Path("dist").resolve()
    rig.project({"updates": "patch"}, url=server.url)
    machine.provision(rig.ignition("--pin", "signature", "--version", "kubernetes=${V}"))
    return machine


@pytest.mark.parametrize(
    ("uname", "variable", "image"),
    [("x86_64", "v1.36.4", IMAGE), ("aarch64", "1.35.8", "kubernetes-v1.35.8-arm64.raw")],
)
def test_it_fetches_the_newest_revision_for_its_own_architecture(served, uname, variable, image):
    served.finish(served.start_unit(FETCH, variable, machine=uname))
    assert served.active("kubernetes") == image
    assert served.calls()[:3] == [
        "reload-or-restart systemd-sysext",
        "daemon-reload",
        "start --no-block kubelet.service containerd.service",
    ]
    transfer = (served / "/etc/sysupdate.kubernetes.d/kubernetes.conf").read_text()
    assert f"MatchPattern={image[:17]}@v-%a.raw" in transfer


def test_a_later_boot_needs_no_server_and_keeps_an_update(served, server):
    served.finish(served.start_unit(FETCH, "v1.36.4"))
    (served / "/etc/extensions/kubernetes.raw").write_text("updated")
    before = len(server.requests), served.calls()
    served.finish(served.start_unit(FETCH, "v1.36.4"))
    assert (len(server.requests), served.calls()) == before
    assert served.active("kubernetes") == "updated"


def test_an_images_setup_unit_runs_before_any_unit_is_started(served):
    served.write("/usr/lib/systemd/system/sysext-containerd-setup.service", b"")
    served.finish(served.start_unit(FETCH, "v1.36.4"))
    assert served.calls()[1:4] == [
        "daemon-reload",
        "restart sysext-containerd-setup.service",
        "start --no-block kubelet.service containerd.service",
    ]


def test_a_plus_in_a_version_is_sent_encoded(rig, server, machine):
    server.folder = Path("dist").resolve()
    rig.release("k3s", ["1.32.2+k3s1"])
    rig.project(extensions="{k3s: 1.32.2+k3s1}", url=server.url)
    machine.provision(rig.ignition("--pin", "signature"))
    sent = []
    server.faults["/k3s/k3s-1.32.2+k3s1-x86-64.raw"] = [lambda got: (sent.append(got.path), got.reply(503))]
    machine.finish(machine.start_unit(FETCH))
    assert machine.active("k3s") == "k3s-1.32.2+k3s1-x86-64.raw"
    assert sent == ["/k3s/k3s-1.32.2%2Bk3s1-x86-64.raw"]


def test_it_waits_for_the_server(served, server):
    server.faults[f"/kubernetes/{IMAGE}"] = [lambda handler: handler.reply(503)] * 4
    served.finish(served.start_unit(FETCH, "v1.36.4"))
    assert served.calls().count("sleep") == 4
    assert served.active("kubernetes") == IMAGE


@pytest.mark.parametrize("fault", ["image", "manifest", "key", "1.36.5", "1.36.40-rc.1", "1.36", ""])
def test_it_fails_closed(served, fault):
    manifest = Path("dist/kubernetes/SHA256SUMS")
    if fault == "image":
        Path("dist/kubernetes", IMAGE).write_text("changed")
    elif fault == "manifest":
        manifest.write_text(manifest.read_text() + f"{'0' * 64}  other\n")
    elif fault == "key":
        served.write("/etc/systemd/import-pubring.gpg", bytes(Tsk.generate("other").extract_certificate()))
    output = served.finish(served.start_unit(FETCH, "1.36.4" if fault.isalpha() else fault), status=1)
    assert "refusing kubernetes" in output
    assert served.active("kubernetes") is None
    assert not list((served / "/opt/extensions/kubernetes").iterdir())
    assert set(served.calls()) == {"sleep"}


def test_an_image_that_systemd_skips_is_a_failure_at_every_boot(served):
    served.write("/incompatible", b"")
    for _ in range(2):
        assert "not merged" in served.finish(served.start_unit(FETCH, "1.36.4"), status=1)


def test_files_and_units_alone_can_check_a_hash(rig, server, machine):
    server.folder = Path("dist").resolve()
    rig.release("k3s", ["1.36.4+k3s1"], version_prefix="v")
    rig.project(url=server.url, extensions="{k3s: , containerd: }")
    config = assemble(load_plan(NodeOptions(), Settings()), units_only=True)
    assert not config.storage.links
    machine.provision(json.loads(write_ignition(config)))
    machine.finish(machine.start_unit(FETCH))
    assert machine.active("k3s") == "k3s-v1.36.4+k3s1-x86-64.raw"
    assert str((machine / "/etc/extensions/containerd-flatcar.raw").readlink()) == "/dev/null"
    (machine / "/etc/extensions/k3s.raw").unlink()
    Path("dist/k3s/k3s-v1.36.4+k3s1-x86-64.raw").write_text("changed")
    assert "wrong hash" in machine.finish(machine.start_unit(FETCH), status=1)


def private_ca():
    """Write ca.pem, and return its certificate and a server's settings with it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    certificate = builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    Path("ca.pem").write_bytes(secret + certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ca.pem")
    return certificate, tls


@pytest.mark.slow
def test_updates_trust_the_private_ca(rig, machine, store):
    with Server(Path("dist").resolve(), tls=private_ca()[1]) as server:
        node = Node(rig, machine, server, "{agent: 1.0.0}", caFile="ca.pem")
        store.add("1.0.1")
        node.run("update")
    assert node.linked() == "1.0.1"


def test_a_private_ca(rig, machine):
    certificate, tls = private_ca()
    with Server(Path("dist").resolve(), tls=tls) as server:
        rig.project(url=server.url, extensions="{containerd: }")
        machine.provision(rig.ignition("--pin", "signature"))
        waiting = machine.start_unit(FETCH)
        wait_for(machine.calls)
        waiting.terminate()
        assert machine.active("containerd") is None

        rig.project({"caFile": "ca.pem"}, url=server.url, extensions="{containerd: }")
        config = rig.ignition("--pin", "signature", "--from", server.url)
        assert files(config)["/etc/sysextctl/ca.pem"] == certificate
        assert len(config["ignition"]["security"]["tls"]["certificateAuthorities"]) == 1
        del config["storage"]["links"]
        machine.provision(config)
        machine.finish(machine.start_unit(FETCH))
    assert machine.active("containerd") == "containerd-2.3.4-x86-64.raw"
