"""Dense BPTT in JAX, as Spyx runs it: one product over all steps, then `lax.scan`, under `jit`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Arrays = dict[str, Any]
_SYNAPSES = ("weight", "bias", "recurrent")
_DT = 0.05  # of the shipped `izhikevich`
_SURROGATES = {
    "fast_sigmoid": lambda kd: 1 / (kd + 1) ** 2,
    "exponential": lambda kd: jnp.exp(-kd),
}


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def spike(kind: str, slope: float, d: jax.Array) -> jax.Array:
    return (d > 0).astype(d.dtype)


@spike.defjvp
def _surrogate(kind: str, slope: float, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (d,), (tangent,) = primals, tangents
    return spike(kind, slope, d), tangent * _SURROGATES[kind](slope * jnp.abs(d))


def hidden(layer: dict[str, Any], p: Arrays, surrogate: dict[str, Any], x: jax.Array) -> jax.Array:
    """`lif` with a zero reset, `adlif` or `izhikevich`. Arrays are (steps, samples, neurons)."""

    def izhikevich(state: Any, current: jax.Array) -> tuple[Any, jax.Array]:
        v, u, s = state
        s = jax.lax.stop_gradient(s)
        v = jnp.maximum(v, -4) * (1 - s) + p["c"] * s
        u = u + _DT * p["a"] * (p["b"] * v - u) + p["d"] * s
        v = v + _DT * (0.6 * v * (v - 1) - u) + current
        s = spike(surrogate["kind"], surrogate["slope"], v - layer["threshold"])
        return (v, u, s), s

    def step(state: Any, current: jax.Array) -> tuple[Any, jax.Array]:
        u, w, s = state
        if "recurrent" in p:
            current += s @ p["recurrent"].T
        adaptive = layer["neuron"] == "adlif"
        v = p["beta"] * u + ((1 - p["beta"]) * (current - w) if adaptive else current)
        s = spike(surrogate["kind"], surrogate["slope"], v - layer["threshold"])
        u = v * (1 - jax.lax.stop_gradient(s))
        if adaptive:
            w = p["rho"] * w + (1 - p["rho"]) * (p["a"] * u + p["b"] * s)
        return (u, w, s), s

    currents = x @ p["weight"].T + p["bias"]
    # Learned dynamics leave so much to store that computing each step again is faster.
    body = jax.checkpoint(step, prevent_cse=False) if layer["learn_dynamics"] else step
    body = izhikevich if layer["neuron"] == "izhikevich" else body
    return jax.lax.scan(body, (jnp.zeros_like(currents[0]),) * 3, currents)[1]


class Trainer:
    """Adam on a network with a leaky readout: its mean, or its value at each step."""

    def __init__(self, peer: str, spec: dict[str, Any], weights: Arrays) -> None:
        self.model, self.updates = spec["model"], 0
        learns = any(layer["learn_dynamics"] for layer in self.model["layers"])
        trained = {k: jnp.asarray(w) for k, w in weights.items() if learns or k.endswith(_SYNAPSES)}
        self.fixed = {k: w for k, w in weights.items() if k not in trained}
        self.state = (trained, *(jax.tree.map(jnp.zeros_like, trained) for _ in "mv"))
        self.update = jax.jit(self._update, donate_argnums=0)

    def _loss(self, trained: Arrays, x: jax.Array, labels: jax.Array) -> tuple[Any, Any]:
        weights, x = trained | self.fixed, x.swapaxes(0, 1)
        for index, layer in enumerate(self.model["layers"]):
            own = {k.split(".")[2]: w for k, w in weights.items() if f".{index}." in k}
            x = hidden(layer, own, self.model["surrogate"], x)
        currents = x @ weights["readout.weight"].T + weights["readout.bias"]
        readout = self.model["readout"]
        beta = readout["beta"]
        currents *= 1 - beta if readout["normalize"] else 1
        _, u = jax.lax.scan(lambda u, i: (beta * u + i,) * 2, jnp.zeros_like(currents[0]), currents)
        logits = u.swapaxes(0, 1) if readout["reduce"] == "none" else u.mean(0)
        right = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1)
        return -right.mean(), logits

    def _update(self, state: Any, x: Any, labels: Any, lr: float, count: int) -> Any:
        trained, m, v = state
        g, _ = jax.grad(self._loss, has_aux=True)(trained, x, labels)
        m = {k: 0.9 * m[k] + 0.1 * g[k] for k in g}
        v = {k: 0.999 * v[k] + 0.001 * g[k] ** 2 for k in g}
        spread = {k: jnp.sqrt(v[k] / (1 - 0.999**count)) + 1e-8 for k in g}
        return {k: trained[k] - lr / (1 - 0.9**count) * m[k] / spread[k] for k in g}, m, v

    def step(self, x: np.ndarray, labels: np.ndarray, lr: float) -> None:
        self.updates += 1
        self.state = jax.block_until_ready(self.update(self.state, x, labels, lr, self.updates))

    def gradients(self, x: np.ndarray, labels: np.ndarray) -> Arrays:
        g, logits = jax.jit(jax.grad(self._loss, has_aux=True))(self.state[0], x, labels)
        return {k: np.ascontiguousarray(value) for k, value in (g | {"logits": logits}).items()}
