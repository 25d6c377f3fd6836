// What passes into and between convolutions: spike lists by step and by row of the maps.
#pragma once

#include "spike_lists.hpp"

namespace spikepod {

// One row's entries at one step. Its spikes come first, and then those that only want a gradient.
struct Run {
  uint32_t begin, spikes_end, end;
};

// A run for each row and step of a sample, from step −1 on.
class Runs {
 public:
  void reserve(Memory& memory, int rows, int steps) {
    rows_ = rows;
    memory.reserve(runs_, size_t(steps + 1) * rows);
  }
  Run* operator[](int step) const { return runs_.data() + size_t(step + 1) * rows_; }
  void clear(int step) { std::fill_n((*this)[step], rows_, Run{}); }

 private:
  int rows_ = 0;
  Buffer<Run> runs_;
};

// Lists are numbered in 32 bits.
inline size_t checked_entries(size_t entries) {
  if (entries >> 32) throw std::length_error("one sample lists over 2³² neurons in a layer");
  return entries;
}

// One sample's entries. Entry 0 is in no run, so its gradient stays 0.
struct alignas(64) MapLists {
  Runs runs;
  Buffer<uint32_t> places;  // in the row: see `MapSignal::place`
  Buffer<float> values;     // of the spikes
  Buffer<float> gradients;  // ∂L/∂value
  uint32_t size = 1;

  void make_room(size_t more) {
    places.grow(checked_entries(size + more + 1), size);
    values.grow(size + more + 1, size);
  }
  void clear_gradients() {
    gradients.resize(size);
    gradients.clear(size);
  }
};

// All that a convolution hears in one wave, or all that it sends.
struct MapSignal {
  MapSignal(int channels, int height, int width)
      : channels(channels),
        height(height),
        width(width),
        shift(31 - __builtin_clz(2 * channels - 1)) {}

  const int channels, height, width, shift;
  bool wants_gradient = true;
  double expected = 0;  // entries, as a share of the senders
  std::vector<MapLists> samples;

  size_t senders() const { return size_t(channels) * height * width; }
  uint32_t place(uint32_t x, uint32_t channel) const { return x << shift | channel; }
  uint32_t x_of(uint32_t place) const { return place >> shift; }
  uint32_t channel_of(uint32_t place) const { return place & ((1u << shift) - 1); }
  // In the order (channel, y, x).
  uint32_t sender(int y, uint32_t place) const {
    return (channel_of(place) * height + y) * width + x_of(place);
  }

  size_t expected_entries(const Wave& wave) const {
    return expected * senders() * wave.longest + 2;
  }

  void reserve(Memory& memory, const Pass& pass) {
    const size_t entries = expected_entries(pass.wave);
    memory.reserve_each(samples, pass.wave.samples, [&](MapLists& lists) {
      lists.runs.reserve(memory, height, pass.wave.longest);
      memory.reserve(lists.places, entries);
      memory.reserve(lists.values, entries);
      if (pass.training && wants_gradient) memory.reserve(lists.gradients, entries);
    });
  }

  // Calls visit(entry, sender, is a spike) on each entry of one step.
  template <class Visit>
  void for_each_entry(int sample, int step, Visit visit) const {
    const MapLists& lists = samples[sample];
    for (int y = 0; y < height; ++y) {
      const Run run = lists.runs[step][y];
      for (uint32_t k = run.begin; k < run.end; ++k) {
        visit(k, sender(y, lists.places[k]), k < run.spikes_end);
      }
    }
  }
};

}  // namespace spikepod
