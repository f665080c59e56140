"""Puts one fault in each of the layers that can hold it, and says briefly what a node's checks find."""

from sysextctl.builder.checks import systemd_checks
from tests.builder.checks.nodes import config, image, node

USR, ETC = "/usr/lib/systemd/system", "/etc/systemd/system"
SCRIPT = "#!/bin/sh\n"
RUNS = "[Service]\nExecStart=/bin/sh\n"

# For each layer, its settings' root and what makes it.
LAYERS = {"image": ("/usr/lib", image), "config": ("/etc", config)}


def found(*subjects, host="flatcar-stable"):
    """Return the findings about the files that systemd and its neighbours read."""
    nodes = [node(one, *(other for other in subjects if other is not one), host=host) for one in subjects]
    return [
        finding
        for seen in nodes
        for check in systemd_checks.CHECKS
        for finding in check(seen)
        if not seen.is_anothers(finding.path)
    ]


def told(*subjects, **options):
    return [f"{each.severity} {each.rule} {each.path}" for each in found(*subjects, **options)]


def only(*subjects, **options):
    (finding,) = found(*subjects, **options)
    return finding


def in_a_service(text):
    """Yield the file and the layers for each place where `text` can follow a sound start of a.service."""
    own, drop_in = {f"{USR}/a.service": RUNS}, "a.service.d/b.conf"
    yield f"{USR}/a.service", [image({f"{USR}/a.service": RUNS + text})]
    yield f"{ETC}/a.service", [config({f"{ETC}/a.service": RUNS + text})]
    text = f"\n[Service]\n{text}"
    yield f"{USR}/{drop_in}", [image(own | {f"{USR}/{drop_in}": text})]
    yield f"{USR}/{drop_in}", [image(own), image({f"{USR}/{drop_in}": text}, name="peer")]
    yield f"{ETC}/{drop_in}", [image(own), config({f"{ETC}/{drop_in}": text})]
