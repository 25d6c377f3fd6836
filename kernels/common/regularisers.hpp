// Dropout and the rate penalty, as docs/model.md defines them. Same rules as neurons.hpp.
#pragma once

#include "neurons.hpp"

namespace spikepod {

// Dropout draws from a hash of its coordinates, so every device and thread count agrees. `U` is
// unsigned, or a vector of them.
template <class U>
SPIKEPOD_INLINE U scramble(U x) {
  x = (x ^ (x >> 16)) * 0x7feb352du;
  x = (x ^ (x >> 15)) * 0x846ca68bu;
  return x ^ (x >> 16);
}

template <class U>
SPIKEPOD_INLINE U draw_each(unsigned key, U index) {
  return scramble(key + index * 0x9e3779b9u);
}

static SPIKEPOD_INLINE unsigned draw(unsigned key, unsigned index) { return draw_each(key, index); }

// `sample` is the position in the batch.
static SPIKEPOD_INLINE unsigned dropout_key(unsigned seed, unsigned layer, unsigned sample) {
  return draw(draw(seed, layer), sample);
}

// `cutoff` is floor(dropout · 2³²).
static SPIKEPOD_INLINE bool dropped_out(unsigned key, unsigned cutoff, unsigned step, unsigned size,
                                        unsigned neuron) {
  return draw(key, step * size + neuron) < cutoff;
}

// What the rate penalty adds to the gradients of one sample in one layer.
struct RatePull {
  float dspike;    // to ∂L/∂s of each listed neuron
  float dcurrent;  // to ∂L/∂I of each neuron, listed or not: this wakes a quiet layer
};

// `weight` is rate_penalty / (samples in the batch · steps · neurons).
static SPIKEPOD_INLINE RatePull rate_pull(float weight, float rate, float target, float threshold) {
  const float quiet = 1.0f - 10.0f * rate / target;
  return {weight * (rate / target - 1.0f), quiet > 0.0f ? -weight * quiet / threshold : 0.0f};
}

}  // namespace spikepod
