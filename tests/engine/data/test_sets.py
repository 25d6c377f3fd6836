"""Folders, archives and manifests, read in place and as the file that a client uploads."""

import gzip
import io
import os
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest

from spikepod.spec.data import Reading
from spikepod_engine.data.cache.recordings import open_recordings
from spikepod_engine.data.sources import unpacking
from tests.engine.data.making import (
    aedat2,
    content,
    events_of,
    prepare,
    read,
    refusal,
    table,
    tone,
    uploaded,
    wav,
    write,
    write_folder,
    write_hdf5,
    write_tar,
    write_zip,
)

SET = {
    "Train/cat/2.csv": table((2, 0)),
    "Train/cat/10.csv": table((10, 1)),
    "Train/café/1.CSV": table(),
    "test/cat/1.csv.gz": gzip.compress(table((1, 2)).encode(), mtime=0),
}
EXPECTED = (
    "events",
    ["café", "cat", "cat", "cat"],
    ["train", "train", "train", "test"],
    {},
    [[], [(2000, 0)], [(10_000, 1)], [(1000, 2)]],
)
LITTER = {
    ".DS_Store": "\0\0\0\1Bud1",
    "__MACOSX/Train/cat/._2.csv": "\0\5",
    "Train/cat/Thumbs.db": "\0",
    "Train/cat/~$2.csv": "\0",
    "Train/.ipynb_checkpoints/1.csv": table((0, 0)),
    "README.txt": "Recorded in May.",
    "docs/setup.pdf": "%PDF",
    "test/café/": "",
}


def as_upload(path, files):
    return uploaded(write_folder(path, files), path.parent)


CONTAINERS = {
    "folder": write_folder,
    "zip": write_zip,
    "tar": lambda path, files: write_tar(path, files, "w"),
    "tar.xz": lambda path, files: write_tar(path, files, "w:xz"),
    "upload": as_upload,
}


@pytest.fixture(params=CONTAINERS)
def contain(request, tmp_path):
    return lambda files: CONTAINERS[request.param](tmp_path / "set", files)


@pytest.mark.parametrize("top", ["", "my data (2)/"])
def test_classes_and_splits_come_from_folders_whatever_else_lies_there(contain, top):
    files = {top + name.replace("é", "e\u0301"): text for name, text in {**SET, **LITTER}.items()}
    found = read(contain(files))
    assert (content(found), found.warnings) == (EXPECTED, [])


@pytest.mark.parametrize("container", ["folder", "upload", "tar"])
def test_class_folders_whose_names_are_not_utf8_stay_apart(tmp_path, container):
    names = [os.fsdecode(name.encode("latin-1")) for name in ("männer", "mütter")]
    source = CONTAINERS[container](tmp_path / "set", {f"{n}/1.csv": table() for n in names})
    assert read(source).labels == [r"m\xe4nner", r"m\xfctter"]


def test_a_backslash_in_a_folders_name_survives_the_upload(tmp_path):
    files = {"a\\b/1.csv": table(), "a\\c/1.csv": table()}
    assert read(as_upload(tmp_path / "set", files)).labels == ["a\\b", "a\\c"]
    assert read(write_zip(tmp_path / "windows.zip", files)).labels == ["b", "c"]


def test_files_whose_names_look_the_same_are_not_taken_for_one(tmp_path):
    files = {"a/é.csv": table(), "a/e\u0301.csv": table()}
    assert "looks the same" in refusal(write_folder(tmp_path, files))


def test_a_pattern_gives_labels_splits_and_groups(contain):
    names = "x/turn_left_ann_1.csv", "x/test/stop_bo_12.csv", "x/list.csv"
    source = contain(dict.fromkeys(names, table((1, 2))))
    found = read(source, pattern="{label}_*o_{take:d}.CSV")
    assert (found.labels, found.splits, found.groups) == (["stop"], ["test"], {"take": ["12"]})
    assert "'x/list.csv', 'x/turn_left_ann_1.csv'" in found.warnings[0]
    assert read(source, pattern="{label}_{take:d}.csv").labels == ["stop_bo", "turn_left_ann"]
    assert "could be 'turn' or 'turn_left'" in refusal(source, pattern="{label}_{who}_{n:d}.csv")
    assert "matches data.pattern" in refusal(source, pattern="{label}.wav")


def test_an_empty_class_is_refused(contain):
    files = {**SET, "Train/dog/": "", "Train/dog/.DS_Store": "\0"}
    assert "the class 'dog' is empty" in refusal(contain(files))


