"""The arrays of a job. `extents` sizes them, for their allocation and for the plan."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from spikepod_engine.backends.cuda.device import WARP, Device, DeviceArray, pitch
from spikepod_engine.backends.cuda.layout import Layout, Rows
from spikepod_engine.backends.setup import Setup
from spikepod_engine.equations.source import generate
from spikepod_engine.model.neurons import Array

COUNTS = 4  # fired, dropped, listed and blown up, as in layer.cuh
NEVER = 2**30  # likewise
MOST_BLOCKS = 1024  # of the optimiser's kernels
MASKS = ("sent", "wanted", "listed", "heard", "fired")


class Extent(NamedTuple):
    """An array has `width` values for the whole job, for each sample, or for each row."""

    width: int
    per: Literal["job", "sample", "row"]
    dtype: DTypeLike = np.float32

    def size(self, samples: int, rows: int) -> int:
        """Its values. Rows come in whole words, as a transposed mask needs."""
        return self.width * {"job": 1, "sample": samples, "row": pitch(rows)}[self.per]


def extents(setup: Setup) -> dict[str, Extent]:
    """Every array that a job may need, but the compressed batch."""
    graph, layout = setup.graph, Layout(setup.graph)
    inputs, hidden = pitch(graph.inputs), pitch(max(graph.hidden_sizes))
    readout = graph.readout.population
    copies = ["weights", "gradient"]
    copies += ["m", "v"] * (setup.train.optimizer != "sgd")
    copies += ["rounded"] * any(param.transform for param in graph.params.values())
    found = dict.fromkeys(copies, Extent(layout.floats, "job")) | {
        "rules": Extent(4 * layout.vector_floats, "job", np.int32),
        "dvectors": Extent(layout.vector_floats, "sample"),
        "squares": Extent(MOST_BLOCKS, "job", np.float64),
        "norm": Extent(1, "job", np.float64),
        "counts": Extent(len(graph.hidden) * COUNTS, "sample", np.uint64),
        "values": Extent(graph.output.size, "row" if graph.output.each_step else "sample"),
        "input.mask": Extent(inputs // WARP, "row", np.uint32),
        "input.values": Extent(inputs, "row"),
        # One layer at a time uses these.
        "current": Extent(max(hidden, pitch(readout.size)), "row"),  # W x, and later ∂L/∂I
        "dspike": Extent(hidden, "row"),
        "dense": Extent(max(inputs, hidden), "row"),
        "transposed": Extent(max(inputs, hidden) // WARP, "row", np.uint32),
    }
    for population in (layer.population for layer in graph.layers):
        width, states = pitch(population.size), population.neuron.states
        carried = Extent(width * (states + (population is not readout)), "sample")
        own = dict.fromkeys(("before", "after"), carried)
        source = generate(population.neuron.equations)
        kept = source.kept_to_learn if population.learns_dynamics else source.kept
        own["history"] = Extent(width * len({0, *kept}), "row")
        if population is not readout:
            own |= dict.fromkeys(MASKS, Extent(width // WARP, "row", np.uint32))
        found |= {f"{population.name}.{name}": extent for name, extent in own.items()}
    return found


def _capacity(setup: Setup, extent: Extent) -> int:
    return extent.size(setup.train.batch_size, setup.train.batch_size * setup.steps)


def device_memory(setup: Setup) -> int:
    """The most bytes that those arrays take in training."""
    return sum(_capacity(setup, x) * np.dtype(x.dtype).itemsize for x in extents(setup).values())


class Buffers:
    """Allocates an array on its first use. One that a long evaluation outgrows is made anew."""

    def __init__(self, device: Device, setup: Setup) -> None:
        self._device, self._setup, self._extents = device, setup, extents(setup)
        self._arrays: dict[str, DeviceArray] = {}

    def begin(self, rows: Rows) -> None:
        """Size the arrays for a pass over these rows."""
        self.rows, self.starts = rows, self.send("starts", rows.starts)

    def __getitem__(self, name: str) -> DeviceArray:
        """The part of an array that this pass uses, flat."""
        extent = self._extents[name]
        size = (
            extent.width if extent.per == "job" else extent.size(self.rows.samples, self.rows.count)
        )
        return self._take(name, extent.dtype, size, _capacity(self._setup, extent))

    def get(self, name: str) -> DeviceArray | None:
        """The same, or None if the job has no such array."""
        return self[name] if name in self._extents else None

    def shaped(self, name: str, *shape: int) -> DeviceArray:
        """An array's first values, in that shape."""
        return self[name][: math.prod(shape)].reshape(shape)

    def send(self, name: str, vector: Array) -> DeviceArray:
        """Copy in a part of the batch. The driver has taken it by the time this returns."""
        copy = self._take(name, vector.dtype, len(vector), 2 * len(vector) + 1)
        if len(vector):
            copy.set(np.ascontiguousarray(vector))
        return copy

    def _take(self, name: str, dtype: DTypeLike, size: int, capacity: int) -> DeviceArray:
        if name in self._arrays and self._arrays[name].size < size:
            del self._arrays[name]
            self._device.release()
        if name not in self._arrays:
            self._arrays[name] = self._device.empty(max(size, capacity), dtype)
        return self._arrays[name][:size]
