"""Drives a hidden layer's kernels, `layer_forward.cu` and `layer_backward.cu`."""

import math
from dataclasses import dataclass
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from spikepod.spec import Layer, Surrogate
from spikepod_engine.backends.base import Setup
from spikepod_engine.backends.cuda.device import WARP, Device, DeviceArray, Scratch, pitch, threads
from spikepod_engine.backends.cuda.parameters import Parameters
from spikepod_engine.backends.cuda.products import Products, Spikes
from spikepod_engine.model.network import Network
from spikepod_engine.model.neurons import neuron_of

SURROGATES = get_args(Surrogate.model_fields["kind"].annotation)
WIDEST_RECURRENT = 16_384  # kMaxSenders in layer_forward.cu

_INTEGERS = "index size pitch steps slots delay surrogate learn_dynamics vector_floats"
_SETTINGS = np.dtype(
    [(name, "i4") for name in _INTEGERS.split()]
    + [("dropout_cutoff", "u4"), ("threshold", "f4"), ("slope", "f4"), ("target_rate", "f4")]
)


@dataclass(frozen=True)
class Workspace:
    """What the layers share. Only one of them uses the scratch arrays at a time."""

    device: Device
    setup: Setup
    parameters: Parameters
    products: Products
    current: Scratch  # W x on the way up, ∂L/∂I on the way down
    dspike: Scratch

    def matrix(self, name: str) -> tuple[DeviceArray, DeviceArray]:
        """A matrix to multiply by, and the place for its gradient."""
        p = self.parameters
        return p.layout.padded(p.working, name), p.layout.padded(p.gradient, name)


class Projection:
    """The matrix that feeds a layer or the readout."""

    def __init__(self, space: Workspace, name: str) -> None:
        self._space = space
        self._weight, self._dweight = space.matrix(name)

    def forward(self, x: Spikes) -> DeviceArray:
        """W x for every row. The backward pass reuses the array for ∂L/∂I."""
        self._x = x
        self.current = self._space.current.matrix(x.rows, self._weight.shape[1])
        self._space.products.forward(self.current, x, self._weight)
        return self.current

    def backward(self, wanted: Spikes | None) -> DeviceArray | None:
        """Fill in ∂L/∂W, and return ∂L/∂s of the layer below, if there is one."""
        products = self._space.products
        products.weight_gradient(self._dweight, self._x, self.current)
        if wanted is None:
            return None
        dspike = self._space.dspike.matrix(wanted.rows, wanted.pitch)
        products.spike_gradient(dspike, wanted, self.current, self._weight)
        return dspike


def layer_macros(network: Network, layer: Layer) -> dict[str, str | int | bool]:
    """What a layer's kernels are compiled for: see `layer.cuh`."""
    coupled = layer.recurrent == "full" or network.slots(layer) < layer.size
    blocks_wide = math.ceil(layer.size / 1024) if coupled else 1
    return {
        "SPIKEPOD_NEURON": neuron_of(layer).kernel,
        "SPIKEPOD_COUPLED": coupled,
        "SPIKEPOD_THREADS": (512 if layer.size <= 512 else 1024) if coupled else 128,
        "SPIKEPOD_PER_THREAD": 1 << (blocks_wide - 1).bit_length(),
    }


def kept_states(layer: Layer) -> int:
    """How many of a neuron's state variables the backward pass needs."""
    return neuron_of(layer).states if layer.learn_dynamics else 1


