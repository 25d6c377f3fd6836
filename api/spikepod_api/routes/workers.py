"""`/workers`."""

from fastapi import APIRouter

from spikepod.records import Page, Worker
from spikepod_api.dependencies import Caller, Name, Paging, TheStore
from spikepod_api.problems import documented
from spikepod_store.queue import partitions

router = APIRouter(prefix="/workers", tags=["workers"])


@router.get("")
def list_workers(store: TheStore, window: Paging) -> Page[Worker]:
    """Every partition that has had a worker in the last week."""
    return partitions.list_workers(store, window)


@router.post("/{name}/drain", responses=documented(403, 404))
def drain_worker(name: Name, store: TheStore, user: Caller) -> Worker:
    """Let a worker finish its job, and give it no more."""
    user.require_admin("drain a worker")
    return partitions.set_draining(store, name, True)


@router.post("/{name}/enable", responses=documented(403, 404))
def enable_worker(name: Name, store: TheStore, user: Caller) -> Worker:
    """Put a drained or faulty worker back in service."""
    user.require_admin("enable a worker")
    return partitions.set_draining(store, name, False)
