"""Keys that stay in an HSM: SoftHSM signs, and gpgv and openssl judge."""

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils
from hypothesis import given
from hypothesis import strategies as st

import sysextctl
from sysextctl.base.errors import InputError, ToolError
from sysextctl.image.verity import read_verity
from sysextctl.signing.command import SignCommand
from sysextctl.signing.keys import VerityKey, load_signer
from tests.publish.stores import gpgv_accepts
from tests.support.recipes import ROOT, worker_imports

PIN = "271828"
IMAGE = "hello/hello-1.0.0-x86-64.raw"


def command(label, options="-pkeyopt digest:sha256"):
    uri = f"pkcs11:token=release;object={label};pin-value={PIN}"
    return f"openssl pkeyutl -sign -engine pkcs11 -keyform engine -inkey '{uri}' {options}"


def sh(*arguments, **options):
    return subprocess.run(arguments, check=True, capture_output=True, timeout=60, **options).stdout


@pytest.fixture(scope="module")
def hsm(tool, tmp_path_factory):
    """A token whose keys `one` and `two` cannot be extracted, their public keys, and `keys` for the first."""
    root = tmp_path_factory.mktemp("hsm")
    (root / "tokens").mkdir()
    (root / "conf").write_text(f"directories.tokendir = {root}/tokens\n")
    module = "/usr/lib/softhsm/libsofthsm2.so"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOFTHSM2_CONF", str(root / "conf"))
        patch.setenv("PKCS11_MODULE_PATH", module)
        tool("openssl"), tool("gpgv")
        sh(tool("softhsm2-util"), "--init-token", "--free", "--label=release", "--pin", PIN, "--so-pin", PIN)
        token = (tool("pkcs11-tool"), "--module", module, "--token-label=release", "--pin", PIN)
        for number, label in enumerate(("one", "two")):
            made = sh(*token, "--keypairgen", "--key-type=rsa:2048", "--label", label, "--id", f"0{number}")
            assert b"never extractable" in made
            sh(*token, "--read-object", "--type=pubkey", "--label", label, "-o", root / f"{label}.der")
        sysextctl.keygen(root / "keys", sign_command=command("one"), public_key=root / "one.der")
        yield root


@pytest.fixture
def keys(hsm, project):
    project.write(format="verity", keyring="keys/openpgp.gpg")
    return Path(shutil.copytree(hsm / "keys", "keys"))


def keygen(run, hsm, folder, label, *options, status=0):
    key = ("--sign-command", command(label), "--public-key", hsm / f"{label}.der")
    return run("keygen", folder, *key, *options, status=status)


def manifest_is_by(keys, out):
    data, signature = (Path(out, "hello", name).read_bytes() for name in ("SHA256SUMS", "SHA256SUMS.gpg"))
    return gpgv_accepts(Path(keys, "openpgp.gpg").absolute(), data, signature)


def image_is_by(keys, out):
    signed = read_verity(Path(out, IMAGE)).signature
    Path("hash").write_text(signed.root_hash)
    verify = f"openssl smime -verify -binary -inform DER -content hash -nointern -CAfile {keys}/verity.crt"
    arguments = [*verify.split(), "-certfile", f"{keys}/verity.crt"]
    return subprocess.run(arguments, input=signed.signature, capture_output=True, timeout=60).returncode == 0


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_folder_holds_no_key_and_git_ignores_the_command(keys, tool):
    sh(tool("git"), "init")
    assert sorted(os.listdir(keys)) == [".gitignore", "openpgp.gpg", "sign-command", "verity.crt"]
    assert b"sign-command" not in sh("git", "ls-files", "--others", "--exclude-standard", keys)
    assert (keys / "sign-command").stat().st_mode & 0o777 == 0o600
    sh("openssl", "verify", "-check_ss_sig", "-CAfile", keys / "verity.crt", keys / "verity.crt")


def test_every_command_signs_with_it(keys, run, monkeypatch):
    run("build", "--keys", keys, "--out", "at-once")
    run("build")
    shutil.copytree("dist", "unsigned")
    # As in CI: the public files beside the project's keyring, and the command in a variable.
    (keys / "sign-command").unlink()
    monkeypatch.setenv("SYSEXTCTL_SIGN_COMMAND", command("one"))
    run("sign", "dist")
    run("publish", "unsigned", "site")
    for out in ("at-once", "dist", "site"):
        assert manifest_is_by(keys, out) and not manifest_is_by("stranger", out)
        assert image_is_by(keys, out) and not image_is_by("stranger", out)
        assert Path(out, IMAGE).read_bytes() == Path("at-once", IMAGE).read_bytes()
        run("verify", out)
    run("withdraw", "site", "hello@1.0.0")
    assert manifest_is_by(keys, "site") and ".raw\n" not in Path("site/hello/SHA256SUMS").read_text()


