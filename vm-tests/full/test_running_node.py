"""A store behind a private CA, and a changed registry list, on a running node."""

import subprocess

from scripts.packages import debian_package
from sysextctl.vm.server import GUEST_URL

STORE = "https://127.0.0.1:8443"
HOSTS = "/etc/containerd/certs.d"


def test_a_private_ca_serves_the_first_boot_and_updates_and_registries_change(boot, workshop):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store -keyout ca.key"
    request += " -out ca.pem -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split()], cwd=workshop.folder, check=True, timeout=60)
    workshop.recipe("hello", files={"/usr/bin/hello": "#!/bin/sh\necho ${{version}}"})
    workshop.project({"hello": ["1.0.0", "1.0.1"]})
    workshop.build()
    workshop.project({"hello": "1.0.0"}, url=STORE, node={"updates": "patch", "caFile": "ca.pem"})
    subprocess.run(["tar", "cf", "store.tar", "hello"], cwd=workshop.out, check=True, timeout=60)

    # The guest reaches one plain HTTP server, so the store runs on its own loopback, and comes up late.
    with boot(workshop.render("--pin", "signature"), workshop.out, settle=False) as node:
        openssl = debian_package("openssl", "trixie", "amd64").root / "usr/bin/openssl"
        for path in (openssl, workshop.folder / "ca.pem", workshop.folder / "ca.key"):
            node.write(f"/root/{path.name}", path.read_bytes())
        node.sh(
            f"cd /root; chmod +x openssl; curl -fsS {GUEST_URL}/store.tar | tar x; "
            "systemd-run -d -E OPENSSL_CONF=/dev/null /root/openssl s_server -quiet -WWW "
            "-accept 127.0.0.1:8443 -cert ca.pem -key ca.key"
        )
        node.wait_for("systemctl is-active sysextctl-fetch", 90)
        assert node.sh("hello") == "1.0.0"
        node.sh("systemctl start sysextctl-update || { journalctl -n 30 -u sysextctl-update; false; }")
        assert "hello-1.0.1-" in node.sh("readlink -f /etc/extensions/hello.raw")
        # The node at large does not trust it: curl finds no such authority, or in the stand-in none at all.
        assert node.run(["curl", "-fsS", f"{STORE}/hello/SHA256SUMS"]).status in (60, 77)

        def apply(*upstreams):
            workshop.project({}, node={"containerd": {"registries": [{"upstream": u} for u in upstreams]}})
            node.sh(["bash"], stdin=workshop.cli("render", "registries").stdout.encode())
            return node.sh(["ls", HOSTS]).split()

        node.write(f"{HOSTS}/foreign/hosts.toml", "")
        assert apply("a", "b") == ["a", "b", "foreign"]
        assert apply("b") == ["b", "foreign"]
