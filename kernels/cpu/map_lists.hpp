// What passes into and between convolutions: spike lists by step and by row of the maps.
#pragma once

#include "spike_lists.hpp"

namespace spikepod {

// One row's entries at one step. Its spikes come first, and then those that only want a gradient.
struct Run {
  uint32_t begin, spikes_end, end;
};

// An item for each row and step of a sample, from step −1 on.
template <class Item>
class ByStep {
 public:
  void reserve(Memory& memory, int rows, int steps) {
    rows_ = rows;
    memory.reserve(items_, size_t(steps + 1) * rows);
  }
  Item* operator[](int step) const { return items_.data() + size_t(step + 1) * rows_; }
  void clear(int step) { std::fill_n((*this)[step], rows_, Item{}); }

 private:
  int rows_ = 0;
  Buffer<Item> items_;
};

// Time runs backwards through the lists, which the processor does not foresee.
inline void prefetch_earlier(const void* item) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(item) - 3072));
}

// Lists are numbered in 32 bits.
inline size_t checked_entries(size_t entries) {
  if (entries >> 32) throw std::length_error("one sample lists over 2³² neurons in a layer");
  return entries;
}

// One sample's entries. Each list has room for a vector past its end.
struct alignas(64) MapLists {
  ByStep<Run> runs;
  Buffer<uint32_t> places;  // in the row: see `MapSignal::place`
  Buffer<float> values;     // of the spikes
  Buffer<float> gradients;  // ∂L/∂value
  uint32_t size = 0;

  void make_room(size_t more) {
    places.grow(checked_entries(size + more + kLanes), size);
    values.grow(size + more + kLanes, size);
  }
  void clear_gradients() {
    gradients.resize(size + kLanes);
    gradients.clear(size + kLanes);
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
  // These three take one place or a vector of them.
  template <class Place>
  Place x_of(Place place) const {
    return place >> shift;
  }
  template <class Place>
  Place channel_of(Place place) const {
    return place & ((1u << shift) - 1);
  }
  // In the order (channel, y, x).
  template <class Place>
  Place sender(uint32_t y, Place place) const {
    return (channel_of(place) * uint32_t(height) + y) * uint32_t(width) + x_of(place);
  }

  size_t expected_entries(const Wave& wave) const {
    return expected * senders() * wave.longest + kLanes;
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
