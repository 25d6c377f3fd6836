"""Replica 0: a back end that deals each batch out among the replicas, its own device included."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import timedelta
from importlib.metadata import version
from typing import Any, NoReturn

from spikepod.errors import SpikepodError
from spikepod_engine.backends import Backend, Outputs, Setup, State, Training, resolve
from spikepod_engine.backends.base import DeviceFacts, Share
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.network import Network
from spikepod_engine.replicas import orders, shares
from spikepod_engine.replicas.group import Group, listen
from spikepod_engine.replicas.launcher import Launcher

# A replica is given up after this long, plus so many times what the leader's own part took.
_PATIENCE_SECONDS, _SLOWEST = 300, 20
_BUNDLE_SECONDS, _MOST_STEPS = 0.25, 8


@contextmanager
def replicated(setup: Setup, network: Network, launcher: Launcher) -> Iterator[Backend]:
    """The back end for a job with replicas. They end with the block."""
    setup = launcher.fit(setup)
    kind, own_setup = resolve(setup), setup.of_replica()
    listener, rendezvous = listen(launcher.address, setup.resources.replicas)
    with listener, ExitStack() as stack:
        watch = stack.enter_context(launcher.launch(rendezvous, kind))
        own = stack.enter_context(kind(own_setup))
        group = stack.enter_context(closing(Group.lead(listener, rendezvous, watch)))
        leader = Leader(setup, own, group)
        leader.begin(orders.Begin.of(kind.name, network, replace(own_setup, tuning=own.tuning())))
        yield leader


class Leader(Backend):
    """It is given whole batches, so their order and augmentation are those of a single run."""

    splits_step = False

    def __init__(self, setup: Setup, own: Backend, group: Group) -> None:
        self.setup, self._own, self._group = setup, own, group
        self.name = own.name  # type: ignore[misc]
        self._others = range(1, group.size)
        self._errand: Callable[[], None] | None = None
        self._step_seconds, self._ended_at = math.inf, time.monotonic()
        group.patience = timedelta(seconds=_PATIENCE_SECONDS)

    def begin(self, order: orders.Begin) -> None:
        """Have the others make their back ends."""
        for rank in self._others:
            if (theirs := self._group.receive(rank).decode()) != (ours := version("spikepod")):
                raise SpikepodError(f"replica {rank} has spikepod {theirs}, and replica 0 {ours}")
        self._tell_all((order, {}), lambda: None)

    def load(self, weights: Tensors, moments: Tensors) -> None:
        order = orders.Load(), {"weights": weights, "moments": moments}
        self._tell_all(order, lambda: self._own.load(weights, moments))

    def expect_activity(self, firing_rate: list[float], listed_rate: list[float]) -> None:
        order = orders.Expect(firing_rate=firing_rate, listed_rate=listed_rate)
        self._tell_all((order, {}), lambda: self._own.expect_activity(firing_rate, listed_rate))

    def forward(
        self,
        batch: Batch,
        training: Training | None = None,
        *,
        raster: bool = False,
        state: State | None = None,
    ) -> Outputs:
        if training:
            self._refuse()
        parts = [
            (shares.share_of(batch, cut), state and {name: x[cut] for name, x in state.items()})
            for cut in shares.cuts(len(batch), self._group.size)
        ]
        order, (mine, start) = orders.Forward(raster=raster, elapsed=batch.elapsed), parts[0]
        self._send(lambda rank: [orders.with_share(order, *parts[rank])])
        own = self._timed(
            lambda: self._own.forward(mine, raster=raster, state=start) if mine else None
        )
        return shares.joined([own, *(self._replies(rank)[0] for rank in self._others)])

    def during_next_step(self, errand: Callable[[], None]) -> None:
        """It is run while the gradients are under way."""
        self._errand = errand

    def steps_at_once(self) -> int:
        """Short steps are ordered together, but a request to stop does not wait long for them."""
        if not self.setup.train.clip:  # an overflow must be reported before a step trips over it
            return 1
        return max(1, min(_MOST_STEPS, int(_BUNDLE_SECONDS / self._step_seconds)))

    def step(self, batch: Batch, training: Training, lr: float) -> Outputs:
        return self.steps([(batch, training, lr)])[0]

    def steps(self, work: Sequence[tuple[Batch, Training, float]]) -> list[Outputs]:
        dealt = [self._deal(*arguments) for arguments in work]
        self._send(lambda rank: [orders.with_share(*parts[rank]) for parts in dealt])
        errand, self._errand = self._errand, None
        taken = [self._take(*parts[0], errand if parts is dealt[-1] else None) for parts in dealt]
        results = [
            replace(shares.joined([own, *theirs]), gradient_norm=norm)
            for (own, norm), *theirs in zip(taken, *map(self._replies, self._others), strict=True)
        ]
        now = time.monotonic()
        self._step_seconds, self._ended_at = (now - self._ended_at) / len(work), now
        return results

    def _deal(
        self, batch: Batch, training: Training, lr: float
    ) -> list[tuple[orders.Step, Batch | None]]:
        """Each replica's order, and its share."""
        targets, dealt = self.setup.objective.goal(batch).count, []
        for cut in shares.cuts(len(batch), self._group.size):
            mode = replace(training, share=Share(cut.start, len(batch), targets))
            order = orders.Step(training=mode, lr=lr, elapsed=batch.elapsed)
            dealt.append((order, shares.share_of(batch, cut)))
        return dealt

    def _take(
        self, order: orders.Step, mine: Batch | None, errand: Callable[[], None] | None
    ) -> tuple[Outputs | None, float]:
        """This replica's part in a step. Gives its outputs, and the norm of the whole gradient."""
        own = self._timed(lambda: self._own.differentiate(mine, order.training) if mine else None)
        shares.sum_gradients(self._own, self._group, own is not None, errand)
        return own, self._own.update(order.lr)

    def _tell_all(self, order: orders.Parcel, own_part: Callable[[], None]) -> None:
        self._flush(dict.fromkeys(self._others, orders.pack(order)))
        self._timed(own_part)
        for rank in self._others:
            self._replies(rank)

    def _send(self, orders_for: Callable[[int], list[orders.Parcel]]) -> None:
        self._flush({rank: orders.pack(*orders_for(rank)) for rank in self._others})

    def _flush(self, packed: Mapping[int, bytes]) -> None:
        self._group.send(packed)
        self._group.flush()

    def _timed(self, own_part: Callable[[], Outputs | None]) -> Outputs | None:
        """Do here what the others are doing, and wait for them accordingly from now on."""
        began, outputs = time.monotonic(), own_part()
        patience = _PATIENCE_SECONDS + _SLOWEST * (time.monotonic() - began)
        self._group.patience = max(self._group.patience, timedelta(seconds=patience))
        return outputs

    def _replies(self, rank: int) -> list[Outputs | None]:
        """To each of the orders that it was last sent."""
        results = []
        for reply, arrays in orders.unpack(self._group.receive(rank)):
            assert isinstance(reply, orders.Reply)
            if reply.error:
                raise SpikepodError(f"{reply.error} (on replica {rank})")
            results.append(orders.outputs_in(reply, arrays))
        return results

    def weights(self) -> Tensors:
        return self._own.weights()

    def moments(self) -> Tensors:
        return self._own.moments()

    def tuning(self) -> dict[str, int]:
        return self._own.tuning()

    def facts(self) -> DeviceFacts:
        return self._own.facts() | {"replicas": self._group.size}

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("replicas train only through `step`")

    backward = gradient = update = _refuse

    @classmethod
    def host_memory(cls, setup: Setup) -> int:
        return resolve(setup).host_memory(setup.of_replica())
