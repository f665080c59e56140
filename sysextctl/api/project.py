"""Starts a project, and lists what it can be made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.base.files import write_atomic
from sysextctl.base.models import json_schema
from sysextctl.builder.recipe.catalog import Catalog, how_far_tried
from sysextctl.builder.recipe.model import Recipe
from sysextctl.project.model import PROJECT_FILE, Project
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.workspace import Workspace


@dataclass(frozen=True)
class RecipeSummary:
    """Describes one recipe that a build would find."""

    name: str
    description: str
    version: str | None
    architectures: tuple[Arch, ...]
    license: str | None
    path: Path
    tried: str | None = None


def init(file: StrPath = PROJECT_FILE) -> Path:
    """Write a starter project file and return its path. Raises InputError if the file exists already."""
    try:
        write_atomic(Path(file), (files("sysextctl.project") / "starter.yaml").read_bytes(), overwrite=False)
    except FileExistsError:
        raise InputError(
            "this file already exists", place=file, remedy="edit it, or name another file with -f"
        ) from None
    return Path(file)


def list_recipes(settings: Settings | None = None) -> list[RecipeSummary]:
    """Return every recipe that a build would find. Raises InputError for a wrong recipe or project file."""
    catalog = Workspace.open(settings, project_required=False).catalog
    return [
        RecipeSummary(
            r.name, r.description, r.version, r.architectures, r.license, Path(r.place.file), how_far_tried(r)
        )
        for r in map(catalog.load, catalog.names())
    ]


def recipe_names(folders: Sequence[Path]) -> list[str]:
    """Return the names of the recipes in these folders and of the bundled ones, without reading any."""
    return Catalog(folders).names()


def schema(kind: Literal["recipe", "project"]) -> dict[str, Any]:
    """Return the JSON Schema of recipe.yaml or of sysext.yaml."""
    return json_schema({"recipe": Recipe, "project": Project}[kind])
