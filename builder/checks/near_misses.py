"""Checks for files that are meant for the host, but lie or are named where it never looks."""

import functools
import posixpath
import re
from collections.abc import Iterator

from sysextctl.base.typos import mistyped
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.config import EXTENSION_FOLDERS
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import SETTINGS_ROOTS, Node
from sysextctl.image.systemd.lines import text_of
from sysextctl.image.systemd.unit_keys import UNIT_TYPES
from sysextctl.image.tree import Entry
from sysextctl.image.unit_files import LINK_SETTINGS

NEAR_MISS = rules.declare(
    "near-miss",
    "warning",
    "the host never reads the file, and gives no sign of that",
    "move or rename it; if it is only an example, put it below /usr/share/doc",
)

_UNITS = "systemd/system"
# Each folder that the host reads, and how the names that it reads there end.
_ENDINGS: dict[str, tuple[str, ...]] = {
    _UNITS: tuple(f".{kind}" for kind in UNIT_TYPES),
    "systemd/network": (".network", ".netdev", ".link"),
    "udev/rules.d": (".rules",),
    **dict.fromkeys(("sysusers.d", "tmpfiles.d", "sysctl.d", "modules-load.d", "modprobe.d"), (".conf",)),
}
_ROOT = re.compile(
    r"(/etc|/usr(?:/local)?(?:/lib(?:64|/\w+-linux-gnu)?|/etc|/share)?)/([^/]+)(?:/([^/]+))?(/.*)?"
)
_TOP_FOLDERS = tuple(f"/usr/{name}" for name in ("bin", "sbin", "lib", "lib64", "libexec", "share", "local"))
_UNIT_FOLDER_ENDINGS = ("d", *LINK_SETTINGS)
_TYPE = "|".join(UNIT_TYPES)


def check_near_misses(node: Node) -> Iterator[Finding]:
    """Yield a finding for each folder or file whose name or place is almost one that the host reads."""
    misses = [(entry, miss) for entry in node.entries if entry.kind != "directory" and (miss := _miss(entry))]
    if not misses:
        return
    sound_links = (entry for entry in node.entries if entry.kind == "link" and not _miss(entry))
    linked = {node.resolve(link.path).path for link in sound_links}
    reported = set[str]()
    for entry, (culprit, message) in misses:
        if culprit not in reported and entry.path not in linked:
            reported.add(culprit)
            yield NEAR_MISS.broken(entry.path, message)


def _miss(entry: Entry) -> tuple[str, str] | None:
    """Return the folder or file that is at fault, and what is wrong with it."""
    if stray := _stray_folder(entry.path):
        return stray[0], f"lies in {stray[0]}, but the host reads {stray[1]}"
    parts = _ROOT.fullmatch(entry.path)
    if parts is None:
        return None
    root, below = parts[1], entry.path[parts.end(1) + 1 :]
    meant = _meant_folder(parts[2], parts[3] or "", bool(parts[4]))
    if not meant:
        return None
    written, folder = meant
    right = f"{root if root in SETTINGS_ROOTS else '/usr/lib'}/{folder}"
    if f"{root}/{written}" == right:
        return _name_miss(entry, folder, below[len(written) + 1 :].split("/"))
    if root not in SETTINGS_ROOTS and not below.endswith((".conf", *_ENDINGS[folder])):
        return None
    return f"{root}/{written}", f"lies in {root}/{written}, but the host reads {right}"


def _stray_folder(path: str) -> tuple[str, str] | None:
    """Return a wrong folder for images, or a wrong one at the top of /usr, and the one that is meant."""
    folder, top = posixpath.dirname(path), "/".join(path.split("/")[:3])
    if path.endswith(".raw") and (right := mistyped(folder, EXTENSION_FOLDERS)):
        return folder, right
    if top in _TOP_FOLDERS or not path.startswith("/usr/"):
        return None
    right = "/usr" if top == "/usr/usr" else mistyped(top, _TOP_FOLDERS)
    return (top, right) if right else None


@functools.lru_cache(maxsize=1024)
def _meant_folder(first: str, second: str, is_deeper: bool) -> tuple[str, str] | None:
    """Return the folder as it is written, and the one of the host's that it is or resembles."""
    if not second:
        return None
    if first in ("systemd", "udev") and not is_deeper:  # the last folder is missing
        folders = (folder for folder in _ENDINGS if folder.startswith(f"{first}/"))
        return next(((first, folder) for folder in folders if second.endswith(_ENDINGS[folder])), None)
    for written in (first, f"{first}/{second}") if is_deeper else (first,):
        exact = next((folder for folder in (written, f"{written}.d") if folder in _ENDINGS), "")
        if folder := exact or mistyped(written, _ENDINGS):
            return written, folder
    return None


def _name_miss(entry: Entry, folder: str, names: list[str]) -> tuple[str, str] | None:
    """Return what is wrong with a file within one of the host's folders. `names` lead to it from there."""
    first, name, endings = names[0], names[-1], _ENDINGS[folder]
    if name.startswith((".", "README")) or entry.target == "/dev/null" or len(names) > 2:
        return None
    if len(names) == 2 and folder == _UNITS:
        if not re.fullmatch(rf"(.+\.)?({_TYPE})\.({'|'.join(_UNIT_FOLDER_ENDINGS)})", first):
            if not name.endswith((".conf", *endings)):
                return None
            form = "NAME.service.d for drop-ins, or NAME.target.wants for links"
            return posixpath.dirname(entry.path), f"lies in {first}, but systemd reads folders like {form}"
        if not first.endswith(".d"):
            return None if entry.kind == "link" else (entry.path, "is a file, but only links count there")
    if len(names) == 2:
        if folder.startswith("systemd/") and first.endswith(".d"):
            endings = (".conf",)
        elif name.endswith(endings):
            return posixpath.dirname(entry.path), f"lies in {first}, but the host reads no folder in {folder}"
        else:
            return None
    return _ending_miss(entry, name, endings, has_sections=folder.startswith("systemd/"))


def _ending_miss(
    entry: Entry, name: str, endings: tuple[str, ...], *, has_sections: bool
) -> tuple[str, str] | None:
    # A name like a.conf.example is set aside on purpose, and scripts and keys are kept beside units.
    if any(f"{ending}." in f"{name}." for ending in endings):
        return None
    if has_sections and not re.search(r"(?m)^\[[A-Z]\w+\]\s*$", text_of(entry)):
        return None
    ending = mistyped(posixpath.splitext(name)[1], endings) or (endings[0] if len(endings) == 1 else "")
    return entry.path, f"is not read, since its name does not end in {ending or f'a type like {endings[0]}'}"
