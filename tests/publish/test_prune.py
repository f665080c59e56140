"""Pruning deletes only what nobody was told to keep, and a pruned name stays taken."""

import base64
import gzip
import json
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import sysextctl
from sysextctl.base import limits
from sysextctl.publish.merge import united
from sysextctl.publish.retention import Mentions, Retention
from sysextctl.publish.stores import folder as folder_store
from sysextctl.release.index import Image, Index, Pruned, decode_index, encode_index, version_label
from tests.publish.stores import file_of, folder_of, write_recipe
from tests.support.recipes import sha256, snapshot

VERSIONS = ("1.0.0", "1.0.1", "1.0.2", "1.1.0")


@pytest.fixture
def out(built, keys):
    out = built(*VERSIONS)
    sysextctl.publish_images(out, "store", keys=keys)
    return out


@pytest.fixture
def prune(keys):
    def invoke(**options):
        done = sysextctl.prune_store("store", **{"keep": 1, "keys": keys} | options)
        return [item.image.version for item in done.images]

    return invoke


def image(version, revision=0, architecture="x86-64", **facts):
    file = f"demo-{version_label('v', version, revision)}-{architecture}.raw"
    digests = {"sha256": sha256(file.encode()), "sha512": sha256(file.encode()[::-1]) * 2, "tree_digest": ""}
    facts |= {"revision": revision, "architecture": sysextctl.Arch(architecture), "size": 1}
    return Image(file=file, name="demo", version=version, version_prefix="v", **digests, **facts)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["folder", "s3", "github"])
def test_it_frees_a_store_and_its_flat_copies(store, publish, built, run, keys):
    gone, kept = file_of("1.0.0+k3s1"), file_of("1.0.1")
    publish(store, built("1.0.0+k3s1", "1.0.1"), "--flat")
    names = folder_of(store).names()
    listed = run("prune", store.destination, "--keep", "1", "--keyring", store.keyring)
    assert gone in listed.stdout and "no longer boots" in listed.stderr and "--yes" in listed.stderr
    assert folder_of(store).names() == names

    run("prune", store.destination, "--keep", "1", "--keys", keys, "--yes")
    flat = "latest/" if store.kind == "github" else ""
    assert store.offered() == {kept} and gone.encode() not in store.get(f"{flat}SHA256SUMS")
    assert not any(
        store.get(path) for path in (flat + gone, f"demo/{gone}", f"demo/{gone.replace('+', ' ')}")
    )
    assert [name for name in folder_of(store).names() if "1.0.0" in name] == []
    assert "warning" not in run("verify", store.url, "demo", "--keyring", store.keyring).stderr


def test_a_pruned_name_is_never_used_again(out, prune, built, run, keys):
    sysextctl.publish_images(out, "staging", keys=keys)
    assert prune(yes=True) == ["1.0.0", "1.0.1"] and prune(yes=True) == []
    sysextctl.publish_images(built("1.0.3"), "store", keys=keys)
    write_recipe(Path())
    before = snapshot("store")
    for command in (
        ("publish", built("1.0.0"), "store"),
        ("publish", built("1.0.0", text="other"), "store"),
        ("promote", "staging", "store", "demo@1.0.0"),
        ("build", "demo@1.0.0", "--out", "store"),
    ):
        assert "was pruned" in run(*command, "--keys", keys, status=1).stderr
    assert snapshot("store") == before


def test_an_old_index_that_is_put_back_does_not_undo_it(out, prune, run, keys):
    old = {path: path.read_bytes() for path in Path("store/demo").glob("[iS]*")}
    prune(yes=True)
    for path, data in old.items():
        path.write_bytes(data)
    assert "republish" in run("sign", "store", "--keys", keys, status=1).stderr
    run("republish", "store", "--keys", keys)
    assert len(sysextctl.verify("store", keyring=keys / "openpgp.gpg")[0].images) == 2


