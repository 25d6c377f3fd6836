// The batch as the first convolution's signal.
#pragma once

#include "../map_lists.hpp"
#include "../runtime/strips.hpp"

namespace spikepod {

class MapInput {
 public:
  MapInput(const ConvSettings& conv, double expected)
      : signal(conv.sources, conv.y.inputs, conv.x.inputs, conv.y.inputs), expected_(expected) {}

  // For the input's gradient, every input gets an entry.
  MapSignal signal;

  void reserve(Memory& memory, const Pass& pass) {
    signal.wants_gradient = pass.input_gradient;
    signal.expected = pass.input_gradient ? 1 : expected_;
    signal.reserve(memory, pass);
  }

  // Sorts each step's inputs by row.
  void load(const Pass& pass, int sample, StripScratch& scratch) {
    const Batch batch = pass.batch;
    const int steps = pass.wave.steps(sample);
    const int64_t* start = batch.offsets + first_row(pass, sample);
    const Divider line_of(signal.width), channel_of(signal.height);
    const uint32_t width = signal.width, height = signal.height, x_shift = signal.x_shift,
                   y_shift = signal.y_shift;
    MapLists& lists = signal.samples[sample];
    lists.size = 0;
    lists.make_room(start[steps] - start[0] + pass.input_gradient * steps * signal.senders());
    uint32_t* places = lists.places.data();
    float* values = lists.values.data();
    for (int t = 0; t < steps; ++t) {
      Run* runs = lists.runs[t];
      const size_t count = start[t + 1] - start[t];
      const int32_t* inputs = batch.channels + start[t];
      uint32_t* unsorted = scratch.places.resize(count);
      for (size_t k = 0; k < count; ++k) {
        const uint32_t line = line_of(inputs[k]), channel = channel_of(line);
        unsorted[k] =
            (line - channel * height) << y_shift | (inputs[k] - line * width) << x_shift | channel;
      }
      lists.runs.clear(t);
      for (size_t k = 0; k < count; ++k) ++runs[unsorted[k] >> y_shift].spikes.end;
      for (uint32_t y = 0; y < height; ++y) {
        runs[y].spikes.begin = lists.size;
        lists.size += std::exchange(runs[y].spikes.end, lists.size);
      }
      if (!batch.values) std::fill_n(values + lists.size - count, count, 1);
      for (size_t k = 0; k < count; ++k) {
        const uint32_t at = runs[unsorted[k] >> y_shift].spikes.end++;
        places[at] = unsorted[k];
        if (batch.values) values[at] = batch.values[start[t] + k];
      }
      for (uint32_t y = 0; pass.input_gradient && y < height; ++y) add_silent(lists, y, runs[y]);
    }
    if (pass.input_gradient) lists.clear_gradients();
  }

  void write_gradient(const Pass& pass, int sample, float* dinput) const {
    const MapLists& lists = signal.samples[sample];
    for (int t = 0; t < pass.wave.steps(sample); ++t) {
      float* row = dinput + (first_row(pass, sample) + t) * signal.senders();
      const Run run = signal.run(sample, t, 0, signal.height);
      for (uint32_t k = run.spikes.begin; k < run.near.end; ++k) {
        row[signal.sender(lists.places[k])] = lists.gradients[k];
      }
    }
  }

 private:
  static size_t first_row(const Pass& pass, int sample) {
    return size_t(pass.wave.first_sample + sample) * pass.batch.steps + pass.wave.first_step;
  }

  // Lists the places of a row that have no spike.
  void add_silent(MapLists& lists, uint32_t y, Run& run) const {
    const uint32_t first = signal.place(y, 0, 0);
    std::vector<bool> active(signal.width << signal.x_shift);
    for (uint32_t k = run.spikes.begin; k < run.spikes.end; ++k) {
      if (active[lists.places[k] - first]) throw std::invalid_argument("an input comes twice");
      active[lists.places[k] - first] = true;
    }
    run.near.begin = lists.size;
    for (uint32_t i = 0; i < active.size(); ++i) {
      if (!active[i] && int(signal.channel_of(i)) < signal.channels)
        lists.places[lists.size++] = first + i;
    }
    run.near.end = lists.size;
  }

  const double expected_;
};

}  // namespace spikepod
