"""Tables as people save them."""

import gzip

import numpy as np
import pytest

from spikepod.sources import table
from spikepod_engine import data
from tests.engine.data.making import (
    content,
    dense,
    events_of,
    prepare,
    quiet,
    read,
    refusal,
    write,
    write_folder,
)

CLEAN = "time_ms,channel\n0.5,3\n12.25,1400\n1200.5,7\n"
EVENTS = [(500, 3), (12_250, 1400), (1_200_500, 7)]
GERMAN = "Time (ms);Channel\r\n0,5;3\r\n12,25;1.400\r\n1.200,5;7\r\n"
SAME = {
    "clean": CLEAN,
    "reversed and unsorted": "Neuron ID,TIME_MS\n7,1200.5\n3,0.5\n1400,12.25",
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "#  time (ms)   unit\n   0.5   3\n  12.25\t1400\n1200.5   7  \n",
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": GERMAN,
    "thousands spaces": GERMAN.replace("1.", "1\u202f"),
    "quoted decimal commas": 'time_ms,channel\n"0,5",3\n"12,25",1400\n"1200,5",7\n',
    "quoted thousands": 'time_ms,channel\n0.5,3\n12.25,"1,400"\n"1,200.5",7\n',
    "a date beside decimal commas": "day;t_ms;ch\n1.2.2025;0,5;3\n1.2.2025;12,250;1.400\n;1200,5;7",
    "a list beside decimal points": 't_ms,ch,tags\n0.5,3,"1,2"\n12.250,1400,\n1200.5,7,\n',
    "exponents": "time_s,channel\n5e-4,3.0\n1.225E-2,1.4e3\n1.2005,7\n",
    "title": "Spike times, channel by channel\nFile,a.csv\nTime,12:30\nRows,3\n\n" + CLEAN,
    "units row": CLEAN.replace("time_ms,channel", "time,channel\n[ms],-"),
    "excel's hint": "sep=;\n" + GERMAN,
    "blank rows": CLEAN.replace("\n12", "\n\n  \n,\n# a pause\n12") + ",\n,\n",
    "more columns": ',time_ms,note,channel,\n0,0.5,"a, b\nc",3,\n1,12.25,,1400,\n2,1200.5,x,7,\n',
    "r's write.table": '"time_ms" "channel"\n"1" 0.5 3\n"2" 12.25 1400\n"3" 1200.5 7\n',
    "r, some rows": '"time_ms","channel"\n"9",0.5,3\n"4",12.25,1400\n"17",1200.5,7\n',
    "r, no quotes": "time_ms\tchannel\n1\t0.5\t3\n2\t12.25\t1400\n3\t1200.5\t7\n",
    "matlab's timetable": "Time,channel\n0.0005 sec,3\n0.01225 sec,1400\n1.2005 sec,7\n",
    "matlab's comments": "% spikes\n% " + CLEAN.replace(",", " "),
    "code fence": f"```csv\n{CLEAN}```\n",
    "old mac": CLEAN.replace("\n", "\r"),
    "csv writer on windows": CLEAN.replace("\n", "\r\r\n"),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": "t (µs),unit\n500,3\n12250,1400\n1200500,7\n".encode("cp1252"),
    "title in shift-jis": f"測定結果\n{CLEAN}".encode("shift_jis"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("block", [8, table.BLOCK_CHARACTERS])
@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_reads_the_same(tmp_path, monkeypatch, name, block):
    monkeypatch.setenv("SPIKEPOD_HOME", str(tmp_path))
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", block)
    found = read(write(tmp_path / "events.csv", SAME[name]))
    assert content(found) == ("events", [None], ["train"], {}, [EVENTS])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("12.25", "NaN"), "line 3: the time is NaN"),
        ("Title\n\n" + CLEAN.replace("\n12.25", "\n\n-1"), "line 6: time -1 is negative"),
        (CLEAN.replace("1400", "-2"), "line 3: channel -2 is negative"),
        (CLEAN.replace("1400", "2.5"), "line 3: channel 2.5 is not a whole number"),
        (CLEAN.replace("1400", "99999999999"), "line 3: channel 99999999999 is out of the range"),
        (CLEAN.replace("12.25", "n/a"), "line 3, column 'time_ms': 'n/a' is not a number"),
        (CLEAN.replace("1400", "1,400"), "line 3 has 3 values"),
        ("time_ms,channel,note\n1,2\n3,4,5,6\n", "line 3 has 4 values"),
        ("time_ms,channel\n1,5,3\n2,25,4\n", "is a comma part of a number?"),
        ("time,channel\n1 sec,3\n2 min,4\n", "'2 min' is not a number"),
        ("audio_path,label\na.wav,yes\n", "a manifest calls that column path"),
        (CLEAN[:-3], "line 4, column 'channel': a value is missing"),
        ('time_us,channel\n"33,086",1\n', "decimals or for thousands"),
        ("time_us;channel\n33.086;1\n", "decimals or for thousands"),
        ("time_ms,channel,unit\n1,2,3\n", "both 'channel' and 'unit'"),
        ("time_ms,amplitude\n1,2\n", "neither a channel nor x and y"),
        ("zeit,kanal\n1,2\n", "no time column among 'zeit', 'kanal'"),
        ("5,1\n3,2\n9,2\n", "set data.columns"),
        ("?,3\n1.5,4\n2.5,5\n", "line 1, column 1: '?' is not a number"),
        ("x,y,p,t_us\n0,1,2,5\n1,1,1,6\n", "Write polarity as 0 and 1"),
        ("time_ms,channel,label\n1,2,a\n2,2,b\n", "line 3: 'label' changes within one sample"),
        ("a,b,c,d,label\n1,2,3,4,кошка\n".encode("cp1251"), "save the file as UTF-8"),
        ("1,2,3,4,5\n6,7,8,9,10\n", "data.label_column"),
        ("Just some words.\n", "holds no table"),
        ("a/1.wav,3\nb/1.wav,4\n", "a manifest starts with the line path,label"),
        ("", "is empty"),
        (CLEAN.replace("12.25", "\x1b[2J"), r"'\x1b[2J' is not a number"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, cause):
    assert cause in refusal(write(tmp_path / "events.csv", text))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("0.5,3\n12.25,1400\n1200.5,7\n", None),
        ("Recorded on 3 May\n\n3;0,5\n1400;12,25\n7;1200,5\n", None),
        ("0,1\n0.5,3.0\n12.25,1400.0\n1200.5,7.0\n", None),
        (",0,1\n0,0.5,3\n1,12.25,1400\n2,1200.5,7\n", None),
        ('"V1" "V2"\n"1" 0.5 3\n"2" 12.25 1400\n"3" 1200.5 7\n', None),
        ("Var1,Var2\n3,0.5\n1400,12.25\n7,1200.5\n", None),
        ("9 3 0.5\n9 1400 12.25\n9 7 1200.5\n", ["skip", "channel", "time"]),
        ("zeit,kanal\n0.5,3\n12.25,1400\n1200.5,7\n", ["time", "channel"]),
        ("unit,channel,t\n1,3,0.5\n1,1400,12.25\n1,7,1200.5\n", ["skip", "channel", "time"]),
        ("channel,time_ms\n0.5,3\n12.25,1400\n1200.5,7\n", ["time", "channel"]),
    ],
)
def test_columns_come_from_the_spec_then_the_header_then_the_values(tmp_path, text, columns):
    found = read(write(tmp_path / "events.txt", text), time_unit="ms", columns=columns)
    assert events_of(found) == EVENTS


