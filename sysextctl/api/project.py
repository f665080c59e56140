"""Starting a project, and seeing what it can be made of."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from sysextctl.api.settings import Settings, StrPath
from sysextctl.api.workspace import Workspace
from sysextctl.arch import Arch
from sysextctl.builder.recipe import Recipe
from sysextctl.errors import InputError
from sysextctl.files import write_atomic
from sysextctl.models import json_schema
from sysextctl.project.model import PROJECT_FILE, Project


@dataclass(frozen=True)
class RecipeSummary:
    name: str
    description: str
    version: str | None
    architectures: tuple[Arch, ...]
    license: str | None
    path: Path


def init(file: StrPath = PROJECT_FILE) -> Path:
    """Write a starter project file. It never overwrites one."""
    try:
        write_atomic(Path(file), (files("sysextctl.project") / "starter.yaml").read_bytes(), overwrite=False)
    except FileExistsError:
        raise InputError(
            "already exists", place=file, remedy="edit it, or name another file with -f"
        ) from None
    return Path(file)


def list_recipes(settings: Settings | None = None) -> list[RecipeSummary]:
    """Every recipe that a build would find, by name."""
    catalog = Workspace.open(settings, project_required=False).catalog
    return [
        RecipeSummary(r.name, r.description, r.version, r.architectures, r.license, Path(r.place.file))
        for r in map(catalog.load, catalog.names())
    ]


def schema(kind: Literal["recipe", "project"]) -> dict[str, Any]:
    """The JSON Schema of recipe.yaml or of sysext.yaml."""
    return json_schema({"recipe": Recipe, "project": Project}[kind])
