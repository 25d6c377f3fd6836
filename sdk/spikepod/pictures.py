"""What a run shows of itself on the dashboard. The service stores these, so they have a version."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, Field


def has_raster(steps: int, sizes: Iterable[int]) -> bool:
    """A back end gives a byte for each neuron and step, so a very large network gets no raster."""
    return steps * sum(sizes) <= 2**26


class Maps(BaseModel):
    """Where a convolution fired, or its input was active, over the whole sample.

    These are its first channels, with neighbours merged if they are large. Along one axis, there
    is one picture with a row for each channel.
    """

    shape: tuple[int, int, int]  # of the layer: channels, height, width
    shown: tuple[int, int, int]  # pictures, rows, columns
    levels: str  # base64 of a byte for each cell; 255 is the most spikes of any


class Spikes(BaseModel):
    """The input's or one layer's part of a raster. A large layer shows evenly spaced neurons."""

    size: int
    rows: int
    rate: float  # of the whole layer, as a share of its neuron-steps
    bits: str  # base64 of (rows, columns) flags, row by row, the high bit of a byte first
    maps: Maps | None = Field(None, exclude_if=lambda maps: maps is None)


class Output(BaseModel):
    """Targets of one of a regression's outputs, and its predictions, in the user's units."""

    name: str
    true: list[float | None]  # None where there is none
    predicted: list[float | None]


class Values(BaseModel):
    """A regression's first outputs, at each column of a raster."""

    all_outputs: int
    outputs: list[Output]


class Labels(BaseModel):
    """A class at each column of a raster: a position in `classes`, or one past them for others."""

    classes: list[str]
    true: list[int | None]
    predicted: list[int]


class Raster(BaseModel):
    """One sample on its way through the network, after `epoch` epochs."""

    kind: Literal["raster"] = "raster"
    version: int = 1
    epoch: int
    kept: bool  # if not, the next raster replaces it
    sample: str
    label: str  # this and the next are empty for targets at each step
    predicted: str
    steps: int
    columns: int  # fewer than the steps if each stands for several
    layers: list[Spikes]  # the input first
    values: Values | None = None
    labels: Labels | None = None


class Confusion(BaseModel):
    """Which classes are taken for which. Of many classes, those with the most errors are here."""

    kind: Literal["confusion"] = "confusion"
    version: int = 1
    epoch: int
    split: Literal["validation", "test"]
    all_classes: int
    classes: list[str]
    samples: list[int]  # of each class; steps, where each has a label
    counts: list[list[int]]  # [true][predicted]


class Scatter(BaseModel):
    """Predicted against true, for a regression's first outputs at evenly spaced targets."""

    kind: Literal["scatter"] = "scatter"
    version: int = 1
    epoch: int
    split: Literal["validation", "test"]
    all_outputs: int
    outputs: list[Output]


Picture = Annotated[Raster | Confusion | Scatter, Field(discriminator="kind")]
