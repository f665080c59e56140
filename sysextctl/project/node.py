"""The `node:` section of the project file."""

from typing import Annotated, Literal

from sysextctl.models import Model, doc


class NodeSettings(Model, frozen=True, kw_only=True):
    """How nodes are configured."""

    updates: Annotated[Literal["off", "patch"], doc("Whether nodes update within their minor.")] = "off"
