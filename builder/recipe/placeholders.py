"""Fills in the placeholders, such as `${{version}}`, in a recipe's text."""

import posixpath
import re
from collections.abc import Mapping
from urllib.parse import quote

from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError, Place, did_you_mean
from sysextctl.base.urls import parse_http_url
from sysextctl.base.versions import minor_of
from sysextctl.net.oci.reference import Reference

_PLACEHOLDER = re.compile(r"\$\$\{\{|\$\{\{([^{}]*)(\}\})?")


def placeholder_values(version: str, extension_version: str, arch: Arch | None) -> dict[str, str]:
    """Return the value of each placeholder. Those of an architecture are absent without one."""
    values = {"version": version, "minor": minor_of(version), "extensionVersion": extension_version}
    return values | ({"arch": arch.value, "goarch": arch.goarch, "uname": arch.uname} if arch else {})


def fill(text: str, values: Mapping[str, str], place: Place) -> str:
    """Return the text with its placeholders filled in. `$${{` stands for a literal `${{`.

    Raises InputError for a placeholder that is unknown or not closed.
    """

    def value(found: re.Match[str]) -> str:
        if found[1] is None:
            return "${{"
        name = found[1].strip()
        if not found[2]:
            raise InputError("a placeholder is not closed", place=place, remedy="write it like ${{version}}")
        if name not in values:
            raise InputError(f"unknown placeholder '{name}'", place=place, remedy=did_you_mean(name, values))
        return values[name]

    return _PLACEHOLDER.sub(value, text)


def fill_image(text: str, values: Mapping[str, str], place: Place) -> Reference:
    """Fill in and parse a container image's reference. Raises InputError if it is not one."""
    try:
        return Reference.parse(fill(text, values, place))
    except InputError as error:
        raise InputError(error.cause, place=place, remedy=error.remedy) from None


def fill_url(text: str, values: Mapping[str, str], place: Place) -> str:
    """Fill in a URL, with each value percent-encoded. Raises InputError if it is not an HTTP URL."""
    url = fill(text.strip(), {name: quote(value, safe="") for name, value in values.items()}, place)
    try:
        if near := re.search(r"(?<!\$)\$?\{+\s*(\w+)\s*\}+", url):
            raise InputError(f"'{near[0]}' is not a placeholder", remedy=f"did you mean ${{{{{near[1]}}}}}?")
        return parse_http_url(url)
    except InputError as error:
        raise InputError(error.cause, place=place, remedy=error.remedy) from None


def image_path(text: str, values: Mapping[str, str], place: Place) -> str:
    """Return a normalised path in the image, with any final slash kept.

    Raises InputError if it is relative, or could lead outside the image.
    """
    path = fill(text, values, place)
    if not path.startswith("/"):
        raise InputError(f"'{path}' is not an absolute path", place=place, remedy="start it with /usr/")
    if ".." in path.split("/") or re.search(r"[\x00-\x1f\x7f]", path):
        cause = f"{path!r} holds '..' or a control character, and could lead outside the image"
        raise InputError(cause, place=place, remedy="write the full path, like /usr/bin/NAME")
    normal = posixpath.normpath("/" + path.lstrip("/"))
    return normal.rstrip("/") + "/" if path.endswith("/") or normal == "/" else normal
