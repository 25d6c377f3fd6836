"""`/jobs/{id}/predict`."""

import asyncio
import tempfile
import uuid
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from spikepod.display import printable, size_text
from spikepod.errors import Conflict, InputError, TooLarge, Unavailable
from spikepod.records import MAX_PREDICTION_BYTES, Artifact, Predictions, State
from spikepod_api.dependencies import Caller, Id, TheStore
from spikepod_api.pacing import Throttle
from spikepod_api.predicting.messages import ADVICE, MAX_MODEL
from spikepod_api.problems import documented, problem
from spikepod_api.receiving import Limit, incoming_folder, receive_file
from spikepod_api.routes.uploads import BYTES, FileName
from spikepod_api.turns import Turns
from spikepod_engine.model import weights
from spikepod_store.queue import history, jobs
from spikepod_store.store import Store

router = APIRouter(tags=["jobs"])
_turns = Turns("predictions under way", 16)
_throttle = Throttle(16 * 2**20)
_LIMIT = Limit(
    MAX_PREDICTION_BYTES,
    f"a prediction's body may be at most {size_text(MAX_PREDICTION_BYTES)}: {ADVICE}",
)
Overrides = Annotated[
    tuple[str, ...],
    Query(alias="set", max_length=64, description="How to read it, such as `data.time_unit=ms`."),
]


@router.post(
    "/jobs/{id}/predict",
    response_model=Predictions,
    responses=documented(404, 409, 413, 415),
    openapi_extra={"requestBody": {"content": BYTES}},
)
async def predict(
    id: Id,
    store: TheStore,
    user: Caller,
    request: Request,
    name: FileName = "",
    overrides: Overrides = (),
) -> Response:
    """Run the job's model on the body: a recording, or a file or archive of many. None is kept."""
    label = printable(name).replace("\n", " ") or "recording"

    async def answer(path: Path) -> bytes:
        # The body has been read, so the only message left is that the client has gone.
        gone = asyncio.ensure_future(request.receive())
        try:
            async with request.app.state.predictors.predictor(user.name) as predictor:
                return bytes(await predictor.ask(model, path, label, list(overrides), gone))
        finally:
            gone.cancel()

    if request.headers.get("content-type", "").startswith("multipart/"):
        return problem(415, "send the file itself as the body, as `curl --data-binary @FILE` does")
    try:
        with _turns.take(user):
            model = await run_in_threadpool(_model_of, store, id)
            with tempfile.TemporaryDirectory(dir=incoming_folder(store)) as folder:
                path = Path(folder, uuid.uuid4().hex)  # with no suffix, it can name no other file
                chunks = _throttle.paced(user.name, request.stream())
                await receive_file(store, request, path, _LIMIT, chunks)
                if path.stat().st_size == 0:
                    raise InputError("the body is empty: send a recording, or a set of them")
                content = await answer(path)
    except TooLarge as error:  # hang up, or the rest of the body would be read at full speed
        return problem(413, str(error), headers={"Connection": "close"})
    except OSError as error:
        raise Unavailable(f"the service cannot take the recording: {error.strerror}") from error
    return Response(content, media_type="application/json")


def _model_of(store: Store, job_id: int) -> tuple[Artifact, str]:
    if (state := jobs.get(store, job_id).state) is not State.SUCCEEDED:
        raise Conflict(f"job {job_id} has no model: its state is {state}")
    model, key = history.find_artifact(store, job_id, weights.FILE_NAME)
    if model.size > MAX_MODEL:
        raise TooLarge(
            f"the model of job {job_id} is {size_text(model.size)}, and the service runs none "
            f"above {size_text(MAX_MODEL)}: use `spikepod predict job:{job_id}`"
        )
    return model, key
