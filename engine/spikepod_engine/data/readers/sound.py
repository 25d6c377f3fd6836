"""Sound, and a cochlea-like encoder that turns it into spikes. It draws no random numbers.

Every HOP_US the power of the last WINDOW_SECONDS is summed in triangular bands on the mel scale.
Each band is divided by its mean to the power ADAPTATION, which evens out voices and microphones.
It feeds `levels` channels, whose thresholds divide the RANGE_DB below the recording's loudest
band. A channel's rate rises from 0 at its threshold to MAX_RATE_HZ at the next one.
Channel = level · bands + band, so neighbouring channels are neighbouring pitches.
"""

import re
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spikepod.sources.faults import BadData
from spikepod.spec.data import Audio
from spikepod_engine.data.account import LEFT_OUT
from spikepod_engine.data.events import Array, Events, check_count, finite_values, nonzero_values
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File

HOP_US = 2_000
WINDOW_SECONDS = 0.025
LOWEST_HZ = 50.0
RANGE_DB = 50.0
MAX_RATE_HZ = 100.0
ADAPTATION = 0.6
MAX_VALUES = 200_000_000  # of the waveform; an hour of mono at 48 kHz fits
MAX_SECONDS = 3600
_QUIETEST_PEAK = 1e-8  # a power of -80 dB of full scale; less is silence
_FRAMES_A_BLOCK = 2048
_UNKNOWN_LENGTH = 0x7FFF0000  # programs that write to a pipe put about this much in the header


def matches(head: bytes) -> bool:
    """Whether the file is WAV or FLAC."""
    return re.match(rb"(RIFF|RF64)....WAVE|fLaC", head, re.DOTALL) is not None


def read(file: File, context: Context) -> Events:
    """One recording."""
    return converted(*load(file, context), context)


