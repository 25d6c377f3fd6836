"""Sparse layers in the PyTorch modules."""

import pytest

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from spikepod import InputError  # noqa: E402
from spikepod_engine.torch import SpikingLayer, SpikingNetwork  # noqa: E402
from tests.engine.model.test_pruning import trained  # noqa: E402


@pytest.mark.parametrize("key", ["density", "fan_in"])
def test_they_do_not_prune(key):
    with pytest.raises(InputError, match=rf"model\.layers\.0\.{key}: .* do not prune"):
        SpikingLayer(6, 5, **{key: 1})


def test_a_pruned_model_loads_with_a_warning(tmp_path):
    model = trained(tmp_path, {"density": 0.3})
    model.save(tmp_path / "model.safetensors")
    with pytest.warns(UserWarning, match="zeros grow back"):
        net = SpikingNetwork.load(tmp_path / "model.safetensors")
    x = model.encode(tmp_path / "set.h5")
    torch.testing.assert_close(net(torch.from_numpy(x)), torch.from_numpy(model.run(x).output))


def test_they_take_no_list_of_synapses(tmp_path):
    refusal = r"model\.layers\.0\.storage: this layer is a list"
    with pytest.raises(InputError, match=refusal):
        SpikingLayer(6, 50_000, recurrent="full", fan_in=100)
    trained(tmp_path, {"fan_in": 3, "storage": "list"}).save(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=refusal):
        SpikingNetwork.load(tmp_path / "model.safetensors")
