"""Provenance statements, and rebuilding what is published."""

import hashlib
import json
from pathlib import Path

import pytest

STATEMENT = Path("dist/hello/hello-1.0.0-x86-64.provenance.json")
DATA = b"upstream's data"


@pytest.fixture
def source(project, server):
    checksums = server.add("/sums", f"{hashlib.sha256(DATA).hexdigest()}  data\n")
    install = [{"to": "/usr/share/hello/data"}]
    sources = {"data": {"url": server.add("/data", DATA), "checksums": checksums, "install": install}}
    project.recipe(sources=sources)
    return sources


def recipe_digest(out="dist"):
    statement = json.loads(Path(out, "hello", STATEMENT.name).read_text())
    return statement["predicate"]["buildDefinition"]["resolvedDependencies"][0]["digest"]


def test_the_statement_names_the_image_its_sources_and_the_tools(project, run, source, server):
    run("build", "--keys", "first")
    statement, image = json.loads(STATEMENT.read_text()), project.images()[0]
    content = (STATEMENT.parent / image["file"]).read_bytes()
    digests = {name: hashlib.new(name, content).hexdigest() for name in ("sha256", "sha512")}
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["predicateType"] == "https://slsa.dev/provenance/v1"
    assert statement["subject"] == [{"name": image["file"], "digest": digests}]
    assert statement["predicate"]["buildDefinition"]["resolvedDependencies"][1] == {
        "name": "data",
        "uri": f"{server.url}/data",
        "digest": {"sha256": hashlib.sha256(DATA).hexdigest()},
        "annotations": {"version": "1.0.0", "trust": "checksums"},
    }
    tools = statement["predicate"]["runDetails"]["builder"]["version"]
    assert f"mksquashfs {tools['mksquashfs']}" == image["packer"]
    assert tools["sysextctl"] in run("--version").stdout

    STATEMENT.write_text(STATEMENT.read_text().replace("checksums", "cosign"))
    assert STATEMENT.name in run("verify", "dist", status=1).stderr


def test_it_is_reproducible_and_follows_the_recipe_s_meaning(project, run):
    run("build")
    with Path("recipes/hello/recipe.yaml").open("a") as file:
        file.write("\r\n# A comment\r\n")
    run("build", "--out", "again", "--cache", "other-cache")
    assert project.files() == project.files("again")
    project.recipe(text="changed")
    run("build", "--out", "again")
    assert recipe_digest() != recipe_digest("again")


@pytest.mark.parametrize("format", ["squashfs", "verity"])
def test_a_rebuild_needs_neither_the_lock_nor_a_secret(project, run, source, server, format):
    run("build", "hello@1.0.0", "hello@1.1.0", "--keys", "first", "--format", format, "--compression", "gzip")
    for path in ["sysext.lock", *Path("first").glob("*.key")]:
        Path(path).unlink()
    server.folder = Path("dist").absolute()
    del server.files["/sums"]
    assert run("rebuild", server.url, "--cache", "empty").stdout == "hello-1.1.0-x86-64.raw: identical\n"
    assert run("rebuild", "dist", "hello@v1.0.0").stdout == "hello-1.0.0-x86-64.raw: identical\n"
    assert not Path("sysext.lock").exists()


@pytest.mark.parametrize("format", ["squashfs", "verity"])
def test_a_rebuild_names_the_files_that_differ(project, run, source, format):
    run("build", "--keys", "first", "--format", format)
    project.recipe(text="changed", links={"/usr/share/hello/link": "text"})
    (result,) = json.loads(run("rebuild", "dist", "--json", status=1).stdout)["images"]
    assert result["result"] == "different"
    assert {file["path"]: file["change"] for file in result["files"]} == {
        "/usr/share/hello/data": "removed",
        "/usr/share/hello/link": "added",
        "/usr/share/hello/text": "changed",
    }
    assert "-hello 1.0.0\n    +changed" in run("rebuild", "dist", status=1).stdout


def test_another_packer_gives_the_same_files(project, run, tool, monkeypatch):
    run("build", "--keys", "first")
    Path("bin").mkdir()
    script = f'[ "$1" = -version ] || set -- "$@" -noI\nexec "{tool("mksquashfs")}" "$@"'
    Path("bin/mksquashfs").write_text(f"#!/bin/sh\n{script}\n")
    Path("bin/mksquashfs").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")
    assert "the same files, but other bytes" in run("rebuild", "dist", status=1).stdout


def test_what_cannot_be_rebuilt_is_explained(project, run, source):
    run("build", "--keys", "first")
    assert "its versions: 1.0.0" in run("rebuild", "dist", "hello@2.0.0", status=2).stderr
    assert "bad signature" in run("rebuild", "dist", "--keyring", "stranger/openpgp.gpg", status=1).stderr
    project.recipe(sources={"renamed": source["data"]})
    assert "as it was when" in run("rebuild", "dist", status=2).stderr
