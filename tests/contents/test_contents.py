"""inspect, diff, the SBOM and its query."""

import hashlib
import json
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

import sysextctl
from tests.support.images import UNITS, elf, go_program, link, pack, program
from tests.support.recipes import ROOT

RUNC = go_program(
    "path github.com/opencontainers/runc",
    "mod github.com/opencontainers/runc (devel)",
    "dep golang.org/x/net v0.1.0 h1:x",
    "=> golang.org/x/net v0.38.0 h1:y",
    "dep github.com/godbus/dbus/v5 v5.1.0",
    "dep k8s.io/api v0.0.0",
    "=> ./staging/api (devel)",
)
SBOM = Path("dist/runtime/runtime-1.1.15-x86-64.spdx.json")


@pytest.fixture
def built(run, recipe):
    source = {"purl": "pkg:golang/github.com/opencontainers/runc", "license": "Apache-2.0 OR LicenseRef-Ours"}
    recipe("runtime", {"usr/bin/run": RUNC}, version="1.1.15", source=source, license="see the README")
    recipe("other", {"usr/bin/other": go_program("dep golang.org/x/net v0.20.0")})
    run("build")


def test_the_sbom_is_valid_listed_and_reproducible(built, run, schemas):
    data = SBOM.read_bytes()
    document = json.loads(data)
    jsonschema.validate(document, json.loads((schemas / "spdx/spdx-2.3.schema.json").read_text()))
    assert f"{hashlib.sha256(data).hexdigest()}  {SBOM.name}\n" in (SBOM.parent / "SHA256SUMS").read_text()
    assert {ref["referenceLocator"] for p in document["packages"] for ref in p.get("externalRefs", ())} == {
        "pkg:generic/runtime@1.1.15?arch=x86-64",
        "pkg:golang/github.com/opencontainers/runc@v1.1.15",
        "pkg:golang/github.com/godbus/dbus/v5@v5.1.0",
        "pkg:golang/golang.org/x/net@v0.38.0",
        "pkg:golang/k8s.io/api",
        "pkg:golang/stdlib@1.24.4",
    }
    assert [p["licenseDeclared"] for p in document["packages"][:2]] == [
        "NOASSERTION",
        "Apache-2.0 OR LicenseRef-Ours",
    ]
    assert document["hasExtractedLicensingInfos"][0]["licenseId"] == "LicenseRef-Ours"
    shutil.rmtree("dist")
    run("build")
    assert SBOM.read_bytes() == data


def test_find(built, run):
    def found(query):
        return {(Path(match.image).parent.name, match.version) for match in sysextctl.find(query)}

    assert found("runc") == found("RUNC@v1.1") == found("runc <1.2.8") == {("runtime", "1.1.15")}
    assert found("runc@1.2.8") == found("unc") == set()
    assert found("golang.org/x/net<0.38") == {("other", "v0.20.0")}
    assert found("pkg:golang/golang.org/x/net@v0.38.0") == {("runtime", "v0.38.0")}
    assert found("dbus") == {("runtime", "v5.1.0")}
    assert found("k8s.io/api@0.30.0") == {("runtime", "")}
    assert found(hashlib.sha256(RUNC.data).hexdigest()) == {("runtime", "v1.1.15")}
    assert "/usr/bin/run" in run("find", "x/net").stdout
    assert json.loads(run("find", "nothing", "--json").stdout) == {"matches": []}
    assert "holds no built extension" in run("find", "runc", "--out", "recipes", status=2).stderr
    SBOM.write_text("{}")
    assert "is not the file that index.json lists" in run("find", "runc", status=1).stderr


def test_inspect(built, run):
    image = "dist/runtime/runtime-1.1.15-x86-64.raw"
    found = sysextctl.inspect(image)
    assert (
        found.tree_digest
        == json.loads(Path("dist/runtime/index.json").read_text())["images"][0]["treeDigest"]
    )
    assert found.linkage[0].modules["golang.org/x/net"] == "v0.38.0"
    text = run("inspect", image).stdout
    for part in ("runtime 1.1.15 for x86-64", "SYSEXT_ID", "LicenseRef-Ours", "go1.24.4", "nothing (static)"):
        assert part in text


