"""Recipes that `new --apt` drafts from Debian's real packages work, once their author does what it says."""

import yaml

from tests.support.debian_mirror import DebianMirror

MQTT_CONNECT = r"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a"
WORKS = {
    "lighttpd": "curl -fsS http://127.0.0.1:81/ | grep -i lighttpd",
    "lldpd": "lldpcli show chassis | grep ChassisID",
    "memcached": r"printf 'version\r\nquit\r\n' | socat -t3 - TCP:127.0.0.1:11211 | grep VERSION",
    "mosquitto": f"printf '{MQTT_CONNECT}' | socat -t3 - TCP:127.0.0.1:1883 | od -An -tx1 | grep '02 00 00'",
    "mtr-tiny": "runuser -u core -- mtr -n -r -c 1 127.0.0.1",
    "nano": "/usr/bin/editor --version | grep nano",
    "ncdu": "ncdu -0 -o - /etc/ssh | grep ssh_host",
    # It needs a base user, a link in /etc and a file in /var.
    "nginx": "curl -fsS http://127.0.0.1/ | grep 'Welcome to nginx' && pgrep -u www-data nginx",
    # It needs a library that Debian reaches by an alternative.
    "nmap": "nmap -n -p 80 127.0.0.1 | grep open",
    # Its program and its user come from a dependency.
    "redis-server": "redis-cli save | grep OK && test -s /var/lib/redis/dump.rdb",
    "sysstat": "systemctl start sysstat-collect.service && sar | grep Average",
    "tinyproxy": "curl -fsS -x http://127.0.0.1:8888 http://127.0.0.1/ | grep 'Welcome to nginx'",
    "vnstat": "vnstat | grep eth0",
}
WRAPPER = "/usr/share/memcached/scripts/systemd-memcached-wrapper"
# What `new` leaves to the author. The other drafts stay as they are written.
EXCLUDED = {"lighttpd": "*.pl", "memcached": WRAPPER}
ADDED = {
    "lighttpd": {
        "edits": [
            {"in": "/etc/lighttpd/lighttpd.conf", "replace": "include_shell", "with": "#"},
            {"in": "/etc/lighttpd/lighttpd.conf", "replace": "= 80", "with": "= 81"},  # nginx has port 80
            {"in": "/etc/lighttpd/lighttpd.conf", "replace": "index.php", "with": "index.lighttpd.html"},
        ]
    },
    "memcached": {
        "edits": [
            {
                "in": "/usr/lib/systemd/system/memcached.service",
                "replace": f"{WRAPPER} /etc/memcached.conf",
                "with": "/usr/bin/memcached --user=memcache --listen=127.0.0.1",
            }
        ]
    },
    "mtr-tiny": {"capabilities": {"/usr/bin/mtr-packet": "cap_net_raw+ep"}},
}


def complete(workshop, name):
    path = f"recipes/{name}/recipe.yaml"
    recipe = yaml.safe_load((workshop.folder / path).read_text())
    if name in EXCLUDED:
        recipe["sources"][name]["apt"]["exclude"].append(EXCLUDED[name])
    workshop.write(path, recipe | ADDED[name])


def test_drafted_packages_work_together(boot, workshop, monkeypatch):
    workshop.project(dict.fromkeys(WORKS))
    with DebianMirror() as mirror, monkeypatch.context() as patched:
        for name, value in mirror.environment.items():
            patched.setenv(name, value)
        for name in WORKS:
            workshop.cli("new", name, "--apt", name, "--cache", workshop.folder / "cache")
        for name in ADDED:
            complete(workshop, name)
        workshop.build()
    with boot(workshop.render(), workshop.out) as node:
        for command in WORKS.values():
            node.wait_for(command, 45)
        node.assert_no_unit_failed()
