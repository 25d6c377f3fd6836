"""The real download code, against a server on this machine with small sets of the same layout."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from spikepod.errors import InputError, SpikepodError
from spikepod.spec import Data
from spikepod.spec.data import BUILT_IN
from spikepod_engine import data
from spikepod_engine.data.sources import built_in
from tests.engine.data.making import (
    dense,
    nmnist,
    npy,
    prepare,
    write,
    write_hdf5,
    write_tar,
    write_zip,
)


def write_archive(name, download, path):
    """Each set's own layout, with two samples of an event at 15 ms."""
    split = download.split.title()
    if name == "nmnist":
        write_zip(path, {f"{split}/{n}/0000{n}.bin": nmnist([(15_000, 1, 2, 0)]) for n in (0, 1)})
    elif name == "dvs_gesture":
        events = npy(np.array([[0.0, 0, 0, 0], [1, 2, 0, 15]]))
        write_tar(
            path, {f"ibmGesture{split}/user07_fluorescent_led/{n}.npy": events for n in (0, 10)}
        )
    else:
        inner = write_hdf5(path, [([0.015], [3])] * 2, keys=[b"zero", b"one"])
        write_zip(path, {download.name.removesuffix(".zip"): inner.read_bytes()})


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The folder that is served, with every built-in set's address pointing at it."""
    folder = tmp_path / "site"
    folder.mkdir()
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name, public in built_in.SETS.items():
        downloads = []
        for download in public.downloads:
            write_archive(name, download, path := folder / download.name)
            url = f"http://127.0.0.1:{server.server_port}/{download.name}"
            downloads.append(
                download._replace(url=url, md5=hashlib.md5(path.read_bytes()).hexdigest())
            )
        monkeypatch.setitem(built_in.SETS, name, public._replace(downloads=downloads))
    monkeypatch.setenv("SPIKEPOD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


def test_the_spec_and_the_engine_know_the_same_names():
    assert set(BUILT_IN) == {"randman", *built_in.SETS}


def test_gestures_come_from_the_address_that_serves_programs():
    assert [download.url for download in built_in.SETS["dvs_gesture"].downloads] == [
        f"https://api.figshare.com/v2/file/download/{key}" for key in (38022171, 38020584)
    ]


@pytest.mark.parametrize(
    ("name", "inputs", "channel", "classes"),
    [
        ("shd", 700, 3, ["zero", "one"]),
        ("ssc", 700, 3, ["zero", "one"]),
        ("nmnist", 34 * 34 * 2, 2 * 34 + 1, ["0", "1"]),
        ("dvs_gesture", 128 * 128 * 2, 2 * 128 + 1, ["hand clapping", "other gestures"]),
    ],
)
def test_a_set_is_downloaded_once_with_progress(site, name, inputs, channel, classes):
    reports = []
    spec = Data(source=name, steps=2, dt=0.01)
    sets = data.prepare(spec, lambda *report: reports.append(report))
    for download in built_in.SETS[name].downloads:
        size = (site / download.name).stat().st_size
        assert (f"downloading {download.name}", size, size) in reports
        (site / download.name).unlink()
    assert data.prepare(spec, print).checksum == sets.checksum
    assert (sets.encoding.inputs, len(sets.train)) == (inputs, 2)
    assert [sets.classes[label] for label in sets.test.targets] == classes
    assert np.flatnonzero(dense(sets, "test")[0, 1]).tolist() == [channel]
    assert (sets.validation is not None) == (name == "ssc")
    assert sets.train.groups.get("user") == (["7", "7"] if name == "dvs_gesture" else None)


@pytest.mark.parametrize(
    ("served", "cause"),
    [(b"<html>", "published checksum"), (None, "answers 404"), (b"", "answer is empty")],
)
def test_a_failed_download_keeps_nothing_and_says_where_to_put_the_file(site, served, cause):
    folder, published = site.parent / "home/downloads/shd", site / "shd_train.h5.zip"
    by_hand = published.rename(site / "copy")
    if served is not None:
        write(published, served)
    with pytest.raises(SpikepodError, match=f"{cause}.* save it as {folder / published.name}"):
        prepare("shd")
    assert list(folder.iterdir()) == []
    by_hand.rename(folder / published.name)
    assert len(prepare("shd").train) == 2


def test_a_wrong_file_placed_by_hand_is_refused_and_left_alone(site):
    placed = write(site.parent / "home/downloads/nmnist/train.zip", b"PK")
    with pytest.raises(InputError, match=f"{placed}: is cut off, or not the published file"):
        prepare("nmnist")
    assert placed.read_bytes() == b"PK"
