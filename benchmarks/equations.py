"""Neurons from equations: their speed against the built-in ones and JAX, and their accuracy.

python -m benchmarks.equations --peers .venv-peers --digits FOLDER --write
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.manual import put_table, spread
from benchmarks.speed.jobs import random_job
from benchmarks.speed.runners import Runner
from spikepod.spec import Layer, load_spec, parse_spec
from spikepod.spec.shipped import SHIPPED
from spikepod_engine.backends import Setup, Training
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.bench import workload
from spikepod_engine.commands.neuron_response import describe_built_in
from spikepod_engine.model.network import Network, neuron_of
from spikepod_engine.train import trainer

ACTIVITY, ROUNDS = 0.05, 5
CASES = {
    "`lif`": {"neuron": "lif"},
    "`adlif`": {"neuron": "adlif"},
    "`adlif`, recurrent, with learned dynamics": {
        "neuron": "adlif",
        "recurrent": "full",
        "learn_dynamics": True,
    },
}


def two_layers(**keys: Any) -> str:
    return f"model.layers={json.dumps([{'size': 256, 'dropout': 0} | keys] * 2)}"


def against_built_in(keys: dict[str, Any], steps: int) -> tuple[np.ndarray, float]:
    """Each round's ms a step, built in and written, by turns; and the first use's seconds."""
    spec = load_spec(workload.HEADLINE_SPEC, [two_layers(**keys)])
    copy = describe_built_in(neuron_of(spec.model, Layer(**keys)))
    own = [f"model.neurons.copy={json.dumps(copy)}", two_layers(**keys | {"neuron": "copy"})]
    sizes = {"inputs": workload.HEADLINE_INPUTS, "classes": workload.HEADLINE_CLASSES}
    networks = [
        Network.from_spec(x, **sizes) for x in (spec, load_spec(workload.HEADLINE_SPEC, own))
    ]
    batch = workload.random_batch(networks[0], spec.train.batch_size, ACTIVITY, seed=0)
    weights = workload.weights_for(networks[0], batch, ACTIVITY, 0.9)
    started = time.perf_counter()
    backends = [CpuBackend(Setup.of(network, spec.train)) for network in networks]
    first_use = time.perf_counter() - started
    times: list[list[float]] = [[], []]
    for backend in backends:
        backend.load(weights, {})
    for _ in range(ROUNDS * steps):
        for backend, own_times in zip(backends, times, strict=True):
            for _ in range(2):  # the first brings its memory back into the cache
                started = time.perf_counter()
                backend.step(batch, Training(0.9), workload.LEARNING_RATE)
            own_times.append(time.perf_counter() - started)
    return 1000 * np.median(np.reshape(times, (2, ROUNDS, steps)), axis=2), first_use


def speed_rows(folder: Path, peers: Path, steps: int) -> Iterator[list[str]]:
    yield ["written in a spec", "ms a step", "against", "its ms", "times as fast", "first use, s"]
    for name, keys in CASES.items():
        os.environ["SPIKEPOD_HOME"] = tempfile.mkdtemp(dir=folder)
        (theirs, ours), first = against_built_in(keys, steps)
        figures = f"{np.median(theirs):.2f}", spread(theirs / ours, ".2f")
        yield [name, f"{np.median(ours):.2f}", "built in", *figures, f"{first:.1f}" * (first > 0.1)]
    runner, job = Runner(peers), random_job(folder, ACTIVITY, [two_layers(neuron="izhikevich")])
    runner.check(job, ["jax"])
    ours, theirs = map(np.array, runner.compare({"spikepod": job, "jax": job}, ROUNDS).values())
    figures = f"{np.median(theirs):.1f}", spread(theirs / ours, ".1f")
    yield ["`izhikevich`", f"{np.median(ours):.2f}", "JAX", *figures, ""]


def accuracy_rows(folder: Path, digits: Path, seeds: int) -> Iterator[list[str]]:
    yield ["neuron", "seeds", "test accuracy, %", "lowest"]
    data = {"source": f"{digits}/train.h5", "test": f"{digits}/test.h5"}
    for name in SHIPPED:
        scores = []
        for seed in range(seeds):
            model = {"layers": [{"neuron": name}] * 2}
            spec = parse_spec({"seed": seed, "data": data, "model": model})
            summary = trainer.train(spec, folder / f"{name}{seed}", trainer.Observer())
            scores.append(100 * summary.test_accuracy)
        yield [f"`{name}`", str(seeds), f"{statistics.mean(scores):.1f}", f"{min(scores):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.equations", description=__doc__)
    parser.add_argument("--peers", type=Path, help="their environment; with it, speed is measured")
    parser.add_argument("--digits", type=Path, help="a folder with train.h5 and test.h5")
    parser.add_argument("--steps", type=int, default=20, help="of a round")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="put the tables in docs/neurons.md")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["SPIKEPOD_HOME"], tables = name, {}
        if args.peers:
            tables["equations"] = speed_rows(Path(name), args.peers.absolute(), args.steps)
        if args.digits:
            tables["shipped_neurons"] = accuracy_rows(
                Path(name), args.digits.absolute(), args.seeds
            )
        if not tables:
            parser.error("give --peers, --digits or both")
        for table, found in tables.items():
            rows = list(found)
            print(*(" | ".join(row) for row in rows), sep="\n", flush=True)
            if args.write:
                put_table("neurons.md", table, rows)


if __name__ == "__main__":
    main()
