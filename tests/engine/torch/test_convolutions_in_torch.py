"""The module's convolutions, against PyTorch's own layers under autograd."""

import pickle

import numpy as np
import pytest

from spikepod import InputError
from spikepod_engine import evaluate
from tests.harness.models import model_section, random_counts, saved

pytestmark = pytest.mark.slow
SHAPE, BETA, SLOPE = (2, 11, 9), 0.95, 5
COUNTS = random_counts(samples=3, steps=7, inputs=2 * 11 * 9)


def section(kind):
    first = {"channels": 5, "kernel": [3, 2], "padding": [1, 0]}
    second = {"channels": 6, "kernel": 3, "stride": [2, 1], "padding": 1}
    return model_section({"conv": first, "pool": {"size": 2, "kind": kind}}, {"conv": second})


def in_pytorch(torch, net, x, kind):
    """The logits of that section, from the module's own tensors."""
    f, (first, second) = torch.nn.functional, net.layers

    def integrate(currents, spiking=True):
        v, s, outputs = 0, torch.zeros(()), []
        for current in currents.unflatten(0, x.shape[:2]).unbind(1):
            v = BETA * v * (1 - s.detach()) + current
            if spiking:
                smooth = (v - 1) / (SLOPE * (v - 1).abs() + 1)
                s = (v > 1) + (smooth - smooth.detach())
            outputs.append(s if spiking else v)
        return torch.stack(outputs, 1).flatten(0, 1)

    s = integrate(f.conv2d(x.flatten(0, 1), first.weight, first.bias, padding=(1, 0)))
    s = f.max_pool2d(s, 2) if kind == "max" else f.avg_pool2d(s, 2, divisor_override=1)
    s = integrate(f.conv2d(s, second.weight, second.bias, stride=(2, 1), padding=1))
    u = integrate(f.linear(s.flatten(1), net.readout.weight, net.readout.bias), spiking=False)
    return u.unflatten(0, x.shape[:2]).mean(1)


@pytest.mark.parametrize("kind", ["sum", "max"])
def test_logits_and_gradients_equal_pytorchs(kind):
    torch = pytest.importorskip("torch")
    from spikepod_engine.torch import SpikingNetwork

    torch.manual_seed(0)
    x = torch.tensor(COUNTS).float().unflatten(2, SHAPE).requires_grad_()
    net = SpikingNetwork(SHAPE, 3, section(kind), grad_threshold=None, target_rate=0.15)
    net.initialise(x)
    results = []
    for logits in (net(x), in_pytorch(torch, net, x, kind)):
        loss = torch.nn.functional.cross_entropy(logits, torch.arange(3))
        results.append([logits, *torch.autograd.grad(loss, [x, *net.parameters()])])
    for ours, theirs in zip(*results, strict=True):
        assert theirs.abs().max() > 0
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4 * theirs.abs().max().item())


def test_it_is_saved_pickled_and_run_in_pieces(tmp_path):
    torch = pytest.importorskip("torch")
    from spikepod_engine.torch import SpikingNetwork

    x = torch.tensor(COUNTS).float()
    model = section("sum") | {"layer_delay": 1, "readout": {"reduce": "none"}}
    net = SpikingNetwork(SHAPE, 3, model, target_rate=0.15).initialise(x)
    whole = net(x.unflatten(2, SHAPE))
    net.save(tmp_path / "model.safetensors", dt=0.001)
    for copy in (SpikingNetwork.load(tmp_path), pickle.loads(pickle.dumps(net))):
        start, state = copy(x[:, :3], state=copy.rest_state(3))
        torch.testing.assert_close(torch.cat([start, copy(x[:, 3:], state=state)[0]], 1), whole)
    with pytest.raises(InputError, match=r"\(samples, steps, 2, 11, 9\) or \(samples, steps, 198"):
        net(x.unflatten(2, (11, 9, 2)))


@pytest.mark.parametrize("kind", ["sum", "max"])
def test_operations_equal_neurobenchs(tmp_path, kind):
    torch = pytest.importorskip("torch")
    pytest.importorskip("neurobench")
    import snntorch

    from spikepod_engine.model.weights import TrainedModel
    from tests.engine.trained.test_neurobench import neurobench_results

    class Twin(torch.nn.Module):
        def __init__(self, weights):
            super().__init__()
            nn = torch.nn
            self.layers = nn.ModuleList(
                [nn.Conv2d(2, 5, (3, 2), padding=(1, 0)), nn.Conv2d(5, 6, 3, (2, 1), 1)]
            )
            self.readout = nn.Linear(6 * 3 * 4, 3)
            self.load_state_dict({k: torch.tensor(x) for k, x in weights.items()}, strict=False)
            self.pool = nn.MaxPool2d(2) if kind == "max" else nn.AvgPool2d(2, divisor_override=1)
            self.neurons = nn.ModuleList(snntorch.Leaky(BETA, reset_mechanism="zero") for _ in "12")

        def forward(self, x):
            for neurons in self.neurons:
                neurons.reset_mem()
            logits = 0
            for step in x.unflatten(2, SHAPE).unbind(1):
                s = self.pool(self.neurons[0](self.layers[0](step))[0])
                logits = logits + self.readout(self.neurons[1](self.layers[1](s))[0].flatten(1))
            return logits

    file, recordings = saved(tmp_path, COUNTS, section(kind), shape=SHAPE)
    ours = evaluate(file, recordings).efficiency
    theirs = neurobench_results(Twin(TrainedModel.load(file).weights), COUNTS, np.arange(3))
    operations = {key.lower(): value for key, value in theirs["SynapticOperations"].items()}
    assert dict(ours.synaptic_operations) == pytest.approx(operations)
    assert ours.activation_sparsity == pytest.approx(theirs["ActivationSparsity"])
