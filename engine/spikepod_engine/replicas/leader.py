"""Replica 0: a back end that deals each batch out among the replicas, its own device included."""

import time
from collections.abc import Callable, Iterator, Mapping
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
        group.patience = timedelta(seconds=_PATIENCE_SECONDS)

    def begin(self, order: orders.Begin) -> None:
        """Have the others make their back ends."""
        for rank in self._others:
            if (theirs := self._group.receive(rank).decode()) != (ours := version("spikepod")):
                raise SpikepodError(f"replica {rank} has spikepod {theirs}, and replica 0 {ours}")
        self._tell_all(orders.pack(order), lambda: None)

    def load(self, weights: Tensors, moments: Tensors) -> None:
        order = orders.pack(orders.Load(), weights=weights, moments=moments)
        self._tell_all(order, lambda: self._own.load(weights, moments))

    def expect_activity(self, firing_rate: list[float], listed_rate: list[float]) -> None:
        order = orders.pack(orders.Expect(firing_rate=firing_rate, listed_rate=listed_rate))
        self._tell_all(order, lambda: self._own.expect_activity(firing_rate, listed_rate))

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
        own = self._ask(
            {rank: orders.pack_pass(order, *parts[rank]) for rank in self._others},
            lambda: self._own.forward(mine, raster=raster, state=start) if mine else None,
        )
        return shares.joined([own, *self._replies()])

    def during_next_step(self, errand: Callable[[], None]) -> None:
        """It is run while the gradients are under way."""
        self._errand = errand

    def step(self, batch: Batch, training: Training, lr: float) -> Outputs:
        cuts = shares.cuts(len(batch), self._group.size)
        targets = self.setup.objective.goal(batch).count

        def mode(rank: int) -> Training:
            return replace(training, share=Share(cuts[rank].start, len(batch), targets))

        def order(rank: int) -> bytes:
            step = orders.Step(training=mode(rank), lr=lr, elapsed=batch.elapsed)
            return orders.pack_pass(step, shares.share_of(batch, cuts[rank]))

        def own_part() -> Outputs | None:
            mine = shares.share_of(batch, cuts[0])
            return self._own.differentiate(mine, mode(0)) if mine else None

        own = self._ask({rank: order(rank) for rank in self._others}, own_part)
        errand, self._errand = self._errand, None
        shares.sum_gradients(self._own, self._group, own is not None, errand)
        norm = self._own.update(lr)
        return replace(shares.joined([own, *self._replies()]), gradient_norm=norm)

    def _tell_all(self, order: bytes, own_part: Callable[[], None]) -> None:
        self._ask(dict.fromkeys(self._others, order), own_part)
        self._replies()

    def _ask(
        self, asked: Mapping[int, bytes], own_part: Callable[[], Outputs | None]
    ) -> Outputs | None:
        """Send the others their orders, and do the same here."""
        self._group.send(asked)
        self._group.flush()
        began, outputs = time.monotonic(), own_part()
        patience = _PATIENCE_SECONDS + _SLOWEST * (time.monotonic() - began)
        self._group.patience = max(self._group.patience, timedelta(seconds=patience))
        return outputs

    def _replies(self) -> list[Outputs | None]:
        results = []
        for rank in self._others:
            reply, arrays = orders.unpack(self._group.receive(rank))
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
