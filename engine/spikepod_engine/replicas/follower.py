"""Every replica but the first: carries out the leader's orders until the leader hangs up.

`spikepod train` starts it as `python -m spikepod_engine.replicas.follower RENDEZVOUS RANK`.
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version

from spikepod.errors import SpikepodError
from spikepod_engine.backends import Backend, DeviceError, Outputs, backend_class
from spikepod_engine.replicas import orders, shares
from spikepod_engine.replicas.group import Group
from spikepod_engine.replicas.rendezvous import Rendezvous, ReplicaLost


def follow(rendezvous: Rendezvous, rank: int, address: str) -> None:
    """Raises `ReplicaLost` only if it cannot join. Later, the leader tells how a job ends."""
    with closing(Group.join(rendezvous, rank, address)) as group, suppress(ReplicaLost):
        group.send({0: version("spikepod").encode()})
        begin, _ = orders.unpack(group.receive(0))
        assert isinstance(begin, orders.Begin)
        with _reporting_errors(group):
            backend = backend_class(begin.backend)(begin.setup())
        with backend:
            group.send({0: orders.pack_outputs(None)})
            serve(backend, group)


def serve(backend: Backend, group: Group) -> None:
    """Ends by raising `ReplicaLost`."""
    while True:
        order, arrays = orders.unpack(group.receive(0))
        with _reporting_errors(group):
            outputs = _carry_out(backend, order, arrays)
        group.send({0: orders.pack_outputs(outputs)})
        if isinstance(order, orders.Step):
            shares.update_together(backend, group, order.lr, has_share=outputs is not None)


def _carry_out(backend: Backend, order: orders.Message, arrays: orders.Arrays) -> Outputs | None:
    match order:
        case orders.Load():
            backend.load(arrays["weights"], arrays.get("moments", {}))
        case orders.Expect():
            backend.expect_activity(order.firing_rate, order.listed_rate)
        case orders.Forward() if batch := orders.batch_in(order, arrays):
            return backend.forward(batch, raster=order.raster, state=arrays.get("state"))
        case orders.Step() if batch := orders.batch_in(order, arrays):
            return backend.differentiate(batch, order.training)
    return None


@contextmanager
def _reporting_errors(group: Group) -> Iterator[None]:
    """The job's own errors go to the leader. A device's are for this replica's worker."""
    try:
        yield
    except DeviceError:
        raise
    except (SpikepodError, MemoryError) as error:
        text = str(error) if isinstance(error, SpikepodError) else "training ran out of memory"
        group.send({0: orders.pack(orders.Reply(error=text))})
        raise ReplicaLost("the leader has been told") from error


if __name__ == "__main__":
    # The leader needs this one until it has saved its checkpoint.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    place = Rendezvous.model_validate_json(sys.argv[1])
    try:
        follow(place, int(sys.argv[2]), place.address)
    except SpikepodError as error:
        sys.exit(f"replica {sys.argv[2]}: {error}")
