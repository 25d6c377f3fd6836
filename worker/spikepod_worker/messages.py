"""What a worker and its training process tell each other, as JSON."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PlainSerializer, TypeAdapter

from spikepod.pictures import Confusion, Raster, Scatter
from spikepod.results import EpochMetrics, Summary
from spikepod.spec import JobSpec
from spikepod.spec.loading import filled_in
from spikepod_engine.replicas.rendezvous import Rendezvous

OUT_OF_MEMORY = "training ran out of memory: shrink model.layers, data.steps or train.batch_size"


class Order(BaseModel):
    """What to train. The run's folder may already hold a checkpoint."""

    spec: Annotated[JobSpec, PlainSerializer(filled_in)]
    backend: str
    inputs: dict[str, Path]  # the file behind each `sha256:` source
    run: Path
    outbox: Path
    checkpoint_seconds: float
    memory_bytes: int
    disk_reserve: int  # what the conversion of its data must leave free
    address: str | None  # where to listen for the job's replicas


class Place(BaseModel):
    """The order for a replica that another leads."""

    rendezvous: Rendezvous
    rank: int
    address: str


class Listening(BaseModel):
    """The job's other replicas may join now."""

    kind: Literal["listening"] = "listening"
    rendezvous: Rendezvous


class Progress(BaseModel):
    """How far the present activity has come."""

    kind: Literal["progress"] = "progress"
    activity: str
    share: float


class Line(BaseModel):
    """For the job's log."""

    kind: Literal["line"] = "line"
    text: str


class Epoch(BaseModel):
    """An epoch has ended."""

    kind: Literal["epoch"] = "epoch"
    metrics: EpochMetrics


class Checkpoint(BaseModel):
    """The outbox holds a copy of the run's folder. The worker removes it once that is stored."""

    kind: Literal["checkpoint"] = "checkpoint"
    epoch: int
    advanced: bool  # whether this attempt has trained at all


class Finished(BaseModel):
    """The outbox holds the finished run."""

    kind: Literal["finished"] = "finished"
    summary: Summary


class Stopped(BaseModel):
    """Training stopped on request, after a checkpoint."""

    kind: Literal["stopped"] = "stopped"


class Failed(BaseModel):
    """The job's own error."""

    kind: Literal["failed"] = "failed"
    error: str


class DeviceFailed(BaseModel):
    """The device's error, not the job's."""

    kind: Literal["device_failed"] = "device_failed"
    error: str
    recoverable: bool


class ReplicaLost(BaseModel):
    """Another replica has gone, or cannot be reached."""

    kind: Literal["replica_lost"] = "replica_lost"
    error: str


class NeedsMemory(BaseModel):
    """Now that the data's sizes are known, the job is too large for this worker."""

    kind: Literal["needs_memory"] = "needs_memory"
    memory_bytes: int


Outcome = Finished | Stopped | Failed | DeviceFailed | ReplicaLost | NeedsMemory
Message = Progress | Line | Epoch | Raster | Confusion | Scatter | Checkpoint | Listening | Outcome
parse_order = TypeAdapter[Order | Place](Order | Place).validate_json
parse_message = TypeAdapter[Message](Annotated[Message, Field(discriminator="kind")]).validate_json
