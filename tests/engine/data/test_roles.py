"""Every column of a table gets a role, from the settings, the names and the values together."""

import random

import numpy as np
import pytest

from spikepod.errors import InputError
from spikepod.spec import JobSpec
from spikepod_engine import data
from spikepod_engine.data.inspect.report import inspect_recordings
from spikepod_engine.train.checkpoint import RunState
from tests.engine.data import making
from tests.engine.data.making import (
    camera,
    csv,
    dense,
    events_of,
    prepare,
    quiet,
    read,
    refusal,
    roles_of,
    write,
    write_folder,
)

RELEASED_CHECKSUM = "522c0d380a18a29fb08280641d5dec5f190474eabd3b78ba6fdf6ba540e25bfd"
ROWS = np.arange(24)
A, B = np.random.default_rng(1).normal(size=(2, 24)).round(3)
COUNTS = (500 + 100 * np.array([A, B])).astype(int)
T, X, Y, P = np.array(camera(24, 16, 16, start=0)).T


def labelled(tmp_path, text, **reading):
    return read(write(tmp_path / "a/1.csv", text).parents[1], **reading)


@pytest.mark.parametrize(
    ("header", "clock", "warning"),
    [
        ("time_s,u,v", ROWS / 50, None),
        ("Runtime [ms],u,v", 700 + 20 * ROWS, "'Runtime [ms]' is taken for the clock"),
        ("Zeit,u,v", ROWS / 50, "taken for s, which makes 50 rows"),
        ("", 1_712_000_000_000 + 20 * ROWS, "Column 1 is taken for the clock"),
        ("timestamp,u,v", [f"2024-05-02T23:59:59.{20 * n:03}+02:00" for n in ROWS], None),
        ("time,u,v", [f"02.05.2024 08:15:00.{20 * n:03}" for n in ROWS], None),
        ("time,u,v", [f"0 days 00:00:00.{20 * n:03}" for n in ROWS], None),
        ("time_ms,x,y", 20 * ROWS, None),
        ("time_ms,I,II", 20 * ROWS, None),
        ("time_ms,7,3", 20 * ROWS, None),
        ("time_ms,410.5,435.5", 20 * ROWS, None),
        ("Elapsed,1,2", ROWS / 50, "'Elapsed' is taken for the clock"),
        ("time_ms,Id,Iq", 20 * ROWS, None),
        ("Elapsed (ms),T,RH", 20 * ROWS, "'Elapsed (ms)' is taken for the clock"),
    ],
)
def test_a_clock_gives_the_rate_and_is_no_input(tmp_path, header, clock, warning):
    found = labelled(tmp_path, csv(header, clock, A, B))
    report = inspect_recordings(found)
    assert (report.kind, report.channels, report.duration) == (
        "frames",
        2,
        pytest.approx(0.48, 1e-4),
    )
    assert found.sample(0).values.tolist() == pytest.approx(np.c_[A, B].ravel())
    assert (warning in " ".join(found.warnings)) if warning else found.warnings == []


