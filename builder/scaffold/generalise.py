"""Turns one download's URL and members into a recipe's templates. It does no I/O."""

import glob
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from sysextctl.base.arch import Arch
from sysextctl.base.urls import file_name
from sysextctl.base.versions import is_version, minor_of

_VERSION = re.compile(
    r"(?<![0-9])(?<![0-9]\.)[0-9]+(?:\.[0-9]+)+"
    r"(?:-(?:alpha|beta|rc|pre)(?:\.?[0-9]+)*(?![a-z]))?(?:\+[A-Za-z]+[0-9][A-Za-z0-9]*)?"
)
# Each spelling, its architecture, and what projects that use it call the other one; likeliest first.
_SPELLINGS = {
    "amd64": (Arch.X86_64, ("arm64",)),
    "x86_64": (Arch.X86_64, ("aarch64", "arm64")),
    "x86-64": (Arch.X86_64, ("arm64", "aarch64")),
    "x64": (Arch.X86_64, ("arm64",)),
    "arm64": (Arch.ARM64, ("amd64", "x86_64", "x86-64", "x64")),
    "aarch64": (Arch.ARM64, ("x86_64", "amd64", "x86-64")),
}
_PLACEHOLDERS = {
    frozenset({"amd64", "arm64"}): "${{goarch}}",
    frozenset({"x86_64", "aarch64"}): "${{uname}}",
    frozenset({"x86-64", "arm64"}): "${{arch}}",
}
_SPELLING = re.compile(rf"(?<![A-Za-z0-9])({'|'.join(_SPELLINGS)})(?![A-Za-z0-9])")
_SUFFIXES = (".sha256", ".sha256sum", ".sha512", ".sha512sum")
_LISTINGS = (
    *("SHA256SUMS", "sha256sums.txt", "checksums.txt", "SHA256SUMS.txt", "sha256sum.txt", "SHA512SUMS"),
    *("SHASUM256.txt", "SHASUMS256.txt"),
)
_PLATFORM = re.compile(r"(?i)(?<![a-z])(ubuntu|debian|alpine|centos|rhel|el|glibc|cuda)[0-9]+(\.[0-9]+)+")
_LISTING = re.compile(r"(?i).*(checksums?|sha(256|512)?sums?(256|512)?)([-_][\w-]+)?(\.txt)?")
_ENDING = re.compile(r"(\.tar)?(\.(gz|xz|bz2|zst))?$|\.(tgz|zip|deb)$")


@dataclass(frozen=True)
class Naming:
    """Records how upstream spells a release. `spellings` has a word for each architecture, if it uses any."""

    version: str | None
    spellings: dict[Arch, str]

    def url(self, url: str) -> str:
        """Return a URL's template, which is one for both architectures if a placeholder fits them."""
        host, path = _split(url)
        return host + self._template(path)

    def member(self, path: str) -> str:
        """Return a glob for an archive's member that holds for other versions and architectures."""
        *folders, name = (self._template(glob.escape(part)) for part in path.strip("/").split("/"))
        plain = ["*" if "${{" in folder or _SPELLING.search(folder) else folder for folder in folders]
        return "/".join([*plain, _SPELLING.sub("*", name)])

    def program(self, path: str) -> str:
        """Return a program's plain name, such as `agent` for `agent-v1.2.3-linux-amd64`."""
        name = re.sub(r"\.(gz|xz|bz2|zst)$", "", posixpath.basename(path))
        noise = "|".join(
            ["linux", "Linux", *_SPELLINGS, *([f"v?{re.escape(self.version)}"] if self.version else [])]
        )
        return re.sub(rf"[-_.]({noise})([-_.].*)?$", "", name) or name

    @property
    def placeholder(self) -> str | None:
        """The placeholder that gives these spellings. With only one spelling, it is the likeliest."""
        words = set(self.spellings.values())
        return next((name for pair, name in _PLACEHOLDERS.items() if words and words <= pair), None)

    def _template(self, text: str) -> str:
        text = text.replace("${{", "$${{")
        if self.version:
            for spelled in (self.version, quote(self.version), quote(self.version).replace("%2B", "%2b")):
                text = _whole_number(spelled).sub("${{version}}", text)
            text = re.sub(rf"(/v?){re.escape(minor_of(self.version))}/", r"\1${{minor}}/", text)
        if placeholder := self.placeholder:
            text = _SPELLING.sub(lambda m: placeholder if m[0] in self.spellings.values() else m[0], text)
        return text


