"""Finds recipes, and reads the local files that they use."""

import os
import stat
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from sysextctl.base.digest import hash_file
from sysextctl.base.errors import InputError, Place, did_you_mean
from sysextctl.base.file_state import FileState
from sysextctl.base.models import decode
from sysextctl.base.yamlfile import read_yaml
from sysextctl.builder.recipe.model import Recipe
from sysextctl.image.tree import Entry

RECIPE_FILE = "recipe.yaml"
BUNDLED = Path(__file__).resolve().parents[2] / "recipes"

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER_BYTES = 1024


class LocalFile(Entry, frozen=True, kw_only=True):
    """Describes a file of this machine, with the state that it had when it was hashed."""

    state: FileState


class Catalog:
    """Searches folders of recipes in order, and the bundled one last."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = [*folders, BUNDLED]

    def names(self) -> list[str]:
        """Return the names of all recipes, sorted."""
        return sorted(
            {path.parent.name for folder in self._folders for path in folder.glob(f"*/{RECIPE_FILE}")}
        )

    def load(self, name: str, wanted_at: Place | None = None) -> Recipe:
        """Return the recipe of this name. Raises InputError if there is none, or it cannot be read."""
        if recipe := self.find(name):
            return recipe
        raise InputError(
            f"no recipe named '{name}'", place=wanted_at, remedy=did_you_mean(name, self.names())
        )

    def find(self, name: str) -> Recipe | None:
        """Return the recipe of this name, if there is one. Raises InputError if it cannot be read."""
        for folder in self._folders:
            if (folder / name / RECIPE_FILE).is_file():
                return load_recipe(folder / name / RECIPE_FILE)
            # Falling through to a bundled recipe of this name would build the wrong thing in silence.
            for near in (folder / name).glob("[Rr][Ee][Cc][Ii][Pp][Ee].[Yy]*"):
                raise InputError(
                    "this file would not be read as a recipe", place=near, remedy=f"name it {RECIPE_FILE}"
                )
        return None

    def passed_over(self, recipe: Recipe) -> Iterator[Path]:
        """Yield each folder that is named after a recipe and searched before it, but has only other files."""
        for folder in (parent / recipe.name for parent in self._folders):
            if (folder / RECIPE_FILE).is_file():
                return
            if folder.is_symlink() or any(path.is_file() for path in folder.rglob("*")):
                yield folder


def load_recipe(path: Path) -> Recipe:
    """Read a recipe file. Raises InputError if it is wrong, or does not fit its folder."""
    recipe = decode(read_yaml(path), Recipe)
    if recipe.name != path.parent.name:
        raise InputError(
            f"the recipe is named '{recipe.name}', but its folder '{path.parent.name}'",
            place=recipe.place.at("name"),
            remedy="give both the same name",
        )
    for near in path.parent.glob("F[Ii][Ll][Ee][Ss]"):
        if not (path.parent / "files").exists():
            raise InputError("this folder would be left out of the image", place=near, remedy="name it files")
    return recipe


def is_bundled(recipe: Recipe) -> bool:
    """Return whether the recipe comes with sysextctl."""
    return folder_of(recipe).parent.resolve() == BUNDLED.resolve()


def how_far_tried(recipe: Recipe) -> str | None:
    """Return how far a bundled recipe has been tried, in a word or two; for any other recipe, None."""
    return _trials().get(recipe.name) if is_bundled(recipe) else None


@cache
def _trials() -> dict[str, str]:
    levels = decode(read_yaml(BUNDLED / "tried.yaml"), dict[str, tuple[str, ...]])
    return {name: level for level, names in levels.items() for name in names}


def folder_of(recipe: Recipe) -> Path:
    """Return the folder from which a recipe's relative paths start."""
    return Path(recipe.place.file).parent


def scan(root: Path) -> Iterator[Entry]:
    """Yield all that lies below a folder, with paths from `/`. Raises InputError or OSError.

    Modes are left out, since checkouts and wheels do not keep them.
    """

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(folders + files):
            path = Path(folder, name)
            inside = _as_utf8(f"/{path.relative_to(root)}")
            if path.is_symlink():
                target = _as_utf8(os.readlink(path))
                yield Entry(path=inside, kind="link", mode=0o777, target=target, origin=str(path))
            elif name in folders:
                yield Entry(path=inside, kind="directory", mode=0o755, origin=str(path))
            elif name != ".DS_Store":
                yield local_file(path, inside, Place(str(path)))


def _as_utf8(name: str) -> str:
    """Return a file name as UTF-8, whatever locale Python decoded it by."""
    return os.fsencode(name).decode(errors="surrogateescape")


def local_file(path: Path, image_path: str, named_at: Place) -> Entry:
    """Hash a local file, and return it as an entry at `image_path`.

    Raises InputError if it cannot be read, is no regular file or is a Git LFS pointer.
    """
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a regular file", place=named_at)
        if status.st_size < _LFS_POINTER_BYTES and path.read_bytes().startswith(_LFS_POINTER):
            cause = f"{path} is a Git LFS pointer, not the file that it stands for"
            raise InputError(cause, place=named_at, remedy="run `git lfs pull`")
        return LocalFile(
            path=image_path,
            size=status.st_size,
            sha256=hash_file(path),
            content=path,
            origin=str(path),
            state=FileState.of(status),
        )
    except OSError as error:
        remedy = "a relative path starts from the recipe's folder"
        raise InputError(f"cannot read {path}: {error.strerror}", place=named_at, remedy=remedy) from None
