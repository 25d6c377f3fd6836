"""Trains on zips of N-MNIST with a peer, printing a line for each epoch as spikepod does.

train.py torch|compiled|spikingjelly|jax SPEC_JSON
"""

import json
import math
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from trainers import as_input, trainer_for


def read_set(path: str, data: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Spikes of the shape (samples, steps, 2, 34, 34), and the labels."""
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        spikes = np.zeros((len(names), data["steps"], 2, 34, 34), bool)
        for sample, name in zip(spikes, names, strict=True):
            x, y, *time = np.frombuffer(archive.read(name), np.uint8).reshape(-1, 5).T.astype(int)
            step = ((time[0] & 127) << 16 | time[1] << 8 | time[2]) // round(data["dt"] * 1e6)
            sample[tuple(axis[step < len(sample)] for axis in (step, time[0] >> 7, y, x))] = True
    return spikes, np.array([int(name.split("/")[0]) for name in names])


def shifted(spikes: np.ndarray, reach: int, rng: np.random.Generator) -> np.ndarray:
    """Each sample moved by up to `reach` pixels along y and x."""
    padded = np.pad(spikes, [(0, 0)] * 3 + [(reach, reach)] * 2)
    corners = rng.integers(2 * reach + 1, size=(len(spikes), 2))
    return np.stack([padded[i, ..., y : y + 34, x : x + 34] for i, (y, x) in enumerate(corners)])


def main(peer: str, spec_file: str) -> None:
    spec = json.loads(Path(spec_file).read_text())
    (x, labels), (test, answers) = (
        read_set(spec["data"][key], spec["data"]) for key in ("source", "validation")
    )
    trainer, train, rng = (
        trainer_for(peer, spec),
        spec["train"],
        np.random.default_rng(spec["seed"]),
    )
    size = train["batch_size"]
    # Every batch is whole, so that nothing is compiled twice.
    batches, tests = len(x) // size, np.resize(np.arange(len(test)), (-(-len(test) // size), size))
    for epoch in range(train["epochs"]):
        for batch, picked in enumerate(np.resize(rng.permutation(len(x)), (batches, size))):
            decay = (1 + math.cos(math.pi * (epoch + batch / batches) / train["epochs"])) / 2
            moved = shifted(x[picked], spec["data"]["augment"]["channel_shift"], rng)
            trainer.step(as_input(moved), labels[picked], train["lr"] * decay)
        guesses = np.concatenate([trainer.predict(as_input(test[picked])) for picked in tests])
        accuracy = np.mean(guesses[: len(test)] == answers)
        print(
            f"epoch {epoch + 1}/{train['epochs']}  val {accuracy:.1%}", file=sys.stderr, flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
