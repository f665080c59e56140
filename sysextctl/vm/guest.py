"""Starts a guest, waits for it, and runs commands in it."""

import json
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sysextctl.base.errors import SysextError, ToolError
from sysextctl.base.files import scratch_folder, write_atomic
from sysextctl.base.progress import SILENT, Progress
from sysextctl.vm import console
from sysextctl.vm.qemu import Accelerator, Machine, Qemu, Wiring, free_port, fresh_overlay, kvm_is_offered
from sysextctl.vm.server import FolderServer, serving
from sysextctl.vm.ssh import CONNECTION_FAILED, Ssh, authorize

BOOT_SECONDS = 600
KVM_TRIAL_SECONDS = 30
REBOOT_LOOP = 3  # a sound node may reboot for its kernel arguments, and once for a unit of its own
_SHUTDOWN_SECONDS = 20  # from the end of ssh to the end of QEMU
TIMED_OUT = (124, 137)  # from timeout(1)
# The streams are joined below sudo, whose own warnings would otherwise pass for the command's output.
_ONE_STREAM = ("sh", "-c", 'exec "$@" 2>&1', "sh")
_IDENTIFY = 'cat /proc/sys/kernel/random/boot_id && . /etc/os-release && echo "$PRETTY_NAME"'


class BootError(SysextError):
    """The guest did not come up, or went away."""


class RebootError(BootError):
    """The guest went away because it reboots by itself."""


class _KvmHangsError(Exception):
    """The guest shows no sign of life under KVM, so the boot is tried again under emulation."""


@dataclass(frozen=True)
class Completed:
    """Says how a command ended. `output` holds its standard output and its standard error."""

    status: int
    output: str


