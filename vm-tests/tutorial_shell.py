"""`make tutorial` runs this: a shell in which docs/tutorial.md needs nothing but loopback.

Its one argument is the PATH for that shell. It is the reader's own, so that it finds the sysextctl that the
reader installed, and not the one in the clone's virtualenv.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from standin import STABLE
from standin.release import release

from examples.demo import mirror
from examples.demo.server import serve
from scripts.packages import SetupError, say


@contextmanager
def surroundings(path: str) -> Iterator[tuple[dict[str, str], str]]:
    """Serve node_exporter and the stand-in; yield the shell's environment and node_exporter's version."""
    prepared = mirror.prepare([mirror.node_exporter])
    guest = release(STABLE, "amd64")
    # The cache is a throwaway, so that the stand-in never lies among the reader's releases of Flatcar.
    with (
        serve(prepared.root) as upstream,
        serve(guest) as releases,
        tempfile.TemporaryDirectory(prefix="sysextctl-tutorial-") as cache,
    ):
        mirrors = [option.removeprefix("--mirror=") for option in upstream.mirror_options]
        mirrors.append(f"https://stable.release.flatcar-linux.net={releases.url}")
        settings = {
            "PATH": path,
            "PS1": r"(tutorial) \w\$ ",
            "SYSEXTCTL_CACHE": cache,
            "SYSEXTCTL_MIRROR": " ".join(mirrors),
            "STANDIN_KEY": str(guest / "key.gpg"),
        }
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        yield inherited | upstream.environment | settings, prepared.extensions[0].version


def main(path: str) -> None:
    os.environ["PATH"] += ":/usr/sbin:/sbin"  # for the programs that build the stand-in
    with surroundings(path) as (environment, version):
        say(f"Serving node_exporter {version} and the stand-in guest until you `exit`.")
        subprocess.run(["bash", "--norc"], env=environment, check=False)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except SetupError as error:
        sys.exit(f"error: {error}")
