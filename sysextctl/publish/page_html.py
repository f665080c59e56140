"""Writes a store's pages as HTML, with no script and no outside resource. It does no I/O."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from urllib.parse import quote

from sysextctl.base import yaml_writer
from sysextctl.base.arch import Arch
from sysextctl.base.files import human_size
from sysextctl.publish.journal import Release
from sysextctl.release.index import INDEX_FILE, Image, Index
from sysextctl.release.manifest import MANIFEST_FILE, SIGNATURE_FILE
from sysextctl.release.store import PAGE_FILE
from sysextctl.release.transfers import active_link, store_folder

MARK = '<meta name="generator" content="sysextctl">'
"""Tells our pages from one that somebody else put there."""

_COMPONENTS_SHOWN = 4
_DOCUMENTS = {"sbom": "SBOM"}
_UNKNOWN_URL = "https://STORE-URL"
_STYLE = """\
:root { color-scheme: light dark; --ink: #1c2127; --paper: #fff; --dim: #57606a; --line: #d5dae0;
  --box: #f4f6f8; --link: #0a58b8; --bad: #b3261e }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e8ec; --paper: #14181d; --dim: #9da7b1; --line: #343c45; --box: #1e242b;
    --link: #7db7ff; --bad: #ff9a90 }
}
body { font: 1rem/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 68rem;
  margin: 0 auto; padding: 1rem; overflow-wrap: break-word }
h1 { margin: .5rem 0 }
a { color: var(--link) }
code, pre { font: .85rem/1.45 ui-monospace, monospace; overflow-wrap: anywhere }
pre { background: var(--box); padding: .75rem; border-radius: .4rem; overflow-x: auto; user-select: all }
summary { cursor: pointer }
main > details { margin: .75rem 0 }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .4rem 1rem .4rem 0 }
td:nth-child(3) { white-space: nowrap }
tr { border-bottom: 1px solid var(--line) }
thead, footer { color: var(--dim); font-size: .9rem }
footer { margin-top: 2rem }
strong { color: var(--bad) }
@media (max-width: 44rem) {
  thead { display: none }
  tr { display: flex; flex-wrap: wrap; gap: 0 1rem; padding: .6rem 0 }
  td { padding: 0; max-width: 100% }
  td:empty { display: none }
  td:first-child { font-weight: 600 }
  td:nth-child(n+5) { flex-basis: 100% }
}
"""


def top_page(releases: Mapping[str, Release | None]) -> str:
    """Return the page that lists a store's extensions. One that cannot be verified has only its name."""
    rows = []
    for name, release in releases.items():
        cells = ["", "", "not verified by this publisher's keyring"]
        if release:
            images = release.index.images
            newest = next((image.label for image in reversed(images) if image.offered), "none offered")
            architectures = sorted({image.architecture for image in images if not image.withdrawn})
            withdrawn = sum(image.withdrawn for image in images)
            count = f"{len(images)} image{'s' * (len(images) != 1)}"
            cells = [newest, ", ".join(architectures), count + f", {withdrawn} withdrawn" * bool(withdrawn)]
        rows.append([_link(f"{name}/{PAGE_FILE}", name), *map(escape, cells)])
    signers = sorted({release.signer for release in releases.values() if release})
    body = "<h1>System extensions</h1>\n" + _table(("Extension", "Newest", "Architectures", "Holds"), rows)
    return _page("System extensions", body, signers)


def extension_page(index: Index, signer: str) -> str:
    """Return the page of one extension, with its newest images first."""
    headings = ("Version", "Architecture", "Size", "Status", "Components", "Documents")
    signed = ", ".join(_link(file, file) for file in (INDEX_FILE, MANIFEST_FILE, SIGNATURE_FILE))
    body = (
        f"<nav>{_link(f'../{PAGE_FILE}', 'All extensions')}</nav>\n<h1>{escape(index.name)}</h1>\n"
        f"{_snippets(index)}<h2>Images</h2>\n{_table(headings, map(_row, reversed(index.images)))}"
        f"{_pruned(index)}<p>The signed record: {signed}.</p>\n"
    )
    return _page(f"{index.name}: system extension", body, [signer])


