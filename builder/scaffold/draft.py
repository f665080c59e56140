"""Drafts a recipe for a download: it finds its programs, the other architecture's file and the checksums."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sysextctl.base import limits, urls
from sysextctl.base.arch import Arch
from sysextctl.base.digest import hash_file, split_digest
from sysextctl.base.errors import BuildError, DownloadError, VerificationError, abridged
from sysextctl.base.tasks import parallel
from sysextctl.base.text import printable
from sysextctl.builder.scaffold.generalise import (
    Naming,
    checksum_urls,
    listings_among,
    respelled,
    sibling_urls,
    spelling_in,
    unmarked_siblings,
)
from sysextctl.builder.scaffold.placement import Item, Placement, place, programs_in
from sysextctl.builder.scaffold.text import Draft, architectures_lines, comment, literal, scalar
from sysextctl.builder.sources.apt.control import parse_stanza
from sysextctl.builder.sources.archives import Unpacker
from sysextctl.builder.sources.cache import Cache, HtmlPageError
from sysextctl.builder.sources.checksums import digest_for
from sysextctl.builder.sources.deb import read_control
from sysextctl.image.elf import ElfError, read_elf
from sysextctl.image.tree import Entry
from sysextctl.net import github

FIRST_VERSION = "0.1.0"

_MOST_COMMENTS = 40
_ENDING = """
# Units and other files go in files/ beside this recipe, like files/usr/lib/systemd/system/{name}.service.
# start: [{name}.service]
"""
_STARTER = """\
name: {name}
description: What {name} does
version: {version}

# sources:
#   {name}:
#     url: https://example.org/v${{{{version}}}}/{name}-linux-${{{{goarch}}}}.tar.gz
#     checksums: https://example.org/v${{{{version}}}}/SHA256SUMS
#     install:
#       - {{from: "*/{name}", to: /usr/bin/{name}}}

files:
  - to: /usr/share/{name}/version
    text: "${{{{version}}}}\\n"
"""


@dataclass(frozen=True)
class _Sample:
    """Describes one architecture's download."""

    url: str
    checksums: str | None
    vouched: bool


def starter(name: str, version: str | None) -> Draft:
    """Return a recipe with no source, to be filled in by hand."""
    version = version or FIRST_VERSION
    return Draft((_STARTER + _ENDING).format(name=name, version=version), version)


def draft(
    name: str, url: str, version: str | None, checksums: str | None, cache: Cache, scratch: Path
) -> Draft:
    """Download `url`, and the other architecture's file if it lies beside it, and return a recipe for them.

    Raises DownloadError, VerificationError if a checksum differs, and BuildError if no program suits a node.
    """
    given = cache.path_of(cache.fetch_unpinned(url))
    members = _members(given, urls.file_name(url), scratch)
    machines = _machines(_programs(members, url))
    found, naming = _downloads(url, given, version, cache)
    if not found:
        found = {arch: (url, given) for arch in Arch if machines <= {arch}}
    if not found:
        cause = f"its programs are for {abridged(sorted(machines))}, not for one of x86-64 and arm64"
        raise BuildError(cause, place=urls.redact(url), remedy="give the URL of another download")
    if len(found) == 1 and (sibling := _unmarked_sibling(url, min(found), cache, scratch)):
        found, naming = found | sibling, Naming(version, {})
    samples = {arch: _sample(*found[arch], arch, naming, checksums, cache) for arch in Arch if arch in found}
    placed = place(name, members, urls.file_name(url), naming)
    notes = [*placed.notes, *_package_notes(name, given)]
    lines = [
        *_heading(name, url, version, tuple(samples)),
        "sources:",
        f"  {scalar(name)}:",
        *_locations(list(samples.items()), naming),
        *_contents(placed, naming),
        *map(comment, notes),
    ]
    probe = "".join(f"# probes:\n#   - exec: [{literal(each)}, --version]\n" for each in placed.commands[:1])
    text = "\n".join(lines) + "\n" + _ENDING.format(name=name) + probe
    if placed.left_out:
        names = abridged((printable(item.member[1:]) for item in placed.left_out), 5)
        notes.insert(0, f"left out {len(placed.left_out)} of the files, which comments list: {names}")
    vouched = all(sample.vouched for sample in samples.values())
    return Draft(text, version or FIRST_VERSION, tuple(samples), vouched, tuple(notes))


