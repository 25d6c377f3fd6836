"""Signing in, the guards on a cookie, and the form's checks, over plain HTTP."""

import re

import pytest
import yaml

from spikepod.spec import JobSpec, parse_spec
from spikepod.spec.data import Reading
from spikepod_api.dashboard import form
from spikepod_api.dashboard.new import examples
from tests.harness.deployment import tiny_spec

BROWSER = {"Accept": "text/html,*/*;q=0.8"}
PAGES = ["/", "/compare", "/new", "/sweeps", "/datasets", "/workers", "/tokens"]
DATA = ["/jobs/1", "/jobs/1/curves", "/jobs/1/rasters", "/jobs/1/log.txt", "/compare/curves"]
DATA += ["/sweeps/1", "/sweeps/1/curves", "/datasets/any", "/session", "/compare/existing"]


def sign_in(visitor, token):
    """Gives the header that a page's scripts send."""
    assert visitor.post("/sign-in", data={"token": token}).status_code == 303
    return {"X-CSRF-Token": re.search(r'name="csrf" content="(\w+)"', visitor.get("/").text)[1]}


def test_a_stranger_is_sent_to_sign_in(visitor):
    for path in PAGES + DATA:
        assert visitor.get(path).headers["location"].startswith("/sign-in"), path
    for path in ("/new/check", "/new/reading", "/new/dataset"):
        assert visitor.post(path, json={}).status_code == 401
    assert visitor.put("/uploads", content=b"x").status_code == 401


def test_the_link_gives_a_guarded_cookie_that_is_not_the_token(service, visitor):
    answer = visitor.get(f"/?token={service.token}")
    cookie = answer.headers["set-cookie"]
    assert answer.headers["location"] == "/"
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert service.token not in cookie
    for path in PAGES:
        page = visitor.get(path)
        policy = page.headers["content-security-policy"]
        assert page.status_code == 200
        assert "default-src 'none'; script-src 'self'; style-src 'self';" in policy
    proxied = visitor.get(f"/?token={service.token}", headers={"X-Forwarded-Proto": "https"})
    assert "Secure" in proxied.headers["set-cookie"]


def test_a_change_by_cookie_needs_the_pages_csrf_token(service, visitor):
    stale = sign_in(visitor, service.token)
    csrf = sign_in(visitor, service.token)
    changes = [("POST", "/api/v1/tokens"), ("DELETE", "/api/v1/jobs/1"), ("PUT", "/uploads")]
    for method, path in [*changes, ("POST", "/sign-out")]:
        for headers in ({}, stale):
            assert visitor.request(method, path, headers=headers).status_code == 403, path
    assert visitor.post("/api/v1/tokens", json={"user": "eve"}, headers=csrf).status_code == 201


