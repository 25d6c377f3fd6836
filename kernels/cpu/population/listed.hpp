// One sample's listed neurons in one slab, in the order of their steps: all that the backward pass
// keeps of their membranes.
#pragma once

#include "../spike_lists.hpp"

namespace spikepod {

struct alignas(64) Listed {
  // Each one's position in its block's columns. Until those are sorted: its cell · 4 + its kind.
  Buffer<uint32_t> places;
  Buffer<float> slopes;  // ∂s/∂v
  size_t count = 0;

  void reserve(Memory& memory, size_t entries) {
    memory.reserve(places, entries + std::max(kLanes, kLongestBurst));
    memory.reserve(slopes, entries + kLanes);
  }

  // As much as it held last.
  void prefetch() const {
    const size_t bytes = std::min<size_t>(1024, (count + kLanes) * sizeof(float));
    prefetch_bytes(places.data(), bytes);
    prefetch_bytes(slopes.data(), bytes);
  }

  // From the words of listed neurons and of spikes, and the tile of membranes. `slopes` gets those.
  void collect(const Bits* listed, const Bits* sent, const float* membranes, int steps) {
    count = 0;
    for (int t = 0; t < steps; ++t) count += __builtin_popcountll(listed[t]);
    Memory memory(Memory::kAllocate);
    reserve(memory, count);
    with_burst(count, steps, [&](auto burst) {
      if constexpr (burst == kByVectors) {
        pack(listed, sent, membranes, steps);
      } else {
        pick<burst>(listed, sent, membranes, steps);
      }
    });
    store(slopes.data() + count, Vec{});
  }

  // Marks those that dropout hides, in a layer of that size. `lowest` is the slab's first neuron.
  void drop_out(unsigned key, unsigned cutoff, unsigned size, unsigned lowest) {
    static_assert((kSpike ^ 1) == kMaskedSpike && (kNear ^ 1) == kMaskedNear);
    for (uint32_t *entries = places.data(), *end = entries + count; entries < end;
         entries += kLanes) {
      const IndexVec entry = load(entries), cell = entry / uint32_t{kEntryKinds};
      const IndexVec drawn = draw_each(key, cell / kSlab * size + lowest + cell % kSlab);
      store(entries, entry ^ ((IndexVec)(drawn < cutoff) & 1));
    }
  }

 private:
  template <int kBurst>
  void pick(const Bits* listed, const Bits* sent, const float* membranes, int steps) {
    uint32_t *const cells = places.data(), *next = cells;
    for (int t = 0; t < steps; ++t) next = append_bits<kBurst>(listed[t], t * kSlab, next);
    float* const v = slopes.data();
    for (size_t k = 0, end = count; k < end; ++k) {
      const uint32_t cell = cells[k], spike = sent[cell / kSlab] >> cell % kSlab & 1;
      v[k] = membranes[cell];
      cells[k] = cell * kEntryKinds + kNear - spike;  // a branch would be a coin toss
    }
  }

  void pack(const Bits* listed, const Bits* sent, const float* membranes, int steps) {
    uint32_t* cells = places.data();
    float* v = slopes.data();
    IndexVec near = lane_numbers() * uint32_t{kEntryKinds} + uint32_t{kNear};
    for (int t = 0; t < steps; ++t, membranes += kSlab) {
      SPIKEPOD_UNROLL for (int lane = 0; lane < kSlab; lane += kLanes) {
        const Flags flags = listed[t] >> lane & kAllLanes;
        const Vec spike = when(load_mask(sent + t, lane), (Vec)(IndexVec{} + 1));
        append(v, flags, load(membranes + lane));
        append(cells, flags, near - (IndexVec)spike);
        near += kLanes * kEntryKinds;
      }
    }
  }
};

}  // namespace spikepod
