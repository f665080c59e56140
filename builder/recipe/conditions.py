"""Defines the items of a recipe that hold only for some versions or options, and applies the options."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast
from urllib.parse import quote

import msgspec
from msgspec import field

from sysextctl.base.errors import InputError, Place, did_you_mean
from sysextctl.base.fields import VersionRange
from sysextctl.base.models import Model
from sysextctl.base.urls import is_url
from sysextctl.base.versions import in_range
from sysextctl.builder.recipe.options import Condition, Option, parse_option
from sysextctl.release.probes import Probe

T = TypeVar("T")

_URL_KEYS = {"url", "checksums", "follow", "keyring", "key", "certificate", "bundle"}
_OPTION_PLACEHOLDER = re.compile(r"\$\$\{\{|\$\{\{\s*options\.([^{}\s]*)\s*\}\}")


class Conditional(Model, frozen=True, kw_only=True):
    """Stands for an item that a range of versions, or the options, may leave out."""

    when: VersionRange | None = None
    if_: Condition = field(default={}, name="if")


class ConditionalProbe(Probe, frozen=True, kw_only=True):
    """Describes one test of a booted node. Give one of exec, http, tcp and unit."""

    when: VersionRange | None = None
    if_: Condition = field(default={}, name="if")

    def plain(self) -> Probe:
        """Return the probe as an index holds it."""
        return Probe(**{name: getattr(self, name) for name in Probe.__struct_fields__})


def is_for(item: object, version: str) -> bool:
    """Return whether an item holds for a version of the extension, as one without `when` always does."""
    return in_range(version, getattr(item, "when", None))


def with_options(part: T, declared: Mapping[str, Option], values: Mapping[str, str], place: Place) -> T:
    """Return part of a recipe without the items whose `if` fails, and with `${{options.NAME}}` filled in.

    Raises InputError for a wrong `if` or placeholder, even within an item that is left out.
    """
    return cast(T, _Chooser(declared, values).applied(part, place))


class _Chooser:
    """Walks through a recipe's models, so that a new key takes options with no code of its own."""

    def __init__(self, declared: Mapping[str, Option], values: Mapping[str, str]) -> None:
        self._declared = declared
        self._values = values

    def applied(self, part: Any, place: Place) -> Any:
        if type(part) is str:
            return self._filled(part, place)
        if isinstance(part, tuple):
            items = [(item, self.applied(item, place.at(n)), place.at(n)) for n, item in enumerate(part)]
            return tuple(new for item, new, at in items if self._holds(item, at))
        if isinstance(part, dict):
            return self._applied_to_mapping(part, place)
        if isinstance(part, msgspec.Struct) and not isinstance(part, Option):
            return self._applied_to_model(part, place)
        return part

    def _applied_to_model(self, part: msgspec.Struct, place: Place) -> msgspec.Struct:
        changed = {}
        for name, key in zip(part.__struct_fields__, part.__struct_encode_fields__, strict=True):
            if not (old := getattr(part, name)):
                continue
            if name in _URL_KEYS and isinstance(old, str) and is_url(old):
                new = self._filled(old, place.at(key), encoded=True)
            else:
                new = self.applied(old, place.at(key))
            if new != old:
                changed[name] = new
        return msgspec.structs.replace(part, **changed) if changed else part

    def _applied_to_mapping(self, part: dict[Any, Any], place: Place) -> dict[Any, Any]:
        kept = {}
        for key, item in part.items():
            at = place.at(key)
            new_key, new = self.applied(key, at), self.applied(item, at)
            if not self._holds(item, at):
                continue
            if new_key in kept:
                raise InputError(f"with these options, two entries are for {new_key}", place=at)
            kept[new_key] = new
        return kept

    def _holds(self, item: object, place: Place) -> bool:
        holds = True
        for name, wanted in getattr(item, "if_", {}).items():
            at = place.at("if", name)
            texts = wanted if isinstance(wanted, tuple) else (wanted,)
            if not texts:
                raise InputError(f"no value of '{name}' is listed", place=at, remedy="list one")
            admitted = {parse_option(self._declared, name, text, at) for text in texts}
            holds &= self._values[name] in admitted
        return holds

    def _filled(self, text: str, place: Place, *, encoded: bool = False) -> str:
        def value(found: re.Match[str]) -> str:
            if found[1] is None:
                return found[0]  # an escape, which `fill` resolves later
            if found[1] not in self._values:
                remedy = did_you_mean(found[1], self._values)
                raise InputError(f"the recipe has no option '{found[1]}'", place=place, remedy=remedy)
            return quote(self._values[found[1]], safe="") if encoded else self._values[found[1]]

        return _OPTION_PLACEHOLDER.sub(value, text) if self._values else text
