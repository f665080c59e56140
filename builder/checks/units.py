"""Checks whether systemd would load the units, and whether anything starts them."""

from collections.abc import Iterator

from sysextctl.builder.checks import rules
from sysextctl.builder.checks.findings import Finding
from sysextctl.builder.checks.subject import ImageSet, Node, file_of
from sysextctl.hosts.known_settings import ONESHOTS
from sysextctl.image.release_file import release_fields
from sysextctl.image.tree import Entry
from sysextctl.image.unit_files import (
    ETC_UNITS,
    TRUE,
    UNIT_FOLDERS,
    Unit,
    programs,
    template_of,
    unit_name_for_path,
)

INSTALL_KEYS = ("WantedBy", "RequiredBy", "UpheldBy")

_TRIGGER_KEYS = {"Socket": ("Listen",), "Timer": ("On",), "Path": ("Path", "DirectoryNotEmpty")}
_NAMING_KEYS = {"Mount": "Where", "Automount": "Where", "Swap": "What"}
_CLEAR_FIRST = "an empty ExecStart= clears the first"


def check_units(node: Node) -> Iterator[Finding]:
    """Yield a finding for each unit that systemd refuses, with the drop-ins of all layers."""
    for unit in node.units.values():
        if unit.masked:
            continue
        if unit.bad_header:
            yield rules.UNIT_INVALID.broken(unit.bad_header, "starts a section header, but does not end in ]")
        elif not unit.is_whole:
            yield from _added_start(unit)
        elif unit.type == "service":
            yield from _service(unit)
        else:
            yield from _trigger(unit)
            yield from _mount(unit)


def check_starts(node: Node) -> Iterator[Finding]:
    """Yield a finding for each unit that is meant to start but never does, or that starts over and over."""
    units = node.units
    upheld = [setting for unit in units.values() for setting in unit.names("Unit", "Upholds")]
    upheld = [setting for setting in upheld if file_of(setting.place) in node.subject.tree]
    if node.subject.config:
        yield from _enabled_too_early(node)
    else:
        reload = release_fields(node.subject.tree, node.subject.name).get("EXTENSION_RELOAD_MANAGER", "")
        if upheld and reload.lower() not in TRUE:
            cause = "but without EXTENSION_RELOAD_MANAGER=1 systemd does not read it"
            yield rules.UNIT_NOT_STARTED.broken(upheld[0].place, f"upholds {upheld[0].value}, {cause}")
        yield from _never_started(node)
    for name, place in dict(upheld).items():
        unit = node.unit(name)
        remains = unit.last("Service", "RemainAfterExit").lower() in TRUE
        if unit.last("Service", "Type") == "oneshot" and not remains:
            yield rules.UNIT_RESTART_LOOP.broken(
                unit.path if unit.path in node.subject.tree else place,
                f"{name} is an upheld oneshot, so systemd would start it over and over",
            )


def pulled_in(node: Node) -> set[str]:
    """Return the units, or their templates, that the subject's units start even after a merge."""
    pulled = set[str]()
    for unit in node.units.values():
        others = unit.names("Unit", "Upholds")
        if unit.path in node.subject.tree or unit.type != "target":
            others += unit.names("Unit", "Wants", "Requires", "BindsTo", "OnFailure", "OnSuccess")
            others += unit.triggered() + unit.names("Service", "Sockets")
        pulled.update(template_of(other.value) for other in others)
    return pulled


def is_started(node: Node, unit: Unit) -> bool:
    """Return whether one of the subject's units is enabled, is pulled in, or replaces another layer's."""
    names = {*(node.config.enabled if node.config else ()), *pulled_in(node)}
    if node.subject.config:  # unlike an image, it is in time for the host's targets
        names.update(
            name for each in node.units.values() for name, _ in each.names("Unit", "Wants", "Requires")
        )
        if isinstance(node.lookup(f"{UNIT_FOLDERS[-1]}/{unit.name}"), Entry):
            return True
    return template_of(unit.name) in map(template_of, names)