def test_a_faulty_file_is_named_within_its_set(contain):
    message = refusal(contain({**SET, "Train/cat/3.csv": table((-1, 0))}))
    assert "Train/cat/3.csv: line 2: time -1 is negative" in message


@pytest.mark.parametrize(
    ("names", "labels", "splits", "note"),
    [
        ("bus/1 train/1", "bus train", "train train", None),
        ("a/test/1 a/train/1 b/val/1", "a a b", "test train validation", None),
        ("training_set/x/a/1 training_set/x/b/1", "a b", "train train", None),
        ("a/1 b/1 list", "a b", "train train", "'list.csv' is in no class's folder"),
        ("ann/left/1 bob/left/1", "ann bob", "train train", "is of class 'ann'"),
    ],
)
def test_layouts(tmp_path, names, labels, splits, note):
    found = read(write_folder(tmp_path, {f"{name}.csv": table() for name in names.split()}))
    assert (found.labels, found.splits) == (labels.split(), splits.split())
    assert [note in text for text in found.warnings] == ([True] if note else [])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a/": ""}, "holds no recordings"),
        ({**SET, "extra/cat/1.csv": table()}, "'extra' beside those of the splits"),
        ({**SET, "copy.zip": "PK"}, "archive 'copy.zip' beside other recordings"),
        ({"1.csv": table(), "2.csv": table()}, "sample 1.csv has no label"),
        ({**SET, "test/cow/1.csv": table()}, "class 'cow', which training never sees"),
        ({**SET, "Train/cat/1.wav": wav(tone(500))}, "must be alike"),
    ],
)
def test_layouts_that_cannot_be_trusted(tmp_path, files, cause):
    assert cause in refusal(write_folder(tmp_path, files), prepare)


def test_a_folder_of_one_archive_for_each_split(tmp_path):
    for split in ("Train", "test"):
        write_zip(tmp_path / f"{split}.zip", {n: t for n, t in SET.items() if n.startswith(split)})
    assert content(read(tmp_path)) == EXPECTED


def test_set_files_take_their_split_from_their_name(contain, tmp_path):
    raw = write_hdf5(tmp_path / "set.h5", [([0], [0])] * 2).read_bytes()
    sets = prepare(
        contain({f"shd/shd_{split}.h5": raw for split in ("train", "valid", "test")}),
        validation=0.1,
    )
    assert sets.validation.names == ["shd/shd_valid.h5:0", "shd/shd_valid.h5:1"]
    assert (sets.classes, len(sets.train), len(sets.test)) == (["0", "1"], 2, 2)


def test_a_link_to_a_folder_is_followed_unless_it_loops(tmp_path):
    folder = write_folder(tmp_path / "set", {"a/1.csv": table()})
    (folder / "b").symlink_to(write_folder(tmp_path / "elsewhere", {"1.csv": table()}))
    assert read(folder).labels == ["a", "b"]
    (folder / "a/up").symlink_to(folder)
    assert "link to a folder above" in refusal(folder)


@pytest.mark.parametrize("pack", [write_zip, write_tar])
@pytest.mark.parametrize("name", ["../out.csv", "a/../../out.csv", "..\\out.csv", "{}/out.csv"])
def test_an_archive_cannot_lead_out_of_its_folder(tmp_path, pack, name):
    archive = pack(tmp_path / "set", {**SET, name.format(tmp_path): table()})
    assert "leads out of the archive's folder" in refusal(archive)
    assert list(tmp_path.iterdir()) == [archive]


def test_an_archive_cannot_hold_links(tmp_path):
    target = str(write(tmp_path / "private.csv", table()))
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        link = zipfile.ZipInfo("a/1.csv")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, target)
    assert "'a/1.csv' is a link" in refusal(tmp_path / "set.zip")
    for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE):
        with tarfile.open(tmp_path / "set.tar", "w") as archive:
            link = tarfile.TarInfo("a/1.csv")
            link.type, link.linkname = kind, target
            archive.addfile(link)
        assert "out of the archive" in refusal(tmp_path / "set.tar")


