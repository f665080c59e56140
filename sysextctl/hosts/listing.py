"""Makes a host of a Flatcar release, from the lists of files and packages that are published with it."""

import functools
import re
from pathlib import Path

from sysextctl.base import limits
from sysextctl.base.arch import Arch
from sysextctl.base.digest import hash_bytes
from sysextctl.base.errors import DownloadError, InputError, Place, VerificationError
from sysextctl.base.files import read_text, write_atomic
from sysextctl.base.progress import Progress
from sysextctl.hosts.host import Accounts, Host, architecture_of, default_etc, numbers
from sysextctl.hosts.profile import flatcar_accounts, flatcar_builtins, flatcar_release
from sysextctl.image.tree import Entry, Kind, Tree
from sysextctl.net.web import Client

CONTENTS_FILE = "flatcar_production_image_contents.txt"
PACKAGES_FILE = "flatcar_production_image_packages.txt"
CHANNELS = ("alpha", "beta", "stable", "lts")  # in the order of a version's second number

_LINE = re.compile(
    r"(?P<type>[-dlcbps])(?P<mode>[-rwxsStT]{9})[.+]?\s+\d+\s+\S+\s+\S+\s+\d+\s+\S+\s+\S+\s+"
    r"\.(?P<path>/.*?|)(?: -> (?P<target>.*))?"
)
_KINDS: dict[str, Kind] = {"-": "file", "d": "directory", "l": "link"}
_ACCOUNT_FILE = re.compile(r"/usr/lib/sysusers\.d/acct-(?P<kind>user|group)-(?P<name>[^/]+)\.conf")
# A listing is written after all but /usr has been deleted. The initrd makes these links at boot.
_ROOT_LINKS = ("bin", "sbin", "lib", "lib64")
_NUMBERS = r"(\d{1,9}(?:\.\d{1,9})*)"


def load_listing(path: Path, *, name: str = "", version: str | None = None) -> Host:
    """Read a contents listing as a host. Raises InputError if the file is not one.

    The package list is read too, if it lies beside the listing: only that tells glibc's version.
    """
    text = read_text(path, limits.METADATA_BYTES)
    tree = _parse(text, path)
    beside = path.with_name(path.name.replace("contents", "packages"))
    packages = read_text(beside, limits.METADATA_BYTES) if beside != path and beside.is_file() else ""
    glibc = re.search(rf"^sys-libs/glibc-{_NUMBERS}", packages, re.M) or re.search(
        r"/libc-(2\.\d\d)\.so", text
    )
    systemd = re.search(rf"^sys-apps/systemd-{_NUMBERS}", packages, re.M) or re.search(
        rf"/libsystemd-shared-{_NUMBERS}", text
    )
    util_linux = re.search(rf"^sys-apps/util-linux-{_NUMBERS}", packages, re.M)
    return Host(
        name=name or str(path),
        lookup=tree.get,
        architecture=architecture_of(tree.get),
        release={**flatcar_release(), "VERSION_ID": version},
        systemd=numbers(systemd[1]) if systemd else (),
        glibc=numbers(glibc[1]) if glibc else (),
        util_linux=numbers(util_linux[1]) if util_linux else (),
        builtins=tuple(b for b in flatcar_builtins({}) if f"/usr/share/flatcar/sysext/{b.name}.raw" in tree),
        accounts=_accounts(tree),
        etc=functools.partial(default_etc, tree.get),
    )


def _accounts(tree: Tree) -> Accounts:
    """Return the accounts that the names of files imply, since a listing has no contents."""
    shared = flatcar_accounts() if "/usr/share/baselayout/passwd" in tree else Accounts()
    packaged = [found for path in tree if (found := _ACCOUNT_FILE.fullmatch(path))]
    return Accounts(
        users=shared.users | {found["name"] for found in packaged if found["kind"] == "user"},
        groups=shared.groups | {found["name"] for found in packaged if found["kind"] == "group"},
    )


def fetch_listing(version: str, architecture: Arch, cache: Path, client: Client, progress: Progress) -> Host:
    """Return a Flatcar release as a host. A release never changes, so its lists are fetched only once.

    Raises DownloadError, VerificationError for a wrong answer, and InputError for a damaged cached copy.
    """
    channel, board = CHANNELS[numbers(version)[1]], f"{architecture.goarch}-usr"
    folder = cache / "hosts" / version / board
    if not (folder / CONTENTS_FILE).exists():
        base = f"https://{channel}.release.flatcar-linux.net/{board}/{version}"
        with progress.task(f"Fetching the contents of Flatcar {version} for {architecture}"):
            contents = _fetch(f"{base}/{CONTENTS_FILE}", client, progress)
            try:
                _parse(contents.decode(errors="replace"), Path(CONTENTS_FILE))
            except InputError:
                cause = "the server's answer is not a contents listing"
                raise VerificationError(
                    cause, place=f"{base}/{CONTENTS_FILE}", remedy="check the mirror"
                ) from None
            try:
                write_atomic(folder / PACKAGES_FILE, _fetch(f"{base}/{PACKAGES_FILE}", client, progress))
            except DownloadError as error:
                if error.status != 404:
                    raise
            write_atomic(folder / CONTENTS_FILE, contents)
    return load_listing(folder / CONTENTS_FILE, name=f"flatcar-{version}", version=version)


def _fetch(url: str, client: Client, progress: Progress) -> bytes:
    body = client.get(url, vouching=True).body
    try:
        digests = client.get(f"{url}.DIGESTS", vouching=True).body
    except DownloadError as error:
        if error.status != 404:
            raise
        progress.note(f"{url} has no .DIGESTS file; its checksum was not verified")
        return body
    if hash_bytes(body, "sha512").encode() not in digests.lower().split():
        raise VerificationError(
            "does not match its .DIGESTS file", place=url, remedy="try again, or check the mirror"
        )
    return body


def _parse(text: str, path: Path) -> Tree:
    remedy = f"give a release's {CONTENTS_FILE}, unchanged"
    entries = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        parts = _LINE.fullmatch(line.strip())
        if not parts:
            raise InputError(
                "this is not a line of a contents listing", place=Place(str(path), number), remedy=remedy
            )
        if names := [name for name in parts["path"].split("/") if name]:
            mode = sum(1 << 8 - bit for bit, letter in enumerate(parts["mode"]) if letter in "rwxst")
            kind, where = _KINDS.get(parts["type"], "special"), "/" + "/".join(names)
            entries[where] = Entry(
                path=where, kind=kind, mode=mode, target=parts["target"] or "", origin=f"line {number}"
            )
    tops = {where.split("/")[1] for where in entries}
    links = [
        Entry(path=f"/{n}", kind="link", mode=0o777, target=f"usr/{n}") for n in _ROOT_LINKS if n not in tops
    ]
    try:
        tree = Tree([*entries.values(), *links])
    except InputError as error:
        raise InputError(error.cause, place=path, remedy=remedy) from None
    if "/usr" not in tree:
        raise InputError("the listing has no ./usr", place=path, remedy=remedy)
    return tree
