"""One neuron's response to an input, and its picture in text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikepod.errors import InputError
from spikepod_engine.equations.built_in import DEFINITIONS
from spikepod_engine.model.neurons import Array, Dynamics, Lif

MAX_STEPS = 10_000
_PULSE = np.repeat([0, 1, 0], [4, 48, 12])
_COLUMNS, _ROWS, _LEVELS = 64, 9, "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Response:
    """Each array has a value for each step. `states` are those but the potential."""

    threshold: float
    parameters: dict[str, float]
    input: Array
    potential: Array
    states: dict[str, Array]

    @property
    def spikes(self) -> Array:
        """Whether it fired."""
        return self.potential > self.threshold

    def as_data(self) -> dict[str, Any]:
        """For JSON."""
        return {
            "threshold": self.threshold,
            "parameters": self.parameters,
            "input": self.input.tolist(),
            "potential": self.potential.tolist(),
            "states": {name: x.tolist() for name, x in self.states.items()},
            "spikes": np.flatnonzero(self.spikes).tolist(),
        }


def respond(neuron: Lif, drive: str | None) -> Response:
    """Of a neuron whose parameters lie midway in what they are drawn from."""
    if drive is not None:
        return _run(neuron, _read(drive))
    heights = [digit * 10.0**power for power in range(-2, 3) for digit in (1, 2, 5)]
    for height in heights:
        if (response := _run(neuron, _PULSE * height * neuron.threshold)).spikes.sum() >= 3:
            return response
    return _run(neuron, _PULSE * neuron.threshold)


def _read(drive: str) -> Array:
    values: list[float] = []
    for part in drive.split(","):
        match = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d)?)(?:x(\d{1,9}))?\s*", part)
        if not match or not int(match[2] or 1):
            raise InputError(
                f"--input: {part!r:.60} should be a number, or one with a count: 0.3x40"
            )
        if len(values) + int(match[2] or 1) > MAX_STEPS:
            raise InputError(f"--input may have at most {MAX_STEPS:,} steps")
        values += [float(match[1])] * int(match[2] or 1)
    return np.array(values)


def _typical(parameter: Dynamics) -> float:
    if parameter.value is not None:
        return parameter.value
    if parameter.tau:
        return float(np.exp(-1 / np.mean(parameter.tau)))
    return float(np.mean(parameter.spread or (parameter.low, parameter.high)))


def _run(neuron: Lif, current: Array) -> Response:
    parameters = {parameter.name: _typical(parameter) for parameter in neuron.parameters}
    p, states = list(map(np.array, parameters.values())), [[np.zeros(())] * neuron.states]
    for t, x in enumerate(current):
        spiked = np.array(states[-1][0] > neuron.threshold, float)
        states.append(neuron.step(states[-1], p, np.array(x, float), spiked))
        if not np.all(np.abs(states[-1]) <= np.finfo(np.float32).max):
            raise InputError(
                f"the neuron blows up: at step {t}, where the input is {x:g}, its state is no "
                "longer finite"
            )
    potential, *others = np.array(states[1:]).T
    named = dict(zip(map(str, neuron.equations.variables[1:]), others, strict=True))
    return Response(neuron.threshold, parameters, current, potential, named)


def describe_built_in(neuron: Lif) -> dict[str, Any]:
    """As a spec would define it."""
    definition = DEFINITIONS[neuron.kernel]
    parameters = {}
    for each in neuron.parameters:
        bounds = [round(each.low, 4), round(each.high, 4)]
        fixed = {"value": each.value, "range": list(each.limits)}
        parameters[each.name] = {"value": bounds, "range": bounds} if each.value is None else fixed
    return {"states": definition.states, "parameters": parameters, "update": definition.update}


def page(name: str, about: str, definition: dict[str, Any], response: Response) -> str:
    """YAML that fits under `model.neurons`, and the picture."""
    lines = [f"# {about}", f"{name}:", f"  states: [{', '.join(definition['states'])}]"]
    if parameters := definition.get("parameters"):
        lines.append("  parameters:")
        lines += [f"    {key}: {str(x).replace(chr(39), '')}" for key, x in parameters.items()]
    lines += ["  update:", *(f"    - {' '.join(text.split())}" for text in definition["update"])]
    if "potential" in definition:
        lines.append(f"  potential: {' '.join(definition['potential'].split())}")
    values = {"threshold": response.threshold} | response.parameters
    lines += ["", "With " + ", ".join(f"{key} {x:.4g}" for key, x in values.items()) + ":"]
    for first in range(0, len(response.input), _COLUMNS):
        lines += ["", *(line.rstrip() for line in _picture(response, first))]
    count = int(response.spikes.sum())
    lines += ["", f"{count} spike{'s' * (count != 1)} in {len(response.input)} steps"]
    return "\n".join(lines)


def _picture(response: Response, first: int) -> Iterator[str]:
    steps, threshold = slice(first, first + _COLUMNS), response.threshold
    low, high = min(0, response.potential.min()), max(threshold, response.potential.max())

    def row_of(x: Array | float) -> Array:
        return np.asarray(np.rint((x - low) / (high - low) * (_ROWS - 1)))

    yield f"{'spikes':>9}  " + "".join(np.where(response.spikes[steps], "|", " "))
    rows, level = row_of(response.potential[steps]), int(row_of(threshold))
    labels = {0: f"{low:.3g}", _ROWS - 1: f"{high:.3g}", level: f"θ {threshold:.3g}"}
    for row in reversed(range(_ROWS)):
        marks = np.where(rows == row, "•", "┈" if row == level else " ")
        yield f"{labels.get(row, ''):>9} │" + "".join(marks)
    for name, x in (response.states | {"I": response.input}).items():
        heights = np.rint((x[steps] - x.min()) / (np.ptp(x) or 1) * (len(_LEVELS) - 1))
        bars = "".join(_LEVELS[int(height)] for height in heights)
        yield f"{name:>9.9}  {bars}  {x.min() + 0:.3g} to {x.max() + 0:.3g}"
    yield f"{'step':>9}  " + "".join(f"{t:<8}" for t in range(first, first + len(rows), 8))
