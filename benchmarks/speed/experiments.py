"""The measurements. Each yields the rows of one table in docs/performance.md."""

import json
import os
import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save_file

from benchmarks.speed import workloads
from benchmarks.speed.jobs import random_job
from benchmarks.speed.runners import Run, Runner
from spikepod_engine import data
from spikepod_engine.backends import Training
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.model.starting_weights import initial_weights
from spikepod_engine.system import machine
from spikepod_engine.train import trainer
from spikepod_engine.train.schedule import Schedule

Rows = Iterator[dict[str, Any]]
ALL_PEERS = ("jax", "snntorch", "spikingjelly")


@dataclass(frozen=True)
class Experiments:
    runner: Runner
    folder: Path
    digits: Path | None

    def activity(self) -> Rows:
        for activity in workloads.ACTIVITIES:
            job = random_job(self.folder, activity)
            gap = {"gap": self.runner.check(job, ALL_PEERS)} if activity == 0.05 else {}
            peers = ALL_PEERS if activity <= 0.05 else ["jax"]
            yield {"activity": activity, "exact": False} | gap | self.runner.compare(job, peers)
        exact = workloads.exact(self.folder)
        yield {"activity": 0.05, "exact": True} | self.runner.compare(exact, ["jax"])

    def width(self) -> Rows:
        for size in workloads.WIDTHS:
            job = workloads.of_width(self.folder, size)
            peers = ALL_PEERS if size == 256 else ["jax"]
            yield {"size": size} | self.runner.compare(job, peers)

    def recurrent(self) -> Rows:
        job = workloads.recurrent(self.folder)
        peers = ["jax", "snntorch"]
        yield {"gap": self.runner.check(job, peers)} | self.runner.compare(job, peers)

    def threads(self) -> Rows:
        """Each count of cores gets its best of several interleaved runs."""
        job, most = random_job(self.folder, 0.05), machine.cores()
        counts = sorted({most, *(2**k for k in range(most.bit_length()))})
        runs = [[self.runner.run("spikepod", job, cores=n) for n in counts] for _ in range(3)]
        for cores, own in zip(counts, zip(*runs, strict=True), strict=True):
            yield {"threads": cores, "spikepod": min(run.step_ms for run in own)}

    def models(self) -> Rows:
        for name, overrides in workloads.MODELS.items():
            job = random_job(self.folder, 0.05, overrides)
            self.runner.check(job, ["snntorch"])
            pair = {"float32": job, "float16": job.changed("train.precision=float16")}
            row = {"snntorch": self.runner.run("snntorch", job).step_ms}
            for key, variant in [*pair.items()] * 2:
                step_ms = self.runner.run("spikepod", variant).step_ms
                row[key] = min(step_ms, row.get(key, step_ms))
            yield {"model": name, "batch_size": job.spec.train.batch_size} | row

    def scaling(self) -> Rows:
        jobs = [workloads.of_size(self.folder, *size) for size in workloads.SIZES]
        rounds = [[self.runner.run("spikepod", job) for job in jobs] for _ in range(2)]
        best = [min(runs, key=lambda run: run.step_ms) for runs in zip(*rounds, strict=True)]
        peer = self.runner.run("snntorch", jobs[1], until=lambda run: len(run.ends) > 1)
        names = ["spikepod"] * len(jobs) + ["snntorch"]
        for name, job, run in zip(names, [*jobs, jobs[1]], [*best, peer], strict=True):
            yield {
                "trainer": name,
                "steps": job.spec.data.steps,
                "samples": job.batches * job.spec.train.batch_size,
                "epoch_seconds": run.step_ms * job.batches / 1000,
                "peak_bytes": run.peak_bytes,
            }

    def digits_race(self) -> Rows:
        """The default network and recipe, until the test set first scores 97 %."""

        def there(run: Run) -> bool:
            return run.accuracy >= 0.97

        for seed in range(3) if self.digits else ():
            job = workloads.digits(self.folder, self.digits, seed)
            spec = job.spec
            sets = data.prepare(spec.data, lambda *_: None)
            batch = sets.train.batch(Schedule(spec, len(sets.train)).scaling_samples())
            init = self.folder / f"digits-{seed}.safetensors"
            save_file(initial_weights(trainer.setup_for(spec, sets), seed, batch, {}), init)
            row = {"seed": seed}
            for name, each in (("spikepod", job), ("snntorch", job.changed(f"train.init={init}"))):
                run = self.runner.run(name, each, until=there)
                row |= {name: run.ends[-1] if there(run) else None, f"{name}_epochs": len(run.ends)}
            yield row

    def bandwidth(self) -> Rows:
        """The bytes of rows that a step's products read, over the whole step's time."""
        program, source = self.folder / "bandwidth", Path(__file__).with_name("bandwidth.cpp")
        flags = ["-std=c++17", "-O3", "-march=native", "-pthread"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        job = random_job(self.folder, 0.05)
        sets = data.prepare(job.spec.data, lambda *_: None)
        setup = trainer.setup_for(job.spec, sets)
        batch, backend = sets.train.batch(range(setup.train.batch_size)), CpuBackend(setup)
        backend.load(load_file(job.spec.train.init), {})
        out = backend.forward(batch, Training(0.9))
        entries = [2 * len(batch.channels), *map(sum, zip(out.fired, out.listed, strict=True))]
        sizes = [layer.population.size for layer in setup.graph.layers]
        ceiling = json.loads(subprocess.check_output([program, str(machine.cores())]))
        step_ms = statistics.median(self.runner.run("spikepod", job).step_ms for _ in range(3))
        read = 4 * sum(count * size for count, size in zip(entries, sizes, strict=True))
        yield {"ceiling": ceiling, "step_bytes": read, "spikepod": step_ms}
