"""Fills in and checks a recipe's users, defaults, folders and environment. It does no I/O."""

import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from sysextctl.base.errors import InputError, Place
from sysextctl.builder.recipe.conditions import is_for
from sysextctl.builder.recipe.machine import Default, Folder, User
from sysextctl.builder.recipe.model import Recipe
from sysextctl.builder.recipe.placeholders import fill, image_path
from sysextctl.image.paths import is_below

_READ_ONLY = ("/usr", "/bin", "/sbin", "/lib", "/lib64")
# A mode or an owner on one of these would break the node.
_SHARED = ("/", "/etc", "/home", "/opt", "/run", "/srv", "/tmp", "/var", "/var/cache", "/var/lib", "/var/log")


def planned_users(recipe: Recipe, version: str, values: Mapping[str, str]) -> Iterator[User]:
    """Yield this version's users. Raises InputError for a wrong home, or a user that is listed twice."""
    names = set()
    for user in (user for user in recipe.users if is_for(user, version)):
        if user.name in names:
            raise InputError(f"the user {user.name} is listed twice", place=user.place, remedy="keep one")
        names.add(user.name)
        home = user.home and _path(user.home, values, user.place.at("home"))
        if home and ":" in home:
            raise InputError("a home in /etc/passwd cannot hold a colon", place=user.place.at("home"))
        yield replace(user, home=home)


def planned_defaults(recipe: Recipe, version: str, values: Mapping[str, str]) -> Iterator[Default]:
    """Yield this version's defaults in their long form. Raises InputError for one outside /etc."""
    for position, item in enumerate(recipe.defaults):
        place = recipe.place.at("defaults", position)
        default = Default(path=item, place=place) if isinstance(item, str) else item
        if not is_for(default, version):
            continue
        path = _path(default.path, values, place.at("path"))
        if not is_below(path, "/etc"):
            raise InputError(f"{path} is not in /etc, so it cannot be a default", place=place.at("path"))
        yield replace(
            default, path=path, from_=default.from_ and _path(default.from_, values, place.at("from"))
        )


def planned_folders(recipe: Recipe, version: str, values: Mapping[str, str]) -> Iterator[Folder]:
    """Yield this version's folders in their long form. Raises InputError for one that is not its to make."""
    for position, item in enumerate(recipe.folders):
        place = recipe.place.at("folders", position)
        folder = Folder(path=item, place=place) if isinstance(item, str) else item
        if not is_for(folder, version):
            continue
        path = _path(folder.path, values, place.at("path"))
        if path in _SHARED or any(is_below(path, top) for top in _READ_ONLY):
            cause = f"{path} {'belongs to the node' if path in _SHARED else 'is read-only on a node'}"
            raise InputError(cause, place=place.at("path"), remedy=f"name one like /var/lib/{recipe.name}")
        yield replace(folder, path=path)


def planned_environment(recipe: Recipe, values: Mapping[str, str]) -> dict[str, str]:
    """Return the services' variables. Raises InputError for a value that is more than one line of text."""
    planned = {}
    for name, text in sorted(recipe.environment.items()):
        place = recipe.place.at("environment", name)
        if re.search(r"[\x00-\x1f\x7f]", text):
            cause = f"the value of {name} holds a line break or another control character"
            raise InputError(cause, place=place, remedy="write it on one line")
        planned[name] = fill(text, values, place)
    return planned


def _path(text: str, values: Mapping[str, str], place: Place) -> str:
    return image_path(text, values, place).rstrip("/") or "/"
