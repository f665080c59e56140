"""Lists the commands that a shell script may run, as far as its text shows. It runs none, and does no I/O.

It knows plain variables, repeats a `for` loop for each item, and follows a test that compares that item with
a word. Both branches of any other condition count. A function counts at each call, with its arguments; one
that is never seen to be called counts where it is defined.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

_BLOCK_WORDS = frozenset({"if", "then", "elif", "else", "fi", "while", "until", "done", "{", "}"})
_IDLE_WORDS = frozenset({"do", "export", "local"})
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")
_HERE_DOCUMENT = re.compile(r"(<<-?\s*['\"]?(\w+)['\"]?[^\n]*)\n.*?^\s*\2$", re.DOTALL | re.MULTILINE)
_REDIRECTION = re.compile(r"(?<=\s)[0-9](?=[<>])")
_LONGEST_VALUE = 4096
_MOST_STEPS = 50_000  # after these, no loop is repeated, and no call is followed
_DEEPEST_CALL = 8
# No script can hold these words, as parentheses end a command.
_DEFINE, _CALL, _RETURN = "()", "(", ")"


@dataclass
class _Loop:
    start: int
    depth: int  # of the conditions around it
    name: str
    items: list[str]  # those still to come


def is_literal(word: str) -> bool:
    """Return whether a script's word means just what it says, with no variable or pattern in it."""
    return bool(word) and not re.search(r"[$`*?\[{]", word)


def commands_of(script: str) -> Iterator[list[str]]:
    """Yield the words of each command, with variables filled in. Output into a file is the command `>`."""
    commands = _with_calls([words for words in _split(script) if words])
    flow = _Flow(commands)
    while flow.position < len(commands):
        words = commands[flow.position]
        flow.position += 1
        if not flow.steer(words) and False not in flow.branches and (rest := _assigned(words, flow.values)):
            yield [_filled(word, flow.values) for word in rest]


def _with_calls(commands: list[list[str]]) -> list[list[str]]:
    """Return the commands with a function's body in place of each call, between _CALL and _RETURN."""
    called = {words[0] for words in commands}
    spans = {name: span for name, span in _functions(commands) if name in called}
    ends = {span.start: span.stop for span in spans.values()}
    result: list[list[str]] = []

    def add(position: int, stop: int, active: tuple[str, ...]) -> None:
        while position < stop:
            name, *arguments = words = commands[position]
            may_call = name not in active and len(active) < _DEEPEST_CALL and len(result) < _MOST_STEPS
            if name in spans and may_call:
                result.append([_CALL, *arguments])
                add(spans[name].start + 1, spans[name].stop, (*active, name))
                result.append([_RETURN])
            elif name != _DEFINE:
                result.append(words)
            position = ends.get(position, position + 1)

    add(0, len(commands), ())
    return result


def _functions(commands: Sequence[list[str]]) -> Iterator[tuple[str, range]]:
    """Yield each function's name, and its positions from the name to the closing brace."""
    opened: list[int] = []
    for position, words in enumerate(commands):
        if words == ["{"]:
            opened.append(position)
        elif words == ["}"] and opened and (start := opened.pop()) and commands[start - 1][0] == _DEFINE:
            yield commands[start - 1][-1], range(start - 1, position + 1)


