"""A `SpikingNetwork` that a release pickled must still run, train and save."""

import json

import pytest

from spikepod_engine import predict
from tests.compatibility.make_samples import SAMPLES

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["built", "loaded"])
@pytest.mark.parametrize("file", sorted(SAMPLES.glob("*/networks.pt")), ids=lambda f: f.parent.name)
def test_a_pickled_network_runs_trains_and_saves(file, name, tmp_path):
    torch = pytest.importorskip("torch")
    from tests.compatibility.make_pickles import spikes

    net = torch.load(file, weights_only=False)[name]
    expected = torch.tensor(json.loads(file.with_suffix(".json").read_text())[name])
    assert expected.std(0).max() > 0.01
    torch.testing.assert_close(net(spikes()), expected, atol=1e-4, rtol=1e-4)

    net.train()(spikes()).square().sum().backward()
    assert net.readout.weight.grad.abs().max() > 0
    net.save(tmp_path / "model.safetensors", **({"dt": 0.001} if name == "built" else {}))
    if name == "loaded":
        dataset = file.with_name("dataset.zip")
        assert predict(tmp_path, dataset) == predict(file.parent, dataset)
