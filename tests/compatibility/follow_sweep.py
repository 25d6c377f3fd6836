"""Lists, shows and waits for a newer client's sweep and its first job, with a release's client.

python follow_sweep.py SDK SWEEP
"""

import sys
from pathlib import Path

import spikepod
from spikepod.cli.main import main


def command(*words):
    sys.argv = ["spikepod", *map(str, words)]
    try:
        main()
    except SystemExit as stop:
        if stop.code:
            raise


if __name__ == "__main__":
    sdk, number = sys.argv[1:]
    assert Path(spikepod.__file__).is_relative_to(sdk)
    client = spikepod.Client()
    sweep = client.sweep(number).wait()
    job = sweep.jobs()[0].wait(progress=True)
    assert len(job.metrics()) == job.summary.epochs
    assert job.summary.val_accuracy is sweep.table()[0]["val_accuracy_mean"] is None
    for words in (["jobs"], ["show", job.id], ["watch", job.id], ["sweep", "list"]):
        command(*words)
    command("sweep", "show", number, "--wait")
