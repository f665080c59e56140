"""Every kind of source keeps one contract. A new kind needs a fixture in FIXTURES."""

import json
import shutil
from pathlib import Path

import pytest

from sysextctl.base.arch import Arch
from sysextctl.builder.lock import Download, LockedSource, load_lock
from sysextctl.builder.recipe.catalog import Catalog
from sysextctl.builder.recipe.model import KIND_KEYS
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.interface import Pinned
from sysextctl.builder.sources.kinds import KINDS, locate
from sysextctl.net.web import Client
from sysextctl.release.index import Component
from tests.support.apt_archive import KEYRING, package, publish
from tests.support.containers import OciImage
from tests.support.recipes import SCRIPT, image_files, sha256, tar_bytes, write_recipe

OTHER = SCRIPT + b"# changed\n"
AGENT = ("agent@1.0.0", "--arch=x86-64")


def url_source(server, content):
    archive = tar_bytes({"app/agent": content})
    server.add("/1.0.0/agent.tgz", archive)
    sums = server.add("/SUMS", f"{sha256(archive)}  agent.tgz\n")
    return {"url": server.url + "/${{version}}/agent.tgz", "checksums": sums}


def path_source(server, content):
    file = Path("recipes/agent/1.0.0/app/agent")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return {"path": "${{version}}"}


def image_source(server, content):
    OciImage({"amd64": [{"app/agent": content}]}).serve(server, "team/agent", "v1.0.0")
    return {"image": server.url.removeprefix("http://") + "/team/agent:v${{version}}"}


def apt_source(server, content):
    archive = publish(server, [package("agent", files={"app/agent": content})])
    write_recipe(files={"archive.asc": KEYRING})
    return {"apt": {"archive": archive, "keyring": "archive.asc", "suite": "stable", "packages": ["agent"]}}


# Each offers `content` as app/agent of version 1.0.0, and returns the keys of a source for it.
FIXTURES = {"url": url_source, "path": path_source, "image": image_source, "apt": apt_source}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture
def offer(kind, server):
    def write(content=SCRIPT, **more):
        keys = FIXTURES[kind.key](server, content) | more
        keys["install"] = [{"from": "app/agent", "to": "/usr/bin/agent"}]
        write_recipe(f"sources: {json.dumps({'agent': keys})}\n")

    write()
    return write


def image(out="dist"):
    return Path(out, "agent/agent-1.0.0-x86-64.raw")


def components():
    return json.loads(Path("dist/agent/index.json").read_text())["images"][0]["components"]


def locked():
    return [download for *_, download in load_lock(Path("sysext.lock")).downloads()]


def test_the_table_the_recipe_keys_and_the_fixtures_agree():
    assert set(KINDS) == set(KIND_KEYS) == set(FIXTURES)


def test_locating_fills_placeholders_and_asks_no_server(kind, offer, server):
    source = Catalog([Path("recipes")]).load("agent").sources["agent"]
    location = locate(source, "1.0.0", "1.0.0", Arch.X86_64)
    assert location.kind == kind.key
    assert ("agent" if kind.key == "apt" else "1.0.0") in location.address  # an archive chooses the version
    assert server.requests == []


def test_it_installs_its_files_and_the_index_says_what_the_lock_says(kind, offer, run):
    run("build", *AGENT)
    files = {path: file for path, file in image_files(image()).items() if not path.endswith("/copyright")}
    assert files == {"/usr/bin/agent": (0o755, SCRIPT)}
    assert bool(locked()) == kind.needs_lock
    named = ("agent/agent", "1.0.0-1") if kind.key == "apt" else ("agent", "1.0.0")
    assert (components()[0]["name"], components()[0]["version"]) == named
    listed = [(each["url"], each["digest"], each["trust"]) for each in components() if each.get("url")]
    assert listed == [(each.url, each.digest, each.trust) for each in locked()]
    for download in locked():
        assert [other for other in KINDS.values() if other.owns(download)] == [kind]


def test_what_was_just_built_is_current(offer, run):
    Path("sysext.yaml").write_text(
        "url: https://example.org\narchitectures: [x86-64]\nextensions: {agent: 1.0.0}"
    )
    run("build")
    assert "warning" not in run("render", "ignition", "--pin=hash").stderr


def test_a_filled_cache_survives_pruning_and_builds_the_same_bytes_offline(offer, run, server):
    Path("sysext.lock").write_text('{"formatVersion": 1}')
    run("build", *AGENT)
    run("cache", "fill", "vendor")
    stray = Path("vendor/blobs/sha256", sha256(b"stray"))
    stray.parent.mkdir(parents=True, exist_ok=True)
    stray.write_bytes(b"stray")
    run("cache", "prune", "--cache=vendor")
    assert not stray.exists()
    server.requests.clear()
    run("build", *AGENT, "--locked", "--cache=vendor", "--out=again")
    assert server.requests == []
    assert image("again").read_bytes() == image().read_bytes()


def test_other_bytes_are_refused_if_locked_and_else_rebuilt(kind, offer, run):
    run("build", *AGENT)
    before = locked()
    offer(OTHER)
    run("lock", *AGENT, "--update", status=1 if kind.needs_lock else 0)
    run("build", *AGENT)
    assert locked() == before
    assert image_files(image())["/usr/bin/agent"][1] == (SCRIPT if kind.needs_lock else OTHER)


def test_a_digest_in_the_recipe_is_enforced(offer, run):
    run("build", *AGENT)
    right = components()[0]["digest"]
    shutil.rmtree("dist")
    Path("sysext.lock").unlink(missing_ok=True)
    offer(sha256=sha256(b"another file"))
    run("build", *AGENT, status=1)
    assert not image().exists()
    offer(sha256=right)
    run("build", *AGENT)
    assert components()[0]["digest"] == right


def test_a_signed_release_is_rebuilt_from_its_index(offer, run):
    run("keygen", "keys")
    run("build", *AGENT, "--keys=keys")
    Path("sysext.lock").unlink(missing_ok=True)
    assert "identical" in run("rebuild", "dist", "--keyring=keys/openpgp.gpg", "--json").stdout


def test_a_pinned_source_may_hold_several_downloads_but_a_lock_only_of_packages(server, tmp_path):
    downloads = tuple(
        Download(url=server.add(f"/{name}", name), digest=f"sha256:{sha256(name.encode())}", trust="recipe")
        for name in ("a", "b")
    )
    pinned = Pinned(kind="url", architecture=Arch.X86_64, address=downloads[0].url, downloads=downloads)
    kind, cache = KINDS["url"], Cache(tmp_path / "cache", Client())
    assert [path.read_text() for path in kind.fetch(pinned, cache, tmp_path)] == ["a", "b"]
    assert kind.digests(pinned, cache) == {each.digest for each in downloads}
    declared = Component(name="agent", version="1", digest="", trust="")
    assert [each.url for each in kind.components(pinned, None, declared)] == [d.url for d in downloads]
    with pytest.raises(ValueError, match="one download"):
        LockedSource.of("1", None, {Arch.X86_64: downloads})
