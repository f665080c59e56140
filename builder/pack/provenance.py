"""Writes an in-toto statement of SLSA provenance for an image, as docs/reference/provenance.md defines it.

It holds no time, host or path, so it is as reproducible as the image.
"""

import msgspec

from sysextctl.base.about import VERSION
from sysextctl.base.digest import split_digest
from sysextctl.release.index import Component, Image

PROVENANCE = "provenance"


def provenance_file(image: Image) -> str:
    """Return the file name of an image's statement."""
    return f"{image.file.removesuffix('.raw')}.provenance.json"


def provenance(image: Image, recipe_digest: str) -> bytes:
    """Return an image's statement as JSON."""
    packer, _, packer_version = image.packer.partition(" ")
    # Not called sha256, since no file has that digest.
    recipe = {"name": f"{image.name}/recipe.yaml", "digest": {"sysextctlRecipe": recipe_digest}}
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": image.file, "digest": {"sha256": image.sha256, "sha512": image.sha512}}],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:sysextctl:build:v1",
                "externalParameters": {
                    "extension": image.name,
                    "version": image.version,
                    "revision": image.revision,
                    "architecture": image.architecture,
                    "format": image.format,
                    "compression": image.compression,
                    **({"options": dict(sorted(image.options.items()))} if image.options else {}),
                },
                "resolvedDependencies": [recipe, *map(_dependency, image.components)],
            },
            "runDetails": {
                "builder": {
                    "id": "urn:sysextctl:builder",
                    "version": {"sysextctl": VERSION, packer: packer_version},
                },
                "byproducts": [
                    {"name": "tree", "digest": {"sysextctlTree": split_digest(image.tree_digest)[1]}}
                ],
            },
        },
    }
    return msgspec.json.format(msgspec.json.encode(statement), indent=2) + b"\n"


def _dependency(component: Component) -> dict[str, object]:
    annotations = {"version": component.version, "trust": component.trust, "signer": component.signer}
    return {
        "name": component.name,
        **({"uri": component.url} if component.url else {}),
        "digest": dict([split_digest(component.digest)]),
        "annotations": {name: value for name, value in annotations.items() if value},
    }
