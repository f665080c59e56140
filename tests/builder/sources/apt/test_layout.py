"""A package is laid out for a node, and the build says what its scripts would have done besides."""

import subprocess
from pathlib import Path

from tests.support.apt_archive import FOLDER, package
from tests.support.recipes import SCRIPT, symlink

UNITS = "usr/lib/systemd/system"
UNIT = b"[Service]\nExecStart=/usr/sbin/agentd\n[Install]\nAlias=agentd.service\n"
POSTINST = """
adduser --system --group --home /var/lib/agent --no-create-home _agent
ucf /usr/share/agent/keys /etc/agent/keys
for d in /var/lib/agent /etc/agent/keys; do
    if [ "$d" = /etc/agent/keys ]; then
        dpkg-statoverride --update --add root _agent 0640 "$d"
    else
        dpkg-statoverride --update --add _agent _agent 0750 "$d"
    fi
done
touch ran
"""
DAEMON = package(
    "agent",
    files={
        "usr/sbin/agentd": SCRIPT,
        "sbin/agentctl": symlink("../usr/sbin/agentd"),
        f"{UNITS}/agent.service": UNIT,
        "usr/share/agent/keys": b"secret\n",
        "usr/share/man/man8/agentd.8.gz": b"manual",
        "etc/init.d/agent": SCRIPT,
        "etc/agent/agent.conf": b"theirs\n",
        "etc/default/agent": b"A=1\n",
        "var/lib/agent": FOLDER,
    },
    postinst=POSTINST,
    Depends="agent-data (= 1.0.0-1), adduser",
)
DATA = package("agent-data", files={"usr/share/agent/table": b"data"}, Source="agent")


def test_the_defaults_make_a_daemon_that_passes_strict_and_keeps_the_nodes_files(agent, tool):
    agent.publish(DAEMON, DATA)
    agent.recipe(users=[{"name": "_agent"}], start=["agent.service"])
    agent.run("build", "--strict", "--host=flatcar-stable", "--host=flatcar-lts")
    files = agent.files()
    assert files["/usr/bin/agentd"] == (0o755, SCRIPT) and files["/usr/bin/agentctl"] == "agentd"
    assert b"ExecStart=/usr/bin/agentd\n" in files[f"/{UNITS}/agent.service"][1]
    assert files[f"/{UNITS}/agentd.service"] == "agent.service"
    assert files["/usr/share/agent/table"][1] == b"data" and "/usr/share/doc/agent/copyright" in files
    assert [path for path in files if "/man/" in path or "init.d" in path or "sbin" in path] == []
    assert not Path("ran").exists()

    root = Path("root").absolute()
    subprocess.run(
        ["unsquashfs", "-q", "-d", root, *Path("dist/agent").glob("*.raw")], check=True, timeout=60
    )
    (root / "etc/agent").mkdir(parents=True)
    (root / "etc/agent/agent.conf").write_text("mine\n")
    lines = (root / "usr/lib/tmpfiles.d/sysext-agent.conf").read_text().splitlines()
    assert "d /var/lib/agent 0750 _agent _agent -" in lines
    assert "C /etc/agent/keys - root _agent - /usr/share/sysext-defaults/agent/agent/keys" in lines
    assert files["/usr/share/sysext-defaults/agent/agent/keys"] == (0o640, b"secret\n")
    unowned = "".join(f"{line}\n" for line in lines if "_agent" not in line)  # an owner would need root
    command = [tool("systemd-tmpfiles"), "--create", f"--root={root}", "-"]
    subprocess.run(command, input=unowned, text=True, check=True, timeout=60)
    assert [(root / "etc" / name).read_text() for name in ("agent/agent.conf", "default/agent")] == [
        "mine\n",
        "A=1\n",
    ]


def test_install_takes_only_what_it_names(agent):
    agent.publish(
        package("agent", files={"usr/sbin/agentd": SCRIPT, "etc/a": b""}, Depends="agent-data"), DATA
    )
    agent.recipe(source={"install": [{"from": "usr/sbin/agentd", "to": "/usr/bin/"}]})
    said = agent.run("build").stderr
    assert "agent depends on agent-data" in said and agent.locked() == {"agent": "1.0.0-1"}
    assert [path for path in agent.files() if "/share/" not in path] == ["/usr/bin/agentd"]


