"""Spikes times a matrix, forward and back: by the gathers of `products.cu`, or by cuBLAS."""

import math
from dataclasses import dataclass

import numpy as np

from spikepod_engine.backends.cuda.buffers import Buffers
from spikepod_engine.backends.cuda.device import WARP, Device, DeviceArray, pitch, threads
from spikepod_engine.data.batch import Batch


@dataclass(frozen=True)
class Spikes:
    """`scale` times `values`, or times 1, at the set bits of `mask`, and zero elsewhere."""

    mask: DeviceArray
    rows: int
    pitch: int
    density: float  # about what share of the bits is set
    scale: float = 1.0
    values: DeviceArray | None = None  # (rows, pitch)


class Input:
    """Takes batches to the device, still compressed, and unpacks them there."""

    def __init__(self, device: Device, buffers: Buffers, inputs: int) -> None:
        self._buffers, self._pitch = buffers, pitch(inputs)
        self._scatter = device.kernel("products.cu", "scatter_input")

    def send(self, batch: Batch) -> Spikes:
        """Valid until the next call."""
        buffers, rows = self._buffers, self._buffers.rows
        offsets = buffers.send("batch.offsets", np.asarray(batch.offsets, np.int64))
        channels = buffers.send("batch.channels", np.asarray(batch.channels, np.int32))
        mask, values, spread = buffers["input.mask"], None, None
        if batch.values is not None:
            values = buffers.send("batch.values", np.asarray(batch.values, np.float32))
            spread = buffers["input.values"]
        self._scatter(
            (rows.samples * rows.steps,),
            64,
            *(mask, spread, offsets, channels, values, buffers.starts, rows.steps, self._pitch),
        )
        density = len(batch.channels) / (rows.count * self._pitch)
        return Spikes(mask, rows.count, self._pitch, density, values=spread)


class Products:
    """Gathers up to a density of `crossover`, and uses cuBLAS above it. Matrices are [from, to]."""

    def __init__(self, device: Device, buffers: Buffers, crossover: float) -> None:
        self._device, self._buffers, self._crossover = device, buffers, crossover
        self._expand = device.kernel("products.cu", "expand")
        self._transpose = device.kernel("products.cu", "transpose_mask")
        self._gather = device.kernel("products.cu", "gather")
        self._listed_gradient = device.kernel("products.cu", "listed_gradient")

    def forward(self, current: DeviceArray, x: Spikes, weight: DeviceArray) -> None:
        """current = x · weight."""
        if x.density > self._crossover:
            self._device.product("NN", self._densify(x), weight, current, x.scale)
        else:
            self._sum_rows(current, x, x.mask, x.pitch // WARP, weight, strides=(x.pitch, 1))

    def weight_gradient(self, dweight: DeviceArray, x: Spikes, dcurrent: DeviceArray) -> None:
        """dweight = xᵀ · dcurrent."""
        if x.density > self._crossover:
            self._device.product("TN", self._densify(x), dcurrent, dweight, x.scale)
            return
        words = math.ceil(x.rows / WARP)
        by_sender = self._buffers.shaped("transposed", x.pitch, words)
        self._transpose((words,), threads(x.pitch), by_sender, x.mask, x.rows, x.pitch // WARP)
        self._sum_rows(dweight, x, by_sender, words, dcurrent, strides=(1, x.pitch))

    def spike_gradient(
        self, dspike: DeviceArray, wanted: Spikes, dcurrent: DeviceArray, weight: DeviceArray
    ) -> None:
        """dspike = wanted.scale · dcurrent · weightᵀ, at least where it is wanted."""
        if wanted.density > self._crossover:
            self._device.product("NT", dcurrent, weight, dspike, wanted.scale)
        else:
            sizes = wanted.pitch // WARP, weight.shape[1]
            self._listed_gradient(
                (wanted.rows,), 128, dspike, wanted.mask, dcurrent, weight, *sizes, wanted.scale
            )

    def _densify(self, x: Spikes) -> DeviceArray:
        dense = self._buffers.shaped("dense", x.rows, x.pitch)
        self._expand((x.rows,), threads(x.pitch), dense, x.mask, x.values, x.pitch)
        return dense

    def _sum_rows(
        self,
        out: DeviceArray,
        x: Spikes,
        mask: DeviceArray,
        words: int,
        matrix: DeviceArray,
        strides: tuple[int, int],
    ) -> None:
        rows, columns = out.shape
        block = threads(columns // 4)
        grid = rows, math.ceil(columns / 4 / block)
        self._gather(grid, block, out, mask, x.values, matrix, words, columns, *strides, x.scale)