class HiddenLayer:
    """`firing_rate` and `listed_rate` are forecasts. They choose between gathers and cuBLAS."""

    def __init__(self, space: Workspace, index: int, counts: DeviceArray) -> None:
        device, network, train = space.device, space.setup.network, space.setup.train
        layer, prefix = network.model.layers[index], f"layers.{index}."
        self._space, self._layer, self._counts = space, layer, counts
        self._steps, self._pitch = network.steps, pitch(layer.size)
        self._cap = network.slots(layer) / layer.size
        self.firing_rate = train.target_rate
        self.listed_rate: float | None = None

        self.projection = Projection(space, prefix + "weight")
        self._vectors, self._dvectors = space.parameters.vectors(prefix)
        self._recurrent = self._drecurrent = None
        if layer.recurrent == "full":
            self._recurrent, self._drecurrent = space.matrix(prefix + "recurrent")
        floats = train.batch_size * network.steps * self._pitch
        self._history = device.empty(floats * kept_states(layer))
        self._sent, self._wanted, self._listed, self._fired, heard = (
            device.empty(floats // WARP, np.uint32) for _ in range(5)
        )
        self._heard = None if layer.recurrent == "none" else heard

        macros = layer_macros(network, layer)
        self._forward = device.kernel("layer_forward.cu", "layer_forward", **macros)
        self._backward = device.kernel("layer_backward.cu", "layer_backward", **macros)
        width = math.ceil(self._pitch / int(macros["SPIKEPOD_PER_THREAD"]))
        self._threads = threads(width, int(macros["SPIKEPOD_THREADS"]))
        self._blocks = math.ceil(width / self._threads)
        settings = (
            *(index, layer.size, self._pitch, network.steps, network.slots(layer)),
            network.model.layer_delay,
            SURROGATES.index(network.model.surrogate.kind),
            layer.learn_dynamics,
            space.parameters.layout.vector_floats,
            int(layer.dropout * 2**32),
            *(layer.threshold, network.model.surrogate.slope, train.target_rate),
        )
        self._settings = np.array(settings, _SETTINGS)

    def evaluate(self, x: Spikes, *, raster: bool) -> Spikes:
        """What the next layer receives, with no dropout and no history."""
        self._run(x, (None, None, None, self._fired if raster else None, None), math.inf, 0)
        return self._spikes(self._sent, self.firing_rate, 1.0)

    def forward(self, x: Spikes, grad_threshold: float | None, seed: int) -> Spikes:
        """What the next layer receives. `wanted` then tells which gradients it owes."""
        layer = self._layer
        near_above = -math.inf if grad_threshold is None else grad_threshold * layer.threshold
        outputs = self._wanted, self._listed, self._heard, None, self._history
        self._run(x, outputs, near_above, seed)
        scale = 1 / (1 - layer.dropout)
        self.wanted = self._spikes(self._wanted, self._expect_listed(grad_threshold), scale)
        return self._spikes(self._sent, self.firing_rate, scale)

    def _run(
        self, x: Spikes, outputs: tuple[DeviceArray | None, ...], near_above: float, seed: int
    ) -> None:
        self._samples = x.rows // self._steps
        current = self.projection.forward(x)
        self._forward(
            (self._samples, self._blocks),
            self._threads,
            *(self._sent, *outputs, self._counts),
            *(current, self._vectors, self._recurrent, self._settings),
            *(float(near_above), np.uint32(seed)),
        )

    def _expect_listed(self, grad_threshold: float | None) -> float:
        if grad_threshold is None or grad_threshold <= 0:
            return 1
        if self.listed_rate is None:  # a guess: twice the firing rate at half the threshold
            return self.firing_rate / min(grad_threshold, 1)
        return self.listed_rate

    def _spikes(self, mask: DeviceArray, rate: float, scale: float) -> Spikes:
        return Spikes(mask, self._samples * self._steps, self._pitch, min(rate, self._cap), scale)

    def backward(self, dspike: DeviceArray) -> None:
        """Leave ∂L/∂I for the projection, and fill in the gradients of R and the vectors."""
        layer, dcurrent = self._layer, self.projection.current
        neuron_steps = self._samples * self._steps * layer.size
        heard_by_self = self._heard if layer.recurrent == "self" else None
        self._backward(
            (self._samples, self._blocks),
            self._threads,
            *(dcurrent, self._dvectors),
            *(dspike, self._wanted, self._listed, heard_by_self, self._history, self._counts),
            *(self._vectors, self._recurrent, self._settings),
            self._space.setup.train.rate_penalty / neuron_steps,
        )
        if self._recurrent is not None:
            heard = self._spikes(self._heard, self.firing_rate, 1.0)
            self._space.products.weight_gradient(self._drecurrent, heard, dcurrent)

    def raster(self) -> NDArray[np.bool_]:
        """The spikes of the last `evaluate`, (samples, steps, size)."""
        words = self._fired[: self._samples * self._steps * self._pitch // WARP].get()
        bits = np.unpackbits(words.view(np.uint8), bitorder="little").view(np.bool_)
        return bits.reshape(self._samples, self._steps, -1)[..., : self._layer.size]
