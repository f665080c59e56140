"""Write a release as its upstream publishes it: the same paths, archive members and forms of checksum file.

The same binaries give the same bytes. The one exception is the signature around runc's checksums.
"""

import gzip
import hashlib
import os
import shutil
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

Programs = Mapping[str, Mapping[str, Path]]
"""For each architecture, by Go's name for it: each program's file, by upstream's name for it."""


@dataclass(frozen=True)
class Upstream:
    releases: str
    """The address of the folder of releases, without `https://`."""
    write: Callable[[Path, str, Programs], None]
    """Fills the folder of one version."""

    def folder(self, version: str) -> str:
        return f"{self.releases}/v{version}"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _named_sums(*paths: Path) -> str:
    return "".join(f"{_sha256(path)}  {path.name}\n" for path in paths)


def _place(program: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(program, target)
    except OSError:
        shutil.copyfile(program, target)
    return target


def _tarball(target: Path, folder: str, programs: Mapping[str, Path]) -> Path:
    with (
        gzip.GzipFile(target, "wb", compresslevel=6, mtime=0) as compressed,
        tarfile.TarFile(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        top = tarfile.TarInfo(folder)
        top.type, top.mode = tarfile.DIRTYPE, 0o755
        archive.addfile(top)
        for name, program in sorted(programs.items()):
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size, member.mode = program.stat().st_size, 0o755
            with program.open("rb") as file:
                archive.addfile(member, file)
    return target


def _kubernetes(folder: Path, _version: str, programs: Programs) -> None:
    for arch, files in programs.items():
        for name, program in files.items():
            binary = _place(program, folder / "bin/linux" / arch / name)
            Path(f"{binary}.sha256").write_text(_sha256(binary))


def _cni_plugins(folder: Path, version: str, programs: Programs) -> None:
    for arch, files in programs.items():
        archive = _tarball(folder / f"cni-plugins-linux-{arch}-v{version}.tgz", ".", files)
        Path(f"{archive}.sha256").write_text(_named_sums(archive))


def _containerd(folder: Path, version: str, programs: Programs) -> None:
    for arch, files in programs.items():
        archive = _tarball(folder / f"containerd-{version}-linux-{arch}.tar.gz", "bin", files)
        Path(f"{archive}.sha256sum").write_text(_named_sums(archive))


def _runc(folder: Path, _version: str, programs: Programs) -> None:
    import pysequoia

    sums = _named_sums(*(_place(files["runc"], folder / f"runc.{arch}") for arch, files in programs.items()))
    throwaway = pysequoia.Tsk.generate("Loopback mirror")
    signed = pysequoia.sign(throwaway.signer(), sums.rstrip().encode(), mode=pysequoia.SignatureMode.CLEAR)
    (folder / "runc.sha256sum").write_bytes(signed)


def _node_exporter(folder: Path, version: str, programs: Programs) -> None:
    tops = {f"node_exporter-{version}.linux-{arch}": files for arch, files in programs.items()}
    archives = [_tarball(folder / f"{top}.tar.gz", top, files) for top, files in tops.items()]
    (folder / "sha256sums.txt").write_text(_named_sums(*archives))


KUBERNETES = Upstream("dl.k8s.io/release", _kubernetes)
CNI_PLUGINS = Upstream("github.com/containernetworking/plugins/releases/download", _cni_plugins)
CONTAINERD = Upstream("github.com/containerd/containerd/releases/download", _containerd)
RUNC = Upstream("github.com/opencontainers/runc/releases/download", _runc)
NODE_EXPORTER = Upstream("github.com/prometheus/node_exporter/releases/download", _node_exporter)
