"""MkDocs hooks under which a page that is written for the repository also works on the site.

A link may leave docs/. Its target is then copied into the site, under repository/: Markdown as a page, a
folder as a list of its files, and any other file as plain text.
"""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

# Code matches first and has no group, so that what looks like a link in it is left alone.
_CODE_OR_LINK = re.compile(r"(?ms)^ *```.*?^ *```|`[^`]*`|\]\((?![a-z]+:|/)([^)#]+)")


class _Site:
    """The site's files, which grow by whatever their links lead to."""

    def __init__(self, files: Files, config: MkDocsConfig) -> None:
        self.files, self.config = files, config
        self.root, self.docs = Path(config.config_file_path).parent, Path(config.docs_dir)

    def relink(self, text: str, folder: Path, uri: str) -> str:
        """Return Markdown whose links start from `folder`, with the links that it needs at `uri`."""

        def replace(match: re.Match[str]) -> str:
            if not match[1]:
                return match[0]
            target = Path(os.path.normpath(folder / match[1]))
            if not (target.exists() and target.is_relative_to(self.root)):
                return match[0]  # MkDocs reports it.
            return "](" + os.path.relpath(self._include(target), Path(uri).parent)

        return _CODE_OR_LINK.sub(replace, text)

    def _include(self, path: Path) -> str:
        if path.is_relative_to(self.docs):
            return str(path.relative_to(self.docs))
        # Many servers hide names that start with a dot.
        uri = f"repository/{path.relative_to(self.root)}".replace("/.", "/_")
        if path.suffix != ".md":
            uri += ".md" if path.is_dir() else ".txt"
        if self.files.get_file_from_path(uri) is None:
            file = File.generated(self.config, uri, content="", inclusion=InclusionLevel.NOT_IN_NAV)
            self.files.append(file)  # before its links are followed, since they may lead back to it
            if path.is_dir():
                file.content_string = self.relink(self._listing(path), path, uri)
            elif path.suffix == ".md":
                file.content_string = self.relink(path.read_text(), path.parent, uri)
            else:
                file.content_bytes = path.read_bytes()
        return uri

    def _listing(self, folder: Path) -> str:
        paths = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        names = sorted(path.relative_to(folder) for path in paths)
        return f"# {folder.relative_to(self.root)}/\n\n" + "".join(
            f"- [`{name}`]({name})\n" for name in names
        )


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the targets of the links that leave docs/, and point the links at them."""
    site = _Site(files, config)
    for file in files.documentation_pages():
        folder = (site.docs / file.src_uri).parent
        file.content_string = site.relink(file.content_string, folder, file.src_uri)
    return files


def on_page_content(html: str, **_: Any) -> str:
    r"""Show `\|` in a table's code as `|`, as GitHub does."""
    return re.sub(r"(?s)<td>.*?</td>", lambda cell: cell[0].replace(r"\|", "|"), html)
