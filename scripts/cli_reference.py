"""`python -m scripts.cli_reference` writes docs/reference/cli.md from the command line's parsers."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import click

from scripts.packages import ROOT
from sysextctl.base.files import write_atomic
from sysextctl.cli.main import JOBS, cli

PAGE = ROOT / "docs/reference/cli.md"

# Shared options that come together, each set by the name that a command which takes all of them links to.
SETS = {
    "workspace": ("--file", "--arch", "--recipes", "--cache", "--mirror", "--offline", "--ca-file"),
    "check": ("--host", "--strict"),
    "node": ("--pin", "--version", "--pool", "--out", "--keyring"),
    "store": ("--store", "--from", "--url"),
    "guest": (
        *("--flatcar", "--flatcar-keyring", "--image", "--memory", "--cpus"),
        *("--network", "--accel", "--timeout", "--logs"),
    ),
}

INTRODUCTION = """\
<!-- Written by `make cli-reference`. Edit the help texts in sysextctl/cli/ instead. -->
# Command line

`sysextctl COMMAND --help` says more about a command, and gives examples.
Options that several commands take are [explained once](#shared-options).
Every command takes [`--json`](project.md#output-and-exit-status), except {without_json}.
"""


@dataclass(frozen=True)
class Option:
    flag: str
    """Its long name, like `--file`."""
    line: str
    """Its item in a list. Two options are the same if these are."""


@dataclass(frozen=True)
class Command:
    job: str
    name: str
    arguments: tuple[str, ...]
    summary: str
    options: tuple[Option, ...]
    has_json: bool


def as_markdown(text: str) -> str:
    """Return a help text on one line, with its flags and variables as code."""
    text = re.sub(r"\s+", " ", text)
    return re.sub(
        r"`[^`]*`|(?<![\w-])(--[a-z][a-z-]*|\$\{?[A-Z_]+\}?)", lambda m: f"`{m[0].strip('`')}`", text
    )


def read_option(option: click.Option, context: click.Context) -> Option:
    record = option.get_help_record(context)
    assert record, "no option is hidden"
    text = re.sub(r"  \[(.*)\]$", lambda note: f" ({note[1]})", record[1])
    variable = f" or `${option.envvar}`" if option.envvar else ""
    return Option(max(option.opts, key=len), f"- `{record[0]}`{variable}: {as_markdown(text)}")


def summarise(text: str, arguments: Sequence[str]) -> str:
    """Return the first sentence of a command's help, and those that say what an argument is."""
    first, *rest = re.split(r"(?<=\w\.)\s+(?=[A-Z])", text.strip())
    names = set(re.findall("[A-Z]+", " ".join(arguments)))
    return as_markdown(" ".join([first, *(sentence for sentence in rest if sentence.split()[0] in names)]))


def read_commands(job: str, group: click.Group, names: Iterable[str], prefix: str = "") -> Iterator[Command]:
    """Yield these commands of a group, with a group's subcommands in its place."""
    for name in names:
        command = group.get_command(click.Context(group), name)
        assert command
        if isinstance(command, click.Group):
            yield from read_commands(job, command, command.commands, f"{name} ")
            continue
        context = click.Context(command, **cli.context_settings)  # click caches the names of --help
        options = [read_option(each, context) for each in command.params if isinstance(each, click.Option)]
        arguments = tuple(command.collect_usage_pieces(context)[1:])
        yield Command(
            job=job,
            name=prefix + name,
            arguments=arguments,
            summary=summarise(command.help or "", arguments),
            options=tuple(option for option in options if option.flag != "--json"),
            has_json=any(option.flag == "--json" for option in options),
        )


def shared_options(commands: Sequence[Command]) -> dict[str, Option]:
    """Return, for each flag, the commonest meaning that several commands give it."""
    counts = Counter(option for command in commands for option in command.options)
    shared: dict[str, Option] = {}
    for option, count in counts.most_common():
        if count > 1:
            shared.setdefault(option.flag, option)
    return shared


def describe(command: Command, shared: dict[str, Option]) -> str:
    flags = [option.flag for option in command.options if shared.get(option.flag) == option]
    own = [option.line for option in command.options if option.flag not in flags]
    sets = [name for name, members in SETS.items() if set(members) <= set(flags)]
    taken = [f"[{name}](#{name}-options)" for name in sets]
    taken += [f"`{flag}`" for flag in flags if not any(flag in SETS[name] for name in sets)]
    usage = f"    sysextctl {' '.join([command.name, *command.arguments])}"
    options = f"Shared options: {', '.join(taken)}." if taken else ""
    return "\n\n".join(filter(None, [f"### {command.name}", usage, command.summary, "\n".join(own), options]))


def page() -> str:
    commands = [command for job, names in JOBS.items() for command in read_commands(job, cli, names)]
    shared = shared_options(commands)
    without_json = ", ".join(f"`{command.name}`" for command in commands if not command.has_json)
    parts = [INTRODUCTION.format(without_json=without_json).strip()]
    for job in JOBS:
        parts += [f"## {job}", *(describe(command, shared) for command in commands if command.job == job)]
    parts.append("## Shared options")
    others = sorted(shared.keys() - {flag for flags in SETS.values() for flag in flags})
    for name, flags in {**SETS, "other": others}.items():
        parts += [f"### {name.capitalize()} options", "\n".join(shared[flag].line for flag in flags)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    write_atomic(PAGE, page().encode())