def converted(wave: Array, rate: int, context: Context) -> Events:
    """The spikes for (frames, channels) of sound, or with `data.axes` the values themselves."""
    if context.reading.axes:
        return nonzero_values(wave[None], "frames").timed(period=1 / rate)
    events = encode(wave.mean(axis=1), rate, context.reading.audio)
    return events.timed(length=len(wave) * 10**6 // rate)


def load(file: File, context: Context) -> tuple[Array, int]:
    """The waveform of the channels that are read, and its sample rate."""
    import soundfile

    _check_whole(file)
    with file.path.open("rb") as stream:
        try:
            with soundfile.SoundFile(stream.fileno(), closefd=False) as sound:
                if sound.frames * sound.channels > MAX_VALUES:
                    raise BadData(f"holds more than {MAX_VALUES:,} values, the limit for a sound")
                wave, rate = sound.read(dtype="float32", always_2d=True), sound.samplerate
        except soundfile.LibsndfileError as error:
            raise BadData(f"is damaged or cut off ({error.error_string})") from None
    if context.reading.sample_rate:
        context.account.settings.add("sample_rate")
        rate = round(context.reading.sample_rate)
    if not (1 if context.reading.axes else 400) <= rate <= 1_000_000:
        raise BadData(f"has a sample rate of {rate:,} Hz, outside 400 Hz to 1 MHz")
    return _chosen_channels(finite_values(wave), context), rate


def _chosen_channels(wave: Array, context: Context) -> Array:
    reading, account, count = context.reading, context.account, wave.shape[1]
    roles = reading.columns or (context.expected and context.expected.columns) or ["value"] * count
    if len(roles) != count or "value" not in roles or not set(roles) <= {"value", "skip"}:
        raise BadData(f"has {count} channels; data.columns should say value or skip for each")
    if reading.axes not in (None, ["time", "channel"]):
        raise BadData("is a sound file, whose data.axes can only be [time, channel]")
    account.settings |= {"columns", "axes"}
    account.silence = "the sound is silent, or its channels cancel when they are averaged"
    chosen = [n for n, role in enumerate(roles) if role == "value"]
    role = "input" if reading.axes else "sound" if len(chosen) == 1 else "sound, averaged"
    for n in range(count):
        account.use(role if n in chosen else LEFT_OUT, f"channel {n + 1}")
    if count > 2 and not (reading.axes or "skip" in roles or reading.columns):
        account.warn(
            f"The {count} channels are averaged into one sound. If they are electrodes or sensors, "
            "set data.axes to [time, channel]; data.columns chooses among them."
        )
    return wave if len(chosen) == count else wave[:, chosen]


def encode(wave: Array, rate: int, audio: Audio) -> Events:
    """The spikes for one recording or segment."""
    if len(wave) > MAX_SECONDS * rate:
        raise BadData("is longer than an hour; cut it into segments with a manifest")
    power = _band_power(wave, rate, audio)
    loudness = (_decibels(power) / RANGE_DB + 1) * audio.levels
    times, channels = [], []
    for level in range(audio.levels):
        charge = np.cumsum(np.clip(loudness - level, 0, 1), axis=0) * (MAX_RATE_HZ * HOP_US / 1e6)
        frames, bands = np.nonzero(np.diff(np.rint(charge), axis=0, prepend=0))
        times.append(frames * HOP_US)
        channels.append(level * audio.bands + bands)
        check_count(sum(map(len, times)))
    shape = 1, 1, audio.bands * audio.levels
    return Events.single(np.concatenate(times), np.concatenate(channels), kind="audio", shape=shape)


def _decibels(power: Array) -> Array:
    """Each band after adapting to its mean, against the loudest: 0 or less."""
    if (peak := power.max(initial=0)) < _QUIETEST_PEAK:
        return np.full_like(power, -RANGE_DB)
    adapted = power / (power.mean(axis=0) + peak * 10 ** (-RANGE_DB / 10)) ** ADAPTATION
    decibels: Array = 10 * np.log10(adapted / adapted.max() + 1e-12)
    return decibels


def _band_power(wave: Array, rate: int, audio: Audio) -> Array:
    """(frames, bands). A tone gives the same power at any sample rate."""
    window, filters = _filters(rate, audio)
    ends = np.arange(-(-len(wave) * 10**6 // (rate * HOP_US))) * HOP_US * rate // 10**6
    padded = np.zeros(len(window) + len(wave), np.float32)
    padded[len(window) :] = wave - (wave.mean() if len(wave) else 0)
    windows = sliding_window_view(padded, len(window))
    power = np.empty((len(ends), audio.bands))
    for start in range(0, len(ends), _FRAMES_A_BLOCK):
        block = slice(start, start + _FRAMES_A_BLOCK)
        spectrum = np.fft.rfft(windows[ends[block]] * window, 2 * len(window))[:, filters.bins]
        # Not a matrix product: BLAS's threads would fight those that read the other files.
        weighted = (spectrum.real**2 + spectrum.imag**2) * filters.weights
        power[block] = np.add.reduceat(weighted, filters.starts, axis=1)
    return power


class _Filters(NamedTuple):
    """Each band's frequency bins and their weights, one band after the other."""

    bins: Array
    weights: Array
    starts: Array


@lru_cache(8)
def _filters(rate: int, audio: Audio) -> tuple[Array, _Filters]:
    window = np.hanning(round(rate * WINDOW_SECONDS))
    mel = np.log1p(np.fft.rfftfreq(2 * len(window), 1 / rate) / 700)
    edges = np.linspace(np.log1p(LOWEST_HZ / 700), np.log1p(audio.max_hz / 700), audio.bands + 2)
    weights = np.maximum(1 - np.abs(edges[1:-1, None] - mel) / (edges[1] - edges[0]), 0)
    bands, bins = np.nonzero((weights > 0) | (mel == 0))  # reduceat needs a bin in every band
    starts = np.searchsorted(bands, np.arange(audio.bands))
    filters = _Filters(bins, weights[bands, bins].astype(np.float32), starts)
    return (window / window.sum()).astype(np.float32), filters


def _check_whole(file: File) -> None:
    """libsndfile reads what is left of a cut-off WAV without a word."""
    head, position = file.head(1 << 16), 12
    while head.startswith(b"RIFF") and position + 8 <= len(head):
        name, length = struct.unpack_from("<4sI", head, position)
        position += 8 + length
        if name == b"data":
            if length < _UNKNOWN_LENGTH and position > file.size:
                raise BadData(f"is cut off: {position - file.size:,} bytes of sound are missing")
            return
        position += length % 2
