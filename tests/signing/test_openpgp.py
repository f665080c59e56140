"""Our own signatures and upstream's are read alike, and differ only where a node's gpg demands it."""

import codecs
import subprocess
from pathlib import Path

import pysequoia
import pytest

from sysextctl.base.errors import InputError, VerificationError
from sysextctl.signing.openpgp import Keyring, PinnedKeys

DATA = b"data"
OURS, OTHER = pysequoia.Tsk.generate("ours"), pysequoia.Tsk.generate("other")
PUBLIC = bytes(OURS.extract_certificate())
FINGERPRINT = OURS.extract_certificate().fingerprint.upper()


def detached(key):
    return pysequoia.sign(key.signer(), DATA, mode=pysequoia.SignatureMode.DETACHED, armor=False)


def armoured(signature):
    return pysequoia.armor(signature, pysequoia.ArmorKind.Signature).encode()


def pinned(keyring):
    return PinnedKeys(keyring, [FINGERPRINT], "keyring")


def own(keyring):
    return Keyring(keyring, "keyring")


JOINS = {
    "binary": lambda first, second: first + second,
    "one-block": lambda first, second: armoured(first + second),
    "two-blocks": lambda first, second: armoured(first) + armoured(second),
}


@pytest.mark.parametrize("load", [own, pinned])
@pytest.mark.parametrize("encode", [bytes, armoured])
def test_a_keyring_may_have_a_bom_crlf_and_text_between_its_keys(load, encode):
    text = "".join(f"pub   ed25519\n\n{key.extract_certificate()}\n" for key in (OTHER, OURS))
    keys = load(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert keys.verify(DATA, encode(detached(OURS)), "file") == FINGERPRINT


@pytest.mark.parametrize("load", [own, pinned])
@pytest.mark.parametrize("signature", [b"", b"<html>", detached(OURS)[:-1], detached(OURS) + PUBLIC])
def test_a_file_with_anything_but_signatures_is_refused(load, signature):
    with pytest.raises(VerificationError, match=r"damaged|no OpenPGP signature"):
        load(PUBLIC).verify(DATA, signature, "file")


def test_a_changed_file_and_a_strangers_signature_have_different_errors():
    with pytest.raises(VerificationError, match="changed after signing"):
        own(PUBLIC).verify(DATA + b"!", detached(OURS), "file")
    with pytest.raises(VerificationError, match="is not in the keyring"):
        own(PUBLIC).verify(DATA, detached(OTHER), "file")


@pytest.mark.parametrize("join", JOINS.values(), ids=JOINS)
@pytest.mark.parametrize("keys", [(OURS, OTHER), (OTHER, OURS)])
def test_a_co_signer_is_allowed_upstream_but_not_where_a_node_verifies(tool, join, keys):
    signature = join(*map(detached, keys))
    assert pinned(PUBLIC).verify(DATA, signature, "file") == FINGERPRINT
    with pytest.raises(VerificationError, match="more than one signature"):
        own(PUBLIC).verify(DATA, signature, "file")

    def gpg_accepts(signature):
        Path("signature").write_bytes(signature)
        command = [tool("gpg"), "--homedir=.", "--no-autostart", "--keyring=./keyring", "--verify"]
        return not subprocess.run([*command, "signature", "-"], input=DATA, capture_output=True).returncode

    Path("keyring").write_bytes(PUBLIC)
    assert gpg_accepts(detached(OURS))
    assert not gpg_accepts(signature)


def test_a_version_6_key_is_allowed_upstream_but_not_on_nodes():
    key = pysequoia.Tsk.generate("new", profile=pysequoia.Profile.RFC9580)
    public, fingerprint = bytes(key.extract_certificate()), key.extract_certificate().fingerprint.upper()
    assert PinnedKeys(public, [fingerprint], "keyring").verify(DATA, detached(key), "file") == fingerprint
    with pytest.raises(InputError, match="version 6"):
        own(public)


def test_a_secret_key_is_noticed_behind_a_public_one():
    secret = pysequoia.armor(bytes(OTHER), pysequoia.ArmorKind.SecretKey)
    with pytest.raises(InputError, match="holds a secret key"):
        own(f"{OURS.extract_certificate()}\ntext\n{secret}".encode())
