import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import event

from spikepod.errors import Conflict, NotFound, SpecError
from spikepod.results import Summary
from spikepod.sweeps import table
from spikepod.sweeps.search import parse_sweep
from spikepod_api.sweep_admission import admit_sweep
from spikepod_store.accounts.users import User
from spikepod_store.db.paging import Window
from spikepod_store.queue import history, jobs, leases, partitions
from spikepod_store.queue.jobs import RequestKey
from spikepod_store.sweeps import halving, sweeps

ANN = User("ann")


def start(store, key=None, **search):
    sweep = parse_sweep({"spec": {"data": {"source": "randman"}}, **search})
    return sweeps.create(store, ANN, admit_sweep(store, ANN, sweep), key)


def succeed(store, lease, accuracy, **more):
    figures = {"val_accuracy": accuracy, "test_accuracy": accuracy - 0.1, "seconds": 2}
    rest = {"firing_rate": [], "warnings": [], "device": {}, "versions": {}, "data_checksum": ""}
    summary = Summary(backend="cpu", epochs=1, best_epoch=1, **figures, **rest, **more)
    leases.succeed(store, lease, summary, leases.Snapshot("none", [], 1))


def test_the_table_counts_only_runs_that_succeeded(store, lab):
    sweep, worker = start(store, grid={"train.lr": [0.1, 0.2]}, seeds=3), lab.worker()
    for accuracy in (0.5, None, 0.6, 0.9, 0.7):  # the settings take turns
        lease = leases.claim(store, worker)
        succeed(store, lease, accuracy) if accuracy else leases.fail(store, lease, "too hot")
    report = sweeps.report(store, sweep)
    steady, shaky = report.settings
    assert (report.state, steady.n, shaky.n) == ("running", 3, 1)
    assert (steady.val_accuracy.mean, steady.val_accuracy.sd) == pytest.approx((0.6, 0.1))
    assert (shaky.test_accuracy.mean, shaky.test_accuracy.sd) == (pytest.approx(0.8), None)
    assert [(run.seed, run.state, run.error) for run in shaky.runs] == [
        (0, "failed", "too hot"),
        (1, "succeeded", None),
        (2, "queued", None),
    ]


def test_a_sweep_is_cancelled_and_removed_as_a_whole(store, lab):
    sweep, other = start(store, seeds=3), lab.submit()
    lease = leases.claim(store, lab.worker())
    sweeps.cancel(store, ANN, sweep)
    with pytest.raises(Conflict, match="cancel it first"):
        sweeps.remove(store, ANN, sweep)
    leases.release(store, lease, "stopped")
    report = sweeps.report(store, sweep)
    assert (report.state, report.runs["cancelled"]) == ("cancelled", 3)
    sweeps.remove(store, ANN, sweep)
    with pytest.raises(NotFound):
        lab.job(lease.job_id)
    assert lab.job(other).state == "queued"


def test_a_large_sweep_holds_up_other_writers_no_longer_than_it_must(store):
    def statements(act, sweep):
        """The most that one transaction runs."""
        counts.clear()
        act(store, ANN, sweep)
        return max(counts.values())

    def count(connection, *_):
        if threading.current_thread() is threading.main_thread():
            counts[connection.get_transaction()] += 1

    small, large, counts = start(store, seeds=2), start(store, seeds=120), Counter()
    event.listen(store.db.engine, "before_execute", count)
    assert statements(sweeps.cancel, large) == statements(sweeps.cancel, small)
    (line,) = history.list_log(store, 122, Window()).items
    assert line.text == f"cancelled: with sweep {large}, by ann"
    assert statements(sweeps.remove, large) < 15
    assert len(jobs.list_jobs(store, Window()).items) == 2


def test_a_repeated_request_makes_one_sweep(store):
    assert start(store, RequestKey("k", "a")) == start(store, RequestKey("k", "a"))
    with pytest.raises(Conflict):
        start(store, RequestKey("k", "b"))


@pytest.mark.parametrize(("backends", "chosen"), [(["cpu", "cuda"], "cuda"), ([], "cpu")])
def test_auto_becomes_one_kind_of_back_end(store, lab, backends, chosen):
    for backend in backends:
        lab.worker(backend, backend)
    runs = sweeps.report(store, start(store, seeds=2)).settings[0].runs
    assert {lab.job(run.job).spec["resources"]["backend"] for run in runs} == {chosen}


