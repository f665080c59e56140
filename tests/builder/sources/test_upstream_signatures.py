"""Upstream's signatures at lock time, on a loopback upstream, with real cosign and a CA of the test's own."""

import base64
import datetime
import hashlib
import json
import subprocess
from pathlib import Path

import pysequoia
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sysextctl.base.arch import Arch
from sysextctl.builder.recipe.catalog import Catalog
from sysextctl.builder.recipe.request import keys_for

DATA = b"upstream's data"
SHA256 = hashlib.sha256(DATA).hexdigest()
MAINTAINER, OTHER = pysequoia.Tsk.generate("maintainer"), pysequoia.Tsk.generate("other")
FINGERPRINT = MAINTAINER.extract_certificate().fingerprint.upper()
IDENTITY, ISSUER = "release@example.org", "https://issuer.example.org"
PEM = serialization.Encoding.PEM


def detached(key, data=DATA):
    return pysequoia.sign(key.signer(), data, mode=pysequoia.SignatureMode.DETACHED)


def locked():
    versions = json.loads(Path("sysext.lock").read_text())["extensions"]["hello"]["versions"]
    download = versions["1.0.0"]["data"]["downloads"]["x86-64"]
    assert download.pop("digest") == f"sha256:{SHA256}"
    return {key: value for key, value in download.items() if key != "url"}


@pytest.fixture
def upstream(project, server):
    """A function that writes the recipe. The keyring is like runc's: armoured keys with text between."""
    keyring = "".join(f"pub   ed25519\n\n{key.extract_certificate()}\n" for key in (OTHER, MAINTAINER))
    server.add("/data.asc", detached(MAINTAINER))
    source = {
        "url": server.add("/data", DATA),
        "checksums": server.add("/sums", f"{SHA256}  data\n"),
        "signature": {"openpgp": {"keyring": server.add("/keyring", keyring), "fingerprints": [FINGERPRINT]}},
        "install": [{"to": "/usr/share/hello/data"}],
    }

    def write(**keys):
        project.recipe(sources={"data": {k: v for k, v in (source | keys).items() if v is not None}})

    write()
    return write


@pytest.fixture
def mirror(server):
    """The options for a mirror that holds the file and its checksum, but no signature."""
    server.files |= {f"/mirror{path}": server.files[path] for path in ("/data", "/sums")}
    return "--mirror", f"{server.url}={server.url}/mirror"


@pytest.mark.parametrize("keys", [{}, {"checksums": None}, {"checksums": None, "sha256": SHA256}])
def test_the_lock_and_the_provenance_record_the_signer(upstream, run, server, keys):
    upstream(**keys)
    run("lock")
    assert locked() == {"trust": "openpgp", "signer": FINGERPRINT}
    server.requests.clear()
    run("build", "--locked")
    assert server.requests == []
    assert FINGERPRINT in next(Path("dist/hello").glob("*.provenance.json")).read_text()


def test_a_keyring_beside_the_recipe_and_a_fingerprint_as_gpg_prints_it(upstream, run, server):
    Path("recipes/hello/key.gpg").write_bytes(bytes(MAINTAINER.extract_certificate()))
    spaced = " ".join(FINGERPRINT[n : n + 4] for n in range(0, 40, 4)).lower()
    server.add("/1.0.0.sig", server.files.pop("/data.asc"))
    keys = {"url": server.url + "/${{version}}.sig", "keyring": "key.gpg", "fingerprints": [spaced]}
    upstream(signature={"openpgp": keys})
    run("lock")
    assert locked()["signer"] == FINGERPRINT
    upstream(signature={"openpgp": keys | {"fingerprints": [FINGERPRINT[-16:]]}})
    assert "not a whole OpenPGP fingerprint" in run("lock", status=2).stderr


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("/data.asc", detached(OTHER), "bad signature"),
        ("/data.asc", detached(MAINTAINER, b"other data"), "bad signature"),
        ("/data.asc", b"<html>", "no OpenPGP signature"),
        ("/data.asc", pysequoia.sign(MAINTAINER.signer(), b"other data"), "bad signature"),
        ("/data.asc", None, "says that upstream signs"),
        ("/keyring", bytes(OTHER.extract_certificate()), "none of the keys"),
        ("/keyring", b"<html>", "none of the keys"),
        ("/sums", f"{'0' * 64}  data\n".encode(), "digest mismatch"),
    ],
    ids=["unpinned", "other-data", "page", "inline", "absent", "other-keyring", "no-keyring", "digest"],
)
def test_nothing_is_locked_unless_signature_and_digest_both_hold(
    upstream, run, server, path, content, message
):
    server.files[path] = content
    assert message in run("lock", status=1).stderr
    assert not Path("sysext.lock").exists()


