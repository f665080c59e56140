"""Models what is known of the system that an image is merged into."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from sysextctl.base.arch import Arch
from sysextctl.image.paths import UNKNOWN, Answer, Lookup, is_below, resolve
from sysextctl.image.tree import Entry, Tree

DEFAULT_ETC = "/usr/share/flatcar/etc"  # what Flatcar's /etc starts as
LOADERS = {Arch.X86_64: "/lib64/ld-linux-x86-64.so.2", Arch.ARM64: "/lib/ld-linux-aarch64.so.1"}
Numbers = tuple[int, ...]


@dataclass(frozen=True)
class BuiltIn:
    """Describes an extension that the host enables by itself."""

    name: str
    version: str  # empty if unknown
    tree: Tree


@dataclass(frozen=True)
class Accounts:
    """Holds the names of the users and groups that a system has before any config or image adds its own."""

    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    complete: bool = False  # if not, a name that is not listed may exist all the same


@dataclass(frozen=True, kw_only=True)
class Host:
    """Holds the files, the release and the versions of a system, as far as they are known."""

    name: str
    lookup: Lookup
    complete: bool = True  # whether it knows all of /usr
    architecture: Arch | None = None
    release: Mapping[str, str | None] = field(default_factory=dict)  # os-release; None is an unknown value
    systemd: Numbers = ()
    glibc: Numbers = ()
    util_linux: Numbers = ()
    gcc: Numbers = ()  # the major release that its libgcc_s and libstdc++ are from
    cached_library_folders: tuple[str, ...] = ("/usr/local/lib64", "/usr/local/lib", "/usr/lib")
    builtins: tuple[BuiltIn, ...] = ()
    implied: frozenset[str] = frozenset()  # paths that are inferred, so that covering one is only a warning
    accounts: Accounts = Accounts()
    etc: Lookup = lambda path: UNKNOWN  # /etc and all below it, before a node's config is applied

    def fresh(self, path: str) -> Answer:
        """Return what a node has at a path when its config is about to be applied."""
        return self.etc(path) if is_below(path, "/etc") else self.lookup(path)

    def systemd_has(self, *, not_in: Numbers, since: Numbers) -> bool | None:
        """Return whether systemd has a feature that `not_in` lacked and `since` had, or None if unknown."""
        if self.systemd >= since:
            return True
        could_be_later = self.systemd == not_in[: len(self.systemd)] != not_in
        return False if self.systemd <= not_in and not could_be_later else None

    def library_folders(self) -> tuple[str, ...]:
        """Return where the loader looks by itself.

        ld.so.cache adds others, but knows only the host's files.
        """
        if self.architecture:
            multiarch = f"/usr/lib/{self.architecture.uname}-linux-gnu"
            if resolve(self.lookup, multiarch).entry:
                return multiarch.removeprefix("/usr"), multiarch, "/lib", "/usr/lib"
        return "/lib64", "/usr/lib64"


HostFor = Callable[[Arch | None], Host]
"""The host that an image of this architecture is judged against."""


def architecture_of(lookup: Lookup) -> Arch | None:
    """Return the architecture whose loader a system has, or None if it has none or several."""
    found = [arch for arch, loader in LOADERS.items() if resolve(lookup, loader).entry]
    return found[0] if len(found) == 1 else None


def default_etc(lookup: Lookup, path: str) -> Answer:
    """Return what Flatcar's defaults put at a path in /etc. A boot adds more, so the rest is UNKNOWN."""
    found = lookup(DEFAULT_ETC + path.removeprefix("/etc")) if is_below(path, "/etc") else None
    return replace(found, path=path) if isinstance(found, Entry) else UNKNOWN


def numbers(text: str) -> Numbers:
    """Return the numbers of a dotted version: `(2, 38)` for `2.38`."""
    return tuple(int(number) for number in text.split(".") if number)
