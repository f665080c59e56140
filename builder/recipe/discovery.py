"""Defines a recipe's `versions:` key. docs/guides/updating.md is the reference."""

import re
from typing import Annotated

from sysextctl.base.errors import InputError
from sysextctl.base.models import Model, doc
from sysextctl.base.versions import Hyphens
from sysextctl.builder.recipe.options import Pattern


class NextPage(Model, frozen=True, kw_only=True):
    """Says how to get the rest of a list of versions that comes in pages."""

    cursor: Pattern
    url: Annotated[str, doc("The next page, with that match as ${{cursor}}.")]

    def __post_init__(self) -> None:
        _require_one_group(self.cursor, self, "cursor")


class Discovery(Model, frozen=True, kw_only=True):
    """Says where upstream lists its versions, and how they are read."""

    github: Annotated[str, doc("OWNER/REPOSITORY, whose releases are the versions.")] | None = None
    host: Annotated[str, doc("The GitHub server of that repository. By default github.com.")] | None = None
    oci: Annotated[str, doc("REGISTRY/REPOSITORY, whose tags are the versions.")] | None = None
    tag_prefix: Annotated[str, doc("What precedes the version in a tag, apart from a v.")] = ""
    text: Annotated[str, doc("A URL that answers with versions, one a line.")] | None = None
    minor_text: Annotated[str, doc("The same for one minor, which is ${{minor}} in it.")] | None = None
    page: Annotated[str, doc("A URL of HTML, JSON or any text, in which `pattern` finds them.")] | None = None
    pattern: Pattern | None = None
    next_page: NextPage | None = None
    hyphens: Annotated[Hyphens, doc("What versions such as 2024-10-28 and 7.1.2-18 are.")] = "prerelease"

    def __bool__(self) -> bool:
        """Return whether it names a list of versions, which `hyphens` alone does not."""
        return bool(self.github or self.oci or self.text or self.page)

    def __post_init__(self) -> None:
        is_only_hyphens = not self and self.hyphens == "release"
        if sum(map(bool, (self.github, self.oci, self.text, self.page))) != 1 and not is_only_hyphens:
            raise InputError("give exactly one of 'github', 'oci', 'text' and 'page'")
        self._check_pattern()
        if self.github and not re.fullmatch(r"[\w.-]+/[\w.-]+", self.github):
            remedy = "write OWNER/REPOSITORY, like containerd/containerd"
            raise InputError("'github' names no repository", place=self.place.at("github"), remedy=remedy)
        if self.host is not None and not self.github:
            raise InputError(
                "'host' goes only with 'github'", place=self.place.at("host"), remedy="remove it"
            )
        if self.host is not None and not re.fullmatch(r"(?i)(https?://)?[a-z0-9.-]+(:[0-9]+)?/?", self.host):
            remedy = "write its name alone, like github.example.org"
            raise InputError("'host' names no server", place=self.place.at("host"), remedy=remedy)

    def _check_pattern(self) -> None:
        if self.pattern is not None:
            _require_one_group(self.pattern, self, "pattern")
            if self.tag_prefix:
                raise InputError("'pattern' and 'tagPrefix' exclude each other", remedy="keep one of them")
        elif self.page:
            raise InputError("a 'page' needs a 'pattern'", remedy="add one like 'agent-([0-9.]+)\\.tgz'")
        if self.next_page and not self.page:
            raise InputError("'nextPage' goes only with 'page'", place=self.place.at("nextPage"))


def _require_one_group(pattern: str, owner: Model, key: str) -> None:
    if re.compile(pattern).groups != 1:
        remedy = "put ( ) around the part that is wanted, and write any other group as (?: )"
        raise InputError(f"'{key}' needs exactly one group", place=owner.place.at(key), remedy=remedy)
