"""Small pictures of samples: channels against time, or for a still the image itself."""

import math
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Events, coordinates
from spikepod_engine.data.names import naturally
from spikepod_engine.data.sets.defaults import TIMED

MAX_RASTERS = 12
_PANEL = (360, 200)  # pixels
_MARGIN = (56, 48)
_PAPER, _INK = (255, 255, 255), (23, 55, 110)


class Raster(BaseModel):
    """One sample."""

    sample: str
    label: str | None
    duration: float | None
    channels: int
    rows: list[str]
    """A digit for each span of time, from 0 (no events) to 9. The first row is channel 0's."""


def rasters_of(recordings: Recordings, width: int = 96, height: int = 48) -> list[Raster]:
    """The first sample of each class, or else the first few, in grids of at most this size."""
    firsts: dict[str, int] = {}
    for index, label in enumerate(recordings.labels):
        firsts.setdefault(str(index) if label is None else label, index)
    order = [name for name in recordings.classes if name in firsts]
    order += sorted(firsts.keys() - set(order), key=naturally)
    return [
        Raster(
            sample=recordings.names[index],
            label=recordings.labels[index],
            duration=recordings.last_times[index] / 1e6 if recordings.kind in TIMED else None,
            channels=math.prod(recordings.shape),
            rows=_shades(recordings.sample(index), recordings, width, height),
        )
        for index in (firsts[name] for name in order[:MAX_RASTERS])
    ]


def _shades(events: Events, recordings: Recordings, width: int, height: int) -> list[str]:
    shape = recordings.shape
    whole = Encoding(steps=1, dt_us=1, shape=shape, spatial=events.spatial)
    across, up = events.times, whole.inputs_of(events.addresses)[0]
    extent = whole.inputs, int(across.max(initial=0)) + 1
    if events.kind == "images":
        _, y, across = coordinates(events.addresses)
        up, extent = shape[1] - 1 - y, shape[1:]
    elif events.kind == "features":
        up, across, extent = across, up, (1, whole.inputs)
    grid, *_ = np.histogram2d(
        up,
        across,
        bins=(min(height, extent[0]), min(width, extent[1])),
        range=((0, extent[0]), (0, extent[1])),
        weights=None if events.values is None else np.abs(events.values),
    )
    darkest = np.quantile(grid[grid > 0], 0.9) if grid.any() else 1
    shades = np.ceil(9 * np.minimum(grid / darkest, 1)).astype(np.uint8) + ord("0")
    return [row.tobytes().decode() for row in shades]


def draw(recordings: Recordings, path: Path) -> None:
    """Save the rasters side by side as a PNG."""
    from PIL import Image, ImageDraw, ImageFont, ImageOps

    rasters = rasters_of(recordings, _PANEL[0] // 2, _PANEL[1])
    width, height = _PANEL
    if recordings.kind == "images":
        width = min(max(height * recordings.shape[2] // recordings.shape[1], height), 2 * width)
    columns, cell = min(len(rasters), 3), (width + _MARGIN[0], height + _MARGIN[1])
    rows = -(-len(rasters) // columns)
    page = Image.new("RGB", (columns * cell[0] + 16, rows * cell[1] + 8), _PAPER)
    pen = ImageDraw.Draw(page)
    pen.font = ImageFont.load_default(12)
    for number, raster in enumerate(rasters):
        left, top = number % columns * cell[0] + _MARGIN[0], number // columns * cell[1] + 28
        right, bottom = left + width, top + height
        shades = np.array([list(row.encode()) for row in reversed(raster.rows)]) - ord("0")
        panel = ImageOps.colorize(Image.fromarray((shades * 28).astype(np.uint8)), _PAPER, _INK)
        page.paste(panel.resize((width, height), Image.Resampling.NEAREST), (left, top))
        pen.rectangle((left - 1, top - 1, right, bottom), outline="grey")
        title = raster.sample if raster.label is None else f"{raster.label}  ({raster.sample})"
        pen.text((left, top - 5), title[: width // 7], "black", anchor="ls")
        if recordings.kind not in ("images", "features"):
            end = "" if raster.duration is None else f"{raster.duration:.3g} s"
            pen.text((left - 5, top), str(raster.channels - 1), "grey", anchor="ra")
            pen.text((left - 5, top + height // 2), "channel", "grey", anchor="rm")
            pen.text((left - 5, bottom), "0", "grey", anchor="rs")
            pen.text((left + width // 2, bottom + 3), "time", "grey", anchor="ma")
            pen.text((right, bottom + 3), end, "grey", anchor="ra")
    page.save(path, "PNG")
