"""Runs one guest from its boot to its end, and keeps its logs if it fails."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sysextctl.base.files import scratch_folder, write_atomic
from sysextctl.base.progress import Progress
from sysextctl.project.probing import ProbeSettings
from sysextctl.vm import console, health, qemu
from sysextctl.vm.deployment import Deployment
from sysextctl.vm.guest import BootError, Guest, booted
from sysextctl.vm.report import BootReport
from sysextctl.vm.trial import Trial
from sysextctl.vm.upgrade import run_update

_CONSOLE_FILE, _JOURNAL_FILE = "console.log", "journal.log"


@dataclass(frozen=True, kw_only=True)
class Testbed:
    """Boots deployments on one machine. A failure leaves its logs in the folder `logs`."""

    machine: qemu.Machine
    probes: ProbeSettings
    timeout: float
    cache: Path
    logs: Path
    progress: Progress
    pool: str | None = None

    def test(self, first: Deployment, update: Deployment | None = None, *, reboot: bool = True) -> BootReport:
        """Boot and examine `first`, then reboot and examine the node again.

        With `update`, the node updates to that before the reboot. Without it, `reboot` may be false.

        A failed check or a lost guest is in the report. Raises ToolError if qemu-img or ssh-keygen fails.
        """
        trial, guest = Trial(self.probes, self.timeout, self.progress), None
        if self.pool:
            self.progress.note(f"testing the pool {self.pool}")
        for name in (_CONSOLE_FILE, _JOURNAL_FILE):  # an earlier run's would mislead
            (self.logs / name).unlink(missing_ok=True)
        with scratch_folder(self.cache / "guests") as scratch:
            with suppress(BootError), ExitStack() as stack:  # the trial has recorded it
                with trial.asserting("the guest boots"):
                    guest = stack.enter_context(self._booted(first, scratch))
                assert guest is not None
                trial.examine(guest, first.extensions)
                if update and trial.passed:
                    self._upgrade(trial, guest, update)
                elif reboot and trial.passed:
                    _examine_after_reboot(trial, "after reboot", guest, first)
                if not trial.passed:
                    health.save_journal(guest, scratch / _JOURNAL_FILE)
            return BootReport(
                guest=guest.name if guest else "a guest that did not come up",
                origin=self.machine.disk.origin,
                architecture=self.machine.disk.architecture,
                accelerator=guest.accelerator if guest else None,
                passed=trial.passed,
                outcomes=tuple(trial.outcomes),
                logs=None if trial.passed else self._keep_logs(scratch),
                pool=self.pool,
            )

    @contextmanager
    def running(self, deployment: Deployment, *, checks: bool) -> Iterator[Guest]:
        """Boot a guest and yield it, with a warning for each failed check. Raises BootError or ToolError."""
        with scratch_folder(self.cache / "guests") as scratch:
            try:
                with self._booted(deployment, scratch) as guest:
                    trial = Trial(self.probes, self.timeout, self.progress)
                    if checks:
                        trial.examine(guest, deployment.extensions)
                    for outcome in trial.outcomes:
                        if outcome.status == "failed":
                            self.progress.warn(f"{outcome.name}: {outcome.detail}")
                    yield guest
            except BootError as error:
                kept = self._keep_logs(scratch)
                error.remedy = "; ".join(filter(None, (error.remedy, f"the whole console is in {kept}")))
                raise

    def _upgrade(self, trial: Trial, guest: Guest, deployment: Deployment) -> None:
        trial.stage = "update"
        guest.serve(*deployment.folders)
        with trial.asserting("the update succeeds"):
            run_update(guest, self.timeout)
        if trial.passed:
            _examine_after_reboot(trial, "after update", guest, deployment)

    def _booted(self, deployment: Deployment, scratch: Path) -> AbstractContextManager[Guest]:
        return booted(
            self.machine,
            console.on_serial_port(deployment.config, self.machine.disk.architecture),
            deployment.folders,
            console_log=scratch / _CONSOLE_FILE,
            cache=self.cache,
            timeout=self.timeout,
            progress=self.progress,
        )

    def _keep_logs(self, scratch: Path) -> Path:
        for log in scratch.iterdir():
            write_atomic(self.logs / log.name, log.read_bytes())
        return self.logs


def _examine_after_reboot(trial: Trial, stage: str, guest: Guest, deployment: Deployment) -> None:
    trial.stage = stage
    with trial.asserting("the guest reboots"):
        guest.reboot()
    trial.examine(guest, deployment.extensions)
