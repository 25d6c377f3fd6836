"""The process that parses uploads and runs a model on them. Its arguments are a socket and a core.

Its `SPIKEPOD_HOME` is its own, so nothing that it reads reaches the shared cache.
"""

import os
import resource
import shutil
import signal
import socket
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

from spikepod.display import size_text
from spikepod.errors import InputError, SpikepodError, TooLarge
from spikepod.home import home
from spikepod.records import Predictions
from spikepod_api.predicting import messages
from spikepod_api.predicting.messages import ADVICE, Question, Reply
from spikepod_engine.commands.trained import reading_of
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.trained.prediction import predict
from spikepod_engine.trained.running import DataWarning
from spikepod_store import space

_NICENESS = 5
_MAX_WARNINGS, _MAX_TEXT = 20, 2000
_load = lru_cache(1)(TrainedModel.load)


def _answer(question: Question) -> None:
    model, reading = _load(question.model), reading_of(question.overrides)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        results = predict(model, question.recordings, progress=_disk_guard(question), **reading)
    rows = [result.row() | {"sample": _renamed(result.sample, question)} for result in results]
    texts = [_renamed(str(w.message), question) for w in caught if w.category is DataWarning]
    answer = Predictions(items=rows, classes=model.classes, warnings=texts[:_MAX_WARNINGS])
    content = answer.model_dump_json().encode()
    if len(content) > messages.MAX_ANSWER:
        raise _past(question, f"an answer of {size_text(messages.MAX_ANSWER)}")
    question.answer.write_bytes(content)


def _renamed(text: str, question: Question) -> str:
    stored = question.recordings
    return text.replace(str(stored), stored.name).replace(stored.name, question.name)[:_MAX_TEXT]


def _past(question: Question, limit: str) -> TooLarge:
    return TooLarge(
        f"{question.name} needs more than {limit}, the limit for a prediction: {ADVICE}"
    )


def _disk_guard(question: Question) -> Callable[..., None]:
    """A check for each step of unpacking and conversion. The system bounds any one file."""
    check_reserve = space.conversion_guard(home(), question.disk_reserve)
    due = time.monotonic() + 0.1

    def check(*_: object) -> None:
        nonlocal due
        check_reserve()
        if (began := time.monotonic()) > due:
            if _size_of(home()) > messages.MAX_DISK:
                raise _past(question, f"{size_text(messages.MAX_DISK)} of disk")
            due = began + max(0.1, 5 * (time.monotonic() - began))

    return check


def _size_of(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += 512 * path.stat().st_blocks
    return total


def _reply(question: Question) -> Reply:
    try:
        _answer(question)
        return Reply()
    except Exception as error:
        return _refusal(error, question)
    finally:
        shutil.rmtree(home() / "cache", ignore_errors=True)


def _refusal(error: Exception, question: Question) -> Reply:
    if _for_want_of_memory(error):
        refusal = _past(question, f"{size_text(messages.MAX_MEMORY)} of memory")
        return Reply(fault="limit", message=str(refusal), spent=True)
    if isinstance(error, TooLarge):
        return Reply(fault="limit", message=str(error))
    text = _renamed(str(error), question)
    if isinstance(error, SpikepodError):
        return Reply(fault="input" if isinstance(error, InputError) else "service", message=text)
    text = f"{question.name}: cannot be read: {type(error).__name__}: {text}"
    return Reply(fault="input", message=text, spent=True)


def _for_want_of_memory(error: BaseException | None) -> bool:
    """The readers would blame the file, or the machine."""
    while error and not isinstance(error, MemoryError):
        error = error.__context__
    return error is not None


def _confine(core: int) -> None:
    for kind, most in (
        (resource.RLIMIT_DATA, messages.MAX_MEMORY),
        (resource.RLIMIT_FSIZE, messages.MAX_DISK),
        (resource.RLIMIT_CORE, 0),
    ):
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(kind, (most, most))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.nice(_NICENESS)
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[-1 - core % len(cores)]})
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def _main(descriptor: int, core: int) -> None:
    _confine(core)
    with socket.socket(fileno=descriptor) as channel:
        for line in channel.makefile("rb"):
            reply = _reply(Question.model_validate_json(line))
            reply.spent |= psutil.Process().memory_info().rss > messages.MAX_IDLE_MEMORY
            channel.sendall(reply.model_dump_json().encode() + b"\n")


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
