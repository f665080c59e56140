"""`--into` names each value that would leave a machine without bootstrap data, or with other data."""

import pytest

from tests.cluster.shapes import IGNITION, cluster_class, deployment, into, masking, named_lines
from tests.cluster.transpiled import ACCEPTED, FILE, REFUSED, UNIT


def with_config(text):
    return IGNITION | {"ignition": {"containerLinuxConfig": {"additionalConfig": f"# ours\n{text}\n"}}}


def all_of(specs):
    return [each for number, spec in enumerate(specs) for each in deployment(spec, name=f"a{number}")]


@pytest.mark.parametrize("shape", ["template", "class"])
def test_each_value_that_the_transpiler_refuses_is_named(rig, shape):
    specs = [with_config(text) for text in REFUSED]
    as_class = cluster_class({f"a{number}": spec for number, spec in enumerate(specs)})
    result = into(rig, as_class if shape == "class" else all_of(specs), status=2)
    assert named_lines(result) == [text.split("\n")[-1].strip() for text in REFUSED]


def test_what_it_accepts_or_a_variable_decides_passes_in_silence(rig):
    open_ones = [UNIT + "mask: ${OFF:=true}", FILE + "mode: ${MODE}", "systemd:\n  units:\n  - name: ${UNIT}"]
    assert named_lines(into(rig, all_of(map(with_config, ACCEPTED + open_ones))), "warning") == []


def test_a_mode_that_is_read_as_decimal_is_warned_of(rig):
    result = into(rig, deployment(with_config(FILE + "mode: 644")))
    assert named_lines(result, "warning") == ["mode: 644"]


def test_what_would_leave_the_extensions_without_effect_is_refused(rig):
    replaced = "ignition: {config: {replace: {source: 'https://example.org/a'}}}"
    ignition = '{"ignition": {"version": "3.3.0"}}'
    masked = IGNITION | {"ignition": masking("systemd-sysext.service")}
    result = into(rig, all_of([with_config(replaced), with_config(ignition), masked]), status=2)
    assert named_lines(result) == [replaced, ignition, "{name: systemd-sysext.service, mask: true}"]


def test_values_that_do_not_survive_cluster_apis_pasting_are_named(rig):
    def file(name, **fields):
        return {"path": f"/etc/{name}", "permissions": "0644", "content": "a\n  b\n"} | fields

    spec = {
        "files": [
            file("a", content="  a\nb\n"),
            file("b", content="  a\n  b\n"),
            file("c", permissions="u+x"),
            file("d #1"),
            file("e", content="\na: b\n"),
        ],
        "users": [
            {"name": "a", "gecos": "Ops: team", "passwd": "*", "sshAuthorizedKeys": ["ssh-rsa A me: home"]},
            {"name": "b", "passwd": "$6$a/b", "sshAuthorizedKeys": ["ssh-rsa A me@home\n", "${KEY:=a: b}"]},
        ],
        "diskSetup": {"partitions": [{"device": "ephemeral0"}]},
    }
    result = into(rig, deployment(IGNITION | spec), status=2)
    assert named_lines(result) == [
        "content: |2",
        "permissions: u+x",
        "gecos: 'Ops: team'",
        "passwd: '*'",
        "'ssh-rsa A me: home'",
        "device: ephemeral0",
    ]
    assert named_lines(result, "warning") == ["content: |2", "path: '/etc/d #1'"]
