"""The engine's tests check that a packed source reads as the original does."""

import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from spikepod.errors import InputError
from spikepod.packing import packed
from tests.engine.data.making import table, write, write_folder

FILES = {"a/1.csv": table((1, 2)), "b/1.csv": table((3, 4))}


def packed_bytes(source):
    with packed(source) as file:
        return file.read_bytes()


def test_a_file_is_uploaded_as_it_is(tmp_path):
    with packed(path := write(tmp_path / "events.csv", table((1, 2)))) as file:
        assert file == path
    assert path.exists()


def test_only_names_and_contents_decide_the_bytes(tmp_path):
    one = write_folder(tmp_path / "one", FILES)
    other = write_folder(
        tmp_path / "other", {".env": "", "a.yaml": "", **dict(reversed(FILES.items()))}
    )
    os.utime(other / "a/1.csv", (0, 0))
    (other / "b/1.csv").chmod(0o700)
    assert packed_bytes(one) == packed_bytes(other)
    write(other / "a/1.csv", table((1, 3)))
    assert packed_bytes(one) != packed_bytes(other)


def test_a_manifest_takes_only_its_files_along_and_the_zip_is_removed(tmp_path):
    write_folder(tmp_path, {**FILES, "list.csv": "path,label\nb/1.csv,x\n"})
    with packed(tmp_path / "list.csv") as file, zipfile.ZipFile(file) as archive:
        assert archive.namelist() == [".spikepod", "b/1.csv", "manifest.csv"]
    assert not file.exists()


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([], "holds no samples"),
        ([np.eye(3)], "sample 0 should be"),
        ([(np.eye(3), 0), (np.eye(3), [0, 1])], "sample 1 should be"),
        ([(([0.1], [3]), 0)], "which part is the time"),
        ([(object(), 0)], "sample 0 should be"),
        ([(np.eye(3), 0, "ann")], "what follows the label is not one dict"),
        ([(np.eye(3), 0, {"speaker": [1, 2]})], "sample 0 should be"),
        ([(np.eye(3), 0, {"File": "a"})], "cannot be called 'File', which names the path"),
        ([(np.eye(3), 0, {1: "a"})], "a group's name is text"),
    ],
)
def test_a_faulty_sequence(samples, cause):
    with pytest.raises(InputError, match=cause):
        packed_bytes(samples)


def test_a_missing_or_empty_source(tmp_path):
    with pytest.raises(InputError, match="gone: no such file or folder"):
        packed_bytes(tmp_path / "gone")
    with pytest.raises(InputError, match="holds no recordings"):
        packed_bytes(tmp_path)


def test_packing_files_needs_no_numpy(tmp_path):
    code = (
        "import pathlib, sys; sys.modules['numpy'] = None; from spikepod.packing import packed;"
        "packed(pathlib.Path(sys.argv[1])).__enter__()"
    )
    subprocess.run([sys.executable, "-c", code, write_folder(tmp_path, FILES)], check=True)
