"""The module with an output at each step, own lengths, and state in and out."""

import numpy as np
import pytest

from spikepod import InputError
from spikepod_engine.model.weights import Scaling, TrainedModel
from tests.harness.models import DT, model_section, random_counts

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
from spikepod_engine.torch import SpikingNetwork  # noqa: E402

X = torch.tensor(random_counts(4)).float()
LAYERS = {"recurrent": "full", "neuron": "cuba"}, {"neuron": "adlif", "learn_dynamics": True}


def make_net(reduce="none", **options):
    torch.manual_seed(0)
    section = model_section(*LAYERS, readout={"reduce": reduce}, layer_delay=1)
    return SpikingNetwork(9, 3, section, target_rate=0.15, **options).initialise(X)


def gradients(net, output, *others):
    return torch.autograd.grad(output.square().sum(), [*net.parameters(), *others])


def test_the_mean_of_each_steps_output_is_the_mean_readout():
    each, mean = make_net(), make_net("mean")
    torch.testing.assert_close(each(X).mean(1), mean(X))
    torch.testing.assert_close(
        gradients(each, each(X).mean(1)), gradients(mean, mean(X)), rtol=1e-3, atol=1e-4
    )


def test_pieces_with_the_state_carried_equal_one_pass():
    net, found = make_net(), []
    state = net.rest_state(len(X))
    for piece in X.split([1, 7, 1, 11], dim=1):
        values, state = net(piece, state=state)
        found.append(values)
    assert torch.equal(torch.cat(found, 1), net(X))
    assert all(g.abs().max() > 0 for g in gradients(net, found[-1]))


@pytest.mark.parametrize("reduce", ["none", "max"])
def test_a_sample_of_its_own_length_is_as_if_it_came_alone(reduce):
    net, lengths = make_net(reduce), [20, 9, 14, 1]
    padded = X.masked_fill(
        torch.arange(20)[:, None] >= torch.tensor(lengths)[:, None, None], np.nan
    )
    output = net(padded.requires_grad_(), lengths)
    *together, dx = gradients(net, output, padded)
    alone = []
    for sample, length in enumerate(lengths):
        x = X[sample : sample + 1, :length].clone().requires_grad_()
        own = net(x)
        torch.testing.assert_close(own[0], output[sample, : own.shape[1]])
        *found, own_dx = gradients(net, own, x)
        alone.append(found)
        torch.testing.assert_close(dx[sample, :length], own_dx[0], rtol=1e-3, atol=1e-4)
        assert not dx[sample, length:].any()
    summed = [sum(parts) for parts in zip(*alone, strict=True)]
    torch.testing.assert_close(together, summed, rtol=1e-3, atol=1e-3)


def test_a_regression_answers_in_its_targets_units(tmp_path):
    net, file = make_net(task="regression"), tmp_path / "model.safetensors"
    net.save(file, dt=DT, steps=20, classes=["x", "y", "z"])
    saved = TrainedModel.load(file)
    assert saved.scaling == Scaling(mean=[0] * 3, deviation=[1] * 3)
    vars(saved)["scaling"] = Scaling(mean=[1, 2, 3], deviation=[10, 1, 0.5])
    saved.save(file)
    expected = net(X) * torch.tensor([10, 1, 0.5]) + torch.tensor([1, 2, 3])
    torch.testing.assert_close(SpikingNetwork.load(file)(X), expected)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda net: net(X, [20, 21, 1, 1]), "4 whole numbers from 1 to 20"),
        (lambda net: net(X, [3, 3]), "4 whole numbers"),
        (
            lambda net: net(X, state=net.rest_state(2)),
            r"layers.0.state with the shape \(4, 2, 16\)",
        ),
    ],
)
def test_bad_lengths_and_states_are_named(action, message):
    with pytest.raises(InputError, match=message):
        action(make_net())
