"""A program written against 0.1.0, which calls every public method and command of its client.

`test_old_client` runs it in an empty folder, with a release's `sdk` first on the path, as

    python use_client.py SDK DATASET methods|commands

Never change a call to suit the service.
"""

import contextlib
import io
import json
import shutil
import sys
from pathlib import Path

import spikepod
from spikepod import Client, InputError, Job, JobFailed, Sweep
from spikepod.cli import main as command_line

SPEC = {
    "name": "old",
    "data": {"source": "taps.zip", "steps": 12, "dt": 0.001, "validation": 0.25},
    "model": {"layers": [{"size": 4}]},
    "train": {"epochs": 2, "batch_size": 4},
    "resources": {"threads": 1},
}
PARKED = SPEC | {"resources": {"partition": "absent"}}
used = set()


def refusal(kind, call, *arguments):
    try:
        call(*arguments)
    except kind as error:
        return str(error)
    raise AssertionError(f"{call} raised no {kind.__name__}")


def watch(owner):
    """Note each use of a class's public methods and properties, and give all their names."""

    def noting(name, function):
        return lambda *arguments, **options: used.add(name) or function(*arguments, **options)

    for name, member in list(vars(owner).items()):
        if not name.startswith("_"):
            yield (title := f"{owner.__name__}.{name}")
            is_property = isinstance(member, property)
            function = noting(title, member.fget if is_property else member)
            setattr(owner, name, property(function) if is_property else function)


def use_methods():
    with Client() as client:
        dataset = client.add_dataset("old-taps", "taps.zip", time_zero="clock")
        assert dataset.report["samples"] == 12
        assert dataset in client.datasets()
        named = SPEC | {"data": SPEC["data"] | {"source": "dataset:old-taps"}}
        assert client.check(named).plan["memory_bytes"] > 0
        job = client.submit(named, idempotency_key="old").wait(progress=True)
        assert client.submit(named, idempotency_key="old").id == job.id
        assert (job.state, job.summary.epochs) == ("succeeded", 2)
        assert [epoch.epoch for epoch in job.metrics()] == [1, 2]
        assert {*map(repr, job.logs() + job.metrics())} < {*map(repr, job.events())}
        assert {f.name for f in job.download("run").iterdir()} == {f.name for f in job.artifacts()}
        assert "succeeded" in client.job(job.id).refresh()._repr_html_()
        for again in (job.record.spec, client.check(named).spec, "run/spec.yaml"):
            assert client.check(again).plan["memory_bytes"] > 0

        parked = client.submit(PARKED | {"train": {"init": "run"}})
        assert parked.record.waiting
        states = [action().state for action in (parked.pause, parked.resume, parked.cancel)]
        assert states == ["paused", "queued", "cancelled"]
        assert "cancelled" in refusal(JobFailed, parked.wait)
        assert [j.id for j in client.jobs(limit=None)][:2] == [parked.id, job.id]
        assert client.jobs(state="succeeded", owner="admin", limit=1)[0].id == job.id
        parked.remove()
        assert str(parked.id) in refusal(InputError, client.job, parked.id)
        lost = SPEC | {"data": {"source": "dataset:absent"}}
        assert "data.source" in refusal(InputError, client.submit, lost)

        space = {"train.lr": {"low": 1e-3, "high": 1e-2, "log": True}}
        sweep = client.submit_sweep(named, random=space, samples=1, halving=1).wait(progress=True)
        assert [row["n"] for row in sweep.table()] == [1]
        assert [run.state for run in sweep.jobs()] == ["succeeded"]
        assert "train.lr" in client.sweep(sweep.id).refresh()._repr_html_()
        waiting = client.submit_sweep(PARKED, grid={"train.lr": [0.1, 0.2]}, seeds=2)
        assert [each.id for each in client.sweeps()][:2] == [waiting.id, sweep.id]
        assert waiting.cancel().record.runs["cancelled"] == 4
        waiting.remove()
        client.remove_dataset("old-taps")
        assert "old-taps" not in [each.name for each in client.datasets()]

        (worker,) = client.workers()
        assert client.drain_worker(worker.name).status in ("draining", "drained")
        assert client.enable_worker(worker.name).status in ("idle", "busy")
        token = client.create_token("old-user")
        assert token.id in [each.id for each in client.tokens()]
        assert "admin" in refusal(InputError, Client(token=token.token).tokens)
        assert client.revoke_token(token.id).revoked_at
        assert refusal(spikepod.SpikepodError, Client(token=token.token).jobs)


def run(line, status=0):
    """What a command prints."""
    words = line.split()
    used.update((words[0], ".".join([*words, ""][:2])))
    sys.argv = ["spikepod", *words]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            command_line.main()
        except SystemExit as ending:
            code = ending.code or 0
    assert code == status, (line, code)
    return output.getvalue()


def use_commands():
    Path("job.json").write_text(json.dumps(SPEC))
    Path("parked.json").write_text(json.dumps(PARKED))
    assert "old-set" in run("data add old-set taps.zip --set data.time_zero=clock")
    assert "valid" in run("submit job.json --dry-run")
    job = int(run("submit job.json --set data.source=dataset:old-set --wait"))
    assert "validation accuracy" in run(f"watch {job}")
    assert "succeeded" in run(f"show {job}")
    assert "epoch" in run(f"logs {job} --follow")
    assert "model.safetensors" in run(f"download {job} --out run")
    parked = int(run("submit parked.json"))
    for action, state in {"pause": "paused", "resume": "queued", "cancel": "cancelled"}.items():
        assert state in run(f"{action} {parked}")
    run(f"watch {parked}", status=1)

    sweep = int(run("sweep run parked.json --grid train.lr=0.1,0.2 --seeds 2"))
    assert "4 queued" in run(f"sweep show {sweep}")
    assert len(run(f"sweep show {sweep} --csv").splitlines()) == 3
    assert "cancelled" in run(f"sweep cancel {sweep}")
    worker = json.loads(run("workers --json"))[0]["name"]
    assert "no more jobs" in run(f"workers drain {worker}")
    assert worker in run(f"workers enable {worker}")
    assert run("token create old-admin --admin").strip()
    assert "revoked" in run("token revoke old-admin")

    listings = {"jobs": "succeeded", "sweep list": "train.lr", "data list": "old-set"}
    for listing, word in (listings | {"token list": "old-admin", "workers": "cpu"}).items():
        assert word in run(listing)
        assert word in json.dumps(json.loads(run(f"{listing} --json")))
    for removal in (f"rm {parked}", f"sweep rm {sweep}", "data rm old-set"):
        assert "removed" in run(removal)
    run(f"show {parked}", status=2)


def main(sdk, dataset, part):
    shutil.copy(dataset, "taps.zip")
    if part == "methods":
        public = {name for owner in (Client, Job, Sweep) for name in watch(owner)}
        use_methods()
    else:
        public = set(command_line._COMMANDS)
        use_commands()
    assert public <= used, f"not called: {public - used}"
    for name, module in sys.modules.items():
        if name.partition(".")[0] == "spikepod":
            assert Path(module.__file__).is_relative_to(sdk), f"{name} is not the release's"


if __name__ == "__main__":
    main(*sys.argv[1:])
