"""Whatever is sent as a spec, a draft or a sweep, the answer is small and is no 500."""

import json
import os
import random
import time
from itertools import count

import pytest
from pydantic import ValidationError

from spikepod.spec import JobSpec
from spikepod.sweeps.search import parse_sweep
from spikepod_api import sweep_admission
from spikepod_engine import backends
from spikepod_store.accounts.users import User
from spikepod_store.settings import Settings
from spikepod_store.store import Store
from tests.harness.deployment import Deployment

ROUNDS = int(os.environ.get("SPIKEPOD_TEST_FUZZ_ROUNDS", 30))
SPEC = {"data": {"source": "randman"}}
YAML = "data: {source: randman}\n"
KEYS = [key.replace("layers.", "layers.0.") for key in JobSpec.key_paths()]
NUMBERS = [0, 1, -1, 2, 0.5, 1e-320, 1e-30, 1e20, 10**20 + 1, 2**31, 2**63, 1e308, 10**400]
NUMBERS += [-(10**400), 65_536, 100_000, float("nan"), float("inf")]
VALUES = [*NUMBERS, None, True, "", " ", "\0", "\ud800", "1e999", "nan%", "٣", "x" * 5000, [], {}]
VALUES += [
    "job:1",
    "job:" + "9" * 9,
    "dataset:a",
    "dataset:\0",
    "sha256:" + "0" * 64,
    "{a}{",
    "ipu",
]
VALUES += [[[]], [None], [1, 10**400], [{}], {"": {}}, {"width": 1, "height": 1, "x": 10**400}]
PIECES = [f"!!{tag} " for tag in ("bool", "int", "float", "null", "str", "seq", "map", "merge")]
PIECES += [
    "!!set ",
    "!!binary ",
    "!!timestamp ",
    "!!omap ",
    "!!value ",
    "! ",
    "!<> ",
    "!%ff ",
    "= ",
]
PIECES += [
    "&a ",
    "*a ",
    "<<: ",
    "? ",
    ": ",
    "- ",
    "[",
    "]",
    "{",
    "}",
    ", ",
    "\n",
    "\n  ",
    "|",
    "''",
]
PIECES += [
    '"\\0"',
    '"\\ud800"',
    '"\\UFFFFFFFF"',
    '"dataset:\\0"',
    "1e999",
    ".nan",
    "0x",
    "1:1",
    "_",
]
PIECES += ["9" * 400, "maybe", "1", "0.5", "null", "..", "log:", "---\n", "%YAML 1.1\n", "[]", "{}"]


@pytest.fixture(scope="module")
def http(request, either_cluster, tmp_path_factory):
    if either_cluster is None:
        yield request.getfixturevalue("idle_service").http
        return
    with Deployment(tmp_path_factory.mktemp("hostile"), either_cluster) as service:
        yield service.serve().http


def send(http, route, body):
    """Gives the answer's problems, having removed whatever it made."""
    url = http.base_url.join(route) if route.startswith("/new") else route
    text = json.dumps(body)
    answer = http.post(url, content=text, headers={"Content-Type": "application/json"})
    assert answer.status_code < 500, (route, text[:2000])
    assert len(answer.content) < 3 * len(text) + 50_000, (route, text[:2000])
    if answer.status_code == 201:
        made = http.base_url.join(answer.headers["location"])
        assert http.get(made).is_success, text[:2000]
        assert http.get(str(made).replace("/api/v1", "")).is_success, text[:2000]
        http.delete(made).raise_for_status()
    return str(answer.json().get("problems") or answer.json().get("detail") or "")


def nested(key, value):
    for part in reversed(key.split(".")):
        value = [value] if part == "0" else {part: value}
    return value


def spec_with(key, value):
    spec = nested(key, value)
    data = spec.get("data", {})
    return spec | {"data": SPEC["data"] | data if isinstance(data, dict) else data}