@pytest.mark.parametrize(
    ("header", "extra", "role"),
    [
        ("Sample", ROWS, "row number"),
        ("packet", ROWS % 16, "row number"),
        ("unix_time", 1_712_000_000 + ROWS / 50, "left out"),
        ("note", ["ok"] * 24, "left out"),
        ("activity", [3] * 24, "left out"),
        ("label", ROWS // 12, "label of each row"),
        ("battery", COUNTS[0], "input"),
    ],
)
def test_what_else_a_log_holds(tmp_path, header, extra, role):
    found = labelled(tmp_path, csv(f"time_s,u,v,{header}", ROWS / 50, A, B, extra))
    assert header in roles_of(found)[role]
    assert found.shape[2] == 2 + (role == "input")
    assert (header in " ".join(found.warnings)) == (role == "left out")


@pytest.mark.parametrize(
    "header", ["t_ms,I,II,V1", "t_ms,ch,ch2,ch3", "t_ms,T,P,x", "t (ms),X (raw),Y (raw),Z (raw)"]
)
def test_one_familiar_name_does_not_make_counts_events(tmp_path, header):
    found = labelled(tmp_path, csv(header, 4 * ROWS, *COUNTS, COUNTS[0][::-1]))
    assert (found.kind, found.shape) == ("frames", (1, 1, 3))


def test_where_two_readings_fit_each_offered_setting_works(tmp_path):
    path = write(tmp_path / "pen.csv", csv("time_ms,x,y", 10 * ROWS, *COUNTS))
    message = refusal(path)
    for columns, kind in ((["time", "x", "y"], "events"), (["time", "value", "value"], "frames")):
        assert f"data.columns=[{', '.join(columns)}]" in message
        assert read(path, columns=columns).kind == kind
    path = write(tmp_path / "cells.csv", csv("time_us,zelle", T, X))
    assert "data.roles={zelle: channel}" in refusal(path)
    assert events_of(read(path, roles={"zelle": "channel"})) == list(zip(T, X, strict=True))


def test_a_label_that_changes_along_a_log_does_not_make_rows_samples(tmp_path):
    path = write(tmp_path / "log.csv", csv("time_s,u,v,label", ROWS / 50, A, B, ROWS // 12))
    assert "'label' changes along the log" in refusal(path, prepare)
    found = read(path, roles={"time_s": "skip"})
    assert (found.kind, len(found), found.shape[2]) == ("features", 24, 2)


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ("Animal,trial", [ROWS // 12, ROWS // 6 % 2]),
        ("trial", [ROWS // 6]),
        ("Durchgang", [ROWS // 6]),
        ("subject,trial", [ROWS // 12, ROWS // 6 % 2]),
        ("Tier,trial", [ROWS // 12, ROWS // 6 % 2]),
    ],
)
@pytest.mark.parametrize(("name", "values"), [("unit", ROWS % 4), ("emg", A)])
def test_samples_are_told_apart(tmp_path, header, keys, name, values):
    text = csv(f"{header},label,time_ms,{name}", *keys, ROWS // 6 % 2, ROWS % 6 * 5, values)
    found = read(write(tmp_path / "set.csv", text))
    assert (found.labels, found.events.tolist()) == (list("0101"), [6] * 4)
    assert len(set(found.names)) == 4


def test_steps_with_no_clock_are_not_taken_for_samples_unsaid(tmp_path):
    text = csv("id,label,step,u,v", ROWS // 6, ROWS // 12, ROWS % 6, A, B)
    found = read(write(tmp_path / "a.csv", text))
    assert (found.kind, len(found), found.shape[2]) == ("frames", 4, 2)
    steps = np.arange(60)
    text = csv("u,v,label", np.sin(steps / 5), np.cos(steps / 4), steps // 30)
    assert "steps of a log" in read(write(tmp_path / "b.csv", text)).warnings[0]


@pytest.mark.parametrize("header", ["trial,sample", "sample,trial", "trial,sample,time_ms"])
def test_a_column_named_sample_may_count_a_trials_rows(tmp_path, header):
    known = {"trial": ROWS // 6, "sample": ROWS % 6, "time_ms": ROWS % 6 * 5}
    text = csv(f"{header},label,u", *map(known.get, header.split(",")), ROWS // 12, A)
    found = read(write(tmp_path / "a.csv", text))
    assert (found.labels, found.lengths.tolist()) == (list("0011"), [6] * 4)


def test_a_clock_that_jitters_is_no_input(tmp_path):
    clock = (ROWS + np.arange(24) * 7 % 10 * 0.08) / 50
    for name, columns in (("first", (clock, A, B)), ("last", (A, B, clock + 1.7e9))):
        assert labelled(tmp_path / name, csv("", *columns)).shape == (1, 1, 2)
    write(tmp_path / "array/a/1.npy", making.npy(np.c_[clock, A, B, A, B]))
    assert read(tmp_path / "array").shape == (1, 1, 4)
    assert "rises as a clock" in labelled(tmp_path / "among", csv("", A, clock, B)).warnings[0]


def test_names_that_only_look_like_a_clock_or_a_header_that_looks_like_a_row(tmp_path):
    for header in ("V,P,T", "1,2,3"):
        found = labelled(tmp_path / header, csv(header, A, B, A[::-1]))
        assert (found.shape, found.lengths.tolist()) == ((1, 1, 3), [24])


def test_an_identifier_or_the_labels_number_is_no_feature(tmp_path):
    label = np.where(ROWS < 12, "ill", "well")
    text = csv("patient_id,u,v,class_code,label", 1000 + 7 * ROWS, A, B, ROWS // 12, label)
    found = read(write(tmp_path / "a.csv", text))
    assert (len(found), roles_of(found)["left out"]) == (24, ["patient_id", "class_code"])
    text = csv("u,v,w,subject,y", A, B, A * B, ROWS // 6, ROWS % 2)
    assert read(write(tmp_path / "b.csv", text)).labels[:2] == ["0", "1"]


def test_trials_are_not_merged_unsaid(tmp_path):
    trial, times = ROWS // 6 % 2, ROWS % 6 * 5
    path = write(tmp_path / "a.csv", csv("trial,time_ms,unit", trial, times, ROWS % 2))
    assert "'trial' comes again" in read(path).warnings[0]
    text = csv("trial,time_ms,unit", trial, times, ROWS // 12)  # sorted by unit
    assert read(write(tmp_path / "b.csv", text)).warnings == []
    text = csv("animal,trial,time_ms,unit", ROWS // 12, trial, times, ROWS // 12)
    assert read(write(tmp_path / "c.csv", text)).groups == {"animal": list("0011")}
    text = csv("stim,rep,time_ms,unit", ROWS // 12, trial, times, ROWS % 2)
    assert read(write(tmp_path / "d.csv", text)).labels == list("0011")


def test_a_property_of_the_units_splits_no_samples(tmp_path):
    unit, trial = ROWS // 12, ROWS // 4 % 3
    text = csv("trial,time_ms,unit,depth,group", trial, ROWS % 4, unit, 40 * unit, unit)
    found = read(write(tmp_path / "set.csv", text))
    assert (len(found), roles_of(found)["left out"]) == (3, ["depth", "group"])


def test_logs_of_different_rates_agree(tmp_path):
    def log(rate, hertz, times=None):
        times = np.arange(rate) / rate if times is None else times
        return csv("time_s,u", times + 100, np.sin(2 * np.pi * hertz * times).round(6))

    uneven = np.delete(np.arange(50), [7, 30]) / 50
    files = {"a/1.csv": log(50, 1), "a/2.csv": log(100, 1), "a/3.csv": log(50, 1, uneven)}
    sets = prepare(write_folder(tmp_path / "set", files | {"b/1.csv": log(50, 2)}), steps=50)
    x = dense(sets)
    assert (sets.encoding.dt, x[1]) == (0.02, pytest.approx(x[0], abs=1e-6))
    assert x[2] == pytest.approx(x[0], abs=0.01)
    assert "resampled to 50 Hz" in " ".join(sets.warnings)
    new = data.load(str(write(tmp_path / "new.csv", log(25, 1))), sets.encoding, quiet)
    assert new.batch(np.arange(1)).dense(1)[0, :49] == pytest.approx(x[0, :49], abs=0.04)


def test_a_row_stays_a_step_unless_resampling_is_asked_for(tmp_path):
    text = csv("time_ms,u", 10 * ROWS, ROWS % 4 + 0.5)
    folder = write_folder(tmp_path, {"a/1.csv": text, "b/1.csv": text})
    sets = prepare(folder, steps=24, dt=0.04)
    assert dense(sets)[0, :4, 0].tolist() == [0.5, 1.5, 2.5, 3.5]
    assert "Set data.resample" in sets.warnings[0]
    assert dense(prepare(folder, steps=6, dt=0.04, resample=True))[0, :, 0].tolist() == [2] * 6


def test_a_manifest_cuts_a_log_and_the_index_keeps_its_place(tmp_path):
    files = {
        "log.csv": csv("time_s,u", 100 + ROWS / 10, ROWS % 5 + 0.5),
        "list.csv": "path,label,start,end\nlog.csv,a,100.2,100.5\nlog.csv,b,101,102\n",
    }
    found = read(write_folder(tmp_path, files))
    assert found.sample(0).values.tolist() == [2.5, 3.5, 4.5]
    assert found.lengths.tolist() == [3, 10]
    assert found.timing["origin"].tolist() == [100_200_000, 101_000_000]


def test_named_channels_are_the_same_in_every_file_and_in_the_model(tmp_path):
    head = "time_ms,electrode\n"
    files = {"a/1.csv": head + "0,B10\n1,B2\n", "b/1.csv": head + "0,A1\n1,B10\n"}
    sets = prepare(write_folder(tmp_path / "set", files), steps=2, dt=0.001)
    assert sets.encoding.features == ["A1", "B2", "B10"]
    assert dense(sets).argmax(2).tolist() == [[2, 1], [0, 2]]
    new = data.load(str(write(tmp_path / "new", head + "0,Z\n1,B10\n")), sets.encoding, quiet)
    assert new.batch(np.arange(1)).channels.tolist() == [2]
    assert "Left out: 'Z'" in new.warnings[0]


def test_spikes_before_the_stimulus_keep_their_alignment(tmp_path):
    path = write(tmp_path / "a.csv", "trial,time_s,unit\n1,-0.2,0\n1,0.1,1\n2,-0.05,0\n")
    assert "data.time_zero to where samples start, in seconds (-0.2 " in refusal(path)
    found = read(path, time_zero=-0.2)
    assert [events_of(found, n) for n in (0, 1)] == [[(0, 0), (300_000, 1)], [(150_000, 0)]]
    assert "before data.time_zero" in read(path, time_zero=-0.1).warnings[0]


def test_a_models_columns_give_way_to_a_clear_header_and_a_setting_does_not(tmp_path):
    folder = write_folder(tmp_path / "set", {"a/1.csv": "0,1\n", "b/1.csv": "1,0\n"})
    sets = prepare(folder, columns=["time", "channel"], time_unit="ms", steps=2, dt=0.001)
    path = str(write(tmp_path / "new.csv", "channel,time\n0,1\n"))
    for settings, channel in (({}, 0), ({"columns": ["time", "channel"]}, 1)):
        new = data.load(path, sets.encoding, quiet, settings=settings)
        assert new.batch(np.arange(1)).channels.tolist() == [channel]


def test_a_setting_that_does_not_apply_is_reported(tmp_path):
    path = write(tmp_path / "a.csv", "time_ms,unit\n1,2\n")
    said = " ".join(read(path, axes=["time"], roles={"swep": "sample"}, time_unit="s").warnings)
    assert all(word in said for word in ("data.axes", "'swep'", "data.time_unit"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (csv("t_us,x,y,p", T, X, Y, ROWS % 3 - 1), "three polarities"),
        (csv("t_us,x,y,a,b", T, X, Y, P, 1 - P), "both 'a' and 'b' could be the polarity"),
        (csv("time_s,u", np.r_[ROWS[1:], 10**6], A), "line 25: the clock jumps"),
        ("@problemName a\n@data\n1,2,3:4,5,6:a\n", "sktime"),
    ],
)
def test_tables_that_are_refused_by_cause(tmp_path, text, cause):
    assert cause in refusal(write(tmp_path / "a.csv", text))


def test_labels_as_savetxt_and_people_write_them(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.c_[A, B, A, B, ROWS % 2], delimiter=",")
    assert read(tmp_path / "a.csv").labels[:2] == ["0", "1"]
    path = write(tmp_path / "b.csv", "trial,label,t_ms,ch\n1,Up,1,0\n1,up,2,1\n")
    assert read(path).labels == ["Up"]


NAMES = (
    ["t_us", "Time (µs)", "timestamp_us", "ts [us]", "Elapsed (us)"],
    ["x", "X", "x_pos", "col"],
    ["y", "Y", "y_pos", "line"],
    ["p", "Polarity", "sign", "ON/OFF", "flag"],
)
EXTRAS = {"id": ROWS + 1, "gain": A, "note": ["ok"] * 24, "level": COUNTS[0]}


def any_layout(draw):
    polarity = draw.choice([P, 2 * P - 1, P == 1])
    columns = [(draw.choice(n), c) for n, c in zip(NAMES, (T, X, Y, polarity), strict=True)]
    columns += draw.sample(list(EXTRAS.items()), draw.randint(0, 3))
    draw.shuffle(columns)
    arrays = {name.replace("/", ""): np.array(column) for name, column in columns}
    arrays = {n: a.astype("S") if a.dtype.kind == "U" else a for n, a in arrays.items()}
    match draw.choice(["text"] * 4 + ["records", "npz", "hdf5"]):
        case "records":
            return making.npy(np.rec.fromarrays(list(arrays.values()), names=list(arrays)))
        case "npz":
            return making.npz(**arrays)
        case "hdf5":
            return making.hdf5({f"camera/{name}": array for name, array in arrays.items()})
    columns = [("", ROWS)] * draw.randint(0, 1) + columns
    text = csv(",".join(name for name, _ in columns), *(column for _, column in columns))
    above = draw.choice(["", "# time, x and y of a camera\n", "16 16\n", "Recording 3\n\n"])
    return (above + text.replace(",", draw.choice(",;\t"))).encode(draw.choice(["utf-8", "utf-16"]))


def test_any_layout_gives_the_same_events_or_a_message(tmp_path):
    draw, read_rightly = random.Random(0), 0
    for number in range(80):
        path = write(tmp_path / str(number), content := any_layout(draw))
        try:
            found = read(path)
        except InputError as error:
            assert "data." in str(error), content  # noqa: PT017
            continue
        assert events_of(found) == sorted(zip(T, X, Y, P, strict=True)), content
        read_rightly += 1
    assert read_rightly > 30


@pytest.mark.parametrize(
    "above", ["# in seconds, x, y, polarity\n", "16 16\n", "% by a sensor 2\n"]
)
def test_comments_and_a_size_above_bare_events(tmp_path, above):
    text = above + csv("", T, X, Y, P).replace(",", " ")
    found = read(write(tmp_path / "a.txt", text), time_unit="us")
    assert events_of(found) == sorted(zip(T, X, Y, P, strict=True))
    assert found.stated_shape == ((2, 16, 16) if above[0] == "1" else None)


def test_a_run_on_logs_that_the_first_release_paused_can_resume(tmp_path):
    text = "time_ms,x,y,z\n0,1,5,0\n20,0,0,2\n41,0,3,0\n60,2,0,-1\n"
    sets = prepare(write_folder(tmp_path, {"a/1.csv": text, "b/1.csv": text}), steps=4)
    spec = JobSpec(data=sets.resolved)
    paused = JobSpec(data=sets.resolved.model_copy(update={"dt": 0.001}))
    state = RunState(spec=paused, data_checksum=RELEASED_CHECKSUM)
    assert sets.resolved.dt == 0.02
    state.check_matches(spec, sets.checksum)