def test_each_omission_is_warned_of_until_the_recipe_settles_it(agent):
    postinst = """
        useradd --system _agent
        update-alternatives --install /bin/agent agent /bin/nc.agent 50
        setcap cap_net_raw+ep /usr/bin/nc.agent
        echo generated > /etc/agent.id
        owner=`agent --print-user`
        chown $owner:$owner /var/log/agent/
    """
    files = {"bin/nc.agent": SCRIPT, "usr/bin/helper": {"data": SCRIPT, "mode": 0o4755}}
    files["var/log/agent"] = FOLDER
    agent.publish(package("agent", files=files, postinst=postinst, Depends="other"), package("other"))
    said = agent.run("build", "--strict", status=1).stderr
    for deed in (
        "create the user _agent",
        "link /usr/bin/agent to /usr/bin/nc.agent",
        "give /usr/bin/nc.agent the capabilities cap_net_raw+ep",
        "give /usr/bin/helper the mode 4755",
        "write /etc/agent.id",
        "give /var/log/agent to a user",
        "agent depends on other",
    ):
        assert deed in said
    agent.recipe(
        {"without": ["other"], "exclude": ["etc/agent.id"]},
        users=[{"name": "_agent"}],
        links={"/usr/bin/agent": "nc.agent"},
        folders=[{"path": "/var/log/agent", "user": "_agent"}],
        capabilities={"/usr/bin/nc.agent": "cap_net_raw+ep"},
        modes={"/usr/bin/helper": "0755"},
    )
    assert "warning" not in agent.run("build", "--strict").stderr


def test_the_recipes_own_file_wins_and_exclude_takes_either_spelling(agent):
    names = ("usr/sbin/a1", "usr/sbin/a2", "usr/sbin/a3", "usr/share/agent/text")
    agent.publish(package("agent", files=dict.fromkeys(names, SCRIPT)))
    agent.recipe(
        {"exclude": ["usr/sbin/a1", "/usr/bin/a2"]}, files=[{"to": "/usr/share/agent/text", "text": "own"}]
    )
    agent.run("build")
    files = agent.files()
    assert [path for path in files if "/bin/" in path] == ["/usr/bin/a3"]
    assert files["/usr/share/agent/text"][1] == b"own"


def test_a_program_that_is_excluded_is_warned_of_while_a_config_names_it(agent):
    config = b'include_shell "/usr/sbin/types"\n# include_shell "/usr/bin/other"\n'
    programs = {
        f"usr/{name}": {"data": SCRIPT, "mode": 0o755} for name in ("sbin/types", "bin/other", "bin/a")
    }
    texts = {"etc/agent.conf": config, "etc/agent/README": b"Run /usr/bin/other.\n"}
    agent.publish(package("agent", files=programs | texts))
    agent.recipe({"exclude": ["types", "other"]})
    said = agent.run("build", "--strict", status=1).stderr
    assert "provide /usr/bin/types, which /etc/agent.conf names" in said and "other" not in said
    edit = {"in": "/etc/agent.conf", "replace": 'include_shell "/usr/sbin/types"', "with": ""}
    agent.recipe({"exclude": ["types", "other"]}, edits=[edit])
    assert "warning" not in agent.run("build", "--strict").stderr


def test_recursive_and_symbolic_rights_reach_each_path(agent):
    files = {"usr/bin/agent": SCRIPT, "var/lib/agent/queue": FOLDER, "etc/agent/secret": b"x"}
    script = """
        chown -R agent.agent /var/lib/agent/
        chmod -R o-rwx,g+w /var/lib/agent /etc/agent/secret
        install -d -m0700 -oagent /var/log/agent
    """
    agent.publish(package("agent", files=files, postinst=script))
    agent.recipe(users=[{"name": "agent"}])
    agent.run("build", "--strict")
    files = agent.files()
    assert files["/usr/lib/tmpfiles.d/sysext-agent.conf"][1].decode().splitlines()[1:] == [
        "d /var/lib/agent 0770 agent agent -",
        "d /var/lib/agent/queue 0770 agent agent -",
        "d /var/log/agent 0700 agent - -",
    ]
    assert files["/usr/share/sysext-defaults/agent/agent/secret"][0] == 0o660


def test_two_files_for_one_place_are_refused(agent):
    agent.publish(
        package("agent", files={"usr/bin/agent": SCRIPT}),
        package("agent2", files={"usr/sbin/agent": SCRIPT + b"# another\n"}),
    )
    agent.recipe({"packages": ["agent", "agent2"]})
    assert "usr/bin/agent of agent, and usr/sbin/agent of agent2" in agent.refusal(status=2)
    agent.recipe({"packages": ["agent", "agent2", "agent"], "exclude": ["usr/sbin/agent"]})
    agent.run("build", "--strict")
    assert agent.files()["/usr/bin/agent"][1] == SCRIPT
