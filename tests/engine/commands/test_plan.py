"""`spikepod plan`."""

import json
from pathlib import Path

import pytest

PAPER = Path(__file__).parents[3] / "examples" / "paper-shd.yaml"
SIZES = ("--set", "resources.backend=ipu", "--inputs", 700, "--classes", 20, "--busiest-step", 48)


def test_the_papers_network_with_its_tile_map(cli):
    text = cli("plan", PAPER, *SIZES).stdout
    assert "700-974-974-974-20" in text
    picture = "".join(text.split("IPU 0\n")[1].splitlines()[:23])
    assert picture == "·" + "0" * 487 + "1" * 487 + "2" * 487 + "R" * 10


def test_several_ipus_as_json(cli):
    plan = json.loads(cli("plan", PAPER, *SIZES, "--set", "resources.devices=2", "--json").stdout)
    assert plan["fits"]
    assert [layer["ipu"] for layer in plan["layers"]] == [0, 0, 1, 1]
    assert plan["device"]["link_bytes_per_step"] == 2 * 48 * (2 + 48) * 4


def test_a_plan_that_does_not_fit_is_still_shown(cli):
    result = cli("plan", PAPER, *SIZES, "--set", "train.batch_size=1000", "--json", status=2)
    plan = json.loads(result.stdout)
    assert not plan["fits"]
    assert plan["device"]["tile_bytes"] > plan["device"]["usable_tile_bytes"]
    assert "train.batch_size" in result.stderr


def test_a_refusal_names_the_guess_behind_it(cli):
    result = cli("plan", PAPER, *SIZES[:-2], status=2)
    assert "usable, on a list hub" in result.stdout
    assert "--busiest-step: not given, so all 700 inputs" in result.stderr


def test_a_gpu_is_not_said_to_have_room(cli):
    text = cli("plan", PAPER, *SIZES, "--set", "resources.backend=cuda").stdout
    assert "177.2 MiB" in text
    assert "yes, on a GPU with that much memory free" in text


def test_the_cpus_plan_takes_its_sizes_from_the_data(cli, tmp_path):
    spec = tmp_path / "spec.yaml"
    spec.write_text("data: {source: randman}\nmodel: {layers: [{size: 8}]}")
    text = cli("plan", spec).stdout
    assert "host memory" in text
    assert "tiles" not in text
    huge = ("--set", "model.layers=[{size: 65536}, {size: 65536}, {size: 65536}, {size: 65536}]")
    assert "this machine has" in cli("plan", spec, *huge, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--inputs", 700], "both --inputs and --classes"),
        (["--inputs", 7, "--classes", 2, "--busiest-step", 8], "more than --inputs"),
        (["--set", "data.source=dataset:mine"], "lives in the service"),
    ],
)
def test_sizes_that_cannot_be_known_are_refused(cli, arguments, words):
    assert words in cli("plan", PAPER, *arguments, status=2).stderr
