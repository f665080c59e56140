"""Wrong input and damaged stores. The rules are the same for every kind of store, so a folder serves."""

import base64
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import sysextctl
from sysextctl.publish.merge import united
from sysextctl.release.index import Image, Index
from tests.publish.stores import file_of, write_recipe

OLD, NEW = file_of("1.0.0"), file_of("1.0.1")


@pytest.fixture
def kind():
    return "folder"


@pytest.fixture
def folder(store, publish, built):
    """The folder of an extension that has 1.0.0."""
    publish(store, built("1.0.0"))
    return Path(store.destination, "demo")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "destination",
    [
        "",
        "https://example.org/x",
        "s3:/bucket",
        "host:/srv",
        "s3://",
        "github://team",
        "oci://plain",
        "oci://a.b/c:d",
    ],
)
def test_a_wrong_destination(run, built, keys, destination):
    assert "write " in run("publish", built("1.0.0"), destination, "--keys", keys, status=2).stderr


@pytest.mark.parametrize("file", [OLD, "index.json"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-1] + b" ")])
def test_damaged_output_is_never_signed(store, publish, built, file, harm):
    out = built("1.0.0")
    shutil.copytree(built("2.0.0", name="agent") / "agent", out / "agent")
    harm(out / "demo" / file)
    assert file in publish(store, out, status=1).stderr
    assert not Path(store.destination).exists()


def test_the_output_of_many_jobs_is_gathered(store, publish, built, run, keys):
    one, two = built("1.0.0"), built("1.0.0", arch="arm64")
    clash = run("publish", one, built("1.0.0", text="other"), store.destination, "--keys", keys, status=2)
    assert "differs from" in clash.stderr
    run("publish", one, two / "demo", one, store.destination, "--keys", keys)
    assert store.offered() == {OLD, file_of("1.0.0", "arm64")}
    shutil.copytree(two, one, dirs_exist_ok=True)
    assert "merge-multiple" in publish(store, one, status=2).stderr
    assert "and then the store" in run("publish", one, status=2).stderr
    assert "no such folder" in publish(store, "absent", status=2).stderr


def test_a_refusal_changes_no_extension(store, folder, publish, built):
    before, out = contents(store.destination), built("1.0.0", text="other")
    shutil.copytree(built("2.0.0", name="agent") / "agent", out / "agent")
    for options in ((), ("--dry-run",)):
        assert "revision" in publish(store, out, *options, status=1).stderr
    assert "skipped" in publish(store, built("1.0.0")).stdout
    assert contents(store.destination) == before


@pytest.mark.parametrize("file", ["index.json", "SHA256SUMS", "SHA256SUMS.gpg"])
def test_a_changed_file_is_refused_and_a_deleted_one_restored(store, folder, publish, built, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:-2] + b"\0\0")
    assert f"{file}: is not what was last published" in publish(store, built("1.0.1"), status=1).stderr
    (folder / file).unlink()
    publish(store, built("1.0.1"))
    assert store.offered() == {OLD, NEW}


@pytest.mark.parametrize("file", ["index.json", "SHA256SUMS", "demo.conf", "../escape"])
def test_an_altered_journal_is_never_shown(store, folder, publish, built, file):
    entry = json.loads((folder / ".journal-00000001").read_text())
    entry["files"][file] = base64.b64encode(base64.b64decode(entry["files"].get(file, "")) + b"\n").decode()
    (folder / ".journal-00000002").write_text(json.dumps(entry))
    before = contents(store.destination)
    assert ".journal-00000002" in publish(store, built("1.0.1"), status=1).stderr
    assert contents(store.destination) == before


def test_an_old_or_a_foreign_entry_drops_nothing(store, folder, publish, built, run, keys):
    publish(store, built("1.0.1"))
    run("withdraw", store.destination, "demo@1.0.0", "--keys", keys)
    shutil.copy(folder / ".journal-00000001", folder / ".journal-00000009")
    run("republish", store.destination, "--keys", keys)
    assert store.offered() == {NEW} and len(list(folder.glob(".*"))) == 3

    publish(store, built("2.0.0", name="agent"))
    shutil.copy(folder / "../agent/.journal-00000001", folder / ".journal-00000011")
    assert "index of 'agent'" in publish(store, built("1.0.2"), status=1).stderr


