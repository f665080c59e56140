"""Decides which images of an index a store can do without. It does no I/O."""

import base64
import gzip
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from urllib.parse import unquote

from sysextctl.base import limits
from sysextctl.base.errors import InputError
from sysextctl.base.files import human_size
from sysextctl.base.versions import minor_of
from sysextctl.release.index import Image, Index, version_label

_LAYERS = 4  # a Secret holds, in base64, an Ignition config that holds a compressed script in base64
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}")
_WRAPPED_BASE64 = re.compile(r"[A-Za-z0-9+/]{60,}(?:\r?\n[ \t]*[A-Za-z0-9+/]+)*")
_ESCAPE = re.compile(r"(?<!\\)\\+(?:u(00[0-9A-Fa-f]{2})|([nrt/]))")  # of JSON or YAML, at any depth
_ESCAPED = {"n": "\n", "r": "\r", "t": " ", "/": "/"}
_GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class Retention:
    """Says what must stay of one extension."""

    newest: int
    """How many of each minor and architecture."""
    files: Collection[str] = field(default_factory=frozenset)

    def surplus(self, index: Index) -> list[Image]:
        """Return the images that need not stay, oldest first.

        A pre-release or a withdrawn image never pushes out one that nodes update to.
        """
        series = defaultdict(list)
        for image in index.images:
            series[minor_of(image.version), image.architecture].append(image)
        kept = set(self.files)
        for images in series.values():
            offered = [image for image in images if image.offered]
            kept.update(image.file for image in images[-self.newest :] + offered[-self.newest :])
        return [image for image in index.images if image.file not in kept]

    def still_surplus(self, listed: Sequence[Image], index: Index) -> list[Image]:
        """Return those of the listed images that need not stay, now that a rival may have changed the index.

        What the rival has published was never listed, so it stays, however old its version.
        """
        files = {image.file for image in listed}
        return [image for image in self.surplus(index) if image.file in files]


class Mentions:
    """Finds the images that a file mentions, such as a node config or a cluster template.

    It looks inside data URLs, base64 and gzip. In doubt it counts a mention, since that only keeps an image.
    """

    def __init__(self, text: str, place: object) -> None:
        """Raise InputError if the text unpacks to more than the limit."""
        layers, size = [], 0
        for layer in _layers(text, _LAYERS, place):
            layers.append(layer)
            if (size := size + len(layer)) > 4 * limits.METADATA_BYTES:
                raise _too_large(place)
        self._text = "\n".join(layers).lower()
        self._digests = set(re.findall("[0-9a-f]{128}|[0-9a-f]{64}", self._text))

    def among(self, index: Index) -> set[str]:
        """Return the files of the images that are mentioned: by file name, by digest, or by version.

        `NAME=VERSION`, `NAME@VERSION` and `NAME-VERSION` stand for all its architectures and revisions.
        """
        found = re.findall(rf"{re.escape(index.name)}[-=@]v?([0-9][0-9a-z.+-]*)", self._text)
        words = {word.rstrip(".-") for word in found}
        return {
            image.file
            for image in index.images
            if words.intersection(_spellings(image)) or self._digests & {image.sha256, image.sha512}
        }

    def has_variable_for(self, name: str) -> bool:
        """Return whether a template's variable stands for the extension's version."""
        return re.search(rf"{re.escape(name)}[-=@]v?[0-9.]*(\$[{{(a-z_]|\{{\{{|@@)", self._text) is not None


def unpacked(data: bytes, place: object, *, whole: bool = True) -> bytes:
    """Return the bytes, or what they hold if they are gzip.

    Raises InputError if that is too large, or is damaged and must be `whole`.
    """
    if not data.startswith(_GZIP):
        return data
    held = bytearray()
    try:
        with gzip.GzipFile(fileobj=BytesIO(data)) as file:
            while chunk := file.read1(limits.MIB):
                held += chunk
                if len(held) > limits.METADATA_BYTES:
                    raise _too_large(place)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        if whole:
            raise InputError(f"is damaged gzip: {error}", place=place, remedy="write it again") from None
    return bytes(held)


def _too_large(place: object) -> InputError:
    cause = f"unpacks to more than the limit of {human_size(limits.METADATA_BYTES)}"
    return InputError(cause, place=place, remedy="is it the right file?")


def _spellings(image: Image) -> Sequence[str]:
    label = version_label("", image.version, image.revision).lower()
    return image.version.lower(), label, f"{label}-{image.architecture}.raw", f"{label}-{image.architecture}"


def _layers(text: str, depth: int, place: object) -> Iterator[str]:
    """Yield the text, and each text that is encoded in it."""
    if "\\" in text:
        yield unquote(text)  # a backslash need not be an escape, as in a Windows path
    text = unquote(_ESCAPE.sub(lambda found: _ESCAPED.get(found[2]) or chr(int(found[1], 16)), text))
    yield text
    if depth and "%" in text and (again := unquote(text)) != text:
        yield again  # a URL within a data URL
    if not depth:
        return
    wrapped = ["".join(run.split()) for run in _WRAPPED_BASE64.findall(text) if "\n" in run]
    for digits in _BASE64.findall(text) + wrapped:
        data = base64.b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "==")
        yield from _layers(unpacked(data, place, whole=False).decode(errors="replace"), depth - 1, place)