class _Flow:
    """Keeps track of where a script is: its position, variables, loops and conditions."""

    def __init__(self, commands: Sequence[list[str]]) -> None:
        self.position = 0
        self.values: dict[str, str] = {}
        self.branches: list[bool | None] = []  # whether each is taken; None if that is unknown
        self._commands = commands
        self._loops: list[_Loop] = []
        self._arguments: list[list[str]] = [[]]  # of each call under way; the script's own are unknown
        self._steps = 0

    def steer(self, words: list[str]) -> bool:
        """Follow a word of the shell's own, and return whether it was one."""
        self._steps += 1
        keyword = words[0]
        if keyword in ("for", "while", "until"):
            items = " ".join(_filled(item, self.values) for item in words[3:]).split()
            self._loops.append(_Loop(self.position, len(self.branches), "".join(words[1:2]), items[::-1]))
            self._next_item()
        elif keyword == "done" and self._loops:
            del self.branches[self._loops[-1].depth :]
            if self._steps > _MOST_STEPS or not self._next_item():
                self._loops.pop()
        elif keyword == "if":
            self.branches.append(self._verdict())
        elif keyword in ("elif", "else", "fi") and self.branches:
            taken = self.branches.pop()
            if keyword != "fi":
                self.branches.append(None if taken is None or keyword == "elif" else not taken)
        elif keyword in (_CALL, _RETURN, "shift"):
            self._pass_arguments(keyword, words[1:])
        return keyword in _BLOCK_WORDS or keyword in ("for", "shift", _CALL, _RETURN)

    def _pass_arguments(self, keyword: str, words: list[str]) -> None:
        if keyword == _CALL:
            self._arguments.append([_filled(word, self.values) for word in words])
        elif keyword == "shift":
            del self._arguments[-1][: int(words[0]) if words and re.fullmatch("[0-9]", words[0]) else 1]
        elif len(self._arguments) > 1:
            self._arguments.pop()
        for number in range(1, 10):
            self.values.pop(str(number), None)
        self.values.update(zip("123456789", self._arguments[-1], strict=False))

    def _next_item(self) -> bool:
        loop = self._loops[-1]
        if not loop.items:
            return False
        self.values[loop.name], self.position = loop.items.pop(), loop.start
        return True

    def _verdict(self) -> bool | None:
        match self._commands[self.position : self.position + 2]:
            case [["[" | "test", left, "=" | "!=" as sign, right, *end], ["then"]] if end in ([], ["]"]):
                variable, sides = _VARIABLE.fullmatch(left), [_filled(w, self.values) for w in (left, right)]
                is_item = variable and any(loop.name in variable.groups()[:2] for loop in self._loops)
                if is_item and is_literal(right) and is_literal(sides[0]):
                    return (sides[0] == sides[1]) == (sign == "=")
        return None


def _split(script: str) -> Iterator[list[str]]:
    """Yield the words of each simple command, and each word that opens or closes a block by itself."""
    for line in _HERE_DOCUMENT.sub(r"\1", script).replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(_REDIRECTION.sub("", re.sub(r"(^|\s)#.*", "", line)), None, True, True)
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            tokens = iter(list(lexer))
        except ValueError:  # a quotation that runs over several lines
            continue
        words: list[str] = []
        for token in tokens:
            if token in (">", ">>", "<", "<<", ">&", "&>"):
                if (target := next(tokens, "")) and token == ">":
                    yield [">", target]
            elif token == _DEFINE and words:
                yield [_DEFINE, words[-1]]
                words = []
            elif token and not token.strip("();|&"):
                yield words
                words = []
            elif not words and (token in _BLOCK_WORDS or token == "!"):
                yield [token]
            elif words or token not in _IDLE_WORDS:
                words.append(token)
        yield words


def _assigned(words: list[str], values: dict[str, str]) -> list[str]:
    """Note the variables that a command sets, and return its other words."""
    if words[0] == ":" and (default := re.fullmatch(r"\$\{(\w+):?=(.*)\}", words[-1])):
        values.setdefault(default[1], _filled(default[2], values))
    for position, word in enumerate(words):
        if not (assignment := _ASSIGNMENT.fullmatch(word)):
            return words[position:]
        values[assignment[1]] = _filled(assignment[2], values)
    return []


def _filled(word: str, values: Mapping[str, str]) -> str:
    """Return a word with its variables filled in. An unknown one stays as it is written."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return values.get(name, found[3] if found[3] is not None else "" if name == "DPKG_ROOT" else found[0])

    return _VARIABLE.sub(value, word[:_LONGEST_VALUE])[:_LONGEST_VALUE]
