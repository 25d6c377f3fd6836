"""What the dashboard reads, and the pictures that workers write for it."""

import pytest

from spikepod.pictures import Raster
from spikepod.records import State
from spikepod.spec import parse_spec
from spikepod_api.dashboard import queries
from spikepod_api.dashboard.queries import Search
from spikepod_store.accounts.users import User
from spikepod_store.queue import jobs, leases, pictures
from spikepod_store.queue.partitions import Needs


def raster(epoch, kept):
    names = dict.fromkeys(("sample", "label", "predicted"), "x")
    return Raster(epoch=epoch, kept=kept, steps=1, columns=1, layers=[], **names)


def test_only_kept_rasters_pile_up_and_a_stale_worker_adds_none(store, lab):
    job, worker = lab.submit(), lab.worker()
    lease = leases.claim(store, worker)
    batches = [[raster(0, True), raster(1, False)], [raster(2, False), raster(3, True)]]
    for batch in [*batches, batches[-1], [raster(4, False)], [raster(5, False)]]:
        leases.report(store, lease, shown=batch)
    assert [each.epoch for each in pictures.rasters(store, job)] == [0, 3, 5]
    lab.expire_leases()
    leases.recover(store)
    leases.claim(store, worker)
    with pytest.raises(leases.LeaseLost):
        leases.report(store, lease, shown=[raster(6, True)])
    assert [each.epoch for each in pictures.rasters(store, job)] == [0]


def test_jobs_are_searched_sorted_and_paged(store, lab):
    for owner, name, tags in [
        ("ann", "Beta 50%", []),
        ("bob", "alpha", ["größe"]),
        ("ann", None, []),
    ]:
        spec = parse_spec({"name": name, "tags": tags, "data": {"source": "shd"}})
        jobs.submit(store, User(owner), jobs.Submission(spec, Needs("cpu", 1, 1, None)))
    for name, accuracy in (("one", 0.2), ("two", 0.9)):
        epoch = lab.epochs(1)[0].model_copy(update={"val_accuracy": accuracy})
        leases.report(store, leases.claim(store, lab.worker(name)), epochs=[epoch])

    def found(skip=0, **search):
        return [job.id for job in queries.find_jobs(store, Search(**search), skip, 10)]

    assert (found(), found(skip=2), found(owner="ann")) == ([3, 2, 1], [1], [3, 1])
    assert found(order="name", descending=False) == found(order="validation") == [2, 1, 3]
    assert found(order="validation", descending=False) == [1, 2, 3]
    assert [found(text=t) for t in ("%", "größe", "beta ANN", "#3", "shd")] == [
        [1],
        [2],
        [1],
        [3],
        [],
    ]
    counts = queries.count_jobs(store, Search(State.QUEUED, owner="ann"))
    assert (counts[State.QUEUED], counts[State.RUNNING]) == (1, 1)
    assert queries.mean_curves(store, [1, 2], 10)["val_accuracy"] == [pytest.approx(0.55)]


def test_a_regression_is_sorted_and_drawn_by_r2_and_not_by_its_placeholder(store, lab):
    for name, figures in (("one", {"val_r2": -3.0}), ("two", {"val_r2": -0.5}), ("three", {})):
        lab.submit()
        epoch = lab.epochs(1)[0].model_copy(
            update={"train_accuracy": 0, "train_r2": -2.0} | figures
        )
        leases.report(store, leases.claim(store, lab.worker(name)), epochs=[epoch])
    found = queries.find_jobs(store, Search(order="validation"), 0, 10)
    assert [job.id for job in found] == [2, 1, 3]
    assert queries.sparklines(store, found) == {1: [(1, -3)], 2: [(1, -0.5)], 3: [(1, -2)]}


def test_search_ignores_case_in_any_script_and_reads_tags_as_text(store):
    named = [
        ("ÄRGER İzmir", ["one", "two"]),
        ("Οδός Maße", ['a"b', "c\\d"]),
        ("x.y", ["Größe", "Ж"]),
    ]
    for name, tags in [*named, (None, [])]:
        spec = parse_spec({"name": name, "tags": tags, "data": {"source": "shd"}})
        jobs.submit(store, User("ann"), jobs.Submission(spec, Needs("cpu", 1, 1, None)))
    wanted = {"ärger": [1], "a\u0308rger": [1], "İZMIR": [1], "ΟΔΌΣ": [2], "MASSE": [2], "ж": [3]}
    wanted |= {"GRÖẞE": [3], '"': [2], "\\": [2], ".": [3]}
    wanted |= {text: [] for text in ("[", "]", ",", "u00", "(", ".*", 'one",')}
    found = {t: [j.id for j in queries.find_jobs(store, Search(text=t), 0, 10)] for t in wanted}
    assert found == wanted


def test_a_jobs_time_leaves_out_pauses_and_waits(store, lab):
    job, worker = lab.submit(), lab.worker()
    assert queries.run_times(store, [lab.job(job)]) == {}
    lease = leases.claim(store, worker)
    leases.renew(store, lease, 4000)
    jobs.pause(store, User("ann"), job)
    leases.release(store, lease, "on request")
    assert queries.run_times(store, [lab.job(job)]) == {job: 4000}
    jobs.resume(store, User("ann"), job)
    assert queries.run_times(store, [lab.job(job)]) == {job: 4000}
    leases.claim(store, worker)
    assert queries.run_times(store, [lab.job(job)]) == {job: 4000}


def test_what_a_page_reads_of_a_long_job_has_a_bound(store, lab):
    job_id, count = lab.submit(), 10_001
    lines = [(n + 1, "warning: silent" if n in (5, 9) else f"line {n}") for n in range(1, count)]
    leases.report(store, leases.claim(store, lab.worker()), lines, lab.epochs(*range(1, count + 1)))
    job = lab.job(job_id)
    epochs = [row["epoch"] for row in queries.curves(store, job, 1000)]
    assert epochs == [1, *range(20, count, 20), count]
    spark = queries.sparklines(store, [job])[job_id]
    assert (spark[0], spark[-1], len(spark)) == ((1, 0.5), (count, 0.5), 21)
    assert [line.text for line in queries.last_lines(store, job_id, 2)] == [
        "line 9999",
        "line 10000",
    ]
    assert queries.warnings(store, job) == ["silent"]
