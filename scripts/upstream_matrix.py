"""`python -m scripts.upstream_matrix` prints a job for each bundled recipe, for the Upstreams workflow."""

import json
import sys

from sysextctl.base.fields import split_requirement
from sysextctl.builder.recipe.catalog import Catalog
from sysextctl.builder.recipe.model import Recipe
from sysextctl.builder.recipe.placeholders import fill

# Nothing vouches for Docker's archives, nor for the old WasmEdge that LlamaEdge's plugin needs.
FIRST_USE = ("docker", "llamaedge")
BUILT_IN = ("containerd", "docker")


def _required(recipe: Recipe) -> dict[str, str | None]:
    """Return the extensions that a recipe needs beside it; None stands for the newest release."""
    versions = {f"{name}.version": each.version for name, each in recipe.sources.items() if each.version}
    wanted: dict[str, str | None] = {}
    for requirement in recipe.requires:
        if isinstance(requirement, str):
            name, allowed = split_requirement(fill(requirement, versions, recipe.place))
            if name not in BUILT_IN:
                wanted[name] = allowed[2:] if allowed and allowed.startswith("==") else None
    return wanted


def jobs() -> list[dict[str, str]]:
    """Return each job's name, project file and option for `sysextctl lock`.

    A recipe gets its newest release; one with a default version gets that, and the newest of the same major.
    """
    catalog = Catalog([])
    settings = {"host": ["flatcar-stable", "flatcar-lts"], "strict": True, "upstreamSignatures": "required"}
    return [
        {
            "name": f"{recipe.name}@{version}" if version else recipe.name,
            "project": json.dumps(settings | {"extensions": {recipe.name: version} | _required(recipe)}),
            "trust": "--trust-on-first-use" if recipe.name in FIRST_USE else "",
        }
        for recipe in map(catalog.load, catalog.names())
        for version in ([recipe.version, recipe.version.partition(".")[0]] if recipe.version else [None])
    ]


if __name__ == "__main__":
    sys.stdout.write(f"{json.dumps(jobs())}\n")
