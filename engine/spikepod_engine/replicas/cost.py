"""Whether replicas pay: a rough estimate of a step's time, against that of its traffic."""

from pydantic import BaseModel

from spikepod.display import size_text
from spikepod_engine.backends import Setup
from spikepod_engine.model.graph import Layer
from spikepod_engine.system import machine

LINK_BYTES_PER_SECOND = 10e9 / 8
LATENCY_SECONDS = 50e-6  # of one message
EXCHANGE_SECONDS = 1e-3  # for a step's orders, sum and replies, however small, on loopback
# On one core, forward and back. Rounded from the workloads of docs/performance.md and conv.md.
_NEURON_STEP_SECONDS, _MAP_NEURON_STEP_SECONDS, _EVENT_SECONDS = 1e-9, 0.3e-9, 0.12e-9
_GPU_CORES = 64  # that a GPU is taken to be worth
_LEAST_GAIN = 0.25  # of an added replica, in single workers


class Estimate(BaseModel):
    """For one batch, between machines like this one on 10 Gb/s."""

    replicas: int
    gradient_bytes: int
    compute_seconds: float  # on a single worker
    traffic_seconds: float
    speed_up: float
    pays: bool

    def rows(self) -> dict[str, str]:
        """For the table of `spikepod plan`."""
        verdict = f"roughly {self.speed_up:.1f} times as fast as one worker"
        if not self.pays:
            latency = traffic_seconds(self.replicas, 0, 0)
            large = self.gradient_bytes / LINK_BYTES_PER_SECOND > latency
            cause = "the gradient is too large" if large else "a step is too short"
            verdict += f": {cause} for replicas to pay. Raise train.batch_size, or use fewer"
        return {
            "replicas": f"{self.replicas}, {verdict}",
            "traffic": f"a gradient of {size_text(self.gradient_bytes)} and the batch take about "
            f"{1000 * self.traffic_seconds:,.1f} ms on 10 Gb/s, and one worker's step "
            f"{1000 * self.compute_seconds:,.1f} ms",
        }


def traffic_seconds(replicas: int, gradient_bytes: float, batch_bytes: float) -> float:
    """The leader sends the others their shares, and the gradient goes twice round a ring."""
    sent = (replicas - 1) / replicas * (batch_bytes + 2 * gradient_bytes)
    return sent / LINK_BYTES_PER_SECOND + 2 * (replicas + 1) * LATENCY_SECONDS + EXCHANGE_SECONDS


def estimate(setup: Setup) -> Estimate:
    """From the sizes alone, with every layer firing at `train.target_rate`."""
    graph, resources, rows = setup.graph, setup.resources, setup.train.batch_size * setup.steps
    rates = [setup.usual_step / graph.inputs, *[setup.train.target_rate] * len(graph.hidden)]
    row_seconds = sum(
        _row_seconds(layer, rate, setup.train.target_rate)
        for layer, rate in zip(graph.layers, rates, strict=True)
    )
    cores = _GPU_CORES if resources.backend == "cuda" else resources.threads or machine.cores()
    compute = rows * row_seconds / cores
    gradient_bytes = 4 * sum(param.size for param in graph.trained.values())
    traffic = traffic_seconds(resources.replicas, gradient_bytes, rows * (1 + 2 * setup.usual_step))
    largest_share = setup.of_replica().train.batch_size / setup.train.batch_size
    speed_up = compute / (compute * largest_share + traffic)
    return Estimate(
        replicas=resources.replicas,
        gradient_bytes=gradient_bytes,
        compute_seconds=compute,
        traffic_seconds=traffic,
        speed_up=speed_up,
        pays=speed_up >= 1 + _LEAST_GAIN * (resources.replicas - 1),
    )


def _row_seconds(layer: Layer, heard: float, own: float) -> float:
    """For one step of one sample, where those shares of the senders and of the layer are active."""
    inputs = heard * layer.connection.fan_in
    inputs += own * layer.recurrence.fan_in if layer.recurrence else 0
    step = _MAP_NEURON_STEP_SECONDS if layer.connection.op == "conv" else _NEURON_STEP_SECONDS
    return layer.population.size * (step + inputs * _EVENT_SECONDS)
