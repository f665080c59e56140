"""Defines the options that several commands share, so that each is spelled and explained once."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import sysextctl
from sysextctl.base.arch import Arch
from sysextctl.base.errors import InputError
from sysextctl.base.tasks import outside_workers
from sysextctl.base.urls import is_url, parse_http_url, redact
from sysextctl.cli.output import JSON_WANTED, stderr_progress

Command = Callable[..., Any]


class _Path(click.Path):
    """Refuses an empty path, which an unset variable gives and which would mean the current folder."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Return the path, or fail with a usage error."""
        if value == "":
            self.fail("the path is empty", param, ctx)
        return super().convert(value, param, ctx)


FILE = _Path(dir_okay=False, path_type=Path)
FOLDER = _Path(file_okay=False, path_type=Path)


def _parse_mirrors(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    mirrors = {}
    for value in values:
        prefix, equals, url = value.partition("=")
        if not equals or not is_url(prefix):
            remedy = "write it like --mirror https://github.com=https://mirror.example.org/github"
            raise InputError(f"--mirror needs PREFIX=URL, not '{redact(value)}'", remedy=remedy)
        mirrors[prefix] = parse_http_url(url, credentials=True)
    return mirrors


def _remember_json(context: click.Context, option: click.Parameter, wanted: bool) -> bool:
    context.meta[JSON_WANTED] = wanted
    return wanted


def _only_if_given(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Sequence[str]:
    """Drop an option's default, since the project file comes before it."""
    return () if context.get_parameter_source(option.name or "") is ParameterSource.DEFAULT else values


_SETTINGS = {
    "file": click.option("-f", "--file", type=FILE, help="The project file.  [default: sysext.yaml]"),
    "architectures": click.option(
        "--arch",
        "architectures",
        multiple=True,
        metavar="ARCH",
        shell_complete=lambda context, option, typed: [a.value for a in Arch if a.startswith(typed)],
        help="x86-64 or arm64; repeatable.  [default: the project file's list, else both]",
    ),
    "recipes": click.option(
        "--recipes",
        multiple=True,
        type=FOLDER,
        help="Recipes to search before the bundled ones.  [default: recipes/ beside the project file]",
    ),
    "cache": click.option(
        "--cache",
        type=FOLDER,
        envvar="SYSEXTCTL_CACHE",
        help="Where downloads are kept.  [default: sysextctl/ under XDG_CACHE_HOME]",
    ),
    "mirrors": click.option(
        "--mirror",
        "mirrors",
        multiple=True,
        metavar="PREFIX=URL",
        envvar="SYSEXTCTL_MIRROR",
        callback=_parse_mirrors,
        help="Fetch every URL that starts with PREFIX from URL instead; repeatable.",
    ),
    "offline": click.option("--offline", is_flag=True, help="Use no network: only the lock and the cache."),
    "ca_file": click.option(
        "--ca-file", type=FILE, envvar="SYSEXTCTL_CA_FILE", help="A further CA to trust, as a PEM file."
    ),
    "hosts": click.option(
        "--host",
        "hosts",
        multiple=True,
        default=["flatcar-stable"],
        callback=_only_if_given,
        metavar="HOST",
        help="flatcar-stable, -lts, -beta or -alpha, flatcar-VERSION, a contents listing or a root folder; "
        "repeatable.  [default: the project file's, else flatcar-stable]",
    ),
    "strict": click.option(
        "--strict/--no-strict",
        default=None,
        help="Fail on a warning, and on what could not be checked.  [default: the project file's]",
    ),
}
NETWORK = ("mirrors", "offline", "ca_file")
WORKSPACE = ("file", "architectures", "recipes", "cache", *NETWORK)
CHECKS = ("hosts", "strict")


def with_settings(*fields: str) -> Callable[[Command], Command]:
    """Add the options for these fields of Settings, or for WORKSPACE, and pass the command one `settings`."""
    fields = fields or WORKSPACE

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(*arguments: Any, **options: Any) -> Any:
            chosen = {name: options.pop(name) for name in fields}
            settings = sysextctl.Settings(progress=stderr_progress(), **chosen)
            return command(*arguments, settings=settings, **options)

        decorated: Command = gather
        for name in reversed(fields):
            decorated = _SETTINGS[name](decorated)
        return decorated

    return decorate


json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    is_eager=True,
    callback=_remember_json,
    help="Print the result as JSON.",
)
out_option = click.option("--out", type=FOLDER, default="dist", show_default=True, help="The output folder.")
keys_option = click.option(
    "--keys", type=FOLDER, help="A folder from `sysextctl keygen`.  [default: $SYSEXTCTL_OPENPGP_KEY]"
)
keyring_option = click.option(
    "--keyring", type=FILE, help="The public keyring to trust.  [default: the project file's]"
)


@outside_workers
def complete_recipes(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Return the names of recipes that start with what was typed, for shell completion."""
    from sysextctl.api.project import recipe_names  # loads YAML, which --help must not

    folders = list(context.params.get("recipes") or [Path("recipes")])
    return [name for name in recipe_names(folders) if name.startswith(typed)]


extensions_argument = click.argument(
    "extensions", nargs=-1, metavar="[NAME[@VERSION]]...", shell_complete=complete_recipes
)
locked_option = click.option("--locked", is_flag=True, help="Fail rather than change sysext.lock.")


def _parse_versions(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    versions = {}
    for value in values:
        parts = re.fullmatch("([^=@]+)[=@](.+)", value)
        if not parts or parts[1] in versions:
            cause = f"--version needs NAME=VERSION, once for each name, not '{value}'"
            raise InputError(cause, remedy="write it like --version kubernetes=1.36; quote a ${VARIABLE}")
        versions[parts[1]] = parts[2]
    return versions


pool_option = click.option("--pool", metavar="NAME", help="A pool of the project file.")
_pin_option = click.option(
    "--pin",
    type=click.Choice(["hash", "signature"], case_sensitive=False),
    default="hash",
    show_default=True,
    help="Trust images by their hash, or by the keyring's signature, which serves both architectures.",
)
_NODE_OPTIONS = (
    click.argument("extensions", nargs=-1, metavar="[NAME[@VERSION]]..."),
    _pin_option,
    click.option(
        "--version",
        "versions",
        multiple=True,
        metavar="NAME=VERSION",
        callback=_parse_versions,
        help="Which version the node runs; repeatable. With --pin signature it may be a ${VARIABLE}.",
    ),
    pool_option,
    out_option,
    keyring_option,
)
_STORE_OPTIONS = (
    click.option("--store", metavar="NAME", help="A store of the project file: both --from and --url."),
    click.option(
        "--from", "source", metavar="URL", help="Read the published, signed indexes instead of --out."
    ),
    click.option("--url", metavar="URL", help="Where nodes download from.  [default: the project file's]"),
)
role_option = click.option(
    "--role",
    type=click.Choice(["controller", "worker"], case_sensitive=False),
    default="worker",
    show_default=True,
    help="Which snippets the node gets.",
)


def with_node_options(
    command: Command, others: Sequence[Command] = _STORE_OPTIONS, *, pin: bool = True
) -> Command:
    """Add the options that choose images, and pass the command one `node`, with any `--role` in it.

    The command raises InputError for both `--pool` and `--role`.
    """

    @functools.wraps(command)
    def gather(*arguments: Any, out: Path, source: str | None = None, **options: Any) -> Any:
        names = ("extensions", "pin", "versions", "url", "keyring", "role", "pool", "store")
        chosen = {name: options.pop(name) for name in names if name in options}
        role_source = click.get_current_context().get_parameter_source("role")
        if chosen["pool"] is not None and role_source is ParameterSource.COMMANDLINE:
            raise InputError("--pool excludes --role, since a pool has its own", remedy="leave out --role")
        return command(
            *arguments,
            node=sysextctl.NodeOptions(source=out if source is None else source, **chosen),
            **options,
        )

    decorated: Command = gather
    for option in reversed((*_NODE_OPTIONS, *others)):
        if pin or option is not _pin_option:
            decorated = option(decorated)
    return decorated


_GUEST_OPTIONS = {
    "flatcar": click.option(
        "--flatcar", metavar="RELEASE", help="stable, beta, alpha, lts or a version.  [default: stable]"
    ),
    "flatcar_keyring": click.option(
        "--flatcar-keyring", type=FILE, help="Trust this key instead of Flatcar's, for your own builds of it."
    ),
    "image": click.option("--image", type=FILE, help="Boot this qcow2 or raw disk image instead."),
    "memory": click.option(
        "--memory", default=2048, show_default=True, metavar="MIB", help="The guest's memory."
    ),
    "cpus": click.option("--cpus", default=2, show_default=True, help="The guest's CPUs."),
    "network": click.option("--network", is_flag=True, help="Let the guest reach all that this machine can."),
    "accel": click.option(
        "--accel",
        type=click.Choice(["auto", "kvm", "tcg"], case_sensitive=False),
        default="auto",
        show_default=True,
        help="auto takes KVM if a boot shows that it works, else emulation (tcg).",
    ),
    "timeout": click.option(
        "--timeout",
        default=600,
        show_default=True,
        metavar="SECONDS",
        help="For a boot, and each wait after it.",
    ),
}
_logs_option = click.option(
    "--logs",
    type=FOLDER,
    default="test-logs",
    show_default=True,
    help="Where a failure leaves the console and the journal.",
)


def with_guest(command: Command) -> Command:
    """Add all that describes a boot, and pass the command `node`, `guest`, `logs` and `settings`."""

    @functools.wraps(command)
    def gather(*arguments: Any, **options: Any) -> Any:
        guest = sysextctl.GuestOptions(**{name: options.pop(name) for name in _GUEST_OPTIONS})
        return command(*arguments, guest=guest, **options)

    decorated = _logs_option(with_settings()(gather))
    for option in reversed(_GUEST_OPTIONS.values()):
        decorated = option(decorated)
    return with_node_options(decorated, [role_option])
