"""Checks whether what is installed as a command is a Linux program or a script."""

import posixpath
import re
from collections.abc import Iterator

from sysextctl.builder.checks import rules
from sysextctl.builder.checks.config import EXTENSION_FOLDERS
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.merged_units import is_readable
from sysextctl.builder.checks.subject import COMMAND_FOLDERS, Node
from sysextctl.image.elf import MAGIC
from sysextctl.image.paths import is_below
from sysextctl.image.tree import Entry

NOT_A_PROGRAM = rules.declare(
    "not-a-program",
    "error",
    "a checksum covers whatever upstream packed, and Linux runs only ELF programs and scripts with #!",
    'check the URL and the `from` of the source; unpack an archive; give a program the mode "0755"',
)
ACCOUNT_SHELL = rules.declare(
    "account-shell",
    "warning",
    "sshd refuses a user whose shell is missing",
    "give the user /bin/bash, or add an extension that has the shell",
)

_FOLDERS = (*COMMAND_FOLDERS, "/opt/bin")
_BOM = b"\xef\xbb\xbf"
# What people get in place of a program, by how it starts. Not even a shell can run these.
_FOREIGN = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|error|!--)": "a web page or a server's error",
    rb'\s*\{\s*"[^"\n]*"\s*:': "JSON, perhaps a server's error",
    rb"version https://git-lfs": "a Git LFS pointer",
    rb"\x1f\x8b|\xfd7zXZ\0|\x28\xb5\x2f\xfd|BZh[1-9]1AY": "still compressed",
    rb"(?s)PK\x03\x04|!<arch>\n|.{257}ustar[\0 ]": "an archive",
    rb"[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe": "a program for macOS",
    rb"MZ[\x90x]\0": "a program for Windows",
    rb"(?s)\x7fELF...[\x02\x09\x0c]": "a program for BSD",
}


def check_commands(node: Node) -> Iterator[Finding]:
    """Yield a finding for each command, or file that a command links to, that Linux would not run."""
    for entry in node.entries:
        file = node.resolve(entry.path).entry if posixpath.dirname(entry.path) in _FOLDERS else None
        # A config may keep a file there that a shell only reads.
        if file and node.ships(file) and is_readable(file) and (file.mode & 0o111 or not node.subject.config):
            yield from _command(entry.path, file, node.start(file))


def check_named_commands(node: Node) -> Iterator[Finding]:
    """Yield a warning for each command that a config links to or makes a user's shell, and the node lacks."""
    assert node.config is not None
    named = [(ACCOUNT_SHELL, user, "has the shell", shell) for user, shell in node.config.shells.items()]
    named += (
        (rules.DANGLING_LINK, entry.path, "leads to", entry.path)
        for entry in node.entries
        if entry.kind == "link" and posixpath.dirname(entry.path) not in EXTENSION_FOLDERS
    )
    for rule, place, verb, path in named:
        found = node.resolve(path)
        # A profile lists few files but commands.
        is_listed = found.certain or posixpath.dirname(found.path) in COMMAND_FOLDERS
        if not found.entry and is_listed and is_below(found.path, "/usr"):
            finding = node.missing(rule, place, f"{verb} {found.path}", found)
            yield rule.warning(place, finding.message) if finding.severity == "error" else finding


def _command(path: str, file: Entry, start: bytes) -> Iterator[Finding]:
    executable = file.mode & 0o111
    verb = "is" if path == file.path else f"leads to {file.path}, which is"
    if what := next((what for pattern, what in _FOREIGN.items() if re.match(pattern, start)), None):
        report = NOT_A_PROGRAM.broken if executable else NOT_A_PROGRAM.warning
        yield report(path, f"{verb} {what}")
    elif not start.removeprefix(_BOM).startswith((MAGIC, b"#!")):
        what = "neither an ELF program nor a script with #!" if start else "empty"
        yield NOT_A_PROGRAM.warning(path, f"{verb} {what}")
    elif not executable:
        yield NOT_A_PROGRAM.warning(path, f"{verb} not executable (mode {file.mode:04o})")
