// How a convolution's maps are cut up: into strips of whole rows, each small enough that its
// currents and states stay in the cache while it goes through all the steps of a sample.
#pragma once

#include <numeric>

#include "pass.hpp"

namespace spikepod {

inline size_t round_up(size_t x, size_t multiple) { return ceil_div(x, multiple) * multiple; }

// The rows first … end − 1 of one sample's maps.
struct Strip {
  int sample, first, end, index;

  int rows() const { return end - first; }
};

// A strip's arrays are [row][x][channel], so the neurons that a spike reaches in a row are
// neighbours. Between rows lies a gap, where a kernel or a pooling window may hang over the edge:
// forward it collects currents that no neuron gets, and backward it holds zeros.
struct Strips {
  Strips(const ConvSettings& conv, const Tuning& tuning)
      : height(conv.y.outputs),
        lanes(round_up(conv.channels, kLanes)),
        period(std::lcm(lanes, kSlab)),
        gap(overhang(conv.x) * lanes),
        pitch(round_up(conv.x.outputs * lanes + gap, period)),
        rows(even_rows(conv.y, tuning.strip_neurons / pitch)) {}

  const int height;
  const size_t lanes;   // the channels, in whole vectors
  const size_t period;  // after which both the channels and the words of 64 begin again
  const size_t gap, pitch;
  const int rows;  // of each strip but the last

  int count() const { return ceil_div(height, rows); }
  size_t size() const { return rows * pitch; }
  // A tile of currents has a gap before its first row too.
  size_t lead() const { return round_up(gap, kSlab); }

  template <class Visit>
  void for_each(int sample, Visit visit) const {
    for (int y = 0, index = 0; y < height; y += rows, ++index) {
      visit(Strip{sample, y, std::min(height, y + rows), index});
    }
  }

 private:
  static int overhang(const ConvAxis& x) {
    return std::max({(x.pool - x.outputs % x.pool) % x.pool, x.reach() - 1 - x.padding / x.stride,
                     (x.inputs - 1 + x.padding) / x.stride + 1 - x.outputs});
  }
  // Whole pooling windows.
  static int even_rows(const ConvAxis& y, size_t fitting) {
    const size_t windows = ceil_div(y.outputs, y.pool);
    const size_t strips = ceil_div(windows, std::max<size_t>(1, fitting / y.pool));
    return ceil_div(windows, strips) * y.pool;
  }
};

// How many entries some windows make.
struct EntryCounts {
  uint32_t spikes, near;
};

// What each step back adds to a strip's ∂L/∂I, beside the leak. The last step comes first.
struct Changes {
  Buffer<uint32_t> places;  // in the strip
  Buffer<float> values;
  Buffer<uint32_t> ends;  // for each step, and 0 for the one after the last

  // Its lists need room for a vector past their ends.
  void reserve(Memory& memory, size_t size, int steps) {
    memory.reserve(places, size + kLanes);
    memory.reserve(values, size + kLanes);
    memory.reserve(ends, steps + 1);
  }
};

// One thread's working memory for a strip.
struct alignas(64) StripScratch {
  Buffer<float> tile;     // I or ∂L/∂I
  Buffer<float> states;   // or their gradients, and then that of the spikes fed back
  Buffer<float> history;  // the states at every step, to learn dynamics
  Buffer<float> picture;  // of the input, its trace or its gradient
  Buffer<Bits> fired;     // a word for each 64 neurons
  Buffer<bool> live;      // for each word, whether any gradient has reached it
  Buffer<float> levels;   // see `Levels`
  Changes changes;
  Buffer<uint16_t> marks;     // for each window, its lanes in which a member is to be listed
  Buffer<uint32_t> windows;   // those that have any
  Buffer<uint32_t> found_by;  // how many of those, by the end of each shelf
  Buffer<EntryCounts> entries_before;  // each window that was found
  Buffer<uint32_t> places;             // of entries that wait for their place in a list
};

}  // namespace spikepod
