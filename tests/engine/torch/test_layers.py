"""Layers that give their spikes, and `from_snntorch`, against snnTorch's own modules."""

import copy
import pickle
import warnings

import pytest

from spikepod import InputError

pytestmark = pytest.mark.slow
torch, snn = pytest.importorskip("torch"), pytest.importorskip("snntorch")
from snntorch import spikegen, surrogate  # noqa: E402
from torch import nn  # noqa: E402

from spikepod_engine.torch import (  # noqa: E402
    SpikingLayer,
    SpikingNetwork,
    SpikingStack,
    from_snntorch,
)

MAPS = (2, 8, 6)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def noise(*shape):
    return (torch.rand(*shape) < 0.3).float()


def stepped(modules, x, *, membranes=False):
    """An ordinary snnTorch loop, with samples first."""
    for module in modules:
        getattr(module, "reset_mem", list)()
    outputs = []
    for step in x.unbind(1):
        for module in modules:
            step, *state = y if isinstance(y := module(step), tuple) else (y,)
        outputs.append(state[-1] if membranes else step)
    return torch.stack(outputs, 1)


def lively(modules):
    for module in modules:
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
            module.weight.data *= 3
    return modules


def assert_same(ours, theirs):
    assert theirs.norm() > 0
    assert (ours.flatten() - theirs.flatten()).norm() < 1e-4 * theirs.norm()


STACKS = {
    "leaky": lambda: [nn.Linear(20, 150), snn.Leaky(0.9, reset_mechanism="zero")],
    "sigmoid": lambda: [nn.Linear(20, 30), snn.Leaky(0.9, spike_grad=surrogate.sigmoid(3))],
    "recurrent": lambda: [
        nn.Linear(20, 70, bias=False),
        snn.RLeaky(torch.rand(70), linear_features=70, threshold=0.7, learn_beta=True),
    ],
    "synaptic": lambda: [
        nn.Linear(20, 30),
        snn.Synaptic(0.7, 0.9, spike_grad=surrogate.fast_sigmoid(25)),
        nn.Linear(30, 10),
        snn.RSynaptic(0.6, 0.8, V=0.3, all_to_all=False, spike_grad=surrogate.fast_sigmoid(25)),
    ],
}


@pytest.mark.parametrize("name", STACKS)
def test_spikes_and_gradients_equal_snntorchs_between_two_linears(name):
    middle = lively(STACKS[name]())
    ends = nn.Linear(9, 20), nn.Linear(middle[-2].out_features, 3)
    own_ends, stack, x = copy.deepcopy(ends), from_snntorch(middle, spikes=True), noise(6, 25, 9)
    ours, theirs = stack(own_ends[0](x)), stepped(middle, ends[0](x))
    assert torch.equal(ours, theirs)
    assert 0.01 < ours.mean() < 0.6
    for spikes, (_, back) in ((ours, own_ends), (theirs, ends)):
        activity = spikes.mean(1).square().mean()
        (
            nn.functional.cross_entropy(back(spikes).mean(1), torch.arange(6) % 3) + activity
        ).backward()
    for own, other in zip([*own_ends, *stack.layers], [*ends, *middle[::2]], strict=True):
        assert_same(own.weight.grad, other.weight.grad)
    if name == "recurrent":
        assert_same(stack.layers[0].recurrent.grad, middle[1].recurrent.weight.grad)
        assert_same(stack.layers[0].bias.grad, middle[1].recurrent.bias.grad)
        assert_same(stack.layers[0].beta.grad, middle[1].beta.grad)


