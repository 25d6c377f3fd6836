"""What a stage takes of each tile in training, worked out without building its graph.

This mirrors the variables and edges in `ipu_kernels/graph`; the tests hold it to the simulator's
counts, byte for byte. Sizes below are in 32-bit words until the end.
"""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.backends.ipu.affine import on_tile
from spikepod_engine.backends.ipu.stages import TILES, PlacedLayer, SpikeList, Stage, run_of_tiles

TILE_BYTES = 638_976
# The rest is kept for code, stacks, vertex state and the framework, as in the simulator.
USABLE_BYTES = TILE_BYTES - 128 * 1024

PerTile = NDArray[np.int64]

_CLOCK = 6  # a counter for each worker
_DRAWS = 2
_FLAGS_PER_WORD = 16


def _zeros() -> PerTile:
    return np.zeros(TILES, np.int64)


def _on(start: int, count: int) -> PerTile:
    return np.bincount(run_of_tiles(start, count), minlength=TILES)


class Counts:
    """Bytes for each tile of one IPU. A step is one forward and one backward iteration."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._batch, self._steps = stage.setup.train.batch_size, stage.setup.steps
        self._words: dict[str, PerTile] = defaultdict(_zeros)
        self._temporaries: dict[str, PerTile] = defaultdict(_zeros)  # by compute set
        self.exchange, self.dense_exchange = _zeros(), _zeros()
        self.neurons, self.hubs = _zeros(), _zeros()
        self._add_input()
        for layer in stage.layers:
            self._add_neuron_tiles(layer)
            self._add_listening(layer)
            if layer.sent:
                self._add_hubs(layer, layer.sent)
        self._spread(math.prod(stage.output_shapes("train")[stage.result]))
        self._words["lists"] += np.max(list(self._temporaries.values()), axis=0)
        self.parts = {part: 4 * words for part, words in self._words.items()}
        self.memory: PerTile = np.sum(list(self.parts.values()), axis=0)

    @property
    def fits(self) -> bool:
        """Whether every tile has room."""
        return bool(self.memory.max() <= USABLE_BYTES)

    @property
    def tiles(self) -> int:
        """How many tiles compute."""
        return int(np.count_nonzero(self.neurons + self.hubs))

    def _spread(self, size: int) -> None:
        """A tensor from another op, which the framework lays evenly over the tiles."""
        part = math.ceil(size / TILES)
        self._words["history"] += np.clip(size - part * np.arange(TILES), 0, part)

    def _add_input(self) -> None:
        heard, first = self.stage.layers[0].heard, self.stage.first
        hubs, (_, record) = _on(heard.hub, self._batch), self.stage.input_shape
        self.hubs += hubs
        self._words["state"][0] += 1 + _DRAWS
        self._words["records"] += hubs * record
        self._words["lists"] += hubs * 2 * (record // self._steps + _CLOCK)
        if not first:
            self._spread(self._batch * record)
            self._words["records"] += hubs * (2 * record + _CLOCK)  # a copy a pass; the gradient

    def _add_neuron_tiles(self, layer: PlacedLayer) -> None:
        setup, neuron = self.stage.setup, on_tile(layer.population.neuron)
        tiles, step = _on(layer.tile, layer.tiles), self._batch * layer.width
        self.neurons += tiles * layer.width
        copies = 2 if setup.train.optimizer == "sgd" else 4  # with the gradient and Adam's moments
        halves = layer.half_rows  # one for each pass
        self._words["weights"] += tiles * layer.width * (copies * layer.rows + halves)
        _, membranes = self.stage.output_shapes("train")[layer.prefix + "membranes"]
        self._words["history"] += tiles * (
            membranes + (0 if layer.sent else 2 * self._steps * step)
        )
        self._words["state"] += tiles * (
            step * (2 * neuron.states + 2) + layer.width * neuron.parameters + 2 * _CLOCK
        )

    def _add_listening(self, layer: PlacedLayer) -> None:
        """The lists that a layer reads in both passes, and its shares of their gradients."""
        data = layer.index == 0
        heard = [(layer.heard, not data)]
        if layer.sent and layer.recurrence:
            heard.append((layer.sent, layer.recurrence == "dense"))
        for spikes, graded in heard:
            length = spikes.length + spikes.slots * (data and spikes is layer.heard)
            self._broadcast("listen", layer, spikes, length, times=2)
            if graded:
                self._words["lists"] += _on(layer.tile, layer.tiles) * self._batch * spikes.slots
                self._temporaries["hubs"] += self._gather(layer, spikes, spikes.slots)
            if graded or spikes is layer.heard:
                self.dense_exchange += 2 * 4 * spikes.senders * self._others_hubs(layer, spikes)
            if graded:
                self.dense_exchange += 4 * spikes.senders * self._others_tiles(layer, spikes)

    def _add_hubs(self, layer: PlacedLayer, sent: SpikeList) -> None:
        hubs, last = _on(sent.hub, self._batch), layer is self.stage.layers[-1]
        flags = math.ceil(layer.width / _FLAGS_PER_WORD)
        self.hubs += hubs
        self._words["state"] += _on(layer.tile, layer.tiles) * (self._batch * flags + 2)
        self._words["records"] += hubs * self._steps * sent.length * (2 if last else 1)
        counters = 3 + 2 * _CLOCK + 2 * (_DRAWS + _CLOCK)
        self._words["lists"] += hubs * (3 * sent.length + layer.tiles * flags + counters)
        if not last or layer.recurrence:
            self._words["lists"] += hubs * (sent.length + _CLOCK)
        self._gather(layer, sent, flags)
        self._broadcast("undo", layer, sent, 2 * sent.length, times=1)
        per_neuron = self._others_tiles(layer, sent) + self._others_hubs(layer, sent)
        self.dense_exchange += 4 * layer.width * per_neuron

    def _broadcast(
        self, compute_set: str, layer: PlacedLayer, spikes: SpikeList, words: int, times: int
    ) -> None:
        """Every tile of the layer reads `words` from every hub."""
        remote = self._others_hubs(layer, spikes)
        self.exchange += 4 * times * words * remote
        self._temporaries[compute_set] += (remote > 0) * self._batch * words

    def _gather(self, layer: PlacedLayer, spikes: SpikeList, words: int) -> PerTile:
        """Every hub reads `words` from every tile of the layer."""
        received = words * self._others_tiles(layer, spikes)
        self.exchange += 4 * received
        return received

    def _others_hubs(self, layer: PlacedLayer, spikes: SpikeList) -> PerTile:
        """For each of the layer's tiles, the list's hubs that lie on another tile."""
        return _on(layer.tile, layer.tiles) * (self._batch - _on(spikes.hub, self._batch))

    def _others_tiles(self, layer: PlacedLayer, spikes: SpikeList) -> PerTile:
        """For each hub of the list, the layer's tiles other than its own."""
        return _on(spikes.hub, self._batch) * (layer.tiles - _on(layer.tile, layer.tiles))
