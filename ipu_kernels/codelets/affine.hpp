// Stands for any neuron whose step is affine in its state and input, once its spike is known. The
// host works out each neuron's coefficients, so a spec's own neuron needs no new codelet.
#pragma once

#include "neurons.hpp"

namespace spikepod {

// `p` has two tables, for no spike and for one. In each, the forward step has a row for each
// variable: its coefficients of the variables, of the input and of 1. Then the backward step has
// a row for each variable, the input and the spike: their coefficients of ∂L/∂(state after).
template <int kVariables>
struct Affine {
  enum {
    kStates = kVariables,
    kHalfTable = kStates * (kStates + 2),
    kParameters = 4 * kHalfTable,
    kKept = 0
  };
  static constexpr const char* name() { return kStates == 3 ? "affine-3" : "affine-9"; }

  static void forward(float* state, const float* p, float, bool spiked, float current) {
    const float* row = p + spiked * 2 * kHalfTable;
    float next[kStates];
    for (int k = 0; k < kStates; ++k, row += kStates + 2) {
      next[k] = dot(row, state) + row[kStates] * current + row[kStates + 1];
    }
    for (int k = 0; k < kStates; ++k) state[k] = next[k];
  }

  template <class V>
  static V backward(V* dstate, V& dspike, const V*, const V*, const V* p, V, bool spiked) {
    const V* rows = p + (spiked * 2 + 1) * kHalfTable;
    V found[kStates + 2];
    for (int k = 0; k < kStates + 2; ++k) found[k] = dot(rows + k * kStates, dstate);
    for (int k = 0; k < kStates; ++k) dstate[k] = found[k];
    dspike += found[kStates + 1];
    return found[kStates];
  }

 private:
  static float dot(const float* a, const float* b) {
    float sum = 0.0f;
    for (int k = 0; k < kStates; ++k) sum += a[k] * b[k];
    return sum;
  }
};

// Calls visit(Neuron()) for each neuron that a tile can hold.
template <class Visit>
SPIKEPOD_INLINE void for_each_tile_neuron(Visit&& visit) {
  for_each_neuron(visit);
  visit(Affine<3>());
  visit(Affine<9>());
}

}  // namespace spikepod
