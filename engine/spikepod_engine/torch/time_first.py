"""Notices input whose first axis is time, as snnTorch has it. It would run, and learn nothing."""

import warnings

import torch

ADVICE = "The input is (samples, steps, inputs); if time comes first, give x.transpose(0, 1)"
_FULL_BATCHES = 3  # of one shape, before a smaller one is taken for an epoch's last
_LEAST_SIDE, _LEAST_SPIKES = 8, 2000  # below these, chance can look like a rate code
_MOST_SIDE, _MOST_INPUTS = 64, 4096  # that are looked at


class AxisCheck:
    """Follows the inputs of one module, and warns once. `steps` are those of its weights file."""

    def __init__(self, steps: int | None = None) -> None:
        self._steps, self._warned = steps, False
        self._first_shape: tuple[int, int] | None = None
        self._repeats = 0  # of the first shape; 0 once another has come

    def check(self, x: torch.Tensor) -> None:
        """Only the first input's values are read."""
        if not self._warned and (sign := self._sign(x)):
            self._warned = True
            warnings.warn(f"the input may have time first: {sign}. {ADVICE}", stacklevel=6)

    def _sign(self, x: torch.Tensor) -> str | None:
        first, second = shape = x.shape[0], x.shape[1]
        if first == self._steps != second:
            return f"its shape is {tuple(x.shape)}, and the model was trained on {first} steps"
        if self._first_shape is None:
            self._first_shape, self._repeats = shape, 1
            return None if second == self._steps else _sign_in_values(x)
        repeats, (usual_first, usual_second) = self._repeats, self._first_shape
        self._repeats = repeats + 1 if repeats and shape == self._first_shape else 0
        if repeats >= _FULL_BATCHES and first == usual_first and second < usual_second:
            return f"its second axis shrank from {usual_second} to {second}, as a last batch does"
        return None


def _sign_in_values(x: torch.Tensor) -> str | None:
    if x.layout != torch.strided or min(x.shape[:2]) < _LEAST_SIDE:
        return None
    part = x.detach()[:_MOST_SIDE, :_MOST_SIDE].flatten(2)[..., :_MOST_INPUTS].float()
    if (part == part[:1]).all():
        varies = (part != part[:, :1]).any()
        return "it is the same all along its first axis, as a still input is" if varies else None
    if _is_rate_code(part):
        return "it looks like a rate code whose steps lie along the first axis"
    return None


def _is_rate_code(x: torch.Tensor) -> bool:
    """Whether the first axis holds independent draws, from rates that the second axis decides.

    Those rates must jump about as shuffled samples do, where steps would follow one another.
    """
    if x.sum() < _LEAST_SPIKES or not ((x == 0) | (x == 1)).all():
        return False
    rates = x.mean(0)
    noise = float((rates * (1 - rates)).mean()) * len(x) / (len(x) - 1)  # of one draw
    along_first = float(x.mean(1).var(0).mean()) * x.shape[1]
    along_second = float(rates.var(0).mean()) * len(x)
    jumps = float(rates.diff(dim=0).square().mean()) * len(x) / 2
    return 0.8 * noise < along_first < 1.2 * noise < along_second / 3 and jumps > 0.8 * along_second
