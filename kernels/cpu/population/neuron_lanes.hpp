// One vector of neurons' values and history, between memory and the arrays that neurons.hpp takes.
//
// This file, and the sweeps that include it, are also compiled at run time, with no C++ library.
#pragma once

#include "../runtime/functions.hpp"
// The vector overloads come first.
#include "../../common/neurons.hpp"

namespace spikepod {

// One slab's neurons. Arrays here hold 64 floats for each step, variable or value.
struct SlabOfNeurons {
  const float* values;  // the neuron's `p`
  const float* self;    // the vector of `self` recurrence, or null
  float threshold;
  Bits present;
};

template <class Neuron>
struct Values {
  Vec p[kRoom<Neuron::kValues>] = {};

  SPIKEPOD_INLINE Values(const float* first, size_t stride) {
    SPIKEPOD_UNROLL for (int k = 0; k < Neuron::kValues; ++k) p[k] = load(first + k * stride);
  }
};

// Completes `size` neurons' values from their parameters. Each kind has `size` floats.
template <class Neuron>
void derive_values(float* values, size_t size, float threshold) {
  for (size_t i = 0; Neuron::kValues - Neuron::kParameters > 0 && i < size; i += kLanes) {
    Values<Neuron> own(values + i, size);
    Neuron::derive(own.p, splat(threshold));
    for (int k = Neuron::kParameters; k < Neuron::kValues; ++k) {
      store(values + k * size + i, own.p[k]);
    }
  }
}

// A history has a row for the start, and one for each step. A row has `slots` of `lanes` floats.
template <class Neuron>
SPIKEPOD_INLINE void keep(float* row, int slots, size_t lanes, const Vec* state, Vec current) {
  SPIKEPOD_UNROLL for (int slot = 0; slot < Neuron::kKeptToLearn; ++slot) {
    const int k = Neuron::kept(slot);
    if (slot < slots) store(row + slot * lanes, k < Neuron::kStates ? state[k] : current);
  }
}

// One step back, from the row of the history before it. With `dparameters`, it learns too.
template <class Neuron>
SPIKEPOD_INLINE Vec undo_step(Vec* dstate, Vec& dspike, const SlabOfNeurons& neurons, int lane,
                              Mask spiked, const float* row, size_t lanes, float* dparameters) {
  const Values<Neuron> own(neurons.values + lane, kSlab);
  const Vec threshold = splat(neurons.threshold);
  Vec before[Neuron::kStates + 1] = {}, after[Neuron::kStates + 1] = {};
  const auto recall = [&](int slots) __attribute__((always_inline)) {
    SPIKEPOD_UNROLL for (int slot = 0; slot < slots; ++slot) {
      before[Neuron::kept(slot)] = load(row + slot * lanes + lane);
      after[Neuron::kept(slot)] = load(row + (slots + slot) * lanes + lane);
    }
  };
  if (dparameters) {
    recall(Neuron::kKeptToLearn);
    Vec dp[kRoom<Neuron::kParameters>];
    float* sums = dparameters + lane;
    SPIKEPOD_UNROLL for (int k = 0; k < Neuron::kParameters; ++k) dp[k] = load(sums + k * kSlab);
    Neuron::learn(dp, dstate, before, after, own.p, threshold, spiked);
    SPIKEPOD_UNROLL for (int k = 0; k < Neuron::kParameters; ++k) store(sums + k * kSlab, dp[k]);
  } else {
    recall(Neuron::kKept);
  }
  return Neuron::backward(dstate, dspike, before, after, own.p, threshold, spiked);
}

}  // namespace spikepod
