"""The jobs behind the tables of docs/performance.md."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.jobs import Job, layers, random_job, save_spec
from spikepod.spec import parse_spec

ACTIVITIES = (0.05, 0.01, 0.0025, 0.5, 0.95)
WIDTHS = (128, 256, 512, 1024)
SIZES = ((100, 2), (1000, 2), (100, 20))  # steps, and batches an epoch
_SMALL = layers(2, size=256)
_COUNTED = "model.readout={kind: spike_count, beta: 0.95, population: %d}"
MODELS = {
    "`lif`, 3 × 974": [],
    "`lif`": [_SMALL],
    "`cuba`": [layers(2, size=256, neuron="cuba", reset="subtract")],
    "`adlif`": [layers(2, size=256, neuron="adlif")],
    **{f"`lif`, population {n}": [_SMALL, _COUNTED % n] for n in (1, 10)},
}


def exact(folder: Path) -> Job:
    return random_job(folder, 0.05).changed("sparsity.grad_threshold=null")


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
        yield f"activity {activity:g}", random_job(folder, activity)
    yield "exact", exact(folder)
    for size in WIDTHS:
        yield f"width {size}", of_width(folder, size)
    yield "recurrent", recurrent(folder)
    yield "one thread", random_job(folder, 0.05).changed("resources.threads=1")
    for index, (name, overrides) in enumerate(MODELS.items()):
        job = random_job(folder, 0.05, overrides)
        if index > 1:  # the first two stand above
            yield name, job
        yield f"{name}, float16", job.changed("train.precision=float16")
    for steps, batches in SIZES[1:]:
        yield f"{batches} batches of {steps} steps", of_size(folder, steps, batches)
    if recordings:
        yield "digits", digits(folder, recordings, 0).changed("train.epochs=1000")