def _service(unit: Unit) -> Iterator[Finding]:
    rule = rules.UNIT_INVALID
    starts = [program for setting in unit.all("Service", "ExecStart") for program in programs(setting.value)]
    kind = unit.last("Service", "Type")
    if not starts:
        only_stops = (
            unit.all("Service", "ExecStop") and unit.last("Service", "RemainAfterExit").lower() in TRUE
        )
        if kind not in ("", "oneshot") or not (only_stops or unit.all("Unit", "SuccessAction")):
            yield rule.broken(unit.last_place("ExecStart"), "has no ExecStart= in a [Service] section")
    elif len(starts) > 1 and kind != "oneshot":
        message = f"is a second ExecStart=, which only Type=oneshot allows; {_CLEAR_FIRST}"
        yield rule.broken(unit.all("Service", "ExecStart")[-1].place, message)
    elif kind == "oneshot" and (restart := unit.last("Service", "Restart")) in ("always", "on-success"):
        yield rule.broken(
            unit.last_place("Type", "Restart"), f"is oneshot, which rules out Restart={restart}"
        )
    elif kind == "dbus" and not unit.all("Service", "BusName"):
        yield rule.broken(unit.last_place("Type", "BusName"), "has Type=dbus, but no BusName=")


def _added_start(unit: Unit) -> Iterator[Finding]:
    """Yield a warning if drop-ins add an ExecStart= to a service whose own file cannot be read."""
    starts = unit.all("Service", "ExecStart")
    cleared = len(starts) < sum(key == "ExecStart" for key, _ in unit.assigned)
    takes_many = unit.name in ONESHOTS or unit.last("Service", "Type") == "oneshot"
    if starts and not cleared and not takes_many:
        message = f"adds an ExecStart= to that of {unit.name}, which only Type=oneshot allows; {_CLEAR_FIRST}"
        yield rules.UNIT_INVALID.warning(starts[0].place, message)


def _trigger(unit: Unit) -> Iterator[Finding]:
    if starts := _TRIGGER_KEYS.get(unit.section):
        keys = [key for section, key in unit.settings if section == unit.section and key.startswith(starts)]
        if not unit.all(unit.section, *keys):
            message = f"has nothing to wait for: no {starts[0]}...= in a [{unit.section}] section"
            yield rules.UNIT_INVALID.broken(unit.last_place(*keys), message)


def _mount(unit: Unit) -> Iterator[Finding]:
    key = _NAMING_KEYS.get(unit.section, "")
    path = unit.last(unit.section, key)
    if path.startswith("/") and "%" not in path:
        name = f"{unit_name_for_path(path)}.{unit.type}"
        if name != unit.name:
            message = f"has {key}={path}, so the unit must be named {name}, and not {unit.name}"
            yield rules.UNIT_INVALID.broken(unit.last_place(key), message)
    if unit.type == "mount" and not unit.last("Mount", "What"):
        yield rules.UNIT_INVALID.broken(unit.last_place("What"), "has no What= in a [Mount] section")


def _never_started(node: Node) -> Iterator[Finding]:
    rule, pulled = rules.UNIT_NOT_STARTED, pulled_in(node)
    # systemd has already queued the host's targets when the merge happens.
    targets = [unit for unit in node.units.values() if unit.type == "target"]
    wanted = {
        template_of(other.value) for unit in targets for other in unit.names("Unit", "Wants", "Requires")
    }
    for unit in node.units.values():
        if unit.path in node.subject.tree and unit.name not in pulled:
            if unit.name in wanted:
                yield rule.broken(unit.path, "is only wanted by a target, so a merge does not start it")
            elif unit.all("Install", *INSTALL_KEYS) and "@." not in unit.name:
                yield rule.broken(unit.path, "has an [Install] section, but nothing in the image starts it")


def _enabled_too_early(node: Node) -> Iterator[Finding]:
    """Yield a finding for each enabled unit that only an image has, unless something else starts it."""
    assert node.config is not None
    others = [Node(peer, node.host, (), ImageSet()) for peer in node.peers] if node.config.enabled else []
    for name in node.config.enabled:
        path = node.unit_file(name).path
        if node.is_anothers(path) and not any(template_of(name) in pulled_in(n) for n in (node, *others)):
            message = f"is enabled before the merge, when the node does not have {path} yet"
            yield rules.UNIT_NOT_STARTED.broken(f"{ETC_UNITS}/{name}", message)
