"""Writes files in each format, and reads sources back as plain lists."""

import io
import shutil
import struct
import tarfile
import wave
import zipfile

import h5py
import numpy as np
import pytest

from spikepod.errors import InputError
from spikepod.packing import packed
from spikepod.spec import Data
from spikepod.spec.data import Reading
from spikepod_engine import data
from spikepod_engine.data.cache.recordings import open_recordings
from spikepod_engine.data.events import coordinates

A_CLASS, NUMBER = data.Question(), data.Question(regression=True)
LABELS, NUMBERS = A_CLASS._replace(each_step=True), NUMBER._replace(each_step=True)


def quiet(*_):
    pass


def read(path, **reading):
    return open_recordings(str(path), Reading(**reading), quiet)


def prepare(path, question=A_CLASS, **keys):
    section = Data(source=str(path), **{"validation": 0, **keys})
    return data.prepare(section, quiet, question=question)


def refusal(path, function=read, **keys):
    """The message that a source is refused with, which must name it."""
    with pytest.raises(InputError) as caught:
        function(path, **keys)
    assert str(path) in str(caught.value)
    return str(caught.value)


def events_of(recordings, index=0):
    """Sorted (time, channel), or for a camera (time, x, y, polarity)."""
    events = recordings.sample(index)
    place = coordinates(events.addresses)[::-1] if events.spatial else [events.addresses]
    return sorted(zip(*(column.tolist() for column in (events.times, *place)), strict=True))


def content(recordings):
    """All that training depends on."""
    samples = [events_of(recordings, n) for n in range(len(recordings))]
    return recordings.kind, recordings.labels, recordings.splits, recordings.groups, samples


def dense(sets, role="train"):
    samples = getattr(sets, role)
    return samples.batch(np.arange(len(samples))).dense(sets.encoding.inputs)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_folder(folder, files):
    """A name that ends in / is an empty folder."""
    for name, content in files.items():
        if name.endswith("/"):
            (folder / name).mkdir(parents=True)
        else:
            write(folder / name, content)
    return folder


def uploaded(source, tmp_path):
    with packed(source) as file:
        return shutil.copy(file, tmp_path / "upload")


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return path


def write_tar(path, files, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, content in files.items():
            raw = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(name)
            entry.size, entry.type = len(raw), tarfile.DIRTYPE if name[-1] == "/" else b"0"
            archive.addfile(entry, io.BytesIO(raw))
    return path


def write_hdf5(path, samples, labels=None, time_type="f8", **extra):
    """`samples` holds pairs of times and channels. Labels default to 0, 1, 0, …"""
    with h5py.File(path, "w") as file:
        for part, (name, kind) in enumerate((("times", time_type), ("units", "i4"))):
            column = file.create_dataset(f"spikes/{name}", (len(samples),), h5py.vlen_dtype(kind))
            for n, sample in enumerate(samples):
                column[n] = np.array(sample[part], kind)
        file["labels"] = np.arange(len(samples)) % 2 if labels is None else labels
        for name, values in extra.items():
            file[f"extra/{name}"] = values
    return path


def table(*events):
    return "time_ms,channel\n" + "".join(f"{time},{channel}\n" for time, channel in events)


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def mat(compressed=False, **variables):
    import scipy.io

    stream = io.BytesIO()
    scipy.io.savemat(stream, variables, do_compression=compressed)
    return stream.getvalue()


def hdf5(arrays):
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        for name, values in arrays.items():
            file[name] = values
    return stream.getvalue()


def npz(**arrays):
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


def csv(header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    return "\n".join([header, *rows]).lstrip("\n") + "\n"


def roles_of(recordings):
    return {use.role: use.names for use in recordings.account}


def wav(signal, rate=8000):
    """`signal` is (frames,) or (frames, channels), from -1 to 1."""
    stream = io.BytesIO()
    with wave.open(stream, "wb") as file:
        file.setparams((signal.size // len(signal), 2, rate, 0, "NONE", ""))
        file.writeframes((signal * 32767).astype("<i2").tobytes())
    return stream.getvalue()


def tone(hertz, seconds=0.2, rate=8000):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def camera(count=200, width=128, height=128, start=5_000_000):
    """Events of (time, x, y, polarity), with distinct ascending times."""
    random = np.random.default_rng(0)
    times = start + np.cumsum(random.integers(1, 900, count))
    columns = times, *(random.integers(0, limit, count) for limit in (width, height, 2))
    return list(zip(*(column.tolist() for column in columns), strict=True))


def nmnist(events):
    return b"".join(bytes([x, y]) + (p << 23 | t).to_bytes(3) for t, x, y, p in events)


def aedat2(events, chip="ch.unizh.ini.jaer.chip.retina.DVS128"):
    def address(x, y, p):
        return y << 22 | x << 12 | p << 11 if "Davis" in chip else y << 8 | x << 1 | p

    header = f"#!AER-DAT2.0\r\n# AEChip: {chip}\r\n".encode()
    return header + b"".join(struct.pack(">II", address(*rest), t % 2**32) for t, *rest in events)


def aedat3_packet(events, kind=1, overflows=0, valid=1):
    body = b"".join(
        struct.pack("<II", x << 17 | y << 2 | p << 1 | valid, t) for t, x, y, p in events
    )
    count = len(events)
    return struct.pack("<hhiiiiii", kind, 1, 8, 4, overflows, count, count, count * valid) + body


def aedat3(*packets):
    header = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"
    return header + b"".join(packets)


def with_faery(path, events, size=(128, 128), **options):
    import faery

    array = np.array(events, faery.EVENTS_DTYPE)
    faery.events_stream_from_array(array, size).to_file(path, zero_t0=False, **options)
    return path
