"""Nothing that a spec or a graph asks for can be ignored."""

from dataclasses import replace
from typing import get_args

import pytest

from spikepod import InputError
from spikepod.errors import SpecError
from spikepod.spec import Layer, Model, Readout, Resources, Surrogate, parse_spec
from spikepod_engine import backends
from spikepod_engine.backends import Setup
from spikepod_engine.backends.cuda import CudaBackend
from spikepod_engine.model.network import Network
from spikepod_engine.nir.graph import build_graph
from tests.harness.models import make_model, model_section, random_counts


def with_lateral_connection(graph):
    first, *rest = graph.layers
    lateral = replace(first, connection=replace(first.connection, op="lateral"))
    return replace(graph, layers=(lateral, *rest))


def with_median(graph):
    return graph.with_output(reduce="median")


UNDECLARED = [
    (with_lateral_connection, r"model\.layers\.0: .*`connection: lateral`"),
    (with_median, r"model\.readout\.reduce: .*`reduce: median`"),
]


@pytest.mark.parametrize(("change", "message"), UNDECLARED)
@pytest.mark.parametrize("name", backends.NAMES)
def test_every_back_end_refuses_a_feature_that_it_does_not_declare(name, change, message):
    graph = Network(model=Model(layers=[Layer(size=4)]), inputs=3, classes=2, steps=5).lower()
    setup = Setup(graph, 5, resources=Resources(backend=name), busiest_step=3)
    assert backends.plan_setup(setup).backend == name
    for attempt in (backends.plan_setup, backends.backend_class(name)):
        with pytest.raises(SpecError, match=message) as refusal:
            attempt(replace(setup, graph=change(graph)))
        assert f"the {name} back end" in str(refusal.value)


@pytest.mark.parametrize(("change", "message"), UNDECLARED)
def test_the_export_refuses_it_too(change, message):
    model = make_model(random_counts(), model_section({}))
    build_graph(model, 0.001)
    vars(model)["graph"] = change(model.graph)
    with pytest.raises(InputError, match=message):
        build_graph(model, 0.001)


def test_auto_leaves_a_gpu_that_cannot_run_the_job(monkeypatch):
    monkeypatch.setattr(backends, "gpu_is_sound", lambda: True)
    monkeypatch.setattr(CudaBackend, "supports", CudaBackend.supports - {"neuron: cuba"})

    def chosen(**layer):
        spec = parse_spec({"data": {"source": "randman"}, "model": {"layers": [layer]}})
        return backends.resolve(backends.least_setup(spec)).name

    assert chosen(neuron="lif") == "cuda"
    assert chosen(neuron="cuba") == chosen(size=20_000, recurrent="full") == "cpu"


def test_a_plan_counts_the_inputs_of_a_sensor():
    data = {"source": "recordings", "sensor": {"width": 640, "height": 480}, "pool": 2}
    plan = backends.plan(parse_spec({"data": data, "model": {"layers": [{"size": 10}]}}))
    assert plan.parameters == (2 * 320 * 240 + 1) * 10 + (10 + 1) * 2


def test_a_plan_takes_a_crop_of_unknown_pictures_for_one_plane():
    data = {"source": "pictures", "crop": {"width": 20, "height": 10}}
    assert backends.least_setup(parse_spec({"data": data})).graph.inputs == 200


def test_the_largest_sensor_is_refused_by_its_size():
    data = {"source": "recordings", "sensor": {"width": 2**15, "height": 2**15}}
    with pytest.raises(SpecError, match="2,147,483,648 inputs; the limit"):
        backends.plan(parse_spec({"data": data}))


def test_a_threshold_next_to_zero_is_planned_as_the_exact_gradient():
    def memory(threshold):
        spec = {"data": {"source": "randman"}, "sparsity": {"grad_threshold": threshold}}
        return backends.plan(parse_spec(spec)).memory_bytes

    assert memory(1e-200) == memory(None) > memory(0.9)


def other_value(section, key):
    field = section.model_fields[key]
    default = field.default
    if key in (
        known := {"neuron": "rf", "parameters": {"gain": 1}, "density": 0.5, "storage": "list"}
    ):
        return known[key]
    if isinstance(default, bool):
        return not default
    if choices := [x for x in get_args(field.annotation) if isinstance(x, str | int)]:
        return next(x for x in choices if x != default)
    return (2, 3) if isinstance(default, tuple) else 0.5 if isinstance(default, float) else 3


PLACES = {
    Layer: lambda part: {"layers": [part]},
    Readout: lambda part: {"readout": part},
    Surrogate: lambda part: {"surrogate": part},
    Model: lambda part: part,
}
# Some keys act only on one neuron, or one kind of readout.
CONTEXTS = {
    Layer: [{}, {"neuron": "cuba"}, {"neuron": "adlif"}],
    Readout: [{}, {"kind": "spike_count"}],
}


@pytest.mark.parametrize(
    ("section", "key"),
    [(s, key) for s in PLACES for key in s.model_fields if not s.child(key)],
    ids=lambda x: getattr(x, "__name__", x),
)
def test_every_key_of_a_model_reaches_the_graph(section, key):
    def lowered(part):
        return Network(model=Model(**PLACES[section](part)), inputs=3, classes=2, steps=9).lower()

    changed = {key: other_value(section, key)}
    own = {"parameters": [{"neuron": "alif"}], "storage": [{"fan_in": 2}]}
    bases = own.get(key) or CONTEXTS.get(section, [{}])
    assert any(lowered(base | changed) != lowered(base) for base in bases)
