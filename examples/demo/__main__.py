"""Build, sign and verify the three bundled recipes, with the commands that a user would type."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from examples.demo import mirror
from examples.demo.server import serve
from scripts.packages import ROOT, SetupError, say

WORK = Path("build/demo")
KEYS = WORK / "keys"
OUT = Path("dist")
URL = "https://sysext.example.org/extensions"


def sysextctl(*arguments: str | Path) -> None:
    words = [str(argument) for argument in arguments]
    say(f"\n$ sysextctl {shlex.join(words)}")
    if status := subprocess.run([sys.executable, "-m", "sysextctl", *words], check=False).returncode:
        sys.exit(status)


def table_rows(extensions: tuple[mirror.Extension, ...]) -> Iterator[tuple[str, ...]]:
    yield "IMAGE", "SIZE", "SHA-256", "CONTENT"
    for extension in extensions:
        for image in json.loads((OUT / extension.name / "index.json").read_text())["images"]:
            if image["version"] == extension.version:
                content = ", ".join(f"{part['name']} {part['version']}" for part in image["components"])
                path = OUT / extension.name / image["file"]
                yield str(path), f"{image['size'] / 1e6:5.1f} MB", image["sha256"][:12], content


def print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def main() -> None:
    os.chdir(ROOT)
    prepared = mirror.prepare()

    WORK.mkdir(parents=True, exist_ok=True)
    project = WORK / "sysext.yaml"
    project.write_text(mirror.project_file(prepared.extensions, url=URL, keyring="keys/openpgp.gpg"))
    # A distribution may rebuild a package under the same upstream version, which an old lock would refuse.
    (WORK / "sysext.lock").unlink(missing_ok=True)

    if not (KEYS / "openpgp.key").exists():
        sysextctl("keygen", KEYS)
    with serve(prepared.root) as server:
        os.environ |= server.environment
        sysextctl("build", "-f", project, "--out", OUT, "--keys", KEYS, *server.mirror_options)
    sysextctl("verify", OUT, "--keyring", KEYS / "openpgp.gpg")

    print()
    print_table(list(table_rows(prepared.extensions)))
    print(f"\nSigned with the throwaway keys in {KEYS}/, and verified. The project file is {project}.")
    for reason in prepared.missing:
        print(f"Not built: {reason}.")


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        sys.exit(f"error: {error}")
