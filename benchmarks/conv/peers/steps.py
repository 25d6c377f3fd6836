"""Takes training steps on a workload whenever it is told to, and says how long they took.

    steps.py PEER FOLDER

It first saves the logits and gradients of one batch. After that, and after each line of its input,
it steps for a while and prints the milliseconds a step.
"""

import itertools
import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

_SECONDS = 0.5


def serve(step: Callable[[Any], object], batches: Iterable[Any]) -> None:
    turns = itertools.cycle(batches)
    for _ in itertools.chain(["warm up"], sys.stdin):
        started, steps = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < _SECONDS:
            step(next(turns))
            steps += 1
        print(1000 * seconds / steps, flush=True)


def main(peer: str, folder: Path) -> None:
    from trainers import as_input, trainer_for

    spec, data = json.loads((folder / "spec.json").read_text()), np.load(folder / "batches.npz")
    batches = list(zip(map(as_input, data["spikes"]), data["labels"], strict=True))
    trainer = trainer_for(peer, spec)
    save_file(trainer.gradients(*batches[0]), folder / f"{peer}.safetensors")
    serve(lambda batch: trainer.step(*batch, spec["train"]["lr"]), batches)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
