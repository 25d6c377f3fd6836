"""Writes a neuron as the C++ struct that `kernels/common/neurons.hpp` describes.

Only numbers and this module's own words reach the source: no name or text of a spec does.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from string import Template

from spikepod.equations import Equations
from spikepod_engine.equations import history
from spikepod_engine.equations.derivative import differentiate
from spikepod_engine.equations.history import History
from spikepod_engine.equations.terms import Term, in_order, is_affine

_LARGEST, _SMALLEST = 3.4e38, 1.2e-38  # normal float32s
_SERIES = ("exp", "log", "tanh", "sin", "cos")  # each takes about 25 instructions
# The sweeps hold many copies of a step. Those of a longer neuron would take seconds to compile.
_MOST_INLINED = 400
_FORMS = {
    **{sign: f"{{}} {sign} {{}}" for sign in "+-*/"},
    **{name: f"{name}_of({{}})" for name in _SERIES},
    **{name: f"{name}({{}}, {{}})" for name in ("when", "unless", "above")},
    "neg": "-{}",
    "sqrt": "square_root({})",
    "abs": "magnitude({})",
    "select": "select({}, {}, {})",
}
_STRUCT = Template("""\
struct $struct {
  enum {
    kStates = ${states},
    kParameters = ${parameters},
    kValues = ${values},
    kKept = ${kept},
    kKeptToLearn = ${kept_to_learn}
  };
  static constexpr bool kSpikeFeedsBack = ${feeds_back};
  static constexpr const char* name() { return "$name"; }
  static SPIKEPOD_INLINE constexpr int kept(int slot) { return ${slots}0 * slot; }

  template <class V>
  static ${inlining} void derive(V* p, V threshold) {
    (void)p, (void)threshold;  // each function reads only what its equations need
${derive}  }

  template <class V, class S>
  static ${inlining} void forward(V* state, const V* p, V threshold, S spiked, V current) {
    (void)p, (void)threshold, (void)spiked, (void)current;
${forward}  }

  template <class V, class S>
  static ${inlining} V backward(V* dstate, V& dspike, const V* before, const V* after,
                                    const V* p, V threshold, S spiked) {
    (void)dspike, (void)before, (void)after, (void)p, (void)threshold, (void)spiked;
${backward}  }

  template <class V, class S>
  static ${inlining} void learn(V* dp, const V* dstate, const V* before, const V* after,
                                    const V* p, V threshold, S spiked) {
    (void)dp, (void)dstate, (void)before, (void)after, (void)p, (void)threshold, (void)spiked;
${learn}  }
};
""")


@dataclass(frozen=True)
class Source:
    """A neuron's struct, and what a back end needs to size its buffers."""

    template: str
    values: int  # the parameters, and what `derive` makes of them
    kept: tuple[int, ...]
    kept_to_learn: tuple[int, ...]
    spike_feeds_back: bool
    linear: bool  # in its state and input, and with no history


def header(neurons: Mapping[str, Equations]) -> str:
    """A struct for each neuron, such as `LifSubtract` for `lif-subtract`, and `for_each_neuron`."""
    structs = {name: name.title().replace("-", "") for name in neurons}
    return "\n".join(
        [
            "// Written from equations. Include neurons.hpp instead.\nnamespace spikepod {\n",
            *(
                Template(generate(neurons[name]).template).substitute(struct=struct, name=name)
                for name, struct in structs.items()
            ),
            "template <class Visit>\nSPIKEPOD_INLINE void for_each_neuron(Visit&& visit) {",
            *(f"  visit({struct}());" for struct in structs.values()),
            "}\n\n}  // namespace spikepod\n",
        ]
    )


@lru_cache(64)
def generate(equations: Equations) -> Source:
    """The same equations always give the same text."""
    step = differentiate(equations)
    backward = history.for_backward(step)
    learning = history.for_learning(step, [x for _, x in equations.parameters], backward)
    writer, zero = _Writer(len(step.dp)), step.terms.zero
    feedback = {} if step.dspike is zero else {"dspike +=": step.dspike}
    dstate = _each("dstate[{}] =", step.dbefore) | feedback | {"return": step.dcurrent}
    bodies = {
        "forward": writer.body(_each("state[{}] =", step.after), before="state"),
        "backward": writer.body(dstate, backward),
        "learn": writer.body(_each("dp[{}] +=", step.dp), learning),
        "derive": writer.derivation(),
    }
    values = len(step.dp) + len(writer.derived)
    template = _STRUCT.safe_substitute(
        states=len(step.after),
        parameters=len(step.dp),
        values=values,
        kept=len(backward.kept),
        kept_to_learn=len(learning.kept),
        inlining="SPIKEPOD_INLINE" if writer.instructions < _MOST_INLINED else "SPIKEPOD_CALLED",
        feeds_back=str(bool(feedback)).lower(),
        slots="".join(f"slot == {slot} ? {k} : " for slot, k in enumerate(learning.kept)),
        **bodies,
    )
    linear = not backward.kept and is_affine(step.after)
    return Source(template, values, backward.kept, learning.kept, bool(feedback), linear)


def _each(form: str, terms: Sequence[Term]) -> dict[str, Term]:
    return {form.format(k): term for k, term in enumerate(terms)}


class _Writer:
    """Writes functions. What is costly and the same at every step, it leaves to `derive`."""

    def __init__(self, parameters: int) -> None:
        self._parameters = parameters
        self.derived: dict[Term, str] = {}
        self.instructions = 0

    def body(
        self, results: dict[str, Term], kept: History | None = None, before: str = "before"
    ) -> str:
        """Statements that compute the terms, and then give each to the text before it."""
        kept = kept or History((), {})

        def is_derived(term: Term) -> bool:
            return term.steady and term.cost > 1 and term.operation != "above"

        terms = in_order(results.values(), lambda x: () if is_derived(x) else kept.inputs(x))
        self.instructions += sum(
            25 if x.operation in _SERIES and not x.steady else 1 for x in terms
        )
        for term in filter(is_derived, terms):
            self.derived.setdefault(term, f"p[{self._parameters + len(self.derived)}]")
        return "".join(_lines(terms, results, self.derived, kept.stand_ins, before))

    def derivation(self) -> str:
        """The body of `derive`, once the others are written."""
        results = {f"{place} =": term for term, place in self.derived.items()}
        return "".join(_lines(in_order(self.derived), results, {}, {}, ""))


def _lines(
    terms: list[Term],
    results: dict[str, Term],
    places: dict[Term, str],
    stand_ins: dict[Term, Term],
    before: str,
) -> Iterator[str]:
    names: dict[Term, str] = {}
    for term in terms:
        if term in stand_ins and term not in places:
            names[term] = names[stand_ins[term]]
            continue
        if term in places:
            value = places[term]
        elif term.arguments:
            value = _FORMS[term.operation].format(*(names[x] for x in term.arguments))
        elif term.operation == "number":
            value = f"V() + {_literal(term.value)}"
        elif term.operation in ("threshold", "spiked", "current"):
            value = term.operation
        else:
            value = f"{before if term.operation == 'before' else term.operation}[{term.value:.0f}]"
        names[term] = f"x{len(names)}"
        yield f"    const auto {names[term]} = {value};\n"
    for target, term in results.items():
        yield f"    {target} {names[term]};\n"


def _literal(x: float) -> str:
    return f"{0 if abs(x) < _SMALLEST else max(-_LARGEST, min(x, _LARGEST)):.17e}f"
