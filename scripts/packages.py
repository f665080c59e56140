"""Unpack Debian and conda-forge packages into a cache that all checkouts share. Needs no root.

apt and conda find their registries in their own settings, and verify what they download.
"""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
UPDATE_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
DEADLINE_SECONDS = 1200


class SetupError(Exception):
    """A package or program cannot be had; the message says why."""


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sysextctl-dev"


def say(message: str) -> None:
    sys.stderr.write(f"{message}\n")  # One write, so that lines of several threads do not mix.


def run(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run a program and return its output."""
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"cannot run {command[0]}: {error}") from error
    if done.returncode:
        raise SetupError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()[-2000:]}")
    return done.stdout


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes out of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`, which `make` creates the first time.

    A marker says that it is whole; a rename would not do, as conda writes a folder's path into its files.
    """
    folder = cache_dir() / name
    marker = folder.with_name(f"{folder.name}.done")
    with locked(folder):
        if not (marker.exists() and folder.is_dir()):
            marker.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            marker.touch()
    return folder


def conda_program() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def conda_package(spec: str) -> Path:
    """Return a prefix that holds `spec` (NAME or NAME=VERSION) from conda-forge."""

    def install(prefix: Path) -> None:
        conda = conda_program()
        if conda is None:
            raise SetupError(f"{spec} comes from conda-forge: install micromamba, mamba or conda")
        say(f"Getting {spec} from conda-forge")
        downloads = cache_dir() / "conda-downloads"
        only_conda_forge = ("--override-channels", "--channel", "conda-forge")
        with locked(downloads):
            run(
                *(conda, "create", "--yes", "--quiet", "--prefix", prefix, *only_conda_forge, spec),
                env={"CONDA_PKGS_DIRS": str(downloads)},
            )

    return cached(f"conda/{spec.replace('=', '-')}", install)


def host_architecture() -> str:
    """Debian's name for this machine's architecture."""
    return run("dpkg", "--print-architecture").strip()


def host_suite() -> str:
    return platform.freedesktop_os_release().get("VERSION_CODENAME", "sid")


def debian_archive() -> str | None:
    """The address of Debian's main archive in apt's settings, if it is there."""
    if not (shutil.which("apt-get") and DEBIAN_KEYRING.exists()):
        return None
    targets = ("apt-get", "indextargets", "--format", "$(REPO_URI)", "Component: main")
    found = run(*targets, "Origin: Debian", "Label: Debian").split()
    if not found and platform.freedesktop_os_release().get("ID") == "debian":
        # Before the first `apt-get update`, apt knows no origins.
        found = run(*targets, "--no-release-info", f"Release: {host_suite()}").split()
    return found[0] if found else None


@dataclass(frozen=True)
class DebianPackage:
    root: Path
    """The package's files."""
    version: str
    """Debian's version, such as 1.7.24~ds1-6."""


def debian_package(name: str, suite: str | None = None, architecture: str | None = None) -> DebianPackage:
    """Unpack a package of a Debian suite; by default, of this machine's suite and architecture."""
    release, arch = suite or host_suite(), architecture or host_architecture()

    def unpack(folder: Path) -> None:
        say(f"Getting {name} ({release}, {arch}) with apt")
        with tempfile.TemporaryDirectory() as scratch:
            _download(name, release, arch, Path(scratch))
            (archive,) = Path(scratch).glob("*.deb")
            folder.mkdir()
            run("dpkg-deb", "--extract", archive, folder / "root")
            (folder / "version").write_text(run("dpkg-deb", "--field", archive, "Version"))

    folder = cached(f"debian/{name}-{release}-{arch}", unpack)
    return DebianPackage(folder / "root", (folder / "version").read_text().strip())


def debian_file(name: str, suite: str, architecture: str) -> Path:
    """A package as it is downloaded: its .deb file."""

    def download(folder: Path) -> None:
        say(f"Getting {name} ({suite}, {architecture}) with apt")
        folder.mkdir()
        _download(name, suite, architecture, folder)

    (archive,) = cached(f"debs/{name}-{suite}-{architecture}", download).glob("*.deb")
    return archive


def _download(name: str, suite: str, architecture: str, into: Path) -> None:
    """Download with package lists of our own, which leaves the machine's apt as it is."""
    state = cache_dir() / "apt" / f"{suite}-{architecture}"
    settings = {
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": state,
        "Dir::Cache::pkgcache": "pkgcache.bin",
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
    }
    archive = debian_archive()
    if archive is None and suite != host_suite():
        raise SetupError(f"{name} comes from Debian {suite}, and apt has no Debian source")
    with locked(state):
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        if archive:
            (state / "sources.list").write_text(f"deb [signed-by={DEBIAN_KEYRING}] {archive} {suite} main\n")
            settings |= {"Dir::Etc::SourceList": state / "sources.list", "Dir::Etc::SourceParts": os.devnull}
        (state / "no-hooks.conf").write_text(
            "".join(f"#clear APT::Update::{hook};\n" for hook in UPDATE_HOOKS)
        )
        apt = (
            "apt-get",
            "-qq",
            "-c",
            str(state / "no-hooks.conf"),
            *(f"-o{key}={value}" for key, value in settings.items()),
        )
        try:
            run(*apt, "download", name, cwd=into)
        except SetupError:  # There are no lists yet, or they name a version that is gone.
            run(*apt, "update")
            run(*apt, "download", name, cwd=into)
