from collections import Counter

import numpy as np
import pytest

from tests.engine.data.making import prepare, refusal, write_hdf5


def make(path, labels, **extra):
    samples = [([0.001 * n for n in range(25)], [i] * 25) for i in range(len(labels))]
    return write_hdf5(path, samples, labels, **extra)


@pytest.fixture
def uneven(tmp_path):
    labels = [0] * 60 + [1] * 30 + [2] * 10
    return make(tmp_path / "set.h5", labels, speaker=np.arange(100) % 10)


def test_shares_are_stratified_disjoint_and_recorded(uneven):
    sets = prepare(uneven, test=0.2, validation=0.25)
    assert Counter(sets.test.targets.tolist()) == {0: 12, 1: 6, 2: 2}
    assert Counter(sets.validation.targets.tolist()) == {0: 12, 1: 6, 2: 2}
    names = [name for role in ("train", "validation", "test") for name in sets.split[role]]
    assert sorted(map(int, names)) == list(range(100))
    assert sets.warnings == []


def test_the_seed_chooses_and_the_test_set_ignores_validation(uneven):
    def test_set(**keys):
        return prepare(uneven, test=0.2, **keys).test.names

    assert test_set(split_seed=1) == test_set(split_seed=1, validation=0.3)
    assert test_set(split_seed=1) != test_set(split_seed=2)


@pytest.mark.parametrize("seed", range(3))
def test_no_group_spans_two_sets(uneven, seed):
    sets = prepare(uneven, test=0.2, validation=0.1, group_by="Speaker", split_seed=seed)
    groups = [set(part.groups["speaker"]) for part in (sets.train, sets.validation, sets.test)]
    assert list(map(len, groups)) == [7, 1, 2]
    assert len(set.union(*groups)) == 10


def test_an_unknown_group_lists_the_known(uneven):
    assert "it has speaker" in refusal(uneven, prepare, group_by="subject")


def test_a_group_that_is_a_whole_class_is_not_held_out(tmp_path):
    path = make(tmp_path / "set.h5", [0, 0, 1, 1], speaker=[0, 0, 1, 1])
    assert "whole class" in refusal(path, prepare, group_by="speaker", validation=0.5)


def test_a_class_of_one_sample_stays_in_training(tmp_path):
    sets = prepare(make(tmp_path / "set.h5", [0] * 9 + [1]), validation=0.9)
    assert sorted(sets.train.targets.tolist()) == [0, 1]


def test_a_test_label_that_training_never_sees_is_an_error(uneven, tmp_path):
    test = make(tmp_path / "test.h5", [0, 7])
    message = refusal(test, lambda path: prepare(uneven, test=str(path)))
    assert "test sample 1 is of class '7'" in message


def test_classes_are_matched_by_name_not_by_number(tmp_path):
    train = make(tmp_path / "train.h5", [0, 1], keys=[b"no", b"yes"])
    test = make(tmp_path / "test.h5", [0, 0, 1], keys=[b"Yes", b"No"])
    assert prepare(train, test=str(test)).test.targets.tolist() == [1, 1, 0]


def test_copies_and_shared_groups_are_reported(uneven, tmp_path):
    test = make(tmp_path / "test.h5", [0, 1, 2], speaker=[3, 3, 77])
    shared, copies = prepare(uneven, test=str(test), group_by="speaker").warnings
    assert "shares speaker 3 with training" in shared
    assert "3 of the 3 test samples, such as 0, are copies" in copies


def test_one_class_is_not_enough(tmp_path):
    assert "two classes" in refusal(make(tmp_path / "set.h5", [4, 4]), prepare)


def test_randman_differs_only_in_timing_and_never_changes():
    sets = prepare("randman")
    assert (len(sets.train), len(sets.test), len(sets.classes)) == (3000, 1000, 10)
    x = sets.test.batch(np.arange(50)).dense(100)
    assert (x.sum(axis=1) == 1).all()
    assert x[0, :, :4].argmax(axis=0).tolist() == [55, 61, 83, 73]
