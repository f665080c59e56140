"""A recipe's users, defaults, folders and environment. The real systemd applies what is generated."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.recipes import image_files, write_recipe

IMAGE = "dist/agent/agent-1.0.0-x86-64.raw"
BUILD = ("build", "agent@1.0.0", "--arch", "x86-64")
SERVICE = {"files/usr/lib/systemd/system/agent.service": "[Service]\nExecStart=/bin/true\n"}


@pytest.fixture
def boot(run, tool):
    """boot(BODY, FILES, OWN) applies the image to ./node, which has the files OWN."""

    def booted(body, files=None, own=None):
        write_recipe(body, files=files)
        run(*BUILD)
        node = Path("node").resolve()
        subprocess.run([tool("unsquashfs"), "-q", "-n", "-f", "-d", node, IMAGE], check=True, timeout=60)
        assert [path.name for path in node.iterdir()] == ["usr"]
        (node / "etc").mkdir()
        for path, text in (own or {}).items():
            (node / path).parent.mkdir(parents=True, exist_ok=True)
            (node / path).write_text(text)
            (node / path).chmod(0o604)
        for command in (["systemd-sysusers"], ["systemd-tmpfiles", "--create"]):
            command = [tool(command[0]), *command[1:], f"--root={node}"]
            done = subprocess.run(command, capture_output=True, text=True, timeout=60)
            assert done.returncode == 0, done.stderr
        return node

    return booted


def table(path):
    return {line.split(":")[0]: line.split(":") for line in path.read_text().splitlines()}


def described(path):
    status = path.stat()
    return status.st_mode & 0o7777, str(status.st_uid), str(status.st_gid)


def test_users_are_created_with_their_groups_and_homes(boot):
    node = boot("""
        users:
          - {name: _agent, home: '/var/lib/a "b" 100%'}
          - {name: worker, group: staff, groups: [_agent, disk]}
          - {name: old, when: "<1"}
        """)
    users, groups = table(node / "etc/passwd"), table(node / "etc/group")
    assert users.keys() == {"_agent", "worker"}
    assert users["_agent"][5] == '/var/lib/a "b" 100%' and users["_agent"][6].endswith("nologin")
    assert users["worker"][3] == groups["staff"][2]
    assert groups["_agent"][3] == groups["disk"][3] == "worker"
    setup = (node / "usr/lib/systemd/system/sysext-agent-setup.service").read_text()
    assert "systemd-sysusers -- sysext-agent.conf" in setup


def test_a_node_gets_each_default_that_it_lacks_and_keeps_its_own(boot):
    names = ("main.conf", "opts", "conf.d/a b%h'.conf", "live")
    node = boot(
        """
        links: {/etc/agent/alias: main.conf}
        defaults:
          - {path: /etc/agent, mode: "0640"}
          - {path: /etc/agent/live, link: true}
          - {path: /etc/agent.keys, from: /usr/share/agent/keys, mode: "0600"}
        folders: [/var/lib/agent, {path: /var/log/agent, mode: "0750"}]
        """,
        {f"files/etc/agent/{name}": name for name in names} | {"files/usr/share/agent/keys": "key"},
        {"etc/agent/main.conf": "mine"},
    )
    etc = node / "etc/agent"
    assert (etc / "main.conf").read_text() == "mine" and described(etc / "main.conf")[0] == 0o604
    for name in names[1:3]:
        assert (etc / name).read_text() == name and described(etc / name)[0] == 0o640
    assert os.readlink(etc / "live") == "/usr/share/sysext-defaults/agent/agent/live"
    assert os.readlink(etc / "alias") == "main.conf"
    assert (node / "etc/agent.keys").read_text() == "key" and described(node / "etc/agent.keys")[0] == 0o600
    assert [described(node / f"var/{top}/agent")[0] for top in ("lib", "log")] == [0o755, 0o750]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_an_owner_goes_to_copies_and_folders_and_lets_the_service_read_a_nodes_own_file(boot):
    node = boot(
        """
        users: [{name: agent}]
        defaults: [{path: /etc/agent, group: agent, mode: "0640"}]
        folders: [{path: /var/lib/agent, user: agent, group: agent, mode: "0700"}]
        """,
        {"files/etc/agent/new": "x", "files/etc/agent/own": "x"},
        {"etc/agent/own": "mine"},
    )
    _, _, user, group, *_ = table(node / "etc/passwd")["agent"]
    assert described(node / "etc/agent/new") == (0o640, "0", group)
    assert described(node / "etc/agent/own") == (0o604, "0", group)
    assert described(node / "var/lib/agent") == (0o700, user, group)


def test_systemd_reads_the_environment_as_written(run, tool):
    value = """a "b" 'c' \\n $HOME %h ü"""
    write_recipe(f"environment: {{ODD: {json.dumps(value)}, V: '${{{{version}}}}', N: 1.30}}", files=SERVICE)
    run(*BUILD)
    for path, (_, data) in image_files(IMAGE).items():
        place = Path("units", path.removeprefix("/usr/lib/systemd/system/"))
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(data)
    environment = os.environ | {
        "SYSTEMD_UNIT_PATH": f"{Path('units').resolve()}:",
        "SYSTEMD_LOG_LEVEL": "debug",
    }
    command = [tool("systemd-analyze"), "verify", "--man=no", "--generators=no", "agent.service"]
    said = subprocess.run(command, env=environment, capture_output=True, timeout=60).stdout.decode()
    for assignment in (f"ODD={value}", "V=1.0.0", "N=1.30"):
        assert f"\tEnvironment: {assignment}\n" in said


@pytest.mark.parametrize(
    "body, message",
    [
        ("users: [{name: 'a b'}]", "cannot name a user"),
        ("users: [{name: a}, {name: a}]", "listed twice"),
        ("users: [{name: a, home: var/a}]", "not an absolute path"),
        ("users: [{name: a, home: '/var/a:b'}]", "cannot hold a colon"),
        ("defaults: [/var/a]", "is not in /etc"),
        ("defaults: [/etc/a]", "installs nothing at /etc/a"),
        ("defaults: [{path: /etc/a, from: /usr/share/a}]", "no regular file /usr/share/a"),
        ("defaults: [{path: /etc/a, link: true, user: a}]", "cannot have a `user`"),
        ("files: [{text: a, to: /etc/a}]\ndefaults: [/etc/a]\nfolders: [/etc/a]", "cannot be a folder"),
        ("folders: [/var/lib]", "belongs to the node"),
        ("folders: [/usr/share/a]", "is read-only"),
        ("environment: {A: b}", "has no service"),
        ("environment: {A-B: b}", "cannot name an environment variable"),
        ('environment: {A: "b\\nExecStart=/bin/sh"}', "line break"),
    ],
)
def test_mistakes_are_named_with_their_line(run, body, message):
    write_recipe(body)
    said = run(*BUILD, status=2).stderr
    assert message in said and "recipe.yaml:" in said