def test_a_mirror_without_signatures_is_recorded_and_can_be_made_good(upstream, run, mirror, project):
    assert "signature was not checked, because the mirror lacks it" in run("lock", *mirror).stderr
    assert locked() == {"trust": "checksums", "unchecked": "the mirror lacks it"}
    project.write(upstreamSignatures="required")
    assert "a checked signature" in run("build", "--locked", status=2).stderr
    assert "is required, but the mirror lacks it" in run("lock", *mirror, status=1).stderr
    project.write()
    run("lock", "--update")
    assert locked() == {"trust": "openpgp", "signer": FINGERPRINT}
    run("lock", "--update", *mirror)
    assert locked()["trust"] == "openpgp"


def test_a_mirror_excuses_neither_a_bad_signature_nor_a_missing_digest(upstream, run, mirror, server):
    upstream(checksums=None)
    assert "is required" in run("lock", *mirror, status=1).stderr
    upstream()
    server.files |= {"/mirror/data.asc": detached(OTHER), "/mirror/keyring": server.files["/keyring"]}
    assert "bad signature" in run("lock", *mirror, status=1).stderr
    del server.files["/mirror/keyring"]
    assert "404" in run("lock", *mirror, status=1).stderr


def test_pins_lock_offline_unless_signatures_are_required(upstream, run, project):
    upstream(pins={"1.0.0": {"x86-64": SHA256}})
    run("lock", "--offline")
    assert locked() == {"trust": "recipe"}
    project.write(upstreamSignatures="required")
    run("lock")
    assert locked()["trust"] == "openpgp"


def certificate(key, issuer_key, name, *extensions):
    now, hour = datetime.datetime.now(datetime.UTC), datetime.timedelta(hours=1)
    builder = x509.CertificateBuilder(
        x509.Name.from_rfc4514_string("CN=CA"),
        x509.Name.from_rfc4514_string(name),
        key.public_key(),
        x509.random_serial_number(),
        now - hour,
        now + hour,
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(PEM)


def b64(data):
    return base64.b64encode(data).decode()


def der(pem):
    return "".join(pem.decode().splitlines()[1:-1])


def signed(key, data):
    return b64(key.sign(data, ec.ECDSA(hashes.SHA256())))


def public_pem(key):
    return key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def sigstore_bundle(material, key, data, attested=False):
    """A signature of the data; or, as Docker publishes, of a statement whose subject it is."""
    digest = hashlib.sha256(data)
    bundle = {"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "verificationMaterial": material}
    if not attested:
        message = {"algorithm": "SHA2_256", "digest": b64(digest.digest())}
        return json.dumps(
            bundle | {"messageSignature": {"messageDigest": message, "signature": signed(key, data)}}
        )
    kind = "application/vnd.in-toto+json"
    statement = json.dumps(
        {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"name": "data", "digest": {"sha256": digest.hexdigest()}}],
            "predicateType": "https://slsa.dev/provenance/v1",
            "predicate": {},
        }
    )
    signature = signed(key, f"DSSEv1 {len(kind)} {kind} {len(statement)} {statement}".encode())
    envelope = {"payloadType": kind, "payload": b64(statement.encode()), "signatures": [{"sig": signature}]}
    return json.dumps(bundle | {"dsseEnvelope": envelope})


@pytest.fixture
def sigstore(upstream, server, monkeypatch):
    """A function that signs as Kubernetes does. With a private CA and no log, cosign stays offline."""
    authority, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    Path("ca.pem").write_bytes(certificate(authority, authority, "CN=CA", x509.BasicConstraints(True, None)))
    for name, value in {
        "SIGSTORE_ROOT_FILE": str(Path("ca.pem").absolute()),
        "COSIGN_PRIVATE_INFRASTRUCTURE": "true",
        "COSIGN_INSECURE_IGNORE_SCT": "true",
        "TUF_ROOT": str(Path("tuf").absolute()),
        "TUF_MIRROR": server.url.replace("http:", "https:"),  # which speaks no TLS
        "HTTPS_PROXY": server.url,  # which forwards nothing
    }.items():
        monkeypatch.setenv(name, value)

    def sign(identity=IDENTITY, issuer=ISSUER, data=DATA, by=authority, repository="team/agent"):
        extensions = (
            x509.SubjectAlternativeName([x509.RFC822Name(identity)]),
            x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CODE_SIGNING]),
            x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.1"), issuer.encode()),
            x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.5"), repository.encode()),
        )
        leaf = certificate(key, by, "CN=leaf", *extensions)
        server.add("/data.cert", b64(leaf))
        server.add("/data.sig", signed(key, data))
        server.add("/data.bundle", json.dumps({"base64Signature": signed(key, data), "cert": b64(leaf)}))
        material = {"certificate": {"rawBytes": der(leaf)}}
        server.add("/data.sigstore.json", sigstore_bundle(material, key, data))
        server.add("/data.attestation", sigstore_bundle(material, key, data, attested=True))

    upstream(signature={"cosign": {"identity": IDENTITY, "issuer": ISSUER}})
    return sign


