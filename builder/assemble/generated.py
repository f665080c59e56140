"""Writes the files that sysextctl itself adds to an image."""

import re

from sysextctl.base.errors import InputError
from sysextctl.builder.assemble.setup_unit import setup_unit_text, waiting_units
from sysextctl.builder.assemble.texts import quoted
from sysextctl.builder.plan.model import Plan
from sysextctl.image.boot_settings import boot_settings
from sysextctl.image.tree import Tree
from sysextctl.image.unit_files import read_units

_UNITS = "/usr/lib/systemd/system"


def setup_unit_name(extension: str) -> str:
    """Return the name of the unit that applies an image's users, sysctls, modules, udev and network files."""
    return f"sysext-{extension}-setup.service"


def generated_files(plan: Plan, installed: Tree | None = None) -> dict[str, str]:
    """Return the text of the extension-release file, the options and the drop-in that starts units, by path.

    If the files that the recipe has `installed` need the setup unit, that is added, with a drop-in for each
    unit that waits for it. So is the environment of their services. Raises InputError if there are none.
    """
    version = plan.label.removeprefix(plan.recipe.version_prefix)
    release = {
        "ID": "_any",
        "ARCHITECTURE": plan.architecture,
        "EXTENSION_RELOAD_MANAGER": "1",
        "SYSEXT_ID": plan.name,
        "SYSEXT_VERSION_ID": re.sub("[^0-9a-z._-]", "_", version.lower()),
        "SYSEXT_VERSION": version,
    }
    lines = "".join(f"{key}={value}\n" for key, value in release.items())
    files = {f"/usr/lib/extension-release.d/extension-release.{plan.name}": lines}
    if plan.changed_options:
        # With this file, other options always make other bytes, which a store refuses under one name.
        chosen = "".join(f"{name}={value}\n" for name, value in plan.changed_options.items())
        files[f"/usr/share/sysext-options/{plan.name}"] = chosen
    if plan.environment and installed is not None:
        files |= _environment_files(plan, installed)
    started = list(plan.start)
    if installed and (settings := boot_settings(installed)):
        setup = setup_unit_name(plan.name)
        started.insert(0, setup)
        files[f"{_UNITS}/{setup}"] = setup_unit_text(plan.name, settings, installed)
        wait = f"[Unit]\nWants={setup}\nAfter={setup}\n"
        for unit in waiting_units(installed):
            files[f"{_UNITS}/{unit}.d/10-sysext-{plan.name}-setup.conf"] = wait
    if started:
        # The merge comes after the boot's jobs were chosen, so a .wants/ link would start nothing.
        upholds = f"[Unit]\nUpholds={' '.join(started)}\n"
        files[f"{_UNITS}/multi-user.target.d/10-sysext-{plan.name}.conf"] = upholds
    return files


def _environment_files(plan: Plan, installed: Tree) -> dict[str, str]:
    services = [
        name for name, unit in read_units(installed).items() if unit.path and name.endswith(".service")
    ]
    if not services:
        raise InputError(
            "the image has no service, so nothing would get this environment",
            place=plan.recipe.place.at("environment"),
            remedy="for a service of the host's, ship a drop-in; for a command, a script that sets it",
        )
    assignments = (quoted(f"{name}={value}") for name, value in plan.environment.items())
    text = "[Service]\n" + "".join(f"Environment={assignment}\n" for assignment in assignments)
    return {f"{_UNITS}/{unit}.d/10-sysext-{plan.name}-environment.conf": text for unit in services}
