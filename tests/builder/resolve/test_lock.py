import gzip
import json
from pathlib import Path

import pytest

from sysextctl.base.digest import hash_bytes
from sysextctl.net import retry
from tests.support.recipes import SCRIPT, serve_agent, sha256, snapshot, write_recipe

LOCK = Path("sysext.lock")
GZIPPED = {"Content-Encoding": "gzip"}


def locked_download(version="1.0.0", source="agent"):
    return json.loads(LOCK.read_text())["extensions"]["agent"]["versions"][version][source]["downloads"][
        "arm64"
    ]


def recipe_with(keys):
    write_recipe(f"sources:\n  agent:\n    install: [{{to: /usr/bin/agent}}]\n    {keys}\n")


def test_the_lock_keeps_the_upstream_url_of_a_mirrored_download(run, server):
    recipe_with("url: https://upstream.test/agent\n    checksums: https://upstream.test/agent.sha256")
    server.add("/m/agent", SCRIPT)
    server.add("/m/agent.sha256", sha256(SCRIPT))
    run("build", "agent@1.0.0", "--mirror", f"https://upstream.test={server.url}/m")
    expected = {
        "url": "https://upstream.test/agent",
        "digest": f"sha256:{sha256(SCRIPT)}",
        "trust": "checksums",
    }
    assert locked_download() == expected
    assert "127.0.0.1" not in LOCK.read_text() + Path("dist/agent/index.json").read_text()


def test_a_sha512_checksum_file(run, server):
    digest = hash_bytes(SCRIPT, "sha512")
    recipe_with(f"url: {server.add('/agent', SCRIPT)}\n    checksums: {server.add('/s', digest)}")
    run("build", "agent@1.0.0")
    assert locked_download()["digest"] == f"sha512:{digest}"
    server.add("/s", sha256(SCRIPT))
    run("lock", "agent@1.0.0", "--update")
    server.add("/s", sha256(b"other"))
    assert "BYTES CHANGED" in run("lock", "agent@1.0.0", "--update", status=1).stderr


def test_only_an_explicit_flag_trusts_on_first_use(run, server):
    recipe_with(f"url: {server.add('/agent', SCRIPT)}")
    for command in ("build", "lock"):
        assert "--trust-on-first-use" in run(command, "agent@1.0.0", status=1).stderr
    assert server.requests == []
    run("lock", "agent@1.0.0", "--trust-on-first-use")
    assert locked_download()["trust"] == "first-use"
    run("build", "agent@1.0.0", "--locked", "--offline")
    server.add("/agent", b"changed")
    run("lock", "agent@1.0.0", "--trust-on-first-use", "--update")
    assert locked_download()["digest"] == f"sha256:{sha256(SCRIPT)}"


@pytest.mark.parametrize(
    ("served", "message"),
    [
        ("<html>Log in</html>", "HTML page"),
        ('<?xml version="1.0"?>\n<!-- a\nproxy -->\n<html>Log in</html>', "HTML page"),
        ("", "an empty file"),
        (lambda handler: handler.reply(200, gzip.compress(SCRIPT)[:-12], GZIPPED), "cut short"),
    ],
)
def test_what_is_not_the_file_is_not_trusted_on_first_use(run, server, monkeypatch, served, message):
    monkeypatch.setattr(retry, "pause", lambda seconds: None)
    recipe_with(f"url: {server.add('/agent', served)}")
    assert message in run("lock", "agent@1.0.0", "--trust-on-first-use", status=1).stderr


def test_a_gzipped_transfer_of_several_members_is_pinned_whole(run, server):
    parts = [SCRIPT, b"", bytes(3 << 20)]
    url = server.add("/agent", lambda h: h.reply(200, b"".join(map(gzip.compress, parts)), GZIPPED))
    recipe_with(f"url: {url}")
    run("lock", "agent@1.0.0", "--trust-on-first-use")
    assert locked_download()["digest"] == f"sha256:{sha256(b''.join(parts))}"


def test_a_password_that_cannot_be_sent_is_not_quoted(run, server):
    serve_agent(server)
    Path("netrc").write_text("machine 127.0.0.1 login me password 5€")
    stderr = run("lock", "agent@1.0.0", status=1).stderr
    assert stderr.endswith("that HTTP cannot carry\n  hint: copy it again, as plain ASCII\n")


