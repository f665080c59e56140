"""Strictness and hosts in a build, for new images and for those that are up to date."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.images import UNITS, program
from tests.support.recipes import static_elf, tar_bytes, write_recipe

RUNS_ODD = {UNITS + "a.service": "[Service]\nExecStart=/usr/bin/odd\n"}
RUNS_LATER = {UNITS + "a.service": "[Service]\nExecStart=/opt/bin/later\n"}
TOOL = {"usr/share/tool": "x"}


def project(**keys):
    Path("sysext.yaml").write_text(yaml.safe_dump(yaml.safe_load(Path("sysext.yaml").read_text()) | keys))


@pytest.mark.parametrize(
    ("rule", "files", "keys"),
    [
        ("unit-command", RUNS_ODD, {}),
        ("unit-command", RUNS_LATER, {}),
        ("sbom-gap", TOOL, {"license": "Apache 2"}),
        ("stray-file", {"usr/share/tool~": "x"}, {}),
    ],
)
def test_strict_fails_on_a_doubt_in_an_image_that_is_up_to_date(run, recipe, rule, files, keys):
    recipe("demo", files, **keys)
    first = run("build", "--cache", "cache").stderr
    doubts = [line for line in first.splitlines() if f"[{rule}]" in line]

    assert len(doubts) == 1
    assert doubts[0] in run("build", "--cache", "cache").stderr
    shutil.rmtree("cache")
    assert f"[{rule}]" in run("build", "--cache", "cache", "--strict", status=1).stderr

    project(strict=True)
    run("build", status=1)
    assert "up to date" in run("build", "--no-strict").stdout

    recipe("demo", files, waive={rule: "it is meant"}, **keys)
    assert rule not in run("build", "--strict").stderr


def test_a_strict_failure_leaves_no_image(run, recipe):
    recipe("demo", TOOL)
    Path("recipes/demo/recipe.yaml").write_text("name: demo\ndescription: Nothing\n")

    assert "[empty-image]" in run("build", "--strict", status=1).stderr
    assert not list(Path().glob("dist/*/*.raw"))


def test_the_index_keeps_a_warning_without_this_machines_folders(run, recipe):
    recipe("demo", TOOL, license="Apache 2")

    assert "recipes/demo/recipe.yaml" in run("build", "-f", Path("sysext.yaml").resolve()).stderr

    (kept,) = json.loads(Path("dist/demo/index.json").read_text())["images"][0]["warnings"]["sbom-gap"]
    assert kept.startswith("RECIPE/recipe.yaml:")


def test_every_host_is_judged_and_the_option_wins(run, recipe, listing):
    recipe("demo", RUNS_ODD)
    run("build")
    project(host=["flatcar-lts", str(listing)])

    assert "fails its checks on contents.txt" in run("build", status=1).stderr
    run("build", "--host", "flatcar-lts")
    with listing.open("a") as file:
        file.write("-rwxr-xr-x  1 root    root      40000 2026-08-01 10:00 ./usr/bin/odd\n")
    run("build", "--strict", "--host", listing)
    listing.write_text(listing.read_text().replace("/odd", "/old"))
    run("build", "--host", listing, status=1)


def test_an_unknown_host_is_refused_at_its_line(run, recipe):
    recipe("demo", TOOL)
    project(host="flatcar-stabel")

    stderr = run("build", status=2).stderr
    assert "sysext.yaml:" in stderr
    assert "did you mean 'flatcar-stable'" in stderr


def test_an_image_built_by_name_meets_the_projects_other_images(run, recipe):
    recipe("base", {"usr/bin/odd": program()}, modes={"/usr/bin/odd": "0755"})
    recipe("demo", RUNS_ODD, requires=["base"])
    recipe("rival", {"usr/bin/odd": "#!/bin/sh\n"}, modes={"/usr/bin/odd": "0755"})

    assert "may come from base" in run("build", "demo", "--strict", status=1).stderr
    run("build", "base")
    run("build", "demo", "--strict")
    assert "/usr/bin/odd: is in base too [path-conflict]" in run("build", "rival", status=1).stderr


def test_extensions_that_conflict_may_share_a_project_if_no_pool_has_both(run, recipe):
    recipe("one", TOOL)
    recipe("other", TOOL)
    project(pools={"a": {"extensions": ["one"]}, "b": {"extensions": ["other"]}})

    run("build")
    run("build", "one", "other")

    project(pools={"a": {"extensions": ["one"]}, "b": {"extensions": ["one", "other"]}})
    assert "[path-conflict]" in run("build", status=1).stderr


def test_two_images_may_have_the_same_link(run, recipe):
    recipe("one", {"usr/share/one": ""}, links={"/usr/lib/ssl/certs": "/etc/ssl/certs"})
    recipe("other", {"usr/share/other": ""}, links={"/usr/lib/ssl/certs": "/etc/ssl/certs"})
    run("build")

    recipe("other", {"usr/share/other": ""}, links={"/usr/lib/ssl/certs": "/etc/pki"})
    assert "[path-conflict]" in run("build", status=1).stderr


def test_strict_counts_lost_capabilities_for_as_long_as_the_image_lasts(run):
    net_raw = {"SCHILY.xattr.security.capability": "\x01\0\0\x02\0\x20" + "\0" * 14}
    archive = tar_bytes({"a": {"data": static_elf(), "pax_headers": net_raw}})
    body = "sources:\n  a: {path: a.tgz, install: [{from: a, to: /usr/bin/a}]}\n"
    write_recipe(body, files={"a.tgz": archive})
    build = ("build", "agent@1", "--arch", "x86-64")
    run(*build)

    assert "[assembly]" in run(*build, "--strict", "--cache", "empty", status=1).stderr
