"""Makes a plan's tree: it fetches and unpacks the sources, then adds static and generated files."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sysextctl.base import limits
from sysextctl.base.errors import InputError, Place, did_you_mean
from sysextctl.base.files import read_text
from sysextctl.base.progress import SILENT, Progress
from sysextctl.base.tasks import parallel
from sysextctl.builder.assemble.bundle import with_libraries
from sysextctl.builder.assemble.capabilities import (
    capability_list,
    with_capabilities,
    with_local_capabilities,
)
from sysextctl.builder.assemble.generated import generated_files
from sysextctl.builder.assemble.machine_files import with_machine_files
from sysextctl.builder.assemble.nested import is_nested, nested_members
from sysextctl.builder.assemble.omissions import omission_list
from sysextctl.builder.assemble.packages import Installation, certificate_links, implied_by
from sysextctl.builder.assemble.selection import destination, is_library, matched_part, require_sound, select
from sysextctl.builder.assemble.texts import GENERATED, edited, text_entry
from sysextctl.builder.plan.inputs import Inputs
from sysextctl.builder.plan.model import Plan, SourcePlan
from sysextctl.builder.recipe.placeholders import fill
from sysextctl.builder.sources.archives import Unpacker
from sysextctl.builder.sources.cache import Cache
from sysextctl.builder.sources.interface import NO_MODE
from sysextctl.image.tree import Entry, Tree


class _Taken(NamedTuple):
    installed: list[Entry]
    members: list[Entry]
    installation: Installation | None = None  # of an `apt` source


def assemble(inputs: Inputs, cache: Cache, scratch: Path, progress: Progress = SILENT) -> Tree:
    """Return an image's tree, whose content stays readable while the image's own folder `scratch` exists.

    Raises InputError if the recipe does not fit its sources, and BuildError, DownloadError or
    VerificationError for a source that cannot be used.
    """
    plan = inputs.plan
    from_sources = parallel(lambda source: _read_source(source, inputs, cache, scratch), plan.sources)
    entries = [
        *(entry for taken in from_sources for entry in taken.installed),
        *_static_entries(inputs, scratch),
    ]
    installations = [taken.installation for taken in from_sources if taken.installation]
    for installation in installations:
        files = installation.files(plan, {entry.path for entry in entries}, scratch)
        entries += [_finished(entry, None, installation.source.name) for entry in files]
    offers = {s.name: taken.members for s, taken in zip(plan.sources, from_sources, strict=True) if s.bundle}
    if offers:
        entries = with_libraries(entries, offers, plan, scratch)
    entries += certificate_links(entries, installations)
    for entry in entries:
        require_sound(entry)
    for edit in plan.edits:
        entries = edited(entries, edit, scratch)
    implied, omissions = implied_by(installations, entries, plan), omission_list(installations, entries, plan)
    defaults, folders = (*implied.defaults, *plan.defaults), (*implied.folders, *plan.folders)
    entries = with_machine_files(entries, plan.name, plan.users, defaults, folders, scratch)
    for path, text in (generated_files(plan, Tree(entries)) | capability_list(plan) | omissions).items():
        entries.append(text_entry(path, text, GENERATED, scratch))
    return with_capabilities(_with_modes(Tree(entries), plan), plan, progress)


def _read_source(source: SourcePlan, inputs: Inputs, cache: Cache, scratch: Path) -> _Taken:
    def wanted(path: str) -> bool:
        return any(matched_part(path, item) for item in source.install) or (
            source.bundle and is_library(path)
        )

    outer_wanted = partial(is_nested, globs=source.nested) if source.nested else wanted
    opened = source.kind.open(source.pinned, inputs.local.get(source.name), outer_wanted, cache, scratch)
    name, found = opened.name, opened.content
    if opened.packages and isinstance(found, list):
        installation = Installation.of(source, opened.packages, inputs.plan.name)
        return _Taken(_from_members(found, source, name).installed, installation.members, installation)
    if source.name in inputs.local:
        read = with_local_capabilities
        found = list(map(read, found)) if isinstance(found, list) else read(found)
    if not isinstance(found, list):
        assert found.content is not None
        unpacker = Unpacker(found.content, scratch, name)
        if source.unpack and unpacker.is_archive():
            found = unpacker.members(outer_wanted)
        elif source.unpack and unpacker.compression:
            found, name = unpacker.decompressed(), re.sub(r"\.(gz|xz|bz2|zst)$", "", name)
    if not isinstance(found, list):
        return _from_bare_file(found, source, name)
    if source.nested:
        found, name = nested_members(found, source, name, wanted, scratch), f"the archives in {name}"
    return _from_members(found, source, name)


def _from_bare_file(found: Entry, source: SourcePlan, name: str) -> _Taken:
    if source.nested:
        cause = f"{name} is a bare file, so it holds no archives"
        raise InputError(cause, place=source.place.at("nested"), remedy="remove `nested`, or check the URL")
    entries = []
    for item in source.install:
        if item.from_:
            cause = f"{name} is a bare file, not a zip or tar archive, so '{item.from_}' matches nothing"
            raise InputError(cause, place=item.place, remedy="remove `from`, or check the URL")
        entry = replace(found, path=destination(item, name), mode=NO_MODE, origin=str(item.place))
        entries.append(_finished(entry, item.mode, source.name))
    return _Taken(entries, [replace(found, path=f"/{name}")])


def _from_members(members: list[Entry], source: SourcePlan, name: str) -> _Taken:
    installed = [
        _finished(e, item.mode, source.name) for item in source.install for e in select(members, item, name)
    ]
    return _Taken(installed, members)


def _static_entries(inputs: Inputs, scratch: Path) -> Iterator[Entry]:
    plan = inputs.plan
    for entry in inputs.copied:
        yield _finished(replace(with_local_capabilities(entry), mode=NO_MODE), None)
    for file in plan.files:
        entry = inputs.named[file.from_] if file.from_ else text_entry(file.to, file.text or "", "", scratch)
        entry = with_local_capabilities(entry)
        if file.template and file.from_ and entry.content:
            lines = enumerate(read_text(entry.content, limits.YAML_BYTES).split("\n"), start=1)
            text = "\n".join(fill(line, plan.values, Place(str(entry.content), n)) for n, line in lines)
            entry = text_entry(file.to, text, "", scratch)
        yield _finished(replace(entry, path=file.to, mode=NO_MODE, origin=str(file.place)), file.mode)
    for path, target in plan.links.items():
        origin = str(plan.recipe.place.at("links", path))
        yield Entry(path=path, kind="link", mode=0o777, target=target, origin=origin)


def _finished(entry: Entry, declared_mode: int | None, source: str = "") -> Entry:
    """Return the entry with its final mode. Only a recipe, never an archive, can ask for an unusual one."""
    if entry.kind != "file":
        mode = 0o777 if entry.kind == "link" else 0o755
    elif declared_mode is not None:
        mode = declared_mode
    else:
        mode = 0o755 if _is_program(entry) else 0o644
    return replace(entry, mode=mode, source=source)


def _is_program(entry: Entry) -> bool:
    if posixpath.basename(posixpath.dirname(entry.path)) in ("bin", "sbin"):
        return True
    if entry.mode != NO_MODE and entry.mode & 0o111:
        return True
    return entry.read(4).startswith((b"\x7fELF", b"#!") if entry.mode == NO_MODE else b"\x7fELF")


def _with_modes(tree: Tree, plan: Plan) -> Tree:
    for path in plan.modes:
        if path not in tree or tree[path].kind == "link":
            cause, place = f"the image has no file or folder {path}", plan.recipe.place.at("modes", path)
            raise InputError(cause, place=place, remedy=did_you_mean(path, tree))
    if not plan.modes:
        return tree
    return Tree(replace(entry, mode=plan.modes.get(entry.path, entry.mode)) for entry in tree.values())
