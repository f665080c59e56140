"""The recipes that take over from the sysext bakery's, on one node.

Programs are the real ones where a package registry has them, and else scripts that record their arguments.
No config leads a program off the node.
"""

import json

import real_programs
from rig import butane

from sysextctl.base.arch import Arch
from sysextctl.release.probes import Probe
from sysextctl.vm.probes import command
from tests.support.bakery_upstreams import NEWEST, serve_releases, trust_the_mirrors_key
from tests.support.server import Server
from tests.support.upstreams import VERSIONS, marked_elf, serve_upstreams

# The probes that ask a program which no registry has.
NOT_REAL = {("nvidia-runtime", "library"), ("wasmcloud", "host-version")}
# The real programs that `serve_upstreams` packs.
AGENTS = ("crictl", "tailscale", "tailscaled")
# Flatcar has libstdc++, and upstream's WasmEdge holds the others within itself.
LIBRARIES = "libstdc++6 libllvm19 libfmt10 libspdlog1.15 libedit2 libz3-4 libxml2 libffi8 libbsd0 libmd0"
OFFLINE = {
    "/etc/default/ollama": "OLLAMA_NO_CLOUD=1\n",
    "/etc/default/tailscaled": "FLAGS=--no-logs-no-support\nTS_NO_LOGS_NO_SUPPORT=true\n",
}
CONFIGS = {
    "/etc/consul.d/consul.hcl": """
data_dir = "/var/lib/consul"
bind_addr = "127.0.0.1"
server = true
bootstrap = true
disable_update_check = true
""",
    # A server alone, since a client would look for a cloud's metadata service.
    "/etc/nomad.d/nomad.hcl": """
data_dir = "/var/lib/nomad"
bind_addr = "127.0.0.1"
disable_update_check = true
advertise {
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}
server {
  enabled = true
  bootstrap_expect = 1
}
""",
    "/etc/vault.d/vault.hcl": """
storage "file" { path = "/var/lib/vault/data" }
listener "tcp" {
  address = "127.0.0.1:8200"
  tls_disable = true
}
""",
    "/etc/nebula/config.yaml": """
pki: {ca: /etc/nebula/ca.crt, cert: /etc/nebula/node.crt, key: /etc/nebula/node.key}
listen: {host: 127.0.0.1, port: 0}
tun: {dev: nebula1}
""",
}
CERTIFY = "cd /etc/nebula && nebula-cert ca -name test && nebula-cert sign -name node -ip 192.0.2.9/24"
# Each command's output, once the configs are there.
ANSWERS = {
    "curl -fsS -X PUT -d kept http://127.0.0.1:8500/v1/kv/key": "true",
    "curl -fsS http://127.0.0.1:4646/v1/status/leader": "127.0.0.1:4647",
    "VAULT_ADDR=http://127.0.0.1:8200 vault operator init": "Initial Root Token",
    "systemctl is-active nebula && ip address show nebula1": "192.0.2.9",
    "curl -fsS http://127.0.0.1:8222/jsz": "/var/lib/nats/",
    "stat -c '%a %G' /etc/opk/providers /var/log/opkssh.log | xargs": "640 opksshuser 660 opksshuser",
    "readlink -e /opt/kata/bin/kata-runtime": "/usr/lib/kata/bin/kata-runtime",
    "stat -c %F /etc/falco/falco.yaml /etc/falco/falco_rules.local.yaml | xargs": "link regular file",
    "stat -c %U /var/lib/ollama/models": "ollama",
    "tar -C /usr -c bin/busybox | docker import - box": "sha256:",
    "crictl --runtime-endpoint=unix:///run/containerd/containerd.sock version": "containerd",
    "ip link show tailscale0": "tailscale0",
    "docker run --pull=never --rm --init box /bin/busybox echo ran": "ran",
}
RECORDED = ("cilium", "coder", "crio", "dataplaneapi", "falco", "kata-containers", "rke2")
RECORDER = """#!/bin/sh
echo "$(id -un) ${0##*/} $*" | systemd-cat --identifier=recorder
[ "$1" = install ] && exit
[ -z "$NOTIFY_SOCKET" ] || exec systemd-notify --ready --exec ';' sleep infinity
exec sleep infinity
"""
CONFIGURE = """
echo 'CILIUM_INSTALL_ARGS="--set a=b"' > /etc/default/new && mv /etc/default/new /etc/default/cilium
touch /etc/coder.d/coder{,-workspace-proxy}.env /etc/dataplaneapi/dataplaneapi.yml /etc/default/rke2-agent
"""
WAITING = ("cilium", "coder", "consul", "dataplaneapi", "nebula", "nomad", "rke2-agent", "vault")
STARTED = [
    "coder coder server",
    "coder coder workspace-proxy server",
    "root cilium install --set a=b",
    "root crio",
    "root dataplaneapi -f /etc/dataplaneapi/dataplaneapi.yml",
    "root falco --option engine.kind=modern_ebpf",
    "root rke2 agent",
    "root wasmcloud",
]


