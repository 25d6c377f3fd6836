"""The small formulas of the model. Arrays are (samples, steps, neurons) unless they say."""

from collections.abc import Callable, Sequence

import numpy as np

from spikepod_engine.model.graph import Surrogate
from spikepod_engine.model.neurons import Array


def surrogate(settings: Surrogate, d: Array) -> Array:
    """∂s/∂v at the distance d = v − θ."""
    k = settings.slope
    match settings.kind:
        case "fast_sigmoid":
            return 1 / (k * np.abs(d) + 1) ** 2
        case "atan":
            return (k / 2) / (1 + (np.pi * k * d / 2) ** 2)
        case "exponential":
            return np.exp(-k * np.abs(d))
        case "straight_through":
            return np.ones_like(d)
        case "sigmoid":
            return np.asarray(k / 4 * (1 - np.tanh(k * d / 2) ** 2))
        case "triangle":
            return np.asarray(np.maximum(0, 1 - k * np.abs(d)))
        case "boxcar":
            return (k * np.abs(d) < 0.5) * 1.0
    raise ValueError(f"there is no surrogate {settings.kind}")


def fill_list(fired: Array, near: Array, slots: int) -> tuple[Array, Array]:
    """Which spikes get a slot, and which neurons do: spikes first, then lowest index first."""
    sent = fired & (fired.cumsum(-1) <= slots)
    near = near & ~fired
    return sent, sent | near & (fired.sum(-1, keepdims=True) + near.cumsum(-1) <= slots)


def dropout_scale(
    shape: tuple[int, ...], share: float, seed: int, layer: int, first: int = 0
) -> Array:
    """0 where a spike is hidden from the next layer, and 1 / (1 − share) elsewhere.

    The steps begin with the one before the pass, and the samples with a batch's `first`.
    """
    samples, steps, size = shape
    keys = _draw(_draw(np.array([seed], np.uint32), np.array([layer])), first + np.arange(samples))
    drawn = _draw(keys[:, None], np.arange(-size, (steps - 1) * size)).reshape(shape)
    return np.where(drawn < int(share * 2**32), 0, 1 / (1 - share))


def _draw(key: Array, index: Array) -> Array:
    x: Array = key + index.astype(np.uint32) * np.uint32(0x9E3779B9)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return np.asarray(x ^ x >> 16)


def softmax(x: Array) -> Array:
    """Over the last axis."""
    e: Array = np.exp(x - x.max(-1, keepdims=True))
    e /= e.sum(-1, keepdims=True)
    return e


def pull_back(
    f: Callable[[list[Array]], list[Array]], inputs: Sequence[Array], doutputs: Sequence[Array]
) -> list[Array]:
    """∂L/∂inputs of an elementwise function, given ∂L/∂outputs.

    Im f(x + ih) / h is f′(x) to the last digit, so no neuron needs a backward pass written here.
    """
    h = 1e-100
    dinputs = []
    for index in range(len(inputs)):
        outputs = f([x + 1j * h if i == index else x for i, x in enumerate(inputs)])
        dinputs.append(np.sum([d * y.imag / h for d, y in zip(doutputs, outputs, strict=True)], 0))
    return dinputs
