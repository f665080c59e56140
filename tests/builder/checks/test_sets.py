"""Sets of images, and the checks within a build."""

import json
from pathlib import Path

import pytest

from tests.support.images import ARM64, UNITS, elf, link, pack, program

TOOL = {"usr/bin/tool": program()}


def image(name, version="1.0", architecture="x86-64", files=TOOL):
    return pack(f"{name}-{version}-{architecture}.raw", files, name=name)


def test_two_extensions_may_not_write_one_path(judge):
    assert judge(image("a"), image("b")) == {"error path-conflict"}
    assert judge(image("a"), image("b", files={"usr/bin/tool/x": "x"})) == {"error path-conflict"}
    assert judge(image("a"), image("b", files={"usr/bin/other": link("tool")})) == set()
    assert judge(image("a"), image("a", "2.0"), image("b", architecture="arm64")) == set()


@pytest.mark.parametrize(
    ("kubernetes", "containerd", "verdicts"),
    [
        ("v1.36.4", "2.1.5", {"warning containerd-support"}),
        ("v1.36.4", "2.2.0", set()),
        ("v1.35.8", "1.7.27", {"warning containerd-support"}),
        ("v1.35.8-r1", "1.7.28-r2", set()),
        ("v1.35.8", "2.0.9", {"warning containerd-support"}),
        ("v1.35.8", "2.3.4", set()),
        ("v1.99.0", "2.3.4", {"not-checked containerd-support"}),
    ],
)
def test_the_support_table(judge, kubernetes, containerd, verdicts):
    assert judge(image("kubernetes", kubernetes), image("containerd", containerd, files={})) == verdicts


def test_the_builtin_containerd_counts_only_in_a_whole_set(judge):
    kubernetes = image("kubernetes", "v1.36.4")
    assert judge(kubernetes) == {"not-checked containerd-support"}
    assert judge(kubernetes, image("b", files={})) == {"warning containerd-support"}
    assert judge(kubernetes, host="flatcar-beta") == set()


def test_a_build_stops_at_an_error_and_leaves_nothing(run, recipe):
    recipe("a", {"usr/sbin/a": program(), "usr/bin/b": elf(machine=ARM64)})
    message = run("build", status=1).stderr
    for part in ("recipe.yaml", "[hides-host-path]", "[elf-machine]", "why:", "fix:"):
        assert part in message
    assert not list(Path("dist").rglob("*.raw"))


def test_a_build_tells_of_warnings_and_of_what_it_could_not_check(run, recipe):
    recipe("a", {UNITS + "a.service": "[Service]\nExecStart=/usr/bin/odd\n[Install]\nWantedBy=b.target"})
    message = run("build").stderr
    assert "warning: a-1.0.0-x86-64.raw" in message
    assert "a.service:2: runs /usr/bin/odd" in message


def test_waivers_and_overrides_follow_the_image_through_its_index(run, recipe, judge):
    files = {"opt/a": "x", "usr/bin/curl": program()}
    recipe("a", files, waive={"opt": "the vendor insists"}, overrides=["/usr/bin/cu*"])
    run("build")
    assert judge("dist") == judge() == {"waived opt"}
    assert "because: the vendor insists" in run("check").stdout
    pack("dist/a/a-1.0.0-x86-64.raw", files, name="a")
    assert judge("dist") == {"error opt", "error host-file"}
    run("check", "dist", "--waive", "opt", "--waive", "host-file=ours")


@pytest.mark.parametrize(
    ("waive", "cause"), [({"setuld": "x"}, "did you mean 'setuid'"), ({"opt": " "}, "no reason")]
)
def test_a_wrong_waiver_is_placed(run, recipe, waive, cause):
    recipe("a", TOOL, waive=waive)
    message = run("build", status=2).stderr
    assert "recipe.yaml:" in message
    assert cause in message


def test_a_project_is_one_set_even_if_part_of_it_is_up_to_date(run, recipe):
    recipe("a", TOOL)
    run("build")
    recipe("b", TOOL)
    assert "is in b too [path-conflict]" in run("build", status=1).stderr
    run("build", "b", "--out", "job")
    Path("job/b").rename("dist/b")
    assert "[path-conflict]" in run("check", status=1).stdout
    recipe("b", TOOL, waive={"path-conflict": "they go to different nodes"})
    run("build")


def test_requires(run, recipe, judge):
    recipe("a", TOOL, requires=["b >=2", "containerd >=1.7"])
    assert "requires b >=2, but neither" in run("build", status=1).stderr
    run("build", "a")
    assert judge("dist") == {"not-checked requires"}
    recipe("b", {"usr/share/b": "x"})
    assert "but the set has 1.0.0 [requires]" in run("build", status=1).stderr
    recipe("b", {"usr/share/b": "x"}, version="2.0.0")
    run("build")
    assert judge() == set()


def test_replaces(run, recipe, judge):
    recipe("a", {"usr/bin/runc": program()}, replaces=["b", "containerd-flatcar"])
    recipe("c", TOOL)
    run("build")
    assert judge() == set()
    recipe("b", {"usr/share/b": "x"})
    assert "replaces b, which is in the same set [replaces]" in run("build", status=1).stderr


def test_reports_are_safe_to_print(run):
    odd = pack("demo.raw", {"usr/bin/\x1b[2Jcaf\udce9": program(mode=0o4755)})
    assert r"/usr/bin/\x1b[2Jcaf\xe9: is setuid" in run("check", odd, status=1).stdout
    report = json.loads(run("check", odd, "--json", status=1).stdout)
    assert not report["ok"]
    assert all(report["images"][0]["findings"][0][key] for key in ("rule", "path", "reason", "remedy"))
    assert json.loads(run("inspect", odd, "--json").stdout)["name"] == "demo"


def test_damage_that_no_rule_would_read_is_found(run):
    path = pack("demo.raw", {"usr/a": "".join(map(str, range(200_000)))}, compression="gzip")
    data = path.read_bytes()
    path.write_bytes(data[:200_000] + bytes(8) + data[200_008:])
    assert "demo.raw: is a damaged squashfs image" in run("check", path, status=1).stderr
    path.write_bytes(data[:1000])
    assert "demo.raw: is truncated" in run("check", path, status=1).stderr
