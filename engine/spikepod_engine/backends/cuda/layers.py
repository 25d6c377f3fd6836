"""Drives a hidden layer's kernels, `layer_forward.cu` and `layer_backward.cu`."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.backends.base import State, Training
from spikepod_engine.backends.cuda.buffers import COUNTS, MASKS, Buffers
from spikepod_engine.backends.cuda.device import WARP, Device, DeviceArray, pitch, threads
from spikepod_engine.backends.cuda.layout import recurrent
from spikepod_engine.backends.cuda.parameters import Parameters
from spikepod_engine.backends.cuda.products import Products, Spikes
from spikepod_engine.backends.setup import Setup
from spikepod_engine.backends.structs import SURROGATES
from spikepod_engine.model.graph import Connection, Layer, Population

WIDEST_RECURRENT = 16_384  # kMaxSenders in layer_forward.cu

_INTEGERS = "index size pitch slots delay surrogate learn_dynamics vector_floats"
_SETTINGS = np.dtype(
    [(name, "i4") for name in _INTEGERS.split()]
    + [("dropout_cutoff", "u4"), ("threshold", "f4"), ("slope", "f4"), ("target_rate", "f4")]
)


@dataclass(frozen=True)
class Workspace:
    """What the layers share."""

    device: Device
    setup: Setup
    buffers: Buffers
    parameters: Parameters
    products: Products


class Projection:
    """The matrix that feeds a layer or the readout."""

    def __init__(self, space: Workspace, connection: Connection) -> None:
        self._space = space
        self._weight, self._dweight = space.parameters.matrix(connection.weight)

    def forward(self, x: Spikes) -> DeviceArray:
        """W x for every row. The backward pass reuses the array for ∂L/∂I."""
        self._x = x
        self.current = self._space.buffers.shaped("current", x.rows, self._weight.shape[1])
        self._space.products.forward(self.current, x, self._weight)
        return self.current

    def backward(self, wanted: Spikes | None) -> DeviceArray | None:
        """Fill in ∂L/∂W, and return ∂L/∂s of the layer below, if there is one."""
        products = self._space.products
        products.weight_gradient(self._dweight, self._x, self.current)
        if wanted is None:
            return None
        dspike = self._space.buffers.shaped("dspike", wanted.rows, wanted.pitch)
        products.spike_gradient(dspike, wanted, self.current, self._weight)
        return dspike


class CarriedState:
    """A population's part of a `State`. `before` and `after` are None in a pass from rest."""

    def __init__(self, buffers: Buffers, population: Population, *, sends: bool) -> None:
        self._buffers, self._population, self._sends = buffers, population, sends

    def send(self, state: State | None) -> None:
        """Begin a pass."""
        self.before = self.after = None
        if state is None:
            return
        name, size, states = (
            self._population.name,
            self._population.size,
            self._population.neuron.states,
        )
        start = np.zeros(
            (self._buffers.rows.samples, states + self._sends, pitch(size)), np.float32
        )
        start[:, :states, :size] = state[f"{name}.state"]
        if self._sends:
            start[:, states, :size] = state[f"{name}.sent"]
        self.before = self._buffers.shaped(f"{name}.before", *start.shape)
        self.after = self._buffers.shaped(f"{name}.after", *start.shape)
        self.before.set(start)

    def read(self) -> State:
        """Where that pass ended."""
        if self.after is None:
            return {}
        name, end = self._population.name, self.after.get()[..., : self._population.size]
        if self._sends:
            return {f"{name}.state": end[:, :-1], f"{name}.sent": end[:, -1]}
        return {f"{name}.state": end}


def layer_macros(layer: Layer) -> dict[str, str | int | bool]:
    """What a layer's kernels are compiled for: see `layer.cuh`."""
    size = layer.population.size
    coupled = bool(recurrent(layer, "dense") or layer.population.cap)
    blocks_wide = math.ceil(size / 1024) if coupled else 1
    return {
        "SPIKEPOD_NEURON": layer.population.neuron.kernel,
        "SPIKEPOD_COUPLED": coupled,
        "SPIKEPOD_THREADS": (512 if size <= 512 else 1024) if coupled else 128,
        "SPIKEPOD_PER_THREAD": 1 << (blocks_wide - 1).bit_length(),
    }


