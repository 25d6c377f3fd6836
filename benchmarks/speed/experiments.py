"""The measurements. Each yields the rows of one table in docs/performance.md."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from benchmarks.speed import kernels, work, workloads
from benchmarks.speed.jobs import Job, open_job, random_job
from benchmarks.speed.runners import NAMES, ROUNDS, Run, Runner
from spikepod_engine import data
from spikepod_engine.backends import Training
from spikepod_engine.model.starting_weights import initial_weights
from spikepod_engine.train import trainer
from spikepod_engine.train.schedule import Schedule

Rows = Iterator[dict[str, Any]]


@dataclass(frozen=True)
class Experiments:
    runner: Runner
    folder: Path
    digits: Path | None

    def headline(self) -> Rows:
        job = workloads.at_activity(self.folder, 0.05)
        variants = {name: job.changed(*changes) for name, changes in workloads.VARIANTS.items()}
        yield {"activity": 0.05} | self._contest(job, list(NAMES), variants, checked=True)

    def activity(self) -> Rows:
        for activity in sorted(set(workloads.ACTIVITIES) - {0.05}):
            job = workloads.at_activity(self.folder, activity)
            defaults = {workloads.DEFAULTS: job.changed(*workloads.VARIANTS[workloads.DEFAULTS])}
            yield {"activity": activity} | self._contest(
                job, ["jax"], defaults if activity < 0.05 else None
            )
        yield {"activity": 0.05, "exact": True} | self._contest(
            workloads.exact(self.folder), ["jax"]
        )

    def width(self) -> Rows:
        for size in workloads.WIDTHS:
            yield {"size": size} | self._contest(workloads.of_width(self.folder, size), ["jax"])

    def recurrent(self) -> Rows:
        yield self._contest(workloads.recurrent(self.folder), ["jax", "snntorch"], checked=True)

    def models(self) -> Rows:
        for name, overrides in workloads.MODELS.items():
            job = random_job(self.folder, 0.05, overrides)
            yield {"model": name} | self._contest(job, ["snntorch"], checked=True)

    def scaling(self) -> Rows:
        jobs = [workloads.of_size(self.folder, *size) for size in workloads.SIZES]
        rounds = [[self.runner.run("spikepod", job) for job in jobs] for _ in range(ROUNDS)]
        ours = zip(jobs, zip(*rounds, strict=True), strict=True)
        peer = "snntorch", jobs[1], [self.runner.run("snntorch", jobs[1])]
        for name, job, runs in [*(("spikepod", *each) for each in ours), peer]:
            yield {
                "trainer": name,
                "steps": job.spec.data.steps,
                "samples": job.batches * job.spec.train.batch_size,
                "epoch_seconds": [round(run.step_ms * job.batches / 1000, 4) for run in runs],
                "peak_bytes": max(run.peak_bytes for run in runs),
            }

    def digits_race(self) -> Rows:
        """The default network and recipe, until the test set first scores 97 %."""

        def there(run: Run) -> bool:
            return run.accuracy >= 0.97

        for seed in range(ROUNDS) if self.digits else ():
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

    def kernels(self) -> Rows:
        for name, nanoseconds in kernels.measure(self.folder).items():
            yield {"kernel": name, "ns": [round(each, 2) for each in nanoseconds]}

    def work(self) -> Rows:
        yield from work.count(workloads.at_activity(self.folder, 0.05))

    def _contest(
        self,
        job: Job,
        peers: list[str],
        variants: dict[str, Job] | None = None,
        checked: bool = False,
    ) -> dict[str, Any]:
        gap = {"gap": self.runner.check(job, peers)} if checked else {}
        times = self.runner.compare(
            {"spikepod": job} | (variants or {}) | dict.fromkeys(peers, job)
        )
        backend, batch = open_job(job)
        listed = backend.forward(batch(), Training(job.spec.sparsity.grad_threshold)).listed
        cells = sum(backend.setup.graph.hidden_sizes) * len(batch()) * batch().steps
        return gap | {"listed_rate": sum(listed) / cells, "ms": times}
