"""Describes a job to the kernels. `kernels/cpu/settings.hpp` is the other side."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

from spikepod.errors import InputError
from spikepod_engine.backends import structs
from spikepod_engine.backends.cpu import builds, compiler
from spikepod_engine.backends.setup import Setup
from spikepod_engine.model.graph import Connection, Layer, Param, Population
from spikepod_engine.model.neurons import Written
from spikepod_engine.system import machine

_TILE_ROW_BYTES = 256
_LEAST_ROWS_A_THREAD = 40_000  # read in a step: about 0.1 ms, spread over some 20 phases
_ROWS_A_SWEEP = 8
_QUIET_SHARE = 0.015
_WAVE_ROWS = 8192
_WAVE_NEURON_STEPS = 2**25
_LEAST_RECURRENT_ROWS = 2048
_L3_BYTES_A_THREAD = 3 * 2**20


@dataclass(frozen=True)
class Tuning:
    """How the kernels cut up their work."""

    instruction_set: str
    threads: int
    block_rows: int
    wave_rows: int
    wave_steps: int = 256
    band_rows: int = 80
    busy_share: float = 0.15
    fixed_activity: bool = False
    lifts_caps: bool = False
    strip_neurons: int = 40_000
    dense_share: float = 0.35
    change_cost: float = 1.0
    list_length: int = 128
    traced: bool = False

    @classmethod
    def choose(cls, setup: Setup) -> Self:
        """What suits this job on this machine, or on the machine where it began."""
        threads = setup.resources.threads or min(machine.cores(), _helpful_threads(setup))
        return cls(
            instruction_set=builds.instruction_set(),
            threads=threads,
            block_rows=max(1, setup.tuning.get("block_rows", _block_rows(setup))),
            wave_rows=_wave_rows(setup, threads),
        )


def _helpful_threads(setup: Setup) -> int:
    heard, rows = setup.usual_step, 0.0
    for layer in setup.graph.layers:
        sent = setup.train.target_rate * layer.population.size
        heard += sent if layer.recurrence else 0
        rows += math.ceil(layer.population.size / 64) * (2 * heard + _ROWS_A_SWEEP)
        heard = sent
    return math.ceil(rows * setup.steps * setup.train.batch_size / _LEAST_ROWS_A_THREAD)


def _block_rows(setup: Setup) -> int:
    """Each block reads a slab's weights again. With few spikes, a larger tile costs less."""
    rows_in_l2 = machine.l2_bytes() * 5 // 8 // _TILE_ROW_BYTES
    is_quiet = setup.usual_step / setup.graph.inputs < _QUIET_SHARE
    # Under `mixed16` a tile has half the bytes, unless a recurrence needs it in float32 too.
    is_narrow = all(
        x.connection.weight.transform == "fixed16" and not x.recurrence for x in setup.graph.layers
    )
    return min(2560, 2 * rows_in_l2) if is_quiet or is_narrow else min(2048, rows_in_l2)


