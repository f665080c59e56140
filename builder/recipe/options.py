"""Defines the options that a recipe declares and a project sets, and the `if` keys that test them."""

import re
from collections.abc import Mapping
from typing import Annotated

from sysextctl.base.errors import InputError, Place, did_you_mean
from sysextctl.base.models import Model, Parse, doc

_BOOLEANS = dict.fromkeys(("true", "yes", "on"), "true") | dict.fromkeys(("false", "no", "off"), "false")
# No unit, command line or config file reads more than one plain word in these.
_WORD = r"[A-Za-z0-9._+:/@=,-]*"


def parse_pattern(text: str) -> str:
    """Return a regular expression. Raises InputError if it is not valid."""
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        remedy = "put it in single quotes, where YAML leaves a backslash alone"
        raise InputError(f"'{text}' is not a regular expression: {error}", remedy=remedy) from None
    return text


def _parse_option_name(text: str) -> str:
    if not re.fullmatch("[a-z][A-Za-z0-9-]{0,63}", text):
        remedy = "start with a lower-case letter, and go on with letters, digits and -"
        raise InputError(f"'{text}' cannot name an option", remedy=remedy)
    return text


Pattern = Annotated[str, Parse(parse_pattern), doc("A regular expression.")]
OptionName = Annotated[str, Parse(_parse_option_name)]
Value = Annotated[str, doc("A text, a number or a boolean.", type=["string", "number", "boolean"])]
Condition = Annotated[
    dict[str, Value | tuple[Value, ...]], doc("Only if each option has this value, or one of these.")
]


class Option(Model, frozen=True, kw_only=True):
    """Declares a choice that a project file can make."""

    default: Value
    description: str | None = None
    values: Annotated[tuple[Value, ...], doc("All the values that it may have.")] = ()
    pattern: Pattern | None = None

    def __post_init__(self) -> None:
        if self.values and self.pattern is not None:
            raise InputError("'values' and 'pattern' exclude each other", remedy="keep one of them")
        self.parse_value(self.default, self.place.at("default"))

    def parse_value(self, text: str, place: Place) -> str:
        """Return a value in its one spelling. Raises InputError if the option cannot have it."""
        if re.search(r"[\x00-\x1f\x7f$]", text):
            raise InputError(f"an option's value cannot hold a control character or $: {text!r}", place=place)
        if self.values:
            value = text if text in self.values else {v.lower(): v for v in self.values}.get(text.lower())
            remedy = f"choose one of {', '.join(self.values)}"
        elif self.pattern is not None:
            value = text if re.fullmatch(self.pattern, text) else None
            remedy = f"it must match {self.pattern}"
        elif self.default.lower() in _BOOLEANS:
            value, remedy = _BOOLEANS.get(text.lower()), "write true or false"
        else:
            value = text if re.fullmatch(_WORD, text) else None
            remedy = "use only letters, digits and ._+:/@=,- unless the recipe gives the option a `pattern`"
        if value is None:
            raise InputError(f"the option cannot be '{text}'", place=place, remedy=remedy)
        return value


def parse_option(declared: Mapping[str, Option], name: str, text: str, place: Place) -> str:
    """Return a value of the named option. Raises InputError if there is no such option or value."""
    if name not in declared:
        remedy = did_you_mean(name, declared) if declared else "it declares no `options`"
        raise InputError(f"the recipe has no option '{name}'", place=place, remedy=remedy)
    return declared[name].parse_value(text, place)


def option_values(declared: Mapping[str, Option], chosen: Mapping[str, str], place: Place) -> dict[str, str]:
    """Return every option's value: the chosen one, else its default. Raises InputError for a wrong choice."""
    texts = {name: option.default for name, option in declared.items()} | dict(chosen)
    return {name: parse_option(declared, name, text, place.at(name)) for name, text in texts.items()}
