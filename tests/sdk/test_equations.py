"""What a spec's neurons may say, and what is said when they may not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikepod.equations import FUNCTIONS, parse
from spikepod.errors import SpecError
from spikepod.spec import dump_spec, parse_spec
from spikepod.spec.document import parse_value

LEAKY = {
    "states": ["v"],
    "parameters": {"beta": {"value": 0.9, "range": [0, 1]}, "gain": 2},
    "update": ["v = beta * v + gain * I"],
}


def spec_with(layer=None, name="mine", **keys):
    model = {"neurons": {name: LEAKY | keys}, "layers": [{"neuron": name} | (layer or {})]}
    return parse_spec({"data": {"source": "randman"}, "model": model})


def problem_with(layer=None, **keys):
    with pytest.raises(SpecError) as caught:
        spec_with(layer, **keys)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    ["-2 ** 2", "2 ** -1", "2 ** 3 ** 2", "1 - 2 - 3", "8 / 4 / 2", "1 + 2 * -3", ".5e1 - +1."],
)
def test_precedence_is_pythons(text):
    assert parse(["v"], {}, [f"v = {text}"]).update == (("v", eval(text)),)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("v = betta * v", "column 5 of 'v = betta * v': unknown name `betta`; did you mean `beta`"),
        ("v = v + i", "unknown name `i`; did you mean `I`"),
        ("v = relu(v)", "unknown function `relu`; use exp, log"),
        ("v = v + late", "the temporary `late` is read before it is assigned"),
        (
            "v = v + * I",
            "column 9 of 'v = v + * I': expected a number, a name or `(`",
        ),
        ("v = (v + I", "expected `)`, but found the end"),
        ("v = v ^ 2", "a power is written **"),
        ("v += I", "expected `=`"),
        ("v = max(v", "quote one that has a comma"),
        ("v = exp(v, 2)", "`exp` takes 1 argument"),
        ("beta = 1", "`beta` cannot be assigned"),
        ("v = v / (gain - 2)", "divides by zero"),
        ("v = log(-gain)", "`log` has no finite value"),
        ("v = v ** 1000000000", "an exponent may be from -16 to 16"),
        ("v = 9 ** 9 ** 9 ** 9", "an exponent may be"),
        ("v = ((9 ** 9) ** 9) ** 9", "at most 1e+30"),
        ("v = 1e999", "at most 1e+30"),
        ("v = " + "(" * 140 + "v" + ")" * 140, "nested more than 16 deep"),
        ("v = " + "-" * 290 + "v", "nested more than 16 deep"),
        ("v = v" + "+v" * 140, "more than 128 operations"),
        ("v = " + "(" * 100_000, "at most 300 characters"),
        ("v = __import__('os').getcwd()", "but found '_'"),
        ("V = v * (1 - s)", "`V` is no state, and nothing reads it; did you mean `v`?"),
        ("vv = 0", "`vv` is no state, and nothing reads it; did you mean `v`?"),
        ("v = v.real", "but found '.'"),
        ("v = v; } int main() {", "give each statement an item of its own"),
        ('v = v\n#include "x"', "but found '#'"),
    ],
    ids=lambda text: text[:24],
)
def test_a_fault_points_at_its_statement(statement, message):
    said = problem_with(update=["early = I", statement, "late = 1", "v = v"])
    assert "model.neurons.mine.update.1: " in said
    assert message in said


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"states": ["v", "w"]}, "mine.states: no statement in `update` assigns the state `w`"),
        ({"states": ["v", "v"]}, "`v` is already a state"),
        ({"states": ["v", "s"]}, "`s` is already given to every neuron"),
        ({"states": ["u"], "update": ["u = I"]}, "mine.potential: is required"),
        ({"states": ["v; abort()"]}, "states.0: a name has letters"),
        ({"states": [f"v{n}" for n in range(9)]}, "at most 8"),
        ({"update": ["v = v" + " " * 200] * 11}, "at most 2,000 characters"),
        ({"potential": "v - a"}, "mine.potential: at column 5"),
        ({"parameters": {"a}{": 1}}, "a name has letters"),
        ({"parameters": {"a": "exit(1)"}}, "should be a number"),
        ({"parameters": {"a": [0, 1]}}, "need a range"),
        ({"parameters": {"a": {"value": 2, "range": [0, 1]}}}, "should lie in the range"),
        ({"parameters": {"a": {"value": 1, "range": [1, 1]}}}, "with low below high"),
        ({"parameters": {"a": {"value": 1, "rnage": [0, 1]}}}, "did you mean 'range'"),
        ({"parameters": {"bias": {"value": 0, "range": [0, 1]}}}, "name of another tensor"),
        ({"name": "lif"}, "model.neurons.lif: is built in"),
        ({"name": "a*/b"}, "a name has letters"),
        ({"layer": {"neuron": "mien"}}, "layers.0.neuron: should be lif, cuba, adlif, alif"),
        ({"layer": {"beta": 0.95}}, "mine would ignore it; write `parameters: {beta: …}`"),
        ({"layer": {"reset": "zero"}}, "layers.0.reset: is for lif, cuba and adlif"),
        ({"layer": {"parameters": {"bet": 1}}}, "its parameters are beta, gain"),
        ({"layer": {"parameters": {"beta": 2}}}, "parameters.beta: the value should lie in"),
        ({"layer": {"parameters": {"gain": [1, 2]}}}, "one number for all neurons"),
        ({"layer": {"neuron": "lif", "parameters": {"beta": 1}}}, "is for neurons from equations"),
        ({"layer": {"parameters": {"gain": 0}}, "update": ["v = I / gain"]}, "divides by zero"),
        ({"layer": {"parameters": {"gain": 2}}, "update": ["v = I"]}, "gain: would have no effect"),
        ({"layer": {"learn_dynamics": True}, "parameters": {}, "update": ["v = I"]}, "none can be"),
    ],
    ids=lambda x: x[:24] if isinstance(x, str) else "",
)
def test_a_neuron_or_a_layer_that_makes_no_sense_is_refused(keys, message):
    assert message in problem_with(**keys)


def test_each_value_of_a_constant_counts_towards_the_limit_on_compilations():
    def spec(parameter, count):
        neuron = {"states": ["v"], "parameters": {"k": parameter}, "update": ["v = k * v + I"]}
        layers = [{"neuron": "mine", "parameters": {"k": n % count / 64}} for n in range(64)]
        model = {"neurons": {"mine": neuron}, "layers": layers}
        return parse_spec({"data": {"source": "randman"}, "model": model})

    spec(0.5, 16)
    spec({"value": 0.5, "range": [0, 1]}, 64)
    with pytest.raises(SpecError, match=r"layers\.16: takes the model past the limit of 16"):
        spec(0.5, 17)


def test_a_temporary_that_is_read_may_look_like_a_state():
    spec = spec_with(update=["V = 0.5", "v2 = V * v", "v = v2 + I", "vv = v"], potential="vv")
    assert spec.model.definition("mine").equations({}).variables == ("vv", "v")


def test_a_dump_reads_back_and_has_only_the_keys_that_apply():
    spec = spec_with({"parameters": {"beta": [0.5, 0.6], "gain": 3}})
    document = parse_value(dump_spec(spec), "the dump")
    assert parse_spec(document).model_dump() == spec.model_dump()
    assert not {"beta", "tau", "reset"} & document["model"]["layers"][0].keys()
    plain = parse_spec({"data": {"source": "randman"}}).model.model_dump()
    assert "neurons" not in plain
    assert "parameters" not in plain["layers"][0]


TOKENS = [*"vIs()(),=+-*/.e09 ", "**", "beta", "gain", "1e30", "1e-320", "16", *FUNCTIONS]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map(" ".join) | st.text(max_size=30))
def test_any_text_is_a_neuron_or_is_refused_at_its_statement(text):
    try:
        spec = spec_with(update=[f"v = {text}"])
    except SpecError as error:
        said = str(error)
    else:
        said = f"model.neurons.mine.update.0: {spec.model.definition('mine').equations({})}"
    assert said.count("model.neurons.mine.update.0: ") == 1
    assert said.isprintable()