@pytest.mark.slow
def test_the_manuals_example_works(hsm, project, monkeypatch):
    section = (ROOT / "docs/guides/signing.md").read_text().partition("### Keys in a KMS or HSM")[2]
    script = (
        section.split("```")[1]
        .removeprefix("sh")
        .replace("=sysext", "=one")
        .replace("label sysext", "label one")
    )
    monkeypatch.setenv("HSM_PIN", PIN)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    project.write(format="verity", keyring="keys/openpgp.gpg")
    sh("bash", "-ec", f'sysextctl() {{ "$0" -m sysextctl "$@"; }}\n{script}', sys.executable)
    assert manifest_is_by("keys", "dist") and image_is_by("keys", "dist")


def test_promotion_from_a_key_file_to_the_hsm(keys, project, run, monkeypatch):
    staging = ("--keys", "first", "--keyring", "first/openpgp.gpg")
    project.write(keyring="keys/openpgp.gpg")
    run("build")
    run("publish", "dist", "staging", *staging)
    monkeypatch.setenv("SYSEXTCTL_SIGN_COMMAND", command("one"))
    run("promote", "staging", "production", "--from-keyring", "first/openpgp.gpg")
    assert manifest_is_by(keys, "production") and not manifest_is_by("first", "production")


def test_it_signs_a_pruned_store(keys, project, run, monkeypatch):
    project.write(keyring="keys/openpgp.gpg")
    run("build", "hello@1.0.0", "hello@1.0.1", "hello@1.0.2")
    run("publish", "dist", "site", "--keys", keys)
    (keys / "sign-command").unlink()
    before = snapshot("site")
    assert "hello-1.0.1" in run("prune", "site", "--keep", "1").stdout  # listing needs no key
    monkeypatch.setenv("SYSEXTCTL_SIGN_COMMAND", "false")
    assert "sign command exited" in run("prune", "site", "--keep", "1", "--yes", status=1).stderr
    assert snapshot("site") == before
    monkeypatch.setenv("SYSEXTCTL_SIGN_COMMAND", command("one"))
    run("prune", "site", "--keep", "1", "--yes")
    assert manifest_is_by(keys, "site") and "1.0.1" not in Path("site/hello/SHA256SUMS").read_text()
    assert not list(Path("site/hello").glob("*1.0.1*")) and Path("site", IMAGE).exists()


def test_gpg_may_sign_the_manifests_while_the_command_signs_the_images(hsm, project, run, tool, monkeypatch):
    with tempfile.TemporaryDirectory() as home:  # short, since the agent's socket lies in it
        monkeypatch.setenv("GNUPGHOME", home)
        try:
            sh(tool("gpg"), "--batch", "--import", "first/openpgp.key")
            keygen(run, hsm, "both", "one", "--gpg-key", "first")
            run("build", "--format", "verity", "--keys", "both")
        finally:
            sh("gpgconf", "--kill", "gpg-agent")
    assert manifest_is_by("first", "dist") and image_is_by("both", "dist")


def test_the_pkcs7_signature_is_the_one_that_openssl_makes(keys):
    uri = f"pkcs11:token=release;object=one;pin-value={PIN}"
    sign = "openssl smime -sign -binary -noattr -outform DER -engine pkcs11 -keyform engine -md sha256"
    theirs = sh(*sign.split(), "-inkey", uri, "-signer", keys / "verity.crt", input=b"hash")
    assert VerityKey(keys).signer.sign(b"hash") == theirs


