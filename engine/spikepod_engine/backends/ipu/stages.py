"""A stage is the part of a network on one IPU. `ipu_kernels/graph/stage.cpp` reads these."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.backends.ipu.affine import on_tile
from spikepod_engine.backends.setup import Setup
from spikepod_engine.backends.structs import SURROGATES
from spikepod_engine.model.graph import Layer, Param, Population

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
    layer: Layer
    heard: SpikeList
    sent: SpikeList | None  # the readout sends nothing
    width: int
    tile: int

    @property
    def prefix(self) -> str:
        """Of the names of its op's outputs."""
        return self.population.name + "."

    @property
    def population(self) -> Population:
        """Its neurons."""
        return self.layer.population

    @property
    def size(self) -> int:
        """How many neurons it has."""
        return self.population.size

    @property
    def recurrence(self) -> str | None:
        """The op of its connection to itself."""
        return self.layer.recurrence.op if self.layer.recurrence else None

    @property
    def trained(self) -> list[Param]:
        """Its weights and bias, in the order of their rows on a tile."""
        return [*(c.weight for c in self.layer.connections), *filter(None, [self.population.bias])]

    @property
    def tiles(self) -> int:
        """How many it takes."""
        return math.ceil(self.size / self.width)

    @property
    def half_rows(self) -> int:
        """Weights of a neuron that `float16` rounds."""
        return sum(param.size for param in self.trained if param.transform) // self.size

    @property
    def rows(self) -> int:
        """Trained values of a neuron."""
        return sum(param.size for param in self.trained) // self.size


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
        return self.setup.train.batch_size, self.setup.steps * length

    def output_shapes(self, mode: Mode) -> dict[str, Shape]:
        """The op's outputs in order. Tallies are integers; the last record is the result."""
        batch, steps = self.setup.train.batch_size, self.setup.steps
        kept = 1 if mode == "evaluate" else steps
        counted = self.setup.graph.output.spiking
        shapes = {}
        for layer in self.layers:
            step = batch * layer.width
            if layer.sent:
                recorded = steps if layer is self.layers[-1] else kept
                shapes[layer.prefix + "record"] = (batch, recorded * layer.sent.length)
                shapes[layer.prefix + "membranes"] = (layer.tiles, kept * step)
                shapes[layer.prefix + "tallies"] = (batch, 3)
            else:
                shapes[layer.prefix + "record"] = (layer.tiles, steps * step)
                shapes[layer.prefix + "membranes"] = (layer.tiles, (kept if counted else 1) * step)
        return shapes

    @property
    def result(self) -> str:
        """The output that goes on to the next stage or to the loss."""
        return self.layers[-1].prefix + "record"

    def description(self, mode: Mode) -> str:
        """The op's `stage` attribute."""
        surrogate, train = self.setup.graph.surrogate, self.setup.train
        head = _list_settings(self.layers[0].heard, mode) | {
            "size": self.layers[0].heard.senders,
            "batch": train.batch_size,
            "steps": self.setup.steps,
            "usable": USABLE_TILES,
            "first": self.first,
            "half": any(layer.half_rows for layer in self.layers),
            "keep": mode != "evaluate",
            "shape": SURROGATES.index(surrogate.kind),
            "slope": surrogate.slope,
            "rate_penalty": train.rate_penalty,
            "target_rate": train.target_rate,
        }
        parts = [head, *(self._layer_settings(layer, mode) for layer in self.layers)]
        return "; ".join(
            " ".join(f"{key} {int(x) if isinstance(x, bool) else x}" for key, x in part.items())
            for part in parts
        )

    def _layer_settings(self, layer: PlacedLayer, mode: Mode) -> dict[str, object]:
        population, spiking = layer.population, self.setup.graph.output.spiking
        settings = {
            "neuron": on_tile(population.neuron).name,
            "size": layer.size,
            "delay": layer.layer.connection.lag,
            "width": layer.width,
            "tile": layer.tile,
            "bias": population.bias is not None,
            # A leaky readout's is infinite, which the op could not parse and does not read.
            "threshold": population.neuron.threshold if layer.sent or spiking else 0,
            "readout": layer.sent is None,
        }
        if layer.sent:
            recurrence = (None, "diagonal", "dense").index(layer.recurrence)
            settings |= {"index": layer.index, "recurrence": recurrence}
            return settings | _list_settings(layer.sent, mode)
        return settings | {"spiking": spiking, "gain": population.gain}


def _list_settings(spikes: SpikeList, mode: Mode) -> dict[str, object]:
    dropout = spikes.dropout if mode == "train" else 0
    return {
        "slots": spikes.slots,
        "hub": spikes.hub,
        "scale": 1 / (1 - dropout),
        "cutoff": int(dropout * 2**32),
    }
