"""Writes what `updates: patch` needs: the program sysextctl-node, its settings, and the units that run it.

A sysupdate transfer tells the program which files to follow, so `systemd-sysupdate list` shows the same ones.
"""

import shlex
from functools import cache

from sysextctl.base import versions
from sysextctl.base.errors import InputError, Place
from sysextctl.node.encoding import data_url
from sysextctl.node.model import OWN_FOLDER, Dropin, File, NodeConfig, Resource, Unit
from sysextctl.node.parts.images import CA_PATH, FETCH_UNIT, MINOR_MARK
from sysextctl.node.plan import Choice, NodePlan
from sysextctl.node.scripts import gzipped
from sysextctl.release.transfers import transfer_name, transfer_text

PROGRAM = "/opt/bin/sysextctl-node"
SETTINGS_PATH = f"{OWN_FOLDER}/node.conf"
METRICS_FOLDER = "/run/sysextctl/metrics"
UPDATE_UNIT = "sysextctl-update.service"
UPDATE_TIMER = "sysextctl-update.timer"
BOOT_UNIT = "sysextctl-boot.service"

_SERVICE = f"""\
[Unit]
Description=Update system extensions
Wants=network-online.target
After=network-online.target {FETCH_UNIT}
[Service]
Type=oneshot
TimeoutStartSec=1h
ExecStart={PROGRAM} update
"""
_TIMER = """\
[Timer]
OnBootSec=15min
OnUnitInactiveSec=2h
RandomizedDelaySec=1h
[Install]
WantedBy=timers.target
"""
# A oneshot would hold back multi-user.target, which starts the units that a trial awaits.
_BOOT_SERVICE = f"""\
[Unit]
Description=Examine system extensions
After={FETCH_UNIT}
[Service]
ExecStart={PROGRAM} boot
[Install]
WantedBy=multi-user.target
"""
# From systemd 262 on, the stock service has this name and updates every component: ours too, but without any
# of the program's checks. Hiding our transfers from it would make it delete the images. After an update of
# its own it would also have all links merged at once, and so our pending images before their reboot.
_STOCK_UNIT = "systemd-sysupdate-update.service"
_STOCK_DROP_IN = """\
[Service]
ExecStart=
ExecStart=/usr/lib/systemd/systemd-sysupdate update
InaccessiblePaths=-/run/systemd/sysupdate/notify
"""


def update_config(plan: NodePlan) -> NodeConfig:
    """Return the program, transfers and units that update a node, or nothing if updates are off.

    Raises InputError if `autoRollback` is set without updates.
    """
    settings = plan.project.node
    if settings.auto_rollback and settings.updates == "off":
        raise InputError(
            "autoRollback has nothing to act on, because updates are off",
            place=plan.project.place.at("node", "autoRollback"),
            remedy="set `updates: patch` or `autoRollback: false`",
        )
    if settings.updates == "off" or not plan.choices:
        return NodeConfig()
    place = plan.project.place.at("node", "updates")
    stock = Dropin(name="50-sysextctl.conf", contents=_STOCK_DROP_IN, place=place)
    return NodeConfig.of(
        [
            *(_transfer(choice, plan.url) for choice in plan.choices),
            _program(place),
            File.of(SETTINGS_PATH, _settings(plan), place),
            Unit(name=UPDATE_UNIT, contents=_SERVICE, place=place),
            Unit(name=UPDATE_TIMER, enabled=True, contents=_TIMER, place=place),
            Unit(name=BOOT_UNIT, enabled=True, contents=_BOOT_SERVICE, place=place),
            Unit(name=_STOCK_UNIT, dropins=(stock,), place=place),
        ]
    )


@cache
def program_url() -> str:
    """Return the gzipped program as a data: URL, as every config with updates has it."""
    return data_url(gzipped("sysextctl-node.sh"))


def _program(place: Place) -> File:
    contents = Resource(source=program_url(), compression="gzip", place=place)
    return File(path=PROGRAM, overwrite=True, mode=0o755, contents=contents, place=place)


def _settings(plan: NodePlan) -> str:
    values = {
        "url": plan.url,
        "ca": CA_PATH if plan.ca else "",
        "names": " ".join(choice.name for choice in plan.choices),
        "auto_rollback": "yes" if plan.project.node.auto_rollback else "",
    }
    return "".join(f"{key}={shlex.quote(value)}\n" for key, value in values.items())


def _transfer(choice: Choice, url: str) -> File:
    name, prefix, minor = choice.name, choice.image.version_prefix, None
    if choice.is_variable:
        text = transfer_text(name, url, prefix, MINOR_MARK)
    elif len(versions.release_numbers(choice.version)) > 2:
        minor = versions.minor_of(choice.version)
        text = transfer_text(name, url, prefix, minor)
    else:  # a version such as 1.4 has no patches, only revisions
        text = transfer_text(name, url, f"{prefix}{choice.version}-r")
    return File.of(f"/etc/sysupdate.{name}.d/{transfer_name(name, minor)}", text, choice.place)
