"""A long recording whose spikes tell a position, and a table of that position."""

import numpy as np

SECONDS, MIDDLE, REACH = 120, 500, 100
GAP = (108.2, 108.4)  # seconds with no x, just after the start of the validation stretch


def position(times):
    return MIDDLE + REACH * np.sin(np.pi * times)


def tracking_spec(folder, *, epochs=3):
    """Writes the two files, and gives a spec that names them."""
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, SECONDS, 100 * SECONDS))
    units = np.rint(3.5 + 3.4 * (position(times) - MIDDLE) / REACH)
    spikes, table = folder / "spikes.csv", folder / "position.csv"
    np.savetxt(spikes, np.c_[times, units], "%.4f,%d", header="time_s,unit", comments="")
    times = np.linspace(0, SECONDS, 20 * SECONDS + 1)
    x = np.where((GAP[0] < times) & (times < GAP[1]), np.nan, position(times))
    rows = np.c_[times, x, -position(times)]
    np.savetxt(table, rows, "%.2f", ",", header="time_s,x,<b>y</b>", comments="")
    return {
        "task": "regression",
        "data": {
            "source": str(spikes),
            "targets": str(table),
            "dt": 0.05,
            "steps": 40,
            "stride": 10,
        },
        "model": {"layers": [{"size": 16, "beta": 0.5}], "readout": {"beta": 0.5}},
        "train": {"epochs": epochs, "batch_size": 8, "lr": 0.02, "target_rate": 0.2},
        "resources": {"threads": 1},
    }
