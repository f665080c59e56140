"""Reads an image's sources back from its components, of which an `apt` source has one for each package."""

from dataclasses import dataclass

from sysextctl.builder.lock import Download
from sysextctl.release.index import Image


@dataclass(frozen=True)
class BuiltSource:
    """Says what an index records of one source."""

    version: str
    downloads: tuple[Download, ...]  # a local source has one, with no URL

    @property
    def first(self) -> Download:
        return self.downloads[0]

    @property
    def address(self) -> str | None:
        """The URL that the recipe gave, which for packages and local files it does not."""
        return None if self.first.package else self.first.url or None


def built_sources(image: Image) -> dict[str, BuiltSource]:
    """Return the sources that an image was built from, by name."""
    sources: dict[str, BuiltSource] = {}
    for each in image.components:
        name, _, package = each.name.partition("/")
        download = Download(
            url=each.url or "",
            digest=each.digest,
            trust=each.trust,
            package=package or None,
            version=each.version if package else None,
        )
        earlier = sources[name].downloads if name in sources else ()
        sources[name] = BuiltSource(image.version if package else each.version, (*earlier, download))
    return sources
