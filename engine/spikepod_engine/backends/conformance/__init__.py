"""Holds a back end to the reference: random cases for the tests, and one for a worker's start."""

from spikepod_engine.backends.conformance.cases import (
    Case,
    random_batch,
    random_case,
    random_weights,
    start_up_case,
)
from spikepod_engine.backends.conformance.comparison import find_fault

__all__ = ["Case", "find_fault", "random_batch", "random_case", "random_weights", "start_up_case"]
