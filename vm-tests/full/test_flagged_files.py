"""What the rules for units, the host's other files and containerd flag does fail on a node."""

import urllib.parse

from tests.builder.checks.nodes import config, image
from tests.builder.checks.places import ETC, found

SLEEPS = "[Service]\nExecStart=/usr/bin/sleep infinity\n"
CONTAINERD = "[Service]\nType=notify\nExecStart=/usr/bin/containerd --config /etc/containerd/own.toml\n"
NO_CRI = 'version = 2\n[plugins."io.containerd.grpc.v1.cri".containerd]\ndefault_runtime_name = "nvidia"\n'
UDEV = 'KERNEL=="full", RUN+="{0}touch /run/udev-{1}"\n'
NO_DOCKER = "/etc/extensions/docker-flatcar.raw"

# For each file: its text, the rule that flags it, a script that shows the harm, and what that prints.
# A sound line beside the flagged one shows that the file was read.
FLAGGED = {
    f"{ETC}/typo.service": (
        SLEEPS + "Nice=5\nRestrat=always\n",
        "unit-setting",
        "systemctl show -P Nice typo; systemctl show -P Restart typo",
        "5 no",
    ),
    f"{ETC}/twice.service": (SLEEPS * 2, "unit-invalid", "systemctl show -P LoadState twice", "bad-setting"),
    f"{ETC}/data.mount": (
        "[Mount]\nWhat=tmpfs\nType=tmpfs\nWhere=/var/data\n",
        "unit-invalid",
        "systemctl show -P LoadState data.mount",
        "bad-setting",
    ),
    f"{ETC}/contianerd.service.d/a.conf": (
        "[Service]\nNice=5\n",
        "drop-in",
        "systemctl show -P Nice containerd",
        "0",
    ),
    f"{ETC}/backup.service": (
        f"[Unit]\nRequires=docker.service\n{SLEEPS}",
        "builtin-off",
        "systemctl start backup 2>&1 | grep -o 'docker.service not found'",
        "docker.service not found",
    ),
    f"{ETC}/containerd.service": (
        CONTAINERD,
        "unit-limits",
        "systemctl show -P LimitNOFILESoft containerd",
        "1024",
    ),
    "/etc/systemd/sytem/lost.service": (SLEEPS, "near-miss", "systemctl show -P LoadState lost", "not-found"),
    "/etc/sysusers.d/a.conf": (
        'u agent1 - "An agent"\nu agent2 "An agent"\n',
        "rejected-line",
        "systemd-sysusers &>/dev/null; grep -o '^agent.' /etc/passwd",
        "agent1",
    ),
    "/etc/tmpfiles.d/a.conf": (
        "C /var/copy1 - - - - /usr/bin/sleep\nC /var/copy2 - - - - /usr/local/bin/sleep\n",
        "tmpfiles-path",
        "ls -d /var/copy?",
        "/var/copy1",
    ),
    "/etc/udev/rules.d/70-a.rules": (
        UDEV.format("/usr/bin/", 1) + UDEV.format("", 2),
        "udev-command",
        "udevadm trigger --settle /dev/full; ls /run/udev-?",
        "/run/udev-1",
    ),
    "/etc/containerd/own.toml": (
        NO_CRI,
        "containerd-config",
        "systemctl start containerd; ctr plugins ls | awk '$2 == \"cri\" {print $NF}'",
        "error",
    ),
    "/etc/containerd/config.toml": (
        'version = 2\nroot = "/var/lib/containerd-unread"\n',
        "containerd-ignored",
        "ls -d /var/lib/containerd*",
        "/var/lib/containerd",
    ),
}


def test_what_is_flagged_fails(boot, tmp_path):
    texts = {path: text for path, (text, *_) in FLAGGED.items()}
    findings = found(config(texts | {NO_DOCKER: "-> /dev/null"}))
    assert {(each.path.partition(":")[0], each.rule) for each in findings} == {
        (path, rule) for path, (_, rule, *_) in FLAGGED.items()
    }

    # Written by hand, since `render` would refuse it.
    files = [
        {"path": path, "mode": 0o644, "contents": {"source": f"data:,{urllib.parse.quote(text)}"}}
        for path, text in texts.items()
    ]
    links = [{"path": NO_DOCKER, "target": "/dev/null", "overwrite": True}]
    with boot(
        {"ignition": {"version": "3.3.0"}, "storage": {"files": files, "links": links}}, tmp_path
    ) as node:
        seen = {path: " ".join(node.run(script).output.split()) for path, (*_, script, _) in FLAGGED.items()}

        index = f"/usr/lib/modules/{node.sh('uname -r')}/modules.dep.bin"
        hiding = image({index: ""})
        assert [each.rule for each in found(hiding)] == ["kernel-module"]
        node.sh("modprobe --dry-run dummy")
        for entry in hiding.tree.files():
            node.write(f"/run/extensions/demo{entry.path}", entry.read(entry.size))
        node.sh("systemd-sysext refresh")
        assert node.run("modprobe --dry-run dummy").status != 0
    assert seen == {path: expected for path, (*_, expected) in FLAGGED.items()}
