"""A network's answers beside their targets, cut down to what a picture can show."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikepod.pictures import Labels, Output, Values
from spikepod_engine.data import Legend

MAX_NAME = 100
MAX_OUTPUTS, MAX_POINTS = 4, 400
MAX_COLOURS = 10
_DIGITS = 3  # past the first, of the range that is drawn
Array = NDArray[Any]


def of_sample(legend: Legend, true: Array, values: Array, steps: Array) -> dict[str, Any]:
    """The fields of a `Raster` for one sample's targets and output. `steps` are its columns'."""
    if not legend.question.each_step:
        if legend.question.regression:
            return {"label": _text(legend, true), "predicted": _text(legend, values)}
        label, predicted = (legend.names[at][:MAX_NAME] for at in (true, values.argmax()))
        return {"label": label, "predicted": predicted}
    true, values, blank = true[steps], values[steps], {"label": "", "predicted": ""}
    if not legend.question.regression:
        return blank | {"labels": _labels(legend.names, true.tolist(), values.argmax(-1).tolist())}
    shown = range(min(len(legend.names), MAX_OUTPUTS))
    outputs = [_output(legend, at, true[:, at], values[:, at]) for at in shown]
    return blank | {"values": Values(all_outputs=len(legend.names), outputs=outputs)}


def of_set(legend: Legend, guesses: list[Array]) -> list[Output]:
    """For a regression's first outputs, evenly spaced ones of the targets that counted."""
    outputs = []
    for at in range(min(len(legend.names), MAX_OUTPUTS)):
        pairs = np.concatenate([batch[:, :, at] for batch in guesses], axis=1)
        pairs = pairs[:, ~np.isnan(pairs[0])]
        true, predicted = pairs[:, :: max(1, math.ceil(pairs.shape[1] / MAX_POINTS))]
        outputs.append(_output(legend, at, true, predicted))
    return outputs


def _in_units(legend: Legend, output: int, values: Array) -> Array:
    assert legend.scaling
    mean, deviation = legend.scaling.mean[output], legend.scaling.deviation[output]
    return np.asarray(mean + deviation * values.astype(float))


def _text(legend: Legend, values: Array) -> str:
    numbers = [_in_units(legend, at, value) for at, value in enumerate(values[:MAX_OUTPUTS])]
    texts = ["none" if np.isnan(number) else f"{number:.4g}" for number in numbers]
    return ", ".join(texts + ["…"] * (len(values) > MAX_OUTPUTS))


def _output(legend: Legend, at: int, true: Array, predicted: Array) -> Output:
    both = _in_units(legend, at, np.stack([true, predicted]))
    ranges = (np.ptp(row[np.isfinite(row)]) for row in (*both, both) if np.isfinite(row).any())
    digits = _DIGITS - math.floor(math.log10(min(filter(None, ranges), default=1e-9)))
    one, other = (
        [round(x, digits) if math.isfinite(x) else None for x in r] for r in both.tolist()
    )
    return Output(name=legend.names[at][:MAX_NAME], true=one, predicted=other)


def _labels(names: list[str], true: list[int], predicted: list[int]) -> Labels:
    """Of many classes, the targets' commonest come first, so that their colours never change."""
    shown = list(range(len(names)))
    if len(names) > MAX_COLOURS:
        seen = (at for row in (true, predicted) for at, _ in Counter(row).most_common() if at >= 0)
        shown = list(dict.fromkeys(seen))[: MAX_COLOURS - 1]
    place = {at: position for position, at in enumerate(shown)}
    return Labels(
        classes=[names[at][:MAX_NAME] for at in shown],
        true=[None if at < 0 else place.get(at, len(shown)) for at in true],
        predicted=[place.get(at, len(shown)) for at in predicted],
    )
