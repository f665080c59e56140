"""Promotion copies the very bytes, or changes nothing. Each store has its own URL."""

import json
import shutil
from pathlib import Path

import pytest

import sysextctl
from tests.publish.stores import URL, file_of, write_recipe
from tests.support.recipes import snapshot

OLD, NEW = file_of("1.0.0"), file_of("1.0.1")
STORES = """\
url: https://project.example.org
architectures: [x86-64]
stores:
  staging: {to: a, url: https://a.example.org}
  production: {to: b, url: https://b.example.org}
"""


@pytest.fixture
def project(keys):
    def write(extensions="{}"):
        Path("sysext.yaml").write_text(f"{STORES}keyring: {keys}/openpgp.gpg\nextensions: {extensions}\n")

    write()
    return write


@pytest.fixture
def staged(project, built, keys):
    sysextctl.publish_images(built("1.0.0", "1.0.1"), "staging", keys=keys)


@pytest.fixture
def promote(run, keys):
    def invoke(*images, status=0, stores=("staging", "production"), keys=keys):
        before = snapshot("b")
        result = run("promote", *stores, *images, "--keys", keys, status=status)
        assert not status or snapshot("b") == before
        return result

    return invoke


def promoted(result):
    return {item["image"]["file"]: item["status"] for item in json.loads(result.stdout)["images"]}


@pytest.mark.slow
def test_every_kind_of_store_gives_and_takes_the_same_bytes(store, new_store, publish, built, run, keys):
    first, out, file = new_store("folder"), built("1.1.0+k3s1", note="a"), file_of("1.1.0+k3s1")
    publish(first, out)
    run("promote", first.url, store.destination, "demo", "--keys", keys, "--url", "https://b.example.org")
    assert store.offered() == {file} and store.index() == first.index()
    assert b"Path=https://b.example.org/demo/" in store.get("demo/demo.conf")
    assert "1.1.0+k3s1" in run("ls", store.destination, "demo", "--keyring", store.keyring).stdout

    assert (
        "gets no transfer files" in run("promote", store.destination, "last", "demo", "--keys", keys).stderr
    )
    parts = list(out.glob("demo/demo-1.1.0*"))
    assert len(parts) == 4
    assert all(Path("last/demo", part.name).read_bytes() == part.read_bytes() for part in parts)


def test_it_takes_the_projects_images_and_a_second_run_reads_none(staged, project, promote):
    project("{demo: 1.0.0}")
    assert promoted(promote("--dry-run", "--json")) == {OLD: "promoted"} and not Path("b").exists()
    assert promoted(promote("--json")) == {OLD: "promoted"}
    before = snapshot("b")
    Path("a/demo", OLD).unlink()
    assert promoted(promote("--json")) == {OLD: "skipped"} and snapshot("b") == before
    assert promoted(promote("demo@1.0", "DEMO@v1.0.1", "--json")) == {OLD: "skipped", NEW: "promoted"}


def test_a_lost_file_is_put_back(staged, promote):
    promote("demo")
    Path("b/demo", NEW).unlink()
    assert promoted(promote("demo", "--json"))[NEW] == "promoted"
    assert Path("b/demo", NEW).read_bytes() == Path("a/demo", NEW).read_bytes()


@pytest.mark.parametrize("spelling", ["production", "b/", "./a/../b", "file://{}/b"])
def test_a_store_has_its_own_url_however_it_is_spelled(project, built, run, keys, spelling):
    destination = spelling.format(Path.cwd())
    Path("a").mkdir()
    run("publish", built("1.0.0"), destination, "--keys", keys)
    run("republish", destination, "--keys", keys)
    assert "Path=https://b.example.org/demo/" in Path("b/demo/demo.conf").read_text()
    assert "warning" not in run("verify", "production").stderr


def test_a_stores_folder_lies_beside_the_project_file(staged, project, run, keys, monkeypatch):
    write_recipe(Path())
    project("{demo: [1.0.0, 1.0.2]}")
    monkeypatch.chdir("recipes")
    jobs = json.loads(run("matrix", "staging", "-f", "../sysext.yaml").stdout)["include"]
    assert [job["file"] for job in jobs] == [file_of("1.0.2")]
    run("rebuild", "staging", "demo@1.0.0", "-f", "../sysext.yaml")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("staging", "prodution", "demo"), "did you mean 'production'"),
        (("stagin", "production", "demo"), "there is no store 'stagin'"),
        (("production", "staging", "demo"), "no such folder"),
        (("staging", "staging", "demo"), "both the source and the destination"),
        (("./a", "staging", "demo"), "both the source and the destination"),
        (("https://b.example.org/", "production", "demo"), "both the source and the destination"),
        (("staging", "https://b.example.org", "demo"), "cannot publish to"),
        (("staging", "production"), "no project file says"),
        (("staging", "production", "other"), "other is not published"),
        (("staging", "production", "demo", "demo@1.0.7"), "there are: 1.0.1, 1.0.0"),
        (("staging", "production", "demo@"), "empty version"),
        (("staging", "production", "demo", "--arch", "arm64"), "for arm64"),
        (("staging", "production", "demo", "--url", "b.example.org"), "b.example.org"),
    ],
)
def test_bad_input_changes_nothing(staged, promote, arguments, said):
    assert said in promote(*arguments, stores=(), status=2).stderr


@pytest.mark.parametrize("to", ["~/b", "$STORE", "stores/${STAGE}"])
def test_a_destination_that_only_a_shell_would_expand_is_refused(staged, promote, to):
    file = Path("sysext.yaml")
    file.write_text(file.read_text().replace("to: b,", f"to: '{to}',"))
    assert "is expanded there" in promote("demo", status=2).stderr


