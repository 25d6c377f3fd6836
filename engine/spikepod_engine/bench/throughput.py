"""Times training steps in the paper's two modes."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Literal

import numpy as np
from pydantic import BaseModel

from spikepod_engine.backends import Backend, Setup, Training, resolve
from spikepod_engine.backends.base import DeviceFacts
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.backends.cpu.settings import Tuning
from spikepod_engine.bench.workload import LEARNING_RATE
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Param, Tensors
from spikepod_engine.model.network import cap_for
from spikepod_engine.train.tally import Tally

Mode = Literal["natural", "fixed"]
_FEWEST_STEPS = 3


class Throughput(BaseModel):
    """The median step. `listed_rate` has an entry per hidden layer."""

    mode: Mode
    backend: str
    device: DeviceFacts
    listed_rate: list[float]
    step_seconds: float
    samples_per_s: float


@dataclass(frozen=True)
class Bench:
    """What to time. In the fixed mode, a spike list holds the share `fixed_activity` of a layer."""

    setup: Setup
    weights: Tensors
    batches: Sequence[Batch]
    grad_threshold: float | None
    fixed_activity: float

    def measure(self, mode: Mode, seconds: float) -> Throughput:
        """Step for about that long, after one step to warm up."""
        times: list[float] = []
        tally = Tally()
        with self._fixed() if mode == "fixed" else self._natural() as backend:
            for seed, batch in enumerate(cycle(self.batches)):
                started = time.perf_counter()
                outputs = backend.step(batch, Training(self.grad_threshold, seed), LEARNING_RATE)
                times.append(time.perf_counter() - started)
                tally.add(backend.setup, batch, outputs)
                rates = (tally.rates(backend.setup, n) for n in (tally.fired, tally.listed))
                backend.expect_activity(*rates)
                if len(times) > _FEWEST_STEPS and sum(times) - times[0] >= seconds:
                    break
            median = statistics.median(times[1:])
            return Throughput(
                mode=mode,
                backend=backend.name,
                device=backend.facts(),
                listed_rate=tally.rates(backend.setup, tally.listed),
                step_seconds=median,
                samples_per_s=len(self.batches[0]) / median,
            )

    def _natural(self) -> Backend:
        backend = resolve(self.setup)(self.setup)
        backend.load(self.weights, {})
        return backend

    def _fixed(self) -> Backend:
        """A cap, and a bias so large that every neuron spikes, fill the lists on any back end."""
        layers, biases = [], {}
        for layer in self.setup.graph.hidden:
            population = layer.population
            bias = Param(f"{population.name}.bias", population.shape, "bias")
            biases[bias.name] = np.full(bias.shape, 1e4 * population.neuron.threshold, np.float32)
            cap = cap_for(population.size, self.fixed_activity)
            layers.append(replace(layer, population=replace(population, bias=bias, cap=cap)))
        graph = replace(self.setup.graph, layers=(*layers, self.setup.graph.readout))
        setup = replace(self.setup, graph=graph)
        chosen = resolve(setup)
        # Those lists would always hold the first neurons, which would flatter a CPU's cache.
        # And a cap ties a layer's slabs together there, which training without one never does.
        uncapped = not any(layer.population.cap for layer in self.setup.graph.hidden)
        tuning = replace(Tuning.choose(setup), fixed_activity=True, lifts_caps=uncapped)
        backend = CpuBackend(setup, tuning) if chosen is CpuBackend else chosen(setup)
        backend.load(self.weights | biases, {})
        return backend
