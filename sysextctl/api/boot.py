"""Boots the project's node config in QEMU."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sysextctl.base.errors import InputError
from sysextctl.base.files import write_atomic
from sysextctl.node.plan import NodeOptions
from sysextctl.vm.guest import Guest
from sysextctl.vm.options import GuestOptions
from sysextctl.vm.report import BootReport, junit_xml
from sysextctl.workspace import guests
from sysextctl.workspace.nodes import one_node
from sysextctl.workspace.settings import Settings, StrPath
from sysextctl.workspace.workspace import Workspace


def boot_test(
    node: NodeOptions | None = None,
    guest: GuestOptions | None = None,
    *,
    upgrade_from: StrPath | None = None,
    reboot: bool = True,
    junit: StrPath | None = None,
    logs: StrPath = "test-logs",
    settings: Settings | None = None,
) -> list[BootReport]:
    """Boot and test one guest for each pool and architecture, and return a report on each.

    A failed check or a guest that does not come up is in its report, and raises nothing. A guest that passes
    is rebooted and checked again, unless `reboot` is false. With `upgrade_from`, an earlier output folder,
    the guest boots that folder's images, and updates to the present ones before that reboot.

    Raises InputError for wrong options, a wrong project file or an image that is not built; DownloadError if
    Flatcar cannot be fetched; VerificationError if Flatcar or an index cannot be trusted; and ToolError if
    QEMU or ssh is missing or fails.
    """
    node, guest = node or NodeOptions(), guest or GuestOptions()
    if upgrade_from and not reboot:
        cause = "--no-reboot excludes --upgrade-from, because an update takes effect at the next boot"
        raise InputError(cause, remedy="leave out one of them")
    workspace = Workspace.open(settings, project_required=True)
    nodes = guests.nodes_to_test(workspace, node, guest)
    # All that can be wrong with the input shows before the first boot.
    runs = [guests.deployments(view, options, upgrade_from) for view, options in nodes]
    testbeds = [guests.prepare_testbed(view, guest, view.architectures[0], logs) for view, _ in nodes]
    if junit:
        Path(junit).unlink(missing_ok=True)
    reports = [testbed.test(*run, reboot=reboot) for testbed, run in zip(testbeds, runs, strict=True)]
    if junit:
        write_atomic(Path(junit), junit_xml(reports))
    return reports


@contextmanager
def boot(
    node: NodeOptions | None = None,
    guest: GuestOptions | None = None,
    *,
    checks: bool = True,
    logs: StrPath = "test-logs",
    settings: Settings | None = None,
) -> Iterator[Guest]:
    """Boot a guest and yield it. It is thrown away when the `with` block ends.

    Failed checks are only warnings. Of several architectures in the project file it takes this machine's.

    Raises InputError for wrong options, a wrong project file or an image that is not built; DownloadError if
    Flatcar cannot be fetched; VerificationError if Flatcar or an index cannot be trusted; and ToolError if
    QEMU or ssh is missing or fails. Raises BootError if the guest does not come up or goes away.
    """
    node, guest = node or NodeOptions(), guest or GuestOptions()
    workspace, node = one_node(Workspace.open(settings, project_required=True), node)
    architecture = guests.architecture_to_boot(workspace, node)
    (deployment,) = guests.deployments(workspace.narrowed([architecture]), node, None)
    testbed = guests.prepare_testbed(workspace, guest, architecture, logs)
    with testbed.running(deployment, checks=checks) as running:
        yield running
