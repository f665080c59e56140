"""Examines the files that an image takes from this machine."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sysextctl.base.errors import InputError
from sysextctl.base.file_state import require_untouched
from sysextctl.base.progress import Progress
from sysextctl.builder.plan.inputs import Inputs
from sysextctl.builder.recipe.catalog import LocalFile, folder_of
from sysextctl.builder.recipe.globs import matched_part
from sysextctl.image.tree import Entry, Tree

# What vim, emacs, patch and git's merge tools leave beside a file.
_LEFTOVER = re.compile(r"\..+\.sw[a-p]|.+~|#.+#|\.#.+|.+\.(bak|orig|rej)")
_ON_EVERY_NODE = {Path(folder) for folder in ("/", "/etc", "/opt", "/usr", "/usr/local", "/var", "/var/lib")}


def warn_of_mistakes(images: Sequence[Inputs], progress: Progress) -> None:
    """Warn once of each file that is probably shipped by mistake.

    Raises InputError if a recipe's files/ is a link that leads nowhere.
    """
    for message in dict.fromkeys(message for inputs in images for message in _mistakes(inputs)):
        progress.warn(message)


def _mistakes(inputs: Inputs) -> Iterator[str]:
    folder = folder_of(inputs.plan.recipe)
    if (files := folder / "files").is_symlink() and not files.exists():
        raise InputError(
            f"is a link to {files.readlink()}, which does not exist, so the image would lack its files",
            place=files,
            remedy="correct the link; if it leads into a submodule, run `git submodule update --init`",
        )
    for entry in _from_folders(inputs):
        if entry.kind != "directory" and _LEFTOVER.fullmatch(posixpath.basename(entry.path)):
            yield (
                f"{entry.origin} looks like an editor's swap or backup file, and goes into the image\n"
                "  hint: delete it; if it is meant, move it away and name it under the recipe's `files` key"
            )
        elif entry.kind == "link" and _leads_into_project(entry.target, folder):
            yield (
                f"{entry.origin} goes into the image as a link to {entry.target}, which nodes do not have\n"
                "  hint: copy the file, or name it as `from` under the recipe's `files` key"
            )


def require_as_hashed(inputs: Inputs) -> None:
    """Raise BuildError if a local file has changed since it was hashed."""
    entries = [*inputs.copied, *inputs.named.values()]
    for found in inputs.local.values():
        entries += found.values() if isinstance(found, Tree) else [found]
    for entry in entries:
        if isinstance(entry, LocalFile) and entry.content:
            require_untouched(entry.content, entry.state)


def _from_folders(inputs: Inputs) -> Iterator[Entry]:
    """Yield what is shipped because it lies in files/, or in a folder that a source installs."""
    yield from inputs.copied
    for source in inputs.plan.sources:
        if isinstance(found := inputs.local.get(source.name), Tree):
            for entry in found.values():
                if any(matched_part(entry.path, item) for item in source.install):
                    yield entry


def _leads_into_project(target: str, recipe_folder: Path) -> bool:
    if not target.startswith("/"):
        return False
    projects = {recipe_folder.resolve().parent.parent, Path.cwd()} - _ON_EVERY_NODE
    return any(Path(target).parent.resolve().is_relative_to(project) for project in projects)
