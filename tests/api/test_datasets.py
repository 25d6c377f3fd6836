"""A dataset keeps how it is read, and what its report rules out is refused at submission."""

import json

import numpy as np
import pytest

from spikepod.client.transfers import digest_of
from spikepod.errors import Conflict, InputError, SpecError
from spikepod.spec import parse_spec

EVENT = [("x", "u2"), ("y", "u2"), ("p", "u1"), ("t", "i8")]


@pytest.fixture(scope="module")
def camera(api, tmp_path_factory):
    """Two classes of 8 × 6 pixels, whose times are milliseconds but do not say so."""
    folder = tmp_path_factory.mktemp("camera")
    for n in range(4):
        (folder / "ab"[n % 2]).mkdir(exist_ok=True)
        np.save(folder / "ab"[n % 2] / f"{n}.npy", np.array([(n, 0, 0, 1), (7, 5, 1, 90)], EVENT))
    api.client.add_dataset("camera", folder, time_unit="ms", audio={"bands": 20})
    return folder


def taps(folder, header="sample,label,time,channel\n"):
    rows = "".join(f"{n // 2},{'ab'[n // 2 % 2]},{10 + n},{n % 3}\n" for n in range(8))
    (folder / "taps.csv").write_text(header + rows)
    return folder / "taps.csv"


def spec(name="camera", **data):
    return {"data": {"source": f"dataset:{name}", **data}}


def test_the_reading_is_a_default_that_the_spec_overrides(api, camera):
    def submitted(document):
        data = api.client.submit(document).record.spec["data"]
        return data["time_unit"], data["audio"]["bands"], data["audio"]["levels"]

    assert api.client.dataset("camera").reading == {"time_unit": "ms", "audio": {"bands": 20}}
    assert submitted(spec()) == submitted(spec(time_unit=None)) == ("ms", 20, 4)
    assert submitted(spec(time_unit="us", audio={"levels": 2})) == ("us", 20, 2)
    assert submitted(spec(audio={"bands": 40})) == ("ms", 40, 4)
    assert submitted(parse_spec(spec(audio={"levels": 2})).model_dump()) == ("ms", 20, 2)


def test_a_sweep_takes_the_reading_and_may_vary_it(api, camera):
    filled = parse_spec(spec()).model_dump()
    api.client.submit_sweep(filled, grid={"data.audio.bands": [30, 40]})
    runs = [job.record.spec["data"] for job in api.client.jobs(limit=2)]
    assert [(d["time_unit"], d["audio"]["bands"]) for d in runs] == [("ms", 40), ("ms", 30)]


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ({"group_by": "speaker"}, "data.group_by"),
        ({"sensor": {"width": 4, "height": 6}}, "data.sensor"),
        ({"crop": {"width": 9, "height": 2}}, "data.crop"),
        ({"channels": 7}, "data.channels"),
        ({"source": "randman", "test": "dataset:camera"}, "data.time_unit"),
    ],
)
def test_a_job_that_would_fail_is_refused(api, camera, data, field):
    with pytest.raises(SpecError, match="the dataset 'camera'") as refusal:
        api.client.submit(spec(**data))
    assert refusal.value.problems[0].field == field


def test_the_plan_counts_the_picture_and_a_larger_sensor(api, camera):
    def parameters(**data):
        return api.client.check(spec(**data) | {"model": {"layers": [{"size": 1}]}}).plan[
            "parameters"
        ]

    assert parameters(sensor={"width": 10, "height": 10}) - parameters() == 2 * (100 - 48)
    assert parameters() - parameters(pool=2) == 2 * (48 - 12)


def test_a_reading_is_changed_from_the_command_line(api, cli, tmp_path):
    cli("data", "add", "taps", taps(tmp_path), env=api.environment)
    with pytest.raises(SpecError, match="time_unit: nothing says what unit"):
        api.client.submit(spec("taps"))
    earlier = api.client.submit(spec("taps", time_unit="s"))
    answer = cli("data", "set", "taps", "data.time_unit=ms", "--json", env=api.environment)
    assert json.loads(answer.stdout)["report"]["duration"] == pytest.approx(0.017)
    assert api.client.submit(spec("taps")).record.spec["data"]["time_unit"] == "ms"
    assert earlier.refresh().record.spec["data"]["time_unit"] == "s"


@pytest.mark.slow
def test_a_reading_is_not_lost_to_a_bad_one_or_to_a_second_upload(api, tmp_path):
    file, columns = taps(tmp_path, "p,q,r,s\n"), ["sample", "label", "time", "channel"]
    reading = {"time_unit": "ms", "columns": columns}
    with pytest.raises(InputError, match=r"data\.columns"):
        api.client.add_dataset("kept", file)
    assert api.http.head(f"/blobs/{digest_of(file)}").is_success  # for the dialog's next try
    api.client.add_dataset("kept", file, **reading)
    with pytest.raises(InputError, match="has 4 columns, but"):
        api.client.set_dataset_reading("kept", columns=["time", "channel"])
    with pytest.raises(Conflict, match="reads it in another way"):
        api.client_for("bob").add_dataset("kept", file, time_unit="s")
    assert api.client.add_dataset("kept", file).reading == reading
    assert api.client.set_dataset_reading("kept", columns=columns).report["kind"] == "unitless"


@pytest.mark.slow
def test_a_job_trains_on_the_times_that_its_dataset_was_given(api, camera, tmp_path):
    job = api.client.submit(
        spec(steps=10) | {"train": {"epochs": 1}, "resources": {"priority": 1, "threads": 1}}
    )
    worker = api.worker("w")
    run = job.wait().download(tmp_path / "run")
    worker.stop()
    assert "dt: 0.0091" in (run / "spec.yaml").read_text()
