"""`new --apt` drafts what a package's scripts would do, and leaves rights and dependencies to the author."""

from pathlib import Path

import pytest
import yaml

from sysextctl.builder.sources.apt import repository
from tests.support.apt_archive import FOLDER, KEYRING, package, publish
from tests.support.recipes import SCRIPT, image_files

RECIPE = Path("recipes/agent/recipe.yaml")
UNITS = "usr/lib/systemd/system"
PERL = b"#!/usr/bin/perl\n"


def unit(settings, command="/usr/sbin/agentd"):
    return f"{settings}\n[Service]\nExecStart={command}\n[Install]\nWantedBy=multi-user.target\n".encode()


@pytest.fixture
def debian(server, monkeypatch):
    """Serves packages as Debian 13, with the tests' key in place of the built-in ones."""
    for archive in ("debian", "debian-security"):
        Path(f"{archive}.asc").write_text(KEYRING)
    monkeypatch.setattr(repository, "_KEYS", Path.cwd())
    monkeypatch.setenv("SYSEXTCTL_DEBIAN_MIRROR", server.url)
    monkeypatch.setenv("https_proxy", server.url)  # a request for any other host ends here, and fails

    def serve(*packages):
        publish(server, packages, root="/debian", suite="trixie")
        publish(server, [], root="/debian", suite="trixie-updates")
        publish(server, [], root="/debian-security", suite="trixie-security")

    return serve


def test_the_draft_of_a_daemon_passes_strict(run, debian):
    files = {
        "usr/sbin/agentd": SCRIPT,
        "usr/bin/agent-report": PERL,
        f"{UNITS}/agent.service": unit("[Unit]\nWants=helper.service\nConditionPathExists=/etc/agent/key"),
        f"{UNITS}/helper.service": unit("[Service]\nUser=helper"),
        f"{UNITS}/once.service": unit("[Service]\nType=oneshot"),
        f"{UNITS}/optional.service": unit(""),
        "etc/agent/available/site": b"user www-data;\n# user backup\n",
        "etc/agent/enabled": FOLDER,
        "usr/share/agent/index.html": b"hello",
    }
    script = """
        adduser --system --home /var/lib/agent _agent; adduser _agent dialout; addgroup --system readers
        update-alternatives --install /usr/bin/agent agent /usr/sbin/agentd 5 --slave /bin/jq jq /sbin/agentd
        ln -s ../available/site /etc/agent/enabled/
        cp /usr/share/agent/index.html /var/www/index.html
        deb-systemd-helper enable 'agent.service' 'once.service'
        if deb-systemd-helper debian-installed optional.service; then
            deb-systemd-helper enable optional.service
        fi
    """
    debian(package("agent", files=files, postinst=script))
    assert "left out 4 of the files" in run("new", "agent", "--apt", "Agent").stderr
    recipe = yaml.safe_load(RECIPE.read_text())
    assert recipe["users"] == [
        {"name": "_agent", "home": "/var/lib/agent", "groups": ["dialout"]},
        *({"name": name} for name in ("www-data", "helper", "readers")),
    ]
    assert (recipe["start"], recipe["waitsFor"]) == (["agent.service"], {"agent.service": "/etc/agent/key"})
    assert recipe["links"] == {"/usr/bin/agent": "/usr/bin/agentd"}
    excluded = ["once.service", "optional.service", "/usr/bin/jq", "/usr/bin/agent-report"]
    assert recipe["sources"]["agent"]["apt"]["exclude"] == excluded
    run("build", "agent", "--strict", "--arch=arm64")
    built = image_files(Path("dist/agent/agent-1.0.0-arm64.raw"))
    lines = b"".join(file[1] for path, file in built.items() if "/tmpfiles.d/" in path).decode().splitlines()
    assert "L /etc/agent/enabled/site - - - - /etc/agent/available/site" in lines
    assert "C /var/www/index.html - - - - /usr/share/agent/index.html" in lines

    RECIPE.write_text(yaml.safe_dump(recipe | {"users": [{"name": "_agent"}], "files": []}))
    said = run("build", "agent", "--arch=arm64", "--out=other").stderr
    assert "put the user _agent in the group dialout" in said
    assert "create the user www-data for /etc/agent/available/site" in said and "backup" not in said
    assert "copy /usr/share/agent/index.html to /var/www/index.html" in said


def test_what_the_author_must_decide_is_said_and_not_done(run, debian):
    conditions = "[Unit]\nConditionVirtualization=no\nConditionVirtualization=!container"
    files = {"usr/bin/agentd": PERL, "usr/bin/ping": SCRIPT, f"{UNITS}/agent.service": unit(conditions)}
    files |= {"usr/bin/mime": PERL, "etc/agent.conf": b'include_shell "/usr/bin/mime"\n'}
    script = """
        setcap cap_net_raw+ep /usr/bin/ping
        deb-systemd-helper debian-installed agent.service && deb-systemd-helper enable agent.service
        deb-systemd-helper enable agent.service
    """
    fields = {"Depends": "other, libplugin1, libc6", "Architecture": "arm64", "Homepage": "a: #b"}
    debian(package("agent", files=files, postinst=script, **fields), package("other"), package("libplugin1"))
    said = run("new", "agent", "--apt", "agent").stderr
    for words in (
        "agent.service runs /usr/bin/agentd, and nodes have no perl",
        "agent.service runs only where ConditionVirtualization=no",
        "/etc/agent.conf runs /usr/bin/mime",
        "`packages` or `without`: other",
        "no file links to the dependency libplugin1",
        '`capabilities: {/usr/bin/ping: "cap_net_raw+ep"}`',
    ):
        assert words in said and words in RECIPE.read_text()
    recipe = yaml.safe_load(RECIPE.read_text())
    assert recipe["start"] == ["agent.service"] and "exclude" not in recipe["sources"]["agent"]["apt"]
    assert "capabilities" not in recipe and "libc6" not in said and "container" not in said
    assert (recipe["architectures"], recipe["homepage"]) == (["arm64"], "a: #b")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--apt agnet", "similar names: agent"),
        ("--apt agent=1.0", "write the name alone"),
        ("--apt agent --version 1.0", "--apt does not go with"),
        ("--suite trixie", "give --apt too"),
    ],
)
def test_a_wrong_request_writes_no_recipe(run, debian, arguments, message):
    debian(package("agent"))
    assert message in run("new", "agent", *arguments.split(), status=2).stderr
    assert not Path("recipes").exists()
