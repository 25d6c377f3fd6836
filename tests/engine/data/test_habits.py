"""Arrays and sets as NumPy, Keras, MATLAB, R and Excel leave them."""

import numpy as np
import pytest

from spikepod_engine import data
from tests.engine.data.making import (
    dense,
    events_of,
    npy,
    prepare,
    quiet,
    read,
    refusal,
    table,
    write,
    write_folder,
    write_zip,
)


def test_an_array_of_unsorted_events_is_not_taken_for_two_channels(tmp_path):
    path = write(tmp_path / "a.npy", npy(np.array([[12.25, 14], [0.5, 3], [7, 0]])))
    assert events_of(read(path, time_unit="ms")) == [(500, 3), (7000, 0), (12_250, 14)]


def test_one_hot_labels_under_matlabs_names(tmp_path):
    inputs, hot = np.ones((3, 2, 5)), np.eye(3)
    np.savez(tmp_path / "a.npz", XTrain=inputs, YTrain=hot[[2, 0, 1]], XTest=inputs, YTest=hot)
    found = read(tmp_path / "a.npz")
    assert (found.labels, found.splits) == (list("201012"), ["train"] * 3 + ["test"] * 3)
    np.savez(tmp_path / "b.npz", x=inputs, y=np.ones((3, 3)))
    assert "task" in refusal(tmp_path / "b.npz", prepare)


def test_a_manifest_from_r(tmp_path):
    manifest = (
        '"file" "class" "split" "start" "end"\n"1" "a.csv" "u" NA NA NA\n'
        '"2" "a.csv" "NA" "test" 0.002 1\n'
    )
    found = read(write_folder(tmp_path, {"list.txt": manifest, "a.csv": table((1, 2), (3, 4))}))
    assert (found.labels, found.splits) == (["u", "NA"], ["train", "test"])
    assert found.events.tolist() == [2, 1]


def test_scripts_among_recordings_are_passed_over(tmp_path):
    files = {"a/1.csv": table((1, 2)), "a/make.R": "x <- 1\n", "a/make.asv": "x = 1;\n"}
    assert read(write_folder(tmp_path, files)).names == ["a/1.csv"]


@pytest.mark.parametrize("source", ["a/1.xlsx", "."])
def test_a_workbook_is_called_one(tmp_path, source):
    (tmp_path / "a").mkdir()
    write_zip(tmp_path / "a/1.xlsx", {"xl/workbook.xml": "<a/>", "xl/_rels/book.rels": "<a/>"})
    assert "save its sheet as CSV" in refusal(tmp_path / source)


def test_a_file_of_one_polarity_counts_from_one_if_the_training_set_did(tmp_path):
    head = "t_us,x,y,p\n"
    files = {"a/1.csv": head + "0,1,1,1\n", "b/1.csv": head + "0,2,2,2\n"}
    held = write_folder(tmp_path / "held", {"a/1.csv": files["a/1.csv"]})
    sets = prepare(write_folder(tmp_path / "set", files), steps=1, test=str(held))
    assert dense(sets).argmax(2).tolist() == [[0], [7]]
    assert dense(sets, "test").argmax() == 0

    def input_of(row):
        path = write(tmp_path / f"{row}.csv", head + row)
        samples = data.load(str(path), sets.encoding, quiet)
        return samples.batch(np.arange(1)).channels.tolist()

    assert input_of("0,2,2,1") == [3]
    assert input_of("0,0,1,1") == [6]  # a 0 shows that this file counts from 0
