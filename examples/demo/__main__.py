"""Build, sign and verify the three bundled recipes, with the commands that a user would type."""

import os
import shlex
import subprocess
import sys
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

    print(f"\nThe images in {OUT}/ are signed with the throwaway keys in {KEYS}/, and verified.")
    print(f"Their project file is {project}.")
    for reason in prepared.missing:
        print(f"Not built: {reason}.")


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        sys.exit(f"error: {error}")
