"""Every command means the same image by a project, a name and a requirement."""

import json
import re
from pathlib import Path

import pytest

from tests.support.recipes import write_recipe

ARCH = ("--arch", "x86-64")


def recipe(more="", name="demo"):
    write_recipe(f"files: [{{to: /usr/share/{name}/a, text: a}}]\n{more}", name)


def project(extensions):
    header = "url: https://sysext.example.org\narchitectures: [x86-64]\n"
    Path("sysext.yaml").write_text(f"{header}extensions: {extensions}\n")


def publish(run):
    run("keygen", "keys")
    run("build", "--keys", "keys")
    run("publish", "dist", "store", "--keys", "keys")


def pinned(run, *arguments):
    return sorted(set(re.findall(r"[\w.-]+-x86-64\.raw", run("render", "ignition", *arguments).stdout)))


def checked(run):
    return [Path(image["file"]).name for image in json.loads(run("check", "--json").stdout)["images"]]


def built(run, *arguments):
    return [each["image"]["file"] for each in json.loads(run("build", "--json", *arguments).stdout)["images"]]


def listed(name="demo"):
    images = json.loads(Path("dist", name, "index.json").read_text())["images"]
    return [(image["version"], image["revision"]) for image in images]


@pytest.mark.parametrize(
    ("more", "entry", "meant"),
    [
        ("version: 1.0.0", "", "1.0.0"),
        ("revision: 1", "1.0.0", "1.0.0-r1"),
        ("revision: 1", "{version: 1.0.0, revision: 0}", "1.0.0"),
        ("", "1.0.0", "1.0.0"),
        ("", "1.0.0-r1", "1.0.0-r1"),
        ("", '"1.0"', "1.0"),
    ],
)
def test_commands_agree_on_the_image_whatever_else_was_built(run, more, entry, meant):
    recipe(more)
    run("build", "demo@2.0.0", "demo@1.0.5", "demo@1.0.0-r7", *ARCH)
    project(f"{{demo: {entry}}}")
    missing = [job["file"] for job in json.loads(run("matrix", "store").stdout)["include"]]
    assert missing == built(run) == checked(run) == pinned(run) == [f"demo-{meant}-x86-64.raw"]


@pytest.mark.parametrize(("more", "entry"), [("revision: 2", "1.0.0"), ("", "{version: 1.0.0, revision: 2}")])
def test_a_stated_revision_must_be_built(run, more, entry):
    recipe()
    run("build", "demo@1.0.0-r1", *ARCH)
    recipe(more)
    project(f"{{demo: {entry}}}")
    for command in (["check"], ["render", "ignition"]):
        assert "no demo 1.0.0-r2 is built for x86-64 (there are: 1.0.0-r1)" in run(*command, status=2).stderr


def test_r_and_a_number_is_a_revision(run):
    recipe()
    project("{demo: {version: 1.0.0, revision: 1}}")
    run("build")
    run("build", "demo@1.0.0-r1", "demo@v1.0.0-R2")
    assert listed() == [("1.0.0", 1), ("1.0.0", 2)]
    assert "demo-1.0.0-r1-x86-64.raw" in Path("dist/demo/SHA256SUMS").read_text()
    assert pinned(run, "demo@1.0.0-r2") == ["demo-1.0.0-r2-x86-64.raw"]


def test_an_upstream_version_may_end_like_a_revision(run):
    recipe("version: 1.0.0-r5")
    run("build", "demo", "demo@1.0.0-r5", "demo@2.0.0-r6-r0", *ARCH)
    assert listed() == [("1.0.0-r5", 0), ("2.0.0-r6", 0)]
    project("{demo: {version: 3.0.0-r1, revision: 2}}")
    assert "names revision 1, but `revision` is 2" in run("build", status=2).stderr


def test_a_version_outside_the_project_means_its_newest_revision(run):
    recipe("revision: 3")
    run("build", "demo@0.9.0-r0", "demo@0.9.0-r1", "demo@1.0.0", "demo@1.0.5", *ARCH)
    project("{demo: 1.0.0}")
    assert pinned(run, "demo@0.9.0") == pinned(run, "--version", "demo=0.9") == ["demo-0.9.0-r1-x86-64.raw"]
    assert pinned(run, "--version", "demo=1.0") == ["demo-1.0.0-r3-x86-64.raw"]


def test_a_series_that_means_the_projects_release_means_its_revision_too(run):
    recipe()
    project("{demo: {version: 1.0.0, revision: 1}}")
    run("build", "demo", "demo@1.0.0-r2")
    assert pinned(run, "demo@1.0") == pinned(run, "demo@1") == pinned(run) == ["demo-1.0.0-r1-x86-64.raw"]
    assert pinned(run, "demo@1.0-r2") == ["demo-1.0.0-r2-x86-64.raw"]


def test_a_hidden_bundled_recipe_is_suspected_when_its_version_is_not_built(run):
    write_recipe("version: 0.1.0\nfiles: [{to: /usr/share/a, text: a}]", "containerd", root="elsewhere")
    project("{containerd: }")
    run("build", "--recipes", "elsewhere/recipes")
    assert "if it was built with --recipes, give that here too" in run("render", "ignition", status=2).stderr


