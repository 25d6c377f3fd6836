"""The conformance cases of the cuda back end, for the host launcher and for a real GPU."""

from dataclasses import replace

from spikepod.spec import Layer, Model, Readout, Resources, Train
from spikepod_engine.backends import Setup
from spikepod_engine.backends.conformance import Case, random_case
from spikepod_engine.backends.cuda import CudaBackend
from spikepod_engine.model.network import Network

# Values of `CudaBackend.crossover` that force one kind of product.
CROSSOVERS = {"gathers": 1, "cublas": -1}


def drawn(seed):
    """A random case, whose layers span up to one, three or five warps."""
    return random_case(
        seed, Resources(), largest=(24, 70, 150)[seed % 3], supports=CudaBackend.supports
    )


def case_of(*layers, inputs=10, classes=3, steps=5, samples=2, readout=None, cap=None, seed=0):
    model = Model(layers=list(layers), readout=readout or Readout())
    network = Network(model=model, inputs=inputs, classes=classes, steps=steps, max_activity=cap)
    return Case(Setup.of(network, Train(batch_size=samples, rate_penalty=0.5, clip=0.1)), 0.5, seed)


def streamed(case):
    graph = case.setup.graph.with_output(reduce="none")
    return replace(
        case, setup=replace(case.setup, graph=graph, own_lengths=True, carries_state=True)
    )


# Sizes at which a kernel takes another way: past a block, or past one chunk of a mask.
LARGE = {
    "several blocks a sample": case_of(Layer(size=300, recurrent="self"), Layer(size=130)),
    "a full block": case_of(Layer(size=974, recurrent="full"), steps=3),
    "two neurons a thread": case_of(
        Layer(size=1100, neuron="adlif", recurrent="full", learn_dynamics=True), steps=3, cap=0.1
    ),
    "eight neurons a thread": case_of(Layer(size=4200), steps=2, samples=1, cap=0.05),
    "wide input": case_of(Layer(size=200), inputs=2100),
    "many rows": case_of(Layer(size=4), steps=55, samples=20),
    "many classes": case_of(Layer(size=8), classes=300, readout=Readout(reduce="softmax_sum")),
    "a stream through a wide layer": streamed(
        case_of(Layer(size=1100, neuron="cuba", recurrent="full"), steps=3, cap=0.1)
    ),
    "large populations": case_of(
        Layer(size=8), readout=Readout(kind="spike_count", population=400)
    ),
}