@pytest.mark.parametrize("way", ["zip", "tar", "gzip", "npz", "zips in a zip"])
def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch, way):
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED", 1 << 20)
    path, zeros = tmp_path / "set", bytes(4 << 20)
    if way == "gzip":
        write(path, gzip.compress(zeros))
    elif way == "zips in a zip":
        inner = write_zip(path, {"a/1.bin": zeros[:600_000]}).read_bytes()
        write_zip(path, {"train.zip": inner, "test.zip": inner})
    else:
        (write_tar if way == "tar" else write_zip)(path, {"x.npy" if way == "npz" else "x": zeros})
    assert "the limit for a source of its size" in refusal(path)


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.xz"])
def test_a_cut_off_archive_is_refused_wherever_the_cut_falls(tmp_path, kind):
    whole = CONTAINERS[kind](tmp_path / "set", SET).read_bytes()
    length = len(whole.rstrip(b"\0"))
    for kept in {length // 2, length - 30, length // 1024 * 1024, length // 512 * 512} - {0}:
        assert "cut off" in refusal(write(tmp_path / "cut", whole[:kept]))


@pytest.mark.parametrize("name", ["a/1.csv", "a/1.wav", "a/1.bin", "list.csv"])
def test_a_zip_with_a_damaged_file_is_refused(tmp_path, name):
    with zipfile.ZipFile(path := tmp_path / "set.zip", "w") as archive:
        archive.writestr(name, text := table((123456, 1)))
    write(path, path.read_bytes().replace(text.encode(), text.replace("23", "32").encode()))
    assert f"is damaged or cut off (Bad CRC-32 for file {name!r}" in refusal(path)


def test_a_file_that_a_zip_calls_small_is_not_unpacked_whole(tmp_path):
    path = write_zip(tmp_path / "set.zip", {"a/1.bin": bytes(size := 100 << 20)})
    write(path, path.read_bytes().replace(size.to_bytes(4, "little"), (50).to_bytes(4, "little")))
    tracemalloc.start()
    try:
        assert "is damaged" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < size // 2
    finally:
        tracemalloc.stop()


def test_a_zipped_file_is_unpacked_once_however_often_it_is_listed(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKEPOD_HOME", str(tmp_path / "home"))
    recording = aedat2([(5, 1, 2, 1)])
    files = {"list.csv": "path,label\n" + "one.aedat,yes\n" * 9, "one.aedat": recording}
    copies = []

    def count(*_):
        on_disk = (path for path in (tmp_path / "home").rglob("*") if path.is_file())
        copies.append(sum(path.read_bytes() == recording for path in on_disk))

    assert len(open_recordings(str(write_zip(tmp_path / "set.zip", files)), Reading(), count)) == 9
    assert max(copies) == 1


RECORDINGS = {"rec/one.csv": table((5, 1)), "rec/zwö.csv": table((7, 2))}
MANIFEST = "path,label,speaker,split\nrec/one.csv,yes,Zoë,train\nrec/zwö.csv,3,bob,test\n"
LISTED = ("events", ["yes", "3"], ["train", "test"], {"speaker": ["Zoë", "bob"]})
MANIFESTS = {
    "clean": MANIFEST,
    "excel": ("Takes;;;\n;;;\n" + MANIFEST.replace(",", ";"))
    .replace("\n", "\r\n")
    .encode("cp1252"),
    "unicode text": MANIFEST.replace(",", "\t").replace("/", "\\").encode("utf-16"),
    "macos": MANIFEST.replace("ö", "o\u0308").replace("ë", "e\u0308"),
    "reordered": " Split ,Speaker,CLASS,File Name,\nTraining, Zoë ,yes,./rec/one.csv,\n"
    '\n,,,,\nTEST,bob,3.0,"rec/zwö.csv",',
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_every_way_of_saving_a_manifest_reads_the_same(tmp_path, name):
    files = {**RECORDINGS, "rec/unlisted.csv": "", "list.csv": MANIFESTS[name]}
    manifest = write_folder(tmp_path / "set", files) / "list.csv"
    archive = write_zip(tmp_path / "set.zip", {f"top/{n}": text for n, text in files.items()})
    for source in (manifest, manifest.parent, archive, uploaded(manifest, tmp_path)):
        assert content(read(source)) == (*LISTED, [[(5000, 1)], [(7000, 2)]])


def test_a_local_manifest_may_name_any_file_and_an_uploaded_one_only_its_own(tmp_path):
    write_folder(tmp_path, RECORDINGS)
    text = f"path,label\n../rec/one.csv,a\n{tmp_path}/rec/zwö.csv,b\n"
    manifest = write(tmp_path / "lists/list.csv", text)
    local, packed_up = read(manifest), read(uploaded(manifest, tmp_path))
    assert (content(local), local.names) == (content(packed_up), packed_up.names)
    assert "is a manifest, without its files" in refusal(write(tmp_path / "lists/upload", text))
    for row in text.splitlines()[1:]:
        archive = write_zip(tmp_path / "lists/upload", {"list.csv": f"path,label\n{row}"})
        assert "line 2: there is no file" in refusal(archive)


def test_one_manifest_for_each_split(tmp_path):
    lists = {"train.csv": "file,label\nrec/one.csv,a", "test.csv": "file,label\nrec/zwö.csv,a"}
    assert read(write_folder(tmp_path, {**RECORDINGS, **lists})).splits == ["test", "train"]
    write(tmp_path / "all.csv", MANIFEST)
    assert "several manifests" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MANIFEST.replace("one", "uno"), "line 2: there is no file 'rec/uno.csv'"),
        (MANIFEST.replace("test", "holdout"), "line 3: the split 'holdout' is none of"),
        (MANIFEST.replace("speaker", "class"), "both 'label' and 'class'"),
        ("path,label\n", "lists no files"),
        ("path,label,start\nrec/one.csv,a,0", "both a start and an end"),
        ("path,start,end\nrec/one.csv,,1", "line 2: the start is missing"),
        ("path,start,end\nrec/one.csv,2,1", "line 2: the end is not after the start"),
        ("path,start,end\nrec/one.csv,nan,1", "line 2: the start 'nan'"),
    ],
)
def test_a_faulty_manifest(tmp_path, text, cause):
    assert cause in refusal(write_folder(tmp_path, {**RECORDINGS, "list.csv": text}) / "list.csv")


