"""The language of a neuron's equations: from text to trees over a fixed set of operations.

`docs/neurons.md` describes it. The build reads this module, so it needs only the standard library.
"""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple, NoReturn

MAX_STATES = 8
MAX_PARAMETERS = 24
MAX_STATEMENTS = 32
MAX_LENGTH = 300  # of a statement
MAX_TEXT = 2000  # of them all
MAX_NESTING = 16
MAX_OPERATIONS = 128  # in a neuron, once constants are worked out
MAX_EXPONENT = 16
MAX_NUMBER = 1e30

NAME = r"[A-Za-z][A-Za-z0-9_]*"
INPUTS = ("I", "s", "threshold")
FUNCTIONS: dict[str, Callable[..., float]] = {
    "exp": math.exp,
    "log": math.log,
    "sqrt": math.sqrt,
    "tanh": math.tanh,
    "sigmoid": lambda x: (1 + math.tanh(x / 2)) / 2,
    "sin": math.sin,
    "cos": math.cos,
    "abs": abs,
    "min": min,
    "max": max,
    "detach": float,
}
_OPERATORS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": math.pow,
    "neg": operator.neg,
}
_TOKEN = re.compile(rf"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|{NAME}|\*\*|[^ \t\n]")
_HINTS = {
    "^": "a power is written **",
    "[": "a name takes no index: it means its newest value",
    "'": "write one step of the update, such as v = v + dt * (…)",
    ";": "give each statement an item of its own",
}

Range = tuple[float, float]


class Call(NamedTuple):
    """An operator, `neg` or a function, and what it acts on."""

    operation: str
    arguments: tuple["Tree", ...]


Tree = float | str | Call


@dataclass(frozen=True)
class Equations:
    """A neuron that has been checked. Its constants stand in the trees as numbers."""

    states: tuple[str, ...]
    parameters: tuple[tuple[str, Range], ...]  # those with a value for each neuron
    update: tuple[tuple[str, Tree], ...]
    potential: Tree

    @property
    def variables(self) -> tuple[Tree, ...]:
        """What a neuron holds between steps: its potential, and then the other states."""
        return (self.potential, *(state for state in self.states if state != self.potential))


