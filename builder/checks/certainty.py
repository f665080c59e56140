"""Turns an error into a warning where the node may never use what is at fault."""

from msgspec.structs import replace

from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import Node, file_of
from sysextctl.builder.checks.units import is_started
from sysextctl.image.unit_files import Unit, programs, unit_of

_OF_UNITS = ("unit-", "mount-on-link", "hidden-path")
_OF_PROGRAMS = ("elf-", "script-interpreter")
_MOUNT_TYPES = (".mount", ".automount", ".swap")


def weighed(node: Node, finding: Finding) -> Finding:
    """Return the finding, as a warning if it is an error that may not come to pass."""
    is_doubtful = finding.severity == "error" and not _is_certain(node, finding)
    return replace(finding, severity="warning") if is_doubtful else finding


def _is_certain(node: Node, finding: Finding) -> bool:
    path, config = file_of(finding.path), node.subject.config
    name = unit_of(path)
    # An image is made for its services, but its mounts are often for some nodes only.
    if name and finding.rule.startswith(_OF_UNITS) and (config or name.endswith(_MOUNT_TYPES)):
        return _always_runs(node, node.unit(name))
    # A config's program may be meant for a container, or be handed to a shell.
    if config and finding.rule.startswith(_OF_PROGRAMS):
        return any(
            node.command(program).path == path and "-" not in prefixes and _always_runs(node, unit)
            for unit in node.units.values()
            for line, _ in unit.command_lines()
            for prefixes, program in programs(line)
        )
    return True


def _always_runs(node: Node, unit: Unit) -> bool:
    if not unit.is_whole or not node.ships(unit.files[0]):
        return True  # nobody writes a drop-in for a unit that is not to run
    has_conditions = any(key.startswith("Condition") and held for (_, key), held in unit.settings.items())
    return is_started(node, unit) and not has_conditions
