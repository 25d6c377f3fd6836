"""Starts the training process and reads what it says."""

import os
import select
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spikepod_worker import messages
from spikepod_worker.binding import Binding
from spikepod_worker.forkserver import Fork, ForkServer

_MAX_PRINTED_LINES = 10_000
_MAX_PRINTED_BYTES = 2**16  # of one line


class TrainingProcess:
    """A child with two pipes: one for messages, and one for whatever its libraries print."""

    def __init__(self, child: Fork, messages: int, printed: int) -> None:
        self.child = child
        self._printed, self._printed_lines = printed, 0
        self._unfinished = {messages: b"", printed: b""}

    def read(self, seconds: float) -> list[messages.Message] | None:
        """What has arrived, waiting that long for the first of it. None once the child is done."""
        # A process that the child started may keep a pipe open, so its exit is what counts.
        exited = self.child.poll() is not None
        if not exited:
            select.select([*self._unfinished, self.child.channel.fileno()], [], [], seconds)
        ready, _, _ = select.select(list(self._unfinished), [], [], 0)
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


def fork_server(binding: Binding, home: Path) -> ForkServer:
    """What a partition's training processes are forked from."""
    environment = {**binding.environment, "SPIKEPOD_HOME": str(home)}
    return ForkServer("spikepod_worker.training", _order_file(binding), environment, binding.lock)


def _order_file(binding: Binding) -> Path:
    return binding.scratch / "order.json"


@contextmanager
def training_process(
    order: messages.Order | messages.Place, binding: Binding, server: ForkServer
) -> Iterator[TrainingProcess]:
    """Train in a process that is killed, if it still runs, when the block ends."""
    _order_file(binding).write_text(order.model_dump_json(), encoding="utf-8")
    with ExitStack() as stack:
        with ExitStack() as handing_over:
            (said, says), (printed, prints) = (_pipe(stack, handing_over) for _ in range(2))
            child = stack.enter_context(server.fork(says, prints))
        yield TrainingProcess(child, said, printed)


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
    """Each end is closed with its stack."""
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    return ends