def requests(rng):
    def text():
        return "".join(rng.choices(PIECES, k=rng.randint(1, 4)))

    key, value = rng.choice(KEYS), rng.choice(VALUES)
    span = {"low": rng.choice(NUMBERS), "high": rng.choice(NUMBERS), "log": rng.random() < 0.5}
    yield "/jobs", spec_with(key, value)
    yield "/sweeps", {"spec": SPEC, "grid": {rng.choice([key, f"{key}.*", f"{key}.0"]): [value]}}
    yield "/sweeps", {"spec": SPEC, "random": {rng.choice([key, "train.lr"]): span}, "samples": 2}
    yield "/new/check", {"yaml": json.dumps(spec_with(key, value))}
    yield "/new/check", {"yaml": json.dumps(spec_with(key, "@")).replace('"@"', text())[1:-1]}
    yield "/new/check", {"yaml": f"{YAML}{rng.choice(['seed: ', 'model: ', ''])}{text()}"}
    yield "/new/check", {"texts": {"data.source": "randman", key: text()}, "layers": 1}
    field = rng.choice(["grid", "random", "seeds", "samples", "halving"])
    line = f"{key}={text()}" if field in ("grid", "random") else text()
    yield "/new/check", {"yaml": YAML, "sweep": {field: line}}


def test_random_requests(http):
    rng = random.Random(0)
    outcomes = [bool(send(http, *each)) for _ in range(ROUNDS) for each in requests(rng)]
    assert 0.02 < outcomes.count(False) / len(outcomes) < 0.5, "some should pass, and most not"


BOMB = "[&a [1,1,1,1,1,1,1,1,1], &b [*a,*a,*a,*a,*a,*a,*a,*a], [*b,*b,*b,*b,*b,*b,*b,*b]]"
RATES = [n / 1000 for n in range(1000)]


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        ({"yaml": '{"name": "' + '\\"' * 30_000}, "unterminated string"),
        ({"yaml": f"name: &a {'x' * 30_000}\ntags: [{'*a,' * 3000}]"}, "aliases repeat"),
        ({"yaml": YAML + "seed: !!bool maybe"}, "this is no !!bool"),
        ({"yaml": "#" * 70_000}, "at most 65,536 characters"),
        ({"texts": {"seed": BOMB}}, "an alias cannot be used here"),
        (
            {"yaml": YAML, "sweep": {"grid": "".join(f"k{n}={BOMB}\n" for n in range(500))}},
            "at most 20 keys",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_draft_is_refused_by_name(http, draft, cause):
    assert cause in send(http, "/new/check", draft)


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        ({"random": {"train.lr": {"low": 1e20, "high": 10**20 + 1}}}, "below its high end"),
        ({"grid": {"name": [float("nan")]}}, "only finite numbers"),
        ({"grid": {"train.lr": RATES, "tags": [["x" * 100] * 50]}}, "MiB of JSON; the limit is 1"),
        ({"grid": {"model.layers.*": [[0] * 20_000]}}, "would set more than 20,000 values"),
        ({"grid": dict.fromkeys(range(5000), 0)}, "at most 4,096 keys"),
        ({"random": {f"k{n}": {"low": 0, "high": 1} for n in range(4000)}}, "the limit is 20"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sweep_is_refused_by_name(http, search, cause):
    assert cause in send(http, "/sweeps", {"spec": SPEC, **search})


def test_a_sweep_plans_each_network_once_and_is_never_too_slow(tmp_path, monkeypatch):
    planned, plan = [], backends.plan
    monkeypatch.setattr(backends, "plan", lambda spec: planned.append(spec) or plan(spec))
    monkeypatch.setattr(time, "thread_time", count(step=3600).__next__)
    grid = {"train.lr": RATES[:10], "model.layers.0.size": [8, 800], "train.batch_size": [1, 99]}
    sweep = parse_sweep({"spec": SPEC | {"resources": {"backend": "cpu"}}, "grid": grid})
    with Store(Settings(home=tmp_path)) as store:
        runs = [
            run.submission for run in sweep_admission.admit_sweep(store, User("ann"), sweep).runs
        ]
    assert (len(runs), len(planned)) == (40, 4)
    assert all(run.needs.memory_bytes == plan(run.spec).memory_bytes for run in runs)


def test_a_crowd_of_unknown_keys_makes_few_errors():
    with pytest.raises(ValidationError) as raised:
        JobSpec.model_validate({f"k{n}": 0 for n in range(4000)} | SPEC)
    assert [error["loc"] for error in raised.value.errors()] == [(f"k{n}",) for n in range(10)]


def test_a_sweep_keeps_the_text_of_its_values():
    sweep = parse_sweep({"spec": SPEC, "grid": {"name": ["1e-3", "a\xa0b", "a\x85b", "\x7f"]}})
    assert [sweep.spec_for(each).name for each in sweep.settings()] == sweep.grid["name"]
