"""How conversion and batching scale, on a generated set of SHD's size and one ten times larger.

    python -m benchmarks.data [--samples 8000] [--write]
    python -m benchmarks.data --against OTHER_CHECKOUT [--samples 8000] [--repeats 5] [--write]

With `--against`, sources of each kind are converted in turn by this checkout and by another, each
with the Python of its own `.venv`, and the ratios of the times are printed.

Each set is converted and trained for one epoch in a fresh process, with an empty cache. The larger
one needs about 9 GB in the temporary folder. Linux only: private memory is read from /proc.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path

import h5py
import numpy as np
import soundfile

from spikepod.spec import Augment, parse_spec
from spikepod_engine import data
from spikepod_engine.train import trainer

EVENTS, CHANNELS, CLASSES = 8000, 700, 20
AUGMENT = Augment(time_shift=5, channel_shift=10, drop=0.1)
AUGMENTED_BATCHES = 50
# Run by either checkout, so it uses only what every release has. Imports are timed too.
CONVERT = """
import sys, time
from spikepod.spec import Data
from spikepod_engine import data
started = time.perf_counter()
sets = data.prepare(Data(source=sys.argv[1], validation=0), lambda *_: None)
print(time.perf_counter() - started, sets.checksum)
"""


def generate(path: Path, samples: int) -> None:
    """SHD's layout and types. Each sample is a noisy sweep, whose slope depends on its class."""
    random = np.random.default_rng(0)
    times = np.sort(random.beta(2, 3, (CLASSES * 5, EVENTS)), axis=1)
    slopes = np.linspace(-0.8, 0.8, CLASSES)[np.arange(len(times)) % CLASSES, None]
    units = (0.5 + slopes * (times - 0.4) + random.normal(0, 0.15, times.shape)) * CHANNELS
    with h5py.File(path, "w") as file:
        file["labels"] = np.arange(samples) % CLASSES
        for name, rows, kind in (("times", times, np.float16), ("units", units, np.uint16)):
            column = file.create_dataset(f"spikes/{name}", (samples,), h5py.vlen_dtype(kind))
            pool = (rows % CHANNELS).astype(kind)
            for sample in range(samples):
                column[sample] = pool[sample % len(pool)]


def generate_kinds(folder: Path, samples: int) -> dict[str, Path]:
    """A source for each common way of reading, all growing with `samples`."""
    random, files = np.random.default_rng(0), max(samples // 8, 4)

    def events(count: int) -> np.ndarray:
        times = np.sort(random.integers(0, 300_000, count))
        return np.c_[times, random.integers(0, 34, (count, 2)), random.integers(0, 2, count)]

    def table(path: Path, header: str, rows: np.ndarray, form: str = "%d") -> Path:
        np.savetxt(path, rows, form, ",", header=header, comments="")
        return path

    def log(path: Path) -> None:
        rows = np.c_[np.arange(200) / 50, random.normal(size=(200, 6))]
        table(path, "time_s,ax,ay,az,gx,gy,gz", rows, "%.4f")

    def nmnist(path: Path) -> None:
        t, x, y, p = events(4000).T
        path.write_bytes(np.c_[x, y, p << 7 | t >> 16, t >> 8, t].astype(np.uint8).tobytes())

    def records(path: Path) -> None:
        np.save(path, np.rec.fromarrays(events(4000).T, names=list("txyp")))

    writers = {
        "event tables": (".csv", lambda path: table(path, "t_us,x,y,p", events(2000))),
        "sensor logs": (".csv", log),
        "N-MNIST files": (".bin", nmnist),
        "arrays of events": (".npy", records),
        "WAV files": (".wav", lambda path: soundfile.write(path, random.random(4000), 8000)),
    }
    generate(folder / "set.h5", samples)
    sources = {"HDF5 in SHD's layout": folder / "set.h5"}
    for name, (suffix, write) in writers.items():
        sources[f"a folder of {name}"] = folder / name
        for number in range(files):
            (parent := folder / name / str(number % 2)).mkdir(parents=True, exist_ok=True)
            write(parent / f"{number}{suffix}")
    trials = np.repeat(np.arange(files), 1000)
    spikes = np.c_[trials, trials % 2, events(len(trials))[:, :2]]
    pixels = np.c_[random.integers(0, 256, (samples, 784)), np.arange(samples) % 2]
    pixels[:, 0] = 0  # a blank corner, as in MNIST: with all 256 values it could be the label
    sources["one table of trials"] = table(folder / "trials.csv", "trial,label,t_us,unit", spikes)
    sources["rows of features"] = table(folder / "rows.csv", "", pixels)
    return sources


def convert_with(python: Path, source: Path) -> tuple[float, str]:
    """Seconds and the data's checksum, in a fresh process with an empty cache."""
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "SPIKEPOD_HOME": home}
        output = subprocess.check_output([python, "-c", CONVERT, source], env=environment, cwd=home)
    seconds, checksum = output.decode().split()
    return float(seconds), checksum


