"""Trains a spikepod job with another library, printing a line for each epoch as spikepod does.

    train.py jax|snntorch|spikingjelly SPEC_JSON [GRADIENT_FILE]

The spec has every default filled in, and `train.init` holds every tensor. With a third argument,
it saves the first batch's logits and gradients there and stops. This runs in the peers' own
environment, and imports nothing of spikepod's.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from safetensors.numpy import load_file, save_file


def read_set(path: str, data: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Event counts of the shape (samples, steps, channels), and the labels of samples or steps."""
    if path.endswith(".npz"):
        arrays = np.load(path)
        return arrays["x_train"].astype(np.float32), arrays["y_train"].astype(np.int64)
    with h5py.File(path) as file:
        times, units, labels = file["spikes/times"][:], file["spikes/units"][:], file["labels"][:]
    steps, channels = data["steps"], data["channels"]
    x = np.empty((len(labels), steps, channels), np.float32)
    for sample, (seconds, unit) in enumerate(zip(times, units, strict=True)):
        step = np.rint(seconds.astype(float) * 1e6).astype(int) // round(data["dt"] * 1e6)
        cells = (step * channels + unit)[step < steps]
        x[sample] = np.bincount(cells, minlength=steps * channels).reshape(steps, channels)
    return x, labels.astype(np.int64)


def main(peer: str, spec_file: str, gradient_file: str | None = None) -> None:
    spec = json.loads(Path(spec_file).read_text())
    data, train = spec["data"], spec["train"]
    x, labels = read_set(data["source"], data)
    validation = read_set(data["validation"], data) if data["validation"] else None
    if peer == "jax":
        from with_jax import Trainer
    else:
        from with_torch import Trainer
    trainer = Trainer(peer, spec, load_file(train["init"]))
    size, rng = train["batch_size"], np.random.default_rng(spec["seed"])
    if gradient_file:
        save_file(trainer.gradients(x[:size], labels[:size]), gradient_file)
        return
    starts = range(0, len(x), size)
    for epoch in range(train["epochs"]):
        order = rng.permutation(len(x))
        for batch, start in enumerate(starts):
            done = (epoch + batch / len(starts)) / train["epochs"]
            decay = (1 + math.cos(math.pi * done)) / 2 if train["schedule"] == "cosine" else 1
            picked = order[start : start + size]
            trainer.step(x[picked], labels[picked], train["lr"] * decay)
        line = f"epoch {epoch + 1}/{train['epochs']}"
        if validation:
            line += f"  val {np.mean(trainer.predict(validation[0]) == validation[1]):.1%}"
        print(line, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
