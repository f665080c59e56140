"""What the rules about accounts, commands and the first boot flag really fails on a node."""

import json

import pytest

from sysextctl.base.arch import Arch
from sysextctl.vm.console import on_serial_port
from sysextctl.vm.guest import BootError

UNITS = "/usr/lib/systemd/system"
INSTALL = "[Install]\nWantedBy=multi-user.target\n"
NOT_A_PROGRAM = {"to": "/usr/bin/page", "text": "<html>Sign in</html>\n", "mode": "0755"}


def file(path, text="x\n", **more):
    return {"path": path, "contents": {"inline": text}, **more}


def unit(name, text):
    return {"name": name, "enabled": True, "contents": text + INSTALL}


def mount(path):
    return unit(f"{path[1:].replace('/', '-')}.mount", f"[Mount]\nWhat=tmpfs\nType=tmpfs\nWhere={path}\n")


# For each rule, a snippet and the command that undoes it.
NO_MERGE = {
    # The stand-in loads squashfs and overlay before it reads /etc, so loop is the one to block.
    "blocked-module": (
        {"storage": {"files": [file("/etc/modprobe.d/own.conf", "blacklist loop\n")]}},
        "rm /etc/modprobe.d/own.conf",
    ),
    "merge-masked": (
        {"systemd": {"units": [{"name": "systemd-sysext.service", "mask": True}]}},
        "systemctl unmask systemd-sysext",
    ),
}


def flagged(workshop, snippet, rules):
    """The config with this snippet, once `check` has found exactly these rules broken in the node."""
    workshop.write("own.yaml", {"variant": "flatcar", "version": "1.0.0", **snippet})
    waive = dict.fromkeys(rules, "the test boots it")
    workshop.project({"demo": "1.0.0"}, node={"snippets": {"all": ["own.yaml"]}, "waive": waive})
    workshop.build()
    report = json.loads(workshop.cli("check", "--json").stdout)
    findings = [finding for each in report["images"] + report["configs"] for finding in each["findings"]]
    assert {finding["rule"] for finding in findings if finding["severity"] == "waived"} == rules
    return workshop.render()


@pytest.mark.on("stable")
def test_flagged_accounts_commands_paths_and_extensions_fail(boot, workshop):
    files = [
        NOT_A_PROGRAM,
        {"to": "/usr/lib/sysusers.d/demo.conf", "text": "u demo -\n"},
        {"to": f"{UNITS}/page.service", "text": "[Service]\nExecStart=/usr/bin/page\n"},
    ]
    waive = dict.fromkeys(("not-a-program", "unit-command"), "the test boots it")
    workshop.write(
        "recipes/demo/recipe.yaml", {"name": "demo", "description": "d", "files": files, "waive": waive}
    )
    storage = {
        "files": [
            file(
                "/etc/tmpfiles.d/own.conf", "d /var/never - consul\nd /var/late - demo\nd /var/sound - core\n"
            ),
            file("/run/own/script"),
            file("/srv/covered"),
        ],
        "links": [
            {"path": "/etc/extensions/docker.raw", "target": "/dev/null"},
            {"path": "/etc/extensions/tool.raw", "target": "/opt/extensions/tool/tool.raw"},
        ],
    }
    units = [
        unit("nobodys.service", "[Service]\nUser=consul\nExecStart=/usr/bin/true\n"),
        mount("/srv"),
        mount("/lib/firmware"),
    ]
    rules = {"account", "hidden-path", "mount-on-link", "builtin-switch", "extension-link", *waive}
    config = flagged(workshop, {"storage": storage, "systemd": {"units": units}}, rules)

    with boot(config, workshop.out) as node:
        node.run("systemctl start page.service")
        status = "systemctl show --value -p ExecMainStatus"
        seen = {
            "a missing user": node.sh(f"{status} nobodys.service"),
            "a web page": node.sh(f"sleep 2; {status} page.service"),
            "the files": node.run(
                "ls -d /var/{never,late,sound} /run/own /srv/covered 2>/dev/null"
            ).output.split(),
            "a mount on a link": "not canonical" in node.sh("journalctl -b -u lib-firmware.mount"),
            "merged": node.merged() & {"demo", "docker-flatcar", "tool"},
        }
        refresh = "systemd-sysext refresh"
        node.sh("cp /opt/extensions/demo/*.raw /etc/extensions/")
        seen["a versioned name"] = node.run(refresh).status != 0
        node.sh(f"rm /etc/extensions/demo-1*.raw && {refresh}")
        node.sh("for at in /opt/a /opt/a/b; do mount --mkdir -t tmpfs tmpfs $at; done")
        seen["nested mounts"] = node.run(refresh).status != 0

        assert seen == {
            "a missing user": "217",
            "a web page": "203",
            "the files": ["/var/sound"],
            "a mount on a link": True,
            "merged": {"demo", "docker-flatcar"},
            "a versioned name": True,
            "nested mounts": True,
        }


@pytest.mark.on("stable")
@pytest.mark.parametrize("rule", NO_MERGE)
def test_no_extension_merges_until_the_flagged_input_is_gone(boot, workshop, rule):
    snippet, mend = NO_MERGE[rule]
    workshop.recipe("demo", {"/usr/share/demo": "x"})

    with boot(flagged(workshop, snippet, {rule}), workshop.out) as node:
        assert node.merged() == set()
        node.sh(f"{mend} && systemctl restart systemd-sysext")
        assert node.merged() >= {"demo", "docker-flatcar"}


@pytest.mark.parametrize(
    ("rule", "entry", "said"),
    [
        ("existing-path", file("/etc/os-release"), "exists there already"),
        ("ignition-account", file("/etc/own", user={"name": "consul"}), "consul"),
    ],
    ids=["existing-path", "ignition-account"],
)
def test_ignition_stops_at_a_flagged_file(boot, workshop, rule, entry, said):
    workshop.recipe("demo", {"/usr/share/demo": "x"})
    config = flagged(workshop, {"storage": {"files": [entry]}}, {rule})

    with pytest.raises(BootError, match=said), boot(on_serial_port(config, Arch.X86_64), workshop.out):
        pass
