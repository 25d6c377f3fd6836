"""WAV and FLAC: sound for the cochlea, or with `data.axes` a log of the channels."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from spikepod.sources.faults import BadData
from spikepod_engine.data.account import LEFT_OUT
from spikepod_engine.data.events import Array, Events, finite_values, nonzero_values
from spikepod_engine.data.readers.cochlea import encode
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File

MAX_VALUES = 200_000_000  # of the waveform; an hour of mono at 48 kHz fits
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
    return encode(wave.mean(axis=1), rate, context.reading.audio)


class Sound(NamedTuple):
    """An open file. `read` gives the chosen channels from one frame up to another."""

    frames: int
    channels: int
    rate: int
    read: Callable[[int, int], Array]


def load(file: File, context: Context) -> tuple[Array, int]:
    """The waveform of the channels that are read, and its sample rate."""
    with opened(file, context) as sound:
        if sound.frames * sound.channels > MAX_VALUES:
            raise BadData(f"holds more than {MAX_VALUES:,} values, the limit for a sound")
        return sound.read(0, sound.frames), sound.rate


@contextmanager
def opened(file: File, context: Context) -> Iterator[Sound]:
    """A file of any length, to be read in pieces."""
    import soundfile

    def read(first: int, end: int) -> Array:
        if sound.seekable() and first != sound.tell():
            sound.seek(first)
        wave = sound.read(end - first, dtype="float32", always_2d=True)
        return _chosen_channels(finite_values(wave), context)

    _check_whole(file)
    try:
        with (
            file.path.open("rb") as stream,
            soundfile.SoundFile(stream.fileno(), closefd=False) as sound,
        ):
            yield Sound(sound.frames, sound.channels, _rate(sound.samplerate, context), read)
    except soundfile.LibsndfileError as error:
        raise BadData(f"is damaged or cut off ({error.error_string})") from None


def _rate(rate: int, context: Context) -> int:
    if context.reading.sample_rate:
        context.account.settings.add("sample_rate")
        rate = round(context.reading.sample_rate)
    if not (1 if context.reading.axes else 400) <= rate <= 1_000_000:
        raise BadData(f"has a sample rate of {rate:,} Hz, outside 400 Hz to 1 MHz")
    return rate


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
