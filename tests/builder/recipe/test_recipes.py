"""What recipes and project files may say, and what the messages are when they say something else."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support.recipes import SCRIPT, image_files, sha256, static_elf, tar_bytes, write_recipe

BUILD = ("build", "agent@1.30", "--arch", "amd64")
IMAGE = Path("dist/agent/agent-1.30-x86-64.raw")
SOURCE = "sources:\n  a:\n    path: a\n    install:\n      - to: /usr/bin/a\n"


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("sorces: {}", 3, "unknown key 'sorces'\n  hint: did you mean 'sources'?"),
        ("VersionPrefix: v", 3, "did you mean 'versionPrefix'?"),
        ("license: a\nlicense: b", 4, "duplicate key 'license'"),
        ("start: a.service", 3, "'start' must be a list, not a single value"),
        ("start: [a]", 3, "'a' is not a unit name"),
        ("revision: one", 3, "must be a whole number"),
        ("architectures: [arm46]", 3, "did you mean 'arm64'?"),
        (SOURCE + "        mode: 0999", 8, "'0999' is not a file mode"),
        (SOURCE + "        form: x", 8, "did you mean 'from'?"),
        (SOURCE + "    url: https://a.test/a", 5, "'url' and 'path' exclude each other"),
        (SOURCE + "    sha256: abc", 8, "not a SHA-256 or SHA-512 digest"),
        (SOURCE + "    when: ~>1", 8, "not a version range"),
        (SOURCE + "    arch:\n      amd64: {}\n      x86_64: {}", 10, "another spelling of 'x86-64'"),
        (SOURCE.replace("/usr/bin/a", "usr/bin/a"), 7, "not an absolute path"),
        (SOURCE.replace("/usr/bin/a", "/usr/../../a"), 7, "could lead outside the image"),
        (SOURCE.replace("path: a", "path: ${{verison}}"), 5, "did you mean 'version'?"),
        (SOURCE.replace("path: a", "path: absent"), 5, "cannot read recipes/agent/absent"),
        (SOURCE.replace("path: a", "url: https://a.test/${version}"), 5, "did you mean ${{version}}?"),
        (SOURCE.replace("path: a", "url: https://me:pw@a.test/a"), 5, "holds credentials"),
        (SOURCE.replace("path: a", "url: file:///etc/passwd"), 5, "not an http or https URL"),
        (SOURCE.replace("path: a", 'path: "a\\0"'), 5, "is not a path"),
        ('files: [{from: "", to: /usr/bin/a}]', 3, "'' is not a path"),
        ("sources:\n  a: {path: a}", 4, "installs nothing"),
        ("probes:\n  - {expect: x}", 4, "exactly one of exec, http, tcp and unit"),
        ("modes:\n  /usr/absent: 0755", 4, "the image has no file or folder /usr/absent"),
    ],
)
def test_a_wrong_recipe(run, body, line, message):
    write_recipe(body, files={"a": SCRIPT})
    stderr = run(*BUILD, status=2).stderr
    assert f"error: recipes/agent/recipe.yaml:{line}: " in stderr
    assert message in stderr


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("extension: {}", 1, "did you mean 'extensions'?"),
        ("extensions:\n  kubernets: 1.36.4", 2, "did you mean 'kubernetes'?"),
        ("extensions:\n  - kubernetes", 1, "must be a mapping, not a list"),
        ("extensions:\n  kubernetes: newest", 2, "'newest' is not a version"),
        ("extensions:\n  containerd: 1.5.0", 2, "supports versions >=1.6"),
        ("extensions:\n  containerd:\n    sources: {run: 1.0.0}", 3, "did you mean 'runc'?"),
        ("url: example.org", 1, "not an http or https URL"),
        ('keyring: "a\\0"', 1, "is not a path"),
        ("architectures: []", 1, "no architecture is listed"),
    ],
)
def test_a_wrong_project_file(run, text, line, message):
    Path("sysext.yaml").write_text(text)
    stderr = run("build", "--offline", status=2).stderr
    assert f"error: sysext.yaml:{line}: " in stderr
    assert message in stderr


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "  \r\n").encode(),
        lambda text: text.replace('"', "").encode(),
        lambda text: (
            text.replace("0750", "0o750").replace("1.30", "V1.30").replace("x86-64", "AMD64").encode()
        ),
        lambda text: ("---\n" + text.replace(sha256(SCRIPT), sha256(SCRIPT).upper()) + "# the end").encode(),
    ],
)
def test_files_as_people_save_them(run, resave):
    outputs = []
    for folder, save in (("clean", str.encode), ("mes recettes é", resave)):
        body = SOURCE + f'        mode: "0750"\n    sha256: {sha256(SCRIPT)}\n'
        recipe = write_recipe(body, files={"a": SCRIPT}, root=folder) / "recipe.yaml"
        recipe.write_bytes(save(recipe.read_text()))
        Path(folder, "sysext.yaml").write_bytes(
            save('architectures: [x86-64]\nextensions:\n  agent: "1.30"\n')
        )
        run("build", "-f", f"{folder}/sysext.yaml", "--out", f"{folder}/dist")
        outputs.append(Path(folder, "dist/agent/SHA256SUMS").read_text())
    assert outputs[0] == outputs[1]
    assert image_files("clean" / IMAGE) == {"/usr/bin/a": (0o750, SCRIPT)}


def test_architectures_versions_and_ranges(run):
    write_recipe(
        """
        sources:
          main:
            path: new-${{goarch}}
            install: [{to: /usr/bin/main}, {to: /usr/bin/legacy, when: "<2"}]
            arch:
              aarch64: {path: "${{uname}}"}
            variants:
              - {when: "<2", path: "old-${{arch}}"}
          extra:
            when: ">=2"
            version: 7.10
            path: extra-${{version}}
            install: [{to: /usr/bin/extra}]
        files:
          - {to: /usr/share/a/note, text: "${{extra.version}} $${{x}} $HOME", when: ">=2"}
          - {from: note.in, to: /usr/share/a/note, template: true, when: "<2"}
        """,
        files={
            name: SCRIPT + name.encode()
            for name in ("new-amd64", "aarch64", "old-x86-64", "old-arm64", "extra-7.10")
        }
        | {"note.in": "minor ${{ minor }}"},
    )
    run("build", "agent@1.9.0", "agent@v2.0.0")

    def contents(name):
        return {
            Path(p).name: data.removeprefix(SCRIPT)
            for p, (_, data) in image_files(f"dist/agent/{name}").items()
        }

    assert contents("agent-1.9.0-arm64.raw") == {
        "main": b"old-arm64",
        "legacy": b"old-arm64",
        "note": b"minor 1.9",
    }
    expected = {"main": b"new-amd64", "extra": b"extra-7.10", "note": b"7.10 ${{x}} $HOME"}
    assert contents("agent-2.0.0-x86-64.raw") == expected
    assert contents("agent-2.0.0-arm64.raw") == expected | {"main": b"aarch64"}
    components = json.loads(Path("dist/agent/index.json").read_text())["images"][-1]["components"]
    assert [(c["name"], c["version"], c["trust"]) for c in components] == [
        ("main", "2.0.0", "local"),
        ("extra", "7.10", "local"),
    ]


@pytest.mark.parametrize("limit", ["architectures: [x86-64]\n", ""])
def test_an_unserved_architecture_is_named_before_any_request(run, server, limit):
    keys = f"{{url: {server.url}/a, checksums: {server.url}/s}}"
    source = f"{{install: [{{to: /usr/bin/a}}], arch: {{amd64: {keys}}}}}"
    write_recipe(f"{limit}versions: {{text: {server.url}/v}}\nsources:\n  a: {source}")
    asked = ("--arch", "arm64") if limit else ()
    assert "agent cannot be built for arm64" in run("build", "agent@1.0", *asked, status=2).stderr
    assert server.requests == []


def test_an_elf_file_must_be_for_the_images_architecture(run):
    write_recipe(SOURCE, files={"a": static_elf("arm64")})
    assert "/usr/bin/a" in run(*BUILD, status=1).stderr
    assert not IMAGE.exists()
    run("build", "agent@1.30", "--arch", "arm64")


def test_static_files_links_and_modes(run):
    files = {
        "files/usr/lib/agent/hook": SCRIPT,
        "files/usr/share/agent/a b": "x",
        "files/usr/share/agent/key": "k",
    }
    folder = write_recipe(
        "links: {/usr/bin/hook: ../lib/agent/hook}\nmodes: {/usr/share/agent/key: 600}", files=files
    )
    (folder / "files/usr/share/agent/a b").chmod(0o777)
    run(*BUILD)
    assert image_files(IMAGE) == {
        "/usr/bin/hook": "../lib/agent/hook",
        "/usr/lib/agent/hook": (0o755, SCRIPT),
        "/usr/share/agent/a b": (0o644, b"x"),
        "/usr/share/agent/key": (0o600, b"k"),
    }


def test_a_misnamed_recipe_file_does_not_fall_through_to_the_bundled_one(run):
    folder = write_recipe(name="kubernetes")
    (folder / "recipe.yaml").rename(folder / "recipe.yml")
    assert "name it recipe.yaml" in run("build", "kubernetes", "--offline", status=2).stderr


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sysext.yml", "url: https://sysext.test", "name it sysext.yaml, or pass -f sysext.yml"),
        ("recipes/agent/Files", "", "name it files"),
        ("recipes/agent/a", "version https://git-lfs.github.com/spec/v1\noid sha256:", "git lfs pull"),
        ("recipes/agent/note", "one\r\n${{verison}}\r\n", "recipes/agent/note:2: unknown placeholder"),
    ],
)
def test_a_file_that_is_not_what_was_meant(run, name, text, message):
    note = "files: [{from: note, to: /usr/share/note, template: true}]"
    write_recipe(SOURCE + note, files={"a": SCRIPT, "note": ""})
    Path(name).write_text(text)
    assert message in run(*BUILD, status=2).stderr


def test_naming_the_default_version_keeps_the_projects_revision(run):
    write_recipe(SOURCE + "version: 1.2.3", files={"a": SCRIPT})
    Path("sysext.yaml").write_text("extensions: {agent: {revision: 2}}")
    assert "agent-1.2.3-r2-arm64.raw" in run("build", "agent@1.2.3", "--arch", "arm64").stdout
    assert "agent-1.2.4-arm64.raw" in run("build", "agent@1.2.4", "--arch", "arm64").stdout


def test_an_error_about_a_name_that_is_not_utf_8_is_json_too(run):
    write_recipe(SOURCE + "        from: b", files={"a": tar_bytes({"caf\udce9": SCRIPT})})
    assert "its members: caf" in json.loads(run(*BUILD, "--json", status=2).stdout)["error"]["cause"]


@pytest.mark.parametrize(("version", "runc"), [("1.6.0", "1.1.0"), ("1.7.0", "1.1.4")])
def test_containerd_1_keeps_its_older_shims(run, server, version, runc):
    kept = ["ctr", "containerd", "containerd-shim", "containerd-shim-runc-v1", "containerd-shim-runc-v2"]
    program, name = static_elf("arm64"), f"containerd-{version}-linux-arm64.tar.gz"
    archive = tar_bytes({f"bin/{each}": program for each in [*kept, "containerd-stress"]})
    release = f"/containerd/containerd/releases/download/v{version}"
    server.add(f"{release}/{name}", archive)
    server.add(f"{release}/{name}.sha256sum", f"{sha256(archive)}  {name}\n")
    server.add(f"/containerd/containerd/v{version}/script/setup/runc-version", f"v{runc}\n")
    release = f"/opencontainers/runc/releases/download/v{runc}"
    server.add(f"{release}/runc.arm64", program)
    server.add(f"{release}/runc.sha256sum", f"{sha256(program)}  runc.arm64\n")
    mirrors = " ".join(f"https://{host}={server.url}" for host in ("github.com", "raw.githubusercontent.com"))
    run("build", f"containerd@{version}", "--arch", "arm64", env={"SYSEXTCTL_MIRROR": mirrors})
    files = image_files(f"dist/containerd/containerd-{version}-r1-arm64.raw")
    assert {Path(path).name for path in files if path.startswith("/usr/bin/")} == {*kept, "runc"}
    assert b"\nversion = 2\n" in files["/usr/share/containerd/config.toml"][1]


@pytest.mark.parametrize("name", ["v2", "v2-cgroupfs", "v3", "v3-cgroupfs"])
def test_each_containerd_config_keeps_selinux_labels_on(name):
    config = tomllib.loads((ROOT / f"recipes/containerd/config/{name}.toml").read_text())
    plugin = {2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}[config["version"]]
    assert config["plugins"][plugin]["enable_selinux"] is True


def test_an_image_that_installs_nothing_is_warned_of(run):
    write_recipe("files: [{to: /usr/share/a, text: a, when: '>=2'}]")
    assert "agent-1-arm64.raw installs nothing" in run("build", "agent@1").stderr
    assert "installs nothing" not in run("build", "agent@2").stderr


def test_a_mistyped_unit_in_start_gets_a_suggestion(run):
    unit = {"files/usr/lib/systemd/system/agent.service": "[Service]\nExecStart=/bin/sh\n"}
    write_recipe("start: [agnet.service]", files=unit)
    assert "needs agnet.service (did you mean agent.service?)" in run("build", "agent@1").stderr
