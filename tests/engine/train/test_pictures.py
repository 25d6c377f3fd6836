import base64

import numpy as np

from spikepod.pictures import Confusion, Raster, Scatter
from spikepod.spec import parse_spec
from spikepod_engine import data
from spikepod_engine.backends import backend_class
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.train import pictures, trainer
from tests.harness.deployment import tiny_spec


class Viewer(trainer.Observer):
    wants_pictures = True

    def __init__(self, stop_after=None):
        self.seen, self.batches, self.stop_after = [], 0, stop_after

    def picture(self, picture):
        self.seen.append(picture)

    def should_stop(self):
        self.batches += 1
        return self.batches == self.stop_after

    def last(self, kind):
        return [picture for picture in self.seen if isinstance(picture, kind)][-1]


def flags(raster, index):
    layer = raster.layers[index]
    bits = np.unpackbits(np.frombuffer(base64.b64decode(layer.bits), np.uint8))
    return bits[: layer.rows * raster.columns].reshape(layer.rows, -1).astype(bool)


def test_pictures_and_a_resume_leave_the_model_as_it_would_be(tmp_path):
    spec = parse_spec(tiny_spec(epochs=3, backend="cpu"))
    blind = Viewer()
    blind.wants_pictures = False
    trainer.train(spec, tmp_path / "plain", blind)
    assert trainer.train(spec, tmp_path / "viewed", Viewer(stop_after=blind.batches // 2)) is None
    trainer.train(spec, tmp_path / "viewed", resumed := Viewer(), resume=True)
    plain, viewed = (tmp_path / run / "model.safetensors" for run in ("plain", "viewed"))
    assert plain.read_bytes() == viewed.read_bytes()
    assert (blind.seen, resumed.last(Raster).epoch) == ([], 3)


def test_a_large_raster_holds_real_spikes_of_evenly_spaced_neurons(tmp_path):
    changes = {
        "data": {"source": "randman", "steps": 500, "validation": 0},
        "model": {"layers": [{"size": 256}]},
    }
    spec = parse_spec(tiny_spec(epochs=1, backend="cpu") | changes)
    trainer.train(spec, tmp_path, viewer := Viewer())
    sets = data.prepare(spec.data, lambda *_: None)
    batch = sets.train.batch(np.array([0]))
    setup = trainer.setup_for(spec.model_copy(update={"data": sets.resolved}), sets)
    with backend_class("cpu")(setup) as backend:
        backend.load(TrainedModel.load(tmp_path / "model.safetensors").weights, {})
        spikes = backend.forward(batch, raster=True).raster[0][0]
    raster = viewer.last(Raster)
    assert spikes.any()
    assert np.array_equal(flags(raster, 1), spikes[:, ::2].reshape(250, 2, 128).any(1).T)
    assert np.array_equal(flags(raster, 0), batch.dense(100)[0].reshape(250, 2, 100).any(1).T)
    assert raster.layers[1].rate == spikes.mean()


def test_of_many_classes_the_matrix_keeps_those_with_the_most_errors(tmp_path):
    spec = parse_spec(tiny_spec(backend="cpu"))
    sets, viewer = data.prepare(spec.data, lambda *_: None), Viewer()
    sets.classes[:] = map(str, range(100))
    guesses = [np.array([[99, 99, 99], [99, 98, 70]]), np.array([[98, 98, 50], [99, 98, 50]])]
    pictures.PictureMaker(None, sets, viewer.picture).errors(1, "test", guesses)
    matrix = viewer.last(Confusion)
    assert (len(matrix.classes), matrix.all_classes) == (pictures.MAX_CLASSES, 100)
    assert (matrix.classes[-2:], matrix.samples[-2:]) == (["98", "99"], [2, 3])
    assert [row[-2:] for row in matrix.counts[-2:]] == [[1, 1], [1, 1]]


def test_the_number_of_kept_rasters_has_a_bound():
    for epochs in (1, 50, 51, 149, 10_000):
        kept = [epoch for epoch in range(epochs + 1) if pictures.is_kept(epoch, epochs)]
        assert (kept[0], kept[-1]) == (0, epochs)
        assert min(epochs + 1, 26) <= len(kept) <= 61


def viewed(tmp_path, y, *, reduce="none", task="classification", **arrays):
    """Trains on 20 samples of 300 steps, which all have the targets `y`."""
    x = np.random.default_rng(0).random((20, 300, 4)) < 0.3
    np.savez(tmp_path / "set.npz", x=x, y=np.broadcast_to(y, (20, *np.shape(y))), **arrays)
    source = {"source": str(tmp_path / "set.npz"), "steps": 300, "variable_length": bool(arrays)}
    model = {"layers": [{"size": 8}], "readout": {"reduce": reduce}}
    spec = parse_spec(tiny_spec(epochs=1) | {"task": task, "data": source, "model": model})
    trainer.train(spec, tmp_path / "run", viewer := Viewer())
    return viewer


def test_labels_at_each_step_are_shown_to_the_samples_end_and_counted_by_step(tmp_path):
    y = np.repeat([0, -1, 1], 100)
    viewer = viewed(tmp_path, y, lengths=np.full(20, 240))
    raster = viewer.last(Raster)
    assert (raster.steps, raster.labels.true) == (240, [0] * 100 + [None] * 100 + [1] * 40)
    assert viewer.last(Confusion).samples == [2 * 100, 2 * 40]


def test_of_many_classes_the_targets_commonest_have_a_colour(tmp_path):
    labels = viewed(tmp_path, np.minimum(np.arange(300) // 6, 14)).last(Raster).labels
    assert labels.classes == ["14", *map(str, range(8))]
    assert (len(labels.true), labels.true[0], labels.true[50], labels.true[-1]) == (250, 1, 9, 0)


def test_values_for_each_sample_are_drawn_against_their_targets(tmp_path):
    y = [1000.5, 2.5, 3.5, 4.5, 5.5]
    viewer = viewed(tmp_path, y, reduce="mean", task="regression")
    scatter = viewer.last(Scatter)
    assert (scatter.all_outputs, [o.true for o in scatter.outputs]) == (5, [[v] * 2 for v in y[:4]])
    assert viewer.last(Raster).label == "1000, 2.5, 3.5, 4.5, …"
