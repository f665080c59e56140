"""The manual and the published schemas stay true to the product."""

import inspect
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import sysextctl
from tests.support.manual import PAGES, prose
from tests.support.recipes import ROOT, write_recipe


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize(("listing", "form"), [("docs/README.md", "]({})"), ("mkdocs.yml", " {}\n")])
def test_the_index_and_the_sites_menu_list_every_page(listing, form):
    pages = {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/**/*.md")} - {"README.md"}
    assert {page for page in pages if form.format(page) not in (ROOT / listing).read_text()} == set()


def test_the_api_page_names_every_function_and_its_example_runs():
    page = (ROOT / "docs/reference/api.md").read_text()
    functions = [name for name in sysextctl.__all__ if inspect.isfunction(getattr(sysextctl, name))]
    assert [name for name in functions if f"`{name}`" not in page] == []
    write_recipe("files: [{to: /usr/share/agent/a, text: a}]")
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1])
    assert Path("dist/agent/agent-1.2.3-arm64.raw").exists()


@pytest.mark.parametrize(
    ("kind", "file", "typo"), [("recipe", "recipe.yaml", "sorces"), ("project", "sysext.yaml", "extension")]
)
def test_the_published_schema_is_current_and_fits_our_own_files(kind, file, typo):
    schema = json.loads((ROOT / f"docs/schemas/{kind}.schema.json").read_text())
    assert schema == json.loads(json.dumps(sysextctl.schema(kind))), "run `make schemas`"
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    files = [*ROOT.glob(f"recipes/*/{file}"), *ROOT.glob(f"examples/**/{file}")]
    assert files
    for path in files:
        document = yaml.safe_load(path.read_text())
        assert [f"{path}: {error.message}" for error in validator.iter_errors(document)] == []
        assert not validator.is_valid(document | {typo: {}})