def test_a_convolution_gives_its_pooled_maps():
    theirs = lively([nn.Conv2d(2, 5, 3, padding="same"), snn.Leaky(0.8), nn.MaxPool2d(2)])
    layer, x = from_snntorch(theirs, MAPS, spikes=True), noise(3, 10, *MAPS).requires_grad_()
    ours, expected, pull = layer(x), stepped(theirs, x), torch.randn(3, 10, 5, 4, 3)
    assert torch.equal(ours, expected)
    found = torch.autograd.grad(ours, [x, layer.layers[0].weight], pull)
    for own, other in zip(
        found, torch.autograd.grad(expected, [x, theirs[0].weight], pull), strict=True
    ):
        assert_same(own, other)


@pytest.mark.parametrize(
    "keys", [{"dropout": 0.4}, {"max_activity": 0.05, "recurrent": "full"}, {"delay": {"max": 3}}]
)
def test_a_layer_sends_what_a_readout_would_hear(keys):
    """With sparse gradients, own lengths and several threads."""
    x, lengths, options = noise(5, 12, 9), [12, 3, 7, 12, 1], {"target_rate": 0.2}
    layer = SpikingLayer(9, 200, **keys, **options).initialise(x)
    options["max_activity"] = (keys := dict(keys)).pop("max_activity", None)
    model = {
        "layers": [{"size": 200, "dropout": 0} | keys],
        "readout": {"reduce": "none", "beta": 0},
    }
    net = SpikingNetwork(9, 200, model, **options)
    net.load_state_dict(layer.state_dict() | {"readout.weight": torch.eye(200)}, strict=False)
    results, pull, threads = [], torch.randn(5, 12, 200), torch.get_num_threads()
    torch.set_num_threads(3)
    for module in (layer, net):
        torch.manual_seed(1)
        spikes = module(x, lengths)
        results.append([spikes, *torch.autograd.grad(spikes, module.layers[0].weight, pull)])
    torch.set_num_threads(threads)
    for ours, theirs in zip(*results, strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize(
    "keys", [{"recurrent": "full"}, {"delay": {"max": 3, "per": "synapse"}}, {"delay": {"max": 3}}]
)
def test_layers_in_a_row_skip_only_gradients_that_nothing_reads(keys):
    x, lengths, pull = noise(4, 20, 9), [20, 5, 11, 20], torch.randn(4, 20, 30)
    first = SpikingLayer(9, 100, dropout=0.2, target_rate=0.1).initialise(x)
    second = SpikingLayer(100, 30, target_rate=0.1, **keys).initialise(first(x))
    results = []
    for hand_on in (lambda spikes: spikes, torch.clone):
        torch.manual_seed(1)
        spikes = first(x, lengths)
        assert not spikes.signbit().any()
        loss = (second(hand_on(spikes), lengths) * pull).sum() + spikes.sum()
        results.append(
            torch.autograd.grad(loss, [*first.parameters(), *second.parameters(), spikes])
        )
    (*sparse, dsparse), (*dense, ddense) = results
    for ours, theirs in zip(sparse, dense, strict=True):
        assert_same(ours, theirs)
    assert (dsparse != 1).sum() < (ddense != 1).sum() / 2


def test_a_stack_runs_in_pieces_and_is_pickled():
    x, model = noise(3, 300, 9), {"layers": [{"size": 20, "recurrent": "full"}, {"size": 7}]}
    stack = SpikingStack(9, model | {"layer_delay": 1}, target_rate=0.1).initialise(x)
    again, pieces = pickle.loads(pickle.dumps(stack)), []
    state = again.rest_state(3)
    with torch.no_grad():
        for piece in x.split(270, dim=1):
            spikes, state = again(piece, state=state)
            pieces.append(spikes)
    assert_same(torch.cat(pieces, 1), stack(x))
    assert "9-20-7," in repr(stack)
    with pytest.raises(InputError, match="SpikingNetwork has a readout"):
        SpikingLayer(9, 4, readout={})


class Net(nn.Module):
    def __init__(self, last):
        super().__init__()
        self.features = nn.Sequential(nn.Conv1d(2, 4, 3), snn.Leaky(0.9), nn.AvgPool1d(2))
        self.flat, self.fc, self.last = nn.Flatten(), nn.Linear(16, 3, bias=False), last


@pytest.mark.parametrize("reset", ["none", "subtract"])
def test_a_whole_network_is_copied_and_saved(tmp_path, reset):
    import spikepod

    theirs, x = Net(snn.Leaky(0.8, reset_mechanism=reset, threshold=0.3)), noise(4, 15, 2, 10)
    modules = lively([*theirs.features, theirs.flat, theirs.fc, theirs.last])
    steps = stepped(modules, x, membranes=reset == "none")
    expected = steps.mean(1) if reset == "none" else steps.sum(1)
    ours = from_snntorch(theirs, (2, 1, 10))
    assert_same(ours(x.flatten(2)), expected)
    assert not ours.readout.bias.requires_grad
    ours.save(tmp_path / "model", dt=0.001)
    assert_same(torch.tensor(spikepod.load(tmp_path / "model").run(x.flatten(2)).output), expected)


def dense(*middle):
    return nn.Sequential(nn.Linear(4, 4), *middle, nn.Linear(4, 2))


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (dense(nn.BatchNorm1d(4), snn.Leaky(0.9)), r"1 \(BatchNorm1d\) has no counterpart"),
        (dense(snn.Alpha(0.9, 0.8)), r"\(Alpha\) has no counterpart"),
        (dense(nn.MaxPool1d(2), snn.Leaky(0.9)), r"\(MaxPool1d\) is out of place"),
        (dense(), "give them as a list"),
        (dense(snn.Leaky(0.9, reset_delay=False)), "only reset_delay=True"),
        (dense(snn.Leaky(0.9, threshold=torch.arange(1.0, 5))), "one threshold"),
        (dense(snn.Synaptic(0.9, 0.9, reset_mechanism="zero")), "discards the input"),
        (dense(snn.Leaky(0.9, spike_grad=surrogate.triangular())), "one spike_grad"),
        ([nn.Linear(4, 5), snn.Leaky(0.9), nn.Linear(4, 2)], r"\[2, 4\].* should have \[2, 5\]"),
        ([nn.Linear(4, 5), snn.Leaky(0.9)], "spikes=True"),
        (Net(snn.Leaky(0.9)), r"needs inputs=\(channels"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name(net, message):
    with pytest.raises(InputError, match=message):
        from_snntorch(net)


def time_first_warnings(module, *inputs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in inputs:
            module(x)
    return [str(w.message) for w in caught if "time first" in str(w.message)]


@pytest.mark.parametrize(
    ("inputs", "sign"),
    [
        (lambda: [spikegen.rate(torch.rand(32, 40), num_steps=25)], "a rate code"),
        (lambda: [torch.rand(32, 40).expand(25, -1, -1)], "the same all along"),
        (lambda: [noise(25, n, 40) for n in (32, 32, 32, 10, 32, 10)], "shrank from 32 to 10"),
    ],
)
def test_time_first_input_gets_one_warning(inputs, sign):
    (text,) = time_first_warnings(SpikingLayer(40, 8), *(given := inputs()))
    assert sign in text
    assert not time_first_warnings(SpikingLayer(40, 8), *(x.transpose(0, 1) for x in given))


def test_known_steps_and_lengths_tell_time_first_but_a_shared_rhythm_does_not(tmp_path):
    SpikingNetwork(40, 2).save(tmp_path / "model", dt=0.001, steps=25)
    assert time_first_warnings(SpikingNetwork.load(tmp_path / "model"), noise(25, 4, 40))
    with pytest.raises(InputError, match="transpose"):
        SpikingLayer(40, 8)(noise(25, 4, 40), lengths=[25] * 4)
    rhythm = 0.3 + 0.3 * torch.sin(torch.arange(50)[:, None] / 3 + torch.arange(40))
    assert not time_first_warnings(SpikingLayer(40, 8), torch.bernoulli(rhythm.expand(32, -1, -1)))