def test_a_pruned_image_can_be_recalled_and_a_recall_outlives_pruning(out, prune, run, keys):
    run("withdraw", "store", "demo@1.0.0", "--recall", "--keys", keys)
    prune(yes=True)
    assert "pruned, recalled" in run("withdraw", "store", "demo@1.0.1", "--recall", "--keys", keys).stdout
    run("withdraw", "store", "demo@1.0.1", "--keys", keys)
    pruned = json.loads(Path("store/demo/index.json").read_text())["pruned"]
    assert [(each["version"], each["withdrawn"], each["recalled"]) for each in pruned] == [
        ("1.0.0", True, True),
        ("1.0.1", True, True),
    ]


def test_it_keeps_what_the_lock_and_the_project_name(out, prune):
    Path("sysext.lock").write_text(
        '{"formatVersion": 1, "extensions": {"demo": {"versions": {"1.0.0": {}}}}}'
    )
    assert prune() == ["1.0.1"]
    Path("sysext.yaml").write_text(
        'extensions: {demo: "1.0"}\npools: {held: {versions: {demo: 1.0.1}}, others: {}}\n'
    )
    assert prune() == []


def test_it_keeps_a_listed_version_that_no_pool_has(out, prune):
    Path("sysext.yaml").write_text(
        "extensions: {demo: [1.0.0, 1.1.0]}\npools: {a: {versions: {demo: 1.1.0}}}\n"
    )
    assert prune() == ["1.0.1"]


def test_a_full_store_takes_no_image_and_can_still_be_changed(out, prune, built, run, keys, monkeypatch):
    new = built("1.1.1")
    monkeypatch.setattr(limits, "METADATA_BYTES", Path("store/demo/.journal-00000001").stat().st_size + 900)
    assert "sysextctl prune" in run("publish", new, "store", "--keys", keys, status=1).stderr
    run("withdraw", "store", "demo@1.0.0", "--recall", "--keys", keys)
    assert prune(yes=True) == ["1.0.0", "1.0.1"]
    run("publish", new, "store", "--keys", keys)


@pytest.mark.parametrize("pin", ["hash", "signature"])
@pytest.mark.parametrize("form", ["butane", "ignition"])
def test_it_keeps_what_a_rendered_config_uses(out, prune, run, keys, form, pin):
    Path("sysext.yaml").write_text(f"keyring: {keys}/openpgp.gpg\nextensions: {{demo: 1.0.0}}\n")
    config = run("render", form, "--out", out, "--arch", "x86-64", "--pin", pin).stdout
    Path("sysext.yaml").unlink()
    Path("crlf").write_text(config, encoding="utf-16", newline="\r\n")
    Path("user-data.gz").write_bytes(gzip.compress(config.encode()))
    assert prune(keep_used_by="crlf") == prune(keep_used_by=["user-data.gz"]) == ["1.0.1"]


MENTIONED = Index(name="demo").with_images(
    [image("1.0.1+k3s1"), image("1.0.1+k3s1", 2), image("1.0.1+k3s1", 0, "arm64"), image("1.0.1+k3s10")]
)
ARM, FIRST, REVISED, _ = MENTIONED.images
ENCODINGS = {
    "url": quote,
    "json": json.dumps,
    "escaped": lambda text: json.dumps(text).replace("/", "\\/").replace("+", "\\u002B"),
    "crlf": lambda text: base64.encodebytes(gzip.compress(text.encode())).decode().replace("\n", "\r\n\t"),
    "members": lambda text: base64.b64encode(
        gzip.compress(b"first\n") + gzip.compress(text.encode())
    ).decode(),
    "base64": lambda text: f"data:;base64,{base64.b64encode(text.encode()).decode()}",
    "wrapped": lambda text: "value: |\n  " + base64.encodebytes(text.encode()).decode().replace("\n", "\n  "),
    "gzip": lambda text: f"data:;base64,{base64.b64encode(gzip.compress(text.encode())).decode()}",
}


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(sorted(ENCODINGS.keys() - {"url"})), max_size=1),
    st.lists(st.sampled_from(sorted(ENCODINGS)), max_size=2),
    st.sampled_from(
        [
            (FIRST.url_in("https://a.example.org"), [FIRST]),
            (f"sha512-{REVISED.sha512}", [REVISED]),
            (ARM.sha256.upper(), [ARM]),
            ("fetch.sh demo=1.0.1+k3s1-r2", [REVISED]),
            ("demo@1.0.1+k3s1", [ARM, FIRST, REVISED]),
            ("demo-v1.0.1+k3s1-%a.raw", [ARM, FIRST, REVISED]),
            ("demo-v1.0.1+k3s100-arm64.raw", []),
        ]
    ),
)
def test_a_mention_is_found_under_any_encoding(outer, inner, case):
    text = f"# Some words come before it, and some after it\n{case[0]}\nand so on"
    for name in inner + outer:
        text = ENCODINGS[name](text)
    assert Mentions(text, "").among(MENTIONED) == {each.file for each in case[1]}


