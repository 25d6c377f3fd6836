"""Neurons from equations in the service and its form."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.api.dashboard.actions import field, press, submitted

SPEC = """\
data: {source: randman, steps: 20}
model:
  neurons:
    mine:
      states: [v]
      parameters: {leak: {value: [0.2, 0.4], range: [0, 1]}}
      update:
        - u = max(v, -1) * (1 - detach(s))
        - v = u + leak * u * (u - 0.75) + I
  layers: [{size: 16, neuron: mine, learn_dynamics: true}]
train: {epochs: 1}
"""


@pytest.mark.slow
def test_from_the_yaml_tab_to_a_model_that_predicts(service, open_tab, cli, tmp_path):
    page = open_tab(service).page
    page.goto("/new")
    field(page, "model.layers.0.neuron").select_option("izhikevich")
    press(page, "YAML")
    text = page.get_by_label("The spec as YAML")
    expect(text).to_have_value(re.compile("neuron: izhikevich"))
    text.fill(SPEC.replace("leak * u", "lek * <b>u"))
    expect(page.locator("#editor")).to_contain_text("column 9 of 'v = u + lek * <b>u * (u")
    text.fill(SPEC)
    expect(page.locator("#plan")).to_contain_text("16 mine")
    job = service.client.job(submitted(page))
    expect(page.locator("#state")).to_have_text("succeeded")

    job.download(tmp_path / "run")
    bare = {"PATH": "", "SPIKEPOD_HOME": str(tmp_path / "home")}
    scores = json.loads(cli("evaluate", tmp_path / "run", "randman", "--json", env=bare).stdout)
    assert scores["accuracy"] == pytest.approx(job.refresh().summary.test_accuracy)

    page.get_by_role("link", name="Clone and edit").click()
    expect(text).to_be_visible()
    expect(text).to_have_value(re.compile(r"v = u \+ leak \* u"))
