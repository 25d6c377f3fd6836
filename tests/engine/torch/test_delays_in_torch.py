"""Delays in the PyTorch modules, against a dense form that autograd differentiates."""

import pytest

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from spikepod_engine.torch import SpikingLayer, SpikingNetwork  # noqa: E402

X = (torch.rand(4, 15, 6, generator=torch.Generator().manual_seed(0)) < 0.4).float()


def shifted(x, steps):
    """Later by that many steps, from −1 on."""
    return torch.nn.functional.pad(x, (0, 0, steps + 1, 1))[:, 1 : 1 + x.shape[1]]


@pytest.mark.parametrize("per", ["sender", "synapse"])
def test_the_readouts_gradients_are_those_of_the_dense_form(per):
    torch.manual_seed(0)
    readout = {"beta": 0, "reduce": "none", "delay": {"max": 4, "per": per}}
    layer = {"size": 5, "dropout": 0, "delay": {"max": 3}}
    net = SpikingNetwork(6, 3, {"layers": [layer], "readout": readout}, target_rate=0.3)
    net.initialise(X)
    below = SpikingLayer(6, 5, delay={"max": 3})
    below.layers.load_state_dict(net.layers.state_dict())
    spikes = below(X).detach()
    weight = net.readout.weight.detach().requires_grad_()
    steps = (net.readout.delay.detach() + 0.5).floor().expand_as(weight)
    nudge = torch.zeros_like(net.readout.delay, requires_grad=True)
    expected = sum(
        shifted(spikes, k) @ (weight * (steps == k)).T
        + (shifted(spikes, k + 1) - shifted(spikes, k - 1)) / 2 @ (weight * nudge * (steps == k)).T
        for k in range(5)
    )
    found, direction = net(X), torch.randn(4, 15, 3)
    for output in (found, expected):
        (output * direction).sum().backward()
    assert spikes.sum() > 30
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(net.readout.weight.grad, weight.grad)
    torch.testing.assert_close(net.readout.delay.grad, nudge.grad)


def test_delays_past_a_bound_act_as_the_bound_and_can_come_back(tmp_path):
    torch.manual_seed(0)
    net = SpikingNetwork(6, 3, {"layers": [{"size": 8, "delay": {"max": 3}}]}, target_rate=0.3)
    net.initialise(X).eval()
    with torch.no_grad():
        net.layers[0].delay.copy_(torch.tensor([-2, -0.1, 0, 3, 3.1, 70]))
    net(X).square().sum().backward()
    assert net.layers[0].delay.grad.abs().min() > 0
    net.save(tmp_path / "net.safetensors", dt=0.001)
    loaded = SpikingNetwork.load(tmp_path / "net.safetensors")
    assert loaded.layers[0].delay.tolist() == [0, 0, 0, 3, 3, 3]
    assert torch.equal(loaded(X), net(X))
