"""Debian's real signed indexes and packages on loopback. apt fetches them, with this machine's settings.

    with DebianMirror() as mirror:
        monkeypatch.setenv("SYSEXTCTL_DEBIAN_MIRROR", mirror.url)

`python -m tests.support.debian_mirror COMMAND...` runs a command with `mirror.environment`.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import unquote

from scripts.packages import DEBIAN_KEYRING, UPDATE_HOOKS, SetupError, cache_dir, debian_archive, locked, run
from tests.support.server import Handler, Server

CODENAMES = ("trixie", "bookworm")
FRESH_SECONDS = 12 * 3600
ROOT = cache_dir() / "debian-mirror"  # now, before a test moves the cache


class _Fetching(Handler):
    def do_GET(self):  # noqa: N802
        path = unquote(self.path)
        if re.fullmatch(r"/debian(-security)?/pool/[\w/.+~-]+\.deb", path):
            self.server.download(path)
        super().do_GET()


class DebianMirror(Server):
    """Serves debian/ and debian-security/ for both architectures. A package is fetched on demand."""

    def __init__(self, codenames=CODENAMES):
        self._root = ROOT
        self._archive = debian_archive()
        if self._archive is None:
            raise SetupError("apt has no Debian source")
        super().__init__(self._root / "www", _Fetching)
        for codename in codenames:  # now, as it can take longer than a client waits
            self.update(codename)

    @property
    def environment(self):
        """Variables that send sysextctl here. As its proxy, this server refuses every other host."""
        return {"SYSEXTCTL_DEBIAN_MIRROR": self.url, "https_proxy": self.url, "no_proxy": "127.0.0.1"}

    def update(self, codename):
        state = self._root / codename
        stamp = state / "updated"
        with locked(state):
            if stamp.exists() and time.time() - stamp.stat().st_mtime < FRESH_SECONDS:
                return
            (state / "lists/partial").mkdir(parents=True, exist_ok=True)
            main = self._archive.rstrip("/")
            suites = (
                f"{main} {codename}",
                f"{main} {codename}-updates",
                f"{main}-security {codename}-security",
            )
            lines = (f"deb [signed-by={DEBIAN_KEYRING}] {suite} main\n" for suite in suites)
            (state / "sources.list").write_text("".join(lines))
            (state / "apt.conf").write_text(
                "".join(f"#clear APT::Update::{hook};\n" for hook in UPDATE_HOOKS)
            )
            run("apt-get", *_options(state), "update", "--error-on=any")
            for file in (state / "lists").glob("*_dists_*"):
                archive, name = re.search(r"_(debian|debian-security)_(dists_.*)", file.name).groups()
                data, target = file.read_bytes(), self.folder / archive / name.replace("_", "/")
                _write(target, data)
                if file.suffix == ".xz":
                    _write(target.parent / "by-hash/SHA256" / hashlib.sha256(data).hexdigest(), data)
            stamp.touch()

    def download(self, path):
        """`apt-get download` would unpack the indexes again for each package, which takes seconds."""
        target = self.folder / path[1:]
        if not target.exists():
            url = self._archive.rstrip("/") + path.removeprefix("/debian")
            with tempfile.TemporaryDirectory() as scratch:
                run("/usr/lib/apt/apt-helper", "download-file", url, Path(scratch, "package.deb"))
                _write(target, Path(scratch, "package.deb").read_bytes())


def _options(state):
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": os.devnull,
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": state,
        "pkgCacheFile::Generate": "false",
        "APT::Architecture": "amd64",
        "APT::Architectures": "amd64,arm64",
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
        "Acquire::PDiffs": "false",
        # The signed digests are those of the packed indexes.
        "Acquire::GzipIndexes": "true",
        "Acquire::IndexTargets::deb::Packages::KeepCompressedAs": "xz",
        "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
    }
    return ["-c", str(state / "apt.conf"), *(f"-o{key}={value}" for key, value in settings.items())]


def _write(target, data):
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as file:
        file.write(data)
    Path(file.name).replace(target)


if __name__ == "__main__":
    with DebianMirror() as mirror:
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | mirror.environment).returncode)