def test_auto_strands_no_run(store, lab):
    def chosen(grid):
        return sweeps.report(store, start(store, grid=grid)).backend

    lab.worker("c", "cpu", memory=2**40)
    lab.worker("g", "cuda")
    assert chosen({"model.layers.*.size": [64, 20_000]}) == "cpu"
    with pytest.raises(SpecError, match="not on cpu and cuda"):
        chosen({"resources.partition": ["g", "c"]})
    partitions.set_draining(store, "g", True)
    assert chosen({"resources.partition": ["g"]}) == "cuda"


def test_auto_on_a_named_gpu_is_refused_what_it_would_wait_for_in_vain(store, lab):
    lab.worker("g", "cuda")
    wide = {"model.layers": [[{"size": 20_000, "recurrent": "full"}]]}
    assert sweeps.report(store, start(store, grid=wide)).backend == "cpu"
    with pytest.raises(SpecError, match="on cuda, a layer with `recurrent: full`"):
        start(store, grid=wide | {"resources.partition": ["g"]})


def test_a_departed_cpu_worker_does_not_keep_auto_from_the_ipus(store, lab):
    partitions.sign_off(store, lab.worker("c", "cpu"))
    lab.worker("pod", "ipu")
    assert sweeps.report(store, start(store, seeds=2)).backend == "ipu"


def test_halving_stops_every_seed_of_the_worse_settings(store, lab):
    sweep = start(store, grid={"train.lr": [1, 2, 3, 4]}, seeds=2, halving={"epoch": 2})
    held = [leases.claim(store, lab.worker(f"w{n}")) for n in range(4)]

    def reach(epoch, accuracies):
        for lease, accuracy in zip(held, accuracies, strict=True):
            figures = lab.epochs(epoch)[0].model_copy(update={"val_accuracy": accuracy})
            leases.report(store, lease, epochs=[figures])
        halving.stop_poor_settings(store)
        return [setting.stopped_at for setting in sweeps.report(store, sweep).settings]

    assert reach(1, [0.9, 0.1, 0.1, 0.1]) == [None] * 4
    assert reach(2, [0.1, 0.5, 0.4, 0.2]) == [2, None, None, 2]
    assert reach(4, [0.9, 0.6, 0.7, 0.9]) == [2, 4, None, 2]
    assert [lab.job(lease.job_id).stop_request for lease in held] == ["cancel"] * 2 + [
        None,
        "cancel",
    ]
    second_seeds = [s.runs[1].state for s in sweeps.report(store, sweep).settings]
    assert second_seeds == ["cancelled", "cancelled", "queued", "cancelled"]


@pytest.mark.parametrize(
    ("scores", "stopped", "losers"),
    [
        ({2: {0: 0.1}}, {}, {}),  # nothing to compare with
        ({2: {0: 0.5, 1: 0.5}}, {}, {}),  # level
        ({2: {0: 0.8, 1: 0.9, 2: 0.1}}, {0: 4}, {2: 2}),  # one that stopped later keeps its place
        ({2: {0: 0.9, 1: 0.1}}, {0: 2}, {}),  # the last one going
    ],
)
def test_who_loses(scores, stopped, losers):
    assert halving.losers(scores, 2, stopped) == losers


@given(st.lists(st.lists(st.floats(0, 1), min_size=12, max_size=12), max_size=5))
def test_one_setting_is_left_however_the_means_move(rounds):
    stopped = {}
    for means in rounds:
        scores = {2**rung: dict(enumerate(means[4 * rung : 4 * rung + 4])) for rung in range(3)}
        stopped |= halving.losers(scores, 2, stopped)
    assert len(stopped) < 4


def test_folds_are_crossed_with_settings_and_ranked_by_the_selected_score(store, lab):
    spec = {"data": {"source": "randman"}, "train": {"select": "macro_f1"}}
    sweep = start(store, spec=spec, grid={"train.lr": [0.1, 0.2]}, folds=2, seeds=2)
    worker, seen = lab.worker(), set()
    while lease := leases.claim(store, worker):
        job = jobs.get(store, lease.job_id).spec
        lr, fold = job["train"]["lr"], job["data"]["fold"]
        seen.add((lr, fold, job["seed"]))
        succeed(store, lease, 1 - lr, val_macro_f1=lr, test_macro_f1=lr + 0.5 * (fold == "2/2"))
    report = sweeps.report(store, sweep)
    assert (len(seen), report.ranked_by, report.folds.names) == (8, "macro_f1", ["1/2", "2/2"])
    assert table.best(report).values == {"train.lr": 0.2}
    row = table.flat_rows(report)[1]
    assert (row["test_macro_f1_on_1/2"], row["test_macro_f1_on_2/2"]) == pytest.approx((0.2, 0.7))
    assert (row["test_macro_f1_mean"], row["val_accuracy_mean"]) == pytest.approx((0.45, 0.8))
