"""Every reader of a manifest is as strict as every other, and every writer signs alike."""

import pytest

import sysextctl
from sysextctl.base.errors import VerificationError
from sysextctl.net.web import Client
from sysextctl.publish.gather import gather
from sysextctl.publish.journal import read_state
from sysextctl.publish.stores.folder import FolderTarget
from sysextctl.release.index import Image, Index
from sysextctl.release.manifest import metadata_files
from sysextctl.release.sign import sign_manifest
from sysextctl.release.store import load_index
from sysextctl.release.verify import verify_manifest
from sysextctl.signing.keys import load_signer

IMAGE = Image(
    file="demo-1-arm64.raw",
    name="demo",
    version="1",
    revision=0,
    architecture="arm64",
    size=1,
    sha256="a" * 64,
    sha512="0" * 128,
    tree_digest="",
)


@pytest.fixture(scope="module")
def signers(tmp_path_factory):
    return [load_signer(sysextctl.keygen(tmp_path_factory.mktemp("keys")).folder, None) for _ in range(2)]


@pytest.fixture
def files(signers):
    files = metadata_files(Index(name="demo", url="https://example.org", images=(IMAGE,)))
    return files | {"SHA256SUMS.gpg": sign_manifest(files["SHA256SUMS"], signers[0])}


def test_a_sound_release_gives_its_index_and_signer(files, signers):
    listing = verify_manifest(files, str, "demo", signers[0].keyring)
    assert (listing.index.images, listing.signer) == ((IMAGE,), signers[0].fingerprint)
    with pytest.raises(VerificationError, match="bad signature"):
        verify_manifest(files, str, "demo", signers[1].keyring)
    with pytest.raises(VerificationError, match="index of 'demo', not 'agent'"):
        verify_manifest(files, str, "agent", signers[0].keyring)


def test_a_listing_shares_nothing_that_can_change_with_the_next(files):
    verify_manifest(files, str, "demo", None).digests.clear()
    assert "demo.conf" in verify_manifest(files, str, "demo", None).digests


@pytest.mark.parametrize("file", ["index.json", "demo.conf", "unlisted"])
def test_each_file_must_be_the_listed_one(files, signers, file):
    with pytest.raises(VerificationError, match=f"{file}: does not match"):
        verify_manifest(files | {file: b"other"}, str, "demo", signers[0].keyring)


@pytest.mark.parametrize(
    "read",
    [
        lambda root, keyring: load_index(root, "demo", Client(), keyring),
        lambda root, keyring: gather([root]),
        lambda root, keyring: read_state(FolderTarget(root).folder("demo"), "demo", keyring),
    ],
    ids=["verify", "output to publish", "store to publish to"],
)
def test_a_signed_manifest_that_contradicts_its_index_is_refused(files, signers, tmp_path, read):
    files["SHA256SUMS"] = files["SHA256SUMS"].replace(b"a" * 64, b"b" * 64)
    files["SHA256SUMS.gpg"] = sign_manifest(files["SHA256SUMS"], signers[0])
    (tmp_path / "out/demo").mkdir(parents=True)
    for name, data in files.items():
        (tmp_path / "out/demo" / name).write_bytes(data)
    with pytest.raises(VerificationError, match="the index and the manifest disagree"):
        read(tmp_path / "out", signers[0].keyring)


def test_a_signature_is_kept_only_if_this_key_made_it_of_these_bytes(signers):
    ours, theirs = signers
    present = sign_manifest(b"one", ours)
    assert sign_manifest(b"one", ours, present) is present
    for manifest, signer, old in (
        (b"two", ours, present),
        (b"one", theirs, present),
        (b"one", ours, b"junk"),
    ):
        assert signer.has_signed(manifest, sign_manifest(manifest, signer, old))
