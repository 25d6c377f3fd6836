"""Chooses each layer's IPU, and how many neurons a tile holds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, count, pairwise

from spikepod.errors import Problem, SpecError
from spikepod_engine.backends.base import DeviceFacts
from spikepod_engine.backends.ipu.counts import USABLE_BYTES, Counts
from spikepod_engine.backends.ipu.stages import USABLE_TILES, PlacedLayer, SpikeList, Stage
from spikepod_engine.backends.setup import Setup

_FOR_THE_INPUT = "or for the input lower sparsity.max_inputs or raise data.pool"
# For the largest part of a tile's memory: the key to blame, what the part is, and what helps.
_ADVICE = {
    "weights": (
        "model.layers",
        "weights, their gradient and the optimiser's state",
        "shrink model.layers, raise data.pool, or spread the layers with resources.devices",
    ),
    "history": (
        "train.batch_size",
        "the neurons' history",
        "lower train.batch_size or data.steps, or spread the layers with resources.devices",
    ),
    "state": ("train.batch_size", "the neurons' state", "lower train.batch_size"),
    "lists": (
        "sparsity.max_activity",
        "spike lists and their gradients",
        f"lower sparsity.max_activity or train.batch_size, {_FOR_THE_INPUT}",
    ),
    "records": (
        "data.steps",
        "recorded spike lists",
        f"lower data.steps or sparsity.max_activity, {_FOR_THE_INPUT}",
    ),
}


@dataclass(frozen=True)
class Placement:
    """A network on its IPUs. Where it does not fit, this is the nearest miss."""

    ipus: list[Counts]

    @property
    def stages(self) -> list[Stage]:
        """One for each IPU."""
        return [counts.stage for counts in self.ipus]

    def problem(self) -> Problem | None:
        """Why it does not fit, and what to shrink."""
        counts = max(self.ipus, key=lambda counts: counts.memory.max())
        if counts.fits:
            return None
        tile = counts.memory.argmax()
        part = max(counts.parts, key=lambda part: counts.parts[part][tile])
        field, what, advice = _ADVICE[part]
        ipus = f"{len(self.ipus)} IPUs" if len(self.ipus) > 1 else "1 IPU"
        return Problem(
            field,
            f"the network does not fit on {ipus}: a tile would need {_kib(counts.memory[tile])} "
            f"and has {_kib(USABLE_BYTES)}, with {_kib(counts.parts[part][tile])} for {what}; "
            + advice,
        )

    def facts(self) -> DeviceFacts:
        """The plan in figures. Memory is that of the fullest tile."""
        return {
            "ipus": len(self.ipus),
            "tiles": sum(counts.tiles for counts in self.ipus),
            "neurons_per_tile": max(stage.layers[0].width for stage in self.stages),
            "tile_bytes": max(int(counts.memory.max()) for counts in self.ipus),
            "usable_tile_bytes": USABLE_BYTES,
            "exchanged_bytes_per_step": sum(int(counts.exchange.sum()) for counts in self.ipus),
            "dense_bytes_per_step": sum(int(counts.dense_exchange.sum()) for counts in self.ipus),
            "link_bytes_per_step": sum(
                2 * 4 * math.prod(stage.input_shape) // stage.setup.steps
                for stage in self.stages[1:]
            ),
        }


def _kib(size: int) -> str:
    return f"{math.ceil(size / 1024):,} KiB"


def place(setup: Setup) -> Placement:
    """Lay the network out. Raises `SpecError` for what no amount of memory would allow."""
    _check_devices(setup)
    bounds = _split(setup)
    return Placement([_best_layout(setup, range(*pair)) for pair in pairwise(bounds)])


def place_to_run(setup: Setup) -> Placement:
    """The same, and raises `SpecError` if it does not fit."""
    placement = place(setup)
    if problem := placement.problem():
        raise SpecError(problem)
    return placement


def _check_devices(setup: Setup) -> None:
    layers, devices = len(setup.graph.hidden), setup.resources.devices
    if devices & (devices - 1):
        raise SpecError(Problem("resources.devices", "IPUs come in powers of two: 1, 2, 4, 8 …"))
    if devices > layers:
        message = f"each IPU holds whole layers, and the model has only {layers}"
        raise SpecError(Problem("resources.devices", message))


def _split(setup: Setup) -> tuple[int, ...]:
    """Where each IPU's layers begin, so that the heaviest load is least. The readout goes last."""
    layers, history = setup.graph.layers, setup.train.batch_size * setup.steps
    loads = [
        history * layer.population.size + 4 * sum(c.weight.size for c in layer.connections)
        for layer in layers
    ]
    before = [0, *accumulate(loads)]

    @cache
    def best(start: int, devices: int) -> tuple[int, tuple[int, ...]]:
        if devices == 1:
            return before[-1] - before[start], (start, len(layers))
        ends = range(start + 1, len(layers) - devices + 1)
        rests = {end: best(end, devices - 1) for end in ends}
        return min(
            (max(before[end] - before[start], load), (start, *bounds))
            for end, (load, bounds) in rests.items()
        )

    return best(0, setup.resources.devices)[1]


def _best_layout(setup: Setup, indices: range) -> Counts:
    """As few neurons a tile as will fit. More can fit better, as hubs then hear fewer tiles."""
    tried: list[Counts] = []
    for stage in _layouts(setup, indices):
        tried.append(counts := Counts(stage))
        widest = max(stage.layers, key=lambda layer: layer.size * bool(layer.sent))
        own = sum(counts.parts[part][1 + widest.tile] for part in ("weights", "history", "state"))
        if counts.fits or own > USABLE_BYTES or widest.tiles == 1:
            break
    return min(tried, key=lambda counts: counts.memory.max())


def _layouts(setup: Setup, indices: range) -> Iterator[Stage]:
    """With 2, 4, 6 … hidden neurons a tile. The readout spreads over the tiles that are left."""
    hidden = setup.graph.hidden_sizes[indices.start : indices.stop]
    for width in count(max(2, 2 * (sum(hidden) // USABLE_TILES // 2)), 2):
        widths = [width] * len(hidden)
        spare = USABLE_TILES - sum(math.ceil(size / width) for size in hidden)
        if spare < len(indices) - len(hidden):
            continue
        if len(indices) > len(hidden):
            widths.append(2 * math.ceil(setup.graph.readout.population.size / spare / 2))
        yield _stage(setup, indices, widths)


def _stage(setup: Setup, indices: range, widths: list[int]) -> Stage:
    """Layers take runs of tiles. Hubs follow, and go round to share tiles when none is free."""
    graph = setup.graph
    populations = [layer.population for layer in graph.layers]
    sizes = [
        math.ceil(populations[i].size / width) for i, width in zip(indices, widths, strict=True)
    ]
    *starts, end = [0, *accumulate(sizes)]
    hubs = count(end, setup.train.batch_size)

    def list_of(index: int) -> SpikeList:
        if index < 0:
            busiest = graph.inputs if setup.busiest_step is None else setup.busiest_step
            return SpikeList(graph.inputs, max(1, busiest), next(hubs))
        senders = populations[index]
        return SpikeList(senders.size, senders.slots, next(hubs), senders.dropout)

    layers, heard = [], list_of(indices[0] - 1)
    for index, width, tile in zip(indices, widths, starts, strict=True):
        sent = list_of(index) if index < len(graph.hidden) else None
        layers.append(PlacedLayer(index, graph.layers[index], heard, sent, width, tile))
        heard = sent or heard
    return Stage(setup, tuple(layers))
