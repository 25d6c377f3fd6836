"""Decides whether a spec may join the queue, and pins its inputs. It opens no path in a spec."""

import re
from functools import partial

from spikepod.errors import NotFound, Problem, SpecError
from spikepod.records import NAME_PATTERN, State
from spikepod.spec import JobSpec
from spikepod.spec.data import BUILT_IN
from spikepod_api import named_data
from spikepod_api.dependencies import DIGEST_PATTERN
from spikepod_api.planning import Planner
from spikepod_engine import backends
from spikepod_engine.model import weights
from spikepod_store.accounts.users import User
from spikepod_store.files import integrity, uploads
from spikepod_store.files.storage import Damaged
from spikepod_store.queue import history, jobs
from spikepod_store.queue.jobs import Submission
from spikepod_store.queue.partitions import AUTOMATIC, Needs, read_partitions
from spikepod_store.store import Store

MAX_PARAMETERS = 10**9


def admit(
    store: Store,
    user: User,
    spec: JobSpec,
    *,
    dry_run: bool = False,
    planner: Planner | None = None,
) -> tuple[Submission, backends.Plan]:
    """Check a spec and plan it. Raises `SpecError` or `Forbidden`."""
    if spec.resources.priority > 0:
        user.require_admin("set resources.priority above 0")
    planner = planner or Planner()
    resources = spec.resources.model_copy(update={"backend": _backend(store, spec, planner)})
    spec = spec.model_copy(update={"resources": resources})
    spec, sized = named_data.apply(store, named_data.as_written(spec))
    plan = planner.plan(sized)
    if plan.parameters > MAX_PARAMETERS:
        message = f"has {plan.parameters:,} parameters or more; the limit is {MAX_PARAMETERS:,}"
        raise SpecError(Problem("model", message))
    needs = Needs(
        resources.backend,
        resources.devices,
        plan.memory_bytes,
        resources.partition,
        resources.replicas,
    )
    return Submission(spec.map_inputs(partial(_pin, store, dry_run)), needs), plan


def _backend(store: Store, spec: JobSpec, planner: Planner) -> str:
    """`auto` is left to the CPU or GPU worker that comes first, if both can run the job.

    Where there are only IPUs, it is theirs. A partition that the job names and that offers only
    `cuda` has to run it or refuse it.
    """
    if spec.resources.backend != "auto":
        return spec.resources.backend
    if spec.resources.replicas > 1:
        return "cpu"
    with store.db.read() as connection:
        partitions = read_partitions(connection)
    known = [p for p in partitions if spec.resources.partition in (None, p.offer.name)]
    if spec.resources.devices > 1:
        return "ipu" if any(p.offer.backends[0] == "ipu" for p in known) else "auto"
    online = [p for p in known if p.worker.status != "offline"]
    kinds = {p.offer.backends[0] for p in online or known}
    if "ipu" in kinds and kinds.isdisjoint(AUTOMATIC):
        no_other = all(p.offer.backends[0] not in AUTOMATIC for p in known)
        if no_other or planner.can_run("ipu", spec):
            return "ipu"
    if planner.can_run("cuda", spec):
        return "auto"
    only_cuda = spec.resources.partition and any(p.offer.backends == ["cuda"] for p in known)
    return "cuda" if only_cuda else "cpu"


def _pin(store: Store, dry_run: bool, key: str, source: str) -> str:
    scheme, _, name = source.partition(":")
    try:
        if scheme == "sha256" and re.fullmatch(DIGEST_PATTERN, name):
            return _pin_upload(store, name)
        if key != "train.init" and source in BUILT_IN:
            return source
        if key != "train.init" and scheme == "dataset" and re.fullmatch(NAME_PATTERN, name):
            return _pin_upload(store, uploads.find_dataset(store, name).sha256)
        if key == "train.init" and scheme == "job" and re.fullmatch(r"[0-9]{1,9}", name):
            return f"sha256:{_pin_model(store, int(name), dry_run)}"
    except NotFound as error:
        raise SpecError(Problem(key, str(error))) from None
    forms = "job:<id>" if key == "train.init" else f"{', '.join(BUILT_IN)}, dataset:<name>"
    message = (
        f"should be {forms} or sha256:<digest> (got {source!r:.60}). The service opens no paths: "
        "`spikepod submit` and the SDK upload local files"
    )
    raise SpecError(Problem(key, message))


def _pin_upload(store: Store, sha256: str) -> str:
    blob = uploads.find_blob(store, sha256)
    if blob.damaged and not integrity.is_sound(store, blob):
        raise integrity.lost(blob)
    return f"sha256:{sha256}"


def _pin_model(store: Store, job_id: int, dry_run: bool) -> str:
    """Copy a job's model to the uploads, so that the new job outlives that job's removal."""
    if (state := jobs.get(store, job_id).state) is not State.SUCCEEDED:
        raise NotFound(f"job {job_id} has no model: its state is {state}")
    model, key = history.find_artifact(store, job_id, weights.FILE_NAME)
    pinned = uploads.look_up_blob(store, model.sha256)
    if dry_run or (pinned and not pinned.damaged):
        return model.sha256
    try:
        store.storage.verify(key, model.sha256)
    except Damaged as error:
        raise Damaged(f"the model of job {job_id}", error.how) from None
    copy = partial(store.storage.copy, key)
    uploads.add_blob(store, model.sha256, model.size, f"job:{job_id}", copy, replacing=pinned)
    return model.sha256
