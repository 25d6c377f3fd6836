"""The `data` section: which recordings, and how they become steps."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticCustomError

from spikepod.spec.section import Section, is_none

BUILT_IN = ("randman", "shd", "ssc", "nmnist", "dvs_gesture")
MAX_CHANNELS = 2**24
MAX_SIDE = 2**15
MAX_FOLDS = 1000
MAX_NAMED_GROUPS = 1000
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

PATTERN_FIELD = re.compile(r"(\{\w+(?::d)?\}|\*)")

Column = Literal[
    "time",
    "channel",
    "x",
    "y",
    "polarity",
    "value",
    "sample",
    "label",
    "target",
    "split",
    "group",
    "skip",
]
Groups = dict[str, list[str]]  # such as {"speaker": ["george", "theo"]}
Extent = Annotated[int, Field(ge=1, le=MAX_CHANNELS)]
Axis = Literal["sample", "time", "channel", "polarity", "y", "x"]


def names_a_path(source: str) -> bool:
    """Whether a source is a local path, not a built-in name, an upload or a job."""
    return source not in BUILT_IN and not source.startswith(("sha256:", "dataset:", "job:"))


class Augment(Section):
    """Random changes to each training sample, drawn anew every time it is used."""

    time_shift: int = Field(0, ge=0, le=100_000)
    """Move a sample by up to this many steps, either way."""
    channel_shift: int = Field(0, ge=0, le=100_000)
    """Move a sample by up to this many inputs, either way; a picture moves along x and y."""
    drop: float = Field(0.0, ge=0, lt=1)
    """The share of the input to leave out."""
    flip: Literal["none", "horizontal", "vertical", "both"] = Field(
        "none", exclude_if=lambda flip: flip == "none"
    )
    """Mirror half of the samples left to right, top to bottom, or each way by a draw of its own."""
    time_stretch: float = Field(0.0, ge=0, le=3, exclude_if=lambda share: not share)
    """Play a sample up to 1 + this times as fast or as slowly, at a speed that drifts."""
    channel_warp: int = Field(0, ge=0, le=100_000, exclude_if=lambda reach: not reach)
    """Bend the row of inputs smoothly, so that each moves by up to this many; a picture along x."""


class Sensor(Section):
    """The size of a camera or of images, in pixels."""

    width: int = Field(ge=1, le=MAX_SIDE)
    height: int = Field(ge=1, le=MAX_SIDE)


class Crop(Sensor):
    """The part of the picture to keep, before pooling."""

    x: int | None = Field(None, ge=0)
    """Its first column. Default: centred."""
    y: int | None = Field(None, ge=0)
    """Its first row. Default: centred."""


_NOISE_FLOOR_DB = -55.0
_ADAPTATION = 0.6


class Audio(Section):
    """How sound becomes spikes, on `bands` × `levels` channels."""

    bands: int = Field(40, ge=1, le=256)
    """Frequency bands, evenly spaced on the mel scale."""
    levels: int = Field(4, ge=1, le=32)
    """Loudness thresholds in each band."""
    max_hz: float = Field(4000.0, ge=200, le=500_000)
    """The upper edge of the highest band."""
    range_db: float | None = Field(None, ge=1, le=100, exclude_if=is_none)
    """How far below the loudest band the thresholds reach. Default: 50, or 40 with `causal`."""
    adaptation: float = Field(_ADAPTATION, ge=0, le=1, exclude_if=lambda x: x == _ADAPTATION)
    """Divide each band by its mean to this power: 0 keeps the mean spectrum, and 1 removes it."""
    causal: bool = False
    """Look only at the past, as a stream must. Otherwise the whole recording sets the scale."""
    noise_floor_db: float = Field(_NOISE_FLOOR_DB, ge=-150, le=0)
    """With `causal`: sound whose RMS is below this, in dB of full scale, gives no spikes."""
    trim_db: float | None = Field(None, ge=1, le=150, exclude_if=is_none)
    """Cut off the start and the end where they are this many dB below the loudest moment."""
    duration: float | None = Field(None, ge=0.01, le=60, exclude_if=is_none)
    """Stretch or squeeze each recording, after trimming, to this many seconds. Its pitch stays."""

    @field_validator("trim_db", "duration")
    @classmethod
    def _check_whole(cls, value: float | None, info: ValidationInfo) -> float | None:
        if value is not None and info.data.get("causal"):
            raise ValueError("needs the whole recording, so it cannot go with data.audio.causal")
        return value

    @field_validator("noise_floor_db")
    @classmethod
    def _check_floor(cls, value: float, info: ValidationInfo) -> float:
        if value != _NOISE_FLOOR_DB and not info.data.get("causal", True):
            raise ValueError("only the causal encoder has a noise floor; set data.audio.causal")
        return value


class Reading(Section):
    """The keys that say what a file leaves open."""

    time_unit: Literal["s", "ms", "us", "ns"] | float | None = None
    """The unit of times in files that state none: s, ms, us, ns, or seconds a tick."""
    time_zero: Literal["auto", "clock", "first_event"] | float = "auto"
    """Where time starts: clock, first_event, or a time in seconds, such as -0.2. auto: at the
    first event in AEDAT, EVT and DAT, else at the clock's 0."""
    sample_rate: float | None = Field(None, ge=1e-6, le=1e9)
    """Rows a second in a log or an array, or ticks a second in a spike sorter's times. Default:
    what the file states."""
    columns: Annotated[list[Column], Field(max_length=4096)] | None = None
    """What each column or sound channel holds, in order, as in [time, channel]. It wins over a
    header."""
    roles: Annotated[dict[str, Column], Field(max_length=256)] | None = None
    """What some columns, arrays or variables hold, by name, as in {sweep: sample, depth: skip}."""
    label_column: str | None = Field(None, min_length=1, max_length=200)
    """The label's column or variable: its name, `first` or `last`."""
    axes: Annotated[list[Axis], Field(min_length=1, max_length=5)] | None = None
    """The order of a dense array's axes, as in [sample, channel, time]. Default: time before
    channels."""
    pattern: str | None = Field(None, min_length=1, max_length=200)
    """Labels, splits and groups from file names, as in "{label}_{speaker}_{take}.wav"."""
    chip: Literal["dvs128", "davis", "channels"] | None = None
    """What the addresses of an AEDAT 2.0 or N-MNIST file mean. channels: each address is one, as
    in a cochlea. Default: what the file states."""
    audio: Audio = Audio()
    """How sound becomes spikes."""

    @field_validator("time_unit", mode="before")
    @classmethod
    def _check_unit(cls, value: Any) -> Any:
        if value is None or (isinstance(value, str) and value in SECONDS):
            return value
        if value in ("µs", "μs"):
            return "us"
        if (tick := _number(value)) is None or not 1e-12 <= tick <= 3600:
            raise ValueError("should be s, ms, us, ns, or the seconds that one tick lasts")
        return tick

    @field_validator("time_zero", mode="before")
    @classmethod
    def _check_zero(cls, value: Any) -> Any:
        if value in ("auto", "clock", "first_event"):
            return value
        if (seconds := _number(value)) is None or not abs(seconds) < 1e12:
            raise ValueError("should be auto, clock, first_event, or a time in seconds")
        return seconds

    @field_validator("axes")
    @classmethod
    def _check_axes(cls, axes: list[Axis] | None) -> list[Axis] | None:
        if axes is None:
            return None
        place = set(axes) - {"sample", "time"}
        if len(set(axes)) < len(axes):
            raise ValueError("names an axis twice")
        if place not in (set(), {"channel"}, {"y", "x"}, {"polarity", "y", "x"}):
            raise ValueError("should have either channel, or y and x with an optional polarity")
        return axes

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        pieces = PATTERN_FIELD.split(pattern)
        names = [field.strip("{}").partition(":")[0].casefold() for field in pieces[1::2]]
        names = [name for name in names if name != "*"]
        if not names or set("{}") & set("".join(pieces[::2])):
            raise ValueError('should name parts of a file\'s name, as in "{label}_{speaker}.wav"')
        if len(set(names)) < len(names):
            raise ValueError("names a part twice")
        return pattern


