import base64

import numpy as np

from spikepod.pictures import Confusion, Raster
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
    pictures.PictureMaker(None, sets, viewer.picture).confusion(1, "test", guesses)
    matrix = viewer.last(Confusion)
    assert (len(matrix.classes), matrix.all_classes) == (pictures.MAX_CLASSES, 100)
    assert (matrix.classes[-2:], matrix.samples[-2:]) == (["98", "99"], [2, 3])
    assert [row[-2:] for row in matrix.counts[-2:]] == [[1, 1], [1, 1]]


def test_the_number_of_kept_rasters_has_a_bound():
    for epochs in (1, 50, 51, 149, 10_000):
        kept = [epoch for epoch in range(epochs + 1) if pictures.is_kept(epoch, epochs)]
        assert (kept[0], kept[-1]) == (0, epochs)
        assert min(epochs + 1, 26) <= len(kept) <= 61
