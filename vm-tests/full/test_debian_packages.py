"""The bundled recipes of Debian's real packages work on a node, all together, and again after a reboot."""

import json

from rig import butane

from sysextctl.builder.recipe.catalog import Catalog
from tests.support.debian_mirror import DebianMirror

NAMES = [name for name in Catalog([]).names() if Catalog([]).load(name).versioned_by]
HAPROXY = """\
global
  user haproxy
  group haproxy
  chroot /var/lib/haproxy
  stats socket /run/haproxy/admin.sock
defaults
  mode http
  timeout connect 30s
  timeout client 30s
  timeout server 30s
listen front
  bind 127.0.0.1:8080
  http-response set-header Via haproxy
  server back 127.0.0.1:8081
frontend back
  bind 127.0.0.1:8081
  http-request return status 200 content-type text/plain string behind
"""
KEEPALIVED = """\
vrrp_instance test {{
  interface {}
  virtual_router_id 7
  virtual_ipaddress {{
    192.0.2.7/32
  }}
}}
"""


def assert_all_work(node, images):
    assert node.merged() >= set(NAMES)
    for probe in (probe for image in images for probe in image["probes"]):
        said = node.wait_for(probe.get("exec") or ["systemctl", "is-active", probe["unit"]])
        assert probe.get("expect", "") in said
    answer = node.wait_for("curl -fsSi http://127.0.0.1:8080/").lower()
    assert "via: haproxy" in answer and answer.endswith("behind")
    assert node.sh("stat -c %U /proc/$(systemctl show -P MainPID chrony)") == "_chrony"
    assert node.sh("stat -c '%a %U' /var/lib/chrony") == "750 _chrony"
    assert node.sh("stat -c '%a %G' /etc/chrony/chrony.keys") == "640 _chrony"
    assert node.sh("systemctl is-active chronyd.service") == "active"
    line = node.sh("cat /proc/sys/kernel/random/boot_id")
    node.sh(f"echo {line} | systemd-cat")
    node.wait_for(f"grep {line} /var/log/syslog")
    node.assert_no_unit_failed()


def test_the_recipes_of_debian_packages_work(boot, workshop, monkeypatch):
    files = {"/etc/haproxy/haproxy.cfg": HAPROXY, "/etc/chrony/chrony.conf": "local stratum 10\n"}
    workshop.write("own.yaml", butane(files))
    workshop.project(dict.fromkeys(NAMES), strict=True, node={"snippets": {"all": ["own.yaml"]}})
    with DebianMirror() as mirror, monkeypatch.context() as patched:
        for name, value in mirror.environment.items():
            patched.setenv(name, value)
        workshop.build()
    images = [json.loads((workshop.out / name / "index.json").read_text())["images"][0] for name in NAMES]
    with boot(workshop.render(), workshop.out) as node:
        assert_all_work(node, images)
        assert node.sh("cat /etc/haproxy/haproxy.cfg") == HAPROXY.strip()

        device = node.sh("ip -o -4 address show scope global").split()[1]
        node.write("/etc/keepalived/keepalived.conf", KEEPALIVED.format(device))
        node.wait_for("ip address | grep 192.0.2.7")

        node.reboot()
        assert_all_work(node, images)
        node.wait_for("ip address | grep 192.0.2.7")
