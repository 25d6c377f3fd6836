"""Accuracy of examples/xylo.yaml as trained, on our integer simulator, and on the vendor's.

python -m benchmarks.xylo MANIFEST [--write]

MANIFEST is the one that examples/digits_manifest.py writes. `xylosim` must be on PYTHONPATH;
.ci/setup/xylo.sh installs it in a folder of its own.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.manual import put_table
from spikepod.spec import load_spec
from spikepod_engine import export_xylo
from spikepod_engine.train import trainer
from spikepod_engine.trained import running

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/xylo.yaml"
SEEDS = 3


class VendorChip:
    """`xylosim` with an exported file's parameters, wired as Rockpool wires them."""

    def __init__(self, p: dict[str, Any]) -> None:
        from xylosim.v2 import XyloLayer, XyloSynapse

        def synapses(matrix: list[list[int]]) -> list[list[Any]]:
            return [[XyloSynapse(to, 0, w) for to, w in enumerate(row) if w] for row in matrix]

        unheard = [[]] * (len(p["threshold"]) - len(p["weights_out"]))
        self._synapses = {  # the layer holds only pointers to these
            "synapses_in": synapses(p["weights_in"]),
            "synapses_rec": synapses(p["weights_rec"]),
            "synapses_out": synapses(unheard + p["weights_out"]),
        }
        same = "threshold", "bias", "dash_mem"
        self.layer = XyloLayer(
            **self._synapses,
            **{name + end: p[name + end] for name in same for end in ("", "_out")},
            aliases=[[]] * len(p["threshold"]),
            has_bias=True,
            weight_shift_inp=p["weight_shift_in"],
            weight_shift_rec=p["weight_shift_rec"],
            weight_shift_out=p["weight_shift_out"],
            dash_syns=[[n] for n in p["dash_syn"]],
            dash_syns_out=[[n] for n in p["dash_syn_out"]],
            name="spikepod",
        )

    def run(self, counts: np.ndarray) -> np.ndarray:
        """The output spikes for one sample, from rest. Both are (steps, channels)."""
        self.layer.reset_all()
        return np.array(self.layer.evolve(counts.astype(int).tolist()))


def vendor_accuracy(run: Path, file: Path, manifest: Path) -> float:
    """Of the output neurons' mean membranes, on the test split."""
    model, document = running.open_model(run), json.loads(file.read_text())
    samples = running.open_samples(model, manifest, running.no_progress, "test", labelled=True)
    batch, chip = samples.batch(np.arange(len(samples))), VendorChip(document["parameters"])
    answers = []
    for counts in batch.dense(model.graph.inputs):
        chip.run(counts)
        answers.append(np.mean(chip.layer.rec_v_mem_out, axis=1).argmax())
    return float(np.mean(answers == batch.targets))


def measure(manifest: Path, folder: Path, seed: int) -> list[float]:
    """The test accuracy as trained, on our simulator and on the vendor's, in per cent."""
    machine = ["resources.backend=cpu", "resources.threads=1"]
    spec = load_spec(EXAMPLE, [f"data.source={manifest}", f"seed={seed}", *machine])
    trained = trainer.train(spec, folder, trainer.Observer()).test_accuracy
    ours = export_xylo(folder, folder / "xylo.json", check=manifest).check.chip_score
    return [
        100 * x for x in (trained, ours, vendor_accuracy(folder, folder / "xylo.json", manifest))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    args = parser.parse_args()
    rows, scores = [["seed", "as trained", "`--check`", "`xylosim`"]], []
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            scores.append(measure(args.manifest.resolve(), Path(folder), seed))
        rows.append([str(seed), *(f"{score:.1f}" for score in scores[-1])])
        print(" | ".join(rows[-1]), flush=True)
    rows.append(["mean", *(f"**{score:.1f}**" for score in np.mean(scores, axis=0))])
    print(" | ".join(rows[-1]))
    if args.write:
        put_table("chips.md", "xylo", rows)


if __name__ == "__main__":
    main()