def _wave_rows(setup: Setup, threads: int) -> int:
    layers = setup.graph.layers
    # A convolution's memory follows its spikes.
    kept = {"conv": max(_expected_activity(setup)["listed"], 0.25)}
    neurons = sum(x.population.size * kept.get(x.connection.op, 1) for x in layers)
    rows = min(_WAVE_ROWS, int(_WAVE_NEURON_STEPS / neurons))
    # Under a recurrent matrix, all of a wave's currents go through the L3 cache several times.
    looped = sum(x.population.size for x in layers if x.recurrence and x.recurrence.op == "dense")
    if looped:
        rows = min(rows, max(_LEAST_RECURRENT_ROWS, threads * _L3_BYTES_A_THREAD // (4 * looped)))
    if layers[0].connection.op != "conv":
        return rows
    # Convolutions are dealt out by sample, so each thread should get as many as the others.
    one_each = threads * (setup.steps + 1)
    return one_each << max(0, (rows // one_each).bit_length() - 1)


def kernel_settings(setup: Setup, tuning: Tuning, *, to_run: bool = True) -> dict[str, Any]:
    """The argument of the native `Kernels` class. Unless it is `to_run`, nothing is compiled."""
    return {
        "layers": [
            {
                "connection": _connection(layer.connection, setup),
                "population": _population(layer.population)
                | {"written": _written(layer, tuning, to_run)},
                "recurrence": layer.recurrence and _connection(layer.recurrence, setup),
                "conv": _conv(layer) if layer.connection.op == "conv" else None,
            }
            for layer in setup.graph.layers
        ],
        "readout": structs.readout_units(setup.graph).tobytes(),
        "batch_size": setup.train.batch_size,
        "rate_penalty": setup.train.rate_penalty,
        "target_rate": setup.train.target_rate,
        "expected": _expected_activity(setup),
        "tuning": asdict(tuning),
    }


def _expected_activity(setup: Setup) -> dict[str, float]:
    """A trained layer fires at up to about twice its target, and lists more the lower it looks."""
    fired, floor = min(1, 2.5 * setup.train.target_rate), setup.lowest_grad_threshold
    listed = 1 if floor is None or floor <= math.sqrt(2 * fired) else 2 * fired / floor**2
    return {"input": setup.usual_step / setup.graph.inputs, "fired": fired, "listed": listed}


def _connection(connection: Connection, setup: Setup) -> dict[str, Any]:
    delay = connection.delay
    return {
        "op": connection.op,
        "weight": _param(connection.weight),
        "senders": connection.senders,
        "lag": connection.lag,
        "delay": delay and _param(delay) | {"pace": setup.train.delay_pace},
        "delays_synapses": delay is not None and len(delay.shape) == 2,
        "fan_in": connection.fan_in,
        "list_senders": connection.list_senders and _param(connection.list_senders),
    }


def _conv(layer: Layer) -> dict[str, Any]:
    connection, population, pool = layer.connection, layer.population, layer.population.pool
    if population.cap:
        raise InputError(f"{population.name} is a convolution, whose activity cannot be fixed")
    pairs = {
        "inputs": connection.source_shape[1:],
        "outputs": population.shape[1:],
        "kernel": connection.kernel,
        "stride": connection.stride,
        "padding": connection.padding,
        "pool": pool.size if pool else (1, 1),
    }
    return {
        "sources": connection.source_shape[0],
        "channels": population.shape[0],
        "y": {key: pair[0] for key, pair in pairs.items()},
        "x": {key: pair[1] for key, pair in pairs.items()},
        "max_pool": pool is not None and pool.kind == "max",
    }


def _population(population: Population) -> dict[str, Any]:
    return {
        "size": population.size,
        "slots": population.slots,
        "neuron": population.neuron.kernel,
        "threshold": population.neuron.threshold,
        "dropout": population.dropout,
        "bias": population.bias and _param(population.bias),
        "dynamics": [_param(param) for param in population.dynamics],
    }


def _written(layer: Layer, tuning: Tuning, to_run: bool) -> int | bytes | None:
    if not isinstance(neuron := layer.population.neuron, Written):
        return None
    if not to_run:
        return structs.neuron_sizes(neuron.equations).tobytes()
    return compiler.load(neuron.equations, tuning.instruction_set, layer.connection.op == "conv")


def _param(param: Param) -> dict[str, Any]:
    dynamics = param.dynamics
    kind, low, high = (dynamics.kind, dynamics.low, dynamics.high) if dynamics else (None, 0, 0)
    return {
        "name": param.name,
        "trained": param.trained or param.frozen,
        "frozen": param.frozen,
        "half": param.transform == "float16",
        "bfloat": param.transform == "bfloat16",
        "fixed": param.transform == "fixed16",
        "bits": param.bits or 0,
        "kind": structs.DYNAMICS.index(kind),
        "low": low,
        "high": high,
        "longest": param.longest,
        "pace": 1,
        "pruned": param.pruning is not None,
    }
