"""`train.init` goes by what a model's tensors mean, and says where the new data differs."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from spikepod import InputError
from spikepod.spec import parse_spec
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.train import trainer
from tests.harness.models import DT, make_model, model_section, random_counts, write_recordings

COUNTS = random_counts()
READOUTS = [{"kind": "leaky"}, {"kind": "spike_count", "population": 2}]


def start_from(folder, init, section, *, lr=0, **data):
    """The summary and the model of an epoch on the classes 0, 1 and 2."""
    source = write_recordings(folder / "set.h5", COUNTS)
    spec = {
        "data": {"source": str(source), "steps": 20, "dt": DT, "validation": 0} | data,
        "model": section,
        "train": {"epochs": 1, "lr": lr, "init": str(init)},
        "resources": {"backend": "cpu"},
    }
    summary = trainer.train(parse_spec(spec), folder / "run", trainer.Observer())
    return summary, TrainedModel.load(folder / "run")


def fine_tune(folder, classes, readout=READOUTS[0], **data):
    section = model_section({}, readout=readout)
    before = make_model(COUNTS, section, classes=classes)
    before.save(folder / "init")
    summary, after = start_from(folder, folder / "init", section, **data)
    return before, after, [text for text in summary.warnings if "train.init" in text]


def rows(model, label):
    tensors = [model.weights[f"readout.{name}"] for name in ("weight", "bias")]
    return np.hstack([x.reshape(len(model.classes), -1) for x in tensors])[
        model.classes.index(label)
    ]


@pytest.mark.parametrize("readout", READOUTS)
@pytest.mark.parametrize("classes", ["012", "201", "x1y20"])
def test_classes_are_matched_by_name(tmp_path, classes, readout):
    before, after, warnings = fine_tune(tmp_path, classes, readout)
    assert all(np.array_equal(rows(after, label), rows(before, label)) for label in "012")
    assert warnings == []


@pytest.mark.parametrize("classes", ["ab1", "1x", "abc", "abcde"])
def test_new_classes_start_afresh(tmp_path, classes):
    before, after, (warning,) = fine_tune(tmp_path, classes)
    for label in "012":
        taken = [old for old in classes if np.array_equal(rows(after, label), rows(before, old))]
        assert taken == [label] * (label in classes)
    assert np.array_equal(after.weights["layers.0.weight"], before.weights["layers.0.weight"])
    assert f"lacks {3 - ('1' in classes)} of the 3 classes" in warning


@pytest.mark.parametrize(
    ("data", "change"),
    [
        ({"dt": 0.002}, "data.dt was 0.001 and is now 0.002"),
        ({"binary": True}, "data.binary was False and is now True"),
        ({"audio": {"max_hz": 8000}}, "data.audio.max_hz was 4000.0 and is now 8000.0"),
    ],
)
def test_another_encoding_gets_a_warning(tmp_path, data, change):
    (warning,) = fine_tune(tmp_path, "012", **data)[2]
    assert change in warning


def test_a_readout_for_another_layer_is_refused(tmp_path):
    make_model(COUNTS, model_section({}), classes="21").save(tmp_path / "init")
    section = model_section({}, readout=READOUTS[1])
    with pytest.raises(InputError, match=r"readout.weight has the shape \[2, 16\].*\[4, 16\]"):
        start_from(tmp_path, tmp_path / "init", section)


def test_adlif_learns_from_a_decay_of_one(tmp_path):
    def trained_from(decay):
        (folder := tmp_path / str(decay)).mkdir()
        beta = np.where(np.arange(16) < 4, decay, 0.9).astype(np.float32)
        save_file({"layers.0.beta": beta}, folder / "init")
        section = model_section({"neuron": "adlif", "learn_dynamics": True})
        return start_from(folder, folder / "init", section, lr=0.01)[1].weights

    from_one, from_slowest = trained_from(1), trained_from(np.exp(-1 / 25))
    for name, tensor in from_slowest.items():
        np.testing.assert_array_equal(from_one[name], tensor, name)