def compare(other: Path, samples: int, repeats: int) -> list[tuple[str, ...]]:
    """This checkout's time over the other's, for each kind of source."""
    pythons = Path(sys.executable), other.absolute() / ".venv/bin/python"
    rows = [("source", "seconds", "time against the other", "same inputs")]
    with tempfile.TemporaryDirectory() as folder:
        for name, source in generate_kinds(Path(folder), samples).items():
            pairs = []
            for repeat in range(repeats):
                order = -1 if repeat % 2 else 1
                pairs.append([convert_with(python, source) for python in pythons[::order]][::order])
            ratios = [ours[0] / theirs[0] for ours, theirs in pairs]
            rows.append(
                (
                    name,
                    f"{statistics.median(ours[0] for ours, _ in pairs):.2f}",
                    f"{statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})",
                    "yes" if all(ours[1] == theirs[1] for ours, theirs in pairs) else "no",
                )
            )
    return rows


def convert(source: Path) -> float:
    """Seconds to read and bin the set."""
    started = time.perf_counter()
    data.prepare(parse_spec(job(source)).data, lambda *_: None)
    return time.perf_counter() - started


def train(source: Path) -> tuple[float, float, float]:
    """Seconds of an epoch, of preparing its batches, and that augmenting them would add."""
    spec, cut, batching = parse_spec(job(source)), data.Samples.batch, []

    def timed(samples: data.Samples, indices: np.ndarray) -> object:
        started = time.perf_counter()
        batch = cut(samples, indices)
        batching.append(time.perf_counter() - started)
        return batch

    data.Samples.batch = timed
    summary = trainer.train(spec, source.parent / "run", trainer.Observer())
    sets, size = data.prepare(spec.data, lambda *_: None), spec.train.batch_size
    batch, started = cut(sets.train, np.arange(size)), time.perf_counter()
    for seed in range(AUGMENTED_BATCHES):
        data.augment(batch, AUGMENT, sets.encoding, seed)
    each = (time.perf_counter() - started) / AUGMENTED_BATCHES
    return summary.seconds, sum(batching), each * len(sets.train) / size


def job(source: Path) -> dict[str, object]:
    """The default network, which is smaller than the paper's and so harder to keep fed."""
    section = {"source": str(source), "steps": 100, "dt": 0.01, "validation": 0}
    return {"data": section, "train": {"epochs": 1}, "resources": {"backend": "cpu"}}


def in_child(function, source: Path):
    """What the function returns, and the most private memory that it held, in MiB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        status = Path(f"/proc/{pool.submit(os.getpid).result()}/status")
        future, peak = pool.submit(function, source), 0
        while not wait([future], 0.02).done:
            peak = max(peak, int(re.search(r"RssAnon:\s+(\d+)", status.read_text())[1]))
        return future.result(), peak / 1024


def measure(samples: int) -> dict[str, str]:
    """One column of the table."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SPIKEPOD_HOME"] = folder
        generate(source := Path(folder) / "set.h5", samples)
        seconds, converting = in_child(convert, source)
        (epoch, batching, augmenting), training = in_child(train, source)
    return {
        "": f"{samples:,} samples",
        "conversion": f"{seconds:.1f} s",
        "conversion, for each event": f"{seconds / samples / EVENTS * 1e9:.0f} ns",
        "peak private memory, converting": f"{converting:.0f} MiB",
        "peak private memory, training": f"{training:.0f} MiB",
        "one epoch": f"{epoch:.1f} s",
        "share of it spent preparing batches": f"{batching / epoch:.1%}",
        "the same with all three augmentations": (
            f"{(batching + augmenting) / (epoch + augmenting):.1%}"
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--samples", type=int, default=8000, help="of the smaller set")
    parser.add_argument("--write", action="store_true", help="put the table in docs/data.md")
    parser.add_argument("--against", type=Path, help="another checkout, with its own .venv")
    parser.add_argument("--repeats", type=int, default=5, help="of each pair of conversions")
    arguments = parser.parse_args()
    if arguments.against:
        rows = compare(arguments.against, arguments.samples, arguments.repeats)
    else:
        small, large = measure(arguments.samples), measure(10 * arguments.samples)
        rows = [(name, small[name], large[name]) for name in small]
    for name, *cells in rows:
        print(f"{name:40}" + "".join(f"{cell:>24}" for cell in cells))
    if arguments.write:
        from benchmarks.manual import put_table

        put_table("data.md", "against" if arguments.against else "scale", rows)


if __name__ == "__main__":
    main()
