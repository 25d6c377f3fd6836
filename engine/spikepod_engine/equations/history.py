"""Chooses what a neuron keeps of each step for its backward pass."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from spikepod.equations import Range
from spikepod_engine.equations.derivative import Step
from spikepod_engine.equations.terms import Term, in_order

_SMALLEST_DIVISOR = 2**-14


@dataclass(frozen=True)
class History:
    """A kept variable can be read as it was before a step and after it. The input is the last."""

    kept: tuple[int, ...]
    stand_ins: dict[Term, Term]  # what to read in place of some terms of the forward step

    def inputs(self, term: Term) -> Sequence[Term]:
        """What the backward pass computes a term from."""
        return (self.stand_ins[term],) if term in self.stand_ins else term.arguments


def for_backward(step: Step) -> History:
    """Enough for the gradients of the state, the spike and the input."""
    return _least(step, [*step.dbefore, step.dspike, step.dcurrent], (), {})


def for_learning(step: Step, ranges: Sequence[Range], backward: History) -> History:
    """Those variables first, and then enough for the parameters' gradients."""
    ways = [_least(step, step.dp, backward.kept, x) for x in ({}, _divided_out(step, ranges))]
    return min(ways, key=lambda history: len(history.kept))


def _least(
    step: Step, roots: list[Term], given: tuple[int, ...], recipes: dict[Term, Term]
) -> History:
    current = len(step.after)

    def keeping(kept: tuple[int, ...]) -> History:
        results = [*step.after, step.terms.leaf("current")]
        afters = {results[k]: step.terms.leaf("after", k) for k in kept if not results[k].steady}
        return History(kept, recipes | afters)

    def suffices(history: History) -> bool:
        read = [x for x in in_order(roots, history.inputs) if x not in history.stand_ins]
        variables = {x.value for x in read if x.operation in ("before", "after")}
        return variables <= set(history.kept) and step.terms.leaf("current") not in read

    best = keeping((*given, *(k for k in range(current + 1) if k not in given)))
    for k in (current, *range(current)):
        fewer = keeping(tuple(other for other in best.kept if other != k))
        if k not in given and suffices(fewer):
            best = fewer
    return best


def _divided_out(step: Step, ranges: Sequence[Range]) -> dict[Term, Term]:
    """Where a variable becomes a + b · x, and b is a parameter's and never near 0, x follows.

    That spares the input of a neuron such as v = β v + (1 − β) I.
    """
    t = step.terms
    uses = Counter(x for term in in_order(step.after) for x in term.arguments)
    for k, after in enumerate(step.after):
        for a, product in _both_ways(after, "+"):
            for b, x in _both_ways(product, "*"):
                alone = uses[x] == uses[product] == 1 and t.leaf("current") in in_order([x])
                if alone and _least_size(b, ranges) > _SMALLEST_DIVISOR:
                    return {x: t.divide(t.subtract(t.leaf("after", k), a), b)}
    return {}


def _both_ways(term: Term, operation: str) -> list[tuple[Term, ...]]:
    return [term.arguments, term.arguments[::-1]] if term.operation == operation else []


def _least_size(term: Term, ranges: Sequence[Range]) -> float:
    """Of a parameter, or of a number less a parameter. Anything else counts as 0."""
    offset = 0.0
    if term.operation == "-" and term.arguments[0].operation == "number":
        offset, term = term.arguments[0].value, term.arguments[1]
    if term.operation != "p":
        return 0
    low, high = ranges[int(term.value)]
    return max(0, low - offset, offset - high)