def test_a_store_that_was_built_in_place_is_merged_once_signed(store, publish, built, run, keys):
    shutil.copytree(built("1.0.0"), store.destination)
    assert "cannot be verified" in publish(store, built("1.0.1"), status=1).stderr
    run("sign", store.destination, "--keys", keys)
    publish(store, built("1.0.1"))
    write_recipe(Path())
    run("build", "demo@1.0.2", "--arch", "x86-64", "--out", store.destination, "--keys", keys)
    publish(store, built("1.1.0"))
    assert store.offered() == {OLD, NEW, file_of("1.0.2"), file_of("1.1.0")}


def test_a_strangers_file_is_not_overwritten(store, folder, publish, built):
    out = built("1.0.1")
    (folder / NEW).write_bytes(b"somebody may have pinned this")
    assert "in no index" in publish(store, out, status=1).stderr
    assert (folder / NEW).read_bytes() == b"somebody may have pinned this"
    shutil.copy(out / "demo" / NEW, folder)
    publish(store, out)
    sysextctl.verify(store.destination, keyring=store.keyring)


def test_a_lost_image_is_named_and_put_back(store, folder, publish, built):
    (folder / OLD).unlink()
    abandoned, under_way = folder / ".a.part", folder / ".b.part"
    abandoned.touch(), under_way.touch(), os.utime(abandoned, (0, 0))
    assert f"lacks {OLD}" in publish(store, built("1.0.1")).stderr
    assert "skipped" not in publish(store, built("1.0.0")).stdout
    assert "skipped" in publish(store, built("1.0.0")).stdout
    assert store.offered() == {OLD, NEW}
    assert list(folder.glob(".*.part")) == [under_way]


def test_withdrawing_names_exactly_one_revision(store, folder, publish, built, run, keys):
    publish(store, built("1.0.0", arch="arm64"))
    for wrong, said in (
        ("demo", "names no version"),
        ("demo@1.0", "'1.0.0'"),
        ("dmeo@1.0.0", "not published"),
    ):
        assert said in run("withdraw", store.destination, wrong, "--keys", keys, status=2).stderr
    dry = run("withdraw", store.destination, "demo@1.0.0", "--dry-run", "--keyring", store.keyring)
    assert dry.stdout.count("would be withdrawn") == 2
    run("withdraw", store.destination, "demo@1.0.0", "--arch", "aarch64", "--keys", keys)
    assert store.offered() == {OLD}


def test_withdrawing_says_that_a_later_revision_stays(store, publish, run, keys):
    Path("recipes/demo").mkdir(parents=True)
    Path("recipes/demo/recipe.yaml").write_text(
        "{name: demo, description: A demo, files: [{to: /usr/share/demo, text: new}]}"
    )
    Path("sysext.yaml").write_text("extensions: {demo: [2.0.0, {version: 2.0.0, revision: 1}]}")
    run("build", "--arch", "arm64")
    publish(store, "dist")
    assert "demo@2.0.0-r1" in run("withdraw", store.destination, "demo@2.0.0", "--keys", keys).stderr
    assert "warning" not in run("withdraw", store.destination, "demo@2.0.0-r1", "--keys", keys).stderr
    rebuilt = run("build", "--arch", "arm64", "--out", store.destination, "--keys", keys).stdout
    assert rebuilt.count("withdrawn, so not offered") == 2


def test_a_flat_manifest_of_another_tool_is_kept(store, folder, publish, built):
    theirs = f"{'0' * 64}  other-1.0-x86-64.raw\n"
    (folder / "../SHA256SUMS").write_text(theirs)
    assert "left alone" in publish(store, built("1.0.1"), "--flat").stderr
    assert store.get("SHA256SUMS") == theirs.encode() and store.get(OLD)


def test_the_matrix_notices_a_changed_recipe_and_a_forged_store(store, folder, run, other_keys):
    write_recipe(Path(), text="a fix")
    Path("sysext.yaml").write_text(
        f"keyring: {store.keyring}\narchitectures: [x86-64]\nextensions: {{demo: 1.0.0}}"
    )
    plain = run("matrix", store.destination)
    assert plain.stdout == '{"include":[]}\n' and "higher `revision`" in plain.stderr
    assert OLD in run("matrix", store.destination, "--changed").stdout
    write_recipe(Path())
    assert run("matrix", store.destination, "--changed").output == '{"include":[]}\n'
    assert "no store" in run("matrix", status=2).stderr
    for location in (store.destination, store.url):
        run("matrix", location, "--keyring", other_keys / "openpgp.gpg", status=1)


