// Takes a strip of a convolution's neurons through one step, 64 at a time.
#pragma once

#include "neuron_lanes.hpp"

namespace spikepod {

// The neurons of a layer. Values that go by channel are repeated to fill a `period` of floats.
struct MapNeurons {
  const float* parameters;  // a period of the bias, then one of each of the neuron's values
  size_t period;
  size_t stride;  // from one state variable to the next
  float threshold;
};

struct MapStep {
  float* tile;  // in: what the spikes bring; out: zeros
  const float* before;
  float* after;  // may be `before`; if not, it gets the input too, as one more variable
  size_t size;
};

struct MapStepBack {
  float* carry;         // in and out: ∂L/∂state; then out: the feedback's share of ∂L/∂s
  float* tile;          // out: ∂L/∂I
  Bits* fired;          // in: at the step before; out: zeros
  const bool* live;     // for each word; the others have no gradient, and are left alone
  const float* before;  // the variables before the step and after it, if they are needed
  float* dparameters;   // added to
  const Bits* present;  // for each word, its lanes that hold neurons
  float wake;
  size_t size;
};

template <class Neuron>
constexpr bool keeps_input() {
  for (int slot = 0; slot < Neuron::kKeptToLearn; ++slot) {
    if (Neuron::kept(slot) == Neuron::kStates) return true;
  }
  return false;
}

template <class Neuron>
void step_maps(const MapNeurons& layer, const MapStep& step) {
  const MapNeurons n = layer;
  const MapStep s = step;
  const Vec threshold = splat(n.threshold);
  for (size_t first = 0, phase = 0; first < s.size; first += kSlab) {
    SPIKEPOD_UNROLL for (int lane = 0; lane < kSlab; lane += kLanes) {
      const float* own = n.parameters + phase + lane;
      const size_t at = first + lane;
      Vec state[Neuron::kStates];
      for (int k = 0; k < Neuron::kStates; ++k) state[k] = load_once(s.before + k * n.stride + at);
      const Vec current = load(s.tile + at) + load(own);
      Neuron::forward(state, Values<Neuron>(own + n.period, n.period).p, threshold,
                      above(state[0], threshold), current);
      if (keeps_input<Neuron>() && s.after != s.before) {
        store(s.after + Neuron::kStates * n.stride + at, current);
      }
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
  constexpr int kPlanes = kStates + keeps_input<Neuron>();
  const Vec threshold = splat(n.threshold);
  for (size_t phase = 0; phase < n.period; phase += kSlab) {
    Vec dbias[kVectors] = {}, dp[kVectors][kRoom<kParameters>] = {};
    for (size_t first = phase; first < s.size; first += n.period) {
      const Bits fired = s.fired[first / kSlab];
      s.fired[first / kSlab] = 0;
      if (!s.live[first / kSlab]) continue;
      SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
        const size_t lane = q * kLanes, at = first + lane;
        const Values<Neuron> own(n.parameters + n.period + phase + lane, n.period);
        Vec dstate[kStates], before[kStates + 1] = {}, after[kStates + 1] = {}, feedback = {};
        for (int k = 0; k < kStates; ++k) dstate[k] = load(s.carry + k * n.stride + at);
        const Mask spiked = mask_at(fired, lane);
        const Mask present = mask_at(s.present[first / kSlab], lane);
        if (!kPlain && s.before) {
          for (int k = 0; k < kPlanes; ++k) {
            before[k] = load(s.before + k * n.stride + at);
            after[k] = load(s.before + (kPlanes + k) * n.stride + at);
          }
          Vec sums[kRoom<kParameters>];
          for (int k = 0; k < kParameters; ++k) sums[k] = dp[q][k];
          Neuron::learn(sums, dstate, before, after, own.p, threshold, spiked);
          for (int k = 0; k < kParameters; ++k) {  // a slope may be NaN where there is no neuron
            dp[q][k] = Neuron::kKept == 0 ? sums[k] : select(present, sums[k], dp[q][k]);
          }
        }
        Vec dcurrent = Neuron::backward(dstate, feedback, before, after, own.p, threshold, spiked);
        if (!kPlain) dcurrent = when(present, dcurrent + s.wake);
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

}  // namespace spikepod
