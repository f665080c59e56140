"""Holds the scripts that run as root on nodes, and prepares them for a node's config.

A script that is embedded as text may not hold `${`, `$$` or `{{`, so that a config can pass through a
template engine unescaped. Any change to a script, other than to its comments, changes users' templates and so
replaces their machines.
"""

import gzip
import io
import re
import shlex
from importlib.resources import files

_CLOSES = re.compile(r"\}|(done|fi|else|elif|esac)\b")
_GOES_ON = re.compile(r"(\b(do|then|else|in)|[{|&;])$")


def embed(name: str, *arguments: str, takes_more: bool = False) -> str:
    """Return a script in its compact form, after a line that sets its arguments.

    With `takes_more`, the arguments that the script is run with follow these.
    """
    script = compact(_source(name))
    if not arguments:
        return script
    more = ' "$@"' if takes_more else ""
    return f"set -- {shlex.join(arguments)}{more}\n{script}"


def gzipped(name: str) -> bytes:
    """Return a script with its `#!` line, but without comments and blank lines, as a gzip file."""
    first, *rest = _source(name).splitlines(keepends=True)
    kept = [line for line in rest if line.strip() and not line.lstrip().startswith("#")]
    packed = io.BytesIO()
    # The header that gzip.compress writes differs between versions of Python.
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as file:
        file.write("".join([first, *kept]).encode())
    return packed.getvalue()


def _source(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="ascii")


def compact(script: str) -> str:
    """Return a script without blank lines and lines that start with `#`, and with each block on one line.

    A ClusterClass patch holds only 10,240 characters, and there each line costs its YAML indentation too.
    The rule knows little shell syntax, so a script must not have a here-document, a string of several lines,
    or a comment after a command in a block. A test holds each script against bash's own reading of it.
    """
    commands: list[str] = []
    for line in script.splitlines():
        if not (text := line.strip()) or text.startswith("#"):
            continue
        if text == line and not _CLOSES.match(text):
            commands.append(text)
        elif commands[-1].endswith("\\"):
            commands[-1] = commands[-1].removesuffix("\\") + text
        else:
            commands[-1] += f" {text}" if _GOES_ON.search(commands[-1]) else f"; {text}"
    return "".join(f"{command}\n" for command in commands)