def test_a_guess_is_reported_and_must_be_the_same_for_all_files(tmp_path):
    folder = write_folder(tmp_path, {"a/1.csv": "0.5,3\n", "b/1.csv": "1.5,2\n"})
    sets = prepare(folder, time_unit="ms", steps=2)
    assert "read as time, channel" in sets.warnings[0]
    assert sets.encoding.reading.columns == ["time", "channel"]
    write(folder / "b/2.csv", "2,1.5\n")
    assert "b/2.csv has other columns" in refusal(folder)


@pytest.mark.parametrize(
    "text",
    [
        "t_us,x,y,p\n10,4,2,0\n2000,0,3,1\n",
        "x,y,polarity,t_us\n4,2,-1,10\n0,3,+1,2000\n",
        "t_us,x,y,on\n10,4,2,False\n2000,0,3,TRUE\n",
        "x,y,p,t_us\n5,3,1,10\n1,4,2,2000\n",
        "4,2,0,10\n0,3,1,2000\n",
        "0,1,2,3\n4,2,0,10\n0,3,1,2000\n",
        ",0,1,2,3\n0,4,2,0,10\n1,0,3,1,2000\n",
    ],
)
def test_camera_tables(tmp_path, text):
    found = read(write(tmp_path / "events.csv", text), time_unit="us")
    assert events_of(found) == [(10, 4, 2, 0), (2000, 0, 3, 1)]


def test_calendar_times_start_at_the_first_event(tmp_path):
    text = "time_s,channel\n1700000000.250001,1\n1700000000.75,2\n"
    assert events_of(read(write(tmp_path / "events.csv", text))) == [(0, 1), (499_999, 2)]


