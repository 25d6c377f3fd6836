// How a layer's tiles are dealt to tasks.
#pragma once

#include "pass.hpp"

namespace spikepod {

inline int slabs_for(int neurons) { return (neurons + kSlab - 1) / kSlab; }

// The lanes of a slab that hold neurons.
inline int width_of(int neurons, int slab) { return std::min(kSlab, neurons - slab * kSlab); }

// The backward pass has `shares` × `copies` tasks. As a rule they split the slabs, so that each
// owns its rows of dW, and each gives its share of ∂L/∂s to the layer below. Where slabs are too
// few they split the blocks too, and then need a copy of the gradient each.
struct Split {
  Split(int neurons, const Settings& settings)
      : neurons(neurons),
        slabs(slabs_for(neurons)),
        copies(best_copies(slabs, settings)),
        shares(std::min(slabs, settings.tuning.threads / copies)) {}
  // For a tensor whose owner merges the tasks' gradients itself.
  explicit Split(int neurons) : neurons(neurons), slabs(slabs_for(neurons)), copies(1), shares(1) {}

  const int neurons, slabs, copies, shares;

  int width(int slab) const { return width_of(neurons, slab); }

  // Forward, a slab's blocks stay in one task where there are slabs enough, since each core that
  // takes part must fetch the slab's weights.
  int forward_tasks_a_slab(const Pass& pass) const {
    return std::min<int>(pass.wave.blocks, ceil_div(8 * pass.pool.threads(), slabs));
  }

 private:
  // The split that ends soonest, given that each further copy must be merged.
  static int best_copies(int slabs, const Settings& settings) {
    const int threads = settings.tuning.threads;
    const auto time = [&](int copies) {
      return double(ceil_div(slabs, threads / copies)) * (1.0 / copies + (copies > 1 ? 0.08 : 0));
    };
    int best = 1;
    for (int copies = 2; copies <= std::min(threads, settings.batch_size); ++copies) {
      if (time(copies) < time(best)) best = copies;
    }
    return best;
  }
};

}  // namespace spikepod
