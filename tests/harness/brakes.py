"""Slows a worker's training, so that a test can act before a job ends."""

_SITE = """
import os, sys, time

if "spikepod_worker.training" in sys.orig_argv:
    from spikepod_engine.train import trainer

    update = trainer._Run._update

    def braked(run, *arguments):
        def wait():
            if os.path.exists({file!r}):
                time.sleep({late} if len(run.state.history) >= {epochs} else {early})

        wait()
        first = run.state.batch
        update(run, *arguments)
        for _ in range(first + 1, run.state.batch):  # replicas may take several at once
            wait()

    trainer._Run._update = braked
"""


class Brake:
    """While `file` is there, each batch waits: `early` seconds for some epochs, and then `late`."""

    def __init__(self, folder, *, epochs, early, late):
        self.file, self.environment = folder / "brake", {"PYTHONPATH": str(folder)}
        site = _SITE.format(file=str(self.file), epochs=epochs, early=early, late=late)
        (folder / "sitecustomize.py").write_text(site)