def test_a_backslash_hides_no_mention():
    index = replace(MENTIONED, name="test", images=(replace(FIRST, name="test"),))
    assert Mentions(r"C:\test-v1.0.1+k3s1-x86-64.raw", "").among(index) == {FIRST.file}


def test_a_file_of_gzip_that_is_cut_short_is_refused(out, prune):
    Path("used.gz").write_bytes(gzip.compress(b"demo@1.0.0 demo@1.0.1")[:-12])
    with pytest.raises(sysextctl.InputError, match="damaged gzip"):
        prune(keep_used_by="used.gz")


@pytest.mark.parametrize(
    ("text", "said"),
    [("a: b", "mentions none")]
    + [(text, "has a variable") for text in ("demo=${V}", "demo@$V", "demo-1.0.{{ .patch }}-arm64.raw")],
)
def test_a_file_that_keeps_nothing_is_a_warning(out, run, keys, text, said):
    Path("used").write_text(text)
    assert said in run("prune", "store", "--keep", "1", "--keep-used-by", "used", "--keys", keys).stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("store", "--keep", "0"), "at least 1"),
        (("store",), "--keep"),
        (("store", "other", "--keep", "1"), "other is not published"),
        (("nowhere", "--keep", "1"), "nothing is published"),
        (("oci://127.0.0.1:0/images", "--keep", "1"), "registry cannot be pruned"),
        (("store", "--keep", "1", "--keep-used-by", "absent"), "cannot be read"),
        (("store", "--keep", "1", "--keep-used-by", "empty"), "is empty"),
        (("store", "--keep", "1", "--keep-used-by", "large.gz"), "more than the limit"),
    ],
)
def test_bad_input_deletes_nothing(out, run, keys, arguments, said):
    Path("empty").write_text("\n")
    Path("large.gz").write_bytes(gzip.compress(bytes(33 << 20), 1) if "large.gz" in arguments else b"")
    before = snapshot("store")
    assert said in run("prune", *arguments, "--keys", keys, "--yes", status=2).stderr
    assert snapshot("store") == before


def test_a_store_that_does_not_delete_is_an_error(out, prune, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(folder_store._Folder, "delete", lambda self, name: None)  # as S3's does after a 403
        with pytest.raises(sysextctl.PublishError, match="still holds"):
            prune(yes=True)
    prune(yes=True)
    assert not list(Path("store/demo").glob("*1.0.0*"))


IMAGES = st.builds(
    image,
    st.sampled_from(["1.0.0", "1.0.9", "1.0.10", "1.0.11-rc.1", "1.1.0", "1.10.0"]),
    st.integers(0, 1),
    st.sampled_from(["x86-64", "arm64"]),
    withdrawn=st.booleans(),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(IMAGES, max_size=16), st.integers(1, 3))
def test_pruning_changes_no_nodes_next_update_and_survives_a_merge(images, keep):
    def next_updates(index):
        return {(i.version.rsplit(".")[1], i.architecture): i.file for i in index.images if i.offered}

    before = Index(name="demo", serial=1).with_images(images)
    after = replace(before.with_pruned(map(Pruned.of, Retention(keep).surplus(before))), serial=2)
    assert next_updates(after) == next_updates(before)
    assert Retention(keep).surplus(after) == []
    assert united(before, after, "") == united(after, before, "") == after
    assert decode_index(encode_index(after), "") == after


def test_keys_of_a_later_release_stay_in_a_pruned_record():
    plain = json.loads(encode_index(MENTIONED.with_pruned([Pruned.of(ARM)])))
    plain["pruned"][0]["reason"] = "old"
    assert json.loads(encode_index(decode_index(json.dumps(plain).encode(), ""))) == plain
