"""Fills in a template's variables without Go. tests/consumers/ compares this with the real clusterctl."""

import re
from fnmatch import fnmatchcase

import yaml

# Azure's webhook parses it. Nobody has the private key.
SSH_KEY = (
    "c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSU5ydXJS"
    "VUFUOC9jeGNkc0dWajJ3b1NJZjZrU21vYVQ4Zkg3aUhlMi84aCs="
)
VARIABLES = {
    "CLUSTER_NAME": "demo",
    "FLATCAR_VERSION": "4593.2.5",
    "WORKER_MACHINE_COUNT": "2",
    "CLUSTER_IDENTITY_NAME": "identity",
    "AZURE_LOCATION": "westeurope",
    "AZURE_SSH_PUBLIC_KEY_B64": SSH_KEY,
    "AZURE_SUBSCRIPTION_ID": "subscription",
    "AZURE_TENANT_ID": "tenant",
    "AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY": "client",
    "AZURE_CONTROL_PLANE_MACHINE_TYPE": "Standard_D2s_v5",
    "AZURE_NODE_MACHINE_TYPE": "Standard_D4s_v5",
}


def substitute(text, variables):
    """Raises KeyError for a variable that is unset and has no default."""
    text = re.sub(r"\$\{\s*([\w$]+)\s*\}", r"${\1}", text)
    return _expand(text, 0, variables, nested=False)[0]


def generate(text, **variables):
    """The objects that `clusterctl generate cluster` would print."""
    documents = yaml.load_all(substitute(text, VARIABLES | variables), yaml.CSafeLoader)
    return [document for document in documents if document]


def _expand(text, at, variables, nested):
    result = ""
    special = re.compile(r"\$\{|\}" if nested else r"\$\$|\$\{")
    while found := special.search(text, at):
        result, at = result + text[at : found.start()], found.end()
        if found[0] == "}":
            return result, at
        if found[0] == "$$":
            result += "$"
            continue
        head = re.compile(r"(\w+)(:[-=?+]|=|%|#|(?=\}))").match(text, at)
        assert head, f"bad substitution: {text[found.start() :][:40]}"
        argument, at = _expand(text, head.end(), variables, nested=True)
        result += _apply(variables.get(head[1], "") if argument else variables[head[1]], head[2], argument)
    assert not nested, "missing closing brace"
    return result + text[at:], len(text)


def _apply(value, operator, argument):
    cuts = range(len(value) + 1)
    if operator == "%":
        return next((value[:n] for n in reversed(cuts) if fnmatchcase(value[n:], argument)), value)
    if operator == "#":
        return next((value[n:] for n in cuts if fnmatchcase(value[:n], argument)), value)
    return value or argument
