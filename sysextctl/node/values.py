"""Describes a node's images as plain values, for tools that write the node's config themselves."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sysextctl.node.plan import NodePlan
from sysextctl.release.index import Image

Values = dict[str, Any]


def extension_values(plans: Iterable[NodePlan]) -> Values:
    """Return the facts of the plans' images, by extension and then by architecture."""
    values: Values = {}
    for plan in plans:
        for choice in plan.choices:
            for architecture, image in choice.images.items():
                values.setdefault(choice.name, {})[architecture.value] = _image_values(plan, image)
    return values


def flattened(values: Values) -> dict[str, str]:
    """Return nested values as one mapping of strings, which is all that Terraform's `external` takes.

    Keys are joined by `/`, which no name can hold, and a list's items by commas.
    """
    return dict(_leaves(values, ""))


def _image_values(plan: NodePlan, image: Image) -> Values:
    return {
        "version": image.version,
        "revision": str(image.revision),  # Helm would read a number as a float
        "file": image.file,
        "url": plan.url_of(image),
        "sha256": image.sha256,
        "sha512": image.sha512,
        "checksum": f"sha512-{image.sha512}",
        "replaces": list(image.replaces),
    }


def _leaves(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value if isinstance(value, str) else ",".join(value)
