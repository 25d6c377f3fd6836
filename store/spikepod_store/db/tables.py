"""The tables. Times are seconds since 1970, by the database's clock."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

from spikepod.records import State

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)
Json = JSON(none_as_null=True)


def _required(name: str, kind: Any, *constraints: ForeignKey, **options: Any) -> Column[Any]:
    return Column(name, kind, *constraints, nullable=False, **options)


def _job_id() -> Column[int]:
    return Column("job_id", Integer, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("digest", Text, unique=True),  # of the secret
    _required("user", Text),
    _required("admin", Boolean),
    _required("created_at", Double),
    Column("revoked_at", Double),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),  # of the cookie
    _required("token_digest", Text),
    _required("expires_at", Double),
)

blobs = Table(
    "blobs",
    metadata,
    Column("sha256", Text, primary_key=True),
    _required("key", Text),  # in the storage
    _required("size", BigInteger),
    _required("label", Text),  # what the uploader called the file, for messages
    _required("created_at", Double),
    Column("damaged", Boolean),  # as its last reader found
    Column("unnamed_at", Double),  # when a dataset that named it was last removed
)

# A user has sent this upload, and has yet to make a job or a dataset of it.
blob_claims = Table(
    "blob_claims",
    metadata,
    Column("sha256", Text, ForeignKey("blobs.sha256"), primary_key=True),
    Column("owner", Text, primary_key=True),
    _required("created_at", Double),
)

datasets = Table(
    "datasets",
    metadata,
    Column("name", Text, primary_key=True),
    _required("sha256", Text, ForeignKey("blobs.sha256"), index=True),
    _required("owner", Text),
    _required("report", Json),
    _required("created_at", Double),
    Column("reading", Json),  # the keys of `Reading` that were set
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    # The submission
    Column("name", Text),
    _required("owner", Text),
    _required("spec", Json),
    _required("epochs", Integer),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    # What it needs of a partition
    _required("backend", Text),
    _required("devices", Integer),
    _required("replicas", Integer, server_default="1"),
    Column("partition", Text),
    _required("memory_bytes", BigInteger),
    _required("priority", Integer),
    # The state, and the lease
    _required("state", Text),
    Column("stop_request", Text),
    _required("attempt", Integer, default=0),  # the fence on a worker's every write
    _required("interruptions", Integer, default=0),  # since the last new checkpoint
    Column("worker", Text),
    Column("lease_until", Double),
    Column("attempt_began_at", Double),
    Column("rendezvous", Json),  # where this attempt's replicas find their leader
    _required("revision", BigInteger, default=0),  # rises with each change that users can see
    # Progress
    _required("epoch", Integer, default=0),
    Column("activity", Text),
    _required("progress", Double, default=0),
    Column("latest", Json),
    _required("log_lines", Integer, default=0),
    _required("run_seconds", Double, default=0),  # counted against max_time
    # The last saved copy of the run's folder
    Column("files_prefix", Text),
    _required("files", Json, default=list),
    _required("files_epoch", Integer, default=0),
    Column("files_bytes", BigInteger),
    # The outcome
    Column("summary", Json),
    Column("error", Text),
    _required("created_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    CheckConstraint(f"state IN {tuple(state.value for state in State)}", name="state"),
    CheckConstraint("(state = 'running') = (lease_until IS NOT NULL)", name="lease"),
    CheckConstraint("state = 'running' OR stop_request IS NULL", name="stop_request"),
    UniqueConstraint("idempotency_key", "owner"),
    Index(None, "state", "id"),  # lists by state, and the running jobs
    Index(None, "owner", "id"),  # lists by owner
    Index(None, "owner", "state", "id"),  # lists by both
    Index(None, "state", "priority"),  # is there a job to pre-empt for?
    sqlite_autoincrement=True,  # a removed job's id is never given out again
)
# Each user's line for each back end, in the order that it is served.
Index("ix_jobs_line", jobs.c.state, jobs.c.backend, jobs.c.owner, jobs.c.priority.desc(), jobs.c.id)

# The workers of the latest attempt at a job with replicas. Rank 0 leads, under the job's own lease.
members = Table(
    "members",
    metadata,
    _job_id(),
    Column("rank", Integer, primary_key=True),
    _required("attempt", Integer),
    _required("worker", Text),
    Column("lease_until", Double),
    Column("leaving", Boolean),  # it is shutting down, and has asked the leader to stop
)

job_inputs = Table(
    "job_inputs",
    metadata,
    _job_id(),
    Column("sha256", Text, ForeignKey("blobs.sha256"), primary_key=True, index=True),
)

# Attempts that have ended lately. They count towards a fair share even if their job is removed.
usage = Table(
    "usage",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("owner", Text),
    Column("began_at", Double),
    _required("ended_at", Double),
    Index(None, "owner", "ended_at"),
)

metrics = Table(
    "metrics",
    metadata,
    _job_id(),
    Column("epoch", Integer, primary_key=True),
    _required("figures", Json),
)

logs = Table(
    "logs",
    metadata,
    _job_id(),
    Column("number", Integer, primary_key=True),
    _required("time", Double),
    _required("text", Text),
)

pictures = Table(
    "pictures",
    metadata,
    _job_id(),
    Column("kind", Text, primary_key=True),
    Column("epoch", Integer, primary_key=True),
    _required("kept", Boolean),  # if not, the next of its kind replaces it
    _required("content", Json),
)

sweeps = Table(
    "sweeps",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text),
    _required("owner", Text),
    _required("backend", Text),
    _required("keys", Json),
    _required("settings", Json),  # for each setting, a value for each key
    _required("seeds", Integer),
    Column("halving", Json),
    Column("folds", Json),
    _required("stopped", Json, default=dict),  # {setting: the epoch at which halving stopped it}
    _required("cancelled", Boolean, default=False),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    _required("created_at", Double),
    UniqueConstraint("idempotency_key", "owner"),
    sqlite_autoincrement=True,
)

sweep_runs = Table(
    "sweep_runs",
    metadata,
    _job_id(),
    _required("sweep_id", Integer, ForeignKey("sweeps.id", ondelete="CASCADE"), index=True),
    _required("setting", Integer),
    Column("fold", Text),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    _required("session", Text),  # the process that holds the name
    _required("host", Text),
    _required("home", Text),
    _required("backends", Json),
    _required("devices", Integer),
    _required("cores", Integer),
    _required("memory_bytes", BigInteger),
    Column("address", Text),  # where it listens as a replica; null if it cannot be one
    Column("network", Text),  # the same for all workers that can reach each other
    Column("waits_for", Integer),  # a job with replicas, until enough workers do
    _required("draining", Boolean, default=False),
    Column("fault", Text),
    _required("seen_at", Double),
    _required("alive_until", Double),
)

# Prefixes to delete from the storage. A row is written in the transaction that orphans the files.
garbage = Table("garbage", metadata, Column("prefix", Text, primary_key=True))
