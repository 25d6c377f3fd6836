"""The linear map and the bias that a node with weights, or a pool, stands for."""

import math

import numpy as np

from spikepod_engine.model.graph import Pair
from spikepod_engine.model.neurons import Array
from spikepod_engine.nir.importer.linear import Budget, Kernel
from spikepod_engine.nir.importer.nodes import Node, Shape


def matrix(node: Node, source: Shape) -> Array:
    """Of `Affine` or `Linear`."""
    weight = node.numbers("weight")
    if weight.ndim < 2 or weight.size != math.prod(weight.shape[-2:]):
        raise node.fault(f"`weight` should be one matrix, but has the shape {list(weight.shape)}")
    if weight.shape[-1] != math.prod(source):
        raise node.fault(f"takes {weight.shape[-1]:,} inputs, but receives {list(source)}")
    return weight.reshape(weight.shape[-2:])


def convolution(node: Node, source: Shape, budget: Budget) -> Kernel:
    """Of `Conv2d`. Zeros in the kernel stand for dilation and groups."""
    weight, (down, across) = node.numbers("weight"), node.pair("dilation", 1, 1)
    groups = node.shape("groups")[0] if "groups" in node.fields else 1
    if weight.ndim != 4 or len(weight) % groups:
        raise node.fault(
            f"`weight` should be [to, from, height, width] for {groups} group(s), but has the "
            f"shape {list(weight.shape)}"
        )
    channels, heard, height, width = weight.shape
    if node.fields.get("input_shape") is None:
        maps = _maps(node, source)
    else:
        maps = (heard * groups, *node.shape("input_shape")[-2:])
    same_maps = len(source) < 3 or _maps(node, source) == maps
    if (
        len(maps) != 3
        or maps[0] != heard * groups
        or math.prod(maps) != math.prod(source)
        or not same_maps
    ):
        wanted = [heard * groups, *maps[1:]]
        raise node.fault(f"takes maps of {wanted}, but receives {list(source)}")
    size = (height - 1) * down + 1, (width - 1) * across + 1
    stride = node.pair("stride", 1, 1)
    padding, (top, left) = _padding(node, size, stride)
    if groups > 1 or top or left or size != (height, width):
        budget.take_weights(*(shape := (channels, maps[0], top + size[0], left + size[1])))
        own, weight, each = weight, np.zeros(shape), channels // groups
        for n in range(groups):
            to, of = slice(n * each, (n + 1) * each), slice(n * heard, (n + 1) * heard)
            weight[to, of, top::down, left::across] = own[to]
    return _fitting(node, Kernel(weight, maps, stride, padding))


def _padding(node: Node, size: Pair, stride: Pair) -> tuple[Pair, Pair]:
    """And the zeros before the kernel: `same` pads an even one less before than after."""
    named = node.fields.get("padding")
    if not isinstance(named, str):
        return node.pair("padding", 0, 0), (0, 0)
    if named == "valid":
        return (0, 0), (0, 0)
    if named != "same" or stride != (1, 1):
        raise node.fault("`padding` should be numbers, valid, or with a stride of 1, same")
    return (size[0] // 2, size[1] // 2), (1 - size[0] % 2, 1 - size[1] % 2)


def window(node: Node) -> tuple[Pair, Pair, Pair]:
    """The size, stride and padding of a pool."""
    size = node.pair("kernel_size", 1)
    stride = size if node.fields.get("stride") is None else node.pair("stride", 1)
    return size, stride, node.pair("padding", 0, 0)


def share(node: Node) -> float:
    """The weight of each input of a pool. An average counts its padding, as PyTorch's does."""
    return 1 / math.prod(window(node)[0]) if node.kind == "AvgPool2d" else 1


def pool(node: Node, source: Shape, budget: Budget) -> Kernel:
    """Of `SumPool2d` or `AvgPool2d`."""
    maps, (size, stride, padding) = _maps(node, source), window(node)
    budget.take_weights(maps[0], maps[0], *size)
    weight = np.eye(maps[0])[..., None, None] * np.full(size, share(node))
    return _fitting(node, Kernel(weight, maps, stride, padding))


def _maps(node: Node, source: Shape) -> Shape:
    """Some tools leave a batch of one in their shapes."""
    maps = (1, *source)[-3:]
    if len(maps) < 3 or math.prod(maps) != math.prod(source):
        raise node.fault(f"takes [channels, height, width], but receives {list(source)}")
    return maps


def _fitting(node: Node, kernel: Kernel) -> Kernel:
    if min(kernel.shape) < 1:
        raise node.fault(
            f"its kernel of {list(kernel.size)} is larger than its input, {list(kernel.source)}"
        )
    return kernel
