"""Checks whether systemd-sysext would take the image at all."""

import re
from collections.abc import Generator, Iterator

from sysextctl.base import limits
from sysextctl.base.arch import SPELLINGS, Arch
from sysextctl.base.errors import abridged
from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import Node
from sysextctl.hosts.host import Host
from sysextctl.image.release_file import RELEASE_PREFIX, parse_release, release_files
from sysextctl.image.tree import Entry

_FALSE = (b"0", b"no", b"n", b"false", b"f", b"off")


def check_metadata(node: Node) -> Iterator[Finding]:
    """Yield a finding for each reason why systemd would refuse or skip the image."""
    if "/usr/lib/os-release" in node.subject.tree:
        yield rules.OS_RELEASE.broken("/usr/lib/os-release", "an extension may not have this file")
    entry = yield from _find_release_file(node)
    if entry is None:
        return
    data = entry.read(limits.MIB)
    fields = parse_release(data.decode(errors="surrogateescape"))
    if b"\0" in data or not all(map(_is_utf8, "".join([*fields, *fields.values()]))):
        yield rules.RELEASE_FILE.broken(entry.path, "is not UTF-8 text, so systemd cannot read it")
        return
    if "system" not in fields.get("SYSEXT_SCOPE", "system").split():
        yield rules.RELEASE_SCOPE.broken(entry.path, f"SYSEXT_SCOPE is '{fields['SYSEXT_SCOPE']}'")
    yield from _architecture(entry.path, fields.get("ARCHITECTURE", ""), node)
    if fields.get("ID") != "_any":
        problem = _identity(entry.path, fields, node.host)
        yield from [problem] if problem else []
        if not problem or problem.severity != "error":
            yield from _level(entry.path, fields, node.host)


def _find_release_file(node: Node) -> Generator[Finding, None, Entry | None]:
    files, name, host = release_files(node.subject.tree), node.subject.name, node.host
    if name in files:
        return files[name]
    relaxed = [
        entry
        for entry in files.values()
        if dict(entry.xattrs).get("user.extension-release.strict", b"").lower() in _FALSE
    ]
    # Newer systemd drops `.sysext` from the name, and then whatever follows `_` or `+`.
    plain = name.removesuffix(".sysext")
    if plain in files:
        short, understood = plain, host.systemd_has(not_in=(254, 999), since=(255,))
    else:
        short, understood = re.split("[_+]", plain)[0], host.systemd_has(not_in=(255, 4), since=(255, 8))
    if short in files and short != name and understood is not False and not relaxed:
        if understood is None:
            message = f"only newer systemd takes this file for {name}.raw, and the host's version is unknown"
            yield rules.RELEASE_FILE.unchecked(files[short].path, message)
        return files[short]
    if len(relaxed) == 1:
        return relaxed[0]
    others = f"; it has one for {abridged(files, 5)}" if files else ""
    yield rules.RELEASE_FILE.broken(
        RELEASE_PREFIX + name, f"is missing from an image installed as {name}.raw{others}"
    )
    return None


def _architecture(path: str, declared: str, node: Node) -> Iterator[Finding]:
    rule, wanted = rules.RELEASE_ARCHITECTURE, node.host.architecture or node.subject.architecture
    if declared in ("", "_any"):
        return
    if declared not in tuple(Arch):
        meant = SPELLINGS.get(declared.lower())
        advice = f"systemd calls it {meant}" if meant else "nodes are x86-64 or arm64"
        yield rule.broken(path, f"ARCHITECTURE is '{declared}', but {advice}")
    elif node.subject.architecture not in (None, declared):
        yield rule.broken(
            path, f"ARCHITECTURE is {declared}, but the image is for {node.subject.architecture}"
        )
    elif declared != wanted:
        yield rule.broken(path, f"ARCHITECTURE is {declared}, but the host is {wanted}")


def _identity(path: str, fields: dict[str, str], host: Host) -> Finding | None:
    rule, declared, wanted = rules.RELEASE_ID, fields.get("ID"), host.release.get("ID")
    if not declared:
        cause = ", as the file starts with a byte order mark" if "\ufeffID" in fields else ""
        return rule.broken(path, f"systemd finds no ID in it{cause}")
    if wanted is None:
        return rule.unchecked(path, f"ID is {declared}, and {host.name} has no os-release to compare with")
    if declared == wanted:
        return None
    if declared in (host.release.get("ID_LIKE") or "").split():
        understood = host.systemd_has(not_in=(255, 8), since=(257, 13))
        if understood is None:
            return rule.unchecked(
                path, f"ID={declared} matches only the host's ID_LIKE, which older systemd ignores"
            )
        if understood:
            return None
    return rule.broken(path, f"ID is '{declared}', but the host's is '{wanted}'")


def _level(path: str, fields: dict[str, str], host: Host) -> Iterator[Finding]:
    by_level = fields.get("SYSEXT_LEVEL") and host.release.get("SYSEXT_LEVEL", "") != ""
    key = "SYSEXT_LEVEL" if by_level else "VERSION_ID"
    declared, wanted = fields.get(key), host.release.get(key, "")
    rule = rules.RELEASE_LEVEL
    if wanted == "":
        return  # a rolling release
    if not declared and host.release.get("ID"):
        also = " or SYSEXT_LEVEL" if host.release.get("SYSEXT_LEVEL") else ""
        yield rule.broken(path, f"ID is not _any, yet there is no VERSION_ID{also} to match the host's")
    elif wanted is None:
        yield rule.unchecked(path, f"{host.name} does not say what the host's {key} is")
    elif declared != wanted:
        yield rule.broken(path, f"{key} is '{declared}', but the host's is '{wanted}'")
    elif not by_level and host.release.get("SYSEXT_LEVEL"):
        yield rule.warning(path, f"VERSION_ID={declared} matches now, but not after the next OS update")


def _is_utf8(character: str) -> bool:
    """Return whether systemd takes a character. Unlike Python, it refuses Unicode's noncharacters."""
    code = ord(character)
    return not (0xD800 <= code <= 0xDFFF or 0xFDD0 <= code <= 0xFDEF or code & 0xFFFE == 0xFFFE)
