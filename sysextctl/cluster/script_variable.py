"""Keeps sysextctl-node in a variable of the class, since a patch's template has no room for it.

Cluster API copies a default into each Cluster and never renews it, but it does add the defaults of an
object's missing keys. So each text has a key made of its digest, and a changed text is a new key. A Cluster
keeps its old keys, which nothing reads.
"""

import json
import re
from collections.abc import Sequence
from functools import cache

from sysextctl.base.digest import hash_bytes
from sysextctl.cluster import actions
from sysextctl.cluster.azure import Json
from sysextctl.node.parts.updates import program_url
from sysextctl.node.scripts import embed

NAME = "sysextctlScripts"
_LONG_LINE = 100


@cache
def _texts() -> dict[str, str]:
    """Return the program, and the other scripts' longest lines, which make room for the program's units."""
    lines = [line for name in ("keys.sh", "fetch.sh") for line in embed(name).splitlines()]
    texts = [program_url(), *(line for line in lines if len(line) > _LONG_LINE)]
    return {f"h{hash_bytes(text.encode())[:12]}": text for text in texts}


def shortened(config: str) -> str:
    """Return a config with hidden actions that write the variable's texts, if it has the program."""
    if program_url() not in config:
        return config
    for key, text in _texts().items():
        # After a `$` or a `{`, the action's braces would be misread.
        config = re.sub(rf"(?<![${{]){re.escape(text)}", actions.hidden(f"{{{{ .{NAME}.{key} }}}}"), config)
    return config


def declarations(patches: Sequence[Json], earlier: str = "") -> list[Json]:
    """Return the variable, if the patches read it or the `earlier` text of the class has it.

    Cluster API stops reconciling a Cluster that holds a variable which its class no longer declares.
    """
    written = json.dumps(patches)
    # With the enum, whoever writes a Cluster cannot change what runs as root.
    used = {
        key: {"type": "string", "default": text, "enum": [text]}
        for key, text in _texts().items()
        if f".{NAME}.{key}" in written
    }
    if not used and f"name: {NAME}" not in earlier:
        return []
    schema: Json = {
        "type": "object",
        "description": "Parts of the nodes' scripts. Cluster API fills it in; do not set it.",
        "x-kubernetes-preserve-unknown-fields": True,
    }
    schema |= {"default": {}, "properties": used} if used else {}
    return [{"name": NAME, "required": False, "schema": {"openAPIV3Schema": schema}}]
