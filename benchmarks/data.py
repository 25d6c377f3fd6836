"""How conversion and batching scale, on a generated set of SHD's size and one ten times larger.

    python -m benchmarks.data [--samples 8000] [--write]

Each set is converted and trained for one epoch in a fresh process, with an empty cache. The larger
one needs about 9 GB in the temporary folder. Linux only: private memory is read from /proc.
"""

import argparse
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path

import h5py
import numpy as np

from spikepod.spec import Augment, parse_spec
from spikepod_engine import data
from spikepod_engine.train import trainer

EVENTS, CHANNELS, CLASSES = 8000, 700, 20
AUGMENT = Augment(time_shift=5, channel_shift=10, drop=0.1)
AUGMENTED_BATCHES = 50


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
    arguments = parser.parse_args()
    small, large = measure(arguments.samples), measure(10 * arguments.samples)
    rows = [(name, small[name], large[name]) for name in small]
    for row in rows:
        print("{:40}{:>16}{:>16}".format(*row))
    if arguments.write:
        from benchmarks.manual import put_table

        put_table("data.md", "scale", rows)


if __name__ == "__main__":
    main()
