"""Every example in the manual is read by what a user would give it to. Other tests run the longer ones."""

import ast
import inspect
import itertools
import json
import re
import shlex
import subprocess
import textwrap
from typing import NamedTuple

import click
import msgspec
import pytest
import yaml

import sysextctl
from sysextctl.base.models import decode
from sysextctl.base.yamlfile import parse_yaml
from sysextctl.builder.recipe.model import Recipe
from sysextctl.cli.main import cli
from sysextctl.project.model import Project
from tests.support.manual import CODE_BLOCK, PAGES, prose
from tests.support.recipes import ROOT

# The first key of each example that is another program's: Cluster API's, Prometheus's, Butane's or a CI's.
FOREIGN_KEYS = {"apiVersion", "joinConfiguration", "machineDeployments", "groups", "variant", "jobs"}


class Block(NamedTuple):
    place: str
    language: str
    text: str


def blocks(*languages):
    found = []
    for page in PAGES:
        text = page.read_text()
        for match in CODE_BLOCK.finditer(text):
            line = text.count("\n", 0, match.start()) + 1
            found.append(Block(f"{page.relative_to(ROOT)}:{line}", match[1], textwrap.dedent(match[2])))
    return [block for block in found if not languages or block.language in languages]


def each(*languages):
    return pytest.mark.parametrize("block", blocks(*languages), ids=lambda block: block.place)


def script_of(block):
    text = block.text.replace("\\\n", "")
    return "\n".join(re.findall(r"(?m)^\$ (.*)", text)) if block.language == "console" else text


def arguments_of(program, script):
    """Yield the arguments of each call of a program, up to a pipe, a redirection or a comment."""
    for match in re.finditer(rf"(?m)(?:^|[(|&;]|sudo|=\S*) *(?:/opt/bin/)?{program} (.*)", script):
        words = shlex.shlex(match[1], posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield list(itertools.takewhile(lambda word: word[:1] not in tuple("|&;<>)"), words))


def resolve(arguments):
    """Return the subcommand that the first arguments name, and the rest."""
    command = cli
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        _, command, arguments = command.resolve_command(click.Context(command), arguments)
    return command, arguments


def parse(arguments):
    command, rest = resolve(arguments)
    if not {"--help", "--version"} & set(rest[:1]):
        command.make_context("sysextctl", rest)


def unknown_options(span):
    command, rest = resolve(span.removeprefix("sysextctl ").split())
    # A sentence may say `render --from` for all the formats of `render`.
    commands = [command, *getattr(command, "commands", {}).values()]
    known = {name for each in commands for param in each.params for name in param.opts + param.secondary_opts}
    return {word.partition("=")[0] for word in rest if word.startswith("--")} - known - {"--", "--help"}


def test_each_block_names_a_language_that_is_tested_here_or_is_output():
    known = {"sh", "console", "yaml", "json", "python", "text", "markdown", "mermaid"}
    assert [block.place for block in blocks() if block.language not in known] == []


@each("sh", "console")
def test_commands_parse(block):
    script = script_of(block)
    subprocess.run(["bash", "-n"], input=script, text=True, check=True, timeout=30)
    for arguments in arguments_of("sysextctl", script):
        parse(arguments)
    for target, *_ in arguments_of("make", script):
        assert re.search(rf"(?m)^{target}:", (ROOT / "Makefile").read_text())
    for name, *_ in arguments_of("sysextctl-node", script):
        program = (ROOT / "sysextctl/node/scripts/sysextctl-node.sh").read_text()
        assert name in re.search(r"usage: sysextctl-node (.*)", program)[1].split()


@pytest.mark.parametrize(
    "script", ["sysextctl biuld", "A=b sysextctl build --lokced | cat", "x $(sysextctl ls --a)"]
)
def test_a_wrong_command_would_be_seen(script):
    (arguments,) = arguments_of("sysextctl", script)
    with pytest.raises(click.UsageError):
        parse(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_within_sentences_have_their_options(page):
    names = "|".join(cli.list_commands(click.Context(cli)))
    spans = re.findall(r"`([^`]+)`", prose(page).replace("\n", " "))
    # `sysextctl handover ...` is the text that a rotation signs.
    command = re.compile(rf"sysextctl (?!handover )[a-z]+( |$)|({names}) (\S+ )*--")
    commands = filter(command.match, spans)
    assert {span: unknown_options(span) for span in commands if unknown_options(span)} == {}


@each("yaml")
def test_yaml_is_part_of_a_project_file_or_a_recipe_or_is_another_programs(block):
    keys = list(next(yaml.safe_load_all(block.text)))
    if keys[0] in FOREIGN_KEYS:
        return
    if set(keys) <= {field.encode_name for field in msgspec.structs.fields(Project)}:
        model, required = Project, {}
    else:
        model, required = Recipe, {"name": "agent", "description": "An example"}
    rest = "".join(f"{key}: {value}\n" for key, value in required.items() if key not in keys)
    decode(parse_yaml(block.text + rest, block.place), model)


@each("json")
def test_json_parses(block):
    assert isinstance(json.loads(block.text), dict)


@each("python")
def test_python_calls_the_api_as_it_is_declared(block):
    for node in ast.walk(ast.parse(block.text)):
        if isinstance(node, ast.Call) and re.fullmatch(r"sysextctl\.\w+", ast.unparse(node.func)):
            function = getattr(sysextctl, node.func.attr)
            inspect.signature(function).bind(
                *node.args, **{keyword.arg: keyword for keyword in node.keywords}
            )
