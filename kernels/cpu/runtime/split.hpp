// The plan by which a layer's work is dealt to the threads.
//
// Its slabs are dealt first, in runs of neighbours, so that a thread keeps its weights through the
// forward pass, the backward pass and the update. Only threads that are left over share a slab:
//
//   forward    by samples, which costs each a fetch of the slab
//   backward   by senders where ∂L/∂I is there for all to read, as in the readout, which is free;
//              or else by blocks of samples, which costs each a copy of the slab's gradient
//   update     by senders, each task merging its own rows of those copies
#pragma once

#include "pass.hpp"

namespace spikepod {

inline int slabs_for(int neurons) { return (neurons + kSlab - 1) / kSlab; }

// The lanes of a slab that hold neurons.
inline int width_of(int neurons, int slab) { return std::min(kSlab, neurons - slab * kSlab); }

// Where the k-th of `parts` even runs of `count` items begins.
inline int start_of(int k, int parts, int64_t count) { return k * count / parts; }

struct Split {
  Split(const Settings& settings, size_t layer) : Split(settings.layers[layer].population.size) {
    const ConnectionSettings& connection = settings.layers[layer].connection;
    int threads = settings.tuning.threads;
    if (layer + 1 == settings.layers.size() && connection.op == "dense" && !connection.delay) {
      by_rows =
          layer > 0 && settings.layers[layer - 1].conv && slabs == 1 && !connection.weight.fixed;
      ranges = by_rows ? 1 : std::clamp(threads / slabs, 1, slabs_for(connection.senders));
      threads /= ranges;
    }
    const auto time = [&](int count) {
      return ceil_div(slabs, threads / count) * (1.0 / count + (count > 1 ? kCostOfACopy : 0));
    };
    for (int more = 2; more <= std::min(threads, settings.batch_size); ++more) {
      if (time(more) < time(copies)) copies = more;
    }
    shares = std::min(slabs, threads / copies);
  }
  // For a tensor whose owner merges the tasks' gradients itself.
  explicit Split(int neurons) : neurons(neurons), slabs(slabs_for(neurons)) {}

  int neurons, slabs;
  // The backward pass has a task for each run of slabs, which gives one share of ∂L/∂s to the layer
  // below; times each group of blocks, with its copy of the gradient; times each range of senders.
  int shares = 1, copies = 1, ranges = 1;
  // A narrow readout of maps goes back through their lists as they are: sorting those by sender
  // would take longer than the products.
  bool by_rows = false;

  int width(int slab) const { return width_of(neurons, slab); }
  int first_slab(int share) const { return start_of(share, shares, slabs); }
  int share_of(int slab) const { return (int64_t(slab + 1) * shares - 1) / slabs; }
  int tasks_a_slab() const { return copies * ranges; }

  // Short enough for a thread that ends early to take some over.
  int forward_tasks_a_slab(const Pass& pass) const {
    return std::min<int>(pass.wave.samples, ceil_div(24 * pass.pool.threads(), slabs));
  }

  // A wave's blocks come in multiples of this. Some connections deal out only whole blocks.
  static int groups(const Settings& settings) {
    int most = 1;
    for (size_t i = 0; i < settings.layers.size(); ++i) {
      const auto& [connection, population, loop, conv] = settings.layers[i];
      if (conv || connection.fan_in || connection.delay || (loop && (loop->fan_in || loop->delay)))
        return settings.tuning.threads;
      if (connection.op == "dense") most = std::max(most, Split(settings, i).copies);
    }
    return most;
  }

 private:
  static constexpr double kCostOfACopy = 0.08;  // as a share of a slab's backward pass
};

// One task's part of a slab's backward pass.
struct Tile {
  int slab, block, copy, range;
};

}  // namespace spikepod