class HiddenLayer:
    """`firing_rate` and `listed_rate` are forecasts. They choose between gathers and cuBLAS."""

    def __init__(self, space: Workspace, index: int) -> None:
        device, graph, train = space.device, space.setup.graph, space.setup.train
        self._space, self._index, self._layer = space, index, graph.layers[index]
        self._population = population = self._layer.population
        self._pitch = pitch(population.size)
        self.firing_rate = train.target_rate
        self.listed_rate: float | None = None

        self.projection = Projection(space, self._layer.connection)
        self.state = CarriedState(space.buffers, population, sends=True)
        self._vectors = space.parameters.vectors(population)
        self._recurrent = self._drecurrent = None
        if loop := recurrent(self._layer, "dense"):
            self._recurrent, self._drecurrent = space.parameters.matrix(loop)

        macros = layer_macros(self._layer)
        self._forward = device.kernel(
            "layer_forward.cu", "layer_forward", population.neuron, **macros
        )
        self._backward = device.kernel(
            "layer_backward.cu", "layer_backward", population.neuron, **macros
        )
        width = math.ceil(self._pitch / int(macros["SPIKEPOD_PER_THREAD"]))
        self._threads = threads(width, int(macros["SPIKEPOD_THREADS"]))
        self._blocks = math.ceil(width / self._threads)
        settings = (
            *(index, population.size, self._pitch, population.slots),
            graph.layers[index + 1].connection.lag,
            SURROGATES.index(graph.surrogate.kind),
            population.learns_dynamics,
            space.parameters.layout.vector_floats,
            int(population.dropout * 2**32),
            *(population.neuron.threshold, graph.surrogate.slope, train.target_rate),
        )
        self._settings = np.array(settings, _SETTINGS)

    def evaluate(self, x: Spikes, *, raster: bool) -> Spikes:
        """What the next layer receives, with no dropout and no history."""
        self._run(x, ["sent", *["fired"] * raster], math.inf, 0, 0)
        return self._spikes("sent", self.firing_rate, 1.0)

    def forward(self, x: Spikes, training: Training) -> Spikes:
        """What the next layer receives. `wanted` then tells which gradients it owes."""
        share, threshold = training.grad_threshold, self._population.neuron.threshold
        kept = ["sent", "wanted", "listed", "history", *["heard"] * bool(self._layer.recurrence)]
        near_above, part = -math.inf if share is None else share * threshold, training.share
        self._run(x, kept, near_above, training.seed, part.first if part else 0)
        self._of_batch = self._space.buffers.rows.samples / part.samples if part else 1
        scale = 1 / (1 - self._population.dropout)
        self.wanted = self._spikes("wanted", self._expect_listed(share), scale)
        return self._spikes("sent", self.firing_rate, scale)

    def _run(self, x: Spikes, kept: list[str], near_above: float, seed: int, first: int) -> None:
        buffers = self._space.buffers
        self._grid = buffers.rows.samples, self._blocks
        self._kept = {name: buffers[f"{self._population.name}.{name}"] for name in kept}
        self._counts = buffers["counts"][self._index * buffers.rows.samples * COUNTS :]
        current = self.projection.forward(x)
        self._forward(
            self._grid,
            self._threads,
            *map(self._kept.get, (*MASKS, "history")),
            *(self._counts, self.state.after, self.state.before, buffers.starts),
            *(current, self._vectors, self._recurrent, self._settings),
            *(float(near_above), np.uint32(seed), np.uint32(first)),
        )

    def _expect_listed(self, grad_threshold: float | None) -> float:
        if grad_threshold is None or grad_threshold <= 0:
            return 1
        if self.listed_rate is None:  # a guess: twice the firing rate at half the threshold
            return self.firing_rate / min(grad_threshold, 1)
        return self.listed_rate

    def _spikes(self, mask: str, rate: float, scale: float) -> Spikes:
        density = min(rate, self._population.slots / self._population.size)
        return Spikes(self._kept[mask], self._space.buffers.rows.count, self._pitch, density, scale)

    def backward(self, dspike: DeviceArray) -> None:
        """Leave ∂L/∂I for the projection, and fill in the gradients of R and the vectors."""
        space, kept, dcurrent = self._space, self._kept, self.projection.current
        heard_by_self = kept["heard"] if recurrent(self._layer, "diagonal") else None
        self._backward(
            self._grid,
            self._threads,
            *(dcurrent, space.parameters.dvectors(self._population)),
            *(dspike, kept["wanted"], kept["listed"], heard_by_self, kept["history"], self._counts),
            *(self._vectors, self._recurrent, self.state.before, space.buffers.starts),
            *(self._settings, float(space.setup.train.rate_penalty * self._of_batch)),
        )
        if self._recurrent is not None:
            heard = self._spikes("heard", self.firing_rate, 1.0)
            space.products.weight_gradient(self._drecurrent, heard, dcurrent)

    def raster(self) -> NDArray[np.bool_]:
        """The spikes of the last `evaluate`, (samples, steps, size)."""
        rows = self._space.buffers.rows
        words = self._kept["fired"][: rows.count * self._pitch // WARP].get()
        bits = np.unpackbits(words.view(np.uint8), bitorder="little").view(np.bool_)
        return rows.unpack(bits.reshape(rows.count, -1)[:, : self._population.size])
