"""What the browser tests do again and again."""

import re
import shutil

import numpy as np

from spikepod.packing import packed

PHONE = {"width": 390, "height": 800}


def taps(folder, labels=("left", "right"), name="My taps.zip"):
    """A zip of classes that tap different channels."""
    rng = np.random.default_rng(0)
    events = [
        {"time_us": np.sort(rng.integers(20_000, size=60)), "channel": rng.integers(8, size=60)}
        for _ in range(30 * len(labels))
    ]
    samples = [
        (each | {"channel": each["channel"] + 4 * (n % 2)}, labels[n % len(labels)])
        for n, each in enumerate(events)
    ]
    with packed(samples) as file:
        return shutil.copy(file, folder / name)


def field(page, key):
    page.wait_for_load_state()
    return page.locator(f'#editor [name="{key}"]')


def press(page, name):
    button = page.get_by_role("button", name=name, exact=True)
    button.wait_for()
    page.wait_for_load_state()  # a button is there before its script is
    button.click()


def submitted(page, kind="jobs"):
    press(page, "Submit")
    page.wait_for_url(re.compile(rf"/{kind}/\d+$"))
    return page.url.rpartition("/")[2]
