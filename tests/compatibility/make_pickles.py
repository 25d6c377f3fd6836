"""Pickles `SpikingNetwork`s, as `torch.save(net)` does, for every later version to be tested on.

    python -m tests.compatibility.make_pickles

Run it once for each release, after `make_samples`.
"""

import json
from importlib.metadata import version

import numpy as np
import torch

from spikepod_engine.torch import SpikingNetwork
from tests.compatibility.make_runs import QUADRATIC
from tests.compatibility.make_samples import SAMPLES, SPEC

EXTENDED = {
    "neurons": {"quadratic": QUADRATIC},
    "layers": [
        {"conv": {"channels": 4, "kernel": [1, 2]}},
        {"size": 8, "neuron": "quadratic", "delay": {"max": 2}},
    ],
}


def spikes():
    return torch.from_numpy(np.random.default_rng(0).random((3, 12, 4)) < 0.6).float()


def main():
    folder = SAMPLES / version("spikepod")
    torch.manual_seed(0)
    model = SPEC["model"] | {"readout": {"kind": "spike_count", "population": 2}}
    networks = {
        "built": SpikingNetwork(4, 2, model, max_activity=0.8, target_rate=0.3).initialise(
            spikes()
        ),
        "extended": SpikingNetwork((1, 1, 4), 2, EXTENDED, target_rate=0.3).initialise(spikes()),
        "loaded": SpikingNetwork.load(folder),
    }
    logits = {name: net.eval()(spikes()).tolist() for name, net in networks.items()}
    torch.save(networks, folder / "networks.pt")
    (folder / "networks.json").write_text(json.dumps(logits) + "\n")


if __name__ == "__main__":
    main()
