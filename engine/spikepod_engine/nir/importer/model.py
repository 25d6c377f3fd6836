"""Makes a model of a NIR file, and writes its weights file and its spec."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from spikepod.errors import InputError, SpecError
from spikepod.sources.faults import BadData, refusal
from spikepod.spec import JobSpec, parse_spec
from spikepod.spec.document import dump_document
from spikepod.spec.loading import locate_inputs
from spikepod.spec.model import Reset
from spikepod_engine.data import Encoding, Progress, Question, TrainingData, prepare
from spikepod_engine.data.names import some
from spikepod_engine.model.network import Network
from spikepod_engine.model.weights import FILE_NAME, TrainedModel, check_tensors
from spikepod_engine.nir.importer import conventions, hdf5
from spikepod_engine.nir.importer.conventions import Notes, Reduce
from spikepod_engine.nir.importer.layers import Keys, Layers, layers_of
from spikepod_engine.nir.importer.nodes import Node, nodes_of
from spikepod_engine.nir.importer.wiring import stages_of
from spikepod_engine.system.files import cannot_write, write_atomically
from spikepod_engine.trained.running import Location, no_progress

_NO_SOURCE = "YOUR_RECORDINGS"
_HEADER = "# Written by `spikepod import`. It trains the imported network further.\n"
# The network was trained at firing rates of its own, and a large step would undo that training.
_RECIPE = {"lr": 0.0002, "rate_penalty": 0}


@dataclass(frozen=True)
class Imported:
    """The files that an import wrote, and the model in them."""

    weights: Path
    spec: Path
    model: TrainedModel
    nodes: dict[str, str]  # the node that each layer, and the readout, came from


def import_nir(
    path: Location,
    out: Location,
    *,
    dt: float | None = None,
    steps: int | None = None,
    reset: Reset | None = None,
    classes: Sequence[str] | None = None,
    reduce: Reduce | None = None,
    graph_dt: float | None = None,
    data: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> Imported:
    """Make a weights file and a spec of another tool's NIR graph.

    `out` is a folder, or a `.safetensors` file, which gets its spec beside it. The options are
    [the command's](import.md#what-a-graph-cannot-state). `data` is a spec's `data` section, for a
    network whose input is not plain events.
    """
    _check_options(dt, graph_dt, reset, reduce)
    file, (weights, spec) = Path(path).expanduser(), _targets(Path(out).expanduser())
    graph = hdf5.read(file)
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused by name
            nodes = nodes_of(graph)
            stages, notes = stages_of(nodes), conventions.notes_of(graph)
            dt, clock = conventions.timing(nodes, notes, dt, graph_dt)
            layers = layers_of(stages, clock, conventions.resets(nodes, notes, reset))
        names = _read_out(layers, stages[-1].node, notes, classes, reduce)
        encoding = _encoding(stages[0].source, notes, dt, steps)
        job = _job(layers, notes, encoding)
        if data is not None:
            job, encoding = _for_data(layers, job, encoding, data, names, progress)
        model = _model(layers, job, encoding, names, notes)
    except BadData as error:
        raise refusal(file, str(error)) from None
    try:
        weights.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(str(cannot_write(weights, error))) from None
    write_atomically(spec, _HEADER + dump_document(_document(layers, job, weights)))
    model.save(weights)
    return Imported(weights, spec, model, {key: node.name for key, node in layers.origins.items()})


def _check_options(dt: float | None, graph_dt: float | None, reset: Any, reduce: Any) -> None:
    if dt is not None and not 1e-6 <= dt <= 1e6:
        raise InputError(f"dt should be seconds a step, from 1e-6 to 1e6, not {dt}")
    if graph_dt is not None and not 1e-9 <= graph_dt <= 1e6:
        raise InputError(f"the graph's dt should be from 1e-9 to 1e6, not {graph_dt}")
    for name, value, kind in (("reset", reset, Reset), ("reduce", reduce, Reduce)):
        if value not in (None, *get_args(kind)):
            raise InputError(f"{name} should be one of {', '.join(get_args(kind))}, not {value!r}")


def _targets(out: Path) -> tuple[Path, Path]:
    """Only an earlier import is overwritten."""
    if out.is_dir() or not (out.suffix == ".safetensors" or out.exists()):
        weights, spec = out / FILE_NAME, out / "spec.yaml"
    else:
        weights, spec = out, out.with_suffix(".yaml")
    try:
        is_ours = spec.is_file() and spec.read_bytes().startswith(_HEADER.encode())
    except OSError as error:
        raise InputError(str(cannot_write(spec, error))) from None
    for file in (weights, spec):
        if file.exists() and not (is_ours and (file is spec or file.suffix == ".safetensors")):
            raise InputError(f"{file} exists and is not from an import: name another --out")
    return weights, spec


def _read_out(
    layers: Layers, output: Node, notes: Notes, classes: Sequence[str] | None, reduce: Reduce | None
) -> list[str]:
    """Completes the readout's keys, and gives the classes."""
    keys, units = layers.model["readout"], len(layers.tensors["readout.bias"])
    stated = output.shape("shape") if output.fields.get("shape") is not None else (units,)
    if units not in (math.prod(stated), stated[-1]):
        raise output.fault(f"has the shape {list(stated)}, but receives {units:,} values")
    if keys["kind"] == "leaky":
        keys["reduce"] = reduce or ("mean" if notes.reduce == "spike_count" else notes.reduce)
    elif reduce:
        raise InputError("reduce is for an output of membranes, but this graph's output is spikes")
    else:
        keys["population"] = notes.population
    keys["skip_steps"] = notes.skip_steps
    count, rest = divmod(units, keys.get("population", 1))
    if rest or any(
        len(x) != count
        for x in (notes.classes, *dict(notes.scaling or {}).values())
        if x is not None
    ):
        raise BadData(f"its metadata does not suit its {units:,} outputs")
    names = list(map(str, notes.classes or range(count) if classes is None else classes))
    if len(names) != count or len(set(names) - {""}) != count:
        raise InputError(f"classes: the graph needs {count:,} different names, not {some(names)}")
    return names


def _encoding(first: Node, notes: Notes, dt: float, steps: int | None) -> Encoding:
    """Events, from a camera if the Input is a picture."""
    shape = first.shape("shape")
    if steps is not None and not 1 <= steps <= 100_000:
        raise InputError(f"steps should be from 1 to 100000, not {steps}")
    if (own := notes.encoding) is None:
        planes, height, width = (1, 1, *shape)[-3:]
        spatial = len(shape) > 2 and height > 1 and planes * height * width == math.prod(shape)
        maps = (planes, height, width) if spatial else (1, 1, math.prod(shape))
        own = Encoding(steps=100, dt_us=1, shape=maps, spatial=spatial)
    elif min(own.pool, *own.shape) < 1 or own.inputs != math.prod(shape):
        raise first.fault(f"has the shape {list(shape)}, which does not suit the file's metadata")
    if abs((dt_us := round(dt * 1e6)) / 1e6 / dt - 1) > 1e-6:
        conventions.warn(
            f"recordings are binned in whole microseconds: {dt_us}, for a dt of {dt:g}"
        )
    return own.model_copy(update={"dt_us": dt_us, "steps": steps or own.steps})


def _job(layers: Layers, notes: Notes, encoding: Encoding) -> JobSpec:
    """The spec that would train on recordings which are binned so."""
    data = encoding.reading.model_dump(mode="json") | {"source": _NO_SOURCE, "shape": layers.maps}
    data |= encoding.model_dump(include={"steps", "pool", "binary", "coding", "variable_length"})
    data["resample"] = encoding.period == encoding.dt
    task = "regression" if notes.scaling else "classification"
    document = {
        "task": task,
        "sparsity": {"max_inputs": encoding.max_inputs},
        "model": layers.model,
    }
    _, height, width = encoding.shape
    data |= {"dt": encoding.dt, "channels": math.prod(encoding.shape)}
    data["sensor"] = {"width": width, "height": height} if encoding.spatial else None
    if encoding.crop:
        data["crop"] = dict(zip(("x", "y", "width", "height"), encoding.crop, strict=True))
    try:
        return parse_spec(document | {"data": data})
    except SpecError as error:
        field, message = error.problems[0].field, error.problems[0].message
        layer = re.match(r"model\.(layers\.\d+|readout)", field)
        where = f"{layers.origins[layer[1]]}: " if layer else ""
        raise BadData(f"{where}is past what a spec allows: {field} {message}") from None


def _for_data(
    layers: Layers,
    job: JobSpec,
    encoding: Encoding,
    section: Mapping[str, Any],
    classes: list[str],
    progress: Progress,
) -> tuple[JobSpec, Encoding]:
    """Takes the encoding that training on those recordings would give."""
    if taken := {"dt", "steps"} & section.keys():
        raise InputError(f"data.{min(taken)}: give it as --{min(taken)}")
    data = {"dt": encoding.dt, "steps": encoding.steps, "shape": layers.maps, **section}
    document = job.model_dump(mode="json", include={"task", "sparsity"}) | {"model": layers.model}

    def prepared(**more: int) -> TrainingData:
        own = locate_inputs(parse_spec(document | {"data": data | more}), Path(), set())
        return prepare(own.data, progress, encoding.max_inputs, Question.of(own))

    sets = prepared()
    is_open = not (sets.encoding.spatial or section.keys() & {"pool", "channels"})
    if is_open and sets.encoding.kind == "events" and sets.encoding.inputs < encoding.inputs:
        sets = prepared(channels=encoding.inputs)  # the highest channels are silent
    found = sets.encoding
    if found.inputs != encoding.inputs:
        raise InputError(
            f"the graph takes {encoding.inputs:,} inputs, but {sets.resolved.source} gives "
            f"{list(found.input_shape)}. Set data.pool, data.crop, data.sensor or data.channels"
        )
    if unknown := [name for name in sets.classes if name not in classes]:
        conventions.warn(
            f"the recordings have classes that the model lacks: {some(unknown)}. Name the graph's "
            "outputs, in their order, with --classes"
        )
    return job.model_copy(update={"data": sets.resolved}), found


def _model(
    layers: Layers, job: JobSpec, encoding: Encoding, classes: list[str], notes: Notes
) -> TrainedModel:
    network = Network.from_spec(job, inputs=encoding.input_shape, classes=len(classes))
    tensors = check_tensors(layers.tensors, network.lower(), "the import")
    return TrainedModel(network, tensors, encoding, classes, notes.scaling)


def _document(layers: Layers, job: JobSpec, weights: Path) -> Keys:
    """Only what differs from the defaults, but all of the model."""
    keys = job.model_dump(mode="json", exclude_defaults=True, include={"task", "data", "sparsity"})
    keys["data"] = {"source": job.data.source, "steps": job.data.steps} | keys["data"]
    if layers.relays:  # a silent output would otherwise never get a gradient
        keys["sparsity"] = keys.get("sparsity", {}) | {"grad_threshold": None}
    return keys | {"model": layers.model, "train": {"init": f"./{weights.name}", **_RECIPE}}
