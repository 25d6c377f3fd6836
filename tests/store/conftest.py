import uuid

import pytest

from spikepod.results import EpochMetrics
from spikepod.spec import parse_spec
from spikepod_store.accounts.users import User
from spikepod_store.db.tables import jobs as job_table
from spikepod_store.queue import jobs, partitions
from spikepod_store.queue.partitions import Needs, Offer, Session
from spikepod_store.settings import Settings
from spikepod_store.store import Store

GIB = 2**30


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def settings(request, tmp_path):
    if request.param == "sqlite":
        return Settings(home=tmp_path)
    return Settings(home=tmp_path, database_url=request.getfixturevalue("postgres").new_database())


@pytest.fixture
def store(settings):
    with Store(settings) as opened:
        yield opened


class Lab:
    """Users and workers, acting on the store directly."""

    def __init__(self, store):
        self.store = store

    def submit(self, owner="ann", *, source="randman", memory=GIB, key=None, **resources):
        spec = parse_spec({"data": {"source": source}, "resources": resources})
        wanted = spec.resources
        needs = Needs(wanted.backend, wanted.devices, memory, wanted.partition, wanted.replicas)
        return jobs.submit(self.store, User(owner), jobs.Submission(spec, needs), key).id

    def worker(self, name="w", backend="cpu", *, devices=1, memory=4 * GIB, host="here", at=None):
        place = (at, partitions.network_of(at, host)) if at else ()
        session = Session(Offer(name, [backend], devices, 2, memory, *place), uuid.uuid4().hex)
        partitions.register(self.store, session, host)
        return session

    def job(self, job_id):
        return jobs.get(self.store, job_id)

    def expire_leases(self):
        running = job_table.update().where(job_table.c.state == "running")
        with self.store.db.write() as connection:
            connection.execute(running.values(lease_until=0))

    @staticmethod
    def epochs(*numbers, loss=1.0):
        rest = {"seconds": 1, "samples_per_s": 1, "train_accuracy": 0.5, "train_loss": loss}
        lists = {"firing_rate": [0.1], "listed_rate": [0.1], "dropped_spikes": [0]}
        return [EpochMetrics(epoch=number, **rest, **lists) for number in numbers]


@pytest.fixture
def lab(store):
    return Lab(store)