def test_bytes_that_change_under_a_locked_version(run, server):
    serve_agent(server)
    run("lock", "agent@1.0.0")
    before = LOCK.read_bytes()
    serve_agent(server, b"changed, with a checksum file to match")
    assert "digest mismatch" in run("build", "agent@1.0.0", status=1).stderr
    assert "BYTES CHANGED" in run("lock", "agent@1.0.0", "--update", status=1).stderr
    recipe_with(f"url: {server.url}/1.0.0/agent\n    sha256: {sha256(b'a third')}")
    assert "BYTES CHANGED" in run("build", "agent@1.0.0", status=1).stderr
    assert LOCK.read_bytes() == before


def test_a_mistyped_digest_does_not_stick(run, server):
    url = server.add("/agent", SCRIPT)
    recipe_with(f"url: {url}\n    sha256: {sha256(b'typo')}")
    run("build", "agent@1.0.0", status=1)
    recipe_with(f"url: {url}\n    sha256: {sha256(SCRIPT)}")
    run("build", "agent@1.0.0")
    assert locked_download()["trust"] == "recipe"


def test_locked_and_offline(run, server):
    serve_agent(server)
    assert "run `sysextctl lock`" in run("build", "agent@1.0.0", "--locked", status=2).stderr
    assert "--offline" in run("build", "agent@1.0.0", "--offline", status=1).stderr
    assert (server.requests, LOCK.exists()) == ([], False)
    run("lock", "agent@1.0.0", "--arch", "arm64")
    assert "for x86-64" in run("lock", "agent@1.0.0", "--locked", status=2).stderr
    run("build", "agent@1.0.0", "--arch", "arm64", "--locked")
    server.requests.clear()
    run("build", "agent@1.0.0", "--arch", "arm64", "--locked", "--offline", "--out", "elsewhere")
    assert server.requests == []


def test_a_minor_stays_locked_until_an_update(run, server):
    for version in ("1.30.1", "1.30.2"):
        recipe = serve_agent(server, version=version) / "recipe.yaml"
    recipe.write_text(recipe.read_text() + f"versions: {{text: {server.add('/v', 'v1.30.1')}}}\n")
    Path("sysext.yaml").write_text("extensions: {agent: 1.30}")
    run("lock")
    server.add("/v", "v1.30.1\nv1.30.2\nv1.30.3-rc.1\nv1.31.0\n")
    assert "agent-1.30.1-arm64.raw" in run("build").stdout
    assert "pass one of them" in run("lock", "--update", "--locked", status=2).stderr
    run("lock", "--update")
    assert "agent-1.30.2-arm64.raw" in run("build", "--locked").stdout
    assert list(json.loads(LOCK.read_text())["extensions"]["agent"]["versions"]) == ["1.30.2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"formatVersion": 99, "extensions": []}', "upgrade sysextctl"),
        ("<<<<<<< HEAD\n{}", "merge conflict"),
        ('{"formatVersion": 1, "extensions": {"a": {"requests": {"1": "../x"}}}}', "is not a version"),
        ('{"formatVersion": 1, "extensions": {"a": {"requests": {"1.2": "1.3.0"}}}}', "not a release of 1.2"),
    ],
)
def test_a_lock_that_cannot_be_read_is_left_alone(run, server, text, message):
    serve_agent(server)
    LOCK.write_text(text)
    assert message in run("build", "agent@1.0.0", status=2).stderr
    assert LOCK.read_text() == text