def cut(tmp_path, recording, spans, header="start,end", **reading):
    rows = "".join(f"long,a,{start},{end}\n" for start, end in spans)
    write_folder(tmp_path, {"long": recording, "list.csv": f"path,label,{header}\n{rows}"})
    found = read(tmp_path, **reading)
    return [events_of(found, n) for n in range(len(found))]


@pytest.mark.parametrize(("header", "second"), [("start,end", 1), ("start_ms,End (ms)", 1000)])
def test_segments_start_at_zero_and_stop_before_their_end(tmp_path, header, second):
    recording = table((2000, 3), (500, 1), (1000, 2), (3500, 4))
    spans = np.array([(0.25, 1), (1, 2.5), (2.5, 3)]) * second
    assert cut(tmp_path, recording, spans, header) == [[(250_000, 1)], [(0, 2), (10**6, 3)], []]


def test_segments_in_another_unit_are_caught(tmp_path):
    message = refusal(tmp_path, cut, recording=table((900, 0)), spans=[(0, 500)])
    assert "ends at 0.9 s" in message
    assert "start_ms" in message


def test_segments_of_a_camera_count_from_whichever_zero_fits(tmp_path):
    recording = aedat2([(80_000_000 + n * 500_000, n, 0, 0) for n in range(6)])
    expected = [[(0, 2, 0, 0), (500_000, 3, 0, 0)]]
    assert cut(tmp_path, recording, [(81, 82)]) == cut(tmp_path, recording, [(1, 2)]) == expected
    both = {"recording": aedat2([(n * 500_000, n, 0, 0) for n in range(1, 6)]), "spans": [(1, 2)]}
    assert "set data.time_zero" in refusal(tmp_path, cut, **both)
    assert cut(tmp_path, **both, time_zero="clock") == expected


def test_a_segment_of_sound_is_encoded_as_a_file_of_it_would_be(tmp_path):
    quiet = tone(2000) / 50
    alone = events_of(read(write(tmp_path / "alone.wav", wav(quiet))))
    assert cut(tmp_path / "set", wav(np.concatenate([tone(300), quiet])), [(0.2, 0.4)]) == [alone]


class Dataset:
    """As tonic's and PyTorch's are: it has a length, and never raises IndexError."""

    def __len__(self):
        return 2

    def __getitem__(self, n):
        return np.array([(n, 5, 1000, 1)], [(name, int) for name in "xytp"]), np.int64(n)


def test_a_sequence_of_events_and_labels_can_be_uploaded(tmp_path):
    kind, labels, _, _, samples = content(read(uploaded(Dataset(), tmp_path)))
    assert (kind, labels, samples) == ("events", ["0", "1"], [[(1000, n, 5, 1)] for n in (0, 1)])
    columns = [
        ({"time_ms": [1.5], "channel": [4]}, 'say "a, b"'),
        ({"time_ms": [], "channel": []}, b"c"),
    ]
    found = content(read(uploaded(iter(columns), tmp_path)))
    assert (found[1], found[4]) == (['say "a, b"', "c"], [[(1500, 4)], []])
    assert read(uploaded([(np.eye(6), "a")], tmp_path)).kind == "frames"


def test_a_folder_of_arrays_is_not_taken_for_an_npz(tmp_path):
    stream = io.BytesIO()
    np.save(stream, np.eye(6))
    files = dict.fromkeys(["x.npy", "y.npy"], stream.getvalue())
    assert read(as_upload(tmp_path / "set", files)).names == ["x.npy", "y.npy"]