def test_a_version_of_two_numbers_means_the_image_that_build_makes_of_it(run):
    recipe()
    project("{demo: 1.0.0}")
    run("build")
    assert built(run, "demo@1.0") == pinned(run, "demo@1.0") == ["demo-1.0-x86-64.raw"]


def test_an_index_that_has_the_revision_in_the_version_still_serves(run):
    recipe()
    run("build", "demo@1.0.0-r1-r0", *ARCH)  # as an older release listed demo@1.0.0-r1
    project("{demo: 1.0.0-r1}")
    assert checked(run) == pinned(run) == pinned(run, "demo@1.0.0-r1") == ["demo-1.0.0-r1-x86-64.raw"]


def test_a_bundled_recipes_revision_gives_way_to_the_built_one(run):
    write_recipe("revision: 99\nfiles: [{to: /usr/share/crictl/a, text: a}]", "crictl", root="elsewhere")
    project("{crictl: 1.30.0}")
    run("build", "--recipes", "elsewhere/recipes")
    assert checked(run) == pinned(run) == ["crictl-1.30.0-r99-x86-64.raw"]
    assert "warning: using crictl-1.30.0-r99-x86-64.raw" in run("render", "ignition").stderr
    assert "warning" not in run("render", "ignition", "--recipes", "elsewhere/recipes").stderr


def test_without_its_recipe_an_extension_means_the_newest_built_image(run):
    recipe()
    run("build", "demo@1.0.0", "demo@1.1.0-r1", *ARCH)
    Path("recipes").rename("gone")
    project("{demo: }")
    assert checked(run) == pinned(run) == ["demo-1.1.0-r1-x86-64.raw"]
    assert "no recipe named 'demo'" in run("build", status=2).stderr


COMMANDS = [
    ["build"],
    ["lock"],
    ["outdated"],
    ["render", "ignition"],
    ["render", "gardener"],
    ["rebuild", "dist", "--keyring", "keys/openpgp.gpg"],
    ["withdraw", "store", "--keys", "keys"],
]


def test_names_ignore_case_and_an_empty_version_is_an_error(run):
    recipe()
    project("{demo: 1.0.0}")
    publish(run)
    run("verify", "dist", "Demo", "--keyring", "keys/openpgp.gpg")
    for command in COMMANDS:
        run(*command, "Demo@V1.0.0")
        assert "'demo@' has an empty version" in run(*command, "demo@", status=2).stderr


def test_a_node_cannot_be_given_two_versions(run):
    recipe()
    project("{demo: [1.0.0, 2.0.0]}")
    failure = run("render", "ignition", "demo@1.0.0", "--version", "demo=2.0.0", status=2)
    assert "demo is given two versions, 1.0.0 and 2.0.0" in failure.stderr


@pytest.mark.parametrize(
    ("more", "met"),
    [
        ("requires: ['containerd >=9']", False),
        ("requires: ['containerd >=9']\nwaive: {requires: our nodes have it}", True),
        ("requires: ['containerd >=1']", True),
        ("requires: [containerd-flatcar]", True),
        ("requires: [docker]\nreplaces: [docker-flatcar]", False),
        ("requires: [other]", False),
    ],
)
def test_build_check_and_render_agree_on_requirements(run, more, met):
    recipe(more)
    project("{demo: 1.0.0}")
    run("build", "demo")
    run("build", status=0 if met else 1)
    run("check", status=0 if met else 1)
    run("render", "ignition", status=0 if met else 2)


def test_a_variable_version_still_needs_what_the_images_require(run):
    recipe("requires: ['other >=1']")
    recipe(name="other")
    project("{demo: 1.0.0, other: 1.0.0}")
    run("keygen", "keys")
    run("build", "--keys", "keys")
    options = ("--pin", "signature", "--keyring", "keys/openpgp.gpg", "--version", "demo=${V}")
    run("render", "ignition", *options, "--version", "other=${W}")
    assert "demo requires other" in run("render", "ignition", "demo", *options, status=2).stderr


@pytest.mark.parametrize(("host", "status"), [("flatcar-lts", 0), ("[flatcar-lts, flatcar-stable]", 2)])
def test_a_requirement_is_held_against_the_projects_hosts(run, host, status):
    recipe("requires: ['containerd <2']")
    project("{demo: 1.0.0}\nhost: flatcar-lts")
    run("build")
    project(f"{{demo: 1.0.0}}\nhost: {host}")
    assert ("demo requires containerd" in run("render", "ignition", status=status).stderr) == bool(status)


def test_a_withdrawn_image_is_not_to_be_built_again_under_its_name(run):
    recipe()
    project("{demo: 1.0.0}\nstores: {store: {to: site, url: 'https://sysext.example.org'}}")
    publish(run)
    run("withdraw", "store", "demo@1.0.0", "--keys", "keys")
    said = run("render", "ignition", "--store", "store", "--keyring", "keys/openpgp.gpg", status=2).stderr
    assert "no demo 1.0.0 is published" in said and "raise `revision`, then build and publish it" in said
