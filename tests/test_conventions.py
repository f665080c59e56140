"""The source keeps to the conventions in docs/internals/architecture.md that no linter checks."""

import ast
import os
import re
from pathlib import Path

import pytest
from radon.complexity import cc_visit
from radon.visitors import Function

import sysextctl

PACKAGE = Path(sysextctl.__file__).parent
MODULES = {
    str(Path(folder, name).relative_to(PACKAGE)): Path(folder, name).read_text()
    for folder, _, names in os.walk(PACKAGE, followlinks=True)
    for name in names
    if name.endswith(".py")
}
PARTS = sorted({path.split("/")[0] for path in MODULES})


def modules(part):
    return [(path, text) for path, text in sorted(MODULES.items()) if path.split("/")[0] == part]


def functions(tree):
    """Yield each function of a module and each method, with whether its name and its class's are public."""
    for node in tree.body:
        for member in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(member, ast.FunctionDef):
                yield member, not (node.name.startswith("_") or member.name.startswith("_"))


def raised(function, helpers, seen=()):
    """Return the errors that a function raises, itself or through the private helpers of its module."""
    found = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            found.add(ast.unparse(node.exc.func).rpartition(".")[2])
        if isinstance(node, ast.Call):
            name = ast.unparse(node.func).removeprefix("self.")
            if name in helpers and name not in seen:
                found |= raised(helpers[name], helpers, (*seen, name))
    for handler in (node for node in ast.walk(function) if isinstance(node, ast.ExceptHandler)):
        if not any(isinstance(node, ast.Raise) for node in ast.walk(handler)):
            found -= set(re.findall(r"\w+", ast.unparse(handler.type)))
    return {name for name in found if name.endswith("Error")}


def is_exempt(function):
    """A property is a value, and click shows a command's docstring as its help."""
    decorators = " ".join(map(ast.unparse, function.decorator_list))
    return bool(re.search("property|command|group|override", decorators))


@pytest.mark.parametrize("part", PARTS)
def test_a_public_function_says_what_it_does_and_what_it_raises(part):
    faults = []
    for path, text in modules(part):
        found = list(functions(ast.parse(text)))
        helpers = {function.name: function for function, public in found if not public}
        for function in (function for function, public in found if public and not is_exempt(function)):
            docstring = ast.get_docstring(function) or ""
            if not docstring:
                faults.append(f"{path}: {function.name} has no docstring")
            elif unnamed := sorted(name for name in raised(function, helpers) if name not in docstring):
                faults.append(f"{path}: {function.name} does not name {', '.join(unnamed)}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("part", PARTS)
def test_no_function_is_above_complexity_20(part):
    blocks = [(path, block) for path, text in modules(part) for block in cc_visit(text)]
    assert [
        f"{p}: {b.name} {b.complexity}" for p, b in blocks if isinstance(b, Function) and b.complexity > 20
    ] == []


def test_fewer_than_30_imports_are_inside_functions():
    inside = {
        f"{path}:{node.lineno}"
        for path, text in MODULES.items()
        for function, _ in functions(ast.parse(text))
        for node in ast.walk(function)
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert len(inside) < 30, "\n".join(sorted(inside))


def test_a_function_that_imports_never_runs_in_a_worker():
    unguarded = [
        f"{path}: {function.name}"
        for path, text in MODULES.items()
        for function, _ in functions(ast.parse(text))
        if any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(function))
        and "outside_workers" not in map(ast.unparse, function.decorator_list)
    ]
    assert unguarded == []
