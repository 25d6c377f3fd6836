"""A `SpikingNetwork` that a release pickled must still run, train and save."""

import json

import pytest

from spikepod_engine import predict
from tests.compatibility.make_samples import SAMPLES
from tests.compatibility.releases import SAMPLED

pytestmark = pytest.mark.slow
PICKLED = [
    (release, name)
    for release in SAMPLED
    for name in json.loads((SAMPLES / release / "networks.json").read_text())
]


@pytest.mark.parametrize(("release", "name"), PICKLED)
def test_a_pickled_network_runs_trains_and_saves(release, name, tmp_path):
    file = SAMPLES / release / "networks.pt"
    torch = pytest.importorskip("torch")
    from tests.compatibility.make_pickles import spikes

    net = torch.load(file, weights_only=False)[name]
    expected = torch.tensor(json.loads(file.with_suffix(".json").read_text())[name])
    assert expected.std(0).max() > 0.01
    torch.testing.assert_close(net(spikes()), expected, atol=1e-4, rtol=1e-4)

    net.train()(spikes()).square().sum().backward()
    assert net.readout.weight.grad.abs().max() > 0
    net.save(tmp_path / "model.safetensors", **({} if name == "loaded" else {"dt": 0.001}))
    if name == "loaded":
        dataset = file.with_name("dataset.zip")
        assert predict(tmp_path, dataset) == predict(file.parent, dataset)
