"""Stores the weights that some specs start from, which every later version must start from too.

python -m tests.compatibility.make_starting_weights
"""

import json
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

from safetensors.numpy import load_file, save_file

from tests.compatibility.make_samples import SAMPLES, SPEC
from tests.harness.deployment import SPIKEPOD

COUNTED = {"readout": {"kind": "spike_count", "population": 3, "skip_steps": 2}, "layer_delay": 1}
CASES = {
    "leaky": {},
    "counted": {
        "seed": 7,
        "model": SPEC["model"] | COUNTED,
        "sparsity": {"max_activity": 0.7},
        "train": {"precision": "float16", "target_rate": 0.1},
    },
}


def starting_weights(case, dataset):
    """With a learning rate of 0, a run ends as it began."""
    spec = SPEC | CASES[case]
    spec["data"] = spec["data"] | {"source": str(dataset)}
    spec["train"] = spec["train"] | {"epochs": 1, "lr": 0}
    with tempfile.TemporaryDirectory() as folder:
        job, run = Path(folder) / "job.json", Path(folder) / "run"
        job.write_text(json.dumps(spec))
        subprocess.run([SPIKEPOD, "train", job, "--out", run], check=True, capture_output=True)
        return {f"{case}/{name}": x for name, x in load_file(run / "model.safetensors").items()}


if __name__ == "__main__":
    sample = SAMPLES / version("spikepod")
    found = [starting_weights(case, sample / "dataset.zip") for case in CASES]
    save_file({k: x for each in found for k, x in each.items()}, sample / "starts.safetensors")
