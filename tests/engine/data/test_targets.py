"""Numbers and labels at every step, from each kind of source, and samples of their own length."""

import numpy as np
import pytest

from spikepod.spec import Augment
from spikepod_engine import data
from spikepod_engine.data.inspect.report import inspect_source
from tests.engine.data.making import (
    LABELS,
    NUMBER,
    NUMBERS,
    csv,
    dense,
    mat,
    npy,
    npz,
    prepare,
    refusal,
    table,
    uploaded,
    write,
    write_folder,
)

NAN = np.nan
X = np.arange(1.0, 31).reshape(3, 5, 2)
Y = np.array([[0, 0, 1, -1, 2], [2, 2, 2, 2, 2], [-1, 1, 1, 0, 0]])


def whole(sets):
    return sets.train.batch(np.arange(len(sets.train)))


def numbers(path, question=NUMBER, **keys):
    sets = prepare(path, question, standardize_targets=False, **{"steps": 5} | keys)
    return sets.classes, whole(sets).targets


@pytest.mark.parametrize("container", [npz, mat])
@pytest.mark.parametrize("labels", [Y, Y.astype(float), Y[..., None], Y[..., None] == [0, 1, 2]])
def test_labels_at_each_step_may_be_numbers_or_one_hot(tmp_path, container, labels):
    sets = prepare(write(tmp_path / "set", container(x=X, y=labels)), LABELS, steps=6)
    assert sets.classes == ["0", "1", "2"]
    assert whole(sets).targets.tolist() == [[*row, -1] for row in Y.tolist()]


def test_targets_follow_the_axes_of_their_inputs(tmp_path):
    values = X / 4
    for axes, order in (("time sample channel", (1, 0, 2)), ("sample channel time", (0, 2, 1))):
        path = write(tmp_path / axes, npz(x=X.transpose(order), y=values.transpose(order)))
        assert np.array_equal(numbers(path, NUMBERS, axes=axes.split())[1], values)


@pytest.mark.parametrize("y", [[0.5, NAN, 2], [1, 2, 7], [[1, 0], [0, 1], [1, 0]]])
def test_an_array_gives_numbers_for_each_sample(tmp_path, y):
    _, found = numbers(write(tmp_path / "set.npz", npz(x=X, y=y)))
    np.testing.assert_array_equal(found, np.reshape(y, (3, -1)))


def test_tables_and_manifests_give_numbers_for_each_sample(tmp_path):
    vx, vy, both = [0.5, "", -2], [1, 2, 3], {"vx": "target", "vy": "target"}
    files = {f"{n}.csv": table((n, 0)) for n in range(3)}
    listed = write_folder(tmp_path / "set", files | {"all.csv": csv("path,vx,vy", files, vx, vy)})
    rows = write(tmp_path / "rows.csv", csv("a,b,vx,vy", [1, 5, 2], [3, 1, 4], vx, vy))
    events = write(tmp_path / "events.csv", csv("trial,t_ms,unit,vx,vy", *[vy] * 3, vx, vy))
    for source in (listed, uploaded(listed, tmp_path), rows, events):
        names, found = numbers(source, roles=both)
        assert names == ["vx", "vy"]
        np.testing.assert_array_equal(found, [[0.5, 1], [NAN, 2], [-2, 3]])
        np.testing.assert_array_equal(numbers(source, label_column="vx")[1], found[:, :1])


def test_a_table_of_short_samples_may_have_a_label_on_each_row(tmp_path):
    columns = [0] * 4 + [1] * 3, [0, 10, 20, 30, 0, 10, 20], np.arange(7) + 0.5
    labels = "sit", "Sit", "", "run", "run", "run", "run"
    path = write(tmp_path / "log.csv", csv("sample,time_ms,ax,label", *columns, labels))
    sets = prepare(path, LABELS, steps=4, variable_length=True)
    assert (sets.classes, whole(sets).lengths.tolist()) == (["run", "sit"], [4, 3])
    assert whole(sets).targets.tolist() == [[1, 1, -1, 0], [0, 0, 0, -1]]


def test_scaling_is_fitted_on_the_training_set_alone(tmp_path):
    arrays = {"x_train": X, "y_train": [[1, 5], [3, 5], [NAN, 5]], "x_test": X[:1]}
    sets = prepare(write(tmp_path / "set.npz", npz(**arrays, y_test=[[12, 6]])), NUMBER, steps=5)
    assert sets.legend.scaling.model_dump() == {"mean": [2, 5], "deviation": [1, 1]}
    assert sets.test.targets.tolist() == [[10, 1]]


