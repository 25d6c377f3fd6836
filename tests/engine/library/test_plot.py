"""What the figures hold."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from spikepod import InputError, plot
from spikepod.results import EpochMetrics


def run(*losses):
    rest = {"seconds": 1, "samples_per_s": 1, "firing_rate": [], "listed_rate": []}
    return [
        EpochMetrics(epoch=n + 1, train_loss=loss, train_accuracy=0.5, dropped_spikes=[], **rest)
        for n, loss in enumerate(losses)
    ]


def test_a_raster_and_a_membrane_share_a_figure():
    figure = Figure()
    top, bottom = figure.subplots(2)
    assert plot.raster([[0, 1], [0, 0], [1, 0]], dt=0.5, ax=top) is figure
    plot.membranes([0.5, 1.5, 0.2], threshold=1, ax=bottom)
    assert top.lines[0].get_xydata().tolist() == [[0, 1], [1, 0]]
    assert bottom.lines[-1].get_xydata().tolist() == [[1, 1.5]]
    with pytest.raises(InputError, match=r"one sample's, \[time, neuron\], not \[2, 3, 4\]"):
        plot.raster(np.ones((2, 3, 4)))


def test_curves_give_the_mean_and_spread_of_runs_of_any_length():
    losses = plot.curves({"lif": [run(1, 2, 5), run(3, 2)]}).axes[0]
    assert losses.lines[0].get_ydata().tolist() == [2, 2, 5]
    assert losses.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(2 + 2**0.5)
    with pytest.raises(InputError, match="needs a run's metrics"):
        plot.curves([])


def test_names_stay_text_and_a_notebook_gets_a_picture():
    figure = plot.confusion([[3, 1], [0, 0]], [r"$\nothing$", "b"])
    assert figure.axes[0].images[0].get_array().tolist() == [[0.75, 0.25], [0, 0]]
    for drawn in (figure, plot.curves({r"$\nothing$": [run(1)]})):
        assert drawn._repr_png_().startswith(b"\x89PNG")
