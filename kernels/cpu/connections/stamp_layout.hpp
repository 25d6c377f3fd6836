// Where the stamps of a convolution's entries lie, in its tile and in its weights.
#pragma once

#include "../map_lists.hpp"

namespace spikepod {

// In floats. An entry's stamp moves with the entry's y, and with its column
// (x + padding) / stride. Its weights go by the channel, and by the phase that this division
// leaves.
struct StampLayout {
  Places places;
  uint32_t padding, stride, last_phase;
  int32_t y_step, column_step;        // in the tile
  uint32_t channel_step, phase_step;  // in the weights
  // From one row of a stamp to the next.
  ptrdiff_t tile_row;
  size_t weight_row;
  Divider by_stride{stride};
};

// What a product reads and writes.
struct StampArrays {
  float factor;  // of the values, and of their gradients
  const uint32_t* places;
  const float* values;
  float* gradients;
  float* tile;
  const float* weights;
  float* dweights;
};

// Some entries with their offsets, which vectors work out sooner than a product's own loop would.
struct Placed {
  static constexpr size_t kMost = 1024;
  static constexpr uint32_t kNowhere = 1u << 31;  // the cell after the last

  alignas(64) uint32_t cells[kMost + kLanes], weights[kMost + kLanes];
  alignas(64) float values[kMost + kLanes];
  size_t count;

  // From entry `first` on. Only spikes are `valued`.
  void fill(const StampLayout layout, const StampArrays& s, uint32_t cell, size_t first, size_t end,
            bool valued) {
    count = std::min(kMost, end - first);
    for (size_t k = 0, size = count; k < size; k += kLanes) {
      const IndexVec place = load(s.places + first + k);
      IndexVec column = layout.places.x_of(place) + layout.padding;
      IndexVec weight = layout.places.channel_of(place) * layout.channel_step;
      if (layout.stride > 1) {
        const IndexVec x = column;
        SPIKEPOD_UNROLL for (int i = 0; i < kLanes; ++i) column[i] = layout.by_stride(x[i]);
        const IndexVec phase = x - column * layout.stride;
        weight += (phase < layout.last_phase ? phase : layout.last_phase) * layout.phase_step;
      }
      store(cells + k, cell + layout.places.y_of(place) * uint32_t(layout.y_step) +
                           column * uint32_t(layout.column_step));
      store(weights + k, weight);
      if (valued) store(values + k, s.factor * load(s.values + first + k));
    }
    cells[count] = kNowhere;
  }
};

}  // namespace spikepod
