"""The memory that `predict --stream` takes for a minute and for an hour, and one step's latency.

    python -m benchmarks.stream [--minutes N]

The network has the size of examples/keywords.yaml, and its starting weights. The tables go into
docs/streams.md, unless --minutes shortens the hour.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.manual import put_table
from spikepod.spec import Model, Train
from spikepod.spec.data import Audio, Reading
from spikepod_engine.backends import Setup
from spikepod_engine.data import Encoding
from spikepod_engine.data.batch import Batch
from spikepod_engine.data.readers.cochlea import CausalEncoder
from spikepod_engine.model.network import Network
from spikepod_engine.model.starting_weights import initial_weights
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.trained.stream import Stream

INPUTS, RATE, EVENTS_A_SECOND, STEPS_A_SECOND = 160, 8000, 1000, 100
AUDIO = Audio(causal=True)
FILES = {
    "wav": "sound, WAV at 8 kHz",
    "csv": "1,000 events a second, CSV",
    "npy": "frames of 160 bytes, `.npy`",
}
# The peak that the system reports for a child starts from its parent's, so the child tells its own.
CHILD = """
import atexit, sys
from importlib.metadata import entry_points
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
next(iter(entry_points(group="console_scripts", name="spikepod"))).load()()
"""
RNG = np.random.default_rng(0)


def frames(steps: int) -> np.ndarray:
    return (RNG.random((steps, INPUTS)) < 0.06).astype(np.uint8)


def noise(seconds: int) -> np.ndarray:
    swell = np.sin(np.arange(seconds * RATE) * (5 / RATE)).clip(0)
    return (RNG.normal(0, 0.1, len(swell)) * swell).astype(np.float32)


def model_of(kind: str) -> TrainedModel:
    section = Model(layers=[{"size": 128}] * 2, readout={"reduce": "none"})
    network = Network(model=section, inputs=INPUTS, classes=11, steps=200)
    batch = Batch.from_dense(frames(800).reshape(4, 200, -1), np.zeros((4, 200), int))
    encoding = Encoding(
        steps=200,
        dt_us=10**6 // STEPS_A_SECOND,
        shape=(1, 1, INPUTS),
        kind={"wav": "audio", "csv": "events", "npy": "frames"}[kind],
        reading=Reading(audio=AUDIO),
        long_recordings=True,
    )
    weights = initial_weights(Setup.of(network, Train()), 0, batch, {})
    return TrainedModel(network, weights, encoding, list("abcdefghijk"))


def write(path: Path, minutes: int) -> None:
    """One minute's input, over and over."""
    if path.suffix == ".wav":
        soundfile.write(path, np.tile(noise(60), minutes), RATE)
    elif path.suffix == ".npy":
        np.save(path, np.tile(frames(60 * STEPS_A_SECOND), (minutes, 1)))
    else:
        times = np.sort(RNG.integers(0, 10**6, EVENTS_A_SECOND))
        times[-1] = 10**6 - 1
        second = "".join(f"@.{t:06},{RNG.integers(INPUTS)}\n" for t in times)
        rows = "".join(second.replace("@", str(n)) for n in range(60 * minutes))
        path.write_text(f"time_s,channel\n{rows}")


def peak_megabytes(path: Path) -> float:
    model = path.with_name(f"{path.suffix[1:]}.safetensors")
    command = [sys.executable, "-c", CHILD, "predict", model, path, "--stream"]
    with tempfile.TemporaryFile() as rows:
        child = subprocess.run(command, stdout=rows, stderr=subprocess.PIPE, text=True)
        rows.seek(0)
        if child.returncode or sum(1 for _ in rows) - 1 != int(path.stem) * 60 * STEPS_A_SECOND:
            raise SystemExit(f"{path.name} did not give a row for each step:\n{child.stderr}")
    return int(child.stderr.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def latency(name: str, step, pieces: np.ndarray) -> list[str]:
    took = []
    for piece in pieces:
        start = time.perf_counter()
        step(piece)
        took.append(time.perf_counter() - start)
    return [name, *(f"{x * 1e6:,.0f} µs" for x in np.quantile(took[100:], [0.5, 0.01, 0.99]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=int, default=60)
    minutes = parser.parse_args().minutes

    stream, encoder = Stream(model_of("npy")), CausalEncoder(RATE, AUDIO)
    latencies = [
        ["one step of 10 ms", "median", "1st percentile", "99th percentile"],
        latency("the network: `feed`", stream.feed, frames(3000)[:, None]),
        latency("the sound encoder", encoder.feed, noise(30).reshape(-1, RATE // STEPS_A_SECOND)),
    ]
    memory = [["recording", "a minute", f"{minutes} minutes", "ratio"]]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        peaks = {}
        for kind, title in FILES.items():
            model_of(kind).save(Path(folder, f"{kind}.safetensors"))
            for length in (minutes, 1):
                write(path := Path(folder, f"{length}.{kind}"), length)
                peaks.setdefault(title, []).append(pool.submit(peak_megabytes, path))
        for title, futures in peaks.items():
            long, short = (future.result() for future in futures)
            memory.append([title, f"{short:.0f} MB", f"{long:.0f} MB", f"{long / short:.2f}"])
    for name, table in (("stream-latency", latencies), ("stream-memory", memory)):
        print("\n".join(" | ".join(row) for row in table), end="\n\n")
        if minutes == 60:
            put_table("streams.md", name, table)


if __name__ == "__main__":
    main()
