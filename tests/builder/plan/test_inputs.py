import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from sysextctl.base.arch import Arch
from sysextctl.builder.lock import Lock
from sysextctl.builder.plan.inputs import gather
from sysextctl.builder.plan.model import make_plan
from sysextctl.builder.recipe.catalog import Catalog
from sysextctl.builder.recipe.model import Recipe
from sysextctl.builder.recipe.request import Request
from tests.conftest import ROOT
from tests.support.recipes import write_recipe

FILES = "files: [{to: /usr/share/agent/a, text: a}]\n"


class LaterRecipe(Recipe, frozen=True, kw_only=True):
    later_flag: bool = False
    later_table: dict[str, str] = {}
    later_list: tuple[str, ...] = ()


def load(body=FILES):
    write_recipe(body)
    return Catalog([Path("recipes")]).load("agent")


def digests(recipe):
    request = Request(recipe=recipe, version="1.0.0", architectures=(Arch.X86_64,))
    inputs = gather(make_plan(request, "1.0.0", Arch.X86_64, Lock()))
    return {inputs.key(), inputs.recipe_digest()}


def test_a_new_recipe_key_with_a_default_changes_no_digest():
    recipe = load()
    assert digests(LaterRecipe(**msgspec.structs.asdict(recipe))) == digests(recipe)


@pytest.mark.parametrize("keys", [{"later_flag": True}, {"later_table": {"a": ""}}, {"later_list": ("",)}])
def test_a_key_that_is_set_changes_both_digests(keys):
    recipe = load()
    assert digests(LaterRecipe(**msgspec.structs.asdict(recipe), **keys)).isdisjoint(digests(recipe))


def test_writing_out_a_default_changes_no_digest():
    assert digests(load()) == digests(load(f"revision: 0\nstart: []\nlinks: {{}}\n{FILES}"))


def test_a_build_key_differs_in_form_from_those_of_the_first_release(run):
    load()
    printed = run("build", "agent@1.0.0", "--arch=x86-64", "--json").stdout
    assert re.search(r'"buildKey": "v2:sha256:[0-9a-f]{64}:[0-9a-f]{64}"', printed)


def test_a_build_with_nothing_to_do_loads_nothing_that_makes_images(run, monkeypatch):
    load()
    run("build", "agent@1.0.0")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    program = "import sys, sysextctl; sysextctl.build(['agent@1.0.0']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60).split()
    assert "sysextctl.builder.pipeline" in loaded
    assert [
        name
        for name in loaded
        if re.search(
            r"builder\.(maker|assemble|checks\.(?!findings|judged|verdict)|review|sources.container)", name
        )
    ] == []