class Data(Reading):
    """Which recordings to learn from, and how they become steps."""

    source: str = Field(min_length=1, max_length=4096)
    """A built-in name, `dataset:<name>` for an upload, or a path from the spec file's folder."""
    targets: str | None = Field(None, min_length=1, max_length=4096)
    """A table on the clock of a long recording: a time and a column for each output, or
    `start, end, label`."""
    test: float | str | Groups | None = None
    """A dataset, a share to hold out, or groups such as {speaker: [george, theo]}. Default: the
    source's own test split, if it has one."""
    validation: float | str | Groups = 0.1
    """A share to hold out, a dataset, or groups. It picks the best epoch; 0 keeps the last."""
    fold: str | None = Field(None, exclude_if=is_none)
    """In place of `test`: 2/5 tests on the second of five equal parts of the training samples."""
    group_by: str | None = Field(None, min_length=1, max_length=200)
    """Hold out whole groups, such as `speaker`, so that none is on both sides of a split."""
    split_seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the choice of the samples to hold out."""
    steps: int = Field(100, ge=1, le=100_000)
    """Time steps a sample, or a training window of a long recording."""
    stride: int | None = Field(None, ge=1, le=100_000)
    """Steps from one training window to the next. Default: a tenth to half of `steps`, the less
    the shorter the recording."""
    variable_length: bool = False
    """End each sample at its own length. Otherwise it is padded with silence, which counts."""
    standardize_targets: bool = True
    """In regression, train on targets scaled by the training set's mean and deviation."""
    dt: float | None = Field(None, ge=1e-6, le=1e6)
    """Seconds a step, rounded to microseconds. Default: one that covers the training recordings."""
    resample: bool = False
    """Resample logs and arrays whose rate is known to steps of `dt`. Default: a row is a step."""
    channels: int | None = Field(None, ge=1, le=MAX_CHANNELS)
    """Input channels before cropping and pooling. Default: from the data."""
    sensor: Sensor | None = None
    """The camera's size. Default: from the data."""
    crop: Crop | None = None
    """Keep only this part of the picture."""
    pool: int = Field(1, ge=1, le=MAX_CHANNELS)
    """Merge this many neighbouring channels, or for a picture this many pixels each way."""
    shape: tuple[Extent, Extent, Extent] | None = Field(None, exclude_if=is_none)
    """The inputs, after cropping and pooling, as [channels, height, width] for a convolution.
    Default: a camera's or picture's, else [1, 1, inputs]."""
    binary: bool = False
    """Feed 0 or 1 in place of event counts."""
    coding: Literal["rate", "latency"] = "rate"
    """How images and rows of features become spikes."""
    augment: Augment | None = None
    """Random changes to the training samples."""

    @field_validator("test", "validation", mode="before")
    @classmethod
    def _check_held_out(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None and info.field_name == "test":
            return None
        if isinstance(value, dict):
            return _groups(value)
        share = _number(value)
        if share is not None and 0 <= share < 1:
            return share
        if share is None and isinstance(value, str) and 0 < len(value.strip()) <= 4096:
            return value
        raise ValueError(
            "should be a dataset, groups such as {speaker: theo}, or a share from 0 to below 1, "
            "such as 0.1"
        )

    @field_validator("fold", mode="before")
    @classmethod
    def _check_fold(cls, fold: Any, info: ValidationInfo) -> Any:
        if fold is None:
            return None
        found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", str(fold))
        part, parts = map(int, found.groups()) if found else (0, 0)
        if not (1 <= part <= parts and 2 <= parts <= MAX_FOLDS):
            raise ValueError(f"should be one of 2 to {MAX_FOLDS:,} parts, such as 2/5")
        if info.data.get("test") is not None:
            raise ValueError("is the test set, so leave out data.test")
        return f"{part}/{parts}"

    @field_validator("shape", mode="before")
    @classmethod
    def _check_shape(cls, shape: Any) -> Any:
        if shape is not None and not (isinstance(shape, list | tuple) and len(shape) == 3):
            raise ValueError("should be [channels, height, width], such as [1, 1, 700]")
        return shape

    @field_validator("shape")
    @classmethod
    def _check_shape_size(cls, shape: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if shape and math.prod(shape) > MAX_CHANNELS:
            raise ValueError(f"is more than the limit of {MAX_CHANNELS:,} inputs")
        return shape

    @model_validator(mode="after")
    def _check_crop(self) -> Self:
        crop, sensor = self.crop, self.sensor
        if not (crop and sensor):
            return self
        if (crop.x or 0) + crop.width > sensor.width or (crop.y or 0) + crop.height > sensor.height:
            message = f"does not fit in the picture of {sensor.width} × {sensor.height} pixels"
            raise PydanticCustomError("conflict", message, {"field": "data.crop"})
        return self

    @property
    def inputs(self) -> int | None:
        """The model's inputs after cropping and pooling, where the spec alone tells."""
        if view := self.crop or self.sensor:
            planes = 2
            if self.sensor and self.channels:
                planes = max(1, self.channels // (self.sensor.width * self.sensor.height))
            return planes * -(-view.height // self.pool) * -(-view.width // self.pool)
        return None if self.channels is None else -(-self.channels // self.pool)


def _groups(given: dict[Any, Any]) -> Groups:
    """Each key with a list of names, of which one may have been given bare, or as a number."""
    lists = {key: of if isinstance(of, list | tuple) else [of] for key, of in given.items()}
    if sum(map(len, lists.values())) > MAX_NAMED_GROUPS:
        raise ValueError(f"names more than the limit of {MAX_NAMED_GROUPS:,} groups")
    words = [word for key, names in lists.items() for word in (key, *names)]
    are_names = all(type(w) in (str, int, float) and 0 < len(str(w).strip()) <= 200 for w in words)
    if not (lists and all(lists.values()) and are_names):
        raise ValueError("should name groups, as in {speaker: theo} or {speaker: [george, theo]}")
    return {str(key): list(map(str, names)) for key, names in lists.items()}


def _number(value: object) -> float | None:
    """The number that a value spells, also as "1e-3" or "10%"."""
    text = str(value).strip()
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