@pytest.mark.parametrize("headers", [{"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}])
def test_another_site_cannot_post_the_sign_in_form(service, visitor, headers):
    answer = visitor.post("/sign-in", data={"token": service.token}, headers=headers)
    assert (answer.status_code, dict(visitor.cookies)) == (403, {})


@pytest.mark.parametrize(
    ("wanted", "given"),
    [
        ("/jobs/7?a=b", "/jobs/7?a=b"),
        ("/?state=failed", "/?state=failed"),
        ("/\t/elsewhere.invalid", "/"),
        ("//elsewhere.invalid", "/"),
        ("/\\elsewhere.invalid", "/"),
    ],
)
def test_signing_in_leads_only_to_our_own_pages(service, visitor, wanted, given):
    answer = visitor.post("/sign-in", params={"next": wanted}, data={"token": service.token})
    assert answer.headers["location"] == given


def test_a_session_ends_with_its_token_or_on_signing_out(service, visitor):
    token = service.client.create_token("leaver")
    csrf, cookies = sign_in(visitor, token.token), dict(visitor.cookies)
    assert visitor.get("/tokens").status_code == 403
    visitor.post("/sign-out", headers=csrf)
    visitor.cookies = cookies
    assert visitor.get("/api/v1/jobs").status_code == 401
    visitor.cookies.clear()
    sign_in(visitor, token.token)
    service.client.revoke_token(token.id)
    assert visitor.get("/api/v1/jobs").status_code == 401


def test_wrong_addresses_give_a_page_that_says_so(service, visitor):
    sign_in(visitor, service.token)
    paths = [
        "/jobs/999999",
        "/jobs/x",
        "/?state=x",
        "/?q=%00",
        "/nowhere",
        "/jobs/1/x",
        "/static/0/x",
    ]
    paths += [
        f"/new?{query}" for query in ("clone=999999", "dataset=gone", "dataset=%00", "example=x")
    ]
    for path in paths:
        answer = visitor.get(path, headers=BROWSER)
        assert (answer.status_code, "Go to the jobs" in answer.text) == (404, True), path
        assert 'href="/tokens"' in answer.text, path
        assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert "Go to the jobs" in visitor.get("/sign-out", headers=BROWSER).text
    assert visitor.get("/jobs").headers["location"] == "/"
    assert visitor.get("/static/0/%2e%2e/pages.py").status_code == 404


def test_programs_still_get_a_problem_document(visitor):
    for path, headers in (("/nowhere", {}), ("/api/v1/nowhere", BROWSER)):
        assert visitor.get(path, headers=headers).json()["status"] == 404


def test_a_link_with_a_token_keeps_its_view(service, visitor):
    assert (
        visitor.get(f"/?state=failed&token={service.token}").headers["location"] == "/?state=failed"
    )


def test_a_jobs_pictures_reach_its_page(service, visitor):
    job = service.client.submit(tiny_spec(epochs=3)).wait()
    sign_in(visitor, service.token)
    rasters = visitor.get(f"/jobs/{job.id}/rasters").json()
    assert (rasters[0]["epoch"], rasters[-1]["epoch"]) == (0, 3)
    page = visitor.get(f"/jobs/{job.id}").text
    cells = re.findall(r'class="(right|wrong) shade-\d" title="(\d+) of', page)
    right = sum(int(count) for kind, count in cells if kind == "right")
    assert right / sum(int(count) for _, count in cells) == job.summary.test_accuracy
    shown = re.sub(
        r"<[^>]+>", "", re.search(r'"spec">(<div.*?)</pre>', page)[1].replace("</div>", "\n")
    )
    assert yaml.safe_load(shown) == job.record.spec
    assert visitor.get(f"/jobs/{job.id}/log.txt").text.count("\n") == len(job.logs())


@pytest.mark.parametrize(
    ("draft", "field", "words"),
    [
        ({"texts": {}, "layers": 1}, "data.source", "is required"),
        ({"texts": {"model.layers.1.tau": "[1"}, "layers": 2}, "model.layers.1.tau", "line 1"),
        ({"texts": {"data.source": "dataset:gone"}, "layers": 1}, "data.source", "no dataset"),
        ({"yaml": "data: {source: recordings/train.h5}"}, "data.source", "opens no paths"),
        ({"yaml": "data:\n\tsource: shd"}, "", "line 2"),
        ({"yaml": "[1]"}, "", "is a mapping"),
        ({"yaml": "model: 3\ndata: {source: shd}"}, "model", "mapping"),
        ({"yaml": "data: {source: shd}", "sweep": {"seeds": "0"}}, "seeds", "equal to 1"),
    ],
)
def test_a_draft_s_problem_names_its_field(service, visitor, draft, field, words):
    answer = visitor.post("/new/check", json=draft, headers=sign_in(visitor, service.token)).json()
    assert answer["body"] is None
    assert [(p["field"], words in p["message"]) for p in answer["problems"]] == [(field, True)]


def test_a_spec_survives_the_form():
    unusual = {
        "name": "007",
        "tags": ["a, b", "c"],
        "data": {
            "source": "shd",
            "test": 0.2,
            "columns": ["time", "x"],
            "augment": {"drop": 0.1},
            "roles": {"a.b": "time"},
            "pattern": "{label}_*",
        },
        "model": {"layers": [{}, {"tau": [2, 3], "bias": False}, {}], "layer_delay": 1},
        "sparsity": {"grad_threshold": None},
        "train": {"lr": 1e-5},
    }
    started = [yaml.safe_load(each["text"]) for each in examples().values()]
    started = [{"data": {"source": "shd"}} | document for document in started]
    for document in [unusual, parse_spec(unusual).model_dump(mode="json"), *started]:
        assert parse_spec(form.to_document(*form.to_texts(document))) == parse_spec(document)
    assert form.to_document({"tags": "[1e-3, 'a, b']"}, 2) == {"tags": ["1e-3", "a, b"]}
    assert form.to_texts({"train": {"optimizer": "lion"}}) is None
    assert form.to_texts({"train": {"lrr": 1}}) is None


@pytest.mark.parametrize(("word", "text"), [("yes", "true"), ("Off", "false"), (1, "true")])
def test_a_flag_in_any_spelling_enters_the_form(word, text):
    document = {"model": {"layers": [{"learn_dynamics": word}]}}
    assert form.to_texts(document) == ({"model.layers.0.learn_dynamics": text}, 1)


def test_the_upload_dialog_has_an_input_for_every_reading_key(service, visitor):
    sign_in(visitor, service.token)
    names = set(re.findall(r' name="data\.([^"]+)"', visitor.get("/datasets").text))
    paths = Reading.key_paths()
    assert names == {path for path in paths if not any(p.startswith(f"{path}.") for p in paths)}


def test_the_form_has_an_input_for_every_key(service, visitor):
    sign_in(visitor, service.token)
    names = {n.replace(".*", "") for n in re.findall(r' name="([^"]+)"', visitor.get("/new").text)}
    paths = JobSpec.key_paths()
    leaves = {path for path in paths if not any(p.startswith(f"{path}.") for p in paths)}
    in_yaml = {key for key in leaves if key.startswith("model.neurons.")}
    assert leaves - names == {"version", *in_yaml}