def test_all_that_the_project_asks_for_must_be_there(staged, project, promote):
    project("{demo: [1.0.0, 1.0.2]}")
    assert "has no demo 1.0.2 for x86-64" in promote(status=2).stderr


@pytest.mark.parametrize("pattern", [NEW, "*1.0.1*.spdx.json", "*1.0.1*.provenance.json", "index.json"])
def test_one_changed_byte_stops_it(staged, promote, pattern):
    (path,) = Path("a/demo").glob(pattern)
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    for options in ((), ("--dry-run",)):
        assert path.name in promote("demo@1.0.0", "demo@1.0.1", *options, status=1).stderr


@pytest.mark.parametrize("where", ["staging", "production"])
def test_an_image_that_either_store_withdrew_is_refused(staged, promote, run, keys, where):
    promote("demo@1.0.1")
    run("withdraw", where, "demo@1.0.1", "--keys", keys)
    assert "was withdrawn" in promote("demo@1.0.0", "demo@1.0.1", status=1).stderr


@pytest.mark.parametrize(
    ("other", "said"), [({"text": "x"}, "other files"), ({"compression": "gzip"}, "bytes")]
)
def test_a_name_that_has_other_bytes_is_refused(staged, promote, built, keys, other, said):
    sysextctl.publish_images(built("1.0.1", **other), "production", keys=keys)
    assert said in promote("demo@1.0.1", status=1).stderr


def test_the_stores_may_have_different_keys(project, promote, built, run, keys, other_keys):
    theirs = other_keys / "openpgp.gpg"
    sysextctl.publish_images(built("1.0.1"), "staging", keys=other_keys, keyring=theirs)
    assert "--from-keyring" in promote("demo", status=1).stderr
    promote("demo", "--from-keyring", theirs)
    run("verify", "production")
    run("verify", "production", "--keyring", theirs, status=1)


def test_requirements_must_be_met_in_the_target(staged, promote, run, keys):
    write_recipe(Path(), "user")
    with Path("recipes/user/recipe.yaml").open("a") as recipe:
        recipe.write('requires: ["demo >=1.0.1", "containerd >=1.6"]\n')  # Flatcar has the second
    sysextctl.publish_images(sysextctl.build("user@2.0.0")[0].path.parent, "staging", keys=keys)
    assert "requires demo >=1.0.1, but this store has none" in promote("user", status=1).stderr
    assert "this store has 1.0.0" in promote("user", "demo@1.0.0", status=1).stderr
    promote("user", "demo@1.0.1")
    promote("user")
    run("withdraw", "production", "demo@1.0.1", "--keys", keys)
    promote("user", status=1)


@pytest.mark.parametrize(("host", "status"), [("flatcar-stable", 0), ("[flatcar-stable, flatcar-lts]", 1)])
def test_the_projects_hosts_must_meet_what_the_target_does_not(project, promote, keys, host, status):
    write_recipe(Path(), "user")
    with Path("recipes/user/recipe.yaml").open("a") as recipe:
        recipe.write('requires: ["containerd >=2"]\n')
    sysextctl.publish_images(sysextctl.build("user@2.0.0")[0].path.parent, "staging", keys=keys)
    project(f"{{}}\nhost: {host}")
    assert ("requires containerd >=2" in promote("user", status=status).stderr) == bool(status)


def test_a_minor_means_its_listed_release_on_the_architectures_of_its_pools(staged, project, promote):
    project("{demo: 1.0.0}\npools: {a: {architecture: x86-64}}")
    file = Path("sysext.yaml")
    file.write_text(file.read_text().replace("architectures: [x86-64]\n", ""))
    assert promoted(promote("demo@1.0", "--json")) == {OLD: "promoted"}


def test_a_copy_of_a_served_store_does_not_name_its_source(built, keys, server, run):
    sysextctl.publish_images(built("1.0.0"), "a", keys=keys)
    server.folder = Path("a").absolute()
    mirror = ("--mirror", f"{URL}={server.url}", "--keys", keys)
    assert "both the source and" in run("promote", URL, "a", "demo", *mirror, status=2).stderr
    Path("sysext.yaml").write_text(f"url: {URL}\n")
    run("promote", URL, "b", "demo", *mirror)
    assert not Path("b/demo/demo.conf").exists()


@pytest.mark.parametrize("format_", ["squashfs", "verity"])
def test_a_store_of_the_last_release_is_listed_searched_promoted_and_pruned(format_, run, other_keys):
    shutil.copytree(Path(__file__).parents[1] / "stored/release-2a6effe" / format_, ".", dirs_exist_ok=True)
    listed = run("ls", "store").stdout
    assert "v1.2.2-r1" in listed and "withdrawn" in listed and "v1.2.3-r1" in listed
    assert "(withdrawn)" in run("find", "agent", "--from", "store").stdout

    theirs = ("--keyring", other_keys / "openpgp.gpg")
    done = run(
        "promote", "store", "new", "--keys", other_keys, *theirs, "--from-keyring", "old-keys/openpgp.gpg"
    )
    assert ("keeps its verity signature" in done.stderr) == (format_ == "verity")
    run("verify", "new", *theirs)
    images = list(Path("new/agent").glob("*.raw"))
    assert images and all(i.read_bytes() == Path("store/agent", i.name).read_bytes() for i in images)

    run("prune", "store", "--keep", "1", "--keys", "keys", "--yes")
    assert not list(Path("store").rglob("*1.2.2*")) and list(Path("store").glob("*1.2.3*"))
    assert "warning" not in run("verify", "store", "--keyring", "old-keys/openpgp.gpg").stderr
