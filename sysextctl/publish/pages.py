"""Keeps a store's pages for people up to date with what nodes see.

No node reads a page, and no signature covers one. Each follows from signed indexes, so any run can finish it.
"""

from collections.abc import Collection

from sysextctl.base.errors import DownloadError, VerificationError
from sysextctl.base.progress import Progress
from sysextctl.publish import journal
from sysextctl.publish.flat import extensions_in
from sysextctl.publish.page_html import MARK, extension_page, top_page
from sysextctl.publish.stores.target import StoreFolder, Target, Upload
from sysextctl.release.manifest import SIGNATURE_FILE
from sysextctl.release.store import PAGE_FILE
from sysextctl.signing.openpgp import Keyring

_ROUNDS = 5


def write_pages(target: Target, changed: Collection[str], keyring: Keyring, progress: Progress) -> None:
    """Write the top page, those of the `changed` extensions, and any that is missing.

    The release is complete without them, so a DownloadError, VerificationError or OSError is only a warning.
    """
    try:
        written = None
        # A rival's newer page may have been overwritten, so look again until nothing has changed.
        for _ in range(_ROUNDS):
            folders = {name: target.folder(name) for name in extensions_in(target) or ()}
            signatures = {name: folder.sha256(SIGNATURE_FILE) for name, folder in folders.items()}
            if signatures == written or not folders:
                return
            releases = {name: journal.shown_release(folders[name], name, keyring) for name in folders}
            for name, release in releases.items():
                if release and (name in changed or folders[name].sha256(PAGE_FILE) is None):
                    _write(folders[name], extension_page(release.index, release.signer), progress)
            _write(target.flat_folder(), top_page(releases), progress)
            written = signatures
    except (DownloadError, VerificationError, OSError) as error:
        progress.warn(f"the store's {PAGE_FILE} pages are not up to date, which no node notices: {error}")


def _write(folder: StoreFolder, page: str, progress: Progress) -> None:
    present, data = folder.read(PAGE_FILE), page.encode()
    if present is not None and MARK.encode() not in present:
        progress.note(f"{folder.place_of(PAGE_FILE)} is left alone, since sysextctl did not write it")
    elif present != data:
        folder.replace([Upload.of(PAGE_FILE, data)])
