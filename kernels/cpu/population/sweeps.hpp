// Runs one slab of neurons through time, with their state in registers.
#pragma once

#include <stdexcept>

#include "../settings.hpp"

namespace spikepod {

constexpr int kMostParameters = 8;

// One slab's neurons. Arrays here hold 64 floats for each step, state variable or parameter.
struct SlabOfNeurons {
  const float* parameters[kMostParameters];
  const float* self;  // the vector of `self` recurrence, or null
  float threshold;
  Bits present;
};

struct ForwardSweep {
  float* state;    // in and out
  float* tile;     // in: the currents; out: the membranes
  float* history;  // out, unless null: the state after each step
  Bits *fired, *near;
  float floor;  // of `near`
  int steps;
};

struct BackwardSweep {
  float* carry;          // in and out: ∂L/∂state, then the feedback's share of ∂L/∂s
  float* tile;           // in: ∂s/∂v · ∂L/∂s from the next layer; out: ∂L/∂I
  const float* slopes;   // ∂s/∂v; null unless spikes feed back
  const float* history;  // from the state before the first step on; null unless learning dynamics
  const Bits* fired;     // from the step before the first on
  float* dparameters;    // added to, with `history`
  float wake;
  int steps;
};

template <class Neuron, bool kPlain>
void sweep_forward(const SlabOfNeurons& slab, const ForwardSweep& sweep) {
  constexpr int kStates = Neuron::kStates;
  const SlabOfNeurons neurons = slab;
  const ForwardSweep s = sweep;
  const Vec threshold = splat(neurons.threshold), floor = splat(s.floor);
  Vec state[kVectors][kStates];
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
    for (int k = 0; k < kStates; ++k) state[q][k] = load(s.state + k * kSlab + q * kLanes);
  }
  for (size_t t = 0; t < size_t(s.steps); ++t) {
    Bits fired = 0, near = 0;
    SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
      const int lane = q * kLanes;
      Vec p[Neuron::kParameters];
      for (int k = 0; k < Neuron::kParameters; ++k) p[k] = load(neurons.parameters[k] + lane);
      const Mask spiked = above(state[q][0], threshold);
      Vec current = load(s.tile + t * kSlab + lane);
      if (!kPlain && neurons.self) current += when(spiked, load(neurons.self + lane));
      Neuron::forward(state[q], p, threshold, spiked, current);
      store(s.tile + t * kSlab + lane, state[q][0]);
      fired |= bits_of(above(state[q][0], threshold)) << lane;
      near |= bits_of(above(state[q][0], floor)) << lane;
      for (int k = 0; !kPlain && s.history && k < kStates; ++k) {
        store(s.history + (t * kStates + k) * kSlab + lane, state[q][k]);
      }
    }
    s.fired[t] = fired & neurons.present;
    s.near[t] = near & neurons.present;
  }
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
    for (int k = 0; k < kStates; ++k) store(s.state + k * kSlab + q * kLanes, state[q][k]);
  }
}

template <class Neuron, bool kPlain>
void sweep_backward(const SlabOfNeurons& slab, const BackwardSweep& sweep) {
  constexpr int kStates = Neuron::kStates, kParameters = Neuron::kParameters;
  const SlabOfNeurons neurons = slab;
  const BackwardSweep s = sweep;
  Vec dstate[kVectors][kStates], feedback[kVectors];
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
    for (int k = 0; k < kStates; ++k) dstate[q][k] = load(s.carry + k * kSlab + q * kLanes);
    feedback[q] = load(s.carry + kStates * kSlab + q * kLanes);
  }
  for (size_t t = s.steps; t-- > 0;) {
    const Bits fired = s.fired[t];
    SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
      const int lane = q * kLanes;
      Vec p[kParameters];
      for (int k = 0; k < kParameters; ++k) p[k] = load(neurons.parameters[k] + lane);
      const Mask spiked = mask_of(fired >> lane);
      dstate[q][0] += load(s.tile + t * kSlab + lane);
      if (!kPlain && s.slopes) dstate[q][0] += load(s.slopes + t * kSlab + lane) * feedback[q];
      feedback[q] = Vec{};
      if (!kPlain && s.history) {
        Vec states[2 * kStates], dp[kParameters];
        for (int k = 0; k < 2 * kStates; ++k) {
          states[k] = load(s.history + (t * kStates + k) * kSlab + lane);
        }
        for (int k = 0; k < kParameters; ++k) dp[k] = load(s.dparameters + k * kSlab + lane);
        Neuron::learn(dp, dstate[q], states, states + kStates, p, spiked);
        for (int k = 0; k < kParameters; ++k) store(s.dparameters + k * kSlab + lane, dp[k]);
      }
      Vec dcurrent = Neuron::backward(dstate[q], feedback[q], p, spiked);
      if (!kPlain) dcurrent += when(mask_of(neurons.present >> lane), splat(s.wake));
      if (!kPlain && neurons.self) feedback[q] += load(neurons.self + lane) * dcurrent;
      store(s.tile + t * kSlab + lane, dcurrent);
    }
  }
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
    for (int k = 0; k < kStates; ++k) store(s.carry + k * kSlab + q * kLanes, dstate[q][k]);
    store(s.carry + kStates * kSlab + q * kLanes, feedback[q]);
  }
}

// A neuron's sweeps, with its type erased.
struct NeuronKernel {
  int states = 0;
  bool spike_feeds_back = false;
  void (*forward)(const SlabOfNeurons&, const ForwardSweep&) = nullptr;
  void (*backward)(const SlabOfNeurons&, const BackwardSweep&) = nullptr;
};

inline NeuronKernel kernel_for(const PopulationSettings& population) {
  NeuronKernel kernel;
  for_each_neuron([&](auto neuron) {
    using Neuron = decltype(neuron);
    static_assert(Neuron::kParameters <= kMostParameters);
    if (population.neuron != Neuron::name() || population.dynamics.size() != Neuron::kParameters)
      return;
    kernel.states = Neuron::kStates;
    kernel.spike_feeds_back = Neuron::kSpikeFeedsBack;
    kernel.forward = [](const SlabOfNeurons& n, const ForwardSweep& s) {
      n.self || s.history ? sweep_forward<Neuron, false>(n, s) : sweep_forward<Neuron, true>(n, s);
    };
    kernel.backward = [](const SlabOfNeurons& n, const BackwardSweep& s) {
      const bool plain = !Neuron::kSpikeFeedsBack && !s.slopes && !s.history && !s.wake;
      plain ? sweep_backward<Neuron, true>(n, s) : sweep_backward<Neuron, false>(n, s);
    };
  });
  if (!kernel.forward) {
    throw std::invalid_argument("neurons.hpp has no " + population.neuron +
                                " with those parameters");
  }
  return kernel;
}

}  // namespace spikepod
