"""A stage is the part of a network on one IPU. `ipu_kernels/graph/stage.cpp` reads these."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from spikepod.spec import Layer, Surrogate
from spikepod_engine.backends.base import Setup
from spikepod_engine.model.network import Network
from spikepod_engine.model.neurons import neuron_of

TILES = 1472
USABLE_TILES = TILES - 1  # tile 0 is left to the framework
HEADER = 2  # the counts before a list's slots

# `raster` keeps the history as `train` does, and like `evaluate` has no dropout.
Mode = Literal["train", "evaluate", "raster"]
Shape = tuple[int, int]


def run_of_tiles(start: int, count: int) -> NDArray[np.int64]:
    """`count` tiles from the usable tile `start`, going round if need be."""
    return 1 + (start + np.arange(count)) % USABLE_TILES


@dataclass(frozen=True)
class SpikeList:
    """What a layer, or the data, hands on. Sample b's hub is the usable tile `hub` + b."""

    senders: int
    slots: int
    hub: int
    dropout: float = 0

    @property
    def length(self) -> int:
        """Words in one sample's list."""
        return HEADER + self.slots


@dataclass(frozen=True)
class PlacedLayer:
    """A hidden layer or the readout, with `width` neurons on each tile from `tile` on."""

    index: int
    spec: Layer  # the readout is described as a layer of `lif` neurons
    heard: SpikeList
    sent: SpikeList | None  # the readout sends nothing
    width: int
    tile: int

    @property
    def prefix(self) -> str:
        """Of its tensors' names."""
        return f"layers.{self.index}." if self.sent else "readout."

    @property
    def tiles(self) -> int:
        """How many it takes."""
        return math.ceil(self.spec.size / self.width)

    @property
    def matrix_rows(self) -> int:
        """Weights of a neuron that `float16` rounds."""
        return self.heard.senders + self.spec.size * (self.spec.recurrent == "full")

    @property
    def rows(self) -> int:
        """Trained values of a neuron."""
        return self.matrix_rows + (self.spec.recurrent == "self") + self.spec.bias


def all_layers(network: Network) -> list[Layer]:
    """The hidden layers, and then the readout."""
    readout = network.model.readout
    units = Layer(beta=readout.beta, threshold=readout.threshold, reset=readout.reset)
    size = network.classes * network.population  # may be more than a spec's layer can have
    return [*network.model.layers, units.model_copy(update={"size": size})]


@dataclass(frozen=True)
class Stage:
    """Whole layers that share an IPU and a time loop."""

    setup: Setup
    layers: tuple[PlacedLayer, ...]

    @property
    def first(self) -> bool:
        """Whether its input is the data, whose entries have values and need no gradient."""
        return self.layers[0].index == 0

    @property
    def input_shape(self) -> Shape:
        """A row for each sample, with each step's list, followed for the data by its values."""
        heard = self.layers[0].heard
        length = heard.length + heard.slots * self.first
        return self.setup.train.batch_size, self.setup.network.steps * length

    def output_shapes(self, mode: Mode) -> dict[str, Shape]:
        """The op's outputs in order. Tallies are integers; the last record is the result."""
        batch, steps = self.setup.train.batch_size, self.setup.network.steps
        kept = 1 if mode == "evaluate" else steps
        counted = self.setup.network.model.readout.kind == "spike_count"
        shapes = {}
        for layer in self.layers:
            step = batch * layer.width
            if layer.sent:
                recorded = steps if layer is self.layers[-1] else kept
                shapes[layer.prefix + "record"] = (batch, recorded * layer.sent.length)
                shapes[layer.prefix + "membranes"] = (layer.tiles, kept * step)
                shapes[layer.prefix + "tallies"] = (batch, 3)
            else:
                shapes["readout.record"] = (layer.tiles, steps * step)
                shapes["readout.membranes"] = (layer.tiles, (kept if counted else 1) * step)
        return shapes

    @property
    def result(self) -> str:
        """The output that goes on to the next stage or to the loss."""
        return self.layers[-1].prefix + "record"

    def description(self, mode: Mode) -> str:
        """The op's `stage` attribute."""
        network, train = self.setup.network, self.setup.train
        shapes = get_args(Surrogate.model_fields["kind"].annotation)
        head = _list_settings(self.layers[0].heard, mode) | {
            "size": self.layers[0].heard.senders,
            "batch": train.batch_size,
            "steps": network.steps,
            "usable": USABLE_TILES,
            "first": self.first,
            "delay": network.model.layer_delay,
            "half": network.precision == "float16",
            "keep": mode != "evaluate",
            "shape": shapes.index(network.model.surrogate.kind),
            "slope": network.model.surrogate.slope,
            "rate_penalty": train.rate_penalty,
            "target_rate": train.target_rate,
        }
        parts = [head, *(self._layer_settings(layer, mode) for layer in self.layers)]
        return "; ".join(
            " ".join(f"{key} {int(x) if isinstance(x, bool) else x}" for key, x in part.items())
            for part in parts
        )

    def _layer_settings(self, layer: PlacedLayer, mode: Mode) -> dict[str, object]:
        settings = {
            "neuron": neuron_of(layer.spec).kernel,
            "size": layer.spec.size,
            "width": layer.width,
            "tile": layer.tile,
            "bias": layer.spec.bias,
            "threshold": layer.spec.threshold,
            "readout": layer.sent is None,
        }
        if layer.sent:
            recurrence = ("none", "self", "full").index(layer.spec.recurrent)
            settings |= {"index": layer.index, "recurrence": recurrence}
            return settings | _list_settings(layer.sent, mode)
        readout = self.setup.network.model.readout
        gain = 1 - readout.beta if readout.normalize else 1
        return settings | {"spiking": readout.kind == "spike_count", "gain": gain}


def _list_settings(spikes: SpikeList, mode: Mode) -> dict[str, object]:
    dropout = spikes.dropout if mode == "train" else 0
    return {
        "slots": spikes.slots,
        "hub": spikes.hub,
        "scale": 1 / (1 - dropout),
        "cutoff": int(dropout * 2**32),
    }
