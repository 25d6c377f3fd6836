"""A placement, for people."""

from itertools import groupby

import numpy as np
from rich.table import Table
from rich.text import Text

from spikepod.display import size_text
from spikepod_engine.backends.ipu.counts import USABLE_BYTES, Counts
from spikepod_engine.backends.ipu.placement import Placement
from spikepod_engine.backends.ipu.stages import TILES, run_of_tiles

_TITLES = ("layer", "IPU", "neurons", "per tile", "tiles", "slots in", "slots out", "fullest tile")
_COLUMNS = 64
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue")
_FREE, _HUB, _READOUT = ("·", "dim"), ("+", ""), ("R", "red")


def summary(placement: Placement) -> dict[str, str]:
    """Labelled lines about the whole job."""
    facts = {key: int(value) for key, value in placement.facts().items()}
    sparse, dense = facts["exchanged_bytes_per_step"], facts["dense_bytes_per_step"]
    hubs = sum(counts.hubs.sum() for counts in placement.ipus)
    sharing = sum(counts.hubs[counts.neurons > 0].sum() for counts in placement.ipus)
    fullest = max(placement.ipus, key=lambda counts: counts.memory.max())
    # The table of layers shows only tiles with neurons.
    where = "" if fullest.neurons[fullest.memory.argmax()] else ", on a list hub"
    lines = {
        "IPUs": str(facts["ipus"]),
        "tiles": f"{facts['tiles']:,} of {TILES * facts['ipus']:,}",
        "neurons a tile": str(facts["neurons_per_tile"]),
        "list hubs": f"{hubs:,}, of which {sharing:,} share a tile with neurons",
        "fullest tile": f"{size_text(facts['tile_bytes'])} of {size_text(USABLE_BYTES)} usable"
        + where,
        "exchange a step": f"{size_text(sparse)}, {sparse / dense:.0%} of a dense layout's "
        + size_text(dense),
    }
    if facts["link_bytes_per_step"]:
        lines["between IPUs"] = f"{size_text(facts['link_bytes_per_step'])} a step"
    if all(x.sent.slots == x.sent.senders for s in placement.stages for x in s.layers if x.sent):
        lines["note"] = "lists have a slot for every neuron: sparsity.max_activity shortens them"
    return lines


def layer_facts(placement: Placement) -> list[dict[str, int | str | None]]:
    """Each layer's place, ending with the readout. `tile_bytes` is that of its fullest tile."""
    return [
        {
            "layer": layer.index if layer.sent else "readout",
            "ipu": ipu,
            "neurons": layer.size,
            "neurons_per_tile": layer.width,
            "first_tile": 1 + layer.tile,
            "tiles": layer.tiles,
            "slots_in": layer.heard.slots,
            "slots_out": layer.sent.slots if layer.sent else None,
            "tile_bytes": int(counts.memory[run_of_tiles(layer.tile, layer.tiles)].max()),
        }
        for ipu, counts in enumerate(placement.ipus)
        for layer in counts.stage.layers
    ]


def layer_table(placement: Placement) -> Table:
    """The same as a table."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in _TITLES:
        table.add_column(title, justify="right")
    for x in layer_facts(placement):
        first, count = int(x["first_tile"] or 0), int(x["tiles"] or 0)
        cells = [x["layer"], x["ipu"], x["neurons"], x["neurons_per_tile"]]
        cells += [f"{first}-{first + count - 1}", x["slots_in"], x["slots_out"] or "-"]
        table.add_row(*map(str, cells), size_text(int(x["tile_bytes"] or 0)))
    return table


def tile_map(placement: Placement) -> Text:
    """A character for each tile, or with several IPUs for each four."""
    group = 1 if len(placement.ipus) == 1 else 4
    picture = Text()
    for ipu, counts in enumerate(placement.ipus):
        picture.append(f"\nIPU {ipu}\n", "dim")
        marks = _marks(counts)
        cells = [max(marks[i : i + group], key=_prominence) for i in range(0, TILES, group)]
        for row in range(0, len(cells), _COLUMNS):
            for (character, style), run in groupby(cells[row : row + _COLUMNS]):
                picture.append(character * len(list(run)), style)
            picture.append("\n")
    scale = "a tile" if group == 1 else f"{group} tiles"
    legend = f"{scale} a character: 0-9 layer (last digit), R readout, + list hub, · free"
    return picture.append(legend, "dim")


def _marks(counts: Counts) -> list[tuple[str, str]]:
    marks = [_FREE] * TILES
    for tile in np.flatnonzero(counts.hubs):
        marks[tile] = _HUB
    for layer in counts.stage.layers:
        mark = (str(layer.index % 10), _COLOURS[layer.index % len(_COLOURS)])
        marks[1 + layer.tile : 1 + layer.tile + layer.tiles] = [
            mark if layer.sent else _READOUT
        ] * layer.tiles
    return marks


def _prominence(mark: tuple[str, str]) -> int:
    return {_FREE: 0, _HUB: 1, _READOUT: 3}.get(mark, 2)
