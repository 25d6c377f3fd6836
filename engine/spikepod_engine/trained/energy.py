"""An estimate of energy: the operations that were counted, at the costs that the user states."""

from collections.abc import Mapping
from numbers import Real

from pydantic import BaseModel

from spikepod.errors import InputError

OPERATIONS = ("ac", "mac", "neuron", "spike")
_MOST_PJ = 1e12


class Energy(BaseModel):
    """For a mean sample. An operation that is in `counts` and not in `parts_pj` had no cost."""

    total_pj: float
    parts_pj: dict[str, float]
    counts: dict[str, float]  # of each of `OPERATIONS`; `neuron` is one neuron's step


def check_costs(costs_pj: Mapping[str, float]) -> None:
    """Raise `InputError` unless these are picojoules for some of `OPERATIONS`."""
    if not (isinstance(costs_pj, Mapping) and costs_pj):
        raise InputError(f"energy needs the picojoules of one or more of {', '.join(OPERATIONS)}")
    for operation, cost in costs_pj.items():
        if operation not in OPERATIONS:
            raise InputError(f"energy has costs for {', '.join(OPERATIONS)}, not {operation!r:.40}")
        if not (isinstance(cost, Real) and 0 <= cost <= _MOST_PJ):
            raise InputError(
                f"the cost of {operation} should be from 0 to {_MOST_PJ:g} picojoules, "
                f"not {cost!r:.40}"
            )


def estimate(counts: dict[str, float], costs_pj: Mapping[str, float]) -> Energy:
    """The sum of each count times its cost."""
    parts = {name: count * costs_pj[name] for name, count in counts.items() if name in costs_pj}
    return Energy(total_pj=sum(parts.values()), parts_pj=parts, counts=counts)