def butane_snippet(image: Image, store_url: str) -> str:
    """Return the least Butane config that gives a node this image, pinned by its hash."""
    path = f"{store_folder(image.name)}/{image.file}"
    contents = {"source": image.url_in(store_url), "verification": {"hash": f"sha512-{image.sha512}"}}
    targets = {image.name: path} | dict.fromkeys(image.replaces, "/dev/null")
    storage = {
        "files": [{"path": path, "overwrite": True, "mode": yaml_writer.Octal(0o644), "contents": contents}],
        "links": [{"path": active_link(n), "overwrite": True, "target": to} for n, to in targets.items()],
    }
    return yaml_writer.dump({"variant": "flatcar", "version": "1.0.0", "storage": storage})


def _snippets(index: Index) -> str:
    text = ""
    for architecture in Arch:
        offered = (i for i in reversed(index.images) if i.architecture == architecture and i.offered)
        if image := next(offered, None):
            needs = f"<p>It requires {escape('; '.join(image.requires))}.</p>" if image.requires else ""
            text += (
                f"<details{'' if text else ' open'}><summary>{escape(image.label)} for {architecture}"
                f"</summary>{needs}<pre>{escape(butane_snippet(image, index.url or _UNKNOWN_URL))}</pre>"
                "</details>\n"
            )
    url = "" if index.url else f" Put this store's address in place of <code>{_UNKNOWN_URL}</code>."
    return text and (
        "<h2>Butane</h2>\n<p>This pins the newest release by its hash; a click selects it. For signed "
        f"updates and node settings, use <code>sysextctl render butane</code>.{url}</p>\n{text}"
    )


def _row(image: Image) -> list[str]:
    named = list(dict.fromkeys(escape(f"{each.name} {each.version}") for each in image.components))
    components = ", ".join(named[:_COMPONENTS_SHOWN])
    if more := named[_COMPONENTS_SHOWN:]:
        components += f"<details><summary>{len(more)} more</summary>{', '.join(more)}</details>"
    return [
        _link(image.file, image.label),
        image.architecture,
        human_size(image.size) + ", verity" * bool(image.verity),
        f"<strong>{image.status}</strong>" if image.withdrawn else image.status,
        components,
        ", ".join(_link(each.file, _DOCUMENTS.get(each.kind, each.kind)) for each in image.attachments),
    ]


def _pruned(index: Index) -> str:
    if not index.pruned:
        return ""
    items = "".join(
        f"<li>{escape(record.file)}{' <strong>recalled</strong>' * record.recalled}</li>\n"
        for record in index.pruned
    )
    return (
        f"<details><summary>{len(index.pruned)} pruned</summary><p>These are deleted, so a config "
        f"that pins one no longer boots.</p><ul>\n{items}</ul></details>\n"
    )


def _link(path: str, text: str) -> str:
    return f'<a href="{quote(path)}">{escape(text)}</a>'


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table of cells that are HTML already."""
    lines = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>\n" for row in rows)
    head = f"<thead><tr><th>{'</th><th>'.join(headings)}</th></tr></thead>"
    return f"<table>\n{head}\n<tbody>\n{lines}</tbody>\n</table>\n"


def _page(title: str, body: str, signers: Sequence[str]) -> str:
    keys = " and ".join(f"<code>{escape(signer)}</code>" for signer in signers)
    signed = keys and f"The images are signed by the OpenPGP key {keys}. "
    return (
        f'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n{MARK}\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
        "style-src 'unsafe-inline'\">\n"
        f"<title>{escape(title)}</title>\n<style>\n{_STYLE}</style>\n</head>\n<body>\n<main>\n{body}</main>\n"
        f"<footer>{signed}This page is not signed: "
        "check the store with <code>sysextctl verify</code> and a keyring that you trust.</footer>\n"
        "</body>\n</html>\n"
    )