def version_in(url: str) -> str | None:
    """Return the version in a URL's path: that of a tag's folder, else the most detailed, else the last."""
    path = _PLATFORM.sub("", re.sub("%2[Bb]", "+", _split(url)[1]))
    found = [version for version in _VERSION.findall(path) if is_version(version)]

    def rank(version: str) -> tuple[bool, int]:
        folder = rf"/v?{re.escape(version)}/"
        tag = folder if found.count(version) > 1 else f"/download{folder}"
        return bool(re.search(tag, path)), len(version)

    return max(reversed(found), key=rank, default=None)


def spelling_in(url: str) -> tuple[Arch, str] | None:
    """Return the last architecture that a URL's path names, and how it is spelled there."""
    words = _SPELLING.findall(_split(url)[1])
    return (_SPELLINGS[words[-1]][0], words[-1]) if words else None


def sibling_urls(url: str, spelling: str) -> Iterator[tuple[Arch, str, str]]:
    """Yield where the other architecture's download may be: that architecture, its spelling and the URL."""
    for other in _SPELLINGS[spelling][1]:
        yield _SPELLINGS[other][0], other, respelled(url, spelling, other)


def unmarked_siblings(url: str, arch: Arch) -> Iterator[str]:
    """Yield where the other architecture's download may be, if only the one for arm64 names its own."""
    plain, mark, query = url.partition("?")
    folder, _, name = plain.rpartition("/")
    if arch == Arch.ARM64:
        names = [re.sub(r"[-_.](arm64|aarch64)(?![A-Za-z0-9])", "", name)]
    else:
        stem = _ENDING.sub("", name)
        names = [f"{stem}{sign}{word}{name[len(stem) :]}" for sign in "-_" for word in ("arm64", "aarch64")]
    yield from (f"{folder}/{other}{mark}{query}" for other in names if other != name)


def respelled(url: str, spelling: str, other: str) -> str:
    """Return the URL with one architecture's spelling replaced by another."""
    host, path = _split(url)
    return host + other.join(re.split(rf"(?<![A-Za-z0-9]){spelling}(?![A-Za-z0-9])", path))


def checksum_urls(url: str, arch: Arch, naming: Naming) -> Iterator[str]:
    """Yield the URLs at which release tools put a download's checksum."""
    plain = url.partition("?")[0]
    folder, stem = plain.rpartition("/")[0], quote(naming.program(file_name(url)))
    yield from (plain + suffix for suffix in _SUFFIXES)
    names = [
        *_LISTINGS,
        f"{stem}.sha256sum",
        *(f"sha256sum-{word}.txt" for word in (arch.goarch, arch.uname)),
    ]
    if naming.version:
        names += [f"{stem}_{quote(naming.version)}_{ending}" for ending in ("checksums.txt", "SHA256SUMS")]
    yield from (f"{folder}/{name}" for name in names)


def listings_among(url: str, names: Iterable[str]) -> Iterator[str]:
    """Yield the URLs of those files beside a download that are named like a list of checksums."""
    folder = url.rpartition("/")[0]
    return (f"{folder}/{quote(name)}" for name in names if _LISTING.fullmatch(name))


def _whole_number(version: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![0-9])(?<![0-9]\.){re.escape(version)}(?!\.?[0-9])")


def _split(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    length = len(f"{parts.scheme}://{parts.netloc}")
    return url[:length], url[length:]
