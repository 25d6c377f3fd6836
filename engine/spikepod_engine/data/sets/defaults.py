"""Fills in what the spec leaves to the data, and checks that recordings suit an encoding."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import InputError
from spikepod.spec import Data, parse_spec
from spikepod.spec.data import MAX_CHANNELS, Crop, Reading, Sensor
from spikepod_engine.data.cache.coding import feature_ranges
from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.cache.resampling import differs
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array, Shape, describe

TIMED = ("events", "audio")
NOMINAL_DT_US = 1000  # for frames and stills, whose steps have no length of their own


def reading_of(data: Data) -> Reading:
    """The keys of `data` that bear on parsing."""
    return Reading(**{key: getattr(data, key) for key in Reading.model_fields})


def reading_as(data: Data, source: Recordings) -> Reading:
    """Those keys with the source's guesses filled in, so that further files are read alike."""
    guesses = {key: value for key, value in source.layout.items() if key in Reading.model_fields}
    return reading_of(data).model_copy(update=guesses)


def overridden(reading: Reading, settings: Mapping[str, Any]) -> Reading:
    """A model's reading with some keys set anew, and checked as a spec's are."""
    for key in sorted(settings.keys() - Reading.model_fields.keys()):
        raise InputError(
            f"{key}: is none of the keys for reading: {', '.join(Reading.model_fields)}"
        )
    section = {"source": ".", **reading.model_dump(), **settings}
    return reading_of(parse_spec({"data": section}).data) if settings else reading


