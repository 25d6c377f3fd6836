"""What `spikepod predict --stream` writes: a row a step, as it goes."""

import csv
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from spikepod.sweeps.table import safe_cell
from spikepod_engine.data.streams.steps import read_steps
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.trained.running import open_model
from spikepod_engine.trained.stream import Stream

Block = tuple[Array, Array, Array]  # times, outputs, and the answers so far of the last steps


def write_stream(name: str, path: str, reading: Mapping[str, Any], *, as_json: bool) -> None:
    """Run a model on a recording, to the standard output."""
    model = open_model(name)
    stream, table = Stream(model), csv.writer(sys.stdout, lineterminator="\n")
    for number, (times, batch) in enumerate(read_steps(path, model.encoding, reading, _warn)):
        block = times, *stream.advance(batch)
        if as_json:
            sys.stdout.writelines(f"{json.dumps(row)}\n" for row in _objects(model, block))
        else:
            table.writerows([_header(model)] if number == 0 else [])
            table.writerows(_rows(model, block))
        sys.stdout.flush()


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def _objects(model: TrainedModel, block: Block) -> Iterator[dict[str, Any]]:
    def answer(row: list[float]) -> dict[str, Any]:
        if model.scaling:
            return {"values": row}
        return {"class": model.classes[row.index(max(row))], "logits": row}

    times, outputs, so_far = (part.tolist() for part in block)
    so_far = [None] * (len(times) - len(so_far)) + so_far
    for time, row, reduced in zip(times, outputs, so_far, strict=True):
        more = {} if model.graph.output.each_step else {"so_far": reduced and answer(reduced)}
        yield {"time": time, **answer(row), **more}


def _header(model: TrainedModel) -> list[str]:
    if model.scaling:
        names, so_far = model.classes, [f"{name}_so_far" for name in model.classes]
    else:
        names, so_far = ["class", *(f"logit_{name}" for name in model.classes)], ["class_so_far"]
    return list(map(safe_cell, ["time", *names, *([] if model.graph.output.each_step else so_far)]))


def _rows(model: TrainedModel, block: Block) -> Iterator[tuple[str, ...]]:
    def numbers(rows: Array) -> list[list[str]]:
        return [[f"{x:.7g}" for x in column] for column in rows.T.tolist()]

    def classes(rows: Array) -> list[list[str]]:
        names = list(map(safe_cell, model.classes))
        return [[names[n] for n in rows.argmax(axis=1).tolist()]]

    times, outputs, so_far = block
    columns = [[f"{time:.6f}".rstrip("0").rstrip(".") for time in times.tolist()]]
    columns += ([] if model.scaling else classes(outputs)) + numbers(outputs)
    if not model.graph.output.each_step:
        blank = [""] * (len(times) - len(so_far))
        columns += [blank + column for column in (numbers if model.scaling else classes)(so_far)]
    return zip(*columns, strict=True)
