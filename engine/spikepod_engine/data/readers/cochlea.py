"""A cochlea-like encoder that turns sound into spikes. It draws no random numbers.

Every HOP_US the power of the last WINDOW_SECONDS is summed in triangular bands on the mel scale.
Each band is divided by its mean to the power `adaptation`, which evens out voices and microphones.
It feeds `levels` channels, whose thresholds divide the `range_db` below the recording's loudest
band. A channel's rate rises from 0 at its threshold to MAX_RATE_HZ at the next one.
Channel = level · bands + band, so neighbouring channels are neighbouring pitches.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spikepod.sources.faults import BadData
from spikepod.spec.data import Audio
from spikepod_engine.data.events import Array, Events, check_count

HOP_US = 2_000
WINDOW_SECONDS = 0.025
LOWEST_HZ = 50.0
RANGE_DB = 50.0  # the default `range_db`, and the least mean that a band adapts to
MAX_RATE_HZ = 100.0
MAX_SECONDS = 3600
CAUSAL_RANGE_DB = 40.0  # less, for a sound that still rises is always at its peak
FADE_DB_A_SECOND = 20.0
OPENING_DB = 6.0  # above the noise floor, where the rates are whole
TRIM_MARGIN_US = 30_000  # kept on either side, for a soft consonant
_QUIETEST_PEAK = 1e-8  # a power of -80 dB of full scale; less is silence
_FRAMES_A_BLOCK = 2048
_SPIKES_A_FRAME = MAX_RATE_HZ * HOP_US / 1e6


def encode(wave: Array, rate: int, audio: Audio) -> Events:
    """The spikes for one recording or segment, with the length that it has once encoded."""
    if len(wave) > MAX_SECONDS * rate:
        raise BadData("is longer than an hour; cut it into segments with a manifest")
    length = len(wave) * 10**6 // rate
    if audio.causal:
        return CausalEncoder(rate, audio).feed(wave).timed(length=length)
    power = _band_power(wave, rate, audio)
    if len(power) and (audio.trim_db or audio.duration):
        power = _retimed(power, audio)
        length = len(power) * HOP_US
    loudness = (
        _decibels(power, audio.adaptation) / (audio.range_db or RANGE_DB) + 1
    ) * audio.levels
    times, channels = [], []
    for level in range(audio.levels):
        charge = np.cumsum(np.clip(loudness - level, 0, 1), axis=0) * _SPIKES_A_FRAME
        frames, bands = _rises(np.concatenate([np.zeros((1, audio.bands)), charge]))
        times.append(frames * HOP_US)
        channels.append(level * audio.bands + bands)
        check_count(sum(map(len, times)))
    return _spikes(times, channels, audio).timed(length=length)


class CausalEncoder:
    """Looks only at the past, so a sound may come in any pieces.

    Peaks that fade by FADE_DB_A_SECOND stand in for each band's mean and for the loudest band.
    A frame whose level is below `audio.noise_floor_db` gives no spike.
    """

    def __init__(self, rate: int, audio: Audio) -> None:
        self._rate, self._audio = rate, audio
        self._recent = np.zeros(len(_filters(rate, audio)[0]), np.float32)  # a window's worth
        self._heard = 0
        # Both peaks have the fading since time 0 added, so that they only ever rise.
        self._band_peaks = np.full((1, audio.bands), -np.inf)
        self._peak = np.full((1, 1), -np.inf)
        self._charge = np.zeros((1, audio.levels * audio.bands))

    def feed(self, wave: Array) -> Events:
        """The spikes up to this piece's end, with times from the start of the first piece."""
        rate, heard, size = self._rate, self._heard, len(self._recent)
        padded = np.concatenate([self._recent, wave], dtype=np.float32)
        self._recent, self._heard = padded[-size:].copy(), heard + len(wave)
        windows, end = sliding_window_view(padded, size), _frames_in(self._heard, rate)
        times, channels = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for first in range(_frames_in(heard, rate), end, _FRAMES_A_BLOCK):
            frames = np.arange(first, min(first + _FRAMES_A_BLOCK, end))
            drive = self._drive(windows[frames * HOP_US * rate // 10**6 - heard], frames)
            charge = np.cumsum(np.concatenate([self._charge, drive * _SPIKES_A_FRAME]), axis=0)
            self._charge = charge[-1:].copy()
            rows, fired = _rises(charge)
            times.append(frames[rows] * HOP_US)
            channels.append(fired)
            check_count(sum(map(len, times)))
        return _spikes(times, channels, self._audio)

    def _drive(self, windows: Array, frames: Array) -> Array:
        """(frames, channels): each channel's share of MAX_RATE_HZ."""
        audio, windows = self._audio, windows - windows.mean(axis=1, keepdims=True)
        level = _in_decibels(np.square(windows).mean(axis=1))
        opening = np.clip((level - audio.noise_floor_db) / OPENING_DB, 0, 1)
        bands = _in_decibels(_power(windows, self._rate, audio))
        faded = frames[:, None] * (FADE_DB_A_SECOND * HOP_US / 1e6)
        peaks = _running_max(self._band_peaks, bands + faded)
        usual = np.maximum(peaks, peaks.max(axis=1, keepdims=True) - RANGE_DB) - faded
        adapted = bands - audio.adaptation * usual
        peak = _running_max(self._peak, adapted.max(axis=1, keepdims=True) + faded)
        span = audio.range_db or CAUSAL_RANGE_DB
        loudness = ((adapted - (peak - faded)) / span + 1) * audio.levels
        drive = np.clip(loudness[:, None] - np.arange(audio.levels)[:, None], 0, 1)
        return np.asarray(drive.reshape(len(frames), -1) * opening[:, None])


def _rises(charge: Array) -> tuple[Array, Array]:
    """The frame and channel of each spike. The first row is the charge before the first frame."""
    spikes = np.rint(charge)
    return np.divmod(np.flatnonzero(spikes[1:] != spikes[:-1]), charge.shape[1])


def _running_max(so_far: Array, rows: Array) -> Array:
    """Each column's greatest value up to each row. `so_far` is brought up to date."""
    result: Array = np.maximum(np.maximum.accumulate(rows), so_far)
    so_far[:] = result[-1]
    return result


def _in_decibels(power: Array) -> Array:
    return np.asarray(10 * np.log10(power.astype(np.float64) + 1e-20))


def _spikes(times: list[Array], channels: list[Array], audio: Audio) -> Events:
    shape = 1, 1, audio.bands * audio.levels
    return Events.single(np.concatenate(times), np.concatenate(channels), kind="audio", shape=shape)


def _frames_in(samples: int, rate: int) -> int:
    return -(-samples * 10**6 // (rate * HOP_US))


def _retimed(power: Array, audio: Audio) -> Array:
    """The frames that `trim_db` leaves, skipped or repeated so that they last `duration`."""
    if audio.trim_db:
        total, margin = power.sum(axis=1), TRIM_MARGIN_US // HOP_US
        loud = np.flatnonzero(total >= total.max() * 10 ** (-audio.trim_db / 10))
        power = power[max(loud[0] - margin, 0) : loud[-1] + margin + 1]
    if audio.duration:
        frames = round(audio.duration * 1e6 / HOP_US)
        power = power[np.arange(frames) * len(power) // frames]
    return power


def _decibels(power: Array, adaptation: float) -> Array:
    """Each band after adapting to its mean, against the loudest: 0 or less."""
    if (peak := power.max(initial=0)) < _QUIETEST_PEAK:
        return np.full_like(power, -np.inf)
    adapted = power / (power.mean(axis=0) + peak * 10 ** (-RANGE_DB / 10)) ** adaptation
    decibels: Array = 10 * np.log10(adapted / adapted.max() + 1e-12)
    return decibels


def _band_power(wave: Array, rate: int, audio: Audio) -> Array:
    """(frames, bands) of a whole recording."""
    size = len(_filters(rate, audio)[0])
    ends = np.arange(_frames_in(len(wave), rate)) * HOP_US * rate // 10**6
    padded = np.zeros(size + len(wave), np.float32)
    padded[size:] = wave - (wave.mean() if len(wave) else 0)
    windows = sliding_window_view(padded, size)
    power = np.empty((len(ends), audio.bands))
    for start in range(0, len(ends), _FRAMES_A_BLOCK):
        block = slice(start, start + _FRAMES_A_BLOCK)
        power[block] = _power(windows[ends[block]], rate, audio)
    return power


def _power(windows: Array, rate: int, audio: Audio) -> Array:
    """(windows, bands). A tone gives the same power at any sample rate."""
    window, filters = _filters(rate, audio)
    spectrum = np.fft.rfft(windows * window, 2 * len(window))
    # Not a matrix product: BLAS's threads would fight those that read the other files.
    weighted = (spectrum.real**2 + spectrum.imag**2)[:, filters.bins] * filters.weights
    return np.asarray(np.add.reduceat(weighted, filters.starts, axis=1))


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
