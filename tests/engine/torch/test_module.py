import copy
import io

import numpy as np
import pytest

from spikepod import InputError
from spikepod_engine import predict
from spikepod_engine.model.weights import TrainedModel
from tests.harness.models import DT, make_model, model_section, random_counts, write_recordings

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
from spikepod_engine.torch import SpikingNetwork  # noqa: E402

COUNTS = random_counts()
X, LABELS = torch.tensor(COUNTS).float(), torch.arange(len(COUNTS)) % 3
SUBTRACT, LEARN = {"reset": "subtract"}, {"learn_dynamics": True}
STEEP = {"kind": "fast_sigmoid", "slope": 10}
MEAN = {"kind": "leaky", "reduce": "mean"}
CASES = {
    "lif": model_section({}, {"size": 70, "bias": False}, readout=MEAN, surrogate=STEEP),
    "recurrent": model_section(
        {"recurrent": "full", "threshold": 0.7} | SUBTRACT,
        {"recurrent": "self"} | SUBTRACT | LEARN,
        readout={"kind": "leaky", "reduce": "max", "normalize": True},
        surrogate={"kind": "atan", "slope": 2},
    ),
    "cuba": model_section(
        {"neuron": "cuba"} | SUBTRACT | LEARN,
        {"neuron": "cuba", "recurrent": "full"} | SUBTRACT,
        readout=MEAN,
        surrogate=STEEP,
        layer_delay=1,
    ),
    "counts": model_section(
        LEARN, readout={"kind": "spike_count", "population": 2, "skip_steps": 2}, surrogate=STEEP
    ),
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def small_net(*layers, **options):
    section = model_section(*layers or [{}], readout=MEAN)
    return SpikingNetwork(9, 3, section, target_rate=0.15, **options).initialise(X)


def loss_of(logits):
    return torch.nn.functional.cross_entropy(logits, LABELS[: len(logits)])


def gradients(net, loss, **options):
    return torch.autograd.grad(loss, list(net.parameters()), **options)


@pytest.mark.parametrize("grad_threshold", [None, 0.9])
@pytest.mark.parametrize("case", CASES)
def test_gradients_equal_snntorchs(tmp_path, case, grad_threshold):
    pytest.importorskip("snntorch")
    from tests.harness.twin import Twin

    model = make_model(COUNTS, CASES[case])
    model.save(tmp_path / "model.safetensors")
    net = SpikingNetwork.load(tmp_path, grad_threshold=grad_threshold)
    twin = Twin(model, grad_threshold=grad_threshold)
    x, their_x = (X.clone().requires_grad_() for _ in range(2))
    logits, their_logits = net(x), twin(their_x)
    (loss_of(logits) + loss_of(their_logits)).backward()

    torch.testing.assert_close(logits, their_logits, atol=1e-4, rtol=1e-4)
    theirs = {name: t for name, t in twin.tensors.items() if t.requires_grad} | {"input": their_x}
    ours = dict(net.named_parameters()) | {"input": x}
    assert ours.keys() == theirs.keys()
    for name, tensor in ours.items():
        expected = theirs[name].grad.view_as(tensor)
        assert (tensor.grad - expected).norm() < 1e-4 * expected.norm(), name


def test_it_learns_between_other_layers():
    front, back = torch.nn.Linear(9, 9), torch.nn.Linear(8, 3)
    middle = SpikingNetwork(9, 8, model_section({"size": 32}), target_rate=0.1)
    net = torch.nn.Sequential(front, middle.initialise(front(X)), back)
    before, optimizer = front.weight.clone(), torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        loss_of(net(X)).backward()
        optimizer.step()
    assert torch.equal(net.eval()(X).argmax(1), LABELS)
    assert not torch.equal(front.weight, before)


def test_passes_may_interleave_and_repeat():
    net = small_net({"dropout": 0.3}, {"recurrent": "full"})
    inputs = [X, X[:5].flip(1), X[:, :7], X[:, :9], X[:, :11]]
    torch.manual_seed(1)
    expected = [gradients(net, loss_of(net(x))) for x in inputs]
    torch.manual_seed(1)
    losses = [loss_of(net(x)) for x in inputs]
    with torch.no_grad():
        net(X)
    for _ in range(2):
        found = [gradients(net, loss, retain_graph=True) for loss in losses]
        torch.testing.assert_close(found, expected, atol=0, rtol=0)


def test_weights_changed_before_the_backward_pass_are_noticed():
    net = small_net()
    loss = loss_of(net(X))
    with torch.no_grad():
        net.readout.weight += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_it_fits_between_layers_of_float64():
    stack = torch.nn.Sequential(torch.nn.Linear(9, 9), small_net(), torch.nn.Linear(3, 3))
    single = gradients(stack, loss_of(stack(X)))
    double = gradients(stack.double(), loss_of(stack(X.double())))
    torch.testing.assert_close(double, single, check_dtype=False, atol=1e-5, rtol=1e-3)


def test_no_state_outlives_a_call_and_dropout_is_for_training():
    net = small_net({"dropout": 0.5})
    assert not torch.equal(net(X), net(X))
    recorded = net.eval()(X)
    with torch.inference_mode():
        torch.testing.assert_close(net(X), recorded)
        net.readout.bias.data += 1
        assert (net(X) > recorded).all()


def test_the_rate_penalty_lowers_the_firing_rate():
    net = SpikingNetwork(9, 3, model_section({}), rate_penalty=1, target_rate=0.01)
    net.load_state_dict(small_net().state_dict())
    optimizer, rates = torch.optim.Adam(net.parameters(), 0.01), []
    for _ in range(30):
        optimizer.zero_grad()
        (0 * net(X).sum()).backward()
        optimizer.step()
        rates += net.firing_rate
    assert rates[-1] < rates[0] / 2


def test_any_type_and_layout_of_input():
    net = small_net()
    time_first = X.transpose(0, 1).contiguous()
    for x in (X.byte(), X.double(), X.bfloat16(), X.to_sparse(), time_first.transpose(0, 1)):
        assert torch.equal(net(x), net(X))
    x = X.double().requires_grad_()
    net.double()(x).sum().backward()
    assert x.grad.dtype == net.readout.weight.grad.dtype == torch.float64


def test_copies_and_pickles():
    net, file = small_net(), io.BytesIO()
    logits = net(X)
    torch.save(net, file)
    for other in (copy.deepcopy(net), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert torch.equal(other(X), logits)


def test_a_saved_module_is_a_model_like_any_other(tmp_path):
    net, file = small_net(LEARN, {"neuron": "adlif"} | LEARN, max_activity=0.25), tmp_path / "m"
    net.layers[0].beta.data[0] = 1.5
    logits = net(X).detach().numpy()
    net.save(file, dt=DT, classes="abc")
    results = predict(file, write_recordings(tmp_path / "set.h5", COUNTS))
    assert np.array([r.logits for r in results]) == pytest.approx(logits, abs=1e-5)
    assert [r.label for r in results] == ["abc"[n] for n in logits.argmax(1)]
    assert TrainedModel.load(file).weights.keys() == net.state_dict().keys()
    SpikingNetwork.load(file).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == file.read_bytes()


def test_a_silent_layer_gets_a_warning():
    with pytest.warns(UserWarning, match="layer 0 is silent") as caught:
        SpikingNetwork(9, 3)(X / 100)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda net: net(X[0]), r"shape \(samples, steps, 9\)"),
        (lambda net: net(X[:0]), "at least one sample"),
        (lambda net: net(COUNTS), "should be a tensor, not ndarray"),
        (lambda net: SpikingNetwork(9, 3, [16, 16]), "model should be a dict"),
        (lambda net: net(X / 0), "not finite"),
        (lambda net: net(X.to("meta")), "CPU only"),
        (lambda net: net.save("m", dt=DT), "run the module once"),
        (lambda net: (net(X), net.save("m")), "save needs dt"),
        (lambda net: net.save("m", dt=DT, classes="aab"), "3 different names"),
        (lambda net: SpikingNetwork(9, 3, {"layers": [{"sise": 3}]}), "size"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action(small_net())


def saved_steps(net, folder, **options):
    net.save(folder / "m", dt=DT, **options)
    return TrainedModel.load(folder / "m").encoding.steps


def test_a_module_is_saved_for_the_steps_that_it_was_trained_on(tmp_path):
    net = small_net()
    loss_of(net(X[:, :15])).backward()
    for other in (X, X[:, :3]):
        net(other)
        assert saved_steps(net, tmp_path) == 15
    loaded = SpikingNetwork.load(tmp_path / "m")
    loaded(X[:, :3])
    assert saved_steps(loaded, tmp_path) == 15
    assert saved_steps(loaded, tmp_path, steps=40) == 40


def test_a_loaded_module_has_no_dropout_until_told_to_train(tmp_path):
    net = small_net({"dropout": 0.5}).eval()
    net.save(tmp_path / "m", dt=DT, steps=20)
    loaded = SpikingNetwork.load(tmp_path / "m")
    assert torch.equal(loaded(X), net(X))
    with pytest.warns(UserWarning, match=r"call train\(\)"):
        loss_of(loaded(X)).backward()
    assert not torch.equal(loaded.train()(X), net(X))


def test_pruned_weights_stay_pruned_in_training(tmp_path):
    from torch.nn.utils import prune

    net = small_net()
    prune.l1_unstructured(net.layers[0], "weight", 0.5)
    before, optimizer = net.layers[0].weight.detach(), torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(3):
        optimizer.zero_grad()
        loss_of(net(X)).backward()
        optimizer.step()
    net.save(tmp_path / "m", dt=DT)
    after = torch.from_numpy(TrainedModel.load(tmp_path / "m").weights["layers.0.weight"])
    assert torch.equal(after == 0, before == 0)
    assert not torch.equal(after, before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_adlif_has_a_gradient_at_a_decay_of_one(dtype):
    net = small_net({"neuron": "adlif"} | LEARN).to(dtype)
    net.layers[0].beta.data[:4] = 1
    assert all(g.isfinite().all() for g in gradients(net, loss_of(net(X))))
