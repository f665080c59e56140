"""The reference of the command line is current, and gives each command the options that its parser has."""

import re

import click

from scripts import cli_reference
from sysextctl.cli.main import cli


def parsers(group=cli, prefix=""):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        is_group = isinstance(command, click.Group)
        yield from parsers(command, f"{name} ") if is_group else [(prefix + name, command)]


def test_the_page_is_current():
    assert cli_reference.PAGE.read_text() == cli_reference.page(), "run `make cli-reference`"


def test_a_reader_who_follows_the_links_finds_just_the_options_of_each_command():
    sections = dict(re.findall(r"(?ms)^### (.*?)\n(.*?)(?=^#|\Z)", cli_reference.page()))

    def flags(heading):
        found = set(re.findall(r"(?m)^- `(?:-\w, )?(--[a-z-]+)", sections[heading]))
        shared = "".join(re.findall("Shared options: .*", sections[heading]))
        linked = (flags(f"{name.capitalize()} options") for name in re.findall(r"\[(\w+)\]", shared))
        return found.union(re.findall("--[a-z-]+", shared), *linked)

    for name, command in parsers():
        real = {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
        assert flags(name) == real - {"--json"}, name
