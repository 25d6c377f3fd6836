"""Neurons from equations in the PyTorch module, against autograd and snnTorch."""

import copy

import pytest

from spikepod.errors import InputError
from spikepod.spec.shipped import SHIPPED

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow


def test_alpha_spikes_as_snntorchs_does():
    from spikepod_engine.torch import SpikingLayer

    snntorch = pytest.importorskip("snntorch")
    torch.manual_seed(0)
    x = (torch.rand(4, 40, 20) < 0.2).float()
    parameters = {"alpha": 0.85, "beta": 0.6}
    layer = SpikingLayer(20, 30, neuron="alpha", parameters=parameters).initialise(x).eval()
    theirs, own = snntorch.Alpha(**parameters), layer.layers[0]
    spikes = torch.stack([theirs(step @ own.weight.T + own.bias)[0] for step in x.unbind(1)], 1)
    assert spikes.any()
    assert torch.equal(layer(x), spikes)


def test_a_module_learns_its_parameters_and_survives_a_copy_and_a_file(tmp_path):
    from spikepod_engine.torch import SpikingNetwork

    torch.manual_seed(0)
    x = (torch.rand(4, 40, 20) < 0.2).float()
    neuron = SHIPPED["alpha"].as_written({})
    model = {"neurons": {"mine": neuron}, "layers": [{"neuron": "mine", "learn_dynamics": True}]}
    net = SpikingNetwork(20, 3, model).initialise(x).eval()
    net(x).square().sum().backward()
    assert net.layers[0].alpha.grad.any()
    net.save(tmp_path / "m.safetensors", dt=0.001)
    for other in (copy.deepcopy(net), SpikingNetwork.load(tmp_path / "m.safetensors")):
        assert torch.equal(other(x), net(x))

    neuron["parameters"]["forward"] = {"value": 0, "range": [0, 1]}
    with pytest.raises(InputError, match=r"layers\.0\.forward .* give the parameter another name"):
        SpikingNetwork(20, 3, model)