def covering_dt_us(last_time_us: int, steps: int) -> int:
    """The least step of two significant digits with which `steps` reach past `last_time_us`."""
    least = last_time_us // steps + 1
    unit: int = 10 ** max(len(str(least)) - 2, 0)
    return -(-least // unit) * unit


def usual_period(periods: Array) -> float | None:
    """The median of the known periods of some samples."""
    if len(known := periods[periods > 0]) == 0:
        return None
    return float(f"{np.quantile(known, 0.5, method='higher'):.9g}")


def steps_of(recordings: Recordings, period: float | None) -> Array:
    """The steps that each sample of frames fills, once it is resampled to `period`."""
    own = recordings.timing["period"]
    ratios = np.where(differs(own, period), own / period, 1) if period else 1
    return np.asarray(np.ceil(recordings.lengths * ratios - 1e-6).astype(np.int64))


def _period(data: Data, source: Recordings, training: NDArray[np.int64]) -> float | None:
    """Seconds a step for frames: their own, unless they have to be resampled anyway."""
    own = source.timing["period"][training]
    usual = usual_period(own)
    if data.resample and not own.all():
        raise InputError(
            f"data.resample: is for logs and arrays whose rate is known, but {source.title} "
            + ("gives none; set data.sample_rate" if source.kind == "frames" else "is neither")
        )
    if usual and data.dt and (data.resample or differs(own, usual).any()):
        return round(data.dt * 1e6) / 1e6
    if usual and data.resample:
        longest = float((source.lengths[training] * own).max())
        return covering_dt_us(max(round(longest * 1e6) - 1, 0), data.steps) / 1e6
    return usual


def encoding_for(
    data: Data, source: Recordings, training: NDArray[np.int64], others: Sequence[Recordings]
) -> Encoding:
    """The encoding for a job. Only the number of channels is taken from held-out sets too."""
    period = _period(data, source, training)
    if data.dt is not None:
        dt_us = round(data.dt * 1e6)
    elif source.kind in TIMED:
        dt_us = covering_dt_us(int(source.last_times[training].max()), data.steps)
    else:
        dt_us = min(max(round(period * 1e6), 1), 10**12) if period else NOMINAL_DT_US
    shape = _shape(data, source, others)
    encoding = Encoding(
        steps=data.steps,
        dt_us=dt_us,
        shape=shape,
        kind=source.kind,
        spatial=source.spatial,
        counts_from_one=source.counts_from_one,
        crop=data.crop and _place(data.crop, shape),
        pool=data.pool,
        binary=data.binary,
        coding=data.coding,
        ranges=feature_ranges(source, training) if source.kind == "features" else None,
        reading=reading_as(data, source),
        features=source.layout.get("features"),
        period=period,
        header=source.header,
        variable_length=data.variable_length,
    )
    for recordings in (source, *others):
        check_compatible(
            recordings, encoding, "; see data.sensor" if source.spatial else "; see data.channels"
        )
    return encoding


def resolve(data: Data, encoding: Encoding) -> Data:
    """The spec's section with all that came from the data filled in."""
    _, height, width = encoding.shape
    update: dict[str, object] = {"dt": encoding.dt, "channels": math.prod(encoding.shape)}
    if encoding.spatial:
        update["sensor"] = Sensor(width=width, height=height)
    if encoding.crop:
        update["crop"] = Crop(
            **dict(zip(("x", "y", "width", "height"), encoding.crop, strict=True))
        )
    return data.model_copy(update=update)


def ask_for_unit(recordings: Recordings) -> str:
    """What to tell a user whose times have no unit."""
    return (
        f"nothing says what unit the times are in (the last is about "
        f"{recordings.last_times.max():,}). Name it in the header, as in time_ms or t (s), "
        "or set data.time_unit to s, ms, us or ns; for ticks of a clock, data.sample_rate."
    )


def check_compatible(recordings: Recordings, encoding: Encoding, hint: str = "") -> None:
    """Refuse recordings of another kind or size than the encoding's."""
    title = recordings.title
    if recordings.kind == "unitless":
        raise InputError(f"{title}: {ask_for_unit(recordings)}")
    kinds = {recordings.kind, encoding.kind}
    if (
        (len(kinds) > 1 and kinds != {"events", "frames"})
        or recordings.spatial != encoding.spatial
        or recordings.stated_shape not in (None, encoding.shape)
    ):
        raise InputError(
            f"{title}: holds {describe(recordings.kind, recordings.spatial, recordings.shape)}, "
            f"but the model reads {describe(encoding.kind, encoding.spatial, encoding.shape)}"
        )
    for sample, axis in np.argwhere(recordings.extents > encoding.shape)[:1]:
        what = ("polarity", "y", "x")[axis] if encoding.spatial else "channel"
        raise InputError(
            f"{title}: sample {recordings.names[sample]} has {what} "
            f"{recordings.extents[sample, axis] - 1}, out of the range 0 to "
            f"{encoding.shape[axis] - 1}{hint}"
        )


def _shape(data: Data, source: Recordings, others: Sequence[Recordings]) -> Shape:
    alike = [other.shape for other in others if other.spatial == source.spatial]
    planes, height, width = source.stated_shape or np.max([source.shape, *alike], axis=0).tolist()
    if not source.spatial:
        if data.sensor or data.crop:
            raise InputError(
                f"data.{'crop' if data.crop else 'sensor'}: is for cameras and images, "
                f"but {source.title} holds {describe(source.kind, False)}"
            )
        return 1, 1, data.channels or width
    if data.sensor:
        height, width = data.sensor.height, data.sensor.width
    channels, size = planes * height * width, f"{width} × {height} × {planes}"
    if channels > MAX_CHANNELS:
        raise InputError(
            f"{source.title}: {size} is more than the limit of {MAX_CHANNELS:,} channels"
        )
    if data.channels not in (None, channels):
        raise InputError(
            f"data.channels: is {data.channels}, but {source.title} has {size} = {channels}. "
            "Leave it out; data.sensor, data.crop and data.pool set a picture's size."
        )
    return planes, height, width


def _place(crop: Crop, shape: Shape) -> tuple[int, int, int, int]:
    _, height, width = shape
    x = (width - crop.width) // 2 if crop.x is None else crop.x
    y = (height - crop.height) // 2 if crop.y is None else crop.y
    if min(x, y) < 0 or x + crop.width > width or y + crop.height > height:
        raise InputError(f"data.crop: does not fit in the picture of {width} × {height} pixels")
    return x, y, crop.width, crop.height
