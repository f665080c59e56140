"""Defines what a recipe needs on a node outside /usr: users, defaults in /etc, folders and variables."""

import re
from typing import Annotated

from msgspec import field

from sysextctl.base.errors import InputError
from sysextctl.base.fields import Mode
from sysextctl.base.models import Parse, doc
from sysextctl.builder.recipe.conditions import Conditional

_ACCOUNT_PATTERN = "[A-Za-z_][A-Za-z0-9_-]{0,30}"  # all that systemd-sysusers creates


def is_account_name(text: str) -> bool:
    """Return whether a recipe can create a user or a group of this name."""
    return re.fullmatch(_ACCOUNT_PATTERN, text) is not None


def _parse_account(text: str) -> str:
    if not is_account_name(text):
        remedy = "use up to 31 letters, digits, _ and -, and start with a letter or _"
        raise InputError(f"'{text}' cannot name a user or a group", remedy=remedy)
    return text


def _parse_variable(text: str) -> str:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", text):
        remedy = "use letters, digits and _, and do not start with a digit"
        raise InputError(f"'{text}' cannot name an environment variable", remedy=remedy)
    return text


Variable = Annotated[str, Parse(_parse_variable)]
Account = Annotated[str, Parse(_parse_account), doc("A user or group.", pattern=f"^{_ACCOUNT_PATTERN}$")]


class User(Conditional, frozen=True, kw_only=True):
    """Asks for a system user, which cannot log in."""

    name: Account
    group: Account | None = None
    groups: Annotated[tuple[Account, ...], doc("Further groups that it is a member of.")] = ()
    home: Annotated[str, doc("Its home folder, which only `folders` creates.")] | None = None


class Folder(Conditional, frozen=True, kw_only=True):
    """Asks for a folder outside /usr, which is made at each boot if it is missing."""

    path: Annotated[str, doc("An absolute path, like /var/lib/NAME.")]
    mode: Mode | None = None
    user: Account | None = None
    group: Account | None = None


class Default(Conditional, frozen=True, kw_only=True):
    """Asks for files in /etc, which a node gets unless it has its own."""

    path: Annotated[str, doc("A file or folder in /etc at which the recipe installs something.")]
    from_: Annotated[str, doc("A file of the image to copy, in place of that.")] | None = field(
        default=None, name="from"
    )
    mode: Mode | None = None
    user: Account | None = None
    group: Account | None = None
    link: Annotated[bool, doc("Make a link into the image, which follows updates.")] | None = None

    def __post_init__(self) -> None:
        if self.link and (self.user or self.group):
            cause = "a link into the image cannot have a `user` or a `group`"
            raise InputError(cause, place=self.place.at("link"), remedy="remove `link`, to make a copy")
