"""The training process. It reads an order, writes messages to a pipe, and knows of no database."""

import math
import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TextIO

from spikepod.errors import SpikepodError
from spikepod.pictures import Picture
from spikepod.results import EpochMetrics
from spikepod.sources.text import decode
from spikepod.spec import dump_spec, load_spec
from spikepod_engine.backends import Backend, DeviceError, Plan
from spikepod_engine.replicas.launcher import Launcher, Watch
from spikepod_engine.replicas.rendezvous import LOOPBACK, Rendezvous, ReplicaLost
from spikepod_engine.system.files import cannot_write
from spikepod_engine.train import trainer
from spikepod_engine.train.run_folder import RunFolder
from spikepod_store import space
from spikepod_worker import forkserver, messages

_PROGRESS_SECONDS = 0.25
# Nearly every job needs these. None may open a device or start a thread, which a fork would lack.
_LOADED_ON_USE = ("email.parser", "numpy.ma", "numpy.random", "spikepod_engine.backends.cpu")


class _TooLarge(Exception):
    def __init__(self, memory_bytes: int) -> None:
        self.memory_bytes = memory_bytes


def _send(pipe: TextIO, message: messages.Message) -> None:
    print(message.model_dump_json(), file=pipe, flush=True)


class _Workers(Launcher):
    """The job's other workers start their replicas, once they learn where this one listens."""

    def __init__(self, address: str | None, pipe: TextIO) -> None:
        self.address, self.pipe = address or LOOPBACK, pipe

    def launch(self, at: Rendezvous, backend: type[Backend]) -> AbstractContextManager[Watch]:
        _send(self.pipe, messages.Listening(rendezvous=at))
        return nullcontext(lambda: None)


class _Reporter(trainer.Observer):
    wants_pictures = True

    def __init__(self, order: messages.Order, pipe: TextIO) -> None:
        self.order, self.pipe = order, pipe
        self.listening = self.stopping = self.advanced = False
        self.reported_at, self.activity = -math.inf, ""
        self.check_disk = space.conversion_guard(order.run, order.disk_reserve)

    def send(self, message: messages.Message) -> None:
        _send(self.pipe, message)

    def progress(self, label: str, done: int, total: int) -> None:
        self.advanced |= label == "training"
        if not self.advanced:
            self.check_disk()
        if label != self.activity or time.monotonic() - self.reported_at >= _PROGRESS_SECONDS:
            self.reported_at, self.activity = time.monotonic(), label
            self.send(messages.Progress(activity=label, share=done / total if total else 0))

    def planned(self, plan: Plan) -> None:
        if plan.least_bytes > self.order.memory_bytes:
            raise _TooLarge(plan.least_bytes)

    def message(self, text: str) -> None:
        self.send(messages.Line(text=text))

    def epoch(self, metrics: EpochMetrics) -> None:
        self.send(messages.Epoch(metrics=metrics))

    def picture(self, picture: Picture) -> None:
        self.send(picture)

    def checkpoint(self, path: Path, epoch: int) -> None:
        self.fill_outbox()
        self.send(messages.Checkpoint(epoch=epoch, advanced=self.advanced))

    def should_stop(self) -> bool:
        # Until training begins there is nothing to save, and SIGTERM may simply end the process.
        if not self.listening:
            self.listening = True
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "stopping", True))
        return self.stopping

    def fill_outbox(self) -> None:
        """Copy the run's folder, so that training can go on while the worker stores it."""
        run, outbox = self.order.run, self.order.outbox
        while outbox.exists():
            time.sleep(0.005)
        try:
            outbox.mkdir()
            for file in run.iterdir():
                if file.is_file() and not file.name.startswith("."):
                    _copy(file, outbox / file.name)
            RunFolder(outbox).spec.write_text(self._portable_spec, encoding="utf-8")
        except OSError as error:
            raise cannot_write(outbox, error) from error

    @cached_property
    def _portable_spec(self) -> str:
        """The run's spec, naming its inputs as the job does and not by this machine's paths."""
        sources = {str(path): source for source, path in self.order.inputs.items()}
        spec = load_spec(RunFolder(self.order.run).spec)
        return dump_spec(spec.map_inputs(lambda _, path: sources.get(path, path)))


def _copy(file: Path, target: Path) -> None:
    """Tensor files are large, and replaced but never changed, so a second name is a safe copy."""
    if file.suffix == ".safetensors":
        with suppress(OSError):
            target.hardlink_to(file)
            return
    shutil.copyfile(file, target)


def _train(order: messages.Order, reporter: _Reporter) -> messages.Outcome:
    spec = order.spec.map_inputs(lambda _, source: str(order.inputs.get(source, source)))
    resources = spec.resources.model_copy(update={"backend": order.backend})
    summary = trainer.train(
        spec.model_copy(update={"resources": resources}),
        order.run,
        reporter,
        resume=True,
        checkpoint_seconds=order.checkpoint_seconds,
        launcher=_Workers(order.address, reporter.pipe),
    )
    if summary is None:
        return messages.Stopped()
    reporter.fill_outbox()
    return messages.Finished(summary=summary)


def _follow(place: messages.Place) -> messages.Outcome:
    from spikepod_engine.replicas.follower import follow

    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the leader needs it for a last checkpoint
    follow(place.rendezvous, place.rank, place.address)
    return messages.Stopped()


def _outcome(work: Callable[[], messages.Outcome], pipe: TextIO) -> messages.Outcome:
    try:
        return work()
    except ReplicaLost as error:
        return messages.ReplicaLost(error=str(error))
    except _TooLarge as error:
        return messages.NeedsMemory(memory_bytes=error.memory_bytes)
    except DeviceError as error:
        return messages.DeviceFailed(error=str(error), recoverable=error.recoverable)
    except SpikepodError as error:
        return messages.Failed(error=str(error))
    except MemoryError:
        return messages.Failed(error=messages.OUT_OF_MEMORY)
    except Exception as error:
        _send(pipe, messages.Line(text=traceback.format_exc().rstrip()))
        return messages.Failed(error=f"{type(error).__name__}: {error}")


def _volunteer_for_the_oom_killer() -> None:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    """Arguments: the descriptor of the fork server's socket, and the file of each job's order."""
    for module in _LOADED_ON_USE:
        import_module(module)
    decode(b"data")  # loads chardet and its tables, with which each job reads its spec
    descriptor = forkserver.serve(int(sys.argv[1]))  # from here on, this is one job's process
    _volunteer_for_the_oom_killer()
    order_file = Path(sys.argv[2])
    os.chdir(order_file.parent)
    order = messages.parse_order(order_file.read_bytes())
    with os.fdopen(descriptor, "w", encoding="utf-8") as pipe:
        if isinstance(order, messages.Place):
            _send(pipe, _outcome(partial(_follow, order), pipe))
        else:
            _send(pipe, _outcome(partial(_train, order, _Reporter(order, pipe)), pipe))


if __name__ == "__main__":
    main()
