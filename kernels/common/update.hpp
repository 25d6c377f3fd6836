// One value's step under the optimisers, as PyTorch defines them. Same rules as neurons.hpp.
#pragma once

#include "neurons.hpp"

namespace spikepod {

#ifndef __CUDACC__
static SPIKEPOD_INLINE double exp_of(double x) { return __builtin_exp(x); }
#endif

// The range of a neuron's parameter. A decay is stepped in logit(x), a gain in x / (high − low).
struct Dynamics {
  enum Kind { kNone, kDecay, kGain } kind;
  float low, high;

  // dx/dy, where y is the coordinate that the optimiser steps in.
  SPIKEPOD_INLINE float stretch(float x) const {
    return kind == kDecay ? x * (1.0f - x) : high - low;
  }

  template <class Real>
  SPIKEPOD_INLINE Real move(Real x, Real dy) const {
    x = clamp(x);
    return clamp(kind == kDecay ? x / (x + (1 - x) * exp_of(-dy)) : x + (high - low) * dy);
  }

 private:
  template <class Real>
  SPIKEPOD_INLINE Real clamp(Real x) const {
    return x < low ? low : x > high ? high : x;
  }
};

// One update. The engine's backends/structs.py fills it in.
struct Update {
  int adam;
  float lr;
  float shrink;  // of the weight itself: lr · weight_decay for AdamW
  float pull;    // added to the gradient: weight_decay for the others
  float clip;    // infinite for none
  float mean_correction, spread_correction;
  float scale;  // of the gradient: 1 until `clip_to` is called

  // A gradient that has overflowed has no direction left, so a clip takes it as zero.
  SPIKEPOD_INLINE void clip_to(double norm) {
    const double allowed = clip / (norm + 1e-6);
    scale = allowed >= 1 ? 1.0f : allowed > 0 ? float(allowed) : 0.0f;
  }

  // The new value of a weight or a bias. Adam's moments `m` and `v` move too.
  template <class V>
  SPIKEPOD_INLINE V step(V w, V gradient, V& m, V& v) const {
    return w - (shrink * w + lr * direction(clipped(gradient) + pull * w, m, v));
  }

  // The dy of `Dynamics::move`, from a gradient that has been stretched.
  template <class V>
  SPIKEPOD_INLINE V displacement(V gradient, V& m, V& v) const {
    return -lr * direction(clipped(gradient), m, v);
  }

 private:
  template <class V>
  SPIKEPOD_INLINE V clipped(V gradient) const {
    return scale > 0 ? scale * gradient : V{};
  }

  template <class V>
  SPIKEPOD_INLINE V direction(V gradient, V& m, V& v) const {
    if (!adam) return gradient;
    m += 0.1f * (gradient - m);
    v += 0.001f * (gradient * gradient - v);
    return mean_correction * m / (spread_correction * square_root(v) + 1e-8f);
  }
};

}  // namespace spikepod