@pytest.mark.parametrize("label", ["label", "cue"])
def test_one_table_holds_a_set(tmp_path, label):
    text = (
        f"trial,{label},subject,split,t_ms,ch\n"
        "b,Left,Zoë,train,2,1\na,3.0,bob,Test,1,0\nb,Left,Zoë,train,4,5\nc,left,Bob,,3,3\n"
    )
    found = read(write(tmp_path / "trials.csv", text.encode("cp1252")), label_column="cue")
    assert found.names == ["b", "a", "c"]
    assert content(found)[1:] == (
        ["Left", "3", "Left"],
        ["train", "test", "train"],
        {"subject": ["Zoë", "bob", "bob"]},
        [[(2000, 1), (4000, 5)], [(1000, 0)], [(3000, 3)]],
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_one_accent_among_many_plain_rows_is_read(tmp_path, encoding, place):
    rows = ["a,left,1,0\n" * 8000, "b,left,1,0\n" * 8000]
    rows.insert(place, "c,café,1,0\n")
    text = "trial,label,t_ms,ch\n" + "".join(rows)
    assert read(write(tmp_path / "trials.csv", text.encode(encoding))).labels[place] == "café"


@pytest.mark.parametrize(
    "trials", [("10", "0"), ("7", "07"), ("0", "00"), (str(2**53), str(2**53 + 1))]
)
def test_numbered_trials_keep_their_spelling(tmp_path, trials):
    text = "trial,label,t_us,ch\n" + "".join(f"{t},1,{n},0\n" for t in trials for n in (1, 2))
    found = read(write(tmp_path / "trials.csv", text))
    assert [name.rpartition(":")[2] for name in found.names] == list(trials)


def test_a_digit_in_full_width_is_no_other_trial_or_class(tmp_path):
    text = "trial,label,t_us,ch\n1,0,1,0\n\uff11,0,2,0\n2,\uff10,1,0\n2,0,2,0\n3,1,1,0\n"
    found = prepare(write(tmp_path / "trials.csv", text), validation=0)
    assert (len(found.train), found.classes) == (3, ["0", "1"])


def test_whole_numbers_may_have_more_than_64_bits(tmp_path):
    text = f"t_us,ch,value\n1,0,007\n2,1,{2**70}\n"
    assert read(write(tmp_path / "events.csv", text)).sample(0).values.tolist() == [7, 2**70]


@pytest.mark.parametrize(
    ("header", "row", "label_column"),
    [
        ("", "{n}.5,0,0,9,{label}", None),
        ("", "{label},{n}.5,0,0,9", None),
        ("0,1,2,3,4\n", "{n}.5,0,0,9,{label}", None),
        (",0,1,2,3,4\n", "{n},{n}.5,0,0,9,{label}", None),
        ('"a" "b" "c" "d" "kind"\n', '"1{n}" {n}.5 0 0 9 {label}', None),
        (",z,a,Class,b,c\n", "{n},{n}.5,0,{label},0,9", "class"),
        ("id,a,digit,b,c,d\n", "{n},{n}.5,{label},0,0,9", "Digit"),
    ],
)
def test_rows_of_features(tmp_path, header, row, label_column):
    text = header + "".join(row.format(n=n, label=n // 2) + "\n" for n in range(4))
    found = read(write(tmp_path / "rows.csv", text), label_column=label_column)
    assert (found.kind, found.labels, found.shape) == ("features", list("0011"), (1, 1, 4))
    assert found.sample(2).values.tolist() == [2.5, 9]


def test_a_grid_in_a_class_folder_is_time_by_channel(tmp_path):
    folder = write_folder(tmp_path, {"a/1.csv": "0,0,1,0,0\n0,0,0,0,1\n"})
    assert content(read(folder)) == ("frames", ["a"], ["train"], {}, [[(0, 2), (1, 4)]])


def test_a_label_is_not_taken_for_a_header_or_a_comment(tmp_path):
    labels = ["#", "target", "#", "target"]
    path = write(tmp_path / "rows.csv", "".join(f"{label},1,2,3,4,5.5\n" for label in labels))
    assert read(path).labels == labels


def test_a_grids_own_label_does_not_leak_into_its_input(tmp_path):
    folder = write_folder(tmp_path, {"a/1.csv": "time,emg1,emg2,label\n0.5,0,1,3\n"})
    assert events_of(read(folder)) == [(0, 1)]


def test_an_event_that_looks_like_pandas_header_is_kept(tmp_path):
    found = read(write(tmp_path / "events.csv", "0,1\n0.5,3\n"), time_unit="ms")
    assert events_of(found) == [(0, 1), (500, 3)]


@pytest.mark.parametrize("header", ["time,x,y,z", "t_ms,ch0,ch1,ch2"])
@pytest.mark.parametrize(("last", "columns"), [(30, None), (95, ["skip", *["value"] * 3])])
def test_a_sensors_log_is_time_by_channel(tmp_path, header, last, columns):
    text = f"{header}\n0,0,5,0\n10,0,0,0\n21,0,0,0\n{last},2,0,-1\n"
    folder = write_folder(tmp_path, {"a/1.csv": text, "b/1.csv": text})
    sets = prepare(folder, columns=columns, steps=4)
    assert dense(sets)[0].tolist() == [[0, 5, 0], [0, 0, 0], [0, 0, 0], [2, 0, -1]]
    again = data.load(str(folder / "a/1.csv"), sets.encoding, quiet)
    assert (again.batch(np.arange(1)).dense(3) == dense(sets)[:1]).all()
