// Takes one sample through time when its slabs must step together: under a recurrent matrix, or a
// cap. The state then lives in the L1 cache, and only lanes that hold neurons are touched.
#pragma once

#include "../connections/recurrent.hpp"
#include "emitter.hpp"
#include "sweeps.hpp"

namespace spikepod {

// Slab s of an array begins at `first` + s · `stride`.
struct BySlab {
  float* first = nullptr;
  size_t stride = 0;

  float* operator[](int slab) const { return first + slab * stride; }
};

struct CoupledSample {
  const Split& split;
  const SlabOfNeurons* neurons;
  const Recurrent* recurrent;  // or null
  Emitter& out;
  int sample, steps;
  BySlab tile;
  BySlab history;     // from the state before the first step on; null unless learning dynamics
  int history_lanes;  // floats for each variable of a step
  int32_t* list;      // room for every neuron, and three more
  ArrivalRing* ring = nullptr;  // forward, under recurrent delays
};

// The tile comes with the currents and leaves with the membranes. `floor` is that of near neurons.
template <class Neuron>
void coupled_forward(const CoupledSample& sample, BySlab states, float floor) {
  constexpr int kStates = Neuron::kStates;
  const CoupledSample s = sample;
  const bool dense = s.recurrent && s.recurrent->dense, capped = s.out.capped();
  const Emitter::Words fired = s.out.words(Emitter::kFired, s.sample),
                       sent = s.out.words(Emitter::kSent, s.sample),
                       listed = s.out.words(Emitter::kListed, s.sample);
  const Vec threshold = splat(s.neurons->threshold), lowest = splat(floor);
  for (ptrdiff_t t = 0; t < s.steps; ++t) {
    int count = dense ? sent.list(t - 1, s.list) : 0;
    if (s.ring) count = s.ring->exchange(s.list, count);
    for (int slab = 0; slab < s.split.slabs; ++slab) {
      const SlabOfNeurons& neurons = s.neurons[slab];
      float *row = s.tile[slab] + t * kSlab, *own = states[slab];
      float* after =
          s.history.first ? s.history[slab] + (t + 1) * kStates * s.history_lanes : nullptr;
      if (count) s.recurrent->add_dense(row, slab, s.list, count);
      if (neurons.self) s.recurrent->add_diagonal(row, slab, sent[slab][t - 1]);
      Bits spikes = 0, near = 0;
      // With only a cap, the backward pass is a slab's sweep, which reads every lane's history.
      const int width = after && !dense ? kSlab : s.split.width(slab);
      for (int lane = 0; lane < width; lane += kLanes) {
        Vec state[kStates], p[Neuron::kParameters];
        for (int k = 0; k < kStates; ++k) state[k] = load(own + k * kSlab + lane);
        for (int k = 0; k < Neuron::kParameters; ++k) p[k] = load(neurons.parameters[k] + lane);
        Neuron::forward(state, p, threshold, above(state[0], threshold), load(row + lane));
        store(row + lane, state[0]);
        for (int k = 0; k < kStates; ++k) store(own + k * kSlab + lane, state[k]);
        for (int k = 0; after && k < kStates; ++k)
          store(after + k * s.history_lanes + lane, state[k]);
        spikes |= bits_of(above(state[0], threshold)) << lane;
        near |= bits_of(above(state[0], lowest)) << lane;
      }
      fired[slab][t] = spikes & neurons.present;
      listed[slab][t] = near & neurons.present;
    }
    if (capped) s.out.apply_cap(s.sample, t);
  }
}

// The processor does not foresee a backward walk through arrays that have left its cache.
constexpr int kStepsAhead = 8;
SPIKEPOD_SIMD void prefetch(const float* first, int count) {
  for (int i = 0; i < count; i += 16) __builtin_prefetch(first + i);
}

// Under a recurrent matrix. Only listed cells of the tile and of `slopes` are read, so neither
// needs clearing.
struct CoupledBackward {
  BySlab slopes;       // ∂s/∂v
  BySlab carry;        // zeros at first: ∂L/∂state, then the feedback's share of ∂L/∂s
  BySlab dparameters;  // added to, with a history
  float* dots;         // for `Recurrent::dots`
  float wake;
};

// The tile comes with ∂s/∂v · ∂L/∂s from the next layer, and leaves with ∂L/∂I.
template <class Neuron>
void coupled_backward(const CoupledSample& sample, const CoupledBackward& backward) {
  constexpr int kStates = Neuron::kStates, kParameters = Neuron::kParameters;
  const CoupledSample s = sample;
  const CoupledBackward b = backward;
  const Emitter::Words fired = s.out.words(Emitter::kFired, s.sample),
                       listed = s.out.words(Emitter::kListed, s.sample);
  for (ptrdiff_t t = s.steps - 1; t >= 0; --t) {
    const int count = listed.list(t, s.list);
    const float* heard = s.recurrent->dots(b.dots, s.tile.first + (t + 1) * kSlab, s.tile.stride,
                                           s.list, count, s.steps - 1 - t);
    for (int k = 0; k < count; ++k) {
      const unsigned neuron = s.list[k];
      b.carry[neuron / kSlab][kStates * kSlab + neuron % kSlab] += heard[k];
    }
    for (int slab = 0; slab < s.split.slabs; ++slab) {
      const SlabOfNeurons& neurons = s.neurons[slab];
      float *row = s.tile[slab] + t * kSlab, *carry = b.carry[slab], *dp_sum = b.dparameters[slab];
      const float* slopes = b.slopes[slab] + t * kSlab;
      const float* before =
          s.history.first ? s.history[slab] + t * kStates * s.history_lanes : nullptr;
      const int width = s.split.width(slab), history_row = kStates * s.history_lanes;
      if (t >= kStepsAhead) {
        prefetch(row - kStepsAhead * kSlab, width);
        prefetch(slopes - kStepsAhead * kSlab, width);
        if (before) prefetch(before - kStepsAhead * history_row, history_row);
      }
      const Bits spikes = fired[slab][t - 1], entries = listed[slab][t];
      const Bits woken = b.wake ? neurons.present : 0;
      for (int lane = 0; lane < width; lane += kLanes) {
        Vec dstate[kStates], p[kParameters], feedback = {};
        for (int k = 0; k < kStates; ++k) dstate[k] = load(carry + k * kSlab + lane);
        for (int k = 0; k < kParameters; ++k) p[k] = load(neurons.parameters[k] + lane);
        const Vec dspike = load(carry + kStates * kSlab + lane);
        dstate[0] +=
            when(mask_of(entries >> lane), load(row + lane) + load(slopes + lane) * dspike);
        const Mask spiked = mask_of(spikes >> lane);
        if (before) {
          Vec states[2 * kStates], dp[kParameters];
          for (int k = 0; k < 2 * kStates; ++k)
            states[k] = load(before + k * s.history_lanes + lane);
          for (int k = 0; k < kParameters; ++k) dp[k] = load(dp_sum + k * kSlab + lane);
          Neuron::learn(dp, dstate, states, states + kStates, p, spiked);
          for (int k = 0; k < kParameters; ++k) store(dp_sum + k * kSlab + lane, dp[k]);
        }
        Vec dcurrent = Neuron::backward(dstate, feedback, p, spiked);
        if (woken) dcurrent += when(mask_of(woken >> lane), splat(b.wake));
        store(row + lane, dcurrent);
        for (int k = 0; k < kStates; ++k) store(carry + k * kSlab + lane, dstate[k]);
        store(carry + kStates * kSlab + lane, feedback);
      }
    }
  }
}

// Those two for one neuron, with its type erased.
struct CoupledKernel {
  void (*forward)(const CoupledSample&, BySlab, float) = nullptr;
  void (*backward)(const CoupledSample&, const CoupledBackward&) = nullptr;

  explicit CoupledKernel(const PopulationSettings& population) {
    for_each_neuron([&](auto neuron) {
      using Neuron = decltype(neuron);
      if (population.neuron != Neuron::name()) return;
      forward = coupled_forward<Neuron>;
      backward = coupled_backward<Neuron>;
    });
  }
};

}  // namespace spikepod
