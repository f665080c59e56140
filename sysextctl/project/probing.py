"""Defines the `test:` section of the project file. docs/guides/testing.md is the reference."""

from typing import Annotated

from sysextctl.base.fields import Name, Unit
from sysextctl.base.models import Model, doc
from sysextctl.release.probes import Probe


class ExtensionProbes(Model, frozen=True, kw_only=True):
    """Changes the probes that an extension's recipe gives."""

    probes: Annotated[tuple[Probe, ...], doc("Run these in place of the recipe's.")] | None = None
    disable: Annotated[tuple[str, ...], doc("Probes to leave out, by the names in the report.")] = ()


class ProbeSettings(Model, frozen=True, kw_only=True):
    """Says what `sysextctl test` asks of a booted node."""

    probes: Annotated[tuple[Probe, ...], doc("Run these after the extensions' own.")] = ()
    extensions: dict[Name, ExtensionProbes] = {}
    ignore_units: Annotated[tuple[Unit, ...], doc("Units that cannot work in a test guest.")] = ()
