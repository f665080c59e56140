"""Finds the subcommand of `sysextctl`, and turns failures into a message and an exit status."""

import atexit
import errno
import gc
import signal
import sys
from importlib import import_module
from typing import Any

import click

from sysextctl.base.about import VERSION
from sysextctl.base.errors import SysextError, did_you_mean
from sysextctl.cli.output import OutputError, examples, guard_stdout, print_failure

# The commands by job, in the order of the help. Each is `NAME_command` in the module named here.
JOBS = {
    "Describe what to build": {
        "init": "project",
        "new": "new",
        "list": "project",
        "versions": "updates",
        "outdated": "updates",
        "lock": "build",
    },
    "Build and sign": {"build": "build", "keygen": "keys", "sign": "keys", "retire-keys": "keys"},
    "Examine images": {
        "verify": "verify",
        "check": "check",
        "inspect": "contents",
        "diff": "contents",
        "find": "contents",
        "rebuild": "rebuild",
    },
    "Configure and boot nodes": {
        "render": "render_cluster",  # which adds to the group in render.py
        "test": "test",
        "boot": "boot",
    },
    "Publish and keep stores": {
        "matrix": "publishing",
        "publish": "publishing",
        "promote": "publishing",
        "ls": "stores",
        "withdraw": "publishing",
        "republish": "publishing",
        "prune": "stores",
    },
    "Look after your set-up": {"cache": "cache", "schema": "project", "completion": "completion"},
}
COMMANDS = {name: module for commands in JOBS.values() for name, module in commands.items()}

_INTERRUPTED = 130
_SYSTEM_REMEDIES = {
    errno.ENOSPC: "free some space, or point --cache or --out at another disk",
    errno.EDQUOT: "free some space, or point --cache or --out at another disk",
    errno.EACCES: "check its owner and mode, or choose another folder",
    errno.EROFS: "choose a writable folder",
}


def _load(name: str) -> click.Command:
    module = import_module(f"sysextctl.cli.{COMMANDS[name]}")
    command: click.Command = getattr(module, f"{name.replace('-', '_')}_command")
    return command


class _Commands(click.Group):
    """Imports a subcommand's module only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the names of the commands, in the order of the help."""
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the commands' summaries, with a heading for each job."""
        width = max(map(len, COMMANDS))
        room = formatter.width - width - 6  # as click leaves for a summary
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(n.ljust(width), _load(n).get_short_help_str(room)) for n in names])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import and return a command, or fail with the closest name."""
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"no such command '{cmd_name}'; {did_you_mean(cmd_name, COMMANDS)}")
        return _load(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command. If it fails, print the error and exit with its status."""
        try:
            return super().invoke(ctx)
        except SysextError as error:
            failure = error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of our output has gone
        except OSError as error:
            remedy = _SYSTEM_REMEDIES.get(error.errno or 0, "")
            failure = SysextError(error.strerror or str(error), place=error.filename, remedy=remedy)
        except KeyboardInterrupt:
            failure = SysextError("interrupted", remedy="earlier output is intact; run the command again")
            failure.exit_status = _INTERRUPTED
        print_failure(ctx, failure)
        raise click.exceptions.Exit(failure.exit_status)


@click.group(
    "sysextctl",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=examples(
        "sysextctl init",
        "sysextctl keygen keys",
        "sysextctl build --keys keys",
        "sysextctl verify dist --keyring keys/openpgp.gpg",
    ),
)
@click.version_option(VERSION, message="sysextctl %(version)s")
def cli() -> None:
    """Build, sign, test and publish systemd system extensions for Flatcar Container Linux.

    Exit status: 0 success; 1 a download, verification, check or test failed; 2 wrong usage, recipe or
    project file.
    """


def main() -> None:
    """Run the command line, and exit with its status."""
    # CI systems cancel a job with SIGTERM: clean up as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports make most of the objects that a run ever has, and searching them for cycles frees nothing.
    # These two lines save about a tenth of a cold build, and a fifth of one that has nothing to do.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    guard_stdout()
    try:
        cli(prog_name="sysextctl")
    except OutputError as error:  # of --help or --version, which click prints before any command runs
        print_failure(None, error)
        sys.exit(error.exit_status)
