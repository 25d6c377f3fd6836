// What passes into and between convolutions: spike lists by step and by row of the maps.
#pragma once

#include "spike_lists.hpp"

namespace spikepod {

struct Span {
  uint32_t begin, end;

  uint32_t size() const { return end - begin; }
};

// The entries of a row at one step, or of some rows of one band: the spikes, and those that only
// want a gradient.
struct Run {
  Span spikes, near;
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

// A list's next lines are seldom in any cache when it comes to write them.
inline void prefetch_later(const void* item) {
  __builtin_prefetch(static_cast<const char*>(item) + 512, 1);
}

// Lists are numbered in 32 bits.
inline size_t checked_entries(size_t entries) {
  if (entries >> 32) throw std::length_error("one sample lists over 2³² neurons in a layer");
  return entries;
}

// An entry's place in the maps is one number, with the bits of its y, its x and its channel.
struct Places {
  Places(int channels, int width)
      : x_shift(bits_for(channels)), y_shift(x_shift + bits_for(width)) {}

  uint32_t x_shift, y_shift;

  uint32_t place(uint32_t y, uint32_t x, uint32_t channel) const {
    return y << y_shift | x << x_shift | channel;
  }
  // These three take one place or a vector of them.
  template <class Place>
  Place y_of(Place place) const {
    return place >> y_shift;
  }
  template <class Place>
  Place x_of(Place place) const {
    return (place & ((1u << y_shift) - 1)) >> x_shift;
  }
  template <class Place>
  Place channel_of(Place place) const {
    return place & ((1u << x_shift) - 1);
  }

 private:
  static int bits_for(int count) { return 31 - __builtin_clz(2 * count - 1); }
};

// One sample's entries. Each list has room for a vector past its end.
struct alignas(64) MapLists {
  ByStep<Run> runs;
  Buffer<uint32_t> places;  // see `Places`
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
struct MapSignal : Places {
  // The rows of a `band` are listed one after another.
  MapSignal(int channels, int height, int width, int band)
      : Places(channels, width), channels(channels), height(height), width(width), band(band) {}

  const int channels, height, width, band;
  bool wants_gradient = true;
  double expected = 0;  // entries, as a share of the senders
  std::vector<MapLists> samples;

  size_t senders() const { return size_t(channels) * height * width; }
  // In the order (channel, y, x).
  template <class Place>
  Place sender(Place place) const {
    return (channel_of(place) * uint32_t(height) + y_of(place)) * uint32_t(width) + x_of(place);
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

  int band_end(int y) const { return (band_of_(y) + 1) * band; }
  // Of the rows first … end − 1, which lie in one band.
  Run run(int sample, int step, int first, int end) const {
    const Run *runs = samples[sample].runs[step], top = runs[first], bottom = runs[end - 1];
    return {{top.spikes.begin, bottom.spikes.end}, {top.near.begin, bottom.near.end}};
  }
  // Calls visit(run) on as few runs as hold those rows.
  template <class Visit>
  void for_each_run(int sample, int step, int first, int end, Visit visit) const {
    for (int next; first < end; first = next) {
      visit(run(sample, step, first, next = std::min(end, band_end(first))));
    }
  }

 private:
  const Divider band_of_{uint32_t(band)};
};

}  // namespace spikepod
