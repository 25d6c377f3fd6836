// Takes a strip of a convolution's neurons through one step, 64 at a time.
#pragma once

#include <stdexcept>

#include "../settings.hpp"

namespace spikepod {

// The neurons of a layer. Values that go by channel are repeated to fill a `period` of floats.
struct MapNeurons {
  const float* parameters;  // a period of the bias, then one of each of the neuron's parameters
  size_t period;
  size_t stride;  // from one state variable to the next
  float threshold;
};

struct MapStep {
  float* tile;  // in: what the spikes bring; out: zeros
  const float* before;
  float* after;  // may be `before`
  size_t size;
};

struct MapStepBack {
  float* carry;         // in and out: ∂L/∂state; then out: the feedback's share of ∂L/∂s
  float* tile;          // out: ∂L/∂I
  Bits* fired;          // in: at the step before; out: zeros
  const bool* live;     // for each word; the others have no gradient, and are left alone
  const float* before;  // the states before the step and after it; null unless learning dynamics
  float* dparameters;   // added to
  const Bits* present;  // for each word, its lanes that hold neurons
  float wake;
  size_t size;
};

template <class Neuron>
void step_maps(const MapNeurons& layer, const MapStep& step) {
  const MapNeurons n = layer;
  const MapStep s = step;
  const Vec threshold = splat(n.threshold);
  for (size_t first = 0, phase = 0; first < s.size; first += kSlab) {
    SPIKEPOD_UNROLL for (int lane = 0; lane < kSlab; lane += kLanes) {
      const float* own = n.parameters + phase + lane;
      const size_t at = first + lane;
      Vec p[Neuron::kParameters], state[Neuron::kStates];
      for (int k = 0; k < Neuron::kParameters; ++k) p[k] = load(own + (k + 1) * n.period);
      for (int k = 0; k < Neuron::kStates; ++k) state[k] = load_once(s.before + k * n.stride + at);
      Neuron::forward(state, p, threshold, above(state[0], threshold),
                      load(s.tile + at) + load(own));
      store(s.tile + at, Vec{});
      for (int k = 0; k < Neuron::kStates; ++k) store(s.after + k * n.stride + at, state[k]);
    }
    phase = phase + kSlab == n.period ? 0 : phase + kSlab;
  }
}

template <class Neuron, bool kPlain>
void step_maps_back(const MapNeurons& layer, const MapStepBack& step) {
  constexpr int kStates = Neuron::kStates, kParameters = Neuron::kParameters;
  const MapNeurons n = layer;
  const MapStepBack s = step;
  for (size_t phase = 0; phase < n.period; phase += kSlab) {
    Vec dbias[kVectors] = {}, dp[kVectors][kParameters] = {};
    for (size_t first = phase; first < s.size; first += n.period) {
      const Bits fired = std::exchange(s.fired[first / kSlab], 0);
      if (!s.live[first / kSlab]) continue;
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        const size_t lane = q * kLanes, at = first + lane;
        Vec p[kParameters], dstate[kStates], feedback = {};
        for (int k = 0; k < kParameters; ++k) {
          p[k] = load(n.parameters + (k + 1) * n.period + phase + lane);
        }
        for (int k = 0; k < kStates; ++k) dstate[k] = load(s.carry + k * n.stride + at);
        const Mask spiked = mask_at(fired, lane);
        if (!kPlain && s.before) {
          Vec states[2 * kStates];
          for (int k = 0; k < 2 * kStates; ++k) states[k] = load(s.before + k * n.stride + at);
          Neuron::learn(dp[q], dstate, states, states + kStates, p, spiked);
        }
        Vec dcurrent = Neuron::backward(dstate, feedback, p, spiked);
        if (!kPlain) dcurrent += when(mask_at(s.present[first / kSlab], lane), splat(s.wake));
        dbias[q] += dcurrent;
        store(s.tile + at, dcurrent);
        for (int k = 0; k < kStates; ++k) store(s.carry + k * n.stride + at, dstate[k]);
        if (Neuron::kSpikeFeedsBack) store(s.carry + kStates * n.stride + at, feedback);
      }
    }
    SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
      float* total = s.dparameters + phase + q * kLanes;
      store(total, load(total) + dbias[q]);
      for (int k = 0; !kPlain && k < kParameters; ++k) {
        total += n.period;
        store(total, load(total) + dp[q][k]);
      }
    }
  }
}

// A neuron's steps, with its type erased.
struct MapKernel {
  explicit MapKernel(const PopulationSettings& population) {
    for_each_neuron([&](auto neuron) {
      using Neuron = decltype(neuron);
      if (population.neuron != Neuron::name()) return;
      if (population.dynamics.size() != Neuron::kParameters) return;
      states = Neuron::kStates;
      spike_feeds_back = Neuron::kSpikeFeedsBack;
      forward = step_maps<Neuron>;
      backward = [](const MapNeurons& n, const MapStepBack& s) {
        s.before || s.wake ? step_maps_back<Neuron, false>(n, s)
                           : step_maps_back<Neuron, true>(n, s);
      };
    });
    if (!forward) throw std::invalid_argument("a convolution cannot have " + population.neuron);
  }

  int states = 0;
  bool spike_feeds_back = false;
  void (*forward)(const MapNeurons&, const MapStep&) = nullptr;
  void (*backward)(const MapNeurons&, const MapStepBack&) = nullptr;
};

}  // namespace spikepod