def test_diff(run):
    def files(flag, mode, binary, net):
        unit = {UNITS + "a.service": f"[Service]\nExecStart=a {flag}\n"}
        go = {"usr/bin/go": go_program(f"dep golang.org/x/net {net}")}
        return unit | go | {"usr/bin/a": binary, "usr/bin/b": program(mode=mode), "usr/share/same": "x"}

    before = files("--old", 0o755, elf("libc.so.6"), "v0.1.0") | {"usr/bin/gone": link("a")}
    after = files("--new", 0o4755, elf("libc.so.6", "libz.so.1", versions=["GLIBC_2.38"]), "v0.2.0")
    old, new = pack("old.raw", before, name="a"), pack("new.raw", after | {"usr/share/new": b"\0"}, name="a")
    text = run("diff", old, new, "--modules").stdout
    for part in (
        "- /usr/bin/gone: removed, link to a",
        "+ /usr/share/new: added, 1 B, mode 0644",
        "~ /usr/bin/b: mode 0755 -> 4755",
        "~ /usr/bin/a: size",
        "libraries: libc.so.6 -> libc.so.6 libz.so.1",
        "glibc: none -> 2.38",
        "golang.org/x/net: v0.1.0 -> v0.2.0",
        "-ExecStart=a --old\n    +ExecStart=a --new",
    ):
        assert part in text
    assert "/usr/share/same" not in text
    assert "ExecStart=a --old" in run("inspect", old).stdout
    repacked = pack("xz.raw", before, name="a", compression="xz")
    assert json.loads(run("diff", old, repacked, "--json").stdout)["identical"]


@pytest.mark.parametrize(
    "text", ["CVE-2024-21626", " cve-2024-21626", "GHSA-xr7r-f8xq-vfvv", "GO-2024-2491", "DSA-5615-1"]
)
def test_find_refuses_the_id_of_an_advisory(run, text):
    assert "is the id of an advisory" in run("find", text, status=2).stderr


def test_find_counts_a_pre_release_as_older_than_its_release(run, recipe):
    recipe("demo", {"usr/bin/demo": program()}, version="1.2.0-rc.2")
    run("build")
    for wanted in (
        "<1.2.0",
        "<1.2",
        ">=1.1, <v1.2.0",
        "<=1.2.0",
        "!=1.2.0",
        "@1.2",
        ">=1.2.0",
        ">1.2.0-rc.1",
    ):
        assert [match.version for match in sysextctl.find(f"demo {wanted}".replace(" @", "@"))] == [
            "1.2.0-rc.2"
        ]
    for wanted in ("<1.1.9", "<1", ">1.2.0", "<1.2.0-rc.2", ">=1.3, <1.2.0"):
        assert sysextctl.find(f"demo {wanted}") == []


def test_find_lists_a_program_once_by_its_source_or_its_module(run, recipe):
    binary = go_program("mod example.org/agent/v2 (devel)", "dep example.org/agent v1.4.0")
    recipe("demo", {"usr/bin/demo": binary}, version="2.1.0", source={"purl": "pkg:golang/example.org/agent"})
    run("build")
    (match,) = sysextctl.find("demo")
    assert (match.purl, match.paths) == ("pkg:golang/example.org/agent/v2@v2.1.0", ("/usr/bin/demo",))
    assert sysextctl.find("example.org/agent/v2 >=2") == [match]
    assert [(each.kind, each.version) for each in sysextctl.find("agent <2")] == [("module", "v1.4.0")]


def test_find_falls_back_on_the_names_of_the_extension_and_of_go_programs(run, recipe):
    recipe(
        "metrics", {"usr/bin/node_exporter": go_program("mod example.org/exporter v1.9.0")}, version="1.9.0"
    )
    path = Path("recipes/metrics/recipe.yaml")
    written = yaml.safe_load(path.read_text())
    (source,) = written["sources"].values()
    path.write_text(yaml.safe_dump(written | {"sources": {"download": source}, "revision": 2}))
    run("build")

    def found(query):
        return [(match.kind, match.version) for match in sysextctl.find(query)]

    assert found("node_exporter") == found("node_exporter <1.9.1") == [("binary", "v1.9.0")]
    assert found("metrics") == found("metrics@1.9.0") == [("image", "1.9.0-r2")]
    assert found("node_exporter <1.9.0") == found("metrics <1.9.0") == []


def test_find_reads_the_sboms_of_the_last_release():
    (match,) = sysextctl.find("agent <1.2.4", ROOT / "tests/stored/release-2a6effe/squashfs/dist")[:1]
    assert (match.kind, match.name, match.version) == ("component", "agent", "1.2.3")
