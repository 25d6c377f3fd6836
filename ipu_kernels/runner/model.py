"""The network as a PopTorch model: an op on each IPU, then the output and the loss.

The engine describes the job (`backends/ipu/hardware.py`), and packs every tensor for the op.
"""

from __future__ import annotations

from typing import Any

import poptorch
import torch

# Of a trace, (samples, steps, units).
_REDUCTIONS = {
    "mean": lambda trace: trace.mean(1),
    "max": lambda trace: trace.max(1).values,
    "last": lambda trace: trace[:, -1],
    "softmax_sum": lambda trace: trace.softmax(2).sum(1),
    "sum": lambda trace: trace.sum(1),
}


class Network(torch.nn.Module):
    """One `mode` of a job. Parameter i holds all that layer i trains; the readout is the last."""

    def __init__(self, job: dict[str, Any], mode: str, attributes: dict[str, str]) -> None:
        super().__init__()
        self.job, self.mode, self.attributes = job, mode, attributes
        self.blocks = torch.nn.ParameterList(
            torch.nn.Parameter(torch.zeros(shape)) for shape in job["parameter_shapes"]
        )

    def forward(
        self,
        lists: torch.Tensor,
        near: torch.Tensor,
        draws: torch.Tensor,
        targets: torch.Tensor,
        shares: torch.Tensor,
        dynamics: tuple[torch.Tensor, ...],
    ) -> tuple[torch.Tensor, ...]:
        """The graph's output, the tensors that `job["returned"]` names, and in training the loss.

        Stages are joined by one float tensor, and nothing else of theirs reaches the loss. Were an
        integer output to reach it, PopART would silently give the op no gradient.
        """
        if not poptorch.isRunningOnIpu():
            raise RuntimeError("off the IPU, a custom op returns only zeros")
        tensors: dict[str, torch.Tensor] = {}
        stages = self.job["stages"][self.mode]
        for ipu, stage in enumerate(stages):
            inputs = [lists, near, draws]
            for layer in stage["layers"]:
                inputs += [self.blocks[layer], dynamics[layer]]
            with poptorch.Block(f"stage{ipu}", ipu_id=ipu):
                tensors.update(zip(stage["outputs"], self._run(stage, inputs)))
            lists = tensors[stage["result"]]
        with poptorch.Block(f"stage{len(stages) - 1}", ipu_id=len(stages) - 1):
            values = self._values(lists)
            results = [values, *(tensors[name] for name in self.job["returned"][self.mode])]
            if self.mode == "train":
                loss = self._losses(values, targets) * shares
                results.append(poptorch.identity_loss(loss, "sum"))
        return tuple(results)

    def _run(self, stage: dict[str, Any], inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        examples = [  # with no device, they would be made on the host
            torch.zeros(
                shape,
                dtype=torch.int32 if name.endswith("tallies") else torch.float32,
                device=inputs[0].device,
            )
            for name, shape in stage["outputs"].items()
        ]
        attributes = {"stage": stage["description"], **self.attributes}
        return poptorch.custom_op(inputs, "Stage", "ai.spikepod", 1, examples, attributes)

    def _values(self, record: torch.Tensor) -> torch.Tensor:
        """The graph's output, from the readout's trace."""
        steps, batch, output = self.job["steps"], self.job["batch"], self.job["output"]
        trace = record.reshape(record.shape[0], steps, batch, -1).permute(2, 1, 0, 3)
        trace = trace.reshape(batch, steps, -1)[:, :, : output["size"] * output["group"]]
        if output["reduce"] != "none":
            trace = _REDUCTIONS[output["reduce"]](trace[:, output["skip_steps"] :])
        return trace.reshape(*trace.shape[:-1], output["size"], output["group"]).mean(-1)

    def _losses(self, values: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if self.job["loss"] == "cross_entropy":
            return -values.log_softmax(-1) * targets
        return (values - targets).square()
