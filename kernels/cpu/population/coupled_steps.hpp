// Takes all slabs of one sample through one step. The state lives in the L1 cache, and only lanes
// that hold neurons are touched.
#pragma once

#include "../runtime/packing.hpp"
#include "neuron_lanes.hpp"

namespace spikepod {

// Slab s of an array begins at `first` + s · `stride`.
template <class T>
struct BySlabOf {
  T* first = nullptr;
  size_t stride = 0;

  T* operator[](int slab) const { return first + slab * stride; }
};
using BySlab = BySlabOf<float>;

struct CoupledNeurons {
  const SlabOfNeurons* neurons;
  int slabs;
  int last_width;  // the lanes to take in the last slab
  BySlab tile;
  BySlabOf<Bits> fired, listed;  // a word for each step
  BySlab history;
  int history_slots, history_lanes;
  // The processor does not foresee a walk through many arrays that have left its cache.
  int steps_ahead = 8;

  int width(int slab) const { return slab + 1 < slabs ? kSlab : last_width; }
};

// Calls visit(lane) on each vector of that many lanes.
template <class Visit>
SPIKEPOD_SIMD void for_each_vector(int width, Visit visit) {
  if (kLanes > 4 && width == kSlab) {
    SPIKEPOD_UNROLL for (int lane = 0; lane < kSlab; lane += kLanes) visit(lane);
  } else {
    for (int lane = 0; lane < width; lane += kLanes) visit(lane);
  }
}

// The tile comes with the currents and leaves with the potentials. `floor` is that of near neurons.
template <class Neuron>
SPIKEPOD_INLINE void step_coupled(const CoupledNeurons& s, BySlab states, float floor,
                                  ptrdiff_t t) {
  constexpr int kStates = Neuron::kStates;
  const int history_row = s.history_slots * s.history_lanes;
  const Vec threshold = splat(s.neurons->threshold), lowest = splat(floor);
  for (int slab = 0; slab < s.slabs; ++slab) {
    const float* values = s.neurons[slab].values;
    float *row = s.tile[slab] + t * kSlab, *own = states[slab];
    float* kept = s.history[slab] + (t + 1) * history_row;
    Bits spikes = 0, near = 0;
    prefetch_bytes(row + s.steps_ahead * kSlab, kSlab * sizeof(float));
    prefetch_bytes(kept + s.steps_ahead * history_row, history_row * sizeof(float));
    for_each_vector(s.width(slab), [&](int lane) __attribute__((always_inline)) {
      Vec state[kStates];
      for (int k = 0; k < kStates; ++k) state[k] = load(own + k * kSlab + lane);
      const Vec current = load(row + lane);
      Neuron::forward(state, Values<Neuron>(values + lane, kSlab).p, threshold,
                      above(state[0], threshold), current);
      store(row + lane, state[0]);
      for (int k = 0; k < kStates; ++k) store(own + k * kSlab + lane, state[k]);
      if (s.history_slots) {
        keep<Neuron>(kept + lane, s.history_slots, s.history_lanes, state, current);
      }
      spikes |= bits_of(above(state[0], threshold)) << lane;
      near |= bits_of(above(state[0], lowest)) << lane;
    });
    s.fired[slab][t] = spikes & s.neurons[slab].present;
    s.listed[slab][t] = near & s.neurons[slab].present;
  }
}

// A sample's listed neurons in one slab, in the order of their steps. The backward pass moves these
// from the end to the start.
struct ListedEnds {
  const float* dspikes;  // ∂L/∂s from the next layer
  const float* slopes;   // ∂s/∂v
};

struct CoupledBackward {
  ListedEnds* ends;    // null if `carry` has the listed neurons' share already
  const float* dots;   // R's share of ∂L/∂s for this step's listed neurons; null for a list
  BySlab carry;        // zeros at first: ∂L/∂state, then the feedback's share of ∂L/∂s
  BySlab dparameters;  // added to, unless null
  float wake;
  BySlab dcurrents;  // where this step's ∂L/∂I goes
};

template <class Neuron>
SPIKEPOD_INLINE void step_coupled_back(const CoupledNeurons& s, const CoupledBackward& b,
                                       ptrdiff_t t) {
  constexpr int kStates = Neuron::kStates;
  const int history_row = s.history_slots * s.history_lanes;
  const float* dots = b.dots;
  const Vec wake = splat(b.wake);
  for (int slab = 0; slab < s.slabs; ++slab) {
    const SlabOfNeurons neurons = s.neurons[slab];
    float* dparameters = b.dparameters[slab];
    float *row = b.dcurrents[slab], *carry = b.carry[slab];
    const float* kept = s.history[slab] + t * history_row;
    if (t >= s.steps_ahead) {
      prefetch_bytes(kept - s.steps_ahead * history_row, history_row * sizeof(float));
    }
    const Bits *spikes = s.fired[slab] + t - 1, *entries = s.listed[slab] + t, listed = *entries;
    const int count = __builtin_popcountll(listed);
    const float *dspikes = nullptr, *slopes = nullptr;
    if (b.ends) dspikes = b.ends[slab].dspikes -= count, slopes = b.ends[slab].slopes -= count;
    for_each_vector(s.width(slab), [&](int lane) __attribute__((always_inline)) {
      Vec dstate[kStates], feedback = {};
      for (int k = 0; k < kStates; ++k) dstate[k] = load(carry + k * kSlab + lane);
      if (b.ends) {
        const int at = __builtin_popcountll(listed & ((Bits{1} << lane) - 1));
        const Flags flags = load_flags(entries, lane);
        const Vec from_above = dots ? load(dspikes + at) + load(dots + at) : load(dspikes + at);
        const Vec dspike = spread(flags, from_above) + load(carry + kStates * kSlab + lane);
        dstate[0] += when(flagged(flags), spread(flags, load(slopes + at)) * dspike);
      }
      Vec dcurrent =
          undo_step<Neuron>(dstate, feedback, neurons, lane, flagged(load_flags(spikes, lane)),
                            kept, s.history_lanes, dparameters);
      const Mask present = flagged(load_flags(&s.neurons[slab].present, lane));
      dcurrent += when(present, wake);
      store(row + lane, kSilentInPadding<Neuron> ? dcurrent : when(present, dcurrent));
      for (int k = 0; k < kStates; ++k) store(carry + k * kSlab + lane, dstate[k]);
      store(carry + kStates * kSlab + lane, feedback);
    });
    if (dots) dots += count;
  }
}

}  // namespace spikepod
