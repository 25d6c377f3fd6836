"""Messages between replicas, on real Gloo connections."""

import time
from concurrent.futures import Future
from contextlib import closing
from datetime import timedelta
from threading import Thread

import pytest

from spikepod_engine.replicas.group import Group, listen
from spikepod_engine.replicas.rendezvous import LOOPBACK, ReplicaLost

pytestmark = pytest.mark.slow


def test_a_follower_ends_if_the_leader_hangs_up_in_the_middle_of_its_answer():
    pytest.importorskip("torch")
    (listener, at), ended = listen(LOOPBACK, 2), Future()

    def follow():
        with closing(Group.join(at, 1, LOOPBACK)) as group:
            try:
                group.send({0: b"ready"})
                group.receive(0)
                group.send({0: bytes(2**28)})
                group.receive(0)
            except ReplicaLost as error:
                ended.set_result(str(error))

    Thread(target=follow, daemon=True).start()
    with closing(Group.lead(listener, at, lambda: None)) as group:
        assert group.receive(1) == b"ready"
        group.send({1: b"answer"})
        time.sleep(3)
        group.patience = timedelta(seconds=0.005)  # a part of the answer comes in that time
        with pytest.raises(ReplicaLost, match="no answer came in time"):
            group.receive(1)
    assert ended.result(20) == "replica 0 was lost: the connection failed"
