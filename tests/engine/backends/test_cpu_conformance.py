"""The cpu back end against the reference, on random combinations of every option."""

from functools import partial

import numpy as np
import pytest

from spikepod.spec import Resources
from spikepod_engine.backends.conformance import find_fault, random_case
from spikepod_engine.backends.cpu import CpuBackend, builds
from spikepod_engine.backends.cpu.settings import Tuning


@pytest.fixture(params=["baseline", "avx2", "avx512", "neon"])
def instruction_set(request):
    if request.param not in builds.instruction_sets():
        pytest.skip(f"this processor lacks {request.param}")
    return request.param


def random_tuning(seed, instruction_set):
    """Cuts so small that small cases cross every boundary."""
    rng = np.random.default_rng([seed, 1])
    return Tuning(
        instruction_set=instruction_set,
        threads=int(rng.choice([1, 2, 3, 7])),
        block_rows=int(rng.choice([1, 30, 1000])),
        wave_rows=int(rng.choice([1, 50, 1000])),
        wave_steps=int(rng.choice([1, 5, 100])),
        band_rows=int(rng.choice([1, 7, 96])),
        busy_share=float(rng.choice([0, 0.3, 2])),
        strip_neurons=int(rng.choice([1, 500, 40_000])),
        dense_share=float(rng.choice([0, 0.3, 2])),
        list_length=int(rng.choice([1, 12, 128])),
        change_cost=float(rng.choice([0, 1])),
    )


def faults(instruction_set, largest, seeds):
    found = {}
    for seed in seeds:
        create = partial(CpuBackend, tuning=random_tuning(seed, instruction_set))
        case = random_case(seed, Resources(), largest=largest, supports=CpuBackend.supports)
        if fault := find_fault(create, case):
            found[seed] = fault[:200]
    return found


@pytest.mark.parametrize(("largest", "seeds"), [(24, range(120)), (200, range(1000, 1040))])
def test_random_cases_agree_with_the_reference(instruction_set, largest, seeds):
    assert faults(instruction_set, largest, seeds) == {}
