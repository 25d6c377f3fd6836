"""Starts the training process and reads what it says."""

import os
import select
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spikepod_store.isolation import child_process
from spikepod_worker import messages
from spikepod_worker.binding import Binding

_MAX_PRINTED_LINES = 10_000
_MAX_PRINTED_BYTES = 2**16  # of one line


class TrainingProcess:
    """A child with two pipes: one for messages, and one for whatever its libraries print."""

    def __init__(self, child: "subprocess.Popen[bytes]", messages: int, printed: int) -> None:
        self.child = child
        self._printed, self._printed_lines = printed, 0
        self._unfinished = {messages: b"", printed: b""}

    def read(self, seconds: float) -> list[messages.Message] | None:
        """What has arrived, waiting that long for the first of it. None once the child is done."""
        # A process that the child started may keep a pipe open, so its exit is what counts.
        exited = self.child.poll() is not None
        timeout = 0 if exited else seconds if self._unfinished else 0.005
        ready, _, _ = select.select(list(self._unfinished), [], [], timeout)
        if exited and not ready:
            return None
        return [message for pipe in ready for message in self._read(pipe)]

    def _read(self, pipe: int) -> list[messages.Message]:
        chunk = os.read(pipe, 2**16)
        *lines, rest = (self._unfinished.pop(pipe) + chunk).split(b"\n")
        if pipe != self._printed:
            if chunk:
                self._unfinished[pipe] = rest
            return [messages.parse_message(line) for line in lines]
        if chunk:
            self._unfinished[pipe] = rest[:_MAX_PRINTED_BYTES]
        elif rest:
            lines.append(rest)
        lines = lines[: _MAX_PRINTED_LINES - self._printed_lines]
        self._printed_lines += len(lines)
        return [messages.Line(text=line.decode(errors="replace")) for line in lines]


@contextmanager
def training_process(
    order: messages.Order, binding: Binding, home: Path
) -> Iterator[TrainingProcess]:
    """Train in a child that is killed, if it still runs, when the block ends."""
    order_file = binding.scratch / "order.json"
    order_file.write_text(order.model_dump_json(), encoding="utf-8")
    with ExitStack() as stack:
        ours, theirs = os.pipe()
        stack.callback(os.close, ours)
        try:
            child = stack.enter_context(
                child_process(
                    "spikepod_worker.training",
                    [str(order_file), str(theirs)],
                    {**binding.environment, "SPIKEPOD_HOME": str(home)},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=(theirs, binding.lock),
                    cwd=binding.scratch,
                )
            )
        finally:
            os.close(theirs)
        assert child.stdout is not None
        yield TrainingProcess(child, ours, child.stdout.fileno())