def test_rotation_into_the_hsm_within_it_and_out_of_it(hsm, project, run):
    run("build", "--format", "verity", "--keys", "first")
    run("publish", "dist", "site", "--keys", "first")
    keygen(run, hsm, "one", "one", "--rotate-from", "first")
    assert "no rotation" in keygen(run, hsm, "same", "one", "--rotate-from", "one", status=2).stderr
    keygen(run, hsm, "two", "two", "--rotate-from", "one")
    for former, folder in (("first", "one"), ("one", "two")):
        run("republish", "site", "--keys", folder)
        assert manifest_is_by(folder, "site") and not manifest_is_by(former, "site")
    assert len(json.loads(run("retire-keys", "two", "--json").stdout)["retired"]) == 2
    run("republish", "site", "--keys", "two")
    run("keygen", "files", "--rotate-from", "two")
    run("republish", "site", "--keys", "files")
    assert manifest_is_by("files", "site") and not manifest_is_by("two", "site")
    run("verify", "site", "--keyring", "first/openpgp.gpg")


def test_a_variable_may_still_name_a_former_key(keys, hsm, run, monkeypatch):
    keygen(run, hsm, "new", "two", "--rotate-from", keys)
    monkeypatch.setenv("SYSEXTCTL_SIGN_COMMAND", command("one"))
    assert load_signer(None, keyring=Path("new/openpgp.gpg")).fingerprint == load_signer(keys).fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (command("two"), "is not a signature by a key in keys/openpgp.gpg"),
        (command("one", ""), "is not a signature by a key"),
        (command("one", "-rawin -digest sha256"), "without hashing the digest again"),
        (command("one") + " | base64 -w0", "wrote 344 bytes, and a signature for keys/openpgp.gpg has 256"),
        (command("one") + "; exit 3", "exited with status 3"),
        (command("absent"), "object=absent;pin-value=***"),
        ("{ echo denied >&2; false; } | cat", "has 256\n  denied"),
        ("./no-such-program", "not found"),
    ],
)
def test_a_wrong_command_stops_the_run_at_once_and_shows_no_pin(keys, run, text, message):
    (keys / "sign-command").write_text(text)
    said = run("build", "--keys", keys, status=1).stderr
    assert "keys/sign-command: the sign command" in said and message in said and PIN not in said
    assert not Path("dist").exists()


@pytest.mark.parametrize("good", range(4))
def test_each_result_is_verified(keys, run, good):
    """`sign` runs it four times: a trial for each format, the root hash and the manifest."""
    run("build")
    before = snapshot("dist")
    Path("calls").touch()
    choice = f"if [ $(wc -l < calls) = {good} ]; then {command('two')}; else {command('one')}; fi"
    (keys / "sign-command").write_text(f"{choice}\necho >> calls\n")
    assert "is not a signature by a key" in run("sign", "dist", "--keys", keys, status=1).stderr
    assert snapshot("dist") == before


def test_a_command_has_a_deadline(monkeypatch):
    monkeypatch.setattr("sysextctl.signing.command._SECONDS", 0.1)
    with pytest.raises(ToolError, match="did not finish within") as caught:
        SignCommand(f"exec sleep 9 # {PIN}", "here").run(bytes(32))
    assert PIN not in str(caught.value)


def test_the_folder_wins_over_the_environment_and_a_key_over_the_command(keys, monkeypatch):
    def signers(folder):
        keyring = keys / "openpgp.gpg"
        return load_signer(folder, keyring=keyring).fingerprint, VerityKey(folder, None, keyring).signer.sign(
            b""
        )

    in_hsm, in_files = signers(keys), signers(Path("first"))
    monkeypatch.setenv("SYSEXTCTL_SIGN_COMMAND", "false")
    assert (signers(keys), signers(Path("first"))) == (in_hsm, in_files)
    monkeypatch.setenv("SYSEXTCTL_OPENPGP_KEY", "first/openpgp.key")
    verity = Path("first/verity.key").read_text() + Path("first/verity.crt").read_text()
    monkeypatch.setenv("SYSEXTCTL_VERITY_KEY", verity)
    assert (signers(keys), signers(None)) == (in_hsm, in_files)


def test_a_command_needs_its_public_files(project, monkeypatch):
    monkeypatch.setenv("SYSEXTCTL_SIGN_COMMAND", "touch ran")
    for keyring, message in [(None, "needs the public files"), (Path("first/openpgp.gpg"), "no RSA key")]:
        with pytest.raises(InputError, match=message):
            load_signer(None, keyring=keyring)
    assert not Path("ran").exists()


