"""Dense BPTT under `jax.jit`: channels last, one convolution over all steps, then `lax.scan`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Arrays = dict[str, Any]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def neurons(beta: float, threshold: float, slope: float, currents: jax.Array) -> jax.Array:
    """`lif` with a zero reset. Only the membranes are kept for the backward pass."""
    return _forward(beta, threshold, slope, currents)[0]


def _forward(beta: float, threshold: float, _: float, currents: jax.Array) -> tuple[Any, Any]:
    def step(v: jax.Array, current: jax.Array) -> tuple[Any, Any]:
        return (jnp.where(v > threshold, 0, beta * v) + current,) * 2

    v = jax.lax.scan(step, jnp.zeros_like(currents[0]), currents)[1]
    return (v > threshold).astype(v.dtype), v


def _backward(beta: float, threshold: float, slope: float, v: Any, ds: Any) -> tuple[jax.Array]:
    def step(dnext: jax.Array, now: tuple[Any, Any]) -> tuple[Any, Any]:
        through_spike = now[1] / (slope * jnp.abs(now[0] - threshold) + 1) ** 2
        return (through_spike + jnp.where(now[0] > threshold, 0, beta * dnext),) * 2

    return (jax.lax.scan(step, jnp.zeros_like(v[0]), (v, ds), reverse=True)[1],)


neurons.defvjp(_forward, _backward)


class Trainer:
    """Adam, with spikepod's clipping and pull on the firing rates, and a leaky, mean readout."""

    def __init__(self, peer: str, spec: dict[str, Any], weights: Arrays) -> None:
        self.model, self.train, self.updates = spec["model"], spec["train"], 0
        trained = {k: jnp.asarray(w) for k, w in weights.items() if k.endswith(("weight", "bias"))}
        self.state = (trained, *(jax.tree.map(jnp.zeros_like, trained) for _ in "mv"))
        self.run, self.update = jax.jit(self._run), jax.jit(self._update, donate_argnums=0)

    def _run(self, w: Arrays, x: jax.Array) -> tuple[Any, Any]:
        """The logits, and the rate penalty."""
        (steps, samples), target, penalty = x.shape[:2], self.train["target_rate"], 0.0
        for i, layer in enumerate(self.model["layers"]):
            currents = jax.lax.conv_general_dilated(
                x.reshape(-1, *x.shape[2:]),
                w[f"layers.{i}.weight"].transpose(2, 3, 1, 0),
                (1, 1),
                [(side, side) for side in layer["conv"]["padding"]],
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
            )
            currents = currents.reshape(steps, samples, *currents.shape[1:]) + w[f"layers.{i}.bias"]
            s = neurons(
                layer["beta"], layer["threshold"], self.model["surrogate"]["slope"], currents
            )
            penalty += jnp.square(s.mean((0, 2, 3, 4)) - target).mean() / (2 * target)
            height, width = s.shape[2] // 2, s.shape[3] // 2
            windows = s[:, :, : 2 * height, : 2 * width]
            x = windows.reshape(steps, samples, height, 2, width, 2, -1).sum((3, 5))
        flat = x.transpose(0, 1, 4, 2, 3).reshape(steps, samples, -1)
        shares = (self.model["readout"]["beta"] ** np.arange(steps)).cumsum()[::-1] / steps
        logits = jnp.tensordot(shares, flat @ w["readout.weight"].T + w["readout.bias"], 1)
        return logits, self.train["rate_penalty"] * penalty

    def _loss(self, w: Arrays, x: jax.Array, labels: jax.Array) -> tuple[Any, Any]:
        logits, penalty = self._run(w, x)
        return penalty - jax.nn.log_softmax(logits)[jnp.arange(len(labels)), labels].mean(), logits

    def _update(self, state: Any, x: Any, labels: Any, lr: float, count: int) -> Any:
        w, m, v = state
        g, _ = jax.grad(self._loss, has_aux=True)(w, x, labels)
        norm = jnp.sqrt(sum(jnp.square(each).sum() for each in g.values()))
        g = {k: g[k] * jnp.minimum(1, self.train["clip"] / (norm + 1e-6)) for k in g}
        m = {k: 0.9 * m[k] + 0.1 * g[k] for k in g}
        v = {k: 0.999 * v[k] + 0.001 * g[k] ** 2 for k in g}
        spread = {k: jnp.sqrt(v[k] / (1 - 0.999**count)) + 1e-8 for k in g}
        return {k: w[k] - lr / (1 - 0.9**count) * m[k] / spread[k] for k in g}, m, v

    def step(self, x: np.ndarray, labels: np.ndarray, lr: float) -> None:
        self.updates += 1
        self.state = jax.block_until_ready(self.update(self.state, x, labels, lr, self.updates))

    def gradients(self, x: np.ndarray, labels: np.ndarray) -> Arrays:
        g, logits = jax.jit(jax.grad(self._loss, has_aux=True))(self.state[0], x, labels)
        return {k: np.ascontiguousarray(value) for k, value in (g | {"logits": logits}).items()}

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.run(self.state[0], x)[0].argmax(1))
