"""The job spec: the API's body, the SDK's type and the trainer's input."""

from spikepod.spec.data import Augment, Data
from spikepod.spec.job import JobSpec
from spikepod.spec.loading import dump_spec, load_spec, parse_spec
from spikepod.spec.model import Conv, Delay, Layer, Model, Pool, Readout, Surrogate
from spikepod.spec.resources import Resources
from spikepod.spec.training import Sparsity, Train

__all__ = [
    "Augment",
    "Conv",
    "Data",
    "Delay",
    "JobSpec",
    "Layer",
    "Model",
    "Pool",
    "Readout",
    "Resources",
    "Sparsity",
    "Surrogate",
    "Train",
    "dump_spec",
    "load_spec",
    "parse_spec",
]
