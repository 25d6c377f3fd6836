"""A neuron's step and its derivative as terms, by reverse-mode differentiation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from spikepod.equations import Call, Equations, Tree
from spikepod_engine.equations.terms import Term, Terms


@dataclass(frozen=True)
class Step:
    """Its leaves are `before`, `p`, `threshold`, `spiked` and `current`; and backward, `dstate`."""

    terms: Terms
    after: list[Term]  # each variable
    dbefore: list[Term]
    dcurrent: Term
    dspike: Term
    dp: list[Term]


@dataclass(eq=False)
class _Value:
    term: Term
    gradient: Term
    # Each value that it is made from, and what that gets of its gradient.
    sources: tuple[tuple["_Value", Callable[[Term], Term]], ...]


def differentiate(equations: Equations) -> Step:
    """The potential is variable 0."""
    tape = _Tape()
    t, variables = tape.terms, equations.variables
    before = [tape.value(t.leaf("before", k)) for k in range(len(variables))]
    p = [tape.value(t.leaf("p", k)) for k in range(len(equations.parameters))]
    current, spike = (
        tape.value(t.leaf("current")),
        tape.value(t.call("when", t.leaf("spiked"), t.one)),
    )
    names = {"I": current, "s": spike, "threshold": tape.value(t.leaf("threshold"))}
    names |= {name: x for (name, _), x in zip(equations.parameters, p, strict=True)}
    names |= {state: before[variables.index(state)] for state in equations.states}
    for target, tree in equations.update:
        names[target] = tape.run(tree, names)
    after = [tape.run(tree, names) for tree in variables]
    for k, value in enumerate(after):
        value.gradient = t.add(value.gradient, t.leaf("dstate", k))
    tape.pull_back()
    dbefore, dp = [x.gradient for x in before], [x.gradient for x in p]
    return Step(t, [x.term for x in after], dbefore, current.gradient, spike.gradient, dp)


def _same(gradient: Term) -> Term:
    return gradient


class _Tape:
    def __init__(self) -> None:
        self.terms = Terms()
        self._values: list[_Value] = []

    def value(self, term: Term, *sources: tuple[_Value, Callable[[Term], Term]]) -> _Value:
        self._values.append(_Value(term, self.terms.zero, sources))
        return self._values[-1]

    def pull_back(self) -> None:
        for value in reversed(self._values):
            for source, share in value.sources:
                source.gradient = self.terms.add(source.gradient, share(value.gradient))

    def run(self, tree: Tree, names: dict[str, _Value]) -> _Value:
        if not isinstance(tree, Call):
            return names[tree] if isinstance(tree, str) else self.value(self.terms.number(tree))
        arguments = [self.run(x, names) for x in tree.arguments]
        if tree.operation == "**":
            return self._power(*arguments, constant=tree.arguments[1])
        if len(arguments) == 1:
            return self._function(tree.operation, *arguments)
        return self._binary(tree.operation, *arguments)

    def _times(self, slope: Term) -> Callable[[Term], Term]:
        return partial(self.terms.multiply, slope)

    def _binary(self, operation: str, a: _Value, b: _Value) -> _Value:
        t, x, y = self.terms, a.term, b.term
        match operation:
            case "+":
                return self.value(t.add(x, y), (a, _same), (b, _same))
            case "-":
                return self.value(t.subtract(x, y), (a, _same), (b, t.negate))
            case "*":
                return self.value(t.multiply(x, y), (a, self._times(y)), (b, self._times(x)))
            case "/":
                z, inverse = t.divide(x, y), t.divide(t.one, y)
                slope = t.negate(t.multiply(z, inverse))
                return self.value(z, (a, self._times(inverse)), (b, self._times(slope)))
        # At a tie, `min` and `max` take the first.
        second = t.call("above", *((y, x) if operation == "max" else (x, y)))
        shares = (a, partial(t.mask, "unless", second)), (b, partial(t.mask, "when", second))
        return self.value(t.call("select", second, y, x), *shares)

    def _function(self, name: str, a: _Value) -> _Value:
        t, x = self.terms, a.term
        y = t.call(name, x)
        match name:
            case "detach":
                return self.value(x)
            case "neg":
                return self.value(t.negate(x), (a, t.negate))
            case "exp":
                slope = y
            case "log":
                slope = t.divide(t.one, x)
            case "sqrt":
                slope = self._if_positive(y, t.divide(t.number(0.5), y))
            case "tanh":
                slope = t.subtract(t.one, t.multiply(y, y))
            case "sigmoid":
                y = t.divide(t.one, t.add(t.one, t.call("exp", t.negate(x))))
                slope = t.multiply(y, t.subtract(t.one, y))
            case "sin":
                slope = t.call("cos", x)
            case "cos":
                slope = t.negate(t.call("sin", x))
            case "abs":
                slope = t.call("select", t.call("above", t.zero, x), t.number(-1), t.one)
        return self.value(y, (a, self._times(slope)))

    def _if_positive(self, x: Term, slope: Term) -> Term:
        """A root's slope at 0 is that of the side where it has no value: none."""
        return self.terms.mask("when", self.terms.call("above", x, self.terms.zero), slope)

    def _power(self, a: _Value, b: _Value, *, constant: Tree) -> _Value:
        t, x, y = self.terms, a.term, b.term
        if isinstance(constant, float) and constant.is_integer():
            z = self._whole_power(x, int(constant))
            slope = t.multiply(y, self._whole_power(x, int(constant) - 1))
            return self.value(z, (a, self._times(slope)))
        log = t.call("log", x)
        nonzero = t.call("above", t.call("abs", y), t.zero)
        z = t.call("exp", t.mask("when", nonzero, t.multiply(y, log)))
        by_base, by_exponent = t.divide(t.multiply(y, z), x), t.multiply(z, log)
        return self.value(
            z,
            (a, self._times(self._if_positive(x, by_base))),
            (b, self._times(self._if_positive(x, by_exponent))),
        )

    def _whole_power(self, x: Term, n: int) -> Term:
        t = self.terms
        if n <= 0:
            return t.divide(t.one, self._whole_power(x, -n)) if n else t.one
        half = self._whole_power(x, n // 2)
        return t.multiply(t.multiply(half, half), x if n % 2 else t.one)
