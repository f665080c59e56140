"""Two pools of examples/fleet boot from its production store."""

import shutil

from rig import ROOT

from sysextctl.vm.server import GUEST_URL

FACTS = {
    "images": "cd /opt/extensions && echo */*.raw",
    "programs": "cd /usr/bin && ls agent debug-info gpu-info 2>/dev/null | xargs",
    "agent": "cat /run/agent/heartbeat",
    "snippets": "ls /etc/modprobe.d/no-nouveau.conf /etc/motd.d/fleet.conf 2>/dev/null | xargs",
    "updates": "cat /etc/sysupdate*.d/* 2>/dev/null | sed -n 's/^Path=http/http/p' | sort -u | xargs",
    "failed": "systemctl --failed --plain --no-legend",
}
EXPECTED = {
    "general": {
        "merged": {"agent", "debug-tools"},
        "images": "agent/agent-1.5.0-x86-64.raw debug-tools/debug-tools-1.0.0-x86-64.raw",
        "programs": "agent debug-info",
        "agent": "agent 1.5.0",
        "snippets": "/etc/motd.d/fleet.conf",
        "updates": f"{GUEST_URL}/agent/ {GUEST_URL}/debug-tools/",
        "failed": "",
    },
    "gpu": {
        "merged": {"agent", "gpu-tools"},
        "images": "agent/agent-1.4.2-x86-64.raw gpu-tools/gpu-tools-2.1.0-x86-64.raw",
        "programs": "agent gpu-info",
        "agent": "agent 1.4.2",
        "snippets": "/etc/modprobe.d/no-nouveau.conf /etc/motd.d/fleet.conf",
        "updates": "",
        "failed": "",
    },
}


def released_configs(workshop):
    """Each pool's Ignition config, once production is all that is left of the release."""
    shutil.copytree(ROOT / "examples/fleet", workshop.folder, dirs_exist_ok=True, ignore=lambda *_: ["keys"])
    project = (workshop.folder / "sysext.yaml").read_text()
    workshop.write("sysext.yaml", project.replace("https://images.example.org", GUEST_URL))
    workshop.build()
    workshop.cli("publish", "dist", "staging", "--keys", workshop.keys)
    workshop.cli("promote", "staging", "production", "--keys", workshop.keys)
    for folder in (workshop.out, workshop.folder / "stores/staging"):
        shutil.rmtree(folder)
    pins = {"general": "hash", "gpu": "signature"}
    return {pool: workshop.render("--store=production", "--pool", pool, "--pin", pins[pool]) for pool in pins}


def test_each_pool_has_exactly_its_own_extensions(boot, workshop):
    found = {}
    for pool, config in released_configs(workshop).items():
        with boot(config, workshop.folder / "stores/production") as node:
            node.wait_for("test -s /run/agent/heartbeat")
            found[pool] = {name: node.run(command).output.strip() for name, command in FACTS.items()}
            built_in = {
                name for name in node.merged() if name.endswith("-flatcar") or name.startswith("oem-")
            }
            found[pool]["merged"] = node.merged() - built_in
    assert found == EXPECTED
