// Takes one sample through time when R is a list of synapses.
//
// Spikes scatter into, and gradients gather from, one `row` of all the neurons. Such a layer may be
// too wide for a step's other arrays to stay in a cache, so the neurons step a few slabs at a time.
#pragma once

#include "../connections/pack_walk.hpp"
#include "../connections/synapse_list.hpp"
#include "coupled.hpp"

namespace spikepod {

constexpr int kSlabsAtOnce = 8;

template <class T>
BySlabOf<T> from_slab(BySlabOf<T> array, int first) {
  return {array.first ? array[first] : nullptr, array.stride};
}

inline CoupledNeurons slabs_from(const CoupledNeurons& all, int first) {
  const int slabs = std::min(kSlabsAtOnce, all.slabs - first);
  return {all.neurons + first,
          slabs,
          all.width(first + slabs - 1),
          from_slab(all.tile, first),
          from_slab(all.fired, first),
          from_slab(all.listed, first),
          from_slab(all.history, first),
          all.history_slots,
          all.history_lanes,
          1};
}

// Calls visit(slab) on the slabs that are taken after those from `first`.
template <class Visit>
inline void for_next_slabs(const CoupledNeurons& all, int first, Visit visit) {
  const int end = std::min(all.slabs, first + 2 * kSlabsAtOnce);
  for (int slab = first + kSlabsAtOnce; slab < end; ++slab) visit(slab);
}

// As `coupled_forward`.
inline void sparse_forward(const CoupledSample& s, const SynapseList& list, BySlab states,
                           float floor, Scratch& scratch) {
  float* const row = scratch.row.clear(list.row_size());
  const Stripe lists = list[0];
  const Emitter::Words sent = s.out.words(Emitter::kSent, s.sample);
  for (ptrdiff_t t = 0; t < s.steps; ++t) {
    PackWalk spikes(lists, s.list, sent.list(t - 1, s.list), nullptr, scratch.cursors.data());
    while (!spikes.done()) {
      spikes.round([&](uint32_t, size_t i) { lists.packs[i].send(row, 1); });
    }
    for (int first = 0; first < s.slabs; first += kSlabsAtOnce) {
      const CoupledNeurons some = slabs_from(s, first);
      for_next_slabs(s, first, [&](int slab) {
        for (int i = 0; i < kSlab; i += 16) prefetch_line(s.tile[slab] + t * kSlab + i);
        prefetch_line(s.fired[slab] + t + 1), prefetch_line(s.listed[slab] + t + 1);
      });
      for (int slab = first; slab < first + some.slabs; ++slab) {
        float *tile = s.tile[slab] + t * kSlab, *own = row + slab * kSlab;
        SPIKEPOD_UNROLL for (int i = 0; i < kSlab; i += kLanes) {
          store(tile + i, load(tile + i) + load(own + i));
          store(own + i, Vec{});
        }
      }
      s.kernel.step(some, from_slab(states, first), floor, t);
    }
    if (s.out.capped() || s.out.fixed()) s.out.apply_cap(s.sample, t);
  }
}

// From a step's `row` of ∂L/∂I, adds each sender's ∂L/∂s to `dots`. The first `spikes` of them
// fired, and add to `dweights` too.
inline void list_gradients(float* dots, float* dweights, const Stripe& lists, const float* row,
                           const int32_t* senders, int spikes, int count, PackCursor* room) {
  const Stripe::Pack* packs = lists.packs;
  PackWalk fired(lists, senders, spikes, dweights, room);
  PackWalk near(lists, senders + spikes, count - spikes, nullptr, room + spikes);
  while (!fired.done() || !near.done()) {
    fired.round([=](uint32_t k, size_t i) {
      dots[k] += sum(packs[i].spike_gradient(row, 1, dweights + i * kLanes));
    });
    near.round([=](uint32_t k, size_t i) { dots[spikes + k] += sum(packs[i].near_gradient(row)); });
  }
}

// As `coupled_backward`, and it adds to `dweights`.
inline void sparse_backward(const CoupledSample& s, const SynapseList& list,
                            const CoupledBackward& b, Scratch& scratch, float* dweights) {
  float* const row = scratch.row.clear(list.row_size());
  const Stripe lists = list[0];
  const Emitter::Words sent = s.out.words(Emitter::kSent, s.sample),
                       listed = s.out.words(Emitter::kListed, s.sample);
  const BySlab feedback = {b.carry.first + s.kernel.states * kSlab, b.carry.stride};
  for (ptrdiff_t t = s.steps - 1; t >= 0; --t) {
    for (int first = 0; first < s.slabs; first += kSlabsAtOnce) {
      const CoupledNeurons some = slabs_from(s, first);
      const CoupledBackward own = {b.ends + first,
                                   nullptr,
                                   from_slab(b.carry, first),
                                   from_slab(b.dparameters, first),
                                   b.wake,
                                   {row + first * kSlab, kSlab}};
      for_next_slabs(s, first, [&](int slab) {
        for (const float* end : {b.ends[slab].dspikes, b.ends[slab].slopes}) {
          prefetch_line(end - 4), prefetch_line(end + kLanes - 1);
        }
        prefetch_line(s.fired[slab] + t - 1), prefetch_line(s.listed[slab] + t - 1);
      });
      s.kernel.step_back(some, own, t);
      for (int slab = first; slab < first + some.slabs; ++slab) {
        SPIKEPOD_UNROLL for (int i = 0; i < kSlab; i += kLanes) {
          stream(s.tile[slab] + t * kSlab + i, load(row + slab * kSlab + i));
        }
      }
    }
    // Spikes from before the pass take no gradient, but their synapses do.
    const int spikes = sent.list(t - 1, s.list);
    int32_t* end = s.list + spikes;
    for (int slab = 0; t > 0 && slab < s.slabs; ++slab) {
      end = append_bits(listed[slab][t - 1] & ~sent[slab][t - 1], slab * kSlab, end);
    }
    const int count = end - s.list;
    float* dots = scratch.product.clear(count);
    list_gradients(dots, dweights, lists, row, s.list, spikes, count, scratch.cursors.data());
    for (int k = 0; k < count; ++k) feedback[s.list[k] / kSlab][s.list[k] % kSlab] += dots[k];
  }
  end_streams();
}

}  // namespace spikepod
