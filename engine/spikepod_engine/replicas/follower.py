"""Every replica but the first: carries out the leader's orders until the leader hangs up.

`spikepod train` starts it as `python -m spikepod_engine.replicas.follower RENDEZVOUS RANK`.
"""

import signal
import sys
from contextlib import closing, suppress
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
        [(begin, _)] = orders.unpack(group.receive(0))
        assert isinstance(begin, orders.Begin)
        try:
            backend = backend_class(begin.backend)(begin.setup())
        except (SpikepodError, MemoryError) as error:
            group.send({0: orders.pack(_complaint(error))})
            group.receive(0)  # the leader hangs up once it has read that
            return
        with backend:
            group.send({0: orders.pack(orders.reply_with(None))})
            serve(backend, group)


def serve(backend: Backend, group: Group) -> None:
    """Ends by raising `ReplicaLost`."""
    while True:
        replies = [_answer(backend, group, *each) for each in orders.unpack(group.receive(0))]
        group.send({0: orders.pack(*replies)})


def _answer(
    backend: Backend, group: Group, order: orders.Message, arrays: orders.Arrays
) -> orders.Parcel:
    outputs = complaint = None
    try:
        outputs = _carry_out(backend, order, arrays)
    except (SpikepodError, MemoryError) as error:
        complaint = _complaint(error)
    if isinstance(order, orders.Step):
        shares.sum_gradients(backend, group, outputs is not None)
        backend.update(order.lr)
    return complaint or orders.reply_with(outputs)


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


def _complaint(error: SpikepodError | MemoryError) -> orders.Parcel:
    """The job's own errors go to the leader. A device's are for this replica's worker."""
    if isinstance(error, DeviceError):
        raise error
    text = str(error) if isinstance(error, SpikepodError) else "training ran out of memory"
    return orders.Reply(error=text), {}


if __name__ == "__main__":
    # The leader needs this one until it has saved its checkpoint.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    place = Rendezvous.model_validate_json(sys.argv[1])
    try:
        follow(place, int(sys.argv[2]), place.address)
    except SpikepodError as error:
        sys.exit(f"replica {sys.argv[2]}: {error}")
