"""Lists the checks of the files that systemd and its neighbours read, in an image or in a node's config."""

from sysextctl.builder.checks import units
from sysextctl.builder.checks.subject import Check

CHECKS: tuple[Check, ...] = (units.check_units,)