class EquationError(ValueError):
    """`key` is the part of the neuron at fault, such as `update.1`."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def parse(
    states: Sequence[str],
    parameters: Mapping[str, float | Range],
    update: Sequence[str],
    potential: str = "v",
) -> Equations:
    """Check a neuron. A parameter is a constant, or the range of its values."""
    _check_names(states, parameters)
    if sum(map(len, update)) > MAX_TEXT:
        raise EquationError("update", f"may hold at most {MAX_TEXT:,} characters in all")
    known: dict[str, Tree] = {name: name for name in (*INPUTS, *states, *parameters)}
    known |= {name: float(x) for name, x in parameters.items() if not isinstance(x, tuple)}
    targets = [text.partition("=")[0].strip() for text in update]
    statements, operations = [], 0
    for index, text in enumerate(update):
        reader = _Reader(f"update.{index}", text, known, targets[index:])
        target = reader.target(parameters)
        tree = reader.rest(MAX_OPERATIONS - operations)
        known[target] = tree if isinstance(tree, float) and target not in states else target
        statements.append((target, tree))
        operations += _count(tree)
    for state in states:
        if state not in targets:
            raise EquationError("states", f"no statement in `update` assigns the state `{state}`")
    if potential == "v" and "v" not in known:
        raise EquationError("potential", "is required, as this neuron has no state `v`")
    level = _Reader("potential", potential, known, []).rest(MAX_OPERATIONS - operations)
    _check_targets(states, update, potential)
    ranges = tuple((name, x) for name, x in parameters.items() if isinstance(x, tuple))
    return Equations(tuple(states), ranges, tuple(statements), level)


def _check_names(states: Sequence[str], parameters: Mapping[str, object]) -> None:
    taken = dict.fromkeys(INPUTS, "given to every neuron") | dict.fromkeys(FUNCTIONS, "a function")
    for key, names in (("states", states), ("parameters", parameters)):
        for name in names:
            if name in taken:
                raise EquationError(key, f"`{name}` is already {taken[name]}: choose another name")
            taken[name] = "a state"


def _check_targets(states: Sequence[str], update: Sequence[str], potential: str) -> None:
    """A misspelt state before `=` would make a temporary, and its statement would do nothing."""
    spelt, read = {state.lower(): state for state in states}, set(_TOKEN.findall(potential))
    for index, text in reversed(list(enumerate(update))):
        target, _, *tokens = _TOKEN.findall(text)
        unread = target not in states and target not in read
        if unread and (nearest := get_close_matches(target.lower(), spelt, n=1)):
            raise EquationError(
                f"update.{index}",
                f"at column {text.index(target) + 1} of {text!r}: `{target}` is no state, and "
                f"nothing reads it; did you mean `{spelt[nearest[0]]}`?",
            )
        read.update(tokens)


def _count(tree: Tree) -> int:
    return 1 + sum(map(_count, tree.arguments)) if isinstance(tree, Call) else 0


class _Reader:
    """One statement, by recursive descent. Precedence is Python's."""

    def __init__(
        self, key: str, text: str, known: Mapping[str, Tree], assigned_later: Sequence[str]
    ) -> None:
        self._key, self._text, self._known, self._later = key, text, known, assigned_later
        self._tokens: Iterator[re.Match[str]] = _TOKEN.finditer(text)
        self._token, self._column, self._depth = "", 0, 0
        self._take()

    def target(self, parameters: Mapping[str, object]) -> str:
        """The name before `=`."""
        name = self._token
        if not re.fullmatch(NAME, name):
            self._unexpected("a statement such as `v = beta * v + I`")
        if name in (*INPUTS, *FUNCTIONS, *parameters):
            self._fail(f"`{name}` cannot be assigned: only a state or a temporary can")
        self._take()
        self._expect("=")
        return name

    def rest(self, operations_left: int) -> Tree:
        """The expression that runs to the end."""
        tree = self._sum()
        if self._token:
            self._unexpected("an operator or the end")
        if _count(tree) > operations_left:
            self._fail(f"the neuron has more than {MAX_OPERATIONS} operations")
        return tree

    def _sum(self) -> Tree:
        return self._chain(("+", "-"), lambda: self._chain(("*", "/"), self._signed))

    def _chain(self, operators: tuple[str, str], operand: Callable[[], Tree]) -> Tree:
        tree = operand()
        while self._token in operators:
            column = self._column
            tree = self._call(column, self._take(), tree, operand())
        return tree

    def _signed(self) -> Tree:
        self._depth += 1
        if self._depth > MAX_NESTING + 1:
            self._fail(f"this is nested more than {MAX_NESTING} deep")
        if self._token in ("+", "-"):
            column, sign, tree = self._column, self._take(), self._signed()
            tree = self._call(column, "neg", tree) if sign == "-" else tree
        else:
            tree = self._atom()
            if self._token == "**":
                tree = self._call(self._column, self._take(), tree, self._signed())
        self._depth -= 1
        return tree

    def _atom(self) -> Tree:
        token, column = self._token, self._column
        if re.match(r"\.?[0-9]", token):
            return self._number(column, float(self._take()))
        if token == "(":
            self._take()
            tree = self._sum()
            self._expect(")")
            return tree
        if not re.fullmatch(NAME, token):
            self._unexpected("a number, a name or `(`")
        self._take()
        if token in FUNCTIONS:
            return self._call(column, token, *self._arguments(token, column))
        if token not in self._known:
            self._unknown(token, column)
        return self._known[token]

    def _arguments(self, function: str, column: int) -> list[Tree]:
        self._expect("(")
        arguments = [self._sum()]
        while self._token == ",":
            self._take()
            arguments.append(self._sum())
        if function in ("min", "max") and not self._token:
            self._fail("the statement ends early. In a YAML [list], quote one that has a comma")
        self._expect(")")
        if len(arguments) != (count := 2 if function in ("min", "max") else 1):
            self._fail(f"`{function}` takes {count} argument{'s' * (count > 1)}", column)
        return arguments

    def _call(self, column: int, operation: str, *arguments: Tree) -> Tree:
        last = arguments[-1]
        if operation == "**" and isinstance(last, float) and abs(last) > MAX_EXPONENT:
            self._fail(f"an exponent may be from -{MAX_EXPONENT} to {MAX_EXPONENT}", column)
        if operation == "/" and isinstance(last, float) and abs(last) < 1 / MAX_NUMBER:
            self._fail("this divides by zero", column)
        if not all(isinstance(x, float) for x in arguments):
            return Call(operation, arguments)
        try:
            return self._number(column, (_OPERATORS | FUNCTIONS)[operation](*arguments))
        except EquationError:
            raise
        except (ArithmeticError, ValueError):
            self._fail(f"`{operation}` has no finite value for these constants", column)

    def _number(self, column: int, value: float) -> float:
        if abs(value) > MAX_NUMBER:
            self._fail(f"a number may be at most {MAX_NUMBER:g} in size", column)
        return value

    def _take(self) -> str:
        taken, match = self._token, next(self._tokens, None)
        self._token, self._column = (match[0], match.start()) if match else ("", len(self._text))
        return taken

    def _expect(self, token: str) -> None:
        if self._token != token:
            self._unexpected(f"`{token}`")
        self._take()

    def _unexpected(self, wanted: str) -> NoReturn:
        found = repr(self._token[:40]) if self._token else "the end"
        hint = f" ({_HINTS[self._token]})" if self._token in _HINTS else ""
        self._fail(f"expected {wanted}, but found {found}{hint}")

    def _unknown(self, name: str, column: int) -> NoReturn:
        if name in self._later:
            self._fail(
                f"the temporary `{name}` is read before it is assigned. "
                "To keep its value from the step before, list it in `states`",
                column,
            )
        kind, names = ("function", FUNCTIONS) if self._token == "(" else ("name", self._known)
        spelt = {known.lower(): known for known in names}
        nearest = get_close_matches(name.lower()[:40], spelt, n=1)
        hint = f"did you mean `{spelt[nearest[0]]}`?" if nearest else f"use {', '.join(names)}"
        self._fail(f"unknown {kind} `{name[:40]}`; {hint}", column)

    def _fail(self, message: str, column: int | None = None) -> NoReturn:
        column = self._column if column is None else column
        raise EquationError(self._key, f"at column {column + 1} of {self._text!r}: {message}")
