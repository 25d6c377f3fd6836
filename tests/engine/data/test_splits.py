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


def speakers(samples):
    return sorted(set(samples.groups["speaker"]))


def test_groups_are_held_out_by_name(uneven):
    sets = prepare(uneven, test={"Speaker": 3}, validation={"speaker": ["7", 1]})
    assert (speakers(sets.test), speakers(sets.validation)) == (["3"], ["1", "7"])
    assert (len(sets.train), len(sets.validation), len(sets.test)) == (70, 20, 10)
    held = {"test": {"speaker": ["3"]}, "validation": {"speaker": ["1", "7"]}}
    assert (sets.split["held_out"], sets.warnings) == (held, [])


def test_a_share_leaves_a_named_group_whole(uneven):
    sets = prepare(uneven, test=0.5, validation={"speaker": 1})
    assert len(sets.validation) == 10
    assert "1" not in speakers(sets.test) + speakers(sets.train)


def test_a_named_group_leaves_the_sources_own_splits(tmp_path):
    rows = ["path,label,speaker,split"]
    for n in range(18):
        (tmp_path / f"{n}.csv").write_text(f"time_ms,channel\n1,{n}\n")
        rows.append(f"{n}.csv,{n % 2},{'abc'[n // 6]},{('train', 'val', 'test')[n // 2 % 3]}")
    (manifest := tmp_path / "manifest.csv").write_text("\n".join(rows))
    sets = prepare(manifest, test={"speaker": "a"}, validation=0.1)
    assert (len(sets.test), len(sets.train)) == (6, 4)
    assert speakers(sets.validation) == ["b", "c"]
    assert "4 of that split's samples are not used" in sets.warnings[-1]
    validation = prepare(manifest, validation={"speaker": "a"}).validation
    assert set(validation.splits) == {"train", "validation"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"test": {"speaker": "theo"}}, "has no speaker 'theo'; it has 0, 1, 2"),
        ({"validation": {"person": 1}}, "has no 'person'; it has speaker"),
        ({"test": {"speaker": list(range(10))}}, "nothing to train on"),
        ({"test": {"speaker": 1}, "validation": {"speaker": 1}}, "is for testing"),
        ({"fold": "1/11", "group_by": "speaker"}, "too few groups for 11 folds: 10"),
    ],
)
def test_groups_that_cannot_be_held_out(uneven, keys, message):
    assert message in refusal(uneven, prepare, **keys)


@pytest.mark.parametrize("group_by", [None, "speaker"])
def test_folds_test_each_sample_once(uneven, group_by):
    folds = [prepare(uneven, fold=f"{n}/5", group_by=group_by) for n in range(1, 6)]
    assert sorted(int(name) for sets in folds for name in sets.test.names) == list(range(100))
    for sets in folds:
        assert Counter(sets.test.targets.tolist()) == {0: 12, 1: 6, 2: 2}
        assert set(sets.test.names).isdisjoint(sets.train.names)
        if group_by:
            assert sets.split["held_out"]["test"] == {"speaker": speakers(sets.test)}
