"""Opens the extensions of a store, and changes them only once every change has been found acceptable."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sysextctl.base.errors import InputError, abridged
from sysextctl.base.progress import Progress
from sysextctl.publish import flat as flat_urls
from sysextctl.publish.gather import Built
from sysextctl.publish.journal import with_successors
from sysextctl.publish.pages import write_pages
from sysextctl.publish.publisher import Change, Publisher
from sysextctl.publish.retirement import left_behind
from sysextctl.publish.stores.target import Target
from sysextctl.release.gate import Gate, PublishError
from sysextctl.release.index import Index
from sysextctl.signing.handover import HANDOVERS_FILE, keys_named
from sysextctl.signing.openpgp import Signer


@dataclass(frozen=True)
class Store:
    """Holds a store and the keys with which one run reads and changes it."""

    target: Target
    signer: Signer | None  # only a dry run may have none
    gate: Gate
    dry_run: bool
    keyring_named: bool  # whether the user said which keys nodes have
    progress: Progress

    def publisher(self, name: str, *, existing: bool = False, salvage: bool = False) -> Publisher:
        """Read one extension. With `salvage`, damage is only a warning while a signed release is left.

        Raises VerificationError if it cannot be trusted. Raises InputError if nodes would not know the
        signing key, or if it must be `existing` and is not published.
        """
        folder = self.target.folder(name)
        keyring = self.gate.keyring if self.signer else with_successors(self.gate.keyring, folder)
        publisher = Publisher(folder, name, keyring, self.progress, salvage=salvage)
        if existing and publisher.state.index is None:
            remedy = "check the name and the destination"
            raise InputError(f"{name} is not published", place=publisher.folder.place, remedy=remedy)
        if publisher.state.unfinished and not publisher.state.gone_back:
            self.progress.note(
                f"{name}: nodes do not see the last publish; it was interrupted, or is running"
            )
        if self.signer and not self.keyring_named:
            _require_handover(publisher, self.signer)
        return publisher

    def existing(self, names: Sequence[str], place: object) -> list[Publisher]:
        """Read the named extensions, or all.

        Raises InputError if there are none, and whatever `publisher` raises.
        """
        found = list(dict.fromkeys(names)) or flat_urls.extensions_in(self.target)
        if found is None:
            remedy = "name them after the destination"
            raise InputError("a registry cannot list its extensions", remedy=remedy)
        if not found:
            raise InputError("nothing is published there", place=place, remedy="check the destination")
        return [self.publisher(name, existing=True) for name in found]

    def admit(self, extensions: Mapping[str, Sequence[Built]]) -> dict[str, Publisher]:
        """Take the given images through the gate, and return the publisher of each extension.

        Raises VerificationError if a folder or the store cannot be trusted, and whatever `publisher` raises.
        """
        publishers = {}
        for name, built in extensions.items():
            images = [(item.image, item.folder) for item in built]
            signed = [self.gate.check_folder(folder) for folder in sorted({item.folder for item in built})]
            self.gate.check_files(images)
            publisher = publishers[name] = self.publisher(name)
            published = publisher.published
            new = [(image, folder) for image, folder in images if image.file not in published]
            self.gate.check_certificates(new, [*signed, publisher.index])
        return publishers

    def change(self, changes: Mapping[Publisher, Change], *, flat: bool = False) -> dict[Publisher, Index]:
        """Plan every change, then make them unless this is a dry run, and return the resulting indexes.

        Raises PublishError, before anything is written, if a plan must be refused.
        """
        planned = {publisher: publisher.plan(change) for publisher, change in changes.items()}
        withdrawing = any(change.withdraw for change in changes.values())
        self._check_retirement(changes, withdrawing=withdrawing)
        for publisher, change in changes.items():
            publisher.review(change)
        built = [item for change in changes.values() for item in change.add]
        if flat := flat or flat_urls.is_flat(self.target):
            top = self.target.flat_folder()
            top.names()
            top.require_room([item.image.file for item in built], withdrawal=not built)
        if self.dry_run or self.signer is None:
            return planned
        for publisher, change in changes.items():
            publisher.apply(replace(change, handovers=self.signer.handovers), self.signer)
        if flat:
            flat_urls.flatten(
                self.target,
                built,
                self.signer,
                self.gate.keyring,
                self.progress,
                lenient=withdrawing or any(change.prune for change in changes.values()),
            )
        if self.target.has_pages:
            write_pages(self.target, [p.name for p in changes], self.gate.keyring, self.progress)
        return {publisher: publisher.index for publisher in changes}

    def _check_retirement(self, publishers: Collection[Publisher], *, withdrawing: bool) -> None:
        """Raise PublishError if this run would have nodes retire a key that an extension still needs.

        It only warns if they have been told already, or if the run withdraws an image.
        """
        signer, signing = self.signer, {publisher.name for publisher in publishers}
        if not signer or not (names := left_behind(self.target, signer, signing)):
            return
        cause = f"a retired key still signs {abridged(names)}, which nodes refuse once they drop that key"
        remedy = "run `sysextctl republish` on the whole store, with --keyring for the keyring from before"
        if not withdrawing and not any(signer.handovers[-1] in each.index.handovers for each in publishers):
            raise PublishError(cause, remedy=remedy)
        self.progress.warn(f"{cause}; {remedy}")


def _require_handover(publisher: Publisher, signer: Signer) -> None:
    """Raise InputError unless the signer signed the store, or a handover gives its key to nodes."""
    release = publisher.state.release
    if release is None or release.is_by(signer):
        return
    if signer.fingerprint not in keys_named([*release.index.handovers, *signer.handovers]):
        raise InputError(
            f"is signed with another key, and no handover leads nodes to {signer.fingerprint}",
            place=publisher.folder.place,
            remedy=f"put {HANDOVERS_FILE}, which `keygen --rotate-from` wrote, beside the keyring; "
            "or, if nodes have both keys already, name their keyring with --keyring",
        )
