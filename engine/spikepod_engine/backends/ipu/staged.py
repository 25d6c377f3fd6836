"""What the real and the simulated IPU back ends share."""

import sys
from pathlib import Path

import numpy as np

from spikepod.errors import SpikepodError
from spikepod_engine.backends.base import Backend, DeviceFacts, Outputs, Setup
from spikepod_engine.backends.ipu import packing
from spikepod_engine.backends.ipu.placement import place_to_run
from spikepod_engine.model.neurons import Array


def native_folder() -> Path:
    """Where the build put the simulator's libraries and the sources for the Poplar SDK."""
    for folder in sys.modules[__name__.rpartition(".")[0]].__path__:  # two in an editable install
        if (native := Path(folder) / "native").is_dir():
            return native
    raise SpikepodError("this installation lacks the IPU kernels: install spikepod again")


class StagedBackend(Backend):
    """A back end that runs a network as one op on each IPU."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.placement = place_to_run(setup)
        self.stages = self.placement.stages
        self.layers = [layer for stage in self.stages for layer in stage.layers]

    @classmethod
    def plan(cls, setup: Setup) -> DeviceFacts:
        return place_to_run(setup).facts()

    def _outputs(
        self, logits: Array, tensors: dict[str, Array], *, raster: bool, norm: float | None = None
    ) -> Outputs:
        """From the logits of the batch's real samples, and the ops' outputs by name."""
        samples, steps, hidden = len(logits), self.setup.network.steps, self.layers[:-1]
        tallies = [tensors[x.prefix + "tallies"][:samples].sum(0, np.int64) for x in hidden]
        fired, dropped, listed = np.transpose(tallies).tolist()
        spikes = [
            packing.unpack_history(layer, tensors[layer.prefix + "membranes"], steps, samples)
            > np.float32(layer.spec.threshold)
            for layer in (hidden if raster else [])
        ]
        return Outputs(logits.astype(np.float32), fired, dropped, listed, norm, spikes or None)
