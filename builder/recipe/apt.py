"""Defines a source's `apt:` key, which names packages of a Debian archive. See docs/guides/debian.md."""

import re
from typing import Annotated

from sysextctl.base.errors import InputError
from sysextctl.base.fields import LOCAL_PATH
from sysextctl.base.models import Model, Parse, doc


def parse_package(text: str) -> str:
    """Return a package's name in lower case. Raises InputError if the text is none."""
    name = text.strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9+._-]*", name):
        remedy = "write the name alone, like chrony; the lock pins its version for each architecture"
        raise InputError(f"'{text}' is not the name of a package", remedy=remedy)
    return name


def parse_folder(text: str) -> str:
    """Return the name of a suite or a component. Raises InputError if the text is none."""
    if not re.fullmatch(r"[\w.+/-]+", text, re.ASCII) or ".." in text:
        remedy = "write one word of the archive's line in sources.list, like trixie or main"
        raise InputError(f"'{text}' is not the name of a suite or a component", remedy=remedy)
    return text


PackageName = Annotated[str, Parse(parse_package), doc("The name of a package.")]
_Folder = Annotated[str, Parse(parse_folder)]


class Apt(Model, frozen=True, kw_only=True):
    """Names packages of a signed Debian archive."""

    suite: Annotated[_Folder, doc("A codename such as trixie; or a flat archive's folder, ending in /.")]
    packages: Annotated[tuple[PackageName, ...], doc("The first gives the extension its version.")]
    components: Annotated[tuple[_Folder, ...], doc("The parts of the archive to read.")] = ("main",)
    archive: Annotated[str, doc("The URL of another archive than Debian's.")] | None = None
    keyring: Annotated[str, LOCAL_PATH, doc("A file of its keys, relative to the recipe.")] | None = None
    without: Annotated[tuple[PackageName, ...], doc("Dependencies that the image does without.")] = ()
    exclude: Annotated[tuple[str, ...], doc("Globs of the packages' files to leave out.")] = ()

    def __post_init__(self) -> None:
        for key in ("packages", "components"):
            if not getattr(self, key):
                raise InputError(f"'{key}' is empty", place=self.place.at(key), remedy="list at least one")
        if self.archive and not self.keyring:
            cause = "another archive than Debian's needs a `keyring`, or nothing in it can be verified"
            remedy = "save its public key beside the recipe, and name that file"
            raise InputError(cause, place=self.place.at("archive"), remedy=remedy)
        for name in self.without:
            if name in self.packages:
                cause = f"{name} is under both `packages` and `without`"
                raise InputError(cause, place=self.place.at("without"), remedy="keep one of them")
