"""`python -m scripts.tools TARGET...` gets what tools.txt lists for those make targets."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from scripts.packages import ROOT, SetupError, conda_package, debian_package, locked, run, say

TABLE = ROOT / "scripts/tools.txt"
BIN = ROOT / "build/tools/bin"


@dataclass(frozen=True)
class Tool:
    targets: frozenset[str]
    source: str
    package: str
    programs: tuple[str, ...]


def read_table() -> Iterator[Tool]:
    targets: frozenset[str] = frozenset()
    for number, line in enumerate(TABLE.read_text().splitlines(), 1):
        text = line.partition("#")[0].strip()
        match text.split():
            case []:
                pass
            case _ if text.startswith("["):
                targets = frozenset(text.strip("[]").split())
            case ["apt" | "unpack" | "conda" as source, package, *programs]:
                yield Tool(targets, source, package, tuple(programs))
            case _:
                raise SetupError(f"{TABLE}:{number}: expected apt, unpack or conda, and then a package")


def files_of(tool: Tool) -> Iterable[Path]:
    if tool.source == "conda":
        prefix = conda_package(tool.package)
        return [*prefix.glob("bin/*"), *prefix.glob("plugins/**/*")]  # the latter has Terraform's providers
    if tool.source == "unpack":
        return debian_package(tool.package).root.rglob("*")
    return map(Path, run("dpkg-query", "--listfiles", tool.package).splitlines())


def link_programs(tool: Tool) -> None:
    found = {
        path.name: path
        for path in files_of(tool)
        # A package may have an init script of its program's name.
        if path.name in tool.programs
        and (tool.source == "conda" or path.parent.name in ("bin", "sbin"))
        and os.access(path, os.X_OK)
    }
    for name in tool.programs:
        if name not in found:
            raise SetupError(f"{tool.package} has no program named {name}")
        link = BIN / name
        if link.resolve() != found[name].resolve():
            link.unlink(missing_ok=True)
            link.symlink_to(found[name])


def main(targets: list[str]) -> int:
    tools = [tool for tool in read_table() if tool.targets.intersection(targets)]
    system_packages = [tool.package for tool in tools if tool.source == "apt"]
    if subprocess.run([ROOT / "scripts/apt-install", *system_packages], check=False).returncode:
        return 1
    BIN.mkdir(parents=True, exist_ok=True)
    with locked(BIN):
        for tool in tools:
            try:
                if tool.programs:
                    link_programs(tool)
            except SetupError as error:
                # Whatever needs the program skips with its name, or fails under CI=true.
                say(f"warning: going on without {', '.join(tool.programs)}: {error}")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except SetupError as error:
        sys.exit(f"error: {error}")
