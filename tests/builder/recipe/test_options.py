"""Options that a project sets, and the items that `if` and `when` leave out."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysextctl.base.errors import NOWHERE, InputError
from sysextctl.builder.recipe.options import Option
from tests.support.recipes import SCRIPT, image_files, sha256, write_recipe

UNIT = "[Service]\nExecStart=/usr/bin/agent\n"
BODY = """
    options:
      plugins: {default: false}
      mode: {default: fast, values: [fast, safe, slow]}
      label: {default: none}
    sources:
      plugins:
        if: {plugins: true}
        url: SERVER/plugins-${{options.label}}
        sha256: DIGEST
        version: 0.14.1
        install: [{to: /usr/bin/plugins}]
    files:
      - {from: agent, to: /usr/bin/agent}
      - {from: config, to: /usr/share/agent/config, template: true}
      - {from: unit, to: /usr/lib/systemd/system/old.service, when: "<2"}
      - {from: unit, to: /usr/lib/systemd/system/guard.service, if: {mode: [safe, slow]}}
    links:
      /usr/bin/p: {target: plugins, if: {plugins: yes}}
    start:
      - {unit: old.service, when: "<2"}
      - {unit: guard.service, if: {mode: [safe, slow]}}
    requires:
      - "base ==${{minor}}"
      - {extension: "runtime ==${{plugins.version}}", if: {plugins: true}}
    waive: {requires: nothing else is built here}
    replaces: [{extension: docker-flatcar, if: {mode: slow}}]
    probes:
      - {exec: [agent, "${{options.mode}}"]}
      - {unit: old.service, when: "<2"}
    """


@pytest.fixture
def choose(server, tool):
    """choose(OPTIONS) writes the project file."""
    tool("mksquashfs")
    server.add("/plugins-a%2Fb", SCRIPT)
    server.add("/plugins-a/b", SCRIPT)
    files = {"agent": SCRIPT, "unit": UNIT, "config": "${{options.mode}} $${{options.mode}}\n"}
    write_recipe(BODY.replace("SERVER", server.url).replace("DIGEST", sha256(SCRIPT)), files=files)

    def chosen(options, version="2.1.0"):
        extensions = f"extensions:\n  agent: {{version: {version}, options: {{{options}}}}}\n"
        Path("sysext.yaml").write_text(f"url: {server.url}\narchitectures: [x86-64]\n{extensions}")

    return chosen


def built():
    (image,) = json.loads(Path("dist/agent/index.json").read_text())["images"]
    return image, image_files(f"dist/agent/{image['file']}")


def test_defaults_leave_out_what_is_not_chosen(choose, run, server):
    choose("")
    run("build")
    image, files = built()
    assert files.keys() == {"/usr/bin/agent", "/usr/share/agent/config"}
    assert files["/usr/share/agent/config"][1] == b"fast ${{options.mode}}\n"
    assert (image["start"], image["requires"], image["replaces"]) == ([], ["base ==2.1"], [])
    assert [probe["exec"] for probe in image["probes"]] == [["agent", "fast"]]
    assert "options" not in image and server.requests == []


def test_a_version_starts_its_own_units(choose, run):
    choose("", "1.9.0")
    run("build")
    image, files = built()
    assert image["start"] == ["old.service"] and len(image["probes"]) == 2
    upholds = files["/usr/lib/systemd/system/multi-user.target.d/10-sysext-agent.conf"]
    assert upholds[1] == b"[Unit]\nUpholds=old.service\n"


def test_chosen_options_reach_the_image_the_index_and_a_rebuild(choose, run):
    choose("plugins: Yes, mode: SLOW, label: a/b")
    run("keygen", "keys")
    run("build", "--keys", "keys")
    image, files = built()
    assert image["options"] == {"label": "a/b", "mode": "slow", "plugins": "true"}
    assert image["components"][0]["url"].endswith("/plugins-a%2Fb")
    assert image["requires"] == ["base ==2.1", "runtime ==0.14.1"]
    assert (image["start"], image["replaces"]) == (["guard.service"], ["docker-flatcar"])
    assert files["/usr/bin/p"] == "plugins"
    assert files["/usr/share/sysext-options/agent"][1] == b"label=a/b\nmode=slow\nplugins=true\n"
    choose("")
    assert run("rebuild", "dist", "--keyring", "keys/openpgp.gpg").stdout.endswith(": identical\n")


def test_stating_a_default_changes_no_byte(choose, run):
    digests = set()
    for options in ("", "plugins: off, mode: fast"):
        choose(options)
        run("build")
        digests.add(built()[0]["sha256"])
    assert len(digests) == 1


def test_an_image_with_other_options_is_stale_and_cannot_take_a_published_name(choose, run):
    choose("label: a")
    run("keygen", "keys")
    run("build", "--keys", "keys")
    run("publish", "dist", "store", "--keys", "keys")
    choose("label: b")
    assert "its option 'label' is 'a'" in run("render", "butane", status=2).stderr
    run("build", "--keys", "keys")
    assert "revision" in run("publish", "dist", "store", "--keys", "keys", status=1).stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ("plugin: true", "did you mean 'plugins'"),
        ("plugins: maybe", "write true or false"),
        ("mode: quick", "choose one of fast, safe, slow"),
        ("label: 'a b'", "use only letters"),
        ("label: '${{version}}'", "cannot hold"),
    ],
)
def test_a_wrong_choice_is_named_in_the_project_file(choose, run, options, message):
    choose(options)
    said = run("build", status=2).stderr
    assert message in said and "sysext.yaml:4" in said


@pytest.mark.parametrize(
    "body, message",
    [
        ("start: [{unit: a.service, if: {b: true}}]", "has no option 'b'"),
        ("start: [{unit: a.service, if: {a: maybe}}]", "write true or false"),
        ("files: [{text: '${{options.b}}', to: /usr/a, if: {a: true}}]", "has no option 'b'"),
        ("requires: ['base ==${{nothing}}']", "unknown placeholder"),
        ("requires: ['base ${{arch}}']", "x86-64"),
    ],
)
def test_a_recipes_mistake_is_named_even_in_an_item_that_is_left_out(run, body, message):
    write_recipe("options: {a: {default: false}}\n" + body, files={"files/usr/bin/agent": SCRIPT})
    said = run("build", "agent@1.0.0", "--arch", "x86-64", status=2).stderr
    assert message in said and "recipe.yaml:4" in said


@given(st.text(max_size=4))
def test_a_value_without_a_pattern_is_one_plain_word(text):
    try:
        value = Option(default="a").parse_value(text, NOWHERE)
    except InputError:
        return
    assert value == text and value.isascii() and not set(value) & set(" \t\r\n\"'\\$%;#`&|<>(){}")
