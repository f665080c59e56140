"""Defines the `stores:` section of the project file. docs/reference/stores.md is the reference."""

from typing import Annotated

from sysextctl.base.models import Model, Parse, doc
from sysextctl.base.urls import parse_base_url


class NamedStore(Model, frozen=True, kw_only=True):
    """Says where a store is written, and where nodes read it."""

    to: Annotated[
        str, doc("A folder, s3://BUCKET/PREFIX, github://OWNER/REPOSITORY or oci://REGISTRY/PREFIX.")
    ]
    url: Annotated[str, Parse(parse_base_url), doc("Where nodes download from.")] | None = None
