"""`/new`: write a job or a sweep, in a form or as YAML, and see it checked as it changes."""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel, Field

from spikepod.errors import Forbidden, InputError, NotFound, Problem, SpecError
from spikepod.records import NAME_PATTERN
from spikepod.spec import JobSpec, parse_spec
from spikepod.spec.data import BUILT_IN, Reading
from spikepod.spec.document import dump_document, parse_value
from spikepod.sweeps.search import parse_axes, parse_sweep
from spikepod_api import named_data
from spikepod_api.admission import admit
from spikepod_api.dashboard import form
from spikepod_api.dashboard.pages import Visit, Visitor, fragment, page_router
from spikepod_api.dashboard.suggestion import suggested_spec
from spikepod_api.dependencies import MAX_PAGE
from spikepod_api.sweep_admission import admit_sweep
from spikepod_engine.model.graph import Graph
from spikepod_engine.model.network import Network
from spikepod_store.db.paging import MAX_ID, Window
from spikepod_store.files import uploads
from spikepod_store.files.names import source_names
from spikepod_store.queue import jobs, scheduling
from spikepod_store.queue.partitions import read_partitions
from spikepod_store.store import Store

router = page_router()


@cache
def examples() -> dict[str, dict[str, str]]:
    """Each example's `title`, `about` and `text`. Its first line is `# title: about`."""
    found = {}
    for file in sorted(Path(__file__).with_name("examples").glob("*.yaml")):
        heading, _, text = file.read_text().partition("\n")
        title, _, about = heading.removeprefix("# ").partition(": ")
        found[file.stem.partition("-")[2]] = {"title": title, "about": about, "text": text}
    return found


def _yaml(document: dict[str, Any]) -> str:
    return dump_document(document) if document else ""


def _clone(store: Store, job_id: int) -> tuple[str, bool]:
    """A job's spec as its owner might have written it: no defaults, and datasets by name.

    And whether it keeps digests instead, since the datasets' settings would make it another job.
    """

    def named(key: str, source: str) -> str:
        name = source_names(store, source).get(source, "")
        return name if name.startswith("dataset:") and key != "train.init" else source

    whole = parse_spec(jobs.get(store, job_id).spec)
    pinned = parse_spec(whole.model_dump(mode="json", exclude_defaults=True))
    spec = pinned.map_inputs(named)
    read_otherwise = False
    with suppress(SpecError):  # the check will show it
        read_otherwise = _reading(named_data.apply(store, spec)[0]) != _reading(pinned)
    chosen = pinned if read_otherwise else spec
    return _yaml(chosen.model_dump(mode="json", exclude_defaults=True)), read_otherwise


def _reading(spec: JobSpec) -> dict[str, Any]:
    return spec.data.model_dump(
        mode="json", include=set(Reading.model_fields), exclude_defaults=True
    )


@router.get("/new")
def new_page(
    visit: Visitor,
    example: str = "",
    clone: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None,
    dataset: Annotated[str | None, Query(pattern=NAME_PATTERN)] = None,
    sweep: bool = False,
) -> Response:
    """Starts from another job, from a dataset, or from an example."""
    store = visit.store
    datasets = uploads.list_datasets(store, Window(limit=MAX_PAGE)).items
    read_otherwise = False
    if clone:
        example, (text, read_otherwise) = "", _clone(store, clone)
    elif dataset:
        chosen = uploads.find_dataset(store, dataset)
        example, text = "", _yaml({"name": dataset, **suggested_spec(chosen)})
    else:
        if (example := example or next(iter(examples()))) not in examples():
            raise NotFound("there is no such example")
        text = examples()[example]["text"]
    return visit.page(
        "new.html",
        text=text,
        form=form.to_texts(_read(text)),
        inputs=form.INPUTS,
        examples=examples(),
        example=example,
        clone=clone,
        read_otherwise=read_otherwise,
        sweep=sweep,
        built_in=BUILT_IN,
        datasets=datasets,
        readings={f"dataset:{d.name}": form.reading_texts(d.reading) for d in datasets},
    )


class Draft(BaseModel):
    """What the page holds: YAML, or else the form's texts; and for a sweep, its texts."""

    yaml: str | None = None
    texts: dict[str, str] = {}
    layers: int = Field(0, ge=0, le=1000)
    sweep: dict[str, str] | None = None


@router.post("/new/check")
def check_draft(draft: Draft, visit: Visitor) -> Response:
    """The draft in its other form, and either its problems or its plan and the body to submit."""
    answer: dict[str, Any] = {"yaml": None, "form": None, "body": None, "problems": [], "plan": ""}
    try:
        form.check_size([draft.yaml or "", *draft.texts.values(), *(draft.sweep or {}).values()])
        if draft.yaml is None:
            document = form.to_document(draft.texts, draft.layers)
            answer["yaml"] = _yaml(document)
        else:
            document = _read(draft.yaml)
            answer["form"] = form.to_texts(document)
        answer["body"], answer["plan"] = _plan(visit, parse_spec(document), draft.sweep)
    except SpecError as error:
        answer["problems"] = error.problems
    except Forbidden as error:
        answer["problems"] = [Problem("resources.priority", str(error))]
    except InputError as error:
        answer["problems"] = [Problem("", str(error))]
    return visit.data(answer)


def _read(text: str) -> dict[str, Any]:
    document = parse_value(text, "YAML") or {}
    if not isinstance(document, dict):
        raise InputError("a spec is a mapping with at least data.source")
    return document


def _plan(visit: Visit, spec: JobSpec, search: dict[str, str] | None) -> tuple[object, str]:
    store = visit.store
    submission, plan = admit(store, visit.user, spec, dry_run=True)
    reading = _reading(submission.spec)
    body, planned = spec.model_dump(mode="json", exclude_unset=True), None
    if search is not None:
        body = {"spec": body, **_search(search)}
        planned = admit_sweep(store, visit.user, parse_sweep(body), dry_run=True)
        submission = planned.runs[0].submission
    with store.db.read() as connection:
        waiting = scheduling.why_waiting(submission.needs, read_partitions(connection))
    values = {"plan": plan, "spec": spec, "waiting": waiting, "sweep": planned}
    settled = {"backend": submission.needs.backend, "reading": form.reading_texts(reading)}
    return body, fragment("plan.html", network=_network(store, spec), **values, **settled)


def _network(store: Store, spec: JobSpec) -> Graph | None:
    """The whole network, where a dataset's report tells its inputs and classes."""
    if spec.task == "regression" or spec.model.readout.reduce == "none":
        return None
    data = spec.data
    if not data.source.startswith("dataset:") or data.pool > 1 or data.crop or data.sensor:
        return None
    report = uploads.find_dataset(store, data.source.removeprefix("dataset:")).report
    inputs, classes = data.channels or report["channels"], len(report["classes"])
    known = classes > 1 and data.model_fields_set.isdisjoint(Reading.model_fields)
    if not known or (data.shape and math.prod(data.shape) != inputs):
        return None
    found = tuple(report["picture"]) if report["picture"] else inputs
    return Network.from_spec(spec, inputs=found, classes=classes).lower()


def _search(texts: dict[str, str]) -> dict[str, Any]:
    search: dict[str, Any] = {}
    for key in ("grid", "random"):
        search[key] = parse_axes(filter(str.strip, texts.get(key, "").splitlines()), key)
    for key in ("seeds", "samples", "halving"):
        if text := texts.get(key, "").strip():
            number = parse_value(text, key)
            search[key] = {"epoch": number} if key == "halving" else number
    if folds := texts.get("folds", "").strip():
        search["folds"] = folds
    return search
