"""What the real and the simulated IPU back ends share."""

import sys
from pathlib import Path

import numpy as np

from spikepod.errors import SpikepodError
from spikepod_engine.backends.base import Backend, DeviceFacts, Outputs, State, Training
from spikepod_engine.backends.ipu import packing
from spikepod_engine.backends.ipu.placement import place_to_run
from spikepod_engine.backends.ipu.stages import Mode
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model import features
from spikepod_engine.model.neurons import Array


def native_folder() -> Path:
    """Where the build put the simulator's libraries and the sources for the Poplar SDK."""
    for folder in sys.modules[__name__.rpartition(".")[0]].__path__:  # two in an editable install
        if (native := Path(folder) / "native").is_dir():
            return native
    raise SpikepodError("this installation lacks the IPU kernels: install spikepod again")


class StagedBackend(Backend):
    """A back end that runs a network as one op on each IPU."""

    supports = (
        features.DENSE_CLASSIFIERS
        | features.MORE_SURROGATES
        | {"neuron: linear equations", "reduce: none", "loss: mse"}
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.placement = place_to_run(setup)
        self.stages = self.placement.stages
        self.layers = [layer for stage in self.stages for layer in stage.layers]

    @classmethod
    def plan(cls, setup: Setup) -> DeviceFacts:
        return place_to_run(setup).facts()

    def _mode(
        self, batch: Batch, training: Training | None, raster: bool, state: State | None
    ) -> Mode:
        """The executable for a pass. Its shapes are fixed, and it starts from rest."""
        samples, steps = self.setup.train.batch_size, self.setup.steps
        if len(batch) > samples or batch.steps != steps or (batch.own_lengths != steps).any():
            raise ValueError(f"a batch must have at most {samples} samples, all of {steps} steps")
        if state is not None:
            raise ValueError(f"the {self.name} back end cannot go on from a state")
        return "train" if training else "raster" if raster else "evaluate"

    def _outputs(self, values: Array, tensors: dict[str, Array], mode: Mode) -> Outputs:
        """From the values of the batch's real samples, and the ops' outputs by name."""
        samples, steps, hidden = len(values), self.setup.steps, self.layers[:-1]
        tallies = [tensors[x.prefix + "tallies"][:samples].sum(0, np.int64) for x in hidden]
        fired, dropped, listed = np.transpose(tallies).tolist()
        spikes = [
            packing.unpack_history(layer, tensors[layer.prefix + "membranes"], steps, samples)
            > np.float32(layer.population.neuron.threshold)
            for layer in (hidden if mode == "raster" else [])
        ]
        return Outputs(values.astype(np.float32), fired, dropped, listed, spikes or None)
