// Runs one slab of neurons through time, with their state in registers.
#pragma once

#include "neuron_lanes.hpp"

namespace spikepod {

struct ForwardSweep {
  float* state;    // in and out
  float* tile;     // in: the currents; out: the potentials
  float* history;  // out, unless null: a row for each step
  int history_slots;
  Bits *fired, *near;  // out: a word for each step, after one that stays as it is
  float floor;         // of `near`
  int steps;
};

struct BackwardSweep {
  float* carry;          // in and out: ∂L/∂state, then the feedback's share of ∂L/∂s
  float* tile;           // in: ∂s/∂v · ∂L/∂s from the next layer; out: ∂L/∂I
  const float* slopes;   // ∂s/∂v; null unless spikes feed back
  const float* history;  // from the row before the first step on
  const Bits* fired;     // from the step before the first on
  const Bits* listed;    // the cells of `tile` and `slopes` that count; the others hold anything
  float* dbias;          // added to
  float* dparameters;    // added to; null unless learning dynamics
  float wake;
  int steps;
};

// Sets a step's words for the strand of `states` that begins at `lane`, and gives its `firing`. A
// sweep does that as the next step begins, so that no mask takes up a register between steps.
template <int kStates>
SPIKEPOD_SIMD void flag_strand(const ForwardSweep& s, ptrdiff_t t, int lane, Vec (*states)[kStates],
                               Vec threshold, Vec floor, Mask* firing) {
  Mask near[4];
  SPIKEPOD_UNROLL for (int q = 0; q < 4; ++q) near[q] = opaque(above(states[q][0], floor));
  store_masks(s.near + t, lane, near);
  SPIKEPOD_UNROLL for (int q = 0; q < 4; ++q) firing[q] = opaque(above(states[q][0], threshold));
  store_masks(s.fired + t, lane, firing);
}

// Calls sweep(), and then mends what it has flagged before the first step and past the last neuron.
template <class Sweep>
SPIKEPOD_SIMD void keeping_words(const SlabOfNeurons& neurons, const ForwardSweep& s, Sweep sweep) {
  const Bits fired = s.fired[-1], near = s.near[-1], present = neurons.present;
  sweep();
  s.fired[-1] = fired, s.near[-1] = near;
  for (int t = 0; ~present && t < s.steps; ++t) s.fired[t] &= present, s.near[t] &= present;
}

// `kStrands` strands, from the lane `first` on.
template <class Neuron, bool kPlain, int kStrands>
SPIKEPOD_INLINE void strands_forward(const SlabOfNeurons neurons, const ForwardSweep s, int first) {
  constexpr int kStates = Neuron::kStates;
  const Vec threshold = splat(neurons.threshold), floor = splat(s.floor);
  float *const own = s.state + first, *row = s.tile + first;
  const float* const values = neurons.values + first;
  Vec state[4 * kStrands][kStates];
  SPIKEPOD_UNROLL for (int q = 0; q < 4 * kStrands; ++q) {
    for (int k = 0; k < kStates; ++k) state[q][k] = load(own + k * kSlab + q * kLanes);
  }
  Mask firing[4];
  const auto flag = [&](ptrdiff_t t, int strand) __attribute__((always_inline)) {
    flag_strand(s, t, first + strand * kStrand, state + 4 * strand, threshold, floor, firing);
  };
  for (size_t t = 0; t < size_t(s.steps); ++t, row += kSlab) {
    SPIKEPOD_UNROLL for (int strand = 0; strand < kStrands; ++strand) {
      flag(t - 1, strand);
      SPIKEPOD_UNROLL for (int i = 0; i < 4; ++i) {
        const int q = 4 * strand + i, lane = q * kLanes;
        Vec current = load(row + lane);
        if (!kPlain && neurons.self) current += when(firing[i], load(neurons.self + first + lane));
        Neuron::forward(state[q], Values<Neuron>(values + lane, kSlab).p, threshold, firing[i],
                        current);
        store(row + lane, state[q][0]);
        if (!kPlain && s.history) {
          keep<Neuron>(s.history + t * s.history_slots * kSlab + first + lane, s.history_slots,
                       kSlab, state[q], current);
        }
      }
    }
  }
  SPIKEPOD_UNROLL for (int strand = 0; strand < kStrands; ++strand) flag(s.steps - 1, strand);
  SPIKEPOD_UNROLL for (int q = 0; q < 4 * kStrands; ++q) {
    for (int k = 0; k < kStates; ++k) store(own + k * kSlab + q * kLanes, state[q][k]);
  }
}

template <class Neuron, bool kPlain>
void sweep_forward(const SlabOfNeurons& neurons, const ForwardSweep& s) {
  // One strand of so simple a neuron would wait for each step's result.
  constexpr int kStrands = kPlain && Neuron::kStates == 1 && kStrand < kSlab ? 2 : 1;
  keeping_words(neurons, s, [&]() __attribute__((always_inline)) {
    for (int first = 0; first < kSlab; first += kStrands * kStrand) {
      strands_forward<Neuron, kPlain, kStrands>(neurons, s, first);
    }
  });
}

// A plain sweep reads no `slopes` and learns no dynamics, and adds `wake` only if `kWakes`.
template <class Neuron, bool kPlain, bool kWakes>
SPIKEPOD_INLINE void strand_backward(const SlabOfNeurons neurons, const BackwardSweep s,
                                     int first) {
  constexpr int kStates = Neuron::kStates, kStepsAhead = 12;
  float *const dparameters = kPlain ? nullptr : s.dparameters, *const carry = s.carry + first;
  const size_t history_row = (dparameters ? Neuron::kKeptToLearn : Neuron::kKept) * kSlab;
  Vec dstate[4][kStates], feedback[4], dbias[4] = {}, wake[4];
  SPIKEPOD_UNROLL for (int q = 0; q < 4; ++q) {
    for (int k = 0; k < kStates; ++k) dstate[q][k] = load(carry + k * kSlab + q * kLanes);
    feedback[q] = load(carry + kStates * kSlab + q * kLanes);
    wake[q] = when(mask_of(neurons.present >> (first + q * kLanes)), splat(s.wake));
  }
  for (size_t t = s.steps; t-- > 0;) {
    float* const row = in_register(s.tile + t * kSlab + first);
    SPIKEPOD_UNROLL for (int i = 0; kFetchesAhead && i < kStrand; i += 16) {
      __builtin_prefetch(row + i - kStepsAhead * kSlab);
    }
    const StrandMasks spiked(s.fired + t, first), listed(s.listed + t, first);
    SPIKEPOD_UNROLL for (int q = 0; q < 4; ++q) {
      const int lane = first + q * kLanes;
      const Mask counts = listed[q];
      dstate[q][0] += when(counts, load(row + q * kLanes));
      if (!kPlain && s.slopes) {
        dstate[q][0] += when(counts, load(s.slopes + t * kSlab + lane)) * feedback[q];
      }
      feedback[q] = Vec{};
      Vec dcurrent = undo_step<Neuron>(dstate[q], feedback[q], neurons, lane, spiked[q],
                                       s.history + t * history_row, kSlab, dparameters);
      if (kPlain && kWakes) dcurrent += wake[q];
      if (!kPlain) dcurrent = when(mask_of(neurons.present >> lane), dcurrent + s.wake);
      if (!kPlain && neurons.self) feedback[q] += load(neurons.self + lane) * dcurrent;
      store(row + q * kLanes, dcurrent);
      dbias[q] += dcurrent;
    }
  }
  SPIKEPOD_UNROLL for (int q = 0; q < 4; ++q) {
    for (int k = 0; k < kStates; ++k) store(carry + k * kSlab + q * kLanes, dstate[q][k]);
    store(carry + kStates * kSlab + q * kLanes, feedback[q]);
    float* const total = s.dbias + first + q * kLanes;
    store(total, load(total) + dbias[q]);
  }
}

template <class Neuron, bool kPlain, bool kWakes = true>
void sweep_backward(const SlabOfNeurons& neurons, const BackwardSweep& s) {
  for (int first = 0; first < kSlab; first += kStrand) {
    strand_backward<Neuron, kPlain, kWakes>(neurons, s, first);
  }
}

}  // namespace spikepod
