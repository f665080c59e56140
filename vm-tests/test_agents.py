"""One boot: Debian's real qemu-guest-agent on bundled libraries, and the units of the bundled agents.

Scripts that record their arguments stand in for those agents' programs.
"""

import json

from examples import guest_agent
from sysextctl.base.arch import Arch
from tests.support.server import Server
from tests.support.upstreams import VERSIONS, serve_upstreams

AGENTS = ("crictl", "gardener-node-agent", "k3s", "node-problem-detector", "tailscale")
WAITING = "gardener-node-agent k3s k3s-agent node-problem-detector qemu-guest-agent tailscale-up"
RECORDER = b"""#!/bin/sh
echo "${0##*/} $*" >> /run/started
case "$1" in up | --cleanup) exit ;; esac
[ -z "$NOTIFY_SOCKET" ] || exec systemd-notify --ready --exec ';' sleep infinity
exec sleep infinity
"""
CONFIGURE = """
mkdir -p /etc/default /etc/gardener-node-agent /etc/kubernetes /etc/tailscale
echo FLAGS=--v=2 > /etc/default/node-problem-detector
echo UP_FLAGS=--ssh > /etc/default/tailscaled
echo 'FLAGS="--node-label a=b"' > /tmp/k3s-agent && mv /tmp/k3s-agent /etc/default/
echo 'FLAGS="--method=unix-listen --path=/run/qga.sock"' > /etc/default/qemu-guest-agent
touch /etc/gardener-node-agent/config.yaml /etc/kubernetes/kubelet.conf /etc/tailscale/auth-key
systemctl start qemu-guest-agent
"""
ASK = """(echo '{"execute": "guest-info"}'; sleep 1) | socat - UNIX-CONNECT:/run/qga.sock | grep return"""


def states(node, kind):
    units = [f"{name}.{kind}" for name in WAITING.split()]
    return dict(
        zip(WAITING.split(), node.run(["systemctl", "is-active", *units]).output.split(), strict=True)
    )


def test_agents_wait_for_their_config_and_a_bundled_one_answers(boot, workshop):
    wanted = {name: VERSIONS[name] for name in AGENTS}
    wanted[guest_agent.NAME] = guest_agent.prepare(workshop.folder, [Arch.X86_64])
    workshop.project(wanted)
    with Server() as server:
        workshop.build(*serve_upstreams(server, lambda name, arch: RECORDER))

    with boot(workshop.render(), workshop.out) as node:
        assert node.merged() >= set(wanted)
        assert set(states(node, "path").values()) == {"active"}
        assert set(states(node, "service").values()) == {"inactive"}
        assert node.wait_for("cat /run/started", 20) == (
            "tailscaled --port=41641 --state=/var/lib/tailscale/tailscaled.state"
            " --socket=/run/tailscale/tailscaled.sock"
        )

        node.sh(CONFIGURE)
        node.wait_for("test $(wc -l < /run/started) -ge 5 && systemctl is-active k3s-agent tailscale-up", 40)
        monitors = ",".join(
            f"/usr/share/node-problem-detector/{m}-monitor.json" for m in ("kernel", "readonly", "systemd")
        )
        assert sorted(node.sh("cat /run/started").splitlines()[1:]) == [
            "gardener-node-agent --config-dir=/var/lib/gardener-node-agent",
            "k3s agent --node-label a=b",
            "node-problem-detector --apiserver-override=?inClusterConfig=false"
            f"&auth=/run/node-problem-detector/kubeconfig --config.system-log-monitor={monitors} --v=2",
            "tailscale up --auth-key=file:/etc/tailscale/auth-key --timeout=60s --ssh",
        ]
        node.sh(
            f"test -f /var/lib/gardener-node-agent/config-v{VERSIONS['gardener-node-agent']}.yaml"
            " && test /run/node-problem-detector/kubeconfig -ef /etc/kubernetes/kubelet.conf"
        )

        assert json.loads(node.wait_for(ASK, 20))["return"]["version"] == wanted[guest_agent.NAME]["version"]
        maps = node.sh("cat /proc/$(systemctl show -P MainPID qemu-guest-agent)/maps")
        for library in ("libglib-2.0.so.0", "libpcre2-8.so.0", "libnuma.so.1", "liburing.so.2"):
            assert f"/usr/lib/bundled/qemu-guest-agent/{library}" in maps
        assert "/usr/lib/bundled/qemu-guest-agent/libudev" not in maps and "libudev" in maps
        assert "bundled" not in node.sh("ldd /usr/bin/grep")  # which needs the host's own libpcre2
        assert [name for name, state in states(node, "service").items() if state != "active"] == ["k3s"]