def test_cosign_confirms_the_identity_the_issuer_the_authority_and_the_bytes(sigstore, run, tool):
    tool("cosign")
    for fault, message in [
        ({"identity": "someone@example.org"}, "someone@example.org"),
        ({"issuer": "https://other.example.org"}, "https://other.example.org"),
        ({"by": ec.generate_private_key(ec.SECP256R1())}, "unknown authority"),
        ({"data": b"other data"}, "invalid signature"),
    ]:
        sigstore(**fault)
        assert message in run("lock", status=1).stderr
    sigstore()
    run("lock")
    assert locked() == {"trust": "cosign", "signer": IDENTITY, "issuer": ISSUER}


def test_without_cosign_the_lock_says_so(sigstore, run, project, monkeypatch):
    sigstore()
    monkeypatch.setenv("PATH", "")
    assert "install cosign" in run("lock").stderr
    assert locked() == {"trust": "checksums", "unchecked": "cosign is not installed"}
    project.write(upstreamSignatures="required")
    assert "is required" in run("lock", status=1).stderr


def test_the_bundled_recipes_name_their_signers():
    def signature(name, source, version):
        return keys_for(Catalog([]).load(name).sources[source], version, Arch.ARM64).signature

    for program in ("kubelet", "kubeadm", "kubectl"):
        assert signature("kubernetes", program, "1.33.4").cosign.identity.startswith("krel-staging@")
        assert signature("kubernetes", program, "1.25.0") is None
    assert signature("containerd", "runc", "2.3.4").openpgp.fingerprints
    assert signature("containerd", "runc", "1.6.21").openpgp.fingerprints
    assert signature("containerd", "runc", "1.6.20") is signature("containerd", "runc", "1.7.0") is None


def pinning(server, key):
    fingerprints = [key.extract_certificate().fingerprint]
    return {"openpgp": {"keyring": f"{server.url}/keyring", "fingerprints": fingerprints}}


def test_a_signer_that_left_the_recipe_is_no_longer_trusted(upstream, run, server):
    run("lock")
    upstream(signature=pinning(server, OTHER))
    assert "whom the recipe no longer names" in run("build", "--locked", status=1).stderr
    assert "bad signature" in run("build", status=1).stderr
    server.add("/data.asc", detached(OTHER))
    run("lock")
    assert locked() == {"trust": "openpgp", "signer": OTHER.extract_certificate().fingerprint.upper()}


def test_a_signature_that_the_recipe_gains_or_loses(upstream, run):
    upstream(signature=None)
    run("lock")
    upstream()
    assert "names a signature that was not checked" in run("lock", "--locked").stderr
    run("lock")
    assert locked() == {"trust": "openpgp", "signer": FINGERPRINT}
    upstream(signature=None)
    assert "whom the recipe no longer names" in run("lock").stderr
    run("lock", "--update")
    assert locked() == {"trust": "checksums"}


@pytest.mark.parametrize("change", [{"identity": "new@example.org"}, {"issuer": "https://new.example.org"}])
def test_a_locked_identity_and_issuer_are_held_against_the_recipe(sigstore, upstream, run, tool, change):
    tool("cosign")
    sigstore()
    run("lock")
    upstream(signature={"cosign": {"identity": IDENTITY, "issuer": ISSUER} | change})
    assert "no longer names" in run("lock", "--locked", status=1).stderr


