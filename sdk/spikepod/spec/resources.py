"""The `resources` section: where and when a job runs."""

from typing import Literal

from pydantic import Field

from spikepod.spec.section import Section


class Resources(Section):
    """Where and when the job runs."""

    backend: Literal["auto", "cpu", "cuda", "ipu", "ipu-sim", "reference"] = "auto"
    """`auto` is never `ipu-sim` or `reference`."""
    devices: int = Field(1, ge=1, le=256)
    """IPUs for this job."""
    replicas: int = Field(1, ge=1, le=256)
    """Workers that share each batch. With more than one, `auto` is `cpu`."""
    threads: int | None = Field(None, ge=1, le=1024)
    """Of each replica. Default: the cores that the process may use, or fewer for a small job."""
    partition: str | None = Field(None, min_length=1, max_length=100)
    """Run only on the worker bound to this partition."""
    priority: int = Field(0, ge=-1000, le=1000)
    """Higher goes first."""
    max_time: float | None = Field(None, gt=0)
    """Seconds that the job may run."""
