"""Defines the `pools:` section of the project file. docs/guides/fleet.md is the reference."""

from typing import Annotated, Any, Literal

from msgspec import field
from msgspec.structs import fields, replace

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place
from sysextctl.base.fields import Name, Version
from sysextctl.base.models import Model, doc
from sysextctl.project.node import NodeSettings, Snippets

Role = Literal["controller", "worker"]


class Pool(Model, frozen=True, kw_only=True):
    """Describes one kind of node, by how it differs from what the project says of all."""

    role: Role = "worker"
    architecture: Annotated[Arch, doc("One of the project's. Without it, the pool has them all.")] | None = (
        None
    )
    extensions: Annotated[tuple[Name, ...], doc("Extensions that only the pools which list them get.")] = ()
    without: Annotated[tuple[Name, ...], doc("Extensions that this pool does not get.")] = ()
    versions: Annotated[dict[Name, Version], doc("Which of the project's versions this pool runs.")] = {}
    node: NodeSettings = field(default_factory=NodeSettings)

    def __post_init__(self) -> None:
        for position, name in enumerate(self.without):
            if name in self.extensions:
                cause = f"{name} is under both `extensions` and `without`"
                raise InputError(cause, place=self.place.at("without", position), remedy="keep one of them")

    def node_over(self, common: NodeSettings) -> NodeSettings:
        """Return the project's node settings with the pool's laid over them.

        Mappings merge key by key, snippets add up, and any other value replaces the project's. Raises
        InputError for a mapping over the name of a file.
        """
        merged: NodeSettings = _overlaid(common, common.place, self.node, self.node.place)[0]
        return merged


def _overlaid(lower: Any, lower_place: Place, upper: Any, upper_place: Place) -> tuple[Any, Place]:
    """Return one value laid over another, with a place that leads to where each part is written."""
    if isinstance(lower, str) and isinstance(upper, Model | dict):
        raise InputError(
            f"these settings cannot be laid over the file {lower}, which {lower_place} names",
            place=upper_place,
            remedy="name a whole file here too, or move that file's settings into the project file",
        )
    places = dict(lower_place.children)
    if isinstance(lower, Model) and isinstance(upper, Model):
        lay = _appended if isinstance(upper, Snippets) else _overlaid
        values = {}
        for each in fields(upper):
            key, value = each.encode_name, getattr(upper, each.name)
            # Only what the pool writes counts: its defaults must not undo the project's settings.
            if key in upper_place.children and value is not None:
                below = getattr(lower, each.name), lower_place.at(key)
                values[each.name], places[key] = lay(*below, value, upper_place.at(key))
        place = _with_children(upper_place or lower_place, places)
        return replace(lower, **values, place=place), place
    if isinstance(lower, dict) and isinstance(upper, dict):
        merged = dict(lower)
        for key, value in upper.items():
            merged[key], places[key] = value, upper_place.at(key)
            if isinstance(value, dict) and isinstance(lower.get(key), dict):
                merged[key], places[key] = _overlaid(lower[key], lower_place.at(key), value, places[key])
        return merged, _with_children(upper_place, places)
    return upper, upper_place


def _appended(lower: Any, lower_place: Place, upper: Any, upper_place: Place) -> tuple[Any, Place]:
    places = [*map(lower_place.at, range(len(lower))), *map(upper_place.at, range(len(upper)))]
    return (*lower, *upper), _with_children(upper_place, dict(enumerate(places)))


def _with_children(place: Place, children: dict[str | int, Place]) -> Place:
    return Place(place.file, place.line, place.column, children)