def test_cosign_behind_a_firewall(sigstore, run, server, project, tool, monkeypatch):
    tool("cosign")
    sigstore()
    log_key = ec.generate_private_key(ec.SECP256R1()).public_key()
    Path("log.pem").write_bytes(log_key.public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
    monkeypatch.delenv("COSIGN_PRIVATE_INFRASTRUCTURE")
    monkeypatch.setenv("SIGSTORE_REKOR_PUBLIC_KEY", str(Path("log.pem").absolute()))
    monkeypatch.setenv("COSIGN_REKOR_URL", server.url.replace("http:", "https:"))  # which speaks no TLS
    assert "not checked, because cosign cannot reach Sigstore" in run("lock").stderr
    assert locked() == {"trust": "checksums", "unchecked": "cosign cannot reach Sigstore"}
    project.write(upstreamSignatures="required")
    assert "is required, but cosign cannot reach" in run("lock", status=1).stderr


def test_a_cosign_without_the_deprecated_flags(sigstore, run, monkeypatch):
    sigstore()
    said = "error during command execution: unknown flag: --signature"
    Path("cosign").write_text(f"#!/bin/sh\necho {said} >&2\nexit 1")
    Path("cosign").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert "install cosign 2 or 3" in run("lock").stderr


@pytest.fixture
def signed_list(upstream, server):
    """Upstream signs only its checksum file, as HashiCorp and nerdctl do."""
    del server.files["/data.asc"]
    server.add("/sums.asc", detached(MAINTAINER, server.files["/sums"]))
    keys = {"signature": {"over": "checksums", **pinning(server, MAINTAINER)}}
    upstream(**keys)
    return lambda **more: upstream(**(keys | more))


def test_a_signed_list_vouches_for_a_file_that_is_not_downloaded(signed_list, run, server):
    signed_list(checksums=f"{server.url}/sums#column=1")
    del server.files["/data"]
    run("lock")
    assert locked() == {"trust": "openpgp", "signer": FINGERPRINT}


def test_a_list_that_changed_after_it_was_signed_locks_nothing(signed_list, run, server):
    server.add("/sums", f"{'0' * 64}  data\n")
    assert "bad signature" in run("lock", status=1).stderr
    assert not Path("sysext.lock").exists()


@pytest.mark.parametrize("algorithm", [hashlib.sha256, hashlib.sha512])
def test_a_signed_list_must_give_the_digest_that_is_pinned(signed_list, upstream, run, server, algorithm):
    def publish(data):
        server.add("/sums", f"{algorithm(data).hexdigest()}  data\n")
        server.add("/sums.asc", detached(MAINTAINER, server.files["/sums"]))

    upstream(signature=None)
    run("lock")
    signed_list()
    publish(b"other data")
    assert algorithm(b"other data").hexdigest() in run("lock", status=1).stderr
    assert locked() == {"trust": "checksums"}
    publish(DATA)
    run("lock")
    assert locked()["signer"] == FINGERPRINT


def test_a_signature_over_a_list_needs_one(signed_list, run):
    signed_list(checksums=None)
    assert "which this source lacks" in run("lock", status=2).stderr


def trust_the_authority_for_bundles(monkeypatch):
    chain = {"certificates": [{"rawBytes": der(Path("ca.pem").read_bytes())}]}
    authority = {"certChain": chain, "validFor": {"start": "2020-01-01T00:00:00Z"}}
    media_type = "application/vnd.dev.sigstore.trustedroot+json;version=0.1"
    Path("root.json").write_text(json.dumps({"mediaType": media_type, "certificateAuthorities": [authority]}))
    monkeypatch.setenv("COSIGN_TRUSTED_ROOT", str(Path("root.json").absolute()))


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["bundle", "sigstore.json", "attestation"])
def test_cosign_confirms_a_keyless_bundle(sigstore, upstream, run, server, tool, monkeypatch, ending):
    tool("cosign")
    if ending != "bundle":
        trust_the_authority_for_bundles(monkeypatch)
    keys = {"identityPattern": "[a-z]+@example[.]org", "issuer": ISSUER, "repository": "team/agent"}
    upstream(signature={"cosign": {"bundle": f"{server.url}/data.{ending}", **keys}})
    for fault in [
        {"identity": "release@example.org.example.net"},
        {"repository": "other/agent"},
        {"by": ec.generate_private_key(ec.SECP256R1())},
        {"data": b"other data"},
    ]:
        sigstore(**fault)
        assert "cosign did not confirm" in run("lock", status=1).stderr
    sigstore()
    run("lock")
    signer = "^(?:[a-z]+@example[.]org)$ for team/agent"
    assert locked() == {"trust": "cosign", "signer": signer, "issuer": ISSUER}
    run("lock", "--locked")


