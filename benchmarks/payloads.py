"""Projects that grow in one direction at a time: bytes, files or versions."""

import hashlib
import io
import random
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from examples.demo import layout, mirror
from scripts.packages import cached, say

PROGRAMS = ("kubelet", "kubeadm", "kubectl")
CNI_ARCHIVE = f"cni-plugins-linux-amd64-v{mirror.CNI_VERSION}.tgz"
HOST = "dl.k8s.io"  # Any host would do that the mirror options send to loopback.
ELF_PADDING = 15


def _project(folder: Path, sources: dict[str, object], versions: str | list[str] = "1.0.0") -> Path:
    recipe = folder / "recipes/payload/recipe.yaml"
    recipe.parent.mkdir(parents=True, exist_ok=True)
    about = {"name": "payload", "description": "A payload to measure with", "license": "Apache-2.0"}
    recipe.write_text(yaml.safe_dump({**about, "sources": sources}))
    project = folder / "sysext.yaml"
    settings = {
        "url": "https://sysext.example.org",
        "architectures": ["x86-64"],
        "extensions": {"payload": versions},
    }
    project.write_text(yaml.safe_dump(settings))
    return project


def _marked(program: Path, number: int, folder: Path) -> Path:
    """A copy that still runs, but that neither the cache nor mksquashfs can share with the others."""
    content = bytearray(program.read_bytes())
    content[ELF_PADDING] = number
    (folder / program.name).write_bytes(content + bytes(number))
    return folder / program.name


def _kubernetes_copy(root: Path, number: int) -> str:
    def write(folder: Path) -> None:
        say(f"Laying out copy {number} of the Kubernetes files")
        folder.mkdir()
        binaries = root / layout.KUBERNETES.folder(mirror.KUBERNETES_VERSION) / "bin/linux/amd64"
        with TemporaryDirectory(dir=folder) as scratch:
            programs = {name: _marked(binaries / name, number, Path(scratch)) for name in PROGRAMS}
            plugins = {
                name: _marked(path, number, Path(scratch)) for name, path in mirror.cni_plugins().items()
            }
            layout.KUBERNETES.write(folder, mirror.KUBERNETES_VERSION, {"amd64": programs})
            layout.CNI_PLUGINS.write(folder, mirror.CNI_VERSION, {"amd64": plugins})

    path = f"{HOST}/benchmark/copy-{number}"
    cached(f"{mirror.FOLDER}/{path}", write)
    return f"https://{path}"


def _source(url: str, install: dict[str, str]) -> dict[str, object]:
    return {"url": url, "checksums": f"{url}.sha256", "install": [install]}


def many_bytes(folder: Path, root: Path, copies: int) -> Path:
    """One image with that many distinct copies of the real Kubernetes files."""
    sources: dict[str, object] = {}
    for number in range(1, copies + 1):
        url, target = _kubernetes_copy(root, number), f"/usr/lib/payload/{number}"
        for name in PROGRAMS:
            install = {"to": f"{target}/{name}", "mode": "0755"}
            sources[f"{name}-{number}"] = _source(f"{url}/bin/linux/amd64/{name}", install)
        sources[f"cni-{number}"] = _source(f"{url}/{CNI_ARCHIVE}", {"from": "*", "to": f"{target}/cni/"})
    return _project(folder, sources)


def _small_files(count: int, per_folder: int) -> dict[str, object]:
    def write(folder: Path) -> None:
        folder.mkdir()
        archive, generator = folder / "files.tar.gz", random.Random(count)
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            for number in range(count):
                content = generator.randbytes(512).hex().encode()
                member = tarfile.TarInfo(f"files/{number // per_folder}/{number}.txt")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        Path(f"{archive}.sha256").write_text(hashlib.sha256(archive.read_bytes()).hexdigest())

    path = f"{HOST}/benchmark/files-{count}-{per_folder}"
    cached(f"{mirror.FOLDER}/{path}", write)
    return {
        "files": _source(f"https://{path}/files.tar.gz", {"from": "files/*", "to": "/usr/share/payload/"})
    }


def many_files(folder: Path, count: int, per_folder: int) -> Path:
    """One image with that many files of 1 KiB."""
    return _project(folder, _small_files(count, per_folder))


def many_versions(folder: Path, numbers: range) -> Path:
    """A tiny image for each of the numbers."""
    return _project(folder, _small_files(1, 1), [f"1.0.{number}" for number in numbers])