def test_a_sample_ends_at_its_length_its_padding_its_segment_or_its_last_event(tmp_path):
    padded = np.where(np.arange(5)[:, None] < np.array([2, 5, 3])[:, None, None], X, NAN)
    spikes = {"a.csv": table((1.5, 0)), "b.csv": table((9, 0)), "c.csv": table((2, 1))}
    cut = csv("path,label,start_ms,end_ms", spikes, "aba", [0, 4, 1], [2, 12, 3.5])
    sources = [
        write(tmp_path / "given.npz", npz(x=X, y=[0, 1, 0], lengths=[2, 5, 3])),
        write(tmp_path / "padded.npz", npz(x=padded, y=[0, 1, 0])),
        write_folder(
            tmp_path / "rows",
            {f"{n}/x.npy": npy(np.sin(X[0, :k])) for n, k in enumerate([2, 5, 3])},
        ),
        write_folder(tmp_path / "last", spikes | {"all.csv": csv("path,label", spikes, "aba")}),
        write_folder(tmp_path / "cut", spikes | {"all.csv": cut}),
    ]
    for source in sources:
        sets = prepare(source, steps=5, dt=0.001, variable_length=True)
        assert whole(sets).lengths.tolist() == [2, 5, 3]
        assert not dense(sets)[0, 2:].any()
    for source in sources[:2]:
        sets = prepare(source, steps=5)
        assert whole(sets).lengths is None
        assert "Set data.variable_length" in sets.warnings[0]


def test_a_shift_moves_targets_and_ends_with_the_input(tmp_path):
    x = np.tile(np.arange(1.0, 9)[:, None], (40, 1, 1))
    path = write(tmp_path / "set.npz", npz(x=x, y=x, lengths=[6] * 40))
    sets = prepare(path, NUMBERS, steps=8, variable_length=True, standardize_targets=False)
    moved = data.augment(whole(sets), Augment(time_shift=3), sets.encoding, 0, NUMBERS)
    inputs = moved.dense(1)
    np.testing.assert_array_equal(np.where(inputs, inputs, NAN), moved.targets)
    assert set(moved.lengths.tolist()) == {3, 4, 5, 6, 7, 8}
    assert all(
        own[n - 1] and not own[n:].any() for own, n in zip(inputs, moved.lengths, strict=True)
    )


@pytest.mark.parametrize(
    ("arrays", "question", "cause"),
    [
        (
            {"y": [0.5, 1.5, 2]},
            data.Question(),
            "not whole numbers: the targets have the shape [3]",
        ),
        ({"y": X / 4}, data.Question(), "set task: regression. For an answer at every step"),
        ({"y": X[..., 0] / 4}, LABELS, "such as 0.25. To predict numbers, set task: regression"),
        ({"y": X}, LABELS, "which are not one-hot. To predict numbers"),
        ({"y": Y}, data.Question(), "set model.readout.reduce: none"),
        ({"y": X}, NUMBER, "shape [3, 5, 2], but this readout gives one answer a sample"),
        ({"y": [0, 1, 0]}, LABELS, "has one target, but model.readout.reduce: none"),
        ({"y": Y[:, :4]}, LABELS, "shape [3, 4], but the inputs have 5 steps"),
        ({"y": np.ones((3, 6, 2))}, NUMBERS, "shape [3, 6, 2], but the inputs have 5 steps"),
        ({"y": Y.T}, LABELS, "has 3 samples, but labels of the shape (5, 3)"),
        ({"y": Y * 0 - 1}, LABELS, "all targets of the training set are missing (-1"),
        ({"y": X * NAN}, NUMBERS, "all targets of the training set are missing (NaN"),
        ({"y": X * [1, NAN]}, NUMBERS, "all training targets of '1' are missing"),
        ({"y": X * np.inf}, NUMBERS, "a target is infinite"),
        ({"y": ["a", "b", "a"]}, NUMBER, "the target 'a' is no number"),
        (
            {"y": Y, "lengths": [5, 2, 5]},
            LABELS._replace(skip_steps=2),
            "sample 1 has 2 steps, and",
        ),
        (
            {"y": np.where(np.arange(5) < 2, Y, -1)},
            LABELS._replace(skip_steps=2),
            "skip_steps leaves out every target of the training set",
        ),
    ],
)
def test_targets_that_do_not_suit_the_job_are_refused(tmp_path, arrays, question, cause):
    path = write(tmp_path / "set.npz", npz(x=X, **arrays))
    assert cause in refusal(path, prepare, question=question, steps=5, variable_length=True)


def test_measured_labels_ask_for_the_task_but_a_few_levels_are_classes(tmp_path):
    measured = write(tmp_path / "a.csv", csv("a,label", range(8, 0, -1), np.arange(8) / 4))
    assert "set task: regression" in refusal(measured, prepare)
    assert inspect_source(str(measured)).targets.regression
    levels = prepare(write(tmp_path / "b.csv", csv("a,label", range(8, 0, -1), [0.5, 1.5] * 4)))
    assert levels.classes == ["0.5", "1.5"]
    assert "are taken for classes" in levels.warnings[-1]


@pytest.mark.parametrize(
    ("y", "description"),
    [
        (Y, "labels at each step; 3 classes: 0, 1, 2; 13.3% missing"),
        (Y[..., None] == [0, 1, 2], "labels at each step; 3 classes: 0, 1, 2; 13.3% missing"),
        (X / 4, "numbers at each step; 2 outputs: 0, 1"),
        (X[:, 0] / 4, "numbers for each sample; 2 outputs: 0, 1"),
        (np.eye(3), None),
    ],
)
def test_inspection_describes_targets(tmp_path, y, description):
    found = inspect_source(str(write(tmp_path / "set.npz", npz(x=X, y=y))))
    assert (found.targets and found.targets.description, found.unlabelled) == (description, 0)
