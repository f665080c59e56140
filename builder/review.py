"""What every build checks, and the documents that it writes about each image."""

from collections.abc import Sequence
from pathlib import Path

from sysextctl.arch import Arch
from sysextctl.builder.index import Image
from sysextctl.builder.plan import Plan
from sysextctl.builder.tree import Tree
from sysextctl.errors import BuildError
from sysextctl.progress import Progress

_MACHINES = {Arch.X86_64: "EM_X86_64", Arch.ARM64: "EM_AARCH64"}


def check_tree(plan: Plan, tree: Tree, progress: Progress) -> None:
    """Runs while the tree is being packed. Raises BuildError."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    for entry in tree.files():
        assert entry.content is not None
        with entry.content.open("rb") as file:
            if file.read(4) != b"\x7fELF":
                continue
            try:
                machine = ELFFile(file)["e_machine"]
            except ELFError as error:
                raise BuildError(f"{entry.path} is a damaged ELF file: {error}", place=entry.origin) from None
        if machine != _MACHINES[plan.architecture]:
            cause = f"{entry.path} is for {machine}, but the image is for {plan.architecture}"
            raise BuildError(cause, place=entry.origin, remedy="give the source an entry under `arch:`")


def check_set(images: Sequence[tuple[Plan, Path, Tree | None]], progress: Progress) -> None:
    """Runs before the output changes, if any image is new. An up-to-date image comes without its tree."""


def documents(plan: Plan, tree: Tree, image: Image) -> dict[tuple[str, str], bytes]:
    """Attachments, by kind and file name."""
    return {}
