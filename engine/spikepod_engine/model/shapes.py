"""The shapes of a network's input and layers, and what to say when they do not fit."""

import math

from spikepod import spec
from spikepod.errors import Problem, SpecError
from spikepod.spec.model import MAX_CONV_NEURONS

Maps = tuple[int, int, int]  # channels, height, width
MAX_INPUTS = 2**26  # the range of the CPU kernels' `Divider`


def of_input(stated: Maps | None, found: int | Maps) -> Maps:
    """What a first convolution sees: `data.shape` if that is `stated`, or else the data's own."""
    own = found if isinstance(found, tuple) else (1, 1, found)
    if math.prod(own) > MAX_INPUTS:
        message = (
            f"gives {math.prod(own):,} inputs; the limit is {MAX_INPUTS:,}. Lower data.sensor or "
            "data.crop, or raise data.pool"
        )
        raise SpecError(Problem("data", message))
    if stated and math.prod(stated) != math.prod(own):
        message = (
            f"{list(stated)} is {math.prod(stated):,} inputs, but the data has "
            f"{math.prod(own):,}, as {list(own)}, after any data.crop and data.pool"
        )
        raise SpecError(Problem("data.shape", message))
    return stated or own


def of_layer(index: int, layer: spec.Layer, source: tuple[int, ...]) -> tuple[int, ...]:
    """The neurons of the layer at that position, which receives `source`."""
    conv, key = layer.conv, f"model.layers.{index}"
    if conv is None:
        assert layer.size
        return (layer.size,)
    padded = [side + 2 * margin for side, margin in zip(source[1:], conv.padding, strict=True)]
    if _exceeds(conv.kernel, padded):
        padding = f", or {padded} with its padding" if any(conv.padding) else ""
        message = (
            f"{list(conv.kernel)} is larger than its input: {list(source)} has a height and width "
            f"of {list(source[1:])}{padding}. {_advice(conv.kernel, source, index == 0)}"
        )
        raise SpecError(Problem(f"{key}.conv.kernel", message))
    sides = [(n - k) // s + 1 for n, k, s in zip(padded, conv.kernel, conv.stride, strict=True)]
    shape = (conv.channels, *sides)
    if math.prod(shape) > MAX_CONV_NEURONS:
        message = (
            f"makes {list(shape)} of {list(source)}, which is {math.prod(shape):,} neurons; the "
            f"limit is {MAX_CONV_NEURONS:,}. Lower its channels, or raise its stride or data.pool"
        )
        raise SpecError(Problem(f"{key}.conv", message))
    if layer.pool and _exceeds(layer.pool.size, sides):
        advice = _advice(layer.pool.size, shape, first=index == 0)
        message = (
            f"{list(layer.pool.size)} is larger than the layer: {list(shape)} has a height and "
            f"width of {sides}. {advice}"
        )
        raise SpecError(Problem(f"{key}.pool.size", message))
    return shape


def as_stated(data: spec.Data, inputs: int) -> Maps:
    """That many inputs as the picture that `sensor` or `crop` tells of, or else as one row."""
    if view := data.crop or data.sensor:
        height, width = -(-view.height // data.pool), -(-view.width // data.pool)
        if inputs % (height * width) == 0:
            return inputs // (height * width), height, width
    return 1, 1, inputs


def least_input(job: spec.JobSpec) -> int | Maps:
    """From the spec alone. What only the data can tell is taken at the least that would fit."""
    data = job.data
    if data.shape:
        return data.shape
    if (data.crop or data.sensor) and data.inputs:
        # Without a sensor these may be grey images, which have one plane to a camera's two.
        return as_stated(data, data.inputs if data.sensor else data.inputs // 2)
    if job.model.layers[0].conv:
        return 1, _least_side(job.model, 0), _least_side(job.model, 1)
    return math.ceil((data.channels or 1) / data.pool**2)


def _least_side(model: spec.Model, axis: int) -> int:
    side = 1
    for layer in reversed(model.layers):
        if conv := layer.conv:
            side *= layer.pool.size[axis] if layer.pool else 1
            side = max(
                1, (side - 1) * conv.stride[axis] + conv.kernel[axis] - 2 * conv.padding[axis]
            )
    return side


def _exceeds(window: tuple[int, int], sides: list[int]) -> bool:
    return window[0] > sides[0] or window[1] > sides[1]


def _advice(window: tuple[int, int], shape: tuple[int, ...], first: bool) -> str:
    if shape[1] == 1 and window[1] <= shape[2]:
        return f"Along one axis, write [1, {window[1]}]" + "; for a picture, set data.shape" * first
    return "Make it smaller, or add padding" + ", or pool less before it" * (not first)
