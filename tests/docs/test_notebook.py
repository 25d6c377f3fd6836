"""The notebook in examples/, in a real kernel that cannot import PyTorch."""

import re
from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[2] / "examples" / "notebook.ipynb"


@pytest.mark.slow
def test_the_notebook_runs_and_shows_its_progress_and_figures(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(NOTEBOOK, 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("import sys; sys.modules['torch'] = None"))
    nbclient.execute(notebook, cwd=tmp_path, kernel_name="python3")

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    shown = [output.data for output in outputs if "data" in output]
    assert sum("image/png" in data for data in shown) == 5
    (progress,) = (data["text/html"] for data in shown if "text/html" in data)
    assert "epoch 15/15" in progress
    text = " ".join(data["text/plain"] for data in shown)
    assert float(re.search(r"<Model .* test ([\d.]+)%>", text)[1]) > 90  # chance is 25
