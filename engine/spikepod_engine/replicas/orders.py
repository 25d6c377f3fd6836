"""What the leader asks of the others, and their replies: JSON with arrays, never pickles."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from safetensors.numpy import load, save

from spikepod.spec import Resources, Train
from spikepod_engine.backends import Outputs, Setup, State, Training
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.network import Network
from spikepod_engine.model.neurons import Array


class _Message(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")


class Begin(_Message):
    """Make a back end like the leader's."""

    kind: Literal["begin"] = "begin"
    backend: str
    network: Network
    train: Train
    resources: Resources
    known: dict[str, Any]  # the other fields of its `Setup`

    @classmethod
    def of(cls, backend: str, network: Network, setup: Setup) -> Self:
        """For a setup that was made from that network."""
        known = {name: getattr(setup, name) for name in setup.__dataclass_fields__}
        del known["graph"], known["steps"]
        recipe = {name: known.pop(name) for name in ("train", "resources")}
        return cls(backend=backend, network=network, known=known, **recipe)

    def setup(self) -> Setup:
        """The leader's again."""
        setup = Setup.of(self.network, self.train, self.resources, **self.known)
        return replace(setup, class_weights=tuple(setup.class_weights))


class Load(_Message):
    """`Backend.load`. It comes with the weights and the moments."""

    kind: Literal["load"] = "load"


class Expect(_Message):
    """`Backend.expect_activity`."""

    kind: Literal["expect"] = "expect"
    firing_rate: list[float]
    listed_rate: list[float]


class Forward(_Message):
    """`Backend.forward`. It comes with a share of the batch, and of any state."""

    kind: Literal["forward"] = "forward"
    raster: bool
    elapsed: int


class Step(_Message):
    """Differentiate a share of the batch, sum the gradients, and update."""

    kind: Literal["step"] = "step"
    training: Training
    lr: float
    elapsed: int


class Reply(_Message):
    """After a pass, it has the counts of `Outputs` and comes with their arrays."""

    kind: Literal["reply"] = "reply"
    error: str | None = None
    fired: list[int] = []
    dropped: list[int] = []
    listed: list[int] = []
    loss: float | None = None


Message = Begin | Load | Expect | Forward | Step | Reply
_MESSAGES = TypeAdapter[list[Message]](list[Annotated[Message, Field(discriminator="kind")]])
Arrays = dict[str, Tensors]  # by group, and then by name
Parcel = tuple[Message, Arrays]


def pack(*parcels: Parcel) -> bytes:
    """Messages with their groups of arrays, as one safetensors file."""
    flat = {
        f"{number}/{group}/{name}": np.ascontiguousarray(array)
        for number, (_, arrays) in enumerate(parcels)
        for group, named in arrays.items()
        for name, array in named.items()
    }
    messages = f"[{','.join(message.model_dump_json() for message, _ in parcels)}]"
    return save(flat | {"messages": np.frombuffer(messages.encode(), np.uint8)})


def unpack(packed: bytes) -> list[Parcel]:
    """A group that had no arrays is missing."""
    flat = load(packed)
    parcels = [(each, Arrays()) for each in _MESSAGES.validate_json(flat.pop("messages").tobytes())]
    for key, array in flat.items():
        number, group, name = key.split("/", 2)
        parcels[int(number)][1].setdefault(group, {})[name] = array
    return parcels


def with_share(order: Forward | Step, batch: Batch | None, state: State | None = None) -> Parcel:
    """A replica gets no batch if there are fewer samples than replicas."""
    if batch is None:
        return order, {}
    arrays = {"counts": _narrow(np.diff(batch.offsets)), "channels": _narrow(batch.channels)}
    arrays |= {"values": batch.values, "targets": batch.targets, "lengths": batch.lengths}
    present = {name: array for name, array in arrays.items() if array is not None}
    return order, {"batch": present, "state": state or {}}


def _narrow(whole_numbers: Array) -> Any:
    """Every share goes through the leader's one link."""
    return whole_numbers.astype(np.min_scalar_type(whole_numbers.max(initial=0)))


def batch_in(order: Forward | Step, arrays: Arrays) -> Batch | None:
    """What `with_share` was given."""
    found: dict[str, Any] = arrays.get("batch", {})
    if not found:
        return None
    offsets = np.concatenate([[0], np.cumsum(found["counts"], dtype=np.int64)])
    rows = offsets, found["channels"].astype(np.int32), found.get("values")
    return Batch(*rows, found["targets"], found.get("lengths"), order.elapsed)


def reply_with(outputs: Outputs | None) -> Parcel:
    """The reply to any order that went well."""
    if outputs is None:
        return Reply(), {}
    counts = {name: getattr(outputs, name) for name in ("fired", "dropped", "listed", "loss")}
    raster: dict[str, Any] = {str(k): spikes for k, spikes in enumerate(outputs.raster or [])}
    values: dict[str, Any] = {"values": outputs.values}
    return Reply(**counts), {"outputs": values, "raster": raster, "state": outputs.state or {}}


def outputs_in(reply: Reply, arrays: Arrays) -> Outputs | None:
    """What `reply_with` was given."""
    if "outputs" not in arrays:
        return None
    layers: dict[str, Any] = arrays.get("raster", {})
    raster = [layers[str(k)] for k in range(len(layers))] or None
    counts = reply.fired, reply.dropped, reply.listed
    return Outputs(arrays["outputs"]["values"], *counts, raster, arrays.get("state"), reply.loss)