class Guest:
    """Controls a running node. `name` is what its own os-release calls it."""

    name: str
    accelerator: Accelerator

    def __init__(
        self, machine: Machine, wiring: Wiring, ssh: Ssh, server: FolderServer, timeout: float
    ) -> None:
        self._machine, self._wiring, self._ssh, self._server = machine, wiring, ssh, server
        self._timeout = timeout
        self._qemu: Qemu | None = None
        self._boot_id = ""
        self._console_start = 0  # where the present boot begins
        self._story_start = 0  # where the boots begin that followed the last request to start
        self._reboots = 0  # how many of those the guest asked for by itself

    def run(self, command: str | Sequence[str], *, timeout: float = 120, stdin: bytes = b"") -> Completed:
        """Run a bash script, or an argument list, as root, and return its status and output.

        The exit status is the caller's to judge. Raises BootError if the guest stops answering.
        """
        words = ["bash", "-c", command] if isinstance(command, str) else command
        remote = shlex.join(["sudo", *_ONE_STREAM, "timeout", "-k", "5", f"{timeout:.1f}", *words])
        try:
            done = self._ssh.run(remote, timeout=timeout + 90, stdin=stdin)
        except ToolError:
            raise self._gone("the guest stopped answering") from None
        if done.returncode == CONNECTION_FAILED and done.stderr.strip():
            raise self._gone(f"the connection to the guest broke: {console.plain(done.stderr).strip()}")
        late = (
            f"\n(the command did not finish within {timeout:g} s and was stopped)"
            if done.returncode in TIMED_OUT
            else ""
        )
        said = done.stderr if done.returncode and not done.stdout else done.stdout  # sudo may have refused
        return Completed(done.returncode, said.decode(errors="replace") + late)

    def shell(self) -> int:
        """Hand this process's terminal to a shell of the core user. Returns its exit status."""
        return self._ssh.attach()

    def serve(self, *folders: Path) -> None:
        """Serve these folders to the guest from now on. The first that has a file wins."""
        self._server.folders = folders

    def reboot(self) -> None:
        """Reboot the guest, and return when ssh answers again.

        Raises BootError if it does not come back, and ToolError if ssh hangs on the request to reboot.
        """
        self._story_start = self._wiring.console.stat().st_size
        self._reboots = -1  # this one is not the guest's own doing
        self._ssh.run("sudo systemctl --no-block reboot", timeout=120)
        self.await_next_boot()

    def await_next_boot(self) -> None:
        """Wait until a guest that is going down answers again. Raises BootError if it does not."""
        self._ssh.disconnect()
        self._await_ssh()

    def _power_on(self, verdict: Path, progress: Progress) -> None:
        """Boot under KVM if that works, else emulate. The file `verdict` remembers a hang on this host."""
        machine = self._machine
        on_trial = not machine.accelerator and kvm_is_offered(machine.disk.architecture)
        on_trial = on_trial and not (verdict.exists() and verdict.read_bytes() == _host_boot_id())
        if on_trial:
            with suppress(_KvmHangsError):
                return self._start("kvm", on_trial=True)
            progress.warn("KVM is offered here, but the guest does not run under it; emulating instead")
        try:
            return self._start(machine.accelerator or "tcg", on_trial=False)
        finally:
            if on_trial and console.kernel_runs(self._console()):  # so the disk was not at fault
                write_atomic(verdict, _host_boot_id())

    def _start(self, accelerator: Accelerator, *, on_trial: bool) -> None:
        self._power_off()
        self.accelerator = accelerator
        fresh_overlay(self._machine.disk, self._wiring.scratch)
        self._wiring.console.write_bytes(b"")
        self._reboots = 0
        self._power_cycle()
        self._await_ssh(on_trial=on_trial)

    def _power_cycle(self) -> None:
        self._power_off()
        self._console_start = self._wiring.console.stat().st_size
        self._qemu = Qemu(self._machine, self.accelerator, self._wiring)

    def _power_off(self) -> None:
        if self._qemu:
            self._qemu.stop()
            self._ssh.disconnect()

    def _await_ssh(self, *, on_trial: bool = False) -> None:
        started, last_words = time.monotonic(), ""
        while (waited := time.monotonic() - started) < self._timeout:
            assert self._qemu is not None
            trouble, text = self._qemu.trouble(), self._console()
            if on_trial and not console.kernel_runs(text) and (trouble or waited > KVM_TRIAL_SECONDS):
                raise _KvmHangsError
            if console.hit_emulator_race(text):
                self._power_cycle()
                self._story_start = self._console_start
                continue
            if cause := console.fatal_cause(text, network=self._machine.network):
                time.sleep(1)  # the explanation follows the verdict
                raise self._lost(cause)
            if trouble and console.asked_for_reboot(text):
                self._follow_reboot()
                continue
            if trouble:
                raise self._lost(trouble.cause, trouble.remedy)
            # QEMU takes the connection whether or not the guest listens, so early tries must be short.
            with suppress(ToolError):
                done = self._ssh.run(_IDENTIFY, timeout=60, connect_timeout=3 + int(waited / 15))
                boot_id, _, name = console.plain(done.stdout).strip().partition("\n")
                if done.returncode == 0 and boot_id != self._boot_id:
                    self._boot_id, self.name = boot_id, name
                    return
                last_words = console.plain(done.stderr).strip()
                self._ssh.disconnect()  # it reached the boot that is ending, if anything
            time.sleep(0.3)
        remedy = (
            "raise --timeout if the machine is slow; the config must leave sshd and the core user working"
        )
        raise self._lost(
            f"ssh did not answer within {self._timeout:g} s ({last_words or 'no answer'})", remedy
        )

    def _follow_reboot(self) -> None:
        self._reboots += 1
        if self._reboots >= REBOOT_LOOP:
            remedy = "look for a unit that reboots the node, or that fails and has FailureAction=reboot"
            raise self._lost("the guest is in a reboot loop", remedy)
        self._power_cycle()

    def _console(self) -> str:
        return console.plain(self._wiring.console.read_bytes()[self._console_start :])

    def _lost(self, cause: str, remedy: str = "") -> BootError:
        """Return the error for a lost guest, with its reboots and what all of those boots said."""
        if self._reboots > 0:
            times = "once" if self._reboots == 1 else f"{self._reboots} times"
            cause += f" (it has rebooted {times} by itself)"
        story = console.plain(self._wiring.console.read_bytes()[self._story_start :])
        return BootError("\n".join([cause, *console.lines_that_matter(story)]), remedy=remedy)

    def _gone(self, cause: str) -> BootError:
        """Return the error for a broken connection, which is a RebootError if a reboot broke it."""
        assert self._qemu is not None
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        while not self._qemu.trouble() and time.monotonic() < deadline:
            time.sleep(0.2)
        if console.asked_for_reboot(self._console()):
            return RebootError(str(self._lost("the guest rebooted in the middle of a command")))
        return self._lost(cause)


@contextmanager
def booted(
    machine: Machine,
    config: Mapping[str, Any],
    served: Sequence[Path],
    *,
    console_log: Path,
    cache: Path,
    timeout: float = BOOT_SECONDS,
    progress: Progress = SILENT,
) -> Iterator[Guest]:
    """Boot a throwaway copy of the disk with an Ignition config, until ssh answers. Raises BootError."""
    with ExitStack() as stack:
        # Not in the cache, whose path may be too long for ssh's socket.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sysextctl-")))
        server = stack.enter_context(serving(served))
        wiring = Wiring(
            config=folder / "config.ign",
            console=console_log,
            scratch=stack.enter_context(scratch_folder(cache / "guests")),
            ssh_port=free_port(),
            http_port=server.server_port,
        )
        ssh = Ssh(folder, wiring.ssh_port)
        wiring.config.write_text(json.dumps(authorize(config, ssh.public_key)))
        console_log.parent.mkdir(parents=True, exist_ok=True)
        guest = Guest(machine, wiring, ssh, server, timeout)
        stack.callback(guest._power_off)
        with progress.task(f"booting {machine.disk.origin} for {machine.disk.architecture}"):
            guest._power_on(cache / "kvm-hangs", progress)
        yield guest


def _host_boot_id() -> bytes:
    return Path("/proc/sys/kernel/random/boot_id").read_bytes()
