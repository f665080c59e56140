import gzip
import hashlib
import io
import json
import os
import socket
import ssl
import subprocess
import tarfile
import tomllib
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import requests

from tests.conftest import ROOT
from tests.node.rig import files, units, wait_for
from tests.support.server import Handler, Server

CRI, IMAGES, RUNTIME = (
    "io.containerd.grpc.v1.cri",
    "io.containerd.cri.v1.images",
    "io.containerd.cri.v1.runtime",
)
CONFIG, HOSTS = "/etc/containerd/config.toml", "/etc/containerd/certs.d"
GATE = "sysextctl-registries.service"
PAUSE = "registry.example.org/pause:3.10"


def config_of(rig, settings, *arguments):
    rig.project({"containerd": settings})
    return files(rig.ignition(*arguments))[CONFIG].decode()


def as_loaded(tool, path):
    dump = subprocess.check_output([tool("containerd"), "-c", path, "config", "dump"], timeout=30)
    return tomllib.loads(dump.decode())["plugins"][CRI]


@pytest.mark.parametrize(("version", "plugin"), [("1.7.24", CRI), ("2.3.4", RUNTIME)])
def test_selinux_labels_stay_on_with_our_containerd(rig, version, plugin):
    config = tomllib.loads(config_of(rig, {"sandboxImage": PAUSE}, f"containerd@{version}"))
    assert config["plugins"][plugin]["enable_selinux"] is True


def test_any_build_of_containerd_1_finds_the_cni_plugins_where_the_kubelet_puts_them(rig, tool):
    Path("config.toml").write_text(config_of(rig, {"sandboxImage": PAUSE}, "containerd@1.7.24"))
    shipped = ROOT / "recipes/containerd/config"
    for path in ("config.toml", shipped / "v2.toml", shipped / "v2-cgroupfs.toml"):
        assert as_loaded(tool, path)["cni"]["bin_dir"] == "/opt/cni/bin"


def test_the_real_containerd_loads_the_intended_values(rig, tool):
    runtimes = [CRI, "containerd", "runtimes"]
    plugins = [
        {"path": [*runtimes, "kata"], "values": {"runtime_type": "io.containerd.kata.v2"}},
        {"path": [CRI], "values": {"containerd": {"snapshotter": "native"}, "max_concurrent_downloads": 9}},
        {"op": "remove", "path": [CRI, "enable_selinux"]},
        {"op": "remove", "path": ["absent", "key"]},
    ]
    Path("config.toml").write_text(config_of(rig, {"sandboxImage": PAUSE, "plugins": plugins}, "kubernetes"))
    cri = as_loaded(tool, "config.toml")
    assert (cri["sandbox_image"], cri["registry"]["config_path"]) == (PAUSE, HOSTS)
    assert (cri["max_concurrent_downloads"], cri["enable_selinux"]) == (9, False)
    assert cri["containerd"]["snapshotter"] == "native"
    assert cri["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"] is True
    assert cri["containerd"]["runtimes"]["kata"]["runtime_type"] == "io.containerd.kata.v2"


def test_containerd_2_gets_version_3_and_is_told_to_read_it(rig):
    config = tomllib.loads(config_of(rig, {"sandboxImage": PAUSE, "cgroupDriver": "cgroupfs"}))
    assert config["version"] == 3
    assert config["plugins"][IMAGES] == {
        "registry": {"config_path": HOSTS},
        "pinned_images": {"sandbox": PAUSE},
    }
    assert config["plugins"][RUNTIME]["containerd"]["runtimes"]["runc"]["options"] == {"SystemdCgroup": False}
    assert (
        f"CONTAINERD_CONFIG={CONFIG}" in units(rig.ignition())["containerd.service"]["dropins"][0]["contents"]
    )


@pytest.mark.parametrize(
    "kubelet", [{"config": {"cgroupDriver": "cgroupfs"}}, {"flags": {"cgroup-driver": "cgroupfs"}}]
)
def test_the_cgroup_drivers_must_agree(rig, kubelet):
    cgroupfs = {"cgroupDriver": "cgroupfs"}
    rig.project({"kubelet": kubelet, "containerd": {"sandboxImage": PAUSE}})
    assert "driver is cgroupfs, but containerd's is systemd" in rig.refusal()
    for half in ({"kubelet": kubelet}, {"containerd": cgroupfs}):
        rig.project(half)
        assert "set `cgroupDriver: cgroupfs`" in rig.render("ignition").stderr
    rig.project({"kubelet": kubelet, "containerd": cgroupfs})
    assert "cgroup" not in rig.render("ignition").stderr


