"""Reports what installing an image's Debian packages would have done, and its recipe does not."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from sysextctl.base.text import printable
from sysextctl.builder.assemble.omissions import OMISSIONS_FOLDER, Omission
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.rules import declare
from sysextctl.builder.checks.subject import Node
from sysextctl.image.systemd.lines import text_of

PACKAGE_SCRIPT = declare(
    "package-script",
    "warning",
    "a package's maintainer scripts are never run, and its programs may rely on what they do",
    "do the same in the recipe",
)
PACKAGE_DEPENDENCY = declare(
    "package-dependency",
    "warning",
    "of a package's dependencies, the image gets only libraries and what comes from the same source",
    "add it to `packages`; or, if the program works without it, to `without`",
)
# What the package would have done, and how a recipe does it.
_WORDING = {
    "user": ("create the user {0}", "add `users: [{{name: {0}}}]`"),
    "group": ("create the group {0}", "name it under `groups` of one of the `users`"),
    "member": ("put the user {0} in the group {1}", "add {1} to that user's `groups`"),
    "base-user": ("rely on Debian to create the user {0} for {1}", "add `users: [{{name: {0}}}]`"),
    "seed": (
        "copy {1} to {0}",
        "add a tmpfiles.d file with `C {0} - - - - {1}`, or list {0} under `exclude`",
    ),
    "excluded": (
        "provide {0}, which {1} names",
        "take it out of that file with `edits`, or do not exclude it",
    ),
    "owner": ("give {0} to a user that its script works out", "add `folders: [{{path: {0}, user: NAME}}]`"),
    "alternative": ("link {0} to {1}", "add `links: {{{0}: {1}}}`, or list {0} under `exclude`"),
    "capability": ("give {0} the capabilities {1}", 'add `capabilities: {{{0}: "{1}"}}`; none drops them'),
    "setuid": ("give {0} the mode {1}", "give it `capabilities`, or state its mode under `modes`"),
    "config": ("write {0}", "add that file under `files` and `defaults`, or list it under `exclude`"),
}


def check_packages(node: Node) -> Iterator[Finding]:
    """Yield a finding for each omission that the image's build has listed."""
    for entry in node.files:
        if entry.path.startswith(f"{OMISSIONS_FOLDER}/"):
            for line in text_of(entry).splitlines():
                with suppress(msgspec.MsgspecError, RecursionError):  # a later release may know more kinds
                    yield _finding(msgspec.json.decode(line, type=Omission))


def _finding(omission: Omission) -> Finding:
    if omission.kind == "dependency":
        message = f"{omission.package} depends on {omission.subject}, which the image lacks"
        return PACKAGE_DEPENDENCY.broken("", message)
    deed, remedy = (text.format(omission.subject, omission.detail) for text in _WORDING[omission.kind])
    found = PACKAGE_SCRIPT.broken("", f"installing {omission.package} would {deed}, and the recipe does not")
    return replace(found, remedy=printable(remedy))
