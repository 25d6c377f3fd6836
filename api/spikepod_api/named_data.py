"""What the service knows of the datasets that a spec names: how to read them, what they hold."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from spikepod.errors import NotFound, Problem, SpecError
from spikepod.records import NAME_PATTERN, Dataset
from spikepod.spec import Data, JobSpec, parse_spec
from spikepod.spec.data import Reading, Sensor
from spikepod_engine.model import shapes
from spikepod_store.files import uploads
from spikepod_store.store import Store

_ROLES = ("source", "validation", "test", "targets")
# Nobody writes all of these by hand, and every release's dump of a whole spec has them.
_SIGNS_OF_A_DUMP = {"time_unit", "time_zero", "columns", "label_column", "audio", "crop", "augment"}
_TIMING = {"time_unit", "time_zero"}  # these change neither the samples, nor their classes or size


def as_written(spec: JobSpec) -> JobSpec:
    """In a spec with every default filled in, only the other values of `data` count as set."""
    if not spec.data.model_fields_set >= _SIGNS_OF_A_DUMP:
        return spec
    data = Data.model_validate(spec.data.model_dump(exclude_defaults=True))
    return spec.model_copy(update={"data": data})


def apply(store: Store, spec: JobSpec) -> tuple[JobSpec, JobSpec]:
    """The spec with its datasets' reading filled in; and, to plan by, with their sizes too.

    Raises `SpecError` where the datasets' reports show that the job would fail.
    """
    named = dict(_named(store, spec.data))
    if not named:
        return spec, spec
    document = spec.model_dump(mode="json", exclude_unset=True)
    written = spec.data.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    defaults = named["source"].reading if "source" in named else {}
    spec = parse_spec(document | {"data": _overlay(defaults, written)})
    problems = [p for role in named for p in _misreadings(role, named[role], written, spec.data)]
    source = named.get("source")
    if source and not _reads_alike(source, spec.data):
        source = None  # its report may not hold for this job
    if problems := problems or list(_failures(source, spec) if source else ()):
        raise SpecError(*problems)
    sizes = _sizes(source.report, spec.data) if source else {}
    data = spec.data.model_copy(update=sizes)
    may_widen = isinstance(data.test, str) or isinstance(data.validation, str)
    if source and not may_widen and (data.shape or spec.model.layers[0].conv):
        found = shapes.as_stated(data, data.inputs or 1)
        data = data.model_copy(update={"shape": shapes.of_input(data.shape, found)})
    return spec, spec.model_copy(update={"data": data})


def _named(store: Store, data: Data) -> Iterator[tuple[str, Dataset]]:
    for role in _ROLES:
        scheme, _, name = str(getattr(data, role)).partition(":")
        if scheme == "dataset" and re.fullmatch(NAME_PATTERN, name):
            with suppress(NotFound):  # pinning it will say so
                yield role, uploads.find_dataset(store, name)


def _overlay(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = under | over
    for key in under.keys() & over.keys():
        if isinstance(under[key], dict) and isinstance(over[key], dict):
            merged[key] = _overlay(under[key], over[key])
    return merged


def _misreadings(
    role: str, dataset: Dataset, written: dict[str, Any], data: Data
) -> Iterator[Problem]:
    """A job reads all its files in one way, which has to suit each of them."""
    used = data.model_dump(mode="json")
    for key, value in _overlay(dataset.reading, written).items():
        if key in dataset.reading and _overlay(used, {key: value}) != used:
            yield Problem(
                f"data.{key}",
                f"is {json.dumps(value)} for the dataset '{dataset.name}' in data.{role}, but not "
                "for data.source. A job reads all its data alike: set it in the spec",
            )
    lacks_unit = dataset.report["kind"] == "unitless" and data.time_unit is None
    if lacks_unit and role != "targets" and _reads_alike(dataset, data):  # targets are in seconds
        yield Problem(
            "data.time_unit",
            f"nothing says what unit the times of the dataset '{dataset.name}' are in: "
            "set it to s, ms, us or ns, in the dataset or in the spec",
        )


def _reads_alike(dataset: Dataset, data: Data) -> bool:
    keys = Reading.model_fields.keys() - _TIMING
    reading = Reading.model_validate(dataset.reading)
    return reading.model_dump(include=keys) == data.model_dump(include=keys)


def _failures(dataset: Dataset, spec: JobSpec) -> Iterator[Problem]:
    """What the engine would say later, on a worker."""
    data, report, title = spec.data, dataset.report, f"the dataset '{dataset.name}'"
    by_label = spec.task == "classification" and spec.model.readout.reduce != "none"
    if "train" not in report["splits"]:
        yield Problem("data.source", f"{title} has no training samples, only held-out ones")
    elif report["samples"] == report["unlabelled"] == 1 and not data.targets:
        yield Problem("data.targets", f"{title} is one recording with no labels: add a table")
    elif by_label and report["unlabelled"] > report["samples"] - report["splits"]["train"]:
        yield Problem(
            "data.source",
            f"{report['unlabelled']:,} samples of {title} have no label. Put recordings in a "
            "folder for each class, or list them in a manifest; for rows, see data.label_column",
        )
    elif by_label and len(report["classes"]) < 2 and (targets := report.get("targets")):
        keys = ["task: regression"] * targets["regression"]
        keys += ["model.readout.reduce: none"] * targets["each_step"]
        yield Problem(
            "data.source", f"{title} has {targets['description']}. Set {' and '.join(keys)}"
        )
    elif by_label and len(report["classes"]) < 2:
        yield Problem("data.source", f"{title} has one class; it takes two classes to train")
    elif report["events"] == 0 and report["kind"] not in ("images", "features"):
        yield Problem("data.source", f"{title} has no events at all")
    columns = [("group_by", data.group_by)] if data.group_by else []
    for role, held in (("test", data.test), ("validation", data.validation)):
        columns += [(role, name) for name in held] if isinstance(held, dict) else []
    for key, name in columns:
        if name.casefold() not in report["groups"]:
            known = ", ".join(report["groups"]) or "no such columns"
            yield Problem(f"data.{key}", f"{title} has no '{name}'; it has {known}")
    holds = f"{title} holds {report['description']}"
    if picture := report["picture"]:
        yield from _picture_failures(data, picture, holds)
    elif data.sensor or data.crop:
        key = "data.crop" if data.crop else "data.sensor"
        yield Problem(key, f"is for cameras and images, but {holds}")
    elif data.channels and data.channels < report["channels"]:
        yield Problem("data.channels", f"is {data.channels}, but {holds}")


def _picture_failures(data: Data, picture: list[int], holds: str) -> Iterator[Problem]:
    planes, height, width = picture
    if sensor := data.sensor:
        if sensor.width < width or sensor.height < height:
            yield Problem("data.sensor", f"is {sensor.width} × {sensor.height}, but {holds}")
    elif isinstance(data.test, str) or isinstance(data.validation, str):
        return  # those may widen the picture
    elif data.channels not in (None, planes * height * width):
        yield Problem("data.channels", f"is {data.channels}, but {holds}: leave it out")
    elif (crop := data.crop) and (
        (crop.x or 0) + crop.width > width or (crop.y or 0) + crop.height > height
    ):
        yield Problem("data.crop", f"does not fit in the picture: {holds}")


def _sizes(report: dict[str, Any], data: Data) -> dict[str, Any]:
    if not report["picture"]:
        return {"channels": data.channels or report["channels"]}
    planes, height, width = report["picture"]
    sensor = data.sensor or Sensor.model_construct(width=width, height=height)
    return {"sensor": sensor, "channels": planes * sensor.height * sensor.width}
