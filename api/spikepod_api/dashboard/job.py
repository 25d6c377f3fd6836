"""`/jobs/{id}`: one job's page, and the data of its charts."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from spikepod.pictures import has_raster
from spikepod.records import MAX_PREDICTION_BYTES, JobRecord
from spikepod.spec.document import dump_document
from spikepod_api.dashboard import queries
from spikepod_api.dashboard.pages import Visitor, page_router
from spikepod_api.dependencies import Id
from spikepod_store.db.paging import MAX_ID, Window
from spikepod_store.files.names import source_names
from spikepod_store.queue import history, inputs, jobs, pictures
from spikepod_store.store import Store
from spikepod_store.sweeps import sweeps

router = page_router()
CURVE_POINTS = 1000
LOG_LINES = 200


@router.get("/jobs/{id}")
def job_page(id: Id, visit: Visitor) -> Response:
    """Its size does not depend on the number of epochs."""
    store = visit.store
    job = jobs.get(store, id)
    source, targets = job.spec["data"]["source"], job.spec["data"].get("targets")
    names = source_names(store, source, targets)
    return visit.page(
        "job.html",
        job=job,
        source=names.get(source, source),
        targets=names.get(targets, targets),
        sweep=sweeps.sweep_of(store, id),
        too_large=_too_large_for_a_raster(store, job),
        stride=queries.stride(job.epoch, CURVE_POINTS),
        warnings=queries.warnings(store, job),
        max_warnings=queries.MAX_WARNINGS,
        confusion=pictures.confusion(store, id),
        scatter=pictures.scatter(store, id),
        log=queries.last_lines(store, id, LOG_LINES),
        files=history.list_artifacts(store, id),
        inputs=inputs.list_inputs(store, id),
        max_recording=MAX_PREDICTION_BYTES,
        spec=_spec_lines(job.spec),
    )


def _too_large_for_a_raster(store: Store, job: JobRecord) -> bool:
    """A spec does not tell a convolution's size, but the raster of epoch 0 comes before epoch 1."""
    layers = job.spec["model"]["layers"]
    if "conv" in layers[0] and job.epoch:
        return not pictures.has_rasters(store, job.id)
    return not has_raster(job.spec["data"]["steps"], (x.get("size", 0) for x in layers))


def _spec_lines(node: dict[str, Any], indent: str = "") -> Iterator[tuple[str, str]]:
    """A spec as YAML: the start of each line, and its value."""
    for key, value in node.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:", ""
            yield from _spec_lines(value, f"{indent}  ")
        elif key == "layers":
            yield f"{indent}{key}:", ""
            for layer in value:
                (start, text), *rest = _spec_lines(layer, f"{indent}  ")
                yield from [(f"{indent}- {start.lstrip()}", text), *rest]
        else:
            yield f"{indent}{key}: ", _one_line(value)


def _one_line(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(json.dumps(item, ensure_ascii=False) for item in value)}]"
    text = dump_document({"key": value}).removeprefix("key: ").strip()
    return json.dumps(value, ensure_ascii=False) if "\n" in text else text


def curves_of(store: Store, job: JobRecord, points: int) -> dict[str, Any]:
    """A job's metrics as columns. Those of layers have a column for each layer."""
    rows = queries.curves(store, job, points)
    plain = "epoch", "train_loss", "val_loss", f"train_{job.metric}", f"val_{job.metric}"
    columns = {name: [row[name] for row in rows] for name in plain}
    for name in ("firing_rate", "dropped_spikes"):
        columns[name] = list(zip(*(row[name] for row in rows), strict=True))
    best = job.summary.best_epoch if job.summary else None
    return columns | {"name": f"#{job.id}", "best_epoch": best}


@router.get("/jobs/{id}/curves")
def job_curves(id: Id, visit: Visitor) -> Response:
    """For the charts."""
    return visit.data([curves_of(visit.store, jobs.get(visit.store, id), CURVE_POINTS)])


@router.get("/jobs/{id}/rasters")
def job_rasters(
    id: Id, visit: Visitor, first: Annotated[int, Query(ge=0, le=MAX_ID)] = 0
) -> Response:
    """The rasters from an epoch on."""
    return visit.data(pictures.rasters(visit.store, id, first))


@router.get("/jobs/{id}/log.txt")
def job_log(id: Id, visit: Visitor) -> Response:
    """The whole log."""
    jobs.get(visit.store, id)

    def pages() -> Iterator[str]:
        cursor: str | None = "0"
        while cursor:
            page = history.list_log(visit.store, id, Window(cursor, 1000))
            yield "".join(f"{line.time:%FT%TZ}  {line.text}\n" for line in page.items)
            cursor = page.next

    headers = {"Content-Disposition": f'attachment; filename="job-{id}.log"'}
    return StreamingResponse(pages(), headers=headers, media_type="text/plain")
