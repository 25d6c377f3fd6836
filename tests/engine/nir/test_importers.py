"""Exported files in other tools' importers. `docs/export.md` states what is found here."""

import nir
import numpy as np
import pytest

from spikepod.spec import parse_spec
from spikepod_engine import export_nir
from spikepod_engine.train import trainer
from spikepod_engine.trained import running
from tests.harness.models import model_section, random_counts, saved

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*events come after"),
]
MEAN = {"kind": "leaky", "reduce": "mean", "beta": 0.9}
COUNTED = {"kind": "spike_count", "reset": "zero", "population": 1}


def our_run(file, recordings):
    """The dense input, each hidden layer's spikes, and the logits."""
    model = running.open_model(file)
    samples = running.open_samples(model, recordings, running.no_progress)
    _, batches, outputs = zip(
        *running.run(model, samples, running.no_progress, raster=True), strict=True
    )
    return (
        np.concatenate([batch.dense(model.network.inputs) for batch in batches], dtype=np.float32),
        [np.concatenate(layer) for layer in zip(*(o.raster for o in outputs), strict=True)],
        np.concatenate([o.values for o in outputs]),
    )


def norse_run(path, x, layers):
    """Each hidden layer's spikes, and the logits once the leak that Norse skips is applied."""
    norse, torch = pytest.importorskip("norse.torch"), pytest.importorskip("torch")
    graph = nir.read(path)
    net, state, u, steps = norse.from_nir(graph, dt=graph.metadata["dt"]), None, 0, []
    for step in torch.from_numpy(x).unbind(1):
        with torch.no_grad():
            current, state = net(step, state)
        u = MEAN["beta"] * u + current
        steps.append([*(state.cache[f"layer{i}_neurons"] for i in range(layers)), u])
    *spikes, membranes = (torch.stack(series, 1).numpy() for series in zip(*steps, strict=True))
    return [layer > 0 for layer in spikes], membranes.mean(1)


def test_norse_runs_a_recurrent_cuba_network_trained_on_the_digits(tmp_path, shared):
    digits, layer = shared / "data/spoken-digits", {"neuron": "cuba", "recurrent": "full"}
    spec = {
        "data": {"source": str(digits), "steps": 100, "dt": 0.01},
        "model": model_section(
            *[layer | {"size": 128, "alpha": 0.5, "beta": 0.9}] * 2, readout=MEAN
        ),
        "train": {"epochs": 8, "clip": 1.0},
        "resources": {"backend": "cpu", "threads": 1},
    }
    summary = trainer.train(parse_spec(spec), tmp_path, trainer.Observer())
    assert summary.test_accuracy > 0.8
    export_nir(tmp_path, tmp_path / "m.nir", check=digits / "test.h5")

    x, spikes, logits = our_run(tmp_path, digits / "test.h5")
    their_spikes, their_logits = norse_run(tmp_path / "m.nir", x, layers=2)
    ours, theirs = np.concatenate(spikes, 2), np.concatenate(their_spikes, 2)
    same = (ours & theirs).sum() / (ours | theirs).sum()
    identical = (ours == theirs).all((1, 2))
    print(f"{identical.sum()} of {len(identical)} samples are alike")
    gap = np.abs(logits - their_logits)[identical].max()
    print(
        f"accuracy {summary.test_accuracy:.1%}, {same:.4%} of {ours.sum():,} spikes, gap {gap:.1e}"
    )
    # One membrane within rounding of the threshold changes the rest of its sample, and whether
    # that happens differs between processors. So the two worst of the 300 samples are let off.
    assert identical.mean() >= 0.98
    assert np.sort((ours != theirs).sum((1, 2)))[:-2].sum() <= 0.001 * ours.sum()
    assert gap < 1e-3


@pytest.mark.parametrize("recurrent", ["none", "full", "self"])
def test_norse_runs_lif_layers_with_a_decay_for_each_neuron(tmp_path, recurrent):
    section = model_section({"recurrent": recurrent}, {"bias": False}, readout=MEAN)
    weights = {"layers.0.beta": np.linspace(0.5, 0.98, 16)}
    files = saved(tmp_path, random_counts(), section, weights=weights)
    export_nir(files[0], tmp_path / "m.nir")
    x, spikes, logits = our_run(*files)
    their_spikes, their_logits = norse_run(tmp_path / "m.nir", x, layers=2)
    assert np.array_equal(spikes, their_spikes)
    assert their_logits == pytest.approx(logits, abs=1e-4)


def snntorch_counts(folder, section):
    """The output counts of snnTorch's import, and our logits."""
    torch, importer = pytest.importorskip("torch"), pytest.importorskip("snntorch.import_nir")
    files = saved(folder, random_counts(), section)
    export_nir(files[0], folder / "m.nir", dt=1e-4)
    x, _, logits = our_run(*files)
    net = importer.import_from_nir(nir.read(folder / "m.nir"))
    spikes, state = net(torch.from_numpy(x[:, 0]))
    for step in torch.from_numpy(x[:, 1:]).unbind(1):
        more, state = net(step, state)
        spikes = spikes + more
    return spikes.detach().numpy(), logits


@pytest.mark.parametrize("neuron", ["lif", "cuba"])
def test_snntorch_runs_a_feed_forward_network_exported_for_its_dt(tmp_path, neuron):
    section = model_section({"neuron": neuron}, {"neuron": neuron}, readout=COUNTED)
    theirs, ours = snntorch_counts(tmp_path, section)
    assert ours.sum() > 20
    assert np.array_equal(theirs, ours)


def test_snntorch_refuses_a_leaky_readout_and_misreads_recurrence(tmp_path):
    with pytest.raises(ValueError, match=r"Unknown node type .*\.LI'"):
        snntorch_counts(tmp_path, model_section({}, readout=MEAN))
    section = model_section({"recurrent": "full"}, readout=COUNTED)
    assert not np.array_equal(*snntorch_counts(tmp_path, section))