def test_a_sigstore_bundle_behind_a_firewall(sigstore, upstream, run, server, tool, monkeypatch):
    tool("cosign")
    sigstore()
    monkeypatch.delenv("SIGSTORE_ROOT_FILE")
    keys = {"bundle": f"{server.url}/data.sigstore.json", "identity": IDENTITY, "issuer": ISSUER}
    upstream(signature={"cosign": keys})
    run("lock")
    assert locked() == {"trust": "checksums", "unchecked": "cosign cannot reach Sigstore"}


def by_key(key, **more):
    Path("recipes/hello/key.pub").write_bytes(public_pem(key).replace(b"\n", b"\r\n"))
    fingerprint = hashlib.sha256(base64.b64decode(der(public_pem(key)))).hexdigest()
    return {"key": "key.pub", "fingerprint": fingerprint, **more}


@pytest.mark.parametrize("keyless", [True, False])
@pytest.mark.parametrize("more", [{}, {"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json"}])
def test_a_bundle_cannot_bring_its_own_key(sigstore, upstream, run, server, tool, keyless, more):
    tool("cosign")
    ours, theirs = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    bundle = {"base64Signature": signed(theirs, DATA), "cert": b64(public_pem(theirs)), **more}
    keys = {"identity": IDENTITY, "issuer": ISSUER} if keyless else by_key(ours)
    upstream(signature={"cosign": {"bundle": server.add("/data.bundle", json.dumps(bundle)), **keys}})
    assert "cosign did not confirm" in run("lock", status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("form", ["signature", "first bundle", "Sigstore bundle"])
def test_a_list_that_cosign_signed_with_a_key(sigstore, upstream, run, server, tool, monkeypatch, form):
    """The real cosign makes the key and the signature, as in Inspektor Gadget's releases."""
    for name in ("SIGSTORE_ROOT_FILE", "COSIGN_PRIVATE_INFRASTRUCTURE", "COSIGN_INSECURE_IGNORE_SCT"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("COSIGN_PASSWORD", "")
    Path("sums").write_bytes(server.files["/sums"])
    output = "--output-signature" if form == "signature" else "--bundle"
    offline = ["--use-signing-config=false", "--tlog-upload=false", "--yes"]
    sign = ["--key=cosign.key", f"--new-bundle-format={form == 'Sigstore bundle'}", f"{output}=made", "sums"]
    for arguments in (["generate-key-pair"], ["sign-blob", *offline, *sign]):
        subprocess.run([tool("cosign"), *arguments], check=True, capture_output=True, timeout=60)
    url, public = server.add("/sums.sig", Path("made").read_bytes()), Path("cosign.pub").read_bytes()
    fingerprint = "sha256:" + hashlib.sha256(base64.b64decode(der(public))).hexdigest()
    keys = {"key": server.add("/cosign.pub", public), "fingerprint": fingerprint}
    keys |= {} if form == "signature" else {"bundle": url}
    upstream(signature={"over": "checksums", "cosign": keys})
    run("lock")
    assert locked() == {"trust": "cosign", "signer": fingerprint}
    upstream(
        signature={"over": "checksums", "cosign": keys | by_key(ec.generate_private_key(ec.SECP256R1()))}
    )
    assert "no longer names" in run("lock", "--locked", status=1).stderr
    assert "cosign did not confirm" in run("lock", status=1).stderr
    upstream(signature={"over": "checksums", "cosign": keys | {"fingerprint": "0" * 64}})
    assert f"not the key that the recipe pins; it is {fingerprint}" in run("lock", status=1).stderr


@pytest.mark.parametrize("content", ["<html>", "[]", "{}", '{"base64Signature": 1}', '{"mediaType": 1}'])
def test_what_is_no_bundle_is_named(upstream, run, server, content):
    keys = {"bundle": server.add("/b", content), "identity": IDENTITY, "issuer": ISSUER}
    upstream(signature={"cosign": keys})
    assert "is no cosign bundle" in run("lock", status=1).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"identity": IDENTITY}, "needs 'identity' and 'issuer'"),
        ({"key": "key.pub"}, "openssl pkey"),
        ({"key": "key.pub", "fingerprint": SHA256, "issuer": ISSUER}, "'key' and 'issuer' exclude"),
        ({"identity": "a", "identityPattern": "a", "issuer": ISSUER}, "'identityPattern' exclude"),
        ({"identityPattern": "a)|(b", "issuer": ISSUER}, "not a regular expression"),
        ({"bundle": "b", "url": "u", "identity": "a", "issuer": ISSUER}, "'bundle' and 'url' exclude"),
    ],
)
def test_cosign_keys_that_do_not_go_together(upstream, run, keys, message):
    upstream(signature={"cosign": keys})
    assert message in run("lock", status=2).stderr
