// Every sender's list of synapses onto one stripe of neurons, and the products of synapses.hpp over
// them. `row` has a cell for each neuron of the stripe.
#pragma once

#include "synapses.hpp"

namespace spikepod {

struct Stripe {
  // A large layer's lists come from memory, so they are small and in one piece. Zero weights pad
  // them to whole packs. No layer has more than 2¹⁶ neurons.
  struct Pack {
    uint16_t cells[kLanes];
    float weights[kLanes];

    void send(float* row, float value) const { scatter_add(row, cells, value * load(weights)); }
    // These two return ∂L/∂s, still to be summed across the lanes.
    Vec near_gradient(const float* row) const { return load(weights) * gather(row, cells); }
    Vec spike_gradient(const float* row, float value, float* dweights) const {
      const Vec d = gather(row, cells);
      store(dweights, load(dweights) + value * d);
      return load(weights) * d;
    }
  };

  const uint32_t* start;  // of each sender's packs
  const Pack* packs;

  // The same three for all of a sender's packs. `dweights` has a vector a pack.
  void send(size_t sender, float* row, float value) const {
    for (size_t i = start[sender], end = start[sender + 1]; i < end; ++i) {
      packs[i].send(row, value);
    }
  }

  Vec near_gradient(size_t sender, const float* row) const {
    Vec dot = {};
    for (size_t i = start[sender], end = start[sender + 1]; i < end; ++i) {
      dot += packs[i].near_gradient(row);
    }
    return dot;
  }
  Vec spike_gradient(size_t sender, const float* row, float value, float* dweights) const {
    Vec dot = {};
    for (size_t i = start[sender], end = start[sender + 1]; i < end; ++i) {
      dot += packs[i].spike_gradient(row, value, dweights + i * kLanes);
    }
    return dot;
  }

  // Calls visit(k, sender) on the senders sender_of(0 … count − 1), and fetches later ones' lists
  // meanwhile: each is too short for the processor to foresee.
  template <class SenderOf, class Visit>
  void for_each(int count, SenderOf sender_of, const float* dweights, Visit visit) const {
    constexpr int kAhead = 16;
    for (int k = 0; k < count; ++k) {
      if (k + 2 * kAhead < count) __builtin_prefetch(start + sender_of(k + 2 * kAhead));
      if (k + kAhead < count) {
        const uint32_t* own = start + sender_of(k + kAhead);
        fetch(packs + own[0], packs + own[1]);
        if (dweights) fetch(dweights + size_t(own[0]) * kLanes, dweights + size_t(own[1]) * kLanes);
      }
      visit(k, sender_of(k));
    }
  }

 private:
  static void fetch(const void* first, const void* end) {
    const uintptr_t line = uintptr_t(first) / 64 * 64;
    prefetch_bytes(reinterpret_cast<const void*>(line), uintptr_t(end) - line);
  }
};

}  // namespace spikepod
