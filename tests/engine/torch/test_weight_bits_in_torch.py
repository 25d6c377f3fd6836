"""Rounded weights in the PyTorch module."""

import pytest

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from spikepod_engine.torch import SpikingNetwork  # noqa: E402


def test_the_module_computes_with_what_it_saves_and_its_gradient_passes_straight(tmp_path):
    torch.manual_seed(0)
    x, model = (torch.rand(4, 15, 6) < 0.4).float(), {"layers": [{"size": 9, "dropout": 0}]}
    net = SpikingNetwork(6, 3, model, target_rate=0.3, weight_bits=3).initialise(x)
    net.save(file := tmp_path / "m.safetensors", dt=0.001, steps=15)
    plain = SpikingNetwork.load(file, weight_bits=None).train()
    assert not torch.equal(plain.readout.weight, net.readout.weight)
    for each in (net, plain):
        each(x).square().sum().backward()
    assert torch.equal(net(x), plain(x))
    for ours, theirs in zip(net.parameters(), plain.parameters(), strict=True):
        assert ours.grad.any()
        assert torch.equal(ours.grad, theirs.grad)
