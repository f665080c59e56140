"""Says which images of a build share a node, and remembers what the rules found in them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sysextctl.base.digest import hash_bytes
from sysextctl.base.files import write_atomic
from sysextctl.builder.checks.findings import ImageReport
from sysextctl.image.tree import Tree
from sysextctl.release.index import Image

RECIPE_FOLDER = "RECIPE/"
"""Stands for the recipe's folder in the warnings that an index keeps."""


class Member(NamedTuple):
    """Holds an image to judge. One that was not made just now comes without its tree."""

    image: Image
    path: Path
    tree: Tree | None = None


@dataclass(frozen=True, kw_only=True)
class Together:
    """Names the images that one kind of node draws on. Versions and architectures are alternatives."""

    files: tuple[str, ...]
    whole: bool = False  # whether the node gets no extensions but these
    others: Callable[[], Sequence[Member]] = tuple
    """Returns the node's images that were built earlier. They are seen, but are not judged themselves."""
    others_state: str = ""  # changes when they do


class Verdicts:
    """Keeps reports among the cache's stamps, so that images which have not changed are not opened again."""

    def __init__(self, cache: Path, question: str) -> None:
        self._path = cache / "stamps" / hash_bytes(f"the findings in {question}".encode())

    def recall(self) -> list[ImageReport] | None:
        """Return the reports that were kept, or None if there are none or they are damaged."""
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=list[ImageReport])
        except (OSError, msgspec.MsgspecError):
            return None

    def remember(self, reports: Sequence[ImageReport]) -> None:
        """Keep the reports. If they cannot be written, a later build finds them again."""
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(self._path, msgspec.json.encode(reports))


def with_recipe_folder(report: ImageReport, folder: Path) -> ImageReport:
    """Return a report in which the warnings of an image's making name the recipe's real folder."""
    findings = (
        replace(each, message=each.message.replace(RECIPE_FOLDER, f"{folder}/"))
        if each.is_of_making
        else each
        for each in report.findings
    )
    return replace(report, findings=tuple(findings))
