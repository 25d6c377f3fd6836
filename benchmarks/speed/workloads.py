"""The jobs behind the tables of docs/performance.md."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.jobs import Job, layers, random_job, save_spec
from spikepod.spec import Layer, Train, parse_spec

ACTIVITIES = (0.05, 0.01, 0.0025, 0.5, 0.95)
WIDTHS = (128, 256, 512, 1024)
SIZES = ((100, 2), (1000, 2), (100, 20))  # steps, and batches an epoch
_SMALL = layers(2, size=256)
_COUNTED = "model.readout={kind: spike_count, beta: 0.95, population: %d}"
MODELS = {
    "`cuba`": [layers(2, size=256, neuron="cuba", reset="subtract")],
    "`adlif`": [layers(2, size=256, neuron="adlif")],
    **{f"`lif`, population {n}": [_SMALL, _COUNTED % n] for n in (1, 10)},
}

DEFAULTS = "default clip, dropout and penalty"
# Of the headline workload.
VARIANTS = {
    DEFAULTS: [
        f"train.clip={Train().clip}",
        f"train.rate_penalty={Train().rate_penalty}",
        f"model.layers.*.dropout={Layer(size=1).dropout}",
    ],
    "`float16`": ["train.precision=float16"],
    "`mixed16`": ["train.precision=mixed16"],
    "one thread": ["resources.threads=1"],
}


def at_activity(folder: Path, activity: float) -> Job:
    return random_job(folder, activity, batches=4 if activity <= 0.05 else 2)


def exact(folder: Path) -> Job:
    return random_job(folder, 0.05, batches=2).changed("sparsity.grad_threshold=null")


def of_width(folder: Path, size: int) -> Job:
    return random_job(folder, 0.05, [layers(2, size=size)])


def recurrent(folder: Path) -> Job:
    network = layers(2, size=360, neuron="adlif", recurrent="full")
    settings = [network, "data.steps=250", "train.batch_size=256"]
    return random_job(folder, 0.05, settings, inputs=140, batches=1)


def of_size(folder: Path, steps: int, batches: int) -> Job:
    return random_job(folder, 0.05, [f"data.steps={steps}"], batches=batches)


def digits(folder: Path, recordings: Path, seed: int) -> Job:
    """The default network and recipe, validated on the test set."""
    files = {"source": f"{recordings}/train.h5", "validation": f"{recordings}/test.h5"}
    spec = parse_spec({"seed": seed, "data": files | {"dt": 0.01, "channels": 160}})
    return Job(save_spec(spec, folder), 1)


def every(folder: Path, recordings: Path | None) -> Iterator[tuple[str, Job]]:
    """Each of them once, by name."""
    for activity in ACTIVITIES:
        yield f"activity {activity:g}", at_activity(folder, activity)
    yield "exact", exact(folder)
    for size in WIDTHS:
        yield f"width {size}", of_width(folder, size)
    yield "recurrent", recurrent(folder)
    for name, overrides in VARIANTS.items():
        if "mixed16" not in name:  # which 0.1 lacks
            yield name, random_job(folder, 0.05).changed(*overrides)
    for name, overrides in MODELS.items():
        yield name, random_job(folder, 0.05, overrides)
    for steps, batches in SIZES[1:]:
        yield f"{batches} batches of {steps} steps", of_size(folder, steps, batches)
    if recordings:
        yield "digits", digits(folder, recordings, 0).changed("train.epochs=1000")
