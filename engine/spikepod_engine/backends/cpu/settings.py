"""Describes a job to the kernels. `kernels/cpu/settings.hpp` is the other side."""

from dataclasses import asdict, dataclass
from typing import Any, Self, get_args

from spikepod.spec import Layer, Surrogate
from spikepod_engine.backends.base import Setup
from spikepod_engine.backends.cpu import builds
from spikepod_engine.model.network import Network
from spikepod_engine.model.neurons import neuron_of
from spikepod_engine.system import machine
from spikepod_engine.train.losses import count_targets

_TILE_ROW_BYTES = 256
_WAVE_ROWS = 8192
_WAVE_NEURON_STEPS = 2**25


@dataclass(frozen=True)
class Tuning:
    """How the kernels cut up their work."""

    instruction_set: str
    threads: int
    block_rows: int
    wave_rows: int
    window_steps: int = 256
    band_rows: int = 80
    busy_share: float = 0.15
    fixed_activity: bool = False

    @classmethod
    def choose(cls, setup: Setup) -> Self:
        """What suits this job on this machine."""
        network = setup.network
        neurons = sum(layer.size for layer in network.model.layers)
        neurons += network.classes * network.population
        return cls(
            instruction_set=builds.instruction_set(),
            threads=setup.resources.threads or machine.cores(),
            block_rows=min(2048, machine.l2_bytes() * 5 // 8 // _TILE_ROW_BYTES),
            wave_rows=min(_WAVE_ROWS, _WAVE_NEURON_STEPS // neurons),
        )


def kernel_settings(setup: Setup, tuning: Tuning) -> dict[str, Any]:
    """The argument of the native `Kernels` class."""
    network, model, readout = setup.network, setup.network.model, setup.network.model.readout
    surrogates = get_args(Surrogate.model_fields["kind"].annotation)
    targets = count_targets(network) if setup.train.loss == "count_mse" else None
    return {
        "inputs": network.inputs,
        "steps": network.steps,
        "batch_size": setup.train.batch_size,
        "layer_delay": model.layer_delay,
        "half": network.precision == "float16",
        "surrogate": surrogates.index(model.surrogate.kind),
        "slope": model.surrogate.slope,
        "layers": [_layer_settings(network, layer) for layer in model.layers],
        "readout": dict(readout)
        | {
            "spiking": readout.kind == "spike_count",
            "subtract": readout.reset == "subtract",
            "classes": network.classes,
            "population": network.population,
            "gain": 1 - readout.beta if readout.normalize else 1,
        },
        "recipe": dict(setup.train) | {"count_targets": targets},
        "tuning": asdict(tuning),
    }


def _layer_settings(network: Network, layer: Layer) -> dict[str, Any]:
    neuron = neuron_of(layer)
    return dict(layer) | {
        "slots": network.slots(layer),
        "kernel": neuron.kernel,
        "parameters": [(p.name, p.kind, p.low, p.high) for p in neuron.parameters],
    }
