"""Reads a unit as the node's systemd will, on top of what is known of the host's own."""

from sysextctl.hosts.known_settings import with_known_settings
from sysextctl.image import unit_files
from sysextctl.image.paths import Lookup
from sysextctl.image.systemd.lines import is_readable
from sysextctl.image.unit_files import ETC_UNITS, Children, Unit, unit_file, units_touched

__all__ = ["ETC_UNITS", "is_readable", "merged_unit", "unit_file", "units_touched"]


def merged_unit(lookup: Lookup, children: Children, name: str) -> Unit:
    """Return a unit with the drop-ins and links of every layer."""
    return unit_files.merged_unit(lambda path: with_known_settings(lookup(path)), children, name)
