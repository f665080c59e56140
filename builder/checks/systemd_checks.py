"""Lists the checks of the files that systemd and its neighbours read, in an image or in a node's config."""

from sysextctl.builder.checks import containerd, host_files, near_misses, unit_needs, unit_settings, units
from sysextctl.builder.checks.subject import Check

CHECKS: tuple[Check, ...] = (
    units.check_units,
    units.check_starts,
    unit_needs.check_needs,
    unit_settings.check_settings,
    unit_settings.check_drop_ins,
    unit_settings.check_unit_names,
    unit_settings.check_limits,
    host_files.check_host_files,
    host_files.check_kernel_modules,
    near_misses.check_near_misses,
    containerd.check_containerd,
    containerd.check_hosts_files,
)