def _members(path: Path, label: str, scratch: Path) -> list[Entry]:
    """Return a download's members. A bare file is one member whose path is `/`."""
    unpacker = Unpacker(path, scratch, label)
    if unpacker.is_archive():
        return unpacker.members(lambda member: True)
    bare = Entry(path="/", size=path.stat().st_size, content=path)
    return [unpacker.decompressed() if unpacker.compression else bare]


def _programs(members: Sequence[Entry], url: str) -> list[Entry]:
    if not (chosen := programs_in(members)):
        listed = abridged(each.path[1:] for each in members if each.kind == "file" and each.path != "/")
        raise BuildError(
            "holds no Linux program" + (f"; its members: {listed}" if listed else ""),
            place=urls.redact(url),
            remedy="give the URL of a build for Linux, or leave out --url for a recipe to fill in",
        )
    return chosen


def _machines(programs: Sequence[Entry]) -> set[str]:
    found = set()
    for program in programs:
        with suppress(ElfError):
            found |= {elf.machine} if (elf := read_elf(program)) else set()
    return found


def _downloads(
    url: str, given: Path, version: str | None, cache: Cache
) -> tuple[dict[Arch, tuple[str, Path]], Naming]:
    """Return each architecture's URL and file, or none if the URL names no architecture."""
    if not (spelled := spelling_in(url)):
        return {}, Naming(version, {})
    arch, spelling = spelled
    for other, word, sibling in sibling_urls(url, spelling):
        if path := _if_there(sibling, cache):
            return {arch: (url, given), other: (sibling, path)}, Naming(
                version, {arch: spelling, other: word}
            )
    return {arch: (url, given)}, Naming(version, {arch: spelling})


def _unmarked_sibling(url: str, arch: Arch, cache: Cache, scratch: Path) -> dict[Arch, tuple[str, Path]]:
    """Return the other architecture's URL and file, where the one for x86-64 names no architecture."""
    (other,) = set(Arch) - {arch}
    for sibling in unmarked_siblings(url, arch):
        path = _if_there(sibling, cache)
        if path and _machines(programs_in(_members(path, urls.file_name(sibling), scratch))) == {other}:
            return {other: (sibling, path)}
    return {}


def _if_there(url: str, cache: Cache) -> Path | None:
    try:
        return cache.path_of(cache.fetch_unpinned(url))
    except HtmlPageError:  # some servers answer so for a file that they lack
        return None
    except DownloadError as error:
        if error.status not in (403, 404, 410):
            raise
        return None


def _sample(url: str, path: Path, arch: Arch, naming: Naming, checksums: str | None, cache: Cache) -> _Sample:
    def listed(candidate: str) -> str | None:
        with suppress(DownloadError, VerificationError):
            return digest_for(
                url, cache.client.get(candidate, limit=limits.MIB, vouching=True).body, candidate
            )
        return None

    def first_of(candidates: list[str]) -> tuple[str | None, str | None]:
        answers = zip(candidates, parallel(listed, candidates, 4), strict=True)
        return next(((candidate, digest) for candidate, digest in answers if digest), (None, None))

    if checksums:
        # It was given for one architecture, and may name it.
        given, own = spelling_in(checksums), spelling_in(url) or (arch, arch.goarch)
        checksums = respelled(checksums, given[1], own[1]) if given and given[0] != own[0] else checksums
        digest: str | None = digest_for(url, cache.client.get(checksums, vouching=True).body, checksums)
    else:
        checksums, digest = first_of(list(checksum_urls(url, arch, naming)))
        if not digest:
            checksums, digest = first_of(list(listings_among(url, github.asset_names(url, cache.client))))
    if digest := digest or github.asset_digest(url, cache.client):
        algorithm, digits = split_digest(digest)
        if hash_file(path, algorithm) != digits:
            raise VerificationError(
                f"digest mismatch: {urls.redact(checksums or 'GitHub')} gives {digest}",
                place=urls.redact(url),
                remedy="the file was truncated or changed on the server; do not use it until you know",
            )
    return _Sample(url, checksums, digest is not None)


