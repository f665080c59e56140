"""Trust runs from the archive's key through InRelease and the index to each package."""

import json
import subprocess
from pathlib import Path

import pysequoia
import pytest

from sysextctl.base import limits
from tests.support.apt_archive import KEY, package
from tests.support.recipes import SCRIPT

AGENT = package("agent", files={"usr/bin/agent": SCRIPT})
RELEASE = "/apt/dists/stable/InRelease"


def test_the_real_apt_takes_the_tests_archive(agent, tool, tmp_path):
    url = agent.publish(AGENT)
    Path("key.gpg").write_bytes(bytes(KEY.extract_certificate()))
    Path("sources.list").write_text(f"deb [signed-by={tmp_path}/key.gpg] {url} stable main\n")
    Path("lists/partial").mkdir(parents=True)
    Path("apt.conf").write_text(
        f'Dir "{tmp_path}"; Dir::Etc "{tmp_path}"; Dir::State "{tmp_path}"; Dir::Cache "{tmp_path}";\n'
        'Dir::State::Status "/dev/null"; APT::Sandbox::User "root";\n'
    )
    environment = {"APT_CONFIG": str(tmp_path / "apt.conf"), "PATH": "/usr/bin:/bin"}
    for arguments in (["update", "--error-on=any"], ["download", "agent"]):
        subprocess.run([tool("apt-get"), *arguments], env=environment, check=True, timeout=60)
    listing = subprocess.check_output([tool("dpkg-deb"), "-c", "agent_1.0.0-1_all.deb"], timeout=60)
    assert b"./usr/bin/agent" in listing


def test_the_lock_names_the_signer_and_has_format_2(agent):
    agent.publish(AGENT)
    agent.run("lock")
    lock = json.loads(Path("sysext.lock").read_text())
    (entry,) = lock["extensions"]["agent"]["versions"]["1.0.0"]["agent"]["packages"]["x86-64"]
    assert (entry["trust"], entry["signer"]) == ("apt", KEY.extract_certificate().fingerprint.upper())
    assert lock["formatVersion"] == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key": pysequoia.Tsk.generate("other")}, "bad signature"),
        ({"Valid_Until": "Sat, 01 Jan 2000 00:00:00 UTC"}, "expired on 2000-01-01"),
        ({"Valid_Until": "soon"}, "Valid-Until is missing or is not a date"),
        ({"Codename": "older"}, "the release of 'older', not of 'stable'"),
    ],
    ids=["key", "expired", "no date", "suite"],
)
def test_an_unsound_release_is_refused(agent, options, cause):
    agent.publish(AGENT, **options)
    assert cause in agent.refusal()


@pytest.mark.parametrize(
    ("ending", "change", "cause"),
    [
        ("InRelease", lambda data: data.replace(b"main", b"mean", 1), "bad signature"),
        ("InRelease", lambda data: b"<html>Log in</html>", "not a clearsigned text"),
        ("/by-hash/", lambda data: data + b"\0", "sha256:"),
        (".deb", lambda data: data.replace(b"hello", b"jello"), "sha256:"),
    ],
    ids=["release", "page", "index", "package"],
)
def test_changed_bytes_are_refused(agent, server, ending, change, cause):
    agent.publish(AGENT)
    server.files |= {path: change(data) for path, data in server.files.items() if ending in path}
    assert cause in agent.refusal()


def test_only_the_signed_text_is_read(agent, server):
    agent.publish(AGENT, Valid_Until="Sat, 01 Jan 2000 00:00:00 UTC")
    server.files[RELEASE] += b"\nValid-Until: Fri, 01 Jan 2100 00:00:00 UTC\n"
    assert "expired" in agent.refusal()


def test_an_index_past_the_limit_is_refused(agent, monkeypatch):
    monkeypatch.setattr(limits, "PACKAGE_INDEX_BYTES", 100)
    agent.publish(AGENT)
    assert "more than the limit" in agent.refusal()


def test_a_locked_build_reads_no_index(agent, server):
    agent.publish(AGENT)
    agent.run("lock")
    server.requests.clear()
    agent.run("build", "--locked", "--cache=empty")
    assert [path for path, _ in server.requests] == [f"/apt/{AGENT.filename}"]


def test_a_flat_archive_without_files_by_hash_works(agent, server):
    agent.publish(AGENT, suite="./")
    server.files = {path: data for path, data in server.files.items() if "by-hash" not in path}
    agent.recipe({"suite": "./"})
    agent.run("lock")
    assert agent.locked() == {"agent": "1.0.0-1"}


@pytest.mark.parametrize(
    ("apt", "cause"),
    [
        ({"keyring": None}, "needs a `keyring`"),
        ({"keyring": "gone.asc"}, "there is no file"),
        ({"keyring": "recipe.yaml"}, "holds no OpenPGP public key"),
        ({"packages": ["agnet"]}, "similar names: agent"),
        ({"packages": ["agent=1.0"]}, "write the name alone"),
        ({"packages": ["mailer"]}, "virtual package; name one of agent"),
        ({"components": ["extra"]}, "it has main/binary-amd64"),
        ({"without": ["agent"]}, "under both"),
    ],
)
def test_a_mistake_in_the_recipe_is_named_with_its_line(agent, apt, cause):
    agent.publish(package("agent", Provides="mailer"))
    agent.recipe(apt)
    said = agent.refusal(status=2)
    assert cause in said and "recipe.yaml" in said


@pytest.fixture
def debian(agent, server, monkeypatch):
    """Serves the three suites of a Debian, signed with the tests' key."""
    monkeypatch.setenv("SYSEXTCTL_DEBIAN_MIRROR", server.url)
    agent.recipe({"archive": None, "suite": "trixie"})

    def serve(main, security):
        agent.publish(*main, root="/debian", suite="trixie")
        agent.publish(root="/debian", suite="trixie-updates")
        agent.publish(*security, root="/debian-security", suite="trixie-security")

    return serve


@pytest.mark.parametrize(
    ("fixed", "archive", "version"),
    [("1.0.0-1+deb13u1", "debian-security", "1.0.0-1+deb13u1"), ("1.0.0-1~deb13u1", "debian", "1.0.0-1")],
)
def test_the_highest_version_wins_and_the_lock_names_no_mirror(agent, debian, fixed, archive, version):
    debian([AGENT], [package("agent", fixed, {"usr/bin/agent": SCRIPT})])
    agent.run("lock")
    agent.run("build", "--locked", "--cache=empty")
    assert agent.locked() == {"agent": version}
    lock = Path("sysext.lock").read_text()
    assert f"https://snapshot.debian.org/archive/{archive}/2" in lock and "127.0.0.1" not in lock


def test_debians_own_keys_are_the_default(agent, debian):
    debian([AGENT], [])
    agent.recipe({"archive": None, "keyring": None, "suite": "trixie"})
    assert "bad signature" in agent.refusal()


def test_a_package_that_the_mirror_has_dropped_comes_from_its_snapshot(agent, debian, server):
    debian([AGENT], [])
    agent.run("lock")
    snapshot = Path("sysext.lock").read_text().partition("https://snapshot.debian.org")[2].partition('"')[0]
    server.add(f"/snapshots{snapshot}", server.files.pop(f"/debian/{AGENT.filename}"))
    agent.run(
        "build", "--locked", "--cache=empty", f"--mirror=https://snapshot.debian.org={server.url}/snapshots"
    )
    assert agent.files()["/usr/bin/agent"] == (0o755, SCRIPT)