def serve(server, versions, parts, real):
    """Serve each recipe in its upstream's layout, and return the options that lead there."""

    def program(name, arch):
        return real[name].read_bytes() if name in AGENTS and arch == Arch.X86_64 else marked_elf(name, arch)

    others = {name: version for name, version in versions.items() if name not in NEWEST}
    mirrors = serve_upstreams(server, program, VERSIONS | others, "tar")  # real programs would take minutes
    mirrors += serve_releases(
        server, {name: versions[name] for name in versions if name in NEWEST}, parts, real=real
    )
    return list(dict.fromkeys(mirrors))


def build(workshop, monkeypatch):
    """Return the names of the recipes that have real programs."""
    versions, real = real_programs.gather()
    parts = {"nats": versions.pop("nats")}
    versions["wasmcloud"] = "1.9.0"
    served = versions | {name: NEWEST[name] for name in RECORDED}
    workshop.write("recorder", RECORDER)
    real |= dict.fromkeys([*RECORDED, "wasmcloud"], workshop.folder / "recorder")

    sources = {
        f"library{number}": {"path": str(path.resolve()), "install": [{"to": f"/usr/lib64/{path.name}"}]}
        for number, path in enumerate(real_programs.libraries(*LIBRARIES.split()))
    }
    workshop.recipe("libraries", {}, sources=sources)
    workshop.recipe("haproxy", {"/usr/share/haproxy/note": "dataplaneapi requires this extension"})
    workshop.write("own.yaml", butane(OFFLINE))
    trust_the_mirrors_key(workshop.folder)
    wanted = served | {"libraries": "1.0.0", "haproxy": "1.0.0"}
    wanted["wasmcloud"] = {"version": versions["wasmcloud"], "sources": parts}
    workshop.project(wanted, node={"snippets": {"all": ["own.yaml"]}})
    with Server() as server, monkeypatch.context() as patched:
        patched.setenv("https_proxy", server.url)  # a download that no mirror covers ends here, and fails
        mirrors = serve(server, served, parts, real)
        workshop.cli("lock", "--trust-on-first-use", "--cache", workshop.folder / "cache", *mirrors)
        workshop.build(*mirrors)
    return list(versions)


def failures(node, answers):
    """Try all, so that one boot shows every fault."""
    failed = []
    for asked, expected in answers:
        try:
            assert expected in (said := node.wait_for(asked, 45)), f"{asked}\n{said}"
        except AssertionError as error:
            failed.append(str(error))
    return failed


def test_real_programs_pass_their_probes_and_every_unit_starts(boot, workshop, monkeypatch):
    probes = []
    for name in build(workshop, monkeypatch):
        (image,) = json.loads((workshop.out / name / "index.json").read_text())["images"]
        probes += [Probe(**probe) for probe in image["probes"] if (name, probe["name"]) not in NOT_REAL]
    with boot(workshop.render(), workshop.out, memory=4096) as node:
        node.sh("ldconfig -X /usr/lib64")  # which Flatcar's loader searches by itself, and Debian's does not
        failed = failures(node, [(command(probe), probe.expect or "") for probe in probes])
        assert set(node.run(["systemctl", "is-active", *WAITING]).output.split()) == {"inactive"}

        node.sh(CERTIFY)
        node.sh(CONFIGURE)
        for path, text in CONFIGS.items():
            node.write(f"{path}.new", text)
            node.sh(["mv", f"{path}.new", path])
        failed += failures(node, ANSWERS.items())
        assert not failed, "\n\n".join(failed)
        node.sh("systemctl restart cilium")  # which must not install it again
        started = node.sh("journalctl --identifier=recorder --output=cat")
        assert sorted(line.strip() for line in started.splitlines()) == STARTED
        node.assert_no_unit_failed()

        node.reboot()
        for unit in (*WAITING, "crio", "falco-modern-bpf", "nats", "ollama", "tailscaled", "wasmcloud"):
            node.wait_for(["systemctl", "is-active", unit])
        assert "cilium" not in node.sh("journalctl --boot --identifier=recorder --output=cat")
        node.wait_for("curl -fsS http://127.0.0.1:8500/v1/kv/key?raw | grep kept")
        node.assert_no_unit_failed()
