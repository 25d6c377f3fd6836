// The readout's units, and the reduction of their steps to an output. Same rules as neurons.hpp.
//
// At each step a unit gives a term: its membrane, its spike, or for kSoftmaxSum its share of the
// softmax over the units. Terms are folded into a total, and an output is the sum of
// its group's totals over `divisor`. Loops over units and steps, the softmax's included, are each
// device's own.
#pragma once

#include "surrogates.hpp"

namespace spikepod {

// In the order of `Reduce` in the engine's graph.py.
enum class Reduce { kMean, kMax, kLast, kSoftmaxSum, kSum, kNone };

struct ReadoutUnits {
  Reduce reduce;
  int group, skip_steps;
  int spiking, subtract;
  float beta, gain;
  float threshold;  // infinite unless spiking
  Surrogate surrogate;
  float slope;

  // u[t], from u[t − 1] and W x[t] + bias. `decay` is `beta`, or each unit's own.
  template <class V>
  SPIKEPOD_INLINE V integrate(V u, V input, V decay) const {
    const V theta = V{} + threshold;
    subtract ? LifSubtract::forward(&u, &decay, theta, above(u, theta), gain * input)
             : Lif::forward(&u, &decay, theta, above(u, theta), gain * input);
    return u;
  }

  // ∂L/∂u[t], from ∂L/∂u[t + 1] and the gradient of step t's term. Times `gain`, it is the input's.
  template <class V>
  SPIKEPOD_INLINE V integrate_backward(V dnext, V u, V dterm, V decay) const {
    if (!spiking) return decay * dnext + dterm;
    const V kept = subtract ? dnext : unless(above(u, V{} + threshold), dnext);
    return decay * kept + dterm * spikepod::surrogate(surrogate, slope, u - threshold);
  }

  // Of every reduction but kSoftmaxSum.
  template <class V>
  SPIKEPOD_INLINE V term(V u) const {
    return spiking ? when(above(u, V{} + threshold), V{} + 1.0f) : u;
  }

  // Takes in one step from `skip_steps` on. `chosen` is the step that kMax or kLast has picked.
  template <class V>
  SPIKEPOD_INLINE void fold(V& total, V& chosen, V term, int step) const {
    if (reduce == Reduce::kLast || (reduce == Reduce::kMax && step == skip_steps)) {
      total = term;
      chosen = V{} + float(step);
    } else if (reduce == Reduce::kMax) {
      chosen = select(above(term, total), V{} + float(step), chosen);
      total = select(above(term, total), term, total) + 0.0f * term;  // a NaN must reach the loss
    } else {
      total += term;
    }
  }

  // The gradient of a step's term, from the total's.
  template <class V>
  SPIKEPOD_INLINE V fold_backward(V dtotal, V chosen, int step) const {
    if (step < skip_steps) return V{};
    if (reduce != Reduce::kLast && reduce != Reduce::kMax) return dtotal;
    return when(above(V{} + 0.5f, magnitude(chosen - float(step))), dtotal);
  }

  // A unit's total, or with kNone its term, is divided by this in its output.
  SPIKEPOD_INLINE float divisor(int length) const {
    return float(group) * float(reduce == Reduce::kMean ? length - skip_steps : 1);
  }
};

}  // namespace spikepod