@pytest.mark.parametrize(
    ("extension", "path", "version"),
    [
        ("containerd@1.7.24", ["io.containerd.gc.v1.scheduler"], 2),
        ("kubernetes", ["io.containerd.gc.v1.scheduler"], 2),
        ("kubernetes", [RUNTIME], 3),
        ("containerd", [CRI, "containerd"], 2),
        ("containerd", [CRI, "x509_key_pair_streaming"], 3),
    ],
)
def test_the_config_version(rig, extension, path, version):
    assert tomllib.loads(config_of(rig, {"plugins": [{"path": path}]}, extension))["version"] == version


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("registries: [{upstream: 'https://docker.io'}]", "no scheme or path"),
        ("registries: [{upstream: '../x'}]", "not a registry's name"),
        ("registries: [{upstream: 'a:65536'}]", "not a registry's name"),
        ("registries: [{upstream: a}, {upstream: A}]", "upstream a is also at sysext.yaml:6"),
        ("registries: [{upstream: a, server: 'ftp://a'}]", "not an http or https URL"),
        ("registries: [{upstream: a, hosts: [{url: 'http://b'}, {url: 'http://b'}]}]", "list it once"),
        ("registries: [{upstream: a, hosts: [{url: 'http://b', capabilities: [pul]}]}]", "mean 'pull'"),
        ("plugins: [{path: []}]", "is empty"),
        ("plugins: [{op: remove, path: [a], values: {}}]", "takes no values"),
        ("plugins: [{path: [a], values: {b: [null]}}]", "TOML has no null"),
        ("plugins: [{path: [a], values: {b: 1}}, {path: [a, b]}]", "'b' is a value"),
        (f"plugins: [{{path: [{RUNTIME}]}}]", "containerd 1.7.24 has no plugin"),
        (f"plugins: [{{path: [{RUNTIME}]}}, {{path: [{CRI}, cni]}}]", "is of version 2"),
        (f"plugins: [{{path: [{CRI}, registry, mirrors, a]}}]", "under `registries:`"),
    ],
)
def test_refusals(rig, settings, words):
    rig.project(f"containerd:\n  {settings}")
    error = rig.refusal("containerd@1.7.24")
    assert error.startswith("error: sysext.yaml:6: ") and words in error


def test_settings_from_an_operating_system_config(rig):
    block = {"sandboxImage": PAUSE, "registries": [{"upstream": "docker.io", "server": "https://a.example"}]}
    cri = {"name": "containerd", "cgroupDriver": "cgroupfs", "containerd": block}
    document = {"kind": "OperatingSystemConfig", "spec": {"type": "flatcar", "criConfig": cri}}
    Path("osc.yaml").write_text(f"kind: Secret\n---\n{json.dumps(document)}")
    rig.project({"containerd": block | {"cgroupDriver": "cgroupfs"}})
    expected = rig.ignition()
    rig.project({"containerd": "osc.yaml"})
    assert rig.ignition() == expected
    Path("osc.yaml").write_text(json.dumps(document).replace("criConfig", "cri"))
    assert "spec.criConfig.containerd" in rig.refusal()


def mirror(upstream, url="https://mirror.example.org", **more):
    return {"upstream": upstream, "hosts": [{"url": url}], **more}


def test_a_gated_registry_appears_once_its_mirror_answers_and_holds_nothing_up(rig, machine, server):
    server.add("/away", lambda handler: handler.connection.shutdown(socket.SHUT_RDWR))
    gated = [mirror(name, f"{server.url}/{name}", readinessProbe=True) for name in ("away", "here")]
    rig.project({"containerd": {"registries": [*gated, mirror("plain")]}})
    config = rig.ignition()
    assert [path for path in files(config) if path.startswith(HOSTS)] == [f"{HOSTS}/plain/hosts.toml"]
    assert not any(word in units(config)[GATE]["contents"] for word in ("Before=", "oneshot", "RequiredBy="))
    machine.provision(config)
    gate = machine.start_unit(GATE)
    wait_for(lambda: (machine / f"{HOSTS}/here/hosts.toml").exists() and len(machine.calls()) > 1)
    assert not (machine / f"{HOSTS}/away/hosts.toml").exists()
    del server.files["/away"]  # a 404 is an answer
    machine.finish(gate)
    assert list(tomllib.loads((machine / f"{HOSTS}/away/hosts.toml").read_text())["host"]) == [
        f"{server.url}/away"
    ]
    asked = len(server.requests)
    machine.finish(machine.start_unit(GATE))
    assert len(server.requests) == asked


