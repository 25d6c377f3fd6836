// Runs one slab of neurons through time, with their state in registers.
#pragma once

#include "neuron_lanes.hpp"

namespace spikepod {

struct ForwardSweep {
  float* state;    // in and out
  float* tile;     // in: the currents; out: the potentials
  float* history;  // out, unless null: a row for each step
  int history_slots;
  Bits *fired, *near;
  float floor;  // of `near`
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

template <class Neuron, bool kPlain>
void sweep_forward(const SlabOfNeurons& slab, const ForwardSweep& sweep) {
  constexpr int kStates = Neuron::kStates;
  const SlabOfNeurons neurons = slab;
  const ForwardSweep s = sweep;
  const Vec threshold = splat(neurons.threshold), floor = splat(s.floor);
  Vec state[kVectors][kStates];
  Mask firing[kVectors];
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
    for (int k = 0; k < kStates; ++k) state[q][k] = load(s.state + k * kSlab + q * kLanes);
    firing[q] = above(state[q][0], threshold);
  }
  Bits* __restrict fired = s.fired, * __restrict near = s.near;
  for (size_t t = 0; t < size_t(s.steps); ++t) {
    SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
      const int lane = q * kLanes;
      const Values<Neuron> own(neurons.values + lane, kSlab);
      const Mask spiked = kMaskRegisters ? firing[q] : above(state[q][0], threshold);
      Vec current = load(s.tile + t * kSlab + lane);
      if (!kPlain && neurons.self) current += when(spiked, load(neurons.self + lane));
      Neuron::forward(state[q], own.p, threshold, spiked, current);
      store(s.tile + t * kSlab + lane, state[q][0]);
      store_mask(fired + t, lane, firing[q] = above(state[q][0], threshold));
      store_mask(near + t, lane, above(state[q][0], floor));
      if (!kPlain && s.history) {
        keep<Neuron>(s.history + t * s.history_slots * kSlab + lane, s.history_slots, kSlab,
                     state[q], current);
      }
    }
  }
  for (int t = 0; ~neurons.present && t < s.steps; ++t) {
    fired[t] &= neurons.present;
    near[t] &= neurons.present;
  }
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
    for (int k = 0; k < kStates; ++k) store(s.state + k * kSlab + q * kLanes, state[q][k]);
  }
}

template <class Neuron, bool kPlain>
void sweep_backward(const SlabOfNeurons& slab, const BackwardSweep& sweep) {
  constexpr int kStates = Neuron::kStates;
  const SlabOfNeurons neurons = slab;
  const BackwardSweep s = sweep;
  float* const dparameters = kPlain ? nullptr : s.dparameters;
  const size_t history_row = (dparameters ? Neuron::kKeptToLearn : Neuron::kKept) * kSlab;
  Vec dstate[kVectors][kStates], feedback[kVectors], dbias[kVectors] = {};
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
    for (int k = 0; k < kStates; ++k) dstate[q][k] = load(s.carry + k * kSlab + q * kLanes);
    feedback[q] = load(s.carry + kStates * kSlab + q * kLanes);
  }
  for (size_t t = s.steps; t-- > 0;) {
    SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
      const int lane = q * kLanes;
      const Mask spiked = load_mask(s.fired + t, lane), counts = load_mask(s.listed + t, lane);
      dstate[q][0] += when(counts, load(s.tile + t * kSlab + lane));
      if (!kPlain && s.slopes) {
        dstate[q][0] += when(counts, load(s.slopes + t * kSlab + lane)) * feedback[q];
      }
      feedback[q] = Vec{};
      Vec dcurrent = undo_step<Neuron>(dstate[q], feedback[q], neurons, lane, spiked,
                                       s.history + t * history_row, kSlab, dparameters);
      if (!kPlain) dcurrent = when(mask_of(neurons.present >> lane), dcurrent + s.wake);
      if (!kPlain && neurons.self) feedback[q] += load(neurons.self + lane) * dcurrent;
      store(s.tile + t * kSlab + lane, dcurrent);
      dbias[q] += dcurrent;
    }
  }
  SPIKEPOD_UNROLL for (int q = 0; q < kVectors; ++q) {
    for (int k = 0; k < kStates; ++k) store(s.carry + k * kSlab + q * kLanes, dstate[q][k]);
    store(s.carry + kStates * kSlab + q * kLanes, feedback[q]);
    store(s.dbias + q * kLanes, load(s.dbias + q * kLanes) + dbias[q]);
  }
}

}  // namespace spikepod
