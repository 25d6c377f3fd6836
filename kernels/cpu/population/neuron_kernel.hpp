// A neuron's sweeps, with its type erased. A neuron that is compiled at run time hands over one.
#pragma once

#include "coupled_steps.hpp"
#include "map_sweeps.hpp"
#include "sweeps.hpp"

namespace spikepod {

// The neuron's constants of those names. A plan needs only these, and so compiles nothing.
struct NeuronSizes {
  int states, values, kept, kept_to_learn, keeps_input, spike_feeds_back;
};

struct NeuronKernel : NeuronSizes {
  int (*kept_variable)(int slot);
  void (*derive)(float* values, size_t size, float threshold);
  // For a dense layer:
  void (*sweep)(const SlabOfNeurons&, const ForwardSweep&);
  void (*sweep_back)(const SlabOfNeurons&, const BackwardSweep&);
  void (*step)(const CoupledNeurons&, BySlab, float, ptrdiff_t);
  void (*step_back)(const CoupledNeurons&, const CoupledBackward&, ptrdiff_t);
  // For a convolution:
  void (*forward)(const MapNeurons&, const MapStep&);
  void (*backward)(const MapNeurons&, const MapStepBack&);
};

template <class Neuron, bool kForMaps>
constexpr NeuronKernel kernel_of() {
  NeuronKernel kernel = {{Neuron::kStates, Neuron::kValues, Neuron::kKept, Neuron::kKeptToLearn,
                          keeps_input<Neuron>(), Neuron::kSpikeFeedsBack},
                         [](int slot) { return Neuron::kept(slot); },
                         derive_values<Neuron>};
  if constexpr (kForMaps) {
    kernel.forward = step_maps<Neuron>;
    kernel.backward = [](const MapNeurons& n, const MapStepBack& s) {
      if constexpr (kSilentInPadding<Neuron>) {
        if (!s.before && !s.wake) return step_maps_back<Neuron, true>(n, s);
      }
      step_maps_back<Neuron, false>(n, s);
    };
  } else {
    kernel.sweep = [](const SlabOfNeurons& n, const ForwardSweep& s) {
      n.self || s.history ? sweep_forward<Neuron, false>(n, s) : sweep_forward<Neuron, true>(n, s);
    };
    kernel.sweep_back = [](const SlabOfNeurons& n, const BackwardSweep& s) {
      if constexpr (kSilentInPadding<Neuron> && !Neuron::kSpikeFeedsBack) {
        if (!s.slopes && !s.dparameters) {
          return s.wake ? sweep_backward<Neuron, true>(n, s)
                        : sweep_backward<Neuron, true, false>(n, s);
        }
      }
      sweep_backward<Neuron, false>(n, s);
    };
    // With copies, a store cannot change what the loops read.
    kernel.step = [](const CoupledNeurons& n, BySlab states, float floor, ptrdiff_t t) {
      step_coupled<Neuron>(CoupledNeurons(n), states, floor, t);
    };
    kernel.step_back = [](const CoupledNeurons& n, const CoupledBackward& b, ptrdiff_t t) {
      step_coupled_back<Neuron>(CoupledNeurons(n), CoupledBackward(b), t);
    };
  }
  return kernel;
}

}  // namespace spikepod