def _heading(name: str, url: str, version: str | None, architectures: tuple[Arch, ...]) -> Iterator[str]:
    yield f"name: {scalar(name)}"
    yield f"description: What {name} does"
    yield "# license: Apache-2.0"
    yield f"version: {version}" if version else f"version: {FIRST_VERSION}  # the URL names none"
    if version and re.search(rf"(?<![A-Za-z])v{re.escape(version.partition('+')[0])}", url):
        yield "versionPrefix: v"
    yield from architectures_lines(architectures)
    asset = github.parse_asset_url(url)
    if asset and version and asset.tag.endswith(version):
        prefix = asset.tag.removesuffix(version).removesuffix("v")
        keys = [f"github: {asset.repository}"]
        if asset.server != github.PUBLIC_SERVER:
            keys.append(f"host: {scalar(asset.server.removeprefix('https://'))}")
        if prefix:
            keys.append(f"tagPrefix: {scalar(prefix)}")
        yield f"versions: {{{', '.join(keys)}}}"


def _locations(samples: list[tuple[Arch, _Sample]], naming: Naming) -> Iterator[str]:
    def keys(sample: _Sample) -> list[str]:
        pairs = {"url": sample.url, "checksums": sample.checksums}
        return [f"{key}: {scalar(naming.url(url))}" for key, url in pairs.items() if url]

    if not all(sample.vouched for _, sample in samples):
        yield "    # No checksum was found. Add `checksums:`, or run `sysextctl lock --trust-on-first-use`."
    if all(keys(sample) == keys(samples[0][1]) for _, sample in samples):
        yield from (f"    {line}" for line in keys(samples[0][1]))
        return
    yield "    arch:"
    for arch, sample in samples:
        yield f"      {arch}:"
        yield from (f"        {line}" for line in keys(sample))


def _contents(placed: Placement, naming: Naming) -> Iterator[str]:
    def item(each: Item) -> str:
        source = f"from: {scalar(naming.member(each.member))}, " if each.member != "/" else ""
        to = re.sub(r"/(x86_64|aarch64)-linux-gnu/", "/${{uname}}-linux-gnu/", each.to.replace("${{", "$${{"))
        return f"- {{{source}to: {scalar(to)}}}"

    if placed.bundles:
        yield "    bundle: true  # the programs need libraries from this download"
    yield "    install:"
    yield from (f"      {line}" for line in dict.fromkeys(map(item, placed.items)))
    if placed.left_out:
        yield comment("These are left out:", 6)
    yield from (comment(item(each), 6) for each in _by_folder(placed.left_out))
    if placed.links:
        yield "links:"
    yield from (f"  {literal(path)}: {literal(target)}" for path, target in placed.links.items())
    if placed.defaults:
        yield f"defaults: [{', '.join(map(literal, placed.defaults))}]"


def _by_folder(items: Sequence[Item]) -> list[Item]:
    """Return the items, with whole folders in place of their files if the list would be too long to read."""
    depth = max((each.member.count("/") for each in items), default=0)
    while len(items) > _MOST_COMMENTS and (depth := depth - 1):
        cut = (Item("/".join(each.member.split("/")[: depth + 1]), each.to) for each in items)
        items = list({each.member: each for each in cut}.values())
    return list(items)


def _package_notes(name: str, download: Path) -> Iterator[str]:
    if package := parse_stanza(read_control(download) or "").name:
        yield (
            "the package's scripts and dependencies were not read; if Debian has it, draft it with "
            f"`sysextctl new {name} --apt {printable(package)}`, and else see `apt` with `archive`"
        )
