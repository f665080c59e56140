"""Changes one extension in a store: it uploads, decides, shows, and reads again until nothing is left."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from sysextctl.base.errors import VerificationError, abridged
from sysextctl.base.files import human_size
from sysextctl.base.progress import Progress
from sysextctl.base.tasks import parallel
from sysextctl.publish import journal
from sysextctl.publish.drafts import prune_drafts, read_drafts, write_draft
from sysextctl.publish.gather import Built
from sysextctl.publish.stores.target import StoreFolder, Upload
from sysextctl.release.effects import missed_by_nodes, vouched_for
from sysextctl.release.gate import PublishError, require_same, require_unpruned, taken
from sysextctl.release.in_place import unlisted_file, unlisted_warning
from sysextctl.release.index import Attachment, Image, Index, Pruned
from sysextctl.signing.openpgp import Keyring, Signer

_ROUNDS = 50


@dataclass(frozen=True)
class Change:
    """Says what one run wants of an extension."""

    add: Sequence[Built] = ()
    withdraw: Collection[str] = ()
    recall: bool = False  # whether nodes must leave the images of `withdraw`
    prune: Callable[[Index], Sequence[Image]] | None = None  # asked anew after each rival's change
    url: str | None = None
    handovers: Sequence[str] = ()
    signed_only: bool = False  # whether nodes merge verity images only
    vouch: bool = True  # whether `add` updates the records of published images
    same_bytes: bool = (
        False  # whether a published image must have the very bytes of `add`, not only its files
    )

    def without_settings(self) -> "Change":
        """Return what must still hold once the change is decided.

        A later publisher's word on the URL, keys and recipes stands; ours must not undo it.
        """
        return Change(
            self.add, self.withdraw, self.recall, self.prune, vouch=False, same_bytes=self.same_bytes
        )


class Publisher:
    """Changes one extension. Making one reads the store, and writes nothing."""

    def __init__(
        self, folder: StoreFolder, name: str, keyring: Keyring, progress: Progress, *, salvage: bool = False
    ) -> None:
        self.folder = folder
        self.name = name
        self._keyring = keyring
        self._progress = progress
        self._stored: dict[str, Image] = {}  # in the store with their attachments, though maybe in no index
        self._present: set[str] = set()  # in the store with our bytes, but maybe without attachments
        try:
            self._read_again()
        except VerificationError as error:
            if not (salvage and (state := journal.salvage(folder, name, keyring))):
                raise
            self.state = state
            progress.warn(
                f"{error.place}: {error.cause}; going on from the last release that can be verified"
            )

    @property
    def index(self) -> Index:
        return self.state.index or Index(name=self.name)

    @property
    def published(self) -> dict[str, Image]:
        return {image.file: image for image in self.index.images}

    def served(self, add: Sequence[Built]) -> set[str]:
        """Return the images that nodes are shown already, except those to which `add` returns a lost file.

        What an interrupted run decided, but never showed to nodes, is not among them.
        """
        shown = {image.file for image in self.state.shown.images} if self.state.shown else set()
        lost = self._lost()
        return shown - {b.image.file for b in add if b.image.digests().items() & lost.items()}

    def plan(self, change: Change) -> Index:
        """Return the index that the change would give. Raises PublishError if it must be refused."""
        new = self._new(change)
        for built in new:
            place, largest = self.folder.place_of(built.image.file), self.folder.largest_file
            if largest and built.image.size > largest:
                cause = f"is larger than the {human_size(largest)} that this kind of store takes"
                raise PublishError(cause, place=place, remedy="split the extension, or use another store")
            if change.signed_only and not built.image.verity:
                cause = f"is {built.image.format}, and a node with `signedOnly` that takes it merges nothing"
                raise PublishError(cause, place=place, remedy="set `format: verity`, and build again")
            if built.image.file in self.state.names - self._stored.keys() - self._present:
                self._adopt(built.image, self.state.names)
        if change.same_bytes:
            self._require_same_bytes(change.add)
        return self._changed(change, [self._stored.get(built.image.file, built.image) for built in new])

    def review(self, change: Change) -> None:
        """Warn of what nodes would miss or reject after the change. Raises PublishError for a full store."""
        new = self._new(change)
        self.folder.require_room(
            [part.file for built in new for part in built.image.parts], withdrawal=not new
        )
        for warning in missed_by_nodes(self.index, (built.image for built in change.add)):
            self._progress.warn(warning)
        if damaged := self._damaged(change.add):
            self._progress.warn(
                f"{self.folder.place} has other bytes in {abridged(damaged)} than its signed index says, so "
                "nodes refuse them; delete those files there, and publish the original ones again"
            )
        if self.state.gone_back:
            self._progress.warn(
                f"{self.folder.place} has gone back: nodes see an older index than its journal holds, which "
                "is the one that counts"
            )
        if unlisted := self._unlisted(change.add):
            self._progress.warn(unlisted_warning(self.folder.place, unlisted))

    def apply(self, change: Change, signer: Signer) -> None:
        """Make the change, and merge with any other publisher's.

        Raises PublishError if it must be refused or the store keeps changing, and VerificationError if the
        store cannot be trusted.
        """
        self._restore(change.add)
        committed = False
        for _ in range(_ROUNDS):
            release = self.state.release
            settled = release and (committed or (release.is_by(signer) and self.index.serial))
            if not settled or self.plan(change) != self.index:
                self._upload(self._new(change), signer)
                if journal.commit(self.folder, self.state, self.plan(change), signer):
                    committed, change = True, change.without_settings()
                else:
                    self._progress.note(f"{self.name}: another publisher was first; merging with its release")
            elif self.state.stale:
                journal.show(self.folder, self.state)
            else:
                journal.prune(self.folder, self.state)
                prune_drafts(self.folder, self.state.names, self.index, self._keyring)
                self._delete_pruned()
                self.folder.tidy()
                return
            self._read_again()
        raise journal.busy(self.folder)

    def _read_again(self) -> None:
        self.state = journal.read_state(self.folder, self.name, self._keyring)

    def _delete_pruned(self) -> None:
        """Delete what is left of pruned images. It comes last, so that no manifest offers a missing file."""
        left = sorted(self.index.pruned_files() & self.state.names)
        parallel(self.folder.delete, left, self.folder.transfers_at_once)

    def _new(self, change: Change) -> list[Built]:
        require_unpruned(self.index, (built.image for built in change.add), self.folder.place_of)
        published = self.published
        for built in change.add:
            if built.image.file in published:
                require_same(published[built.image.file], built.image, self.folder.place_of(built.image.file))
        return [built for built in change.add if built.image.file not in published]

    def _require_same_bytes(self, add: Sequence[Built]) -> None:
        there = self._stored | self.published
        for image in (built.image for built in add):
            if there.get(image.file, image).sha256 != image.sha256:
                cause = "is already in this store with the same files, but in other bytes"
                raise taken(image, cause, self.folder.place_of(image.file), "; or name other images")

    def _damaged(self, add: Sequence[Built]) -> list[str]:
        """Return those published files of the given images that do not have their signed digest."""
        published = self.published
        parts = [part for b in add if b.image.file in published for part in published[b.image.file].parts]
        parts = [part for part in parts if part.file in self.state.names]
        found = parallel(lambda part: self.folder.sha256(part.file), parts, self.folder.transfers_at_once)
        return [part.file for part, sha256 in zip(parts, found, strict=True) if sha256 != part.sha256]

    def _unlisted(self, add: Sequence[Built]) -> list[str]:
        """Return the images in the folder that no index, no draft and nothing in this run accounts for."""
        images = {name for name in self.state.names if name.endswith(".raw")}
        unlisted = (
            images - self.published.keys() - self.index.pruned_files() - {built.image.file for built in add}
        )
        if unlisted:
            for _, drafted in read_drafts(self.folder, self.state.names, self._keyring):
                unlisted -= {image.file for image in drafted}
        if unlisted:
            with suppress(VerificationError):  # a rival that has just finished has removed its draft
                index = journal.read_state(self.folder, self.name, self._keyring).index
                unlisted -= {image.file for image in index.images} if index else set()
        return sorted(unlisted)

    def _changed(self, change: Change, new: Sequence[Image]) -> Index:
        withdrawn = [
            replace(image, withdrawn=True, recalled=image.recalled or change.recall)
            for image in self.index.images
            if image.file in change.withdraw
        ]
        index = replace(self.index, url=change.url or self.index.url).with_handovers(change.handovers)
        published, given = self.published, [built.image for built in change.add if change.vouch]
        again = [vouched_for(published[image.file], image) for image in given if image.file in published]
        gone = [
            replace(record, withdrawn=True, recalled=change.recall)
            for record in self.index.pruned
            if record.file in change.withdraw
        ]
        gone += map(Pruned.of, change.prune(index) if change.prune else ())
        return index.with_images([*new, *again, *withdrawn]).with_pruned(gone)

    def _upload(self, new: Sequence[Built], signer: Signer) -> None:
        """Upload attachments, a draft, and then images, so that a stored image has all that it needs."""
        new = [built for built in new if built.image.file not in self._stored]
        workers = self.folder.transfers_at_once
        images = parallel(self._upload_attachments, new, workers)
        if images and self.folder.names_at_upload:
            write_draft(self.folder, Index(name=self.name).with_images(images), signer)
        uploads = [built.upload(built.image) for built in new]
        created = parallel(
            lambda upload: upload.name in self._present or self._create(upload), uploads, workers
        )
        for image, ours in zip(images, created, strict=True):
            if not ours:
                self._adopt(image, self.folder.names())
            self._stored.setdefault(image.file, image)

    def _upload_attachments(self, built: Built) -> Image:
        def stored(attachment: Attachment) -> Attachment:
            # Only the index names an attachment, so one can step aside for a killed run's.
            for name in (attachment.file, f"{attachment.sha256[:12]}-{attachment.file}"):
                upload = Upload(name, attachment.size, attachment.sha256, built.folder / attachment.file)
                created = name not in self.state.names and self.folder.create(upload)
                if created or self.folder.sha256(name) == attachment.sha256:
                    return replace(attachment, file=name)
            raise taken(
                built.image, "is already in the store with other contents", self.folder.place_of(name)
            )

        return replace(built.image, attachments=tuple(map(stored, built.image.attachments)))

    def _create(self, upload: Upload) -> bool:
        with self._progress.task(f"uploading {upload.name} ({human_size(upload.size)})") as advance:
            return self.folder.create(upload, advance)

    def _adopt(self, ours: Image, names: set[str]) -> None:
        """Accept an unlisted file that has our image's name and contents, or raise PublishError.

        The file may be another publisher's, a killed run's or a stranger's.
        """
        place, sha256 = self.folder.place_of(ours.file), self.folder.sha256(ours.file)
        for _, images in read_drafts(self.folder, names, self._keyring):
            for image in images:
                if (image.file, image.sha256) == (ours.file, sha256):
                    require_same(image, ours, place)
                    self._stored[image.file] = image
                    return
        if sha256 == ours.sha256:
            self._present.add(ours.file)
            return
        # A rival that has finished has removed its draft.
        index = journal.read_state(self.folder, self.name, self._keyring).index
        listed = next((i for i in (index.images if index else ()) if i.file == ours.file), None)
        if listed is None:
            raise unlisted_file(ours, place)
        require_same(listed, ours, place)
        self._stored[ours.file] = listed

    def _lost(self) -> dict[str, str]:
        """Return the digest of each published file that has gone from the store."""
        return {
            name: digest
            for image in self.index.images
            for name, digest in image.digests().items()
            if name not in self.state.names
        }

    def _restore(self, add: Sequence[Built]) -> None:
        """Put back published files that have gone from the store, if we have the very same."""
        lost = self._lost()
        for upload in (built.upload(part) for built in add for part in built.image.parts):
            if lost.get(upload.name) == upload.sha256:
                self._create(upload)
                del lost[upload.name]
        # The names were listed before the index was read, and a rival may have published in between.
        if lost and not self.state.unfinished and (gone := sorted(lost.keys() - self.folder.names())):
            self._progress.warn(f"{self.folder.place} lacks {abridged(gone)}, which its index lists")
