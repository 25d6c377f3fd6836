"""The arithmetic of a step, as a graph in which equal terms are one object."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

_CHEAP = ("+", "-", "*", "neg")
_STEADY_LEAVES = ("number", "p", "threshold")


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """An operation on other terms, or a leaf: a number, or an argument of the step and its index.

    `spiked` and `above` are flags. `when`, `unless` and `select` take one first.
    """

    operation: str
    arguments: tuple["Term", ...]
    value: float
    steady: bool  # the same at every step
    cost: int  # about how many instructions it takes, up to a few


class Terms:
    """Makes terms, and leaves out work that has no effect. It never reorders a sum."""

    def __init__(self) -> None:
        self._made: dict[object, Term] = {}
        self.zero, self.one = self.number(0), self.number(1)

    def leaf(self, name: str, value: float = 0) -> Term:
        """An argument of the step."""
        return self._made.setdefault(
            (name, value), Term(name, (), value, name in _STEADY_LEAVES, 0)
        )

    def number(self, value: float) -> Term:
        """A constant."""
        return self.leaf("number", value)

    def call(self, operation: str, *arguments: Term) -> Term:
        """An operation as it stands."""
        cost = min(4, sum(x.cost for x in arguments) + (1 if operation in _CHEAP else 4))
        term = Term(operation, arguments, 0, all(x.steady for x in arguments), cost)
        return self._made.setdefault((operation, arguments), term)

    def add(self, a: Term, b: Term) -> Term:
        """a + b."""
        if self.zero in (a, b):
            return b if a is self.zero else a
        if b.operation == "neg":
            return self.call("-", a, *b.arguments)
        return self.call("-", b, *a.arguments) if a.operation == "neg" else self.call("+", a, b)

    def subtract(self, a: Term, b: Term) -> Term:
        """a − b."""
        if a is self.one and self._is_flag(b):
            return self.call("unless" if b.operation == "when" else "when", *b.arguments)
        return self.add(a, self.negate(b))

    def negate(self, x: Term) -> Term:
        """−x."""
        if x is self.zero:
            return x
        return x.arguments[0] if x.operation == "neg" else self.call("neg", x)

    def multiply(self, a: Term, b: Term) -> Term:
        """a · b. A product with a spike becomes a mask."""
        for x, y in ((a, b), (b, a)):
            if x in (self.zero, self.one):
                return y if x is self.one else x
            if self._is_flag(x):
                return self.mask(x.operation, x.arguments[0], y)
            if x.operation == "neg" and not x.steady:
                return self.negate(self.multiply(x.arguments[0], y))
        return self.call("*", a, b)

    def divide(self, a: Term, b: Term) -> Term:
        """a / b. A steady divisor is inverted once."""
        if b.operation == "number" and b.value:
            return self.multiply(a, self.number(1 / b.value))
        if b.steady and not a.steady:
            return self.multiply(a, self.call("/", self.one, b))
        return self.call("/", a, b)

    def mask(self, operation: str, flag: Term, x: Term) -> Term:
        """x `when` or `unless` the flag is set, and else 0."""
        return x if x is self.zero else self.call(operation, flag, x)

    def _is_flag(self, x: Term) -> bool:
        return x.operation in ("when", "unless") and x.arguments[1] is self.one


def in_order(
    roots: Iterable[Term], inputs: Callable[[Term], Sequence[Term]] = lambda term: term.arguments
) -> list[Term]:
    """All that the roots need, each term once and after its inputs."""
    done: dict[Term, None] = {}
    pending = list(roots)[::-1]
    while pending:
        if missing := [x for x in inputs(pending[-1]) if x not in done]:
            pending += missing[::-1]
        else:
            done.setdefault(pending.pop())
    return list(done)


def is_affine(roots: Sequence[Term]) -> bool:
    """Whether those terms are affine in the state and the input, once the spike is known."""
    degrees: dict[Term, int] = {}
    for term in in_order(roots):
        found = [degrees[x] for x in term.arguments]
        if not found:
            degrees[term] = term.operation in ("before", "current")
        elif term.operation in ("+", "-", "neg", "when", "unless", "select"):
            degrees[term] = max(found)
        else:
            degrees[term] = sum(found) if term.operation == "*" else 2 * any(found)
    return all(degrees[term] <= 1 for term in roots)