def test_a_lock_checked_out_on_windows(run, server):
    serve_agent(server)
    run("lock", "agent@1.0.0")
    LOCK.write_bytes(LOCK.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert "built" in run("build", "agent@1.0.0", "--locked").stdout


def test_the_default_kubernetes_locks_from_its_pins_alone(run):
    downloads = json.loads(run("lock", "kubernetes", "--offline", "--json").stdout)["downloads"]
    assert len({download["digest"] for download in downloads}) == 8
    assert "https://dl.k8s.io/release/v1.36.4/bin/linux/arm64/kubelet" in {
        download["url"] for download in downloads
    }


@pytest.mark.parametrize("earlier", ["locked", "cached", "together"])
def test_a_digest_of_one_version_does_not_pass_for_another(run, server, earlier):
    server.add("/1.0.0/agent", SCRIPT)
    server.add("/2.0.0/agent", SCRIPT + b"# newer")
    recipe_with(f"url: {server.url}/${{{{version}}}}/agent\n    sha256: {sha256(SCRIPT)}")
    if earlier != "together":
        run("build", "agent@1.0.0")
    if earlier == "cached":
        LOCK.unlink()
    error = run("build", "agent@1.0.0", "agent@2.0.0", status=1).stderr
    assert "/2.0.0/agent: digest mismatch" in error
    if earlier != "together":  # where either download may end first
        assert "is that of another file" in error
    assert list(Path().glob("dist/agent/*2.0.0*")) == []
    server.add("/2.0.0/agent", SCRIPT)
    run("build", "agent@2.0.0")
    run("build", "agent@2.0.0", "--offline", "--out", "elsewhere")


def test_an_architecture_does_not_inherit_the_bytes_of_another(run, server):
    urls = [server.add(f"/{name}", SCRIPT + name.encode()) for name in "ab"]
    recipe_with(
        f"url: {urls[0]}\n    sha256: {sha256(SCRIPT + b'a')}\n    arch: {{arm64: {{url: {urls[1]}}}}}"
    )
    run("build", "agent@1.0.0", "--arch", "x86-64")
    assert f"{urls[1]}: digest mismatch" in run("build", "agent@1.0.0", status=1).stderr


def test_one_version_cannot_be_locked_with_two_choices_of_a_source(run, server):
    for version in ("1.0.0", "2.0.0"):
        serve_agent(server, version=version)
    Path("sysext.yaml").write_text(
        "extensions:\n  agent:\n  - {version: 1.0.0, architectures: [arm64]}\n"
        "  - {version: 1.0.0, architectures: [x86-64], sources: {agent: 2.0.0}}\n"
    )
    assert "sysext.yaml:3: agent 1.0.0 is wanted twice" in run("lock", status=2).stderr
    assert not LOCK.exists()


@pytest.mark.parametrize("query", ["private_token=hunter2", "sv=1&sig=hunter2", "X-Amz-Signature=hunter2"])
def test_a_secret_in_a_query_is_never_stored(run, server, query):
    url = server.add("/agent", lambda handler: handler.reply(200 if query in handler.path else 403, SCRIPT))
    recipe_with(f"url: {url}?{query}\n    sha256: {sha256(SCRIPT)}")
    refused = run("build", "agent@1.0.0", status=2).stderr
    assert "holds a secret" in refused
    recipe_with(f"url: {url}\n    sha256: {sha256(SCRIPT)}")
    built = run("build", "agent@1.0.0", "--mirror", f"{url}={url}?{query}").output
    assert "hunter2" not in refused + built + str(snapshot("."))


@pytest.mark.parametrize(
    "mirror",
    ["=http://me:hunter2/x@127.0.0.1", "=me:hunter2@127.0.0.1", "=http://me:hunter2 x@127.0.0.1", ""],
)
def test_a_mistyped_mirror_keeps_its_password(run, mirror):
    value = f"http://127.0.0.1{mirror}" if mirror else "http://me:hunter2/x@127.0.0.1"
    stderr = run("build", "--mirror", value, status=2).stderr
    assert ("***@127.0.0.1" in stderr, "hunter2" in stderr) == (True, False)


def test_no_secret_reaches_the_log_the_lock_or_the_output(run, server):
    run("keygen", "keys", env={"SYSEXTCTL_PASSPHRASE": "hunter2-phrase"})
    key = Path("keys/openpgp.key").read_text()
    serve_agent(server)
    server.faults["/1.0.0/agent"] = [lambda handler: handler.reply(503)]  # a retry names the URL too
    mirror = f"{server.url}={server.url.replace('//', '//me:hunter2-password@')}"
    secrets = {"SYSEXTCTL_PASSPHRASE": "hunter2-phrase", "SYSEXTCTL_OPENPGP_KEY": key, "GH_TOKEN": "hunter2"}
    log = run("build", "agent@1.0.0", "--mirror", mirror, "--json", env=secrets).output
    assert "retrying" in log
    assert all("Authorization" in headers for _, headers in server.requests)
    written = snapshot("dist")
    assert {"SHA256SUMS.gpg", "agent-1.0.0-arm64.provenance.json"} <= {path.name for path in written}
    for data in (log.encode(), Path("sysext.lock").read_bytes(), *written.values()):
        assert b"hunter2" not in data
        assert max(key.split(), key=len).encode() not in data
