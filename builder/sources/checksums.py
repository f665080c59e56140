"""Reads checksum files: a bare hash, sha256sum's output, the BSD form, a table or JSON, also clearsigned."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from sysextctl.base.digest import parse_digest
from sysextctl.base.errors import InputError, VerificationError, abridged
from sysextctl.base.files import decode_text
from sysextctl.base.urls import file_name, redact

_HEX = r"(?P<hex>[0-9a-f]{128}|[0-9a-f]{64})"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"\\?(?:sha(?:256|512):)?{_HEX}(?:\s+\*?(?P<name>.+))?",
        rf"SHA2?-?(?:256|512) ?\((?P<name>.+)\) ?= ?{_HEX}",
        rf"(?P<name>\S+?):?\s+{_HEX}",
    )
]
_LONGEST_LINE = 4096
_DIGEST = re.compile(rf"(?:sha(?:256|512):)?{_HEX}", re.IGNORECASE)
# Keys of JSON objects, in lower case and without - and _.
_NAME_KEYS = re.compile(r"name|file|filename|path|tarball|(browser)?(download)?url")
_DIGEST_KEYS = re.compile(r"(sha(256|512))(sum|hash|checksum|digest)?|shasum|checksums?|digests?|hash(es)?")
_PIN_IT = "pin the download with `sha256:` or `pins:`"

_Entries = list[tuple[str, str]]  # each a file's name, which is empty for a bare hash, and its digest


class Listing(NamedTuple):
    """Holds a checksum file as it was fetched."""

    url: str
    content: bytes


def digest_for(url: str, checksums: bytes, checksums_url: str) -> str:
    """Return the digest that a checksum file gives for `url`.

    A `checksums_url` that ends in `#column=N` names the column of a table. Raises VerificationError unless
    the file gives one digest.
    """
    place = redact(checksums_url)
    text = _signed_text(checksums, place)
    listed = _json_entries(text, url) or _line_entries(text)
    digests = _digests_of(url, listed)
    chosen = re.fullmatch("column=([0-9]{1,4})", urlsplit(checksums_url).fragment)
    if chosen or not digests:
        table = _table_entries(text)
        digests = _digests_in_table(url, table, int(chosen[1]) if chosen else None, place) or digests
        listed = [entry for column in table.values() for entry in column] or listed
    if len(digests) == 1:
        return digests.pop()
    remedy = f"point `checksums:` at the right file, or {_PIN_IT}"
    if digests:
        raise VerificationError(f"gives several digests for {file_name(url)}", place=place, remedy=remedy)
    if listed:
        cause = (
            f"does not list {file_name(url)}; it lists {abridged(dict.fromkeys(name for name, _ in listed))}"
        )
    elif looks_like_html(checksums):
        cause, remedy = "is an HTML page, not a checksum file", "is a proxy or a login page in the way?"
    else:
        cause = "holds no SHA-256 or SHA-512 digest in a known form (MD5 and SHA-1 are not trusted)"
    raise VerificationError(cause, place=place, remedy=remedy)


def looks_like_html(data: bytes) -> bool:
    """Return whether data starts like a web page."""
    start = rb"(\xef\xbb\xbf)?\s*(?>(<!--.*?-->|<\?xml.*?>)\s*)*<(!doctype html|html|head|body)"
    return re.match(start, data[:1024], re.I | re.S) is not None


def _digests_of(url: str, listed: _Entries) -> set[str]:
    """Return the digests of the entries that name a download best."""
    path = unquote(urlsplit(url).path).split("/")
    scores = {(name, digest): _shared_tail(name.split("/"), path) for name, digest in listed}
    best = max(scores.values(), default=0)
    digests = {digest for (name, digest), score in scores.items() if (score == best if best else not name)}
    # A file may give both hashes of one download.
    return {digest for digest in digests if digest.startswith("sha256:")} or digests


def _signed_text(data: bytes, place: str) -> str:
    try:
        text = decode_text(data, place)
    except InputError:
        text = data.decode(errors="replace")
    _, marked, signed = text.partition("-----BEGIN PGP SIGNED MESSAGE-----")
    return signed.partition("-----BEGIN PGP SIGNATURE")[0] if marked else text  # only what was signed counts


def _lines(text: str) -> Iterator[str]:
    for line in text.split("\n"):
        line = line.strip().removeprefix("- ")
        if len(line) <= _LONGEST_LINE and not line.startswith("#") and (line.isprintable() or "\t" in line):
            yield line


def _line_entries(text: str) -> _Entries:
    entries = []
    for line in _lines(text):
        if found := next(filter(None, (form.fullmatch(line) for form in _FORMS)), None):
            name = (found["name"] or "").replace("\\", "/")
            entries.append(("" if name == "-" else name, parse_digest(found["hex"])))
    return entries


def _table_entries(text: str) -> dict[int, _Entries]:
    """Return the entries of each column, from 1, of the lines that hold one name among hashes and sizes."""
    table: dict[int, _Entries] = {}
    for line in _lines(text):
        cells = line.split()
        names = [cell for cell in cells if not re.fullmatch("[0-9a-fA-F]+|[A-Z2-7]{32,}|[a-z2-7]{32,}", cell)]
        for column, cell in enumerate(cells if len(cells) > 2 and len(names) == 1 else (), start=1):
            if found := _DIGEST.fullmatch(cell):
                table.setdefault(column, []).append((names[0], parse_digest(found["hex"])))
    return table


def _digests_in_table(url: str, table: dict[int, _Entries], chosen: int | None, place: str) -> set[str]:
    """Return a download's digests. Raises VerificationError unless it is clear which column has them.

    SHA3-256, BLAKE2s and others are as long as SHA-256, so the length tells only if no other column has it.
    """
    found = {column: digests for column in sorted(table) if (digests := _digests_of(url, table[column]))}
    if chosen in found:
        return found[chosen]
    short = [column for column, digests in found.items() if min(digests).startswith("sha256:")]
    likely = short or list(found)
    if not likely or (len(likely) == 1 and chosen is None):
        return found[likely[0]] if likely else set()
    problem = "does not say which hash is which" if chosen is None else f"has no digest in column {chosen}"
    algorithm = "SHA-256" if short else "SHA-512"
    raise VerificationError(
        f"{problem}; the {algorithm} of {file_name(url)} may be in column {' or '.join(map(str, likely))}",
        place=place,
        remedy=f"end the URL in `checksums:` with #column=N, or {_PIN_IT}",
    )


def _json_entries(text: str, url: str) -> _Entries:
    try:
        return list(_entries_within(json.loads(text), "", url)) if text.lstrip()[:1] in ("{", "[") else []
    except (ValueError, RecursionError):
        return []


def _entries_within(value: Any, name: str | None, url: str) -> Iterator[tuple[str, str]]:
    """Yield the entries in a JSON value. `name` is the file that it is about, if its parent tells."""
    if isinstance(value, str) and name is not None and (found := _DIGEST.fullmatch(value)):
        yield name, parse_digest(found["hex"])
    elif isinstance(value, list):
        for item in value:
            yield from _entries_within(item, None, url)
    elif isinstance(value, dict):
        yield from _entries_of_object(value, name, url)


def _entries_of_object(pairs: dict[str, Any], name: str | None, url: str) -> Iterator[tuple[str, str]]:
    plain = {re.sub("[-_]", "", key.lower()): value for key, value in pairs.items()}
    if not re.fullmatch(r"(?i)sha2?[-_]?(256|512)", str(plain.get("algorithm", "sha256"))):
        return
    own = [value for key, value in plain.items() if _NAME_KEYS.fullmatch(key) and isinstance(value, str)]
    # A URL tells releases apart whose files have one name, so beside one the other names do not count.
    if urls := [each for each in own if "://" in each]:
        is_ours = any(unquote(urlsplit(each).path) == unquote(urlsplit(url).path) for each in urls)
        own = [file_name(url) if is_ours else f"{redact(urls[0])} (another URL)"]
    for key, value in pairs.items():
        if _DIGEST_KEYS.fullmatch(re.sub("[-_]", "", key.lower())):
            for each in own or (name,):
                yield from _entries_within(value, each, url)
        else:
            yield from _entries_within(value, key, url)


def _shared_tail(listed: list[str], path: list[str]) -> float:
    """Score a listed path by how many final parts it shares with `path`, and higher if that is all of it."""
    listed = [part for part in listed if part not in ("", ".")]
    shared = 0
    while shared < min(len(listed), len(path)) and listed[-1 - shared] == path[-1 - shared]:
        shared += 1
    return shared + 0.5 if shared and shared == len(listed) else shared