def test_a_changed_list_removes_ours_and_leaves_the_rest(rig, machine):
    def apply(*registries, status=0):
        rig.project({"containerd": {"registries": registries}})
        return machine.finish(machine.start(rig.run("render", "registries").stdout), status)

    def present():
        return sorted(str(path.relative_to(machine / HOSTS)) for path in (machine / HOSTS).glob("*/*"))

    rig.project({"containerd": {"registries": [mirror("old"), mirror("with-ca"), mirror("kept")]}})
    machine.provision(rig.ignition())
    machine.write(f"{HOSTS}/foreign/hosts.toml", b"theirs")
    machine.write(f"{HOSTS}/with-ca/ca.pem", b"theirs")
    before = present()
    assert "Nothing was changed" in apply(mirror("foreign"), status=1)
    assert present() == before

    apply(mirror("kept", "https://new.example.org"), mirror("gated:5000", readinessProbe=True))
    assert present() == ["foreign/hosts.toml", "kept/hosts.toml", "with-ca/ca.pem"]
    assert not (machine / f"{HOSTS}/old").exists()
    assert "new.example.org" in (machine / f"{HOSTS}/kept/hosts.toml").read_text()
    assert machine.calls()[-1] == f"enable --now {GATE}"

    apply()
    assert present() == ["foreign/hosts.toml", "with-ca/ca.pem"]
    assert f"disable --now {GATE}" in machine.calls()
    assert not list((machine / "/etc/sysextctl").iterdir())


@contextmanager
def daemon(*command, **options):
    with open(f"{Path(command[0]).name}.log", "w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
    try:
        yield
    finally:
        process.kill()
        process.wait(30)


@contextmanager
def containerd(tool):
    """Gives the ctr command for a containerd of its own."""
    with TemporaryDirectory() as short:
        owner = f"uid = {os.getuid()}\ngid = {os.getgid()}\n"
        Path("daemon.toml").write_text(
            f'version = 2\nroot = "{short}/root"\nstate = "{short}/state"\n'
            f'disabled_plugins = ["{CRI}", "io.containerd.internal.v1.opt"]\n'
            f'[grpc]\naddress = "{short}/s"\n{owner}[ttrpc]\naddress = "{short}/t"\n{owner}'
        )
        with daemon(tool("containerd"), "-c", "daemon.toml"):
            wait_for(lambda: "successfully booted" in Path("containerd.log").read_text())
            yield [tool("ctr"), "--address", f"{short}/s"]


def push_image(url):
    """A one-layer image named app:1. Returns its manifest's digest."""

    def blob(kind, data):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        upload = requests.post(f"{url}/v2/app/blobs/uploads/", timeout=30).headers["Location"]
        requests.put(f"{upload}&digest={digest}", data, timeout=30).raise_for_status()
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(data)}

    layer = io.BytesIO()
    tarfile.open(fileobj=layer, mode="w").close()
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]}
    manifest = {
        "schemaVersion": 2,
        "config": blob("config.v1+json", json.dumps({"os": "linux", "rootfs": rootfs}).encode()),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(layer.getvalue()))],
    }
    headers = {"Content-Type": "application/vnd.oci.image.manifest.v1+json"}
    done = requests.put(f"{url}/v2/app/manifests/1", json.dumps(manifest), headers=headers, timeout=30)
    return done.headers["Docker-Content-Digest"]


