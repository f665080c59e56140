"""Keeps a store in a folder, for any static web server."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from sysextctl.base import limits
from sysextctl.base.errors import InputError, VerificationError
from sysextctl.base.files import atomic_file
from sysextctl.base.progress import Advance
from sysextctl.publish.stores.target import ABANDONED_SECONDS, StoreFolder, Target, Upload
from sysextctl.release.index import Index


class FolderTarget(Target):
    has_pages = True

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError("is not a folder", place=root, remedy="name the folder that holds the store")
        self._root = root
        self.address = str(root.resolve())

    def folder(self, extension: str) -> StoreFolder:
        """Return the subfolder with the extension's name."""
        return _Folder(self._root / extension)

    def flat_folder(self) -> StoreFolder:
        """Return the store's own folder."""
        return _Folder(self._root)

    def folder_names(self) -> list[str]:
        """Return the names of the subfolders."""
        return [path.name for path in self._root.glob("*/")]


class _Folder(StoreFolder):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.place = str(folder)

    def names(self) -> set[str]:
        try:
            return set(os.listdir(self._folder))
        except FileNotFoundError:
            return set()

    def stream(self, name: str) -> Iterator[bytes] | None:
        try:
            return _chunks((self._folder / name).open("rb"))
        except FileNotFoundError:
            return None

    def create(self, upload: Upload, advance: Advance | None = None) -> bool:
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            self._write(upload, advance, overwrite=False)
        except FileExistsError:
            return False
        return True

    def replace(self, uploads: Sequence[Upload], index: Index | None = None) -> None:
        for upload in uploads:
            self._write(upload, None, overwrite=True)

    def delete(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def tidy(self) -> None:
        for path in self._folder.glob(".*.part"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                    path.unlink()

    def _write(self, upload: Upload, advance: Advance | None, *, overwrite: bool) -> None:
        digest = hashlib.sha256()
        with atomic_file(self._folder / upload.name, overwrite=overwrite) as file:
            for chunk in _chunks(upload.open(advance)):
                digest.update(chunk)
                file.write(chunk)
            if digest.hexdigest() != upload.sha256:
                raise VerificationError(
                    "changed while it was being published", place=upload.name, remedy="publish again"
                )
        # Without this, a power cut could keep an index and lose the image that it lists.
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(limits.MIB):
            yield chunk