def test_files_saved_on_windows_work(keys, hsm, run):
    pem = sh("openssl", "pkey", "-pubin", "-inform", "DER", "-in", hsm / "one.der").decode()
    Path("public.pem").write_text(pem, encoding="utf-8-sig", newline="\r\n")
    run(
        "keygen",
        "new",
        "--sign-command",
        command("one"),
        "--public-key",
        "public.pem",
        "--name",
        "Größe" * 60,
    )
    Path("new/sign-command").write_text(command("one") + "\n", encoding="utf-8-sig", newline="\r\n")
    assert gpgv_accepts(Path("new/openpgp.gpg").absolute(), b"", load_signer(Path("new")).sign(b""))


def public(key):
    return key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def test_keygen_refuses_bad_input_and_writes_nothing(hsm, run):
    Path("ec").write_bytes(public(ec.generate_private_key(ec.SECP256R1())))
    Path("short").write_bytes(public(rsa.generate_private_key(65537, 1024)))
    Path("base64").write_bytes(base64.b64encode((hsm / "one.der").read_bytes()))
    signs, one = ("--sign-command", command("one")), ("--public-key", hsm / "one.der")
    for options, status, message in [
        (signs, 2, "need each other"),
        (one, 2, "need each other"),
        (("--sign-command", "", *one), 2, "is empty"),
        ((*signs, *one, "--ask-passphrase"), 2, "no secret key"),
        ((*signs, "--public-key", "absent"), 2, "cannot be read"),
        ((*signs, "--public-key", "ec"), 2, "RSA key of 2048"),
        ((*signs, "--public-key", "short"), 2, "RSA key of 2048"),
        ((*signs, "--public-key", "base64"), 2, "decode it"),
        ((*signs, "--public-key", hsm / "two.der"), 1, "not a signature by a key in"),
    ]:
        assert message in run("keygen", "new", *options, status=status, input="a\na\n").stderr
        assert not Path("new").exists()


@pytest.mark.slow
def test_gpgv_accepts_any_data_and_a_signature_that_starts_with_zero(tool, monkeypatch):
    """OpenPGP drops a number's leading zeros. That takes hundreds of signatures to meet, so no token here."""
    tool("gpgv")
    key, results = rsa.generate_private_key(65537, 2048), []

    def sign(self, digest):
        results.append(key.sign(digest, padding.PKCS1v15(), utils.Prehashed(hashes.SHA256())))
        return results[-1], []

    monkeypatch.setattr(SignCommand, "run", sign)
    Path("public").write_bytes(public(key))
    made = sysextctl.keygen(Path("keys").absolute(), sign_command="unused", public_key="public")
    signer = load_signer(made.folder)

    @given(st.binary(), st.sampled_from([b"", b"\r\n", b" \n"]))
    def accepts(data, ending):
        assert gpgv_accepts(made.keyring, data + ending, signer.sign(data + ending))

    accepts()
    for data in (b"%d" % number for number in range(10_000)):
        signature = signer.sign(data)
        if results[-1][0] == 0:
            break
    assert results[-1][0] == 0 and gpgv_accepts(made.keyring, data, signature)


@pytest.mark.slow
def test_no_worker_thread_imports(keys):
    assert worker_imports("build", "--keys", "keys") == []
    assert worker_imports("publish", "dist", "site", "--keys", "keys") == []


def test_a_variable_may_hold_the_path_of_a_key(project, run, tool, monkeypatch):
    tool("gpgv"), tool("openssl")
    project.write(format="verity")
    for variable, key in {"SYSEXTCTL_OPENPGP_KEY": "openpgp", "SYSEXTCTL_VERITY_KEY": "verity"}.items():
        path = Path(f"a {key} secret").absolute()
        path.write_text(Path(f"first/{key}.key").read_text().strip(), newline="\r\n")
        monkeypatch.setenv(variable, str(path))
    run("build")
    assert manifest_is_by("first", "dist") and image_is_by("first", "dist")


@pytest.mark.parametrize("variable", ["SYSEXTCTL_OPENPGP_KEY", "SYSEXTCTL_VERITY_KEY"])
def test_a_variable_that_is_neither_key_nor_path_is_not_shown(project, run, monkeypatch, variable):
    monkeypatch.setenv("SYSEXTCTL_OPENPGP_KEY", "first/openpgp.key")
    for value in ("absent.key", "recipes", base64.b64encode(Path("first/verity.key").read_bytes()).decode()):
        monkeypatch.setenv(variable, value)
        said = run("build", "--format", "verity", status=2).stderr
        assert f"${variable}: is neither a key nor the path of a file" in said and value[:40] not in said