def test_the_real_containerd_pulls_through_our_hosts_toml(rig, machine, server, tool):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
    storage = {"filesystem": {"rootdirectory": str(Path("registry").resolve())}}
    Path("registry.yml").write_text(
        json.dumps({"version": "0.1", "storage": storage, "http": {"addr": address}})
    )
    hosts = [{"url": f"{server.url}/first"}, {"url": f"http://{address}/v2", "overridePath": True}]
    upstream = server.url.removeprefix("http://")  # which has no image
    registries = [{"upstream": upstream, "server": server.url, "hosts": hosts}]
    registries.append({"upstream": "bare.invalid", "server": f"http://{address}"})
    rig.project({"containerd": {"registries": registries}})
    machine.provision(rig.ignition("kubernetes"))

    with daemon(tool("docker-registry"), "serve", "registry.yml"), containerd(tool) as ctr:
        wait_for(lambda: "listening on" in Path("docker-registry.log").read_text())
        digest = push_image(f"http://{address}")
        for name in (upstream, "bare.invalid"):
            fetch = [*ctr, "content", "fetch", "--hosts-dir", machine / HOSTS, f"{name}/app:1"]
            subprocess.run(fetch, check=True, capture_output=True, timeout=30)
        listed = subprocess.check_output([*ctr, "images", "list"], text=True, timeout=30)
    assert listed.count(digest) == 2
    assert server.requests[0][0] == f"/first/v2/app/manifests/{digest}"  # so it was tried first
    assert all(path.startswith("/first/") for path, _ in server.requests)


def test_the_real_containerd_sends_headers_and_a_client_certificate(rig, machine, server, tool):
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout a.key -out a.crt"
    subprocess.run([tool("openssl"), *request.split()], check=True, capture_output=True, timeout=30)
    Path("both.pem").write_text(Path("a.crt").read_text() + Path("a.key").read_text())
    crt, key, both = (str(Path(name).resolve()) for name in ("a.crt", "a.key", "both.pem"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(both)
    tls.load_verify_locations(crt)
    tls.verify_mode = ssl.CERT_REQUIRED
    header = {"Authorization": 'Basic "x"', "x-many": ["1", "2"]}
    settings = {
        "pair": {"client": [[crt, key]], "skipVerify": True, "header": header, "dialTimeout": "1m30s"},
        "single": {"client": [both], "skipVerify": True},
        "no-client": {"skipVerify": True},
        "verifying": {"client": [both]},
    }
    upstream = server.url.removeprefix("http://")
    with Server(tls=tls) as mirror, containerd(tool) as ctr:
        mirror.RequestHandlerClass = type("Heads", (Handler,), {"do_HEAD": Handler.do_GET})
        hosts = [{"url": f"{mirror.url}/{name}"} | keys for name, keys in settings.items()]
        rig.project(
            {"containerd": {"registries": [{"upstream": upstream, "server": server.url, "hosts": hosts}]}}
        )
        machine.provision(rig.ignition("kubernetes"))
        fetch = [*ctr, "content", "fetch", "--hosts-dir", machine / HOSTS, f"{upstream}/app:1"]
        subprocess.run(fetch, capture_output=True, timeout=30)
    seen = {path.split("/")[1]: headers for path, headers in mirror.requests}
    assert list(seen) == ["pair", "single"]
    assert (seen["pair"]["Authorization"], seen["pair"].get_all("X-Many")) == ('Basic "x"', ["1", "2"])
    assert "Authorization" not in seen["single"]
    written = tomllib.loads((machine / f"{HOSTS}/{upstream}/hosts.toml").read_text())
    assert written["host"][hosts[0]["url"]]["dial_timeout"] == "1m30s"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"dialTimeout": 2}, "write it like 2s"),
        ({"header": {"a:": "b"}}, "not a header's name"),
        ({"header": {"a": ["b\nc"]}}, "line break"),
        ({"client": [["a.crt"]]}, "not a pair"),
        ({"client": ["a.crt", "a.key"]}, "write [[CERTIFICATE, KEY]]"),
    ],
)
def test_host_settings_that_containerd_would_not_take(rig, keys, words):
    hosts = [{"url": "https://mirror.example.org"} | keys]
    rig.project({"containerd": {"registries": [{"upstream": "docker.io", "hosts": hosts}]}})
    assert words in rig.refusal()


def test_the_probe_cannot_wait_for_a_host_that_wants_a_client_certificate(rig):
    hosts = [{"url": "https://mirror.example.org", "client": ["both.pem"]}]
    registry = {"upstream": "docker.io", "hosts": hosts, "readinessProbe": True}
    rig.project({"containerd": {"registries": [registry]}})
    assert "remove `readinessProbe`" in rig.refusal()
