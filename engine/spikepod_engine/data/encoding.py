"""How recordings become a model's input."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from spikepod.spec.data import Reading
from spikepod_engine.data.events import Array, Kind, Shape, coordinates


class Encoding(BaseModel):
    """All that is needed to turn new recordings into a model's input. Weights files store it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    steps: int
    dt_us: int
    shape: Shape  # before cropping and pooling
    kind: Kind = "events"
    spatial: bool = False
    counts_from_one: bool = False  # the training set's x, y and polarity did
    crop: tuple[int, int, int, int] | None = None  # x, y, width, height
    pool: int = 1
    binary: bool = False
    max_inputs: int | None = None  # active in one step
    coding: Literal["rate", "latency"] = "rate"
    ranges: list[tuple[float, float]] | None = None  # each feature's least and greatest value
    features: list[str] | None = None  # the inputs' names, where columns or channels had them
    period: float | None = None  # seconds a step for frames of a known rate, which are resampled
    header: list[str] | None = None  # of the tables that `reading.columns` describes
    reading: Reading = Reading()
    variable_length: bool = False
    long_recordings: bool = False  # they run whole, and `steps` is only the training window

    @property
    def dt(self) -> float:
        """Seconds a step."""
        return self.dt_us / 1e6

    @property
    def input_shape(self) -> Shape:
        """Planes, height and width after cropping and pooling."""
        planes, height, width = self.shape
        if self.crop:
            width, height = self.crop[2:]
        return planes, -(-height // self.pool), -(-width // self.pool)

    @property
    def inputs(self) -> int:
        """The size of the model's input."""
        planes, height, width = self.input_shape
        return planes * height * width

    def inputs_of(self, addresses: Array) -> tuple[Array, NDArray[np.bool_] | None]:
        """The input that each address feeds, and, if there is a crop, whether it lies inside."""
        if not self.spatial:
            return (addresses // np.uint32(self.pool) if self.pool > 1 else addresses), None
        planes, y, x = coordinates(addresses)
        inside = None
        if self.crop:
            left, top, crop_width, crop_height = self.crop
            x, y = x - left, y - top  # unsigned: what lies before the crop wraps to far beyond it
            inside = (x < crop_width) & (y < crop_height)
        _, height, width = self.input_shape
        return (planes * height + y // self.pool) * width + x // self.pool, inside
