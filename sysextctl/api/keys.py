"""Making keys, and signing an output folder."""

from dataclasses import dataclass
from pathlib import Path

from sysextctl.api.settings import Settings, StrPath
from sysextctl.api.verify import extension_folders
from sysextctl.builder.manifest import SIGNATURE_FILE
from sysextctl.builder.store import read_listing, verify_files
from sysextctl.errors import InputError
from sysextctl.files import locked, write_atomic
from sysextctl.signing.keys import GeneratedKeys, generate_keys, load_signer


@dataclass(frozen=True)
class Signed:
    name: str
    signature: Path
    fingerprint: str


def keygen(folder: StrPath, *, name: str = "sysextctl", passphrase: str | None = None) -> GeneratedKeys:
    """Write openpgp.key, openpgp.gpg, verity.key and verity.crt. It never overwrites a key."""
    return generate_keys(Path(folder), name, passphrase)


def sign(
    out: StrPath,
    settings: Settings | None = None,
    *,
    keys: StrPath | None = None,
    passphrase: str | None = None,
) -> list[Signed]:
    """Sign each extension's manifest, once every file in `out` has been found to match it."""
    settings = settings or Settings()
    signer = load_signer(Path(keys) if keys else None, passphrase)
    if not Path(out).is_dir():
        raise InputError("no such folder", place=out, remedy="name the output folder of `sysextctl build`")
    with locked(Path(out)):
        checked = []
        for name, folder in extension_folders(str(out), (), settings):
            listing = read_listing(folder, name, None)
            verify_files(folder, listing, settings.progress)
            checked.append((listing, Path(folder.address(SIGNATURE_FILE))))
        for listing, path in checked:
            if not (path.exists() and signer.has_signed(listing.manifest, path.read_bytes())):
                write_atomic(path, signer.sign(listing.manifest))
    return [Signed(listing.index.name, path, signer.keyring.fingerprints[0]) for listing, path in checked]
