"""Flatcar's release server: a QEMU image and its firmware, verified against Flatcar's key and cached."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sysextctl import limits, versions
from sysextctl.arch import Arch
from sysextctl.errors import DownloadError, InputError, VerificationError, did_you_mean
from sysextctl.files import atomic_file, locked, read_bytes, write_atomic
from sysextctl.progress import Progress
from sysextctl.vm.disks import Disk, Firmware
from sysextctl.web import Client

if TYPE_CHECKING:
    from pysequoia import Cert

CHANNELS = ("alpha", "beta", "stable", "lts")  # a version's middle number is its channel's place here
KEY_URL = "https://www.flatcar.org/security/image-signing-key/Flatcar_Image_Signing_Key.asc"
# The primary key alone is pinned, because the subkeys that sign are replaced every year or so.
KEY_FINGERPRINT = "F88CFEDEFF29A5B4D9523864E25D9AED0593B34A"

_PREFIX = "flatcar_production_qemu_uefi"
_VERSION = r"[0-9]{1,9}\.[0-3]\.[0-9]{1,9}"


def parse_release(text: str) -> tuple[str, str | None]:
    """The channel, and the version unless the channel's current one is meant."""
    name = text.strip().lower()
    if name in CHANNELS:
        return name, None
    version = name.removeprefix("v")
    if not re.fullmatch(_VERSION, version):
        remedy = (
            "write a whole version, like 4593.2.5" if version[:1].isdigit() else did_you_mean(name, CHANNELS)
        )
        raise InputError(f"'{text}' is neither a channel nor a version of Flatcar", remedy=remedy)
    return CHANNELS[int(version.split(".")[1])], version


@dataclass(frozen=True)
class Releases:
    """Gets releases. `keyring` is trusted in place of Flatcar's key, for a server of one's own builds."""

    client: Client
    cache: Path
    progress: Progress
    keyring: Path | None = None

    def disk(self, release: str, architecture: Arch) -> Disk:
        channel, version = parse_release(release)
        board = f"{architecture.goarch}-usr"
        url = f"https://{channel}.release.flatcar-linux.net/{board}"
        folder = self.cache / "flatcar" / channel / board
        version = version or self._current(url, folder)
        url, folder = f"{url}/{version}", folder / version
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder, timeout=3600):
            firmware = self._firmware(url, folder)
            image = self._file(url, folder / f"{_PREFIX}_image.img")
        return Disk(architecture, image, firmware, f"{channel} {version}")

    def _current(self, url: str, folder: Path) -> str:
        cached = [image.parent.name for image in folder.glob(f"*/{_PREFIX}_image.img")]
        if self.client.offline and cached:
            return max(cached, key=versions.sort_key)
        url += "/current/version.txt"
        text = self.client.get(url, limit=limits.MIB).body.decode(errors="replace")
        if not (found := re.search(rf"^FLATCAR_VERSION=\"?({_VERSION})\"?\s*$", text, re.MULTILINE)):
            raise DownloadError(
                "it names no FLATCAR_VERSION", place=url, remedy="name a version with --flatcar"
            )
        return found[1]

    def _firmware(self, url: str, folder: Path) -> Firmware:
        def pair(suffix: str) -> Firmware:
            return Firmware(
                *(self._file(url, folder / f"{_PREFIX}_efi_{p}.{suffix}") for p in ("code", "vars"))
            )

        if not (folder / f"{_PREFIX}_efi_code.fd").exists():
            try:
                return pair("qcow2")
            except DownloadError as error:
                if error.status != 404:
                    raise
        return pair("fd")  # LTS and older releases

    def _file(self, folder_url: str, path: Path) -> Path:
        """The cached file if its signature still holds, else a fresh download that it holds for."""
        url, signature_file = f"{folder_url}/{path.name}", path.with_name(f"{path.name}.sig")
        if path.exists() and signature_file.exists():
            try:
                _verify(path, signature_file.read_bytes(), self._keys(fresh=False), path)
                return path
            except VerificationError:
                if self.client.offline:
                    raise
        signature = self.client.get(f"{url}.sig", limit=limits.MIB).body
        keys = self._keys(fresh=True)
        with self.progress.task(f"downloading {path.name}") as advance, atomic_file(path) as file:
            file.writelines(self.client.stream(url, advance=advance))
            file.flush()
            _verify(Path(f"/dev/fd/{file.fileno()}"), signature, keys, url)
            write_atomic(signature_file, signature)
        return path

    def _keys(self, *, fresh: bool) -> "list[Cert]":
        if self.keyring:
            if keys := _certificates(read_bytes(self.keyring, limits.MIB)):
                return keys
            raise InputError("holds no OpenPGP key", place=self.keyring, remedy="export one: gpg --export")
        cached = self.cache / "flatcar" / "key.asc"
        fresh = fresh or not cached.exists()
        data = self.client.get(KEY_URL, limit=limits.MIB).body if fresh else cached.read_bytes()
        keys = [key for key in _certificates(data) if key.fingerprint.upper() == KEY_FINGERPRINT]
        if not keys:
            raise VerificationError(
                f"this is not Flatcar's image signing key, {KEY_FINGERPRINT}",
                place=KEY_URL if fresh else cached,
                remedy="to trust another key, name it with --flatcar-keyring",
            )
        if fresh:
            write_atomic(cached, data)
        return keys


def _certificates(data: bytes) -> "list[Cert]":
    from pysequoia import Cert

    with suppress(RuntimeError):
        return Cert.split_bytes(data)
    return []


def _verify(path: Path, signature: bytes, keys: "list[Cert]", place: object) -> None:
    import pysequoia

    with suppress(RuntimeError):
        detached = pysequoia.Sig.from_bytes(signature)
        if pysequoia.verify(file=str(path), store=lambda _: keys, signature=detached).valid_sigs:
            return
    raise VerificationError(
        f"no good signature by {' or '.join(key.fingerprint.upper() for key in keys)}",
        place=place,
        remedy="the file was changed, or another key signed it; check --mirror and --flatcar-keyring",
    )