def test_the_matrix_gives_each_image_a_node_that_meets_its_requirements(run):
    write_recipe(Path())
    write_recipe(Path(), "agent")
    with open("recipes/agent/recipe.yaml", "a") as recipe:
        recipe.write('requires: ["demo <2"]\n')
    Path("sysext.yaml").write_text(
        "architectures: [arm64]\nextensions: {demo: [1.0.0, 1.1.0, 2.0.0], agent: 3.0.0}"
    )
    assert [job.node for job in sysextctl.missing_images("store")] == [
        "demo@1.0.0 agent@3.0.0",
        "demo@1.1.0 agent@3.0.0",
        "demo@2.0.0",
        "agent@3.0.0 demo@1.1.0",
    ]


def test_a_rotated_store_is_read_with_the_old_keyring_but_not_signed_with_the_old_key(
    store, folder, publish, built, run, keys
):
    run("keygen", "next", "--rotate-from", keys)
    run("republish", store.destination, "--keys", "next")
    write_recipe(Path())
    Path("sysext.yaml").write_text(f"keyring: {store.keyring}\nextensions: {{demo: 1.0.0}}")
    assert run("matrix", store.destination, "--arch", "x86-64").stdout == '{"include":[]}\n'
    run("publish", built("1.0.1"), store.destination, "--dry-run")
    assert "bad signature" in publish(store, built("1.0.1"), status=1).stderr
    publish(store, built("1.0.1"), keys="next")
    assert len(sysextctl.verify(store.destination)[0].images) == 2


def index_of(withdrawn_by_patch):
    blank = {"name": "demo", "revision": 0, "architecture": "arm64", "size": 1, "tree_digest": ""}
    image = Image(file="", version="1", sha256="0" * 64, sha512="0" * 128, **blank)
    return Index(name="demo").with_images(
        replace(image, file=f"demo-{patch}", version=f"1.0.{patch}", withdrawn=withdrawn)
        for patch, withdrawn in withdrawn_by_patch.items()
    )


@given(st.dictionaries(st.integers(0, 12), st.booleans()), st.dictionaries(st.integers(0, 12), st.booleans()))
def test_merging_keeps_every_image_and_withdrawal_in_either_order(one, other):
    expected = index_of({patch: one.get(patch, False) or other.get(patch, False) for patch in one | other})
    assert (
        united(index_of(one), index_of(other), "") == expected == united(index_of(other), index_of(one), "")
    )


def test_a_url_that_was_set_after_the_build_gives_the_store_its_transfers(run, new_store, publish, tmp_path):
    store = new_store("folder")
    write_recipe(tmp_path)
    run("build", "demo@1.0.0", "--arch", "x86-64")
    (tmp_path / "sysext.yaml").write_text(f"url: {store.url}\n")
    assert f"{store.url}/demo/demo-1.0.0-x86-64.raw" in publish(store, "dist").stdout
    assert f"Path={store.url}/demo" in store.get("demo/demo.conf").decode()


def test_each_image_that_the_project_does_not_mean_is_named(store, publish, built):
    def named(project, *options):
        Path("sysext.yaml").write_text(project)
        said = publish(store, out, *options).stderr
        return [file for file in (OLD, NEW) if f"{file} is not among" in said]

    out = built("1.0.0", "1.0.1")
    assert named("architectures: [arm64]") == []
    assert named("extensions: {demo: [1.0.0, 1.0.1, 2.0.0]}") == []
    assert named("extensions: {demo: 1.0.0}", "--dry-run") == [NEW]
    assert named("extensions: {agent: 1.0.0}") == [OLD, NEW]
    assert named("{architectures: [arm64], extensions: {demo: 1.0.0}}") == [OLD, NEW]
    write_recipe(Path("elsewhere"))
    with open("elsewhere/recipes/demo/recipe.yaml", "a") as recipe:
        recipe.write("revision: 1\n")
    assert named("extensions: {demo: 1.0.0}", "--recipes", "elsewhere/recipes") == [OLD, NEW]
    assert store.offered() == {OLD, NEW}


def test_a_recipe_that_cannot_be_read_does_not_stop_a_publish(store, publish, built):
    write_recipe(Path())
    Path("recipes/demo/recipe.yaml").write_text("name: [")
    Path("sysext.yaml").write_text("extensions: {demo: 1.0.0}")
    assert "cannot tell which images the project means" in publish(store, built("1.0.0")).stderr
    assert store.offered() == {OLD}
