"""Verity certificates and key handovers reach each kind of store."""

from pathlib import Path

import pytest

import sysextctl
from sysextctl.builder.manifest import certificate_file


@pytest.fixture(scope="module")
def successor(keys, tmp_path_factory):
    return sysextctl.keygen(tmp_path_factory.mktemp("successor"), rotate_from=keys).folder


def test_a_release_by_new_keys_leads_old_nodes_to_them(store, publish, built, run, successor):
    publish(store, built("1.0.0"))
    Path("recipes/demo").mkdir(parents=True)
    Path("recipes/demo/recipe.yaml").write_text(
        "{name: demo, description: A demo, files: [{to: /usr/share/demo, text: new}]}"
    )
    run("build", "demo@1.0.1", "--arch", "x86-64", "--format", "verity")
    publish(store, "dist", keys=successor)

    certificate = (successor / "verity.crt").read_text()
    assert store.get(f"demo/{certificate_file(certificate)}").decode() == certificate
    assert store.get("demo/key-handovers") == (successor / "key-handovers").read_bytes()
    if store.url:
        run("verify", store.url, "demo", "--keyring", store.keyring)
