"""The scripts that run as root on nodes, and how they are embedded."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import pytest

from sysextctl.builder.assemble.generated import setup_unit_name
from sysextctl.node import scripts
from sysextctl.node.parts import images, registries, trust, updates
from sysextctl.node.scripts import compact, embed, gzipped
from sysextctl.release.transfers import active_link, store_folder
from sysextctl.signing.handover import HANDOVERS_FILE, SIGNED_PREFIX

FOLDER = Path(scripts.__file__).parent
SHARED = {
    "apply-registries.sh": [registries.HOSTS_FOLDER, registries.GATE_UNIT],
    "fetch.sh": [
        images.KEYS_SCRIPT,
        images.KEYRING_PATH,
        images.MINOR_MARK,
        setup_unit_name("$name"),
        store_folder("$name"),
        active_link("$name"),
    ],
    "gate-registries.sh": [registries.HOSTS_FOLDER],
    "keys.sh": [images.KEYRING_PATH, trust.CERTIFICATES, HANDOVERS_FILE, SIGNED_PREFIX],
}
PROGRAM = "sysextctl-node.sh"  # gzipped, so that no template engine can see into it
each_script = pytest.mark.parametrize("name", sorted({path.name for path in FOLDER.glob("*.sh")} - {PROGRAM}))


def as_bash_reads(script):
    """bash prints a function from its parsed form, which has no comments. Nothing in it is run."""
    return subprocess.check_output(["bash"], input=f"f() {{\n{script}}}\ndeclare -f f", text=True, timeout=30)


@each_script
def test_a_template_engine_finds_nothing_to_replace(name):
    assert re.findall(r"\$\{|\$\$|\{\{|%\{|@@", (FOLDER / name).read_text()) == []


@each_script
def test_compacting_leaves_the_same_program(name):
    assert as_bash_reads(embed(name)) == as_bash_reads((FOLDER / name).read_text())


@pytest.mark.parametrize("script", ["cat <<END\n# text\nEND\n", "echo 'a\n\nb'\n", "echo a \\\n# b\nc\n"])
def test_that_comparison_notices_a_line_that_was_no_comment(script):
    assert as_bash_reads(compact(script)) != as_bash_reads(script)


def test_a_block_becomes_one_line():
    script = "f() {\n  if a; then\n    b &&\n      c \\\n      d\n  else\n    e &\n  fi\n}\ng\n"
    assert compact(script) == "f() { if a; then b && c d; else e & fi; }\ng\n"
    assert as_bash_reads(compact(script)) == as_bash_reads(script)


def test_only_whole_lines_are_stripped():
    kept = "echo '# a' $# # b\n"
    assert compact(f"#!/bin/bash\n\n  # why\n{kept}") == kept


@each_script
def test_a_script_has_the_paths_and_names_that_the_python_code_has(name):
    assert [text for text in SHARED[name] if text not in embed(name)] == []


@pytest.mark.parametrize("takes_more", [False, True])
def test_arguments_arrive_as_they_are(takes_more):
    arguments = ["", "-x", "a 'b' \"c\" $(d) \\", "e\n# f\n\ng"]
    start = embed("keys.sh", *arguments, takes_more=takes_more).removesuffix(embed("keys.sh"))
    command = ["bash", "-c", start + r'printf "%s\0" "$@"', "script", "more"]
    printed = subprocess.check_output(command, text=True, timeout=30)
    assert printed.split("\0")[:-1] == arguments + ["more"] * takes_more


def test_the_program_is_the_same_without_its_comments():
    text = gzip.decompress(gzipped(PROGRAM)).decode()
    assert re.findall(r"(?m)^ *#.*", text) == ["#!/bin/bash"]
    assert as_bash_reads(text) == as_bash_reads((FOLDER / PROGRAM).read_text())
    shared = [images.KEYS_SCRIPT, images.KEYRING_PATH, trust.CERTIFICATES, updates.SETTINGS_PATH]
    assert [path for path in (*shared, store_folder("$name"), active_link("$name")) if path not in text] == []


def test_the_program_adds_at_most_6_kib_and_only_with_updates(rig):
    assert "sysextctl-node" not in rig.render("ignition", "--pin", "signature").stdout
    rig.project({"updates": "patch", "autoRollback": True})
    config = rig.ignition()
    own = [f for f in config["storage"]["files"] if f["path"] == updates.PROGRAM]
    own += [unit for unit in config["systemd"]["units"] if unit["name"] == updates.BOOT_UNIT]
    assert len(own) == 2 and len(json.dumps(own, separators=(",", ":"))) <= 6 * 1024
    assert gzipped(PROGRAM)[:10] == bytes.fromhex("1f8b08000000000002ff")  # no time, name or system


def test_automatic_rollback_needs_updates(rig):
    rig.project("autoRollback: true")
    assert re.search(r"sysext.yaml:5.*updates are off", rig.refusal())
